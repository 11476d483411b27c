"""Categorical inputs, whose values are levels without an order, such as the names of resins.

A table of inputs has three forms:

    as given     a categorical column holds names or numbers
    as numbers   a name is replaced by its position among the sorted levels, so that JAX can take the table
    for a GP     each level has a column of its own, which is 1 in its rows and else 0

A GP's lengthscale along such an indicator says how far that level's function departs from the others'. So levels that
behave alike share their rows, and levels that differ do not. The first indicator takes the place of its input, and the
others follow the last input, so that every input keeps its number. Two levels need only one indicator.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from gprjax.core.checks import array_module, is_traced
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label
from gprjax.inference.space import Numbers

Level = str | float

_ROWS_PER_LEVEL = 2  # on average; text that repeats less often names the rows, and explains nothing


class Category(NamedTuple):
    """The input with this `column` number, and its sorted `levels`, which are all names or all numbers."""

    column: int
    levels: tuple[Level, ...]

    @property
    def numbers(self) -> Float[np.ndarray, " levels"]:
        """What stands for each level in a table of numbers."""
        return np.array(range(len(self.levels)) if isinstance(self.levels[0], str) else self.levels, float)

    @property
    def names(self) -> list[str]:
        return [name_of(level) for level in self.levels]

    def encoded(self, cells: Any, label: Label) -> Float[np.ndarray, " rows"]:
        """The number for each cell. A cell that holds such a number already is left as it is."""
        numbers = self.numbers.tolist()
        known: dict[Any, float] = dict(zip([*numbers, *self.levels], numbers * 2, strict=True))
        try:
            return np.array([known[cell if cell in known else _as_level(cell, self.levels)] for cell in cells], float)
        except KeyError as error:
            level = name_of(error.args[0])
            raise InputError(
                f'{label.name} is "{level}", and the model has no rows of that level. {suggestion(level, self.names)}'
            ) from None

    def decoded(self, numbers: np.ndarray) -> list[Level]:
        return [self.levels[position] for position in np.searchsorted(self.numbers, numbers)]


Categories = tuple[Category, ...]


class Indicators(NamedTuple):
    """For each of a GP's columns, the input that it comes from, and the level that it marks, or else NaN."""

    sources: Int[np.ndarray, " columns"]
    marks: Float[np.ndarray, " columns"]

    @classmethod
    def of(cls, inputs: int, categories: Categories) -> "Indicators":
        sources, marks = list(range(inputs)), [np.nan] * inputs
        for category in categories:
            marks[category.column], *others = category.numbers
            if len(others) > 1:
                sources += [category.column] * len(others)
                marks += others
        return cls(np.array(sources), np.array(marks))

    def of_table(self, table: Numbers) -> Numbers:
        """A table of numbers, as a GP sees it."""
        xp = array_module(self, table)
        columns, marks = xp.asarray(table)[:, self.sources], self.marks[None, :]
        return xp.where(xp.isnan(marks), columns, xp.where(columns == marks, 1.0, 0.0))


def with_indicators(table: Numbers, categories: Categories) -> Numbers:
    """A table of numbers, as a GP sees it."""
    return Indicators.of(table.shape[1], categories).of_table(table) if categories else table


def without_indicators(seen: np.ndarray, inputs: int, categories: Categories) -> np.ndarray:
    """The inverse of `with_indicators`."""
    table, sources = np.array(seen[:, :inputs]), Indicators.of(inputs, categories).sources
    for category in categories:
        own = seen[:, sources == category.column]
        table[:, category.column] = category.numbers[np.where(own.any(axis=1), own.argmax(axis=1), -1)]
    return table


def indicator_names(labels: Sequence[Label], categories: Categories) -> list[str]:
    """A name for each of a GP's columns, such as "resin=Capto Q"."""
    by_column = {category.column: category for category in categories if len(category.levels) > 2}
    return [
        labels[source].name + (f"={name_of(by_column[source].decoded([mark])[0])}" if source in by_column else "")  # pyright: ignore[reportArgumentType]
        for source, mark in zip(*Indicators.of(len(labels), categories), strict=True)
    ]


def columns_of(X: Any) -> list[Any]:
    """The columns of a frame, an array or nested lists, each with cells of its own type. A vector is one column."""
    if hasattr(X, "iloc"):
        return [X] if X.ndim == 1 else [X.iloc[:, column] for column in range(X.shape[1])]
    cells = _cells(X)
    if cells.ndim not in (1, 2) or 0 in cells.shape[1:]:
        raise InputError(f"X must have the shape (points,) or (points, columns), but has {cells.shape}.")
    return [cells] if cells.ndim == 1 else list(cells.T)


def find_categories(columns: Sequence[Any], chosen: Sequence[bool], labels: Sequence[Label]) -> Categories:
    """The `chosen` columns, those of pandas' categorical type, and those that hold text."""
    found = []
    for index, (column, label) in enumerate(zip(columns, labels, strict=True)):
        is_declared = chosen[index] or column.dtype.name == "category"
        if not is_declared and column.dtype.kind != "O":
            continue
        cells = [_as_level(cell) for cell in column]
        names = {cell for cell in cells if isinstance(cell, str)}
        if not cells or not (is_declared or any(names)):
            continue
        for row, cell in enumerate(cells):
            if cell == "" or not (isinstance(cell, str) or np.isfinite(cell)):
                raise InputError(
                    f"{label.name} has no value in row {row}, counted from 0. Fill it in, or drop the row."
                )
        if not is_declared:
            _require_levels(cells, names, label)
        found.append(Category(index, tuple(sorted(set(map(name_of, cells) if names else cells)))))  # pyright: ignore[reportArgumentType]
    return tuple(found)


def _require_levels(cells: list[Level], names: set[str], label: Label) -> None:
    """Refuse text that is more likely a fault in a column of numbers, or a name for each row."""
    remedy = f'If it is a category, say so with categorical="{label.name}".'
    if not all(isinstance(cell, str) for cell in cells):
        raise InputError(f'{label.name} holds both numbers and text, such as "{min(names)}". Correct it. {remedy}')
    if len(names) > max(2, len(cells) / _ROWS_PER_LEVEL):
        raise InputError(f"{label.name} has {len(names)} different texts in {len(cells)} rows. Leave it out. {remedy}")


def as_numbers(X: Any, categories: Categories, labels: Sequence[Label]) -> Any:
    """Points as given, or one point, with a number for each level. Any other fault is left for the caller to find."""
    if not categories or is_traced(X):
        return X
    cells = _cells(X)
    cells = cells.astype(float if cells.dtype.kind in "biuf" else object)
    is_table = cells.shape[-1:] == (len(labels),) or (len(labels) == 1 and cells.ndim < 2)
    if is_table:
        rows = cells.reshape(-1, len(labels))
        for category in categories:
            rows[:, category.column] = category.encoded(rows[:, category.column].tolist(), labels[category.column])
        return rows.reshape(cells.shape)
    return np.zeros(cells.shape)


def as_given(table: np.ndarray, categories: Categories) -> np.ndarray:
    """The inverse of `as_numbers`, along the last axis. With names among the levels, it is an array of objects."""
    if not any(isinstance(category.levels[0], str) for category in categories):
        return table
    rows = table.reshape(-1, table.shape[-1])
    cells = rows.astype(object)
    for category in categories:
        cells[:, category.column] = category.decoded(rows[:, category.column])
    return cells.reshape(table.shape)


def name_of(level: Level) -> str:
    return level if isinstance(level, str) else f"{level:.15g}"


def _cells(X: Any) -> np.ndarray:
    """An array of numbers if X is one, and else of objects. NumPy alone would turn numbers beside text into text."""
    try:
        cells = np.asarray(X)
    except jax.errors.TracerArrayConversionError:
        raise InputError("X must be concrete here: call this outside jit, vmap and grad.") from None
    except ValueError:
        raise InputError("X must be a rectangular array, with the same number of inputs in each row.") from None
    return np.asarray(X, object) if cells.dtype.kind in "OUST" else cells


def _as_level(cell: Any, levels: tuple[Level, ...] = ()) -> Level:
    """A cell as a number if it reads as one, and else as text. Where `levels` are names, text stays text."""
    if isinstance(cell, str) and levels and isinstance(levels[0], str):
        return cell.strip()
    try:
        return float(cell)
    except (TypeError, ValueError):
        return "" if cell is None or str(cell) in ("<NA>", "NaT") else str(cell).strip()
