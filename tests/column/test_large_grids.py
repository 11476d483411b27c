from pathlib import Path

import numpy as np
import pytest

import gprjax
from gprjax.column import Feed
from gprjax.column.space.tabulation import table_for
from tests.support.cadet import error
from tests.support.processes import capture_step, gp_binding

TABLES = Path(__file__).with_name("tables")


def test_a_nearly_rectangular_isotherm_reaches_its_accuracy():
    isotherm = gprjax.read_batch(TABLES / "near_rectangular.csv").fit()
    solution = gprjax.simulate(capture_step(gprjax.Binding(isotherm, 1.0)))
    converged = np.loadtxt(TABLES / "near_rectangular_outlet.csv", delimiter=",")[:, 1:]
    assert error(solution.outlet[::5], converged) < 1e-3

    # The area above the breakthrough curve is all that the saturated column holds.
    outlet, times = np.asarray(solution.outlet)[:501, 0], np.asarray(solution.times)[:501]
    held = np.pi * 0.005**2 * 0.1 * (0.37 * 2 + 0.63 * (0.7 * 2 + 0.3 * float(isotherm(2.0)[0])))
    assert 4e-8 * np.trapezoid(2 - outlet, times) == pytest.approx(held, rel=1e-4)


def test_a_table_follows_its_isotherm_or_is_not_used():
    process = capture_step(gp_binding(200, 3.0, 6.0, 1.0, 10))
    c = np.concatenate([np.geomspace(1e-6, 30, 32), -np.geomspace(1e-6, 1, 16)])[:, None]
    np.testing.assert_allclose(table_for(process, 1e-3)(c), process.isotherm(c), rtol=1e-6)
    assert table_for(process, 1e-12) is None
    assert table_for(process.replace(feed=Feed([100], [0.0], 1e-8)), 1e-3) is None
