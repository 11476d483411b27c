"""The state of a fit, and the trust-region Gauss-Newton steps that improve it.

Derivatives cost most and need little accuracy, so they come from a rough grid. Residuals come from the same grid at
first, and near the end from one that is fine enough for the noise in the data.
"""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gprjax.column import Process, Solver
from gprjax.column.accuracy.outlet_error import outlet_error
from gprjax.column.accuracy.quick_solvers import fine_solver, rough_solver
from gprjax.column.accuracy.refinement import check_accuracy
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.estimation.experiment import Experiment, titles
from gprjax.estimation.grids import ROUGH, TOO_ROUGH, is_small
from gprjax.estimation.noise import NoiseModel
from gprjax.estimation.observations import Observations
from gprjax.estimation.simulator import Simulated, Simulator
from gprjax.estimation.steps import bounded_step
from gprjax.estimation.unknowns import Unknowns

_log = logging.getLogger("gprjax")

FINEST, COARSEST = 1e-4, 1e-3
_RADIUS = 2.0
_NEGLIGIBLE = 0.05  # nats


class Progress(NamedTuple):
    """What a callback gets after each step. `error` is the RMS residual over each signal's height."""

    iteration: int
    stage: str
    error: float
    values: dict[str, float]


class OutOfIterations(Exception):
    pass


class Trial(NamedTuple):
    """Replaced whole, so that an interruption always finds a consistent one."""

    u: np.ndarray
    model: np.ndarray
    outputs: Simulated


class FitState:
    """`point` is the best so far. Only the unknowns in `moving` change in `descend`."""

    def __init__(
        self,
        experiments: Sequence[Experiment],
        unknowns: Unknowns,
        accuracy: float | None,
        max_iterations: int,
        callback: Callable[[Progress], Any] | None,
        tangents: int | None = None,
    ) -> None:
        check_accuracy(COARSEST if accuracy is None else accuracy)
        if not (isinstance(max_iterations, int) and max_iterations > 0):
            raise InputError(f"max_iterations must be a whole number above zero, not {max_iterations!r}.")
        self.experiments, self.unknowns, self.accuracy = experiments, unknowns, accuracy
        self.max_iterations, self.callback, self.iterations = max_iterations, callback, 0
        self.observations, self.runs = Observations(experiments), Simulator(experiments, unknowns, tangents)
        self.moving = np.ones(len(unknowns), bool)
        self.dependence = np.ones(len(self.observations.signals))  # values per independent one
        self.grid_error, self._checked, self._asked, self._slopes = np.nan, None, np.inf, None
        # No interval may be narrower than the solver's own error, which does not average out.
        signals = self.observations.signals
        heights = self.observations.means(self.observations.peaks / self.observations.unit)
        solver = self.observations.counts * (0.25 * (accuracy or FINEST) * heights) ** 2
        self.floors = np.maximum(solver, [signal.std_given for signal in signals])
        _log.info("Choosing grids and compiling, for %d measured values", len(self.observations))
        own: Any = [each.process.solver for each in experiments]
        if suited := all(map(is_small, own)):
            self.fine = self.rough = self.runs.in_common(own)
            self.point = self.visit(unknowns.start)
        if not (suited and np.isfinite(self.point.model).all()):
            self.fine = self.rough = self._rough_solvers(unknowns.start)
            self.point = self.visit(unknowns.start)
        if not np.isfinite(self.point.model).all():
            raise ConvergenceError("The simulation fails at the starting values. Run simulate to see why.")

    def visit(self, u: np.ndarray) -> Trial:
        outputs = self.runs.outputs(u, self.fine)
        return Trial(u, self.observations.flatten(outputs.signals), outputs)

    @property
    def residuals(self) -> np.ndarray:
        return self.observations.values - self.point.model

    def jacobian(self, basis: np.ndarray | None = None) -> np.ndarray:
        """The model's derivatives along `basis`; by default for each moving unknown."""
        basis = np.eye(len(self.moving))[:, self.moving] if basis is None else basis
        key = self.point.u.tobytes(), basis.tobytes(), self.rough
        if self._slopes is None or self._slopes[0] != key[:2] or self._slopes[1] is not self.rough:
            matrix = self.observations.flatten(self.runs.slopes(self.point.u, self.rough, basis))
            if not np.isfinite(matrix).all():
                if self.rough is self.fine:
                    raise ConvergenceError(
                        "The outlet has no finite derivatives here. Try other starts, or set bounds."
                    )
                self.rough = self.fine
                return self.jacobian(basis)
            self._slopes = key[:2], self.rough, matrix
        return self._slopes[2]

    @property
    def variances(self) -> np.ndarray:
        """Of each signal's residuals now, in the observations' units."""
        return np.maximum(self.observations.means((self.residuals / self.observations.unit) ** 2), self.floors)

    def weights(self, variances: np.ndarray | None = None) -> np.ndarray:
        """By default each signal counts by the size of its residuals now, and by how many are independent."""
        variances = self.variances * self.dependence if variances is None else variances
        return 1 / (self.observations.unit * self.observations.spread(np.sqrt(variances)))

    def learn_noise(self, jacobian: np.ndarray, precision: np.ndarray, weights: np.ndarray) -> NoiseModel:
        """The noise left beside these directions, each of which has a prior with this precision."""
        weighted = weights[:, None] * jacobian
        curvatures, turn = np.linalg.eigh((weighted.T @ weighted) / np.sqrt(np.outer(precision, precision)))
        fitted = weighted @ (turn / np.sqrt(np.outer(precision, 1 + np.maximum(curvatures, 0))))
        return NoiseModel.of(self.observations, self.residuals, fitted, self.floors)

    def advance(self, point: Trial, stage: str) -> None:
        self.point, self.iterations = point, self.iterations + 1
        error = float(np.sqrt(np.mean((self.residuals / self.observations.peaks) ** 2)))
        _log.info("Step %d (%s): residual %.4g of the signal's height", self.iterations, stage, error)
        if self.callback:
            names = (item.name for item in self.unknowns.items)
            self.callback(
                Progress(
                    self.iterations,
                    stage,
                    error,
                    dict(zip(names, self.unknowns.natural(point.u).tolist(), strict=True)),
                )
            )
        if self.iterations >= self.max_iterations:
            raise OutOfIterations

    def descend(self, stage: str, tolerance: float, integrated: bool = False, most_steps: int | None = None) -> float:
        """Step until less than `tolerance` (nats) is to be gained. Returns what the last slope still promised."""
        unknowns, observations, moving = self.unknowns, self.observations, self.moving
        precision, radius, promised, small = unknowns.prior_precision, _RADIUS / 2, np.inf, 0
        for _ in range(most_steps or self.max_iterations):
            weights = self.weights()
            size = np.sqrt(np.mean(observations.integrated(self.residuals) ** 2)) + 1e-3 if integrated else 1

            def weigh(rows: np.ndarray, weights: np.ndarray = weights, size: float = size) -> np.ndarray:
                return observations.integrated(rows) / size if integrated else (rows.T * weights).T

            def cost(point: Trial, weigh: Callable = weigh) -> float:
                return (
                    np.sum(weigh(observations.values - point.model) ** 2)
                    + precision @ (point.u - unknowns.prior_mean) ** 2
                ) / 2

            u, slopes, now = self.point.u, weigh(self.jacobian()), cost(self.point)
            curvature = slopes.T @ slopes + np.diag(precision[moving])
            gradient = slopes.T @ weigh(self.residuals) - (precision * (u - unknowns.prior_mean))[moving]
            problem = curvature, gradient, (unknowns.lower - u)[moving], (unknowns.upper - u)[moving]
            promised = bounded_step(*problem, _RADIUS)[1]
            while True:
                move, expected = bounded_step(*problem, radius)
                if promised < tolerance or expected < tolerance / 10:
                    return promised
                trial = u.copy()
                trial[moving] += move
                point = self.visit(np.clip(trial, unknowns.lower, unknowns.upper))
                gained, length = now - cost(point), float(np.linalg.norm(move))
                if gained > 0.6 * expected:
                    radius = min(max(radius, 2 * length), _RADIUS)
                elif not gained > 0.25 * expected:
                    radius = length / (2 if gained > 0 else 4)
                if gained > 0:
                    break
                if promised < _NEGLIGIBLE / self.dependence.max():  # as little as rough derivatives can resolve
                    return promised
            self.advance(point, stage)
            small = small + 1 if gained < tolerance else 0
            if small == 2:
                break
        return promised

    def approach(self) -> None:
        """From a guess to the neighbourhood of the answer, through integrals of the signals, and a scan if need be."""
        loose = 0.005 * len(self.observations)
        for attempt in range(3):
            before = self.point
            if attempt:
                self.point = self._scan(attempt)
            if attempt or self.unexplained > 0.1:
                self.descend("locating the peaks", 5 * loose, integrated=True, most_steps=10)
            self.descend("rough grid", loose, most_steps=20)
            if attempt and self._squares(before) < self._squares(self.point):
                self.point = before
            if self.unexplained < 0.2:
                break

    @property
    def unexplained(self) -> float:
        return float(np.mean(self.observations.unexplained(self.point.model)))

    def _squares(self, point: Trial) -> float:
        return float(np.sum(((self.observations.values - point.model) / self.observations.peaks) ** 2))

    def _scan(self, attempt: int) -> Trial:
        """The best of a cloud of points around the start. A peak outside the measured times leaves no gradient."""
        _log.info("The model is still far from the data; scanning around the starting values")
        random, unknowns, count = np.random.default_rng(attempt), self.unknowns, int(self.moving.sum())
        reach = np.where(unknowns.kind == "real", 0.3, 1.0) * attempt
        reach = np.where(unknowns.prior_precision > 0, 1 / np.sqrt(unknowns.prior_precision + 0.25), reach)
        best, least = self.point, np.inf
        for _ in range(min(32 * count, 96)):
            move = random.normal(size=len(reach)) * (random.random(len(reach)) < 0.6) * random.choice([0.5, 1, 2.5])
            point = self.visit(np.clip(unknowns.start + self.moving * reach * move, unknowns.lower, unknowns.upper))
            if (misfit := np.sum(self.observations.integrated(self.observations.values - point.model) ** 2)) < least:
                best, least = point, misfit
        return best

    @property
    def grid_is_checked(self) -> bool:
        """Whether the outlets are still close to those for which the grid was chosen."""
        if self._checked is None:
            return False
        return max(map(outlet_error, self.point.outputs.outlets, *self._checked)) < TOO_ROUGH

    def _accuracies(self) -> np.ndarray:
        """For each experiment, an error that is small even if the residuals are white. Few levels mean few compiles."""
        observations, wanted = self.observations, np.full(len(self.experiments), COARSEST)
        averaged = np.sqrt(self.variances / observations.counts)
        bearable = 0.5 * averaged * observations.means(observations.unit / observations.peaks)
        levels = np.select([bearable >= COARSEST, bearable >= 3e-4], [COARSEST, 3e-4], FINEST)
        np.minimum.at(wanted, [signal.experiment for signal in observations.signals], levels)
        return np.full_like(wanted, self.accuracy) if self.accuracy else wanted

    @property
    def grid_suffices(self) -> bool:
        return self.grid_is_checked and bool(np.all(self._accuracies() >= self._asked))

    def check_grid(self) -> None:
        """Choose a grid whose error is small beside the noise, by comparing with converged runs."""
        point, wanted = self.point, self._accuracies()
        solvers, errors, rough_errors, scales = [], [], [], []
        rough = point.outputs if self.rough is self.fine else self.runs.outputs(point.u, self.rough)
        for number, experiment in enumerate(self.unknowns.rebuild(self.runs.padded, point.u)):
            solver, solution, reached = self._converged(experiment.process, float(wanted[number]), number)
            reference = self.runs.measured_rows(number, solution.outlet)
            rough_errors.append(outlet_error(rough.outlets[number], reference, solution.scale))
            scales.append(solution.scale)
            solvers.append(solver)
            errors.append(reached)
        if all(map(float.__lt__, rough_errors, errors)):
            self.fine = self.rough
        else:
            self.fine = self.runs.in_common(solvers)
            if max(rough_errors) > TOO_ROUGH:
                self.rough = self._rough_solvers(point.u)
        moved = self.visit(point.u)
        if not np.isfinite(moved.model).all():
            self.fine = solvers
            moved = self.visit(point.u)
        self.point, self.grid_error, self._asked = moved, max(errors), wanted
        self._checked = moved.outputs.outlets, scales

    def _converged(self, process: Process, wanted: float, number: int) -> tuple[Solver, Any, float]:
        failure = None
        for accuracy in [wanted] if self.accuracy else dict.fromkeys([wanted, COARSEST, ROUGH]):
            try:
                return *fine_solver(process, accuracy), float(accuracy)
            except ConvergenceError as error:
                failure = error
        raise ConvergenceError(f"{titles(self.experiments)[number]}, at the values reached so far: {failure}")

    def _rough_solvers(self, u: np.ndarray) -> list[Solver]:
        solvers = []
        for title, experiment in zip(titles(self.experiments), self.unknowns.rebuild(self.runs.padded, u), strict=True):
            try:
                solvers.append(rough_solver(experiment.process, ROUGH))
            except ConvergenceError as error:
                raise ConvergenceError(f"{title} cannot be simulated. Try other starting values. {error}") from None
        return self.runs.in_common(solvers)
