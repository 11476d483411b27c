"""The runs of a search for a grid: each made once, with few compilations, and none past a deadline."""

import logging
import time

import jax
import numpy as np

from gprjax.column.accuracy.outlet_error import outlet_error
from gprjax.column.accuracy.output_times import with_peaks_shown
from gprjax.column.accuracy.resolutions import Levels, SchemeFamily
from gprjax.column.evaluation import evaluate
from gprjax.column.model.process import Times
from gprjax.column.model.solver import DEFAULT_STEPS, Solver, count_points
from gprjax.column.solution import Solution, Status

_log = logging.getLogger("gprjax")

_TRIAL_STEPS = 50_000
# A coarser run that takes so many times the attempts of a finer one, plus so many, is following its own ripples.
_RUNAWAY_FACTOR, _RUNAWAY_MARGIN = 4, 2_000
_HEADROOM = 5  # the solver that is chosen allows at least this many times the attempts that it took
_LEAST_COMPILE_SECONDS = 2.0  # for one more program; the first may have been quicker only because it was cached


class TrialRuns:
    """Runs of one family's process at `times`. One that would end after the `deadline` raises `TimeoutError` instead.

    The deadline is on the clock of `time.monotonic`.
    """

    def __init__(self, family: SchemeFamily, times: Times, deadline: float) -> None:
        self.family, self.times, self.deadline = family, times, deadline
        self.solutions: dict[Levels, Solution] = {}
        self._compiled: list[Levels] = []
        self._compile_seconds = _LEAST_COMPILE_SECONDS
        self._seconds_per_point = 0.0

    def run(self, levels: Levels, max_steps: int = _TRIAL_STEPS) -> Solution:
        """The solution at these levels."""
        if levels not in self.solutions:
            self.solutions[levels] = self._run(levels, self.times, max_steps)
        return self.solutions[levels]

    def distance(self, coarser: Levels, reference: Levels) -> float:
        """The error of one run, measured against another. It is infinite if either fails."""
        max_steps = min(_RUNAWAY_FACTOR * self.attempts(reference) + _RUNAWAY_MARGIN, _TRIAL_STEPS)
        better = self.run(reference)
        return outlet_error(self.run(coarser, max_steps).outlet, better.outlet, better.scale)

    def attempts(self, levels: Levels) -> int:
        """The steps that a run took, the rejected ones included."""
        solution = self.run(levels)
        return int(solution.steps) + int(solution.rejected)

    def work(self, levels: Levels) -> int:
        """Grid points times attempts, to which the time of a run is proportional."""
        return self._points(levels) * self.attempts(levels)

    def solver(self, levels: Levels) -> Solver:
        """The solver for these levels, with room for the extra steps that other values may need."""
        usual = _HEADROOM * self.attempts(levels) < DEFAULT_STEPS
        return self.family.solver(levels, DEFAULT_STEPS if usual else _HEADROOM * _TRIAL_STEPS)

    def show_peaks(self, levels: Levels) -> bool:
        """Move the times if they miss a peak at these levels, which outdates all other runs. True if they moved."""

        def run_at(times: np.ndarray) -> Solution:
            solution = self._run(levels, times, _TRIAL_STEPS)
            self.times, self.solutions = times, {levels: solution}
            return solution

        before = self.run(levels)
        return with_peaks_shown(before, run_at) is not before

    def _points(self, levels: Levels) -> int:
        return max(count_points(self.family.grids(levels)), 1)

    def _program_for(self, levels: Levels) -> Levels:
        """The grid to pad these levels to. Results are the same in all that are large enough.

        One that is compiled already is best, and else a size that later runs can share. But where running the padding
        would take longer than compiling, the levels get a program of their own.
        """
        own = levels[:-1]
        fitting = [sizes for sizes in self._compiled if all(map(int.__le__, own, sizes))]
        for candidate in (*sorted(fitting, key=self._points)[:1], self.family.shared_levels(levels)):
            wasted = (self._points(candidate) - self._points(own)) * self._seconds_per_point
            if wasted <= self._compile_seconds:
                return candidate
        return own

    def _run(self, levels: Levels, times: Times, max_steps: int) -> Solution:
        solver, program = self.family.solver(levels, max_steps), self._program_for(levels)
        # A finer grid also takes more steps, hence the factor of two.
        expected = 2 * self._seconds_per_point * self._points(program)
        if self._compiled and time.monotonic() + expected > self.deadline:
            raise TimeoutError

        process, padded_to = self.family.process.replace(solver=solver), self.family.grids(program)
        if program not in self._compiled:
            # A run that ends at once compiles the program, so that the real one can be timed.
            start = time.monotonic()
            jax.block_until_ready(evaluate(process, np.full(len(times), np.nan), padded_to=padded_to))
            self._compile_seconds = max(self._compile_seconds, time.monotonic() - start)
            self._compiled.append(program)
        start = time.monotonic()
        solution = jax.block_until_ready(evaluate(process, times, padded_to=padded_to))
        seconds = time.monotonic() - start
        self._seconds_per_point = seconds / self._points(program)

        status = Status(int(solution.status)).name
        report = solver.summary(), solution.steps, solution.rejected, status, seconds
        _log.debug("%s: %d steps and %d rejected, %s, %.2f s", *report)
        return solution
