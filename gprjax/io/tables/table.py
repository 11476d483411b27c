"""A table as it was read: labelled columns of cells, which become numbers on request."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice

import numpy as np

from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label
from gprjax.io.tables import units
from gprjax.io.tables.cells import (
    Cell,
    Habits,
    as_text,
    has_unit,
    is_failed_number,
    is_gap,
    is_number,
    is_text,
    readings,
    sole_mark,
)
from gprjax.io.tables.header import parse_label
from gprjax.io.tables.sheet import SAMPLE_ROWS

Cells = np.ndarray | Sequence[Cell]
"""One column: an array of numbers with NaN for gaps, or cells as they were read."""

_PLAIN_CHARACTERS = b"0123456789.,eE+-\n"
_MOST_LISTED = 8
"""How many rows or values a message lists."""


@dataclass(eq=False, repr=False)
class Table:
    """Labelled columns of cells. A column becomes numbers only when asked for, so unused ones may hold anything."""

    source: str
    labels: tuple[Label, ...]
    columns: list[Cells]
    rows: Sequence[int]
    """Each row's number in the file."""
    notes: list[str] = field(default_factory=list)
    """How the file was read, and which rows were left out."""
    has_header: bool = True
    decimal: str | None = None
    """The decimal mark, if the user or the format has settled it."""
    facts: dict[str, str] = field(default_factory=dict)
    """The adsorbate and the adsorbent, where the file states them."""
    blocks: tuple[str, ...] = ()
    """The headings over sets of columns that repeat side by side."""
    whole: "Table | None" = None
    """The table from which these rows were chosen. All of its cells show how numbers are written."""

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """How the file was read."""
        return "; ".join([f"{self.source}: {len(self):,} row{'s' * (len(self) != 1)}", *self.notes])

    def matches(self, name: str) -> list[int]:
        """The columns called `name`: exactly if there are any, or else ignoring unit, case and punctuation."""
        wanted = parse_label(name)
        if any(fold(label.name) == fold(name) for label in self.labels):  # as q(A), whose brackets hold no unit
            wanted = Label(name) if wanted.unit else wanted
        for spelling in (str, lambda label: label.name, lambda label: fold(label.name)):
            found = [i for i, label in enumerate(self.labels) if spelling(label) == spelling(wanted)]
            if found:
                return found
        return []

    def find(self, column: int | str) -> int:
        """The index of a column, given as an index, a name, or a position from "1"."""
        if not isinstance(column, str):
            return column
        found = self.matches(column)
        if not found and column.isdecimal() and 1 <= int(column) <= len(self.labels):
            return int(column) - 1
        if len(found) > 1:
            places = " and ".join(str(i + 1) for i in found)
            raise InputError(f'{self.source}: columns {places} are all called "{column}". Rename or remove one.')
        if not found:
            known = [label.name for label in self.labels if label.name]
            raise InputError(f'{self.source} has no column "{column}". {suggestion(column, known)}')
        return found[0]

    def find_all(self, names: Sequence[str]) -> list[int]:
        """The indices of several columns. A word that names no column may be a list with commas."""
        return [self.find(part) for name in names for part in ([name] if self.matches(name) else name.split(","))]

    def name(self, column: int) -> str:
        """What an option takes for a column: its name, or its position where the name would not do."""
        name = self.labels[column].name
        return name if name and self.matches(name) == [column] else str(column + 1)

    def describe(self, columns: Sequence[int]) -> str:
        """The names and units of some columns, for a summary."""
        return ", ".join(str(self.labels[column]) or f"column {column + 1}" for column in columns)

    def sample(self, column: int) -> list[Cell]:
        """The first `SAMPLE_ROWS` cells of a column that are not gaps."""
        cells = self.columns[column]
        if isinstance(cells, np.ndarray):
            return cells[~np.isnan(cells)][:SAMPLE_ROWS].tolist()
        return list(islice((cell for cell in cells if cell != "" and not is_gap(cell)), SAMPLE_ROWS))

    def is_numeric(self, column: int | str) -> bool:
        """Whether a column holds numbers, and no more text than numbers."""
        sample = self.sample(self.find(column))
        return 0 < sum(map(is_number, sample)) >= sum(map(is_text, sample))

    def holds_measurements(self, column: int) -> bool:
        """Whether a column is meant to hold numbers, although it may have cells such as "<0.1" in their place."""
        sample = self.sample(column)
        meant = sum(is_number(cell) or is_failed_number(cell) for cell in sample)
        return bool(sample) and (2 * meant >= len(sample) or (meant > 0 and units.is_unit(self.labels[column].unit)))

    def numbers(self, column: int | str, *, missing: bool | np.ndarray = False, unit: str = "") -> np.ndarray:
        """A column's values. Empty cells are NaN where `missing` (one flag, or one per row), and else an error.

        With `unit`, a column that states another one is converted.
        """
        index = self.find(column)
        cells, label = self.columns[index], self.labels[index]
        optional = np.broadcast_to(missing, len(self))
        values = cells if isinstance(cells, np.ndarray) else self._parse(index, optional)
        self.refuse(index, np.isinf(values), "holds a number that is not finite. Correct it, or remove the row.")
        self.refuse(index, np.isnan(values) & ~optional, "has no value. Fill it in, or remove the row.")
        if not (unit and label.unit):
            return values
        try:
            return units.convert(values, label.unit, unit)
        except InputError:
            raise InputError(
                f'{self.source}: column "{label.name}" is in "{label.unit}", which gprjax cannot convert to the '
                f'"{unit}" that is needed. Give the column in that unit.'
            ) from None

    def matrix(self, columns: Sequence[int], *, missing: bool | np.ndarray = False) -> np.ndarray:
        """The `numbers` of several columns, as an array (rows, columns)."""
        values = [self.numbers(column, missing=missing) for column in columns]
        return np.stack(values, axis=1) if values else np.empty((len(self), 0))

    def numbers_or_none(self, column: int) -> np.ndarray | None:
        """A column's values with NaN for gaps, or None if it has no numbers or any cell is something else."""
        try:
            return self.numbers(column, missing=True) if self.is_numeric(column) else None
        except InputError:
            return None

    def deviations(self, column: int, values: np.ndarray, unit: str) -> np.ndarray:
        """The standard deviations that `column` gives for `values`, in their `unit`. It may give them in percent."""
        if self.labels[column].unit == "%" and unit != "%":
            std = self.numbers(column, missing=True) / 100 * abs(values)
        else:
            std = self.numbers(column, missing=True, unit=unit)
        problem = "must hold a standard deviation of zero or more. Fill it in, or leave the column out with --ignore."
        self.refuse(column, ~np.isnan(values) & ~(std >= 0), problem)
        return std

    def texts(self, column: int) -> list[str]:
        """What a column says about each row. A label on the first row of a block holds for the whole block."""
        texts = [as_text(cell) for cell in self.columns[column]]
        filled = [text for text in texts if text]
        if texts and texts[0] and len(set(filled)) == len(filled) <= len(texts) / 2:
            for row in range(1, len(texts)):
                texts[row] = texts[row] or texts[row - 1]
        return texts

    def take(self, kept: np.ndarray, note: str = "") -> "Table":
        """The rows at the indices `kept`, or where it is true. `note` tells the user what became of the others."""
        indices = np.arange(len(self))[kept].tolist()
        columns = [
            cells[kept] if isinstance(cells, np.ndarray) else [cells[row] for row in indices] for cells in self.columns
        ]
        rows, notes = [self.rows[row] for row in indices], [*self.notes, note] if note else self.notes
        return replace(self, columns=columns, rows=rows, notes=notes, whole=self.whole or self)

    def where(self, name: str, wanted: Sequence[Cell]) -> "Table":
        """The rows whose cell in the column `name` is one of `wanted`: the same number, or text in any case."""
        column = self.find(name)
        texts = self.texts(column)
        values = self.numbers_or_none(column)
        if values is not None:
            as_number = {as_text(cell): value for cell, value in zip(self.columns[column], values, strict=True)}
            texts = [as_text(as_number[text]) for text in texts]
        keys, kept = np.array([fold(text) for text in texts]), np.zeros(len(self), bool)
        for value in map(as_text, wanted):
            spelled = as_text(next(iter(readings(value).values()), value)) if values is not None else value
            if not np.any(keys == fold(spelled)):
                known = list(dict.fromkeys(filter(None, texts)))
                raise InputError(
                    f'{self.source} has no row with "{value}" in the column "{name}". It holds {name_values(known)}.'
                )
            kept |= keys == fold(spelled)
        return self.take(kept, f"only rows where {self.labels[column].name} is {' or '.join(map(as_text, wanted))}")

    def with_column(self, label: Label, values: float | np.ndarray) -> "Table":
        """The table with a column of numbers added, in place of any of the same name."""
        kept = [column for column in range(len(self.labels)) if column not in self.matches(label.name)]
        labels = (*(self.labels[column] for column in kept), label)
        columns = [*(self.columns[column] for column in kept), np.full(len(self), values, dtype=float)]
        return replace(self, labels=labels, columns=columns)

    def name_rows(self, chosen: np.ndarray) -> str:
        """Words such as "rows 3, 5, 8" for the rows where `chosen` is true."""
        return name_rows(list(dict.fromkeys(np.asarray(self.rows)[chosen].tolist())))

    def refuse(self, column: int, wrong: np.ndarray, problem: str) -> None:
        """Raise an error that names the first cell of a column where `wrong` is true, if there is one."""
        if wrong.any():
            raise self.error(column, int(wrong.argmax()), problem)

    def error(self, column: int, row: int, problem: str) -> InputError:
        """An error that names one cell."""
        name = self.labels[column].name
        which = f'"{name}"' if name and self.has_header else column + 1
        return InputError(f"{self.source}, row {self.rows[row]}: column {which} {problem}")

    @cached_property
    def _habits(self) -> Habits:
        columns = (self.whole or self).columns
        return Habits.of(chain.from_iterable(cells for cells in columns if not isinstance(cells, np.ndarray)))

    def _parse(self, column: int, optional: np.ndarray) -> np.ndarray:
        cells = self.columns[column]
        if (plain := _plain_numbers(cells, self.decimal)) is not None:
            return plain
        own_habits = Habits.of(cells)
        values = np.full(len(cells), math.nan)
        for row, cell in enumerate(cells):
            if not isinstance(cell, str):
                values[row] = cell
            elif not is_gap(cell):
                values[row] = self._parse_cell(column, row, own_habits, bool(optional[row]))
        return values

    def _parse_cell(self, column: int, row: int, own_habits: Habits, optional: bool) -> float:
        """The number in a cell of text. Its column's habits settle the decimal mark, or else the table's."""
        cell = str(self.columns[column][row])
        found = readings(cell)
        if not found or (self.decimal and self.decimal not in found):
            remedy = f'The decimal mark was given as "{self.decimal}".' if found else _remedy(cell, optional)
            raise self.error(column, row, f'holds "{cell[:60]}", which is not a number. {remedy}')
        if self.decimal:
            return found[self.decimal]
        say_which = 'which mark is the decimal one, with --decimal point or --decimal comma (decimal="," in Python).'
        if len(set(found.values())) > 1:
            mark = (own_habits if any(own_habits) else self._habits).settle(cell)
            if mark is None:
                doubt = f'holds "{cell}", which could be {found["."]:g} or {found[","]:g}'
                raise self.error(column, row, f"{doubt}. Say {say_which}")
            return found[mark]
        for mark in ".,":
            only_groups = cell.count(mark) > 1 and not ("." in cell and "," in cell)
            if only_groups and not (own_habits if own_habits.decimal else self._habits).allow_grouping(mark):
                damage = f'holds "{cell}", which may be a decimal that a spreadsheet has regrouped'
                raise self.error(column, row, f"{damage}. Export the file again, or say {say_which}")
        return next(iter(found.values()))


def _plain_numbers(cells: Cells, decimal: str | None) -> np.ndarray | None:
    """A column of plainly written numbers and empty cells, converted all at once."""
    try:
        text = "\n".join(cells)  # pyright: ignore[reportArgumentType, reportCallIssue]
        mark = sole_mark(text)
        if mark is None or decimal not in (None, mark) or text.encode().translate(None, _PLAIN_CHARACTERS):
            return None
        plain = text.replace(",", ".").split("\n") if mark == "," else cells
        if len(plain) != len(cells):  # a cell with a line break in it
            return None
        return np.fromiter(map(float, [cell or "nan" for cell in plain]), float, len(cells))
    except (TypeError, ValueError):  # a workbook's numbers are no text, and "1e-" is no number
        return None


def _remedy(cell: str, optional: bool) -> str:
    if has_unit(cell):
        return 'Put the unit in the header, as in "c (g/L)", and numbers alone in the cells.'
    if cell.startswith("="):
        return "If it is a formula, open the workbook and save it, which stores the formula's value."
    return "Leave the cell empty to skip that measurement." if optional else "Correct it, or remove the row."


def fold(name: str) -> str:
    """A name without case, spaces, hyphens and underscores."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "", unicodedata.normalize("NFKC", name).casefold())


def name_rows(numbers: Sequence[int]) -> str:
    """Words such as "rows 3, 5, 8", cut short if there are many."""
    return f"row{'s' * (len(numbers) > 1)} {_listed([str(number) for number in numbers])}"


def name_values(values: Sequence[str]) -> str:
    """Values in quotation marks, cut short if there are many."""
    return _listed([f'"{value}"' for value in values])


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more
