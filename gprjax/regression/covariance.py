"""The covariance of a GP's measurements, and its evidence, worked in tiles of the lower triangle.

Differentiating a kernel over the whole matrix keeps an (n, n) array for every input, and fetching that memory takes
longer than the arithmetic. Tiles stay in cache, skip the upper half, and leave one matrix to be updated in place.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from gprjax.core.blocks import block_rows, map_blocks
from gprjax.kernels import Kernel
from gprjax.regression import gaussian, triangular
from gprjax.regression.gaussian import Matrix, Vector

TILE=256
class Covariance(NamedTuple):
    """`kernel(X, X) + diag(noise)`. Rows whose `measured` is 0 and not 1 are rows of the identity."""

    kernel: Kernel
    X: Float[Array, "n inputs"]
    noise: Vector
    measured: Vector

    def tile(self, row: Array | int, column: Array | int, size: int) -> Matrix:
        """The square of `size` entries from this row and column on."""
        X, noise, measured = (lax.dynamic_slice_in_dim(part, row, size) for part in self[1:])
        Z, others = (lax.dynamic_slice_in_dim(part, column, size) for part in (self.X, self.measured))
        diagonal = (row + jnp.arange(size))[:, None] == column + jnp.arange(size)
        K = self.kernel.matrix(X, Z) + jnp.where(diagonal, noise[:, None], 0)
        return jnp.where((measured[:, None] > 0) & (others > 0), K, diagonal)

    def whole(self) -> Matrix:
        return self.tile(0, 0, len(self.X))

    def times(self, weights: Vector) -> Vector:
        """The product with a vector that is 0 where not measured."""
        kernel, X, noise, measured = self
        product = map_blocks(lambda rows: kernel.matrix(rows, X) @ weights, X, block_rows(len(X)))
        return jnp.where(measured > 0, product + noise * weights, 0)

    def lower(self) -> Matrix:
        """A matrix whose lower triangle is right."""
        count = len(self.X)

        def fill(K: Matrix, corner: Array, _: Array, size: int) -> Matrix:
            return lax.dynamic_update_slice(K, self.tile(corner[0], corner[1], size), (corner[0], corner[1]))

        return _over_tiles(fill, jnp.zeros((count, count)), count)


def _over_tiles(visit: Callable[[Any, Array, Array, int], Any], start: Any, count: int) -> Any:
    """Fold `visit(carry, corner, fresh, size)` over the tiles that cover a lower triangle.

    The last tiles overlap their neighbours, so that all have one size. `fresh` is the corner of a tile's own part.
    """
    across = max(1, round(count / (TILE if jax.default_backend() == "cpu" else 2048)))
    size = -(-count // across)
    fresh = np.stack(np.tril_indices(-(-count // size)), axis=1) * size
    corners = np.minimum(fresh, count - size)
    if across == 1:
        return visit(start, corners[0], fresh[0], size)
    return lax.scan(lambda carry, tile: (visit(carry, *tile, size), None), start, (corners, fresh))[0]


def cholesky(covariance: Covariance) -> Matrix:
    """The lower factor as a constant, which is all that first derivatives of `log_evidence` need."""
    return triangular.cholesky(lax.stop_gradient(covariance).lower())


@jax.custom_jvp
def factorise(covariance: Covariance) -> Matrix:
    """The lower factor, with jitter only as in `gaussian.factorise`."""
    kernel, X, noise, measured = covariance
    diagonal = jnp.where(measured > 0, kernel.diagonal(X) + noise, 1)
    return gaussian.first_factor(lambda jitter: covariance._replace(noise=noise + jitter).lower(), diagonal)


@factorise.defjvp
def _factorise_jvp(primals: tuple[Covariance], tangents: tuple[Covariance]) -> tuple[Matrix, Matrix]:
    factor = factorise(*primals)
    return factor, gaussian.factor_change(factor, jax.jvp(jax.checkpoint(Covariance.whole), primals, tangents)[1])


@jax.custom_jvp
def solve(covariance: Covariance, factor: Matrix, y: Vector) -> Vector:
    """`covariance^-1 y`, given its `factor`. A derivative costs n**2, where one of the factor would cost n**3."""
    return gaussian.solve(factor, y)


@solve.defjvp
def _solve_jvp(primals: tuple, tangents: tuple) -> tuple[Vector, Vector]:
    weights = solve(*primals)
    change = jax.jvp(jax.checkpoint(lambda covariance: covariance.times(weights)), primals[:1], tangents[:1])[1]
    return weights, gaussian.solve(primals[1], tangents[2] - change)


@jax.custom_jvp
def log_evidence(covariance: Covariance, factor: Matrix, y: Vector) -> Float[Array, ""]:
    """log N(y; 0, covariance), given its `factor`. `y` is 0 where not measured."""
    return gaussian.log_density(factor, factor, y, jnp.sum(covariance.measured > 0, dtype=float))


@log_evidence.defjvp
def _log_evidence_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    covariance, factor, y = primals
    weights, inverse = gaussian.solve(factor, y), triangular.inverse(factor)

    def add(total: tuple, corner: Array, fresh: Array, size: int) -> tuple:
        def cut(array: Array, side: int) -> Array:
            return lax.dynamic_slice_in_dim(array, corner[side], size)

        rows, columns = corner[0] + jnp.arange(size)[:, None], corner[1] + jnp.arange(size)
        counted = (rows >= fresh[0]) & (columns >= fresh[1]) & (cut(measured, 0)[:, None] > 0) & (cut(measured, 1) > 0)
        slope = jnp.outer(cut(weights, 0), cut(weights, 1)) - lax.dynamic_slice(inverse, tuple(corner), (size, size))
        slope = jnp.where(counted, slope * jnp.where(rows > columns, 1, jnp.where(rows == columns, 0.5, 0)), 0)
        _, pull = jax.vjp(lambda kernel, X: kernel.matrix(cut(X, 0), cut(X, 1)), kernel, X)
        return jax.tree.map(jnp.add, total, pull(slope))

    kernel, X, _, measured = covariance
    gradient = _over_tiles(add, jax.tree.map(jnp.zeros_like, (kernel, X)), len(y))
    by_noise = jnp.where(measured > 0, weights**2 - jnp.diagonal(inverse), 0) / 2
    return log_evidence(*primals), inner((gradient, by_noise, -weights), (tangents[0][:3], tangents[2]))


def inner(gradient: Any, change: Any) -> Float[Array, ""]:
    """The inner product of two pytrees."""
    return sum(map(jnp.vdot, jax.tree.leaves(gradient), jax.tree.leaves(change)), jnp.zeros(()))
