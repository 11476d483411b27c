"""The search for the best values and cuts, with as few runs of the column as can be.

Every trial of the values costs runs and their derivatives. So the search is sequential quadratic programming (SciPy's
SLSQP; Nocedal and Wright, Numerical Optimization, chapter 18), which meets its constraints within one climb, where the
augmented Lagrangian behind `maximise` climbs eight times. It works in rounds: scattered points are tried with one draw,
the best few are climbed, and the winners go on with the `guides` that stand for all draws.

The limits are elastic: they may be missed, at a high price. Every step then exists, and where nothing meets the limits
the search ends at the point that comes nearest.
"""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from gprjax.column import Solver
from gprjax.core.errors import ConvergenceError
from gprjax.design.cycles import NOT_STEADY
from gprjax.design.ensemble import Members, Run
from gprjax.design.goal import WIDEST_MARGIN, Marks, Outcome, first_marks, outcome_of_rule, outcome_with_slopes
from gprjax.design.guides import GUIDES, guides_first
from gprjax.design.problem import INDIFFERENT, Problem
from gprjax.design.recipe import Position
from gprjax.inference.starts import spread

_CANDIDATES_PER_VALUE = 6
_APART = 0.15  # of the bounds; points that are nearer to each other are on the same hill
_KEPT_RUNS = 4  # a climb starts where one ended, which is seldom further back than this
_WORTH_A_CLIMB = 0.01  # the least gain, in the objective's logarithm, for which the guides climb another hill

_STRIDE = 0.25  # of the bounds: the length of a first step, before the curvature is known
_PRICE = 10.0  # of a missed margin, in the objective's logarithm
_MOST_STEPS = 30
# A line search can chase the time steps' noise without end. A climb ends after so many runs this near to earlier ones.
_MOST_IDLE_RUNS, _IDLE_STEP = 5, 1e-4
_RESTARTS, _WORTH_A_RESTART = 3, 0.02  # a climb goes on if new cuts gain this much, in the objective's logarithm
_TOLERANCE, _TOLERANCE_OF_CUTS = 3e-4, 1e-7  # of the objective's logarithm; trials of the cuts alone need no runs
_CERTAIN = 10.0  # standard deviations, beyond which a margin is not worth widening
CLEARANCE = 2e-3  # that the margins keep from zero, which is 0.3% of the allowed loss

_DRAWS_FAILED = (
    "Too many draws could not be run near the best values. Such draws usually fall with concentration: use "
    "fit_isotherm's default, or give build's process a finer solver. If a variation can make a value impossible, "
    "narrow it."
)


class Demand(NamedTuple):
    """Each margin's mean must be `deviations` of its standard deviations above its `offset`.

    Misses of different margins are weighed against each other in their `units`.
    """

    deviations: float
    offsets: Float[np.ndarray, " limits"] | float = 0.0
    units: Float[np.ndarray, " limits"] | float = 1.0

    def surplus(self, outcome: Outcome) -> Float[np.ndarray, " limits"]:
        return np.asarray(outcome.mean - self.deviations * outcome.std - self.offsets)


class Trial(NamedTuple):
    """A point that was tried."""

    position: Position
    marks: Marks
    objective: float  # its mean over the runs
    shortfall: float  # of the worst margin; zero if all are met
    outcome: Outcome


class _Linearised(NamedTuple):
    """A trial as the optimiser needs it. Slopes are by the position and then by the marks."""

    trial: Trial
    objective_slopes: np.ndarray
    margins: np.ndarray
    margin_slopes: np.ndarray
    clearance_slopes: np.ndarray


class Search:
    """Climbs of one problem on one grid. Once `best` has run, the first few `members` are the guides."""

    def __init__(self, problem: Problem, members: Members, solver: Solver) -> None:
        self.problem, self.members, self.solver = problem, members, solver
        self._recent: dict[tuple[bytes, int], Run] = {}

    def runs(self, position: Position, count: int) -> Run:
        """The first `count` members at a position, with their derivatives."""
        key = position.tobytes(), count
        if key not in self._recent:
            members, is_first = self.members.first(count), not self._recent
            runs = self.problem.ensemble.run(position, members, self.solver, len(position) > 0, show_peaks=is_first)
            self._recent = dict(list(self._recent.items())[1 - _KEPT_RUNS :]) | {key: runs}
        return self._recent[key]

    def on_all_members(self, trial: Trial, solver: Solver) -> tuple[Run, Outcome]:
        """The plain runs of every member at a trial, and what its cuts give in them."""
        runs = self.problem.ensemble.run(trial.position, self.members, solver, slopes=False, show_peaks=True)
        if _too_many_failed(self.problem, runs):
            raise ConvergenceError(_DRAWS_FAILED)
        return runs, outcome_of_rule(self.problem.goal, runs, trial.outcome.rule)

    def best(self, demand: Demand, starts: int) -> Trial:
        """The best point that climbs from up to `starts` scattered ones find."""
        tops = self.ascend_from(_apart(self._scattered(demand), starts), demand, count=1)
        if self.members.size == 1:
            return tops[0]
        self.members = guides_first(self.problem.goal, self.members, *self.on_all_members(tops[0], self.solver))
        self._recent = {}
        return self.ascend_from(tops, demand, can_only_sink=True)[0]

    def ascend_from(
        self, trials: list[Trial], demand: Demand, count: int = GUIDES, can_only_sink: bool = False
    ) -> list[Trial]:
        """The tops that these trials climb to, with the first `count` members. The best is first.

        The top of a hill for one draw `can_only_sink` once it must suit several, so those that are too low are dropped.
        """
        climbed: list[Trial] = []
        for trial in trials:
            scale = _scale(trials[0])
            highest = max((_merit(top, scale) for top in climbed), default=-np.inf)
            if not can_only_sink or _merit(trial, scale) > highest + _WORTH_A_CLIMB:
                climbed += filter(None, [self.climb(trial, demand, count, known=climbed)])
        if not climbed:
            raise ConvergenceError(_DRAWS_FAILED)
        return _apart(climbed, len(trials))

    def _scattered(self, demand: Demand) -> list[Trial]:
        problem, trials, was_unsteady = self.problem, [], False
        size, member = len(problem.recipe.free), self.members.first(1)
        for position in [problem.recipe.centre, *spread(_CANDIDATES_PER_VALUE * size + 1, size)[1:]]:
            runs = problem.ensemble.run(position, member, self.solver, slopes=False, show_peaks=not trials)
            was_unsteady |= bool(np.any(runs.drift > 0) and not runs.ok.all())
            if runs.ok.all() and (tried := _tried(problem, runs, position, first_marks(problem.goal, runs), demand)):
                trials.append(tried.trial)
        if not trials:
            raise ConvergenceError(
                "At none of the points tried did the process run and give a finite objective. Check that simulate runs "
                f"it within the bounds, and that maximise has a value for its pool.{f' {NOT_STEADY}' * was_unsteady}"
            )
        return trials

    def climb(self, start: Trial, demand: Demand, count: int = GUIDES, known: Sequence[Trial] = ()) -> Trial | None:
        """The best point near `start`, over the first `count` members. None if they cannot be run there.

        The climb is broken off if it comes near the top of one that is `known`.
        """
        problem, count = self.problem, min(count, self.members.size)
        # The cuts are tuned first, which is cheap, and spares the costly climb its first steps.
        top = tune_cuts(problem, self.runs(start.position, count), start.position, start.marks, demand)
        for _ in range(_RESTARTS if len(start.position) else 0):
            if top is None:
                break
            end = _ascend(problem, lambda at: self.runs(at, count), top.position, top.marks, demand, known) or top
            if _is_near(end, known):
                return end
            # A coarse grid's ripples can trap a cut, which tuning it afresh shows.
            top = tune_cuts(problem, self.runs(end.position, count), end.position, end.marks, demand) or end
            if _merit(top, _scale(end)) < _merit(end, _scale(end)) + _WORTH_A_RESTART:
                break
        return top


def tune_cuts(problem: Problem, runs: Run, position: Position, marks: Marks, demand: Demand) -> Trial | None:
    """The best cuts for runs that are already made: near `marks`, or near the best cuts of the first run."""
    starts = marks, first_marks(problem.goal, runs)
    tuned = [_ascend(problem, lambda _: runs, position, start, demand, moves=False) for start in starts]
    return next(iter(_apart([trial for trial in tuned if trial], 1)), None)


def safest_cuts(problem: Problem, runs: Run, marks: Marks, demand: Demand) -> Trial | None:
    """The cuts that are most likely to meet every limit, for runs that are already made."""
    # With a demand that cannot be met and nothing else to gain, the elastic search comes as near to it as it can.
    indifferent, nowhere = dataclasses.replace(problem, objectives=INDIFFERENT), np.zeros(0)
    widest = tune_cuts(indifferent, runs, nowhere, marks, demand._replace(offsets=WIDEST_MARGIN))
    if widest is None or not problem.ensemble.is_uncertain:
        return widest
    # What counts for a probability is each margin in its own standard deviations, which are now known.
    spreads = np.maximum(np.asarray(widest.outcome.std), CLEARANCE)
    return tune_cuts(indifferent, runs, nowhere, widest.marks, Demand(0.0, _CERTAIN * spreads, spreads))


def _too_many_failed(problem: Problem, runs: Run) -> bool:
    """Whether more runs failed than the probability leaves room for."""
    ok = np.asarray(runs.ok)
    return bool(not ok.any() or np.sum(~ok) > np.ceil((1 - problem.probability) * len(ok)))


def _tried(problem: Problem, runs: Run, position: Position, marks: Marks, demand: Demand) -> _Linearised | None:
    """None if too many runs failed, or if the objective has no value."""
    if _too_many_failed(problem, runs):
        return None
    ok = np.asarray(runs.ok)
    outcome, slopes = outcome_with_slopes(problem.goal, runs, marks)
    objectives, by_pools = jax.device_get(problem.objectives(outcome.pools))
    fields = zip(jax.tree.leaves(by_pools), jax.tree.leaves(slopes.pools), strict=True)
    objective_slopes = (
        sum(np.tensordot(by_field[ok], field[ok], by_field.ndim) for by_field, field in fields) / ok.sum()
    )
    margins = (demand.surplus(outcome) / demand.units)[problem.is_limited] - CLEARANCE
    margin_slopes = (np.asarray(slopes.mean - demand.deviations * slopes.std).T / demand.units).T[problem.is_limited]
    if not all(np.isfinite(np.asarray(each)).all() for each in (objectives, objective_slopes, margins, margin_slopes)):
        return None
    shortfall = -min(margins.min(initial=0), outcome.clearances.min(initial=0))
    trial = Trial(position, marks, float(objectives[ok].mean()), float(shortfall), outcome)
    return _Linearised(trial, np.asarray(objective_slopes), margins, margin_slopes, np.asarray(slopes.clearances))


def _scale(trial: Trial) -> float:
    """Above this size an objective counts by its logarithm, so that its unit does not matter."""
    return abs(trial.objective) / 10 or 1.0


def _merit(trial: Trial, scale: float) -> float:
    return float(np.arcsinh(trial.objective / scale)) - _PRICE * trial.shortfall


def _is_near(trial: Trial, others: Sequence[Trial]) -> bool:
    return any(np.abs(trial.position - other.position).max(initial=0) <= _APART for other in others)


def _apart(trials: list[Trial], count: int) -> list[Trial]:
    """Up to `count` of the best trials, of which no two are near each other."""
    scale, chosen = max(map(_scale, trials), default=1.0), []
    for trial in sorted(trials, key=lambda trial: -_merit(trial, scale)):
        if not _is_near(trial, chosen):
            chosen.append(trial)
    return chosen[:count]


def _ascend(
    problem: Problem,
    runs_at: Callable[[Position], Run],
    position: Position,
    marks: Marks,
    demand: Demand,
    known: Sequence[Trial] = (),
    moves: bool = True,
) -> Trial | None:
    """The best trial of one climb. The optimiser's variables are the position in strides, the marks, and the slack."""
    from scipy.optimize import minimize  # slow to import

    free = len(position) if moves else 0
    units = np.concatenate([np.full(free, _STRIDE), np.ones(marks.size)])
    first = _tried(problem, runs_at(position), position, marks, demand)
    if first is None:
        return None
    start = np.concatenate([position[:free] / _STRIDE, marks.ravel(), [-first.margins.min(initial=0)]])
    scale = _scale(first.trial)
    seen: dict[bytes, _Linearised | None] = {start[:-1].tobytes(): first}
    visited, idle = [position], []

    def at(x: np.ndarray) -> _Linearised | None:
        if (key := x[:-1].tobytes()) not in seen:
            moved = np.clip(x[:free] * _STRIDE, 0, 1) if moves else position
            if 0 < np.abs(np.array(visited) - moved).max(axis=1, initial=0).min() < _IDLE_STEP:
                idle.append(moved)
                if len(idle) > _MOST_IDLE_RUNS:
                    raise StopIteration
            visited.append(moved)
            seen[key] = _tried(problem, runs_at(moved), moved, x[free:-1].reshape(-1, 2).copy(), demand)
        return seen[key]

    def by_variables(slopes: np.ndarray, by_slack: float) -> np.ndarray:
        slopes = np.atleast_2d(slopes)[:, -len(units) :] * units
        return np.column_stack([slopes, np.full(len(slopes), by_slack)])

    # A point that cannot be run looks like the start, but far worse, so the line search backs away from it.
    def loss(x: np.ndarray) -> float:
        tried = at(x)
        return _PRICE * x[-1] - np.arcsinh(tried.trial.objective / scale) if tried else _PRICE * (1 + start[-1])

    def loss_slopes(x: np.ndarray) -> np.ndarray:
        tried = at(x) or first
        return by_variables(-tried.objective_slopes / np.hypot(tried.trial.objective, scale), _PRICE)[0]

    def constraints(x: np.ndarray) -> np.ndarray:
        tried = at(x) or first
        return np.concatenate([tried.margins + x[-1], tried.trial.outcome.clearances])

    def constraint_slopes(x: np.ndarray) -> np.ndarray:
        tried = at(x) or first
        return np.vstack([by_variables(tried.margin_slopes, 1.0), by_variables(tried.clearance_slopes, 0.0)])

    def stop_on_known_hill(x: np.ndarray) -> None:
        if (tried := at(x)) and _is_near(tried.trial, known):
            raise StopIteration

    with suppress(StopIteration):
        minimize(
            loss,
            start,
            jac=loss_slopes,
            method="SLSQP",
            callback=stop_on_known_hill,
            bounds=[(0, 1 / _STRIDE)] * free + [problem.goal.mark_range] * marks.size + [(0, None)],
            constraints={"type": "ineq", "fun": constraints, "jac": constraint_slopes},
            options={"maxiter": _MOST_STEPS, "ftol": _TOLERANCE if moves else _TOLERANCE_OF_CUTS},
        )
    return max((tried.trial for tried in seen.values() if tried), key=lambda trial: _merit(trial, scale))
