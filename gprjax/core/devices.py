"""Batches spread over devices and machines, with `jax.sharding`.

With several processes (`jax.distributed.initialize`), each makes the same calls with the same arguments, and each
gets the whole result.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gprjax.core.checks import is_traced
from gprjax.core.compiled import compiled
from gprjax.core.errors import InputError

AXIS = "batch"


def mesh_of(devices: Sequence[Any] | None = None) -> Mesh:
    """One axis over the given devices, or over those of all processes."""
    return Mesh(np.array(jax.devices() if devices is None else devices), (AXIS,))


def split_rows(tree: Any, devices: Sequence[Any] | None = None) -> Any:
    """Host arrays as global arrays split along their first axis, whose length the number of devices must divide."""
    sharding = NamedSharding(mesh_of(devices), PartitionSpec(AXIS))
    return jax.tree.map(lambda rows: jax.make_array_from_callback(rows.shape, sharding, rows.__getitem__), tree)


def to_host(tree: Any) -> Any:
    """Arrays that every device holds whole, as NumPy arrays."""
    return jax.tree.map(lambda array: np.asarray(array.addressable_data(0)), tree)


def batch_map(
    function: Callable[..., Any],
    batch: Any,
    *shared: Any,
    devices: Sequence[Any] | None = None,
    block: int | None = None,
) -> Any:
    """`function(member, *shared)` for each member along the first axis of the pytree `batch`, on all devices.

    The batch need not divide evenly. Each device works through its share on its own, `block` members at a time under
    `vmap` (by default all at once). It works under `jit` and `grad`. Compiled code is kept per function object, so
    pass what changes between calls in `shared` rather than in a new closure. Arrays and floats there are traced.
    """
    lengths = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(batch)}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise InputError("Every array of a batch needs the same first axis, of length 1 or more. Pass others after it.")
    if block is not None and not (isinstance(block, int | np.integer) and block > 0):
        raise InputError(f"block must be a whole number of members, at least 1, but is {block!r}.")
    ((count,),), mesh = lengths, mesh_of(devices)
    block = block and min(int(block), -(-count // mesh.size))
    spare = -count % (mesh.size * (block or 1))  # a shorter last block would be compiled apart

    def padded(rows: Any) -> Any:
        return rows[np.minimum(np.arange(count + spare), count - 1)]

    if mesh.size == 1 or is_traced(batch, shared):
        batch = jax.tree.map(padded, batch) if spare else batch
    else:
        # Each device receives its share alone. Arrays tied to one device could not join a computation on many.
        batch = split_rows(jax.tree.map(lambda rows: padded(np.asarray(rows)), batch), devices)
        shared = jax.tree.map(lambda leaf: np.asarray(leaf) if eqx.is_array(leaf) else leaf, shared)
    result = _map(function, batch, shared, mesh, count, block)
    return result if jax.process_count() == 1 or is_traced(result) else to_host(result)


@compiled
def _map(function: Callable[..., Any], batch: Any, shared: tuple, mesh: Mesh, count: int, block: int | None) -> Any:
    # JAX 0.11 crashes on compiling a `shard_map` that is handed an empty array, such as an isotherm's table of no
    # conditions. So only arrays with elements are handed in, and each device makes the empty ones itself.
    arrays, others = eqx.partition((batch, (function, shared)), lambda leaf: eqx.is_array(leaf) and leaf.size > 0)
    share_length = len(jax.tree.leaves(batch)[0]) // mesh.size

    @partial(
        jax.shard_map,
        mesh=mesh,
        in_specs=(PartitionSpec(AXIS), PartitionSpec()),
        out_specs=PartitionSpec(AXIS),
        check_vma=False,
    )
    def share(members: Any, common: Any) -> Any:
        empty_members = jax.tree.map(lambda rows: np.zeros((share_length, *rows.shape[1:]), rows.dtype), others[0])
        rest = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype) if eqx.is_array(leaf) else leaf, others[1])
        members = eqx.combine(members, empty_members)
        function, shared = eqx.combine(common, rest)

        def one(member: Any) -> Any:
            return function(member, *shared)

        if block is None:
            return jax.vmap(one)(members)
        return jax.lax.map(one, members, batch_size=block if block > 1 else None)

    whole = jax.lax.with_sharding_constraint(share(*arrays), NamedSharding(mesh, PartitionSpec()))
    return jax.tree.map(lambda rows: rows[:count], whole)
