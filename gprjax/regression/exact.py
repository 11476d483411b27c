"""Exact Gaussian-process regression."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from gprjax.core.blocks import block_rows, map_blocks
from gprjax.core.checks import as_array, as_columns, on_device
from gprjax.core.errors import InputError
from gprjax.core.fields import positive
from gprjax.core.solved import Solved, settle
from gprjax.kernels import Kernel
from gprjax.regression import gaussian


class Solution(NamedTuple):
    factor: Float[Array, "points points"]
    weights: Float[Array, " points"]
    log_evidence: Float[Array, ""]


class GP(Solved):
    """A zero-mean GP conditioned on `y = f(X) + noise`, exactly as given: no scaling and no fitting."""

    kernel: Kernel
    X: Float[Array, "points inputs"]
    y: Float[Array, " points"]
    noise_variance: Float[Array, " *points"] = positive()

    def __init__(self, kernel: Kernel, X: ArrayLike, y: ArrayLike, noise_variance: ArrayLike) -> None:
        self.kernel = kernel
        self.X = on_device(as_columns(X, "X"))
        self.y = as_array(y, "y")
        self.noise_variance = as_array(noise_variance, "noise_variance", "zero or positive")
        if self.y.shape != self.X.shape[:1] or not len(self.X):
            raise InputError(f"X has {len(self.X)} rows and y the shape {self.y.shape}. Give one target per row.")
        self.keep()

    def solve(self) -> Solution:
        K = gaussian.noisy_covariance(self.kernel.matrix(self.X, self.X), self.noise_variance)
        factor = gaussian.factorise(K)
        return Solution(factor, gaussian.solve(factor, self.y), gaussian.log_density(K, factor, self.y, float(len(K))))

    def log_evidence(self) -> Float[Array, ""]:
        """log p(y | X), in nats, with the 2 pi term."""
        return self.solution.log_evidence

    def predict(self, X: ArrayLike, noise: bool = False) -> tuple[Float[Array, " m"], Float[Array, " m"]]:
        """Mean and variance of f at each row of X; with `noise`, of a new measurement."""
        return _predict(settle(self), as_columns(X, "X"), noise)


@partial(jax.jit, static_argnames="noise")
def _predict(gp: GP, X: Array, noise: bool) -> tuple[Array, Array]:
    def block(rows: Array) -> tuple[Array, Array]:
        cross = gp.kernel.matrix(gp.X, rows)
        explained = jnp.sum(gaussian.whiten(gp.solution.factor, cross) ** 2, axis=0)
        return gp.solution.weights @ cross, jnp.maximum(gp.kernel.diagonal(rows) - explained, 0)

    mean, variance = map_blocks(block, X, block_rows(len(gp.X), at_least=512))
    return mean, variance + jnp.mean(gp.noise_variance) if noise else variance
