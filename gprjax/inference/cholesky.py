"""Solving with a covariance matrix through its lower Cholesky factor, and the one rule for jitter.

A matrix that factorises gets no jitter. Only one that is singular to rounding has its diagonal raised, by the least
share of itself that works. A fixed, absolute jitter would make results depend on the units.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from gprjax.inference.triangular import Matrix as Matrix
from gprjax.inference.triangular import cholesky as cholesky

Vector = Float[Array, " n"]

_JITTERS = (0.0, 1e-12, 1e-10, 1e-8)  # shares of the diagonal, in the order in which they are tried
_LEAST_PIVOT = 4 * 2.0**-52  # a smaller share of the diagonal is rounding error alone


def plus_diagonal(K: Matrix, diagonal: Float[Array, " *n"] | float) -> Matrix:
    """K with one number, or one for each row, added to its diagonal."""
    added = jnp.broadcast_to(diagonal, K.shape)
    return K + jnp.where(jnp.eye(len(K), dtype=bool), added, 0)


def first_factor(raised: Callable[[Vector], Matrix], diagonal: Vector) -> Matrix:
    """The factor of `raised(jitter)`, a matrix with this `diagonal` plus the jitter, for the least that works."""
    # A point of zero prior variance and zero noise still needs a pivot.
    largest = jnp.max(diagonal)
    scale = jnp.where(diagonal > 0, diagonal, jnp.where(largest > 0, largest, 1))

    # The loop carries the factor's transpose, which is how LAPACK's result lies in memory.
    def attempt(state: tuple[Array, Matrix, Array]) -> tuple[Array, Matrix, Array]:
        attempts = state[0]
        factor = cholesky(raised(jnp.asarray(_JITTERS)[attempts] * scale))
        return attempts + 1, factor.T, jnp.all(jnp.diagonal(factor) ** 2 > _LEAST_PIVOT * scale)

    def unfinished(state: tuple[Array, Matrix, Array]) -> Array:
        attempts, _, worked = state
        return ~worked & (attempts < len(_JITTERS))

    start = jnp.asarray(0), jnp.zeros((len(scale), len(scale))), jnp.asarray(False)
    return lax.while_loop(unfinished, attempt, start)[1].T


def factor_change(factor: Matrix, change: Matrix) -> Matrix:
    """The change of K's factor for a small `change` of K (Murray, Differentiation of the Cholesky decomposition)."""
    whitened = whiten(factor, whiten(factor, change).T)
    return factor @ (jnp.tril(whitened) - jnp.diag(jnp.diagonal(whitened)) / 2)


@jax.custom_jvp
def factorise(K: Matrix, scale: Vector | None = None) -> Matrix:
    """The lower factor of K. Only if K is singular to rounding is its diagonal raised, by 1e-12 to 1e-8 of `scale`.

    That is K's own diagonal, unless K is a difference and so has the rounding of something larger.
    """
    return first_factor(lambda jitter: plus_diagonal(K, jitter), jnp.diagonal(K) if scale is None else scale)


@factorise.defjvp
def _factorise_jvp(primals: tuple, tangents: tuple) -> tuple[Matrix, Matrix]:
    factor = factorise(*primals)
    return factor, factor_change(factor, tangents[0])


def deviation(variance: Array) -> Array:
    """The square root, with a finite gradient where no variance is left, as at a noiseless measurement."""
    return jnp.where(variance <= 0, 0, jnp.sqrt(jnp.where(variance <= 0, 1, variance)))


def whiten(factor: Matrix, right: Float[Array, "n ..."]) -> Float[Array, "n ..."]:
    """`factor^-1 right`."""
    return solve_triangular(factor, right, lower=True)


def solve(factor: Matrix, right: Float[Array, "n ..."]) -> Float[Array, "n ..."]:
    """`K^-1 right`."""
    return solve_triangular(factor, whiten(factor, right), lower=True, trans="T")
