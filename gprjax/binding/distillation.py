"""Any isotherm, approximated by a plain GP with the MLP kernel, which CADET can run.

Any weights on a kernel are a GP's, namely that with the targets `(K + noise I) weights`. So the weights come from a
least-squares fit to many more points than the GP keeps, with the initial slopes among the things fitted.
"""

import itertools
import logging
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
import scipy.linalg
from jaxtyping import Array, ArrayLike

from gprjax.binding.base import AbstractIsotherm
from gprjax.binding.domain import Box, box_for, evaluate
from gprjax.binding.measurements import owners
from gprjax.binding.plain import Isotherm
from gprjax.binding.shape import ShapeReport, check_shape
from gprjax.core.checks import checked
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.core.solved import settle
from gprjax.kernels import MLP

_SIZES = (16, 24, 40, 64, 112, 192, 320, 512, 800, 1200)  # training points of the result
_FRESH = 20_000
_RIDGE = 1e-9  # keeps the weights small enough that rounding, here or in CADET, stays far below the tolerance
_OUTSIDE = 0.01  # weight of points beyond the range, which only keep the curve tame there
_FLAT = 1e-3  # a slope below this share of the mean slope is measured against that share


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
    setting: tuple[float, float]  # log10 of the kernel's sharpness and of its bias variance
    weights: np.ndarray
    misses: np.ndarray  # each row's error over the error allowed

    @property
    def score(self) -> float:
        return float(np.mean(self.misses**4) ** 0.25)


def _kernel(setting: tuple[float, float], box: Box) -> MLP:
    """The kernel that bends at concentrations of about the range over the sharpness."""
    sharpness, bias = 10.0 ** np.array(setting)
    return MLP(1.0, (1 + bias) * (sharpness / box.upper.max()) ** 2, bias)


@jax.jit
def _design(kernel: MLP, centres: Array, x: Array, bases: Array, direction: Array) -> Array:
    """What each weight adds to the loadings at x, and to the slopes at the bases."""
    slopes = jax.jvp(lambda shift: kernel.matrix(bases + shift * direction, centres), (0.0,), (1.0,))[1]
    return jax.numpy.vstack([kernel.matrix(x, centres) - kernel.matrix(0 * x[:1], centres), slopes])


@jax.jit
def _slopes(isotherm: AbstractIsotherm, bases: Array) -> Array:
    """dq_j/dc_i at each base, with i the component of state j."""
    jacobian = jax.jacfwd(lambda shift: isotherm.loading(bases + shift))(0 * bases[0])
    return jacobian[:, np.arange(jacobian.shape[1]), owners(isotherm.nbound)]


def _solve(design: np.ndarray, targets: _Targets, setting: tuple[float, float], rounds: int = 1) -> _Fit:
    """Least squares; further rounds lean on the worst rows, which lowers the largest error (Lawson's method)."""
    size, emphasis, fits = design.shape[1], np.ones(len(design)), []
    ridge = _RIDGE * np.median(targets.weights) * np.eye(size, size + 1)
    for _ in range(rounds):
        rows = np.column_stack([design, targets.values]) * (targets.weights * emphasis)[:, None]
        (upper,) = scipy.linalg.qr(np.vstack([rows, ridge]), mode="r", overwrite_a=True, check_finite=False)
        weights = scipy.linalg.solve_triangular(upper[:size, :size], upper[:size, size])
        fits.append(_Fit(setting, weights, np.abs(design @ weights - targets.values) * targets.weights))
        if not 0.8 < fits[-1].misses.max() < 5:
            break
        emphasis *= np.sqrt(np.maximum(fits[-1].misses / 0.3, 1))
    return min(fits, key=lambda fit: fit.misses.max())


class _Problem:
    """The points, loadings and slopes that a distillation has to match."""

    def __init__(self, isotherm: AbstractIsotherm, box: Box, tolerance: float, slope_tolerance: float) -> None:
        self.isotherm, self.box, self.tolerances = isotherm, box, (tolerance, slope_tolerance)
        self.binds, self.own = np.array(isotherm.nbound) > 0, owners(isotherm.nbound)
        self.fresh = box.scatter(_FRESH, seed=1)
        self.loadings = evaluate(isotherm, self.fresh)
        if not np.all(np.isfinite(self.loadings)):
            raise InputError("The isotherm is not finite everywhere in this range. Narrow the range, or mend it.")
        largest = np.abs(self.loadings).max(axis=0)
        self.largest = np.where(largest > 0, largest, 1)

    def bases(self, count: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points without any binding component, the slopes there, and the sizes that errors are measured against."""
        bases = np.vstack([*self.box, self.box.scatter(count, seed)])[: 1 if self.binds.all() else count] * ~self.binds
        slopes = np.asarray(_slopes(settle(self.isotherm), bases))
        if not np.all(np.isfinite(slopes)):
            raise InputError("The isotherm has no finite slope at c = 0. Write a power c**n as c * (c + small)**(n - 1).")
        return bases, slopes, np.maximum(np.abs(slopes), _FLAT * self.largest / self.box.upper[self.own])

    def samples(self, count: int) -> tuple[np.ndarray, np.ndarray, list[_Targets]]:
        """Points inside the range, then a tenth as many just outside; the bases; and each state's targets."""
        inside, beyond = self.box.scatter(count, seed=2), self.box.scatter(count // 10, seed=3)
        beyond = np.where(self.binds, beyond * np.resize([1.5, 1.5, 1.5, -1e-3], len(beyond))[:, None], beyond)
        x = np.vstack([inside, beyond])
        loadings = evaluate(self.isotherm, x)
        trust = np.where(np.isfinite(loadings), np.where(np.arange(len(x)) < count, 1, _OUTSIDE)[:, None], 0)
        bases, slopes, sizes = self.bases(48, seed=4)
        values = np.vstack([np.nan_to_num(loadings, posinf=0, neginf=0), slopes])
        weights = np.vstack([trust / (self.tolerances[0] * self.largest), 2 / (self.tolerances[1] * sizes)])
        return x, bases, list(map(_Targets, values.T, weights.T, np.eye(len(self.binds))[self.own]))

    def errors(self, candidate: Isotherm) -> tuple[float, float]:
        """The largest errors of loadings and slopes, at points that no fit has seen and then around the worst."""
        x, random, worst = self.fresh, np.random.default_rng(5), 0.0
        for radius in (0.1, 0.02, 0.0):
            misses = np.max(np.abs(evaluate(candidate, x) - evaluate(self.isotherm, x)) / self.largest, axis=1)
            worst = max(worst, misses.max())
            x = x[np.argsort(-misses)[:200]].repeat(_FRESH // 200, axis=0)
            x = np.clip(x * np.exp(radius * random.normal(size=x.shape)), *self.box)
        bases, slopes, sizes = self.bases(256, seed=6)
        slope_error = np.max(np.abs(np.asarray(_slopes(settle(candidate), bases)) - slopes) / sizes)
        return _rounded_up(worst), _rounded_up(slope_error)


def _rounded_up(error: float) -> float:
    """To two digits, with 2% to spare for the points between those that were tried."""
    step = 10.0 ** (np.floor(np.log10(max(error, 1e-12))) - 1)
    return float(f"{np.ceil(max(1.02 * error, 1e-12) / step) * step:.2g}")


def _more_centres(centres: np.ndarray, size: int, x: np.ndarray, need: np.ndarray, box: Box) -> np.ndarray:
    """Add the points of x that are furthest from the centres so far, where distance counts more if `need` is high."""

    def stretched(points: np.ndarray) -> np.ndarray:
        unit = (points - box.lower) / np.where(box.upper > box.lower, box.upper - box.lower, 1)
        return np.hstack([np.sqrt(unit), 0.08 * np.log(unit + 3e-4)])

    places, chosen = stretched(x), list(centres)
    distance = np.min([np.linalg.norm(places - place, axis=1) for place in stretched(centres)], axis=0)
    while len(chosen) < size:
        index = np.argmax(distance * need)
        chosen.append(x[index])
        distance = np.minimum(distance, np.linalg.norm(places - places[index], axis=1))
    return np.array(chosen)


def _fit_state(box: Box, tables: tuple[np.ndarray, ...], targets: _Targets, previous: _Fit | None) -> _Fit:
    """Walk the kernel's two settings downhill: from a coarse grid at first, and later from where they were."""
    tried: dict[tuple[float, float], _Fit] = {}

    def design(setting: tuple[float, float]) -> np.ndarray:
        return np.asarray(_design(_kernel(setting, box), *tables, targets.direction))

    settings = [previous.setting] if previous else list(itertools.product([0.0, 1.0, 2.0], [0.0, 2.0]))
    for _ in range(5 if len(tables[0]) < 300 else 2):
        tried |= {each: _solve(design(each), targets, each) for each in settings if each not in tried}
        best = min(tried.values(), key=lambda fit: fit.score)
        if best.misses.max() < 0.8:
            return best
        moves = np.array([(0.5, 0), (-0.5, 0), (0, 1), (0, -1), (0.5, -1), (-0.5, 1)])[: 6 if len(tables[0]) < 300 else 4]
        settings = list(map(tuple, np.clip(best.setting + moves, (-1, -1), (4, 6))))
    return _solve(design(best.setting), targets, best.setting, rounds=4)  # pyright: ignore[reportPossiblyUnboundVariable]


def _as_isotherm(problem: _Problem, centres: np.ndarray, fits: list[_Fit]) -> Isotherm:
    kernels = [_kernel(fit.setting, problem.box) for fit in fits]
    # A noise as large as the kernel's variance lets any solver recover the weights to rounding.
    targets = [np.asarray(kernel(centres)) @ fit.weights + fit.weights for kernel, fit in zip(kernels, fits, strict=True)]
    return Isotherm(kernels, centres, np.stack(targets, axis=1), 1.0, problem.isotherm.nbound, labels=problem.isotherm.labels)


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
        raise InputError("This isotherm has open conditions. Use isotherm.at(levels) or isotherm.following(name) first.")
    checked([tolerance, slope_tolerance], "tolerance and slope_tolerance", "positive")
    box = box_for(isotherm, upper, lower)
    problem = _Problem(isotherm, box, tolerance, slope_tolerance)
    centres, fits, history = np.array(box), [None] * len(problem.own), []
    for size in _SIZES[len(box.upper) > 1 :]:
        if size > 300:
            logging.getLogger("gprjax").info("Distilling onto %d points", size)
        count = 600 if size < 50 and len(box.upper) == 1 else 2000 if size < 200 else 7 * size
        x, bases, targets = problem.samples(count)
        need = np.ones(count)
        if history:
            misses = np.abs(evaluate(history[-1][1], x[:count]) - evaluate(isotherm, x[:count])) / problem.largest
            need = (misses.max(axis=1) + 0.1 * misses.mean() + 1e-300) ** 0.35
        centres = _more_centres(centres, size, x[:count], need, box)
        fits = [_fit_state(box, (centres, x, bases), *pair) for pair in zip(targets, fits, strict=True)]
        candidate = _as_isotherm(problem, centres, fits)
        error, slope_error = problem.errors(candidate)
        excess = max(error / tolerance, slope_error / slope_tolerance)
        if excess <= 1:
            return Distilled(candidate, error, slope_error, box, check_shape(candidate, box.upper, box.lower, 2 * error))
        history.append((excess, candidate, error, slope_error))
        # Stop early where even a fivefold gain with each further size would not do.
        if size > 100 and min(entry[0] for entry in history) > 5.0 ** sum(later > size for later in _SIZES):
            break
    _, candidate, error, slope_error = min(history, key=lambda entry: entry[0])
    raise ConvergenceError(
        f"CADET's kernels come no closer to this isotherm than {error:.2g} of the largest loading and {slope_error:.2g} "
        f"of an initial slope ({len(candidate.c)} points); the limits are {tolerance:g} and {slope_tolerance:g}. "
        "Narrow the range, use units in which the components' ranges are alike, or loosen the limits."
    )
