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

from gprjax.estimation.observations import Observations, PerValue
from gprjax.inference.laplace import Gaussian

_BEYOND_CHANCE = 3.0  # standard deviations of the correlation between neighbours, under white noise
_BEYOND_DRIFT = 4.0  # times the smooth variance where the fit is least sensitive
_QUIET_SHARE = 1 / 3  # of the values, which are taken for the baseline


def widening(observations: Observations, residuals: PerValue, bands: PerValue, weights: PerValue) -> float:
    """The factor, 1 or more, by which `bands` fall short of the model's error in the signal that it follows worst."""
    neighbours = defaultdict(list)  # a signal is judged over all the experiments that have it
    for signal in observations.signals:
        neighbours[signal.is_fractions, signal.column] += range(signal.part.start, signal.part.stop - 1)
    scaled, variances = weights * residuals, (weights * bands) ** 2

    factor = 1.0
    for rows in map(np.array, neighbours.values()):
        if not (len(rows) and variances[rows].sum() > 0):
            continue
        sensitivity = variances[rows] / variances[rows].sum()
        products = scaled[rows] * scaled[rows + 1]  # in which white noise cancels
        smooth = sensitivity @ products
        by_chance = np.linalg.norm(sensitivity) * (sensitivity @ scaled[rows] ** 2)
        drift = max(products[sensitivity <= np.quantile(sensitivity, _QUIET_SHARE)].mean(), 0)
        if smooth > max(_BEYOND_CHANCE * by_chance, _BEYOND_DRIFT * drift):
            factor = max(factor, float(np.sqrt((smooth - drift) / (sensitivity @ variances[rows]))))
    return factor


def tempered(posterior: Gaussian, prior_std: Float[np.ndarray, " unknowns"], factor: float) -> Gaussian:
    """The posterior if the noise had been `factor` times as large, about the same mean."""
    if factor == 1:
        return posterior
    unit = np.where(prior_std > 0, prior_std, 1.0)[:, None]
    directions, widths, _ = np.linalg.svd(posterior.root / unit, full_matrices=False)
    # In the prior's units, a precision of 1 + data becomes 1 + data / factor**2.
    wider = factor * widths / np.sqrt(1 + (factor**2 - 1) * widths**2)
    return posterior._replace(root=unit * directions * np.maximum(wider, widths))
