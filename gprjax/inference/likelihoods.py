"""How measurements scatter about a model's predictions. A fitter is given one of these, and assumes nothing itself.

Noise is normal, and independent between measurements. Its variance is a known part plus that of a few sources, each
with a level that a fit can learn and a pattern that says where it acts:

    variance = known + sum_k levels[k]**2 * pattern_k(predicted)

A new kind of noise is a subclass with its own `patterns`.
"""

from abc import abstractmethod
from typing import Self

import equinox as eqx
from jaxtyping import Array, ArrayLike, Float

from gprjax.core.checks import array_module
from gprjax.core.fields import fixed, positive

Values = Float[Array, " points"]
Patterns = Float[Array, "sources points"]


class Likelihood(eqx.Module):
    """`known` is a variance: one, or one per measurement. `levels` are standard deviations; zero turns a source off."""

    known: Float[ArrayLike, " *points"] = fixed()
    levels: Float[ArrayLike, " sources"] = positive()

    @abstractmethod
    def patterns(self, predicted: Values, steepness: Values | None = None) -> Patterns:
        """The variance that each source adds at a level of one.

        `steepness` is the derivative of each prediction by its input, for noise that arises in the input.
        """

    def variance(self, predicted: Values, steepness: Values | None = None) -> Values:
        """The variance of each measurement, in NumPy unless something is traced."""
        xp = array_module(self, predicted)
        return self.known + xp.square(self.levels) @ self.patterns(predicted, steepness)

    def with_levels(self, levels: Float[ArrayLike, " sources"]) -> Self:
        return eqx.tree_at(lambda likelihood: likelihood.levels, self, levels)


class ConstantNoise(Likelihood):
    """One source, which is the same for every measurement."""

    def patterns(self, predicted: Values, steepness: Values | None = None) -> Patterns:
        return array_module(predicted).ones((1, len(predicted)))


class MixedNoise(Likelihood):
    """Two sources: an absolute one, and one in proportion to the prediction."""

    def patterns(self, predicted: Values, steepness: Values | None = None) -> Patterns:
        xp = array_module(predicted)
        return xp.stack([xp.ones_like(predicted), predicted**2])
