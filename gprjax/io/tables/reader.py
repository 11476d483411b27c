"""The one table reader: text files, workbooks, published isotherms and pandas frames."""

import re
from itertools import zip_longest
from typing import Any

import numpy as np

from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.files import read_bytes
from gprjax.io.tables.cells import is_number, is_text
from gprjax.io.tables.header import Header, find_header, parse_labels
from gprjax.io.tables.published import read_published
from gprjax.io.tables.sheet import MAX_BYTES, SAMPLE_ROWS, Row, Sheet, check_size, read_grid
from gprjax.io.tables.table import Column, Table, name_rows

_COMMENT = re.compile(r"#+ +\D|#+$(?<!#{3})")  # "#3" may name a sample; "#REF!" and "###" are broken cells
_TOTAL = re.compile(r"(grand |sub)?total|sum|mean|average|avg|median|sd|std|stdev|std\.? dev\.?|min|max", re.I)
_NO_DATA = re.compile(rf"\n(#|({_TOTAL.pattern})?\n)", re.I)  # in a first column
_JSON_START = re.compile(rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*(\[[\s\0]*)?\{[\s\0]*"')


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
    if str(source).lower().endswith(".gprjax"):
        raise InputError(f"{source} is a model file, where a table is needed. Check the files' order.")
    content = read_bytes(source, MAX_BYTES)
    if _JSON_START.match(content) or str(source).lower().endswith(".json"):
        return read_published(content, str(source))
    return from_grid(read_grid(content, str(source), sheet=sheet, encoding=encoding, decimal=decimal), decimal)


def from_grid(grid: Sheet, decimal: str | None, header: Header | None = None) -> Table:
    """The table under a grid's header."""
    labels, first_row, skipped = header or find_header(grid.head(), grid.source)
    notes = grid.notes + (["no header"] if labels is None else [])
    columns: Any = _unbroken_columns(grid, first_row, decimal)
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


def _unbroken_columns(grid: Sheet, first_row: int, decimal: str | None) -> list[Any] | None:
    """The columns, where plainly every line is a row of data and so none need be looked at alone."""
    if (block := grid.plain_numbers(first_row, decimal)) is not None:
        return list(block.T)
    columns = grid.plain_cells(first_row)
    if columns is None or not any(column[-1] for column in columns[1:]) or not any(columns[-1]):
        return None
    return None if _NO_DATA.search("\n".join(["", *columns[0], ""])) else columns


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


def _check_widths(grid: Sheet, body: list[Row], labels: list[Label] | None) -> int:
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
