import io
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from gprjax import fit_isotherm, read_batch
from gprjax.binding import Isotherm, Langmuir
from gprjax.core.errors import InputError
from gprjax.core.labels import Label, Labels
from gprjax.kernels import RBF
from gprjax.plot import plot_isotherm, plot_partition, plot_residuals
from gprjax.plot.isotherm import draw_fit
from tests.support.proteins import LAWS, PHASE_RATIO, draw_plate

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


def test_an_outlier_is_marked_and_named_and_does_not_set_the_scale():
    isotherm = read_batch(Path(__file__).parents[1] / "binding" / "tables" / "last_row_times_ten.csv").fit()
    for plot in (plot_isotherm, plot_residuals):
        ax = plot(isotherm, ax=Figure().subplots())
        assert [text.get_text() for text in ax.texts] == ["row 13"]
        assert ax.get_ylim()[1] < 150 and ax.lines[-1].get_xydata().tolist() == [[5, ax.get_ylim()[1]]]


def test_the_partition_is_drawn_against_salt_with_its_band():
    random = np.random.default_rng(0)
    law = LAWS["mass action"](random)
    plate = draw_plate(law, random)
    isotherm = fit_isotherm(plate.c, plate.q, conditions=plate.conditions, phase_ratio=PHASE_RATIO)
    draw_fit(figure := Figure(), isotherm)
    ax = figure.axes[2]
    assert (ax.get_xscale(), ax.get_yscale(), ax.get_xlabel()) == ("log", "log", "")
    salt, partition = ax.lines[3].get_data()  # each pH has a curve, hollow points and filled ones
    assert ax.lines[3].get_label() == "condition_2 = 5" and len(ax.collections) == 3
    np.testing.assert_allclose(
        np.log(partition), law.log_partition(np.zeros((1, 1)), salt[:, None], 5.0, 0.0)[:, 0], atol=0.3
    )
    assert plot_partition(isotherm, ax=Figure().subplots(), salt="condition_2").get_xlabel() == "condition_2"
    with pytest.raises(InputError, match="salt="):
        plot_partition(isotherm, ax=Figure().subplots(), salt="NaCl")
    with pytest.raises(InputError, match="no salt"):
        plot_partition(Langmuir(10, 3), ax=Figure().subplots())
