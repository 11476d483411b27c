"""The one table reader: text files, workbooks, published isotherms and pandas frames.

`formats` says what a file is. Text and workbooks become a `Sheet`, in which `header` finds the names. Below those,
every row is data unless it is a comment, a total or a closing remark, and the table's notes list those.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.files import PathLike, read_bytes
from gprjax.io.tables.cells import Cell, is_number, is_text
from gprjax.io.tables.formats import decode, format_of
from gprjax.io.tables.header import Header, find_header, parse_labels
from gprjax.io.tables.published import read_aif, read_json_isotherm
from gprjax.io.tables.sheet import MAX_BYTES, SAMPLE_ROWS, Sheet, check_size, text_sheet, trimmed
from gprjax.io.tables.table import Cells, Table, name_rows

if TYPE_CHECKING:
    from pandas import DataFrame

TableSource: TypeAlias = "PathLike | Table | DataFrame"
Where = Mapping[str, Cell | Sequence[Cell]]
"""Columns, each with the value or the values that a row must have in it."""

_COMMENT = re.compile(r"#+ +\D|#+$(?<!#{3})")  # "#3" may name a sample; "#REF!" and "###" are broken cells
_TOTAL = re.compile(r"(grand |sub)?total|sum|mean|average|avg|median|sd|std|stdev|std\.? dev\.?|min|max", re.I)
_MAY_BE_NO_DATA = re.compile(rf"\n(\s|#|(?:{_TOTAL.pattern})\s)", re.IGNORECASE)
"""The first cell of an empty row, a comment or a total, between line ends. Without any, no row needs a closer look."""


def decimal_mark(decimal: str | None) -> str | None:
    """The mark for the option `decimal`."""
    marks = {None: None, ".": ".", "point": ".", ",": ",", "comma": ","}
    if decimal not in marks:
        raise InputError(f'The decimal mark is "{decimal}", but must be "point" (or ".") or "comma" (or ",").')
    return marks[decimal]


def read_table(
    source: TableSource,
    *,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    where: Where | None = None,
) -> Table:
    """Read CSV, TSV, an Excel workbook, an AIF, ISODB or pyGAPS isotherm, or a pandas frame.

    `decimal` ("." or ",") settles cells like 1,234 where the table itself does not. `sheet` names a workbook's sheet;
    the default is the first with numbers. `encoding` is for text that is not UTF-8, UTF-16 or Western Windows.
    `where` keeps only the rows with given values, as in {"resin": "Capto Q", "pH": [5, 7]}.
    """
    mark = decimal_mark(decimal)
    found = open_source(source, mark, sheet, encoding)
    table = found if isinstance(found, Table) else table_under(find_header(found.head(), found.source), found, mark)
    for name, wanted in (where or {}).items():
        table = table.where(name, [wanted] if isinstance(wanted, str) else np.ravel(wanted).tolist())
    return table


def open_source(source: TableSource, decimal: str | None, sheet: str | None, encoding: str | None) -> Table | Sheet:
    """A table if the source's format says where its names and numbers are, and otherwise a sheet to be searched."""
    if isinstance(source, Table):
        return source
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "iloc") or not hasattr(source, "columns"):
            raise InputError(f"A table must be a file's name or a pandas frame, not a {type(source).__name__}.")
        return _from_frame(source, decimal)
    content, name = read_bytes(source, MAX_BYTES), str(source)
    kind = format_of(content, name)
    if kind in ("xlsx", "xls"):
        from gprjax.io.tables.workbook import workbook_sheet

        return workbook_sheet(content, name, sheet)
    if kind == "json":
        return read_json_isotherm(content, name)
    if sheet is not None:
        raise InputError(f"{name} is not a workbook, so it has no sheets. Leave out --sheet.")
    text = decode(content, name, encoding)
    return read_aif(text, name) if kind == "aif" else text_sheet(text, name, decimal)


def table_under(header: Header, sheet: Sheet, decimal: str | None) -> Table:
    """The table that stands under a sheet's header."""
    body, width = sheet.part(header.first_row), len(header.labels or ())
    block = body.as_numbers(decimal)
    if block is not None and width in (0, block.shape[1]):
        check_size(sheet.source, columns=block.shape[1], cells=block.size)
        columns: list[Cells] = list(block.T)
        rows, remarks = range(header.first_row, header.first_row + len(block)), []
    else:
        columns, rows, remarks = _columns_of_cells(body, width)
    notes = sheet.notes + (["no header"] if header.labels is None else [])
    if header.skipped or remarks:
        notes.append(f"left out as titles, remarks or totals: {name_rows(header.skipped + remarks)}")
    labels = header.labels or [Label(f"column {column + 1}") for column in range(len(columns))]
    labels = labels + [Label("")] * (len(columns) - len(labels))
    has_header = header.labels is not None
    return Table(sheet.source, tuple(labels), columns, rows, notes, has_header, decimal, blocks=header.blocks)


def _columns_of_cells(body: Sheet, named: int) -> tuple[list[Cells], Sequence[int], list[int]]:
    """The columns of the rows of data, those rows' numbers, and the numbers of the remarks among them.

    `named` is the number of columns in the header, or 0 without one.
    """
    numbers, rows = body.all_rows()
    empty, remarks = _rows_without_data(rows)
    remark_numbers = [numbers[position] for position in sorted(remarks)]
    if left_out := empty | remarks:
        numbers = [number for position, number in enumerate(numbers) if position not in left_out]
        rows = [cells for position, cells in enumerate(rows) if position not in left_out]
    _refuse_slipped_cells(body, numbers, rows, named)
    check_size(body.source, cells=len(rows) * max([named, *map(len, rows)]))
    columns: list[Cells] = [_stripped(cells, body) for cells in _transposed(rows)]
    while len(columns) > named and all(cell == "" for cell in columns[-1]):
        columns.pop()
    check_size(body.source, columns=len(columns))
    return columns + [[""] * len(rows)] * (named - len(columns)), numbers, remark_numbers


def _transposed(rows: Sequence[Sequence[Cell]]) -> Iterable[Sequence[Cell]]:
    """The columns of some rows, of which the shorter ones end in empty cells."""
    widths = set(map(len, rows))
    if len(widths) != 1:
        return zip_longest(*rows, fillvalue="")
    # Slicing is several times faster than zipping many rows.
    cells, width = list(chain.from_iterable(rows)), widths.pop()
    return [cells[column::width] for column in range(width)]


def _stripped(cells: Sequence[Cell], body: Sheet) -> Sequence[Cell]:
    """A column without the spaces around its cells."""
    if body.separator:  # all of its cells are text
        return list(map(str.strip, cells))  # pyright: ignore[reportArgumentType]
    return [cell.strip() if isinstance(cell, str) else cell for cell in cells]


def _rows_without_data(rows: Sequence[Sequence[Cell]]) -> tuple[set[int], set[int]]:
    """The positions of the empty rows, and of comment lines, totals, and lone remarks below the table."""
    empty, remarks, totals = set(), set(), set()
    starts = [str(cells[0]) if cells else "" for cells in rows]
    for position, cells in enumerate(rows if _MAY_BE_NO_DATA.search("\n".join(["", *starts, ""])) else ()):
        if not _MAY_BE_NO_DATA.match(f"\n{starts[position]}\n"):
            continue
        first = next((str(cell) for cell in trimmed(cells) if cell != ""), None)
        if first is None:
            empty.add(position)
        elif _COMMENT.match(first):
            remarks.add(position)
        elif _TOTAL.fullmatch(first):
            totals.add(position)
    # In a table of one column, a lone word is more likely a broken number than a remark.
    is_wide = any(len(trimmed(cells)) > 1 for cells in rows[:SAMPLE_ROWS])
    for position in range(len(rows) - 1, 0, -1):
        cells = trimmed(rows[position])
        if len(cells) == 1 and is_text(cells[0]) and (is_wide or cells[0] == "```"):
            remarks.add(position)
        elif cells:
            break
    if is_wide and 2 * len(totals) < len(rows) - len(empty):  # in a table of means alone, they are the data
        remarks |= totals
    return empty, remarks


def _refuse_slipped_cells(body: Sheet, numbers: Sequence[int], rows: Sequence[Sequence[Cell]], named: int) -> None:
    """Refuse a row whose cells may have slipped into other columns, as commas and spaces let them."""
    if not rows or (body.separator != " " and not (body.separator == "," and named)):
        return
    expected = named or len(rows[0])
    if set(map(len, rows)) == {expected}:
        return
    for number, cells in zip(numbers, rows, strict=True):
        if any(map(is_number, trimmed(cells[expected:]))) or (body.separator == " " and len(cells) < expected):
            cause = (
                "If its numbers have commas in them, save the table with semicolons or tabs between cells."
                if body.separator == ","
                else "Spaces cannot show which cell is missing: save the table with commas or tabs between cells."
            )
            count = f"has {len(trimmed(cells))} cells, but the table has {expected} columns"
            raise InputError(f"{body.source}, row {number} {count}. {cause}")


def _from_frame(frame: "DataFrame", decimal: str | None) -> Table:
    columns: list[Cells] = []
    for position in range(len(frame.columns)):
        series = frame.iloc[:, position]
        if series.dtype.kind in "fiu":
            columns.append(series.to_numpy(dtype=float, na_value=np.nan))
        else:
            cells = ["" if is_gap else cell for cell, is_gap in zip(series, series.isna(), strict=True)]
            columns.append([cell if isinstance(cell, float) else str(cell).strip() for cell in cells])
    has_header = any(isinstance(name, str) for name in frame.columns)
    names = [str(name) if has_header else f"column {column + 1}" for column, name in enumerate(frame.columns)]
    return Table("the frame", tuple(parse_labels(names)), columns, range(1, len(frame) + 1), [], has_header, decimal)
