"""Kernels on chosen or rescaled inputs, and the trend that is defined on standardised ones."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gprjax.core.checks import as_array
from gprjax.core.errors import InputError
from gprjax.core.fields import fixed
from gprjax.kernels.base import Kernel, per_input


class Mapped(Kernel):
    """`kernel(view(x), view(z))`."""

    kernel: Kernel

    @abstractmethod
    def view(self, X: Float[Array, "n inputs"]) -> Float[Array, "n seen"]: ...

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


class Rescaled(Mapped):
    """A kernel on `(x - origin) / scale`, each one number or one per input."""

    origin: Float[Array, " *inputs"] = fixed(converter=partial(as_array, name="origin"), default=0.0)
    scale: Float[Array, " *inputs"] = fixed(converter=partial(as_array, name="scale", demand="positive"), default=1.0)

    def view(self, X: Array) -> Array:
        return (X - per_input(self.origin, X, "origins")) / per_input(self.scale, X, "scales")


class Trend(Kernel):
    """An unknown plane: `variance * (1 + u.u')`, with `u = (x - origin) / scale`.

    Its values are never optimised, since the evidence would shrink away the doubt that it is there to keep.
    """

    variance: Float[Array, ""] = fixed(converter=partial(as_array, name="variance", demand="positive"), default=1.0)
    origin: Float[Array, " *inputs"] = fixed(converter=partial(as_array, name="origin"), default=0.0)
    scale: Float[Array, " *inputs"] = fixed(converter=partial(as_array, name="scale", demand="positive"), default=1.0)

    def basis(self, X: Float[Array, "n inputs"]) -> Float[Array, "n inputs+1"]:
        """The functions 1 and u, scaled so that their coefficients are standard normal."""
        standard = (X - per_input(self.origin, X, "origins")) / per_input(self.scale, X, "scales")
        return jnp.sqrt(self.variance) * jnp.pad(standard, [(0, 0), (1, 0)], constant_values=1)

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.basis(X) @ self.basis(Z).T

    def diagonal(self, X: Array) -> Array:
        return jnp.sum(self.basis(X) ** 2, axis=1)

    def summary(self) -> str:
        return "an unknown plane"
