"""From a kernel to the independent normal priors on the few coefficients that carry its GP."""

import numpy as np
from jaxtyping import Float

from gprjax.kernels import Kernel

_LAGS = np.linspace(0, 8, 2049)  # far enough for a kernel of length 1 to have died away
_JITTER = 1e-8  # smooth kernels are singular to rounding


def cosine_spectrum(kernel: Kernel, count: int) -> Float[np.ndarray, " count"]:
    """The standard deviation of the weight of `cos(pi k x)` for k = 0, 1, ..., up to a common factor.

    On [0, 1], a stationary GP is close to a sum of such cosines with independent weights, whose variances are the
    kernel's spectral density at their frequencies (Solin and Särkkä's reduced-rank GP).
    """
    covariance = np.asarray(kernel(_LAGS, np.zeros(1)))[:, 0]
    cosines = np.cos(np.pi * np.outer(np.arange(count), _LAGS))
    return np.sqrt(np.maximum(np.trapezoid(cosines * covariance, _LAGS, axis=1), 0))


def covariance_factor(kernel: Kernel, knots: Float[np.ndarray, "knots *inputs"]) -> Float[np.ndarray, "knots knots"]:
    """The matrix that turns standard normal coefficients into the GP's values at the knots."""
    return np.linalg.cholesky(np.asarray(kernel(knots)) + _JITTER * np.eye(len(knots)))
