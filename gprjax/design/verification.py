"""The check of a design on draws that the search never saw, and on a refined grid.

The search is optimistic in three ways: it fits its own draws, it takes the margins for normal, and its grid is coarse.
So its answer is run again with fresh draws on a grid refined for it, and the runs that meet every limit at once are
counted. If they are too few, or needlessly many, the search's margins are shifted to agree with the check at this point
(constraint adaptation: Chachuat, Marchetti and Bonvin, 2008). The search then climbs again, and new draws check that.
"""

from statistics import NormalDist

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from gprjax.core.errors import ConvergenceError
from gprjax.design.ensemble import Run
from gprjax.design.goal import Outcome, outcome_of_rule
from gprjax.design.grids import check_solver
from gprjax.design.problem import Problem
from gprjax.design.recipe import describe
from gprjax.design.result import Design
from gprjax.design.search import CLEARANCE, Demand, Search, Trial, tune_cuts

_ROUNDS = 6
# The search aims above the probability by this many standard errors of the check, so that most answers pass at once.
_AIM = 1.0
_NEARBY = 0.1  # of the bounds; within this, a refined grid still serves
_MISSED = 0.02  # a shortfall of the margins that is no longer the search's own tolerance
_WASTE, _WASTED_DEVIATIONS = 0.03, 0.5  # a margin is needlessly wide if it exceeds the sum of these
_CORRECTABLE = 0.5  # the largest shift of a margin that is made without moving the search to the refined grid


def first_demand(problem: Problem) -> Demand:
    """What the search asks of its margins before any check."""
    return Demand(NormalDist().inv_cdf(_aim(problem)) if problem.ensemble.is_uncertain else 0.0)


def verified(search: Search, trial: Trial, key: PRNGKeyArray) -> Design:
    """The design near `trial` that passes the check. If none does, the error says how near the last one came."""
    problem, recipe, ensemble = search.problem, search.problem.recipe, search.problem.ensemble
    demand, passed, refined_at, solver = first_demand(problem), None, None, search.solver
    for attempt in range(_ROUNDS):
        if refined_at is None or np.abs(trial.position - refined_at).max(initial=0) > _NEARBY:
            process = recipe.process(recipe.values(trial.position))
            refined_at, solver = trial.position, check_solver(problem, process, trial.outcome.rule)
        members = ensemble.members(jax.random.fold_in(key, attempt), problem.checks)
        runs = ensemble.run(trial.position, members, solver, slopes=False, show_peaks=True)
        if not runs.ok.any():
            raise ConvergenceError(f"The process could not be run at {describe(recipe.values(trial.position))}.")
        checked = outcome_of_rule(problem.goal, runs, trial.outcome.rule)
        needed = _needed_margins(problem, runs, checked)

        final = checked
        if not ensemble.is_uncertain:  # with no draws to overfit, the cuts may be tuned on the refined run itself
            tuned = tune_cuts(problem, runs, trial.position, trial.marks, Demand(0.0))
            final = tuned.outcome if tuned else checked
        design = Design.of(problem, search, trial, solver, runs, final)
        surplus = demand.surplus(trial.outcome)
        if design.probability >= problem.probability:
            is_wasteful = (surplus < _WASTE) & (needed > _WASTE + _WASTED_DEVIATIONS * checked.std)
            is_off = not ensemble.is_uncertain and np.any((needed < -_WASTE)[problem.is_limited])
            if attempt or not (is_wasteful[problem.is_limited].any() or is_off):
                return design
            passed = design
        elif attempt and (trial.shortfall > _MISSED or attempt == _ROUNDS - 1):
            return passed or _give_up(problem, design)

        if attempt and np.abs(trial.outcome.mean - checked.mean)[problem.is_limited].max(initial=0) > _CORRECTABLE:
            search, demand = Search(problem, search.members, solver), first_demand(problem)
        else:
            # Each failure asks for more room, since the shift itself changes a little as the values move.
            demand = demand._replace(offsets=demand.offsets + surplus - needed + CLEARANCE * (2**attempt - 1))
        trial = search.climb(trial, demand) or trial
    raise AssertionError("The last round returns or raises.")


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
    deviations = np.min((mean / std)[limited]) - np.quantile(worst, may_miss)
    return mean - deviations * std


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
