"""The one table reader: text files, workbooks, published isotherms and pandas frames."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np

from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label
from gprjax.io import units
from gprjax.io.cells import Cell, Habits, is_gap, is_number, is_text, readings, sole_mark
from gprjax.io.files import read_bytes
from gprjax.io.grid import MAX_BYTES, SAMPLE_ROWS, Grid, Row, check_size, read_grid
from gprjax.io.header import Header, find_header, parse_label, parse_labels

Column = np.ndarray | Sequence[Cell]

_COMMENT = re.compile(r"#+ +\D|#+$(?<!#{3})")  # "#3" may name a sample; "#REF!" and "###" are broken cells
_TOTAL = re.compile(r"(grand |sub)?total|sum|mean|average|avg|median|sd|std|stdev|std\.? dev\.?|min|max", re.I)
_NO_DATA = re.compile(rf"\n(#|({_TOTAL.pattern})?\n)", re.I)  # in a first column
_JSON_START = re.compile(rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*(\[[\s\0]*)?\{[\s\0]*"')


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


def decimal_mark(decimal: str | None) -> str | None:
    marks = {None: None, ".": ".", "point": ".", ",": ",", "comma": ","}
    if decimal not in marks:
        raise InputError(f'The decimal mark is "{decimal}", but must be "point" (or ".") or "comma" (or ",").')
    return marks[decimal]


def read_table(
    source: Any, *, decimal: str | None = None, sheet: str | None = None, encoding: str | None = None
) -> Table:
    """Read CSV, TSV, an Excel workbook, an ISODB or pyGAPS isotherm, or a pandas frame.

    `decimal` ("." or ",") settles cells like 1,234 where the table itself does not. `sheet` names a workbook's sheet;
    the default is the first with numbers. `encoding` is for text that is not UTF-8, UTF-16 or Western Windows.
    """
    decimal = decimal_mark(decimal)
    if isinstance(source, Table):
        return source
    if hasattr(source, "columns") and hasattr(source, "iloc"):
        return _from_frame(source, decimal)
    content = read_bytes(source, MAX_BYTES)
    if _JSON_START.match(content) or str(source).lower().endswith(".json"):
        from gprjax.io.published import read_published

        return read_published(content, str(source))
    return from_grid(read_grid(content, str(source), sheet=sheet, encoding=encoding, decimal=decimal), decimal)


def from_grid(grid: Grid, decimal: str | None, header: Header | None = None) -> Table:
    """The table under a grid's header."""
    labels, first_row, skipped = header or find_header(grid.head(), grid.source)
    notes = grid.notes + (["no header"] if labels is None else [])
    columns = _unbroken_columns(grid, first_row, decimal)
    if columns is not None and (labels is None or len(columns) == len(labels)):
        rows = range(first_row, first_row + len(columns[0]))
    else:
        body, remarks = _without_remarks([row for row in grid.rows() if row[0] >= first_row])
        skipped = skipped + remarks
        width = _check_widths(grid, body, labels)
        rows = [number for number, _ in body]
        columns = [*zip_longest(*(cells for _, cells in body), fillvalue="")]
        columns += [("",) * len(rows)] * (width - len(columns))
    if skipped:
        notes.append(f"left out as titles, remarks or totals: {name_rows(skipped)}")
    named = labels or [Label(f"column {i + 1}") for i in range(len(columns))]
    named = named + [Label("")] * (len(columns) - len(named))
    return Table(grid.source, tuple(named), columns, rows, notes, labels is not None, decimal)


def _unbroken_columns(grid: Grid, first_row: int, decimal: str | None) -> list[Any] | None:
    """The columns, where plainly every line is a row of data and so none need be looked at alone."""
    if (block := grid.plain_numbers(first_row, decimal)) is not None:
        return list(block.T)
    columns = grid.plain_cells(first_row)
    if columns is None or not any(column[-1] for column in columns[1:]) or not any(columns[-1]):
        return None
    return None if _NO_DATA.search("\n".join(["", *columns[0], ""])) else columns


def name_rows(numbers: Sequence[int]) -> str:
    """ "row 3" or "rows 3, 5, 8", cut short if there are many."""
    more = f" and {len(numbers) - 8:,} more" if len(numbers) > 8 else ""
    return f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:8]))}{more}"


def _without_remarks(body: list[Row]) -> tuple[list[Row], list[int]]:
    """Rows of data, and the numbers of comment lines, of totals, and of lone remarks below the table."""
    end = len(body)
    wide = any(len(cells) > 1 for _, cells in body[:SAMPLE_ROWS])
    while end > 1 and len(body[end - 1][1]) == 1 and is_text(last := body[end - 1][1][0]):
        if not (wide or last == "```"):
            break
        end -= 1
    firsts = {number: next(cell for cell in cells if cell != "") for number, cells in body}
    texts = {number: cell for number, cell in firsts.items() if isinstance(cell, str) and not cell[0].isdigit()}
    totals = {number for number, cell in texts.items() if _TOTAL.fullmatch(cell)}
    remarks = {number for number, cell in texts.items() if _COMMENT.match(cell)} | {number for number, _ in body[end:]}
    if wide and 2 * len(totals) < len(body):  # in a table of means alone, they are the data
        remarks |= totals
    return [row for row in body if row[0] not in remarks], sorted(remarks)


def _check_widths(grid: Grid, body: list[Row], labels: list[Label] | None) -> int:
    """The table's width. Rows whose cells may have slipped into other columns are refused."""
    width = max([len(labels or ()), *(len(cells) for _, cells in body)])
    check_size(grid.source, 0, width, width * len(body))
    if grid.separator not in (",", " "):
        return width
    expected = len(labels or body[0][1])
    for number, cells in body:
        extra = any(map(is_number, cells[expected:])) and (labels is not None or grid.separator == " ")
        if extra or (grid.separator == " " and len(cells) < expected):
            cause = (
                "If its numbers have commas in them, save the table with semicolons or tabs between cells."
                if grid.separator == ","
                else "Spaces cannot show which cell is missing: save the table with commas or tabs between cells."
            )
            raise InputError(
                f"{grid.source}, row {number} has {len(cells)} cells, but the table has {expected} columns. {cause}"
            )
    return width


def _from_frame(frame: Any, decimal: str | None) -> Table:
    columns: list[Column] = []
    for position in range(len(frame.columns)):
        series = frame.iloc[:, position]
        if series.dtype.kind in "fiu":
            columns.append(series.to_numpy(dtype=float, na_value=np.nan))
        else:
            cells = zip(series, series.isna(), strict=True)
            columns.append(
                ["" if gap else cell if isinstance(cell, float) else str(cell).strip() for cell, gap in cells]
            )
    named = any(isinstance(name, str) for name in frame.columns)
    labels = parse_labels([str(name) if named else f"column {i + 1}" for i, name in enumerate(frame.columns)])
    return Table("the frame", tuple(labels), columns, range(1, len(frame) + 1), [], named, decimal)
