"""A unit's discretisation in a CADET file."""

import numpy as np

from gprjax.column import FiniteVolumes, Galerkin, Grid, Radau, Shells, Tank
from gprjax.column.model.solver import MAX_RADIAL_NODES
from gprjax.column.model.units import Unit
from gprjax.core.errors import InputError
from gprjax.io.cadet.reading.unit import UnitGroup
from gprjax.io.cadet.tree import Group, Tree


class UnknownScheme(InputError):
    """The file's process can be run, but not on the file's grid."""


def _unknown(group: Group, key: str, problem: str) -> UnknownScheme:
    return UnknownScheme(str(group.error(key, problem)))


def read_grid(source: UnitGroup, unit: Unit) -> Grid | None:
    """Finite volumes are CADET's own scheme. Galerkin grids keep their number of points, on gprjax's nodes."""
    if isinstance(unit, Tank):
        return None
    scheme = source.scheme
    if not scheme.items:
        raise _unknown(source.group, "discretization", "is missing.")
    nested = source.particle is not source.group and "discretization" in source.particle
    particle = source.particle.group("discretization") if nested else scheme
    return Grid(_axial(scheme), _radial(particle) if source.pores else None)


def _is_galerkin(scheme: Group, *counts: str) -> bool:
    method = scheme.text("SPATIAL_METHOD", "FV" if any(key in scheme for key in counts) else "DG")
    if method not in ("FV", "DG"):
        raise scheme.error("SPATIAL_METHOD", f'is "{method}". Use FV or DG.')
    return method == "DG"


def _axial(scheme: Group) -> Galerkin | FiniteVolumes:
    if _is_galerkin(scheme, "NCOL"):
        degree = scheme.integer("POLYDEG", 4)
        return Galerkin(scheme.integer("NELEM", max(scheme.integer("NCOL", 0) // (degree + 1), 1)), degree)
    weno = scheme.group("weno") if "weno" in scheme else Group({}, scheme.file)
    if (reconstruction := scheme.text("RECONSTRUCTION", "WENO")) != "WENO":
        raise _unknown(scheme, "RECONSTRUCTION", f'is "{reconstruction}", but only WENO is supported.')
    if weno.integer("BOUNDARY_MODEL", 0):
        raise _unknown(weno, "BOUNDARY_MODEL", "is not 0, which alone is supported.")
    if "AXIAL_GRID_FACES" in scheme:
        raise _unknown(scheme, "AXIAL_GRID_FACES", "is set, but only even cells are supported.")
    return FiniteVolumes(scheme.integer("NCOL"), weno.integer("WENO_ORDER", 3), weno.number("WENO_EPS", 1e-10))


def _radial(scheme: Group) -> Radau | Shells:
    if _is_galerkin(scheme, "NCELLS", "NPAR"):
        points = scheme.integer("PAR_NELEM", 1) * scheme.integer("PAR_POLYDEG", 3) + 1
        return Radau(min(points, MAX_RADIAL_NODES))
    count = scheme.integer("NPAR" if "NPAR" in scheme and "NCELLS" not in scheme else "NCELLS")
    if scheme.integer("FV_BOUNDARY_ORDER", scheme.integer("PAR_BOUNDARY_ORDER", 2)) != 2:
        raise _unknown(scheme, "FV_BOUNDARY_ORDER", "(or PAR_BOUNDARY_ORDER) is not 2, which alone is supported.")
    spacing = scheme.text("PAR_DISC_TYPE", "EQUIDISTANT").removesuffix("_PAR")
    if spacing == "EQUIVOLUME":
        return Shells(count, tuple(np.cbrt(np.linspace(0, 1, count + 1)).tolist()))
    if spacing == "USER_DEFINED":
        return Shells(count, tuple(sorted(scheme.numbers("PAR_DISC_VECTOR").tolist())))
    if spacing != "EQUIDISTANT":
        raise _unknown(scheme, "PAR_DISC_TYPE", f'is "{spacing}", which is not known.')
    return Shells(count)


def axial_keys(grid: Galerkin | FiniteVolumes) -> Tree:
    if isinstance(grid, Galerkin) and grid.degree == 0:
        grid = FiniteVolumes(grid.elements, order=1)
    if isinstance(grid, Galerkin):
        return {"SPATIAL_METHOD": "DG", "NELEM": grid.elements, "POLYDEG": grid.degree, "USE_ANALYTIC_JACOBIAN": 1}
    weno = {"BOUNDARY_MODEL": 0, "WENO_EPS": grid.epsilon, "WENO_ORDER": grid.order}
    scheme = {"SPATIAL_METHOD": "FV", "NCOL": grid.cells, "RECONSTRUCTION": "WENO", "weno": weno}
    return {**scheme, **LINEAR_SOLVER, "USE_ANALYTIC_JACOBIAN": 1}


def radial_keys(grid: Radau | Shells) -> Tree:
    if isinstance(grid, Radau):
        degree = max(grid.points - 1, 1)
        return {"SPATIAL_METHOD": "DG", "PAR_NELEM": 1, "PAR_POLYDEG": degree, "PAR_DISC_TYPE": "EQUIDISTANT"}
    keys = {"SPATIAL_METHOD": "FV", "NCELLS": grid.points, "PAR_DISC_TYPE": "EQUIDISTANT"}
    return keys if grid.edges is None else {**keys, "PAR_DISC_TYPE": "USER_DEFINED", "PAR_DISC_VECTOR": [*grid.edges]}


LINEAR_SOLVER = {"GS_TYPE": 1, "MAX_KRYLOV": 0, "MAX_RESTARTS": 10, "SCHUR_SAFETY": 1e-8}
