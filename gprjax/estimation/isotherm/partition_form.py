"""The partition form in an estimation, for proteins whose binding depends on a salt, on pH, or on both.

An outlet is nearly linear in the logarithm of each partition coefficient K = q / c, so that is the curve. It levels off
where a protein no longer binds, and where it no longer moves, since no outlet can see either.

Where the peaks elute decides how the conditions are read. If a salt drives the proteins off, the formula is steric mass
action. Otherwise, as in hydrophobic interaction or a pH gradient, log K is a plane in the conditions themselves.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding.measurements import Measurements
from gprjax.binding.physical.base import Evidence
from gprjax.binding.physical.coefficients import flatten, unflatten
from gprjax.binding.physical.noise import StateRows
from gprjax.binding.physical.partition.curve import ByState, Conditions, PartitionFrame, PartitionLaw, Reading, coded
from gprjax.binding.physical.partition.isotherm import PartitionIsotherm, split_binders
from gprjax.binding.physical.partition.variants import PartitionVariant, frame_for, prior, variants
from gprjax.binding.physical.table import stack
from gprjax.core.labels import Label, Labels
from gprjax.estimation.experiment import Experiment
from gprjax.estimation.grids import ACCURACIES
from gprjax.estimation.isotherm.batch_data import BatchData
from gprjax.estimation.isotherm.first_guess import Range, liquid_and_solid
from gprjax.estimation.isotherm.form import (
    LEAST_BATCH_NOISE,
    TYPICAL_BATCH_NOISE,
    TYPICAL_ROWS,
    ByBlock,
    Coefficients,
    Concentrations,
    CurvePoints,
    CurveSlopes,
    Form,
    FormVariant,
)
from gprjax.estimation.isotherm.retention import loads, passages, retention_plane
from gprjax.estimation.noise import log_likelihood_of_shape, mixed_noise
from gprjax.inference.laplace import Mixture
from gprjax.inference.latent import CoefficientPrior

_ANCHORS = 128
_CHANGES_PER_STATE = 16
_TRACE = 1e-6  # of the largest concentration, which stands for zero where q / c is taken
_FEED_SHARE = 0.2  # of the anchors, which lie between the feeds and zero

# The frame's largest loading is the highest load, spread over the whole column. Runs seldom fill a resin, and dilute
# ones may use a hundredth of it, so the prior of its capacity is far wider than a plate's.
_LOG_CAPACITY, _LOG_CAPACITY_SPREAD = 1.5, 2.5
_CHARGES = 0.5, 30.0  # the range of a first charge
_FLOORS = (3, 1, 0.3, 0.1, 0.03, 0.01, 0.003)  # that are tried for the batch data, as in `mixed_noise`


def has_varying_condition(limits: Range, batch: BatchData, nbound: tuple[int, ...]) -> bool:
    """Whether any component that does not bind has more than one level."""
    return bool(np.ptp(np.vstack([limits, batch.rows.c]), axis=0)[np.equal(nbound, 0)].any())


class PartitionPoints(CurvePoints):
    """Concentrations over the frame's largest, and conditions. A batch row lies on `c + ratio * q = total`.

    The points of the curve run over the states for each anchor, and then for each batch row.
    """

    frame: PartitionFrame
    reading: Reading
    c: ByState
    conditions: Conditions
    total: ByState
    ratio: ByState
    is_anchor: Float[Array, "1 points"]
    immobile: Float[Array, ""]  # the K at which a protein would need the longest run to cross the column

    def curves(self, coefficients: Float[Array, " all"]) -> CurveSlopes:
        def curve(vector: Array) -> tuple[Array, Array]:
            q = PartitionLaw.of(vector, self.frame, self.reading)(self.c, self.conditions, (self.total, self.ratio))
            partition = q / jnp.maximum(self.c, _TRACE) * (self.frame.largest_q / self.frame.largest_c)[:, None]
            levelled = jnp.log1p(partition) - jnp.log1p(partition / self.immobile)
            values = jnp.where(self.is_anchor > 0, levelled, q).T.reshape(1, -1)
            return values, values

        slopes, values = jax.jacfwd(curve, has_aux=True)(coefficients)
        return values, slopes


class PartitionForm(Form):
    """Every component that binds has one state, and the others are conditions."""

    blocks = 1
    finest = ACCURACIES[1]  # a protein loads behind a front so sharp that more would take far finer grids

    def __init__(self, experiments: list[Experiment], limits: Range, batch: BatchData, nbound: tuple[int, ...]) -> None:
        self.nbound, self.batch = nbound, batch
        self.changes = _CHANGES_PER_STATE * sum(nbound)
        self.immobile = max(_pumped_over_solid(each) for each in experiments)
        self.frame = self._frame(experiments, limits)

        names = [
            Label.parse(name) for name, states in zip(experiments[0].process.names, nbound, strict=True) if not states
        ]
        seen = passages(experiments, nbound)

        def planes(reading: Reading) -> Float[np.ndarray, "states 1+conditions"]:
            def code(levels: np.ndarray) -> np.ndarray:
                return np.asarray(coded(levels, self.frame, reading)[0])

            return np.array([retention_plane(own, len(names), code) for own in seen])

        def salt_elutes(variant: PartitionVariant) -> bool:
            return variant.salt is not None and planes(variant.reading(len(names)))[:, 1 + variant.salt].mean() < 0

        known = variants(self.frame, names)
        salt = next((each.salt for each in known if each.is_mass_action and salt_elutes(each)), None)
        if salt is None:
            chosen = [
                PartitionVariant("plane", log_odds=-1.0),
                *(each for each in known if each.has_gps and each.salt is None),
            ]
        else:
            chosen = [each for each in known if each.is_mass_action and each.salt == salt]
        formula, with_gps, *_ = chosen

        self.formula, self.open_variant = formula.name, with_gps.name
        self.reading = formula.reading(len(names))
        first_planes = planes(self.reading)
        self.variants = {}
        for each in chosen:
            own = self._prior(each)
            start = self._first(own, first_planes)
            self.variants[each.name] = FormVariant(own, each.log_odds, [start], each.has_gps)
        (self.first,) = self.variants[self.formula].starts

    def _frame(self, experiments: list[Experiment], limits: Range) -> PartitionFrame:
        """From the batch data, and two made-up rows for each state: its highest load, and one that barely moves."""
        binders, batch = np.flatnonzero(self.nbound), self.batch
        highest_loads = np.max([loads(each.process) for each in experiments], axis=0)
        states = []
        for state, component in enumerate(binders):
            highest = limits[1, component]
            load = highest_loads[component] or highest
            c = np.append([highest, min(highest, load / self.immobile)], batch.rows.c[:, component])
            q = np.append([load, c[1] * self.immobile], batch.rows.q[:, state])
            states.append(
                StateRows.of(c, q, None, np.append([0, 0], batch.phase_ratio[:, state]), np.zeros(len(c), bool))
            )
        return frame_for(states, np.delete(np.vstack([limits, batch.rows.c]), binders, axis=1))

    def _prior(self, variant: PartitionVariant) -> CoefficientPrior:
        own = prior(variant, self.frame)
        constants = np.asarray(unflatten(np.arange(len(own.mean)), self.frame.shapes).capacity)[:, 0]
        mean, std = np.array(own.mean), np.array(own.std)
        # The states share the surface, so a trace of one has about the same capacity as the main one.
        largest_q = np.asarray(self.frame.largest_q)
        mean[constants] = _LOG_CAPACITY + np.log(largest_q.sum() / largest_q)
        std[constants] = _LOG_CAPACITY_SPREAD
        return own._replace(mean=mean, std=std)

    def _first(self, prior: CoefficientPrior, planes: Float[np.ndarray, "states 1+conditions"]) -> Coefficients:
        """The prior's mean with these planes of log K. In mass action, the slope against the salt is the charge."""
        frame, counter_ion = self.frame, self.reading.counter_ion
        parts = jax.tree.map(np.array, unflatten(prior.mean, frame.shapes))
        parts.plane[:, 0] = planes[:, 0] + np.log(np.asarray(frame.largest_c) / np.asarray(frame.largest_q))
        parts.plane[:, 1:] = planes[:, 1:] * (1 - counter_ion)
        if counter_ion.any():
            half_range = np.asarray(coded(np.asarray(frame.low)[:, None], frame, self.reading)[1])[:, 0]
            parts.exponent[:, 0] = np.log(np.clip(-planes[:, 1:] @ (counter_ion / half_range), *_CHARGES))
        return flatten(parts, frame.shapes)

    def anchors(self, outlets: list[Concentrations], feeds: list[Concentrations]) -> Concentrations:
        """The feeds' extremes, and from each run points of its peaks, of what came before them, and of its feed."""
        random = np.random.default_rng(0)
        binds = np.array(self.nbound) > 0
        count = max(_ANCHORS // len(feeds), 1) + 1
        found = []
        for outlet, feed in zip(outlets, feeds, strict=True):
            proteins = np.maximum(outlet[:, binds], 0)
            presence = np.sqrt(proteins / np.maximum(proteins.max(axis=0), np.finfo(float).tiny)).sum(axis=1) + _TRACE
            leaving, earlier = np.sort(random.choice(len(outlet), (2, count), p=presence / presence.sum()), axis=0)[
                ::-1
            ]
            # Inside the column a protein also meets earlier conditions, at any lower concentration.
            inside = np.where(binds, outlet[leaving] * random.random((count, 1)) ** 2, outlet[earlier])
            loading = feed[np.argmax(feed[:, binds].sum(axis=1))]
            fed = np.where(
                binds, loading * random.random((count, 1)), loading + random.random((count, 1)) * (inside - loading)
            )
            kind = random.random((count, 1))
            found.append(
                np.where(kind < _FEED_SHARE, fed, np.where(kind < (1 + _FEED_SHARE) / 2, inside, outlet[leaving]))
            )
        all_fed = np.vstack(feeds)
        extremes = np.stack([all_fed.min(axis=0), all_fed.max(axis=0)])
        return np.maximum(np.vstack([extremes, random.permutation(np.vstack(found))])[:_ANCHORS], 0)

    def points(self, anchors: Concentrations) -> PartitionPoints:
        c, conditions = split_binders(np.vstack([anchors, self.batch.rows.c]), self.nbound)
        c = np.asarray(c) / np.asarray(self.frame.largest_c)[:, None]
        before = [(0, 0), (len(anchors), 0)]
        ratio = np.pad(self._ratios, before)
        total = np.maximum(c + ratio * np.pad(np.nan_to_num(self._loadings), before), _TRACE)
        is_anchor = (np.arange(c.shape[1]) < len(anchors))[None].astype(float)
        arrays = np.maximum(c, _TRACE), conditions, total, ratio, is_anchor, np.asarray(self.immobile)
        return PartitionPoints(self.frame, self.reading, *arrays)  # pyright: ignore[reportArgumentType]

    @property
    def _loadings(self) -> Float[np.ndarray, "states rows"]:
        return np.asarray(self.batch.rows.q).T / np.asarray(self.frame.largest_q)[:, None]

    @property
    def _ratios(self) -> Float[np.ndarray, "states rows"]:
        """The phase ratios in the frame's units. Without its loading, a row has no mass balance."""
        units = np.asarray(self.frame.largest_q) / np.asarray(self.frame.largest_c)
        return self.batch.phase_ratio.T * units[:, None] * ~np.isnan(self._loadings)

    @property
    def batch_loadings(self) -> ByBlock:
        return self._loadings.T.reshape(1, -1)

    def batch_weights(self, fitted: ByBlock) -> ByBlock:
        """Noise has an absolute and a relative part. On a plate it arises in c, and reaches q by the mass balance."""
        loadings, ratios = self._loadings, self._ratios
        measured = ~np.isnan(loadings)
        if self.batch.std is not None:
            std = self.batch.std.T / np.asarray(self.frame.largest_q)[:, None]
            return (measured / np.maximum(np.nan_to_num(std), LEAST_BATCH_NOISE)).T.reshape(1, -1)
        predicted = fitted.reshape(loadings.shape[::-1]).T
        c = (
            np.asarray(split_binders(np.asarray(self.batch.rows.c), self.nbound)[0])
            / np.asarray(self.frame.largest_c)[:, None]
        )
        to_measured = np.where(ratios > 0, ratios, 1.0)
        residuals = to_measured * (loadings - predicted)
        sizes = np.where(ratios > 0, c + residuals, predicted)
        weights = np.zeros(loadings.shape)
        for state, own in enumerate(measured):
            if own.any():
                weights[state, own] = to_measured[state, own] / _mixed_std(residuals[state, own], sizes[state, own])
        return weights.T.reshape(1, -1)

    def isotherm(
        self, posterior: Mixture, data: Measurements, evidence: Evidence | None, labels: Labels | None
    ) -> PartitionIsotherm:
        members = [each if evidence is None else each.compressed() for each in posterior.members]
        coefficients, roots = stack(members)
        readings = stack([self.reading] * len(members))
        return PartitionIsotherm(
            coefficients, roots, posterior.weights, readings, self.frame, data, evidence, self.nbound, labels
        )

    def central(self, posterior: Mixture) -> Float[np.ndarray, " unknowns"]:
        return posterior.members[0].mean


def _pumped_over_solid(experiment: Experiment) -> float:
    feed = experiment.process.feed
    pumped = np.sum(np.asarray(feed.flow) * np.asarray(feed.durations))
    return max(float(pumped) / liquid_and_solid(experiment.process)[1], 1.0)


def _mixed_std(residuals: Float[np.ndarray, " rows"], sizes: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
    """The likeliest noise with an absolute and a relative part, for each row."""
    shape = max(map(mixed_noise, _FLOORS), key=lambda each: log_likelihood_of_shape(each, residuals, sizes))
    variance = np.asarray(shape.variance(sizes))  # pyright: ignore[reportArgumentType]
    squares = np.sum(residuals**2 / variance) + TYPICAL_ROWS * TYPICAL_BATCH_NOISE**2
    return np.sqrt(variance * squares / (len(residuals) + TYPICAL_ROWS))
