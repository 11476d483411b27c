"""Kernels that depend on inner products."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from gprjax.kernels.arcsine import arcsine
from gprjax.kernels.base import Kernel, hyperparameter

# Up to this many inputs, written-out products fuse with what follows and beat a matrix product.
_FEW_INPUTS = 8
_MANY_ROWS = 24  # from which a matrix product is worth calling for derivatives

Columns = Sequence[Array]


def _stacked(left: Columns, right: Columns) -> Float[Array, "n m"]:
    return jnp.stack(left, axis=1) @ jnp.stack(right)


def _written_out(left: Columns, right: Columns) -> Float[Array, "n m"]:
    products = [x[:, None] * z[None, :] for x, z in zip(left, right, strict=True)]
    return sum(products[1:], products[0])


_products = jax.custom_jvp(_written_out)


@partial(_products.defjvp, symbolic_zeros=True)
def _products_jvp(primals: tuple[Columns, Columns], tangents: tuple[Columns, Columns]) -> tuple[Array, Array]:
    by_left = [
        (change, z) for change, z in zip(tangents[0], primals[1], strict=True) if not isinstance(change, SymbolicZero)
    ]
    by_right = [
        (x, change) for x, change in zip(primals[0], tangents[1], strict=True) if not isinstance(change, SymbolicZero)
    ]
    # A slope along the points fuses as the value does. A gradient by a kernel's values would be a pass per column.
    product = _stacked if by_left and len(primals[0][0]) >= _MANY_ROWS else _products
    changes = [product(*zip(*pairs, strict=True)) for pairs in (by_left, by_right) if pairs]
    return _products(*primals), sum(changes[1:], changes[0])


def _inner(X: Float[Array, "n inputs"], Z: Float[Array, "m inputs"]) -> Float[Array, "n m"]:
    return X @ Z.T if X.shape[1] > _FEW_INPUTS else _products(jnp.unstack(X, axis=1), jnp.unstack(Z, axis=1))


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
        if X.shape[1] > _FEW_INPUTS:
            return arcsine((self.weight_variance * _inner(X, Z) + self.bias_variance) * jnp.outer(left, right))
        own = [*(self.weight_variance * left * x for x in X.T), self.bias_variance * left]
        return arcsine(_products(own, [*(right * z for z in Z.T), right]))

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.variance * (2 / jnp.pi) * self._angles(X, Z)

    def _expand_whole(self, weights: Array, X: Array, Z: Array) -> Array:
        # With the variance on the weights, its gradient is a sum over centres and not over the whole matrix.
        return (self.variance * (2 / jnp.pi) * weights) @ self._angles(X, Z)

    def diagonal(self, X: Array) -> Array:
        square = self._square(X)
        return self.variance * (2 / jnp.pi) * arcsine(square / (square + 1))
