"""Buffers for compiled loops: pytrees whose leaves all have one more axis in front."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

Tree = TypeVar("Tree")


def zeros(count: int, like: Tree) -> Tree:
    """A buffer with `count` places for values such as `like`."""
    return jax.tree.map(lambda leaf: jnp.zeros_like(leaf, shape=(count, *leaf.shape)), like)


def put(buffer: Tree, value: Tree, index: Int[Array, ""]) -> Tree:
    """The buffer with `value` at `index`. Inside a loop, XLA writes it in place."""

    def write(whole: Array, part: Array) -> Array:
        return lax.dynamic_update_index_in_dim(whole, part, index, 0, allow_negative_indices=False)

    return jax.tree.map(write, buffer, value)


def take(buffer: Tree, index: Int[Array, ""]) -> Tree:
    """The value at `index`."""
    return jax.tree.map(lambda whole: lax.dynamic_index_in_dim(whole, index, 0, keepdims=False), buffer)


def choose(condition: Bool[Array, ""], yes: Tree, no: Tree) -> Tree:
    """One of two values, both of which have been computed."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)
