"""The search for the best point of a surrogate within a box, under chance constraints."""

from statistics import NormalDist

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special, stats
from jaxtyping import Array, Float

from gprjax.core.compiled import compiled
from gprjax.core.errors import ConvergenceError
from gprjax.inference import descent
from gprjax.inference.cholesky import deviation
from gprjax.inference.starts import spread
from gprjax.regression.columns import unscaled
from gprjax.regression.fitting.guesses import Spread
from gprjax.regression.posterior import AbstractGP

_CANDIDATES = 2048
_STARTS = 8
_ROUNDS = 8  # of the augmented Lagrangian
_CLEARANCE = 1e-6  # inside each constraint, in standard deviations of its data


class Output(eqx.Module):
    """One output as a function of the user's inputs, in units of its data's spread."""

    gp: AbstractGP
    columns: np.ndarray
    log: np.ndarray
    spread: Spread

    def __call__(self, X: Float[Array, "m inputs"]) -> tuple[Array, Array]:
        X = X[:, self.columns]
        mean, variance = self.gp.moments(jnp.where(self.log, jnp.log(jnp.where(self.log, X, 1)), X))
        return (mean - self.spread.centre) / self.spread.scale, deviation(variance) / self.spread.scale + 1e-12


class Task(eqx.Module):
    box: Float[np.ndarray, "2 inputs"]  # of logarithms, where the objective takes them
    objective: Output
    sign: float
    level: float  # standard deviations of caution, or the value to improve on
    constraints: tuple[Output, ...]
    limits: Float[np.ndarray, "constraints 3"]  # above, below, and the normal quantile of the probability
    kind: str = eqx.field(static=True)

    def inputs(self, units: Array) -> Array:
        scaled = self.box[0] + units * (self.box[1] - self.box[0])
        return jnp.where(self.objective.log, jnp.exp(jnp.where(self.objective.log, scaled, 0)), scaled)

    def assess(self, units: Float[Array, "m inputs"]) -> tuple[Array, Array, Array]:
        """The gain; and by constraint, the margin (which holds if positive) and its probability's normal quantile."""
        X = self.inputs(units)
        mean, std = self.objective(X)
        if self.kind == "improvement":
            gain = jnp.log(std) + log_improvement((self.sign * mean - self.level) / std)
        else:
            gain = jnp.log(std) if self.kind == "variance" else self.sign * mean - self.level * std
        margins, quantiles = jnp.zeros((2, len(X), len(self.constraints)))
        for index, (output, (above, below, wanted)) in enumerate(zip(self.constraints, self.limits, strict=True)):
            mean, std = output(X)
            quantile = _quantile_between((mean - above) / std, (below - mean) / std)
            margins = margins.at[:, index].set(std * (quantile - wanted))
            quantiles = quantiles.at[:, index].set(quantile)
        return gain, margins, quantiles


def log_improvement(z: Array) -> Array:
    """log E max(z + N(0, 1), 0), which keeps a slope where the improvement itself underflows (Ament et al., 2023)."""
    near, tail = jnp.maximum(z, -1), jnp.clip(-z, 1, 1e3)
    direct = jnp.log(stats.norm.pdf(near) + near * special.ndtr(near))
    middle = jnp.log1p(-tail * np.sqrt(np.pi / 2) * special.erfcx(tail / np.sqrt(2)))
    return jnp.where(z > -1, direct, stats.norm.logpdf(z) + middle - 2 * jnp.log(jnp.maximum(-z / 1e3, 1)))


def _quantile_between(left: Array, right: Array) -> Array:
    """The normal quantile of the probability of lying between two limits, so many deviations away on either side."""
    nearer, further = jnp.minimum(left, right), jnp.maximum(left, right)
    held = jnp.clip(nearer, -6, 6)
    missed = special.ndtr(-held) + special.ndtr(-jnp.minimum(further + held - nearer, 30))
    return nearer - held - special.ndtri(jnp.minimum(missed, 1 - 1e-15))


@compiled
def assess(task: Task, units: Array) -> tuple[Array, Array, Array]:
    return task.assess(units)


@compiled
def _climb(task: Task, starts: Float[Array, "starts inputs"]) -> Float[Array, "starts inputs"]:
    def units(angles: Array) -> Array:
        return (1 + jnp.sin(angles))[None] / 2

    def one_round(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        penalty = 100 * 4.0**index

        def forces(margins: Array) -> Array:
            return jnp.maximum(state[1] - penalty * (margins[0] - _CLEARANCE), 0)

        def loss(angles: Array) -> Array:
            gain, margins, _ = task.assess(units(angles))
            return jnp.sum(forces(margins) ** 2) / (2 * penalty) - gain[0]

        angles = descent.minimise(loss, state[0], 200, 1e-12).point
        return angles, forces(task.assess(units(angles))[1])

    def climb(start: Array) -> Array:
        state = jnp.arcsin(0.999 * (2 * start - 1)), jnp.zeros(len(task.constraints))
        return units(lax.fori_loop(0, _ROUNDS if task.constraints else 1, one_round, state)[0])[0]

    return lax.map(climb, starts) if jax.default_backend() == "cpu" else jax.vmap(climb)(starts)


def best_point(task: Task, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best inputs that meet the constraints, and the probability of each constraint there."""
    low, high = task.box
    candidates = spread(_CANDIDATES, len(low))
    seen = np.clip((data[:: -(-len(data) // 512)] - low) / np.where(high > low, high - low, 1), 0, 1)
    candidates[-len(seen) :] = seen
    gain, margins, _ = map(np.asarray, assess(task, candidates))
    ranked, starts = candidates[np.lexsort((-gain, np.maximum(-margins, 0).sum(axis=1)))], []
    for _ in range(_STARTS):  # near neighbours would climb the same hill
        starts.append(ranked[0] if len(ranked) else starts[0])
        ranked = ranked[np.abs(ranked - starts[-1])[:, high > low].max(axis=1, initial=0) > 0.05]
    candidates[:_STARTS], candidates[_STARTS : 2 * _STARTS] = starts, _climb(task, np.array(starts))
    gain, margins, quantiles = map(np.asarray, assess(task, candidates))
    best = np.lexsort((-gain, np.maximum(-margins, 0).sum(axis=1)))[0]
    probabilities = np.array([NormalDist().cdf(quantile) for quantile in quantiles[best]])
    if not np.all(margins[best] >= 0):
        raise ConvergenceError(
            "No point was found within the bounds that meets the constraints. At the nearest, they hold with "
            f"probability {', '.join(f'{p:.3g}' for p in probabilities)}. Relax them, widen the bounds, or add data."
        )
    return unscaled(low + candidates[best] * (high - low), tuple(task.objective.log)), probabilities
