"""Mean functions. Any function or Equinox module from X (points, inputs) to (points,) is one."""

from collections.abc import Callable, Hashable
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

from gprjax.core.checks import as_array, checked
from gprjax.core.errors import InputError
from gprjax.core.fields import fixed
from gprjax.kernels.base import per_input

Mean = Callable[[Float[Array, "points inputs"]], Float[Array, " points"]]


class ConstantMean(eqx.Module):
    """`value` everywhere."""

    value: Float[Array, ""] = eqx.field(converter=partial(as_array, name="value"), default=0.0)

    def __call__(self, X: Array) -> Array:
        return jnp.broadcast_to(self.value, X.shape[:1])


class LinearMean(eqx.Module):
    """`value + slope . (x - origin)`. The slope and the origin are one number, or one per input."""

    value: Float[Array, ""] = eqx.field(converter=partial(as_array, name="value"), default=0.0)
    slope: Float[Array, " *inputs"] = eqx.field(converter=partial(as_array, name="slope"), default=0.0)
    origin: Float[Array, " *inputs"] = fixed(converter=partial(as_array, name="origin"), default=0.0)

    def __call__(self, X: Array) -> Array:
        offsets = X - per_input(self.origin, X, "origins")[None, :]
        return self.value + offsets @ per_input(self.slope, X, "slopes")


class FunctionMean(eqx.Module):
    """A function, or a module that holds functions, with its arrays as the only leaves."""

    arrays: PyTree
    rest: tuple[PyTree, tuple[Hashable, ...]] = eqx.field(static=True)  # its structure, and its other leaves

    def __call__(self, X: Array) -> Array:
        return eqx.combine(self.arrays, jax.tree.unflatten(*self.rest))(X)


def as_mean(mean: Mean | ArrayLike | None, X: Array | np.ndarray) -> Mean | None:
    """A mean that `jit` accepts, from None, a number, a function or a module, checked on the shape of X."""
    if mean is None or (isinstance(mean, ConstantMean) and not mean.value.ndim):
        return mean
    if not callable(mean):
        value = checked(mean, "mean")
        _require_shape(value.shape, (), X)
        return ConstantMean(value)
    if not all(eqx.is_inexact_array(leaf) or isinstance(leaf, float) for leaf in jax.tree.leaves(mean)):
        arrays, rest = eqx.partition(mean, eqx.is_inexact_array)
        leaves, structure = jax.tree.flatten(rest)
        mean = FunctionMean(arrays, (structure, tuple(leaves)))
    try:
        shape = jax.eval_shape(lambda mean, X: jnp.asarray(mean(X)), mean, X).shape
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError):
        raise InputError(
            "The mean function is differentiated, so write it with jax.numpy, not numpy or math."
        ) from None
    _require_shape(shape, X.shape[:1], X)
    return mean


def _require_shape(shape: tuple[int, ...], wanted: tuple[int, ...], X: Array | np.ndarray) -> None:
    if shape != wanted:
        raise InputError(
            f"mean must be a number, or a function from X {X.shape} to one value per row ({len(X)},), "
            f"but gives {shape}."
        )
