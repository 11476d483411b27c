"""An estimation's grids: rough for derivatives and fine for residuals. A full search costs more than most fits."""

import time
from contextlib import suppress

import numpy as np

from gprjax.column import Galerkin, Process, Solution, Solver, refine
from gprjax.column.ladder import families
from gprjax.column.refinement import TIME_LIMIT, converged
from gprjax.column.search import Search, outlet_error
from gprjax.estimation.experiment import Experiment

ROUGH, TOO_ROUGH = 5e-3, 1.5e-2


def _usual(process: Process, accuracy: float) -> tuple[Search, np.ndarray, np.ndarray]:
    """A search among polynomial grids, the levels at which it would start, and its strides."""
    search = Search(families(process, accuracy)[0], process.times, time.monotonic() + TIME_LIMIT)
    usual, strides = np.array([(ladder.first, ladder.stride) for ladder in search.ladders]).T
    return search, usual, strides


def _run(search: Search, levels: np.ndarray) -> tuple[Solver, Solution]:
    inside = tuple(np.clip(levels, 0, [len(ladder.rungs) - 1 for ladder in search.ladders]).tolist())
    return search.solver(inside), search.run(inside)


def rough_solver(process: Process) -> Solver:
    """A cheap solver within `ROUGH`. Where half the usual grid will do, three runs show it, and no search is needed."""
    search, usual, strides = _usual(process, ROUGH)
    along, in_time = np.eye(len(usual), dtype=int)[[0, -1]]
    solver = None
    with suppress(TimeoutError):
        reference = _run(search, usual - strides * in_time)[1]
        for levels in (usual - strides, usual - strides - 2 * along):
            coarser, solution = _run(search, levels)
            if not outlet_error(solution, reference) < 0.75 * ROUGH:
                break
            solver = coarser
    return solver or refine(process, ROUGH).solver  # pyright: ignore[reportReturnType]


def fine_solver(process: Process, accuracy: float) -> tuple[Solver, Solution]:
    """A solver within `accuracy`, and a converged run. The usual grid passes if one finer in every way agrees."""
    search, usual, strides = _usual(process, accuracy)
    with suppress(TimeoutError):
        solver, solution = _run(search, usual)
        if solution.ok and outlet_error(solution, reference := _run(search, usual + strides - 1)[1]) < accuracy / 2:
            return solver, reference
    return converged(process, process.times, accuracy)


def is_small(solver: Solver | None) -> bool:
    """Whether a process's own solver is worth starting with, as one from `refine` usually is."""
    grids = [] if solver is None else list(filter(None, solver.grids))
    sizes = [grid.axial.points * (grid.radial.points if grid.radial else 1) for grid in grids]
    polynomial = all(isinstance(grid.axial, Galerkin) and grid.axial.degree > 2 for grid in grids)
    return solver is not None and polynomial and sum(sizes) <= 400 and 1e-5 <= float(solver.tolerance) <= ROUGH


def outlet_distance(experiment: Experiment, outlet: np.ndarray, reference: np.ndarray) -> float:
    """The worst component's RMS difference over its peak, or over 1% of its feed if it hardly leaves the column."""
    peaks = np.maximum(np.abs(reference), 0.01 * np.abs(np.asarray(experiment.process.feed.concentrations)).max(axis=0))
    peaks = peaks.max(axis=0)
    errors = np.sqrt(np.mean((outlet - reference) ** 2, axis=0)) / (np.maximum(peaks, 1e-6 * peaks.max()) + 1e-300)
    return float(np.nan_to_num(errors.max(), nan=np.inf))
