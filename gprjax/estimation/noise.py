"""The noise of one signal: white, or white plus a drift whose correlation decays as exp(-lag / length).

Residuals lack whatever part of the noise the fit absorbed, and that is the part that matters to the parameters. So
the model is found by restricted maximum likelihood, which leaves the fitted directions out.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpttrf, dpttrs, dtbtrs  # pyright: ignore[reportAttributeAccessIssue]

from gprjax.estimation.observations import Observations

_EVIDENCE_FOR_DRIFT = 3.0  # nats
_WHITE_SHARES = (1e-4, 0.01, 0.1, 0.4, 1.5, 6.0, 25.0)  # of the drift's variance
_LENGTHS = 12
_LEVERAGE = 0.1
_FEWEST = 8
_SMOOTH_MARGIN = 2.0


class SignalNoise(NamedTuple):
    """A covariance: `white` on the diagonal, plus a drift of each variance and length (s)."""

    times: np.ndarray
    white: float
    variances: tuple[float, ...] = ()
    lengths: tuple[float, ...] = ()

    @property
    def variance(self) -> float:
        return self.white + sum(self.variances)

    def between(self, x: np.ndarray) -> np.ndarray:
        """`x.T @ covariance @ x`, in time linear in the rows."""
        total = self.white * x.T @ x
        for variance, length in zip(self.variances, self.lengths, strict=True):
            own, previous = _innovations(self.times, length)
            whole = dtbtrs(np.stack([previous, own]), x)[0]
            total = total + variance * whole.T @ whole
        return total

    def times_as_large(self, factor: float) -> "SignalNoise":
        return self._replace(white=self.white * factor, variances=tuple(each * factor for each in self.variances))


def _innovations(times: np.ndarray, length: float) -> tuple[np.ndarray, np.ndarray]:
    """The two diagonals of L, which turns a drift of unit variance into white noise."""
    lags = np.maximum(np.diff(times, prepend=-np.inf) / length, 1e-9)
    own = 1 / np.sqrt(-np.expm1(-2 * lags))
    return own, -np.exp(-lags) * own


def _restricted(gram: np.ndarray, log_determinant: np.ndarray, freedom: int) -> tuple[np.ndarray, np.ndarray]:
    """Log likelihoods and variances, from products of the fitted directions and (last) the residuals."""
    size = gram.shape[-1]
    diagonal = np.diagonal(np.linalg.cholesky(gram + 1e-12 * gram * np.eye(size) + 1e-200 * np.eye(size)), 0, -2, -1)
    likelihood = -np.log(diagonal[..., :-1]).sum(axis=-1) - freedom * np.log(diagonal[..., -1]) - log_determinant / 2
    return likelihood, diagonal[..., -1] ** 2 / max(freedom - 2, 1)


def fit_noise(times: np.ndarray, residuals: np.ndarray, fitted: np.ndarray) -> tuple[SignalNoise, float]:
    """The noise, and the variance of white noise under which the signal would count as much in a fit.

    `fitted` (rows, directions) is a square root of this signal's block of the fit's hat matrix.
    """
    leverage, turn = np.linalg.eigh(fitted.T @ fitted)
    kept = np.flatnonzero(leverage > _LEVERAGE)[::-1][: len(times) // 2]
    table = np.column_stack([fitted @ turn[:, kept] / np.sqrt(leverage[kept]), residuals])

    def equivalent(noise: SignalNoise) -> float:
        return float(np.trace(noise.between(fitted)) / leverage.sum()) if leverage.sum() > 0 else noise.variance

    noise = _likeliest(times, table)
    # A misfit that is smooth has tiny steps, from which this drift would infer too little at long range.
    covariances = _autocovariances(residuals)
    half_life = 1 + int(np.argmax(covariances[1:] < covariances[1] / 2))
    if noise.variances and (stride := min(half_life // 2, len(times) // (16 + 2 * len(kept)))) > 1:
        thinned = _likeliest(times[stride // 2 :: stride], table[stride // 2 :: stride])._replace(times=times)
        noise = thinned if equivalent(thinned) > _SMOOTH_MARGIN * equivalent(noise) else noise
    # Drift that the fit may have absorbed widens the intervals. Only what the residuals show may loosen the fit itself.
    shown = 2 * covariances[: np.argmax(covariances <= 0)].sum() - covariances[0]
    variance = min(equivalent(noise), shown * len(times) / max(len(times) - len(kept), 1))
    return noise.times_as_large(_concentration(residuals, np.sum(fitted**2, axis=1))), variance


def _concentration(residuals: np.ndarray, leverage: np.ndarray) -> float:
    """How much larger the noise is where it matters, as on a peak between two quiet baselines; 1 unless plainly so."""
    if not (residuals.any() and leverage.any()):
        return 1.0
    ratio = np.average(residuals**2, weights=leverage) / np.mean(residuals**2)
    chance = np.sqrt(2 * np.sum((leverage / leverage.sum() - 1 / len(leverage)) ** 2))
    return float(ratio) if ratio > 1 + 2.5 * chance else 1.0


def _autocovariances(residuals: np.ndarray) -> np.ndarray:
    """For each lag from zero, and then a zero."""
    sums = np.fft.irfft(np.abs(np.fft.rfft(residuals, 2 * len(residuals))) ** 2)
    return np.append(sums[: len(residuals)] / len(residuals), 0)


def _likeliest(times: np.ndarray, table: np.ndarray) -> SignalNoise:
    """For a table of the fitted directions and, last, the residuals."""
    freedom, span = len(times) - table.shape[1] + 1, times[-1] - times[0]
    plain, variance = _restricted(table.T @ table, np.zeros(()), freedom)
    if freedom < _FEWEST or span <= 0 or not table[:, -1].any():
        return SignalNoise(times, float(variance))
    lengths, grams, logs = np.geomspace(0.7 * span / len(times), 4 * span, _LENGTHS), [], []
    for length in lengths:
        own, previous = _innovations(times, length)
        changes = np.asfortranarray(own[:, None] * table + previous[:, None] * np.roll(table, 1, axis=0))
        for share in _WHITE_SHARES:  # L covariance L.T is tridiagonal
            pivots, below, _ = dpttrf(1 + share * (own**2 + previous**2), share * previous[1:] * own[:-1])
            grams.append(changes.T @ dpttrs(pivots, below, changes)[0])
            logs.append(np.log(pivots / own**2).sum())
    likelihood, variances = _restricted(np.array(grams), np.array(logs), freedom)
    if likelihood.max() < plain + _EVIDENCE_FOR_DRIFT:
        return SignalNoise(times, float(variance))
    weights = np.exp(likelihood - likelihood.max())
    parts = (weights / weights.sum() * variances).reshape(_LENGTHS, -1)
    drifts = parts.sum(axis=1)
    used = drifts > 1e-4 * drifts.sum()
    return SignalNoise(times, float(parts.sum(axis=0) @ _WHITE_SHARES), tuple(drifts[used]), tuple(lengths[used]))


class NoiseModel(NamedTuple):
    """Each signal's noise, and its equivalent white variance, in the observations' units."""

    observations: Observations
    noises: list[SignalNoise]
    equivalent: np.ndarray

    @classmethod
    def of(
        cls, observations: Observations, residuals: np.ndarray, fitted: np.ndarray, floors: np.ndarray
    ) -> "NoiseModel":
        """From residuals in the signals' own units, a root of the hat matrix, and each signal's least variance."""
        scaled, noises, equivalent = residuals / observations.unit, [], []
        for signal, floor, echo in zip(observations.signals, floors, _echoes(observations, scaled), strict=True):
            block = fitted[signal.part]
            noise, variance = fit_noise(signal.times, scaled[signal.part], block[:, block.any(axis=0)])
            noise, variance = noise.times_as_large(echo), variance * echo
            noises.append(noise._replace(white=noise.white + max(floor - variance, 0)))
            equivalent.append(max(variance, floor))
        return cls(observations, noises, np.array(equivalent))

    def scatter(self, jacobian: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The covariance of the gradient of a least-squares loss with these weights."""
        pull, total = jacobian * (weights**2 * self.observations.unit)[:, None], np.zeros((jacobian.shape[1],) * 2)
        for signal, noise in zip(self.observations.signals, self.noises, strict=True):
            columns = np.flatnonzero(pull[signal.part].any(axis=0))
            if len(columns):
                total[np.ix_(columns, columns)] += noise.between(pull[signal.part][:, columns])
        return total


def _echoes(observations: Observations, residuals: np.ndarray) -> np.ndarray:
    """How many times over each signal's noise appears in its experiment, as when one signal is derived from another."""
    counts, seen = np.ones(len(observations.signals)), {}
    for i, signal in enumerate(observations.signals):
        changes = np.diff(residuals[signal.part])
        for j, others in seen.setdefault((signal.experiment, signal.rows.tobytes()), []):
            correlation = abs(changes @ others) / (np.linalg.norm(changes) * np.linalg.norm(others) + 1e-300)
            counts[[i, j]] += correlation * (correlation**2 * len(changes) > 25)
        seen[signal.experiment, signal.rows.tobytes()].append((i, changes))
    return counts
