"""Choosing a grid and a tolerance for an accuracy.

Nothing predicts a grid's error reliably for a nonlinear binding, so it is measured, by running the process on several
grids. This module tries the families of schemes in turn, and leaves the search within each to `grid_search`.
"""

import dataclasses
import math
import time

import equinox as eqx
import jax
import numpy as np

from gprjax.column.accuracy.grid_search import REFERENCE_SHARE, RESULT_SHARE, GridSearch
from gprjax.column.accuracy.outlet_error import outlet_error
from gprjax.column.accuracy.resolutions import families
from gprjax.column.accuracy.trial_runs import TrialRuns
from gprjax.column.evaluation import evaluate
from gprjax.column.model.feed import Values
from gprjax.column.model.process import Process, Times, checked_times
from gprjax.column.model.solver import Solver
from gprjax.column.solution import Solution, Status
from gprjax.core.checks import require_double_precision
from gprjax.core.compiled import is_eager
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.core.progress import progress

DEFAULT_ACCURACY = 1e-3
TIME_LIMIT = 300.0
# Failed runs that a family may have before it is given up. The last one has no other to hand over to.
_FAILURES, _FAILURES_OF_THE_LAST = 1, 3
_USUAL_RUNS = 15  # that a search makes with one compiled program


@progress("Choosing a grid")
def refine(
    process: Process,
    accuracy: float = DEFAULT_ACCURACY,
    *,
    times: Values | None = None,
    time_limit: float = TIME_LIMIT,
    finite_volumes: bool = False,
) -> Process:
    """The process with the cheapest grid and tolerance found to reach `accuracy`.

    Accuracy is the RMS error of the outlet over its peak, for the worst component, at `times` (by default the
    process's own). Default times that would miss a peak are moved to show it, and the result keeps them.

    This runs eagerly, and raises `ConvergenceError` if no grid gets there within `time_limit` seconds.
    With `finite_volumes`, the units that bind get cells and shells, which are CADET's own schemes.
    """
    at = None if times is None else checked_times(times, process.feed)
    searches = _search(process, at, accuracy, REFERENCE_SHARE, time_limit, finite_volumes)
    search = searches[-1]
    if search.reference is None:
        raise _failure(searches, REFERENCE_SHARE, time_limit)
    if at is None:
        process = process.replace(times=search.runs.times, movable_times=process.movable_times)
    return process.replace(solver=search.runs.solver(search.coarsen()))


def solver_error(process: Process, accuracy: float = DEFAULT_ACCURACY, *, times: Values | None = None) -> float:
    """How far the process's own solver is from a run well within `accuracy`, in the measure of `refine`."""
    if process.solver is None:
        raise InputError("The process has no solver whose error could be measured. Call refine.")
    at = None if times is None else checked_times(times, process.feed)
    _, reference = converged(process, at, accuracy)
    return outlet_error(evaluate(process, reference.times).outlet, reference.outlet, reference.scale)


@progress("Choosing a grid")
def converged(
    process: Process,
    times: Times | None = None,
    accuracy: float = DEFAULT_ACCURACY,
    time_limit: float = TIME_LIMIT,
    throw: bool = True,
) -> tuple[Solver, Solution]:
    """A run well within `accuracy` and its solver, without the search for a cheaper one.

    Without `times` it uses the process's own, which may move. With `throw=False`, a failure gives a solution of NaN.
    """
    searches = _search(process, times, accuracy, RESULT_SHARE, time_limit)
    runs, reference = searches[-1].runs, searches[-1].reference
    if reference is not None:
        return runs.solver(reference), runs.run(reference)
    if throw:
        raise _failure(searches, RESULT_SHARE, time_limit)
    levels, last = next(reversed(runs.solutions.items()))
    failed = jax.tree.map(lambda leaf: leaf * np.nan if eqx.is_inexact_array(leaf) else leaf, last)
    status = np.asarray(int(last.status) or Status.NOT_CONVERGED.value)
    return runs.solver(levels), dataclasses.replace(failed, times=last.times, status=status)


def check_accuracy(accuracy: float) -> None:
    """Raise unless `accuracy` can be reached and means something."""
    if not 1e-8 <= accuracy <= 0.1:
        raise InputError(f"accuracy must be from 1e-8 to 0.1, as a share of the outlet's peak, not {accuracy!r}.")


def _search(
    process: Process,
    times: Times | None,
    accuracy: float,
    share: float,
    time_limit: float,
    finite_volumes: bool = False,
) -> list[GridSearch]:
    """A search for each family that was tried. If any converged, it is the last."""
    require_double_precision()
    if not is_eager():
        raise InputError(
            "Under jit, vmap or grad a process needs a fixed grid. Call process = gprjax.refine(process) outside first."
        )
    check_accuracy(accuracy)
    movable = times is None and process.movable_times
    deadline, candidates, searches = time.monotonic() + time_limit, families(process, accuracy), []
    for family in candidates[-1:] if finite_volumes else candidates:
        runs = TrialRuns(family, process.times if times is None else times, deadline, _USUAL_RUNS)
        search = GridSearch(runs)
        searches.append(search)
        failures = _FAILURES_OF_THE_LAST if family is candidates[-1] else _FAILURES
        try:
            # Errors mean little at times that miss a peak, and a finer grid may reveal a peak that a coarse one smears.
            if movable:
                search.run_ahead(family.first, range(len(family.first)))
                runs.show_peaks(family.first)
            search.converge(share, failures)
            if movable and search.reference is not None and runs.show_peaks(search.reference):
                search.converge(share, failures)
        except TimeoutError:
            search.reference = None
            break
        statuses = {int(solution.status) for solution in runs.solutions.values()}
        if search.reference is not None or statuses & {Status.NO_INITIAL_STATE, Status.INVALID_INPUT}:
            break
    return searches


def _failure(searches: list[GridSearch], share: float, time_limit: float) -> ConvergenceError:
    """What to tell the user when no search converged."""
    least_error = min(search.error for search in searches)
    if least_error == np.inf:
        failed = [solution for solution in searches[-1].runs.solutions.values() if int(solution.status)]
        return ConvergenceError(f"No grid gave a result. {failed[0].message if failed else 'Raise the time limit.'}")
    # Rounded up to one digit, so that the suggestion is never the accuracy that has just failed.
    within_reach = least_error / share
    unit = 10 ** math.floor(math.log10(within_reach))
    return ConvergenceError(
        f"No grid reached an accuracy of {searches[-1].family.accuracy:g} within the limits on size and time "
        f"({time_limit:g} s); about {math.ceil(within_reach / unit) * unit:.1g} is within reach. Ask for less, raise "
        "the time limit, or give the fronts their real dispersion."
    )
