"""The grid that CADET gets, so that its own schemes meet the accuracy that the process has in gprjax.

Finite volumes are the same scheme in both programs, and are written as they are. Galerkin grids are written with a
margin. Where CADET's Galerkin scheme cannot run a unit, or converges to a wrong result, finite volumes are refined
until they are as accurate as the process's own grid.
"""

import numpy as np

from gprjax.binding.rate_law import as_rate_law
from gprjax.column import Column, FiniteVolumes, Galerkin, Grid, Process, Radau, Shells, Solver, refine, solver_error
from gprjax.column.model.units import Unit
from gprjax.io.cadet.margin import REFINED, axial_degree, radial_degree
from gprjax.io.cadet.tree import Tree
from gprjax.io.cadet.versions import Version, name_in

ACCURACY_WITHOUT_SOLVER = 1e-4
# Finite volumes converge slowly, so they follow a process's own error only between these limits.
_FINEST, _COARSEST = 1e-5, 1e-3
# Without a binding, the profile in a particle is smooth, and so many nodes do better than any number of shells.
_NODES_FOR_SHELLS = 12

LINEAR_SOLVER = {"GS_TYPE": 1, "MAX_KRYLOV": 0, "MAX_RESTARTS": 10, "SCHUR_SAFETY": 1e-8}


def on_cadets_schemes(process: Process) -> Process:
    """The process with its own solver, or with one of the same accuracy if CADET cannot be trusted with its schemes."""
    had_solver = process.solver is not None
    if not had_solver:
        process = refine(process, ACCURACY_WITHOUT_SOLVER, finite_volumes=any(map(_galerkin_fails, process.units)))
    assert process.solver is not None
    if any(_needs_cells(unit, grid) for unit, grid in zip(process.units, process.solver.grids, strict=True)):
        process = refine(process, _own_error(process) if had_solver else ACCURACY_WITHOUT_SOLVER, finite_volumes=True)
    assert process.solver is not None
    grids = tuple(
        grid and _one_method(unit, grid) for unit, grid in zip(process.units, process.solver.grids, strict=True)
    )
    return process.replace(solver=Solver(grids, process.solver.tolerance))


def _galerkin_fails(unit: Unit) -> bool:
    """Whether CADET's Galerkin scheme is of no use for this unit.

    With several sites for a component, it fails or does not end. With surface diffusion, its particle misses the limit
    of its own shells by up to 4e-3 if some states are kinetic and some are not, as in kinetic ion exchange.
    """
    if not isinstance(unit, Column) or unit.binding is None:
        return False
    law = as_rate_law(unit.binding)
    return max(law.nbound) > 1 or (unit.surface_diffusion is not None and len(set(law.kinetic)) > 1)


def _is_galerkin(unit: Unit, grid: Grid) -> set[bool]:
    """For the directions that the unit has, which must agree.

    CADET 5 has one method for both. CADET 6 can mix them, but Galerkin elements with shells then give a wrong outlet if
    the shells have given edges, and a poor one for surface diffusion at rapid equilibrium.
    """
    has_particle_grid = isinstance(unit, Column) and unit.pore_diffusion is not None
    return {isinstance(grid.axial, Galerkin), *[isinstance(grid.radial, Radau)] * has_particle_grid}


def _needs_cells(unit: Unit, grid: Grid | None) -> bool:
    if grid is None or getattr(unit, "binding", None) is None:
        return False
    methods = _is_galerkin(unit, grid)
    return (True in methods and _galerkin_fails(unit)) or len(methods) > 1


def _own_error(process: Process) -> float:
    error = solver_error(process, ACCURACY_WITHOUT_SOLVER)
    if error < ACCURACY_WITHOUT_SOLVER:  # the reference was too coarse to tell
        error = solver_error(process, _FINEST)
    return float(np.clip(error, _FINEST, _COARSEST))


def _one_method(unit: Unit, grid: Grid) -> Grid:
    """A mixed grid of a unit without a binding, as a Galerkin grid that is at least as accurate."""
    if len(_is_galerkin(unit, grid)) == 1 or grid.radial is None:
        return grid
    if isinstance(grid.axial, Galerkin):
        return Grid(grid.axial, Radau(min(grid.radial.points + 1, _NODES_FOR_SHELLS)))
    return Grid(Galerkin(-(-grid.axial.points // 4), 4), grid.radial)


def axial_keys(grid: Galerkin | FiniteVolumes, margin: bool) -> Tree:
    """A unit's `discretization`."""
    if isinstance(grid, Galerkin):
        degree = axial_degree(grid) if margin else max(grid.degree, 1)
        keys = {"SPATIAL_METHOD": "DG", "NELEM": grid.elements, "POLYDEG": degree}
    else:
        weno = {"BOUNDARY_MODEL": 0, "WENO_EPS": grid.epsilon, "WENO_ORDER": grid.order}
        keys = {"SPATIAL_METHOD": "FV", "NCOL": grid.cells, "RECONSTRUCTION": "WENO", "weno": weno, **LINEAR_SOLVER}
    return {**keys, "USE_ANALYTIC_JACOBIAN": 1, REFINED: int(margin)}


def radial_keys(grid: Radau | Shells, version: Version, margin: bool) -> Tree:
    """A particle's `discretization`, which CADET 5 has in the unit's."""
    suffix = "_PAR" * (version == 5)
    if isinstance(grid, Radau):
        degree = radial_degree(grid) if margin else max(grid.points - 1, 1)
        return {"SPATIAL_METHOD": "DG", "PAR_NELEM": 1, "PAR_POLYDEG": degree, "PAR_DISC_TYPE": f"EQUIDISTANT{suffix}"}
    keys = {"SPATIAL_METHOD": "FV", name_in(version, "NCELLS"): grid.points, "PAR_DISC_TYPE": f"EQUIDISTANT{suffix}"}
    if grid.edges is not None:
        keys |= {"PAR_DISC_TYPE": f"USER_DEFINED{suffix}", "PAR_DISC_VECTOR": list(grid.edges)}
    return keys
