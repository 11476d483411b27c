"""The grids on which a design is searched for and checked.

`refine` judges a grid by the outlet at every time, which a sharp front makes costly. A design depends only on amounts,
and those settle long before the shape of a front does. So here the grid is doubled, and the tolerance of the time steps
halved, until the amounts that matter no longer change. Where polynomials cannot follow the process, `refine` is used.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from gprjax.column import Process, Solution, Solver
from gprjax.column.accuracy.refinement import TIME_LIMIT
from gprjax.column.accuracy.resolutions import STRIDE, Levels, SchemeFamily
from gprjax.column.accuracy.trial_runs import TrialRuns
from gprjax.column.model.solver import LEAST_TOLERANCE
from gprjax.design import cycles
from gprjax.design.cuts import Cuts
from gprjax.design.goal import elution_of, pools_by_rule
from gprjax.design.problem import Problem
from gprjax.estimation.processes import refined_solver

# Grids are counted in doublings from the one at which `refine` starts.
_COARSEST, _FINEST = -1, 5
_COARSEST_FOR_CYCLES = 1  # in the check: a cycle is only as steady as its time steps are accurate
# In units of the accuracy: the error in the running totals, as a share of the feed; the error in a purity or a
# recovery, as a share of the loss that its limit allows; and the tolerance in time on the coarsest grid.
_IN_TOTALS, _IN_LOSSES, _IN_TIME = 10, 20, 5
_ROUGHEST, _LOOSEST = 0.03, 0.01  # for the totals and the tolerance, whatever the accuracy

Figures = Callable[[Solution], np.ndarray]  # in units of the error that each may have


class Refined(NamedTuple):
    """A solver, and the mean model's run with it if that has been made."""

    solver: Solver
    solution: Solution | None = None


def search_solver(problem: Problem) -> Solver:
    """A rough solver, chosen in the middle of the bounds, unless the user's process has its own."""
    process = problem.ensemble.example
    if process.solver is not None:
        return process.solver
    run = _whole_run(problem, process, cycles.cycles_to_fill(process) if problem.goal.cyclic else 1)
    pair = _settled(run, problem.accuracy, _COARSEST, lambda solution: _totals(problem, process, solution))
    return pair[0].solver if pair else refined_solver(run, _error_in_totals(problem))


def check_solver(problem: Problem, process: Process, rule: Cuts) -> Refined:
    """A solver on which the outlet's totals have settled, and the purities and recoveries of this rule."""
    goal = problem.goal

    def figures(solution: Solution) -> np.ndarray:
        pools = pools_by_rule(goal, elution_of(goal, solution, process.feed), rule)
        losses = (1 - np.stack([pools.purity, pools.recovery])) / (1 - goal.limits)
        return np.append(losses / (_IN_LOSSES * problem.accuracy), _totals(problem, process, solution))

    run = _whole_run(problem, process, problem.ensemble.cycles_for(float(np.sum(process.feed.durations))))
    pair = _settled(run, problem.accuracy, _COARSEST_FOR_CYCLES if goal.cyclic else _COARSEST, figures)
    if pair is None:
        return Refined(refined_solver(run, problem.accuracy))
    # A design without uncertainty sits right on its limits, and has only one run to pay for.
    return pair[0] if problem.ensemble.is_uncertain else pair[1]


def _error_in_totals(problem: Problem) -> float:
    return min(_IN_TOTALS * problem.accuracy, _ROUGHEST)


def _totals(problem: Problem, process: Process, solution: Solution) -> np.ndarray:
    elution = jax.device_get(elution_of(problem.goal, solution, process.feed))
    counts = (elution.weights > 0) & (elution.supplied > 0)
    return elution.amounts[:, counts] / elution.supplied[counts] / _error_in_totals(problem)


def _whole_run(problem: Problem, process: Process, count: int) -> Process:
    points = problem.ensemble.points
    if problem.goal.cyclic:
        return cycles.reported_at_the_end(process, count, points)
    switches = np.asarray(process.feed.switch_times)
    return process.replace(times=np.linspace(switches[0], switches[-1], points))


class _LooseFamily(SchemeFamily):
    """The usual schemes with one tolerance in time for each doubling. Errors in time largely cancel in an amount."""

    @cached_property
    def tolerances(self) -> list[float]:
        loosest = min(_IN_TIME * self.accuracy, _LOOSEST)
        return [max(loosest / 2**halvings, LEAST_TOLERANCE) for halvings in range(_FINEST - _COARSEST + 1)]

    def doubled(self, times: int) -> Levels:
        in_space = self.moved(self.first, STRIDE * times, *range(len(self.ladders)))[:-1]
        return (*in_space, times - _COARSEST)


def _settled(run: Process, accuracy: float, first: int, figures: Figures) -> tuple[Refined, Refined] | None:
    """The first grid, from so many doublings on, whose figures are within 1 of the next one's; and that next one."""
    family = _LooseFamily(run, accuracy)
    runs = TrialRuns(family, run.times, time.monotonic() + TIME_LIMIT)
    with suppress(TimeoutError):
        for times in range(first, _FINEST):
            levels = family.doubled(times), family.doubled(times + 1)
            runs.run_ahead(levels[1], levels[:1])
            coarse, fine = map(runs.run, levels)
            if times > max(first, 0) and not fine.ok:
                break
            if coarse.ok and fine.ok and np.abs(figures(coarse) - figures(fine)).max(initial=0) < 1:
                return Refined(runs.solver(levels[0]), coarse), Refined(runs.solver(levels[1]), fine)
    return None
