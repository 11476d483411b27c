"""Triangular factors, inverses and products by panels of rows, so that nearly all the work is in matrix products.

JAX has no triangular product or inverse. Panels skip the zero half, which saves up to two thirds of the arithmetic.
Factors are lower, but worked on as their transposes: LAPACK stores by columns, and so takes those without a copy.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

Matrix = Float[Array, "n n"]

_MOST_PANELS = 8  # each is compiled on its own
_PANEL_ROWS = 128
_ACCELERATOR_PANEL_ROWS = 512
_FEWEST_PANELS = 3  # for which a factorisation by panels beats LAPACK's own on a CPU
_ALIGNMENT = 8  # rows, so that panels start on whole vectors


def panels(size: int) -> list[tuple[int, int]]:
    """The first row of each panel, and the row after its last."""
    wanted = _PANEL_ROWS if jax.default_backend() == "cpu" else _ACCELERATOR_PANEL_ROWS
    count = min(_MOST_PANELS, max(1, round(size / wanted)))
    height = -(-size // (_ALIGNMENT * count)) * _ALIGNMENT
    return [(start, min(size, start + height)) for start in range(0, size, height)]


def _invert_whole(lower: Matrix) -> Matrix:
    return solve_triangular(lower, jnp.eye(len(lower), dtype=lower.dtype), lower=True)


def cholesky(K: Matrix) -> Matrix:
    """The lower factor of K, from its upper triangle as it is. Where there is no factor, the result holds NaN."""
    if len(panels(len(K))) < _FEWEST_PANELS or jax.default_backend() != "cpu":
        return lax.linalg.cholesky(K.T, symmetrize_input=False)
    upper = K
    for start, end in panels(len(K)):
        row = upper[start:end, start:] - upper[:start, start:end].T @ upper[:start, start:]
        pivot = lax.linalg.cholesky(row[:, : end - start].T, symmetrize_input=False)
        below = lax.linalg.triangular_solve(pivot, row[:, end - start :].T, lower=True, transpose_a=True)
        row = jnp.pad(jnp.concatenate([pivot.T, below.T], axis=1), [(0, 0), (start, 0)])
        upper = lax.dynamic_update_slice(upper, row, (start, 0))
    return upper.T


@jax.custom_jvp
def invert(lower: Matrix) -> Matrix:
    """`lower^-1`, by forward substitution on whole panels. `pending` is what the rows so far give the rows below."""
    rows, pending = [], lower[:, :0]
    for start, end in panels(len(lower)):
        pivot = _invert_whole(lower[start:end, start:end])
        row = jnp.concatenate([pivot @ pending[: end - start], pivot], axis=1)
        rows.append(jnp.pad(row, [(0, 0), (0, len(lower) - end)]))
        pending = jnp.pad(pending[end - start :], [(0, 0), (0, end - start)]) - lower[end:, start:end] @ row
    return jnp.concatenate(rows)


@invert.defjvp
def _invert_jvp(primals: tuple[Matrix], tangents: tuple[Matrix]) -> tuple[Matrix, Matrix]:
    inverted = invert(*primals)
    return inverted, -inverted @ jnp.tril(tangents[0]) @ inverted


def inverse(factor: Matrix) -> Matrix:
    """`K^-1` from K's factor, grown from the last corner by one large product per panel (Takahashi's equations)."""
    upper, corner = factor.T, factor[:0, :0]
    for start, end in reversed(panels(len(factor))):
        pivot = _invert_whole(upper[start:end, start:end].T).T
        ratio = -pivot @ upper[start:end, end:]
        right = ratio @ corner
        corner = jnp.block([[pivot @ pivot.T + right @ ratio.T, right], [right.T, corner]])
    return corner


def squared_norms(lower: Matrix, rows: Float[Array, "m n"]) -> Float[Array, " m"]:
    """The squared length of `lower @ row`, for each row."""
    parts = [jnp.sum((rows[:, :end] @ lower[start:end, :end].T) ** 2, axis=1) for start, end in panels(len(lower))]
    return sum(parts[1:], parts[0])
