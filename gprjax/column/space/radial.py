"""Diffusion in a sphere of radius one, on each of the radial grids.

A profile in a sphere is even in r, so `Radau` uses one polynomial in r² (Villadsen and Stewart, Chem. Eng. Sci. 22,
1967), with a node on the surface. `Shells` are finite volumes. Both give a mass-conserving Laplacian.
"""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from gprjax.column.model.solver import Radau, Shells
from gprjax.column.space.polynomials import differentiation, gauss


class Sphere(eqx.Module):
    """Points from the centre outwards. The film feeds the last one."""

    radii: Float[np.ndarray, " radial"]
    weights: Float[np.ndarray, " radial"]  # shares of the volume
    diffusion: Float[np.ndarray, "radial radial"]  # minus the Laplacian, with a closed surface
    shells: bool = eqx.field(static=True, default=False)  # if so, only neighbours are coupled

    @property
    def surface(self) -> Float[np.ndarray, " radial"]:
        """How a flux through the film changes each point."""
        points = len(self.weights)
        return np.eye(points)[-1] / self.weights[-1]

    def padded(self, points: int) -> "Sphere":
        """The same sphere with more points at its centre, which have no weight and touch no others."""
        extra = (points - len(self.weights), 0)
        return jax.tree.map(lambda values: np.pad(values, extra), self)


def sphere(grid: Radau | Shells | None) -> Sphere:
    """The arrays for a grid. Without one, the particle is a single well-mixed point."""
    if grid is None or grid == Radau(1):
        return Sphere(np.ones(1), np.ones(1), np.zeros((1, 1)))
    return _radau(grid.points) if isinstance(grid, Radau) else _shells(grid)


def _radau(points: int) -> Sphere:
    # In x = r², the volume element is 3/2 sqrt(x) dx. Radau's rule integrates the mass and the stiffness exactly.
    # Its inner nodes are those of Gauss's rule for the weight (1 - x) sqrt(x), whose integral is 4/15.
    inner, inner_weights = gauss(points - 1, 1.0, 0.5)
    weights = 1.5 * (4 / 15) * inner_weights / (1 - inner)
    x = np.append(inner, 1.0)
    weights = np.append(weights, 1 - weights.sum())
    slope = differentiation(x)
    stiffness = slope.T @ ((4 * x * weights)[:, None] * slope)  # since (d/dr)² is 4 x (d/dx)²
    return Sphere(np.sqrt(x), weights, stiffness / weights[:, None])


def _shells(grid: Shells) -> Sphere:
    edges = np.linspace(0, 1, grid.points + 1) if grid.edges is None else np.array(grid.edges)
    centres = (edges[1:] + edges[:-1]) / 2
    weights = np.diff(edges**3)
    conductances = 3 * edges[1:-1] ** 2 / np.diff(centres)
    difference = np.diff(np.eye(grid.points), axis=0)
    stiffness = difference.T @ (conductances[:, None] * difference)
    return Sphere(centres, weights, stiffness / weights[:, None], shells=True)
