"""Output times that show every peak.

The integrator's steps follow whatever happens, but evenly spaced output times can fall on both sides of a narrow peak.
A run therefore notes the range of the outlet between each two output times. Where that shows a missed peak and the
times were not the user's choice, they are moved: half of them stay spread evenly, and the others go where the outlet
changes. This is equidistribution (de Boor, Good approximation by splines with variable knots II, 1974).
"""

import logging
from collections.abc import Callable

import numpy as np
from jaxtyping import Array, Bool, Float

from gprjax.column.solution import Solution
from gprjax.core.checks import array_module

_log = logging.getLogger("gprjax")

# Both limits are shares of the outlet's range, and both are reached by a Gaussian peak whose standard deviation is
# about 2.5 spacings. One is for a top that lies between two times, and one for a drop within two times on each side.
_HIDDEN_HEIGHT = 0.02
_STEEP_DROP = 0.25
_SMALLEST_RANGE = 0.1  # of the component's scale; below that, a wiggle is the solver's own error and no peak

_FEWEST_MOVES = 2  # the first move finds a peak, and the second fits the times to its shape
_MOVES_BEFORE_ADDING = 4  # if so many did not suffice, there are too many peaks for this number of times
_MOST_MOVES = 11  # which allows 128 times as many output times


def coverage(
    outlet: Float[Array, "components times"],
    envelope: Float[Array, "times 2 components"],
    scale: Float[Array, " components"],
) -> tuple[Float[Array, "times components"], Bool[Array, " components"]]:
    """How far the outlet moved since each output time's predecessor, and whether the times miss a peak or a dip.

    `envelope` is minus the lowest, and the highest, outlet that the steps met before each time.
    """
    xp = array_module(outlet, envelope, scale)
    signed = xp.stack([-outlet, outlet])  # a dip is a peak of the first half
    seen = xp.maximum(signed[..., :-1], signed[..., 1:])
    met = xp.maximum(seen, envelope[1:].transpose(1, 2, 0).copy())
    beyond = met - seen
    hidden = beyond[0] + beyond[1]
    variation = xp.concatenate([0 * outlet[:, :1], xp.abs(outlet[:, 1:] - outlet[:, :-1]) + 2 * hidden], axis=1)

    whole_range = xp.maximum(signed[..., 0], met.max(axis=-1, initial=-np.inf)).sum(axis=0)
    height = xp.maximum(whole_range, _SMALLEST_RANGE * scale)
    drops = signed[..., 2:-2] - xp.maximum(signed[..., :-4], signed[..., 4:])
    missed = hidden.max(axis=-1, initial=0) > _HIDDEN_HEIGHT * height
    missed |= drops.max(axis=(0, -1), initial=0) > _STEEP_DROP * height
    return variation.T, missed


def with_peaks_shown(solution: Solution, run: Callable[[np.ndarray], Solution]) -> Solution:
    """`solution` itself if its times miss no peak. Otherwise `run(times)` for times that miss none."""
    if not np.any(np.asarray(solution.missed_peak)):
        return solution
    for move in range(1, _MOST_MOVES + 1):
        count = len(solution.times)
        if move > _MOVES_BEFORE_ADDING:
            count = 2 * count - 1
        solution = run(_placed(solution, count))
        if int(solution.status) or (move >= _FEWEST_MOVES and not np.any(np.asarray(solution.missed_peak))):
            return solution
    _log.warning("Even %d output times miss a peak of the outlet. Give times= around the peaks.", len(solution.times))
    return solution


def _placed(solution: Solution, count: int) -> Float[np.ndarray, " count"]:
    """`count` times over the same span, closer together where the outlet of `solution` changes."""
    times = np.asarray(solution.times)
    widths, variation = np.diff(times)[:, None], np.asarray(solution.variation)[1:]
    # The variation itself finds a peak's flanks. Its geometric mean with the width keeps the area of a long tail right.
    shares = _shares(widths) / 2 + _shares(variation) / 4 + _shares(np.sqrt(widths * variation)) / 4
    cumulative = np.append(0, np.cumsum(shares))
    return np.interp(np.linspace(0, cumulative[-1], count), cumulative, times)


def _shares(weights: Float[np.ndarray, "intervals columns"]) -> Float[np.ndarray, " intervals"]:
    """Each interval's share, where every column that is not all zero counts alike."""
    totals = weights.sum(axis=0)
    return np.mean(weights[:, totals > 0] / totals[totals > 0], axis=1)
