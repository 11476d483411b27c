import numpy as np
import pytest

import gprjax
from gprjax.column import Galerkin, Grid, Solver
from gprjax.estimation.estimator import fit_values
from gprjax.estimation.fit_state import FitState
from gprjax.estimation.observations import Observations
from gprjax.estimation.unknowns import Unknowns
from gprjax.estimation.weighting import EVEN_NOISE, Weighting
from tests.estimation.conftest import TIMES, VOLUME, tank, washout

RESIDENCE, PECLET, PULSE = 100.0, 300.0, 10.0


def dispersed_pulse():
    """The outlet of a closed tube, from its transfer function (Danckwerts) by a Fourier series."""
    period = 4 * TIMES[-1]
    s = 2j * np.pi * np.arange(1, 2000) / period
    a = np.sqrt(1 + 4 * RESIDENCE * s / PECLET)
    transfer = 4 * a * np.exp(PECLET * (1 - a) / 2) / ((1 + a) ** 2 - (1 - a) ** 2 * np.exp(-a * PECLET))
    return (PULSE + 2 * np.real(np.exp(np.outer(TIMES, s)) @ (transfer * -np.expm1(-s * PULSE) / s))) / period


def test_a_search_on_a_rough_grid_ends_where_a_fine_one_would():
    flow, rough = 1e-8, Solver(Grid(Galerkin(5, 3)), 1e-3)
    tube = gprjax.Tubing(length=1.0, area=1.1 * flow * RESIDENCE, dispersion=2 / (PECLET * RESIDENCE))
    process = gprjax.Process(tube, gprjax.Feed.pulse(1.0, PULSE, TIMES[-1], flow), TIMES, solver=rough)
    true = dispersed_pulse()
    experiments = [gprjax.Experiment(process, TIMES, true)]
    unknowns = Unknowns.of(experiments, ["area", "dispersion"])
    fit = FitState(experiments, unknowns, accuracy=None, max_iterations=200, callback=None)
    result = fit_values(fit)

    assert np.sqrt(np.mean(fit.grids.corrections[0] ** 2)) > 10 * result.grid_error * true.max()
    assert result["dispersion"].value == pytest.approx(1 / (PECLET * RESIDENCE), rel=1e-3)
    assert result["area"].value == pytest.approx(flow * RESIDENCE, rel=1e-4)
    again = np.asarray(gprjax.simulate(result.processes[0]).outlet)
    assert np.sqrt(np.mean((again - result.fitted[0]) ** 2)) < result.grid_error * true.max()


def test_a_run_that_is_missed_keeps_its_weight_while_the_misfit_is_shared():
    true = washout(VOLUME)
    noisy = true + 0.003 * np.random.default_rng(0).normal(size=(2, len(TIMES)))
    observations = Observations([tank(noisy[0]), tank(10 * noisy[1])])
    model = np.append(true, 10 * washout(2 * VOLUME))
    options = observations, [EVEN_NOISE] * 2, np.full(2, 1e-4), np.ones(2)
    apart, shared = (Weighting(*options, shares_misfit=flag).weights(model) for flag in (False, True))
    assert apart[0] / (10 * apart[-1]) > 20
    assert shared[0] / (10 * shared[-1]) == pytest.approx(1, abs=0.05)
