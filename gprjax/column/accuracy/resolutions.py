"""The resolutions that `refine` chooses among: one ladder of levels for each grid direction, and one for time."""

from bisect import bisect_left
from typing import NamedTuple

from gprjax.column.model.process import Process
from gprjax.column.model.solver import FiniteVolumes, Galerkin, Grid, Radau, Shells, Solver
from gprjax.column.model.units import Tank

Levels = tuple[int, ...]

_SIZES = (1, 2, 3, *(size << doublings for doublings in range(12) for size in (4, 5, 6)))


class Ladder(NamedTuple):
    rungs: tuple[float, ...]  # from coarse to fine
    first: int
    stride: int  # rungs between the runs whose difference estimates an error
    rooms: tuple[int, ...] = ()  # sizes that are compiled


def _sizes(smallest: int, first: int, rooms: tuple[int, ...], stride: int = 3) -> Ladder:
    rungs = tuple(size for size in _SIZES if smallest <= size <= rooms[-1])
    return Ladder(rungs, rungs.index(first), stride, rooms)


_ELEMENTS = _sizes(1, 8, (16, 64, 256, 1024))
_CELLS = _sizes(8, 128, (256, 1024, 4096, 8192))
_NODES = Ladder((2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 18, 21, 24, 28, 32), 4, 3, (9, 14, 21, 32))
_SHELLS = _sizes(2, 32, (64, 256, 512))


class SchemeFamily(NamedTuple):
    """A choice of schemes for a process. Levels are along each unit, across each particle, and last in time."""

    process: Process
    accuracy: float
    cells: bool  # finite volumes along the units that bind
    shells: bool

    def _directions(self) -> list[tuple[Ladder | None, Ladder | None]]:
        def along(binds: bool) -> Ladder:
            return _CELLS if self.cells and binds else _ELEMENTS

        return [
            (
                None if isinstance(unit, Tank) else along(getattr(unit, "binding", None) is not None),
                None if getattr(unit, "pore_diffusion", None) is None else _SHELLS if self.shells else _NODES,
            )
            for unit in self.process.units
        ]

    @property
    def ladders(self) -> list[Ladder]:
        tolerances = [10 * self.accuracy / 2**i for i in range(24)]
        rungs = tuple(tolerance for tolerance in tolerances if 1e-12 <= tolerance <= 3e-3)
        first = min(sum(tolerance > self.accuracy / 2 for tolerance in rungs), len(rungs) - 1)
        return [*(ladder for pair in self._directions() for ladder in pair if ladder), Ladder(rungs, max(first, 3), 3)]

    def room(self, levels: Levels) -> Levels:
        """The smallest of the standard sizes that hold these levels."""
        rooms = (
            ladder.rooms[bisect_left(ladder.rooms, ladder.rungs[i])]
            for ladder, i in zip(self.ladders, levels[:-1], strict=False)
        )
        return (*(ladder.rungs.index(room) for ladder, room in zip(self.ladders[:-1], rooms, strict=True)), 0)

    def grids(self, levels: Levels) -> tuple[Grid | None, ...]:
        remaining = iter(levels)

        def size(ladder: Ladder) -> int:
            return int(ladder.rungs[next(remaining)])

        return tuple(
            along
            and Grid(
                (FiniteVolumes if along is _CELLS else Galerkin)(size(along)),
                across and (Shells if across is _SHELLS else Radau)(size(across)),
            )
            for along, across in self._directions()
        )

    def solver(self, levels: Levels, max_steps: int) -> Solver:
        return Solver(self.grids(levels), self.ladders[-1].rungs[levels[-1]], max_steps)


def families(process: Process, accuracy: float) -> list[SchemeFamily]:
    """Polynomials first. They ripple at sharp fronts, which a steep binding may not survive."""
    binds = [unit for unit in process.units if getattr(unit, "binding", None) and not isinstance(unit, Tank)]
    particles = any(getattr(unit, "pore_diffusion", None) is not None for unit in process.units)
    choices = [(False, False), *[(False, True)] * particles, *[(True, True)] * bool(binds)]
    return [SchemeFamily(process, accuracy, *choice) for choice in choices]
