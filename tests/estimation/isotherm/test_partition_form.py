import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq

import gprjax
from gprjax.column.space.initial import starting_values
from gprjax.estimation.isotherm.batch_data import BatchData, conditions_as_components, measurements
from gprjax.estimation.isotherm.first_guess import concentration_range
from gprjax.estimation.isotherm.form import curves
from gprjax.estimation.isotherm.partition_form import PartitionForm
from gprjax.estimation.isotherm.retention import passages, retention_plane
from gprjax.estimation.processes import feed_points
from gprjax.inference.laplace import Gaussian, Mixture
from tests.support import gradients, proteins

LAW = proteins.activity(np.random.default_rng(0))
VESSEL = {"volume": 1e-6, "solid_volume": 3e-7}


def run(length, load, binding):
    """A gradient through a stirred tank, which compiles far sooner than a column."""
    process = gradients.gradient(binding, length, load, times=150)
    tank = gprjax.Tank(**VESSEL, binding=binding, initial_c=[70.0, 0])
    return process.replace(column=tank)


@pytest.fixture(scope="module")
def runs():
    random = np.random.default_rng(0)
    processes = [
        run(*each, gradients.true_binding(LAW)) for each in [(20, 0.3), (60, 0.3), (20, 20), (50, 45), (35, 30)]
    ]
    outlets = [np.asarray(gprjax.simulate(gprjax.refine(process, 1e-5)).outlet) for process in processes]
    return [
        gradients.recorded(process, outlet, random) for process, outlet in zip(processes, outlets, strict=True)
    ], outlets[-1]


@pytest.fixture(scope="module")
def result(runs):
    return gprjax.estimate_isotherm(runs[0][:-1], nbound=[0, 1])


def test_a_law_that_is_not_mass_action_predicts_an_unseen_gradient(runs, result):
    (*_, unseen), outlet = runs
    predicted = result.predict(feed=unseen.process.feed, times=unseen.times)
    error = np.abs(predicted.outlet - outlet)[:, 1]
    assert error.max() < 0.01 * outlet[:, 1].max()
    assert np.mean(error < 3 * predicted.std[:, 1] + 1e-4 * outlet[:, 1].max()) > 0.9
    evidence = result.isotherm.evidence
    assert evidence.probability[0, evidence.variants.index("mass action in salt")] < 0.01


def test_mass_action_by_name_is_the_formula_alone_and_admits_its_misfit(runs):
    formula = gprjax.estimate_isotherm(runs[0][:-1], nbound=[0, 1], kernel="mass-action")
    assert formula.isotherm.evidence.variants == ("mass action in salt",)
    assert formula.widening > 3


def test_joint_draws_spread_as_the_linearised_prediction_does(runs, result):
    unseen = runs[0][-1]
    process = result.processes[0].replace(feed=unseen.process.feed, times=unseen.times)
    drawn = gprjax.band(process, result.draws(0, 48)).std[:, 1]
    linear = result.predict(feed=process.feed, times=unseen.times).std[:, 1]
    assert np.linalg.norm(drawn) == pytest.approx(np.linalg.norm(linear), rel=0.4)


def test_the_isotherm_survives_a_model_file(result, tmp_path):
    gprjax.save(tmp_path / "model.gprjax", result.isotherm)
    points = np.array([[150.0, 0.5], [250.0, 2.0]])
    np.testing.assert_array_equal(gprjax.load(tmp_path / "model.gprjax")(points), result.isotherm(points))


@pytest.fixture
def plate(tmp_path):
    """At pH 5, and with heavier loads than any run."""
    initial, salt = (grid.reshape(-1, 1) for grid in np.meshgrid(np.geomspace(1, 12, 6), [90.0, 150, 250]))
    q = proteins.equilibrium(LAW, initial, salt, np.full(len(salt), 5.0), proteins.PHASE_RATIO)
    c = (initial - proteins.PHASE_RATIO * q) * (1 + 0.01 * np.random.default_rng(0).normal(size=q.shape))
    table = np.hstack([initial, c, (initial - c) / proteins.PHASE_RATIO, salt])
    np.savetxt(tmp_path / "plate.csv", table, delimiter=",", header="c0,c,q,salt", comments="")
    return gprjax.read_batch(tmp_path / "plate.csv", conditions=["salt"])


def test_a_plate_with_conditions_gives_the_capacity_that_dilute_runs_lack(runs, plate):
    joint = gprjax.estimate_isotherm(runs[0][:2], batch=plate).isotherm
    true = proteins.equilibrium(LAW, np.array([[4.0]]), 120.0, 5.0)[0, 0]
    assert abs(joint([120.0, 4.0])[0] - true) < 3 * joint.std([120.0, 4.0])[0] < 0.15 * true


def test_a_condition_needs_a_component_of_its_name(plate):
    assert conditions_as_components(plate, ["protein", "Salt (mM)"]).nbound == (1, 0)
    with pytest.raises(gprjax.InputError, match='depend on "salt"'):
        conditions_as_components(plate, ["sodium", "protein"])


def test_peaks_of_ideal_gradients_give_the_charge():
    charge, solid = 4.0, 1 - gradients.COLUMN["porosity"]
    experiments = []
    for length, load in ((10, 0.1), (40, 0.1), (20, 30)):

        def salt(volumes, length=length):
            return np.interp(volumes, [0, length], [70, 500])

        def advance(end, salt=salt):
            return quad(lambda pumped: (salt(pumped) / 200) ** charge / 20, -2, end)[0] - solid

        process = gradients.gradient(None, length, load, times=2000)
        volumes = np.asarray(process.times) / gradients.VOLUME_TIME - load / gradients.FEED - 2 - (1 - solid)
        peak = np.exp(-((volumes - brentq(advance, 0, length)) ** 2) / 0.02)
        experiments.append(gprjax.Experiment(process, process.times, peak, detector="protein"))
    (seen,) = passages(experiments, (0, 1))
    constant, slope = retention_plane(seen, 1, lambda levels: np.log(levels / 200))
    assert (np.exp(constant), -slope) == pytest.approx((20, charge), rel=0.05)


def test_fractions_give_each_protein_of_a_sum_its_own_start():
    experiments = []
    for length in (10, 30):
        process = gradients.gradient(None, length, 0.1, shares=(0.95, 0.05), times=2000)
        volumes = np.asarray(process.times)[:, None] / gradients.VOLUME_TIME - 2
        peaks = np.array([0, 0.95, 0.05]) * np.exp(-((volumes - length * np.array([0, 0.4, 0.6])) ** 2))
        random = np.random.default_rng(0)
        fractions = gradients.collected(np.asarray(process.times), peaks, random)
        experiments.append(gradients.recorded(process, peaks, random).replace(fractions=fractions))
    nbound = (0, 1, 1)
    form = PartitionForm(experiments, concentration_range(experiments), BatchData.checked(None, nbound), nbound)
    assert form.formula == "mass action in salt"
    anchors = form.anchors([peaks + np.array([200, 0, 0])], [feed_points(process)])
    values, slopes = curves(form.first, form.points(np.vstack([[240, 0, 0], anchors])))
    assert np.isfinite(slopes).all()
    monomer, aggregate = np.expm1(values[0, :2])
    assert 1 < monomer < aggregate / 2

    # A column that starts full solves the form's own equation, and must find the loadings that its root gives.
    certain = Mixture.of(Gaussian(form.first, np.zeros((len(form.first), 1))))
    isotherm = form.isotherm(certain, measurements(anchors, np.full((len(anchors), 2), np.nan)), None, None)
    for liquid in ([70.0, 5.0, 0.5], [400.0, 1.0, 0.0]):
        full = process.with_column(binding=gprjax.Binding(isotherm, 1.0, kinetic=False), initial_c=liquid)
        np.testing.assert_allclose(starting_values(full)[0].q, isotherm(liquid), rtol=1e-6, atol=1e-12)
