"""Priors on hyperparameters. Each is a function from a value to its log density, and so may be the user's own."""

from functools import partial

import equinox as eqx
import jax.numpy as jnp
from jax.scipy import stats
from jaxtyping import Array, Float

from gprjax.core.checks import as_array


def _number(name: str, demand: str = "positive") -> Array:
    return eqx.field(converter=partial(as_array, name=name, demand=demand))


class Normal(eqx.Module):
    mean: Float[Array, "..."] = _number("mean", "finite")
    std: Float[Array, "..."] = _number("std")

    def __call__(self, value: Array) -> Array:
        return stats.norm.logpdf(value, self.mean, self.std)


class LogNormal(eqx.Module):
    """A positive value whose logarithm is normal, about that of `median`, with the standard deviation `log_std`."""

    median: Float[Array, "..."] = _number("median")
    log_std: Float[Array, "..."] = _number("log_std")

    def __call__(self, value: Array) -> Array:
        return stats.norm.logpdf(jnp.log(value), jnp.log(self.median), self.log_std) - jnp.log(value)


class Gamma(eqx.Module):
    """A positive value with the mean `shape / rate`."""

    shape: Float[Array, "..."] = _number("shape")
    rate: Float[Array, "..."] = _number("rate")

    def __call__(self, value: Array) -> Array:
        return stats.gamma.logpdf(value, self.shape, scale=1 / self.rate)
