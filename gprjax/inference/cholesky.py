"""The linear algebra of a zero-mean Gaussian: its factor and its log density, with cheap derivative rules."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from gprjax.inference.triangular import cholesky as cholesky
from gprjax.inference.triangular import inverse as inverse

Matrix = Float[Array, "n n"]
Vector = Float[Array, " n"]

_EPSILON = 2.0**-52
_JITTERS = (0.0, 1e-12, 1e-10, 1e-8)


def noisy_covariance(K: Matrix, noise: Float[Array, " *n"], measured: Bool[Array, " n"] | None = None) -> Matrix:
    """`K + diag(noise)`. Rows that were not measured become rows of the identity, which takes them out of a solve."""
    diagonal = jnp.eye(len(K), dtype=bool)
    K = K + jnp.where(diagonal, noise, 0)
    return K if measured is None else jnp.where(measured[:, None] & measured[None, :], K, diagonal)


def first_factor(raised: Callable[[Vector], Matrix], diagonal: Vector) -> Matrix:
    """The factor of `raised(jitter)`, a matrix with this `diagonal` plus the jitter, for the least that works."""
    # A point of zero prior variance and zero noise still needs a pivot.
    scale = jnp.where(diagonal > 0, diagonal, jnp.where(jnp.max(diagonal) > 0, jnp.max(diagonal), 1))

    def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        factor = cholesky(raised(jnp.asarray(_JITTERS)[state[0]] * scale))
        return state[0] + 1, factor.T, jnp.all(jnp.diagonal(factor) ** 2 > 4 * _EPSILON * scale)

    start = (jnp.asarray(0), jnp.zeros((len(scale), len(scale))), jnp.asarray(False))
    return lax.while_loop(lambda state: ~state[2] & (state[0] < len(_JITTERS)), attempt, start)[1].T


def factor_change(factor: Matrix, change: Matrix) -> Matrix:
    """The change of K's factor for a small `change` of K."""
    whitened = whiten(factor, whiten(factor, change).T)
    return factor @ (jnp.tril(whitened) - jnp.diag(jnp.diagonal(whitened)) / 2)


@jax.custom_jvp
def factorise(K: Matrix, scale: Vector | None = None) -> Matrix:
    """The lower factor of K. Only if K is singular to rounding is its diagonal raised, by 1e-12 to 1e-8 of `scale`.

    That is K's own diagonal, unless K is a difference and so has the rounding of something larger.
    """
    return first_factor(lambda jitter: noisy_covariance(K, jitter), jnp.diagonal(K) if scale is None else scale)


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


@jax.custom_jvp
def log_density(K: Matrix, factor: Matrix, y: Vector, count: Float[Array, ""] | float) -> Float[Array, ""]:
    """log N(y; 0, K) over `count` measured rows. `factor` must be K's: derivatives are taken through K alone."""
    return -(jnp.sum(whiten(factor, y) ** 2) + count * jnp.log(2 * jnp.pi)) / 2 - jnp.sum(jnp.log(jnp.diagonal(factor)))


@log_density.defjvp
def _log_density_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    _, factor, y, _ = primals
    weights = solve(factor, y)
    by_covariance = (jnp.outer(weights, weights) - inverse(factor)) / 2
    return log_density(*primals), jnp.sum(by_covariance * tangents[0]) - weights @ tangents[2]
