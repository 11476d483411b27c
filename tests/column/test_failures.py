import logging

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gprjax
from gprjax.binding import Binding, FunctionIsotherm
from gprjax.column import Column, Feed, Galerkin, Grid, LangmuirBinding, Process, Solver, Status, Tank, solver_error
from gprjax.core.errors import ConvergenceError, InputError


def breakthrough(affinity=1.0, rate=1.0, dispersion=1e-6, feed=1.0):
    law = LangmuirBinding(rate * affinity, rate, 2.0)
    column = Column(length=0.05, area=1e-4, porosity=0.5, dispersion=dispersion, binding=law)
    return Process(column, Feed([1000], [feed], 2.5e-8))


@pytest.mark.parametrize(
    "hard", [{"affinity": 1e5, "rate": 1e-6}, {"dispersion": 0.0, "rate": 0.1}, {"rate": 1e6}, {"feed": -0.05}], ids=str
)
def test_hard_runs_hold_what_the_isotherm_says(hard):
    process = breakthrough(**hard)
    solution = gprjax.simulate(process)
    c, affinity = hard.get("feed", 1.0), hard.get("affinity", 1.0)
    retention = np.trapezoid(1 - solution.outlet[:, 0] / c, solution.times)
    assert retention == pytest.approx(100 * (1 + 2 * affinity / (1 + affinity * c)), rel=1e-3)
    assert (solution.outlet / c).min() > -2e-3


def test_units_of_concentration_do_not_matter():
    plain = gprjax.simulate(breakthrough())
    law = LangmuirBinding(1e9, 1.0, 2e-9)
    scaled = gprjax.simulate(breakthrough(feed=1e-9).with_binding(law))
    np.testing.assert_allclose(1e9 * scaled.outlet, plain.outlet, atol=1e-9)


def test_failures_raise_or_are_nan_and_values_do_not_recompile(compilations):
    process = breakthrough().replace(solver=Solver(Grid(Galerkin(2)), 1e-4, max_steps=200))
    assert gprjax.simulate(process).ok
    assert (
        solver_error(process.with_column(dispersion=1e-7)) > 1e-3 > solver_error(process.with_column(dispersion=1e-5))
    )
    assert "jit(_evaluate)" in compilations()
    cases = {
        Status.TOO_MANY_STEPS: (lambda p: p.solver.tolerance, 1e-12, "max_steps"),
        Status.INVALID_INPUT: (lambda p: p.column.porosity, 1.5, "physical range"),
        Status.STEP_TOO_SMALL: (lambda p: p.column.binding.kd, [np.nan], "undefined"),
    }
    for status, (where, value, words) in cases.items():
        broken = eqx.tree_at(where, process, jax.device_put(np.array(value)))
        solution = gprjax.simulate(broken, throw=False)
        assert solution.status == status
        assert all(np.isnan(x).all() for x in (solution.outlet, solution.balance.left, solution.reached))
        with pytest.raises(ConvergenceError, match=words):
            gprjax.simulate(broken)
    assert "jit(_evaluate)" not in compilations()


def test_an_isotherm_without_a_solution_fails_on_every_grid():
    binding = Binding(FunctionIsotherm(lambda c: jnp.sqrt(0.5 - c) - 0.5**0.5), 1.0)
    process = Process(Tank(1e-6, solid_volume=1e-8, binding=binding), Feed([1000], [1.0], 1e-8))
    with pytest.raises(ConvergenceError, match="No grid gave a result"):
        gprjax.refine(process)
    solution = gprjax.simulate(process, throw=False)
    assert not solution.ok and np.isnan(solution.outlet).all()


def test_refine_keeps_to_its_limits():
    with pytest.raises(ConvergenceError, match="time limit"):
        gprjax.refine(breakthrough(), time_limit=0.0)
    with pytest.raises(InputError, match="accuracy"):
        gprjax.refine(breakthrough(), 0.0)


def test_transformations_need_a_grid():
    process = breakthrough()
    for traced in (
        lambda: jax.jit(lambda: gprjax.simulate(process).outlet)(),
        lambda: jax.grad(lambda x: gprjax.simulate(process.with_column(porosity=x)).outlet.sum())(0.4),
    ):
        with pytest.raises(InputError, match="refine"):
            traced()


def test_refine_gives_finer_grids_for_finer_accuracies(caplog):
    process = breakthrough(dispersion=1e-7)
    with caplog.at_level(logging.DEBUG, "gprjax"):
        coarse, fine = (gprjax.refine(process, accuracy).solver for accuracy in (1e-2, 1e-5))
    assert coarse.grids[0].axial.points < fine.grids[0].axial.points and coarse.tolerance > fine.tolerance
    assert "steps" in caplog.text


@pytest.mark.parametrize("make", [np.array, jnp.array, float])
def test_a_law_that_was_changed_in_place_is_run_as_it_is_now(make):
    class Law(eqx.Module):
        values: dict
        nbound, kinetic = (1,), False

        def residual(self, c, q):
            return q - self.values["henry"] * c

    values = {"henry": make(1.0)}
    tank = Tank(1e-6, solid_volume=1e-6, binding=Law(values), initial_c=1.0)
    process = Process(tank, Feed.closed(1.0), solver=Solver(None))
    for henry in (1.0, 3.0, 4.0, 9.0):
        if make is np.array:
            values["henry"][()] = henry
        else:
            values["henry"] = make(henry)
        assert gprjax.simulate(process).outlet[-1, 0] == pytest.approx(1 / (1 + henry))
