"""The covariance of a GP's measurements, and its evidence, worked in tiles of one triangle.

Differentiating a kernel over the whole matrix keeps an (n, n) array for every input, and fetching that memory takes
longer than the arithmetic. Tiles stay in cache, skip the other half, and leave one matrix to be updated in place.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PyTree

from gprjax.core.blocks import block_rows, map_blocks
from gprjax.inference import cholesky, triangular
from gprjax.inference.cholesky import Matrix, Vector
from gprjax.kernels import Kernel

Total = TypeVar("Total")

# On a CPU, tiles are small and many enough to keep its cores busy, and few enough to stay in cache.
_TILE_ROWS = 128
_TILES_AT_ONCE = 21
_ACCELERATOR_TILE_ROWS = 2048
_ACCELERATOR_TILES_AT_ONCE = 5


class Covariance(NamedTuple):
    """`kernel(X, X) + diag(noise)`. Rows whose `measured` is 0 and not 1 are rows of the identity."""

    kernel: Kernel
    X: Float[Array, "n inputs"]
    noise: Vector
    measured: Vector

    def whole(self) -> Matrix:
        K = cholesky.plus_diagonal(self.kernel.matrix(self.X, self.X), self.noise)
        measured = self.measured > 0
        return jnp.where(measured[:, None] & measured[None, :], K, jnp.eye(len(K)))

    def times(self, weights: Vector) -> Vector:
        """The product with a vector that is 0 where not measured."""
        kernel, X, noise, measured = self
        product = map_blocks(lambda rows: kernel.matrix(rows, X) @ weights, X, block_rows(len(X)))
        return jnp.where(measured > 0, product + noise * weights, 0)

    def upper(self) -> Matrix:
        """A matrix whose upper triangle is right."""
        kernel, X, noise, measured = self
        if _across(len(X)) == 1:
            return self.whole()
        measured = jnp.where(measured > 0, 1.0, 0)

        def fill(upper: Matrix, tiles: _Tiles) -> Matrix:
            values = tiles.covariances(kernel, X) * _outer(measured[tiles.rows], measured[tiles.columns])

            def place(index: Array, upper: Matrix) -> Matrix:
                return lax.dynamic_update_slice(upper, values[index], (tiles.rows[index, 0], tiles.columns[index, 0]))

            return lax.fori_loop(0, len(values), place, upper)

        upper = _over_tiles(fill, jnp.zeros((len(X), len(X))), len(X))
        return upper.at[np.diag_indices(len(X))].add(jnp.where(measured > 0, noise, 1))


def _outer(left: Array, right: Array) -> Array:
    left, right = lax.optimization_barrier((left, right))  # or XLA gathers them anew for every entry
    return left[:, :, None] * right[:, None, :]


class _Tiles(NamedTuple):
    """Squares that cover an upper triangle. The last overlap their neighbours, so that all have one size."""

    rows: Int[Array, "tiles size"]
    columns: Int[Array, "tiles size"]
    row_shares: Float[Array, "tiles size"]  # 0 where another tile counts the row, and halved on the diagonal
    column_shares: Float[Array, "tiles size"]

    def covariances(self, kernel: Kernel, X: Array) -> Float[Array, "tiles size size"]:
        return jax.vmap(kernel.matrix)(X[self.rows], X[self.columns])

    def cut(self, matrix: Matrix) -> Float[Array, "tiles size size"]:
        size = self.rows.shape[1]
        return jax.vmap(lambda *corner: lax.dynamic_slice(matrix, corner, (size, size)))(
            self.rows[:, 0], self.columns[:, 0]
        )


def _across(count: int) -> int:
    """The number of tiles along one side of a matrix of `count` rows."""
    return max(1, round(count / (_TILE_ROWS if jax.default_backend() == "cpu" else _ACCELERATOR_TILE_ROWS)))


def _over_tiles(visit: Callable[[Total, _Tiles], Total], start: Total, count: int) -> Total:
    """Fold `visit` over batches of tiles."""
    size = -(-count // _across(count))
    corners = np.array(np.triu_indices(-(-count // size))) * size
    at_once = _TILES_AT_ONCE if jax.default_backend() == "cpu" else _ACCELERATOR_TILES_AT_ONCE
    batches = -(-corners.shape[1] // at_once)
    corners = np.pad(corners, [(0, 0), (0, -corners.shape[1] % batches)], constant_values=count)  # these own nothing
    corners = corners.reshape(2, batches, -1, 1)
    indices = np.minimum(corners, count - size) + np.arange(size)
    own = 1.0 * (indices >= corners)
    on_diagonal = corners[0] == corners[1]
    tiles = _Tiles(indices[0], indices[1], np.where(on_diagonal, 0.5, 1) * own[0], own[1])
    if batches == 1:
        return visit(start, jax.tree.map(lambda leaf: jnp.asarray(leaf[0]), tiles))
    return lax.scan(lambda carry, batch: (visit(carry, batch), None), start, tiles)[0]


def factor_as_is(covariance: Covariance) -> Matrix:
    """The lower factor with no jitter, and as a constant: all that first derivatives of `log_evidence` need."""
    return triangular.cholesky(lax.stop_gradient(covariance).upper())


@jax.custom_jvp
def factorise(covariance: Covariance) -> Matrix:
    """The lower factor, with jitter only as in `cholesky.factorise`."""
    kernel, X, noise, measured = covariance
    if _across(len(X)) * (_across(len(X)) + 1) <= 2 * _TILES_AT_ONCE:
        return cholesky.factorise(covariance.upper())  # outside the retries, the gradient can reuse these tiles
    diagonal = jnp.where(measured > 0, kernel.diagonal(X) + noise, 1)
    return cholesky.first_factor(lambda jitter: covariance._replace(noise=noise + jitter).upper(), diagonal)


@factorise.defjvp
def _factorise_jvp(primals: tuple[Covariance], tangents: tuple[Covariance]) -> tuple[Matrix, Matrix]:
    factor = factorise(*primals)
    return factor, cholesky.factor_change(factor, jax.jvp(jax.checkpoint(Covariance.whole), primals, tangents)[1])


@jax.custom_jvp
def solve(covariance: Covariance, factor: Matrix, y: Vector) -> Vector:
    """`covariance^-1 y`, given its `factor`. A derivative costs n**2, where one of the factor would cost n**3."""
    return cholesky.solve(factor, y)


@solve.defjvp
def _solve_jvp(primals: tuple, tangents: tuple) -> tuple[Vector, Vector]:
    weights = solve(*primals)
    change = jax.jvp(jax.checkpoint(lambda covariance: covariance.times(weights)), primals[:1], tangents[:1])[1]
    return weights, cholesky.solve(primals[1], tangents[2] - change)


@jax.custom_jvp
def log_evidence(covariance: Covariance, factor: Matrix, y: Vector) -> Float[Array, ""]:
    """log N(y; 0, covariance), given its `factor`. `y` is 0 where not measured."""
    count = jnp.sum(jnp.where(covariance.measured > 0, 1.0, 0.0))
    misfit = jnp.sum(cholesky.whiten(factor, y) ** 2)
    return -(misfit + count * jnp.log(2 * jnp.pi)) / 2 - jnp.sum(jnp.log(jnp.diagonal(factor)))


@log_evidence.defjvp
def _log_evidence_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """By the covariance K, the gradient is `(weights weights' - K^-1) / 2`. The kernel pulls that back tile by tile."""
    covariance, factor, y = primals
    weights, inverse = cholesky.solve(factor, y), triangular.inverse(factor)

    kernel, X, _, measured = covariance
    measured = jnp.where(measured > 0, 1.0, 0)

    def add(total: tuple, tiles: _Tiles) -> tuple:
        rows, columns, row_shares, column_shares = tiles
        share = _outer(row_shares * measured[rows], column_shares * measured[columns])
        slope = share * (_outer(weights[rows], weights[columns]) - tiles.cut(inverse))
        _, pull = jax.vjp(tiles.covariances, kernel, X)
        return jax.tree.map(jnp.add, total, pull(slope))

    if _across(len(X)) == 1:
        slope = jnp.outer(measured, measured) * (jnp.outer(weights, weights) - inverse) / 2
        gradient = jax.vjp(lambda kernel, X: kernel.matrix(X, X), kernel, X)[1](slope)
    else:
        gradient = _over_tiles(add, jax.tree.map(jnp.zeros_like, (kernel, X)), len(X))
    by_noise = jnp.where(measured > 0, weights**2 - jnp.diagonal(inverse), 0) / 2
    change, _, y_change = tangents
    changes = change.kernel, change.X, change.noise, y_change
    return log_evidence(*primals), inner((*gradient, by_noise, -weights), changes)


def inner(gradient: PyTree, change: PyTree) -> Float[Array, ""]:
    """The inner product of two pytrees."""
    return sum(map(jnp.vdot, jax.tree.leaves(gradient), jax.tree.leaves(change)), jnp.zeros(()))
