import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares, minimize
from scipy.stats import multivariate_normal

from gprjax.inference import linear_model
from gprjax.inference.latent import CoefficientPrior, Linearised, Observed, Stage, find_mode
from gprjax.inference.likelihoods import ConstantNoise
from gprjax.inference.rivals import Rivals, fit_rivals


def dense_evidence(jacobian, targets, variance, std):
    return multivariate_normal.logpdf(targets, cov=np.diag(variance) + (jacobian * std**2) @ jacobian.T)


@pytest.mark.parametrize("shape", [(5, 8), (8, 5)])
def test_the_linear_model_over_rows_or_coefficients(shape):
    random = np.random.default_rng(0)
    jacobian, targets = 3 * random.normal(size=shape), random.normal(size=shape[0])
    variance, std = random.uniform(0.5, 2, shape[0]), random.uniform(0.5, 2, shape[1])
    model = linear_model.LinearModel(jacobian, targets, np.append(np.ones(shape[0] - 1), 0))

    def expected(variance, std):
        return dense_evidence(jacobian[:-1], targets[:-1], variance[:-1], std)

    value, (by_variance, by_std) = jax.jit(jax.value_and_grad(linear_model.log_evidence, (1, 2)))(model, variance, std)
    assert_allclose(value, expected(variance, std))
    up, along = 1e-6 * random.normal(size=shape[0]), 1e-6 * random.normal(size=shape[1])
    change = expected(variance + up, std + along) - expected(variance - up, std - along)
    assert_allclose(by_variance @ up + by_std @ along, change / 2, rtol=1e-6)
    slopes = jacobian[:-1] * std / np.sqrt(variance[:-1, None])
    hat = slopes @ np.linalg.solve(np.eye(shape[1]) + slopes.T @ slopes, slopes.T)
    assert_allclose(jax.jit(linear_model.condition)(model, variance, std).leverage[:-1], np.diag(hat))


# A decay whose logarithm is bent by four cosines, which share a scale.
T = np.linspace(0, 1, 30)
BASIS = np.column_stack([np.ones(30), -T, *(np.cos(np.pi * k * T) for k in range(1, 5))])
PRIOR = CoefficientPrior(np.zeros(6), np.array([2, 2, 0.1, 0.05, 0.03, 0.02]), np.array([0.0, 0, 1, 1, 1, 1]))
Y = np.exp(0.5 - 2 * T + 0.2 * np.sin(7 * T)) + 0.02 * np.random.default_rng(1).normal(size=30)
OBSERVED = Observed(Y, np.ones(30), ConstantNoise(np.zeros(()), np.array([0.01])))


def decay(coefficients):
    values = jnp.exp(BASIS @ coefficients)
    return Linearised(values, values[:, None] * BASIS)


def test_the_mode_and_the_evidence_are_those_that_scipy_finds():
    def laplace(factors):
        noise, std = 0.01 * np.exp(factors[0]), PRIOR.std * np.exp(factors[1] * PRIOR.group)
        mode = least_squares(lambda x: np.append((np.exp(BASIS @ x) - Y) / noise, x / std), np.zeros(6), ftol=1e-13).x
        jacobian = np.exp(BASIS @ mode)[:, None] * BASIS
        evidence = dense_evidence(jacobian, Y - np.exp(BASIS @ mode) + jacobian @ mode, np.full(30, noise**2), std)
        covariance = np.linalg.inv(jacobian.T @ jacobian / noise**2 + np.diag(std**-2))
        return evidence - np.sum((factors / [1.5, 1]) ** 2) / 2, mode, np.sqrt(np.diag(covariance)), noise

    best = minimize(lambda factors: -laplace(factors)[0], np.zeros(2), method="Nelder-Mead").x
    evidence, coefficients, std, noise = laplace(best)
    mode = jax.jit(lambda start: find_mode(decay, OBSERVED, PRIOR, start))(Stage.first(np.zeros(6), OBSERVED))
    assert mode.converged
    assert_allclose(mode.log_evidence, evidence, atol=0.02)
    assert_allclose(mode.levels, noise, rtol=0.02)
    assert np.all(np.abs(mode.coefficients - coefficients) < 0.05 * std)
    assert_allclose(mode.posterior.std / float(mode.widening), std, rtol=0.03)


def test_rivals_are_ranked_and_a_start_that_fails_does_no_harm():
    straight = PRIOR._replace(std=PRIOR.std * (PRIOR.group == 0))
    priors = jax.tree.map(lambda *leaves: np.stack(leaves), straight, PRIOR)
    starts = np.array([np.zeros(6), np.full(6, 1e3), np.zeros(6)])
    rivals = Rivals(priors, None, np.zeros(2), np.ones(2, bool), starts, np.array([0, 1, 1]))
    first = Stage.first(np.zeros(6), OBSERVED)
    modes = jax.jit(lambda rivals: fit_rivals(lambda _, x: decay(x), OBSERVED, rivals, first))(rivals)
    assert modes.log_evidence[1] > modes.log_evidence[0] + 10
    assert_allclose(modes.levels[1], 0.02, rtol=0.3)
