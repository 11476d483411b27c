"""Convection and dispersion along a unit of length one, with Danckwerts boundaries.

Both schemes group their points into blocks that touch only their neighbours, so that transport is a block-tridiagonal
matrix. It is stored as `(components, blocks, size, 3 * size)`: each point's row, over the block before, its own, and
the block after.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.column.model.solver import FiniteVolumes, Galerkin
from gprjax.column.space.polynomials import basis, differentiation, gauss


class Weno(NamedTuple):
    order: int
    epsilon: float


class Axis(eqx.Module):
    """The constant parts of a scheme, for unit speed and unit dispersion. Finite volumes pad the last block."""

    positions: Float[np.ndarray, " points"]
    weights: Float[np.ndarray, " points"]  # shares of the length; zero for padding
    convection: Float[np.ndarray, "blocks size 3*size"]  # zero where it depends on the state
    dispersion: Float[np.ndarray, "blocks size 3*size"]
    inlet: Float[np.ndarray, " points"]  # the rates that a feed of one causes
    outlet: Float[np.ndarray, " points"]  # the outlet is this combination of the points
    orders: Float[np.ndarray, " points"]  # the highest WENO order that fits at each cell
    weno: Weno | None = eqx.field(static=True, default=None)

    def padded(self, blocks: int) -> "Axis":
        def pad(x: np.ndarray) -> np.ndarray:
            return np.pad(x, [(0, len(x) * blocks // len(self.dispersion) - len(x))] + [(0, 0)] * (x.ndim - 1))

        return jax.tree.map(pad, self)

    @property
    def per_width(self) -> Float[Array, " points"]:
        return jnp.where(self.orders > 0, self.inlet[0], 0)


def axis(grid: Galerkin | FiniteVolumes) -> Axis:
    if isinstance(grid, Galerkin):
        return _galerkin(grid.elements, grid.degree)
    return _galerkin(grid.cells, 0) if grid.order == 1 or grid.cells < 3 else _finite_volumes(grid)


def _galerkin(elements: int, degree: int) -> Axis:
    """The local discontinuous Galerkin method on Gauss nodes: fluxes come from upstream, values from downstream.

    Degree zero is the upwind finite-volume scheme.
    """
    nodes, weights = gauss(degree + 1)
    left, right = basis(nodes, 0.0), basis(nodes, 1.0)
    into_left, into_right = elements * left / weights, elements * right / weights
    weak = -elements * differentiation(nodes).T * weights / weights[:, None]

    # Rows differ only at the ends, so three elements show them all.
    few = min(elements, 3)
    same, last = np.eye(few), np.diag(np.arange(few) == few - 1)
    leaving = np.outer(into_right, right)
    divergence = np.kron(same, weak + leaving) - np.kron(np.eye(few, k=-1), np.outer(into_left, right))
    gradient = np.kron(same, weak - np.outer(into_left, left)) + np.kron(np.eye(few, k=1), np.outer(into_right, left))
    gradient += np.kron(last, leaving)

    def rows(matrix: np.ndarray) -> np.ndarray:
        size = degree + 1
        padded = np.pad(matrix, ((0, 0), (size, size)))
        kinds = np.stack([padded[i * size : (i + 1) * size, i * size : (i + 3) * size] for i in range(few)])
        return kinds[[0, *[1] * (elements - 2), few - 1][:elements]]

    rest = (elements - 1) * (degree + 1)
    return Axis(
        positions=((np.arange(elements)[:, None] + nodes) / elements).ravel(),
        weights=np.tile(weights, elements) / elements,
        convection=rows(-divergence),
        dispersion=rows((divergence - np.kron(last, leaving)) @ gradient),
        inlet=np.pad(into_left, (0, rest)),
        outlet=np.pad(right, (rest, 0)),
        orders=np.zeros(rest + degree + 1),
    )


def _finite_volumes(grid: FiniteVolumes) -> Axis:
    cells, size = grid.cells, grid.order
    index = np.arange(-(-cells // size) * size)
    before, after = 1.0 * ((index > 0) & (index < cells)), 1.0 * (index < cells - 1)
    bands = np.pad(np.stack([before, -before - after, after]), ((size - 1, size - 2), (0, 0)))
    dispersion = cells**2 * _as_blocks(bands, np)
    weights = (index < cells) / cells
    inlet, outlet = cells * (index == 0.0), 1.0 * (index == cells - 1)
    orders, weno = np.minimum(index + 1.0, cells - index), Weno(grid.order, grid.epsilon)
    return Axis((index + 0.5) / cells, weights, 0 * dispersion, dispersion, inlet, outlet, orders, weno)


def _as_blocks(bands: Float[Array, "2*size *batch points"] | np.ndarray, xp: Any = jnp) -> Any:
    """From the diagonals at offsets -size to size - 1, to rows of blocks."""
    size = len(bands) // 2
    rows = xp.moveaxis(bands, 0, -1).reshape(*bands.shape[1:-1], -1, size, 2 * size)
    untouched = [(0, 0)] * (rows.ndim - 2)
    return xp.stack([xp.pad(rows[..., i, :], [*untouched, (i, size - i)]) for i in range(size)], axis=-2)


def transport(rows: Float[np.ndarray, "blocks size 3*size"], c: Array) -> Float[Array, "components points"]:
    """The product of a transport matrix and concentrations."""
    blocks, size, _ = rows.shape
    padded = jnp.pad(c.reshape(len(c), blocks, size), ((0, 0), (1, 1), (0, 0)))
    terms = (rows[..., j] * padded[:, j // size : j // size + blocks, j % size, None] for j in range(3 * size))
    return jnp.reshape(sum(terms, jnp.zeros(())), c.shape)


def _stencil(grid: Weno, c: Array) -> list[Array]:
    reach, points = grid.order - 1, c.shape[1]
    padded = jnp.pad(c, ((0, 0), (reach, reach)))
    return [padded[:, i : i + points] for i in range(2 * reach + 1)]


def _blend(grid: Weno, shares: list[float], values: list[Array], roughness: list[Array]) -> Array:
    weights = [share / (grid.epsilon + rough) ** 2 for share, rough in zip(shares, roughness, strict=True)]
    return sum(weight * value for weight, value in zip(weights, values, strict=True)) / sum(weights)  # pyright: ignore


def _faces(grid: Weno, order: Any, stencil: list[Array]) -> Array:
    """The concentration at each cell's downstream face (Jiang and Shu, 1996). The order falls towards the ends."""
    b, c, d = stencil[grid.order - 2 : grid.order + 1]
    third = _blend(grid, [2 / 3, 1 / 3], [(c + d) / 2, (3 * c - b) / 2], [(d - c) ** 2, (c - b) ** 2])
    faces = jnp.where(order > 1, third, c)
    if grid.order == 2:
        return faces
    a, e = stencil[0], stencil[4]
    values = [(2 * c + 5 * d - e) / 6, (5 * c + 2 * d - b) / 6, (2 * a - 7 * b + 11 * c) / 6]
    roughness = [
        13 / 12 * (c - 2 * d + e) ** 2 + (3 * c - 4 * d + e) ** 2 / 4,
        13 / 12 * (b - 2 * c + d) ** 2 + (b - d) ** 2 / 4,
        13 / 12 * (a - 2 * b + c) ** 2 + (a - 4 * b + 3 * c) ** 2 / 4,
    ]
    return jnp.where(order > 2, _blend(grid, [0.3, 0.6, 0.1], values, roughness), faces)


def _upstream(values: Array) -> Array:
    return jnp.pad(values[..., :-1], [(0, 0)] * (values.ndim - 1) + [(1, 0)])


def weno_slopes(axis: Axis, c: Float[Array, "components points"]) -> Float[Array, "stencil components points"]:
    """The derivative of each face's value by the cells of its stencil."""
    weno = axis.weno
    assert weno is not None
    return jnp.stack(jax.grad(lambda stencil: _faces(weno, axis.orders, stencil).sum())(_stencil(weno, c)))


def weno_matrix(axis: Axis, slopes: Array) -> Float[Array, "components blocks size 3*size"]:
    """The Jacobian of convection."""
    entering, leaving = jnp.pad(_upstream(slopes), ((0, 1), (0, 0), (0, 0))), jnp.pad(slopes, ((1, 0), (0, 0), (0, 0)))
    return _as_blocks((entering - leaving) * axis.per_width)


def weno_faces(axis: Axis, c: Array) -> Float[Array, "components points"]:
    assert axis.weno is not None
    return _faces(axis.weno, axis.orders, _stencil(axis.weno, c))


def linear_faces(axis: Axis, slopes: Array, c: Array) -> Float[Array, "components points"]:
    assert axis.weno is not None
    return sum(slopes[i] * cell for i, cell in enumerate(_stencil(axis.weno, c)))  # pyright: ignore[reportReturnType]


def convected(axis: Axis, faces: Array) -> Float[Array, "components points"]:
    """The cells' rates of change, from the values at their downstream faces."""
    return (_upstream(faces) - faces) * axis.per_width
