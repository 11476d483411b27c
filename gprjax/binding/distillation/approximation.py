"""A plain GP that reproduces another isotherm's curve, and says nothing about its uncertainty."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from gprjax.binding.base import AbstractIsotherm, Inputs, Loadings, Wrapper
from gprjax.binding.measurements import Measurements
from gprjax.binding.plain.isotherm import Isotherm
from gprjax.core.checks import on_device


class Approximation(Isotherm):
    """An `Isotherm` whose targets and noise were computed to give certain weights, and were never measured.

    The posterior of such a GP means nothing. So, like a formula, it has a `std` of zero and is its own only draw.
    """

    if TYPE_CHECKING:  # the constructor is inherited, which a type checker does not expect of a dataclass

        def __init__(self, *arguments: object, **options: object) -> None: ...

    @property
    def data(self) -> Measurements:
        """The points that carry the curve, which show its range. No loading was measured there, so all are NaN."""
        return Measurements(self.c, on_device(np.full(self.q.shape, np.nan)), self.conditions)

    def variance_rows(self, x: Inputs) -> Loadings:
        return jnp.zeros((len(x), sum(self.nbound)))

    def draw(self, key: PRNGKeyArray) -> "Approximation":  # pyright: ignore[reportIncompatibleMethodOverride]
        return self

    def summary(self) -> str:
        return f"Approximation of an isotherm on {len(self.c)} points, without error bars."


def is_approximation(isotherm: AbstractIsotherm) -> bool:
    """Whether `isotherm` is an `Approximation`, as it is or with other inputs."""
    while isinstance(isotherm, Wrapper):
        isotherm = isotherm.isotherm
    return isinstance(isotherm, Approximation)
