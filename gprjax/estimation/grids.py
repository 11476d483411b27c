"""An estimation's grids: rough for derivatives and fine for residuals."""

from gprjax.column import Galerkin, Solver
from gprjax.column.model.solver import count_points

ROUGH, TOO_ROUGH = 5e-3, 1.5e-2


def is_small(solver: Solver | None) -> bool:
    """Whether a process's own solver is worth starting with, as one from `refine` usually is."""
    grids = [] if solver is None else list(filter(None, solver.grids))
    polynomial = all(isinstance(grid.axial, Galerkin) and grid.axial.degree > 2 for grid in grids)
    return solver is not None and polynomial and count_points(grids) <= 400 and 1e-5 <= float(solver.tolerance) <= ROUGH
