import io

import numpy as np
import pytest
from matplotlib.figure import Figure

from gprjax.binding import Isotherm, Langmuir
from gprjax.core.errors import InputError
from gprjax.core.labels import Label, Labels
from gprjax.kernels import RBF
from gprjax.plot import plot_isotherm, plot_residuals

C = np.array([0.0, 0.5, 1, 2, 4])
Q = np.array([0, 3, np.nan, 7, 8])


def test_curve_data_and_residuals_with_names_that_stay_text():
    labels = Labels((Label("$x_$", "g/L"), Label("_salt$^$")), (Label("=1+1"),))
    isotherm = Isotherm(RBF(20, 2), C, Q, 0.01, conditions=[1, 1, 1, 2, 2], labels=labels)
    top, bottom = (figure := Figure()).subplots(2)
    assert plot_isotherm(isotherm, ax=top) is top
    curve, points = top.lines[:2]
    np.testing.assert_allclose(curve.get_ydata(), isotherm(curve.get_xdata(), 1.0)[:, 0], atol=1e-9)
    assert points.get_xydata().tolist() == [[0, 0], [0.5, 3]]
    assert len(top.get_legend().texts) == 2
    residuals = plot_residuals(isotherm, ax=bottom).lines[-1].get_ydata()
    np.testing.assert_allclose(residuals, Q[3:] - isotherm(C[3:], 2.0)[:, 0], atol=1e-9)
    figure.savefig(io.BytesIO(), format="png")  # would fail on the names if they were read as mathematics


def test_a_formula_needs_a_range():
    with pytest.raises(InputError, match="upper"):
        plot_isotherm(Langmuir(10, 3), ax=Figure().subplots())
    assert plot_isotherm(Langmuir(10, 3), ax=Figure().subplots(), upper=1).lines[0].get_ydata()[-1] == 7.5
