"""Checks on the shapes of the points at which an isotherm or a binding is evaluated."""

from typing import Any

import numpy as np

from gprjax.core.checks import array_module, checked
from gprjax.core.errors import InputError


def last_axis(value: Any, size: int, name: str, what: str) -> Any:
    """`value` with `size` entries along its last axis. Where that is 1, numbers and vectors may leave the axis out."""
    value = checked(value, name)
    if size == 1 and value.ndim < 2 and value.shape != (1,):
        return value[..., None]
    if value.shape[-1:] != (size,):
        raise InputError(
            f"{name} has the shape {value.shape}, but its last axis must hold one value per {what} ({size})."
        )
    return value


def broadcast_rows(**tables: Any) -> list[Any]:
    """The tables with their leading axes broadcast together."""
    if len({table.shape[:-1] for table in tables.values()}) == 1:
        return list(tables.values())
    try:
        leading = np.broadcast_shapes(*(table.shape[:-1] for table in tables.values()))
    except ValueError:
        shapes = " and ".join(f"{name} {table.shape}" for name, table in tables.items())
        raise InputError(f"The shapes of {shapes} differ before the last axis. Give both the same points.") from None
    return [
        table if table.shape[:-1] == leading else array_module(table).broadcast_to(table, leading + table.shape[-1:])
        for table in tables.values()
    ]
