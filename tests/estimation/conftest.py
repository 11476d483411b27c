"""A stirred tank, whose outlet is known in closed form and which compiles quickly."""

import numpy as np
import pytest

import gprjax

TIMES = np.linspace(0, 300, 301)
FLOW, VOLUME, PULSE = 1e-8, 4e-7, 60.0


def washout(volume, times=TIMES):
    scaled = FLOW / volume
    return np.exp(-scaled * np.maximum(times - PULSE, 0)) - np.exp(-scaled * times)


def tank(measured, volume=1e-6, times=TIMES, **options):
    process = gprjax.Process(gprjax.Tank(volume), gprjax.Feed.pulse(1.0, PULSE, 300, FLOW))
    return gprjax.Experiment(process, times, measured, **options)


def drift(random, count, correlation):
    """A stationary AR(1) series of unit variance."""
    series = random.normal(size=count)
    for i in range(1, count):
        series[i] = correlation * series[i - 1] + np.sqrt(1 - correlation**2) * series[i]
    return series


@pytest.fixture
def noisy():
    return washout(VOLUME) + 0.02 * np.random.default_rng(0).normal(size=len(TIMES))
