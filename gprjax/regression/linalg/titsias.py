"""Titsias' bound on the evidence, as sums over blocks of rows.

With A = Kuu^-1/2 Kuf / sigma and r = residual / sigma, the data enter only through A A' and A r. Those are summed block
by block, and so is the gradient, so nothing of size n x m is kept and the rows can lie on several devices.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from gprjax.core.blocks import block_rows, even_block_rows, join_blocks, map_reduce
from gprjax.inference import cholesky, triangular
from gprjax.inference.cholesky import Matrix, Vector
from gprjax.kernels import Kernel
from gprjax.regression.linalg.covariance import inner

# Inducing values are observed with this share of their prior variance as noise. The bound stays a bound.
JITTER = 1e-9


class Rows(NamedTuple):
    X: Float[Array, "points inputs"]
    scale: Float[Array, " points"]  # 1 / sigma, and 0 where not measured
    scaled: Float[Array, " points"]  # the residual times that


class Factors(NamedTuple):
    root: Matrix  # Kuu^-1/2
    gram: Matrix  # A A'
    spread: Matrix  # (I + A A')^-1/2
    projected: Vector  # spread A r


def inducing_covariance(kernel: Kernel, Z: Float[Array, "m inputs"]) -> Matrix:
    """Kuu."""
    diagonal = kernel.diagonal(Z)
    return cholesky.plus_diagonal(kernel.matrix(Z, Z), JITTER * jnp.where(diagonal > 0, diagonal, 1))


def over_blocks(
    function: Callable[[Rows], tuple[PyTree, PyTree]], rows: Rows, width: int, shards: int = 1
) -> tuple[PyTree, PyTree]:
    """The sum of `function`'s first result over blocks of rows, and its second, which has an entry for each row.

    The rows are cut into `shards` equal runs that do not depend on each other, one for each device that holds them.
    """
    count = len(rows.X) // shards
    # Matrix products need longer blocks than a CPU's cache would choose.
    size = even_block_rows(count, block_rows(width) * (8 if jax.default_backend() == "cpu" else 1))

    def run(rows: Rows) -> tuple[PyTree, PyTree]:
        if size == count:
            return function(rows)
        return map_reduce(lambda X, weights: function(Rows(X, *weights)), rows.X, rows[1:], size)

    if shards == 1:
        return run(rows)
    totals, each = jax.vmap(run)(jax.tree.map(lambda leaf: leaf.reshape(shards, count, *leaf.shape[1:]), rows))
    return jax.tree.map(lambda leaf: jnp.sum(leaf, axis=0), totals), jax.tree.map(join_blocks, each)


def scaled_cross(kernel: Kernel, Z: Array, rows: Rows) -> Float[Array, "m points"]:
    """Kuf / sigma."""
    return kernel.matrix(Z, rows.X) * rows.scale[None, :]


def factorise(kernel: Kernel, Z: Array, rows: Rows, shards: int = 1) -> Factors:
    root = triangular.invert(triangular.cholesky(inducing_covariance(kernel, Z)))

    def sums(block: Rows) -> tuple[tuple[Matrix, Vector], None]:
        A = root @ scaled_cross(kernel, Z, block)
        return (A @ A.T, A @ block.scaled), None

    gram, projection = over_blocks(sums, rows, len(Z), shards)[0]
    spread = triangular.invert(triangular.cholesky(cholesky.plus_diagonal(gram, 1.0)))
    return Factors(root, gram, spread, spread @ projection)


def bound(kernel: Kernel, Z: Array, rows: Rows, factors: Factors, shards: int = 1) -> Float[Array, ""]:
    """The bound in nats, given `factorise` of the same arguments."""
    measured = rows.scale > 0
    log_scale = jnp.log(jnp.where(measured, rows.scale, 1))
    as_noise = jnp.where(measured, log_scale - (jnp.log(2 * jnp.pi) + rows.scaled**2) / 2, 0)
    prior_variance = kernel.diagonal(rows.X) * rows.scale**2
    return jnp.sum(as_noise - prior_variance / 2) + _explained(shards, kernel, Z, rows, factors)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _explained(shards: int, kernel: Kernel, Z: Array, rows: Rows, factors: Factors) -> Float[Array, ""]:
    """What the inducing points add to a bound that takes every residual for noise, and the prior for unexplained."""
    _, gram, spread, projected = factors
    return (projected @ projected + jnp.trace(gram)) / 2 + jnp.sum(jnp.log(jnp.diagonal(spread)))


@_explained.defjvp
def _explained_jvp(shards: int, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """The gradient by hand, so that it too is summed over blocks, and never passes through a factorisation."""
    kernel, Z, rows, (root, gram, spread, projected) = primals
    whitened = projected @ spread
    slope = jnp.eye(len(Z)) - spread.T @ spread - jnp.outer(whitened, whitened)  # twice that by A A'
    mixing, weights = root.T @ slope, whitened @ root

    def pulled(block: Rows) -> tuple[tuple, Rows]:
        cross, pull = jax.vjp(scaled_cross, kernel, Z, block)
        by_kernel, by_Z, by_rows = pull(mixing @ (root @ cross) + jnp.outer(weights, block.scaled))
        return (by_kernel, by_Z), by_rows._replace(scaled=weights @ cross)

    through_rows, by_rows = over_blocks(pulled, rows, len(Z), shards)
    through_prior = jax.vjp(inducing_covariance, kernel, Z)[1]((mixing - root.T @ gram) @ root / 2)
    gradient = jax.tree.map(jnp.add, through_rows, through_prior)
    return _explained(shards, *primals), inner((*gradient, by_rows), tangents[:3])
