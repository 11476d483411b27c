"""`design_space`: the probability of meeting the limits over two of a design's values.

The region where that probability is high enough is the design space of a regulatory filing. Every point of the map runs
the same draws, so that differences between neighbours are not noise.
"""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Bool, Float, PRNGKeyArray

from gprjax.column.model.feed import Values
from gprjax.core.checks import checked
from gprjax.core.errors import InputError, suggestion
from gprjax.design.designer import as_key
from gprjax.design.ensemble import Members, Run
from gprjax.design.goal import Outcome, first_marks, outcome_of_rule
from gprjax.design.recipe import Recipe, Upset
from gprjax.design.result import Design, meets_limits
from gprjax.design.search import safest_cuts
from gprjax.design.verification import first_demand

Axis = str | tuple[str, Values]

MOST_LEVELS = 101


@dataclass(frozen=True, repr=False)
class DesignSpace:
    """`probability[i, j]` is that of meeting every limit at `x[i]` and `y[j]`. Runs that fail count as misses."""

    names: tuple[str, str]
    x: Float[np.ndarray, " x"]
    y: Float[np.ndarray, " y"]
    probability: Float[np.ndarray, "x y"]
    productivity: Float[np.ndarray, "x y"]  # its mean, over all targets together; NaN where no run finished
    design: Design

    @property
    def inside(self) -> Bool[np.ndarray, "x y"]:
        """Where the probability is at least the one that the design was asked for."""
        return self.probability >= self.design.problem.probability

    def summary(self) -> str:
        count = f"{self.inside.sum()} of {self.inside.size} points over {self.names[0]} and {self.names[1]}"
        return f"{count} meet the limits with a probability of at least {self.design.problem.probability:g}."

    __repr__ = summary


def design_space(
    best: Design,
    x: Axis,
    y: Axis,
    *,
    points: int = 9,
    hold_cuts: bool = False,
    draws: int | None = None,
    key: int | PRNGKeyArray = 2,
) -> DesignSpace:
    """Map the probability of meeting the limits of `best` over two values, with the others as it chose them.

    Args:
        x, y: a value's name, for `points` levels between its bounds; or its name and a list of levels.
        hold_cuts: collect everywhere at the design's own times or thresholds. By default each point has the cuts that
            are safest there. They are chosen on other draws than those that are counted.
        draws: how many are counted at each point. By default as many as the design's search used.
    """
    if not isinstance(best, Design):
        raise InputError(f"design_space needs the result of design, not a {type(best).__name__}.")
    problem, recipe, ensemble = best.problem, best.problem.recipe, best.problem.ensemble
    (first, across), (second, up) = checked_axes(recipe, x, y, points)
    draws = problem.draws if draws is None else draws
    if not (isinstance(draws, int) and 2 <= draws <= 100 * problem.checks):
        raise InputError(f"draws must be a whole number from 2 to {100 * problem.checks:,}, not {draws!r}.")
    for_counting, for_cuts = jax.random.split(as_key(key))
    counted = ensemble.members(for_counting, draws, evenly=True)
    guides = ensemble.members(for_cuts, max(draws // 2, 8), evenly=True)
    solver = best.checked.solver
    assert solver is not None

    def runs_at(settings: np.ndarray, members: Members) -> Run:
        # The levels need not lie within the bounds, so they enter as shifts in the place of the design's own values.
        factors, shifts = members.upsets
        moved = members._replace(upsets=Upset(0 * factors, settings * factors + shifts))
        return ensemble.run(best.trial.position, moved, solver, slopes=False)

    def outcome_at(settings: np.ndarray, runs: Run) -> Outcome:
        rule = np.reshape(best.thresholds or best.cuts, (-1, 2))
        if not hold_cuts:
            guide = runs_at(settings, guides) if ensemble.is_uncertain else runs
            safest = safest_cuts(problem, guide, first_marks(problem.goal, guide), first_demand(problem))
            rule = rule if safest is None else safest.outcome.rule
        return outcome_of_rule(problem.goal, runs, np.asarray(rule))

    probability, productivity = np.zeros((len(across), len(up))), np.full((len(across), len(up)), np.nan)
    for i, j in np.ndindex(probability.shape):
        settings = np.array(list((best.values | {first: across[i], second: up[j]}).values()))
        runs = runs_at(settings, counted)
        if runs.ok.any():
            outcome = outcome_at(settings, runs)
            probability[i, j] = meets_limits(problem.goal, runs, outcome).mean()
            productivity[i, j] = np.asarray(outcome.pools.productivity)[runs.ok].sum(axis=1).mean()
    return DesignSpace((first, second), across, up, probability, productivity, best)


def checked_axes(recipe: Recipe, x: Axis, y: Axis, points: int) -> list[tuple[str, np.ndarray]]:
    """The name and the rising levels of each axis."""
    axes = [_checked_axis(recipe, axis, points) for axis in (x, y)]
    if axes[0][0] == axes[1][0]:
        raise InputError(f'Both axes are "{axes[0][0]}". Name two different values.')
    return axes


def _checked_axis(recipe: Recipe, axis: Axis, points: int) -> tuple[str, np.ndarray]:
    name, levels = axis if isinstance(axis, tuple | list) and len(axis) == 2 else (axis, None)
    if not isinstance(name, str) or name not in recipe.names:
        raise InputError(f'The design has no value "{name}" to map. {suggestion(str(name), recipe.names)}')
    if not (isinstance(points, int) and 2 <= points <= MOST_LEVELS):
        raise InputError(f"points must be a whole number from 2 to {MOST_LEVELS}, not {points!r}.")
    if levels is None:
        low, high = recipe.box[:, recipe.names.index(name)]
        levels = np.linspace(low, high, points)
    levels = np.unique(checked(levels, f'The levels of "{name}"'))
    if not 2 <= len(levels) <= MOST_LEVELS:
        raise InputError(f'"{name}" has {len(levels)} level(s) to map. Give it bounds, or 2 to {MOST_LEVELS} levels.')
    return name, levels
