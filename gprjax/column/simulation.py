"""`simulate`: a process in, its outlet out."""

import logging

import numpy as np

from gprjax.column.accuracy.refinement import converged
from gprjax.column.evaluation import data_range, evaluate
from gprjax.column.model.feed import Values
from gprjax.column.model.process import Process, checked_times
from gprjax.column.solution import Solution
from gprjax.core.checks import is_traced, require_double_precision
from gprjax.core.errors import InputError

_log = logging.getLogger("gprjax")


def simulate(process: Process, times: Values | None = None, *, profiles: bool = False, throw: bool = True) -> Solution:
    """Run a process, and report at `times` (s), by default the process's own. `profiles` adds the column's inside.

    With a solver, as `refine` sets it, this is a pure function: `jit`, `vmap`, and forward and reverse derivatives
    work for every value in the process. Without one, it first refines to an accuracy of 1e-3.

    A run that fails raises `ConvergenceError`, and one that leaves the isotherm's data logs a warning. With
    `throw=False`, and under `jit` or `vmap`, it does neither: `status` and `extrapolated` tell, and failures are NaN.
    """
    if not isinstance(process, Process):
        raise InputError(f"simulate needs a Process, not {type(process).__name__}. Read a file with cadet.read(path).")
    require_double_precision()
    at = process.times if times is None else checked_times(times, process.feed)
    if process.solver is None:
        solver, solution = converged(process, at, throw=throw)
        if profiles:
            solution = evaluate(process.replace(solver=solver), at, profiles)
    else:
        solution = evaluate(process, at, profiles)
    if throw and not is_traced(solution.status):
        solution.check()
        warn_of_extrapolation(process, solution)
    return solution


def warn_of_extrapolation(process: Process, solution: Solution) -> None:
    if is_traced(solution.extrapolated, solution.reached) or not np.any(np.asarray(solution.extrapolated)):
        return
    known, reached = np.asarray(data_range(process)), np.asarray(solution.reached)
    for i in np.flatnonzero(solution.extrapolated):
        side = int(reached[1, i] > known[1, i])
        _log.warning(
            "%s reaches %.4g in the column, but the isotherm's data %s at %.4g. Beyond that the result is an "
            "extrapolation: measure there, or look at its error bars.",
            *(solution.names[i], reached[side, i], ("start", "end")[side], known[side, i]),
        )
