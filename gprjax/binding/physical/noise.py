"""The noise of batch data, which arises in the concentrations as much as in the loadings.

If c is noisy, a measured point does not lie above or below its true place on the curve. So each point is carried to
the curve along a line `c + ratio * q = total`, and the residual is the difference in q along that line.

- On a plate, the line is the mass balance: `total` is the initial concentration, and `ratio` the phase ratio. Only c
  was measured, and q follows from it, so the error of c moves the point along that very line.
- Otherwise the errors of c and q are independent, and any line will do. It is vertical (`ratio` is zero), unless some
  concentrations are zero or below. The curve has no point above those, so the lines then lean far enough to meet it.

Either way several sources add up, and the evidence sets their levels: absolute and relative noise in q, and in c.
A fifth is noise in q that grows with c, as it does when q came from a mass balance that the table does not give.
Everything is in units of each state's largest loading and its component's largest concentration.
"""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.checks import array_module
from gprjax.inference.latent import Observed
from gprjax.inference.likelihoods import Likelihood, Patterns, Values

SOURCES = 5  # absolute and relative in q, absolute and relative in c, and in q by the size of c

# The typical levels. The evidence moves them by a factor of 20 with ease.
_LOADING_NOISE = 0.01
_TABLE_NOISE = _LOADING_NOISE, _LOADING_NOISE, 1e-4, 2e-3, 2e-3  # where c was set, or measured well
_PLATE_NOISE = 1e-3, 3e-3, 1e-3, 0.015, 0.0  # where c is the only measurement
# Someone who measured a low point could resolve it, so absolute noise is typically no more than this share of it.
_RESOLVED = 0.5
_LEAST_NOISE = 1e-5  # keeps exact data solvable

_ROUNDING = 1e-9  # of c: what is left of an initial concentration of zero
_REAL_LOADING = 0.05  # of the largest: beside a concentration of zero, less is taken for a blank
_LIKELY_LIMIT = 0.01  # of the largest concentration: the highest that a detection limit is guessed to be
_LEAN = 3.0  # detection limits by which a leaning line passes to the right of a point, at q = 0


class BatchNoise(Likelihood):
    """The sources for each of some states, whose rows follow one another. Arrays are (states, rows)."""

    _: KW_ONLY
    total: Float[Any, "states rows"]
    ratio: Float[Any, "states rows"]
    on_plate: Float[Any, "states rows"]  # 1 or 0

    def patterns(self, predicted: Values, steepness: Values | None = None) -> Patterns:
        assert steepness is not None
        xp = array_module(self, predicted)
        q, slope = predicted.reshape(self.total.shape), steepness.reshape(self.total.shape)
        c = self.total - self.ratio * q
        # How far an error of one in q, and in c, moves the point from the curve along its line.
        by_q = 1 / (1 + self.ratio * xp.abs(slope))
        by_c = xp.where(self.on_plate > 0, 1 / xp.where(self.ratio > 0, self.ratio, 1.0), slope * by_q)
        own = xp.stack([by_q, q * by_q, by_c, c * by_c, c * by_q], axis=1) ** 2
        states, rows = q.shape
        spread_out = own[:, :, None, :] * xp.eye(states)[:, None, :, None]  # a source acts on its own state's rows
        return spread_out.reshape(states * SOURCES, states * rows)


class StateRows(NamedTuple):
    """One state's measurements, as every form of the default isotherm is fitted to them. Arrays are (rows,)."""

    largest_c: float
    largest_q: float
    q: np.ndarray
    used: np.ndarray
    total: np.ndarray
    ratio: np.ndarray
    known: np.ndarray  # a variance
    levels: np.ndarray  # typical ones, of each source
    on_plate: np.ndarray
    detection_limit: float  # zero if no concentration is near it

    @classmethod
    def of(
        cls, c: np.ndarray, q: np.ndarray, std: np.ndarray | None, phase_ratio: np.ndarray, left_out: np.ndarray
    ) -> "StateRows":
        """From the state's own concentration and its loading, in the user's units.

        `phase_ratio` is zero in rows that have no mass balance, and `left_out` marks outliers.
        """
        used = says_something(c, np.where(left_out, np.nan, q), phase_ratio)
        largest_c, largest_q = float(c[used].max()), float(np.abs(q[used]).max())
        unit = largest_q or 1.0
        c, q, on_plate = c / largest_c, np.nan_to_num(q) / unit, phase_ratio > 0

        limit = _detection_limit(c[used])
        leaning = _LEAN * limit / np.maximum(q, _REAL_LOADING)
        ratio = np.where(on_plate, phase_ratio * unit / largest_c, leaning) * (used | left_out)
        total = np.maximum(c + ratio * q, 0)

        levels = _typical_levels(c[used], q[used], bool(on_plate[used].all()), limit)
        known = (_LEAST_NOISE * min(1.0, levels[0] / _LOADING_NOISE)) ** 2 + (_LEAST_NOISE * q) ** 2
        # An exact zero says only that c is below the limit. It has no scatter from which its noise could be learned.
        known += np.divide(limit / _LEAN, ratio, out=np.zeros(len(c)), where=(c == 0) & (ratio > 0)) ** 2
        if std is not None:
            known += (std / unit) ** 2
            levels *= [0, 0, c[used].min() < 0, 0, 0]
        return cls(largest_c, largest_q, q, used & (total > 0), total, ratio, known, levels, on_plate, limit)

    @property
    def c(self) -> np.ndarray:
        """The concentrations, raised where the true ones must be above what was measured."""
        return np.maximum(self.total - self.ratio * self.q, self.detection_limit / 30)

    @property
    def log_unit(self) -> float:
        """What turns a log evidence for these rows into one for the loadings in the user's unit."""
        return -float(self.used.sum() * np.log(self.largest_q or 1.0))


def says_something(c: np.ndarray, q: np.ndarray, phase_ratio: np.ndarray) -> np.ndarray:
    """Which rows bear on a state's curve. Without its component, a state is empty whatever the curve."""
    measured = ~np.isnan(q)
    was_added = c + phase_ratio * np.nan_to_num(q) > _ROUNDING * np.abs(c)
    loaded = q > _REAL_LOADING * np.max(q, where=measured, initial=0)
    return measured & np.where(phase_ratio > 0, was_added, (c > 0) | loaded)


def _typical_levels(c: np.ndarray, q: np.ndarray, on_plate: bool, detection_limit: float) -> np.ndarray:
    levels = np.array(_PLATE_NOISE if on_plate else _TABLE_NOISE)
    levels[0] = min(levels[0], _RESOLVED * _smallest(q))
    levels[2] = detection_limit / _LEAN if c.min() < 0 else min(levels[2], _RESOLVED * _smallest(c))
    return levels


def _smallest(values: np.ndarray) -> float:
    """The size of the smallest value that can be told from zero: a negative one shows how large the noise is."""
    return max(float(np.min(values, where=values > 0, initial=1.0)), -2 * float(values.min()))


def _detection_limit(c: np.ndarray) -> float:
    if c.min() > 0:
        return 0.0
    return -float(c.min()) if c.min() < 0 else min(_smallest(c), _LIKELY_LIMIT)


def observed(states: list[StateRows]) -> tuple[Observed, np.ndarray]:
    """The rows of these states, each padded to a length that other tables share; and a first guess of their slopes."""
    size = padded_size(len(states[0].q))

    def padded(name: str, fill: float | None = None) -> np.ndarray:
        return np.stack([pad_rows(np.asarray(getattr(state, name), float), size, fill) for state in states])

    levels = np.concatenate([state.levels for state in states])
    lines = {name: padded(name) for name in ("total", "ratio", "on_plate")}
    noise = BatchNoise(padded("known").ravel(), levels, **lines)
    chords = np.abs(padded("q")) / np.where(padded("c") > 0, padded("c"), 1.0)
    return Observed(padded("q").ravel(), padded("used", 0).ravel(), noise), chords.ravel()
