"""Many tiny linear systems at once, as elementwise code.

A column has a small matrix at each of its points, and a library call for each would cost far more than the arithmetic.
Here a matrix is `(..., rows, columns, points)` and a vector `(..., rows, points)`, so that the long axis vectorises.
Leading axes broadcast, and a matrix that is the same at all points has a last axis of length one.

Nothing pivots. These matrices are a positive shift plus a dissipative operator, and a time step that does meet a zero
pivot turns to NaN and is repeated with a larger shift.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from gprjax.core.compiler import on_cpu

Matrices = Float[Array | np.ndarray, "*batch rows columns points"]
Vectors = Float[Array, "*batch rows points"]

_LARGE_ROWS = 36  # from this size, a single matrix is faster in library routines than in elementwise code
# Longer loops than these take too long to compile when they are unrolled.
_LONGEST_UNROLLED = 16
_LARGEST_UNROLLED_INVERSE = 8


def unrolled(length: int) -> int:
    """How far to unroll a short loop. A GPU launches several kernels for each pass; a CPU runs it as one function."""
    return 1 if on_cpu() or length > _LONGEST_UNROLLED else length


def with_rank(array: Array | np.ndarray, rank: int) -> Array:
    """`array` with leading axes of length one added, until it has at least `rank` axes."""
    return jnp.expand_dims(array, range(rank - array.ndim))


def _times(left: Array | np.ndarray, right: Array | np.ndarray) -> Array:
    return with_rank(left, right.ndim) * with_rank(right, left.ndim)


def _is_one_large(matrix: Matrices) -> bool:
    return matrix.shape[-1] == 1 and min(matrix.shape[-3:-1]) >= _LARGE_ROWS


def _computed_once(vector: Vectors, uses: int) -> Vectors:
    """XLA would otherwise fuse the work that leads up to a vector into a product, and repeat it for every row."""
    return lax.optimization_barrier(vector) if uses > 1 else vector


def apply(matrix: Matrices, vector: Vectors) -> Vectors:
    """The product of a matrix and a vector at each point."""
    if _is_one_large(matrix):
        return jnp.matmul(matrix[..., 0], vector)
    return jnp.sum(_times(matrix, _computed_once(vector, matrix.shape[-3])[..., None, :, :]), axis=-2)


def _apply_transposed(matrix: Matrices, vector: Vectors) -> Vectors:
    """`apply` for a matrix that is kept transposed. Even at a single point, this vectorises along the result."""
    if _is_one_large(matrix):
        return jnp.einsum("...ji,...jp->...ip", matrix[..., 0], vector)
    return jnp.sum(_times(matrix, _computed_once(vector, matrix.shape[-2])[..., :, None, :]), axis=-3)


def _transposed(matrix: Array) -> Array:
    return matrix.swapaxes(-3, -2)


def product(left: Matrices, right: Matrices) -> Array:
    """The product of two matrices at each point."""
    if _is_one_large(left):
        return jnp.einsum("...ij,...jkp->...ikp", left[..., 0], right)
    return jnp.sum(_times(left[..., None, :], right[..., None, :, :, :]), axis=-3)


def diagonal(vector: Float[Array | np.ndarray, " rows"]) -> Float[Array, "rows rows 1"]:
    """The same diagonal matrix at every point."""
    return jnp.asarray(np.eye(len(vector))[..., None] * vector[:, None, None])


def inverse(matrix: Array) -> Array:
    """The inverse at each point, by Gauss-Jordan elimination in place."""
    size = matrix.shape[-2]
    if size == 1:
        return 1 / matrix
    if _is_one_large(matrix):
        return jnp.linalg.inv(matrix[..., 0])[..., None]
    row_axis, column_axis = matrix.ndim - 3, matrix.ndim - 2
    row_numbers = with_rank(np.arange(size)[:, None, None], matrix.ndim)
    column_numbers = with_rank(np.arange(size)[:, None], matrix.ndim)
    pick = partial(lax.dynamic_index_in_dim, allow_negative_indices=False)

    def eliminate(k: Array, a: Array) -> Array:
        # Column k is no longer needed once it is eliminated, so the inverse's column k takes its place.
        in_row, in_column = row_numbers == k, column_numbers == k
        row, column = pick(a, k, row_axis), pick(a, k, column_axis)
        row = jnp.where(in_column, 1, row) / pick(row, k, column_axis)
        # With both copied out first, XLA updates the matrix in place.
        row, column = lax.optimization_barrier((row, jnp.where(in_row, -1, column)))
        return jnp.where(in_row | in_column, 0, a) - column * row

    unroll = unrolled(size) if size <= _LARGEST_UNROLLED_INVERSE else 1
    return lax.fori_loop(0, size, eliminate, matrix, unroll=unroll)


class Tridiagonal(NamedTuple):
    """The factors of a block-tridiagonal matrix at each point, by Thomas's algorithm. Each block is kept transposed.

    With one block there are no neighbours, and `lower` and `upper` are None.
    """

    pivots: Float[Array, "blocks n n points"]  # inverted
    lower: Float[Array, "blocks n n points"] | None  # this and `upper` are divided by the pivots
    upper: Float[Array, "blocks n n points"] | None

    @classmethod
    def factorise(cls, lower: Array, middle: Array, upper: Array) -> "Tridiagonal":
        """Block row i is `lower[i] x[i - 1] + middle[i] x[i] + upper[i] x[i + 1]`."""
        return cls.from_transposed(_transposed(lower), _transposed(middle), _transposed(upper))

    @classmethod
    def from_transposed(cls, lower: Array, middle: Array, upper: Array) -> "Tridiagonal":
        """`factorise` for blocks that were built transposed, which saves a copy of each."""
        if len(middle) == 1:
            return cls(inverse(middle), None, None)

        def eliminate(upper_before: Array, row: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array, Array]]:
            left, own, right = row
            pivot = inverse(own - product(upper_before, left))  # transposed matrices multiply in the other order
            scaled_right = product(right, pivot)
            return scaled_right, (pivot, product(left, pivot), scaled_right)

        rows = lower, middle, upper
        _, factors = lax.scan(eliminate, jnp.zeros_like(middle[0]), rows, unroll=unrolled(len(middle)))
        return cls(*factors)

    def solve(self, right: Float[Array, "blocks n points"]) -> Float[Array, "blocks n points"]:
        """The solution for a right-hand side, by substitution forward and then backward."""
        x = _apply_transposed(self.pivots, right)
        if self.lower is None or self.upper is None:
            return x
        return _substitute(self.upper, _substitute(self.lower, x), reverse=True)

    def last_columns(self, count: int) -> Float[Array, "blocks n count points"]:
        """The last columns of the inverse. Their right sides vanish before the last block, so one sweep does."""
        last = self.pivots[-1:, -count:]
        if self.upper is not None:
            last = _substitute(self.upper, jnp.pad(last, [(len(self.upper) - 1, 0)] + [(0, 0)] * 3), reverse=True)
        return _transposed(last)


def _substitute(couplings: Array, x: Float[Array, "blocks *sides n points"], reverse: bool = False) -> Array:
    """Take from each block of x its coupling times the block that was done before it."""

    def subtract(neighbour: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        coupling, value = row
        value = value - _apply_transposed(coupling, neighbour)
        return value, value

    return lax.scan(subtract, jnp.zeros_like(x[0]), (couplings, x), reverse=reverse, unroll=unrolled(len(x)))[1]
