"""The problems of the design benchmarks: CADET-Process's batch elution, and two synthetic ones with noisy data."""

import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import gprjax
from benchmarks.harness import SHARED
from gprjax.column import Column, Feed, LangmuirBinding, Process


def batch_elution(purity):
    """The problem's own description, and the arguments of `design` for it."""
    case = json.loads((SHARED / "design" / "batch_elution.json").read_text())
    binding = LangmuirBinding(case["ka"], case["kd"], case["qmax"], kinetic=False)
    column = Column(**{name: case[name] for name in ("length", "diameter", "porosity", "dispersion")}, binding=binding)

    def build(cycle_time, feed_duration):
        feed = Feed.pulse(case["c_feed"], feed_duration, cycle_time, case["flow"])
        return Process(column, feed, components=case["components"])

    def objective(pools):
        per_solid = pools.productivity / (1 - case["porosity"])
        return per_solid.mean() * pools.recovery.mean() * (pools.amount / pools.eluent).mean()

    options = {"target": case["components"], "purity": purity, "maximise": objective, "cyclic": True}
    return case, {"build": build, "bounds": case["bounds"], **options}


class Case(NamedTuple):
    """A true isotherm, a way to fit noisy measurements of it, and a design problem for any isotherm."""

    name: str
    truth: gprjax.FunctionIsotherm | gprjax.Langmuir
    fitted: Callable  # from a seed to an isotherm
    builder: Callable  # from an isotherm to `build`
    bounds: dict
    limits: dict


def _noisy(q, seed):
    return q + np.hypot(0.03 * q, 0.002 * q.max()) * np.random.default_rng(seed).normal(size=q.shape)


def binary_pulse():
    """Two competing solutes in an isocratic pulse. The data are 24 mixtures with 3% noise."""
    truth = gprjax.Langmuir([20.0, 20.0], [0.1, 0.2])
    mixtures = np.array([[1, 0], [0, 1], [1, 1], [1, 0.3]])
    c = (np.geomspace(0.2, 6, 6)[:, None, None] * mixtures).reshape(-1, 2)

    def builder(isotherm):
        binding = gprjax.Binding(isotherm, kkin=2.0)
        column = Column(length=0.1, diameter=0.01, porosity=0.6, dispersion=4e-7, binding=binding)

        def build(injection, flow):
            # The injection is in mL, and the run lasts for 60 mL at a flow in mL/min.
            feed = Feed.pulse([3.0, 3.0], 60 * injection / flow, 3600 / flow, flow * 1e-6 / 60)
            return Process(column, feed, components=["first", "second"])

        return build

    def fitted(seed):
        return gprjax.fit_isotherm(c, _noisy(np.asarray(truth(c)), seed))

    limits = {"target": "first", "purity": 0.98, "recovery": 0.8}
    return Case("binary pulse", truth, fitted, builder, {"injection": (0.5, 12), "flow": (2, 10)}, limits)


def _protein_loading(x):
    salt, c = x[0], x[1:]
    bound = np.array([2.0, 12.0]) * (salt / 100) ** np.array([-4.0, -5.0]) * c
    return 80 * bound / (1 + bound.sum())


def gradient():
    """A monomer with 10% of aggregate in a salt gradient. The data are 60 wells at five salts with 3% noise."""
    truth = gprjax.FunctionIsotherm(_protein_loading, nbound=[0, 1, 1])
    mixtures = np.array([[1, 0], [0, 0.5], [1, 0.2]])
    c = np.tile((np.geomspace(0.1, 8, 4)[:, None, None] * mixtures).reshape(-1, 2), (5, 1))
    salt = np.repeat([100.0, 160, 230, 320, 450], 12)

    def builder(isotherm):
        binding = gprjax.Binding(isotherm, kkin=0.2)
        column = Column(
            length=0.05, diameter=0.01, porosity=0.7, dispersion=4e-7, binding=binding, initial_c=[100, 0, 0]
        )

        def build(load, gradient, salt):
            # Seconds of loading, seconds of gradient, and the salt at which the gradient starts.
            steps = [(load, [100, 1.8, 0.2]), (gradient, [salt, 0, 0], [450, 0, 0]), (300, [450, 0, 0])]
            return Process(column, Feed.steps(steps, 5e-8), components=["salt", "monomer", "aggregate"])

        return build

    def fitted(seed):
        q = _noisy(np.asarray(truth(np.column_stack([salt, c]))), seed)
        return gprjax.fit_isotherm(c, q, conditions=salt).following(0)

    bounds = {"load": (100, 900), "gradient": (400, 3000), "salt": (100, 250)}
    return Case("gradient", truth, fitted, builder, bounds, {"target": "monomer", "purity": 0.99, "recovery": 0.8})
