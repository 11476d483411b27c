import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import gprjax
from gprjax.column import (
    Column,
    Feed,
    FiniteVolumes,
    Galerkin,
    Grid,
    LinearBinding,
    Process,
    Radau,
    Shells,
    Solver,
    Tank,
)
from gprjax.inference.parameters import values
from tests.support import column_checks as checks
from tests.support.cadet import on_grid
from tests.support.processes import gp_binding, random_process

TIMES = np.linspace(3, 900, 40)


def loss(process):
    solution = gprjax.simulate(process)
    return jnp.mean(jnp.cos(solution.times / 70)[:, None] * solution.outlet) + 1e4 * solution.balance.held.sum()


def gp_process():
    """A loaded column behind a mixer, with a ramp and a change of flow."""
    pores = {"particle_radius": 4e-5, "particle_porosity": 0.6, "film_diffusion": 1e-5, "pore_diffusion": 5e-11}
    binding = gp_binding(5.0, 1.0, 3.0, 0.2, 5)
    column = Column(length=0.04, diameter=0.01, porosity=0.4, dispersion=2e-7, **pores, binding=binding, initial_c=0.2)
    feed = Feed([100, 80, 900], [1.5, 1.0, 0.1], [2e-8, 3e-8, 2.5e-8], [1e-3, -5e-3, 1e-5])
    return Process(
        column, feed, TIMES, upstream=Tank(2e-7), solver=Solver((None, Grid(Galerkin(2, 3), Radau(3))), 1e-6)
    )


def exchange_process():
    """Rapid equilibrium, surface diffusion and finite volumes, with more steps than a gradient keeps."""
    process = random_process("surface diffusion", "steric mass action", False, seed=0, extras=False)
    return process.replace(times=TIMES, solver=Solver(Grid(FiniteVolumes(5, 2, 1e-4), Shells(2)), 1e-6, memory=16))


@pytest.mark.parametrize("make", [gp_process, exchange_process])
def test_every_value_against_finite_differences(make):
    process = make()
    # Naming the values frees the data too. Empty and all-zero ones have nothing to move.
    params, rebuild = gprjax.parameters(process, [each.path for each in values(process) if np.any(each.value)])
    start, unravel = ravel_pytree(params)
    function = jax.jit(lambda x: loss(rebuild(unravel(x))))
    gradient, start = np.asarray(jax.jit(jax.grad(function))(start)), np.asarray(start)
    paths = [path for path in sorted(params) for _ in range(np.size(params[path]))]
    assert len(paths) > 30
    for i, path in enumerate(paths):
        step = 1e-6 * np.eye(len(start))[i] * (1e-3 if "ramps" in path else 1)
        difference = (float(function(start + step)) - float(function(start - step))) / (2 * step[i])
        assert gradient[i] == pytest.approx(difference, rel=1e-5, abs=1e-13 * abs(float(function(start))) / step[i]), (
            path
        )


@pytest.mark.usefixtures("cadet_cli")
def test_forward_derivatives_are_cadets_sensitivities():
    process = random_process("general rate", "Langmuir", True, seed=0, extras=False)
    errors = checks.sensitivity_errors(on_grid(process, Grid(FiniteVolumes(6, 1), Shells(3)), 1e-9))
    assert max(errors.values()) < 1e-5, errors


def mixer(volume, duration=30.0, **settings):
    feed = Feed([duration, 100.0], [1.0, 0.0], 1e-8)
    return Process(Tank(volume), feed, [60.0], solver=Solver(None, 1e-10, **settings))


def test_closed_form_derivatives_to_second_order():
    def ours(x):
        return gprjax.simulate(mixer(1e-8 * x[0], x[1])).outlet[0, 0]

    def exact(x):
        return -jnp.expm1(-x[1] / x[0]) * jnp.exp((x[1] - 60) / x[0])

    x = jnp.array([25.0, 30.0])
    np.testing.assert_allclose(jax.grad(ours)(x), jax.jit(jax.grad(exact))(x), rtol=1e-7)
    np.testing.assert_allclose(jax.jit(jax.hessian(ours))(x), jax.jit(jax.hessian(exact))(x), rtol=1e-6)


def test_each_member_of_a_batch_has_its_own_steps_checkpoints_and_status():
    def run(tau):
        solution = gprjax.simulate(mixer(1e-8 * tau, memory=32))
        return solution.outlet[0, 0], solution

    taus = np.array([400.0, 25.0, -1.0, 8.0])
    slopes, solutions = jax.jit(jax.vmap(jax.grad(run, has_aux=True)))(taus)
    good = taus > 0
    exact = (30 * np.exp(-30 / taus) - 60 * np.exp(-60 / taus)) / taus**2
    np.testing.assert_allclose(slopes[good], exact[good], rtol=1e-6)
    assert solutions.steps.max() > 64 > solutions.steps[0]
    assert solutions.ok.tolist() == good.tolist()
    assert np.isnan(slopes[2]) and np.isnan(solutions.outlet[2]).all()


def test_a_users_rate_law_with_a_function_in_it():
    class Law(eqx.Module):
        rate: jax.Array
        shape: object
        nbound, kinetic = (1,), True

        def residual(self, c, q):
            return self.rate * (q - self.shape(c))

    def final(law):
        tank = Tank(1e-6, solid_volume=1e-6, binding=law, initial_c=1.0)
        return gprjax.simulate(Process(tank, Feed.closed(5.0), solver=Solver(None, 1e-9))).outlet[-1, 0]

    value, gradient = eqx.filter_jit(eqx.filter_value_and_grad(final))(Law(jnp.array(0.1), lambda c: 2 * c))
    assert value == pytest.approx(float(final(LinearBinding(0.2, 0.1))), rel=1e-9)
    assert gradient.rate == pytest.approx(-10 * np.exp(-1.5), rel=1e-7)
