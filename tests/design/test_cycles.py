import numpy as np
import pytest

import gprjax
from gprjax.column import Feed


def cycle_of(build, load, length):
    return build(load).replace(feed=Feed.pulse([1.0, 1.0], load, length, 7e-8))


def test_a_linear_steady_cycle_is_the_sum_of_shifted_single_injections(build):
    cycle = gprjax.steady_cycle(cycle_of(build, 40, 400))
    times = np.asarray(cycle.solution.times)
    single = gprjax.simulate(build(40), np.linspace(0, 1200, 1201))
    expected = [sum(np.interp(times + 400 * lap, single.times, c) for lap in range(3)) for c in single.outlet.T]
    np.testing.assert_allclose(cycle.solution.outlet, np.transpose(expected), atol=1e-3)
    assert cycle.count == 3 and times[[0, -1]] == pytest.approx([0, 400])

    pools = gprjax.pool(cycle, ["A", "B"], purity=0.9)
    (start_a, end_a), (start_b, end_b) = np.asarray(pools.cuts)
    assert start_a < end_a <= start_b < end_b <= start_a + 400 + 1e-9 and end_b > 400
    assert np.all(pools.purity >= 0.9) and np.all(pools.recovery > 0.8)
    assert gprjax.pool(cycle, "B", cuts=(300, 700)).recovery == pytest.approx(1, abs=2e-3)


def test_a_process_that_keeps_building_up_is_reported(build):
    with pytest.raises(gprjax.ConvergenceError, match="not steady after 64 cycles"):
        gprjax.steady_cycle(cycle_of(build, 1, 2))


def test_a_cyclic_design_overlaps_its_injections_and_keeps_its_pools_apart(build):
    best = gprjax.design(
        lambda load, length: cycle_of(build, load, length),
        {"load": (20, 200), "length": (150, 1200)},
        target=["A", "B"],
        purity=0.9,
        cyclic=True,
        probability=None,
        accuracy=3e-3,
    )
    pools = gprjax.pool(best.cycle, ["A", "B"], cuts=best.cuts)
    assert np.all(pools.purity > 0.9 - 1e-3)
    np.testing.assert_allclose(best.purities(gprjax.simulate(best.whole_run)), pools.purity, atol=1e-4)
    assert best.values["length"] < 470  # when the second peak of a single injection has left
    assert np.sum(np.diff(best.cuts)) <= best.values["length"] + 1e-3
    for load, length in ((60, 350), (120, 350), (120, 450)):
        rival = gprjax.pool(gprjax.steady_cycle(cycle_of(build, load, length)), [0, 1], purity=0.9, throw=False)
        assert rival.productivity.sum() <= 1.005 * best.objective.value
