import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares, minimize

from gprjax.inference.least_squares import LinearFit, descend


def random_fit(rows, unknowns):
    random = np.random.default_rng([rows, unknowns])
    vectors = random.normal(size=rows), random.normal(size=unknowns), random.uniform(0.1, 2, unknowns)
    return LinearFit(3 * random.normal(size=(rows, unknowns)), *vectors)


def misfit(fit, move, damping=0.0):
    squares = np.sum((fit.residuals - fit.slopes @ move) ** 2) + fit.precision @ (fit.offsets + move) ** 2
    return (squares + damping * move @ move) / 2


@pytest.mark.parametrize("shape", [(5, 8), (8, 5)])
def test_a_step_minimises_the_damped_misfit_in_numpy_and_under_jit(shape):
    fit = random_fit(*shape)
    expected = minimize(lambda move: misfit(fit, move, 0.7), np.zeros(shape[1]), tol=1e-10).x
    for move in (fit.step(0.7), jax.jit(LinearFit.step)(fit, 0.7), fit.compressed().step(0.7)):
        assert_allclose(move, expected, atol=1e-6)
    assert_allclose(fit.misfit - fit.gain(expected), misfit(fit, expected))


def test_a_step_respects_a_radius_and_bounds():
    fit = random_fit(9, 6)
    radius = np.linalg.norm(fit.step(0.0)) / 3
    assert 0.9 * radius < np.linalg.norm(fit.step(fit.damping_for(radius))) <= radius
    assert fit.damping_for(4 * radius) == 0
    bounded = minimize(lambda move: misfit(fit, move, 0.2), np.zeros(6), bounds=[(-0.05, 0.1)] * 6, tol=1e-13).x
    assert_allclose(fit.bounded_step(0.2, np.full(6, -0.05), np.full(6, 0.1)), bounded, atol=1e-6)


def test_a_descent_ends_where_scipy_does_and_survives_a_region_of_nan():
    t = np.linspace(0, 4, 15)
    y = 3 * np.exp(-0.4 * t) + 0.02 * np.random.default_rng(0).normal(size=15)

    def model(z):
        return jnp.exp(z[0]) * jnp.exp(-jnp.sqrt(0.9 + z[1]) * t) / 0.02

    def fit(z, state):
        return LinearFit(state[1], y / 0.02 - state[0], z)

    found = jax.jit(lambda z: descend(lambda z: (model(z), jax.jacfwd(model)(z)), fit, z, 0.0, 1e-12, 100))(np.zeros(2))
    expected = least_squares(lambda z: np.append(y / 0.02 - model(z), z), [1, -0.7], xtol=1e-14, ftol=1e-14).x
    assert_allclose(found.point, expected, atol=1e-7)
