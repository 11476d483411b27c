"""Which values of which experiments are estimated.

The numbers to fit form one `Space`, in whose levels (logarithms, logits or scaled values) every estimation steps. This
module adds what is particular to experiments: a number may be shared by several of them, and each experiment must find
its own numbers in the common vector.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from gprjax.core.checks import array_module, on_device
from gprjax.core.errors import InputError, suggestion
from gprjax.estimation.experiment import Experiment, titles
from gprjax.inference.free import Free, FreeValues, as_free
from gprjax.inference.parameters import Value, replace, select, values
from gprjax.inference.space import Numbers, Space

Levels = Float[np.ndarray, " unknowns"]

MOST_UNKNOWNS = 5_000
FIXED = -1  # in a `Placement`, an element that is not estimated


class Placement(NamedTuple):
    """One array of one experiment, flattened: the values that it has now, and the unknown that stands for each."""

    now: Float[np.ndarray, " elements"]
    unknown: Int[np.ndarray, " elements"]


@dataclass(frozen=True)
class Unknowns:
    """The `names` and the `space` of all unknowns, and for each experiment the `placements` of its arrays, by path.

    The arrays that hold unknowns reach compiled code as one flat vector per experiment, in the order of their paths.
    """

    names: list[str]
    space: Space
    placements: list[dict[str, Placement]]

    @classmethod
    def of(cls, experiments: Sequence[Experiment], free: FreeValues) -> "Unknowns":
        """The unknowns that `free` names in these experiments."""
        collector = _UnknownCollector(experiments)
        for each in as_free(free):
            collector.add(each)
        count = len(collector.numbers)
        if not 0 < count <= MOST_UNKNOWNS:
            raise InputError(f'free names {count} values. Name from 1 to {MOST_UNKNOWNS:,}, as ["porosity"].')
        return cls(list(collector.numbers), Space.join(collector.spaces), collector.placements)

    def __len__(self) -> int:
        return len(self.names)

    def paths(self, experiment: int) -> tuple[str, ...]:
        """Of the arrays of one experiment that hold unknowns."""
        return tuple(self.placements[experiment])

    def flat_values(self, levels: Numbers) -> list[Numbers]:
        """Each experiment's flat vector, at these levels."""
        xp = array_module(levels)
        estimated = self.space.values(levels)
        return [xp.where(own.unknown == FIXED, own.now, estimated[own.unknown]) for own in self._joined()]

    def flat_directions(
        self, levels: Levels, basis: Float[np.ndarray, "unknowns directions"]
    ) -> list[Float[np.ndarray, "elements directions"]]:
        """The derivatives of each experiment's flat vector along the columns of `basis`, which are changes of level."""
        changes = self.space.slopes(levels)[:, None] * basis
        return [np.where(own.unknown[:, None] == FIXED, 0, changes[own.unknown]) for own in self._joined()]

    def rebuild(self, experiments: Sequence[Experiment], levels: Numbers) -> list[Experiment]:
        """The experiments with the unknowns at these levels."""
        rows = zip(experiments, self.placements, self.flat_values(levels), strict=True)
        return [with_values(experiment, tuple(placements), flat) for experiment, placements, flat in rows]

    def only(self, experiments: Sequence[int], paths: Collection[str]) -> "Unknowns":
        """The same unknowns, as they act on the arrays at `paths` in some of the experiments."""
        kept = [{path: own for path, own in self.placements[i].items() if path in paths} for i in experiments]
        return Unknowns(self.names, self.space, kept)

    def _joined(self) -> list[Placement]:
        """For each experiment, the placements of all its arrays as one."""
        empty = Placement(np.zeros(0), np.zeros(0, int))
        return [Placement(*map(np.concatenate, zip(empty, *own.values(), strict=True))) for own in self.placements]


def with_values(experiment: Experiment, paths: tuple[str, ...], flat: Numbers) -> Experiment:
    """The experiment with the arrays at `paths` filled from a flat vector."""
    by_path = {value.path: value for value in values(experiment)}
    chosen = [by_path[path] for path in paths]
    arrays = []
    start = 0
    for value in chosen:
        end = start + np.size(value.array)
        arrays.append(on_device(flat[start:end].reshape(np.shape(value.array))))
        start = end
    return replace(experiment, chosen, arrays)


class _UnknownCollector:
    """Gives each freed element an unknown. Elements of different experiments share one if they get the same name."""

    def __init__(self, experiments: Sequence[Experiment]) -> None:
        self.experiments = experiments
        self.titles = titles(experiments)
        self.numbers: dict[str, int] = {}  # of the unknowns, by name
        self.spaces: list[Space] = []  # one for each unknown
        self.placements: list[dict[str, Placement]] = [{} for _ in experiments]

    def add(self, free: Free) -> None:
        """Free a value in each experiment that has it, of which there must be one."""
        absences = []
        placed = 0
        for number in self._experiments_of(free):
            try:
                found = select(self.experiments[number], free.path)
            except InputError as absence:
                absences.append(absence)
                continue
            placed += sum(self._place(free, value, number) for value in found)
        if placed:
            return
        if absences:
            raise absences[0]
        raise InputError(
            f'"{free.path}" is on the edge of its range, where no gradient can move it. Give it a start inside.'
        )

    def _experiments_of(self, free: Free) -> list[int]:
        every = range(len(self.experiments))
        wanted = every if free.experiments is None else free.experiments
        wanted = [wanted] if isinstance(wanted, str | int) else wanted
        for each in wanted:
            if each not in self.titles and each not in every:
                raise InputError(
                    f'"{free.path}": there is no experiment "{each}". {suggestion(str(each), self.titles)}'
                )
        return [self.titles.index(each) if isinstance(each, str) else each for each in wanted]

    def _owners(self, free: Free, number: int) -> str:
        """The end of an unknown's name, which says whose it is unless all experiments share it."""
        if free.per_experiment:
            return f" ({self.titles[number]})"
        if free.experiments is None:
            return ""
        return f" ({', '.join(self.titles[i] for i in self._experiments_of(free))})"

    def _place(self, free: Free, value: Value, number: int) -> int:
        """Give an unknown to each element of one array that can move, and count them."""
        array = np.asarray(value.array, float)
        path = value.path.rsplit(".", len(value.element))[0]  # of the whole array
        placement = self.placements[number].setdefault(path, Placement(array.ravel(), np.full(array.size, FIXED)))
        cells = np.arange(array.size).reshape(array.shape)[value.element].ravel()
        scales = np.broadcast_to(_large_change(path, array, self.experiments[number]), array.shape)
        space = Space.of(free, array[value.element], value.constraint, scales[value.element])

        movable = np.flatnonzero(space.movable).tolist()
        for i in movable:
            name = _element_name(path, array.shape, int(cells[i]))
            if placement.unknown[cells[i]] != FIXED:
                raise InputError(f'"{name}" is named twice in free. Remove one, or name single elements as "kkin[1]".')
            placement.unknown[cells[i]] = self._number(name + self._owners(free, number), space.take([i]))
        return len(movable)

    def _number(self, name: str, space: Space) -> int:
        """Of the unknown with this name, which is new unless an earlier experiment has it."""
        if name not in self.numbers:
            self.numbers[name] = len(self.spaces)
            self.spaces.append(space)
        first = self.spaces[self.numbers[name]]
        if not np.allclose(first.values(first.start), space.values(space.start), rtol=1e-9, atol=0):
            logging.getLogger("gprjax").warning(
                '"%s" differs between the experiments, but one shared value is estimated, starting from the first. '
                "Set per_experiment if they really differ.",
                name,
            )
        return self.numbers[name]


def _element_name(path: str, shape: tuple[int, ...], cell: int) -> str:
    """Such as "column.porosity" or "gain[1]". An axis of length one gets no index."""
    indices = [str(index) for index, size in zip(np.unravel_index(cell, shape), shape, strict=True) if size > 1]
    name = path.removeprefix("process.")
    return f"{name}[{', '.join(indices)}]" if indices else name


def _large_change(path: str, array: np.ndarray, experiment: Experiment) -> float | np.ndarray:
    """The size of a change that counts as large, for a value that may be zero or negative."""
    if path.endswith("isotherm.coefficients"):  # which are logarithms already
        return 1.0
    if path == "baseline":
        peaks = np.abs(np.nan_to_num(np.asarray(experiment.measured))).max(axis=0)
        return np.where(peaks > 0, peaks, 1)
    own_size = np.abs(np.nan_to_num(array)).max()
    feed_size = np.abs(np.asarray(experiment.process.feed.concentrations)).max()
    return float(own_size or feed_size or 1)
