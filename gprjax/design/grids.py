"""The grids on which a design is searched for and checked.

`refine` judges a grid by the outlet at every time, which a sharp front makes costly. A design depends only on amounts,
and those settle long before the shape of a front does. So here the grid is doubled until the amounts that matter
no longer change. The time steps get the tolerance that `refine` starts from, or a looser one on the coarsest grids.
Where polynomials cannot follow the process, `refine` takes over.
"""

import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from gprjax.column import Process, Solution, Solver
from gprjax.column.accuracy.refinement import TIME_LIMIT
from gprjax.column.accuracy.resolutions import STRIDE, SchemeFamily
from gprjax.column.accuracy.trial_runs import TrialRuns
from gprjax.design import cycles
from gprjax.design.cuts import Cuts
from gprjax.design.goal import elution_of, pools_by_rule
from gprjax.design.problem import Problem
from gprjax.estimation.processes import refined_solver

_MOST_DOUBLINGS = 5
# In units of the accuracy: the search's error in the running totals, as a share of the feed, and the check's error in
# a purity or a recovery, as a share of the loss that its limit allows.
_FOR_THE_SEARCH, _FOR_THE_CHECK = 10, 20
_ROUGHEST = 0.03

Figures = Callable[[Solution], np.ndarray]


def search_solver(problem: Problem) -> Solver:
    """A rough solver, chosen in the middle of the bounds, unless the user's process has its own."""
    process = problem.recipe.example
    if process.solver is not None:
        return process.solver

    def totals(solution: Solution) -> np.ndarray:
        elution = elution_of(problem.goal, solution, process.feed)
        counts = (np.asarray(elution.weights) > 0) & (np.asarray(elution.supplied) > 0)
        return np.asarray(elution.amounts)[:, counts] / np.asarray(elution.supplied)[counts]

    run = _whole_run(problem, process, cycles.cycles_to_fill(process) if problem.goal.cyclic else 1)
    allowed = min(_FOR_THE_SEARCH * problem.accuracy, _ROUGHEST)
    pair = _settled(run, problem.accuracy, -1, totals, allowed)
    return pair[0] if pair else refined_solver(run, allowed)


def check_solver(problem: Problem, process: Process, rule: Cuts) -> Solver:
    """A solver on which the purities and recoveries of these times or thresholds have settled."""
    goal = problem.goal

    def losses(solution: Solution) -> np.ndarray:
        pools = pools_by_rule(goal, elution_of(goal, solution, process.feed), rule)
        return (1 - np.stack([pools.purity, pools.recovery])) / (1 - goal.limits)

    run = _whole_run(problem, process, problem.ensemble.cycles_for(float(np.sum(process.feed.durations))))
    pair = _settled(run, problem.accuracy, 0, losses, _FOR_THE_CHECK * problem.accuracy)
    if pair is None:
        return refined_solver(run, problem.accuracy)
    # A design without uncertainty sits right on its limits, and has only one run to pay for.
    return pair[0] if problem.ensemble.is_uncertain else pair[1]


def _whole_run(problem: Problem, process: Process, count: int) -> Process:
    points = problem.ensemble.points
    if problem.goal.cyclic:
        return cycles.reported_at_the_end(process, count, points)
    switches = np.asarray(process.feed.switch_times)
    return process.replace(times=np.linspace(switches[0], switches[-1], points))


def _settled(
    run: Process, accuracy: float, first: int, figures: Figures, allowed: float
) -> tuple[Solver, Solver] | None:
    """The first solver whose figures are within `allowed` of the next one's, and that next one.

    The doubling starts `first` doublings from the usual grid.
    """
    family = SchemeFamily(run, accuracy)
    runs = TrialRuns(family, run.times, time.monotonic() + TIME_LIMIT)
    in_time = len(family.first) - 1

    def doubled(times: int) -> tuple[int, ...]:
        in_space = family.moved(family.first, STRIDE * times, *range(in_time))
        return family.moved(in_space, min(times, 1) - 1, in_time)

    with suppress(TimeoutError):
        for times in range(first, _MOST_DOUBLINGS):
            coarse, fine = runs.run(doubled(times)), runs.run(doubled(times + 1))
            if times > first and not fine.ok:
                break
            if coarse.ok and fine.ok and np.abs(figures(coarse) - figures(fine)).max(initial=0) < allowed:
                return runs.solver(doubled(times)), runs.solver(doubled(times + 1))
    return None
