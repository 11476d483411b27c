"""Least squares for a distillation: one state's weights and kernel, and the centres worth adding."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gprjax.binding.distillation.targets import Targets

_GOOD = 0.7  # of the allowed error on the fitted points, which leaves room for fresh ones
_NEAR = 5.0  # of the allowed error: reweighting can close a gap of this size
_LOWEST, _HIGHEST = (-1, -1), (4, 6)  # settings
_MOVES = np.array([(0.5, 0), (-0.5, 0), (0, 1), (0, -1), (0.5, -1), (-0.5, 1), (1, 0), (0, 3)])
_RIDGE = 1e-9  # keeps the weights small enough that rounding, here or in CADET, stays far below the tolerance

KernelSetting = tuple[float, float]  # log10 of the kernel's sharpness and of its bias variance


class WeightFit(NamedTuple):
    setting: KernelSetting
    weights: np.ndarray
    misses: np.ndarray  # each row's error over the error allowed

    @property
    def score(self) -> float:
        """A mean miss that leans towards the largest, and is steadier than that alone."""
        return float(np.mean(self.misses**4) ** 0.25)


def _triangle(design: np.ndarray, targets: Targets, weights: np.ndarray) -> np.ndarray:
    """R of the QR factors of the weighted design, with a ridge below it and the targets as its last column."""
    from scipy.linalg.lapack import get_lapack_funcs  # slow to import, and only exports need it

    size = design.shape[1]
    rows = np.zeros((len(design) + size, size + 1), order="F")
    np.multiply(design, weights[:, None], out=rows[:-size, :size])
    rows[:-size, size] = targets.values * weights
    np.fill_diagonal(rows[-size:], _RIDGE * np.median(targets.weights))
    factorise: Any = get_lapack_funcs("geqrt", (rows,))
    return np.triu(factorise(min(size, 32), rows, overwrite_a=True)[0][: size + 1])


def _solve(design: np.ndarray, targets: Targets, setting: KernelSetting, rounds: int = 1) -> WeightFit:
    """Least squares; further rounds lean on the worst rows, which lowers the largest error (Lawson's method)."""
    from scipy.linalg import solve_triangular

    emphasis, fits = np.ones(len(design)), []
    for _ in range(rounds):
        upper = _triangle(design, targets, targets.weights * emphasis)
        weights = solve_triangular(upper[:-1, :-1], upper[:-1, -1])
        fits.append(WeightFit(setting, weights, np.abs(design @ weights - targets.values) * targets.weights))
        if fits[-1].misses.max() < _GOOD:
            break
        emphasis *= np.maximum(fits[-1].misses / (0.7 * _GOOD), 1)
    return min(fits, key=lambda fit: fit.misses.max())


def useful_centres(pool: np.ndarray, count: int, designs: list[np.ndarray], targets: list[Targets]) -> list[int]:
    """The `count` points of the pool that, added one by one, lower the states' squared errors most.

    Each design has a column per present centre, followed by one per point of the pool. This is forward selection,
    by a Cholesky factorisation that pivots on the gain.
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


def fit_state(
    design: Callable[[KernelSetting], np.ndarray], targets: Targets, settings: list[KernelSetting], moves: int
) -> WeightFit:
    """The best of the kernel's `settings`, after up to `moves` steps downhill from there."""
    tried: dict[KernelSetting, WeightFit] = {}
    for _ in range(moves + 1):
        tried |= {each: _solve(design(each), targets, each) for each in settings if each not in tried}
        best = min(tried.values(), key=lambda fit: fit.score)
        if best.misses.max() < _GOOD:
            return best
        settings = list(map(tuple, np.clip(best.setting + _MOVES, _LOWEST, _HIGHEST)))
    best = min(tried.values(), key=lambda fit: fit.score)
    return _solve(design(best.setting), targets, best.setting, rounds=5) if best.misses.max() < _NEAR else best
