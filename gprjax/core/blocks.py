"""Row counts that suit the machine: blocks for long tables, and padded lengths for short ones.

A GP that is evaluated on a million points at once would build intermediate arrays that outgrow the processor's cache,
or the memory. `map_reduce` works through such a table one block of rows at a time, and `map_blocks` and `over_rows`
are its forms for functions that sum nothing.

A short table has another trouble: JAX compiles for each new length. `padded_size` rounds lengths up to a few.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PyTree

from gprjax.core.compiler import on_cpu

# Intermediate values per block: what stays in a CPU's cache, and what fills a GPU without exhausting it.
_CPU_ENTRIES = 2**17
_ACCELERATOR_ENTRIES = 2**27
# Beyond this, padded copies of the rows and the result cost too much memory. Below it they keep gradients cheap.
_COPIED_ENTRIES = 2**23
# Up to this many rows, a loop over blocks costs more to compile and to run than it saves.
UNBLOCKED_ROWS = 4096


def block_rows(entries_per_row: int, at_least: int = 64) -> int:
    """Rows per block, as a power of two or `at_least`, when each row needs `entries_per_row` intermediate values."""
    entries = _CPU_ENTRIES if on_cpu() else _ACCELERATOR_ENTRIES
    rows_that_fit = max(1, entries // max(1, entries_per_row))
    return max(at_least, 2 ** int(np.log2(rows_that_fit)))


def even_block_rows(count: int, at_most: int) -> int:
    """The shortest block that covers `count` rows in as few blocks as `at_most` would, and so wastes the least."""
    blocks = _divide_up(count, at_most)
    return _divide_up(count, blocks)


def map_reduce(
    function: Callable[[Array, PyTree], tuple[PyTree, PyTree]], rows: Array, weights: PyTree, size: int
) -> tuple[PyTree, PyTree]:
    """`function(rows, weights)`, with memory for `size` rows at a time, in its gradient too.

    The function returns a sum over its rows, and a result with one entry for each row. Either may be None.

    The last block is filled up with copies of the last row, so that the function sees only valid points, and with
    weights of zero. A row of zero weight must therefore add nothing to the sum. `weights` is any pytree of arrays with
    an entry for each row, or None if there is no sum.
    """
    count = len(rows)
    blocks = _cut(rows, size, "edge"), jax.tree.map(lambda weight: _cut(weight, size, "constant"), weights)
    # The gradient computes each block again, since keeping their intermediate values would undo the saving.
    on_block = jax.checkpoint(function, prevent_cse=False)

    def add(total: PyTree, block: tuple[Array, PyTree]) -> tuple[PyTree, PyTree]:
        part, per_row = on_block(*block)
        return jax.tree.map(jnp.add, total, part), per_row

    zero = None
    if weights is not None:
        first_block = jax.tree.map(lambda leaf: leaf[0], blocks)
        zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(on_block, *first_block)[0])
    total, per_row = lax.scan(add, zero, blocks)
    return total, jax.tree.map(lambda leaf: join_blocks(leaf)[:count], per_row)


def map_blocks(function: Callable[[Array], Any], rows: Array, size: int) -> Any:
    """`function(rows)` for a function that treats rows independently, with memory for `size` rows at a time."""
    if len(rows) <= size:
        return function(rows)
    if rows.size > _COPIED_ENTRIES:
        return _map_in_place(function, rows, size)
    return map_reduce(lambda block, _: (None, function(block)), rows, None, size)[1]


def over_rows(
    function: Callable[[Array], Any], x: Float[Array, "... columns"], row_cost: int, at_least: int = 256
) -> Any:
    """Apply a function of a table along the last axis of `x`, in blocks if there are many rows.

    `row_cost` is the number of intermediate values that one row needs, and `at_least` the shortest block.
    """
    rows = x.reshape(-1, x.shape[-1])
    size = UNBLOCKED_ROWS if len(rows) <= UNBLOCKED_ROWS else block_rows(row_cost, at_least)
    result = map_blocks(function, rows, size)
    return jax.tree.map(lambda table: table.reshape(*x.shape[:-1], *table.shape[1:]), result)


def join_blocks(blocks: Float[Array, "blocks size ..."]) -> Float[Array, "blocks*size ..."]:
    """Blocks of rows as one table."""
    return blocks.reshape(blocks.shape[0] * blocks.shape[1], *blocks.shape[2:])


def _cut(table: Array, size: int, padding: str) -> Float[Array, "blocks size ..."]:
    spare = -len(table) % size
    padded = jnp.pad(table, [(0, spare)] + [(0, 0)] * (table.ndim - 1), mode=padding)
    return padded.reshape(len(padded) // size, size, *table.shape[1:])


def _map_in_place(function: Callable[[Array], Any], rows: Array, size: int) -> Any:
    """`map_blocks` without a padded copy: each block is read from `rows` and written straight into the result."""

    def fill(block: Array, result: Any) -> Any:
        # JAX moves a slice so that it fits, so the last block overlaps the one before it.
        start = block * size
        part = function(lax.dynamic_slice_in_dim(rows, start, size))
        return jax.tree.map(lambda whole, new: lax.dynamic_update_slice_in_dim(whole, new, start, 0), result, part)

    shapes = jax.eval_shape(function, rows[:size])
    empty = jax.tree.map(lambda part: jnp.zeros((len(rows), *part.shape[1:]), part.dtype), shapes)
    return lax.fori_loop(0, _divide_up(len(rows), size), jax.checkpoint(fill, prevent_cse=False), empty)


def padded_size(count: int) -> int:
    """The next of a few table lengths (16, 24, 32, 48, 64, ...), so that similar tables share compiled code.

    Padding a long table costs more, and a fit's work grows faster than its length. So there are more lengths to choose
    from as tables grow.
    """
    lengths_per_doubling = 2 if count < 128 else 8 if count < 1024 else 32
    power_of_two_below = 2 ** count.bit_length() // 2
    step = max(8, power_of_two_below // lengths_per_doubling)
    return max(16, _divide_up(count, step) * step)


def pad_rows(table: np.ndarray, size: int, fill: float | None = None) -> np.ndarray:
    """`table` lengthened to `size` rows, with `fill` or else with copies of its last row."""
    padded = np.empty((size, *table.shape[1:]), table.dtype)
    padded[: len(table)] = table
    padded[len(table) :] = table[-1:] if fill is None else fill
    return padded


def on_padded_rows(function: Callable[..., Any], *tables: np.ndarray) -> Any:
    """`function(*tables)` for a function that treats rows independently, run on a length that other tables share.

    The results are NumPy arrays, on any device, since JAX would compile a slice for each length.
    """
    count = len(tables[0])
    results = function(*(pad_rows(table, padded_size(count)) for table in tables))
    return jax.tree.map(lambda result: np.asarray(result)[:count], results)


def _divide_up(count: int, size: int) -> int:
    return (count + size - 1) // size
