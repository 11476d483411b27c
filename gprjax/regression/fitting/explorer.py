"""Finding the evidence's highest peak with few evaluations, and measuring how sharp it is."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Array

from gprjax.core.compiled import compiled
from gprjax.core.errors import ConvergenceError
from gprjax.inference.descent import Minimum
from gprjax.inference.starts import spread
from gprjax.regression.fitting.batches import Request, Search
from gprjax.regression.fitting.guesses import NOISE_SHARE
from gprjax.regression.fitting.objective import TUNED, Axes, Hyperposterior, Layout

_FEW_ROWS = 40  # up to here the evidence often has several peaks
_EVALUATIONS = 10_000
_STEP = 0.02  # for the Hessian's differences
_FLATTEST = 1 / 9  # curvature, so that no logarithm is doubted by more than 3


class Explorer:
    """Starts, and descents from them, as steps of a `Search`. `local` is `problem` with its rows on one device."""

    def __init__(self, problem: Hyperposterior, local: Hyperposterior, layout: Layout, rows: int) -> None:
        self.problem, self.local, self.layout, self.rows = problem, local, layout, rows
        self.axes, self.inputs = problem.axes, problem.model.X.shape[1]
        self.noise, self.inducing = layout.under("noise_variance"), layout.under("inducing")
        self.periods, self.sparse = layout.under("", "period"), bool(self.inducing.any())
        self.scout, self.tolerance = problem, 1e-7  # nats
        if self.sparse:
            # Inducing points wait until the other values are near, since they are many and slow.
            table = np.array(problem.table)
            Axes(*table).free[self.inducing] = 0
            self.scout = dataclasses.replace(problem, table=table)
            # The bound creeps up for ever as they drift, by amounts that mean nothing beside so many rows.
            self.tolerance = 5e-9 * rows * len(problem.model.centres)

    def first(self) -> Search:
        """Descend from the best of a ladder of lengths, and of the user's own values."""
        noises = (10, 0.1) if self.rows < 200 else (1,)
        starts = [self._start(length, noise) for length in self._ladder(4) for noise in noises]
        points = yield from self._screen(starts + self._given(), 1)
        if self.sparse:
            points = (yield from self.descend(self.scout, points, 30, 1e-3 * self.rows)).point[None]
        found = yield from self.descend(self.problem, points)
        rough = self.layout.under("kernel", "roughness") * self.axes.free
        if rough.any() and (self._noise_share(found) < 1e-4 or not self.axes.free[self.noise].any()):
            # Without noise, a rough part with a huge variance is a peak of its own, often far below the smooth one.
            smooth = self.axes.coordinates(self._start(1, 1e-4) + rough * np.log(1e-7))
            other = yield from self.descend(self.problem, np.where(self.inducing, found.point, smooth)[None])
            found = _better(found, other)
        return found

    def may_be_fooled(self, found: Minimum) -> bool:
        """Whether another peak is likely: with few rows, several lengths or a period, or much taken for noise."""
        lengths = sum(path.endswith(("lengthscale", "period")) for path in self.layout.slices)
        return self.rows <= _FEW_ROWS or lengths > 1 or self._noise_share(found) > 0.3 or not found.converged

    def again(self, found: Minimum, count: int) -> Search:
        """`found`, or a better minimum from `count` scattered starts and from short lengths with little noise."""
        movable = np.flatnonzero(self.axes.positive * self.axes.free * ~self.periods)
        if not len(movable):
            return found
        scattered = np.tile(self.axes.typical, (4 * count, 1))
        scattered[:, movable] += 4 * spread(4 * count + 1, len(movable))[1:] - 2
        points = [(yield from self._screen([*scattered, *self._given()], count))]
        points.append((yield from self._screen([self._start(length, 0.1) for length in self._ladder(6)[2:]], 2)))
        if 1 < len(lengths := np.flatnonzero(self.axes.stretch)) <= 32:  # a wave along one input alone
            factors = np.geomspace(0.3, max(10 / self.rows, 0.01), 2) / np.sqrt(self.inputs)
            entries = np.arange(len(found.point))
            alone = [self._start(np.where(entries == one, factor, 3), 1) for one in lengths for factor in factors]
            points.append((yield from self._screen(alone, 1)))
        scout = yield from self.descend(self.scout, np.concatenate(points), 20, 1e-2)
        allowance = 0.1 * self.rows if self.sparse else 2.0  # what polishing may yet gain
        if found.converged and scout.value > found.value + allowance:
            return found
        return _better(found, (yield from self.descend(self.problem, scout.point[None])))

    def descend(
        self, problem: Hyperposterior, points: np.ndarray, evaluations: int = 0, tolerance: float = 0
    ) -> Search:
        """The lowest end of descents from these points."""
        found = yield Request(problem, points, evaluations or _EVALUATIONS, max(tolerance, self.tolerance))
        return Minimum(*(column[np.argmin(found.value)] for column in found))

    def finish(self, found: Any, uncertain: bool) -> Search:
        """The solved model. Its doubt is Laplace's approximation, with the Hessian from differences of gradients."""
        if not np.isfinite(found.value):
            raise ConvergenceError(
                "The evidence is not finite at any start. Check the kernel, fixed values and priors."
            )
        if not found.converged:
            raise ConvergenceError(
                f"The search for hyperparameters did not converge in {_EVALUATIONS:,} steps. Fix or bound some of "
                "them, try a simpler kernel, or look for outliers."
            )
        doubt, doubted = None, np.flatnonzero((self.axes.free > 0) & ~self.inducing)
        if uncertain and len(doubted):
            steps = 1.0 * (doubted[:, None] == np.arange(len(found.point)))
            nearby = yield Request(self.problem, found.point + _STEP * steps)
            hessian = (nearby.gradient - found.gradient)[:, doubted] / _STEP
            curvature, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
            # The variance at the mode is below its average over the posterior, which also has heavy tails. This
            # factor is what brought 95% bands to 95% on functions drawn from GPs, with 10 to 32 points.
            widening = np.float64(min(3, 1 + (len(doubted) + 4) / self.rows))
            doubt = (vectors / np.sqrt(np.maximum(curvature, _FLATTEST))).T @ steps, widening
        return self.local.model.altered(**_fitted(self.local, found.point, doubt)).solved()

    def _noise_share(self, found: Minimum) -> float:
        """The fitted noise, as a share of the targets' variance."""
        return NOISE_SHARE * np.exp(
            ((self.axes.levels(found.point) - self.axes.typical) * self.axes.free)[self.noise][0]
        )

    def _start(self, length: Any, noise: float, base: np.ndarray | None = None) -> np.ndarray:
        """Typical values or logarithms, with lengths and the noise variance multiplied by these factors."""
        base = self.axes.typical if base is None else base
        return base + self.axes.stretch * np.log(length) + self.noise * np.log(noise)

    def _ladder(self, rungs: int) -> np.ndarray:
        """Factors for lengths, from the data's width down to the spacing of its points."""
        return np.geomspace(2, min(0.3, 4 * self.rows ** (-1 / self.inputs) / np.sqrt(self.inputs)), rungs)

    def _given(self) -> list[np.ndarray]:
        with np.errstate(divide="ignore"):
            levels = np.where(self.axes.positive > 0, np.log(np.abs(self.axes.given)), self.axes.given)
        own = self.layout.under("kernel")
        # Values that were all left at 1 say nothing, and as a start they would make the result depend on the units.
        if np.allclose(levels[own], self.axes.typical[own]) or not (levels[own].any() or self.periods.any()):
            return []
        return [self._start(1, noise, levels) for noise in (1, 0.01)]

    def _screen(self, starts: list[np.ndarray], keep: int) -> Search:
        found = yield Request(self.scout, self.axes.coordinates(np.array(starts)))
        return found.point[np.argsort(found.value, kind="stable")[:keep]]


def _better(found: Minimum, other: Minimum) -> Minimum:
    return other if not found.converged or (other.converged and other.value < found.value - 1e-3) else found


@compiled
def _fitted(problem: Hyperposterior, point: Array, doubt: tuple[Array, Array] | None) -> dict[str, Any]:
    model = problem.model_at(point)
    fields = {name: getattr(model, name) for name in TUNED if hasattr(model, name)}
    return fields | {"doubt": doubt and problem.doubt(point, *doubt)}
