"""Batches spread over cores, devices and machines.

JAX sees a whole CPU as one device, and runs a loop of small steps on one core. So there a batch is cut into chunks of
one size, and each core calls the same compiled function on the next chunk that is left.

With several devices, a batch is cut into equal shares, one for each. `jax.shard_map` lets each device work through its
share without waiting for the others, which matters because columns take different numbers of steps.

With several processes (`jax.distributed.initialize`), each makes the same calls with the same arguments, and each
gets the whole result.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gprjax.core.blocks import even_block_rows
from gprjax.core.checks import is_traced
from gprjax.core.compiled import Flattened, compiled_steps, is_eager
from gprjax.core.compiler import start_xla
from gprjax.core.errors import InputError
from gprjax.core.threads import cores, side_by_side

AXIS = "batch"
# Members differ in cost. With several chunks for each core, the cores still finish at about the same time.
_CHUNKS_PER_CORE = 8
# A GPU takes about 5 µs to launch each operation, however small. In that time a CPU's core does it on so many numbers.
_FEWEST_ACCELERATED_VALUES = 20_000

Device = Any  # an entry of `jax.devices()`, whose class JAX does not offer for annotations


def mesh_of(devices: Sequence[Device] | None = None) -> Mesh:
    """One axis over the given devices, or over `default_devices`."""
    return Mesh(np.array(default_devices() if devices is None else devices), (AXIS,))


def default_devices() -> list[Device]:
    """The device that has been chosen for this block, if any, and otherwise those of all processes."""
    start_xla()
    chosen = jax.default_device.value
    if chosen is None or isinstance(chosen, str):
        return jax.devices(chosen)
    return [chosen]


@contextmanager
def on_suitable_device(values: float) -> Iterator[None]:
    """Compute on the CPU in this block if the job is small, and otherwise where JAX would. It also decorates.

    `values` is how many numbers one step of the job works on at once. The user's own `jax.default_device` wins, and so
    do a transformation that is running and a program of several processes.
    """
    start_xla()
    device = None
    if jax.default_backend() != "cpu" and values < _FEWEST_ACCELERATED_VALUES:
        is_free = jax.default_device.value is None and is_eager() and jax.process_count() == 1
        with suppress(RuntimeError):  # JAX_PLATFORMS may have left the CPU out
            device = jax.devices("cpu")[0] if is_free else None
    with nullcontext() if device is None else jax.default_device(device):
        yield


def split_rows(tree: Any, devices: Sequence[Device] | None = None) -> Any:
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
    devices: Sequence[Device] | None = None,
    block: int | None = None,
) -> Any:
    """`function(member, *shared)` for each member along the first axis of the pytree `batch`, on all devices.

    The batch need not divide evenly. Each device, or each core of a single CPU, works through its share on its own,
    `block` members at a time under `vmap` (by default all at once). It works under `jit` and `grad` too, where a
    single CPU has one share. Compiled code is kept per function object, so pass what changes between calls in `shared`
    rather than in a new closure. Arrays and floats there are traced.
    """
    count, mesh = _member_count(batch), mesh_of(devices)
    if block is not None:
        if not isinstance(block, int | np.integer) or block < 1:
            raise InputError(f"block must be a whole number of members, at least 1, but is {block!r}.")
        block = min(int(block), math.ceil(count / mesh.size))
    device = mesh.devices.flat[0]
    if mesh.size == 1 and device.platform == "cpu" and is_eager():
        with _computing_on(device):
            return _map_on_cores(function, batch, shared, count, block)

    # Copies of the last member fill every share up to whole blocks, since a shorter block would be compiled apart.
    spare = -count % (mesh.size * (block or 1))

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


def _computing_on(device: Device) -> AbstractContextManager:
    """A `with` block in which `device` is the default. If it is already, nothing changes, so nothing compiles again."""
    chosen = jax.default_device.value or jax.local_devices()[0]
    return nullcontext() if chosen == device else jax.default_device(device)


def _member_count(batch: Any) -> int:
    first_axes = {np.shape(leaf)[0] if np.ndim(leaf) else 0 for leaf in jax.tree.leaves(batch)}
    if len(first_axes) != 1 or 0 in first_axes:
        raise InputError("Every array of a batch needs the same first axis, of length 1 or more. Pass others after it.")
    return first_axes.pop()


def _map_on_cores(function: Callable[..., Any], batch: Any, shared: tuple, count: int, block: int | None) -> Any:
    """`batch_map` on one CPU. Chunks are cut and joined by NumPy, since JAX would compile that for each length."""
    share = math.ceil(count / cores())
    block = even_block_rows(share, block or share)
    size = block * math.ceil(share / (block * _CHUNKS_PER_CORE))
    batch, common = jax.tree.map(_plain, batch), Flattened.of((function, shared))

    def run(first: int) -> Any:
        # Copies of the last member fill the last chunk, since a shorter one would be compiled apart.
        members = np.minimum(np.arange(first, first + size), count - 1)
        return _map_chunk(jax.tree.map(lambda rows: rows[members], batch), common, block)

    def joined(*chunks: jax.Array) -> jax.Array:
        if _holds_keys(chunks[0]):
            return jnp.concatenate(chunks)[:count]
        return jax.device_put(np.concatenate(chunks)[:count])

    return jax.tree.map(joined, *side_by_side(run, range(0, count, size)))


def _holds_keys(rows: Any) -> bool:
    return isinstance(rows, jax.Array) and jnp.issubdtype(rows.dtype, jax.dtypes.prng_key)


def _plain(rows: Any) -> Any:
    """`rows` as a NumPy array, unless they are random keys, which NumPy cannot hold."""
    return rows if _holds_keys(rows) else np.asarray(rows)


@compiled_steps
def _map_chunk(members: Any, common: tuple[Callable[..., Any], tuple], block: int | None) -> Any:
    function, shared = common
    return _map_members(function, members, shared, block)


def _map_members(function: Callable[..., Any], members: Any, shared: tuple, block: int | None) -> Any:
    """The function's results for all `members`, `block` at a time."""

    def one(member: Any) -> Any:
        return function(member, *shared)

    count = _member_count(members)
    if count == 1:  # which is quicker to trace and to compile without a loop or `vmap`
        result = one(jax.tree.map(lambda rows: rows[0], members))
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], result)
    if block is None or block == count:
        return jax.vmap(one)(members)
    return jax.lax.map(one, members, batch_size=block if block > 1 else None)


@compiled_steps
def _map(function: Callable[..., Any], batch: Any, shared: tuple, mesh: Mesh, count: int, block: int | None) -> Any:
    """`batch_map` on a batch that divides evenly, of which the first `count` members are wanted."""

    # JAX 0.11 crashes on compiling a `shard_map` that is handed an empty array, such as an isotherm's table of no
    # conditions. So only arrays with elements are handed in, and each device makes the empty ones itself.
    def has_elements(leaf: Any) -> bool:
        return eqx.is_array(leaf) and leaf.size > 0

    batch_arrays, batch_empty = eqx.partition(batch, has_elements)
    common_arrays, common_rest = eqx.partition((function, shared), has_elements)

    def empty_share(rows: jax.Array) -> jax.Array:
        return jnp.zeros((len(rows) // mesh.size, *rows.shape[1:]), rows.dtype)

    def made_here(leaf: Any) -> Any:
        return jnp.zeros(leaf.shape, leaf.dtype) if eqx.is_array(leaf) else leaf

    split, whole = PartitionSpec(AXIS), PartitionSpec()

    @partial(jax.shard_map, mesh=mesh, in_specs=(split, whole), out_specs=split, check_vma=False)
    def on_each_device(share: Any, common: Any) -> Any:
        members = eqx.combine(share, jax.tree.map(empty_share, batch_empty))
        function, shared = eqx.combine(common, jax.tree.map(made_here, common_rest))
        return _map_members(function, members, shared, block)

    shares = on_each_device(batch_arrays, common_arrays)
    gathered = jax.lax.with_sharding_constraint(shares, NamedSharding(mesh, whole))
    return jax.tree.map(lambda rows: rows[:count], gathered)
