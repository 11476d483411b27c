import pytest

import gprjax
from gprjax.plot import plot_design_space
from gprjax.plot.canvas import figure_file


def test_the_probability_falls_with_the_load_and_rises_with_the_targets_share(best, tmp_path):
    load = best.values["load"]
    space = gprjax.design_space(best, ("load", [load / 2, load, 2 * load, 5000]), ("strength", [0.3, 1]))
    assert space.probability[0, 1] == 1 and space.probability[1, 1] >= 0.8
    assert space.probability[1, 0] < 0.3 and not space.probability[2:].any()
    assert space.productivity[1, 1] == pytest.approx(best.productivity.value, rel=0.05)
    assert "of 8 points" in space.summary()
    with figure_file(tmp_path / "space.png") as figure:
        dots = plot_design_space(space, figure.subplots()).lines[0]
    assert len(dots.get_xdata()) == space.inside.sum()


def test_held_cuts_give_the_designs_own_probability_at_its_own_values(best):
    load = best.values["load"]
    space = gprjax.design_space(best, ("load", [load, 1.3 * load]), ("strength", [1, 2]), hold_cuts=True, draws=128)
    assert space.probability[0, 0] == pytest.approx(best.probability, abs=0.08)
    assert space.probability[1, 0] < 0.2


@pytest.mark.parametrize(("y", "message"), [("load", "two different"), ("strength", "1 level"), ("salt", "no value")])
def test_bad_axes_are_refused(best, y, message):
    with pytest.raises(gprjax.InputError, match=message):
        gprjax.design_space(best, "load", y)
