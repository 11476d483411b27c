"""An estimation's grids: a rough one for the search, and a fine one that corrects it.

A run on a grid that is accurate enough for the noise can cost fifty times one on a rough grid. But the rough grid's
error hardly changes once the values are near the answer. So the search stays on the rough grid, and adds to each outlet
the difference from a fine run at recent values. This is defect correction (Stetter, Numer. Math. 29, 1978). The
difference is measured again until it no longer changes, and the search then ends where one on the fine grid would.

Derivatives only aim the next step, so they also take longer time steps than the residuals do.
"""

import operator
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from gprjax.column import Galerkin, Process, Solution, Solver
from gprjax.column.accuracy.outlet_error import outlet_error
from gprjax.column.accuracy.quick_solvers import fine_solver, rough_solver, shared_run
from gprjax.column.accuracy.refinement import check_accuracy
from gprjax.column.accuracy.resolutions import SchemeFamily
from gprjax.column.model.solver import count_points
from gprjax.core.errors import ConvergenceError
from gprjax.core.threads import side_by_side
from gprjax.estimation.experiment import Experiment, titles
from gprjax.estimation.simulator import Corrections, Simulated, Simulator
from gprjax.estimation.unknowns import Levels

PerExperiment = Float[np.ndarray, " experiments"]

# All are errors of an outlet as shares of its peak, as in `refine`.
ACCURACIES = (1e-3, 3e-4, 1e-4)  # that a fine grid may be asked for; there are few, since each needs a search
COARSEST, FINEST = ACCURACIES[0], ACCURACIES[-1]
ROUGH = 5e-3
TOO_ROUGH = 1.5e-2  # a rough grid this far off is chosen anew, and a check is void once the outlets move this far
_USUAL_TOLERANCE, _USUAL_STEPS = 1.5e-3, 3000  # a gradient takes a few hundred steps, so a wild trial fails soon

# Shares of the accuracy.
_NEEDS_CORRECTION = 0.5  # a rough grid that is closer than this to the fine one serves as the fine one itself
_OUTDATED = 0.25  # a correction that may have changed by this much is measured again
_DRIFT_MARGIN = 2.0  # on the change of a correction for each change of its outlet, as it was last seen
_MOST_RENEWALS = 6  # corrections that still change after so many come from a grid that is too rough to be corrected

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

    def distances(self, outlets: list[np.ndarray], others: list[np.ndarray]) -> PerExperiment:
        return np.array(list(map(outlet_error, outlets, others, self.scales)))


class _Correction(NamedTuple):
    """The `differences` that lead to the fine `outlets`, for the experiments that have a fine grid of their own.

    `drift` is the most that a difference changes for each change of its outlet, and is zero for the other experiments.
    """

    differences: Corrections
    outlets: list[np.ndarray]
    drift: PerExperiment
    renewals: int = 0


class GridChoice:
    """Each experiment's `rough` and `fine` solver, and the last `check` of the fine ones, if there was one.

    The `working` solvers give the residuals. They have the rough grids, and the tolerance of the fine solvers.
    `accuracy` is the user's demand, or None to follow the noise as far as the `finest`.
    """

    def __init__(
        self, experiments: Sequence[Experiment], simulator: Simulator, accuracy: float | None, finest: float
    ) -> None:
        if accuracy is not None:
            check_accuracy(accuracy)
        self.accuracy = accuracy
        self._finest = np.full(len(experiments), finest)
        self.rough: list[Solver] = []
        self.working: list[Solver] = []
        self.fine: list[Solver] = []
        self.check: GridCheck | None = None
        self._correction: _Correction | None = None
        self._experiments = experiments
        self._simulator = simulator

    @property
    def corrections(self) -> Corrections | None:
        return None if self._correction is None else self._correction.differences

    def simulate(self, levels: Levels) -> Simulated[np.ndarray]:
        """The corrected outputs."""
        return self._simulator.outputs(levels, self.working, self.corrections)

    def start(self, levels: Levels) -> Simulated[np.ndarray]:
        """Choose the first grids, and simulate on them. The processes' own solvers serve if they are cheap and work."""
        solvers = [each.process.solver for each in self._experiments]
        cheap = [solver for solver in solvers if solver is not None and _is_cheap(solver)]
        if len(cheap) == len(solvers):
            simulated = self._start_on(self._simulator.in_common(cheap), levels)
            if _all_ran(simulated):
                return simulated
        simulated = self._start_on(self._rough_solvers(levels), levels)
        if not _all_ran(simulated):
            raise ConvergenceError("The simulation fails at the starting values. Run simulate to see why.")
        return simulated

    def _start_on(self, solvers: list[Solver], levels: Levels) -> Simulated[np.ndarray]:
        """Simulate on these solvers. What the search needs next is compiled meanwhile, by runs that end at once."""
        self.fine = self.working = self.rough = solvers
        invalid = np.full(len(levels), np.nan)
        process = self._simulator.processes(invalid)[0]
        jobs = [
            partial(self._simulator.slopes, invalid, solvers, np.eye(len(levels))),
            partial(self.simulate, levels),
            partial(shared_run, process.replace(solver=usual_solver(process))),
        ]
        return side_by_side(operator.call, jobs)[1]

    def drop_rough(self) -> bool:
        """Take residuals and derivatives from the fine grids from now on. Returns False if that is so already."""
        if self.rough is self.fine:
            return False
        self.fine = self.working = self.rough = self._simulator.in_common(self.fine)
        self._correction = None
        return True

    def is_checked_for(self, simulated: Simulated[np.ndarray]) -> bool:
        """Whether these outlets are still close to those for which the fine grids were chosen."""
        return self.check is not None and self.check.distances(simulated.outlets, self.check.outlets).max() < TOO_ROUGH

    def suffices(self, simulated: Simulated[np.ndarray], bearable: PerExperiment) -> bool:
        """Whether the fine grids serve for these outlets and these `bearable` errors, and the corrections hold."""
        check, correction = self.check, self._correction
        if check is None or not self._fine_grids_serve(simulated, bearable):
            return False
        if correction is None:
            return True
        change = correction.drift * check.distances(simulated.outlets, correction.outlets)
        return bool(np.all(change < _OUTDATED * check.reached))

    def refine(
        self, levels: Levels, present: Simulated[np.ndarray], bearable: PerExperiment | None
    ) -> tuple[Simulated[np.ndarray], GridCheck]:
        """Correct the outputs at `levels`, by fine grids for the `bearable` errors. Without those, a rough check.

        `present` is the simulation at `levels` so far.
        """
        if bearable is None:
            asked = np.full(len(self.rough), max(ROUGH, self.accuracy or 0))
            simulated = self._choose_fine_grids(levels, asked)
            # A front that the usual grid cannot even follow roughly would need a vast one for more than the coarsest.
            usual = [usual_solver(each.process) for each in self._experiments]
            is_sharp = [
                count_points(own.grids) > count_points(of.grids) for own, of in zip(self.fine, usual, strict=True)
            ]
            self._finest = np.where(is_sharp, COARSEST, self._finest)
        else:
            simulated = self._renew(levels, present) if self._fine_grids_serve(present, bearable) else None
            simulated = simulated or self._choose_fine_grids(levels, self._to_ask(bearable))
        assert self.check is not None
        return simulated, self.check

    def _fine_grids_serve(self, simulated: Simulated[np.ndarray], bearable: PerExperiment) -> bool:
        asked_enough = self.check is not None and np.all(self._to_ask(bearable) >= self.check.asked)
        return bool(asked_enough and self.is_checked_for(simulated))

    def _choose_fine_grids(self, levels: Levels, asked: PerExperiment) -> Simulated[np.ndarray]:
        """Search for each experiment's fine grid, and take the corrections from the runs that the searches end with."""
        simulator = self._simulator
        processes = simulator.processes(levels)
        found = side_by_side(lambda i: self._best_within_reach(processes[i], float(asked[i]), i), range(len(asked)))
        solvers, runs, reached = map(list, zip(*found, strict=True))
        outlets = [simulator.own_rows(i, run.outlet) for i, run in enumerate(runs)]
        check = GridCheck(asked, np.array(reached), outlets, [np.asarray(run.scale) for run in runs])

        rough = self.rough
        working, uncorrected = self._at_tolerances(levels, rough, solvers)
        if check.distances(uncorrected, outlets).max() > TOO_ROUGH:
            rough = self._rough_solvers(levels)
            working, uncorrected = self._at_tolerances(levels, rough, solvers)
        errors = check.distances(uncorrected, outlets)
        if not np.isfinite(errors).all():  # on another experiment's grid
            self.fine = self.working = self.rough = solvers
            self.check, self._correction = check, None
            return self.simulate(levels)

        corrected = errors > _NEEDS_CORRECTION * check.reached
        differences = [(fine - own) * needed for fine, own, needed in zip(outlets, uncorrected, corrected, strict=True)]
        self.rough, self.working = rough, working
        self.fine = [solvers[i] if needed else working[i] for i, needed in enumerate(corrected)]
        self.check, self._correction = check, _Correction(differences, outlets, corrected.astype(float))
        return self.simulate(levels)

    def _at_tolerances(
        self, levels: Levels, rough: list[Solver], fine: list[Solver]
    ) -> tuple[list[Solver], list[np.ndarray]]:
        """Solvers with the rough grids and the fine tolerances, and their outlets."""
        solvers = self._simulator.in_common(list(map(with_tolerance_of, fine, rough)))
        return solvers, self._simulator.outputs(levels, solvers).outlets

    def _renew(self, levels: Levels, present: Simulated[np.ndarray]) -> Simulated[np.ndarray] | None:
        """Measure the corrections again, on the same fine grids. None if one of those fails."""
        check, old = self.check, self._correction
        if check is None or old is None:
            return present
        if old.renewals >= _MOST_RENEWALS:
            self.drop_rough()
            simulated = self.simulate(levels)
            return simulated if _all_ran(simulated) else None
        processes = self._simulator.processes(levels)

        def fine_outlet(i: int) -> np.ndarray:
            if not old.drift[i]:
                return present.outlets[i]
            return self._simulator.own_rows(i, shared_run(processes[i].replace(solver=self.fine[i])).outlet)

        outlets = side_by_side(fine_outlet, range(len(processes)))
        changes = check.distances(present.outlets, outlets)
        if not np.isfinite(changes).all():
            return None
        moves = check.distances(present.outlets, old.outlets)
        tiny = np.finfo(float).eps
        drift = np.where(old.drift > 0, np.minimum(_DRIFT_MARGIN * (changes + tiny) / (moves + tiny), 1), 0)
        rows = zip(old.differences, outlets, present.outlets, strict=True)
        self._correction = _Correction([own + fine - now for own, fine, now in rows], outlets, drift, old.renewals + 1)
        return self.simulate(levels)

    def _to_ask(self, bearable: PerExperiment) -> PerExperiment:
        """The user's accuracy, or else the coarsest of the usual ones that is bearable."""
        if self.accuracy is not None:
            return np.full(len(bearable), self.accuracy)
        return np.maximum(np.select([bearable >= each for each in ACCURACIES], ACCURACIES, FINEST), self._finest)

    def _best_within_reach(self, process: Process, asked: float, number: int) -> tuple[Solver, Solution, float]:
        """A solver, its run, and the accuracy that was reached. Only the user's own demand is never eased."""
        easier = [each for each in (COARSEST, ROUGH) if each > asked and self.accuracy is None]
        failure = None
        for accuracy in [asked, *easier]:
            try:
                return *fine_solver(process, accuracy), accuracy
            except ConvergenceError as error:
                failure = error
        raise ConvergenceError(f"{titles(self._experiments)[number]}, at the values reached so far: {failure}")

    def _rough_solvers(self, levels: Levels) -> list[Solver]:
        def one(titled: tuple[str, Process]) -> Solver:
            title, process = titled
            try:
                return rough_solver(process, ROUGH)
            except ConvergenceError as error:
                raise ConvergenceError(f"{title} cannot be simulated. Try other starting values. {error}") from None

        titled = zip(titles(self._experiments), self._simulator.processes(levels), strict=True)
        return self._simulator.in_common(side_by_side(one, titled))


def with_tolerance_of(fine: Solver, rough: Solver) -> Solver:
    """The rough solver with the fine time steps. Their error jumps when they change, so no correction can follow it."""
    return Solver(rough.grids, min(float(rough.tolerance), float(fine.tolerance)), rough.max_steps)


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
