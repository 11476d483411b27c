"""Kernels on standardised inputs.

A fit works on inputs of about unit size, and returns a model in the user's units. These kernels carry the origin and
the scale that lead from one to the other. Neither is ever optimised.
"""

from functools import partial

import jax.numpy as jnp
from jaxtyping import Array, Float

from gprjax.core.checks import as_array
from gprjax.core.fields import fixed
from gprjax.kernels.base import Kernel, Mapped, per_input


def _standardised(X: Float[Array, "n inputs"], origin: Array, scale: Array) -> Float[Array, "n inputs"]:
    return (X - per_input(origin, X, "origins")[None, :]) / per_input(scale, X, "scales")[None, :]


class Rescaled(Mapped):
    """A kernel on `(x - origin) / scale`, each one number or one per input."""

    origin: Float[Array, " *inputs"] = fixed(converter=partial(as_array, name="origin"), default=0.0)
    scale: Float[Array, " *inputs"] = fixed(converter=partial(as_array, name="scale", demand="positive"), default=1.0)

    def view(self, X: Array) -> Array:
        return _standardised(X, self.origin, self.scale)


class Trend(Kernel):
    """An unknown plane: `variance * (1 + u.u')`, with `u = (x - origin) / scale`.

    Its values are never optimised, since the evidence would shrink away the doubt that it is there to keep.
    """

    variance: Float[Array, ""] = fixed(converter=partial(as_array, name="variance", demand="positive"), default=1.0)
    origin: Float[Array, " *inputs"] = fixed(converter=partial(as_array, name="origin"), default=0.0)
    scale: Float[Array, " *inputs"] = fixed(converter=partial(as_array, name="scale", demand="positive"), default=1.0)

    def basis(self, X: Float[Array, "n inputs"]) -> Float[Array, "n inputs+1"]:
        """The functions 1 and u, scaled so that their coefficients are standard normal."""
        standard = _standardised(X, self.origin, self.scale)
        return jnp.sqrt(self.variance) * jnp.pad(standard, [(0, 0), (1, 0)], constant_values=1)

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.basis(X) @ self.basis(Z).T

    def diagonal(self, X: Array) -> Array:
        return jnp.sum(self.basis(X) ** 2, axis=1)

    def summary(self) -> str:
        return "an unknown plane"
