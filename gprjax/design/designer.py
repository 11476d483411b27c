"""`design`: the values and cuts that are best, and that meet their limits in spite of what is uncertain.

This module checks the user's question and states it as a `Problem`, which `search` solves and `verification` checks.
"""

import math
from collections.abc import Callable, Mapping

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from gprjax.column.accuracy.refinement import DEFAULT_ACCURACY, check_accuracy
from gprjax.column.model.feed import Values
from gprjax.core.compiled import is_eager
from gprjax.core.errors import InputError, suggestion
from gprjax.design.ensemble import Ensemble
from gprjax.design.goal import Goal
from gprjax.design.grids import search_solver
from gprjax.design.pooling import Pool, Target, checked_shares, checked_weights, is_several, target_numbers
from gprjax.design.problem import OBJECTIVES, Objectives, Problem, for_all_runs
from gprjax.design.recipe import Build, Recipe
from gprjax.design.result import Design
from gprjax.design.search import Search
from gprjax.design.verification import first_demand, verified
from gprjax.estimation import Estimate

_FEWEST_DRAWS, _MOST_DRAWS = 8, 20_000
_USUAL_CHECKS = 256
_EXPECTED_MISSES = 10  # by default the check has so many draws that about this many may miss
_PROBABILITIES = (0.5, 0.999)
_MOST_STARTS = 100


def design(
    build: Build,
    bounds: Mapping[str, Values],
    *,
    target: Target,
    purity: Values | None = None,
    recovery: Values | None = None,
    maximise: str | Callable[[Pool], Array] = "productivity",
    probability: float | None = 0.95,
    vary: Mapping[str, float | str] | None = None,
    estimate: Estimate | None = None,
    cyclic: bool = False,
    collect: str = "times",
    detector: Values | None = None,
    weights: Values | None = None,
    draws: int = 64,
    checks: int | None = None,
    starts: int = 3,
    accuracy: float = DEFAULT_ACCURACY,
    key: int | PRNGKeyArray = 0,
) -> Design:
    """Choose values within `bounds`, and the cuts, to maximise an objective under limits on purity and recovery.

    If the process's isotherm has error bars, the limits hold together with `probability` over its draws. The answer is
    checked on fresh draws and a refined grid. If nothing meets the limits, a `ConvergenceError` says how near the
    search came, and holds that design as `nearest`.

    Args:
        build: a JAX function from the values, as keywords, to a `Process`. The search uses its solver, if it has one.
        bounds: (low, high) for each value by name, or one number to hold it.
        target: the component to collect, by name or number. A list gives each a pool of its own.
        purity, recovery: the least that each pool may have, such as 0.99. One, or one per target.
        maximise: "productivity", "recovery", "concentration", or a JAX function from a `Pool` to a number. Its mean
            over the draws is maximised. Productivities of several targets are added, and the other two averaged.
        probability: from 0.5 to 0.999, or None to design with the mean model alone.
        vary: how far values stray in operation, evenly to either side: `{"salt": 5, "load": "10%"}`.
        estimate: an `Estimate`, whose joint draws take the place of the estimated values in the process's units.
        cyclic: repeat the feed without a pause, and judge the steady cycle.
        collect: by fixed "times", or by "thresholds" of the detector's signal.
        detector, weights: as for `pool`.
        draws: how many the search uses. `checks` is how many the check uses: by default 256, or more above 0.96.
        starts: how many scattered points are climbed from.
        accuracy: of the chosen process's outlet, as for `refine`. The check's grid is doubled until no purity or
            recovery changes by 20 times this share of the loss that its limit allows.
    """
    if not is_eager():
        raise InputError("design runs eagerly. Call it outside jit, vmap and grad; pool works inside them.")
    check_accuracy(accuracy)
    checks = _checked_counts(probability, draws, checks, starts)
    if probability is None and (vary or estimate is not None):
        raise InputError("vary and estimate have no effect with probability=None. Give a probability, such as 0.95.")
    if estimate is not None and not isinstance(estimate, Estimate):
        raise InputError(f"estimate must come from estimate or estimate_isotherm, not be a {type(estimate).__name__}.")

    recipe = Recipe(build, bounds, vary)
    targets, components = target_numbers(target, recipe.example.names), recipe.example.feed.components
    goal = Goal(
        targets=targets,
        limits=np.stack([_limit(purity, "purity", len(targets)), _limit(recovery, "recovery", len(targets))]),
        by_thresholds=_collects_by_thresholds(collect, detector),
        detector=checked_weights(detector, "detector", targets[:0], components),
        weights=checked_weights(weights, "weights", targets, components),
        cyclic=bool(cyclic),
    )
    ensemble = Ensemble(recipe, targets, goal.weights, goal.cyclic, estimate, use_draws=probability is not None)
    objective, wanted = _objective(maximise, is_several(target)), probability or _PROBABILITIES[0]
    problem = Problem(recipe, ensemble, goal, objective, is_several(target), wanted, draws, checks, accuracy)

    for_search, for_checks = jax.random.split(as_key(key))
    members = ensemble.members(for_search, draws, evenly=True)
    search = Search(problem, members, search_solver(problem))
    return verified(search, search.best(first_demand(problem), starts), for_checks)


def as_key(key: int | PRNGKeyArray) -> PRNGKeyArray:
    """A JAX key from itself or from a seed."""
    return jax.random.key(key) if isinstance(key, int | np.integer) else key


def _limit(given: Values | None, name: str, targets: int) -> np.ndarray:
    shares = np.array(checked_shares(0.0 if given is None else given, name, targets))
    if np.any(shares == 1):
        raise InputError(f"A {name} of exactly 1 cannot be shown for peaks with tails. Ask for less, such as 0.999.")
    return shares


def _objective(maximise: str | Callable[[Pool], Array], several: bool) -> Objectives:
    if callable(maximise):
        return for_all_runs(maximise, several)
    if not isinstance(maximise, str) or maximise not in OBJECTIVES:
        raise InputError(f'There is no objective "{maximise}". {suggestion(str(maximise), OBJECTIVES)}')
    return OBJECTIVES[maximise]


def _collects_by_thresholds(collect: str, detector: Values | None) -> bool:
    if collect not in ("times", "thresholds"):
        raise InputError(f'collect must be "times" or "thresholds", not {collect!r}.')
    if detector is not None and collect == "times":
        raise InputError('detector has no effect on cuts at fixed times. Add collect="thresholds", or leave it out.')
    return collect == "thresholds"


def _checked_counts(probability: float | None, draws: int, checks: int | None, starts: int) -> int:
    """The number of draws for the check."""
    least, most = _PROBABILITIES
    if probability is not None and not (isinstance(probability, float | int) and least <= probability <= most):
        raise InputError(f"probability must be from {least} to {most}, such as 0.95, but is {probability!r}.")
    risk = 1 - (probability or least)
    checks = max(_USUAL_CHECKS, round(_EXPECTED_MISSES / risk)) if checks is None else checks
    fewest_checks = max(_FEWEST_DRAWS, math.ceil(1 / risk - 1e-9))  # fewer could not show one miss too many
    ranges = {"draws": (draws, _FEWEST_DRAWS, _MOST_DRAWS), "checks": (checks, fewest_checks, _MOST_DRAWS)}
    for name, (count, low, high) in (ranges | {"starts": (starts, 1, _MOST_STARTS)}).items():
        if not (isinstance(count, int | np.integer) and low <= count <= high):
            raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {count!r}.")
    return int(checks)
