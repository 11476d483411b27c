"""The noise of one signal: white, or white plus a drift whose correlation decays as exp(-lag / length).

A chromatogram's residuals are seldom independent, and intervals that took them for independent would be far too narrow.
Residuals also lack whatever part of the noise the fit absorbed, and that is the part that matters to the parameters. So
the noise is found by restricted maximum likelihood (Patterson and Thompson, 1971), which leaves the fitted directions
out. The drift is a Markov process, so its inverse covariance is tridiagonal, and all work is linear in the rows.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg.lapack import dpttrf, dpttrs, dtbtrs  # pyright: ignore[reportAttributeAccessIssue]

from gprjax.inference.likelihoods import Likelihood, MixedNoise

Series = Float[np.ndarray, " rows"]
Columns = Float[np.ndarray, "rows columns"]

# The drifts that are tried: each length, with each variance of white noise as a share of the drift's.
_WHITE_SHARES = (1e-4, 0.01, 0.1, 0.4, 1.5, 6.0, 25.0)
_LENGTHS = 12
_SHORTEST_LENGTH = 0.7  # of the mean sampling interval; anything shorter is white
_LONGEST_LENGTH = 4.0  # of the signal's duration; anything longer is an offset
_LEAST_LAG = 1e-9  # in lengths, so that repeated times leave the covariance invertible

_EVIDENCE_FOR_DRIFT = 3.0  # nats, or odds of 20 to 1; with less, the noise is called white
_LEAST_FREEDOM = 8  # residuals beyond the fitted directions; fewer cannot show a drift
_LEAST_LEVERAGE = 0.1  # the share of a direction that the fit must absorb for it to count as fitted
_NEGLIGIBLE_DRIFT = 1e-4  # of the total variance; dropping such parts saves a solve each
_SMOOTH_MARGIN = 2.0  # how much more noise thinned residuals must show, to be believed over all of them
_BEYOND_CHANCE = 2.5  # standard deviations, for noise that is larger where the fit is sensitive


class SignalNoise(NamedTuple):
    """The covariance `white * I + sum(variance * exp(-|t - t'| / length))` at `times`, with lengths in seconds."""

    times: Series
    white: float
    variances: tuple[float, ...] = ()
    lengths: tuple[float, ...] = ()

    @property
    def variance(self) -> float:
        """Of a single value."""
        return self.white + sum(self.variances)

    def between(self, x: Columns) -> Float[np.ndarray, "columns columns"]:
        """`x.T @ covariance @ x`, without forming the covariance."""
        total = self.white * x.T @ x
        for variance, length in zip(self.variances, self.lengths, strict=True):
            own, previous = _innovations(self.times, length)
            coloured = dtbtrs(np.stack([previous, own]), x)[0]  # solves L.T @ coloured = x
            total = total + variance * coloured.T @ coloured
        return total

    def times_as_large(self, factor: float) -> "SignalNoise":
        """The same noise with every variance multiplied by `factor`."""
        return self._replace(white=self.white * factor, variances=tuple(each * factor for each in self.variances))


def mixed_noise(floor: float) -> Likelihood:
    """Noise of 1 at a signal of 1, whose relative part equals its absolute one where the signal is `floor`."""
    return MixedNoise(known=np.zeros(()), levels=np.array([floor, 1.0]) / np.hypot(floor, 1.0))


def log_likelihood_of_shape(likelihood: Likelihood, residuals: Series, sizes: Series) -> float:
    """Of white residuals about signals of these sizes, if their variance is the best multiple of the likelihood's."""
    variance = np.asarray(likelihood.variance(sizes))  # pyright: ignore[reportArgumentType]
    level = np.mean(residuals**2 / variance) + np.finfo(float).tiny
    return -float(np.log(level * variance).sum()) / 2


def fit_noise(times: Series, residuals: Series, fitted: Columns) -> tuple[SignalNoise, float]:
    """The noise, and the variance of white noise under which the signal would count as much in a fit.

    `fitted` is a square root of this signal's block of the fit's hat matrix, the matrix that turns the measured values
    into the fitted ones.
    """
    leverages, rotation = np.linalg.eigh(fitted.T @ fitted)
    strongest_first = np.flatnonzero(leverages > _LEAST_LEVERAGE)[::-1]
    kept = strongest_first[: len(times) // 2]
    directions = fitted @ rotation[:, kept] / np.sqrt(leverages[kept])
    table = np.column_stack([directions, residuals])

    def equivalent_variance(noise: SignalNoise) -> float:
        if leverages.sum() <= 0:
            return noise.variance
        return float(np.trace(noise.between(fitted)) / leverages.sum())

    noise = _likeliest_noise(times, table)
    covariances = _autocovariances(residuals)

    # A smooth misfit has tiny steps, from which this rough kind of drift would infer too little at long range.
    # Residuals that are thinned to about two in each half-life hide the smoothness.
    half_life = 1 + int(np.argmax(covariances[1:] < covariances[1] / 2))
    rows_needed = 2 * (_LEAST_FREEDOM + len(kept))
    stride = min(half_life // 2, len(times) // rows_needed)
    if noise.variances and stride > 1:
        some = slice(stride // 2, None, stride)
        thinned = _likeliest_noise(times[some], table[some])._replace(times=times)
        if equivalent_variance(thinned) > _SMOOTH_MARGIN * equivalent_variance(noise):
            noise = thinned

    # Drift that the fit may have absorbed widens the intervals. Only what the residuals show may loosen the fit itself:
    # the sum of their autocovariances over lags of both signs, up to the first that is not positive.
    first_uncorrelated = np.argmax(covariances <= 0)
    shown = 2 * covariances[:first_uncorrelated].sum() - covariances[0]
    freedom = max(len(times) - len(kept), 1)
    variance = min(equivalent_variance(noise), shown * len(times) / freedom)

    row_leverages = np.sum(fitted**2, axis=1)
    return noise.times_as_large(_concentration(residuals, row_leverages)), variance


def _likeliest_noise(times: Series, table: Columns) -> SignalNoise:
    """White noise, or if the evidence demands it, all the drifts that were tried, each weighted by its likelihood.

    `table` holds the fitted directions and, last, the residuals.
    """
    freedom = len(times) - (table.shape[1] - 1)
    duration = times[-1] - times[0]
    white_likelihood, white_variance = _restricted_likelihood(table.T @ table, np.zeros(()), freedom)
    white = SignalNoise(times, float(white_variance))
    if freedom < _LEAST_FREEDOM or duration <= 0 or not table[:, -1].any():
        return white

    lengths = np.geomspace(_SHORTEST_LENGTH * duration / len(times), _LONGEST_LENGTH * duration, _LENGTHS)
    grams, log_determinants = [], []
    for length in lengths:
        own, previous = _innovations(times, length)
        innovations = np.asfortranarray(own[:, None] * table + previous[:, None] * np.roll(table, 1, axis=0))
        for share in _WHITE_SHARES:
            # L @ (drift + share * I) @ L.T is I + share * L @ L.T, which is tridiagonal.
            pivots, below, _ = dpttrf(1 + share * (own**2 + previous**2), share * previous[1:] * own[:-1])
            grams.append(innovations.T @ dpttrs(pivots, below, innovations)[0])
            log_determinants.append(np.log(pivots / own**2).sum())
    likelihoods, variances = _restricted_likelihood(np.array(grams), np.array(log_determinants), freedom)
    if likelihoods.max() < white_likelihood + _EVIDENCE_FOR_DRIFT:
        return white

    weights = np.exp(likelihoods - likelihoods.max())
    parts = (weights / weights.sum() * variances).reshape(_LENGTHS, len(_WHITE_SHARES))
    drifts = parts.sum(axis=1)
    used = drifts > _NEGLIGIBLE_DRIFT * drifts.sum()
    return SignalNoise(times, float(parts.sum(axis=0) @ _WHITE_SHARES), tuple(drifts[used]), tuple(lengths[used]))


def _innovations(times: Series, length: float) -> tuple[Series, Series]:
    """The main and the lower diagonal of L, the matrix that turns a drift of unit variance into white noise."""
    lags = np.maximum(np.diff(times, prepend=-np.inf) / length, _LEAST_LAG)
    own = 1 / np.sqrt(-np.expm1(-2 * lags))
    return own, -np.exp(-lags) * own


def _restricted_likelihood(
    gram: Float[np.ndarray, "*tries columns columns"], log_determinant: Float[np.ndarray, "*tries"], freedom: int
) -> tuple[Float[np.ndarray, "*tries"], Float[np.ndarray, "*tries"]]:
    """The log likelihood of each covariance K, up to a constant, and the variance by which K is to be multiplied.

    `gram` is `table.T @ inv(K) @ table`, with the residuals in the table's last column. The last pivot of its Cholesky
    factor is then the norm of what the fitted directions leave of the residuals.
    """
    identity = np.eye(gram.shape[-1])
    regular = gram + (1e-12 * gram + 1e-200) * identity  # a perfect fit leaves a column of zeros
    pivots = np.diagonal(np.linalg.cholesky(regular), axis1=-2, axis2=-1)
    of_directions, left = pivots[..., :-1], pivots[..., -1]
    likelihood = -np.log(of_directions).sum(axis=-1) - freedom * np.log(left) - log_determinant / 2
    # The variance of Student's t, which allows for the doubt about the noise's size.
    return likelihood, left**2 / max(freedom - 2, 1)


def _concentration(residuals: Series, leverages: Series) -> float:
    """How much larger the noise is where it matters, as on a peak between two quiet baselines; 1 unless plainly so."""
    if not (residuals.any() and leverages.any()):
        return 1.0
    ratio = np.average(residuals**2, weights=leverages) / np.mean(residuals**2)
    unevenness = leverages / leverages.sum() - 1 / len(leverages)
    by_chance = np.sqrt(2 * np.sum(unevenness**2))  # the ratio's standard deviation under even white noise
    return float(ratio) if ratio > 1 + _BEYOND_CHANCE * by_chance else 1.0


def _autocovariances(residuals: Series) -> Float[np.ndarray, " lags"]:
    """For each lag from zero, and then a zero, which ends any search for the first small one."""
    spectrum = np.abs(np.fft.rfft(residuals, 2 * len(residuals))) ** 2
    sums = np.fft.irfft(spectrum)[: len(residuals)]
    return np.append(sums / len(residuals), 0)
