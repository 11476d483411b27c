"""A text file or a workbook's sheet as numbered rows of cells, before anything is known about a header.

Python's `csv` module splits all text, once the separator has been found from the first lines. A long block of nothing
but numbers need not become cells at all, and goes straight to NumPy.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from gprjax.core.errors import InputError
from gprjax.io.files import MEGABYTE
from gprjax.io.tables.cells import Cell, is_number, sole_mark

if TYPE_CHECKING:
    from _csv import Reader

MAX_BYTES = 128 * MEGABYTE
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 10_000_000
MAX_LINE_LENGTH = 100 * MAX_COLUMNS
SAMPLE_ROWS = 300
"""How many rows are looked at to find the separator, the header, and what kind of cells a column holds."""

Row = tuple[int, list[Cell]]
"""A row's number as the user sees it, from 1, and its cells."""

_ONE_COLUMN = "\x1f"
"""The separator of a table with one column: a control character that no text holds."""
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_BRACKETED = re.compile(r'(?<![^ ])([^ "]+ [(\[][^)\]"]{0,40}[)\]])')


def check_size(source: str, *, rows: int = 0, columns: int = 0, cells: int = 0) -> None:
    """Refuse a table that is past the limits."""
    if rows > MAX_ROWS or columns > MAX_COLUMNS or cells > MAX_CELLS:
        limits = f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
        raise InputError(f"{source} is past the limit of {limits}. Split it, or keep less in it.")


@dataclass(frozen=True)
class Sheet:
    """The `lines` of a text file with their `separator`, or the `cells` of a workbook's sheet, row by row.

    `notes` say how the file was read, and `first` is the number of the first line or row.
    """

    source: str
    notes: list[str]
    lines: list[str]
    separator: str
    cells: list[list[Cell]]
    first: int = 1

    def part(self, start: int, stop: int | None = None) -> "Sheet":
        """The rows numbered from `start` up to, but without, `stop`."""
        within = slice(start - self.first, None if stop is None else stop - self.first)
        return replace(self, lines=self.lines[within], cells=self.cells[within], first=start)

    def raw_rows(self) -> Iterator[Row]:
        """Every row as it stands, with any spaces around its cells."""
        if not self.separator:
            yield from enumerate(self.cells, self.first)
            return
        reader, start = _split(self.lines, self.separator), 0
        try:
            for cells in reader:
                if reader.line_num > start + 1 and self._swallows_data(start, reader.line_num):
                    raise csv.Error("a quotation mark is never closed")
                yield self.first + start, cells  # pyright: ignore[reportReturnType]
                start = reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{self.source}, row {self.first + start}: {error}. Mend the row, or save the table again."
            ) from None

    def all_rows(self) -> tuple[Sequence[int], list[Sequence[Cell]]]:
        """The numbers and the cells of `raw_rows`, all at once."""
        if self.separator and not any('"' in line for line in self.lines):  # then each line is one row
            # Unlike lists, tuples of text do not keep the garbage collector busy.
            rows: list[Sequence[Cell]] = list(map(tuple, _split(self.lines, self.separator)))
            return range(self.first, self.first + len(rows)), rows
        numbered = list(self.raw_rows())
        return [number for number, _ in numbered], [cells for _, cells in numbered]

    def head(self) -> list[Row]:
        """The first `SAMPLE_ROWS` rows that are not empty, `trimmed`."""
        rows = ((number, trimmed(cells)) for number, cells in self.raw_rows())
        head = list(islice((row for row in rows if row[1]), SAMPLE_ROWS))
        check_size(self.source, columns=max((len(cells) for _, cells in head), default=0))
        return head

    def headings(self) -> list[tuple[int, str]]:
        """The number and the text of each row that holds only a heading in square brackets, such as [Detector A]."""
        rows = self.lines or (" ".join(map(str, cells)) for cells in self.cells)
        texts = ((number, row.strip('",;\t ')) for number, row in enumerate(rows, self.first) if "[" in row)
        return [(number, text[1:-1]) for number, text in texts if re.fullmatch(r"\[[^\[\]]+\]", text)]

    def as_numbers(self, decimal: str | None) -> np.ndarray | None:
        """The whole sheet as an array (rows, columns), if it is text with a finite number in every cell."""
        lines = self.lines
        if self.separator == ",":
            lines = [] if decimal == "," else lines
        elif decimal == "," or any("," in line for line in lines[:SAMPLE_ROWS]):
            text = "\n".join(lines)
            has_decimal_commas = "." not in text and (decimal or sole_mark(text)) == ","
            lines = text.replace(",", ".").split("\n") if has_decimal_commas else []
        if not any(lines):
            return None
        try:
            values = np.loadtxt(lines, delimiter=self.separator.strip(" ") or None, comments=None, ndmin=2)
        except ValueError:
            return None
        # NumPy skips empty lines, which would shift the rows' numbers.
        return values if len(values) == len(lines) and np.isfinite(values).all() else None

    def _swallows_data(self, start: int, end: int) -> bool:
        """Whether a quoted cell that runs over several lines has taken in rows of the table."""
        inside = self.lines[start + 1 : end]
        return '"' not in inside[-1] or any(is_number(line.partition(self.separator)[0].strip()) for line in inside)


def trimmed(cells: Iterable[Cell]) -> list[Cell]:
    """A row without the spaces around its cells, and without empty cells at its end."""
    row: list[Cell] = [cell.strip() if isinstance(cell, str) else cell for cell in cells]
    while row and row[-1] == "":
        row.pop()
    return row


def text_sheet(text: str, source: str, decimal: str | None) -> Sheet:
    """The sheet in a file's text. A `decimal` comma tells one column of cells like 0,5 from two columns."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    check_size(source, rows=text.count("\n"))
    lines = text.rstrip().split("\n")
    if max(map(len, lines)) > MAX_LINE_LENGTH:
        check_size(source, columns=MAX_COLUMNS + 1)
    if declared := re.match(r'"?sep=([\t;|,])', lines[0], re.IGNORECASE):
        separator, lines[0] = declared[1], ""
    else:
        separator = _find_separator(lines, decimal)
    if separator != " ":
        check_size(source, cells=text.count(separator))
    elif text.count(" ") > MAX_CELLS:  # blanks also pad, so only then are the cells worth counting
        check_size(source, cells=sum(len(line.split()) for line in lines))
    notes = [_SEPARATORS[separator]] if separator in _SEPARATORS else []
    return Sheet(source, notes, lines, separator, [])


def _split(lines: Iterable[str], separator: str) -> "Reader":
    if separator == " ":
        # Any run of blanks separates, except the one in a name such as "c (g/L)".
        lines = (_BRACKETED.sub(r'"\1"', " ".join(line.split())) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _cells_of(line: str, separator: str) -> list[Cell]:
    is_plain = separator != " " and '"' not in line
    return [cell.strip() for cell in (line.split(separator) if is_plain else next(_split([line], separator)))]


def _find_separator(lines: list[str], decimal: str | None) -> str:
    """The first of `_SEPARATORS` that splits a good share of the lines into cells with a number among them."""
    sample = list(islice((line.strip(" ") for line in lines if line.strip()), SAMPLE_ROWS))
    if _is_one_column(sample, decimal):
        return _ONE_COLUMN
    scores = {}
    for separator in _SEPARATORS:
        rows = [_cells_of(line, separator) for line in sample if separator in line]
        scores[separator] = sum(len(cells) > 1 and any(map(is_number, cells)) for cells in rows)
    spaced_numbers = sum(len(words) > 1 and all(map(is_number, words)) for words in map(str.split, sample))
    if spaced_numbers >= scores[","]:  # in lines like "0,5 1,2", the commas are decimal marks
        scores[","] = 0
    best = max(scores.values())
    if best == 0:
        return next((separator for separator in "\t;," if any(separator in line for line in sample)), _ONE_COLUMN)
    return next(separator for separator, score in scores.items() if 2 * score > best)


def _is_one_column(sample: list[str], decimal: str | None) -> bool:
    """Whether each line is one number. Lines like 0,5 are so only under a single name, or when the user says so."""
    numbers = [is_number(line.strip('"')) for line in sample]
    first = numbers.index(True) if any(numbers) else None
    if first is None or not all(numbers[first:]):
        return False
    if decimal == ",":
        return True
    if first == 0 or len(_cells_of(sample[first - 1], ",")) > 1:
        return False
    return "," in sample[-1] or len(_cells_of(sample[first - 1], " ")) == 1
