import numpy as np
import pytest

import gprjax
from gprjax.plot import plot_trade_off
from gprjax.plot.canvas import figure_file


def test_each_step_of_recovery_costs_productivity_until_none_is_left(best, tmp_path):
    front = gprjax.trade_off(best, [0.88, 0.7, 0.99999])
    assert front.recoveries.tolist() == [0.7, 0.88] and front.unreachable == [0.99999]
    low, high = front.designs
    assert low.productivity.value == pytest.approx(best.productivity.value, rel=0.05)
    assert high.productivity.value < low.productivity.value
    assert np.mean((high.pools.recovery >= 0.88) & (high.pools.purity >= 0.95)) >= 0.9
    with figure_file(tmp_path / "front.png") as figure:
        line = plot_trade_off(front, figure.subplots()).lines[0]
    assert line.get_ydata().tolist() == [low.productivity.value, high.productivity.value]


def test_a_count_spans_the_recoveries_that_can_be_had(best):
    front = gprjax.trade_off(best, 2)
    assert front.recoveries[0] < 0.8 < 0.9 < front.recoveries[1]


@pytest.mark.parametrize("recoveries", [1, [0.5, 80], []])
def test_bad_recoveries_are_refused(best, recoveries):
    with pytest.raises(gprjax.InputError, match="recoveries must be"):
        gprjax.trade_off(best, recoveries)
