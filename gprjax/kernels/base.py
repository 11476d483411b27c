"""What a kernel is, and sums and products of kernels."""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gprjax.core.checks import as_array, as_columns
from gprjax.core.compiled import compiled
from gprjax.core.errors import InputError
from gprjax.core.fields import positive

_MANY_POINTS = 4096
_CENTRES_PER_PASS = 8


def hyperparameter(name: str, demand: str = "positive", per_input: bool = False) -> Any:
    """A checked field that defaults to 1."""

    def convert(value: ArrayLike) -> Array:
        array = as_array(value, name, demand)
        if array.ndim > per_input:
            wanted = "one number, or one per input" if per_input else "one number"
            raise InputError(f"{name} must be {wanted}, but has the shape {array.shape}.")
        return array

    return positive(converter=convert, default=1.0)


def per_input(value: Array, X: Float[Array, "n inputs"], name: str) -> Float[Array, " inputs"]:
    """One value per column of X, from one for all or one each."""
    inputs = X.shape[1]
    if value.size not in (1, inputs):
        raise InputError(f"There are {value.size} {name} for {inputs} inputs. Give one, or one per input.")
    return jnp.broadcast_to(value, (inputs,))


class Kernel(eqx.Module):
    """A covariance function. Subclasses define `matrix` and `diagonal`, both pure."""

    def __call__(self, X: Any, Z: Any = None) -> Float[Array, "n m"]:
        """Covariances between the rows of X (n, inputs) and of Z (m, inputs). A vector is a single input."""
        X = as_columns(X, "X")
        Z = X if Z is None else as_columns(Z, "Z")
        if X.shape[1] != Z.shape[1]:
            raise InputError(f"X has {X.shape[1]} columns but Z has {Z.shape[1]}. Give both one column per input.")
        return _matrix(self, X, Z)

    @abstractmethod
    def matrix(self, X: Float[Array, "n inputs"], Z: Float[Array, "m inputs"]) -> Float[Array, "n m"]: ...

    @abstractmethod
    def diagonal(self, X: Float[Array, "n inputs"]) -> Float[Array, " n"]: ...

    def expand(
        self, weights: Float[Array, " n"], X: Float[Array, "n inputs"], Z: Float[Array, "m inputs"]
    ) -> Float[Array, " m"]:
        """The function `sum_i weights[i] k(X[i], z)` at each row of Z."""
        if len(Z) < _MANY_POINTS:
            return self._expand_whole(weights, X, Z)

        # A few centres at a time, added as they are made: no matrix is stored, and each pass is one fused loop.
        def add(total: Array, group: tuple[Array, Array]) -> tuple[Array, None]:
            return sum((weight * self.matrix(x[None], Z)[0] for weight, x in zip(*group, strict=True)), total), None

        size = -(-len(X) // -(-len(X) // _CENTRES_PER_PASS))
        spare = -len(X) % size
        centres = jnp.pad(X, [(0, spare), (0, 0)], mode="edge").reshape(-1, size, X.shape[1])
        groups = jnp.pad(weights, (0, spare)).reshape(-1, size), centres
        return jax.lax.scan(jax.checkpoint(add, prevent_cse=False), jnp.zeros(len(Z), Z.dtype), groups)[0]

    def _expand_whole(self, weights: Array, X: Array, Z: Array) -> Array:
        return weights @ self.matrix(X, Z)

    def amplified(self, factor: ArrayLike) -> Self:
        """This kernel times a number."""
        return eqx.tree_at(lambda kernel: kernel.variance, self, replace_fn=lambda variance: variance * factor)

    def on(self, *inputs: int | Sequence[int]) -> "Kernel":
        """This kernel on the given columns alone, counted from 0."""
        from gprjax.kernels.inputs import OnInputs  # which builds on this module

        return OnInputs(self, np.hstack([np.zeros(0, int), *inputs]).tolist())

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel") -> "Kernel":
        return Product(self, other) if isinstance(other, Kernel) else NotImplemented

    def summary(self) -> str:
        """The kernel as it would be typed, to four digits."""

        def text(value: Any) -> str:
            if isinstance(value, Kernel):
                return value.summary()
            if eqx.is_array(value):
                numbers = ", ".join(f"{number:.4g}" for number in np.ravel(value))
                return f"[{numbers}]" if value.ndim else numbers
            return repr(value)

        arguments = (f"{field.name}={text(getattr(self, field.name))}" for field in dataclasses.fields(self))
        return f"{type(self).__name__}({', '.join(arguments)})"


@compiled
def _matrix(kernel: Kernel, X: Array, Z: Array) -> Array:
    return kernel.matrix(X, Z)


class Sum(Kernel):
    """`left + right`."""

    left: Kernel
    right: Kernel

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.left.matrix(X, Z) + self.right.matrix(X, Z)

    def diagonal(self, X: Array) -> Array:
        return self.left.diagonal(X) + self.right.diagonal(X)

    def expand(self, weights: Array, X: Array, Z: Array) -> Array:
        return self.left.expand(weights, X, Z) + self.right.expand(weights, X, Z)

    def amplified(self, factor: ArrayLike) -> "Sum":
        return Sum(self.left.amplified(factor), self.right.amplified(factor))

    def summary(self) -> str:
        return f"{self.left.summary()} + {self.right.summary()}"


class Product(Kernel):
    """`left * right`."""

    left: Kernel
    right: Kernel

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.left.matrix(X, Z) * self.right.matrix(X, Z)

    def diagonal(self, X: Array) -> Array:
        return self.left.diagonal(X) * self.right.diagonal(X)

    def amplified(self, factor: ArrayLike) -> "Product":
        return Product(self.left.amplified(factor), self.right)

    def summary(self) -> str:
        parts = (self.left, self.right)
        return " * ".join(f"({part.summary()})" if isinstance(part, Sum) else part.summary() for part in parts)
