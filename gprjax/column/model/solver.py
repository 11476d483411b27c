"""How a process is solved, apart from what it is: a grid for each unit, and a tolerance in time."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise

import equinox as eqx
from jaxtyping import Array, Float

from gprjax.core.checks import as_array, require
from gprjax.core.errors import InputError
from gprjax.core.fields import fixed

MAX_POINTS = 20_000
MAX_DEGREE = 16
MAX_RADIAL_NODES = 64
MAX_SHELLS = 1_000


def _count(name: str, value: int, low: int, high: int) -> None:
    if not (isinstance(value, int) and low <= value <= high):
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")


@dataclass(frozen=True)
class Galerkin:
    """Discontinuous Galerkin elements along the column, of order `degree + 1`."""

    elements: int
    degree: int = 4

    def __post_init__(self) -> None:
        _count("degree", self.degree, 0, MAX_DEGREE)
        _count("elements", self.elements, 1, MAX_POINTS // (self.degree + 1))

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
        _count("cells", self.cells, 1, MAX_POINTS)
        _count("The WENO order", self.order, 1, 3)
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
        _count("The number of radial nodes", self.points, 1, MAX_RADIAL_NODES)

    def __str__(self) -> str:
        return f"{self.points} radial nodes"


@dataclass(frozen=True)
class Shells:
    """CADET's finite volumes in the particle, of order 2. `edges` run from 0 to 1, and are equidistant by default."""

    points: int
    edges: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        _count("The number of shells", self.points, 1, MAX_SHELLS)
        edges = self.edges
        if edges is None:
            return
        if len(edges) != self.points + 1 or (edges[0], edges[-1]) != (0, 1) or any(a >= b for a, b in pairwise(edges)):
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
        max_steps: int = 20_000,
        memory: int | None = None,
    ) -> None:
        self.grids = tuple(grids) if isinstance(grids, tuple | list) else (grids,)
        self.tolerance = as_array(tolerance, "tolerance")
        require(self.tolerance, lambda value: (value >= 1e-12) & (value < 1), "tolerance", "from 1e-12 to below 1")
        _count("max_steps", max_steps, 1, 10_000_000)
        _count("memory", 1 if memory is None else memory, 1, 10_000_000)
        self.max_steps, self.memory = max_steps, memory

    def summary(self) -> str:
        grids = "; ".join(str(grid) for grid in self.grids if grid is not None) or "no grid"
        return f"{grids}; tolerance {float(self.tolerance):.2g}"
