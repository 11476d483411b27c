"""The next runs to make: those with the highest log expected improvement, or with the largest variance.

Runs that are made together are chosen one by one. Each assumes that the function takes its median at the runs before it
(the "kriging believer"). The belief is taken as exact, since a noisy one would teach the model next to nothing, and
leave the same point the best. Each run also keeps its distance from those before it.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import ArrayLike, Float

from gprjax.core.errors import InputError, suggestion
from gprjax.regression.categories import as_given
from gprjax.regression.decisions.acquisition import (
    Acquisition,
    Choice,
    PlannedRuns,
    StandardisedOutput,
    assess_points,
    best_point,
)
from gprjax.regression.decisions.question import (
    Bounds,
    Constraint,
    Region,
    listed_constraints,
    output_index,
    points_for,
    quantile_of,
    region_of,
    require_feasible,
)
from gprjax.regression.fitting.spread import Spread
from gprjax.regression.regressor import Regressor

_GOALS = ("maximise", "minimise", "explore")
_BELIEVED = 1e-4  # the noise variance of a believed value, as a share of that of a measurement
_LEAST_NOISE = 1e-8  # as a share of the targets' variance, which keeps the covariance factorisable
_ANY_CHANCE = -1e30  # a normal quantile that every point reaches


def suggest(
    model: Regressor,
    bounds: Bounds = None,
    *,
    goal: str = "maximise",
    subject_to: Constraint | Sequence[Constraint] = (),
    output: int | str | None = None,
    count: int | None = None,
    candidates: ArrayLike | None = None,
    pending: ArrayLike | None = None,
) -> Float[np.ndarray, "*count inputs"]:
    """The inputs of the next run: (inputs,), or (count, inputs) for runs made together. A level is given by its name.

    To "maximise" or "minimise", it has the highest log expected improvement on the best median at a run so far that
    probably meets the constraints. To "explore", it has the largest variance. Either is weighted by the probability of
    meeting the constraints. If no point meets them with their own probabilities, that demand is dropped, and until a
    run has met them the suggestion is the point that is most likely to. A formula's limits always hold.

    `candidates` (points, inputs) are the only runs to choose from, each at most once. `pending` (points, inputs) are
    runs that have been started, and have no result yet.
    """
    if goal not in _GOALS:
        raise InputError(f'There is no goal "{goal}". {suggestion(goal, _GOALS)}')
    if count is not None and (not isinstance(count, int | np.integer) or count < 1):
        raise InputError(f"count must be a whole number of runs, at least 1, but is {count!r}.")
    index, constraints, region = output_index(model, output), listed_constraints(subject_to), region_of(model, bounds)
    planned = region.box[:0] if pending is None or not np.size(pending) else np.asarray(model.checked_inputs(pending))
    choices = None if candidates is None else np.asarray(model.checked_inputs(candidates))
    if choices is not None:
        choices, region = _open_choices(model, choices, bounds, planned, count or 1)

    for _ in range(count or 1):
        believed = [_with_beliefs(each, model, planned) for each in constraints]
        x = _next_run(_as_if_run(model, planned), index, region, believed, goal, planned, choices)
        planned = np.vstack([planned, x])
        choices = None if choices is None else choices[np.any(choices != x, axis=1)]
    return as_given(planned[-1] if count is None else planned[-count:], model.scales.categories)


def _open_choices(
    model: Regressor, candidates: np.ndarray, bounds: Bounds, pending: np.ndarray, count: int
) -> tuple[np.ndarray, Region]:
    """The distinct candidates that are within the user's bounds and not pending, and the region around them."""
    region = region_of(model, bounds, default=np.outer([-1, 1], np.full(candidates.shape[1], np.inf)))
    choices = np.unique(candidates[region.holds(candidates)], axis=0)
    for run in pending:
        choices = choices[np.any(choices != run, axis=1)]
    if len(choices) < count:
        raise InputError(
            f"Only {len(choices)} different candidates are within the bounds and not pending, and {count} are asked "
            "for. Give more candidates, or lower `count`."
        )
    levels = {column: np.unique(choices[:, column]) for column in region.levels}
    return choices, Region(np.stack([choices.min(axis=0), choices.max(axis=0)]), levels)


def _next_run(
    model: Regressor,
    output: int,
    region: Region,
    constraints: list[Constraint],
    goal: str,
    planned: np.ndarray,
    choices: np.ndarray | None,
) -> np.ndarray:
    median = quantile_of(model, output, region, constraints, sign=-1.0 if goal == "minimise" else 1.0, caution=0.0)
    data = model.scaled_data()
    acquisition = dataclasses.replace(
        median,
        kind="variance" if goal == "explore" else "improvement",
        planned=PlannedRuns.of(data[len(data) - len(planned) :], median.box, median.is_level),
    )
    so_far = assess_points(acquisition, data)
    feasible, reached = (so_far.quantiles > 0).all(axis=1), median.sign * so_far.median
    level = reached[feasible].max() if feasible.any() else reached.min()
    acquisition = dataclasses.replace(acquisition, level=float(level))

    def best(acquisition: Acquisition) -> Choice:
        if choices is None:
            return best_point(acquisition, data, region.levels)
        return Choice.among(choices, assess_points(acquisition, np.asarray(model.scaled_inputs(choices))))

    choice = best(acquisition)
    if not choice.is_feasible:
        relaxed = tuple(
            each._replace(wanted=_ANY_CHANCE) if isinstance(each.output, StandardisedOutput) else each
            for each in acquisition.constraints
        )
        choice = best(dataclasses.replace(acquisition, constraints=relaxed, weight=float(feasible.any())))
    require_feasible(choice)
    return np.clip(choice.x, *region.box)


def _with_beliefs(constraint: Constraint, objective: Regressor, runs: np.ndarray) -> Constraint:
    model = constraint.model
    if not isinstance(model, Regressor):
        return constraint
    return constraint._replace(model=_as_if_run(model, points_for(model, objective, runs)))


def _as_if_run(model: Regressor, runs: np.ndarray) -> Regressor:
    """The model once the function is known to take its median at these inputs."""
    if not len(runs):
        return model
    median = np.asarray(model(runs)).reshape(len(runs), -1)
    noises = []
    for gp in model.gps:
        spread = Spread.of(np.asarray(gp.y)[np.asarray(gp.mask) > 0])
        noises.append(max(_BELIEVED * np.asarray(gp.noise_variance).mean(), _LEAST_NOISE * spread.scale**2))
    return model.condition(runs, median, np.array(noises) * np.where(model.scales.log_outputs, median, 1) ** 2)
