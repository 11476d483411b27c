"""Models that solve once and never go stale.

A GP's predictions need a factorisation, which costs far more than they do. So a `Solved` module keeps its solution
beside the arrays that define it. That raises a danger: JAX takes modules apart and puts them together again, and what
comes back from `jit` cannot be told from what comes back from `eqx.tree_at` or an optimiser, with other values in it.

`Solved.solution` therefore has three cases:

1. The module is as its constructor left it, or has been through `settle`. The kept solution is used.
2. It has been put together again. The kept solution is used if a checksum of all the arrays still holds, and otherwise
   the module solves anew. The check is part of the compiled program, because under `jit` the values are not yet known.
3. It is being differentiated. The derivative goes through a new solve.

So every defining leaf acts as it does in the constructor, and the leaves under `kept` have no effect and no gradient.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from gprjax.core.checks import array_module, is_traced, on_device
from gprjax.core.compiled import compiled
from gprjax.core.fields import fixed

Tree = TypeVar("Tree")


@partial(jax.tree_util.register_dataclass, data_fields=["values", "checksum"], meta_fields=[], drop_fields=["is_new"])
@dataclass(frozen=True)
class Kept:
    """A solve's result, and what tells whether it still belongs to the module that holds it."""

    values: Any
    checksum: Float[Array, ""] | None  # None after `settle`, which has done the check
    is_new: bool = False  # JAX drops this field when it takes the module apart, so it comes back as False


class Solved(eqx.Module):
    """Subclasses define `solve`, end `__init__` with `self.keep()`, and read `self.solution`.

    `records` names the fields that only describe the module. Neither a solve nor an evaluation may read them.
    """

    records: ClassVar[tuple[str, ...]] = ("labels",)

    kept: Kept | None = fixed(repr=False, kw_only=True)

    @abstractmethod
    def solve(self) -> Any:
        """A pytree of arrays, as a pure function of the other fields."""

    def keep(self) -> None:
        """Solve, as the last step of building a module."""
        object.__setattr__(self, "kept", None)
        module = without_records(self)
        standard = module if is_traced(module) else module.in_standard_form()
        if standard is module:
            values, checksum = _solve_with_checksum(module)
        else:
            values = _solve(standard)
            checksum = on_device(_checksum((module, values)))
        object.__setattr__(self, "kept", Kept(values, checksum, is_new=True))

    def in_standard_form(self) -> Self:
        """A module with the same solution, in a form that others share, so that they share compiled code too."""
        return self

    @property
    def solution(self) -> Any:
        """The result of `solve` for the leaves as they are now."""
        if self.kept is None:
            return self.solve()
        if self.kept.is_new or self.kept.checksum is None:
            return self.kept.values
        return _checked_solution(without_records(self._with(None)), self.kept)

    @property
    def batch_axes(self) -> int:
        """The leading axes that `vmap` has put on every leaf, as it does for a batch of draws."""
        return 0 if self.kept is None or self.kept.checksum is None else self.kept.checksum.ndim

    def _with(self, kept: Kept | None, **changes: Any) -> Self:
        """A copy with another `kept` and the given fields changed. The constructor does not run."""
        copy = object.__new__(type(self))
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        vars(copy).update(own, kept=kept, **changes)
        return copy


def settle(tree: Tree) -> Tree:
    """Check every solve in `tree` now, so that a loop need not. The result is for evaluating, not for editing."""
    return _map_solved(lambda module: module._with(Kept(module.solution, None)), tree)


def without_records(tree: Tree) -> Tree:
    """`tree` without its solved modules' records, so that models of other names and tables share compiled code."""
    return _map_solved(lambda module: module._with(module.kept, **dict.fromkeys(module.records)), tree)


def resolve(tree: Tree) -> Tree:
    """`tree` with every solve done anew, after its leaves were changed."""

    def renew(module: Solved) -> Solved:
        module = module._with(None)
        module.keep()
        return module

    return _map_solved(renew, tree)


def _map_solved(function: Callable[[Solved], Solved], tree: Tree) -> Tree:
    def visit(node: Any) -> Any:
        return function(node) if isinstance(node, Solved) else node

    return jax.tree.map(visit, tree, is_leaf=lambda node: isinstance(node, Solved))


@compiled
def _solve_with_checksum(module: Solved) -> tuple[Any, Float[Array, ""]]:
    values = module.solve()
    return values, _checksum(lax.stop_gradient((module, values)))


@jax.custom_jvp
@compiled
def _checked_solution(module: Solved, kept: Kept) -> Any:
    """The kept values if they belong to `module`, and otherwise a new solve."""
    shapes_now = jax.tree.map(jnp.shape, jax.eval_shape(type(module).solve, module))
    if jax.tree.map(jnp.shape, kept.values) != shapes_now:
        return module.solve()
    is_unchanged = _checksum((module, kept.values)) == kept.checksum
    return lax.cond(is_unchanged, lambda: kept.values, lambda: module.solve())


@_checked_solution.defjvp
def _differentiate_a_new_solve(primals: tuple[Solved, Kept], tangents: tuple[Solved, Kept]) -> tuple[Any, Any]:
    return jax.jvp(_solve, primals[:1], tangents[:1])


@compiled
def _solve(module: Solved) -> Any:
    return module.solve()


# The constants of SplitMix64 (Steele, Lea and Flood, 2014), whose mixing spreads a change of one bit over a whole word.
_POSITION_STEP = np.uint64(0x9E3779B97F4A7C15)
_MIX_BITS = np.uint64(0xBF58476D1CE4E5B9)
_MIX_LEAVES = np.uint64(0x94D049BB133111EB)


def _checksum(tree: Any) -> Float[Array, ""]:
    """A number that changes when any element of any leaf changes or moves.

    It is computed in integers, whose sum does not depend on the order of adding, so every program agrees on it.
    """
    xp = array_module(tree)
    total = xp.zeros(1, np.uint64)  # not a scalar, whose overflow NumPy would warn of
    for leaf in jax.tree.leaves(tree):
        bits = xp.asarray(leaf).astype(np.float64).ravel().view(np.uint64)
        bits = bits + xp.arange(bits.size, dtype=np.uint64) * _POSITION_STEP
        bits = (bits ^ (bits >> 31)) * _MIX_BITS
        total = total * _MIX_LEAVES + (bits ^ (bits >> 29)).sum()
    # `jax.grad` accepts a whole module only if all its leaves are floats. A float holds the top 52 bits exactly.
    return (total[0] >> 12).astype(np.float64)
