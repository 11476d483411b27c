"""A tank's volume from three synthetic experiments, which two devices cannot share evenly."""

import numpy as np

import gprjax


def washout(flow):
    times = np.linspace(0, 60, 40)
    measured = np.exp(-flow * times / 4e-7) + np.random.default_rng(2).normal(0, 0.01, 40)
    process = gprjax.Process(gprjax.Tank(1e-6, initial_c=1.0), gprjax.Feed([60], [0.0], flow))
    return gprjax.Experiment(process, times, measured)


def washout_volume():
    return gprjax.estimate([washout(flow) for flow in (1e-8, 2e-8, 3e-8)], "volume")["volume"][:3]
