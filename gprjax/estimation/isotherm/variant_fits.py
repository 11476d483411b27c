"""One variant of the default isotherm, fitted to a linearisation of the outlets without simulating.

The linearisation turns the chromatograms into a few observations of the curve. A variant is fitted to those as it is to
batch data: `find_mode` gives its coefficients, the scales of its GPs, and its evidence. The other freed values ride
along as coefficients that the observations depend on linearly.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.core.compiled import compiled
from gprjax.estimation.isotherm.form import CurvePoints
from gprjax.estimation.isotherm.linearisation import CurveObservations
from gprjax.estimation.isotherm.problem import IsothermProblem
from gprjax.estimation.unknowns import Levels
from gprjax.inference.latent import GROUPS, CoefficientPrior, Linearised, Observed, Stage, find_mode
from gprjax.inference.likelihoods import ConstantNoise
from gprjax.inference.space import Space

_PLAUSIBLE = (
    4.0  # prior standard deviations; another variant's coefficient that is farther off is no start for this one
)


class VariantStart(NamedTuple):
    """Where a variant's fit begins: the unknowns, and the logarithms of the factors on its GPs' scales."""

    levels: Levels
    scales: Float[np.ndarray, " groups"] = np.zeros(GROUPS)


class VariantFit(NamedTuple):
    """A variant's mode, the prior's standard deviations that the evidence chose, and its log probability.

    `spread` is zero for an unknown that the variant fixes, or that is held on a bound.
    """

    levels: Levels
    scales: Float[np.ndarray, " groups"]
    spread: Levels
    log_evidence: float
    log_odds: float  # before the data

    @property
    def score(self) -> float:
        return self.log_evidence + self.log_odds


def usual_starts(problem: IsothermProblem, name: str, present: Levels) -> list[VariantStart]:
    """Where a variant is fitted from afresh: as near the present curve as its prior allows, and its own usual starts.

    The other freed values start from where they are.
    """
    prior = problem.priors[name]
    is_other = np.arange(len(present)) >= problem.coefficients
    plausible = np.abs(present - prior.mean) < _PLAUSIBLE * prior.std
    found = [VariantStart(np.where(plausible | is_other, present, prior.mean))]
    others = present[problem.coefficients :]
    return found + [VariantStart(np.append(start, others)) for start in problem.form.variants[name].starts]


def fit_variant(
    log_odds: float,
    prior: CoefficientPrior,
    points: CurvePoints,
    observed: CurveObservations,
    beginnings: list[VariantStart],
    bounds: Space,
) -> VariantFit:
    """The best fit from any of the `beginnings`.

    An unknown that ends beyond a bound is held on it, and the others are fitted again.
    """
    tries = jax.device_get([_find_mode(points, observed, prior, start) for start in beginnings])
    levels, scales, spread, log_evidence = max(tries, key=lambda found: found[-1])
    while np.isfinite(levels).all():
        inside = np.clip(levels, bounds.lower, bounds.upper)
        beyond = inside != levels
        if not beyond.any():
            break
        prior = prior._replace(mean=np.where(beyond, inside, prior.mean), std=np.where(beyond, 0.0, prior.std))
        levels, scales, spread, log_evidence = jax.device_get(
            _find_mode(points, observed, prior, VariantStart(inside, scales))
        )
    return VariantFit(levels, scales, spread, float(log_evidence), log_odds)


@compiled
def _find_mode(
    points: CurvePoints, observed: CurveObservations, prior: CoefficientPrior, start: VariantStart
) -> tuple[Array, Array, Array, Array]:
    """The mode, its scales, the prior's standard deviations under those, and the log evidence."""
    others = observed.on_others.shape[1]
    size = len(start.levels) - others
    batch_rows = observed.on_batch.shape[1]

    def model(levels: Array) -> Linearised:
        values, slopes = points.curves(levels[:size])
        rows = jnp.sum(observed.on_curves * values[None], axis=(1, 2)) + observed.on_others @ levels[size:]
        by_coefficients = jnp.einsum("rsp,spc->rsc", observed.on_curves, slopes).reshape(len(rows), size)
        jacobian = jnp.hstack([by_coefficients, observed.on_others])
        if not batch_rows:
            return Linearised(rows, jacobian)
        batch = observed.on_batch * values[:, -batch_rows:]
        batch_slopes = jax.scipy.linalg.block_diag(*(observed.on_batch[..., None] * slopes[:, -batch_rows:]))
        return Linearised(jnp.append(rows, batch), jnp.vstack([jacobian, jnp.pad(batch_slopes, [(0, 0), (0, others)])]))

    ones = jnp.ones_like(observed.values)
    of_unit_noise = Observed(observed.values, ones, ConstantNoise(known=ones, levels=jnp.zeros(1)))
    first = Stage.first(start.levels, of_unit_noise)
    first = first._replace(factors=jnp.asarray(first.factors).at[-GROUPS:].set(start.scales))
    mode = find_mode(model, of_unit_noise, prior, first)
    return mode.coefficients, mode.stage.factors[-GROUPS:], mode.spread, mode.log_evidence
