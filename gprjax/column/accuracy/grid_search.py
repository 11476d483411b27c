"""The search for a resolution within one family of schemes.

First every direction is refined until halving it hardly changes the outlet, which gives a reference. Then each is
coarsened for as long as the outlet stays near that reference.
"""

import logging
import math
import time
from contextlib import suppress
from itertools import product
from typing import Any

import jax
import numpy as np

from gprjax.column.accuracy.outlet_error import outlet_error
from gprjax.column.accuracy.resolutions import Levels, SchemeFamily
from gprjax.column.evaluation import evaluate
from gprjax.column.model.solver import Solver, count_points
from gprjax.column.solution import Solution
from gprjax.column.time.stepping import Status

_log = logging.getLogger("gprjax")

_MAX_STEPS = 50_000
_COMPILE_SECONDS = 1.5
# The distance from the reference that is allowed in successive rounds, as shares of the accuracy.
_ROUNDS = (0.25, 0.5, 0.75)


def distance(solution: Solution, reference: Solution) -> float:
    return outlet_error(solution.outlet, reference.outlet, reference.scale)


class GridSearch:
    """`levels` is the reference once `converge` has found one, and `reached` the least error that it estimated.

    A run that would end after the deadline raises `TimeoutError` instead of starting.
    """

    def __init__(self, family: SchemeFamily, times: Any, deadline: float) -> None:
        self.family, self.ladders, self.times, self.deadline = family, family.ladders, times, deadline
        self.runs: dict[Levels, Solution] = {}
        self.levels: Levels | None = None
        self.reached = np.inf
        self._rooms: list[Levels] = []
        self._seconds_per_point = 0.0

    def _points(self, levels: Levels) -> float:
        return count_points(self.family.grids(levels))

    def _room(self, levels: Levels) -> Levels:
        """A roomy grid to run in, unless its padding takes longer than compiling a tight one. Results are the same."""
        fitting = [room for room in self._rooms if all(map(int.__le__, levels[:-1], room))]
        room = min(fitting, key=self._points, default=self.family.room(levels))
        wasted = (self._points(room) - self._points(levels)) * self._seconds_per_point
        return levels if wasted > _COMPILE_SECONDS else room

    def run(self, levels: Levels) -> Solution:
        if levels not in self.runs:
            solver, room = self.family.solver(levels, _MAX_STEPS), self._room(levels)
            if self.runs and time.monotonic() + 2 * self._seconds_per_point * self._points(room) > self.deadline:
                raise TimeoutError
            start = time.monotonic()
            run = evaluate(self.family.process.replace(solver=solver), self.times, rooms=self.family.grids(room))
            if room not in self._rooms:
                self._rooms.append(room)
                start = time.monotonic()  # it was compiling until now
            self.runs[levels] = jax.block_until_ready(run)
            seconds = time.monotonic() - start
            self._seconds_per_point = seconds / max(self._points(room), 1)
            report = solver.summary(), run.steps, run.rejected, Status(int(run.status)).name, seconds
            _log.debug("%s: %d steps and %d rejected, %s, %.2f s", *report)
        return self.runs[levels]

    def attempts(self, levels: Levels) -> int:
        return int(self.run(levels).steps) + int(self.run(levels).rejected)

    def solver(self, levels: Levels) -> Solver:
        """With room for the extra steps that other values may need."""
        return self.family.solver(levels, 20_000 if self.attempts(levels) < 4_000 else 4 * _MAX_STEPS)

    def _moved(self, levels: Levels, direction: int, rungs: int) -> Levels:
        level = min(max(levels[direction] + rungs, 0), len(self.ladders[direction].rungs) - 1)
        return (*levels[:direction], level, *levels[direction + 1 :])

    def _change(self, levels: Levels, direction: int) -> float:
        coarser = self._moved(levels, direction, -self.ladders[direction].stride)
        return distance(self.run(coarser), self.run(levels))

    def converge(self, allowed: float, failures: int) -> None:
        """Find levels whose estimated error is `allowed`, giving up after more than so many failed runs."""
        levels, count = tuple(ladder.first for ladder in self.ladders), len(self.ladders)
        moved, changes, earlier = np.ones(count, bool), np.full(count, np.inf), np.full(count, np.inf)
        while True:
            if status := int(self.run(levels).status):
                moved, failures = np.ones(count, bool), failures - 1
                if failures < 0 or status != Status.STEP_TOO_SMALL:
                    return
            else:
                earlier[moved] = changes[moved]
                changes[moved] = [self._change(levels, int(i)) for i in np.flatnonzero(moved)]
                if np.linalg.norm(_remaining(changes, earlier)) <= allowed:
                    # A coarse grid in one direction can hide the error in another, so all are measured again.
                    changes = np.array([self._change(levels, i) for i in range(count)])
                errors = _remaining(changes, earlier)
                self.reached = min(self.reached, float(np.linalg.norm(errors)))
                if np.linalg.norm(errors) <= allowed:
                    self.levels = levels
                    return
                moved = errors > max(allowed / math.sqrt(count), 0.1 * errors[errors < np.inf].max(initial=0))
            finer = levels
            for i in np.flatnonzero(moved):
                finer = self._moved(finer, int(i), self.ladders[i].stride)
            if any(finer[i] - levels[i] < self.ladders[i].stride for i in np.flatnonzero(moved)):
                return
            levels = finer

    def coarsen(self, levels: Levels) -> Levels:
        """The cheapest levels found whose outlet is near that at `levels`."""
        reference = self.run(levels)
        with suppress(TimeoutError):
            for share, direction in product(_ROUNDS, reversed(range(len(levels)))):
                while levels[direction] > 0:
                    trial = self._moved(levels, direction, -1)
                    if distance(self.run(trial), reference) > share * self.family.accuracy:
                        break
                    # A grid that is too coarse ripples, and following the ripples can cost more than it saves.
                    if self.attempts(trial) > 1.25 * self.attempts(levels):
                        break
                    levels = trial
        return levels


def _remaining(changes: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """The error left is the sum of all later changes. They are taken to fall as the last one did, within limits."""
    known = (earlier > 0) & (earlier < np.inf)
    falls = np.divide(changes, earlier, out=np.full(len(changes), 0.4), where=known).clip(0.2, 0.7)
    falls[-1] = 0.25  # the tolerance falls by a factor of eight
    return changes * falls / (1 - falls)
