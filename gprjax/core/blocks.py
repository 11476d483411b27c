"""Row counts that suit the machine: blocks for large batches, and padded sizes for small tables."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

# Intermediate values per block: what stays in a CPU's cache, and what fills a GPU without exhausting it.
_CPU_ENTRIES = 2**17
_ACCELERATOR_ENTRIES = 2**27
# Beyond this, padded copies of the rows and the result cost too much memory. Below it they keep gradients cheap.
_COPIED_ENTRIES = 2**23


def block_rows(entries_per_row: int, at_least: int = 64) -> int:
    """Rows per block when each row needs `entries_per_row` intermediate values."""
    entries = _CPU_ENTRIES if jax.default_backend() == "cpu" else _ACCELERATOR_ENTRIES
    return max(at_least, 2 ** int(np.log2(max(1, entries // max(1, entries_per_row)))))


def map_blocks(function: Callable[[Array], Any], rows: Array, size: int) -> Any:
    """`function(rows)` for a function that treats rows independently, with memory for `size` rows at a time."""
    count = len(rows)
    if count <= size:
        return function(rows)
    if rows.size > _COPIED_ENTRIES:
        return _map_in_place(function, rows, size)
    padded = jnp.pad(rows, [(0, -count % size)] + [(0, 0)] * (rows.ndim - 1), mode="edge")
    blocks = jax.lax.map(jax.checkpoint(function, prevent_cse=False), padded.reshape(-1, size, *rows.shape[1:]))
    return jax.tree.map(lambda block: block.reshape(-1, *block.shape[2:])[:count], blocks)


def _map_in_place(function: Callable[[Array], Any], rows: Array, size: int) -> Any:
    def fill(block: Array, result: Any) -> Any:
        # Slices are moved to fit, so the last block overlaps the one before it.
        part = function(jax.lax.dynamic_slice_in_dim(rows, block * size, size))
        return jax.tree.map(
            lambda whole, new: jax.lax.dynamic_update_slice_in_dim(whole, new, block * size, 0), result, part
        )

    shapes = jax.eval_shape(function, rows[:size])
    empty = jax.tree.map(lambda part: jnp.zeros((len(rows), *part.shape[1:]), part.dtype), shapes)
    return jax.lax.fori_loop(0, -(-len(rows) // size), jax.checkpoint(fill, prevent_cse=False), empty)


def padded_size(count: int) -> int:
    """The next of a few table lengths (16, 24, 32, 48, 64, ...), so that similar tables share compiled code."""
    step = max(8, 2 ** (count.bit_length() - (2 if count < 128 else 4 if count < 1024 else 6)))
    return max(16, -(-count // step) * step)


def pad_rows(table: np.ndarray, size: int, fill: float | None = None) -> np.ndarray:
    """`table` lengthened to `size` rows, with `fill` or else with copies of its last row."""
    padded = np.empty((size, *table.shape[1:]), table.dtype)
    padded[: len(table)], padded[len(table) :] = table, table[-1:] if fill is None else fill
    return padded
