"""Widening a fit's uncertainty where its residuals show that the model's form is off.

Laplace's intervals shrink as measurements are added, even around a model that cannot follow them. Such a model leaves
residuals that are smooth, and that are large on its peaks and fronts but not on the baseline. Noise is not smooth, and
a drifting baseline is the same everywhere. What remains is the model's own error, which no number of measurements
averages out, and which another run will have too.

So the data are counted for less (the likelihood is tempered), until the fitted signals' standard deviation is as large
as that error. What only the priors determine stays as wide as it was.
"""

from collections import defaultdict

import numpy as np
from jaxtyping import Float
from scipy.special import erfcx

from gprjax.estimation.observations import Observations, PerValue
from gprjax.inference.laplace import Gaussian

_BEYOND_CHANCE = 2.0  # standard deviations of the correlation between neighbours, under white noise
_BEYOND_DRIFT = 4.0  # times the smooth variance where the fit is least sensitive
_QUIET_SHARE = 1 / 3  # of the values, which are taken for the baseline
# A fit follows whatever is slower than its own degrees of freedom, so its misfit is smooth over only a part of the
# stretch of values that each of those takes up.
_SMOOTH_SHARE = 1 / 6


def widening(
    observations: Observations, residuals: PerValue, bands: PerValue, weights: PerValue, may_be_exact: bool = True
) -> float:
    """The factor, 1 or more, by which `bands` fall short of the model's error in the signal that it follows worst.

    A formula `may_be_exact`, and is taken to be unless the residuals say otherwise. A curve that only approximates the
    true law has some error even where the noise hides it.
    """
    parts = defaultdict(list)  # a signal is judged over all the experiments that have it
    for signal in observations.signals:
        parts[signal.is_fractions, signal.column].append(signal.part)
    scaled, variances = weights * residuals, (weights * bands) ** 2
    return max(
        _shortfall([scaled[part] for part in own], [variances[part] for part in own], may_be_exact or is_fractions)
        for (is_fractions, _), own in parts.items()
    )


def _shortfall(residuals: list[PerValue], variances: list[PerValue], may_be_exact: bool) -> float:
    """`widening` for one signal's residuals in each run, and the fit's variances there, in units of the noise."""
    scaled, variance = (np.concatenate([own[:-1] for own in runs]) for runs in (residuals, variances))
    freedom = variance.sum()
    if not freedom > 0:
        return 1.0
    sensitivity = variance / freedom
    reach = max(int(_SMOOTH_SHARE / (sensitivity @ sensitivity) / max(freedom, 1)), 1)
    products = scaled * np.concatenate([_following(own, reach) for own in residuals])  # in which white noise cancels
    smooth, size, of_fit = sensitivity @ products, sensitivity @ scaled**2, sensitivity @ variance
    by_chance = np.linalg.norm(sensitivity) * size / np.sqrt(reach)
    drift = max(products[sensitivity <= np.quantile(sensitivity, _QUIET_SHARE)].mean(), 0)
    absorbed = of_fit * min(size, 1)  # the smooth part of the noise, which went into the fit and hides as much misfit
    error = smooth + absorbed - drift
    if not (smooth + absorbed > _BEYOND_CHANCE * by_chance and smooth > _BEYOND_DRIFT * drift):
        if may_be_exact or not by_chance > 0:
            return 1.0
        # The mean of what the estimate allows, given that a variance is not negative: that of a truncated normal.
        seen = min(error / by_chance, _BEYOND_CHANCE)
        error = by_chance * (seen + np.sqrt(2 / np.pi) / erfcx(-seen / np.sqrt(2)))
    return float(np.sqrt(1 + error / of_fit))


def _following(values: PerValue, count: int) -> PerValue:
    """For each value but the last, the mean of the next `count`, or of as many as there are."""
    sums, here = np.cumsum(values), np.arange(len(values) - 1)
    ends = np.minimum(here + count, len(values) - 1)
    return (sums[ends] - sums[here]) / (ends - here)


def tempered(posterior: Gaussian, prior_std: Float[np.ndarray, " unknowns"], factor: float) -> Gaussian:
    """The posterior if the noise had been `factor` times as large, about the same mean."""
    if factor == 1:
        return posterior
    unit = np.where(prior_std > 0, prior_std, 1.0)[:, None]
    directions, widths, _ = np.linalg.svd(posterior.root / unit, full_matrices=False)
    # In the prior's units, a precision of 1 + data becomes 1 + data / factor**2.
    wider = factor * widths / np.sqrt(1 + (factor**2 - 1) * widths**2)
    return posterior._replace(root=unit * directions * np.maximum(wider, widths))
