"""Synthetic experiments whose isotherms are known: curves from the real CADET, plus noise."""

from typing import Any, NamedTuple

import numpy as np

import gprjax
from gprjax.column import Galerkin, Grid
from gprjax.estimation import Experiment
from gprjax.io.cadet.writing.process import process_tree
from tests.support.cadet import on_grid, run_tree

NOISE = 0.003  # of each signal's peak
FLOW = 1e-6 / 60


class Case(NamedTuple):
    truth: Any  # loadings (points, components) from concentrations, in NumPy
    processes: list
    probed: np.ndarray
    beyond: np.ndarray


def column(binding):
    return gprjax.Column(
        length=0.05,
        diameter=0.007,
        porosity=0.37,
        dispersion=4e-7,
        particle_radius=4.5e-5,
        particle_porosity=0.6,
        film_diffusion=3e-6,
        binding=binding,
    )


def _case(capacity, affinity, feeds, probed, beyond):
    """`capacity` and `affinity` are (sites, components)."""
    capacity, affinity = np.array(capacity, float), np.array(affinity, float)

    def truth(c):
        bound = affinity * c[:, None]
        return np.sum(capacity * bound / (1 + bound.sum(axis=2, keepdims=True)), axis=1)

    sites, components = capacity.shape
    # Rates this fast are rapid equilibrium, whose own setting CADET cannot start with two types of site.
    law = gprjax.LangmuirBinding(1e3 * affinity.T.ravel(), 1e3, capacity.T.ravel(), [sites] * components)
    processes = [
        gprjax.Process(column(law), gprjax.Feed.pulse(c, 600, 1500, FLOW), np.linspace(0, 1500, 301)) for c in feeds
    ]
    return Case(truth, processes, probed, beyond)


def cases():
    line = np.linspace(0.02, 1, 50)[:, None]
    rays = np.vstack([line * ray for ray in ([2, 0], [0, 2], [1.5, 1.5])])
    return {
        "Langmuir": _case([[20]], [[1.5]], [2.0], 2 * line, np.array([[6.0]])),
        "bi-Langmuir": _case([[20], [4]], [[0.4], [8]], [2.0], 2 * line, np.array([[6.0]])),
        "competitive": _case([[20, 16]], [[0.6, 2.0]], [[2, 0], [0, 2], [1.5, 1.5]], rays, np.array([[6.0, 6.0]])),
    }


def cadet_curves(case):
    trees = [process_tree(on_grid(process, Grid(Galerkin(32)), 1e-7)) for process in case.processes]
    for unit in (unit for tree in trees for unit in tree["model"].values() if isinstance(unit, dict)):
        # CADET's analytic Jacobian does not finish with two types of site.
        unit.get("discretization", {})["USE_ANALYTIC_JACOBIAN"] = 0
    return [run_tree(tree)[0] for tree in trees]


def noisy(case, curves, seed):
    """Experiments whose processes hold no binding at all."""
    random = np.random.default_rng(seed)
    experiments = []
    for process, curve in zip(case.processes, curves, strict=True):
        peaks = np.where(curve.max(axis=0) > 1e-6, curve.max(axis=0), np.nan)
        measured = curve + NOISE * peaks * random.normal(size=curve.shape)
        experiments.append(Experiment(process.with_binding(None), process.times, measured))
    return experiments
