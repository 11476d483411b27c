"""What a fitted GP's residuals suggest: rows that may be gross errors, and noise that varies with the inputs.

These are only suspicions, from closed forms at fixed hyperparameters. `explanations.py` fits again to test each.
"""

import numpy as np
from jaxtyping import Float

from gprjax.inference.outliers import expected_gain
from gprjax.regression.fitting.spread import Spread

_MOST_SHARE = 0.1  # of the rows that may be gross errors
_MOST_SUSPECTS = 50
_WORTH_A_FIT = -3.0  # nats of expected gain; new hyperparameters add to it, often by much

# The smooth functions that a hidden error is held against. Lengths are multiples of the inputs' joint spread, and the
# noise and the plane have shares of the kernel's variance.
_SMOOTH_LENGTHS = np.array([0.8, 2.0])
_SMOOTH_NOISES = np.geomspace(1e-6, 1, 7)
_SMOOTH_PLANE = 0.3
_MOST_ROWS_TO_HIDE = 128  # among more, an error has neighbours that show it up
_ROUNDING = 1e-12  # of a misfit
_FAR_OFF = 2.5  # standard deviations of the other targets, by which a hidden error must miss to be worth a fit

_NOISE_SLOPE_STD = 1.0  # of the noise's log variance per standard deviation of an input, before the data are seen
_SCORING_STEPS = 8
_WORTH_A_SHAPE = 2.0  # nats of expected gain


def suspects(root: Float[np.ndarray, "rows rows"], weights: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """The rows that may be gross errors, given the `root` and the `weights` of an exact GP's solution.

    With P the inverse of the data's covariance, leaving row i out lowers the squared misfit by weights[i]**2 / P[i, i].
    The worst row is taken out of P, so that it no longer casts suspicion on its neighbours, and the search goes on.
    """
    rows = int(measured.sum())
    precision, remaining = np.einsum("ij,ij->j", root, root), measured.copy()
    chosen, columns, surprise = [], np.zeros((0, len(weights))), []
    for _ in range(int(np.clip(_MOST_SHARE * rows, 1, _MOST_SUSPECTS))):
        remaining &= precision > 0
        surprises = np.where(remaining, weights**2, 0) / np.where(remaining, precision, 1)
        row = int(np.argmax(surprises))
        if surprises[row] < 4:
            break
        column = (root[:, row] @ root - columns[:, row] @ columns) / np.sqrt(precision[row])
        weights = weights - column * weights[row] / np.sqrt(precision[row])
        precision, columns, remaining[row] = precision - column**2, np.vstack([columns, column]), False
        chosen.append(row)
        surprise.append(surprises[row])
    # At the evidence's peak the squared misfit is about the number of rows.
    misfit = np.array(max(rows, sum(surprise)), float)
    gains = [expected_gain(total, misfit, count + 1, rows) for count, total in enumerate(np.cumsum(surprise))]
    return np.array(chosen[: np.argmax(gains) + 1] if gains and np.max(gains) > _WORTH_A_FIT else [], int)


def hidden_suspect(X: np.ndarray, y: np.ndarray) -> int | None:
    """The row without which the others are smoothest, if it lies far from them.

    A GP of a few rows can take a gross error for a feature, with short lengths under which no row is a surprise. So
    each row is left out in turn under a few smooth GPs, whose variance is at its optimum. One eigendecomposition serves
    every level of noise and every row.
    """
    if len(y) > _MOST_ROWS_TO_HIDE:
        return None
    inputs, target = Spread.of(X), Spread.of(y)
    U, rows = (X - inputs.centre) / (inputs.scale * np.sqrt(X.shape[1])), len(y)
    products = U @ U.T
    squares = np.diagonal(products)[:, None] + np.diagonal(products) - 2 * products
    covariances = np.exp(-squares / (2 * _SMOOTH_LENGTHS[:, None, None] ** 2)) + _SMOOTH_PLANE * (1 + products)
    strengths, axes = np.linalg.eigh(covariances)
    variances = np.maximum(strengths, 0)[:, None] + _SMOOTH_NOISES[:, None]  # (lengths, noises, axes)
    projected = ((y - target.centre) / target.scale @ axes)[:, None]
    weights, precisions = (projected / variances) @ axes.mT, (1 / variances) @ axes.mT**2
    misfits = np.sum(projected**2 / variances, axis=2, keepdims=True) - weights**2 / precisions
    volumes = np.sum(np.log(variances), axis=2, keepdims=True) + np.log(precisions)
    losses = (rows - 1) * np.log(np.maximum(misfits, _ROUNDING)) + volumes
    best = np.unravel_index(np.argmin(losses), losses.shape)
    row, residual = int(best[-1]), target.scale * weights[best] / precisions[best]
    return row if abs(residual) > _FAR_OFF * Spread.of(np.delete(y, row)).scale else None


def noise_slopes(X: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, float] | None:
    """Slopes of the noise's log variance that would explain these squared residuals, and their price in nats.

    They come from Fisher's scoring for a normal variance with a logarithmic link. The price is Occam's factor of the
    slopes, by Laplace's approximation. The result is None if the slopes are unlikely to earn it.
    """
    inputs = Spread.of(X)
    U = (X - inputs.centre) / inputs.scale
    prior_precision = U.shape[1] / _NOISE_SLOPE_STD**2
    curvature = U.T @ U / 2 + prior_precision * np.eye(U.shape[1])
    covariance, slopes = np.linalg.inv(curvature), np.zeros(U.shape[1])
    for _ in range(_SCORING_STEPS):
        scaled = squares * np.exp(-U @ slopes)
        slopes += covariance @ (U.T @ (scaled / scaled.mean() - 1) / 2 - prior_precision * slopes)
    gain = len(U) / 2 * np.log(squares.mean() / np.mean(squares * np.exp(-U @ slopes)))
    price = (prior_precision * slopes @ slopes + np.linalg.slogdet(curvature / prior_precision)[1]) / 2
    return (slopes / inputs.scale, price) if gain - price > _WORTH_A_SHAPE else None
