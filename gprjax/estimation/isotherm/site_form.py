"""The site form in an estimation: each bound state has a curve of its own, which is its loading over the largest.

It serves where no condition varies. Its scales come from a mass balance, and its first curve is Langmuir's.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding.measurements import Measurements, owners
from gprjax.binding.physical.base import Evidence
from gprjax.binding.physical.sites.curve import Frame, linearise
from gprjax.binding.physical.sites.fit import frames
from gprjax.binding.physical.sites.isotherm import SiteIsotherm, split_inputs
from gprjax.binding.physical.sites.variants import VARIANTS, prior, starts
from gprjax.binding.physical.table import stack
from gprjax.core.labels import Labels
from gprjax.estimation.experiment import Experiment
from gprjax.estimation.isotherm.batch_data import BatchData, measurements
from gprjax.estimation.isotherm.first_guess import Range, mean_slopes
from gprjax.estimation.isotherm.form import (
    LEAST_BATCH_NOISE,
    TYPICAL_BATCH_NOISE,
    TYPICAL_ROWS,
    ByBlock,
    Concentrations,
    CurvePoints,
    CurveSlopes,
    Form,
    FormVariant,
)
from gprjax.inference.laplace import Gaussian, Mixture
from gprjax.inference.latent import CoefficientPrior

# A column's outlet cannot tell a loading that falls from other faults of the model, so such variants take no part.
RISING_VARIANTS = [name for name, variant in VARIANTS.items() if not variant.may_fall]

_RESOLVED = 2e-3  # of the highest concentration: the lowest that a chromatogram is taken to say anything about
# For a single component, and for several. Each change of each state costs a direction of derivatives.
_ANCHORS = 48, 128
_CHANGES_PER_STATE = 16, 24
_CANDIDATES_PER_ANCHOR = 8
_LEAST_CANDIDATES = 32  # from each experiment


class SitePoints(CurvePoints):
    """Each state's frame, its own concentrations, and its other inputs."""

    frame: Frame
    own: Float[Array, "states points"]
    others: Float[Array, "states others points"]

    def curves(self, coefficients: Float[Array, " all"]) -> CurveSlopes:
        by_state = jnp.asarray(coefficients).reshape(len(self.own), -1)
        may_fall = jnp.zeros(())
        return jax.vmap(linearise, (0, 0, None, 0, 0))(by_state, self.frame, may_fall, self.own, self.others)[:2]


class SiteForm(Form):
    """Its frames come from two made-up rows that span the experiments' `limits`, and from the batch data."""

    formula, open_variant = "langmuir", "flexible"

    def __init__(self, experiments: list[Experiment], limits: Range, batch: BatchData, nbound: tuple[int, ...]) -> None:
        highest = limits[1]
        c = np.where(np.array(nbound) > 0, np.stack([highest, _RESOLVED * highest]), limits)
        per_state = c * mean_slopes(experiments, highest) / np.maximum(nbound, 1)
        rows = measurements(np.vstack([c, batch.rows.c]), np.vstack([per_state[:, owners(nbound)], batch.rows.q]))
        own_frames = frames(rows, nbound)

        self.nbound, self.batch = nbound, batch
        self.frame: Frame = stack(own_frames)
        self.variants = {name: _variant(name, own_frames) for name in RISING_VARIANTS}
        self.first = self.variants[self.formula].prior.mean
        self.blocks, self.changes = sum(nbound), _CHANGES_PER_STATE[len(nbound) > 1]

    def anchors(self, outlets: list[Concentrations], feeds: list[Concentrations]) -> Concentrations:
        highest = np.maximum(np.vstack(feeds).max(axis=0), np.finfo(float).tiny)
        count = _ANCHORS[len(highest) > 1]
        draws = max(_CANDIDATES_PER_ANCHOR * count // len(feeds), _LEAST_CANDIDATES)
        random = np.random.default_rng(0)
        runs = zip(outlets, feeds, strict=True)
        candidates = np.vstack([_inside_column(outlet, feed, highest, draws, random) for outlet, feed in runs])
        return candidates[_farthest_first(candidates / highest, count)]

    def points(self, anchors: Concentrations) -> SitePoints:
        return SitePoints(self.frame, *split_inputs(np.vstack([anchors, self.batch.rows.c]), self.nbound))

    @property
    def batch_loadings(self) -> ByBlock:
        return np.asarray(self.batch.rows.q).T / np.asarray(self.frame.largest_q)[:, None]

    def batch_weights(self, fitted: ByBlock) -> ByBlock:
        residuals = self.batch_loadings - fitted
        measured = ~np.isnan(residuals)
        if self.batch.std is not None:
            std = self.batch.std.T / np.asarray(self.frame.largest_q)[:, None]
            return measured / np.maximum(std, LEAST_BATCH_NOISE)
        squares = np.nansum(residuals**2, axis=1) + TYPICAL_ROWS * TYPICAL_BATCH_NOISE**2
        variances = squares / (measured.sum(axis=1) + TYPICAL_ROWS)
        return measured / np.sqrt(variances)[:, None]

    def isotherm(
        self, posterior: Mixture, data: Measurements, evidence: Evidence | None, labels: Labels | None
    ) -> SiteIsotherm:
        """Each state has its own part of the posterior."""
        coefficients, roots = [], []
        for own in np.split(np.arange(len(self.first)), self.blocks):
            parts = [Gaussian(member.mean[own], member.root[own]) for member in posterior.members]
            coefficients.append([part.mean for part in parts])
            roots.append([part.root if evidence is None else part.compressed().root for part in parts])
        weights = np.tile(posterior.weights, (self.blocks, 1))
        return SiteIsotherm(
            coefficients=np.array(coefficients),
            root=np.array(roots),
            weights=weights,
            may_fall=np.zeros_like(weights),
            frame=self.frame,
            data=data,
            evidence=evidence,
            nbound=self.nbound,
            labels=labels,
        )

    def central(self, posterior: Mixture) -> Float[np.ndarray, " unknowns"]:
        return posterior.collapsed().mean


def _variant(name: str, own_frames: list[Frame]) -> FormVariant:
    variant = VARIANTS[name]
    priors = [prior(variant, frame.rivals) for frame in own_frames]
    joined = CoefficientPrior(*map(np.concatenate, zip(*priors, strict=True)))
    if name == SiteForm.formula:  # which the present curve began as, and which has one optimum
        return FormVariant(joined, variant.log_odds, [])
    by_state = [starts(variant, len(frame.rivals)) for frame in own_frames]
    points = [joined.mean + joined.std * np.concatenate(offsets) for offsets in zip(*by_state, strict=True)]
    return FormVariant(joined, variant.log_odds, points)


def _inside_column(
    outlet: Concentrations, feed: Concentrations, highest: np.ndarray, draws: int, random: np.random.Generator
) -> Concentrations:
    """The feeds, points evenly along the outlet's path through the concentrations, and mixtures of the two."""
    first_liquid = feed[-1]
    path = np.maximum(np.vstack([first_liquid, outlet]), 0)
    travelled = np.append(0, np.cumsum(np.linalg.norm(np.diff(path, axis=0) / highest, axis=1)))
    left = np.column_stack([np.interp(random.random(draws) * travelled[-1], travelled, own) for own in path.T])
    fed = feed[random.integers(len(feed), size=draws)]
    share_of_feed = random.random((draws, 1)) ** 2  # most of a column is more like its outlet
    return np.maximum(np.vstack([feed, left, left + share_of_feed * (fed - left)]), 0)


def _farthest_first(scaled: Concentrations, count: int) -> list[int]:
    """Rows that are each as far as can be from those before, from the highest on.

    Distances are between square roots, which stretch low concentrations, where isotherms bend.
    """
    stretched = np.sqrt(scaled)
    chosen = [int(np.argmax(scaled.sum(axis=1)))]
    distances = np.full(len(scaled), np.inf)
    while len(chosen) < count:
        distances = np.minimum(distances, np.sum((stretched - stretched[chosen[-1]]) ** 2, axis=1))
        chosen.append(int(np.argmax(distances)))
    return chosen
