"""Exact Gaussian-process regression (Rasmussen and Williams, Gaussian Processes for Machine Learning, chapter 2).

With K the covariance of the targets, noise included, and r the targets less the prior mean:

    weights  = K^-1 r
    mean     = prior mean + k(x, X) weights
    variance = k(x, x) - |root k(X, x)|**2,   where root is the inverse of K's Cholesky factor
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from gprjax.inference import triangular
from gprjax.kernels import Kernel
from gprjax.regression.linalg import covariance
from gprjax.regression.linalg.covariance import Covariance
from gprjax.regression.linalg.memory import require_memory
from gprjax.regression.means import Mean
from gprjax.regression.posterior import AbstractGP, GPSolution
from gprjax.regression.regressor import Regressor


class Factorised(NamedTuple):
    factor: Float[Array, "points points"]  # K's lower Cholesky factor; a row that was not measured is the identity's
    weights: Float[Array, " points"]
    log_evidence: Float[Array, ""]


class GP(AbstractGP, Regressor):
    """A GP conditioned on `y = mean(X) + f(X) + noise`, exactly as given: no scaling and no fitting.

    X is (points, inputs), or a vector for one input. `noise_variance` is one value, or one per point. `mean` is zero
    by default, or a number, or a function from X to (points,).
    """

    def __init__(
        self, kernel: Kernel, X: ArrayLike, y: ArrayLike, noise_variance: ArrayLike, mean: Mean | float | None = None
    ) -> None:
        self._take(kernel, X, y, noise_variance, mean)
        self.solved()

    def solved(self) -> Self:
        require_memory(len(self.X))
        return super().solved()

    @property
    def centres(self) -> Float[Array, "points inputs"]:
        return self.X

    @property
    def data_covariance(self) -> Covariance:
        """K, as the parts that it is made from."""
        return Covariance(self.kernel, self.X, jnp.broadcast_to(self.noise_variance, self.y.shape), self.mask)

    def evidence_as_is(self, shards: int = 1) -> Float[Array, ""]:
        K = self.data_covariance
        return covariance.log_evidence(K, covariance.factor_as_is(K), self.residuals)

    def factorised(self) -> Factorised:
        """The solve, before its factor is inverted."""
        K, residuals = self.data_covariance, self.residuals
        factor = covariance.factorise(K)
        return Factorised(factor, covariance.solve(K, factor, residuals), covariance.log_evidence(K, factor, residuals))

    def condition_on_data(self) -> GPSolution:
        factor, weights, log_evidence = self.factorised()
        root = triangular.invert(factor)
        if self.measured is not None:
            root = jnp.where(self.measured[None, :] > 0, root, 0)  # so that rows that were not measured explain nothing
        return GPSolution(root, weights, log_evidence)

    def newton_step(self, solution: GPSolution) -> Float[Array, " points"]:
        unexplained = self.residuals - self.data_covariance.times(solution.weights)
        return (solution.root @ unexplained) @ solution.root

    def left_out(self) -> tuple[Array, Array]:
        variance = 1 / jnp.sum(self.solution.root**2, axis=0)  # the inverse of K^-1's diagonal
        return self.solution.weights * variance, variance

    def correction(self, prior: Array, normal: Array) -> Array:
        root = self.solution.root
        noisy = prior + jnp.sqrt(self.noise_variance) * normal
        return -(root @ noisy) @ root
