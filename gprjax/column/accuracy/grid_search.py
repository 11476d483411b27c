"""The search for a resolution within one family of schemes.

First every direction is refined until halving it hardly changes the outlet, which gives a reference. Its error is
estimated as in Richardson's extrapolation, from how fast those changes fall. Then each direction is coarsened for as
long as the outlet stays near that reference.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from itertools import product

import numpy as np
from jaxtyping import Float

from gprjax.column.accuracy.resolutions import NODES, STRIDE, Levels
from gprjax.column.accuracy.trial_runs import TrialRuns
from gprjax.column.solution import Status

ByDirection = Float[np.ndarray, " directions"]

# Shares of the accuracy for the estimated error of a reference, and of a run that is itself the result.
REFERENCE_SHARE, RESULT_SHARE = 0.25, 0.5
# The distance from the reference that is allowed in successive rounds of coarsening, as shares of the accuracy.
_ROUNDS = (0.25, 0.5, 0.75)
# A grid that is too coarse ripples, and following the ripples can cost more than it saves.
_MOST_EXTRA_ATTEMPTS = 1.25
# The factor by which the change falls with each halving: before it has been seen, and the limits on what is believed.
_USUAL_FALL, _FASTEST_FALL, _SLOWEST_FALL = 0.4, 0.2, 0.7
_FALL_IN_TIME = 0.25  # the tolerance falls by a factor of eight
_MINOR_ERROR = 0.1  # a direction with less than this share of the largest error waits for the next round
# Where a run takes this long, a finer reference and a full search for a cheaper grid cost more than they save.
_COSTLY_SECONDS = 2.0
_MOST_GUESSES = 4  # rungs that coarsening tries at once; it seldom goes further in one direction
# A front that crosses a particle's nodes one by one shows as many steps, of which many are rejected.
_ROUGH_STEPS, _ROUGH_REJECTIONS = 1000, 0.25


class GridSearch:
    """`reference` holds the levels that `converge` found, if any, and `error` the least error that it estimated."""

    def __init__(self, runs: TrialRuns) -> None:
        self.runs, self.family = runs, runs.family
        self.reference: Levels | None = None
        self.error = np.inf

    def converge(self, share: float, failures: int) -> None:
        """Refine until the estimated error is `share` of the accuracy. Give up after more than so many failed runs."""
        family, levels = self.family, self.reference or self.family.first
        self.reference, self.error = None, np.inf
        directions = list(range(len(levels)))
        moved, before = directions, None
        changes, earlier = np.full(len(levels), np.inf), np.full(len(levels), np.inf)
        while True:
            self.run_ahead(levels, moved)
            status = int(self.runs.run(levels).status)
            if status:
                # A finer grid may get past a front that this one could not. Nothing else is mended that way.
                moved, failures = directions, failures - 1
                if failures < 0 or status != Status.STEP_TOO_SMALL:
                    return
            else:
                is_costly = self._is_costly(levels)
                allowed = family.accuracy * (RESULT_SHARE if is_costly else share)
                earlier[moved] = changes[moved]
                if is_costly and before is not None and 0 < np.linalg.norm(earlier[moved]) < np.inf:
                    # The run before this one shows the change in all the moved directions together, for nothing.
                    fall = self.runs.distance(before, levels) / np.linalg.norm(earlier[moved])
                    changes[moved] = earlier[moved] * (fall if len(moved) == 1 else max(fall, _FASTEST_FALL))
                else:
                    changes[moved] = self._changes(levels, moved)
                    if np.linalg.norm(_remaining(changes, earlier)) <= allowed:
                        # A coarse grid in one direction can hide the error in another, so all are measured again.
                        changes = self._changes(levels, directions)
                errors = _remaining(changes, earlier)
                total = float(np.linalg.norm(errors))
                self.error = min(self.error, total)
                if total <= allowed:
                    self.reference, self.error = levels, total
                    return
                if self._has_front_in_particles(levels, changes):
                    return
                largest = errors[errors < np.inf].max(initial=0)
                fair_share = allowed / math.sqrt(len(levels))
                moved = np.flatnonzero(errors > max(fair_share, _MINOR_ERROR * largest)).tolist()
            finer = family.moved(levels, STRIDE, *moved)
            if any(finer[direction] - levels[direction] < STRIDE for direction in moved):
                return
            levels, before = finer, None if status else levels

    def run_ahead(self, levels: Levels, directions: Iterable[int]) -> None:
        """Make a run side by side with those that will show its error in these directions, unless they are costly."""
        if self.runs.expected_seconds(levels) < _COSTLY_SECONDS:
            self.runs.run_ahead(levels, self._halved(levels, directions))

    def coarsen(self) -> Levels:
        """The cheapest levels found whose outlet is near the reference's."""
        reference, runs, accuracy = self.reference, self.runs, self.family.accuracy
        assert reference is not None
        if self._is_costly(reference):
            return self._coarsen_at_one_go(reference)
        levels = reference
        with suppress(TimeoutError):
            for share, direction in product(_ROUNDS, reversed(range(len(levels)))):
                while levels[direction] > 0:
                    rungs = range(1, min(levels[direction], _MOST_GUESSES) + 1)
                    trial, *further = (self.family.moved(levels, -down, direction) for down in rungs)
                    runs.guess_ahead(reference, [trial, *further])
                    if runs.distance(trial, reference) > share * accuracy:
                        break
                    if runs.attempts(trial) > _MOST_EXTRA_ATTEMPTS * runs.attempts(levels):
                        break
                    levels = trial
        return levels

    def _coarsen_at_one_go(self, reference: Levels) -> Levels:
        """The cheapest near run, among those made so far and those with half the points and longer steps."""
        runs, in_time = self.runs, len(reference) - 1
        hastier = self._halved(self.family.moved(reference, -STRIDE, in_time), range(in_time))
        runs.run_ahead(reference, hastier)
        near = [reference]
        with suppress(TimeoutError):
            for levels in [*runs.solutions, *hastier]:
                if runs.distance(levels, reference) <= self.family.accuracy - self.error:
                    near.append(levels)
        return min(near, key=runs.seconds)

    def _halved(self, levels: Levels, directions: Iterable[int]) -> list[Levels]:
        return [self.family.moved(levels, -STRIDE, direction) for direction in directions]

    def _changes(self, levels: Levels, directions: Iterable[int]) -> ByDirection:
        """How much the outlet changes when each of these directions is halved."""
        halved = self._halved(levels, directions)
        self.runs.run_ahead(levels, halved)
        return np.array([self.runs.distance(coarser, levels) for coarser in halved])

    def _is_costly(self, levels: Levels) -> bool:
        return self.runs.seconds(levels) >= _COSTLY_SECONDS

    def _has_front_in_particles(self, levels: Levels, changes: ByDirection) -> bool:
        """Whether a polynomial across the particles has been refined in vain, in a run that is rough.

        Under a nearly rectangular isotherm, a particle fills as a shrinking core. A polynomial hardly converges to such
        a step, and its cost grows with the cube of its nodes, so the family with shells should take over.
        """
        solution = self.runs.run(levels)
        steps = int(solution.steps)
        if steps < _ROUGH_STEPS or int(solution.rejected) < _ROUGH_REJECTIONS * steps:
            return False
        return any(
            ladder is NODES and ladder.sizes[levels[i]] > ladder.first and changes[i] > self.family.accuracy
            for i, ladder in enumerate(self.family.ladders)
        )


def _remaining(changes: ByDirection, earlier: ByDirection) -> ByDirection:
    """The error left is the sum of all later changes. They are taken to fall as the last one did, within limits."""
    seen = (earlier > 0) & (earlier < np.inf)
    falls = np.divide(changes, earlier, out=np.full(len(changes), _USUAL_FALL), where=seen)
    falls = falls.clip(_FASTEST_FALL, _SLOWEST_FALL)
    falls[-1] = _FALL_IN_TIME
    return changes * falls / (1 - falls)
