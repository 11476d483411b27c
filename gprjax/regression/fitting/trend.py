"""The default model's trend: how much of the data a plane explains, and how the function may leave it further out.

Within the data, the stationary kernel takes up whatever a plane misses. Far away that kernel has died out, and a plane
alone would claim that the function is straight for ever. So beyond the data's box the trend may bend along each input,
by as much as the data show it to bend, and by as much as their noise could hide. Everything here is NumPy.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from gprjax.core.unchecked import built
from gprjax.kernels import Trend
from gprjax.regression.fitting.spread import Spread

_LEAST_UNEXPLAINED = 1e-10  # as a share of the variance; an exact plane still needs a scale for its priors
_LEAST_SLOPES = 0.05  # the share of the variance that the slopes may have even if the data show none
_RIDGE = 1e-9  # per row, which keeps a plane defined when inputs repeat each other

_MOST_CURVATURE = 4.0  # the prior's width for a parabola's coefficient, in standard deviations of y per squared range
_CLEAR_CURVATURE = 2.5  # standard errors, within which a curvature may be an accident of the noise
# The curvature that noise may hide, in standard errors, and the same for a power law that the evidence singles out.
_CAUTION = 1.5
_POWER_LAW_CAUTION = 0.1
_LEVELLING = 0.45  # of a slope; with this, two deviations cover a function that stops rising soon after the data
_GAPS = 1.0  # mean gaps between an input's values by which the data are taken to reach beyond their last row
_SHORT_MEMORY = 0.1  # of the range; a kernel with a shorter length does not carry a curvature beyond the data


class Plane(NamedTuple):
    """A least-squares plane, with `slopes` in the data's units and the share of the variance that it leaves."""

    slopes: Float[np.ndarray, " inputs"]
    unexplained: float

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray) -> "Plane":
        inputs, target = Spread.of(X), Spread.of(y)
        U, targets = (X - inputs.centre) / inputs.scale, (y - target.centre) / target.scale
        rows, count = U.shape
        slopes = np.linalg.solve(U.T @ U + _RIDGE * rows * np.eye(count), U.T @ targets)
        spare_rows = rows - count - 1  # a plane fits this many fewer rows by right
        left = np.sum((targets - U @ slopes) ** 2) / spare_rows if spare_rows > 1 else 1.0
        return cls(slopes * target.scale / inputs.scale, float(np.clip(left, _LEAST_UNEXPLAINED, 1)))

    def as_kernel(self, inputs: Spread, target: Spread) -> Trend:
        """An unknown plane, whose slopes together may explain about as much as this one's do."""
        share_per_slope = max(1 - self.unexplained, _LEAST_SLOPES) / len(self.slopes)
        scale = inputs.scale / np.sqrt(share_per_slope)
        return built(Trend, variance=np.asarray(target.scale**2), origin=inputs.centre, scale=scale)


def reach(X: np.ndarray) -> Float[np.ndarray, "2 inputs"]:
    """The box within which the data speak for the function. A constant input's box is as wide as its own size."""
    low, high = X.min(axis=0), X.max(axis=0)
    distinct = 1 + np.count_nonzero(np.diff(np.sort(X, axis=0), axis=0), axis=0)
    margin = np.where(high > low, _GAPS * (high - low) / distinct, Spread.of(X).scale / 2)
    return np.stack([low - margin, high + margin])


def bends(
    X: np.ndarray, y: np.ndarray, noise: np.ndarray, lengths: np.ndarray, trust: float | None
) -> Float[np.ndarray, "3 inputs"]:
    """The `bends` of a `Trend` on the box `reach(X)`, for rows with this noise variance and a kernel of these lengths.

    A parabola is fitted along each input. A curvature that stands clear of its standard error may go on as it is. One
    that the noise hides is allowed for as well, and grows as the error in a power's exponent would. If the kernel is
    too short to follow the parabola, the slope at the edge of the data is in doubt too.

    Where the plane is a power law, `trust` is the probability of these scales against their rivals. Any other plane has
    None: it is no law of nature, and may level off.
    """
    low, high = reach(X)
    target, count = Spread.of(y), X.shape[1]
    U = (X - (low + high) / 2) / (high - low)
    weights = target.scale / np.sqrt(np.maximum(noise, _LEAST_UNEXPLAINED * target.scale**2))
    design = np.column_stack([U**2, U, np.ones(len(U))]) * weights[:, None]
    strengths, axes = np.linalg.eigh(design.T @ design)
    covariance = axes / (np.maximum(strengths, 0) + _MOST_CURVATURE**-2) @ axes.T
    coefficients = covariance @ (design.T @ (weights * (y - target.centre) / target.scale))
    curvature, slope = coefficients[:count], coefficients[count:-1]
    error = np.sqrt(np.diagonal(covariance)[:count])

    clear = np.sqrt(np.maximum(curvature**2 - (_CLEAR_CURVATURE * error) ** 2, 0))
    forgotten = 1 / (1 + (lengths / (_SHORT_MEMORY * (high - low))) ** 4)
    # A power law that the data show to curve is no law either.
    lawless = np.ones(count) if trust is None else clear / np.maximum(np.abs(curvature), error)
    caution = _POWER_LAW_CAUTION + (1 - (trust or 0)) ** 2 * (_CAUTION - _POWER_LAW_CAUTION)
    drift = np.hypot(caution * error, lawless * _LEVELLING * slope)
    return target.scale * np.stack([forgotten * clear, drift, clear])
