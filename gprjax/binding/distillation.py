"""Any isotherm, approximated by a plain GP with the MLP kernel, which CADET can run.

Any weights on a kernel are a GP's, namely that with the targets `(K + noise I) weights`. So the weights come from a
least-squares fit to many more points than the GP keeps, with the initial slopes among the things fitted.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike

from gprjax.binding.base import AbstractIsotherm
from gprjax.binding.domain import Box, box_for, evaluate
from gprjax.binding.measurements import owners
from gprjax.binding.plain import Isotherm
from gprjax.binding.shape import ShapeReport, check_shape
from gprjax.core.checks import checked
from gprjax.core.compiled import compiled
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.core.solved import essentials
from gprjax.kernels import MLP

_SIZES = (12, 24, 48, 80, 128, 200, 320, 500, 800, 1200)  # training points of the result
_FRESH = 20_000
_RETESTS = 4  # per size; each adds the points that failed to those fitted
_FIRST_SETTINGS = [(sharpness, bias) for sharpness in (0.0, 1.0, 2.0) for bias in (0.0, 2.0)]
_GOOD = 0.7  # of the allowed error on the fitted points, which leaves room for fresh ones
_MOVES = np.array([(0.5, 0), (-0.5, 0), (0, 1), (0, -1), (0.5, -1), (-0.5, 1), (1, 0), (0, 3)])
_RIDGE = 1e-9  # keeps the weights small enough that rounding, here or in CADET, stays far below the tolerance
_DEPTH = 0.2  # of the range: how far below zero the curve is kept tame
_FLAT = 1e-3  # a slope below this share of the mean slope is measured against that share

Setting = tuple[float, float]  # log10 of the kernel's sharpness and of its bias variance


@dataclass(frozen=True, repr=False)
class Distilled:
    """The result of `distil`. Its isotherm's loadings are meaningful; its targets and `std` are not."""

    isotherm: Isotherm
    error: float  # the largest on fresh points, over each state's largest loading
    slope_error: float  # the largest relative error of an initial slope
    box: Box
    shape: ShapeReport

    def summary(self) -> str:
        return (
            f"Distilled onto {len(self.isotherm.c)} points of the MLP kernel. On fresh points, loadings are within "
            f"{self.error:.2g} of the largest and initial slopes within {self.slope_error:.2g} of their values.\n"
            f"{self.shape.summary()}"
        )

    __repr__ = summary


class _Targets(NamedTuple):
    """What one state's weights are fitted to. Each row's weight is 1 over the error allowed there."""

    values: np.ndarray
    weights: np.ndarray
    direction: np.ndarray  # of its initial slopes


class _Fit(NamedTuple):
    setting: Setting
    weights: np.ndarray
    misses: np.ndarray  # each row's error over the error allowed

    @property
    def score(self) -> float:
        return float(np.mean(self.misses**4) ** 0.25)


def _kernel(setting: Setting, box: Box) -> MLP:
    """The kernel that bends at concentrations of about the range over the sharpness."""
    sharpness, bias = 10.0 ** np.array(setting)
    return MLP(weight_variance=(1 + bias) * (sharpness / box.upper.max()) ** 2, bias_variance=bias)


@compiled
def _design(kernel: MLP, centres: Array, x: Array, bases: Array, direction: Array) -> Array:
    """What each weight adds to the loadings at x, and to the slopes at the bases."""
    slopes = jax.jvp(lambda shift: kernel.matrix(bases + shift * direction, centres), (0.0,), (1.0,))[1]
    return jax.numpy.vstack([kernel.matrix(x, centres) - kernel.matrix(0 * x[:1], centres), slopes])


@compiled
def _slopes(isotherm: AbstractIsotherm, bases: Array) -> Array:
    """dq_j/dc_i at each base, with i the component of state j."""
    jacobian = jax.jacfwd(lambda shift: isotherm.loading(bases + shift))(0 * bases[0])
    return jacobian[:, np.arange(jacobian.shape[1]), owners(isotherm.nbound)]


def _triangle(design: np.ndarray, targets: _Targets, weights: np.ndarray) -> np.ndarray:
    """R of the QR factors of the weighted design, with a ridge below it and the targets as its last column."""
    from scipy.linalg.lapack import get_lapack_funcs  # slow to import, and only exports need it

    size = design.shape[1]
    rows = np.zeros((len(design) + size, size + 1), order="F")
    np.multiply(design, weights[:, None], out=rows[:-size, :size])
    rows[:-size, size] = targets.values * weights
    np.fill_diagonal(rows[-size:], _RIDGE * np.median(targets.weights))
    factorise: Any = get_lapack_funcs("geqrt", (rows,))
    return np.triu(factorise(min(size, 32), rows, overwrite_a=True)[0][: size + 1])


def _solve(design: np.ndarray, targets: _Targets, setting: Setting, rounds: int = 1) -> _Fit:
    """Least squares; further rounds lean on the worst rows, which lowers the largest error (Lawson's method)."""
    from scipy.linalg import solve_triangular

    emphasis, fits = np.ones(len(design)), []
    for _ in range(rounds):
        upper = _triangle(design, targets, targets.weights * emphasis)
        weights = solve_triangular(upper[:-1, :-1], upper[:-1, -1])
        fits.append(_Fit(setting, weights, np.abs(design @ weights - targets.values) * targets.weights))
        if fits[-1].misses.max() < _GOOD:
            break
        emphasis *= np.maximum(fits[-1].misses / (0.7 * _GOOD), 1)
    return min(fits, key=lambda fit: fit.misses.max())


class _Problem:
    """The points, loadings and slopes that a distillation has to match."""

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

    def bases(self, count: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points without any binding component, the slopes there, and the sizes that errors are measured against."""
        bases = np.vstack([*self.box, self.box.scatter(count, seed)])[: 1 if self.binds.all() else count] * ~self.binds
        slopes = np.asarray(_slopes(essentials(self.isotherm), bases))
        if not np.all(np.isfinite(slopes)):
            raise InputError(
                "The isotherm has no finite slope at c = 0. Write a power c**n as c * (c + small)**(n - 1)."
            )
        return bases, slopes, np.maximum(np.abs(slopes), _FLAT * self.largest / self.box.upper[self.own])

    def samples(self, count: int) -> tuple[np.ndarray, np.ndarray, list[_Targets]]:
        """`count` points inside the range, then some below zero and some beyond; the bases; and each state's targets.

        Solvers undershoot ahead of a front, and fail if the loading turns round there, so it has to stay negative.
        """
        inside, random = self.box.scatter(count, seed=2), np.random.default_rng(3)
        inside[: min(len(self.hard), count // 2)] = self.hard[-(count // 2) :]
        below, beyond = self.box.scatter(count // 10, seed=4), self.box.scatter(count // 20, seed=5)
        dips = (random.random(below.shape) < 0.3) | (
            random.choice(self.own, (len(below), 1)) == np.arange(len(self.binds))
        )
        below = np.where(dips & self.binds, -self.box.upper * _DEPTH * 10 ** random.uniform(-3, 0, below.shape), below)
        x = np.vstack([inside, below, np.where(self.binds, 1.5 * beyond, beyond)])
        loadings = evaluate(self.isotherm, x)
        known, loadings = np.isfinite(loadings), np.nan_to_num(loadings, posinf=0, neginf=0) / self.largest
        loadings[count:] = np.minimum(loadings[count:], 3) / (1 - np.minimum(loadings[count:], 0))
        allowed = np.where(np.arange(len(x))[:, None] < count, self.tolerances[0], 0.01 + 0.2 * np.abs(loadings))
        allowed[-len(beyond) :] = 0.15
        bases, slopes, sizes = self.bases(256, seed=6)
        values = np.vstack([loadings * self.largest, slopes])
        weights = np.vstack([known / (allowed * self.largest), 1.2 / (self.tolerances[1] * sizes)])
        return x, bases, list(map(_Targets, values.T, weights.T, np.eye(len(self.binds))[self.own]))

    def errors(self, candidate: Isotherm) -> tuple[float, float]:
        """The largest errors of loadings and slopes, at points that no fit has seen and then around the worst."""
        self.tests += 1
        x, random, worst = self.box.scatter(_FRESH, seed=100 + self.tests), np.random.default_rng(5), 0.0
        for radius in (0.1, 0.02, 0.0):
            misses = np.max(np.abs(evaluate(candidate, x) - evaluate(self.isotherm, x)) / self.largest, axis=1)
            worst = max(worst, misses.max())
            x = x[np.argsort(-misses)[:200]]
            self.hard = np.vstack([self.hard, x[:: 1 if radius == 0.1 else 20]])
            x = x.repeat(_FRESH // 200, axis=0)
            x = np.clip(x * np.exp(radius * random.normal(size=x.shape)), *self.box)
        bases, slopes, sizes = self.bases(256, seed=100 + self.tests)
        slope_error = np.max(np.abs(np.asarray(_slopes(essentials(candidate), bases)) - slopes) / sizes)
        return _rounded_up(worst), _rounded_up(slope_error)


def _rounded_up(error: float) -> float:
    """To two digits, with 2% to spare for the points between those that were tried."""
    step = 10.0 ** (np.floor(np.log10(max(error, 1e-12))) - 1)
    return float(f"{np.ceil(max(1.02 * error, 1e-12) / step) * step:.2g}")


def _useful(pool: np.ndarray, count: int, designs: list[np.ndarray], targets: list[_Targets]) -> list[int]:
    """The `count` points of the pool that, added one by one, lower the states' squared errors most.

    Each design has a column per present centre, followed by one per point of the pool.
    """
    grams = []
    for design, target in zip(designs, targets, strict=True):
        present = design.shape[1] - len(pool)
        # The trailing block of the triangular factor is what the present centres leave unexplained.
        rest = _triangle(design, target, target.weights)[present:, present:]
        grams.append(rest.T @ rest)
    gram = np.stack(grams)
    norms, pulls = np.einsum("sii->si", gram)[:, :-1].copy(), gram[:, -1, :-1].copy()
    floor, columns, chosen = 1e-12 * norms, np.zeros((len(gram), count, len(pool))), []
    for step in range(count):
        gains = np.sum(pulls**2 / np.maximum(norms, floor), axis=0)
        gains[chosen] = -1
        index = int(np.argmax(gains))
        root = np.sqrt(np.maximum(norms, floor)[:, [index]])
        columns[:, step] = (gram[:, index, :-1] - (columns[:, None, :step, index] @ columns[:, :step])[:, 0]) / root
        norms -= columns[:, step] ** 2
        pulls -= columns[:, step] * pulls[:, [index]] / root
        chosen.append(index)
    return chosen


def _fit_state(design: Callable[[Setting], np.ndarray], targets: _Targets, settings: list[Setting], moves: int) -> _Fit:
    """The best of the kernel's `settings`, after up to `moves` steps downhill from there."""
    tried: dict[Setting, _Fit] = {}
    for _ in range(moves + 1):
        tried |= {each: _solve(design(each), targets, each) for each in settings if each not in tried}
        best = min(tried.values(), key=lambda fit: fit.score)
        if best.misses.max() < _GOOD:
            return best
        settings = list(map(tuple, np.clip(best.setting + _MOVES, (-1, -1), (4, 6))))
    best = min(tried.values(), key=lambda fit: fit.score)
    return _solve(design(best.setting), targets, best.setting, rounds=5) if best.misses.max() < 5 else best


class _Search:
    """Centres, and each state's kernel and weights on them, improved step by step."""

    def __init__(self, problem: _Problem) -> None:
        self.problem, box = problem, problem.box
        points = np.unique(np.vstack([*box, box.scatter(64, seed=0)]), axis=0)
        self.centres = points[np.linspace(0, len(points) - 1, _SIZES[0]).astype(int)]
        self.fits: list[_Fit] = []
        self.resample(_SIZES[0])

    def resample(self, size: int) -> None:
        self.count = max(2000 * min(self.centres.shape[1], 4) - 1000, 7 * size)
        self.x, self.bases, self.targets = self.problem.samples(self.count)

    def _design(self, centres: np.ndarray, targets: _Targets, setting: Setting) -> np.ndarray:
        return np.asarray(_design(_kernel(setting, self.problem.box), centres, self.x, self.bases, targets.direction))

    def grow(self, size: int) -> None:
        """Add centres from a pool of random points and of points that the last fit missed."""
        misses = np.max([fit.misses[: self.count + self.count // 10] for fit in self.fits], axis=0)
        order = np.argsort(np.random.default_rng(size).exponential(size=len(misses)) / (misses**2 + 1e-12))
        pool = self.problem.box.scatter(max(size, 400 if self.centres.shape[1] > 1 else 100), seed=size)
        pool[: len(pool) // 3] = self.x[order[: len(pool) // 3]]
        pool[-len(pool) // 5 :] = self.x[self.count : self.count + self.count // 10][-len(pool) // 5 :]
        self.resample(size)
        both = np.vstack([self.centres, pool])
        designs = [self._design(both, *pair) for pair in zip(self.targets, self._settings(), strict=True)]
        self.centres = np.vstack([self.centres, pool[_useful(pool, size - len(self.centres), designs, self.targets)]])

    def _settings(self) -> list[Setting]:
        return [fit.setting for fit in self.fits]

    def fit(self, moves: int) -> float:
        """Fit every state, and return the largest error over the error allowed."""
        starts = [[setting] for setting in self._settings()] or [_FIRST_SETTINGS] * len(self.targets)
        self.fits = [
            _fit_state(partial(self._design, self.centres, targets), targets, settings, moves)
            for targets, settings in zip(self.targets, starts, strict=True)
        ]
        misses = np.max([fit.misses for fit in self.fits], axis=0)
        # Tameness outside the range is worth some points, but not a refusal.
        misses[self.count : len(self.x)] *= len(self.centres) < 100
        return misses.max()

    def isotherm(self) -> Isotherm:
        kernels, original = [_kernel(setting, self.problem.box) for setting in self._settings()], self.problem.isotherm
        # A noise as large as the kernel's variance lets any solver recover the weights to rounding.
        pairs = zip(kernels, self.fits, strict=True)
        targets = np.stack([np.asarray(kernel(self.centres)) @ fit.weights + fit.weights for kernel, fit in pairs], 1)
        return Isotherm(kernels, self.centres, targets, 1.0, original.nbound, labels=original.labels)


def _candidates(problem: _Problem) -> Iterator[Isotherm]:
    """Ever larger isotherms that pass on the fitted points, and last the one at which the search gave up."""
    search, closest = _Search(problem), np.inf
    for stage, size in enumerate(_SIZES):
        if size > 300:
            logging.getLogger("gprjax").info("Distilling onto %d points", size)
        if stage:
            search.grow(size)
        excess = search.fit(moves=2 if size < 50 else 1 if size < 600 else 0)
        closest = min(closest, excess)
        for _ in range(_RETESTS):
            if excess > 1:
                break
            yield search.isotherm()
            search.resample(size)
            excess = search.fit(moves=0)
        # Give up early where even a fourfold gain at each further size would not do.
        if size > 100 and closest > 4.0 ** (len(_SIZES) - 1 - stage):
            break
    yield search.isotherm()


def distil(
    isotherm: AbstractIsotherm,
    upper: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    *,
    tolerance: float = 1e-3,
    slope_tolerance: float = 0.01,
) -> Distilled:
    """A plain MLP-kernel isotherm that matches `isotherm` from `lower` to `upper` (by default, the data's range).

    Points are added until every loading is within `tolerance` of its state's largest, and every initial slope within
    `slope_tolerance` of its value. If that is out of reach, this raises `ConvergenceError`.
    """
    if isotherm.nconditions:
        raise InputError(
            "This isotherm has open conditions. Use isotherm.at(levels) or isotherm.following(name) first."
        )
    checked([tolerance, slope_tolerance], "tolerance and slope_tolerance", "positive")
    box = box_for(isotherm, upper, lower)
    problem = _Problem(isotherm, box, tolerance, slope_tolerance)
    points, error, slope_error = 0, np.inf, np.inf
    for candidate in _candidates(problem):
        points, (error, slope_error) = len(candidate.c), problem.errors(candidate)
        if error <= tolerance and slope_error <= slope_tolerance:
            shape = check_shape(candidate, box.upper, box.lower, 2 * error)
            return Distilled(candidate, error, slope_error, box, shape)
    raise ConvergenceError(
        f"With {points} points, CADET's kernel misses this isotherm by {error:.2g} of the largest loading "
        f"and {slope_error:.2g} of an initial slope; the limits are {tolerance:g} and {slope_tolerance:g}. Narrow the "
        "range, use units in which the components' ranges are alike, or loosen the limits."
    )
