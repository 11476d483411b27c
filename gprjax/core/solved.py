"""Modules that solve once and never go stale.

A `Solved` module keeps the result of its linear algebra beside the arrays that define it, with a checksum over both.
A module that has been taken apart and put together again (by `jit`, `grad`, `eqx.tree_at`, an optimiser) uses what it
kept only while the checksum holds, and derivatives always go through a new solve. So every defining leaf acts as it
does in the constructor, and the leaves under `kept` have no effect and a zero gradient.
"""

from abc import abstractmethod
from typing import Any, ClassVar, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from gprjax.core.compiled import compiled
from gprjax.core.fields import fixed

Tree = TypeVar("Tree")


class Kept(eqx.Module):
    """A solve's result. Without a checksum it is taken on trust: see `settle`."""

    values: Any
    checksum: Float[Array, ""] | None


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
        object.__setattr__(self, "kept", _solve_and_seal(essentials(self)))
        # Not a field, so that it does not survive being flattened.
        object.__setattr__(self, "_untouched", True)

    @property
    def solution(self) -> Any:
        """The result of `solve` for the leaves as they are now."""
        if self.kept is None:
            return self.solve()
        if self.kept.checksum is None or "_untouched" in vars(self):
            return self.kept.values
        return _current(essentials(self._with(None)), self.kept)

    def _with(self, kept: Kept | None, **fields: Any) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), kept=kept, **fields)
        vars(copy).pop("_untouched", None)
        return copy


def _checksum(tree: Any) -> Float[Array, ""]:
    total = jnp.uint64(0)
    for leaf in jax.tree.leaves(tree):
        bits = lax.bitcast_convert_type(jnp.ravel(leaf).astype(jnp.float64), jnp.uint64)
        bits = bits + lax.iota(jnp.uint64, bits.size) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> 31)) * np.uint64(0xBF58476D1CE4E5B9)
        total = total * np.uint64(0x94D049BB133111EB) + jnp.sum(bits ^ (bits >> 29))
    # A float, so that `jax.grad` accepts the whole module.
    return (total >> 12).astype(jnp.float64)


@compiled
def _solve_and_seal(module: Solved) -> Kept:
    values = module.solve()
    return Kept(values, _checksum(lax.stop_gradient((module, values))))


@jax.custom_jvp
@compiled
def _current(module: Solved, kept: Kept) -> Any:
    if jax.tree.map(jnp.shape, kept.values) != jax.tree.map(jnp.shape, jax.eval_shape(type(module).solve, module)):
        return module.solve()
    return lax.cond(_checksum((module, kept.values)) == kept.checksum, lambda: kept.values, lambda: module.solve())


@_current.defjvp
def _current_jvp(primals: tuple, tangents: tuple) -> tuple:
    return jax.jvp(type(primals[0]).solve, primals[:1], tangents[:1])


def _map_solved(function: Any, tree: Tree) -> Tree:
    def visit(node: Any) -> Any:
        return function(node) if isinstance(node, Solved) else node

    return jax.tree.map(visit, tree, is_leaf=lambda node: isinstance(node, Solved))


def settle(tree: Tree) -> Tree:
    """Check every solve in `tree` now, so that a loop need not. The result is for evaluating, not for editing."""
    return _map_solved(lambda module: module._with(Kept(module.solution, None)), tree)


def essentials(tree: Tree) -> Tree:
    """`tree` without its solved modules' records, so that models of other names and tables share compiled code."""
    return _map_solved(lambda module: module._with(module.kept, **dict.fromkeys(module.records)), tree)


def resolve(tree: Tree) -> Tree:
    """`tree` with every solve done anew, after its leaves were changed."""

    def renew(module: Solved) -> Solved:
        module = module._with(None)
        module.keep()
        return module

    return _map_solved(renew, tree)
