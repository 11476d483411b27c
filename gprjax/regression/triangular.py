"""Triangular factors, inverses and products by panels of rows, so that nearly all the work is in matrix products.

JAX has no triangular product or inverse. Panels skip the zero half, which saves up to two thirds of the arithmetic,
and products run several times faster than triangular solves.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

Matrix = Float[Array, "n n"]

_MOST_PANELS = 8  # each is compiled on its own
_LAPACK_CHOLESKY = 768  # up to this size a CPU gains nothing from panels
_THIN=128

def panels(size: int) -> list[tuple[int, int]]:
    """The first row of each panel, and the row after its last."""
    count = min(_MOST_PANELS, max(1, round(size / (_THIN if jax.default_backend() == "cpu" else 512))))
    height = -(-size // (8 * count)) * 8
    return [(start, min(size, start + height)) for start in range(0, size, height)]


def _invert_whole(lower: Matrix) -> Matrix:
    return solve_triangular(lower, jnp.eye(len(lower), dtype=lower.dtype), lower=True)


def _stack(rows: list[Array]) -> Matrix:
    return jnp.concatenate([jnp.pad(row, [(0, 0), (0, rows[-1].shape[1] - row.shape[1])]) for row in rows])


def cholesky(K: Matrix) -> Matrix:
    """The lower factor of K as it is. Where there is none, it holds NaN."""
    if len(K) <= _LAPACK_CHOLESKY or jax.default_backend() != "cpu":
        return lax.linalg.cholesky(K, symmetrize_input=False)
    factor = jnp.zeros_like(K)
    for start, end in panels(len(K)):
        column = K[start:, start:end] - factor[start:, :start] @ factor[start:end, :start].T
        pivot = lax.linalg.cholesky(column[: end - start], symmetrize_input=False)
        inverse, rest = _invert_whole(pivot), column[end - start :]
        below = rest @ inverse.T
        # One refinement makes the product with an inverse as exact as a solve, which nearly singular K needs.
        below += (rest - below @ pivot.T) @ inverse.T
        factor = lax.dynamic_update_slice(factor, jnp.concatenate([pivot, below]), (start, start))
    return factor


def invert(lower: Matrix) -> Matrix:
    """`lower^-1`."""
    rows, pending = [], lower[:, :0]
    for start, end in panels(len(lower)):
        pivot = _invert_whole(lower[start:end, start:end])
        rows.append(jnp.concatenate([pivot @ pending[: end - start], pivot], axis=1))
        pending = jnp.pad(pending[end - start :], [(0, 0), (0, end - start)]) - lower[end:, start:end] @ rows[-1]
    return _stack(rows)


def gram(lower: Matrix) -> Matrix:
    """`lower.T @ lower`."""
    rows = [lower[start:, start:end].T @ lower[start:, :end] for start, end in panels(len(lower))]
    if len(rows) == 1:
        return rows[0]
    half = _stack(rows)
    return jnp.where(jnp.tri(len(lower), dtype=bool), half, half.T)


def squared_norms(lower: Matrix, right: Float[Array, "n m"]) -> Float[Array, " m"]:
    """The squared length of each column of `lower @ right`."""
    parts = [jnp.sum((lower[start:end, :end] @ right[:end]) ** 2, axis=0) for start, end in panels(len(lower))]
    return sum(parts[1:], parts[0])
