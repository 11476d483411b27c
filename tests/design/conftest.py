"""One small separation for all tests of designs, so that they share their compiled programs. It is synthetic."""

import numpy as np
import pytest

import gprjax
from gprjax.column import Column, Feed, Galerkin, Grid, Process, Solver
from gprjax.kernels import Linear

SOLVER = Solver(Grid(Galerkin(6)), 1e-4)


@pytest.fixture(scope="session")
def isotherm():
    """Linear, with slopes of 2 and 6 that are known to about 0.03."""
    c = np.array([[1.0, 0], [0, 1], [4, 0], [0, 4]])
    return gprjax.Isotherm([Linear(variance=100.0)] * 2, c, c * [2, 6], 0.02)


@pytest.fixture(scope="session")
def build(isotherm):
    binding = gprjax.Binding(isotherm, kkin=1.0)
    column = Column(length=0.1, diameter=0.01, porosity=0.6, dispersion=1.5e-6, binding=binding)

    def build(load, strength=1.0):
        feed = Feed.pulse([strength, 1.0], load, 1200.0, flow=7e-8)
        return Process(column, feed, components=["A", "B"], solver=SOLVER)

    return build


@pytest.fixture(scope="session")
def question(build):
    bounds = {"load": (20, 400), "strength": 1.0}
    return {"build": build, "bounds": bounds, "target": "A", "purity": 0.95, "recovery": 0.7, "accuracy": 3e-3}


@pytest.fixture(scope="session")
def best(question):
    return gprjax.design(**question, probability=0.9, draws=32, checks=128)
