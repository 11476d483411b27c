"""What a distillation has to match, and how far a candidate misses it."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from gprjax.binding.base import AbstractIsotherm
from gprjax.binding.domain import Box, evaluate
from gprjax.binding.measurements import owners
from gprjax.core.errors import InputError
from gprjax.core.pointwise import compiled_query

_FRESH = 20_000  # points in each round of a test
_WORST = 200  # of those, around which the next round looks
_RADII = 0.1, 0.02, 0.0  # of each next round, in the logarithms of the inputs
_BASES = 256  # points without a binding component, at which slopes are compared
_DEPTH = 0.2  # of the range: how far below zero the curve is kept tame
_REACH = 1.5  # of the range: how far beyond it the curve is kept tame
_LOOSE = 0.15  # of the largest loading: the error allowed out there
_FLAT = 1e-3  # a slope below this share of the mean slope is measured against that share


class Targets(NamedTuple):
    """What one state's weights are fitted to. Each row's weight is 1 over the error allowed there."""

    values: np.ndarray
    weights: np.ndarray
    direction: np.ndarray  # of its initial slopes


@compiled_query
def _slopes(isotherm: AbstractIsotherm, bases: Array) -> Array:
    """dq_j/dc_i at each base, with i the component of state j."""
    jacobian = jax.jacfwd(lambda shift: isotherm.loading(bases + shift[None, :]))(0 * bases[0])
    return jacobian[:, np.arange(jacobian.shape[1]), owners(isotherm.nbound)]


class Original:
    """The isotherm to be approximated: its loadings and slopes at sampled points, and the test of a candidate."""

    def __init__(self, isotherm: AbstractIsotherm, box: Box, tolerance: float, slope_tolerance: float) -> None:
        self.isotherm, self.box, self.tolerances = isotherm, box, (tolerance, slope_tolerance)
        self.binds, self.own = np.array(isotherm.nbound) > 0, owners(isotherm.nbound)
        self.tests = 0
        self.hard = np.array(box)  # where earlier candidates missed most
        loadings = evaluate(isotherm, box.scatter(_FRESH, seed=1))
        if not np.all(np.isfinite(loadings)):
            raise InputError("The isotherm is not finite everywhere in this range. Narrow the range, or mend it.")
        largest = np.abs(loadings).max(axis=0)
        self.largest = np.where(largest > 0, largest, 1)

    def bases(self, count: int = _BASES, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points without any binding component, the slopes there, and the sizes that errors are measured against."""
        bases = np.vstack([*self.box, self.box.scatter(count, seed)])[: 1 if self.binds.all() else count] * ~self.binds
        slopes = np.asarray(_slopes(self.isotherm, bases))
        if not np.all(np.isfinite(slopes)):
            raise InputError(
                "The isotherm has no finite slope at c = 0. Write a power c**n as c * (c + small)**(n - 1)."
            )
        return bases, slopes, np.maximum(np.abs(slopes), _FLAT * self.largest / self.box.upper[self.own])

    def samples(self, count: int) -> tuple[np.ndarray, np.ndarray, list[Targets]]:
        """`count` points inside the range, then some below zero and some beyond; the bases; and each state's targets.

        Solvers undershoot ahead of a front, and fail if the loading turns round there, so it has to stay negative.
        """
        inside = self.box.scatter(count, seed=2)
        inside[: min(len(self.hard), count // 2)] = self.hard[-(count // 2) :]
        beyond = self.box.scatter(count // 20, seed=5)
        x = np.vstack([inside, self._below_zero(count // 10), np.where(self.binds, _REACH * beyond, beyond)])

        loadings = evaluate(self.isotherm, x)
        known = np.isfinite(loadings)
        loadings = np.nan_to_num(loadings, posinf=0, neginf=0) / self.largest
        # Outside the range only the trend matters, so extreme loadings are drawn in, and the errors allowed are wide.
        outside = loadings[count:]
        loadings[count:] = np.minimum(outside, 3) / (1 - np.minimum(outside, 0))
        allowed = 0.01 + 0.2 * np.abs(loadings)
        allowed[:count] = self.tolerances[0]
        allowed[-len(beyond) :] = _LOOSE

        bases, slopes, sizes = self.bases(_BASES, seed=6)
        values = np.vstack([loadings * self.largest, slopes])
        weights = np.vstack([known / (allowed * self.largest), 1.2 / (self.tolerances[1] * sizes)])
        return x, bases, list(map(Targets, values.T, weights.T, np.eye(len(self.binds))[self.own]))

    def _below_zero(self, count: int) -> np.ndarray:
        """Points where one binding component is negative, and each of the others may be, over three decades."""
        random, points = np.random.default_rng(3), self.box.scatter(count, seed=4)
        by_chance = random.random(points.shape) < 0.3
        chosen = random.choice(self.own, (count, 1)) == np.arange(len(self.binds))
        depths = -self.box.upper * _DEPTH * 10 ** random.uniform(-3, 0, points.shape)
        return np.where((by_chance | chosen) & self.binds, depths, points)

    def errors(self, candidate: AbstractIsotherm) -> tuple[float, float]:
        """The largest errors of loadings and slopes, at points that no fit has seen and then around the worst."""
        self.tests += 1
        x = self.box.scatter(_FRESH, seed=100 + self.tests)
        random, worst = np.random.default_rng(5), 0.0
        for radius in _RADII:
            misses = np.max(np.abs(evaluate(candidate, x) - evaluate(self.isotherm, x)) / self.largest, axis=1)
            worst = max(worst, misses.max())
            x = x[np.argsort(-misses)[:_WORST]]
            self.hard = np.vstack([self.hard, x[:: 1 if radius == _RADII[0] else 20]])  # later rounds crowd together
            x = x.repeat(_FRESH // _WORST, axis=0)
            x = np.clip(x * np.exp(radius * random.normal(size=x.shape)), *self.box)
        bases, slopes, sizes = self.bases(_BASES, seed=100 + self.tests)
        slope_error = np.max(np.abs(np.asarray(_slopes(candidate, bases)) - slopes) / sizes)
        return _rounded_up(worst), _rounded_up(slope_error)


def _rounded_up(error: float) -> float:
    """To two digits, with 2% to spare for the points between those that were tried."""
    if not np.isfinite(error):
        return np.inf
    step = 10.0 ** (np.floor(np.log10(max(error, 1e-12))) - 1)
    return float(f"{np.ceil(max(1.02 * error, 1e-12) / step) * step:.2g}")
