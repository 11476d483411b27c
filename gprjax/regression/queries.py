"""The compiled side of a `Regressor`'s methods: every output's posterior, taken back from its logarithm if need be.

Where a GP models log y, y is log-normal. Its quantiles are the exponentials of the GP's, and with m and C the GP's mean
and covariance, its moments are

    mean[i] = exp(m[i] + C[i, i] / 2)        covariance[i, j] = mean[i] mean[j] (exp(C[i, j]) - 1)
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from gprjax.core.compiled import compiled
from gprjax.core.pointwise import compiled_query
from gprjax.inference import cholesky
from gprjax.regression.outputs import OutputGPs
from gprjax.regression.posterior import AbstractGP

Result = TypeVar("Result")


class NewNoise(NamedTuple):
    """The noise of the measurements in a query: the model's `own`, or variances `given` in the units of y."""

    own: bool
    given: Float[Array, " outputs"] | None

    def by_output(self, model: OutputGPs) -> list[Array | None]:
        return [None if self.given is None else self.given[output] for output in range(len(model.gps))]


def _on_gp_scale(given: Array, mean: Array, log: bool) -> Array:
    """A given noise variance at each point. For log y, it is that of a log-normal factor with this variance in y."""
    return jnp.logaddexp(0.0, jnp.log(given) - 2 * mean) if log else jnp.broadcast_to(given, mean.shape)


def _each_output(model: OutputGPs, function: Callable[..., Result], *own: Iterable[Array | None]) -> Result:
    """`function(gp, log, *own)` by output, along a last axis if the model has one."""
    results = list(map(function, model.gps, model.scales.log_outputs, *own))
    return jax.tree.map(lambda *parts: jnp.stack(parts, axis=-1), *results) if model.scales.several else results[0]


def _unscaled(values: Array, log: bool) -> Array:
    return jnp.exp(values) if log else values


@compiled
def median(model: OutputGPs, Z: Array) -> Array:
    return _each_output(model, lambda gp, log: _unscaled(gp.mean_at(Z), log))


@compiled
def moments(model: OutputGPs, Z: Array, noise: NewNoise) -> tuple[Array, Array]:
    def output(gp: AbstractGP, log: bool, given: Array | None) -> tuple[Array, Array]:
        mean, variance = gp.moments(Z, noise.own)
        if log:
            mean, variance = jnp.exp(mean + variance / 2), jnp.exp(2 * (mean + variance)) * -jnp.expm1(-variance)
        return mean, variance if given is None else variance + given

    return _each_output(model, output, noise.by_output(model))


@compiled
def scaled_moments(model: OutputGPs, Z: Array) -> list[tuple[Array, Array]]:
    """By output, the mean and variance of a new measurement on the GP's own scale."""
    return [gp.moments(Z, noise=True) for gp in model.gps]


@compiled
def band(model: OutputGPs, Z: Array, width: float, noise: NewNoise) -> tuple[Array, Array, Array]:
    def output(gp: AbstractGP, log: bool, given: Array | None) -> tuple[Array, Array, Array]:
        mean, variance = gp.moments(Z, noise.own)
        if given is not None:
            variance += _on_gp_scale(given, mean, log)
        half = width * cholesky.deviation(variance)
        return _unscaled(mean - half, log), _unscaled(mean, log), _unscaled(mean + half, log)

    return _each_output(model, output, noise.by_output(model))


@compiled_query
def covariance(model: OutputGPs, Z: Array, noise: NewNoise) -> Array:
    def output(gp: AbstractGP, log: bool, given: Array | None) -> Array:
        mean, covariance = gp.joint(Z, noise.own)
        if log:
            mean = jnp.exp(mean + jnp.diagonal(covariance) / 2)
            covariance = jnp.outer(mean, mean) * jnp.expm1(covariance)
        return covariance if given is None else covariance + given * jnp.eye(len(Z))

    return _each_output(model, output, noise.by_output(model))


@compiled_query
def sample(model: OutputGPs, Z: Array, keys: PRNGKeyArray, count: int, noise: NewNoise) -> Array:
    def output(gp: AbstractGP, log: bool, key: PRNGKeyArray, given: Array | None) -> Array:
        mean, covariance = gp.joint(Z, noise.own)
        if given is not None:
            covariance += jnp.diag(_on_gp_scale(given, mean, log))
        # The covariance is the prior's less a part, and so has the prior's rounding.
        factor = cholesky.factorise(covariance, gp.kernel.diagonal(Z) + jnp.diagonal(covariance))
        return _unscaled(mean[None] + jax.random.normal(key, (count, len(Z))) @ factor.T, log)

    return _each_output(model, output, keys, noise.by_output(model))


@compiled_query
def left_out(gp: AbstractGP) -> tuple[Array, Array, Array]:
    """The targets, and their residuals and variances when each is predicted from the others. NaN is not measured."""
    residual, variance = gp.left_out()
    return jnp.where(gp.mask > 0, gp.y, jnp.nan), jnp.where(gp.mask > 0, residual, jnp.nan), gp.widening * variance


@compiled_query
def at_own_rows(gp: AbstractGP) -> tuple[Array, Array]:
    """The mean and the variance of a new measurement at each of the GP's rows, with the noise of that row."""
    mean, variance = gp.moments(gp.X)
    return mean, variance + gp.widening * gp.noise_variance
