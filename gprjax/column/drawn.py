"""Carrying posterior draws from one process to another.

Draws of a fitted process, as from `Estimate.draws`, have a leading axis on every leaf. Only some of their parts differ
from draw to draw: those that were estimated. These can be taken out, and put into a process with another feed or
another size of column.
"""

from typing import cast

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from gprjax.column.model.process import Process
from gprjax.core.errors import InputError

DrawnValues = dict[str, PyTree]  # by path, such as "column.porosity"; a binding is one value


def drawn_values(draws: Process) -> DrawnValues:
    """The parts of a process that differ between its `draws`, each with the leading axis. This runs eagerly."""
    if not isinstance(draws, Process) or np.ndim(draws.times) != 2:
        raise InputError("Draws of a process have a leading axis on every leaf. Make them with estimate.draws.")
    varying = {}
    for keys, leaf in jax.tree.leaves_with_path(draws):
        table = np.asarray(leaf)
        if not np.array_equal(table, np.broadcast_to(table[:1], table.shape), equal_nan=True):
            before, binding, _ = jax.tree_util.keystr(keys, simple=True, separator=".").partition(".binding")
            varying[before + binding] = part_at(draws, before + binding)
    return varying


def with_drawn(process: Process, values: DrawnValues) -> Process:
    """The process with one draw's `values` in place of its own. It is pure, so `vmap` can run it over all draws."""
    for path, value in values.items():
        try:
            process = eqx.tree_at(lambda whole, path=path: part_at(whole, path), process, value, is_leaf=_is_none)
        except (AttributeError, IndexError):
            raise InputError(f'"{path}" was estimated, but this process has none. Give it the same units.') from None
    return process.replace(times=process.times, movable_times=process.movable_times)  # which checks that the parts fit


def part_at(process: Process, path: str) -> PyTree:
    """The part of a process at one of the paths of `DrawnValues`."""
    node: PyTree = process
    for name in path.split("."):
        node = cast(tuple, node)[int(name)] if name.isdigit() else getattr(node, name)
    return node


def _is_none(node: PyTree) -> bool:
    return node is None
