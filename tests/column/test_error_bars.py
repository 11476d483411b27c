import numpy as np
import pytest

import gprjax
from gprjax.binding import Binding, Isotherm
from gprjax.column import Feed, LinearBinding, Process, Solver, Tank, band
from gprjax.core.errors import InputError
from gprjax.kernels import Linear


def uptake(initial_c):
    """With a linear kernel the slope's posterior is normal, and the final concentration follows from it exactly."""
    isotherm = Isotherm(Linear(100.0), [0.5, 1.0, 2.0], [1.1, 1.9, 4.1], 0.04)
    tank = Tank(1e-6, solid_volume=1e-6, binding=Binding(isotherm, 1.0), initial_c=initial_c)
    return Process(tank, Feed.closed(30.0), [0.0, 30.0], solver=Solver(None))


def test_the_band_is_the_posterior_carried_through():
    process = uptake(1.5)
    isotherm, result = process.binding.isotherm, band(process, draws=2001, key=1)
    slope, std = float(isotherm(1.0)[0]), float(isotherm.std(1.0)[0])
    lower, upper = 1.5 / (1 + slope + np.array([1.96, -1.96]) * std)
    assert [result.lower[1, 0], result.upper[1, 0]] == pytest.approx([lower, upper], abs=0.05 * (upper - lower))
    assert result.std[0, 0] == pytest.approx(0, abs=1e-12)
    assert result.failed == 0 and "95% band from 2001 draws" in result.summary()


def test_leaving_the_data_is_reported(caplog):
    assert not gprjax.simulate(uptake(2.0)).extrapolated.any() and not caplog.text
    solution = gprjax.simulate(uptake(3.0))
    assert solution.extrapolated.all() and "reaches 3 " in caplog.text and "end at 2" in caplog.text
    assert "left the range" in solution.summary()


@pytest.mark.parametrize(("end_of_wash", "warns"), [(400.0, False), (10.0, True)])
def test_a_salt_beyond_the_data_is_reported_only_while_protein_is_there(caplog, end_of_wash, warns):
    c, salt = np.tile([0.5, 1.0, 2.0], 2), np.repeat([100.0, 300.0], 3)
    isotherm = Isotherm(Linear(100.0), c, 2 * c, 0.04, conditions=salt).following(0)
    tank = Tank(1e-6, solid_volume=1e-6, binding=Binding(isotherm, 1.0), initial_c=[100.0, 0.0])
    feed = Feed.steps([(10, [100, 1]), (end_of_wash, [100, 0]), (100, [100, 0], [1000, 0])], flow=1e-7)
    solution = gprjax.simulate(Process(tank, feed, solver=Solver(None)))
    assert solution.reached[1, 0] > 850 and solution.extrapolated.tolist() == [warns, False]
    assert ("end at 300" in caplog.text) == warns


def test_a_formula_has_no_band():
    with pytest.raises(InputError, match="learned from data"):
        band(uptake(1.0).with_binding(LinearBinding(1.0, 1.0)))
