"""An estimation's grids: a rough one for derivatives, and a fine one for residuals.

Derivatives cost most and need little accuracy, since they only aim the next step. Residuals decide where the fit ends,
but far from the data they need little accuracy too. So a fit starts with both on the rough grid. Near the answer it
checks that grid against converged runs, and takes its residuals from one whose error is small beside the noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from gprjax.column import Galerkin, Process, Solution, Solver
from gprjax.column.accuracy.outlet_error import outlet_error
from gprjax.column.accuracy.quick_solvers import fine_solver, rough_solver
from gprjax.column.accuracy.refinement import check_accuracy
from gprjax.column.accuracy.resolutions import SchemeFamily
from gprjax.column.model.solver import count_points
from gprjax.core.errors import ConvergenceError
from gprjax.estimation.experiment import Experiment, titles
from gprjax.estimation.simulator import Simulated, Simulator
from gprjax.estimation.unknowns import Levels

PerExperiment = Float[np.ndarray, " experiments"]

# All are errors of an outlet as shares of its peak, as in `refine`.
ACCURACIES = (1e-3, 3e-4, 1e-4)  # that a fine grid may be asked for; there are few, since each new grid is compiled
COARSEST, FINEST = ACCURACIES[0], ACCURACIES[-1]
ROUGH = 5e-3
_TOO_ROUGH = 1.5e-2  # a rough grid this far off is chosen anew, and a check is void once the outlets move this far
_USUAL_TOLERANCE, _USUAL_STEPS = 1.5e-3, 2000  # a gradient takes a few hundred steps, so a wild trial fails soon

# A process's own solver serves as the rough one only if it is about as cheap as one that would be chosen.
_MOST_ROUGH_POINTS = 400
_LEAST_ROUGH_TOLERANCE = 1e-5
_LEAST_ROUGH_DEGREE = 3  # lower degrees may be far from converged on so few points


class GridCheck(NamedTuple):
    """For each experiment, the accuracy that was asked for and reached, and the outlet and its scale at the time."""

    asked: PerExperiment
    reached: PerExperiment
    outlets: list[np.ndarray]
    scales: list[np.ndarray]


class GridChoice:
    """The `rough` and the `fine` solver of each experiment, and the last `check` of the fine ones, if there was one.

    `accuracy` is the user's demand, or None to follow the noise as far as the `finest`.
    """

    def __init__(
        self, experiments: Sequence[Experiment], simulator: Simulator, accuracy: float | None, finest: float
    ) -> None:
        if accuracy is not None:
            check_accuracy(accuracy)
        self.accuracy = accuracy
        self.finest = finest
        self.rough: list[Solver] = []
        self.fine: list[Solver] = []
        self.check: GridCheck | None = None
        self._experiments = experiments
        self._simulator = simulator

    def start(self, levels: Levels) -> Simulated[np.ndarray]:
        """Choose the first grids, and simulate on them. The processes' own solvers serve if they are cheap and work."""
        solvers = [each.process.solver for each in self._experiments]
        cheap = [solver for solver in solvers if solver is not None and _is_cheap(solver)]
        if len(cheap) == len(solvers):
            self.fine = self.rough = self._simulator.in_common(cheap)
            simulated = self._simulator.outputs(levels, self.fine)
            if _all_ran(simulated):
                return simulated
        self.fine = self.rough = self._rough_solvers(levels)
        simulated = self._simulator.outputs(levels, self.fine)
        if not _all_ran(simulated):
            raise ConvergenceError("The simulation fails at the starting values. Run simulate to see why.")
        return simulated

    def drop_rough(self) -> bool:
        """Take derivatives from the fine grids from now on. Returns False if they came from those already."""
        changed = self.rough is not self.fine
        self.rough = self.fine
        return changed

    def is_checked_for(self, simulated: Simulated[np.ndarray]) -> bool:
        """Whether these outlets are still close to those for which the fine grids were chosen."""
        if self.check is None:
            return False
        return max(map(outlet_error, simulated.outlets, self.check.outlets, self.check.scales)) < _TOO_ROUGH

    def suffices(self, simulated: Simulated[np.ndarray], bearable: PerExperiment) -> bool:
        """Whether the last check holds for these outlets, and asked for as much as these `bearable` errors do."""
        if self.check is None or not self.is_checked_for(simulated):
            return False
        return bool(np.all(self._to_ask(bearable) >= self.check.asked))

    def refine(
        self, levels: Levels, present: Simulated[np.ndarray], bearable: PerExperiment
    ) -> tuple[Simulated[np.ndarray], GridCheck]:
        """Choose fine grids for the `bearable` errors by comparing with converged runs, and simulate on them.

        `present` is the simulation at `levels` on the fine grids so far.
        """
        simulator = self._simulator
        asked = self._to_ask(bearable)
        rough = present if self.rough is self.fine else simulator.outputs(levels, self.rough)
        solvers, reached, rough_errors, scales = [], [], [], []
        for number, process in enumerate(simulator.processes(levels)):
            solver, converged, accuracy = self._best_within_reach(process, float(asked[number]), number)
            reference = simulator.own_rows(number, converged.outlet)
            solvers.append(solver)
            reached.append(accuracy)
            rough_errors.append(outlet_error(rough.outlets[number], reference, converged.scale))
            scales.append(np.asarray(converged.scale))

        if np.all(np.less(rough_errors, reached)):
            fine = self.rough
        else:
            fine = simulator.in_common(solvers)
            if max(rough_errors) > _TOO_ROUGH:
                self.rough = self._rough_solvers(levels)
        simulated = simulator.outputs(levels, fine)
        if not _all_ran(simulated):  # on another experiment's grid
            fine = solvers
            simulated = simulator.outputs(levels, fine)
        self.fine = fine
        self.check = GridCheck(asked, np.array(reached), simulated.outlets, scales)
        return simulated, self.check

    def _to_ask(self, bearable: PerExperiment) -> PerExperiment:
        """The user's accuracy, or else the coarsest of the usual ones that is bearable."""
        if self.accuracy is not None:
            return np.full(len(bearable), self.accuracy)
        return np.maximum(np.select([bearable >= each for each in ACCURACIES], ACCURACIES, FINEST), self.finest)

    def _best_within_reach(self, process: Process, asked: float, number: int) -> tuple[Solver, Solution, float]:
        """A solver, a converged run, and the accuracy that was reached. Only the user's own demand is never eased."""
        easier = [each for each in (COARSEST, ROUGH) if each > asked and self.accuracy is None]
        failure = None
        for accuracy in [asked, *easier]:
            try:
                return *fine_solver(process, accuracy), accuracy
            except ConvergenceError as error:
                failure = error
        raise ConvergenceError(f"{titles(self._experiments)[number]}, at the values reached so far: {failure}")

    def _rough_solvers(self, levels: Levels) -> list[Solver]:
        solvers = []
        for title, process in zip(titles(self._experiments), self._simulator.processes(levels), strict=True):
            try:
                solvers.append(rough_solver(process, ROUGH))
            except ConvergenceError as error:
                raise ConvergenceError(f"{title} cannot be simulated. Try other starting values. {error}") from None
        return self._simulator.in_common(solvers)


def usual_solver(process: Process) -> Solver:
    """A solver to start with, unchecked, where a search would mostly resolve fronts that the first steps will move."""
    family = SchemeFamily(process, ROUGH)
    return Solver(family.grids(family.first), _USUAL_TOLERANCE, _USUAL_STEPS)


def _is_cheap(solver: Solver) -> bool:
    """Whether a process's own solver is worth starting with, as one from `refine` usually is."""
    grids = [grid for grid in solver.grids if grid is not None]
    polynomial = all(isinstance(grid.axial, Galerkin) and grid.axial.degree >= _LEAST_ROUGH_DEGREE for grid in grids)
    small = count_points(grids) <= _MOST_ROUGH_POINTS
    return polynomial and small and _LEAST_ROUGH_TOLERANCE <= float(solver.tolerance) <= ROUGH


def _all_ran(simulated: Simulated[np.ndarray]) -> bool:
    return all(np.isfinite(outlet).all() for outlet in simulated.outlets)
