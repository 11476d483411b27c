import jax
import numpy as np
import pytest

import gprjax
from gprjax.column import Column, Feed, Galerkin, Grid, Process, Solver
from gprjax.design.ensemble import Ensemble
from gprjax.design.recipe import Recipe

SOLVER = Solver(Grid(Galerkin(6)), 1e-4)
TARGETS = np.array([0])


def tracer(length, porosity=0.6):
    column = Column(length=length, diameter=0.01, porosity=porosity, dispersion=1.5e-6)
    return Process(column, Feed.pulse(1.0, 10, 400, flow=7e-8), solver=SOLVER)


@pytest.fixture(scope="module")
def estimate():
    times = np.linspace(0, 200, 41)
    signal = gprjax.simulate(tracer(0.1), times).outlet + 0.02 * np.random.default_rng(0).normal(size=(41, 1))
    return gprjax.estimate([gprjax.Experiment(tracer(0.1, 0.57), times, signal)], ["porosity"])


def test_an_estimates_draws_go_into_a_column_of_another_length(estimate):
    ensemble = Ensemble(Recipe(tracer, {"length": 0.2}, None), TARGETS, None, False, estimate, use_draws=True)
    runs = ensemble.run(np.zeros(0), ensemble.members(jax.random.key(0), 200), SOLVER, slopes=False)
    c = runs.elution.c[..., 0]
    mean_times = np.sum(c * runs.elution.times, axis=1) / c.sum(axis=1) - 5
    porosities = mean_times * 7e-8 / runs.elution.column_volume
    assert porosities.mean() == pytest.approx(estimate["porosity"].value, rel=3e-3)
    assert porosities.std() == pytest.approx(estimate["porosity"].std, rel=0.2)


def test_the_chosen_process_has_the_estimates_values_and_not_those_that_build_gave(estimate):
    recipe = Recipe(lambda length: tracer(length, porosity=0.4), {"length": 0.2}, None)
    column = Ensemble(recipe, TARGETS, None, False, estimate, use_draws=True).process(np.zeros(0)).column
    assert (column.length, column.porosity) == pytest.approx((0.2, estimate["porosity"].value))


def test_an_estimated_value_cannot_be_chosen(estimate):
    with pytest.raises(gprjax.InputError, match=r"porosity.* is uncertain, but build sets it"):
        gprjax.design(tracer, {"length": 0.2, "porosity": (0.4, 0.7)}, target=0, estimate=estimate)


def test_variations_fill_their_ranges_evenly():
    recipe = Recipe(tracer, {"length": (0.1, 0.3), "porosity": 0.6}, {"length": "10%", "porosity": 0.05})
    upsets = Ensemble(recipe, TARGETS, None, False, None, use_draws=True).members(jax.random.key(0), 50, True).upsets
    np.testing.assert_allclose(np.sort(upsets.factors[:, 0]), np.linspace(0.902, 1.098, 50), atol=0.002)
    np.testing.assert_allclose(np.sort(upsets.shifts[:, 1]), np.linspace(-0.049, 0.049, 50), atol=0.001)
    assert np.all(upsets.factors[:, 1] == 1) and not upsets.shifts[:, 0].any()
