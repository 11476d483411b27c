"""Kernels that depend on inner products: the linear kernel, and the MLP kernel that suits saturating isotherms.

An inner product over a few inputs is fastest when it is written out, because XLA then fuses it with what follows into
one pass over the matrix. Its gradient by a kernel's values is fastest as a matrix product. `_products` does both.
"""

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

Columns = Sequence[Array]  # one vector for each input


def _by_matrix_product(left: Columns, right: Columns) -> Float[Array, "n m"]:
    return jnp.stack(left, axis=1) @ jnp.stack(right)


@jax.custom_jvp
def _products(left: Columns, right: Columns) -> Float[Array, "n m"]:
    """`sum_i outer(left[i], right[i])`, written out."""
    products = [x[:, None] * z[None, :] for x, z in zip(left, right, strict=True)]
    return sum(products[1:], products[0])


@partial(_products.defjvp, symbolic_zeros=True)
def _products_jvp(primals: tuple[Columns, Columns], tangents: tuple[Columns, Columns]) -> tuple[Array, Array]:
    """The product rule, over the columns that change."""
    (left, right), (left_changes, right_changes) = primals, tangents
    by_left = [(change, z) for change, z in zip(left_changes, right, strict=True) if _moves(change)]
    by_right = [(x, change) for x, change in zip(left, right_changes, strict=True) if _moves(change)]
    # A slope along the points moves the right side alone, and fuses as the value does. A gradient by a kernel's values
    # moves both sides, and written out it would take a pass over the matrix for each column.
    product = _by_matrix_product if by_left and len(left[0]) >= _MANY_ROWS else _products
    changes = [product(*zip(*pairs, strict=True)) for pairs in (by_left, by_right) if pairs]
    return _products(left, right), sum(changes[1:], changes[0])


def _moves(change: Array | SymbolicZero) -> bool:
    return not isinstance(change, SymbolicZero)


def _inner(X: Float[Array, "n inputs"], Z: Float[Array, "m inputs"]) -> Float[Array, "n m"]:
    """x.z for every row x of X and every row z of Z."""
    if X.shape[1] > _FEW_INPUTS:
        return X @ Z.T
    return _products(jnp.unstack(X, axis=1), jnp.unstack(Z, axis=1))


class Linear(Kernel):
    """Straight lines through the origin: `variance * x.z`."""

    variance: Float[Array, ""] = hyperparameter("variance", "zero or positive")

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.variance * _inner(X, Z)

    def diagonal(self, X: Array) -> Array:
        return self.variance * jnp.sum(X**2, axis=1)

    def expand(self, weights: Array, X: Array, Z: Array) -> Array:
        slope = self.variance * (weights @ X)  # a sum of lines is one line
        return _inner(slope[None], Z)[0]


class MLP(Kernel):
    """Saturating functions: `variance (2/pi) asin((w x.z + b) / sqrt((w x.x + b + 1) (w z.z + b + 1)))`.

    `w` is `weight_variance` and `b` is `bias_variance`. It is the covariance of a neural network with one hidden
    layer of infinitely many error functions (Williams, 1998).
    """

    variance: Float[Array, ""] = hyperparameter("variance", "zero or positive")
    weight_variance: Float[Array, ""] = hyperparameter("weight_variance", "zero or positive")
    bias_variance: Float[Array, ""] = hyperparameter("bias_variance", "zero or positive")

    def _square(self, X: Array) -> Float[Array, " n"]:
        """`w x.x + b` at each row."""
        return self.weight_variance * jnp.sum(X**2, axis=1) + self.bias_variance

    def _angles(self, X: Array, Z: Array) -> Float[Array, "n m"]:
        """The arcsine in the kernel's formula."""
        x_factor = lax.rsqrt(self._square(X) + 1)
        z_factor = lax.rsqrt(self._square(Z) + 1)
        if X.shape[1] > _FEW_INPUTS:
            numerator = self.weight_variance * _inner(X, Z) + self.bias_variance
            return arcsine(numerator * jnp.outer(x_factor, z_factor))
        # With the bias as one more column, and each point's factor on its own side, the sine is one inner product.
        left = [*(self.weight_variance * x_factor * x for x in X.T), self.bias_variance * x_factor]
        right = [*(z_factor * z for z in Z.T), z_factor]
        return arcsine(_products(left, right))

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.variance * (2 / jnp.pi) * self._angles(X, Z)

    def _expand_whole(self, weights: Array, X: Array, Z: Array) -> Array:
        # With the variance on the weights, its gradient is a sum over centres and not over the whole matrix.
        return (self.variance * (2 / jnp.pi) * weights) @ self._angles(X, Z)

    def diagonal(self, X: Array) -> Array:
        square = self._square(X)
        return self.variance * (2 / jnp.pi) * arcsine(square / (square + 1))
