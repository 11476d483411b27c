"""The one measure of how far an outlet is from a better one. Every `accuracy` in gprjax is stated in it."""

import numpy as np
from jaxtyping import ArrayLike, Float

# A component that hardly leaves the process has no peak to speak of, so its peak counts as this share of its scale.
_SMALLEST_PEAK = 0.01


def outlet_error(
    outlet: Float[ArrayLike, "times components"],
    reference: Float[ArrayLike, "times components"],
    scale: Float[ArrayLike, " components"],
) -> float:
    """The root-mean-square difference over the reference's peak, for the worst component.

    `scale` is the `Solution.scale` of either run: each component's mean concentration in all the liquid. The error is
    infinite if either run failed, which leaves NaN in its outlet.
    """
    return float(outlet_errors(outlet, reference, scale).max())


def outlet_errors(
    outlet: Float[ArrayLike, "times components"],
    reference: Float[ArrayLike, "times components"],
    scale: Float[ArrayLike, " components"],
) -> Float[np.ndarray, " components"]:
    """`outlet_error` for each component."""
    differences = np.sqrt(np.mean((np.asarray(outlet) - np.asarray(reference)) ** 2, axis=0))
    errors = differences / peak_sizes(reference, scale)
    return np.where(np.isnan(errors), np.inf, errors)


def peak_sizes(
    reference: Float[ArrayLike, "times components"], scale: Float[ArrayLike, " components"]
) -> Float[np.ndarray, " components"]:
    """What each component's error is measured against."""
    return np.maximum(np.abs(np.asarray(reference)).max(axis=0), _SMALLEST_PEAK * np.asarray(scale))
