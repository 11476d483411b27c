"""Exact Gaussian-process regression."""

import os
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from gprjax.core.errors import InputError
from gprjax.inference import triangular
from gprjax.kernels import Kernel
from gprjax.regression.linalg import covariance
from gprjax.regression.linalg.covariance import Covariance
from gprjax.regression.posterior import AbstractGP, GPSolution

_MATRICES = 6  # of n x n doubles, at the peak of a fit


def require_memory(rows: int, remedy: str = "Fit a sparse model instead, such as fit(X, y, inducing=256).") -> None:
    """Refuse a job on matrices of `rows` x `rows` that would not fit in the device's memory."""
    needed = _MATRICES * 8 * rows**2
    if needed < 1e9:
        return
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    if memory is None and hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if memory is not None and needed > memory:
        raise InputError(
            f"Matrices of {rows:,} x {rows:,} need about {needed / 1e9:,.0f} GB of memory, "
            f"and there are {memory / 1e9:,.0f} GB. {remedy}"
        )


class GP(AbstractGP):
    """A GP conditioned on `y = mean(X) + f(X) + noise`, exactly as given: no scaling and no fitting.

    X is (points, inputs), or a vector for one input. `noise_variance` is one value, or one per point. `mean` is zero
    by default, or a number, or a function from X to (points,).
    """

    def __init__(self, kernel: Kernel, X: ArrayLike, y: ArrayLike, noise_variance: ArrayLike, mean: Any = None) -> None:
        self._take(kernel, X, y, noise_variance, mean)
        self.solved()

    def solved(self) -> Self:
        require_memory(len(self.X))
        return super().solved()

    @property
    def centres(self) -> Float[Array, "points inputs"]:
        return self.X

    @property
    def _covariance(self) -> Covariance:
        return Covariance(self.kernel, self.X, jnp.broadcast_to(self.noise_variance, self.y.shape), self.mask)

    def evidence_as_is(self, shards: int = 1) -> Float[Array, ""]:
        return covariance.log_evidence(self._covariance, covariance.cholesky(self._covariance), self.residuals)

    def condition_on_data(self) -> GPSolution:
        factor = covariance.factorise(self._covariance)
        root = triangular.invert(factor)
        root = root if self.measured is None else jnp.where(self.measured > 0, root, 0)  # so padding has no effect
        system = self._covariance, factor, self.residuals
        return GPSolution(root, covariance.solve(*system), covariance.log_evidence(*system))

    def newton_step(self, solution: GPSolution) -> Float[Array, " points"]:
        return (solution.root @ (self.residuals - self._covariance.times(solution.weights))) @ solution.root

    def left_out(self) -> tuple[Array, Array]:
        variance = 1 / jnp.sum(self.solution.root**2, axis=0)
        return self.solution.weights * variance, variance

    def correction(self, prior: Array, normal: Array) -> Array:
        root = self.solution.root
        return -(root @ (prior + jnp.sqrt(self.noise_variance) * normal)) @ root
