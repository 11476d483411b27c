import dataclasses

import jax
import numpy as np
import pytest
from scipy.stats import norm

import gprjax
from gprjax.column import Column, Feed, Galerkin, Grid, Process, Solver, StericMassAction

TIMES = np.linspace(0, 100, 1001)
FLOW = 2e-8


@pytest.fixture(scope="module")
def exchange():
    """Salt and two proteins, with a flow that changes."""
    binding = StericMassAction(ka=[35.5, 7.7], kd=1000, charge=[4.7, 3.7], shielding=10, capacity=1200)
    column = Column(length=0.014, diameter=0.02, porosity=0.8, dispersion=2e-7, binding=binding, initial_c=[50, 0, 0])
    feed = Feed.steps([(10, [50, 1, 1]), (80, [50, 0, 0]), (1400, [100, 0, 0], [700, 0, 0])], [3e-8, 5e-8, 7e-8])
    names = ["salt (mM)", "late (mM)", "early (mM)"]
    return gprjax.simulate(Process(column, feed, components=names, solver=Solver(Grid(Galerkin(8)))))


@pytest.fixture(scope="module")
def peaks(exchange):
    """A function that makes a solution of three Gaussian peaks, each of which is its whole feed."""

    def peaks(centres, widths, areas=(1.0, 1.0, 1.0)):
        centres, widths, areas = (jax.numpy.asarray(each, float)[None] for each in (centres, widths, areas))
        outlet = areas * jax.scipy.stats.norm.pdf(TIMES[:, None], centres, widths)
        feed = Feed.pulse(areas[0], 1.0, 100.0, FLOW)
        balance = jax.tree.map(np.zeros_like, exchange.balance)
        return dataclasses.replace(exchange, times=TIMES, outlet=outlet, feed=feed, balance=balance)

    return peaks


def test_cuts_between_output_times_give_the_areas_of_the_closed_form(peaks):
    centres, widths = np.array([30, 45, 60]), np.array([5, 4, 6])
    pool = gprjax.pool(peaks(centres, widths), "late", cuts=(38.237, 51.519))
    areas = norm.cdf(51.519, centres, widths) - norm.cdf(38.237, centres, widths)
    np.testing.assert_allclose(pool.amounts, FLOW * areas, rtol=3e-4)
    assert pool.purity == pytest.approx(areas[1] / areas.sum(), rel=1e-4)
    assert pool.recovery == pytest.approx(areas[1], rel=1e-4)
    assert pool.volume == pytest.approx(FLOW * 13.282)
    assert pool.concentration == pytest.approx(areas[1] / 13.282, rel=1e-4)
    assert pool.productivity == pytest.approx(FLOW * areas[1] / 100 / (0.014 * np.pi * 0.01**2), rel=1e-4)
    assert pool.eluent == pytest.approx(99 * FLOW)


@pytest.mark.parametrize("seed", range(12))
def test_the_best_cuts_beat_every_pair_on_a_fine_grid(peaks, seed):
    rng = np.random.default_rng(seed)
    centres, widths, areas = rng.uniform(25, 75, 3), rng.uniform(2, 6, 3), rng.uniform(0.1, 1, 3)
    target, purity = seed % 3, rng.uniform(0.6, 0.99)
    totals = areas * norm.cdf(np.linspace(0, 100, 1500)[:, None], centres, widths)
    own, whole = (column[None] - column[:, None] for column in (totals[:, target], totals.sum(axis=1)))
    most = np.max(own, where=(own >= purity * whole) & (whole > 0), initial=0) / areas[target]

    pool = gprjax.pool(peaks(centres, widths, areas), target, purity=purity, throw=False)
    assert most - 1e-3 <= pool.recovery <= most + 0.02
    assert pool.purity >= purity or pool.volume == 0


@pytest.mark.parametrize("target", range(3))
def test_derivatives_include_the_movement_of_the_best_cuts(peaks, target):
    def figures(centres):
        pool = gprjax.pool(peaks(centres, [4, 4, 4]), target, purity=0.97)
        return jax.numpy.append(pool.cuts, pool.recovery)

    centres = np.array([35.03, 48.31, 62.77])
    differences = [(figures(centres + step) - figures(centres - step)) / 0.02 for step in 0.01 * np.eye(3)]
    np.testing.assert_allclose(jax.jacrev(figures)(centres), np.transpose(differences), rtol=0.03, atol=2e-3)


def test_a_clean_peak_is_pooled_without_the_empty_stretches_around_it(peaks):
    pool = gprjax.pool(peaks([15, 50, 85], [2, 2, 2]), 1, purity=0.99)
    assert pool.recovery == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(pool.cuts, 50 + 2 * np.sqrt(2 * np.log(1e4)) * np.array([-1, 1]), atol=0.01)


def test_pools_of_several_targets_do_not_overlap(peaks):
    solution = peaks([56, 40, 90], [4, 4, 1])
    alone = [gprjax.pool(solution, target, purity=0.9).cuts for target in (0, 1)]
    assert alone[1][1] > alone[0][0]
    pools = gprjax.pool(solution, [0, 1], purity=0.9)
    assert pools.cuts[1, 1] == pytest.approx(48, abs=1e-3) and pools.cuts[0, 0] >= pools.cuts[1, 1]
    np.testing.assert_allclose(pools.recovery, norm.cdf(2), atol=2e-4)
    strict = gprjax.pool(solution, [0, 1], purity=[0.999, 0.995])
    np.testing.assert_allclose(strict.purity, [0.999, 0.995])


def test_thresholds_open_and_close_around_the_targets_own_peak(peaks):
    solution, height = peaks([15, 50, 85], [2, 3, 2]), 20 * norm.pdf(0, scale=3)
    pool = gprjax.pool(solution, 1, thresholds=height * np.exp([-2, -0.5]), detector=[5, 20, 5])
    np.testing.assert_allclose(pool.cuts, [44, 53], atol=2e-3)
    assert gprjax.pool(solution, 1, thresholds=(2 * height, 1), detector=[5, 20, 5]).volume == 0


def test_salt_is_no_impurity_and_a_changing_flow_is_followed(exchange):
    whole = gprjax.pool(exchange, "late", cuts=(0, 1490))
    np.testing.assert_allclose(whole.amounts[1:], exchange.balance.left[1:], rtol=1e-3)
    assert whole.purity == pytest.approx(0.5, abs=1e-3)
    assert whole.volume == pytest.approx(10 * 3e-8 + 80 * 5e-8 + 1400 * 7e-8)
    assert gprjax.pool(exchange, "late", cuts=(0, 1490), weights=[0, 3, 1]).purity == pytest.approx(0.75, abs=1e-3)
    assert "late (mM): from" in whole.summary()


def test_a_purity_out_of_reach_says_how_pure_the_outlet_gets(peaks):
    with pytest.raises(gprjax.ConvergenceError, match=r"at most 0\.3333 pure"):
        gprjax.pool(peaks([50, 50, 50], [4, 4, 4]), 0, purity=0.9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "lat", "purity": 0.9}, 'no component "lat".*late'),
        ({"target": [1, 1], "purity": 0.9}, "only once"),
        ({"target": 1, "purity": 99}, "Write 0.99 for 99%"),
        ({"target": 1}, "exactly one of"),
        ({"target": 1, "cuts": (600, 500)}, "in that order"),
        ({"target": 1, "cuts": (600, 5000)}, "within those times"),
        ({"target": [1, 2], "cuts": (1, 2)}, "for each target"),
        ({"target": 1, "purity": 0.9, "detector": [0, 1, 1]}, "no effect"),
        ({"target": 1, "purity": 0.9, "weights": [0, 0, 1]}, "must be positive"),
    ],
)
def test_bad_arguments_are_refused(exchange, arguments, message):
    with pytest.raises(gprjax.InputError, match=message):
        gprjax.pool(exchange, **arguments)
