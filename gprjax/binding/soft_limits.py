"""Smooth limits, which keep a formula finite where a solver steps outside its physical range."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike


def soft_floor(value: Array, depth: ArrayLike) -> Array:
    """`value` from zero upwards. Below zero it bends away, twice differentiably, and never reaches `-depth`."""
    return value * jax.lax.rsqrt(1 + (jnp.minimum(value, 0) / depth) ** 2)


def soft_between(value: Array, low: float, high: float, depth: float) -> Array:
    """`value` between the limits, and within `depth` of them outside."""
    return high - soft_floor(high - low - soft_floor(value - low, depth), depth)
