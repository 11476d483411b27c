"""What stays the same while an isotherm is estimated: its scales, its variants' priors, and any batch data.

The unknowns are every state's coefficients, state after state, and then the other values that were freed.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import jax
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from gprjax.binding.measurements import Measurements, checked_std, checked_tables
from gprjax.binding.physical.sites.curve import Frame
from gprjax.binding.physical.sites.variants import VARIANTS, prior
from gprjax.core.checks import as_numpy
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Labels
from gprjax.estimation.isotherm.first_guess import measurements
from gprjax.inference.latent import CoefficientPrior
from gprjax.inference.space import Space

# A column's outlet cannot tell a loading that falls from other faults of the model, so such variants take no part.
RISING_VARIANTS = [name for name, variant in VARIANTS.items() if not variant.may_fall]

_OTHER_SPREAD = 3.0  # in levels, for a freed value without a prior: the evidence needs one, and this is a factor of 20
_TYPICAL_BATCH_NOISE = 0.01  # of the largest loading, for batch data without standard deviations
_TYPICAL_ROWS = 2  # that the typical noise is worth, so that a few rows which fit by chance do not count as exact
_LEAST_BATCH_NOISE = 1e-5  # of the largest loading, in place of a given standard deviation of zero


@runtime_checkable
class BatchTable(Protocol):
    """What `read_batch` returns, as far as it is used here."""

    c: np.ndarray
    q: np.ndarray
    conditions: np.ndarray
    std: np.ndarray | None
    nbound: tuple[int, ...]
    labels: Labels


BatchArgument = BatchTable | Measurements | Sequence[ArrayLike | None] | None


class BatchData(NamedTuple):
    """Equilibrium data that join the fit, which may have no rows, and their standard deviations if those are known."""

    rows: Measurements
    std: Float[np.ndarray, "rows states"] | None

    @classmethod
    def checked(cls, batch: BatchArgument, nbound: tuple[int, ...]) -> "BatchData":
        """From any form of the `batch` argument of `estimate_isotherm`."""
        if batch is None:
            return cls(measurements(np.zeros((0, len(nbound))), np.zeros((0, sum(nbound)))), None)
        if isinstance(batch, BatchTable | Measurements):
            if np.size(batch.conditions):
                raise InputError(
                    "The batch data have conditions. Give each as a component of the processes, with nbound 0."
                )
            batch = batch.c, batch.q, batch.std if isinstance(batch, BatchTable) else None
        if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
            raise InputError("batch must be (c, q), (c, q, std), or the result of read_batch.")
        rows = Measurements(*checked_tables(as_numpy(batch[0], "batch c"), as_numpy(batch[1], "batch q"), None))
        if (rows.c.shape[1], rows.q.shape[1]) != (len(nbound), sum(nbound)):
            raise InputError(
                f"The batch data have {rows.c.shape[1]} concentration(s) and {rows.q.shape[1]} loading(s), but the "
                f"processes have {len(nbound)} and {sum(nbound)}. Give one column for each, in the same order."
            )
        std = batch[2] if len(batch) == 3 else None
        return cls(rows, None if std is None else checked_std(std, rows))


class IsothermProblem(NamedTuple):
    """`frame` has a first axis of states. `priors` hold one for each variant that may be chosen, over all unknowns.

    `spread` is each coefficient's largest prior standard deviation in any variant.
    """

    nbound: tuple[int, ...]
    frame: Frame
    batch: BatchData
    priors: dict[str, CoefficientPrior]
    spread: Float[np.ndarray, "states coefficients"]

    @classmethod
    def of(
        cls, nbound: tuple[int, ...], frame: Frame, batch: BatchData, variants: list[str], space: Space
    ) -> "IsothermProblem":
        """For these variants. `space` gives the priors of the unknowns that are no coefficients."""
        of_curves = {name: curve_prior(name, frame) for name in RISING_VARIANTS}
        spread = np.max([each.std for each in of_curves.values()], axis=0)
        others = space.take(slice(spread.size, None))
        precision = np.where(others.prior_precision > 0, others.prior_precision, _OTHER_SPREAD**-2)
        of_others = CoefficientPrior(others.prior_mean, precision**-0.5, np.zeros(others.size))
        priors = {name: _joined([of_curves[name], of_others]) for name in variants}
        return cls(nbound, frame, batch, priors, spread.reshape(sum(nbound), -1))

    @property
    def coefficients(self) -> int:
        """How many of the unknowns are coefficients."""
        return self.spread.size

    @property
    def batch_loadings(self) -> Float[np.ndarray, "states rows"]:
        """Over each state's largest loading, as the curves are. One that was not measured is NaN."""
        return np.asarray(self.batch.rows.q).T / np.asarray(self.frame.largest_q)[:, None]

    def batch_weights(self, curves: Float[np.ndarray, "states rows"]) -> Float[np.ndarray, "states rows"]:
        """One over the noise of each of the `batch_loadings`. Noise that was not given is that about these curves."""
        residuals = self.batch_loadings - curves
        measured = ~np.isnan(residuals)
        if self.batch.std is not None:
            std = self.batch.std.T / np.asarray(self.frame.largest_q)[:, None]
            return measured / np.maximum(std, _LEAST_BATCH_NOISE)
        squares = np.nansum(residuals**2, axis=1) + _TYPICAL_ROWS * _TYPICAL_BATCH_NOISE**2
        variances = squares / (measured.sum(axis=1) + _TYPICAL_ROWS)
        return measured / np.sqrt(variances)[:, None]


def checked_variants(kernel: str | None) -> list[str]:
    """The variants among which the evidence may choose: the one that is named, or all."""
    if kernel is None:
        return RISING_VARIANTS
    if kernel not in RISING_VARIANTS:
        raise InputError(f'There is no kernel "{kernel}" for this fit. {suggestion(str(kernel), RISING_VARIANTS)}')
    return [kernel]


def state_frames(frame: Frame) -> list[Frame]:
    """A stacked frame as one for each state."""
    return [jax.tree.map(lambda leaf, i=i: np.asarray(leaf)[i], frame) for i in range(len(frame.largest_c))]


def curve_prior(variant: str, frame: Frame) -> CoefficientPrior:
    """One variant's prior over the coefficients of all states."""
    return _joined([prior(VARIANTS[variant], own.rivals) for own in state_frames(frame)])


def _joined(priors: list[CoefficientPrior]) -> CoefficientPrior:
    return CoefficientPrior(*map(np.concatenate, zip(*priors, strict=True)))
