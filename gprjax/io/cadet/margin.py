"""How much finer CADET's Galerkin grids must be than gprjax's, to be as accurate.

Along the column, CADET integrates on Lobatto nodes, which costs it about one degree against gprjax's Gauss nodes.
Across a particle, it uses a polynomial in r, where gprjax uses one in r²: n Radau nodes hold the degree 2 (n - 1).
`write` applies these margins and marks the grid, and `read` takes them off again, so a grid does not grow on each trip.
"""

from gprjax.column import Galerkin, Radau

REFINED = "GPRJAX_REFINED"
"""The key in `discretization` which says that the grid includes the margin. CADET ignores it."""

_EXTRA_AXIAL_DEGREES = 2  # one for the nodes, and one in reserve
_EXTRA_RADIAL_DEGREES = 1  # in reserve


def axial_degree(grid: Galerkin) -> int:
    return grid.degree + _EXTRA_AXIAL_DEGREES


def radial_degree(grid: Radau) -> int:
    return 2 * (grid.points - 1) + _EXTRA_RADIAL_DEGREES


def own_axial_degree(degree: int) -> int:
    """The inverse of `axial_degree`."""
    return max(degree - _EXTRA_AXIAL_DEGREES, 1)


def own_radial_points(degree: int) -> int:
    """The inverse of `radial_degree`."""
    return max(degree - _EXTRA_RADIAL_DEGREES, 0) // 2 + 1
