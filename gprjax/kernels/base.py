"""What a kernel is, and the kernels that `+`, `*` and `.on(...)` make from others.

A kernel k(x, z) is the prior covariance between a function's values at two points. It is an Equinox module whose leaves
are its hyperparameters, so it passes through `jit`, `vmap` and `grad`. A new one declares those with `hyperparameter`
and defines `matrix` and `diagonal`; one that depends only on distance defines `Stationary.profile` instead.

The formulas follow Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, chapter 4.
"""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gprjax.core.blocks import UNBLOCKED_ROWS, even_block_rows, map_reduce
from gprjax.core.checks import as_array, as_columns
from gprjax.core.compiled import compiled
from gprjax.core.errors import InputError
from gprjax.core.fields import positive

# The centres whose terms `expand` writes out in one pass over the points. More would only take longer to compile.
_CENTRES_PER_PASS = 8


def hyperparameter(name: str, demand: str = "positive", per_input: bool = False) -> Any:
    """A kernel's field that defaults to 1, is checked on construction, and is optimised through its logarithm.

    `name` is for messages, and `demand` is "positive" or "zero or positive". With `per_input`, the field may also hold
    one value for each input.
    """

    def convert(value: ArrayLike) -> Array:
        array = as_array(value, name, demand)
        if array.ndim > (1 if per_input else 0):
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
    """A covariance function. Subclasses define `matrix` and `diagonal`, both pure.

    Calling a kernel checks its arguments. The other methods are for code that has done so, and take tables as they are.
    """

    def __call__(self, X: ArrayLike, Z: ArrayLike | None = None) -> Float[Array, "n m"]:
        """Covariances between the rows of X (n, inputs) and of Z (m, inputs). A vector is a single input."""
        left = as_columns(X, "X")
        right = left if Z is None else as_columns(Z, "Z")
        if left.shape[1] != right.shape[1]:
            raise InputError(
                f"X has {left.shape[1]} columns but Z has {right.shape[1]}. Give both one column per input."
            )
        return _matrix(self, left, right)

    @abstractmethod
    def matrix(self, X: Float[Array, "n inputs"], Z: Float[Array, "m inputs"]) -> Float[Array, "n m"]:
        """k(x, z) for every row x of X and every row z of Z."""

    @abstractmethod
    def diagonal(self, X: Float[Array, "n inputs"]) -> Float[Array, " n"]:
        """k(x, x) for every row of X, without building the matrix."""

    def expand(
        self, weights: Float[Array, " n"], X: Float[Array, "n inputs"], Z: Float[Array, "m inputs"]
    ) -> Float[Array, " m"]:
        """The function `sum_i weights[i] k(X[i], z)` at each row of Z. A GP's posterior mean has this form."""
        if len(Z) < UNBLOCKED_ROWS:
            return self._expand_whole(weights, X, Z)

        # A few centres at a time, added as they are made: no matrix is stored, and each pass is one fused loop.
        def few_terms(centres: Array, weights: Array) -> tuple[Array, None]:
            terms = [weight * self.matrix(x[None], Z)[0] for weight, x in zip(weights, centres, strict=True)]
            return sum(terms[1:], terms[0]), None

        return map_reduce(few_terms, X, weights, even_block_rows(len(X), _CENTRES_PER_PASS))[0]

    def _expand_whole(self, weights: Array, X: Array, Z: Array) -> Array:
        """`expand` on few enough points to build the whole matrix."""
        return weights @ self.matrix(X, Z)

    def amplified(self, factor: ArrayLike) -> Self:
        """This kernel times a number."""
        return eqx.tree_at(lambda kernel: kernel.variance, self, replace_fn=lambda variance: variance * factor)

    def on(self, *inputs: int | Sequence[int]) -> "Kernel":
        """This kernel on the given columns alone, counted from 0."""
        no_columns = np.zeros(0, int)  # so that `.on()` reaches the check of the columns
        return OnInputs(self, np.hstack([no_columns, *inputs]).tolist())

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
    """`left + right`: the covariance of the sum of two independent functions."""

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
    """`left * right`: two points covary only as far as both kernels say that they do."""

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


class Mapped(Kernel):
    """`kernel(view(x), view(z))`: another kernel, which sees the inputs through a subclass's `view`."""

    kernel: Kernel

    @abstractmethod
    def view(self, X: Float[Array, "n inputs"]) -> Float[Array, "n seen"]:
        """The points as the inner kernel sees them."""

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.kernel.matrix(self.view(X), self.view(Z))

    def diagonal(self, X: Array) -> Array:
        return self.kernel.diagonal(self.view(X))

    def amplified(self, factor: ArrayLike) -> "Mapped":
        return eqx.tree_at(lambda mapped: mapped.kernel, self, self.kernel.amplified(factor))


def _columns(inputs: int | Sequence[int]) -> tuple[int, ...]:
    columns = np.ravel(inputs)
    if columns.dtype.kind not in "iu" or not columns.size or columns.min() < 0:
        raise InputError(f"Choose inputs by their column numbers, from 0, but {inputs!r} was given.")
    return tuple(columns.tolist())


class OnInputs(Mapped):
    """A kernel that sees only some columns. `RBF().on(0, 2)` makes one."""

    inputs: tuple[int, ...] = eqx.field(converter=_columns, static=True)

    def view(self, X: Array) -> Array:
        if max(self.inputs) >= X.shape[1]:
            raise InputError(f"A kernel is on input {max(self.inputs)}, but there are only {X.shape[1]}. Count from 0.")
        return X[:, np.array(self.inputs)]

    def summary(self) -> str:
        return f"({self.kernel.summary()}).on({', '.join(map(str, self.inputs))})"
