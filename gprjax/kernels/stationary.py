"""Kernels that depend only on the difference between two points.

Most are a profile of the squared distance in lengthscales. Taking the square, and not the distance, avoids a square
root whose derivative is infinite wherever two points coincide, as they do along a covariance matrix's diagonal.
"""

from abc import abstractmethod
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from gprjax.core.checks import as_array
from gprjax.core.errors import InputError
from gprjax.core.fields import positive
from gprjax.kernels.base import Kernel, hyperparameter, per_input
from gprjax.kernels.distances import squared_distances


class Stationary(Kernel):
    """`variance * profile(r**2)`, with `r` the Euclidean distance in lengthscales (one, or one per input)."""

    variance: Float[Array, ""] = hyperparameter("variance", "zero or positive")
    lengthscale: Float[Array, " *inputs"] = hyperparameter("lengthscale", per_input=True)

    @abstractmethod
    def profile(self, squared_distance: Float[Array, "..."]) -> Float[Array, "..."]:
        """The correlation at each squared distance, which is 1 at zero."""

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.variance * self._correlations(X, Z)

    def _expand_whole(self, weights: Array, X: Array, Z: Array) -> Array:
        # With the variance on the weights, its gradient is a sum over centres and not over the whole matrix.
        return (self.variance * weights) @ self._correlations(X, Z)

    def _correlations(self, X: Array, Z: Array) -> Array:
        weights = per_input(self.lengthscale, X, "lengthscales") ** -2
        return self.profile(squared_distances(X, Z, weights, careful=self.has_cusp))

    @property
    def has_cusp(self) -> bool:
        """Whether the profile's slope is unbounded at zero distance."""
        return False

    def diagonal(self, X: Array) -> Array:
        return jnp.broadcast_to(self.variance, X.shape[:1])


class RBF(Stationary):
    """Smooth functions: `variance * exp(-r**2 / 2)`, with `r` the distance in lengthscales."""

    def profile(self, squared_distance: Float[Array, "..."]) -> Float[Array, "..."]:
        return jnp.exp(-squared_distance / 2)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _matern(order: int, square: Array) -> Array:
    """The Matérn profile of smoothness `order + 1/2`, as a function of `s**2 = 2 nu r**2`."""
    s = jnp.sqrt(square)
    polynomials = 1, 1 + s, 1 + s + square * (1 / 3)
    return polynomials[order] * jnp.exp(-s)


@_matern.defjvp
def _matern_jvp(order: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # Each profile's slope is the next rougher profile, so every derivative that exists at zero distance is exact.
    (square,), (change,) = primals, tangents
    if order:
        slope = _matern(order - 1, square) * (-1 / (4 * order - 2))
    else:
        # The roughest profile has a cusp at zero distance, where we take its slope as zero.
        is_apart = square > 0
        inverse_s = lax.rsqrt(jnp.where(is_apart, square, 1))
        slope = jnp.where(is_apart, -0.5 * _matern(0, square) * inverse_s, 0)
    return _matern(order, square), slope * change


def _smoothness(nu: float) -> float:
    if nu not in (0.5, 1.5, 2.5):
        raise InputError(f"nu must be 0.5, 1.5 or 2.5, but is {nu!r}. For smoother functions, use RBF.")
    return float(nu)


def _two_ratios(roughness: ArrayLike) -> Array:
    ratios = as_array(roughness, "roughness", "zero or positive")
    if ratios.shape != (2,):
        raise InputError(f"roughness must be two numbers, but has the shape {ratios.shape}.")
    return ratios


class Matern(Stationary):
    """Rougher functions: `variance * p(s) * exp(-s)`, with `s = sqrt(2 nu) r`.

    `p` is 1 for `nu` = 0.5, `1 + s` for 1.5 and `1 + s + s**2 / 3` for 2.5. Their draws have 0, 1 and 2 derivatives.
    """

    nu: float = eqx.field(default=2.5, converter=_smoothness, static=True)

    @property
    def has_cusp(self) -> bool:
        return self.nu < 1

    def profile(self, squared_distance: Float[Array, "..."]) -> Float[Array, "..."]:
        return _matern(int(self.nu), 2 * self.nu * squared_distance)


class Blend(Stationary):
    """Functions of unknown smoothness: RBF, Matérn 5/2 and Matérn 3/2 in the ratio `1 : roughness[0] : roughness[1]`.

    Both Matérn profiles take `s = sqrt(5) r`, so they share one exponential.
    """

    roughness: Float[Array, " 2"] = positive(converter=_two_ratios, default=(1.0, 1.0))

    @property
    def shares(self) -> Float[Array, " 3"]:
        """The three parts' fractions of the variance."""
        return jnp.pad(self.roughness, (1, 0), constant_values=1) / (1 + jnp.sum(self.roughness))

    def profile(self, squared_distance: Float[Array, "..."]) -> Float[Array, "..."]:
        shares, square = self.shares, 5 * squared_distance
        smooth = jnp.exp(-squared_distance / 2)
        return shares[0] * smooth + shares[1] * _matern(2, square) + shares[2] * _matern(1, square)


class RationalQuadratic(Stationary):
    """A mixture of lengthscales: `variance * (1 + r**2 / (2 alpha)) ** -alpha`."""

    alpha: Float[Array, ""] = hyperparameter("alpha")

    def profile(self, squared_distance: Float[Array, "..."]) -> Float[Array, "..."]:
        return jnp.exp(-self.alpha * jnp.log1p(squared_distance / (2 * self.alpha)))


class Periodic(Kernel):
    """Repeating functions: `variance * exp(-2 sum_i sin(pi (x[i] - z[i]) / period[i])**2 / lengthscale[i]**2)`.

    The sum over inputs keeps it valid in any dimension, which the sine of a Euclidean distance is not.
    """

    variance: Float[Array, ""] = hyperparameter("variance", "zero or positive")
    lengthscale: Float[Array, " *inputs"] = hyperparameter("lengthscale", per_input=True)
    period: Float[Array, " *inputs"] = hyperparameter("period", per_input=True)

    def circles(self, X: Float[Array, "n inputs"], origin: Array | float = 0.0) -> Float[Array, "n 2*inputs"]:
        """Each input wound onto a circle, where this kernel is a unit RBF. That takes n sines, and not n * m."""
        angle = 2 * jnp.pi * (X - origin) / per_input(self.period, X, "periods")[None, :]
        radius = 1 / per_input(self.lengthscale, X, "lengthscales")[None, :]
        return jnp.concatenate([radius * jnp.cos(angle), radius * jnp.sin(angle)], axis=1)

    def matrix(self, X: Array, Z: Array) -> Array:
        # Angles are measured from the first point, since small ones keep their digits. The sum allows for no points.
        origin = lax.stop_gradient(jnp.sum(X[:1], axis=0, keepdims=True))
        weights = jnp.full(2 * X.shape[1], -0.5, X.dtype)
        return self.variance * jnp.exp(squared_distances(self.circles(X, origin), self.circles(Z, origin), weights))

    def diagonal(self, X: Array) -> Array:
        return jnp.broadcast_to(self.variance, X.shape[:1])


class Constant(Kernel):
    """An unknown offset: `variance` between any two points."""

    variance: Float[Array, ""] = hyperparameter("variance", "zero or positive")

    def matrix(self, X: Array, Z: Array) -> Array:
        return jnp.broadcast_to(self.variance, (len(X), len(Z)))

    def diagonal(self, X: Array) -> Array:
        return jnp.broadcast_to(self.variance, X.shape[:1])
