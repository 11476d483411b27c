"""Evaluating models: at little cost per call, and without compiling for each model's names or each table's length.

A compiled function that only evaluates a model does not need its names or the record of its fit, and should not check
its solve more than once. `compiled_query` and `at_points` see to both, so that their callers need not.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cached_property, wraps
from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np

from gprjax.core.blocks import on_padded_rows, padded_size
from gprjax.core.compiled import NUMBERS, Flattened, compiled, is_eager
from gprjax.core.solved import settle, without_records

Result = TypeVar("Result")

_MOST_PADDED = 2**15  # points; copying more would add a third to each call of a cheap model


class PointwiseModel(eqx.Module):
    """A model that users call again and again. Preparing it takes as long as a small call, so that is done once."""

    @cached_property
    def _prepared(self) -> tuple[list[Any], Flattened | None]:
        """This model's leaves, and the model prepared from them. None if a leaf could be changed in place."""
        leaves = jax.tree.leaves(self)
        can_change = any(isinstance(leaf, np.ndarray) for leaf in leaves)
        return leaves, None if can_change else prepare(self)

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles prepare themselves anew."""
        return {name: value for name, value in vars(self).items() if name != "_prepared"}


def prepare(tree: Any) -> Flattened:
    """`tree` as an argument for a `compiled` function that only evaluates the models in it."""
    return Flattened.of(without_records(settle(tree)))


def _for_evaluation(argument: Any) -> Any:
    """An argument of a compiled function, with each model in it settled and without its records."""
    if isinstance(argument, PointwiseModel) and is_eager():
        leaves_then, prepared = argument._prepared
        leaves = jax.tree.leaves(argument)  # a module is frozen, but a user's dict of parameters inside it is not
        if prepared and len(leaves) == len(leaves_then) and all(map(operator.is_, leaves, leaves_then)):
            return prepared
    holds_no_model = argument is None or isinstance(argument, (*NUMBERS, int, str))
    return argument if holds_no_model else prepare(argument)


def compiled_query(function: Callable[..., Result]) -> Callable[..., Result]:
    """`compiled`, for a function that only evaluates the models in its arguments, and returns none of them."""
    run = compiled(function)

    @wraps(function)
    def call(*arguments: Any) -> Result:
        return run(*map(_for_evaluation, arguments))

    return call


def at_points(function: Callable[..., Any], model: Any, tables: Sequence[Any], *options: Any) -> Any:
    """`function(model, *tables, *options)`, for a `compiled` function that treats the tables' rows independently.

    The tables are (..., columns), with the same leading axes, and each result begins with those. `function` may get
    them as (points, columns), lengthened to a size that other calls share.
    """
    model, leading = _for_evaluation(model), tables[0].shape[:-1]
    count = math.prod(leading)
    is_worth_padding = 1 < count <= _MOST_PADDED and leading != (padded_size(count),)
    if not (is_worth_padding and is_eager()):
        return function(model, *tables, *options)
    rows = [np.asarray(table).reshape(count, -1) for table in tables]
    results = on_padded_rows(lambda *padded: function(model, *padded, *options), *rows)
    return jax.device_put(jax.tree.map(lambda result: result.reshape(leading + result.shape[1:]), results))
