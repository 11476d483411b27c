"""Solvers for a process that is about to change, where the full search of `refine` costs more than it saves."""

import time
from contextlib import suppress

import numpy as np

from gprjax.column.accuracy.grid_search import GridSearch, distance
from gprjax.column.accuracy.refinement import TIME_LIMIT, converged, refine
from gprjax.column.accuracy.resolutions import families
from gprjax.column.model.process import Process
from gprjax.column.model.solver import Solver
from gprjax.column.solution import Solution


def _usual(process: Process, accuracy: float) -> tuple[GridSearch, np.ndarray, np.ndarray]:
    """A search among polynomial grids, the levels at which it would start, and its strides."""
    search = GridSearch(families(process, accuracy)[0], process.times, time.monotonic() + TIME_LIMIT)
    usual, strides = np.array([(ladder.first, ladder.stride) for ladder in search.ladders]).T
    return search, usual, strides


def _run(search: GridSearch, levels: np.ndarray) -> tuple[Solver, Solution]:
    inside = tuple(np.clip(levels, 0, [len(ladder.rungs) - 1 for ladder in search.ladders]).tolist())
    return search.solver(inside), search.run(inside)


def rough_solver(process: Process, accuracy: float) -> Solver:
    """A cheap solver within `accuracy`. Where half the usual grid will do, three runs show it."""
    search, usual, strides = _usual(process, accuracy)
    along, in_time = np.eye(len(usual), dtype=int)[[0, -1]]
    solver = None
    with suppress(TimeoutError):
        reference = _run(search, usual - strides * in_time)[1]
        for levels in (usual - strides, usual - strides - 2 * along):
            coarser, solution = _run(search, levels)
            if not distance(solution, reference) < 0.75 * accuracy:
                break
            solver = coarser
    return solver or refine(process, accuracy).solver  # pyright: ignore[reportReturnType]


def fine_solver(process: Process, accuracy: float) -> tuple[Solver, Solution]:
    """A solver within `accuracy`, and a converged run. The usual grid passes if one finer in every way agrees."""
    search, usual, strides = _usual(process, accuracy)
    with suppress(TimeoutError):
        solver, solution = _run(search, usual)
        if solution.ok and distance(solution, reference := _run(search, usual + strides - 1)[1]) < accuracy / 2:
            return solver, reference
    return converged(process, process.times, accuracy)
