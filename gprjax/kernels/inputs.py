"""Kernels on standardised or logarithmic inputs.

A fit works on inputs of about unit size, and returns a model in the user's units. These kernels carry the origin and
the scale that lead from one to the other. Neither is ever optimised.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.core.checks import array_module, as_array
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


def soft_logarithms(X: Float[Array, "n inputs"], knees: Float[Array, " inputs"]) -> Float[Array, "n inputs"]:
    """log x down to each input's knee, and its tangent below, so that zero has a value. A knee of 0 leaves x itself."""
    xp = array_module(X, knees)
    X, knees = xp.asarray(X), xp.asarray(knees)[None, :]
    safe = xp.where(knees > 0, knees, 1)
    above = xp.where(safe < X, X, safe)
    return xp.where(knees > 0, xp.log(above) + (X - above) / safe, X)


class Logarithmic(Mapped):
    """A kernel on the logarithms of the inputs that have `knees`, as in `soft_logarithms`."""

    knees: Float[Array, " inputs"] = fixed(converter=partial(as_array, name="knees", demand="zero or positive"))

    def view(self, X: Array) -> Array:
        return soft_logarithms(X, per_input(self.knees, X, "knees"))

    def summary(self) -> str:
        columns = ", ".join(map(str, np.flatnonzero(self.knees)))
        return f"{self.kernel.summary()}, on the logarithms of inputs {columns} (counted from 0)"


class Trend(Kernel):
    """An unknown plane: `variance * (1 + u.u')`, with `u = (x - origin) / scale`.

    Its values are never optimised, since the evidence would shrink away the doubt that it is there to keep.

    With `bends`, the function may leave the plane outside the `box`. At b widths of the box beyond it, each input adds
    a standard normal multiple of `bends[0] b + bends[1] b log(1 + b) + bends[2] b**2`.
    """

    variance: Float[Array, ""] = fixed(converter=partial(as_array, name="variance", demand="positive"), default=1.0)
    origin: Float[Array, " *inputs"] = fixed(converter=partial(as_array, name="origin"), default=0.0)
    scale: Float[Array, " *inputs"] = fixed(converter=partial(as_array, name="scale", demand="positive"), default=1.0)
    box: Float[Array, "2 inputs"] | None = fixed(default=None)
    bends: Float[Array, "3 inputs"] | None = fixed(default=None)

    def basis(self, X: Float[Array, "n inputs"]) -> Float[Array, "n functions"]:
        """The functions 1, u and any bends, scaled so that their coefficients are standard normal."""
        standard = _standardised(X, self.origin, self.scale)
        plane = jnp.sqrt(self.variance) * jnp.pad(standard, [(0, 0), (1, 0)], constant_values=1)
        if self.box is None or self.bends is None:
            return plane
        low, high = self.box[:1], self.box[1:]
        beyond = jnp.maximum(jnp.maximum(low - X, X - high), 0) / (high - low)
        kink, drift, curvature = self.bends[:, None, :]
        return jnp.concatenate([plane, beyond * (kink + drift * jnp.log1p(beyond) + curvature * beyond)], axis=1)

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.basis(X) @ self.basis(Z).T

    def diagonal(self, X: Array) -> Array:
        return jnp.sum(self.basis(X) ** 2, axis=1)

    def summary(self) -> str:
        return "an unknown plane"
