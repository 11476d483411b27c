"""Fractions, relative noise, a saturating detector and a model that is off, on a tank with a closed form."""

import numpy as np
import pytest
from scipy.integrate import quad

import gprjax
from gprjax.estimation.fractions import Sampling
from gprjax.estimation.misfit import tempered, widening
from gprjax.estimation.observations import Observations
from gprjax.inference.laplace import Gaussian
from tests.estimation.conftest import FLOW, PULSE, TIMES, VOLUME, drift, tank, washout

EDGES = np.arange(0, 301, 20.0)
MEANS = np.array([quad(lambda time: washout(VOLUME, time), start, start + 20)[0] / 20 for start in EDGES[:-1]])


def test_fractions_alone_give_the_volume_with_intervals_that_cover():
    scores = []
    for random in map(np.random.default_rng, range(12)):
        fractions = gprjax.Fractions(EDGES[:-1], EDGES[1:], MEANS * (1 + 0.03 * random.normal(size=len(MEANS))))
        result = gprjax.estimate(tank(np.full(len(TIMES), np.nan), fractions=fractions), "volume")
        scores.append((result["volume"].value - VOLUME) / result["volume"].std)
    assert 0.6 < np.std(scores) < 1.4
    assert result["volume"].std < 0.01 * VOLUME
    np.testing.assert_allclose(result.fitted_fractions[0][:, 0], MEANS, rtol=0.1)
    assert result.fits[0].signal == "c in fractions"


def test_a_fraction_is_weighted_by_the_flow():
    feed = gprjax.Feed([10, 10], [1.0, 1.0], [FLOW, 3 * FLOW])
    sampling = Sampling.of(np.array([20.0]), gprjax.Fractions([0], [20], [1.0]), feed)
    table = np.tile((sampling.times > 10)[:, None], 2).astype(float)
    assert sampling.gather(table, 1)[1, 1] == pytest.approx(0.75)


def test_the_loss_function_includes_the_fractions():
    def loss(factor):
        fractions = gprjax.Fractions(EDGES[:-1], EDGES[1:], factor * MEANS, std=0.01)
        params, function, _ = gprjax.loss_function(tank(washout(VOLUME), VOLUME, fractions=fractions), "volume", 1e-5)
        return float(function(params))

    assert loss(1.0) < 0.01
    assert loss(1.1) == pytest.approx(np.sum((0.1 * MEANS / 0.01) ** 2) / 2, rel=0.01)


def test_bad_fractions_are_refused():
    for arguments, options, message in (
        (([0, 10], [10], [1, 2]), {}, "one of each"),
        (([0, 10], [10, 10], [1, 2]), {}, "Fraction 2"),
        (([10, 0], [20, 10], [1, 2]), {}, "Sort"),
        (([0], [400], [1]), {}, "Lengthen the feed"),
        (([0], [10], [[1, 2]]), {}, "Name them"),
        (([0], [10], [1]), {"components": ["d"]}, 'no component "d"'),
    ):
        with pytest.raises(gprjax.InputError, match=message):
            tank(washout(VOLUME), fractions=gprjax.Fractions(*arguments, **options))


def test_relative_noise_is_learned_and_narrows_the_interval_honestly():
    true, scores = washout(VOLUME), []
    for random in map(np.random.default_rng, range(12)):
        measured = true + np.hypot(0.05 * true, 0.001) * random.normal(size=len(true))
        volume = gprjax.estimate(tank(measured), "volume")["volume"]
        scores.append((volume.value - VOLUME) / volume.std)
    slopes = (washout(1.001 * VOLUME) - true) / (0.001 * VOLUME)
    assert volume.std == pytest.approx(1 / np.linalg.norm(slopes / np.hypot(0.05 * true, 0.001)), rel=0.3)
    assert 0.6 < np.std(scores) < 1.4


def test_the_gain_and_the_limit_of_a_saturating_detector_are_recovered():
    rise = 4000 * washout(VOLUME)
    measured = 10 + rise / (1 + (rise / 2500) ** 6) ** (1 / 6) + 3 * np.random.default_rng(0).normal(size=len(TIMES))
    result = gprjax.estimate(tank(measured, gain=3000, baseline=10, saturation=3000), ["volume", "gain", "saturation"])
    for name, true in {"volume": VOLUME, "gain": 4000, "saturation": 2500}.items():
        assert abs(result[name].value - true) < 4 * result[name].std < 0.01 * true


def test_a_model_of_the_wrong_form_widens_its_predictions_until_they_cover():
    def two_tanks(pulse):
        def step(times):
            times = np.maximum(times, 0)
            return 1 - (30 * np.exp(-times / 30) - 6 * np.exp(-times / 6)) / 24

        return step(TIMES) - step(TIMES - pulse)

    noise = 0.002 * np.random.default_rng(0).normal(size=len(TIMES))
    result = gprjax.estimate(tank(two_tanks(PULSE) + noise), "volume")
    predicted = result.predict(feed=gprjax.Feed.pulse(1.0, 90, 300, FLOW), times=TIMES)
    on_peak = two_tanks(90) > 0.05
    assert np.mean((np.abs(predicted.outlet[:, 0] - two_tanks(90)) < 1.96 * predicted.std[:, 0])[on_peak]) > 0.75
    assert gprjax.estimate(tank(washout(VOLUME) + noise), "volume").widening == 1


def test_smooth_residuals_on_a_peak_widen_the_bands_to_their_size_but_a_drift_does_not():
    random, peak = np.random.default_rng(0), np.exp(-((TIMES - 100) ** 2) / 800)
    observations, weights, bands = Observations([tank(peak)]), np.full(len(TIMES), 100.0), 0.002 * peak
    noise = 0.002 * random.normal(size=len(TIMES))
    assert widening(observations, 0.02 * peak + noise, bands, weights) == pytest.approx(10, rel=0.1)
    assert widening(observations, noise, bands, weights) == 1
    assert widening(observations, 0.02 * drift(random, len(TIMES), 0.8), bands, weights) == 1


def test_an_error_that_the_noise_hides_is_allowed_for_only_in_a_model_that_cannot_be_exact():
    peak = np.exp(-((TIMES - 100) ** 2) / 800)
    observations, weights, bands = Observations([tank(peak)]), np.full(len(TIMES), 500.0), 0.0005 * peak
    noises = 0.002 * np.random.default_rng(0).normal(size=(40, len(TIMES)))
    as_exact, as_inexact = (
        np.median([widening(observations, noise, bands, weights, flag) for noise in noises]) for flag in (True, False)
    )
    assert as_exact == 1 < as_inexact < 2


def test_tempering_is_the_posterior_under_larger_noise():
    slopes, prior_std = np.random.default_rng(0).normal(size=(2, 4)), np.array([1.0, 0.0, 3.0, 20.0])
    wide = tempered(Gaussian.from_slopes(np.zeros(4), slopes, prior_std), prior_std, 3.0)
    np.testing.assert_allclose(
        wide.covariance, Gaussian.from_slopes(np.zeros(4), slopes / 3, prior_std).covariance, atol=1e-9
    )


def test_one_run_that_is_wholly_missed_is_no_convergence(noisy):
    late = tank(washout(VOLUME, np.maximum(TIMES - 180, 0)), name="late")
    result = gprjax.estimate([tank(noisy), tank(noisy), tank(noisy), tank(noisy), late], "volume", throw=False)
    assert result.status == "poor fit"
    assert "late" in result.message
