"""Calling a model on a table of points, at little cost per call and without compiling for each length."""

import math
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.compiled import Packed, is_eager
from gprjax.core.solved import essentials, settle

_MOST_PADDED = 2**15  # points; copying more would add a third to each call of a cheap model
_READY: dict[int, tuple[list, Packed, Any]] = {}


def at_points(function: Callable[..., Any], model: Any, tables: Sequence[Any], *options: Any) -> Any:
    """`function(model, *tables, *options)`, for a `compiled` function that treats the tables' rows independently.

    The tables are (..., columns), with the same leading axes, and each result begins with those. `function` may get
    them as (points, columns), lengthened to a size that other calls share.
    """
    if not is_eager():
        return function(essentials(settle(model)), *tables, *options)
    leading, on_cpu = tables[0].shape[:-1], jax.default_backend() == "cpu"
    count = math.prod(leading)
    on_host = on_cpu or all(isinstance(table, np.ndarray) for table in tables)
    if count < 2 or leading == (padded_size(count),) or count > _MOST_PADDED or not on_host:
        return function(_ready(model), *tables, *options)
    padded = [pad_rows(np.asarray(table).reshape(count, -1), padded_size(count)) for table in tables]

    def cut(result: Any) -> Any:
        # JAX would compile the slice for each length. On a CPU, NumPy takes it without a copy.
        rows = (np.asarray(result) if on_cpu else result)[:count]
        return rows.reshape(leading + rows.shape[1:])

    return jax.device_put(jax.tree.map(cut, function(_ready(model), *padded, *options)))


def _ready(model: Any) -> Any:
    """The model, settled and packed. That is kept while it lives, unless a leaf is replaced or could change."""
    leaves, key = jax.tree.leaves(model), id(model)
    known = _READY.get(key)
    if known and len(known[0]) == len(leaves) and all(map(operator.is_, known[0], leaves)):
        return known[1]
    packed = Packed.of(essentials(settle(model)))
    if not any(isinstance(leaf, np.ndarray) for leaf in leaves):
        _READY[key] = leaves, packed, weakref.ref(model, lambda _, ready=_READY: ready.pop(key, None))
    return packed
