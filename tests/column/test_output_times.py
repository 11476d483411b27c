import jax
import numpy as np
import pytest

import gprjax
from gprjax.column import Column, Feed, Galerkin, Grid, Process, Solver, Tank
from tests.support.column_checks import exact_moments, moments

FLOW = 1e-8


def mixer(feed, times=None, residence=2.0):
    return Process(Tank(residence * FLOW), feed, times, solver=Solver(None, 1e-8))


@pytest.mark.parametrize("way", ["no solver", "refined, under jit", "own solver"])
def test_a_short_pulse_in_a_long_run_has_its_exact_moments(way):
    column = Column(length=0.02, area=1e-5, porosity=0.7, dispersion=1e-6)
    process = Process(column, Feed.pulse(1.0, 1, 1e5, FLOW))
    if way == "refined, under jit":
        solution = jax.jit(gprjax.simulate)(gprjax.refine(process))
    else:
        solution = gprjax.simulate(process.replace(solver=Solver(Grid(Galerkin(8))) if way == "own solver" else None))
    times, outlet = np.asarray(solution.times), np.asarray(solution.outlet)
    assert (len(times), times[0], times[-1]) == (1001, 0, 1e5) and not solution.missed_peak.any()
    assert np.trapezoid(outlet[:, 0], times) == pytest.approx(1, rel=3e-3)
    early = times < 100
    expected = np.array([1 / 2, 1 / 12]) + exact_moments(column, FLOW)
    np.testing.assert_allclose(np.ravel(moments(times[early], outlet[early])), expected, rtol=2e-2)


@pytest.mark.parametrize("seed", range(4))
def test_every_peak_and_dip_is_shown(seed):
    rng = np.random.default_rng(seed)
    pulses, base = (3, 8, 14, 120)[seed], float(seed % 2)
    gaps = rng.uniform(300, 3000, pulses + 1)
    steps = [(gaps[0], base)] + [step for gap in gaps[1:] for step in ((1.0, 1 - base), (gap, base))]
    process = mixer(Feed.steps(steps, FLOW)).with_column(initial_c=base)
    solution = gprjax.simulate(process)
    times, heights = np.asarray(solution.times), np.abs(np.asarray(solution.outlet)[:, 0] - base)
    for end in np.asarray(process.feed.switch_times)[2::2]:
        assert heights[np.abs(times - end) < 50].max() == pytest.approx(1 - np.exp(-0.5), rel=0.03)


def test_times_stay_if_they_were_given_or_miss_nothing():
    broad = mixer(Feed.pulse(1.0, 100, 1000, FLOW), residence=100.0)
    np.testing.assert_array_equal(gprjax.simulate(broad).times, np.linspace(0, 1000, 1001))
    even, feed = np.linspace(0, 1e5, 1001), Feed.pulse(1.0, 1, 1e5, FLOW)
    for solution in (
        gprjax.simulate(mixer(feed, even)),
        gprjax.simulate(mixer(feed), even),
        gprjax.simulate(mixer(feed).replace(times=even)),
    ):
        np.testing.assert_array_equal(solution.times, even)
        assert solution.missed_peak.all() and "too far apart" in solution.summary()


@pytest.mark.parametrize("count", [1, 7, 5000])
def test_another_feed_keeps_the_number_of_times(count):
    process = mixer(Feed.pulse(1.0, 10, 100, FLOW), np.linspace(50, 100, count))
    longer = process.replace(feed=Feed.pulse(1.0, 10, 400, FLOW))
    np.testing.assert_allclose(longer.times, np.linspace(400, 0, count)[::-1], atol=1e-12)
    assert len(longer.replace(times=None).times) == 1001


def test_times_sections_and_names_share_compiled_code(compilations):
    gprjax.simulate(mixer(Feed([50.0], [1.0], FLOW), [10.0]))
    compilations()
    for sections, count in ((2, 17), (5, 300), (11, 2000)):
        ramps = np.zeros((sections, sections % 3 + 1, 1))
        feed = Feed(np.full(sections, 3.0), np.ones(sections), np.full(sections, FLOW), ramps)
        times = np.linspace(0, 3 * sections, count)
        solution = gprjax.simulate(mixer(feed, times).replace(components=[f"solute {count}"]))
        np.testing.assert_allclose(np.asarray(solution.outlet)[:, 0], -np.expm1(-times / 2), atol=1e-6)
    assert compilations() == []
