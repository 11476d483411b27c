"""Checks on arguments, with errors that name the argument and the remedy.

Shapes are always checked. Values are checked only where they are concrete, and so not under `jit`. The checks use NumPy
wherever they can, since JAX would compile a small program for each operation and each shape.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array

from gprjax.core.compiled import compiled, is_eager
from gprjax.core.compiler import on_cpu, start_xla
from gprjax.core.errors import GprjaxError, InputError

# From this size on, copying an array from an accelerator takes longer than evaluating a model on it.
_CHECKED_ON_DEVICE = 2**16


def is_traced(*trees: Any) -> bool:
    """Whether any leaf belongs to a running `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(trees))


def array_module(*trees: Any) -> Any:
    """NumPy, which compiles nothing, unless a leaf is traced and so needs `jax.numpy`."""
    return jnp if is_traced(trees) else np


def require_double_precision() -> None:
    """Raise if 64-bit mode, which importing gprjax turned on, is off again."""
    if not jax.enable_x64.value:
        raise GprjaxError(
            "JAX's 64-bit mode has been turned off, and gprjax's solves are unreliable without it. "
            'Turn it back on with jax.config.update("jax_enable_x64", True).'
        )


def as_numpy(value: Any, name: str) -> np.ndarray:
    """`value` as a double-precision NumPy array, or an error that says why it is not one."""
    require_double_precision()
    try:
        if np.iscomplexobj(value):
            raise TypeError("it is complex")
        if isinstance(value, np.ma.MaskedArray):
            value = value.astype(np.float64).filled(np.nan)
        return np.asarray(value, dtype=np.float64)
    except jax.errors.TracerArrayConversionError:
        raise InputError(f"{name} must be concrete here: call this outside jit, vmap and grad.") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a real number or a rectangular array of them, but {error}.") from None


def require(value: Any, holds: Callable[[np.ndarray], Any], name: str, demand: str) -> None:
    """Raise unless `holds(value)` everywhere. `demand` completes the sentence "<name> must be ..."."""
    if is_traced(value):
        return
    value = np.asarray(value)
    good = np.asarray(holds(value))
    if not good.all():
        index = np.unravel_index(np.argmin(good), good.shape)
        place = f"{name}[{', '.join(map(str, index))}]" if index else "it"
        raise InputError(f"{name} must be {demand}, but {place} is {value[index]:g}. Correct or remove that value.")


# What `checked` can demand of every element. Each test works on NumPy and JAX arrays alike.
_DEMANDS: dict[str, Callable[[Any], Any]] = {
    "finite": lambda value: value.__array_namespace__().isfinite(value),
    "positive": lambda value: (value > 0) & (value < np.inf),
    "zero or positive": lambda value: (value >= 0) & (value < np.inf),
    "finite or NaN": lambda value: abs(value) != np.inf,
}


@compiled
def _meets(value: Array, demand: str) -> Array:
    return jnp.all(_DEMANDS[demand](value))


def checked(value: Any, name: str, demand: str | None = "finite") -> Any:
    """`value` as an array, left on the host unless it is on a device already.

    `demand` is "finite", "positive", "zero or positive", "finite or NaN", or None for no check of the values.
    """
    # Lists are searched for tracers only once NumPy has refused them, since a search of a long list is slow.
    if not isinstance(value, jax.Array):
        try:
            value = as_numpy(value, name)
        except InputError:
            if not is_traced(value):
                raise
    if not isinstance(value, np.ndarray):
        require_double_precision()
        if not isinstance(value, jax.Array) or value.dtype != np.float64:
            value = jnp.asarray(value, np.float64)
    if demand is None:
        return value
    is_large = isinstance(value, jax.Array) and value.size >= _CHECKED_ON_DEVICE
    is_on_accelerator = is_large and is_eager() and not on_cpu()
    if not (is_on_accelerator and _meets(value, demand)):  # one that fails is copied after all, to name the element
        require(value, _DEMANDS[demand], name, demand)
    return value


def on_device(value: Any) -> Array:
    """A JAX array that no later change to the caller's NumPy array can reach. Nothing is compiled for it."""
    if isinstance(value, jax.Array):
        return value
    start_xla()
    with nullcontext() if is_eager() else jax.ensure_compile_time_eval():
        return jax.device_put(np.array(value))


def as_array(value: Any, name: str, demand: str | None = "finite") -> Array:
    """`checked`, as a JAX array that a module can keep."""
    return on_device(checked(value, name, demand))


def as_columns(value: Any, name: str, demand: str | None = "finite") -> Any:
    """`checked`, as a table with one row per point. A vector is one column."""
    value = checked(value, name, demand)
    if value.ndim not in (1, 2) or 0 in value.shape[1:]:
        raise InputError(f"{name} must have the shape (points,) or (points, columns), but has {value.shape}.")
    return value[:, None] if value.ndim == 1 else value


def one_each(value: Any, count: int, name: str, what: str) -> Any:
    """A vector of `count` values from one value or one per `what`."""
    if value.shape == (count,):
        return value
    if value.size != 1:
        raise InputError(f"{name} has the shape {value.shape}. Give one value, or one per {what} ({count}).")
    return array_module(value).broadcast_to(value.reshape(()), (count,))


def as_scalar(value: Any, name: str, demand: str = "positive") -> Array:
    """`as_array`, for one number."""
    value = checked(value, name, demand)
    if value.size != 1:
        raise InputError(f"{name} must be one number, but has the shape {value.shape}.")
    return on_device(value.reshape(()))


def as_flags(value: Any, count: int, name: str, what: str) -> tuple[bool, ...]:
    """`one_each`, for true or false."""
    flags = as_numpy(value, name)
    require(flags, lambda flag: (flag == 0) | (flag == 1), name, "true or false")
    return tuple(map(bool, one_each(flags, count, name, what)))


def as_deviations(std: Any, measured: np.ndarray, what: str, demand: str) -> np.ndarray:
    """A standard deviation for each cell of `measured` (rows, `what`), from one, one per column, or one per cell."""
    std = as_numpy(std, "std")
    if measured.shape[1] == 1 and std.shape == (len(measured),):  # a vector beside a single column
        std = std[:, None]
    if std.shape not in ((), measured.shape[1:], measured.shape):
        raise InputError(f"std has the shape {std.shape}. Give one value, one per {what}, or {measured.shape}.")
    std = np.where(np.isnan(measured), 1, std)
    require(std, _DEMANDS[demand], "std", f"{demand} wherever a value was measured")
    return std
