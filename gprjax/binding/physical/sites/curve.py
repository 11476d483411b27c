"""The site form's curve for one bound state: a latent GP that bends a two-site adsorption law.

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

from gprjax.binding.physical.coefficients import unflatten
from gprjax.binding.physical.sites.spline import pieces, spline
from gprjax.binding.soft_limits import soft_between, soft_floor
from gprjax.inference.latent import Linearised

SEGMENTS = 24  # of u, each with its own slope
MODES = 16  # cosines that carry g
TRENDS = 2  # features of another input: linear and logarithmic
WAVES = 4  # and cosines, which carry its GP

# `e`, over the largest concentration. It lies below the data, yet is large enough that a column can follow the curve.
_UNSEEN = 0.1  # of the lowest measured concentration
_LEAST_SMOOTHING, _MOST_SMOOTHING, _MOST_SMOOTHING_WITH_RIVALS = 1e-7, 5e-4, 4e-3


class Coefficients(NamedTuple):
    """All unconstrained: eight logarithms or logits, g's modes, and weights on other inputs' features."""

    capacity: Any
    affinity: Any  # K, of each site
    exponent: Any  # n, of each site
    heterogeneity: Any  # t, of the first site
    ratio: Any  # of each rival on the first site, and the second site's factor on that
    second_site: Any  # its share of the loading
    growth: Any  # b
    tail: Any  # the change of slope beyond the data
    bend: Any  # g
    capacity_shift: Any
    affinity_shift: Any
    second_affinity_shift: Any
    exponent_shift: Any
    ratio_shift: Any
    interaction: Any  # on the affinity, of each pair of other inputs


def shapes(others: int) -> Coefficients:
    """The shape of each coefficient, with `others` inputs beside the state's own component."""
    full, trends, pairs = (others, TRENDS + WAVES), (others, TRENDS), (others * (others - 1) // 2,)
    return Coefficients(
        (), (2,), (2,), (), (2, others), (), (), (), (MODES,), full, full, trends, trends, trends, pairs
    )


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

    @property
    def rivals(self) -> tuple[bool, ...]:
        """`competes`, as plain flags."""
        return tuple(bool(flag) for flag in np.asarray(self.competes))


def frame_for(c: np.ndarray, q: np.ndarray, others: np.ndarray, competes: np.ndarray) -> Frame:
    """The frame for own concentrations c, loadings q and other inputs (points, others), of which some compete."""
    useful = ~np.isnan(q) & (c > 0)
    largest_c = c[useful].max()
    low = np.where(competes, 0, others.min(axis=0))
    span = others.max(axis=0) - low
    span = np.where(span > 0, span, np.where(low != 0, np.abs(low), 1))
    levels = (others - low) / span

    # Mass-action laws need the logarithm of the input itself. Where that reaches zero, half a step is added to it.
    first_step = np.min(levels, axis=0, where=levels > 0, initial=1)
    log_offset = np.where(low > 0, np.clip(low / span, 1e-3, 10), np.clip(first_step / 2, 0.02, 0.2))
    log_offset = np.where(competes, 0.2, log_offset)
    # The coefficients describe the curve at the conditions of the largest loading, and without rivals.
    reference = np.where(competes, 0, levels[np.argmax(np.where(useful, q, -np.inf))])

    emptiest = (c / largest_c + np.maximum(levels, 0) @ competes)[useful].min()
    most_smoothing = _MOST_SMOOTHING_WITH_RIVALS if competes.any() else _MOST_SMOOTHING
    smoothing = np.clip(_UNSEEN * emptiest, _LEAST_SMOOTHING, most_smoothing)
    fields = largest_c, np.abs(q[useful]).max(), smoothing, low, span, log_offset, reference, competes
    return Frame(*(np.asarray(field, float) for field in fields))  # pyright: ignore[reportArgumentType]


def _features(level: Float[Array, "others points"], log_offset: Float[Array, " others"]) -> list[Array]:
    """Bounded functions of each other input, which runs from 0 to 1 over the data."""
    offset = log_offset[:, None]
    linear = soft_between(level, -0.5, 2.0, 1.0)
    logarithmic = jnp.log1p(soft_floor(linear / offset + 0.5, 0.4) - 0.5) / jnp.log1p(1 / offset)
    phase = jnp.pi * (soft_between((linear + logarithmic) / 2, 0.0, 1.0, 0.5) + 0.5) / 2
    waves = [1.0, jnp.cos(phase)]
    for _ in range(WAVES):  # cos(k phase) by Chebyshev's recurrence, since cosines are slow
        waves.append(2 * waves[1] * waves[-1] - waves[-2])
    return [linear, logarithmic, *waves[2:]]


def _log_coverage(log_crowding: Array, log_affinity: Array, log_exponent: Array, heterogeneity: Array) -> Array:
    power = jnp.exp(log_exponent) * heterogeneity * (log_affinity + log_crowding)
    return -jax.nn.softplus(-power) / heterogeneity


class _Law(NamedTuple):
    """What u and the capacity depend on. Every array has a last axis of one, or of a copy for each point."""

    theta: Coefficients
    heterogeneity: Float[Array, "2 #points"]
    log_weight: Float[Array, "2 #points"]
    ratio: Float[Array, "2 others #points"]


class Curve(NamedTuple):
    """Coefficients, with everything worked out that does not depend on the point."""

    frame: Frame
    law: _Law
    pieces: Float[Array, "4 pieces"]
    centre: list[Float[Array, "others 1"]]

    def __call__(self, c: Float[Array, " points"], others: Float[Array, "others points"]) -> Float[Array, " points"]:
        """The loading over the frame's largest."""
        return self.parts(c, others)[0]

    def parts(self, c: Array, others: Array) -> tuple[Array, tuple[Array, Array]]:
        """The loading, and the capacity and the place on the spline that make it."""
        frame, (theta, heterogeneity, log_weight, ratio) = self.frame, self.law
        own = c / frame.largest_c
        crowding, affinity, exponent, capacity = [own, own], list(theta.affinity), list(theta.exponent), theta.capacity
        if len(others):
            level = (others - frame.low[:, None]) / frame.span[:, None]
            features = list(map(jnp.subtract, _features(level, frame.log_offset), self.centre))

            def shift(weights: Array) -> Array:
                terms = list(map(jnp.multiply, jnp.unstack(weights, axis=1), features))
                return jnp.sum(sum(terms[1:], terms[0]), axis=0)

            first, second = np.triu_indices(len(others), 1)
            joint = jnp.sum(theta.interaction * features[0][first] * features[0][second], axis=0)
            common = shift(theta.affinity_shift) + joint
            steeper, rivalry = shift(theta.exponent_shift), shift(theta.ratio_shift)
            affinity = [affinity[0] + common, affinity[1] + common + shift(theta.second_affinity_shift)]
            exponent = [each + steeper for each in exponent]
            capacity = capacity + shift(theta.capacity_shift)
            crowding = [own + jnp.sum(each * level, axis=0) * jnp.exp(rivalry) for each in ratio]

        def site(s: int) -> Array:
            log_crowding = jnp.log(frame.smoothing + soft_floor(crowding[s], frame.smoothing / 2))
            coverage = _log_coverage(log_crowding, affinity[s], exponent[s], heterogeneity[s])
            return jnp.exp(log_weight[s] + coverage - log_crowding)

        # Multilayers: 1 / (1 - b C), as in the BET law, levelling off beyond the data.
        growth = 1 / (1 + soft_floor(jnp.exp(theta.growth) * (1 - crowding[1]), 0.5))
        capacity, place = jnp.exp(capacity), SEGMENTS * own * (site(0) + site(1) * growth)
        return capacity * spline(self.pieces, place), (capacity, place)


def _law(vector: Array, frame: Frame) -> _Law:
    theta = unflatten(vector, shapes(len(frame.low)))
    heterogeneity = jnp.stack([jnp.exp(theta.heterogeneity), jnp.ones(())])
    at_largest = jnp.log1p(frame.smoothing)
    share = jax.nn.log_sigmoid(np.array([-1.0, 1.0]) * theta.second_site)
    log_weight = share + at_largest - _log_coverage(at_largest, theta.affinity, theta.exponent, heterogeneity)
    ratio = frame.competes[None, :] * jnp.exp(jnp.cumsum(theta.ratio, axis=0))
    return jax.tree.map(lambda array: array[..., None], _Law(theta, heterogeneity, log_weight, ratio))


def _pieces(bend: Array, tail: Array, may_fall: Array) -> Array:
    g = np.cos(np.pi * np.outer((np.arange(SEGMENTS) + 0.5) / SEGMENTS, np.arange(MODES))) @ bend
    slopes = jnp.where(may_fall > 0, (1 + g) / SEGMENTS, jax.nn.softmax(g))
    # Beyond the data the slope may change once more, which no measurement constrains.
    return pieces(jnp.concatenate([slopes, slopes[-1:], slopes[-1:] * jnp.exp(tail)]))


def curve(vector: Float[Array, " coefficients"], frame: Frame, may_fall: Array) -> Curve:
    """The curve of a flat vector of coefficients. Where `may_fall` is 1, the slope is 1 + g in place of exp(g)."""
    centre = _features(frame.reference[:, None], frame.log_offset)
    law = _law(vector, frame)
    return Curve(frame, law, _pieces(law.theta.bend[:, 0], law.theta.tail[0], may_fall), centre)


def linearise(vector: Array, frame: Frame, may_fall: Array, c: Array, others: Array) -> Linearised:
    """A curve's values at the points, and their derivatives by the coefficients and by c."""
    made, theta = curve(vector, frame, may_fall), unflatten(vector, shapes(len(others)))
    # With a copy of the law for each point, one reverse pass gives every point's own gradient.
    copies = jax.tree.map(lambda array: jnp.broadcast_to(array, (*array.shape[:-1], len(c))), made.law)
    values, pull, (capacity, place) = jax.vjp(
        lambda law, c: made._replace(law=law).parts(c, others), copies, c, has_aux=True
    )
    by_law, by_c = jax.lax.optimization_barrier(pull(jnp.ones_like(values)))  # or XLA works along the short axis
    # The spline is linear in its pieces, so its derivatives are splines of theirs.
    by_bend, by_tail = jax.jacfwd(_pieces, (0, 1))(theta.bend, theta.tail, may_fall)
    bend, tail = capacity[None, :] * spline(by_bend, place).T, capacity * spline(by_tail, place)
    by_law = by_law._replace(theta=by_law.theta._replace(bend=bend, tail=tail))
    to_vector = jax.vjp(lambda vector: _law(vector, frame), vector)[1]
    (by_vector,) = jax.vmap(to_vector, -1, -1)(jax.tree.map(lambda array: array[..., None, :], by_law))
    return Linearised(values, by_vector.T, by_c)
