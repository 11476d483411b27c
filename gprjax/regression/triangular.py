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


def cholesky(K: Matrix) -> Matrix:
    """The lower factor of K, from its lower triangle as it is. Where there is no factor, the result holds NaN."""
    if len(K) <= _LAPACK_CHOLESKY or jax.default_backend() != "cpu":
        return lax.linalg.cholesky(K, symmetrize_input=False)
    columns: list[Array] = []
    for start, end in panels(len(K)):
        column = K[start:, start:end]
        if columns:
            known = jnp.concatenate([each[start - len(K) :] for each in columns], axis=1)
            column -= known @ known[: end - start].T
        pivot = lax.linalg.cholesky(column[: end - start], symmetrize_input=False)
        inverse, rest = _invert_whole(pivot), column[end - start :]
        below = rest @ inverse.T
        # One refinement makes the product with an inverse as exact as a solve, which a nearly singular K needs.
        below += (rest - below @ pivot.T) @ inverse.T
        columns.append(jnp.concatenate([pivot, below]))
    return jnp.concatenate([jnp.pad(each, [(len(K) - len(each), 0), (0, 0)]) for each in columns], axis=1)


@jax.custom_jvp
def invert(lower: Matrix) -> Matrix:
    """`lower^-1`."""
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
    """`K^-1` from the factor of K, grown from the last corner by one large product per panel (Takahashi's equations)."""
    corner = None
    for start, end in reversed(panels(len(factor))):
        pivot = _invert_whole(factor[start:end, start:end])
        if corner is None:
            corner = pivot.T @ pivot
            continue
        ratio = -factor[end:, start:end] @ pivot
        below = corner @ ratio
        corner = jnp.block([[pivot.T @ pivot + below.T @ ratio, below.T], [below, corner]])
    return corner


def squared_norms(lower: Matrix, rows: Float[Array, "m n"]) -> Float[Array, " m"]:
    """The squared length of `lower @ row`, for each row."""
    parts = [jnp.sum((rows[:, :end] @ lower[start:end, :end].T) ** 2, axis=1) for start, end in panels(len(lower))]
    return sum(parts[1:], parts[0])
