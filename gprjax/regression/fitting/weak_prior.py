"""The default model's prior on its hyperparameters, which decides only what a few rows leave open.

Smooth functions want long lengths with a large variance, and exact data want next to no noise. So the prior is
lopsided, and has heavy tails. The variance and the noise are measured against what a plane leaves unexplained.

A GP with a length for each input can thread a few dozen rows whatever their noise. The rival prior that ties the
lengths together cannot, and `explanations.py` lets the evidence choose between the two.

The widths were chosen on synthetic tables with other seeds than those of the benchmarks.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


class Belief(NamedTuple):
    """About one logarithm: its mode lies at `factor` times the typical value, with these widths on either side."""

    factor: float
    below: float
    above: float
    heaviness: float = 0.0  # the log density falls linearly, and not as a parabola, beyond 1 / heaviness widths


NONE = Belief(1.0, np.inf, np.inf)
# For the kernel's variance, its lengths, its roughness and the noise. In many inputs, noise is more easily taken for
# signal, so the second set holds the lengths more firmly and expects more noise.
_IN_FEW_INPUTS = Belief(12.0, 3.0, 3.5), Belief(3.2, 1.3, 2.3, 0.5), Belief(1.0, 3.0, 3.0), Belief(5.0, 2.5, 2.0, 1.0)
_IN_MANY_INPUTS = Belief(1.0, 3.0, 2.5), Belief(1.5, 0.9, 1.3, 0.3), Belief(1.0, 3.0, 3.0), Belief(30.0, 1.2, 1.5, 1.4)
# For the variance about a power law. Many laws are exact, and the wide upper side leaves room for one that is not.
_ABOUT_A_LAW = Belief(0.1, 3.0, 5.0)
_FEW_INPUTS, _MANY_INPUTS = 3, 6
_TIE = 16.0  # the precision with which tied logarithms keep to their mean


def beliefs_for(inputs: int, is_law: bool) -> list[Belief]:
    """About the variance, the lengths, the roughness and the noise, going evenly from few inputs to many."""
    share = np.clip((inputs - _FEW_INPUTS) / (_MANY_INPUTS - _FEW_INPUTS), 0, 1)
    beliefs = [Belief(*row) for row in (1 - share) * np.array(_IN_FEW_INPUTS) + share * np.array(_IN_MANY_INPUTS)]
    return [_ABOUT_A_LAW, *beliefs[1:]] if is_law else beliefs


class WeakPrior(NamedTuple):
    """A `Belief` for each entry of a vector of levels. An infinite width leaves an entry without a prior."""

    mode: Float[np.ndarray, " parameters"]
    below: Float[np.ndarray, " parameters"]
    above: Float[np.ndarray, " parameters"]
    heaviness: Float[np.ndarray, " parameters"]
    tie: Float[np.ndarray, " parameters"]

    @classmethod
    def about(cls, typical: np.ndarray, beliefs: list[tuple[np.ndarray, Belief]]) -> "WeakPrior":
        """From the typical levels, and a belief for each of some masks of the entries."""
        table = np.tile(NONE, (len(typical), 1))
        for entries, belief in beliefs:
            table[entries] = belief
        factor, below, above, heaviness = table.T
        return cls(typical + np.log(factor), below, above, heaviness, np.zeros(len(typical)))

    def tied(self, entries: np.ndarray) -> "WeakPrior":
        """This prior, with the entries of a mask held to about one offset from their modes."""
        return self._replace(tie=_TIE * entries)

    def penalty(self, levels: Float[Array, " parameters"]) -> Float[Array, ""]:
        """Minus the log density, which is zero at the mode."""
        offset = levels - self.mode
        square = (offset / jnp.where(offset < 0, self.below, self.above)) ** 2
        common = jnp.sum(self.tie * offset) / (jnp.sum(self.tie) + 1e-12)
        tied = jnp.sum(self.tie * (jnp.sqrt(1 + (offset - common) ** 2) - 1))
        return jnp.sum(square / (1 + jnp.sqrt(1 + self.heaviness**2 * square))) + tied
