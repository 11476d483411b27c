"""How every function in gprjax is compiled.

`jax.jit` traces every leaf of its arguments, but ours also hold things that cannot be traced: flags, counts, names and
users' functions. `compiled` traces the arrays and floats, and compiles anew when anything else changes. It is the one
place that hands XLA its options and that uses the cache on disk.

`eqx.filter_jit` does not serve here. It compiles again for each new float, and it flattens a model anew at each call,
which takes longer than a small prediction does.
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any, TypeVar

import jax
import numpy as np
from jax.core import eval_context
from jax.extend.core import get_opaque_trace_state

from gprjax.core.compiler import compiler_options, start_xla
from gprjax.core.progress import compiling
from gprjax.core.traces import call_through_cache

Result = TypeVar("Result")

NUMBERS = (np.ndarray, float, np.generic, jax.Array)

with eval_context():
    _OUTERMOST = get_opaque_trace_state()


class _NewPrograms(threading.local):
    """Holds a thread's notice that it is compiling."""

    def __init__(self) -> None:
        self.stack = ExitStack()


_new_programs = _NewPrograms()
_building = threading.Lock()


def is_eager() -> bool:
    """Whether no `jit`, `vmap` or `grad` is running."""
    return get_opaque_trace_state() == _OUTERMOST


@jax.tree_util.register_pytree_node_class
@dataclass
class Flattened:
    """Any pytree as one that `jax.jit` accepts: its numbers are the leaves, and all the rest is static.

    A `compiled` function receives the original tree, so a model that is called often need be flattened only once.
    """

    numbers: list[Any]  # one entry for each leaf, with None in the place of a constant
    form: tuple[Any, tuple[Any, ...]]  # the tree's structure, and its leaves with None in the place of a number

    @classmethod
    def of(cls, tree: Any) -> "Flattened":
        leaves, structure = jax.tree.flatten(tree)
        numbers = [leaf if isinstance(leaf, NUMBERS) else None for leaf in leaves]
        constants = tuple(None if isinstance(leaf, NUMBERS) else leaf for leaf in leaves)
        return cls(numbers, (structure, constants))

    def restore(self) -> Any:
        structure, constants = self.form
        pairs = zip(self.numbers, constants, strict=True)
        return structure.unflatten([number if constant is None else constant for number, constant in pairs])

    def tree_flatten(self) -> tuple[list[Any], Any]:
        return self.numbers, self.form

    @classmethod
    def tree_unflatten(cls, form: Any, numbers: Any) -> "Flattened":
        return cls(list(numbers), form)


def compiled(function: Callable[..., Result], small_steps: bool = False) -> Callable[..., Result]:
    """`jax.jit` over the arrays and floats in positional arguments. Any other leaf counts as a shape does.

    `small_steps` suits the compiler's options to a long loop of small steps, as in a column.
    """
    # Logs and the cache's files then show the function's own name.
    named = wraps(function, assigned=("__module__", "__name__", "__qualname__"), updated=())

    @jax.jit
    @named
    def nested(*arguments: Any) -> Result:
        return function(*(each.restore() if isinstance(each, Flattened) else each for each in arguments))

    @cache
    def outermost() -> Callable[..., Result]:
        """JAX allows compiler options only on a call that is not inside another transformation."""

        @named
        def program(*arguments: Any) -> Result:
            # This line runs only while JAX traces. Compiling follows, until the call below returns.
            _new_programs.stack.enter_context(compiling())
            return call_through_cache(nested, arguments)

        return jax.jit(program, compiler_options=compiler_options(small_steps))

    @wraps(function)
    def call(*arguments: Any) -> Result:
        start_xla()
        accepted = [each if isinstance(each, (Flattened, *NUMBERS)) else Flattened.of(each) for each in arguments]
        if not is_eager():
            return nested(*accepted)
        with _building:  # threads that share one jitted function also share its compilations
            jitted = outermost()
        with _new_programs.stack:
            return jitted(*accepted)

    return call


def compiled_steps(function: Callable[..., Result]) -> Callable[..., Result]:
    """`compiled`, as a decorator for a function that runs a column."""
    return compiled(function, small_steps=True)
