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
    outlet, reference = np.asarray(outlet), np.asarray(reference)
    peaks = np.maximum(np.abs(reference).max(axis=0), _SMALLEST_PEAK * np.asarray(scale))
    differences = np.sqrt(np.mean((outlet - reference) ** 2, axis=0))
    worst = float(np.max(differences / peaks))
    return np.inf if np.isnan(worst) else worst
