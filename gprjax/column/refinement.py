"""Choosing a grid and a tolerance for an accuracy.

First every direction is refined until halving it hardly changes the outlet, which gives a reference. Then each is
coarsened for as long as the outlet stays near that reference.
"""

import dataclasses
import logging
import time
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from gprjax.column.evaluation import evaluate
from gprjax.column.feed import Values
from gprjax.column.grid import Solver
from gprjax.column.ladder import Family, Levels, families
from gprjax.column.march import Status
from gprjax.column.process import Process, checked_times
from gprjax.column.solution import Solution
from gprjax.core.checks import is_traced, require_double_precision
from gprjax.core.errors import ConvergenceError, InputError

_log = logging.getLogger("gprjax")

DEFAULT_ACCURACY = 1e-3
_TIME_LIMIT = 300.0
_MAX_STEPS = 50_000
# Shares of the accuracy: for the reference's own error, and for the distance from it in successive rounds.
_REFERENCE_SHARE, _ROUNDS = 0.2, (0.25, 0.5, 0.75)


def refine(
    process: Process,
    accuracy: float = DEFAULT_ACCURACY,
    *,
    times: Values | None = None,
    time_limit: float = _TIME_LIMIT,
) -> Process:
    """The process with the cheapest grid and tolerance found to reach `accuracy`.

    Accuracy is the RMS error of the outlet over its peak, for the worst component, at `times` (by default the
    process's own). This runs eagerly, and raises `ConvergenceError` if no grid gets there within `time_limit` seconds.
    """
    at = process.times if times is None else checked_times(times, process.feed)
    search = _search(process, at, accuracy, time_limit)
    if search.levels is None:
        raise ConvergenceError(search.failure)
    return process.replace(solver=search.solver(search.coarsen(search.levels)))


def solver_error(process: Process, accuracy: float = DEFAULT_ACCURACY, *, times: Values | None = None) -> float:
    """How far the process's own solver is from a run well within `accuracy`, in the measure of `refine`."""
    if process.solver is None:
        raise InputError("The process has no solver whose error could be measured. Call refine.")
    at = process.times if times is None else checked_times(times, process.feed)
    return outlet_error(evaluate(process, at), converged(process, at, accuracy)[1])


def converged(
    process: Process, times: Any, accuracy: float = DEFAULT_ACCURACY, throw: bool = True
) -> tuple[Solver, Solution]:
    """A run well within `accuracy` and its solver, without the search for a cheaper one."""
    search = _search(process, times, accuracy, _TIME_LIMIT)
    if search.levels is not None:
        return search.solver(search.levels), search.run(search.levels)
    if throw:
        raise ConvergenceError(search.failure)
    levels, last = next(reversed(search.runs.items()))
    failed = jax.tree.map(lambda x: x * np.nan if eqx.is_inexact_array(x) else x, last)
    status = np.asarray(int(last.status) or Status.NOT_CONVERGED)
    return search.family.solver(levels, 1), dataclasses.replace(failed, times=last.times, status=status)


def outlet_error(solution: Solution, reference: Solution) -> float:
    """The worst component's RMS difference over its peak; infinite if either run failed.

    A component that hardly leaves the process has no peak to speak of. Its peak counts as at least 1% of its mean
    concentration in all the liquid.
    """
    if int(solution.status) or int(reference.status):
        return np.inf
    ours, theirs = np.asarray(solution.outlet), np.asarray(reference.outlet)
    peak: Float[np.ndarray, " components"] = np.maximum(np.abs(theirs).max(axis=0), np.asarray(reference.scale) / 100)
    return float(np.max(np.sqrt(np.mean((ours - theirs) ** 2, axis=0)) / peak))


class _Search:
    """The runs of one family of schemes. `levels` is the reference, if one was found."""

    def __init__(self, family: Family, times: Any, deadline: float) -> None:
        self.family, self.ladders, self.times, self.deadline = family, family.ladders, times, deadline
        self.runs: dict[Levels, Solution] = {}
        self.levels: Levels | None = None
        self.reached, self.slowest, self.failure = np.inf, 0.0, ""

    def run(self, levels: Levels) -> Solution:
        if levels not in self.runs:
            solver, start = self.family.solver(levels, _MAX_STEPS), time.monotonic()
            process = self.family.process.replace(solver=solver)
            run = jax.block_until_ready(evaluate(process, self.times, rooms=self.family.grids(levels, rooms=True)))
            self.runs[levels], self.slowest = run, max(self.slowest, time.monotonic() - start)
            report = solver.summary(), run.steps, run.rejected, Status(int(run.status)).name, time.monotonic() - start
            _log.debug("%s: %d steps and %d rejected, %s, %.2f s", *report)
        return self.runs[levels]

    def attempts(self, levels: Levels) -> int:
        return int(self.run(levels).steps) + int(self.run(levels).rejected)

    def solver(self, levels: Levels) -> Solver:
        """With room for the extra steps that other values may need."""
        return self.family.solver(levels, 20_000 if self.attempts(levels) < 4_000 else 4 * _MAX_STEPS)

    def moved(self, levels: Levels, direction: int, rungs: int) -> Levels:
        level = min(max(levels[direction] + rungs, 0), len(self.ladders[direction].rungs) - 1)
        return (*levels[:direction], level, *levels[direction + 1 :])

    def converge(self, failures: int) -> None:
        """Find the reference, giving up after more than so many failed runs."""
        levels, count = tuple(ladder.first for ladder in self.ladders), len(self.ladders)
        allowed = _REFERENCE_SHARE * self.family.accuracy
        previous = np.zeros(count)
        while True:
            run = self.run(levels)
            if int(run.status):
                self.failure, failures, errors = run.message, failures - 1, np.full(count, np.inf)
                if failures < 0 or int(run.status) != Status.STEP_TOO_SMALL:
                    return
            else:
                coarser = [self.moved(levels, i, -ladder.stride) for i, ladder in enumerate(self.ladders)]
                changes = np.array([outlet_error(self.run(each), run) for each in coarser])
                # The error left is the sum of all later changes. They are taken to fall as this one did, within limits.
                with np.errstate(all="ignore"):
                    falls = np.where((previous > 0) & (previous < np.inf), changes / previous, 0.4).clip(0.2, 0.7)
                falls[-1] = 0.25
                errors = changes * falls / (1 - falls)
                self.reached = min(self.reached, float(np.linalg.norm(errors)) / _REFERENCE_SHARE)
                if np.linalg.norm(errors) <= allowed:
                    self.levels = levels
                    return
                # A change is kept as the next one's yardstick only where the grid moves on.
                previous = np.where(
                    errors > allowed / np.sqrt(count), changes, np.where(falls < 0.4, changes / falls, 0)
                )
            finer = levels
            # Time errors are small beside a coarse grid's, so the tolerance tightens only once they matter.
            wanting = errors > allowed / np.sqrt(count)
            wanting[-1] &= errors[-1] > 0.1 * errors[:-1].max(initial=0) or count == 1
            for i in np.flatnonzero(wanting):
                if levels[i] == len(self.ladders[i].rungs) - 1:
                    return
                finer = self.moved(finer, int(i), self.ladders[i].stride)
            if time.monotonic() + 4 * self.slowest > self.deadline:
                return
            levels = finer

    def coarsen(self, levels: Levels) -> Levels:
        reference = self.run(levels)
        for share in _ROUNDS:
            for direction in reversed(range(len(levels))):
                while levels[direction] > 0 and time.monotonic() + self.slowest < self.deadline:
                    trial = self.moved(levels, direction, -1)
                    if outlet_error(self.run(trial), reference) > share * self.family.accuracy:
                        break
                    # A grid that is too coarse ripples, and following the ripples can cost more than it saves.
                    if self.attempts(trial) > 1.25 * self.attempts(levels):
                        break
                    levels = trial
        return levels


def _search(process: Process, times: Any, accuracy: float, time_limit: float) -> _Search:
    require_double_precision()
    # Inside `jit` even a new array is traced, which tells of a process that the function only closes over.
    if is_traced(process, times, accuracy, jax.device_put(0.0)):
        raise InputError(
            "Under jit, vmap or grad a process needs a fixed grid. Call process = gprjax.refine(process) outside first."
        )
    if not 1e-8 <= accuracy <= 0.1:
        raise InputError(f"accuracy must be from 1e-8 to 0.1, as a share of the outlet's peak, not {accuracy!r}.")
    deadline, candidates, reached = time.monotonic() + time_limit, families(process, accuracy), np.inf
    for family in candidates:
        search = _Search(family, times, deadline)
        search.converge(failures=3 if family is candidates[-1] else 1)
        reached = min(reached, search.reached)
        hopeless = any(int(run.status) > Status.STEP_TOO_SMALL for run in search.runs.values())
        if search.levels is not None or hopeless or time.monotonic() + search.slowest > deadline:
            break
    if reached < np.inf:
        search.failure = (
            f"No grid reached an accuracy of {accuracy:g} within the limits on size and time ({time_limit:g} s); about "
            f"{reached:.1g} is within reach. Ask for less, raise time_limit, or give the fronts their real dispersion."
        )
    else:
        search.failure = f"No grid gave a result. {search.failure or 'Raise time_limit.'}"
    return search
