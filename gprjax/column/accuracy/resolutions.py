"""The resolutions that `refine` chooses among.

A process can be refined in several directions: along each unit, across each particle, and in time. Each direction has a
ladder of sizes from coarse to fine, and a choice of one rung on every ladder is a `Levels`.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gprjax.column.model.process import Process
from gprjax.column.model.solver import (
    LEAST_TOLERANCE,
    FiniteVolumes,
    Galerkin,
    Grid,
    Radau,
    Shells,
    Solver,
    count_points,
)
from gprjax.column.model.units import Tank, binding_of, diffuses_in_pores
from gprjax.column.space.tabulation import is_worth_a_table

Levels = tuple[int, ...]

# Rungs between the two runs whose difference estimates an error: half the points, or eight times the tolerance.
STRIDE = 3
_LOOSEST_TOLERANCE = 3e-3  # beyond this, rejected steps cost more than longer ones save
# What a step spends on one component at one point, on one of an isotherm's terms, and on one product in a matrix.
_SECONDS_PER_VALUE, _SECONDS_PER_TERM, _SECONDS_PER_PRODUCT = 2.5e-7, 1.5e-8, 5e-10
_BULK_PRODUCTS = 100  # for each point along the column, with one component


class Ladder(NamedTuple):
    """The grids of one scheme."""

    scheme: Callable  # from a size to the scheme
    sizes: tuple[int, ...]  # from coarse to fine
    first: int  # the size at which a search starts
    shared: tuple[int, ...]  # the sizes that are compiled; smaller grids are padded to one of these


def _doubling(smallest: int, largest: int) -> tuple[int, ...]:
    """1, 2, 3, 4, 5, 6, 8, 10, 12, 16, ...: three sizes for each doubling."""
    sizes = (1, 2, 3, *(size * 2**doublings for doublings in range(12) for size in (4, 5, 6)))
    return tuple(size for size in sizes if smallest <= size <= largest)


def _graded_shells(count: int) -> Shells:
    """Shells that get thinner outwards, where most of the volume is and where a front first enters."""
    return Shells(count, tuple(np.sqrt(np.linspace(0, 1, count + 1)).tolist()))


ELEMENTS = Ladder(Galerkin, _doubling(1, 1024), 8, (16, 64, 256, 1024))
CELLS = Ladder(FiniteVolumes, _doubling(8, 8192), 128, (256, 1024, 4096, 8192))
NODES = Ladder(Radau, (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 18, 21, 24, 28, 32), 6, (9, 14, 21, 32))
SHELLS = Ladder(_graded_shells, _doubling(2, 512), 32, (32, 64, 128, 256, 512))


def shared_grid(grid: Grid | None) -> Grid | None:
    """The smallest of the compiled sizes that holds a grid from these ladders."""

    def shared(scheme: Any, *ladders: Ladder) -> Any:
        candidates = (ladder.scheme(size) for ladder in ladders for size in ladder.shared)
        return next(each for each in candidates if type(each) is type(scheme) and each.points >= scheme.points)

    if grid is None:
        return None
    return Grid(shared(grid.axial, ELEMENTS, CELLS), grid.radial and shared(grid.radial, NODES, SHELLS))


class SchemeFamily:
    """A choice of schemes for a process: `along` the units that bind, and `across` the particles.

    Its `Levels` follow the units in the order of the flow, first along and then across each. The last is in time.
    """

    def __init__(self, process: Process, accuracy: float, along: Ladder = ELEMENTS, across: Ladder = NODES) -> None:
        self.process, self.accuracy = process, accuracy
        self._by_unit: list[list[Ladder]] = []
        for unit in process.units:
            own = [] if isinstance(unit, Tank) else [ELEMENTS if binding_of(unit) is None else along]
            self._by_unit.append([*own, across] if diffuses_in_pores(unit) else own)
        self.ladders = [ladder for own in self._by_unit for ladder in own]

    @cached_property
    def tolerances(self) -> list[float]:
        """The ladder in time, which halves from ten times the accuracy."""
        halving = [10 * self.accuracy / 2**halvings for halvings in range(24)]
        return [tolerance for tolerance in halving if LEAST_TOLERANCE <= tolerance <= _LOOSEST_TOLERANCE]

    @property
    def first(self) -> Levels:
        """Where a search starts. The tolerance there is at most half the accuracy."""
        in_time = max(sum(tolerance > self.accuracy / 2 for tolerance in self.tolerances), STRIDE)
        return self.clipped((*(ladder.sizes.index(ladder.first) for ladder in self.ladders), in_time))

    def clipped(self, levels: Levels) -> Levels:
        """The nearest levels that exist."""
        lengths = [*(len(ladder.sizes) for ladder in self.ladders), len(self.tolerances)]
        return tuple(int(min(max(level, 0), length - 1)) for level, length in zip(levels, lengths, strict=True))

    def moved(self, levels: Levels, rungs: int, *directions: int) -> Levels:
        """The levels so many rungs finer in these directions, as far as their ladders reach."""
        return self.clipped(tuple(level + rungs * (i in directions) for i, level in enumerate(levels)))

    def shared_levels(self, levels: Levels) -> Levels:
        """The smallest of the compiled sizes that hold these levels. The tolerance has no size, and is left out."""
        shared = []
        for ladder, level in zip(self.ladders, levels[:-1], strict=True):
            size = min(size for size in ladder.shared if size >= ladder.sizes[level])
            shared.append(ladder.sizes.index(size))
        return tuple(shared)

    def grids(self, levels: Levels) -> tuple[Grid | None, ...]:
        """Each unit's grid, and None for a tank."""
        remaining, grids = iter(levels), []
        for own in self._by_unit:
            schemes = [ladder.scheme(ladder.sizes[next(remaining)]) for ladder in own]
            grids.append(Grid(*schemes) if schemes else None)
        return tuple(grids)

    def seconds_per_attempt(self, levels: Levels) -> float:
        """Roughly what one step takes on one core. It is a formula, so that a search goes the same way every time."""
        process, grids = self.process, self.grids(levels)
        components, isotherm = process.feed.components, process.isotherm
        per_point = _SECONDS_PER_VALUE * components
        if isotherm is not None and not is_worth_a_table(process, count_points(grids)):
            per_point += _SECONDS_PER_TERM * isotherm.row_cost
        seconds = per_point * max(count_points(grids), 1)
        for grid in filter(None, grids):
            # Dense blocks couple all components at the points of an element, and at a polynomial's nodes.
            nodes = grid.radial.points if isinstance(grid.radial, Radau) else 1
            seconds += _SECONDS_PER_PRODUCT * grid.axial.points * components**3 * (_BULK_PRODUCTS + nodes**3)
        return seconds

    def solver(self, levels: Levels, max_steps: int) -> Solver:
        return Solver(self.grids(levels), self.tolerances[levels[-1]], max_steps)


def families(process: Process, accuracy: float) -> list[SchemeFamily]:
    """The families to try in turn.

    Polynomials come first, since they need the fewest points. They ripple at sharp fronts, which a steep binding may
    not survive, so finite volumes then replace them across the particles, and at last along the column too.
    """
    choices = [(ELEMENTS, NODES)]
    if any(map(diffuses_in_pores, process.units)):
        choices.append((ELEMENTS, SHELLS))
    if any(binding_of(unit) is not None and not isinstance(unit, Tank) for unit in process.units):
        choices.append((CELLS, SHELLS))
    return [SchemeFamily(process, accuracy, along, across) for along, across in choices]
