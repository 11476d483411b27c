"""What single precision costs one isotherm."""

import numpy as np
from jaxtyping import ArrayLike

from gprjax.binding.base import AbstractIsotherm
from gprjax.binding.domain import box_for, evaluate


def single_precision_error(
    isotherm: AbstractIsotherm, upper: ArrayLike | None = None, lower: ArrayLike | None = None
) -> float:
    """The largest error of `isotherm(c, single_precision=True)` over each state's largest loading, on this device.

    It is measured at 20,000 points from `lower` to `upper` (by default, the data's range).
    """
    x = box_for(isotherm, upper, lower).scatter(20_000, seed=0)
    double, single = evaluate(isotherm, x), evaluate(isotherm, x, single_precision=True)
    largest = np.abs(double).max(axis=0)
    return float(np.max(np.abs(single - double) / np.where(largest > 0, largest, 1)))
