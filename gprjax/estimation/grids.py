"""An estimation's grids: rough for derivatives and fine for residuals."""

import numpy as np

from gprjax.column import Galerkin, Solver
from gprjax.column.model.solver import count_points
from gprjax.estimation.experiment import Experiment

ROUGH, TOO_ROUGH = 5e-3, 1.5e-2


def is_small(solver: Solver | None) -> bool:
    """Whether a process's own solver is worth starting with, as one from `refine` usually is."""
    grids = [] if solver is None else list(filter(None, solver.grids))
    polynomial = all(isinstance(grid.axial, Galerkin) and grid.axial.degree > 2 for grid in grids)
    return solver is not None and polynomial and count_points(grids) <= 400 and 1e-5 <= float(solver.tolerance) <= ROUGH


def outlet_distance(experiment: Experiment, outlet: np.ndarray, reference: np.ndarray) -> float:
    """The worst component's RMS difference over its peak, or over 1% of its feed if it hardly leaves the column."""
    peaks = np.maximum(np.abs(reference), 0.01 * np.abs(np.asarray(experiment.process.feed.concentrations)).max(axis=0))
    peaks = peaks.max(axis=0)
    errors = np.sqrt(np.mean((outlet - reference) ** 2, axis=0)) / (np.maximum(peaks, 1e-6 * peaks.max()) + 1e-300)
    return float(np.nan_to_num(errors.max(), nan=np.inf))
