"""The search for the best point of a surrogate within a box, under chance constraints.

Many evenly scattered points are assessed at once, and the best few are climbed by L-BFGS. Constraints enter the climb
through an augmented Lagrangian (Nocedal and Wright, Numerical Optimization, chapter 17): each round climbs with a
penalty on violations, and then corrects the force with which each constraint pushes back.

Positions are in the unit cube, and outputs are in standard deviations of their data, so the units do not matter. A
categorical input's position is its level's number. It is scattered like the others, and held during a climb.
"""

import dataclasses
from collections.abc import Callable
from statistics import NormalDist
from typing import Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special, stats
from jaxtyping import Array, Bool, Float

from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.checks import array_module
from gprjax.core.compiled import Flattened, compiled
from gprjax.inference.cholesky import deviation
from gprjax.inference.descent import Coordinates, Scalar, minimise
from gprjax.inference.free import Free
from gprjax.inference.space import Numbers, Space
from gprjax.inference.starts import spread
from gprjax.regression.categories import Indicators
from gprjax.regression.columns import unscaled
from gprjax.regression.fitting.spread import Spread
from gprjax.regression.posterior import AbstractGP, AtPoints, Points

_CANDIDATES = 2048
_ASSESSED_AT_ONCE = 512  # points; one size for every call, so that it is compiled once
_MOST_DATA_CANDIDATES = 512  # of those, taken from the data
_STARTS = 8
_APART = 0.05  # of the box; starts that are nearer to each other would climb the same hill
_EVALUATIONS = 200  # per climb
_TOLERANCE = 1e-12

_ROUNDS = 8  # of the augmented Lagrangian
_FIRST_PENALTY = 100.0
_PENALTY_GROWTH = 4.0
_CLEARANCE = 1e-6  # inside each constraint, in standard deviations of its data

_ELBOW_ROOM = 0.1  # of the box; nearer to a run that is planned already, the gain falls steeply
_LEVEL_ROOM = 1e-9  # the same for a categorical input, where any other level is far away
_SOFT_CORE = 1e-3  # of that room's square, which keeps the fall finite

_LEAST_STD = 1e-12  # keeps ratios finite at a noiseless measurement
_FAR_TAIL = 1e3  # standard deviations, beyond which the expected improvement takes its asymptotic form
_RESOLVED_TAIL = 6.0  # standard deviations, up to which a probability near 1 keeps enough digits to be inverted

AllowedLevels = dict[int, np.ndarray]  # by categorical input, the numbers of the levels that it may take


class StandardisedOutput(eqx.Module):
    """One output as a function of the objective's inputs, in units of its data's spread."""

    gp: AbstractGP
    columns: Indicators  # where this GP's columns come from among the objective's inputs
    log: Bool[np.ndarray, " own"]  # which of them it sees as logarithms
    spread: Spread

    def __call__(self, X: Points) -> tuple[AtPoints, AtPoints]:
        """The mean and the standard deviation at each row of X, which is in the user's units."""
        X, log = self.columns.of_table(X), self.log[None, :]
        mean, variance = self.gp.moments(jnp.where(log, jnp.log(jnp.where(log, X, 1)), X))
        return (mean - self.spread.centre) / self.spread.scale, deviation(variance) / self.spread.scale + _LEAST_STD


class StandardisedFormula(eqx.Module):
    """A user's function of one point, in units of its spread over the box. It has no uncertainty."""

    function: Callable[[Array], Array] = eqx.field(static=True)
    spread: Spread

    def __call__(self, X: Points) -> tuple[AtPoints, AtPoints]:
        values = jax.vmap(self.function)(X).reshape(len(X))
        return (values - self.spread.centre) / self.spread.scale, jnp.full(len(X), _LEAST_STD)


class PlannedRuns(NamedTuple):
    """Runs from which the next one keeps its distance, as the objective sees their inputs."""

    points: Float[np.ndarray, "runs inputs"]
    weights: Float[np.ndarray, " runs"]  # 0 for the rows that only pad the table
    room: Float[np.ndarray, " inputs"]

    @classmethod
    def of(cls, points: np.ndarray, box: np.ndarray, is_level: np.ndarray) -> "PlannedRuns":
        size, widths = padded_size(len(points)), box[1] - box[0]
        room = np.where(is_level, _LEVEL_ROOM, _ELBOW_ROOM) * np.where(widths > 0, widths, Spread.of(box).scale)
        added = (0, size - len(points))
        return cls(np.pad(points, [added, (0, 0)]), np.pad(np.ones(len(points)), added), room)

    def crowding(self, Z: Points) -> AtPoints:
        """The sum over the runs of (room / distance)**4."""
        squares = jnp.sum(((Z[:, None] - self.points[None]) / self.room[None, None]) ** 2, axis=2)
        return (squares + _SOFT_CORE) ** -2 @ self.weights


class ChanceConstraint(NamedTuple):
    """`output` must lie between two standardised limits, with a probability that has the normal quantile `wanted`."""

    output: StandardisedOutput | StandardisedFormula
    above: float
    below: float
    wanted: float


class Assessment(NamedTuple):
    gain: AtPoints  # what the search maximises
    median: AtPoints  # the objective's, standardised
    margins: Float[Array, "m constraints"]  # positive where a constraint holds with its probability
    quantiles: Float[Array, "m constraints"]  # the normal quantile of the probability that it holds


class Acquisition(eqx.Module):
    """What makes a point good. With m the objective's mean times `sign`, and s its standard deviation, the gain is

    "quantile"      m - level * s
    "improvement"   log E max(m + s N(0, 1) - level, 0)
    "variance"      log s

    For a next run, which has `planned` runs beside it, that gain counts `weight` times. The log probability that the
    run meets its constraints is added, and its crowding by the planned runs is taken off.
    """

    box: Float[np.ndarray, "2 inputs"]  # of logarithms, where the objective takes them
    log: Bool[np.ndarray, " inputs"]
    is_level: Bool[np.ndarray, " inputs"]  # which inputs are categorical
    objective: StandardisedOutput
    constraints: tuple[ChanceConstraint, ...]
    sign: float
    level: float
    kind: Literal["quantile", "improvement", "variance"] = eqx.field(static=True)
    planned: PlannedRuns | None = None
    weight: float = 1.0

    def points_at(self, positions: Numbers) -> Numbers:
        """The inputs at positions in the box, as the objective sees them."""
        low, high = self.box[:1], self.box[1:]
        return array_module(self.box, positions).where(
            self.is_level[None, :], positions, low + positions * (high - low)
        )

    def assess(self, positions: Points) -> Assessment:
        """At positions in the box, from 0 to 1 along each input."""
        scaled, log = self.points_at(positions), self.log[None, :]
        X = jnp.where(log, jnp.exp(jnp.where(log, scaled, 0)), scaled)
        margins, quantiles = jnp.zeros((2, len(X), len(self.constraints)))
        for index, (output, above, below, wanted) in enumerate(self.constraints):
            mean, std = output(X)
            quantile = _quantile_between((mean - above) / std, (below - mean) / std)
            margins = margins.at[:, index].set(std * (quantile - wanted))
            quantiles = quantiles.at[:, index].set(quantile)
        median, std = self.objective(X)
        gain = self._gain(median, std)
        if self.planned is not None:
            gain = self.weight * gain - self.planned.crowding(scaled)
            for index, constraint in enumerate(self.constraints):
                if isinstance(constraint.output, StandardisedOutput):
                    gain += special.log_ndtr(quantiles[:, index])
        return Assessment(gain, median, margins, quantiles)

    def _gain(self, mean: AtPoints, std: AtPoints) -> AtPoints:
        if self.kind == "quantile":
            return self.sign * mean - self.level * std
        if self.kind == "improvement":
            return jnp.log(std) + log_improvement((self.sign * mean - self.level) / std)
        return jnp.log(std)


def log_improvement(z: Array) -> Array:
    """log E max(z + N(0, 1), 0), which keeps a slope where the improvement itself underflows (Ament et al., 2023)."""
    near = jnp.maximum(z, -1)
    direct = jnp.log(stats.norm.pdf(near) + near * special.ndtr(near))
    # Below -1, the density is taken out as a factor. What remains falls as 1 / z**2.
    tail = jnp.clip(-z, 1, _FAR_TAIL)
    remainder = jnp.log1p(-tail * np.sqrt(np.pi / 2) * special.erfcx(tail / np.sqrt(2)))
    beyond = -2 * jnp.log(jnp.maximum(-z / _FAR_TAIL, 1))
    return jnp.where(z > -1, direct, stats.norm.logpdf(z) + remainder + beyond)


def _quantile_between(left: Array, right: Array) -> Array:
    """The normal quantile of the probability of lying between two limits, so many deviations away on either side.

    Far out, both limits are shifted to where the probability can be resolved, and the result is shifted back.
    """
    nearer, further = jnp.minimum(left, right), jnp.maximum(left, right)
    shifted = jnp.clip(nearer, -_RESOLVED_TAIL, _RESOLVED_TAIL)
    # The two caps keep the derivatives finite for an open limit, and for limits that are almost equal.
    missed = special.ndtr(-shifted) + special.ndtr(-jnp.minimum(further + shifted - nearer, 30))
    return nearer - shifted - special.ndtri(jnp.minimum(missed, 1 - 1e-15))


def assess(acquisition: Acquisition, positions: np.ndarray) -> Assessment:
    """`acquisition.assess`, compiled, with its results on the host."""
    flattened, starts = Flattened.of(acquisition), range(0, len(positions), _ASSESSED_AT_ONCE)
    blocks = [pad_rows(positions[start : start + _ASSESSED_AT_ONCE], _ASSESSED_AT_ONCE) for start in starts]
    parts = jax.device_get([_assess(flattened, block) for block in blocks])
    return jax.tree.map(lambda *blocks: np.concatenate(blocks)[: len(positions)], *parts)


def assess_points(acquisition: Acquisition, points: np.ndarray) -> Assessment:
    """`assess` at inputs as the objective sees them, which need not lie in the box."""
    unit_cube = np.array([np.zeros(points.shape[1]), np.ones(points.shape[1])])  # where points are their own positions
    return assess(dataclasses.replace(acquisition, box=unit_cube), points)


@compiled
def _assess(acquisition: Acquisition, positions: Points) -> Assessment:
    return acquisition.assess(positions)


@compiled
def _climb(acquisition: Acquisition, starts: Points) -> Points:
    """The local optimum that each start leads to."""
    # With bounds two levels apart, the coordinates are angles.
    cube = Space.of(Free("position", lower=0, upper=1), np.full(starts.shape[1], 0.5), "real", scale=0.5)

    def climb(start: Float[Array, " inputs"]) -> Float[Array, " inputs"]:
        def position(point: Coordinates) -> Points:
            return jnp.where(acquisition.is_level, start, cube.values(cube.levels_at(point)))[None]

        def one_round(state: tuple[Coordinates, Array], penalty: Scalar) -> tuple[tuple[Coordinates, Array], None]:
            first, multipliers = state

            def forces(assessed: Assessment) -> Float[Array, " constraints"]:
                return jnp.maximum(multipliers - penalty * (assessed.margins[0] - _CLEARANCE), 0)

            def loss(point: Coordinates) -> Scalar:
                assessed = acquisition.assess(position(point))
                return jnp.sum(forces(assessed) ** 2) / (2 * penalty) - assessed.gain[0]

            point = minimise(loss, first, _EVALUATIONS, _TOLERANCE).point
            return (point, forces(acquisition.assess(position(point)))), None

        penalties = _FIRST_PENALTY * _PENALTY_GROWTH ** np.arange(_ROUNDS if acquisition.constraints else 1)
        first = cube.coordinates(cube.levels(start)), jnp.zeros(len(acquisition.constraints))
        (point, _), _ = lax.scan(one_round, first, jnp.asarray(penalties))
        return position(point)[0]

    return lax.map(climb, starts) if jax.default_backend() == "cpu" else jax.vmap(climb)(starts)


class Choice(NamedTuple):
    """The best inputs that meet the constraints, in the user's units. If none do, they are the nearest to it."""

    x: np.ndarray
    probabilities: np.ndarray  # that each constraint holds
    is_feasible: bool

    @classmethod
    def among(cls, X: np.ndarray, assessed: Assessment) -> "Choice":
        best = _ranking(assessed)[0]
        probabilities = np.array([NormalDist().cdf(quantile) for quantile in assessed.quantiles[best].tolist()])
        return cls(X[best], probabilities, bool(np.all(assessed.margins[best] >= 0)))


def best_point(acquisition: Acquisition, data: np.ndarray, levels: AllowedLevels) -> Choice:
    """The best point in the box, with each categorical input at one of its `levels`.

    `data` holds the inputs measured so far, as the objective sees them. Some of them are among the candidates.
    """
    low, high = acquisition.box
    candidates = on_levels(spread(_CANDIDATES, len(low)), levels)
    some = data[:: -(-len(data) // _MOST_DATA_CANDIDATES)]
    inside = np.clip((some - low) / np.where(high > low, high - low, 1), 0, 1)
    for column, allowed in levels.items():
        inside[:, column] = np.where(np.isin(some[:, column], allowed), some[:, column], allowed[0])
    candidates[-len(some) :] = inside
    # A climb cannot change a level. So the ends are tried at every other level, and the best of those climb again.
    for _ in range(2 if levels else 1):
        starts = _first_apart(candidates[_ranking(assess(acquisition, candidates))], moving=high > low)
        ends = np.asarray(_climb(acquisition, starts))
        others = [np.where(np.arange(len(low)) == column, level, ends) for column in levels for level in levels[column]]
        candidates = np.concatenate([starts, ends, *others])
    X = unscaled(acquisition.points_at(candidates), tuple(acquisition.log))
    return Choice.among(X, assess(acquisition, candidates))


def on_levels(positions: np.ndarray, levels: AllowedLevels) -> np.ndarray:
    """Positions in the unit cube, with an equal share of each categorical input's side given to each level."""
    positions = positions.copy()
    for column, allowed in levels.items():
        positions[:, column] = allowed[(positions[:, column] * len(allowed)).astype(int)]
    return positions


def _ranking(assessed: Assessment) -> np.ndarray:
    """The points from best to worst: by how far they violate the constraints, and among equals by their gain."""
    violation = np.maximum(-assessed.margins, 0).sum(axis=1)
    return np.lexsort((-assessed.gain, violation))


def _first_apart(ranked: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """The best positions that are no near neighbours along the `moving` inputs. If too few are, the best repeats."""
    starts = []
    for _ in range(_STARTS):
        starts.append(ranked[0] if len(ranked) else starts[0])
        distances = np.abs(ranked - starts[-1])[:, moving].max(axis=1, initial=0)
        ranked = ranked[distances > _APART]
    return np.array(starts)
