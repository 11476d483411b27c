"""The posterior of a state's loadings at some points, and the intervals of numbers that follow from them.

The posterior is a mixture of the fit's best variants, each of which is normal. A number that is linear in the loadings,
or in their logarithms, has such a posterior too, and its interval is read from the mixture's quantiles.
"""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

_SAMPLES = 400
_NORMAL = np.array([NormalDist().inv_cdf((i + 0.5) / _SAMPLES) for i in range(_SAMPLES)])
_LEVELS = (0.5, 0.025, 0.975)


class MemberCurves(NamedTuple):
    """Each variant's weight, its loadings, and how they move along the independent directions of its posterior.

    An isotherm gives these with a first axis of states. The methods are NumPy, for one state.
    """

    weights: Float[Any, "*states members"]
    values: Float[Any, "*states members points"]
    moves: Float[Any, "*states members points directions"]

    def at(self, points: Any) -> "MemberCurves":
        return MemberCurves(self.weights, self.values[:, points], self.moves[:, points])

    def only(self, members: np.ndarray) -> "MemberCurves":
        weights = self.weights[members]
        return MemberCurves(weights / weights.sum(), self.values[members], self.moves[members])

    @property
    def mean(self) -> Float[np.ndarray, " points"]:
        return self.weights @ self.values

    @property
    def std(self) -> Float[np.ndarray, " points"]:
        return np.sqrt(self.weights @ (np.sum(self.moves**2, axis=-1) + (self.values - self.mean) ** 2))

    def logarithms(self) -> "MemberCurves":
        return MemberCurves(self.weights, np.log(self.values), self.moves / self.values[..., None])

    def quantiles(self, factors: Float[Any, " points"], offset: float = 0.0) -> Float[np.ndarray, "3"]:
        """The median of `offset + factors @ values`, and the ends of its central 95% interval."""
        centres = offset + self.values @ factors
        widths = np.linalg.norm(factors @ self.moves, axis=-1)
        samples = np.ravel(centres[:, None] + widths[:, None] * _NORMAL)
        order = np.argsort(samples)
        shares = np.repeat(self.weights / _SAMPLES, _SAMPLES)[order]
        return np.interp(_LEVELS, np.cumsum(shares) - shares / 2, samples[order])
