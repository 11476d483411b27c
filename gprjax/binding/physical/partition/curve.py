"""The partition form's law: the logarithm of each partition coefficient q / c, with GPs inside it.

    log(q_i / c_i) = a_i(conditions) + activity_i(c_i) - n_i(conditions) * crowding(theta)
    theta          = sum_j q_j / capacity_j

`a` is a plane in the conditions, or in the logarithm of a salt, plus quadratic terms and a GP. The crowding is
-log(1 - theta) times the running mean of exp(g), with g a GP on theta, plus a logarithm for a surface whose best
sites fill first. Molecules may also repel each other by a screened potential, which falls exponentially with their
spacing (Oberholzer and Lenhoff, Langmuir 15, 1999). That spacing goes with about theta to the power -1/2.
The activity is the logarithm of the protein's activity coefficient in solution (Mollerup).

With only the plane and -log(1 - theta), this is Langmuir's law if n is 1, and steric mass action (Brooks and Cramer) if
n is the slope of -a against log salt. With the rest it follows colloidal repulsion and hydrophobic interaction too.

Whatever the coefficients, the crowding rises with theta. So there is one theta for any concentrations, each loading is
zero without its component and rises with it, and each component displaces the others.
"""

from math import comb
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding.physical.coefficients import unflatten
from gprjax.binding.soft_limits import soft_between, soft_floor
from gprjax.core.checks import array_module
from gprjax.inference.roots import rising_root
from gprjax.kernels import Kernel

ByState = Float[Array, "states points"]
Conditions = Float[Array, "conditions points"]

KNOTS = 10  # values of g, evenly spaced over theta

# Conditions run from -1 to 1 over the data. Only the plane goes on beyond this, and the rest of their effect fades.
_TRUSTED, _FADING = 1.2, 0.8
_LEAST_SALT = 0.02  # of the lowest that was measured: the logarithm bends there, so that it is finite at zero
_UNDERSHOOT = 0.01  # the most that a negative concentration, which a solver may step to, takes off theta
_WEAKEST = 40.0  # -log(q / c), beyond which nothing binds anyway
_MOST_ACTIVITY = 0.9  # below 0.93, no activity can make a loading fall as its concentration rises
_EMPTY = 1e-9  # of the largest loading, where no repulsion is left
_LEAST_VACANT = 1e-9  # 1 - theta
_FULLEST = 1e4  # -log(1 - theta)


def _running_mean_matrix() -> np.ndarray:
    """From exp(g) at the knots, as the weights of Bernstein polynomials, to the powers of their running mean."""
    powers = range(KNOTS)
    rows = [[comb(KNOTS - 1, i) * comb(i, k) * (-1.0) ** (i - k) / (i + 1) for k in powers] for i in powers]
    return np.array(rows)


_RUNNING_MEAN = _running_mean_matrix()


class PartitionCoefficients(NamedTuple):
    """All unconstrained. All but the last three have a first axis of states."""

    plane: Any  # of a: a constant, then a slope for each condition
    curvature: Any  # of a: for each pair of conditions
    tail: Any  # of a: a change of slope beyond the data, which no measurement constrains
    wiggle: Any  # of a: its GP
    exponent: Any  # of log n: a constant, slopes, and squares
    capacity: Any  # of its logarithm: a constant and slopes
    activity: Any  # its slope against the concentration
    bend: Any  # g
    best_sites: Any  # logarithms of their weight in the crowding, and of the theta at which they are full
    repulsion: Any  # logarithms of its strength, screening and power at the largest loading: constants and slopes


class PartitionFrame(eqx.Module):
    """The scales that free the law from units, and what carries its GPs. Components that do not bind are conditions."""

    largest_c: Float[Array, " states"]
    largest_q: Float[Array, " states"]
    steepest: Float[Array, " states"]  # the most that q / c may reach, far beyond what any measurement could show
    low: Float[Array, " conditions"]
    high: Float[Array, " conditions"]
    offset: Float[Array, " conditions"]  # added before taking a logarithm, if the lowest level is zero
    kernel: Kernel  # of the GP on the conditions
    knots: Float[Array, "knots conditions"]
    to_weights: Float[Array, "knots knots"]  # from that GP's coefficients to the weights of kernels at its knots
    to_bend: Float[Array, "KNOTS KNOTS"]  # from the coefficients of g to its values

    @property
    def shapes(self) -> PartitionCoefficients:
        states, (knots, count) = self.largest_c.shape[-1], self.knots.shape[-2:]
        sizes = 1 + count, count * (count + 1) // 2, count, knots, 1 + 2 * count, 1 + count, 1
        return PartitionCoefficients._make([*((states, size) for size in sizes), (KNOTS,), (2,), (3, 1 + count)])


class Reading(NamedTuple):
    """How a variant reads the conditions. Each entry is 1 or 0."""

    logarithmic: Float[Any, " conditions"]
    counter_ion: Float[Any, " conditions"]  # a falls by n for each unit of this logarithm, as in mass action


def coded(conditions: Any, frame: PartitionFrame, reading: Reading) -> tuple[Conditions, Float[Array, "conditions 1"]]:
    """The conditions, or their logarithms, scaled to run from -1 to 1 over the data; and half their range."""
    xp = array_module(conditions, frame, reading)
    low, high, offset = frame.low[:, None], frame.high[:, None], frame.offset[:, None]
    logarithmic = reading.logarithmic[:, None] > 0
    least = xp.where(logarithmic, _LEAST_SALT * (low + offset), 1.0)

    def warp(level: Any) -> Any:
        return xp.where(logarithmic, xp.log(((level + offset) / least) ** 2 + 1) / 2, level)

    half = (warp(high) - warp(low)) / 2
    return (warp(conditions) - warp(low)) / half - 1, half


class PartitionLaw(NamedTuple):
    """Coefficients, with everything worked out that does not depend on the point."""

    frame: PartitionFrame
    reading: Reading
    parts: PartitionCoefficients
    weights: Float[Array, "states knots"]
    powers: Float[Array, " KNOTS"]  # of the running mean of exp(g)
    gentlest: Float[Array, ""]  # a lower bound on that mean

    @classmethod
    def of(cls, vector: Float[Array, " coefficients"], frame: PartitionFrame, reading: Reading) -> "PartitionLaw":
        parts = unflatten(vector, frame.shapes)
        steepness = jnp.exp(frame.to_bend @ parts.bend)
        weights = parts.wiggle @ frame.to_weights.T
        return cls(frame, reading, parts, weights, _RUNNING_MEAN @ steepness, jnp.min(steepness))

    def __call__(self, c: ByState, conditions: Conditions, line: tuple[ByState, ByState] | None = None) -> ByState:
        """The loadings at the concentrations c. Both are over the frame's largest.

        With a `line` of a total and a ratio, they are instead those for which `c + ratio * q` is that total. The given
        c then only sets the activity, which changes slowly with it.
        """
        balance, capacity = self._balance(c, conditions, *(line or (c, 0.0)))
        fullness = rising_root(_excess, balance, *_bracket(*jax.lax.stop_gradient((balance, self.gentlest))))
        return capacity * balance.shares(fullness)

    def imbalance(self, c: ByState, conditions: Conditions, q: ByState) -> ByState:
        """The concentrations that would be in equilibrium with the loadings q, less c. It needs no root."""
        balance, capacity = self._balance(c, conditions, c, 0.0)
        theta = jnp.sum(soft_floor(q / capacity, _UNDERSHOOT), axis=0)
        # The logarithm of the vacant share, which stays finite and falling where a solver steps past the capacity.
        log_vacant = jnp.log(_LEAST_VACANT + soft_floor(1 - theta - _LEAST_VACANT, _LEAST_VACANT))
        return q * balance.inverse_partition(-log_vacant) - c

    def _balance(self, c: ByState, conditions: Conditions, total: ByState, ratio: Any) -> tuple["_Balance", ByState]:
        """What decides theta, and the capacity."""
        a, n, capacity, repulsion = self._surface(conditions)
        levelling = c * jnp.sqrt(jax.lax.rsqrt(1 + (c / 2) ** 4))  # c over the data, and never more than 2
        a = a + _MOST_ACTIVITY * jnp.tanh(self.parts.activity / _MOST_ACTIVITY) * levelling
        resistance = jnp.broadcast_to(ratio + 1 / self.frame.steepest[:, None], total.shape)
        crowding = self.powers, jnp.exp(self.parts.best_sites), repulsion
        return _Balance(total / capacity, resistance, a, n, *crowding), capacity

    def capacity(self, conditions: Conditions) -> ByState:
        """The loading of each component alone at an infinite concentration."""
        return self._surface(conditions)[2]

    def _surface(self, conditions: Conditions) -> tuple[ByState, ByState, ByState, "_Repulsion"]:
        """a, n, the capacity and the repulsion."""
        parts = self.parts
        level, half = coded(conditions, self.frame, self.reading)
        bounded = soft_between(level, -_TRUSTED, _TRUSTED, _FADING)
        pairs = [bounded[i] * bounded[j] for i, j in zip(*np.triu_indices(len(level)), strict=True)]
        n = jnp.exp(_combine(parts.exponent, [1.0, *bounded, *bounded**2]))
        capacity = jnp.exp(_combine(parts.capacity, [1.0, *bounded]))
        a = _combine(jnp.hstack([parts.plane, parts.curvature, parts.tail]), [1.0, *level, *pairs, *(level - bounded)])
        if len(level):
            a = a + self.weights @ self.frame.kernel.matrix(self.frame.knots, bounded.T)
            a = a - n * jnp.sum(self.reading.counter_ion[:, None] * half * level, axis=0, keepdims=True)
        strength, screening, power = _combine(parts.repulsion, [1.0, *bounded])
        return a, n, capacity, _Repulsion(strength, jnp.exp(screening), jnp.exp(power), jnp.sum(1 / capacity, axis=0))


def _combine(weights: Float[Array, "states features"], features: list[Any]) -> ByState:
    """A weighted sum, written out so that it fuses with the work around it."""
    terms = [weights[:, i, None] * jnp.reshape(feature, (1, -1)) for i, feature in enumerate(features)]
    return sum(terms[1:], terms[0])


class _Repulsion(NamedTuple):
    """The part of the crowding that the spacing of the molecules decides, at each point."""

    log_strength: Float[Array, " points"]
    screening: Float[Array, " points"]
    power: Float[Array, " points"]
    reference: Float[Array, " points"]  # the theta at which the spacing counts as 1

    def at(self, theta: Float[Array, " points"]) -> Float[Array, " points"]:
        spacing = jnp.exp(self.power * jnp.log(self.reference / jnp.maximum(theta, _EMPTY * self.reference)))
        return jnp.exp(self.log_strength - self.screening * (spacing - 1) / self.power)


class _Balance(NamedTuple):
    """What decides theta at each point. The unknown is its `fullness`, -log(1 - theta)."""

    supply: ByState  # the total over the capacity
    resistance: ByState  # the part of total / q that does not depend on the crowding
    a: ByState
    n: ByState
    powers: Array
    best_sites: Array
    repulsion: _Repulsion

    def shares(self, fullness: Float[Array, " points"]) -> ByState:
        """Each state's part of theta, at this fullness."""
        return self.supply / self.inverse_partition(fullness)

    def inverse_partition(self, fullness: Float[Array, " points"]) -> ByState:
        """The total over q, at this fullness."""
        theta = -jnp.expm1(-fullness)
        crowding = fullness * jnp.polyval(self.powers[::-1], theta, unroll=KNOTS)
        crowding = crowding + self.repulsion.at(theta)
        crowding = crowding + self.best_sites[0] * jnp.arcsinh(theta / self.best_sites[1])
        return self.resistance + jnp.exp(jnp.minimum(self.n * crowding[None, :] - self.a, _WEAKEST))


def _excess(fullness: Array, balance: _Balance) -> Array:
    """The logarithm of theta over the sum of its parts. Both are raised a little, so that they stay positive."""
    parts = soft_floor(balance.shares(fullness), _UNDERSHOOT) + 2 * _UNDERSHOOT
    return jnp.log((2 * _UNDERSHOOT * len(parts) - jnp.expm1(-fullness)) / jnp.sum(parts, axis=0))


def _bracket(balance: _Balance, gentlest: Array) -> tuple[Array, Array, Array]:
    """A fullness below the root, one above it, and an estimate."""
    states, points = balance.supply.shape
    uncrowded = jnp.maximum(balance.shares(jnp.zeros(points, balance.supply.dtype)), 0)
    # Where crowding limits the loading, it must make up for the logarithm of what would otherwise bind.
    pull = jax.nn.softplus(jnp.log(jnp.maximum(balance.supply, 0) * balance.n * states) + balance.a) / balance.n
    pull = jnp.max(pull, axis=0)
    high = jnp.minimum((pull + 1 / jnp.min(balance.n, axis=0) ** 2) / gentlest + 2, _FULLEST)
    all_bound = -jnp.log1p(-jnp.minimum(jnp.sum(uncrowded, axis=0), 1.0))
    start = jnp.minimum(jnp.minimum(pull / jnp.sum(balance.powers), all_bound), high)
    return jnp.full_like(high, -np.log1p(_UNDERSHOOT * states)), high, start
