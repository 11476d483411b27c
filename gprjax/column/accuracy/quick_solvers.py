"""Solvers for a process that is about to change, where the full search of `refine` costs more than it saves.

Most processes are served by polynomials near the size at which a search starts. These functions try that with two or
three runs of one compiled program, and fall back on the full search.
"""

import time
from contextlib import suppress

from gprjax.column.accuracy.refinement import TIME_LIMIT, converged, refine
from gprjax.column.accuracy.resolutions import STRIDE, SchemeFamily, shared_grid
from gprjax.column.accuracy.trial_runs import TrialRuns
from gprjax.column.evaluation import evaluate
from gprjax.column.model.process import Process
from gprjax.column.model.solver import Solver
from gprjax.column.solution import Solution

# Shares of the accuracy for the distance from a finer run. The rest is left for that run's own error.
_ROUGH_SHARE, _FINE_SHARE = 0.75, 0.5


def rough_solver(process: Process, accuracy: float) -> Solver:
    """A cheap solver within `accuracy`. Where half the usual grid will do, three runs show it."""
    runs = _polynomial_runs(process, accuracy)
    family, usual = runs.family, runs.family.first
    directions = range(len(usual))
    reference = family.moved(usual, -STRIDE, directions[-1])
    halved = family.moved(usual, -STRIDE, *directions)
    solver = None
    with suppress(TimeoutError):
        for levels in (halved, family.moved(halved, -2, 0)):
            if not runs.distance(levels, reference) < _ROUGH_SHARE * accuracy:
                break
            solver = runs.solver(levels)
    solver = solver or refine(process, accuracy, times=process.times).solver
    assert solver is not None
    return solver


def fine_solver(process: Process, accuracy: float) -> tuple[Solver, Solution]:
    """A solver within `accuracy`, and its run. The usual grid passes if one finer in every way agrees."""
    runs = _polynomial_runs(process, accuracy)
    usual = runs.family.first
    finer = runs.family.moved(usual, STRIDE - 1, *range(len(usual)))
    with suppress(TimeoutError):
        if runs.run(usual).ok and runs.distance(usual, finer) < _FINE_SHARE * accuracy:
            return runs.solver(usual), runs.run(usual)
    return converged(process, process.times, accuracy)


def shared_run(process: Process) -> Solution:
    """A run on the process's own solver, by one of the programs that searches compile."""
    assert process.solver is not None
    return evaluate(process, process.times, padded_to=tuple(map(shared_grid, process.solver.grids)))


def _polynomial_runs(process: Process, accuracy: float) -> TrialRuns:
    return TrialRuns(SchemeFamily(process, accuracy), process.times, time.monotonic() + TIME_LIMIT)
