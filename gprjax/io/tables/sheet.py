"""Text files and workbooks as numbered rows of cells, before anything is known about a header."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import methodcaller
from typing import Any

import numpy as np
from charset_normalizer import from_bytes

from gprjax.core.errors import InputError, suggestion
from gprjax.io.files import MEGABYTE
from gprjax.io.tables.cells import Cell, is_number, sole_mark

MAX_BYTES = 128 * MEGABYTE
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 10_000_000
SAMPLE_ROWS = 300

Row = tuple[int, list[Cell]]

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces", "": "one column"}
_WORD = re.compile(r'"[^"]*"|\S+(?: [(\[][^)\]]{0,40}[)\]])?')


@dataclass
class Sheet:
    """The rows of one file or sheet. Those of a text file are split only when asked for."""

    source: str
    notes: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    separator: str | None = None
    cells: list[Row] = field(default_factory=list)

    def rows(self) -> Iterator[Row]:
        """Each row that is not empty, without its trailing empty cells, under its number in the file."""
        total = 0
        for number, cells in self.cells if self.separator is None else self._split():
            total += len(cells)
            while cells and cells[-1] == "":
                cells.pop()
            check_size(self.source, number, len(cells), total)
            if cells:
                yield number, cells

    def head(self) -> list[Row]:
        return list(islice(self.rows(), SAMPLE_ROWS))

    def plain_numbers(self, first_row: int, decimal: str | None) -> np.ndarray | None:
        """The lines from `first_row` on, if they are an unbroken block of finite numbers: the fast way."""
        lines = self.lines[first_row - 1 :]
        if lines and self.separator != "," and (decimal == "," or any("," in line for line in lines[:SAMPLE_ROWS])):
            text = "\n".join(lines)
            commas = "." not in text and (decimal or sole_mark(text)) == ","
            lines = text.replace(",", ".").split("\n") if commas else []
        if not lines or (self.separator == "," == decimal):
            return None
        width = len(_fields(lines[0], self.separator or ""))
        check_size(self.source, len(lines), width, width * len(lines))
        try:
            values = np.loadtxt(lines, delimiter=(self.separator or ",").strip(" ") or None, comments=None, ndmin=2)
        except ValueError:
            return None
        whole = len(values) == len(lines) and np.isfinite(values).all() and (self.separator or values.shape[1] == 1)
        return values if whole else None

    def plain_cells(self, first_row: int) -> list[list[str]] | None:
        """The columns from `first_row` on, if each line has as many cells and none is quoted: the next fastest way."""
        lines, separator = self.lines[first_row - 1 :], self.separator or " "
        if separator == " " or len(counts := set(map(methodcaller("count", separator), lines))) != 1:
            return None
        text, width = separator.join(lines), counts.pop() + 1
        check_size(self.source, len(lines), width, width * len(lines))
        if '"' in text:
            return None
        cells = text.split(separator)
        return [list(map(str.strip, cells[column::width])) for column in range(width)]

    def _split(self) -> Iterator[Row]:
        if self.separator in (" ", ""):
            for number, line in enumerate(self.lines, 1):
                yield number, list(_fields(line, self.separator))
            return
        # Exports with tabs quote loosely, and no cell of theirs spans lines.
        strict = self.separator != "\t"
        reader = csv.reader(self.lines, delimiter=self.separator or ",", skipinitialspace=True)
        start = 1
        try:
            for cells in reader:
                if reader.line_num > start and (not strict or self._swallows_data(start, reader.line_num)):
                    raise csv.Error("a quotation mark is never closed")
                yield start, [cell.strip() for cell in cells]
                start = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.source}, row {start}: {error}. Mend the row, or save the table again.") from None

    def _swallows_data(self, start: int, end: int) -> bool:
        inside = self.lines[start:end]
        return any(is_number(line.split(self.separator)[0].strip()) for line in inside) or '"' not in inside[-1]


def check_size(source: str, rows: int, columns: int, cells: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or cells > MAX_CELLS:
        limits = f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
        raise InputError(f"{source} is past the limit of {limits}. Split it, or keep less in it.")


def read_grid(content: bytes, source: str, *, sheet: str | None, encoding: str | None, decimal: str | None) -> Sheet:
    """The grid in the bytes of a text file or an Excel workbook."""
    if content.startswith(b"PK\x03\x04"):
        return _workbook(content, source, sheet)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source} is an old (.xls) or password-protected workbook. Save it as .xlsx or CSV.")
    if sheet is not None:
        raise InputError(f"{source} is not a workbook, so it has no sheets. Leave out --sheet.")
    text = _decode(content, source, encoding)
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    check_size(source, text.count("\n"), 0, 0)
    lines = text.rstrip().split("\n")
    if max(map(len, lines)) > 100 * MAX_COLUMNS:
        check_size(source, 0, MAX_COLUMNS + 1, 0)
    if declared := re.match(r'"?sep=([\t;|,])', lines[0], re.IGNORECASE):
        lines[0] = ""
    separator = declared[1] if declared else _separator(lines, decimal)
    if separator.strip(" "):
        check_size(source, 0, 0, text.count(separator))
    return Sheet(source, [_SEPARATORS[separator]] if separator else [], lines, separator)


def _decode(content: bytes, source: str, encoding: str | None) -> str:
    candidates = [encoding] if encoding else ["utf_8", "utf_16", "utf_32", "cp1252"]
    matches = from_bytes(content, cp_isolation=candidates, threshold=100, preemptive_behaviour=False)
    text = str(min(matches, key=lambda match: match.encoding == "cp1252", default="\0"))
    if "\0" in text:
        kinds = encoding or "UTF-8, UTF-16 or Western Windows"
        raise InputError(f"{source} is not {kinds} text. Save it as CSV (UTF-8) or .xlsx, or give --encoding.")
    return text


def _fields(line: str, separator: str) -> list[str]:
    if separator in (" ", ""):
        return [word.strip('"') for word in (_WORD.findall(line) if separator else [line.strip()])]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _separator(lines: list[str], decimal: str | None) -> str:
    """The first separator that splits a good share of the lines into cells with a number among them."""
    sample = list(islice((line.strip(" ") for line in lines if line.strip()), SAMPLE_ROWS))
    bare = [is_number(line.strip('"')) for line in sample]
    if any(bare) and all(bare[(first := bare.index(True)) :]):
        # Lines like 0,5 are one number each only under a single name, or when the user says so.
        named = first > 0 and len(_fields(sample[first - 1], ",")) == 1
        if (named and len(_fields(sample[first - 1], " ")) == 1) or (named and "," in sample[-1]) or decimal == ",":
            return ""
    scores = {}
    for separator in "\t;|, ":
        split = [_fields(line, separator) for line in sample if separator in line]
        scores[separator] = sum(len(cells) > 1 and any(map(is_number, cells)) for cells in split)
    spaced = sum(len(words := line.split()) > 1 and all(map(is_number, words)) for line in sample)
    if spaced >= scores[","]:  # as in 0,5 1,2
        scores[","] = 0
    best = max(scores.values())
    if best == 0:
        return next((separator for separator in "\t;," if any(separator in line for line in sample)), "")
    return next(separator for separator, score in scores.items() if 2 * score > best)


def _workbook(content: bytes, source: str, sheet: str | None) -> Sheet:
    import openpyxl

    def sheets(values: bool) -> dict[str, Any]:
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=values, keep_links=False)
        return {page.title: page for page in book.worksheets}

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{source} unpacks to more than the limit of {MAX_BYTES // MEGABYTE} MB. Split it.")
            pages = sheets(values=False)
            chosen = _choose_sheet(pages, sheet, source)
            rows = list(_sheet_rows(pages[chosen], source))
            if any(isinstance(cell, str) and cell.startswith("=") for _, cells in rows for cell in cells):
                rows = list(_sheet_rows(sheets(values=True)[chosen], source, formulas=dict(rows)))
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its XML and ZIP parsers raise
        raise InputError(
            f"{source} is damaged or is not an .xlsx workbook ({error}). Save it as .xlsx or CSV."
        ) from None
    others = ", ".join(name for name in pages if name != chosen)
    return Sheet(source, [f'sheet "{chosen}"' + (f" (--sheet chooses among: {others})" if others else "")], cells=rows)


def _choose_sheet(pages: dict[str, Any], sheet: str | None, source: str) -> str:
    if sheet is not None:
        found = [name for name in pages if name.casefold() == sheet.casefold()]
        if not found:
            raise InputError(f'{source} has no sheet "{sheet}". {suggestion(sheet, pages)}')
        return found[0]
    visible = [name for name, page in pages.items() if page.sheet_state == "visible"]
    for name in visible:
        head: Iterable[Row] = islice(_sheet_rows(pages[name], source), SAMPLE_ROWS)
        if sum(any(map(is_number, cells)) for _, cells in head) > 1:
            return name
    return visible[0]


def _sheet_rows(page: Any, source: str, formulas: dict[int, list[Cell]] | None = None) -> Iterator[Row]:
    page.reset_dimensions()  # the stated size is often wrong
    total = 0
    for number, row in enumerate(page.iter_rows(), 1):
        cells: list[Cell] = []
        for column, cell in enumerate(row):
            value: Any = cell.value
            if value is None and formulas is not None and cell.data_type == "n":
                value = formulas[number][column]  # a formula that was never calculated is no gap
            if isinstance(value, int | float) and not isinstance(value, bool):
                cells.append(float(value))
            else:
                cells.append("" if value is None else str(getattr(value, "text", value)).strip())
        total += len(cells)
        check_size(source, number, 0, total)
        yield number, cells
