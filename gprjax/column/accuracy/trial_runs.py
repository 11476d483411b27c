"""The runs of a search for a grid: each made once, side by side, with few compilations, and none past a deadline."""

import logging
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gprjax.column.accuracy.outlet_error import outlet_error
from gprjax.column.accuracy.output_times import with_peaks_shown
from gprjax.column.accuracy.resolutions import Levels, SchemeFamily
from gprjax.column.evaluation import evaluate
from gprjax.column.model.process import Times
from gprjax.column.model.solver import DEFAULT_STEPS, Solver
from gprjax.column.solution import Solution, Status
from gprjax.core.progress import report
from gprjax.core.threads import cores, side_by_side

_TRIAL_STEPS = 50_000
# A coarser run that takes so many times the attempts of a finer one, plus so many, is following its own ripples.
_RUNAWAY_FACTOR, _RUNAWAY_MARGIN = 4, 2_000
_HEADROOM = 5  # the solver that is chosen allows at least this many times the attempts that it took
_COMPILE_SECONDS = 3.0  # for one more program, on the scale of `SchemeFamily.seconds_per_attempt`
_CHANCE_OF_FINER = 0.5  # about half of all searches go beyond the grid that they start from
_USUAL_ATTEMPTS = 200  # expected of a run before any has been made
_FIRST_STEP_LIMIT = 5_000  # for a run that starts before the one that it will be compared with has ended


class _Trial(NamedTuple):
    """A run that is about to be made."""

    levels: Levels
    max_steps: int
    program: Levels  # the grid that it is padded to


class TrialRuns:
    """Runs of one family's process at `times`. One that would end after the `deadline` raises `TimeoutError` instead.

    The deadline is on the clock of `time.monotonic`. `expected` is about how many runs will be asked for.
    """

    def __init__(self, family: SchemeFamily, times: Times, deadline: float, expected: int = 1) -> None:
        self.family, self.times, self.deadline, self.expected = family, times, deadline, expected
        self.solutions: dict[Levels, Solution] = {}
        self._ahead: dict[Levels, tuple[Solution, int]] = {}  # made but not yet asked for, each with its `max_steps`
        self._compiled: set[Levels] = set()
        self._slowness = 1.0  # the last run's time over its estimate

    def run(self, levels: Levels, max_steps: int = _TRIAL_STEPS) -> Solution:
        """The solution at these levels."""
        if levels not in self.solutions:
            solution, allowed = self._ahead.pop(levels, (None, 0))
            if solution is None or (allowed < max_steps and int(solution.status) == Status.TOO_MANY_STEPS):
                solution = self._run(levels, self.times, max_steps)
            self.solutions[levels] = solution
        return self.solutions[levels]

    def run_ahead(self, reference: Levels, coarser: Sequence[Levels]) -> None:
        """Make these runs side by side, because `distance` is about to compare each of `coarser` with `reference`."""
        if reference in self.solutions:
            max_steps = self._step_limit(self.attempts(reference))
        else:
            max_steps = max(self._step_limit(self._expected_attempts), _FIRST_STEP_LIMIT)
        limits = {reference: _TRIAL_STEPS} | {levels: max_steps for levels in coarser if levels != reference}
        programs, trials = set(self._compiled), []
        for levels, limit in limits.items():
            if levels not in self.solutions and levels not in self._ahead:
                trials.append(_Trial(levels, limit, self._program_for(levels, programs)))
                programs.add(trials[-1].program)
        if self._ends_in_time([trial.program for trial in trials]):
            solutions = side_by_side(lambda trial: self._made(trial, self.times), trials)
            self._ahead |= {
                trial.levels: (made, trial.max_steps) for trial, made in zip(trials, solutions, strict=True)
            }

    def guess_ahead(self, reference: Levels, coarser: Sequence[Levels]) -> None:
        """`run_ahead` for the first of `coarser`, and for as many of the others as cost no waiting."""
        if coarser[0] not in self.solutions and coarser[0] not in self._ahead:
            free = [levels for levels in coarser[1:] if self._program_for(levels, self._compiled) in self._compiled]
            self.run_ahead(reference, [coarser[0], *free][: cores()])

    def distance(self, coarser: Levels, reference: Levels) -> float:
        """The error of one run, measured against another. It is infinite if either fails."""
        self.run_ahead(reference, [coarser])
        better = self.run(reference)
        outlet = self.run(coarser, self._step_limit(self.attempts(reference))).outlet
        return outlet_error(outlet, better.outlet, better.scale)

    def attempts(self, levels: Levels) -> int:
        """The steps that a run took, the rejected ones included."""
        solution = self.run(levels)
        return int(solution.steps) + int(solution.rejected)

    def seconds(self, levels: Levels) -> float:
        """Roughly what a run takes on its own grid."""
        return self.family.seconds_per_attempt(levels) * self.attempts(levels)

    def expected_seconds(self, levels: Levels) -> float:
        """The same for a run that has not been made."""
        return self.family.seconds_per_attempt(levels) * self._expected_attempts

    def solver(self, levels: Levels) -> Solver:
        """The solver for these levels, with room for the extra steps that other values may need."""
        usual = _HEADROOM * self.attempts(levels) < DEFAULT_STEPS
        return self.family.solver(levels, DEFAULT_STEPS if usual else _HEADROOM * _TRIAL_STEPS)

    def show_peaks(self, levels: Levels) -> bool:
        """Move the times if they miss a peak at these levels, which outdates all other runs. True if they moved."""

        def run_at(times: np.ndarray) -> Solution:
            solution = self._run(levels, times, _TRIAL_STEPS)
            self.times, self.solutions, self._ahead = times, {levels: solution}, {}
            return solution

        before = self.run(levels)
        return with_peaks_shown(before, run_at) is not before

    @property
    def _expected_attempts(self) -> int:
        finished = [levels for levels, solution in self.solutions.items() if not int(solution.status)]
        return max(map(self.attempts, finished), default=_USUAL_ATTEMPTS)

    @staticmethod
    def _step_limit(attempts_of_finer: int) -> int:
        return min(_RUNAWAY_FACTOR * attempts_of_finer + _RUNAWAY_MARGIN, _TRIAL_STEPS)

    def _program_for(self, levels: Levels, compiled: set[Levels]) -> Levels:
        """The grid to pad these levels to. Results are the same in all that are large enough.

        One that is `compiled` already is best, and else a size that later runs can share, in all directions or at least
        along the first unit. But where running the padding would take longer than compiling, the levels get a program
        of their own.
        """
        own, shared = levels[:-1], self.family.shared_levels(levels)

        def waste(program: Levels) -> float:
            return self.expected_seconds(program) - self.expected_seconds(own)

        fitting = [sizes for sizes in sorted(compiled) if all(map(int.__le__, own, sizes))]
        if fitting and waste(smallest := min(fitting, key=waste)) <= _COMPILE_SECONDS:
            return smallest
        choices, saving = (shared, (*shared[:1], *own[1:])), _CHANCE_OF_FINER * _COMPILE_SECONDS
        return next((sizes for sizes in choices if self.expected * waste(sizes) <= saving), own)

    def _ends_in_time(self, programs: Sequence[Levels]) -> bool:
        # A finer grid also takes more steps, hence the factor of two.
        return time.monotonic() + 2 * self._slowness * sum(map(self.expected_seconds, programs)) <= self.deadline

    def _run(self, levels: Levels, times: Times, max_steps: int) -> Solution:
        program = self._program_for(levels, self._compiled)
        if self._compiled and not self._ends_in_time([program]):
            raise TimeoutError
        return self._made(_Trial(levels, max_steps, program), times)

    def _made(self, trial: _Trial, times: Times) -> Solution:
        """Make one run. Several threads may do so at once."""
        solver = self.family.solver(trial.levels, trial.max_steps)
        process, padded_to = self.family.process.replace(solver=solver), self.family.grids(trial.program)
        if trial.program not in self._compiled:
            # A run that ends at once compiles the program, so that the real one can be timed.
            evaluate(process, np.full(len(times), np.nan), padded_to=padded_to)
            self._compiled.add(trial.program)
        start = time.monotonic()
        solution = evaluate(process, times, padded_to=padded_to)
        seconds, steps, rejected = time.monotonic() - start, int(solution.steps), int(solution.rejected)
        self._slowness = seconds / (self.family.seconds_per_attempt(trial.program) * max(steps + rejected, 1))

        status = Status(int(solution.status)).name
        report(f"{solver.summary()}: {steps} steps and {rejected} rejected, {status}, {seconds:.2f} s", logging.DEBUG)
        return solution
