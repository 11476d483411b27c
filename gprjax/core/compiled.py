"""How every function in gprjax is compiled."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar

import jax
import numpy as np
from jax.core import eval_context
from jax.extend.core import get_opaque_trace_state

from gprjax.core.settings import COMPILER_OPTIONS

Result = TypeVar("Result")

_NUMBERS = (np.ndarray, float, np.generic, jax.Array)

with eval_context():
    _OUTERMOST = get_opaque_trace_state()


def is_eager() -> bool:
    """Whether no `jit`, `vmap` or `grad` is running."""
    return get_opaque_trace_state() == _OUTERMOST


class _Layout:
    """A pytree's structure, with its leaves that are not numbers. Equal layouts are one object, and compare quickly."""

    def __init__(self, structure: Any, constants: tuple) -> None:
        self.structure, self.constants = structure, constants

    def __repr__(self) -> str:
        return f"{self.structure!r} of {self.constants!r}"


_layout = lru_cache(maxsize=4096)(_Layout)


class Packed:
    """A pytree as a flat list of its numbers. `compiled` functions unpack it, so a model need only be packed once."""

    def __init__(self, layout: _Layout, numbers: Any) -> None:
        self.layout, self.numbers = layout, numbers

    @classmethod
    def of(cls, tree: Any) -> "Packed":
        leaves, structure = jax.tree.flatten(tree)
        constants = tuple(None if isinstance(leaf, _NUMBERS) else leaf for leaf in leaves)
        numbers = [leaf for leaf, constant in zip(leaves, constants, strict=True) if constant is None]
        return cls(_layout(structure, constants), numbers)

    def unpack(self) -> Any:
        numbers = iter(self.numbers)
        leaves = [next(numbers) if constant is None else constant for constant in self.layout.constants]
        return jax.tree.unflatten(self.layout.structure, leaves)


jax.tree_util.register_pytree_node(Packed, lambda packed: (packed.numbers, packed.layout), Packed)

# What runs outermost calls instead of their `jit`, given that and the arguments. The commands keep traces this way.
runner: Callable[[Any, list[Any]], Any] | None = None


def compiled(function: Callable[..., Result]) -> Callable[..., Result]:
    """`jax.jit` over the arrays and floats in positional arguments. Any other leaf counts as a shape does."""

    @wraps(function, assigned=("__module__", "__name__", "__qualname__"), updated=())
    def unpacked(*arguments: Any) -> Any:
        return function(*(each.unpack() if isinstance(each, Packed) else each for each in arguments))

    # The options serve where JAX was in use before gprjax set its flags. Only an outermost call may have them.
    inner, outer = jax.jit(unpacked), jax.jit(unpacked, compiler_options=COMPILER_OPTIONS)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        packed = [each if isinstance(each, (Packed, *_NUMBERS)) else Packed.of(each) for each in arguments]
        if not is_eager():
            return inner(*packed)
        return outer(*packed) if runner is None else runner(outer, packed)

    return call
