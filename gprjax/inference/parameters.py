"""Finding a model's values by name, and putting new ones in their place.

A model is any pytree, and each of its arrays has a path, such as `isotherm.kernels.0.variance`. The declarations in
`core/fields.py` say which arrays can be optimised, and within which range.
"""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PyTree

from gprjax.core.checks import array_module, is_traced, on_device
from gprjax.core.errors import InputError, suggestion
from gprjax.core.fields import constraint_of, holds_data
from gprjax.core.solved import resolve
from gprjax.inference.space import KINDS, RANGES, to_levels, to_values

Model = TypeVar("Model")


class Value(NamedTuple):
    """An array in a model, or one element (or row) of it."""

    path: str
    position: int  # among the model's leaves
    constraint: str  # "real", "positive" or "fraction"
    array: Any
    element: tuple[int, ...] = ()
    is_data: bool = False

    @property
    def value(self) -> Any:
        return self.array[self.element] if self.element else self.array


def _walk(node: PyTree, path: tuple[str, ...], constraint: str, is_data: bool) -> Iterator[Value]:
    """Every leaf under `node`, in JAX's order, as yet without its position."""
    children, structure = jax.tree_util.tree_flatten_with_path(node, is_leaf=lambda child: child is not node)
    if jax.tree_util.treedef_is_leaf(structure) and children:
        yield Value(".".join(path), -1, constraint, node, is_data=is_data)
        return
    declared = {}
    if isinstance(node, eqx.Module) and constraint != "fixed":
        declared = {field.name: (constraint_of(field), holds_data(field)) for field in dataclasses.fields(node)}
    for key, child in children:
        name = jax.tree_util.keystr(key, simple=True)
        yield from _walk(child, (*path, name), *declared.get(name, (constraint, is_data)))


def values(model: PyTree) -> list[Value]:
    """Every value of `model` that can be optimised, its data included."""
    return [
        leaf._replace(position=position)
        for position, leaf in enumerate(_walk(model, (), "real", False))
        if leaf.constraint != "fixed" and (eqx.is_inexact_array(leaf.array) or isinstance(leaf.array, float))
    ]


def _matches(pattern: list[str], value: Value) -> Value | None:
    """`value` if the pattern is a run of its path's parts; its element if integers follow the path's end."""
    parts = value.path.split(".")
    if value.is_data and parts[-1] not in pattern:
        return None
    for start in range(len(parts)):
        run = parts[start : start + len(pattern)]
        indices = pattern[len(run) :]
        if not all(map(fnmatchcase, run, pattern)) or not all(index.isdigit() for index in indices):
            continue
        element, shape = tuple(map(int, indices)), jnp.shape(value.array)
        if len(element) > len(shape) or any(index >= size for index, size in zip(element, shape, strict=False)):
            raise InputError(f'"{value.path}" has the shape {shape}, so no element {list(element)}. Count from 0.')
        return value._replace(path=".".join([value.path, *indices]), element=element)
    return None


def select(model: PyTree, names: Sequence[str] | str) -> list[Value]:
    """The values that `names` mean. See `parameters` for the syntax."""
    known, chosen = values(model), {}
    for name in [names] if isinstance(names, str) else names:
        pattern = re.sub(r"[\[,]\s*", ".", name).replace("]", "").split(".")
        found = [match for value in known if (match := _matches(pattern, value))]
        if not found:
            tails = {".".join(value.path.split(".")[-len(pattern) :]): None for value in known}
            raise InputError(f'The model has no value "{name}" that can be optimised. {suggestion(name, tails)}')
        chosen.update({value.path: value for value in found})
    # An element is left out where its whole array is chosen too.
    return [value for path, value in chosen.items() if not any(path.startswith(f"{other}.") for other in chosen)]


def replace(model: Model, chosen: Sequence[Value], new: Sequence[ArrayLike]) -> Model:
    """`model` with the chosen values set to `new`, and solved again."""
    leaves, structure = jax.tree.flatten(model)
    for value, given in zip(chosen, new, strict=True):
        old = leaves[value.position]
        leaves[value.position] = jnp.asarray(old).at[value.element].set(given) if value.element else given
    return resolve(jax.tree.unflatten(structure, leaves))


def filled(model: Model, positions: Sequence[int], vector: Array) -> Model:
    """`model` with its leaves at these positions cut, in order, from one vector. Nothing is solved."""
    leaves, structure = jax.tree.flatten(model)
    start = 0
    for position in positions:
        end = start + jnp.size(leaves[position])
        leaves[position] = vector[start:end].reshape(jnp.shape(leaves[position]))
        start = end
    return jax.tree.unflatten(structure, leaves)


def parameters(
    model: Model, free: Sequence[str] | str | None = None
) -> tuple[dict[str, Array], Callable[[dict[str, Array]], Model]]:
    """Split any model or process into `params` for optax, and a function that rebuilds the model from them.

    `free` names values by path: attribute names and tuple positions joined by dots, such as
    `"isotherm.kernels.0.lengthscale"`. Any run of a path's parts names every value that has it (`"lengthscale"`,
    `"kernels"`), `*` is a wildcard, and `"kkin[1]"` is one element. None frees everything but the data. A GP's `X` and
    `y`, and an isotherm's `c`, `q` and `conditions`, are free only when their own name is given.

    `params` maps full paths to logarithms of positive values, logits of fractions, and other values as they are.
    Elements on the edge of their range (a rate of zero) and unmeasured loadings stay as they are.
    """
    if free is None:
        chosen = [value for value in values(model) if not value.is_data]
    else:
        chosen = select(model, free)
        for value in chosen:
            _require_movable(value)

    def rebuild(params: dict[str, Array]) -> Model:
        return replace(model, chosen, [_moved(value, params[value.path]) for value in chosen])

    return {value.path: _levels(value) for value in chosen}, rebuild


def _movable(value: Value) -> Array:
    """Which elements lie inside their range, and so have a level."""
    least, most = RANGES[value.constraint]
    numbers = array_module(value.array).asarray(value.value)
    return (numbers > least) & (numbers < most)


def _require_movable(value: Value) -> None:
    if not is_traced(value.array) and not np.any(_movable(value)):
        raise InputError(
            f'"{value.path}" is {value.value}, on the edge of its range, where no gradient can move it. '
            "Give it a starting value inside the range, or leave it out of `free`."
        )


def _levels(value: Value) -> Array:
    """The levels of the elements. Those that cannot move get the level of 0.5, which lies in every range."""
    inside = array_module(value.array).where(_movable(value), value.value, 0.5)
    return on_device(to_levels(inside, KINDS[value.constraint]))


def _moved(value: Value, levels: Array) -> Array:
    """The elements at these levels, but for those that cannot move."""
    new = to_values(levels, KINDS[value.constraint])
    return on_device(array_module(value.array, new).where(_movable(value), new, value.value))
