"""Where to start a search for hyperparameters.

The evidence's peaks differ mostly in how they divide the data between signal and noise: long lengths with much noise,
or short ones with little. So most candidates are the typical values with the lengths and the noise multiplied by some
factor. Each is a vector of levels (see `inference/space.py`).
"""

import numpy as np

from gprjax.inference.space import REAL
from gprjax.inference.starts import spread
from gprjax.regression.fitting.objective import Hyperposterior
from gprjax.regression.fitting.posing import Entries

Levels = np.ndarray

_MANY_ROWS = 200  # from here on, a descent finds the noise from one start
_SCATTER = 2.0  # of each logarithm, on either side of its typical value
_MOST_LENGTHS = 32  # for which each is tried short on its own


class Candidates:
    """Families of starts for one objective on so many `rows`."""

    def __init__(self, objective: Hyperposterior, entries: Entries, rows: int) -> None:
        self.objective, self.entries, self.rows = objective, entries, rows
        self.inputs = objective.template.X.shape[1]
        self.typical = objective.space.prior_mean
        self.noise = entries.under("noise_variance") | entries.under("gradients")
        self.periods = entries.under("", "period")

    def ladder(self) -> list[Levels]:
        """Lengths from the data's width down to the spacing of its points, with more noise and with less."""
        noises = (10, 0.1) if self.rows < _MANY_ROWS else (1,)
        return [self._scaled(length, noise) for length in self._lengths(4) for noise in noises]

    def given(self) -> list[Levels]:
        """The values in the user's own kernel, if they say anything, with the typical noise and with little."""
        space, own = self.objective.space, self.entries.under("kernel")
        levels = space.levels(self.objective.given)
        # Values that were all left at 1 say nothing, and as a start they would make the result depend on the units.
        all_ones = not levels[own].any() and not self.periods.any()
        if all_ones or np.allclose(levels[own], self.typical[own]):
            return []
        return [self._scaled(1, noise, levels) for noise in (1, 0.01)]

    def smooth(self) -> Levels:
        """Next to no noise, and next to none of the default kernel's rough parts."""
        return self._scaled(1, 1e-4) + self.entries.under("kernel", "roughness") * np.log(1e-7)

    def scattered(self, count: int) -> list[Levels]:
        """Points spread evenly about the typical logarithms. Periods stay, since the periodogram knows them better."""
        movable = np.flatnonzero((self.objective.space.kind != REAL) & self.objective.free & ~self.periods)
        if not len(movable):
            return []
        points = np.tile(self.typical, (count, 1))
        offsets = 2 * spread(count + 1, len(movable))[1:] - 1  # the first point is the centre itself
        points[:, movable] += _SCATTER * offsets
        return list(points)

    def short(self) -> list[Levels]:
        """Short lengths with little noise, for a fast wave that was taken for noise."""
        return [self._scaled(length, 0.1) for length in self._lengths(6)[2:]]

    def one_short(self) -> list[Levels]:
        """One length short and the others long, for a wave along one input alone."""
        lengths = np.flatnonzero(self.entries.stretch)
        if not 1 < len(lengths) <= _MOST_LENGTHS:
            return []
        factors = np.geomspace(0.3, max(10 / self.rows, 0.01), 2) / np.sqrt(self.inputs)
        entry = np.arange(len(self.typical))
        return [self._scaled(np.where(entry == one, factor, 3), 1) for one in lengths for factor in factors]

    def _scaled(self, length: float | np.ndarray, noise: float, levels: Levels | None = None) -> Levels:
        """`levels`, by default the typical ones, with the lengths and the noise variance times these factors."""
        levels = self.typical if levels is None else levels
        return levels + self.entries.stretch * np.log(length) + self.noise * np.log(noise)

    def _lengths(self, rungs: int) -> np.ndarray:
        """Factors for the typical lengths, from twice those down to a few times the spacing of the points."""
        spacing = self.rows ** (-1 / self.inputs) / np.sqrt(self.inputs)
        return np.geomspace(2, min(0.3, 4 * spacing), rungs)
