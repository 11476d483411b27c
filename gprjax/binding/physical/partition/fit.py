"""Fitting the partition form: all states at once, with every variant from a few starts."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array

from gprjax.binding.measurements import default_labels
from gprjax.binding.physical.base import Evidence
from gprjax.binding.physical.findings import MEMBERS, findings
from gprjax.binding.physical.noise import BatchNoise, observed
from gprjax.binding.physical.partition.curve import PartitionFrame, Reading
from gprjax.binding.physical.partition.isotherm import PartitionIsotherm, linearise, split_binders
from gprjax.binding.physical.partition.variants import PartitionVariant, frame_for, prior, starts, variants
from gprjax.binding.physical.table import FitTable, FormFit, member, stack
from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.compiled import compiled
from gprjax.inference.laplace import likeliest
from gprjax.inference.latent import Linearised, Mode, Observed, Stage
from gprjax.inference.rivals import Rivals, fit_rivals

# A plate pins the GPs' scales only to within a factor of two or so, and the band must allow for the larger ones.
_SCALE_DOUBT = 1.6


def fit_partition(table: FitTable, wanted: Callable[[PartitionVariant], bool] = lambda _: True) -> FormFit | None:
    """The partition form, with those of its variants that are `wanted`. None if there are none for this table."""
    conditions = np.asarray(split_binders(table.data.inputs, table.nbound)[1]).T
    names = (table.labels or default_labels(table.nbound, table.data.conditions.shape[1])).inputs
    frame = frame_for(table.states, conditions)
    chosen = list(filter(wanted, variants(frame, [name for i, name in enumerate(names) if i not in table.binders])))
    if not chosen:
        return None
    points = [starts(variant, frame, table.states, conditions) for variant in chosen]
    log_odds = np.array([variant.log_odds for variant in chosen])
    rivals = Rivals(
        stack([prior(variant, frame) for variant in chosen]),
        stack([variant.reading(conditions.shape[1]) for variant in chosen]),
        log_odds - np.logaddexp.reduce(log_odds),
        np.ones(len(chosen), bool),
        np.concatenate(points),
        np.repeat(np.arange(len(chosen)), [len(own) for own in points]),
    )
    measured, chords = observed(table.states)
    padded = pad_rows(conditions, padded_size(len(conditions))).T
    modes = jax.device_get(_fit(frame, padded, measured, rivals, Stage.first(points[0][0], measured, chords)))

    def build(evidence: Evidence) -> PartitionIsotherm:
        kept, weights = likeliest(modes.log_evidence + rivals.log_odds, MEMBERS)
        doubted = modes._replace(spread=modes.spread * np.where(rivals.priors.group > 0, _SCALE_DOUBT, 1))
        coefficients, roots = stack([member(doubted, index).posterior for index in kept])
        members = coefficients, roots, weights, member(rivals.settings, kept)
        return PartitionIsotherm(*members, frame, table.data, evidence, table.nbound, table.labels)

    return findings(table, [variant.name for variant in chosen], member(modes, None), rivals.log_odds[None], build)


@compiled
def _fit(frame: PartitionFrame, conditions: Array, measured: Observed, rivals: Rivals, first: Stage) -> Mode:
    noise = measured.likelihood
    assert isinstance(noise, BatchNoise)
    c = noise.total - noise.ratio * measured.values.reshape(noise.total.shape)

    def model(reading: Reading, vector: Array) -> Linearised:
        return linearise(vector, frame, reading, c, conditions, (noise.total, noise.ratio))

    return fit_rivals(model, measured, rivals, first)
