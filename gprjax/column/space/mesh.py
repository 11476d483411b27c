"""A unit's grid as arrays.

A `Grid` names schemes and sizes, and JAX compiles anew for each. A `Mesh` holds their matrices, which can be padded to
the shapes of a larger grid and passed as values, so that one compiled program runs every grid that fits.
"""

from functools import lru_cache
from typing import NamedTuple

from gprjax.column.model.solver import Galerkin, Grid
from gprjax.column.model.units import Tank, Unit, diffuses_in_pores
from gprjax.column.space.axial import AxialScheme, axial_scheme
from gprjax.column.space.radial import Sphere, sphere

_ONE_CELL = Grid(Galerkin(1, 0))


class Mesh(NamedTuple):
    """The schemes along a unit and across its particles."""

    axis: AxialScheme
    sphere: Sphere


def mesh(unit: Unit, grid: Grid | None, padded_to: Grid | None = None) -> Mesh:
    """The arrays of `grid`, in the shapes of `padded_to`, a larger grid of the same schemes, if that is given.

    A tank, or a unit without a grid, is one well-mixed cell. A radial grid is ignored where nothing diffuses.
    """
    if grid is None or isinstance(unit, Tank):
        return _mesh(_ONE_CELL, None)
    if not diffuses_in_pores(unit):
        return _mesh(Grid(grid.axial), None if padded_to is None else Grid(padded_to.axial))
    return _mesh(grid, padded_to)


@lru_cache(maxsize=256)
def _mesh(grid: Grid, padded_to: Grid | None) -> Mesh:
    along, across = axial_scheme(grid.axial), sphere(grid.radial)
    if padded_to is None:
        return Mesh(along, across)
    larger = _mesh(padded_to, None)
    return Mesh(along.padded(larger.axis.blocks), across.padded(len(larger.sphere.weights)))
