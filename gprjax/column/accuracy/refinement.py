"""Choosing a grid and a tolerance for an accuracy."""

import dataclasses
import time
from typing import Any

import equinox as eqx
import jax
import numpy as np

from gprjax.column.accuracy.grid_search import GridSearch, distance
from gprjax.column.accuracy.resolutions import families
from gprjax.column.evaluation import evaluate
from gprjax.column.model.feed import Values
from gprjax.column.model.process import Process, checked_times
from gprjax.column.model.solver import Solver
from gprjax.column.solution import Solution
from gprjax.column.time.stepping import Status
from gprjax.core.checks import require_double_precision
from gprjax.core.compiled import is_eager
from gprjax.core.errors import ConvergenceError, InputError

DEFAULT_ACCURACY = 1e-3
TIME_LIMIT = 300.0
# Shares of the accuracy for the estimated error of a reference, and of a run that is itself the result.
_REFERENCE_SHARE, _RESULT_SHARE = 0.25, 0.5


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
    process's own). This runs eagerly, and raises `ConvergenceError` if no grid gets there within `time_limit` seconds.
    With `finite_volumes`, the units that bind get cells and shells, which are CADET's own schemes.
    """
    at = process.times if times is None else checked_times(times, process.feed)
    search, failure = _search(process, at, accuracy, _REFERENCE_SHARE, time_limit, finite_volumes)
    if search.levels is None:
        raise ConvergenceError(failure)
    return process.replace(solver=search.solver(search.coarsen(search.levels)))


def solver_error(process: Process, accuracy: float = DEFAULT_ACCURACY, *, times: Values | None = None) -> float:
    """How far the process's own solver is from a run well within `accuracy`, in the measure of `refine`."""
    if process.solver is None:
        raise InputError("The process has no solver whose error could be measured. Call refine.")
    at = process.times if times is None else checked_times(times, process.feed)
    return distance(evaluate(process, at), converged(process, at, accuracy)[1])


def converged(
    process: Process, times: Any, accuracy: float = DEFAULT_ACCURACY, time_limit: float = TIME_LIMIT, throw: bool = True
) -> tuple[Solver, Solution]:
    """A run well within `accuracy` and its solver, without the search for a cheaper one."""
    search, failure = _search(process, times, accuracy, _RESULT_SHARE, time_limit)
    if search.levels is not None:
        return search.solver(search.levels), search.run(search.levels)
    if throw:
        raise ConvergenceError(failure)
    levels, last = next(reversed(search.runs.items()))
    failed = jax.tree.map(lambda x: x * np.nan if eqx.is_inexact_array(x) else x, last)
    status = np.asarray(int(last.status) or Status.NOT_CONVERGED)
    return search.solver(levels), dataclasses.replace(failed, times=last.times, status=status)


def check_accuracy(accuracy: float) -> None:
    if not 1e-8 <= accuracy <= 0.1:
        raise InputError(f"accuracy must be from 1e-8 to 0.1, as a share of the outlet's peak, not {accuracy!r}.")


def _search(
    process: Process, times: Any, accuracy: float, share: float, time_limit: float, finite_volumes: bool = False
) -> tuple[GridSearch, str]:
    """The first search that converges, or else the last one and what to tell the user."""
    require_double_precision()
    if not is_eager():
        raise InputError(
            "Under jit, vmap or grad a process needs a fixed grid. Call process = gprjax.refine(process) outside first."
        )
    check_accuracy(accuracy)
    deadline, candidates, searches = time.monotonic() + time_limit, families(process, accuracy), []
    for family in candidates[-1:] if finite_volumes else candidates:
        search = GridSearch(family, times, deadline)
        searches.append(search)
        try:
            search.converge(share * accuracy, failures=3 if family is candidates[-1] else 1)
        except TimeoutError:
            break
        hopeless = any(int(run.status) > Status.STEP_TOO_SMALL for run in search.runs.values())
        if search.levels is not None or hopeless:
            break
    search, reached = searches[-1], min(search.reached for search in searches) / share
    if reached == np.inf:
        reason = next((run.message for run in search.runs.values() if int(run.status)), "Raise the time limit.")
        return search, f"No grid gave a result. {reason}"
    return search, (
        f"No grid reached an accuracy of {accuracy:g} within the limits on size and time ({time_limit:g} s); about "
        f"{reached:.1g} is within reach. Ask for less, raise the time limit, or give the fronts their real dispersion."
    )
