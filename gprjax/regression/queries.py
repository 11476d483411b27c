"""The compiled side of a `Regressor`'s methods: every output's posterior, taken back from its logarithm if need be.

Where a GP models log y, y is log-normal. Its quantiles are the exponentials of the GP's, and with m and C the GP's mean
and covariance, its moments are

    mean[i] = exp(m[i] + C[i, i] / 2)        covariance[i, j] = mean[i] mean[j] (exp(C[i, j]) - 1)
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from gprjax.core.compiled import compiled
from gprjax.core.pointwise import compiled_query
from gprjax.inference import cholesky
from gprjax.regression.outputs import OutputGPs
from gprjax.regression.posterior import AbstractGP

Result = TypeVar("Result")


def _each_output(model: OutputGPs, function: Callable[..., Result], *own: Iterable[Array]) -> Result:
    """`function(gp, log, *own)` by output, along a last axis if the model has one."""
    results = list(map(function, model.gps, model.scales.log_outputs, *own))
    return jax.tree.map(lambda *parts: jnp.stack(parts, axis=-1), *results) if model.scales.several else results[0]


def _unscaled(values: Array, log: bool) -> Array:
    return jnp.exp(values) if log else values


@compiled
def median(model: OutputGPs, Z: Array) -> Array:
    return _each_output(model, lambda gp, log: _unscaled(gp.mean_at(Z), log))


@compiled
def moments(model: OutputGPs, Z: Array, noise: bool) -> tuple[Array, Array]:
    def output(gp: AbstractGP, log: bool) -> tuple[Array, Array]:
        mean, variance = gp.moments(Z, noise)
        if not log:
            return mean, variance
        return jnp.exp(mean + variance / 2), jnp.exp(2 * (mean + variance)) * -jnp.expm1(-variance)

    return _each_output(model, output)


@compiled
def scaled_moments(model: OutputGPs, Z: Array) -> list[tuple[Array, Array]]:
    """By output, the mean and variance of a new measurement on the GP's own scale."""
    return [gp.moments(Z, noise=True) for gp in model.gps]


@compiled
def band(model: OutputGPs, Z: Array, width: float, noise: bool) -> tuple[Array, Array, Array]:
    def output(gp: AbstractGP, log: bool) -> tuple[Array, Array, Array]:
        mean, variance = gp.moments(Z, noise)
        half = width * cholesky.deviation(variance)
        return _unscaled(mean - half, log), _unscaled(mean, log), _unscaled(mean + half, log)

    return _each_output(model, output)


@compiled_query
def covariance(model: OutputGPs, Z: Array, noise: bool) -> Array:
    def output(gp: AbstractGP, log: bool) -> Array:
        mean, covariance = gp.joint(Z, noise)
        mean = jnp.exp(mean + jnp.diagonal(covariance) / 2)
        return jnp.outer(mean, mean) * jnp.expm1(covariance) if log else covariance

    return _each_output(model, output)


@compiled_query
def sample(model: OutputGPs, Z: Array, keys: PRNGKeyArray, count: int, noise: bool) -> Array:
    def output(gp: AbstractGP, log: bool, key: PRNGKeyArray) -> Array:
        mean, covariance = gp.joint(Z, noise)
        # The covariance is the prior's less a part, and so has the prior's rounding.
        factor = cholesky.factorise(covariance, gp.kernel.diagonal(Z) + jnp.diagonal(covariance))
        return _unscaled(mean[None] + jax.random.normal(key, (count, len(Z))) @ factor.T, log)

    return _each_output(model, output, keys)


@compiled_query
def left_out(gp: AbstractGP) -> tuple[Array, Array, Array]:
    """The targets, and their residuals and variances when each is predicted from the others. NaN is not measured."""
    residual, variance = gp.left_out()
    return jnp.where(gp.mask > 0, gp.y, jnp.nan), jnp.where(gp.mask > 0, residual, jnp.nan), gp.widening * variance
