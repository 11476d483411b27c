"""Kernels that depend on the difference between two points."""

from abc import abstractmethod
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from gprjax.core.errors import InputError
from gprjax.kernels.base import Kernel, hyperparameter, per_input

# Up to this many inputs, written-out differences fuse with what follows.
_FEW_INPUTS = 16


def squared_distances(X: Float[Array, "n inputs"], Z: Float[Array, "m inputs"], weights: Array) -> Float[Array, "n m"]:
    """`sum_i weights[i] (x[i] - z[i])**2`.

    From differences, since the expanded square loses every digit for near neighbours far from the origin.
    """
    if X.shape[1] > _FEW_INPUTS:
        return _many_squares(X, Z, weights)
    columns, others = X.T, Z.T
    squares = [weights[i] * (columns[i][:, None] - others[i][None, :]) ** 2 for i in range(X.shape[1])]
    return sum(squares[1:], squares[0])


@jax.custom_jvp
def _many_squares(X: Array, Z: Array, weights: Array) -> Array:
    groups = [jnp.pad(part, [(0, 0), (0, -len(weights) % 8)]) for part in (X, Z, weights[None])]
    groups = [part.reshape(len(part), -1, 8).swapaxes(0, 1) for part in groups]

    def add(total: Array, group: list[Array]) -> tuple[Array, None]:
        return total + squared_distances(group[0], group[1], group[2][0]), None

    return lax.scan(add, jnp.zeros((len(X), len(Z)), X.dtype), groups)[0]


@_many_squares.defjvp
def _many_squares_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    # Derivatives can afford the expanded square, which needs no (n, m, inputs) array.
    def expanded(X: Array, Z: Array, weights: Array) -> Array:
        centre = lax.stop_gradient(jnp.mean(X, axis=0))
        X, Z = X - centre, Z - centre
        return (X**2 @ weights)[:, None] + (Z**2 @ weights)[None, :] - 2 * (X * weights) @ Z.T

    return _many_squares(*primals), jax.jvp(expanded, primals, tangents)[1]


class Stationary(Kernel):
    """`variance * profile(r**2)`, with `r` the Euclidean distance in lengthscales (one, or one per input)."""

    variance: Float[Array, ""] = hyperparameter("variance", "zero or positive")
    lengthscale: Float[Array, " *inputs"] = hyperparameter("lengthscale", per_input=True)

    @abstractmethod
    def profile(self, squared_distance: Float[Array, "..."]) -> Float[Array, "..."]: ...

    def matrix(self, X: Array, Z: Array) -> Array:
        weights = per_input(self.lengthscale, X, "lengthscales") ** -2
        return self.variance * self.profile(squared_distances(X, Z, weights))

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
    return (1, 1 + s, 1 + s + square / 3)[order] * jnp.exp(-s)


@_matern.defjvp
def _matern_jvp(order: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # Each profile's slope is the next rougher profile, so every derivative that exists at zero distance is exact.
    (square,), (change,) = primals, tangents
    if order:
        slope = _matern(order - 1, square) * (-1 / (4 * order - 2))
    else:
        slope = jnp.where(square > 0, -0.5 * _matern(0, square) * lax.rsqrt(jnp.where(square > 0, square, 1)), 0)
    return _matern(order, square), slope * change


def _smoothness(nu: float) -> float:
    if nu not in (0.5, 1.5, 2.5):
        raise InputError(f"nu must be 0.5, 1.5 or 2.5, but is {nu!r}. For smoother functions, use RBF.")
    return float(nu)


class Matern(Stationary):
    """Rougher functions: `variance * p(s) * exp(-s)`, with `s = sqrt(2 nu) r`.

    `p` is 1 for `nu` = 0.5, `1 + s` for 1.5 and `1 + s + s**2 / 3` for 2.5. Their draws have 0, 1 and 2 derivatives.
    """

    nu: float = eqx.field(default=2.5, converter=_smoothness, static=True)

    def profile(self, squared_distance: Float[Array, "..."]) -> Float[Array, "..."]:
        return _matern(int(self.nu), 2 * self.nu * squared_distance)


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
        angle = 2 * jnp.pi * (X - origin) / per_input(self.period, X, "periods")
        radius = 1 / per_input(self.lengthscale, X, "lengthscales")
        return jnp.concatenate([radius * jnp.cos(angle), radius * jnp.sin(angle)], axis=1)

    def matrix(self, X: Array, Z: Array) -> Array:
        origin = lax.stop_gradient(jnp.sum(X[:1], axis=0))  # small angles keep their digits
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
