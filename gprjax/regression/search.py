"""The search for one output's hyperparameters: screen starts, descend, measure the doubt, and look again if need be."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.core.solved import settle
from gprjax.kernels import Kernel
from gprjax.regression import guesses, sparse
from gprjax.regression.descents import Request, Search
from gprjax.regression.exact import GP
from gprjax.regression.guesses import Guess, Spread
from gprjax.regression.means import ConstantMean, LinearMean
from gprjax.regression.optimise import Minimum, spread
from gprjax.regression.posterior import Posterior
from gprjax.regression.problem import TUNED, Axes, Layout, Problem, Wishes, pose
from gprjax.regression.sparse import SparseGP

SCOUTED_ROWS = 20_000  # a sparse fit of more rows searches on this many, and then polishes on all
_FEW_ROWS = 40  # up to here the evidence often has several peaks
_EVALUATIONS = 5000
_STEP = 0.02  # for the Hessian's differences
_FLATTEST = 1 / 9  # curvature, so no logarithm is doubted by more than 3
TUNE=dict(z=3.0,tol=1e-10,w=3.0,ex=1e-7)

class Plan(NamedTuple):
    """The options of `fit` that hold for every output."""

    kernel: Any
    mean: Any
    inducing: int | np.ndarray | None
    wishes: Wishes
    uncertain: bool
    starts: int | None
    devices: Sequence[Any] | None


def search(plan: Plan, X: np.ndarray, y: np.ndarray, noise: np.ndarray | None) -> Search:
    """Fit one output, with NaN where y is missing. `noise` is its known variance, one or one per row."""
    rows = measured = np.flatnonzero(~np.isnan(y))
    if plan.inducing is not None and len(rows) > SCOUTED_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, SCOUTED_ROWS, replace=False))
    posed, layout = _pose(plan, X, y, noise, rows)
    scouted = slice(None) if rows is measured else rows
    data = X[scouted], y[scouted], noise[scouted] if noise is not None and noise.ndim else noise
    explorer = _Explorer(_with_data(posed, *data, plan.devices), layout, len(rows), X.shape[1])
    uncertain = plan.uncertain and rows is measured  # so many rows leave no doubt that would show

    found = yield from explorer.first()
    if thorough := plan.starts is not None or explorer.may_be_fooled(found):
        found = yield from explorer.again(found, plan.starts or 4)
    model = yield from explorer.finish(found, uncertain)
    if not thorough:
        residuals = np.asarray(_residuals(settle(model)))[: len(data[1])][~np.isnan(data[1])]
        if guesses.has_pattern(X[rows], residuals) and (other := (yield from explorer.again(found, 4))) is not found:
            found, model = other, (yield from explorer.finish(other, uncertain))
    if rows is measured:
        return model
    logging.getLogger("gprjax").info("Searched on %d rows; now polishing on all %d", len(rows), len(measured))
    explorer = _Explorer(_with_data(posed, X, y, noise, plan.devices), layout, len(measured), X.shape[1])
    found = yield from explorer.descend(explorer.problem, found.point[None])
    return (yield from explorer.finish(found, False))


def _pose(plan: Plan, X: np.ndarray, y: np.ndarray, noise: np.ndarray | None, rows: np.ndarray) -> tuple[Problem, Layout]:
    """The problem, with its scales taken from these rows, and as yet without data."""
    X, y = X[rows], y[rows]
    inputs, target = Spread.of(X), Spread.of(y)
    mean = guesses.choose_mean(plan.mean, X, y, inputs, target)
    centred = plan.mean is None or isinstance(plan.mean, str) and plan.mean != "zero"
    kernel = guesses.choose_kernel(plan.kernel, inputs, target, centred)
    left = y - (target.centre if centred else 0 if mean is None else np.asarray(mean(X)))  # pyright: ignore[reportArgumentType]
    if not np.all(np.isfinite(left)):
        raise InputError("The mean function is not finite at every row of X. Correct it, or its starting values.")
    variance = float(np.mean(left**2)) if not centred and np.any(left) else float(target.scale) ** 2
    hints = guesses.kernel_guesses(kernel, X, left, variance)
    hints["noise_variance"] = Guess(guesses.PRI['n'] * variance, log_std=guesses.PRI['ns'])
    if isinstance(mean, ConstantMean | LinearMean):
        hints["mean.value"] = Guess(mean.value, unit=np.sqrt(variance))
    if isinstance(mean, LinearMean):
        scale = inputs.scale if mean.slope.size > 1 else np.linalg.norm(inputs.scale)
        hints["mean.slope"] = Guess(mean.slope, unit=np.sqrt(variance) / scale)

    fields = {"kernel": kernel, "X": X[:1], "y": y[:1], "measured": np.ones(1), "mean": mean}
    fields["noise_variance"] = np.asarray(hints["noise_variance"].value if noise is None else 0.0)
    if plan.inducing is not None:
        points = plan.inducing if isinstance(plan.inducing, np.ndarray) else sparse.scatter(X, plan.inducing, inputs.scale)
        fields["inducing"], hints["inducing"] = points, Guess(points, unit=TUNE['z']*inputs.scale)
    held = ["noise_variance"] * (noise is not None) + ["mean"] * (plan.mean is None or not callable(plan.mean) and not isinstance(plan.mean, str))
    model = (GP if plan.inducing is None else SparseGP).unsolved(**fields)
    problem, layout = pose(model, np.zeros(()), hints, plan.wishes, held, weak_priors=plan.kernel is None)
    if not isinstance(plan.kernel, Kernel):  # only a kernel that the user built has values of its own
        axes = problem.axes
        axes.given[layout.under("kernel")] = np.exp(axes.typical[layout.under("kernel")])
    return problem, layout


def _with_data(problem: Problem, X: np.ndarray, y: np.ndarray, noise: np.ndarray | None, devices: Any) -> Problem:
    """The problem on these rows, padded to a size that other tables share."""
    shards = len(devices) if devices else 1
    size = -(-padded_size(len(X)) // shards) * shards
    tables = [pad_rows(X, size), pad_rows(np.nan_to_num(y), size, 0), pad_rows(1.0 - np.isnan(y), size, 0)]
    known = np.zeros(()) if noise is None else noise
    if known.ndim:
        tables.append(pad_rows(known, size))
    X, y, measured, *rest = place_rows(tables, devices) if shards > 1 else jax.device_put(tables)
    model = problem.model.altered(X=X, y=y, measured=measured)
    return dataclasses.replace(problem, model=model, known_noise=rest[0] if rest else known, shards=shards)


class _Explorer:
    """Starting points, as values or logarithms, and the descents from them."""

    def __init__(self, problem: Problem, layout: Layout, rows: int, inputs: int) -> None:
        self.problem, self.layout, self.rows, self.inputs = problem, layout, rows, inputs
        self.axes, self.noise, self.inducing = problem.axes, layout.under("noise_variance"), layout.under("inducing")
        self.periods = layout.under("", "period")
        self.sparse = bool(self.inducing.any())
        # Inducing points wait until the other values are near, since they are many and slow.
        table = np.array(problem.table)
        Axes(*table).free[self.inducing] = 0
        self.scout = dataclasses.replace(problem, table=table) if self.sparse else problem
        # In nats. A bound creeps up for ever as its points drift, by amounts that mean nothing beside so many rows.
        self.tolerance = rows * min(1e-5, TUNE['tol'] * rows) if self.sparse else TUNE['ex']

    def start(self, length: Any, noise: float, base: np.ndarray | None = None) -> np.ndarray:
        """Typical values, with lengths and the noise variance multiplied by these factors."""
        base = self.axes.typical if base is None else base
        return base + self.axes.stretch * np.log(length) + self.noise * np.log(noise)

    def ladder(self, rungs: int) -> np.ndarray:
        """Factors for lengths, from the data's width down to the spacing of its points."""
        return np.geomspace(2, min(0.3, 4 * self.rows ** (-1 / self.inputs) / np.sqrt(self.inputs)), rungs)

    def given(self) -> list[np.ndarray]:
        with np.errstate(divide="ignore"):
            levels = np.where(self.axes.positive > 0, np.log(np.abs(self.axes.given)), self.axes.given)
        kernel = self.layout.under("kernel")
        # Values left at 1 say nothing, and as a start they would make the result depend on the units.
        if np.allclose(levels[kernel], self.axes.typical[kernel]) or not np.any(levels[kernel]) and not self.periods.any():
            return []
        return [self.start(1, noise, levels) for noise in (1, 0.01)]

    def screen(self, starts: list[np.ndarray], keep: int) -> Search:
        found = yield Request(self.scout, self.axes.coordinates(np.array(starts)))
        return found.point[np.argsort(found.value, kind="stable")[:keep]]

    def descend(self, problem: Problem, points: np.ndarray, evaluations: int = _EVALUATIONS, tolerance: float = 0) -> Search:
        found = yield Request(problem, points, evaluations, max(tolerance, self.tolerance))
        return Minimum(*(column[np.argmin(found.value)] for column in found))

    def polish(self, points: np.ndarray) -> Search:
        if self.sparse:
            points = (yield from self.descend(self.scout, points, 30, 1e-3 * self.rows)).point[None]
        return (yield from self.descend(self.problem, points))

    def first(self) -> Search:
        starts = [self.start(length, noise) for length in self.ladder(4) for noise in ((10, 0.1) if self.rows < 200 else (1,))]
        return (yield from self.polish((yield from self.screen(starts + self.given(), 1))))

    def may_be_fooled(self, found: Minimum) -> bool:
        """Whether another peak is likely: with few rows, several lengths or a period, or much taken for noise."""
        lengths = sum(path.endswith(("lengthscale", "period")) for path in self.layout.slices)
        excess = ((self.axes.levels(found.point) - self.axes.typical) * self.axes.free)[self.noise]
        return self.rows <= _FEW_ROWS or lengths > 1 or bool(excess[0] > np.log(0.3/guesses.PRI['n'])) or not found.converged

    def again(self, found: Minimum, count: int) -> Search:
        """`found`, or a better minimum from `count` scattered starts and from short lengths with little noise."""
        movable = self.axes.positive * self.axes.free * ~self.periods
        offsets = np.zeros((4 * count, len(movable)))
        offsets[:, movable > 0] = 4 * spread(4 * count + 1, max(1, int(movable.sum())))[1:, : int(movable.sum())] - 2
        points = [(yield from self.screen([*(self.axes.typical + offsets), *self.given()], count))] if count > 1 else []
        short = [self.start(length, 0.1) for length in self.ladder(6)[2:]]
        points.append((yield from self.screen(short, 2)))
        if self.inputs > 1:  # a wave along one input alone
            alone = np.eye(len(movable), dtype=bool)[self.axes.stretch != 0]
            lengths = np.geomspace(0.3, max(10 / self.rows, 0.01), 2) / np.sqrt(self.inputs)
            if len(alone) > 1:
                points.append((yield from self.screen([self.start(np.where(one, length, 3), 1) for one in alone for length in lengths], 1)))
        scout = yield from self.descend(self.scout, np.concatenate(points), 20, 1e-2)
        allowance = 0.1 * self.rows if self.sparse else 2.0  # what polishing may yet gain
        if scout.value > found.value + allowance:
            return found
        other = yield from self.descend(self.problem, scout.point[None])
        return other if other.value < found.value - 1e-3 or not found.converged else found

    def finish(self, found: Minimum, uncertain: bool) -> Search:
        """The solved model. Its doubt is Laplace's approximation, with the Hessian from differences of gradients."""
        if not found.converged:
            raise ConvergenceError(
                f"The search for hyperparameters did not converge in {_EVALUATIONS} steps. Fix or bound some of them, "
                "try a simpler kernel, or look for outliers."
                if np.isfinite(found.value)
                else "The evidence is not finite at any start. Check the kernel, the mean, and fixed values and priors."
            )
        doubt = None
        doubted = np.flatnonzero((self.axes.free > 0) & ~self.inducing)
        if uncertain and len(doubted):
            steps = np.eye(len(found.point))[doubted] if not self.sparse else 1.0*(doubted[:, None] == np.arange(len(found.point)))
            nearby = yield Request(self.scout, found.point + _STEP * steps)
            hessian = np.nan_to_num((nearby.gradient - found.gradient)[:, doubted]) / _STEP
            curvature, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
            directions = (vectors / np.sqrt(np.maximum(curvature, _FLATTEST))).T @ steps
            doubt = directions, np.float64(1 + TUNE['w'] / self.rows)
        fields = _fitted(self.problem, found.point, doubt)
        return gathered(self.problem.model.altered(**fields)).solved()


@jax.jit
def _fitted(problem: Problem, point: Array, doubt: tuple[Array, Array] | None) -> dict[str, Any]:
    model = problem.model_at(point)
    fields = {name: getattr(model, name) for name in TUNED if hasattr(model, name)}
    return fields | {"doubt": doubt and problem.doubt(point, *doubt)}


@jax.jit
def _residuals(model: Posterior) -> Array:
    return model.solution.weights * model.noise_variance if isinstance(model, GP) else model.y - model.mean_at(model.X)

def gathered(m): return m
