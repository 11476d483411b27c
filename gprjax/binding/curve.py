"""The default isotherm's curve for one bound state: a latent GP that bends a two-site adsorption law.

    site_s = c / (C_s + e) * sigmoid(n_s t_s log(K_s (C_s + e)))^(1 / t_s),    C_s = c + sum_i ratio_si c_i
    u      = a weighted mean of the two sites, each divided by its value at the largest c; the second may grow as
             1 / (1 - b C), as multilayers do
    q      = capacity * integral from 0 to u of exp(g),                         g a GP on [0, 1]

`c` is the state's own component and `c_i` are its rivals. Further GPs on the rivals and the conditions shift the
logarithms of the capacity, K, n and the ratios. Whatever the coefficients, q is zero at c = 0 and rises with c: each
site does, exp(g) is positive, and nothing else depends on c. The small `e` gives power laws a finite slope at zero.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding.base import soft_floor

SEGMENTS = 24  # of u, each with its own slope
MODES = 16  # cosines that carry g
TRENDS = 2  # features of another input: linear and logarithmic
WAVES = 4  # and cosines, which carry its GP


class Coefficients(NamedTuple):
    """All unconstrained: eight logarithms or logits, g's modes, and weights on other inputs' features."""

    capacity: Any
    affinity: Any
    exponent: Any
    heterogeneity: Any
    ratio: Any
    second_site: Any
    growth: Any
    tail: Any
    bend: Any
    capacity_shift: Any
    affinity_shift: Any
    second_affinity_shift: Any
    exponent_shift: Any
    ratio_shift: Any
    interaction: Any


def shapes(others: int) -> Coefficients:
    """The shape of each coefficient, with `others` inputs beside the state's own component."""
    full, trends, pairs = (others, TRENDS + WAVES), (others, TRENDS), (others * (others - 1) // 2,)
    return Coefficients(
        (), (2,), (2,), (), (2, others), (), (), (), (MODES,), full, full, trends, trends, trends, pairs
    )


def flatten(parts: Coefficients, others: int) -> np.ndarray:
    """One vector from parts that broadcast to their shapes."""
    return np.concatenate([np.broadcast_to(*pair).ravel() for pair in zip(parts, shapes(others), strict=True)])


def unflatten(vector: Float[Array, " coefficients"], others: int) -> Coefficients:
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes(others)])
    return Coefficients(*map(jnp.reshape, jnp.split(vector, ends[:-1]), shapes(others)))


class Frame(eqx.Module):
    """The scales that free one state's curve from units. Arrays over `others` follow the order of the inputs."""

    largest_c: Float[Array, ""]
    largest_q: Float[Array, ""]
    smoothing: Float[Array, ""]
    low: Float[Array, " others"]
    span: Float[Array, " others"]
    log_offset: Float[Array, " others"]
    reference: Float[Array, " others"]
    competes: Float[Array, " others"]


def frame_for(c: np.ndarray, q: np.ndarray, others: np.ndarray, competes: np.ndarray) -> Frame:
    """The frame for own concentrations c, loadings q and other inputs (points, others), of which some compete."""
    useful = ~np.isnan(q) & (c > 0)
    largest_c = c[useful].max()
    low = np.where(competes, 0, others.min(axis=0))
    span = others.max(axis=0) - low
    span = np.where(span > 0, span, np.where(low != 0, np.abs(low), 1))
    levels = (others - low) / span
    # The logarithm of the input itself where it is positive, as in mass-action laws.
    first_step = np.min(levels, axis=0, where=levels > 0, initial=1)
    log_offset = np.where(low > 0, np.clip(low / span, 1e-3, 10), np.clip(first_step / 2, 0.02, 0.2))
    reference = levels[np.argmax(np.where(useful, q, -np.inf))]
    arrays: Any = (
        largest_c,
        np.abs(q[useful]).max(),
        np.clip(
            0.1 * (c / largest_c + np.maximum(levels, 0) @ competes)[useful].min(),
            1e-7,
            4e-3 if competes.any() else 5e-4,
        ),
        low,
        span,
        np.where(competes, 0.2, log_offset),
        np.where(competes, 0, reference),
        competes,
    )
    return Frame(*(np.asarray(array, float) for array in arrays))  # pyright: ignore[reportArgumentType]


def _between(value: Array, low: float, high: float, depth: float) -> Array:
    """`value` between the limits, and within `depth` of them outside."""
    return high - soft_floor(high - low - soft_floor(value - low, depth), depth)


def _features(
    level: Float[Array, "others points"], log_offset: Float[Array, " others"]
) -> Float[Array, "others 6 points"]:
    """Bounded functions of each other input, which runs from 0 to 1 over the data."""
    offset = log_offset[:, None]
    linear = _between(level, -0.5, 2.0, 1.0)
    logarithmic = jnp.log1p(soft_floor(linear / offset + 0.5, 0.4) - 0.5) / jnp.log1p(1 / offset)
    phase = jnp.pi * (_between((linear + logarithmic) / 2, 0.0, 1.0, 0.5) + 0.5) / 2
    waves = [1.0, jnp.cos(phase)]
    for _ in range(WAVES):  # cos(k phase) by Chebyshev's recurrence, since cosines are slow
        waves.append(2 * waves[1] * waves[-1] - waves[-2])
    return jnp.stack([linear, logarithmic, *waves[2:]], axis=1)


def _log_coverage(log_crowding: Array, log_affinity: Array, log_exponent: Array, heterogeneity: Array) -> Array:
    power = jnp.exp(log_exponent) * heterogeneity * (log_affinity + log_crowding)
    return -jax.nn.softplus(-power) / heterogeneity


class Curve(NamedTuple):
    """Coefficients, with everything worked out that does not depend on the point."""

    frame: Frame
    coefficients: Coefficients
    heterogeneity: Float[Array, " 2"]
    log_weight: Float[Array, " 2"]
    slope_changes: Float[Array, " segments"]
    centre: Float[Array, "others 6 1"]

    def __call__(self, c: Float[Array, " points"], others: Float[Array, "others points"]) -> Float[Array, " points"]:
        """The loading over the frame's largest."""
        frame, theta = self.frame, self.coefficients
        own = crowding = c / frame.largest_c
        affinity, exponent, capacity = theta.affinity[:, None], theta.exponent[:, None], theta.capacity
        if len(others):
            level = (others - frame.low[:, None]) / frame.span[:, None]
            features = _features(level, frame.log_offset) - self.centre

            def shift(weights: Array) -> Array:
                return jnp.sum(weights[:, :, None] * features[:, : weights.shape[1]], axis=(0, 1))

            first, second = np.triu_indices(len(others), 1)
            joint = jnp.sum(theta.interaction[:, None] * features[first, 0] * features[second, 0], axis=0)
            affinity = affinity + shift(theta.affinity_shift) + joint
            affinity = affinity + np.array([[0], [1]]) * shift(theta.second_affinity_shift)
            exponent = exponent + shift(theta.exponent_shift)
            capacity = capacity + shift(theta.capacity_shift)
            ratio = frame.competes * jnp.exp(jnp.cumsum(theta.ratio, axis=0))
            crowding = own + jnp.sum(ratio[:, :, None] * level, axis=1) * jnp.exp(shift(theta.ratio_shift))
        log_crowding = jnp.log(frame.smoothing + soft_floor(crowding, frame.smoothing / 2))
        coverage = _log_coverage(log_crowding, affinity, exponent, self.heterogeneity[:, None])
        sites = jnp.exp(self.log_weight[:, None] + coverage - log_crowding)
        # Multilayers: 1 / (1 - b C), as in the BET law, levelling off beyond the data.
        growth = 1 / (1 + soft_floor(jnp.exp(theta.growth) * (1 - jnp.atleast_2d(crowding)[-1]), 0.5))
        u = own * (sites[0] + sites[1] * growth)
        # A cubic spline, as a sum of ramps with rounded corners; it is straight well outside [0, 1].
        bent = self.slope_changes[0] * u
        past = SEGMENTS * u - np.arange(1, SEGMENTS + 2, dtype=u.dtype)[:, None]
        ramps = jnp.maximum(past, 0) + jnp.maximum(1 - jnp.abs(past), 0) ** 3 / 6
        return jnp.exp(capacity) * (bent + jnp.sum(self.slope_changes[1:, None] * ramps, axis=0) / SEGMENTS)


def curve(vector: Float[Array, " coefficients"], frame: Frame, may_fall: Array) -> Curve:
    """The curve of a flat vector of coefficients. Where `may_fall` is 1, the slope is 1 + g in place of exp(g)."""
    theta = unflatten(vector, len(frame.low))
    heterogeneity = jnp.stack([jnp.exp(theta.heterogeneity), jnp.ones(())])
    at_largest = jnp.log1p(frame.smoothing)
    share = jax.nn.log_sigmoid(np.array([-1.0, 1.0]) * theta.second_site)
    log_weight = share + at_largest - _log_coverage(at_largest, theta.affinity, theta.exponent, heterogeneity)
    g = np.cos(np.pi * np.outer((np.arange(SEGMENTS) + 0.5) / SEGMENTS, np.arange(MODES))) @ theta.bend
    slopes = jnp.where(may_fall > 0, 1 + g, SEGMENTS * jax.nn.softmax(g))
    # Beyond the data the slope may change once more, which no measurement constrains.
    slopes = jnp.concatenate([slopes, slopes[-1:], slopes[-1:] * jnp.exp(theta.tail)])
    centre = _features(frame.reference[:, None], frame.log_offset)
    return Curve(frame, theta, heterogeneity, log_weight, jnp.diff(slopes, prepend=0), centre)
