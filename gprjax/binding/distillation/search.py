"""Any isotherm, approximated by a plain GP with the MLP kernel, which CADET can run.

Any weights on a kernel are a GP's, namely that with the targets `(K + noise I) weights`. So the weights come from a
least-squares fit to many more points than the GP keeps, with the initial slopes among the things fitted.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from jaxtyping import Array, ArrayLike

from gprjax.binding.base import AbstractIsotherm
from gprjax.binding.distillation.approximation import Approximation
from gprjax.binding.distillation.targets import Original, Targets
from gprjax.binding.distillation.weights import KernelSetting, WeightFit, fit_state, useful_centres
from gprjax.binding.domain import Box, box_for
from gprjax.binding.plain.isotherm import Isotherm
from gprjax.binding.shape_check import ShapeReport, check_shape
from gprjax.core.checks import checked
from gprjax.core.compiled import compiled
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.kernels import MLP

_SIZES = (12, 24, 48, 80, 128, 200, 320, 500, 800, 1200)  # training points of the result
MOST_POINTS = _SIZES[-1]

_RETESTS = 4  # per size; each adds the points that failed to those fitted
_FIRST_SETTINGS = [(sharpness, bias) for sharpness in (0.0, 1.0, 2.0) for bias in (0.0, 2.0)]
_SAMPLES_PER_CENTRE = 7  # at least, so that least squares cannot thread between them
_TAME_CENTRES = 100  # staying tame outside the range is worth this many centres, but not a refusal
_SLOW_SIZE = 300  # from which a stage takes long enough to report
_BEST_GAIN = 4.0  # by which one more size can be hoped to lower the error


class DistillationError(ConvergenceError):
    """The limits are out of reach. `shortfall` says by how much, for a caller that has a remedy of its own."""

    def __init__(self, shortfall: str) -> None:
        remedy = "Narrow the range, use units in which the components' ranges are alike, or loosen the limits."
        super().__init__(f"{shortfall} {remedy}")
        self.shortfall = shortfall


@dataclass(frozen=True, repr=False)
class Distilled:
    """The result of `distil`. Its isotherm is an `Approximation`, which has no error bars."""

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


def _kernel(setting: KernelSetting, box: Box) -> MLP:
    """The kernel that bends at concentrations of about the range over the sharpness."""
    sharpness, bias = 10.0 ** np.array(setting)
    return MLP(weight_variance=(1 + bias) * (sharpness / box.upper.max()) ** 2, bias_variance=bias)


@compiled
def _design(kernel: MLP, centres: Array, x: Array, bases: Array, direction: Array) -> Array:
    """What each weight adds to the loadings at x, and to the slopes at the bases."""
    slopes = jax.jvp(lambda shift: kernel.matrix(bases + shift * direction[None, :], centres), (0.0,), (1.0,))[1]
    return jax.numpy.vstack([kernel.matrix(x, centres) - kernel.matrix(0 * x[:1], centres), slopes])


class _CentreSearch:
    """Centres, and each state's kernel and weights on them, improved step by step."""

    def __init__(self, original: Original) -> None:
        self.original, box = original, original.box
        points = np.unique(np.vstack([*box, box.scatter(64, seed=0)]), axis=0)
        self.centres = points[np.linspace(0, len(points) - 1, _SIZES[0]).astype(int)]
        self.fits: list[WeightFit] = []
        self.resample(_SIZES[0])

    def resample(self, size: int) -> None:
        """Draw enough points to fit `size` centres to, with more for more inputs."""
        self.count = max(2000 * min(self.centres.shape[1], 4) - 1000, _SAMPLES_PER_CENTRE * size)
        self.x, self.bases, self.targets = self.original.samples(self.count)

    def _design(self, centres: np.ndarray, targets: Targets, setting: KernelSetting) -> np.ndarray:
        return np.asarray(_design(_kernel(setting, self.original.box), centres, self.x, self.bases, targets.direction))

    def grow(self, size: int) -> None:
        """Add centres from a pool of random points and of points that the last fit missed."""
        below_zero = slice(self.count, self.count + self.count // 10)
        misses = np.max([fit.misses[: below_zero.stop] for fit in self.fits], axis=0)
        # A random order in which each point's chance of coming early grows with its squared miss.
        order = np.argsort(np.random.default_rng(size).exponential(size=len(misses)) / (misses**2 + 1e-12))
        pool = self.original.box.scatter(max(size, 400 if self.centres.shape[1] > 1 else 100), seed=size)
        pool[: len(pool) // 3] = self.x[order[: len(pool) // 3]]
        pool[-len(pool) // 5 :] = self.x[below_zero][-len(pool) // 5 :]

        self.resample(size)
        both = np.vstack([self.centres, pool])
        designs = [self._design(both, *pair) for pair in zip(self.targets, self._settings(), strict=True)]
        chosen = useful_centres(pool, size - len(self.centres), designs, self.targets)
        self.centres = np.vstack([self.centres, pool[chosen]])

    def _settings(self) -> list[KernelSetting]:
        return [fit.setting for fit in self.fits]

    def fit(self, moves: int) -> float:
        """Fit every state, and return the largest error over the error allowed."""
        starts = [[setting] for setting in self._settings()] or [_FIRST_SETTINGS] * len(self.targets)
        self.fits = [
            fit_state(partial(self._design, self.centres, targets), targets, settings, moves)
            for targets, settings in zip(self.targets, starts, strict=True)
        ]
        misses = np.max([fit.misses for fit in self.fits], axis=0)
        if len(self.centres) >= _TAME_CENTRES:
            misses[self.count : len(self.x)] = 0  # the points outside the range
        return misses.max()

    def isotherm(self) -> Isotherm:
        """The plain GP whose weights are the fitted ones."""
        kernels = [_kernel(setting, self.original.box) for setting in self._settings()]
        source = self.original.isotherm
        # A noise as large as the kernel's variance lets any solver recover the weights to rounding.
        pairs = zip(kernels, self.fits, strict=True)
        targets = np.stack([np.asarray(kernel(self.centres)) @ fit.weights + fit.weights for kernel, fit in pairs], 1)
        return Approximation(kernels, self.centres, targets, 1.0, source.nbound, labels=source.labels)


def _candidates(original: Original, most_points: int) -> Iterator[Isotherm]:
    """Ever larger isotherms that pass on the fitted points, and last the one at which the search gave up."""
    search, closest = _CentreSearch(original), np.inf
    sizes = [_SIZES[0], *(size for size in _SIZES[1:] if size <= most_points)]
    for stage, size in enumerate(sizes):
        if size > _SLOW_SIZE:
            logging.getLogger("gprjax").info("Distilling onto %d points", size)
        if stage:
            search.grow(size)
        # Trying other kernels costs a factorisation each, which only small sizes can afford.
        excess = search.fit(moves=2 if size < 50 else 1 if size < 600 else 0)
        closest = min(closest, excess)
        for _ in range(_RETESTS):
            if excess > 1:
                break
            yield search.isotherm()
            search.resample(size)
            excess = search.fit(moves=0)
        sizes_left = len(sizes) - 1 - stage
        if size > _TAME_CENTRES and closest > _BEST_GAIN**sizes_left:
            break
    yield search.isotherm()


def distil(
    isotherm: AbstractIsotherm,
    upper: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    *,
    tolerance: float = 1e-3,
    slope_tolerance: float = 0.01,
    most_points: int = MOST_POINTS,
) -> Distilled:
    """A plain MLP-kernel isotherm that matches `isotherm` from `lower` to `upper` (by default, the data's range).

    Points are added until every loading is within `tolerance` of its state's largest, and every initial slope within
    `slope_tolerance` of its value. If `most_points` cannot reach that, this raises `ConvergenceError`.
    """
    if isotherm.nconditions:
        raise InputError(
            "This isotherm has open conditions. Use isotherm.at(levels) or isotherm.following(name) first."
        )
    checked([tolerance, slope_tolerance], "tolerance and slope_tolerance", "positive")
    box = box_for(isotherm, upper, lower)
    original = Original(isotherm, box, tolerance, slope_tolerance)
    points, error, slope_error = 0, np.inf, np.inf
    for candidate in _candidates(original, most_points):
        points, (error, slope_error) = len(candidate.c), original.errors(candidate)
        if error <= tolerance and slope_error <= slope_tolerance:
            shape = check_shape(candidate, box.upper, box.lower, 2 * error)
            return Distilled(candidate, error, slope_error, box, shape)
    raise DistillationError(
        f"With {points} points, CADET's kernel misses this isotherm by {error:.2g} of the largest loading "
        f"and {slope_error:.2g} of an initial slope; the limits are {tolerance:g} and {slope_tolerance:g}."
    )
