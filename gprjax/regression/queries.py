"""The compiled side of a `Regressor`'s methods: every output's posterior, taken back from its logarithm if need be."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from gprjax.core.compiled import compiled
from gprjax.core.pointwise import compiled_query
from gprjax.inference import cholesky as gaussian

if TYPE_CHECKING:
    from gprjax.regression.posterior import AbstractGP
    from gprjax.regression.regressor import Regressor


def _each_output(model: "Regressor", function: Callable[..., Any], *own: Any) -> Any:
    """`function(gp, log, *own)` by output, along a last axis if the model has one."""
    results = list(map(function, model.gps, model.scales.log_outputs, *own))
    return jax.tree.map(lambda *parts: jnp.stack(parts, axis=-1), *results) if model.scales.several else results[0]


def _unscaled(values: Array, log: bool) -> Array:
    return jnp.exp(values) if log else values


@compiled
def median(model: "Regressor", Z: Array) -> Array:
    return _each_output(model, lambda gp, log: _unscaled(gp.mean_at(Z), log))


@compiled
def moments(model: "Regressor", Z: Array, noise: bool) -> tuple[Array, Array]:
    def output(gp: "AbstractGP", log: bool) -> tuple[Array, Array]:
        mean, variance = gp.moments(Z, noise)
        if not log:
            return mean, variance
        return jnp.exp(mean + variance / 2), jnp.exp(2 * (mean + variance)) * -jnp.expm1(-variance)

    return _each_output(model, output)


@compiled
def band(model: "Regressor", Z: Array, width: float, noise: bool) -> tuple[Array, Array, Array]:
    def output(gp: "AbstractGP", log: bool) -> tuple[Array, ...]:
        mean, variance = gp.moments(Z, noise)
        half = width * gaussian.deviation(variance)
        return tuple(_unscaled(edge, log) for edge in (mean - half, mean, mean + half))

    return _each_output(model, output)


@compiled_query
def covariance(model: "Regressor", Z: Array, noise: bool) -> Array:
    def output(gp: "AbstractGP", log: bool) -> Array:
        mean, covariance = gp.joint(Z, noise)
        mean = jnp.exp(mean + jnp.diagonal(covariance) / 2)
        return jnp.outer(mean, mean) * jnp.expm1(covariance) if log else covariance

    return _each_output(model, output)


@compiled_query
def sample(model: "Regressor", Z: Array, keys: PRNGKeyArray, count: int, noise: bool) -> Array:
    def output(gp: "AbstractGP", log: bool, key: PRNGKeyArray) -> Array:
        mean, covariance = gp.joint(Z, noise)
        factor = gaussian.factorise(covariance, gp.kernel.diagonal(Z) + jnp.diagonal(covariance))
        return _unscaled(mean + jax.random.normal(key, (count, len(Z))) @ factor.T, log)

    return _each_output(model, output, keys)


@compiled_query
def left_out(gp: "AbstractGP") -> tuple[Array, Array, Array]:
    """The targets, and their residuals and variances when each is predicted from the others. NaN is not measured."""
    residual, variance = gp.left_out()
    return jnp.where(gp.mask > 0, gp.y, jnp.nan), jnp.where(gp.mask > 0, residual, jnp.nan), gp.widening * variance
