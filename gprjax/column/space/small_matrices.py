"""Many tiny linear systems at once, as elementwise code.

A matrix is `(..., rows, columns, points)` and a vector `(..., rows, points)`, so that the long axis vectorises.
Nothing pivots: these matrices are a positive shift plus a dissipative operator, and a step that meets a zero pivot
turns to NaN and is repeated with a larger shift.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

Matrices = Float[Array, "*batch rows columns points"]
Vectors = Float[Array, "*batch rows points"]

_LARGE = 20  # rows


def unrolled(length: int) -> int:
    """How far to unroll a short loop. A GPU launches several kernels for each pass; a CPU runs it as one function."""
    return 1 if jax.default_backend() == "cpu" or length > 16 else length


def _is_large(matrix: Matrices | np.ndarray) -> bool:
    """One matrix of many components, for which library routines beat elementwise code."""
    return matrix.shape[-1] == 1 and min(matrix.shape[-3:-1]) >= _LARGE


def apply(matrix: Matrices | np.ndarray, vector: Vectors) -> Vectors:
    if _is_large(matrix):
        return matrix[..., 0] @ vector
    return jnp.sum(matrix * vector[..., None, :, :], axis=-2)


def product(left: Matrices | np.ndarray, right: Matrices) -> Matrices:
    if _is_large(left):
        return jnp.einsum("...ij,...jkp->...ikp", left[..., 0], right)
    return jnp.sum(left[..., None, :] * right[..., None, :, :, :], axis=-3)


def diagonal(vector: Float[Array, " rows"] | np.ndarray) -> Float[Array, "rows rows 1"]:
    return jnp.asarray(np.eye(len(vector))[..., None] * vector[:, None, None])


def inverse(matrix: Matrices) -> Matrices:
    """Gauss-Jordan elimination in place."""
    size = matrix.shape[-2]
    if size == 1:
        return 1 / matrix
    if _is_large(matrix):
        return jnp.linalg.inv(matrix[..., 0])[..., None]
    index = np.arange(size)
    pick = partial(lax.dynamic_index_in_dim, allow_negative_indices=False)

    def eliminate(k: Array, a: Array) -> Array:
        in_row, in_column = index[:, None, None] == k, index[:, None] == k
        row, column = pick(a, k, a.ndim - 3), pick(a, k, a.ndim - 2)
        row = jnp.where(in_column, 1, row) / pick(row, k, a.ndim - 2)
        return jnp.where(in_row, row, jnp.where(in_column, 0, a) - column * row)

    return lax.fori_loop(0, size, eliminate, matrix, unroll=unrolled(size) if size <= 8 else 1)


class Tridiagonal(NamedTuple):
    """The factors of a block-tridiagonal matrix. With one block there are no neighbours, which are then None."""

    pivots: Float[Array, "blocks n n points"]  # inverted
    lower: Float[Array, "blocks n n points"] | None  # this and `upper` are divided by the pivots
    upper: Float[Array, "blocks n n points"] | None

    @classmethod
    def factorise(cls, lower: Array, middle: Array, upper: Array) -> "Tridiagonal":
        """Block row i is `lower[i] x[i - 1] + middle[i] x[i] + upper[i] x[i + 1]`."""
        if len(middle) == 1:
            return cls(inverse(middle), None, None)

        def eliminate(previous: Array, row: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array, Array]]:
            pivot = inverse(row[1] - product(row[0], previous))
            above = product(pivot, row[2])
            return above, (pivot, product(pivot, row[0]), above)

        rows = lower, middle, upper
        return cls(*lax.scan(eliminate, jnp.zeros_like(middle[0]), rows, unroll=unrolled(len(middle)))[1])

    def solve(self, right: Float[Array, "blocks n points"]) -> Float[Array, "blocks n points"]:
        x = apply(self.pivots, right)
        if self.lower is None or self.upper is None:
            return x

        def substitute(neighbour: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            value = row[1] - apply(row[0], neighbour)
            return value, value

        sweep = partial(lax.scan, substitute, jnp.zeros_like(x[0]), unroll=unrolled(len(x)))
        return sweep((self.upper, sweep((self.lower, x))[1]), reverse=True)[1]
