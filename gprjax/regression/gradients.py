"""Measured derivatives, as further observations of an exact GP (Rasmussen and Williams, section 9.4).

A derivative of a GP is a GP too, and its covariances are the kernel's derivatives. An observation is written as a row
(x, v). It is the derivative along v at x, or the function's value at x if v is zero. Forward differentiation then gives
every covariance from the kernel's own formula, so any kernel that is smooth enough will do.

The length of v carries the chain rule. Where a GP sees logarithms, dy/dx is y / x times its own derivative. So measured
derivatives, their noise and their evidence always stay in the user's units.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.checks import array_module, checked, is_traced, on_device, one_each
from gprjax.core.errors import InputError
from gprjax.core.fields import fixed, positive
from gprjax.kernels import Kernel, Stationary
from gprjax.regression.linalg.covariance import Covariance

Observations = Float[Array, "rows 2*inputs"]


class Gradients(eqx.Module):
    """Derivatives with these `values`, each along one input. `noise` is their variance, by input.

    A row whose direction is zero only pads the table.
    """

    X: Float[Array, "rows inputs"] = fixed()
    directions: Float[Array, "rows inputs"] = fixed()
    values: Float[Array, " rows"] = fixed()
    noise: Float[Array, " inputs"] = positive()

    @classmethod
    def of(cls, X: Any, table: Any, noise: Any, factors: Any = 1.0) -> "Gradients":
        """From a table (points, inputs) with NaN where not measured. Each is `factors` times the GP's derivative."""
        xp = array_module(X, table)
        is_measured = ~xp.isnan(table)
        # Under `jit` it is not known which cells are NaN, so each takes a row.
        cells = np.argwhere(np.ones(table.shape) if is_traced(table) else np.asarray(is_measured))
        rows, inputs = pad_rows(cells, padded_size(len(cells))).T
        is_used = xp.asarray(is_measured)[rows, inputs] & (np.arange(len(rows)) < len(cells))
        lengths = xp.where(is_used, np.broadcast_to(factors, table.shape)[rows, inputs], 0)
        values = xp.where(is_used, xp.asarray(table)[rows, inputs], 0)
        directions = lengths[:, None] * np.eye(table.shape[1])[inputs]
        return cls(*map(on_device, (xp.asarray(X)[rows], directions, values, noise)))

    @property
    def by_input(self) -> Float[Array, "rows inputs"]:
        """1 for the input along which each row was measured, and else 0."""
        return array_module(self).where(array_module(self).asarray(self.directions) != 0, 1.0, 0.0)

    @property
    def mask(self) -> Float[Array, " rows"]:
        return self.by_input.sum(axis=1)

    def after(self, X: Float[Array, "points inputs"]) -> Observations:
        """The values at X, and then these derivatives."""
        return jnp.block([[X, jnp.zeros_like(X)], [self.X, self.directions]])

    def added_to(self, covariance: Covariance) -> Covariance:
        """The covariance of some values, with these derivatives as further rows."""
        kernel, X, noise, measured = covariance
        noises, masks = jnp.concatenate([noise, self.by_input @ self.noise]), jnp.concatenate([measured, self.mask])
        return Covariance(_OfObservations(kernel), self.after(X), noises, masks)

    def prior_variance(self, kernel: Kernel) -> Float[Array, " inputs"]:
        """That of the derivatives along each input, on average."""
        variances = _OfObservations(kernel).diagonal(self.after(self.X[:0]))
        return variances @ self.by_input / jnp.maximum(self.by_input.sum(axis=0), 1)


def observe(function: Callable[[Array], Array], observations: Observations) -> Array:
    """The value or the derivative that each row stands for, of a function that treats rows independently."""
    X, directions = jnp.split(observations, 2, axis=1)
    values, slopes = jax.jvp(function, (X,), (directions,))
    is_slope = jnp.any(directions != 0, axis=1)
    return jnp.where(is_slope.reshape(-1, *[1] * (values.ndim - 1)), slopes, values)


class _OfObservations(Kernel):
    """The covariance between observations of a function that has this `kernel`."""

    kernel: Kernel

    def matrix(self, X: Observations, Z: Observations) -> Array:
        return observe(lambda x: observe(lambda z: self.kernel.matrix(z, x), Z).T, X)

    def diagonal(self, X: Observations) -> Array:
        return jax.vmap(lambda row: self.matrix(row[None], row[None])[0, 0])(X)


def gradient_table(gradients: ArrayLike, shape: tuple[int, ...]) -> Any:
    """The user's derivatives, checked, in this shape. Its axes of length one may be left out."""
    table = checked(gradients, "gradients", "finite or NaN")
    if [size for size in table.shape if size != 1] != [size for size in shape if size != 1]:
        axes = "points, outputs, inputs" if len(shape) > 2 else "points, inputs"
        raise InputError(f"gradients has the shape {table.shape}. Give {shape}: {axes}, with NaN where not measured.")
    return table.reshape(shape)


def gradient_noise(variance: ArrayLike, inputs: int) -> Any:
    """The user's noise variance of the derivatives along each input, checked."""
    name = "gradient_noise_variance"
    return one_each(checked(variance, name, "zero or positive"), inputs, name, "input")


def require_smooth(kernel: Kernel) -> None:
    def has_cusp(node: Any) -> bool:
        return isinstance(node, Stationary) and node.has_cusp

    if any(map(has_cusp, jax.tree.leaves(kernel, is_leaf=has_cusp))):
        raise InputError("Functions of a Matérn 1/2 kernel have no derivatives. Use a smoother kernel with gradients.")
