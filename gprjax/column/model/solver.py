"""How a process is solved, apart from what it is: a grid for each unit, and a tolerance in time.

These are plain descriptions, which a model file can store. `space/mesh.py` turns them into matrices.
"""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise

import equinox as eqx
from jaxtyping import Array, Float

from gprjax.core.checks import as_array, require
from gprjax.core.errors import InputError
from gprjax.core.fields import fixed

# Beyond these sizes, compiling or factorising takes minutes, or polynomials lose their digits to rounding.
MAX_POINTS = 20_000
MAX_DEGREE = 16
MAX_RADIAL_NODES = 64
MAX_SHELLS = 1_000
MAX_STEPS = 10_000_000
DEFAULT_STEPS = 20_000
LEAST_TOLERANCE = 1e-12  # the error estimate is rounding noise below this


def _check_count(name: str, value: int, low: int, high: int) -> None:
    if not (isinstance(value, int) and low <= value <= high):
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")


@dataclass(frozen=True)
class Galerkin:
    """Discontinuous Galerkin elements along the column, of order `degree + 1`."""

    elements: int
    degree: int = 4

    def __post_init__(self) -> None:
        _check_count("degree", self.degree, 0, MAX_DEGREE)
        _check_count("elements", self.elements, 1, MAX_POINTS // (self.degree + 1))

    @property
    def points(self) -> int:
        return self.elements * (self.degree + 1)

    def __str__(self) -> str:
        return f"{self.elements} x degree {self.degree}"


@dataclass(frozen=True)
class FiniteVolumes:
    """CADET's cells along the column. WENO of `order` 1, 2 or 3 converges at order 1, 3 or 5; dispersion at 2."""

    cells: int
    order: int = 3
    epsilon: float = 1e-10

    def __post_init__(self) -> None:
        _check_count("cells", self.cells, 1, MAX_POINTS)
        _check_count("The WENO order", self.order, 1, 3)
        if not self.epsilon > 0:
            raise InputError(f"The WENO epsilon must be positive, not {self.epsilon!r}.")

    @property
    def points(self) -> int:
        return self.cells

    def __str__(self) -> str:
        return f"{self.cells} cells"


@dataclass(frozen=True)
class Radau:
    """One polynomial in r² across the particle, on `points` Gauss-Radau nodes. It converges exponentially."""

    points: int

    def __post_init__(self) -> None:
        _check_count("The number of radial nodes", self.points, 1, MAX_RADIAL_NODES)

    def __str__(self) -> str:
        return f"{self.points} radial nodes"


@dataclass(frozen=True)
class Shells:
    """CADET's finite volumes in the particle, of order 2. `edges` run from 0 to 1, and are equidistant by default."""

    points: int
    edges: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        _check_count("The number of shells", self.points, 1, MAX_SHELLS)
        edges = self.edges
        if edges is None:
            return
        rising = all(inner < outer for inner, outer in pairwise(edges))
        if len(edges) != self.points + 1 or (edges[0], edges[-1]) != (0, 1) or not rising:
            raise InputError(f"{self.points} shells need {self.points + 1} edges that rise from 0 to 1, not {edges}.")

    def __str__(self) -> str:
        return f"{self.points} shells"


@dataclass(frozen=True)
class Grid:
    """The grid of one unit. `radial` is for the general rate model alone."""

    axial: Galerkin | FiniteVolumes
    radial: Radau | Shells | None = None

    def __str__(self) -> str:
        return str(self.axial) if self.radial is None else f"{self.axial}, {self.radial}"


def count_points(grids: Iterable[Grid | None]) -> int:
    """The points of all these grids, along and across."""
    return sum(grid.axial.points * (grid.radial.points if grid.radial else 1) for grid in grids if grid)


class Solver(eqx.Module):
    """A grid for each unit in the order of the flow (None for a tank), and the settings of the time integrator.

    `tolerance` bounds each step's error, relative to the concentration there plus its mean in the feed. A run fails
    after `max_steps` attempts, not counting 20 for each section. A reverse gradient keeps the last `memory`
    steps, by default as many as fit in 4 MB and at least 64. Earlier ones are recomputed from checkpoints.
    """

    _: KW_ONLY
    grids: tuple[Grid | None, ...] = eqx.field(static=True)
    tolerance: Float[Array, ""] = fixed()
    max_steps: int = eqx.field(static=True)
    memory: int | None = eqx.field(static=True)

    def __init__(
        self,
        grids: Grid | tuple[Grid | None, ...] | None,
        tolerance: float | Array = 1e-5,
        max_steps: int = DEFAULT_STEPS,
        memory: int | None = None,
    ) -> None:
        self.grids = tuple(grids) if isinstance(grids, tuple | list) else (grids,)
        self.tolerance = as_array(tolerance, "tolerance")
        demand = f"from {LEAST_TOLERANCE:g} to below 1"
        require(self.tolerance, lambda value: (value >= LEAST_TOLERANCE) & (value < 1), "tolerance", demand)
        _check_count("max_steps", max_steps, 1, MAX_STEPS)
        _check_count("memory", 1 if memory is None else memory, 1, MAX_STEPS)
        self.max_steps, self.memory = max_steps, memory

    def summary(self) -> str:
        grids = "; ".join(str(grid) for grid in self.grids if grid is not None) or "no grid"
        return f"{grids}; tolerance {float(self.tolerance):.2g}"
