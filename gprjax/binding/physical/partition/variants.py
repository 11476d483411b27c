"""The variants of the partition form, their priors, and where their fits start.

Nothing says which condition is a salt, so each that could be one is tried, and the evidence decides.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gprjax.binding.physical.coefficients import flatten
from gprjax.binding.physical.gp_priors import covariance_factor
from gprjax.binding.physical.noise import StateRows
from gprjax.binding.physical.partition.curve import KNOTS, PartitionCoefficients, PartitionFrame, Reading, coded
from gprjax.core.labels import Label
from gprjax.inference.latent import CoefficientPrior
from gprjax.inference.least_squares import LinearFit
from gprjax.inference.starts import spread
from gprjax.kernels import RBF, Kernel, Matern

# The groups of coefficients that share a scale, which the evidence sets.
_BEND, _WIGGLE, _DRIFT = 1, 2, 3

_MOST_SALTS = 3  # conditions that are tried as the salt
_SALT_RANGE = 1.25  # the least ratio of a salt's highest level to its lowest
_NEVER_SALTS = {"ph", "t", "temp", "temperature"}
_UNSEEN_STEEPNESS = 300.0  # times the largest q / c that the data can show
_OFFSET = 0.25  # of the first level above zero: the buffer's own salt
_NONE = 1e-17  # stands for zero where a logarithm is needed
_STARTING_THETAS = (0.5, 0.9)  # at the fullest row


class PartitionVariant(NamedTuple):
    """Which parts of the law are free. `salt` is the condition that acts through its logarithm, if any does."""

    name: str
    salt: int | None = None
    is_langmuir: bool = False
    is_mass_action: bool = False
    has_gps: bool = False
    log_odds: float = 0.0
    repels: bool = False

    def reading(self, conditions: int) -> Reading:
        is_salt = np.array([i == self.salt for i in range(conditions)], float)
        return Reading(is_salt, is_salt * self.is_mass_action)


def variants(frame: PartitionFrame, conditions: Sequence[Label]) -> list[PartitionVariant]:
    langmuir = "langmuir with shared sites" if len(frame.largest_c) > 1 else "shifted langmuir"
    found = [
        PartitionVariant(langmuir, is_langmuir=True, log_odds=0.0 if conditions else 2.0),
        PartitionVariant("partition", has_gps=True),
    ]
    for salt in _possible_salts(frame, conditions):
        name = conditions[salt].name
        found += [
            PartitionVariant(f"mass action in {name}", salt, is_mass_action=True, log_odds=-1.0),
            PartitionVariant(f"bent mass action in {name}", salt, is_mass_action=True, has_gps=True),
            PartitionVariant(
                f"repulsion in {name}", salt, is_mass_action=True, has_gps=True, log_odds=-1.0, repels=True
            ),
            PartitionVariant(f"partition in log {name}", salt, has_gps=True),
        ]
    return found


def _possible_salts(frame: PartitionFrame, conditions: Sequence[Label]) -> list[int]:
    """The conditions that are never negative and span a wide ratio, the widest first."""
    low, high = np.asarray(frame.low), np.asarray(frame.high)
    named_otherwise = np.array([label.name.casefold() in _NEVER_SALTS for label in conditions], bool)
    possible = np.flatnonzero((low >= 0) & (high > _SALT_RANGE * low) & ~named_otherwise)
    return sorted(map(int, possible), key=lambda i: low[i] / high[i])[:_MOST_SALTS]


def frame_for(states: Sequence[StateRows], conditions: np.ndarray) -> PartitionFrame:
    """The frame for these states' rows, and their conditions (points, conditions)."""
    low, high = conditions.min(axis=0), conditions.max(axis=0)
    margin = np.where(high > low, 0, np.where(low != 0, np.abs(low) / 10, 1))  # for a condition that never varies
    first_level = np.min(conditions, axis=0, where=conditions > 0, initial=np.inf)
    offset = np.where((low == 0) & (high > 0), _OFFSET * first_level, 0)
    steepest = [_UNSEEN_STEEPNESS * np.max(np.abs(rows.q[rows.used]) / rows.c[rows.used]) for rows in states]
    largest_c, largest_q = np.array([(rows.largest_c, rows.largest_q) for rows in states]).T
    fields: list[Any] = [largest_c, largest_q, np.array(steepest), low - margin, high + margin, offset]
    fields += _carriers(len(low))
    return PartitionFrame(*fields)


@cache
def _carriers(conditions: int) -> tuple[Kernel, Any, Any, Any]:
    """The frame's last four fields. The GP on the conditions is carried by its values at some knots (Nyström)."""
    kernel = RBF(lengthscale=0.8 * np.sqrt(max(conditions, 1)))  # pyright: ignore[reportArgumentType]
    if conditions == 0:
        knots = np.zeros((0, 0))
    elif conditions <= 2:
        knots = np.array(list(product(np.linspace(-1.1, 1.1, 6 - conditions), repeat=conditions)))
    else:
        knots = 2.2 * spread(24, conditions) - 1.1
    to_weights = np.linalg.inv(covariance_factor(kernel, knots)).T if conditions else np.zeros((0, 0))
    to_bend = covariance_factor(Matern(lengthscale=0.5), np.linspace(0, 1, KNOTS))  # pyright: ignore[reportArgumentType]
    return kernel, knots, to_weights, to_bend


def prior(variant: PartitionVariant, frame: PartitionFrame) -> CoefficientPrior:
    """Priors on logarithms. Each condition runs from -1 to 1, and so a slope is half of its effect over the data."""
    count = len(frame.low)
    typical_exponent = 0.0 if variant.is_langmuir else 0.7 if variant.salt is None else 1.3
    mean = _ZEROS._replace(
        plane=np.append(3.0, np.zeros(count)),
        exponent=np.append(typical_exponent, np.zeros(2 * count)),
        capacity=np.append(0.3, np.zeros(count)),
        best_sites=_best_sites(variant),
        repulsion=_repulsion(variant, count),
    )
    std, group = (_spread_with_gps if variant.has_gps else _spread_of_formula)(variant, count)
    return CoefficientPrior(*(flatten(parts, frame.shapes) for parts in (mean, std, group)))


def _spread_of_formula(variant: PartitionVariant, count: int) -> tuple[PartitionCoefficients, PartitionCoefficients]:
    """The standard deviations and groups of Langmuir's law or mass action, whose constants depend on the conditions.

    Mass action fixes all that its salt does. Effects that a formula often leaves out get scales of their own, so that
    the evidence can all but remove them.
    """
    free = 1 - variant.reading(count).counter_ion
    first, second = np.triu_indices(count)
    exponent = np.concatenate([[1.0], 0.3 * free, 0.01 * free])
    std = _ZEROS._replace(
        plane=np.append(5.0, 5.0 * free),
        curvature=free[first] * free[second] * np.where(first == second, 0.05, 0.3),
        tail=np.where(free, 0.5, 0.1),
        exponent=0.0 if variant.is_langmuir else exponent,
        capacity=np.append(1.0, 0.03 * free),
    )
    squares = np.append(np.zeros(1 + count), np.full(count, _WIGGLE))
    return std, _ZEROS._replace(curvature=_WIGGLE, exponent=squares, capacity=np.append(0, np.full(count, _DRIFT)))


def _spread_with_gps(variant: PartitionVariant, count: int) -> tuple[PartitionCoefficients, PartitionCoefficients]:
    """The same with every part free. If the variant is mass action, its salt may drift from that law by a scale."""
    tied = variant.reading(count).counter_ion
    first, second = np.triu_indices(count)
    with_salt = np.maximum(tied[first], tied[second])
    exponent_slopes = np.where(tied, 0.1, 0.3)
    std = PartitionCoefficients(
        plane=np.append(5.0, np.where(tied, 0.5, 5.0)),
        curvature=np.where(with_salt, 0.25, np.where(first == second, 0.3, 0.7)),
        tail=0.5,
        wiggle=0.1,
        exponent=np.concatenate([[1.0], exponent_slopes, exponent_slopes / 5]),
        capacity=np.append(1.0, np.where(tied, 0.1, 0.2)),
        activity=0.2,
        bend=0.5,
        best_sites=np.array([1.5, 1.0]) * (not variant.repels),
        repulsion=np.column_stack([[1.5, 0.7, 0.4], np.outer([0.7, 0.4, 0.2], np.ones(count))]) * variant.repels,
    )
    drift = np.append(0, _DRIFT * tied)
    group = _ZEROS._replace(
        plane=drift,
        curvature=_DRIFT * with_salt,
        wiggle=_WIGGLE,
        exponent=np.append(drift, _DRIFT * tied),
        capacity=drift,
        bend=_BEND,
    )
    return std, group


def _best_sites(variant: PartitionVariant) -> np.ndarray:
    """The prior's mean: a few strong sites that hardly show, or none at all."""
    return np.log([0.015 if variant.has_gps and not variant.repels else _NONE, 0.03])


def _repulsion(variant: PartitionVariant, count: int) -> np.ndarray:
    """The prior's mean: a repulsion that is about as strong as steric crowding on a full resin, or none."""
    return np.pad(np.log([[0.5 if variant.repels else _NONE], [2.0], [0.5]]), [(0, 0), (0, count)])


def starts(
    variant: PartitionVariant, frame: PartitionFrame, states: Sequence[StateRows], conditions: np.ndarray
) -> list[np.ndarray]:
    """Where fits begin. For a guess of the capacity, log(q / c) is linear in the plane and in n, so regress it."""
    count = len(frame.low)
    reading = variant.reading(count)
    level, half = coded(conditions.T, frame, reading)
    log_salt = reading.counter_ion @ (half * level)
    filled = sum(np.where(rows.used, np.maximum(rows.q, 0), 0) for rows in states)
    found = []
    for theta in _STARTING_THETAS:
        capacity = np.max(filled) / theta
        features = np.column_stack([np.ones(len(conditions)), level.T, np.log1p(-filled / capacity) - log_salt])
        fits = np.array([_regress(rows, features, reading, variant.is_langmuir) for rows in states])
        parts = _ZEROS._replace(
            plane=fits[:, :-1],
            exponent=np.pad(np.log(np.clip(fits[:, -1:], 0.3, 30)), [(0, 0), (0, 2 * count)]),
            capacity=np.append(np.log(capacity), np.zeros(count)),
            best_sites=_best_sites(variant),
            repulsion=_repulsion(variant, count),
        )
        found.append(flatten(parts, frame.shapes))
    return found


def _regress(rows: StateRows, features: np.ndarray, reading: Reading, is_langmuir: bool) -> np.ndarray:
    """The weights of the features in log(q / c), the last of which is n. Points near either axis count for little."""
    q, c = np.maximum(rows.q, 1e-12), np.maximum(rows.c, 1e-12)
    in_q = rows.levels[0] + rows.levels[3] * rows.on_plate * c / np.maximum(rows.ratio, 1e-12)
    weights = rows.used / np.sqrt(0.1**2 + (3 * in_q / q) ** 2 + (rows.detection_limit / c) ** 2)
    mean = np.append(np.zeros(features.shape[1] - 1), 1.0)
    precision = np.concatenate([[0.01], np.where(reading.counter_ion, 1e9, 0.04), [1e9 if is_langmuir else 0.1]])
    fit = LinearFit(weights[:, None] * features, weights * (np.log(q / c) - features @ mean), 0 * mean, precision)
    return mean + np.asarray(fit.step(0.0))


_ZEROS = PartitionCoefficients(*[0.0] * len(PartitionCoefficients._fields))
