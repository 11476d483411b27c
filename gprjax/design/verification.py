"""The check of a design on draws that the search never saw, and on a refined grid.

The search errs in three ways: it follows a few guides, it takes their margins for normal, and its grid is coarse. So
its answer is run again with many draws on a grid refined for it, and its margins are shifted to agree with those runs
at this point (constraint adaptation: Chachuat, Marchetti and Bonvin, 2008). It then climbs again.

That is first rehearsed with all the search's own draws. Then fresh draws are run, and those that meet every limit at
once are counted. If they are too few, or needlessly many, the margins are shifted once more, and new draws check that.
"""

from statistics import NormalDist

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from gprjax.column import Solver
from gprjax.core.errors import ConvergenceError
from gprjax.design.ensemble import Run
from gprjax.design.goal import Outcome, outcome_of_rule
from gprjax.design.grids import Refined, check_solver
from gprjax.design.problem import Problem
from gprjax.design.recipe import describe
from gprjax.design.result import Design
from gprjax.design.search import CLEARANCE, Demand, Search, Trial, tune_cuts

_REHEARSALS, _ROUNDS = 3, 6
# The search aims above the probability by this many standard errors of the check, so that most answers pass at once.
_AIM = 2.0
_NEARBY = 0.1  # of the bounds; within this, a refined grid and a shift of the margins still serve
_UNMOVED = 0.005  # of the bounds; a correction that moves the values less is not worth another check
_MISSED = 0.02  # a shortfall of the margins that is no longer the search's own tolerance
_WASTE, _WASTED_DEVIATIONS = 0.03, 0.5  # a margin is needlessly wide if it exceeds the sum of these
_CORRECTABLE = 0.5  # the largest shift of a margin that is made without moving the search to the refined grid
_FEWEST_MISSES = 4  # for a quantile to be read off the runs themselves; with fewer beyond it, it is too noisy
_TAIL = 1 / 3  # of the runs, through whose lowest margins a normal tail is drawn in that case


def first_demand(problem: Problem) -> Demand:
    """What the search asks of its margins before any check."""
    return Demand(NormalDist().inv_cdf(_aim(problem)) if problem.ensemble.is_uncertain else 0.0)


def verified(search: Search, trial: Trial, key: PRNGKeyArray) -> Design:
    """The design near `trial` that passes the check. If none does, the error says how near the last one came."""
    problem, ensemble, grid = search.problem, search.problem.ensemble, _CheckGrid(search.problem)
    demand, passed = first_demand(problem), None
    if ensemble.is_uncertain:
        trial, demand = _rehearsed(search, trial, demand, grid)
    for attempt in range(_ROUNDS):
        solver, runs = grid.fresh_runs(trial, jax.random.fold_in(key, attempt))
        checked = outcome_of_rule(problem.goal, runs, trial.outcome.rule)
        needed = _needed_margins(problem, runs, checked)

        final = checked
        if not ensemble.is_uncertain:  # with no draws to overfit, the cuts may be tuned on the refined run itself
            tuned = tune_cuts(problem, runs, trial.position, trial.marks, Demand(0.0))
            final = tuned.outcome if tuned else checked
        design = Design.of(problem, search, trial, solver, runs, final)
        surplus, has_passed = demand.surplus(trial.outcome), design.probability >= problem.probability
        if has_passed:
            is_wasteful = (surplus < _WASTE) & (needed > _WASTE + _WASTED_DEVIATIONS * checked.std)
            is_off = not ensemble.is_uncertain and np.any((needed < -_WASTE)[problem.is_limited])
            if attempt or not (is_wasteful[problem.is_limited].any() or is_off):
                return design
            passed = design
        elif attempt and (trial.shortfall > _MISSED or attempt == _ROUNDS - 1):
            return passed or _give_up(problem, design)

        is_far_off = np.abs(trial.outcome.mean - checked.mean)[problem.is_limited].max(initial=0) > _CORRECTABLE
        if attempt and is_far_off and search.solver.grids != solver.grids:
            search, demand = Search(problem, search.members, solver), first_demand(problem)
        else:
            # Each failure asks for more room, since the shift itself changes a little as the values move.
            demand = demand._replace(offsets=demand.offsets + surplus - needed + CLEARANCE * (2**attempt - 1))
        before, trial = trial, search.climb(trial, demand) or trial
        if has_passed and not ensemble.is_uncertain and _distance(trial, before) < _UNMOVED:
            return design
    raise AssertionError("The last round returns or raises.")


class _CheckGrid:
    """The refined grid. It is chosen anew when the values have moved far, or for a lone run at all."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._last: tuple[Trial, Refined] | None = None

    def at(self, trial: Trial) -> Refined:
        ensemble = self.problem.ensemble
        if self._last is None or not ensemble.is_uncertain or _distance(trial, self._last[0]) > _NEARBY:
            self._last = trial, check_solver(self.problem, ensemble.process(trial.position), trial.outcome.rule)
        return self._last[1]

    def fresh_runs(self, trial: Trial, key: PRNGKeyArray) -> tuple[Solver, Run]:
        """The solver, and the check's runs with it."""
        problem, ensemble = self.problem, self.problem.ensemble
        (solver, solution), runs = self.at(trial), None
        if solution is not None and not ensemble.is_uncertain:  # the one run was made in choosing the grid
            runs = ensemble.as_runs(solution, ensemble.process(trial.position).replace(solver=solver))
        if runs is None:
            members = ensemble.members(key, problem.checks)
            runs = ensemble.run(trial.position, members, solver, slopes=False, show_peaks=True)
        if not runs.ok.any():
            values = describe(problem.recipe.values(trial.position))
            raise ConvergenceError(f"The process could not be run at {values}.")
        return solver, runs


def _rehearsed(search: Search, trial: Trial, demand: Demand, grid: _CheckGrid) -> tuple[Trial, Demand]:
    """The answer, and the demand on the guides, once they agree with all the search's draws on the refined grid."""
    problem = search.problem
    for _ in range(_REHEARSALS):
        runs, outcome = search.on_all_members(trial, grid.at(trial).solver)
        shift = demand.surplus(trial.outcome) - _needed_margins(problem, runs, outcome)
        demand = demand._replace(offsets=demand.offsets + shift)
        before, trial = trial, search.climb(trial, demand) or trial
        is_binding = problem.is_limited & (demand.surplus(trial.outcome) < _WASTE)
        is_large = np.abs(shift) > _WASTE + _WASTED_DEVIATIONS * outcome.std
        if _distance(trial, before) <= _NEARBY and not np.any(is_large & is_binding):
            break
    return trial, demand


def _distance(trial: Trial, other: Trial) -> float:
    return float(np.abs(trial.position - other.position).max(initial=0))


def _aim(problem: Problem) -> float:
    wanted = problem.probability
    return min(wanted + _AIM * np.sqrt(wanted * (1 - wanted) / problem.checks), (1 + wanted) / 2)


def _needed_margins(problem: Problem, runs: Run, checked: Outcome) -> Float[np.ndarray, " limits"]:
    """The margins as the check sees them: all are zero or more if the aimed-at share of runs meets every limit.

    Each is its mean less a common number of standard deviations, which is read from the runs and not from a normal law.
    """
    ok, limited = np.asarray(runs.ok), problem.is_limited
    mean, std = np.asarray(checked.mean), np.asarray(checked.std)
    if not problem.ensemble.is_uncertain or not limited.any():
        return mean
    worst = np.min((np.asarray(checked.margins)[ok] / std)[:, limited], axis=1)
    may_miss = max(1 - _aim(problem) / ok.mean(), 0.0)  # a run that failed has used up some of the room
    deviations = np.min((mean / std)[limited]) - _low_quantile(worst, may_miss)
    return mean - deviations * std


def _low_quantile(values: Float[np.ndarray, " runs"], share: float) -> float:
    """Where few values lie below it, the quantile is read off a line through the tail of their normal quantile plot."""
    if share == 0 or share * len(values) >= _FEWEST_MISSES:
        return float(np.quantile(values, share))
    tail, normal = np.sort(values)[: max(round(_TAIL * len(values)), 2)], NormalDist()
    scores = [normal.inv_cdf((rank + 0.625) / (len(values) + 0.25)) for rank in range(len(tail))]  # Blom's positions
    return float(np.polyval(np.polyfit(scores, tail, 1), normal.inv_cdf(share)))


def _give_up(problem: Problem, nearest: Design) -> Design:
    reached = np.stack([nearest.pools.purity, nearest.pools.recovery]).reshape(2, -1, len(problem.target_names))
    share = 1 - problem.probability if problem.ensemble.is_uncertain else 0.0
    sure = np.nanquantile(reached, share, axis=1)
    parts = [
        f'"{name}" has a purity of {purity:.2%} and a recovery of {recovery:.1%}'
        for name, (purity, recovery) in zip(problem.target_names, sure.T, strict=True)
    ]
    chance = ""
    if problem.ensemble.is_uncertain:
        chance = f", each with probability {problem.probability:g}, and {nearest.probability:.0%} of draws pass"
    remedy = "Relax the limits or widen the bounds" + (", or add data" if problem.ensemble.is_uncertain else "")
    raise NoDesignError(
        f"No design within the bounds meets the limits. At the nearest, {describe(nearest.values)}, "
        f"{' and '.join(parts)}{chance}. {remedy}.",
        nearest,
    )


class NoDesignError(ConvergenceError):
    """Nothing within the bounds meets the limits. `nearest` is the design that came closest."""

    def __init__(self, message: str, nearest: Design | None = None) -> None:
        super().__init__(message)
        self.nearest = nearest
