"""A design problem, and its objective as the search needs it."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Array, Float

from gprjax.core.errors import InputError
from gprjax.design.ensemble import Ensemble
from gprjax.design.goal import Goal
from gprjax.design.pooling import Pool
from gprjax.design.recipe import Recipe

# From the pools of several runs to each run's objective, and its derivatives by the fields of that run's pools.
Objectives = Callable[[Pool], tuple[Float[Array, " runs"], Pool]]


def for_all_runs(objective: Callable[[Pool], Array], several: bool = True) -> Objectives:
    """A function of one run's pools, whose axis of targets it sees only if there are `several`.

    It is compiled on its own and for each design anew, so it is never stale and makes nothing else compile again.
    """

    def of_one_run(pools: Pool) -> Array:
        value = objective(pools if several else jax.tree.map(lambda field: field[0], pools))
        if np.shape(value) != ():
            raise InputError(f"maximise must return one number, but returned the shape {np.shape(value)}.")
        return value

    return jax.jit(jax.vmap(jax.value_and_grad(of_one_run)))


OBJECTIVES = {
    "productivity": for_all_runs(lambda pools: pools.productivity.sum()),
    "recovery": for_all_runs(lambda pools: pools.recovery.mean()),
    "concentration": for_all_runs(lambda pools: pools.concentration.mean()),
}
INDIFFERENT = for_all_runs(lambda pools: 0 * pools.amount.sum())


@dataclass(frozen=True)
class Problem:
    """The checked arguments of `design`."""

    recipe: Recipe
    ensemble: Ensemble
    goal: Goal
    objectives: Objectives
    several: bool  # whether the user's pools have an axis of targets
    probability: float
    draws: int  # that the search uses
    checks: int  # fresh draws that the answer must pass
    accuracy: float

    @property
    def target_names(self) -> tuple[str, ...]:
        return tuple(self.recipe.example.names[target] for target in self.goal.targets)

    @property
    def is_limited(self) -> np.ndarray:
        """Which of the margins belong to a limit that was given."""
        return self.goal.limits.ravel() > 0
