import equinox as eqx
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import gmean

import gprjax
from gprjax import Binding, check_shape, fit_isotherm
from tests.support.proteins import LAWS, PHASE_RATIO, draw_plate, eluting_points, equilibrium, with_aggregate

SHARES = (0.05, 0.2, 0.5)


def fitted(make_law, seed, shares=(1.0,), **options):
    random = np.random.default_rng(seed)
    law = make_law(random)
    plate = draw_plate(law, random, shares)
    options = {"phase_ratio": PHASE_RATIO} | options
    return law, plate, fit_isotherm(plate.c, plate.q, conditions=plate.conditions, **options)


def error_and_coverage(law, isotherm, shares=(1.0,)):
    c, conditions, q = eluting_points(law, np.random.default_rng(0), 512, shares)
    predicted, std, eluting = np.asarray(isotherm(c, conditions)), np.asarray(isotherm.std(c, conditions)), ~np.isnan(q)
    return np.sqrt(np.mean(np.log(predicted / q)[eluting] ** 2)), np.mean((np.abs(predicted - q) < 1.96 * std)[eluting])


@pytest.mark.parametrize("phase_ratio", [PHASE_RATIO, None])
def test_plates_of_four_laws_give_the_partition_where_the_protein_elutes(phase_ratio):
    found = []
    for make_law in LAWS.values():
        for seed in (300, 301, 302):
            law, _, isotherm = fitted(make_law, seed, phase_ratio=phase_ratio)
            found.append(error_and_coverage(law, isotherm))
            assert not isotherm.outliers or phase_ratio is None
    errors, covered = np.transpose(found)
    # Without the initial concentrations, the fit cannot know that the errors of c and q are one error.
    assert gmean(errors) < (0.07 if phase_ratio else 0.1)
    assert np.mean(covered) >= 0.88


def test_the_noise_of_a_plate_is_found_in_the_supernatant():
    _, plate, isotherm = fitted(LAWS["mass action"], 3)
    assert plate.c.min() < 0
    assert_allclose(isotherm.evidence.concentration_noise[0], [0.005, 0.02], rtol=0.4)
    assert "mass action in condition_1" in isotherm.summary()


def test_mass_action_goes_on_beyond_the_plate():
    law, _, isotherm = fitted(LAWS["mass action"], 4)
    salt, c = np.array([50.0, 500, 1000]), np.full((3, 1), 0.5)
    conditions = np.column_stack([salt, np.full(3, 5.0)])
    assert_allclose(np.log(isotherm(c, conditions)), np.log(equilibrium(law, c, salt, 5.0)), atol=0.4)
    assert np.all(np.isfinite(isotherm(c, conditions * [0, 1])))


def test_a_wrong_well_is_named_and_does_no_harm():
    law, plate, clean = fitted(LAWS["colloidal"], 5)
    for well, factor in [(np.argmax(plate.q), 0.1), (np.argmin(np.abs(plate.c - plate.initial / 2)), 1.4)]:
        c = plate.c.copy()
        c[well] *= factor
        isotherm = fit_isotherm(
            c, (plate.initial - c) / PHASE_RATIO, conditions=plate.conditions, phase_ratio=PHASE_RATIO
        )
        assert isotherm.outliers == [(well, 0)]
        assert error_and_coverage(law, isotherm)[0] < 1.5 * error_and_coverage(law, clean)[0]


def test_units_do_not_matter():
    _, plate, isotherm = fitted(LAWS["activity coefficients"], 6)
    conditions = plate.conditions * [1e-3, 1]
    scaled = fit_isotherm(plate.c * 1e-9, plate.q * 1e9, conditions=conditions, phase_ratio=PHASE_RATIO * 1e-18)
    c = np.abs(plate.c)
    assert_allclose(scaled(c * 1e-9, conditions) / 1e9, isotherm(c, plate.conditions), rtol=1e-4)


@pytest.fixture(scope="module")
def pair():
    return fitted(with_aggregate, 7, SHARES)


def test_a_monomer_and_its_aggregate_are_fitted_together(pair):
    law, _, isotherm = pair
    error, covered = error_and_coverage(law, isotherm, SHARES)
    assert error < 0.1 and covered > 0.8


def test_any_coefficients_keep_the_shape(pair):
    isotherm, random = pair[2], np.random.default_rng(0)
    for _ in range(4):
        wild = np.asarray(isotherm.coefficients) + 0.5 * random.normal(size=isotherm.coefficients.shape)
        wild[:, -11:] = random.normal(-0.5, 0.5, 11)  # so that the best sites and the repulsion take part
        shaken = eqx.tree_at(lambda each: each.coefficients, isotherm, wild)
        assert check_shape(shaken, tolerance=1e-9).ok
    odd = np.array([-1e6, -1.0, -1e-4, 0.0, 1e-12, 1e6])
    c = np.stack(np.meshgrid(odd, odd, odd), axis=-1)
    gradient = isotherm.at({"condition_2": 5.0}).following(0)
    assert np.all(np.isfinite(gradient(c))) and np.all(np.isfinite(Binding(gradient, 1.0).jacobian(c, gradient(c))[0]))


def test_second_derivatives_pass_through_the_root(pair):
    isotherm, c, step = pair[2].at([200.0, 5.0]), np.array([0.4, 0.1]), 1e-5
    first, second = step * np.eye(2)
    slopes = jax.jit(jax.jacfwd(isotherm))
    assert_allclose(slopes(c)[:, 0], (isotherm(c + first) - isotherm(c - first)) / (2 * step), rtol=1e-6)
    curvature = jax.jit(jax.jacrev(jax.jacfwd(isotherm)))(c)[..., 1]
    assert_allclose(curvature, (slopes(c + second) - slopes(c - second)) / (2 * step), rtol=1e-5)


def test_draws_match_the_band_and_a_saved_model_is_the_same(tmp_path):
    _, _, isotherm = fitted(LAWS["colloidal"], 8)
    c, conditions = np.geomspace(0.01, 4, 16), np.column_stack([np.linspace(300, 100, 16), np.full(16, 5.2)])
    values = np.asarray(jax.jit(jax.vmap(lambda draw: draw(c, conditions)))(isotherm.draws(0, 400)))
    assert_allclose(values.std(axis=0), isotherm.std(c, conditions), rtol=0.25)
    assert np.all(np.abs(values.mean(axis=0) - isotherm(c, conditions)) < isotherm.std(c, conditions))
    gprjax.save(tmp_path / "plate.gprjax", isotherm)
    loaded = gprjax.load(tmp_path / "plate.gprjax")
    assert_allclose(loaded(c, conditions), isotherm(c, conditions), rtol=1e-12)
    assert loaded.summary() == isotherm.summary()
    assert gprjax.single_precision_error(isotherm) < 1e-4
