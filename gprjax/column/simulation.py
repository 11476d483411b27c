"""`simulate`: a process in, its outlet out.

This adds to one compiled run what only eager code can do: choosing a grid if there is none, moving default output times
onto the peaks, raising an error, and warning of extrapolation.
"""

import logging
from functools import partial

import numpy as np

from gprjax.column.accuracy.output_times import with_peaks_shown
from gprjax.column.accuracy.refinement import converged
from gprjax.column.evaluation import data_range, evaluate
from gprjax.column.model.feed import Values
from gprjax.column.model.process import Process, checked_times
from gprjax.column.solution import Solution
from gprjax.core.checks import is_traced, require_double_precision
from gprjax.core.compiled import is_eager
from gprjax.core.errors import InputError

_log = logging.getLogger("gprjax")


def simulate(process: Process, times: Values | None = None, *, profiles: bool = False, throw: bool = True) -> Solution:
    """Run a process, and report at `times` (s), by default the process's own. `profiles` adds the column's inside.

    With a solver, as `refine` sets it, this is a pure function: `jit`, `vmap`, and forward and reverse derivatives
    work for every value in the process. Without one, it first refines to an accuracy of 1e-3.

    If the process was given no times and its even ones would miss a peak, they are moved to show it, so read them from
    the solution. Under `jit` or `vmap` they stay where `refine` put them, and `missed_peak` tells of a miss.

    A run that fails raises `ConvergenceError`, and one that leaves the isotherm's data logs a warning. With
    `throw=False`, and under `jit` or `vmap`, it does neither: `status` and `extrapolated` tell, and failures are NaN.
    """
    if not isinstance(process, Process):
        raise InputError(f"simulate needs a Process, not {type(process).__name__}. Read a file with cadet.read(path).")
    require_double_precision()
    at = None if times is None else checked_times(times, process.feed)

    if process.solver is None:
        solver, solution = converged(process, at, throw=throw)
        if profiles and not int(solution.status):
            solution = evaluate(process.replace(solver=solver), solution.times, profiles)
    else:
        solution = evaluate(process, process.times if at is None else at, profiles)
        if at is None and process.movable_times and is_eager():
            solution = with_peaks_shown(solution, partial(evaluate, process, profiles=profiles))

    if throw and not is_traced(solution.status):
        solution.check()
        warn_of_extrapolation(process, solution)
    return solution


def warn_of_extrapolation(process: Process, solution: Solution) -> None:
    """Log a warning for each component that left the range of the isotherm's data where there was solute to bind."""
    if is_traced(solution.extrapolated, solution.reached) or not np.any(np.asarray(solution.extrapolated)):
        return
    known, reached = np.asarray(data_range(process)), np.asarray(solution.reached_with_solute)
    for i in np.flatnonzero(solution.extrapolated):
        side = int(reached[1, i] > known[1, i])
        _log.warning(
            "%s reaches %.4g in the column, but the isotherm's data %s at %.4g. Beyond that the result is an "
            "extrapolation: measure there, or look at its error bars.",
            *(solution.names[i], reached[side, i], ("start", "end")[side], known[side, i]),
        )
