"""Kernels that depend on inner products."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from gprjax.kernels.arcsine import arcsine
from gprjax.kernels.base import Kernel, hyperparameter

# Up to this many inputs, written-out products fuse with what follows and beat a matrix product.
_FEW_INPUTS = 8


def _inner(X: Float[Array, "n inputs"], Z: Float[Array, "m inputs"]) -> Float[Array, "n m"]:
    if X.shape[1] > _FEW_INPUTS:
        return X @ Z.T
    products = [X[:, i, None] * Z[None, :, i] for i in range(X.shape[1])]
    return sum(products[1:], products[0])


class Linear(Kernel):
    """Straight lines through the origin: `variance * x.z`."""

    variance: Float[Array, ""] = hyperparameter("variance", "zero or positive")

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.variance * _inner(X, Z)

    def diagonal(self, X: Array) -> Array:
        return self.variance * jnp.sum(X**2, axis=1)

    def expand(self, weights: Array, X: Array, Z: Array) -> Array:
        return _inner(self.variance * (weights @ X)[None], Z)[0]


class MLP(Kernel):
    """Saturating functions: `variance (2/pi) asin((w x.z + b) / sqrt((w x.x + b + 1) (w z.z + b + 1)))`.

    `w` is `weight_variance` and `b` is `bias_variance`.
    """

    variance: Float[Array, ""] = hyperparameter("variance", "zero or positive")
    weight_variance: Float[Array, ""] = hyperparameter("weight_variance", "zero or positive")
    bias_variance: Float[Array, ""] = hyperparameter("bias_variance", "zero or positive")

    def _square(self, X: Array) -> Array:
        return self.weight_variance * jnp.sum(X**2, axis=1) + self.bias_variance

    def _angles(self, X: Array, Z: Array) -> Array:
        left, right = lax.rsqrt(self._square(X) + 1), lax.rsqrt(self._square(Z) + 1)
        inner = _inner(X * (self.weight_variance * left)[:, None], Z) + (self.bias_variance * left)[:, None]
        return arcsine(inner * right[None, :])

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.variance * (2 / jnp.pi) * self._angles(X, Z)

    def _expand_whole(self, weights: Array, X: Array, Z: Array) -> Array:
        # With the variance on the weights, its gradient is a sum over centres and not over the whole matrix.
        return (self.variance * (2 / jnp.pi) * weights) @ self._angles(X, Z)

    def diagonal(self, X: Array) -> Array:
        square = self._square(X)
        return self.variance * (2 / jnp.pi) * arcsine(square / (square + 1))
