"""Whether error bars hold: predictions beside measurements that they did not see."""

from statistics import NormalDist

import equinox as eqx
import numpy as np
from jaxtyping import Float

from gprjax.core.display import Summarised
from gprjax.core.errors import InputError
from gprjax.core.labels import Label

Table = Float[np.ndarray, "points *outputs"]
Score = Float[np.ndarray, " *outputs"]

_ROUNDING = 1e-9  # of the data's range; turning the data onto their principal axes moves them by less


def normal_quantile(probability: float, name: str) -> float:
    """How many standard deviations above its mean a normal variable stays below, with this probability."""
    if not 0 < probability < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as 0.95, but is {probability}.")
    return NormalDist().inv_cdf(probability)


def half_width(level: float) -> float:
    """The half-width, in standard deviations, of the central band that holds this share."""
    normal_quantile(level, "level")
    return normal_quantile((1 + level) / 2, "level")


class Calibration(Summarised):
    """Held-out predictions, with a column per output if there are several. Cells that were not measured are NaN.

    `predicted` is the median. `residuals` are in standard deviations (of the logarithm, for a logarithmic output),
    and should look standard normal. `log_densities` are those of the measurements, in their own units.
    """

    measured: Table
    predicted: Table
    residuals: Table
    log_densities: Table
    outputs: tuple[Label, ...] = eqx.field(static=True)

    def coverage(self, level: float = 0.95) -> Score:
        """The share of measurements inside the central band of this level."""
        inside = np.abs(self.residuals) <= half_width(level)
        return inside.sum(axis=0) / (~np.isnan(self.measured)).sum(axis=0)

    @property
    def log_score(self) -> Score:
        """The mean log density, in nats per point. Higher is better."""
        return np.nanmean(self.log_densities, axis=0)

    @property
    def rmse(self) -> Score:
        """The root-mean-square error of the median, in the measurements' units."""
        return np.sqrt(np.nanmean((self.measured - self.predicted) ** 2, axis=0))

    def summary(self) -> str:
        scores = zip(self.outputs, *map(np.atleast_1d, (self.rmse, self.coverage(), self.log_score)), strict=True)
        return "\n".join(
            f"{label}: RMSE {rmse:.4g}, {coverage:.1%} inside the 95% band, log score {score:.4g}"
            for label, rmse, coverage, score in scores
        )


def compare(y: np.ndarray, mean: np.ndarray, variance: np.ndarray, log: bool) -> tuple[np.ndarray, ...]:
    """One output's columns of a `Calibration`, from targets in the user's units and predictions on the scale of the GP.

    For a logarithmic output, a target of zero or less lies outside every band.
    """
    with np.errstate(divide="ignore", invalid="ignore"):  # a noiseless model is certain at its own data
        seen = np.log(np.maximum(y, 0)) if log else y
        standard = np.where(seen == mean, 0, (seen - mean) / np.sqrt(variance))
        density = -(standard**2 + np.log(2 * np.pi * variance)) / 2 - (seen if log else 0)
        density[np.isinf(standard)] = -np.inf
    return y, np.exp(mean) if log else mean, standard, density


def distance_outside(data: np.ndarray, X: np.ndarray) -> np.ndarray:
    """How far each row of X lies beyond a box around the data, with each input in units of its range.

    The larger of two boxes counts: one along the inputs, and one along the data's principal axes, which catches
    combinations of inputs that were never seen together.
    """
    span = np.ptp(data, axis=0)
    span = np.where(span > 0, span, np.where(data[0] != 0, np.abs(data[0]), 1))
    centre = data.mean(axis=0)
    data, X = (data - centre) / span, (X - centre) / span
    distance = np.zeros(len(X))
    for axes in (np.eye(len(span)), np.linalg.eigh(data.T @ data)[1]):
        seen = data @ axes
        asked = X @ axes
        beyond = np.maximum(seen.min(axis=0) - asked, asked - seen.max(axis=0))
        distance = np.maximum(distance, beyond.max(axis=1))
    return np.where(distance > _ROUNDING, distance, 0)
