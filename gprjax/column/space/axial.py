"""Convection and dispersion along a unit of length one, with Danckwerts boundaries.

There are two schemes: the local discontinuous Galerkin method (Cockburn and Shu, SIAM J. Numer. Anal. 35, 1998), and
finite volumes with the reconstruction in `weno`. Both group their points into blocks that touch only their neighbours,
so that transport is a block-tridiagonal matrix. It is stored as `(blocks, size, 3 * size)`: each point's row, over the
block before, its own, and the block after.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.column.model.solver import FiniteVolumes, Galerkin
from gprjax.column.space.polynomials import basis, differentiation, gauss
from gprjax.column.space.weno import Cells, FaceSlopes, Weno
from gprjax.core.checks import array_module

BlockRows = Float[np.ndarray, "blocks size 3*size"]

_FEWEST_WENO_CELLS = 3  # with fewer, every cell is at an end, where the reconstruction is upwind


class Convection(NamedTuple):
    """The derivative of convection at some concentrations, for unit speed."""

    matrix: Float[Array | np.ndarray, "#components blocks size 3*size"]
    face_slopes: FaceSlopes | None  # None where convection is linear


class AxialScheme(eqx.Module):
    """The constant parts of a scheme, for unit speed and unit dispersion. Finite volumes pad the last block."""

    positions: Float[np.ndarray, " points"]
    weights: Float[np.ndarray, " points"]  # shares of the length; zero for padding
    convection: BlockRows  # zero where it depends on the state
    dispersion: BlockRows
    inlet: Float[np.ndarray, " points"]  # the rates that a feed of one causes
    outlet: Float[np.ndarray, " points"]  # the outlet is this combination of the points
    orders: Float[np.ndarray, " points"]  # the highest WENO order that fits at each cell
    weno: Weno | None = eqx.field(static=True, default=None)

    @property
    def blocks(self) -> int:
        return len(self.dispersion)

    def padded(self, blocks: int) -> "AxialScheme":
        """The same scheme with more blocks, whose points have no weight and touch no others."""

        def pad(values: np.ndarray) -> np.ndarray:
            extra = (blocks - self.blocks) * (len(values) // self.blocks)
            return np.pad(values, [(0, extra)] + [(0, 0)] * (values.ndim - 1))

        return jax.tree.map(pad, self)

    def linearised(self, c: Cells) -> Convection:
        """The derivative of convection at `c`."""
        if self.weno is None:
            return Convection(self.convection[None], None)
        slopes = self.weno.slopes(self.orders, c)
        # The face through which liquid enters a cell has its stencil one cell further upstream.
        entering = jnp.pad(_from_upstream(slopes), ((0, 1), (0, 0), (0, 0)))
        leaving = jnp.pad(slopes, ((1, 0), (0, 0), (0, 0)))
        return Convection(_as_blocks((entering - leaving) * self._per_width[None]), slopes)

    def convected(self, faces: Cells) -> Cells:
        """The cells' rates of change, from the values at their downstream faces."""
        return (_from_upstream(faces) - faces) * self._per_width

    def means(self, c: Cells) -> Float[Array, "components elements"]:
        """The mean over each element or cell, which hides a polynomial's ripples."""
        if self.weno is not None:
            return c
        weights = self.weights[: self.convection.shape[1]]
        by_element = c.reshape(len(c), -1, len(weights))
        return jnp.sum(by_element * (weights / weights.sum())[None, None], axis=-1)

    @property
    def _per_width(self) -> Float[Array, "1 points"]:
        """One over each cell's width, and zero for padding."""
        return jnp.where(self.orders > 0, self.inlet[0], 0)[None]


def axial_scheme(grid: Galerkin | FiniteVolumes) -> AxialScheme:
    """The arrays for a grid."""
    if isinstance(grid, Galerkin):
        return _galerkin(grid.elements, grid.degree)
    if grid.order == 1 or grid.cells < _FEWEST_WENO_CELLS:
        return _galerkin(grid.cells, 0)
    return _finite_volumes(grid)


def transport(rows: BlockRows, c: Cells) -> Cells:
    """The product of a transport matrix and concentrations."""
    blocks, size, _ = rows.shape
    padded = jnp.pad(c.reshape(len(c), blocks, size), ((0, 0), (1, 1), (0, 0)))
    total = jnp.zeros(())
    for column in range(3 * size):
        neighbour, point = divmod(column, size)
        total = total + rows[None, ..., column] * padded[:, neighbour : neighbour + blocks, point, None]
    return total.reshape(c.shape)


def _galerkin(elements: int, degree: int) -> AxialScheme:
    """Polynomials on Gauss nodes. Between elements, fluxes come from upstream and values from downstream.

    Degree zero is the upwind finite-volume scheme.
    """
    size = degree + 1
    nodes, weights = gauss(size)
    left, right = basis(nodes, 0.0), basis(nodes, 1.0)
    into_left, into_right = elements * left / weights, elements * right / weights
    weak_slope = -elements * differentiation(nodes).T * weights / weights[:, None]

    # Rows differ only at the ends, so three elements show them all.
    few = min(elements, 3)
    own, before, after = (np.eye(few, k=offset) for offset in (0, -1, 1))
    leaving = np.outer(into_right, right)
    at_outlet = np.kron(np.diag(np.arange(few) == few - 1), leaving)
    divergence = np.kron(own, weak_slope + leaving) - np.kron(before, np.outer(into_left, right))
    gradient = np.kron(own, weak_slope - np.outer(into_left, left)) + np.kron(after, np.outer(into_right, left))
    # Nothing disperses through the outlet.
    dispersion = (divergence - at_outlet) @ (gradient + at_outlet)

    def block_rows(matrix: np.ndarray) -> BlockRows:
        padded = np.pad(matrix, ((0, 0), (size, size)))
        kinds = np.stack([padded[i * size : (i + 1) * size, i * size : (i + 3) * size] for i in range(few)])
        kind_of_element = np.ones(elements, int)
        kind_of_element[0], kind_of_element[-1] = 0, few - 1
        return kinds[kind_of_element]

    other_points = (elements - 1) * size
    return AxialScheme(
        positions=((np.arange(elements)[:, None] + nodes) / elements).ravel(),
        weights=np.tile(weights, elements) / elements,
        convection=block_rows(-divergence),
        dispersion=block_rows(dispersion),
        inlet=np.pad(into_left, (0, other_points)),
        outlet=np.pad(right, (other_points, 0)),
        orders=np.zeros(elements * size),
    )


def _finite_volumes(grid: FiniteVolumes) -> AxialScheme:
    """Equal cells, in blocks as wide as the reconstruction reaches."""
    cells, size = grid.cells, grid.order
    index = np.arange(-(-cells // size) * size)
    has_before = 1.0 * ((index > 0) & (index < cells))
    has_after = 1.0 * (index < cells - 1)
    second_difference = np.stack([has_before, -has_before - has_after, has_after])
    dispersion = cells**2 * np.asarray(_as_blocks(np.pad(second_difference, ((size - 1, size - 2), (0, 0)))))
    return AxialScheme(
        positions=(index + 0.5) / cells,
        weights=(index < cells) / cells,
        convection=np.zeros_like(dispersion),
        dispersion=dispersion,
        inlet=1.0 * cells * (index == 0),
        outlet=1.0 * (index == cells - 1),
        orders=np.minimum(index + 1.0, cells - index),
        weno=Weno(grid.order, grid.epsilon),
    )


def _as_blocks(bands: Float[Array | np.ndarray, "2*size *batch points"]) -> Array | np.ndarray:
    """From a matrix's diagonals at the offsets -size to size - 1, to its rows of blocks."""
    xp, size = array_module(bands), len(bands) // 2
    rows = xp.moveaxis(bands, 0, -1).reshape(*bands.shape[1:-1], -1, size, 2 * size)
    untouched = [(0, 0)] * (rows.ndim - 2)
    return xp.stack([xp.pad(rows[..., i, :], [*untouched, (i, size - i)]) for i in range(size)], axis=-2)


def _from_upstream(values: Array) -> Array:
    """Each point's upstream neighbour, with zero before the first."""
    return jnp.pad(values[..., :-1], [(0, 0)] * (values.ndim - 1) + [(1, 0)])
