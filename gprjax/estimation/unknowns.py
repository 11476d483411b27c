"""Which values are estimated, and the flat vector that stands for them."""

import copy
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gprjax.core.checks import array_module, as_numpy, on_device
from gprjax.core.errors import InputError, suggestion
from gprjax.estimation.experiment import Experiment, titles
from gprjax.inference.free import Free, FreeValues, as_free
from gprjax.inference.parameters import Value, replace, select, values

MOST_UNKNOWNS = 5_000
_RANGES = {"real": (-np.inf, np.inf), "positive": (0.0, np.inf), "fraction": (0.0, 1.0)}


class Unknown(NamedTuple):
    """One number. Its coordinate is its logarithm if positive, its logit if a fraction, or else `value / scale`."""

    name: str
    path: str
    kind: str
    scale: float
    start: float
    lower: float
    upper: float
    prior_mean: float
    prior_std: float


class Placement(NamedTuple):
    """One experiment's arrays that hold unknowns, as a flat vector, and each entry's unknown (-1 for none)."""

    paths: tuple[str, ...]
    base: np.ndarray
    unknown: np.ndarray


def with_values(experiment: Experiment, paths: tuple[str, ...], flat: Any) -> Experiment:
    """The experiment with the arrays at `paths` filled from a flat vector."""
    known = {value.path: value for value in values(experiment)}
    chosen, new, at = [known[path] for path in paths], [], 0
    for value in chosen:
        size = np.size(value.array)
        part = flat[at : at + size].reshape(np.shape(value.array))
        new.append(on_device(part))
        at += size
    return replace(experiment, chosen, new)


class Unknowns:
    """All unknowns of some experiments. `start`, the bounds and the priors are vectors of coordinates."""

    def __init__(self, experiments: Sequence[Experiment], free: FreeValues) -> None:
        self.items: list[Unknown] = []
        self._numbers: dict[tuple[str, str], int] = {}
        self._titles = titles(experiments)
        self._places: list[dict[str, tuple[np.ndarray, np.ndarray]]] = [{} for _ in experiments]
        for each in as_free(free):
            self._add(each, experiments)
        if not 0 < len(self.items) <= MOST_UNKNOWNS:
            raise InputError(f'free names {len(self.items)} values. Name from 1 to {MOST_UNKNOWNS:,}, as ["porosity"].')
        self.layouts = [_layout(places) for places in self._places]
        columns: Any = Unknown._make(map(np.array, zip(*self.items, strict=True)))
        self.kind, self.scale = np.asarray(columns.kind), np.asarray(columns.scale)
        self.start, self.lower, self.upper, mean = map(self.coordinates, columns[4:8])
        self.prior_mean = np.where(np.isfinite(columns.prior_std), mean, self.start)
        self.prior_precision = (self.slopes(self.prior_mean) / columns.prior_std) ** 2

    def __len__(self) -> int:
        return len(self.items)

    def coordinates(self, natural: Any) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            odds = np.where(self.kind == "fraction", natural / (1 - natural), natural)
            return np.where(self.kind == "real", natural / self.scale, np.log(odds))

    def natural(self, u: Any) -> Any:
        """The values in their own units."""
        xp = array_module(u)
        grown = xp.exp(xp.clip(xp.where(self.kind == "real", 0, u), -700, 700))
        return xp.where(self.kind == "real", u * self.scale, grown / (1 + (self.kind == "fraction") * grown))

    def slopes(self, u: np.ndarray) -> np.ndarray:
        """d natural / d u."""
        value = self.natural(u)
        return np.where(self.kind == "real", self.scale, value * np.where(self.kind == "fraction", 1 - value, 1))

    def flats(self, u: Any) -> list[Any]:
        """Each experiment's flat vector."""
        natural, xp = self.natural(u), array_module(u)
        return [xp.where(layout.unknown >= 0, natural[layout.unknown], layout.base) for layout in self.layouts]

    def rebuild(self, experiments: Sequence[Experiment], u: Any) -> list[Experiment]:
        rows = zip(experiments, self.layouts, self.flats(u), strict=True)
        return [with_values(experiment, layout.paths, flat) for experiment, layout, flat in rows]

    def only(self, numbers: Sequence[int], paths: set[str]) -> "Unknowns":
        """The same coordinates, as they act on the arrays at `paths` in some of the experiments."""
        part = copy.copy(self)
        part.layouts = [_layout({path: own for path, own in self._places[i].items() if path in paths}) for i in numbers]
        return part

    def _add(self, free: Free, experiments: Sequence[Experiment]) -> None:
        errors, added = [], 0
        for number in self._chosen(free):
            try:
                found = select(experiments[number], free.path)
            except InputError as error:
                errors.append(error)
                continue
            added += sum(self._place(free, value, number, experiments[number]) for value in found)
        if not added:
            raise next(iter(errors), None) or InputError(
                f'"{free.path}" is on the edge of its range, where no gradient can move it. Give it a start inside.'
            )

    def _chosen(self, free: Free) -> list[int]:
        count = len(self._titles)
        wanted = range(count) if free.experiments is None else free.experiments
        wanted = [wanted] if isinstance(wanted, str | int) else wanted
        for each in wanted:
            if each not in self._titles and each not in range(count):
                raise InputError(
                    f'"{free.path}": there is no experiment "{each}". {suggestion(str(each), self._titles)}'
                )
        return [self._titles.index(each) if isinstance(each, str) else each for each in wanted]

    def _place(self, free: Free, value: Value, number: int, experiment: Experiment) -> int:
        """Give each element of one array an unknown, and count them."""
        array, parts = np.asarray(value.array, float), value.path.split(".")
        path = ".".join(parts[: len(parts) - len(value.element)])
        _, index = self._places[number].setdefault(path, (array.ravel(), np.full(array.size, -1)))
        cells = np.arange(array.size).reshape(array.shape)[value.element]
        options = _options(free, array[value.element], value.constraint)
        scales = np.broadcast_to(_scale(path, array, experiment), array.shape).ravel()
        own = free.per_experiment or free.experiments is not None
        among = [number] if free.per_experiment else self._chosen(free) if own else []
        tag, (least, most), count = ", ".join(self._titles[i] for i in among), _RANGES[value.constraint], 0
        for cell, start, *limits in zip(np.ravel(cells), *options, strict=True):
            if not least < start < most:  # a rate of zero or an unmeasured loading stays as it is
                continue
            element = np.array(np.unravel_index(cell, array.shape), int)[np.array(array.shape, int) > 1]
            name = path.removeprefix("process.") + (f"[{', '.join(map(str, element))}]" if len(element) else "")
            unknown = self._numbers.setdefault((name, tag), len(self.items))
            item = Unknown(
                f"{name} ({tag})" if tag else name, path, value.constraint, float(scales[cell]), start, *limits
            )
            if index[cell] >= 0:
                raise InputError(f'"{name}" is named twice in free. Remove one, or name single elements as "kkin[1]".')
            if unknown == len(self.items):
                self.items.append(item)
            elif self.items[unknown].start != start:
                logging.getLogger("gprjax").warning(
                    '"%s" differs between the experiments, but one shared value is estimated, starting from the first. '
                    "Set per_experiment if they really differ.",
                    name,
                )
            index[cell], count = unknown, count + 1
        return count


def _layout(places: dict[str, tuple[np.ndarray, np.ndarray]]) -> Placement:
    base, index = ([place[part] for place in places.values()] for part in (0, 1))
    return Placement(tuple(places), np.concatenate([[], *base]), np.concatenate([[], *index]).astype(int))


def _scale(path: str, array: np.ndarray, experiment: Experiment) -> Any:
    """The size of a change that counts as large, for a value that may be zero or negative."""
    if path.endswith("isotherm.coefficients"):
        return 1.0
    if path == "baseline":
        peaks = np.abs(np.nan_to_num(np.asarray(experiment.measured))).max(axis=0)
        return np.where(peaks > 0, peaks, 1)
    return np.abs(np.nan_to_num(array)).max() or np.abs(np.asarray(experiment.process.feed.concentrations)).max() or 1.0


def _options(free: Free, now: np.ndarray, constraint: str) -> list[np.ndarray]:
    """The start, both bounds, and the prior's mean and standard deviation, for each element."""
    least, most = _RANGES[constraint]
    if free.prior is not None and (not isinstance(free.prior, Sequence) or len(free.prior) != 2):
        raise InputError(f'The prior of "{free.path}" must be a mean and a standard deviation.')
    given = free.start, free.lower, free.upper, *(free.prior or (None, None))
    names, columns = ("start", "lower", "upper", "prior", "prior"), []
    for name, option, default in zip(names, given, (now, least, most, np.nan, np.inf), strict=True):
        array = np.asarray(default) if option is None else as_numpy(option, f'{name} of "{free.path}"')
        if array.size not in (1, now.size) or (option is not None and np.isnan(array).any()):
            raise InputError(f'{name} of "{free.path}" must be one number, or one per element ({now.size}).')
        columns.append(np.broadcast_to(array.ravel(), now.size))
    start, lower, upper, mean, std = columns
    lower, upper = np.maximum(lower, least), np.minimum(upper, most)
    if np.any(lower >= upper):
        raise InputError(f'The bounds of "{free.path}" leave no room. Put lower below upper, within {least} to {most}.')
    if free.prior is not None and not np.all((mean > least) & (mean < most) & (std > 0)):
        raise InputError(f'The prior of "{free.path}" needs a mean between {least} and {most}, and a positive width.')
    inside = (start > least) & (start < most)
    if free.start is not None and not np.all(inside & (start >= lower) & (start <= upper)):
        raise InputError(f'The start of "{free.path}" is outside its bounds or its range. Move it inside.')
    return [np.where(inside, np.clip(start, lower, upper), start), lower, upper, mean, std]
