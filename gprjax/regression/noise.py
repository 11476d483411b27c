"""Noise that varies with the inputs: its logarithm is a plane within the data's box, and level beyond it."""

import equinox as eqx
from jaxtyping import Array, ArrayLike, Float

from gprjax.core.checks import array_module
from gprjax.core.fields import fixed
from gprjax.inference.likelihoods import Likelihood, Patterns, Values
from gprjax.kernels.inputs import soft_logarithms


class NoiseLaw(eqx.Module):
    """The variance `level * exp(slopes . (u - low))`, with u the inputs clipped to `box`, which is (low, high).

    u and the box are logarithms for the inputs that have `knees`, as in `kernels.Logarithmic`.
    """

    level: Float[ArrayLike, ""]
    slopes: Float[ArrayLike, " inputs"]
    box: Float[Array, "2 inputs"]
    knees: Float[Array, " inputs"]

    def __call__(self, X: Float[Array, "m inputs"]) -> Float[Array, " m"]:
        xp = array_module(self, X)
        box = xp.asarray(self.box)
        inside = xp.clip(soft_logarithms(X, self.knees), box[:1], box[1:])
        return xp.asarray(self.level) * xp.exp((inside - box[:1]) @ xp.asarray(self.slopes))


class ShapedNoise(Likelihood):
    """One source, whose variance in each row is in proportion to that row's `shape`."""

    shape: Float[ArrayLike, " points"] = fixed()

    def patterns(self, predicted: Values, steepness: Values | None = None) -> Patterns:
        return array_module(self).reshape(self.shape, (1, -1))
