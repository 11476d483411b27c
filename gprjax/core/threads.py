"""Independent jobs side by side, on all of a CPU's cores.

JAX lets go of Python's lock while it compiles or runs a program, so plain threads are enough, and no setting of JAX
has to change. Tracing does hold the lock: one thread traces while the others compile or run.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import Any, TypeVar

import jax

from gprjax.core.compiled import is_eager
from gprjax.core.compiler import start_xla

Item = TypeVar("Item")
Result = TypeVar("Result")

# What a user may have set in a `with` block. Such a setting holds for one thread, so it is handed to the others.
_SETTINGS = (
    jax.enable_x64,
    jax.default_device,
    jax.default_matmul_precision,
    jax.numpy_dtype_promotion,
    jax.numpy_rank_promotion,
    jax.debug_nans,
    jax.log_compiles,
)


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def side_by_side(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]`, with each item taken by the next free core.

    For jobs that differ, pass `operator.call` and functions without arguments. Put the longest first. Threads that need
    the same program wait for one compilation. Calls may be nested, and then share the cores.

    Once an item raises, no further one is started, and the error of the earliest item is raised. Under `jit`, `vmap`
    or `grad`, the items are taken in turn.
    """
    waiting = deque(enumerate(items))
    if len(waiting) < 2 or not is_eager() or jax.config.values["jax_disable_jit"]:
        return [function(item) for _, item in waiting]
    start_xla()
    results: list[Any] = [None] * len(waiting)
    errors: dict[int, Exception] = {}

    def work() -> None:
        while not errors:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[index] = _finished(function(item))
            except Exception as error:
                errors[index] = error

    pool, spare_cores = _helpers()
    values = [setting.value for setting in _SETTINGS]

    def help_out() -> None:
        with ExitStack() as stack:
            stack.callback(spare_cores.release)
            for setting, value in zip(_SETTINGS, values, strict=True):
                if setting.value != value:
                    stack.enter_context(setting(value))
            work()

    helpers = []
    try:
        while len(helpers) < len(results) - 1 and spare_cores.acquire(blocking=False):
            helpers.append(pool.submit(help_out))
        work()
        for helper in helpers:
            helper.result()
    finally:
        waiting.clear()  # after Ctrl-C, the helpers end with the item that they have
    if errors:
        raise errors[min(errors)]
    return results


def _finished(result: Result) -> Result:
    """JAX returns before a program has run. Waiting for it keeps a thread from claiming more than its core can do."""
    for leaf in jax.tree.leaves(result):
        if isinstance(leaf, jax.Array):
            leaf.block_until_ready()
    return result


@cache
def _helpers() -> tuple[ThreadPoolExecutor, threading.Semaphore]:
    """Threads for the cores beyond the caller's own, and a count of those that are free."""
    count = cores() - 1
    return ThreadPoolExecutor(max(count, 1), "gprjax"), threading.Semaphore(count)
