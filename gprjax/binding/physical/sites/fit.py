"""Fitting the site form: for each bound state, every variant from a few starts, weighed by evidence."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from gprjax.binding.measurements import Measurements, owners
from gprjax.binding.physical.base import Evidence
from gprjax.binding.physical.findings import MEMBERS, findings
from gprjax.binding.physical.noise import BatchNoise, observed
from gprjax.binding.physical.sites.curve import Curve, Frame, curve, frame_for, linearise
from gprjax.binding.physical.sites.isotherm import SiteIsotherm, split_inputs
from gprjax.binding.physical.sites.variants import VARIANTS, prior, starts
from gprjax.binding.physical.table import FitTable, FormFit, member, stack
from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.compiled import compiled
from gprjax.inference.laplace import likeliest
from gprjax.inference.latent import Linearised, Mode, Observed, Stage
from gprjax.inference.rivals import Rivals, fit_rivals
from gprjax.inference.roots import rising_root

# The data plainly fall if a falling curve leads despite its long odds, and drops by this share of its height.
_PLAIN_DROP = 0.05
_SWEEP, _SWEPT_ROWS = 64, 8  # points and rows on which a drop is looked for

_MOST_DEPLETED = 40.0  # the logarithm of how far a concentration may lie below its total
_JACOBIAN_ENTRIES = 2**25  # of all the states that are fitted at once, which bounds the memory


def frames(data: Measurements, nbound: tuple[int, ...]) -> list[Frame]:
    """Each state's frame. A component competes for sites if it has a loading; otherwise it acts as a condition."""
    x, q = data.inputs, np.asarray(data.q)
    competes = np.isin(np.arange(x.shape[1]), owners(nbound)[np.any(np.nan_to_num(q) != 0, axis=0)])
    own, others = split_inputs(x, nbound)
    return [
        frame_for(np.asarray(own[state]), q[:, state], np.asarray(others[state]).T, np.delete(competes, component))
        for state, component in enumerate(owners(nbound))
    ]


def fit_sites(table: FitTable, names: Sequence[str] = tuple(VARIANTS)) -> FormFit:
    """The site form, with the variants that are named."""
    own_frames = frames(table.cleaned, table.nbound)
    others = np.asarray(split_inputs(table.cleaned.inputs, table.nbound)[1])
    problems = []
    for rows, frame, other in zip(table.states, own_frames, others, strict=True):
        measured, chords = observed([rows])
        rivals = _rivals(tuple(names), frame.rivals)
        other = pad_rows(other.T, padded_size(len(rows.q))).T
        problems.append((frame, other, measured, rivals, Stage.first(rivals.starts[0], measured, chords)))
    modes = jax.device_get(_fit_states(stack(problems), table.leans))

    may_fall = np.array([VARIANTS[name].may_fall for name in names])
    log_odds = np.array([VARIANTS[name].log_odds for name in names])
    log_odds = np.tile(log_odds - np.logaddexp.reduce(log_odds), (len(own_frames), 1))
    if may_fall.any() and not may_fall.all():
        for state, frame in enumerate(own_frames):
            falls = _plainly_falls(member(modes, state), log_odds[state], may_fall, frame, others[state])
            log_odds[state, may_fall != falls] = -np.inf
    scores = modes.log_evidence + log_odds

    def build(evidence: Evidence) -> SiteIsotherm:
        chosen = []
        for state, frame in enumerate(own_frames):
            kept, weights = likeliest(scores[state], MEMBERS)
            coefficients, roots = stack([member(modes, (state, index)).posterior for index in kept])
            chosen.append((coefficients, roots, weights, may_fall[kept].astype(float), frame))
        coefficients, roots, weights, falls, frame = stack(chosen)
        return SiteIsotherm(
            coefficients, roots, weights, falls, frame, table.data, evidence, table.nbound, table.labels
        )

    return findings(table, names, modes, log_odds, build)


@cache
def _rivals(names: tuple[str, ...], competes: tuple[bool, ...]) -> Rivals:
    variants = [VARIANTS[name] for name in names]
    priors = [prior(variant, competes) for variant in variants]
    offsets = [(i, offset) for i, variant in enumerate(variants) for offset in starts(variant, len(competes))]
    points = np.array([priors[i].mean + priors[i].std * offset for i, offset in offsets])
    may_fall = np.array([variant.may_fall for variant in variants], float)
    log_odds = np.array([variant.log_odds for variant in variants])
    return Rivals(stack(priors), may_fall, log_odds, may_fall == 0, points, np.array([i for i, _ in offsets]))


@compiled
def _fit_states(problems: tuple, leans: bool) -> Mode:
    """Every variant's mode, with first axes of states and variants."""

    def fit_state(problem: tuple[Frame, Array, Observed, Rivals, Stage]) -> Mode:
        frame, others, measured, rivals, first = problem
        noise = measured.likelihood
        assert isinstance(noise, BatchNoise)

        def model(may_fall: Array, vector: Array) -> Linearised:
            c, ratio = noise.total[0], noise.ratio[0]
            if leans:
                c = _meeting_point(curve(vector, frame, may_fall), others, c, ratio, measured.values)
            values, jacobian, slope = linearise(vector, frame, may_fall, c * frame.largest_c, others)
            assert slope is not None
            slope = slope * frame.largest_c
            # A change of the curve also slides the meeting point along it, which undoes part of the change.
            return Linearised(values, jacobian / (1 + ratio * slope)[:, None], slope)

        return fit_rivals(model, measured, rivals, first)

    _, _, measured, rivals, _ = problems
    states, rows = measured.values.shape
    together = min(states, _JACOBIAN_ENTRIES // (rows * rivals.starts.shape[-1]))
    if states == 1:
        return jax.tree.map(lambda leaf: leaf[None], fit_state(member(problems, 0)))
    return jax.lax.map(fit_state, problems, batch_size=together if together > 1 else None)  # a batch runs under vmap


def _meeting_point(made: Curve, others: Array, total: Array, ratio: Array, measured_q: Array) -> Array:
    """The concentration at which the curve meets each row's line, over the frame's largest."""

    def excess(log_share: Array, arguments: tuple[Curve, Array, Array, Array]) -> Array:
        made, others, total, ratio = arguments
        c = total * jnp.exp(log_share)
        return jnp.log((c + ratio * jnp.maximum(made(c * made.frame.largest_c, others), 0)) / total)

    safe = jnp.where(total > 0, total, 1.0)
    low, high = jnp.full_like(total, -_MOST_DEPLETED), jnp.zeros_like(total)
    start = jnp.log(jnp.clip(1 - ratio * measured_q / safe, 1e-4, 1.0))
    return total * jnp.exp(rising_root(excess, (made, others, safe, ratio), low, high, start))


def _plainly_falls(modes: Any, log_odds: np.ndarray, may_fall: np.ndarray, frame: Frame, others: np.ndarray) -> bool:
    """Whether the falling variant is ahead, and really drops within the data, at the data's other inputs."""
    scores = modes.log_evidence + log_odds
    if not scores[may_fall].max() > scores[~may_fall].max():
        return False
    sweep = np.tile(np.linspace(0, frame.largest_c, _SWEEP), _SWEPT_ROWS)
    levels = others[:, np.linspace(0, others.shape[1] - 1, _SWEPT_ROWS).astype(int)].repeat(_SWEEP, axis=1)
    values = np.asarray(_falling_curve(modes.coefficients[np.argmax(may_fall)], frame, sweep, levels))
    values = values.reshape(_SWEPT_ROWS, _SWEEP)
    return bool(np.max(np.maximum.accumulate(values, axis=1) - values) > _PLAIN_DROP)


@compiled
def _falling_curve(vector: Array, frame: Frame, c: Array, others: Array) -> Array:
    return curve(vector, frame, jnp.ones(()))(c, others)
