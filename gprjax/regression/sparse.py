"""Sparse regression on inducing points (Titsias, 2009).

The function's values at a few inducing points stand in for the data. Their posterior is the normal distribution that
comes closest to the exact GP's, and the evidence is replaced by a lower bound, which `linalg/titsias.py` computes.
"""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from gprjax.core.checks import as_columns, on_device, require
from gprjax.core.errors import InputError
from gprjax.kernels import Kernel
from gprjax.regression.linalg import titsias
from gprjax.regression.linalg.memory import require_memory
from gprjax.regression.linalg.titsias import Rows
from gprjax.regression.means import Mean
from gprjax.regression.posterior import MATRIX_BLOCK, AbstractGP, GPSolution
from gprjax.regression.regressor import Regressor

_LEAST_SHARE = 1e-12  # of a row's prediction that comes from the other rows; rounding could make it negative


class SparseGP(AbstractGP, Regressor):
    """A `GP` summarised by its values at the `inducing` points (m, inputs), exactly as given.

    It takes time in proportion to points x m**2, and memory to points + m**2. `log_evidence` is Titsias' lower bound.
    """

    is_sparse: ClassVar[bool] = True

    inducing: Float[Array, "m inputs"] = eqx.field(kw_only=True)

    def __init__(
        self,
        kernel: Kernel,
        X: ArrayLike,
        y: ArrayLike,
        noise_variance: ArrayLike,
        inducing: ArrayLike,
        mean: Mean | float | None = None,
    ) -> None:
        self._take(kernel, X, y, noise_variance, mean)
        require(self.noise_variance, lambda noise: noise > 0, "noise_variance", "positive in a sparse model")
        self.inducing = on_device(inducing_points(inducing, self.X.shape[1]))
        self.solved()

    @property
    def centres(self) -> Float[Array, "m inputs"]:
        return self.inducing

    @property
    def _rows(self) -> Rows:
        scale = jnp.where(self.mask > 0, lax.rsqrt(self.noise_variance), 0)
        return Rows(self.X, scale, scale * self.residuals)

    def evidence_as_is(self, shards: int = 1) -> Float[Array, ""]:
        problem = self.kernel, self.inducing, self._rows
        return titsias.bound(*problem, titsias.factorise(*lax.stop_gradient(problem), shards), shards)

    def condition_on_data(self) -> GPSolution:
        problem = self.kernel, self.inducing, self._rows
        factors = titsias.factorise(*problem)
        weights = factors.projected @ factors.spread @ factors.root
        return GPSolution(factors.root, weights, titsias.bound(*problem, factors), factors.spread)

    def newton_step(self, solution: GPSolution) -> Float[Array, " m"]:
        root, weights, _, spread, _ = solution

        def pull(block: Rows) -> tuple[Array, None]:
            cross = titsias.scaled_cross(self.kernel, self.inducing, block)
            return cross @ (block.scaled - weights @ cross), None

        # The data pull the weights towards their residuals, and the prior pulls them towards zero.
        force = titsias.over_blocks(pull, self._rows, len(weights))[0]
        force -= titsias.inducing_covariance(self.kernel, self.inducing) @ weights
        return (spread @ (root @ force)) @ spread @ root

    def left_out(self) -> tuple[Array, Array]:
        root, _, _, spread, _ = self.solution

        def block(rows: Array) -> tuple[Array, Array]:
            whitened = self.cross(rows) @ root.T
            unseen = jnp.maximum(self.kernel.diagonal(rows) - jnp.sum(whitened**2, axis=1), 0)
            return jnp.sum((whitened @ jnp.transpose(spread)) ** 2, axis=1), unseen

        seen, unseen = self.blockwise(block, self.X, MATRIX_BLOCK)
        others = jnp.maximum(1 - seen / self.noise_variance, _LEAST_SHARE)  # one less the row's own leverage
        return (self.y - self.mean_at(self.X)) / others, self.noise_variance / others + unseen

    def correction(self, prior: Array, normal: Array) -> Array:
        root, _, _, spread, _ = self.solution
        return (normal @ spread - root @ prior) @ root


def inducing_points(locations: ArrayLike, inputs: int) -> Float[np.ndarray, "m inputs"]:
    """The locations as a checked table."""
    points = as_columns(locations, "inducing")
    if points.shape[1] != inputs or not len(points):
        raise InputError(f"inducing has the shape {points.shape}. Give one row or more, with {inputs} inputs each.")
    require_memory(len(points), "Use fewer inducing points.")
    return points


def scatter(X: np.ndarray, count: int, scale: np.ndarray) -> np.ndarray:
    """Up to `count` distinct rows that cover X, as k-means++ chooses its first centres.

    Each is drawn with a probability in proportion to its squared distance, in units of `scale`, from those before.
    """
    random = np.random.default_rng(0)
    columns = np.ascontiguousarray(((X - X[0]) / scale).T)
    chosen: list[int] = [int(random.integers(len(X)))]
    nearest = np.full(len(X), np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, ((columns - columns[:, chosen[-1], None]) ** 2).sum(axis=0))
        total = np.cumsum(nearest)
        if total[-1] == 0:
            break
        chosen.append(int(np.searchsorted(total, random.random() * total[-1], side="right")))
    return X[chosen]
