"""A table as it was read: labelled columns of cells, which become numbers on request."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np

from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label
from gprjax.io.tables import units
from gprjax.io.tables.cells import Cell, Habits, is_gap, is_number, is_text, readings, sole_mark
from gprjax.io.tables.header import parse_label
from gprjax.io.tables.sheet import SAMPLE_ROWS

Column = np.ndarray | Sequence[Cell]


@dataclass(eq=False, repr=False)
class Table:
    """Labelled columns of cells. A column becomes numbers only when asked for, so unused ones may hold anything."""

    source: str
    labels: tuple[Label, ...]
    columns: list[Column]
    rows: Sequence[int]
    """Each row's number in the file."""
    notes: list[str] = field(default_factory=list)
    has_header: bool = True
    decimal: str | None = None
    facts: dict[str, str] = field(default_factory=dict)
    """The adsorbate and the adsorbent, where the file states them."""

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

    def is_numeric(self, column: int | str) -> bool:
        """Whether a column holds numbers, and no more text than numbers."""
        cells = self.columns[self.find(column)]
        if isinstance(cells, np.ndarray):
            return not np.isnan(cells).all()
        sample = list(islice((cell for cell in cells if cell != ""), SAMPLE_ROWS))
        return 0 < sum(map(is_number, sample)) >= sum(map(is_text, sample))

    def numbers(self, column: int | str, *, missing: bool | np.ndarray = False, unit: str = "") -> np.ndarray:
        """A column's values. Empty cells are NaN where `missing` (one flag, or one per row), and else an error.

        With `unit`, a column that states another one is converted.
        """
        index = self.find(column)
        cells = self.columns[index]
        optional = np.broadcast_to(missing, len(self))
        values = cells if isinstance(cells, np.ndarray) else self._parse(index, optional)
        for row in np.flatnonzero(np.isinf(values))[:1]:
            raise self.error(index, row, "holds a number that is not finite. Correct it, or remove the row.")
        for row in np.flatnonzero(np.isnan(values) & ~optional)[:1]:
            raise self.error(index, row, "has no value. Fill it in, or remove the row.")
        if not (unit and self.labels[index].unit):
            return values
        try:
            return units.convert(values, self.labels[index].unit, unit)
        except InputError:
            raise InputError(
                f'{self.source}: column "{self.labels[index].name}" is in "{self.labels[index].unit}", which gprjax '
                f'cannot convert to the "{unit}" that is needed. Give the column in that unit.'
            ) from None

    def error(self, column: int, row: Any, problem: str) -> InputError:
        """An error that names one cell."""
        name = self.labels[column].name
        which = f'"{name}"' if name and self.has_header else column + 1
        return InputError(f"{self.source}, row {self.rows[row]}: column {which} {problem}")

    @cached_property
    def _habits(self) -> Habits:
        return Habits.of(chain.from_iterable(cells for cells in self.columns if not isinstance(cells, np.ndarray)))

    def _parse(self, index: int, optional: np.ndarray) -> np.ndarray:
        cells = self.columns[index]
        with suppress(TypeError, ValueError):  # the fast way, for a column of plainly written numbers and gaps
            text = "\n".join(cells)  # type: ignore
            if (mark := sole_mark(text)) and self.decimal in (None, mark) and not re.search(r"[^\d\n.,eE+-]", text):
                plain = text.replace(",", ".").split("\n") if mark == "," else cells
                return np.array([cell or "nan" for cell in plain], float).reshape(len(self))
        values, own = [], None
        for row, cell in enumerate(cells):
            found = readings(cell) if isinstance(cell, str) else {".": cell, ",": cell}
            mark = self.decimal or next(iter(found), "")
            if self.decimal is None and len(found) == 2 and found["."] != found[","] and isinstance(cell, str):
                own = own or Habits.of(cells)
                mark = (own if any(own) else self._habits).settle(cell)
                if mark is None:
                    raise self.error(
                        index,
                        row,
                        f'holds "{cell}", which could be {found["."]:g} or {found[","]:g}. '
                        'Say which mark is the decimal one, with --decimal point or --decimal comma (decimal="," '
                        "in Python).",
                    )
            if mark in found or is_gap(cell):
                values.append(found.get(mark, math.nan))
                continue
            remedy = (
                "Leave the cell empty to skip that measurement." if optional[row] else "Correct it, or remove the row."
            )
            if found:
                remedy = f'The decimal mark was given as "{self.decimal}".'
            elif has_unit(cell):
                remedy = 'Put the unit in the header, as in "c (g/L)", and numbers alone in the cells.'
            elif str(cell).startswith("="):
                remedy = "If it is a formula, open the workbook and save it, which stores the formula's value."
            raise self.error(index, row, f'holds "{str(cell)[:60]}", which is not a number. {remedy}')
        return np.array(values, dtype=float)


def has_unit(cell: Cell) -> bool:
    """Whether a cell is a number with its unit, such as "50 mM"."""
    parts = re.fullmatch(r"([-+.,\d]+)\s*(\D.*)", cell) if isinstance(cell, str) else None
    return parts is not None and is_number(parts[1]) and units.is_unit(parts[2])


def fold(name: str) -> str:
    """A name without case, spaces, hyphens and underscores."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "", unicodedata.normalize("NFKC", name).casefold())


def name_rows(numbers: Sequence[int]) -> str:
    """Words such as "rows 3, 5, 8", cut short if there are many."""
    more = f" and {len(numbers) - 8:,} more" if len(numbers) > 8 else ""
    return f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:8]))}{more}"
