"""Gross errors, as a question of evidence.

Any measurement may be a blunder: a slipped decimal point, or a well with an air bubble. A blunder may have any size, so
each decade of its error, from a few to a thousand times the noise, is taken to be as likely as the next. A fit that
leaves a row out, and pays for it with that density, can then be compared with the fit that keeps it. This is Box and
Tiao's model of contamination. Everything here is NumPy.
"""

import numpy as np
from jaxtyping import Float

Rows = Float[np.ndarray, "*fits rows"]

_MOST_CHANCE = 0.04  # that any one measurement is a blunder
_EXPECTED = 0.5  # blunders in a long table, whose many rows would otherwise give many false alarms
_SMALLEST, _LARGEST = 5.0, 1000.0  # of a blunder, in standard deviations of the noise
_TYPICAL = 10.0  # the same, for one that is hard to tell from noise
_MOST_EXPLAINED = 0.999  # of the misfit, by the rows that are left out


def log_blunder_density(residuals: Rows, variance: Rows, rows: int) -> Rows:
    """The log probability that one of `rows` measurements is a blunder, and has this residual under this noise."""
    size = np.abs(residuals) + _SMALLEST * np.sqrt(variance)
    return np.log(min(_MOST_CHANCE, _EXPECTED / rows) / (2 * np.log(_LARGEST / _SMALLEST) * size))


def surprises(residuals: Rows, variance: Rows, leverage: Rows) -> Rows:
    """How far leaving each row out would lower the squared misfit of a linear model: its studentised square."""
    return residuals**2 / (variance * np.maximum(1 - leverage, 1e-6))


def expected_gain(
    surprise: Float[np.ndarray, "..."], misfit: Float[np.ndarray, "..."] | None, count: int, rows: int
) -> Rows:
    """About how much the log evidence gains by calling `count` of the `rows` blunders, given their summed `surprise`.

    `misfit` is the squared misfit of all rows where the noise was learned, and None where it is known. Learned noise
    grows to cover a blunder, which hides it; the gain then comes from the noise shrinking again.
    """
    price = -log_blunder_density(np.array(_TYPICAL), np.ones(()), rows) - np.log(2 * np.pi) / 2
    if misfit is None:
        return surprise / 2 - count * price
    explained = np.minimum(surprise / np.maximum(misfit, 1e-12), _MOST_EXPLAINED)
    return -np.maximum(misfit, 1) / 2 * np.log1p(-explained) - count * price
