import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from scipy.optimize import curve_fit

import gprjax
from gprjax import Free, estimate
from gprjax.column.accuracy.quick_solvers import fine_solver
from gprjax.estimation import EstimationError
from gprjax.estimation.estimator import fit_values
from gprjax.estimation.fit_state import FitState
from gprjax.estimation.unknowns import Unknowns
from gprjax.inference.likelihoods import MixedNoise
from tests.estimation.conftest import TIMES, VOLUME, drift, tank, washout

FREE = ["volume", "gain", "baseline"]


def closed_form(_, volume, gain, baseline):
    return gain * washout(1e-7 * volume) + baseline


def test_values_intervals_and_correlations_equal_scipys_for_white_noise(noisy):
    measured = 350 * noisy + 20
    result = estimate(tank(measured), FREE)
    best, covariance = curve_fit(closed_form, TIMES, measured, [4, 350, 20])
    std, units = np.sqrt(np.diagonal(covariance)), np.array([1e-7, 1, 1])
    assert np.all(np.abs(list(result.values.values()) / units - best) < 0.15 * std)
    np.testing.assert_allclose([each.std for each in result.parameters.values()], std * units, rtol=0.03)
    np.testing.assert_allclose(result.correlation, covariance / np.outer(std, std), atol=0.02)
    np.testing.assert_allclose(result.experiments[0].simulate(), result.fitted[0], rtol=1e-9)
    assert result.converged
    assert result.grid_error <= 1e-3
    assert not result.undetermined
    assert "column.volume" in result.summary()


def test_intervals_cover_under_autocorrelated_noise():
    random, covered = np.random.default_rng(0), []
    for _ in range(60):
        result = estimate(tank(washout(VOLUME) + 0.02 * drift(random, len(TIMES), 0.95)), FREE)
        covered += [
            own.lower < true < own.upper for own, true in zip(result.parameters.values(), (VOLUME, 1, 0), strict=True)
        ]
    assert 0.88 <= np.mean(covered) <= 0.99


def test_bounds_hold_and_a_prior_pulls_as_bayes_says(noisy):
    held = estimate(tank(noisy), [Free("volume", lower=4.5e-7), *FREE[1:]])
    gain, baseline = np.polyfit(washout(4.5e-7), noisy, 1)
    assert held["volume"].at_bound
    np.testing.assert_allclose([held["volume"].lower, held["gain"].value], [4.5e-7, gain], rtol=2e-3)
    assert held["baseline"].value == pytest.approx(baseline, abs=5e-4)

    alone = estimate(tank(noisy, std=0.03), FREE)["baseline"]
    pulled = estimate(tank(noisy, std=0.03), [*FREE[:2], Free("baseline", prior=(alone.value + 0.004, alone.std))])
    assert pulled["baseline"].value == pytest.approx(alone.value + 0.002, abs=3e-4)
    assert pulled["baseline"].std == pytest.approx(alone.std / np.sqrt(2), rel=0.03)


def test_values_that_only_act_together_are_reported_as_undetermined(noisy):
    result = estimate(tank(noisy), ["volume", "flow", "gain"])
    assert result.undetermined == ["column.volume", "feed.flow"]
    assert "do not determine: column.volume, feed.flow" in result.summary()
    assert result["volume"].value / result["flow"].value == pytest.approx(40, rel=0.03)


def test_an_interruption_keeps_the_best_values_and_a_limit_raises(noisy):
    seen = []

    def interrupt(progress):
        seen.append(progress)
        if progress.iteration == 2:
            raise KeyboardInterrupt

    result = estimate(tank(noisy), FREE, callback=interrupt)
    assert result.status == "interrupted"
    assert not result.converged
    assert "Interrupted" in result.message
    assert result.values == seen[-1].values
    with pytest.raises(EstimationError, match="limit of 2 steps") as caught:
        estimate(tank(noisy), FREE, max_iterations=2)
    assert caught.value.result.values == result.values
    assert caught.value.result.status == "out of steps"


def test_a_fit_that_misses_the_data_is_not_called_converged():
    with pytest.raises(EstimationError, match="does not resemble the data"):
        estimate(tank(np.sin(TIMES / 10)), FREE)
    assert estimate(tank(np.sin(TIMES / 10)), FREE, throw=False).status == "poor fit"


def test_a_fit_that_is_given_relative_noise_equals_scipys_with_those_weights():
    def std(model):
        return np.hypot(0.001, 0.05 * model)

    measured = washout(VOLUME) + std(washout(VOLUME)) * np.random.default_rng(0).normal(size=len(TIMES))
    experiments = [tank(measured)]
    likelihood = MixedNoise(np.zeros(()), np.array([0.001, 0.05 * np.ptp(measured)]))
    options = {"accuracy": 1e-5, "max_iterations": 200, "callback": None}
    result = fit_values(FitState(experiments, Unknowns.of(experiments, FREE), likelihood, **options))
    best, covariance = curve_fit(closed_form, TIMES, measured, [4, 1, 0], std(result.fitted[0][:, 0]))
    expected, units = np.sqrt(np.diagonal(covariance)), np.array([1e-7, 1, 1])
    assert np.all(np.abs(list(result.values.values()) / units - best) < 0.15 * expected)
    np.testing.assert_allclose([each.std for each in result.parameters.values()], expected * units, rtol=0.05)


def test_intervals_allow_for_a_grid_that_falls_short_of_what_the_noise_asks(monkeypatch):
    def only_rough(process, accuracy):
        if accuracy < 5e-3:
            raise gprjax.ConvergenceError("No grid is that accurate.")
        return fine_solver(process, accuracy)

    monkeypatch.setattr("gprjax.estimation.grids.fine_solver", only_rough)
    result = estimate(tank(washout(VOLUME) + 1e-5 * np.random.default_rng(0).normal(size=len(TIMES))), FREE)
    assert result.grid_error == 5e-3
    assert np.sqrt(np.mean(result.bands[0] ** 2)) > 1e-3 * washout(VOLUME).max()
    assert result["volume"].lower < VOLUME < result["volume"].upper


def test_values_that_all_press_against_their_bounds_stay_there(noisy):
    result = estimate(tank(noisy), [Free("volume", lower=4.2e-7)])
    assert result["volume"].at_bound
    assert result["volume"].value == pytest.approx(4.2e-7)


def several():
    random, experiments = np.random.default_rng(0), []
    for gain, count in ((1, 301), (2, 120), (3, 200), (4, 77), (5, 250)):
        times = np.linspace(0, 300, count)
        measured = gain * (washout(VOLUME, times) + 0.02 * random.normal(size=count))
        measured[5] = np.nan
        experiments.append(tank(measured, times=times))
    return estimate(experiments, ["volume", Free("gain", per_experiment=True)])


def test_experiments_of_different_lengths_share_one_program_and_agree_across_devices(compilations):
    result = several()
    assert compilations().count("jit(_map_chunk)") == 2
    np.testing.assert_allclose(list(result.values.values()), [VOLUME, 1, 2, 3, 4, 5], rtol=0.03)
    code = f"from {__name__} import *; assert jax.device_count() == 3; print(*several().values.values())"
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(np.array(done.stdout.split(), float), list(result.values.values()), rtol=1e-8)


def test_the_pure_loss_leads_optax_to_the_same_answer(noisy):
    params, loss, rebuild = gprjax.loss_function(tank(noisy, std=0.02), [Free("volume", lower=1e-7, upper=2e-6)], 1e-4)
    assert rebuild(params)[0].process.column.volume == pytest.approx(1e-6)
    optimiser, gradient = optax.adam(0.1), jax.jit(jax.value_and_grad(loss))
    state = optimiser.init(params)
    assert gradient(params)[0] == pytest.approx(np.sum((washout(1e-6) - noisy) ** 2) / 2 / 0.02**2, rel=1e-2)
    for _ in range(200):
        slope = gradient(params)[1]
        with jax.numpy_dtype_promotion("standard"):  # Adam raises a float to the power of its integer count
            updates, state = optimiser.update(slope, state)
        params = optax.apply_updates(params, updates)
    best = curve_fit(lambda _, volume: washout(1e-7 * volume), TIMES, noisy, [4])[0][0]
    assert rebuild(params)[0].process.column.volume == pytest.approx(1e-7 * best, rel=2e-3)


def test_a_peak_outside_the_measured_window_is_found():
    """The data are the closed form of a dispersed pulse, whose boundary conditions differ by about 1 / Péclet."""
    times, velocity, dispersion = np.linspace(380, 640, 261), 0.1 / 500, 5e-8
    measured = (
        0.1
        / np.sqrt(4 * np.pi * dispersion * times**3)
        * np.exp(-((0.1 - velocity * times) ** 2) / (4 * dispersion * times))
    )
    measured += 0.01 * measured.max() * np.random.default_rng(0).normal(size=len(times))
    column = gprjax.Column(length=0.1, area=1e-4, porosity=0.15, dispersion=2e-7)
    result = estimate(
        gprjax.Experiment(gprjax.Process(column, gprjax.Feed.pulse(1.0, 1, 640, 1e-8)), times, measured),
        ["porosity", "dispersion"],
    )
    assert result["porosity"].value == pytest.approx(0.5, rel=3e-3)
    assert result["dispersion"].value == pytest.approx(dispersion, rel=0.02)


def test_the_measured_tracer_gives_the_values_that_cadet_and_scipy_do(shared):
    from tests.support.tracers import BED, tracer

    result = estimate(tracer(0, shared / "chromatograms"), BED)
    assert result["porosity"].value == pytest.approx(0.412, abs=5e-4)
    assert result["dispersion"].value == pytest.approx(2.19e-7, abs=5e-10)
    assert result.fits[0].nrmse <= 0.0405
    assert result.fits[0].independent < 20
