"""Exact Gaussian-process regression (Rasmussen and Williams, Gaussian Processes for Machine Learning, chapter 2).

With K the covariance of the targets, noise included, and r the targets less the prior mean:

    weights  = K^-1 r
    mean     = prior mean + k(x, X) weights
    variance = k(x, x) - |root k(X, x)|**2,   where root is the inverse of K's Cholesky factor

Measured derivatives are further rows of K and r, after those of the targets.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gprjax.core.checks import array_module, is_traced
from gprjax.core.unchecked import changed
from gprjax.inference import triangular
from gprjax.kernels import Kernel, Logarithmic
from gprjax.regression.gradients import Gradients, gradient_noise, gradient_table, observe, require_smooth
from gprjax.regression.linalg import covariance
from gprjax.regression.linalg.covariance import Covariance
from gprjax.regression.linalg.memory import require_memory
from gprjax.regression.means import Mean
from gprjax.regression.posterior import AbstractGP, GPSolution, Points
from gprjax.regression.regressor import Regressor


class Factorised(NamedTuple):
    factor: Float[Array, "points points"]  # K's lower Cholesky factor; a row that was not measured is the identity's
    weights: Float[Array, " points"]
    log_evidence: Float[Array, ""]


class GP(AbstractGP, Regressor):
    """A GP conditioned on `y = mean(X) + f(X) + noise`, exactly as given: no scaling and no fitting.

    X is (points, inputs), or a vector for one input. `noise_variance` is one value, or one per point. `mean` is zero
    by default, or a number, or a function from X to (points,). `gradients` (points, inputs) are measured derivatives,
    with NaN where there is none. Their noise variance is one value, or one per input.
    """

    gradients: Gradients | None = eqx.field(kw_only=True)

    def __init__(
        self,
        kernel: Kernel,
        X: ArrayLike,
        y: ArrayLike,
        noise_variance: ArrayLike,
        mean: Mean | float | None = None,
        *,
        gradients: ArrayLike | None = None,
        gradient_noise_variance: ArrayLike = 0.0,
    ) -> None:
        self._take(kernel, X, y, noise_variance, mean)
        table = None if gradients is None else gradient_table(gradients, self.X.shape)
        if table is None or not (is_traced(table) or np.isfinite(table).any()):
            self.gradients = None
        else:
            require_smooth(kernel)
            self.gradients = Gradients.of(self.X, table, gradient_noise(gradient_noise_variance, self.X.shape[1]))
        self.solved()

    def solved(self) -> Self:
        require_memory(len(self.X) + (0 if self.gradients is None else len(self.gradients.X)))
        return super().solved()

    def in_standard_form(self) -> Self:
        """A fit may take logarithms, let the noise vary and leave rows out, and decide otherwise after one more row.

        So a fitted GP is solved and searched in the form that allows for all three. It holds for the function, and has
        no law for the noise of new measurements.
        """
        if self.doubt is None or self.measured is None:
            return self
        gp = self if isinstance(self.kernel, Logarithmic) else self.on_logarithms(np.zeros(self.X.shape[1]))
        changes = np.asarray(self.doubt.noise).reshape(len(self.doubt.noise), -1)
        doubt = gp.doubt and changed(gp.doubt, noise=changes + np.zeros(len(self.X)))
        noise = np.asarray(self.noise_variance) + np.zeros(len(self.X))
        return gp._with(self.kept, noise_variance=noise, doubt=doubt, noise_law=None, **dict.fromkeys(self.records))

    @property
    def centres(self) -> Float[Array, "centres inputs"]:
        if self.gradients is None:
            return self.X
        return array_module(self.X, self.gradients).concatenate([self.X, self.gradients.X])

    def at_centres(self, function: Callable[[Points], Array]) -> Array:
        return function(self.X) if self.gradients is None else observe(function, self.gradients.after(self.X))

    def cross(self, Z: Points) -> Float[Array, "m centres"]:
        return super().cross(Z) if self.gradients is None else self.at_centres(lambda X: self.kernel.matrix(X, Z)).T

    @property
    def residuals(self) -> Float[Array, " centres"]:
        """The targets, and then any derivatives, less those of the prior mean."""
        if self.gradients is None:
            return super().residuals
        measured = jnp.concatenate([self.y, self.gradients.values])
        return jnp.where(self.data_covariance.measured > 0, measured - self.at_centres(self.prior_mean), 0)

    @property
    def data_covariance(self) -> Covariance:
        """K, as the parts that it is made from."""
        of_values = Covariance(self.kernel, self.X, jnp.broadcast_to(self.noise_variance, self.y.shape), self.mask)
        return of_values if self.gradients is None else self.gradients.added_to(of_values)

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
        if self.measured is not None or self.gradients is not None:  # rows that were not measured explain nothing
            root = jnp.where(self.data_covariance.measured[None, :] > 0, root, 0)
        return GPSolution(root, weights, log_evidence)

    def newton_step(self, solution: GPSolution) -> Float[Array, " points"]:
        unexplained = self.residuals - self.data_covariance.times(solution.weights)
        return (solution.root @ unexplained) @ solution.root

    def left_out(self) -> tuple[Array, Array]:
        rows = len(self.X)
        variance = 1 / jnp.sum(self.solution.root[:, :rows] ** 2, axis=0)  # the inverse of K^-1's diagonal
        return self.solution.weights[:rows] * variance, variance

    def correction(self, prior: Array, normal: Array) -> Array:
        root = self.solution.root
        noisy = prior + jnp.sqrt(self.data_covariance.noise) * normal
        return -(root @ noisy) @ root
