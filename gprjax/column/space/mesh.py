"""A unit's grid as arrays."""

from functools import lru_cache
from typing import NamedTuple

from gprjax.column.model.solver import Galerkin, Grid
from gprjax.column.model.units import Tank, Unit
from gprjax.column.space.axial import Axis, axis
from gprjax.column.space.radial import Sphere, sphere


class Mesh(NamedTuple):
    axis: Axis
    sphere: Sphere


def mesh(unit: Unit, grid: Grid | None, room: Grid | None = None) -> Mesh:
    """With `room`, a larger grid of the same kind, the arrays take its shapes.

    The padding is points without weight that touch no others, so one compiled program runs every grid that fits.
    """
    if grid is None or isinstance(unit, Tank):
        return _mesh(Grid(Galerkin(1, 0)), None)
    if getattr(unit, "pore_diffusion", None) is None:
        return _mesh(Grid(grid.axial), room and Grid(room.axial))
    return _mesh(grid, room)


@lru_cache(maxsize=256)
def _mesh(grid: Grid, room: Grid | None) -> Mesh:
    along, across = axis(grid.axial), sphere(grid.radial)
    if room is None:
        return Mesh(along, across)
    return Mesh(along.padded(len(axis(room.axial).dispersion)), across.padded(len(sphere(room.radial).weights)))
