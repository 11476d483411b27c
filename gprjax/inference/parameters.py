"""Any model's values as an unconstrained pytree, and the way back."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from gprjax.core.checks import is_traced
from gprjax.core.errors import InputError, suggestion
from gprjax.core.fields import constraint_of
from gprjax.core.solved import resolve

Model = TypeVar("Model")


class Value(NamedTuple):
    """An array in a model, or one element (or row) of it."""

    path: str
    position: int  # among the model's leaves
    constraint: str
    array: Any
    element: tuple[int, ...] = ()

    @property
    def value(self) -> Any:
        return self.array[self.element] if self.element else self.array


def _walk(node: Any, path: tuple[str, ...], constraint: str) -> Iterator[tuple[str, str, Any]]:
    """Every leaf, in JAX's order, with its path and constraint."""
    children, structure = jax.tree_util.tree_flatten_with_path(node, is_leaf=lambda child: child is not node)
    if jax.tree_util.treedef_is_leaf(structure) and children:
        yield ".".join(path), constraint, node
        return
    declared = {}
    if isinstance(node, eqx.Module) and constraint != "fixed":
        declared = {field.name: constraint_of(field) for field in dataclasses.fields(node)}
    for key, child in children:
        name = jax.tree_util.keystr(key, simple=True)
        yield from _walk(child, (*path, name), declared.get(name, constraint))


def values(model: Any) -> list[Value]:
    """Every value of `model` that can be optimised."""
    return [
        Value(path, position, constraint, leaf)
        for position, (path, constraint, leaf) in enumerate(_walk(model, (), "real"))
        if constraint != "fixed" and (eqx.is_inexact_array(leaf) or isinstance(leaf, float))
    ]


def _matches(pattern: list[str], value: Value) -> Value | None:
    """`value` if the pattern is a run of its path's parts; its element if integers follow the path's end."""
    parts = value.path.split(".")
    for start in range(len(parts)):
        run, rest = parts[start : start + len(pattern)], pattern[len(parts) - start :]
        if not all(map(fnmatchcase, run, pattern)) or not all(part.isdigit() for part in rest):
            continue
        element, shape = tuple(map(int, rest)), jnp.shape(value.array)
        if len(element) > len(shape) or any(index >= size for index, size in zip(element, shape, strict=False)):
            raise InputError(f'"{value.path}" has the shape {shape}, so no element {list(element)}. Count from 0.')
        return value._replace(path=".".join([value.path, *rest]), element=element)
    return None


def select(model: Any, names: Sequence[str] | str) -> list[Value]:
    """The values that `names` mean. See `parameters` for the syntax."""
    known, chosen = values(model), {}
    for name in [names] if isinstance(names, str) else names:
        pattern = re.sub(r"[\[,]\s*", ".", name).replace("]", "").split(".")
        found = [match for value in known if (match := _matches(pattern, value))]
        if not found:
            tails = {".".join(value.path.split(".")[-len(pattern) :]): None for value in known}
            raise InputError(f'The model has no value "{name}" that can be optimised. {suggestion(name, tails)}')
        chosen.update({value.path: value for value in found})
    return [value for path, value in chosen.items() if not any(path.startswith(f"{other}.") for other in chosen)]


def _inside(value: Any, constraint: str) -> Any:
    """Where a value has an unconstrained image. Zero rates and unmeasured loadings have none, and stay as they are."""
    if constraint == "real":
        return value == value
    return (value > 0) & (value < (1 if constraint == "fraction" else np.inf))


def unconstrain(value: Any, constraint: str) -> Array:
    """The logarithm of a positive value, the logit of a fraction, and any other value itself."""
    value = jnp.where(_inside(value, constraint), value, 0.5)
    return {"positive": jnp.log, "fraction": jax.scipy.special.logit, "real": jnp.asarray}[constraint](value)


def constrain(free: Array, constraint: str) -> Array:
    """The inverse of `unconstrain`."""
    return {"positive": jnp.exp, "fraction": jax.nn.sigmoid, "real": jnp.asarray}[constraint](free)


def replace(model: Model, chosen: Sequence[Value], new: Sequence[Any]) -> Model:
    """`model` with the chosen values set to `new`, and solved again."""
    leaves, structure = jax.tree.flatten(model)
    for value, given in zip(chosen, new, strict=True):
        old = leaves[value.position]
        leaves[value.position] = jnp.asarray(old).at[value.element].set(given) if value.element else given
    return resolve(jax.tree.unflatten(structure, leaves))


def parameters(
    model: Model, free: Sequence[str] | str | None = None
) -> tuple[dict[str, Array], Callable[[dict[str, Array]], Model]]:
    """Split any model or process into `params` for optax, and a function that rebuilds the model from them.

    `free` names values by path: attribute names and tuple positions joined by dots, such as
    `"isotherm.kernels.0.lengthscale"`. Any run of a path's parts names every value that has it (`"lengthscale"`,
    `"kernels"`), `*` is a wildcard, and `"kkin[1]"` is one element. None frees everything.

    `params` maps full paths to logarithms of positive values, logits of fractions, and other values as they are.
    Elements on the edge of their range (a rate of zero) and unmeasured loadings stay as they are.
    """
    chosen = values(model) if free is None else select(model, free)
    for value in chosen if free is not None else ():
        if not is_traced(value.array) and not np.any(_inside(np.asarray(value.value), value.constraint)):
            raise InputError(
                f'"{value.path}" is {value.value}, on the edge of its range, where no gradient can move it. '
                "Give it a starting value inside the range, or leave it out of `free`."
            )

    def rebuild(params: dict[str, Array]) -> Model:
        new = [
            jnp.where(_inside(each.value, each.constraint), constrain(params[each.path], each.constraint), each.value)
            for each in chosen
        ]
        return replace(model, chosen, new)

    return {value.path: unconstrain(value.value, value.constraint) for value in chosen}, rebuild
