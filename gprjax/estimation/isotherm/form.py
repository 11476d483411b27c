"""What an estimation needs of a form of the default isotherm.

A form's coefficients come in blocks of one size, and each block has a curve of its own. The site form has one block for
each bound state. The partition form has a single one, since its states share a surface. A curve is whatever function of
the loadings the outlets depend on most linearly.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding.measurements import Measurements
from gprjax.binding.physical.base import Evidence, ShapedIsotherm
from gprjax.core.compiled import compiled
from gprjax.core.labels import Labels
from gprjax.estimation.grids import FINEST
from gprjax.estimation.isotherm.batch_data import BatchData
from gprjax.inference.laplace import Mixture
from gprjax.inference.latent import CoefficientPrior

Concentrations = Float[np.ndarray, "points components"]
Coefficients = Float[np.ndarray, " coefficients"]
ByBlock = Float[np.ndarray, "blocks points"]
CurveSlopes = tuple[Float[Array, "blocks points"], Float[Array, "blocks points coefficients"]]

TYPICAL_BATCH_NOISE = 0.01  # of the largest loading, for batch data without standard deviations
TYPICAL_ROWS = 2  # that the typical noise is worth, so that a few rows which fit by chance do not count as exact
LEAST_BATCH_NOISE = 1e-5  # of the largest loading, in place of a given standard deviation of zero


class CurvePoints(eqx.Module):
    """Where curves are compared: the anchors, and then the batch rows."""

    @abstractmethod
    def curves(self, coefficients: Float[Array, " all"]) -> CurveSlopes:
        """Each block's curve, and its derivatives by the block's own coefficients. Pure."""


@compiled
def curves(coefficients: Float[Array | np.ndarray, " all"], points: CurvePoints) -> CurveSlopes:
    return points.curves(coefficients)  # pyright: ignore[reportArgumentType]


class FormVariant(NamedTuple):
    """A prior over all coefficients, its log probability before the data, and where fits of it may begin.

    A variant that `approximates` wins where the true law is none of the formulas, and is then seldom exact itself.
    """

    prior: CoefficientPrior
    log_odds: float
    starts: list[Coefficients]
    approximates: bool = False


class Form(ABC):
    """A form, set up for some experiments and their `batch` data.

    The search begins with the variant `formula`, at the coefficients `first`. The `open_variant` is the one that could
    follow any curve. `changes` is the number of each block's changes along which the outlets are differentiated.
    """

    nbound: tuple[int, ...]
    batch: BatchData
    variants: dict[str, FormVariant]
    formula: str
    open_variant: str
    first: Coefficients
    blocks: int
    changes: int
    finest: float = FINEST  # the accuracy that a grid may be asked for

    @abstractmethod
    def anchors(self, outlets: list[Concentrations], feeds: list[Concentrations]) -> Concentrations:
        """A fixed number of concentrations like those inside the columns, from each run's outlet and `feed_points`."""

    @abstractmethod
    def points(self, anchors: Concentrations) -> CurvePoints: ...

    @property
    @abstractmethod
    def batch_loadings(self) -> ByBlock:
        """As the curves give them, at their last points. One that was not measured is NaN."""

    @abstractmethod
    def batch_weights(self, fitted: ByBlock) -> ByBlock:
        """One over the noise of each of the `batch_loadings`. Noise that was not given is that about these curves."""

    @abstractmethod
    def isotherm(
        self, posterior: Mixture, data: Measurements, evidence: Evidence | None, labels: Labels | None
    ) -> ShapedIsotherm:
        """The isotherm with this posterior of the coefficients."""

    @abstractmethod
    def central(self, posterior: Mixture) -> Float[np.ndarray, " unknowns"]:
        """The levels that go with the loadings of that isotherm."""
