"""A curve's coefficients as named parts, and as the flat vector that a fit moves."""

from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np

Parts = TypeVar("Parts", bound=tuple)


def flatten(parts: Parts, shapes: Parts) -> np.ndarray:
    """One vector from a named tuple of parts, each of which broadcasts to its shape."""
    return np.concatenate([np.broadcast_to(part, shape).ravel() for part, shape in zip(parts, shapes, strict=True)])


def unflatten(vector: Any, shapes: Parts) -> Parts:
    """The inverse of `flatten`."""
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
    return type(shapes)(*map(jnp.reshape, jnp.split(vector, ends[:-1]), shapes))
