"""One sheet of an Excel workbook (.xlsx or .xls), read by python-calamine.

calamine gives the values that a workbook stores. A formula that a script wrote, and that no spreadsheet has calculated,
has none and would pass for an empty cell or a zero. The XML of an .xlsx sheet is therefore searched for such formulas,
and they are put in as text, which is an error wherever a number is needed.
"""

import io
import re
import zipfile
import zlib
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from gprjax.core.errors import InputError, suggestion
from gprjax.io.tables.cells import Cell, is_number
from gprjax.io.tables.sheet import SAMPLE_ROWS, Sheet, check_size

_Formulas = dict[tuple[int, int], str]
"""Formulas by their row and column, from 0."""


def workbook_sheet(content: bytes, source: str, name: str | None) -> Sheet:
    """The sheet `name`, or else the first visible one with rows of numbers."""
    try:
        return _choose_sheet(content, source, name)
    except (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, LookupError, OSError) as error:
        raise InputError(
            f"{source} is damaged, has a password, or is not an Excel workbook ({error}). Save it as .xlsx or CSV."
        ) from None


def _choose_sheet(content: bytes, source: str, name: str | None) -> Sheet:
    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    pages = [page for page in book.sheets_metadata if page.typ == SheetTypeEnum.WorkSheet]
    names = [page.name for page in pages]
    if name is None:
        candidates = [page.name for page in pages if page.visible == SheetVisibleEnum.Visible]
    else:
        candidates = [own for own in names if own.casefold() == name.casefold()]
        if not candidates:
            raise InputError(f'{source} has no sheet "{name}". {suggestion(name, names)}')
    for chosen in candidates:
        formulas = _inspect(archive, chosen, source) if archive else {}
        cells = _cells(book, chosen, formulas, source)
        if name is not None or sum(any(map(is_number, row)) for row in cells[:SAMPLE_ROWS]) > 1:
            break
    else:
        return _choose_sheet(content, source, candidates[0])
    others = ", ".join(own for own in names if own != chosen)
    note = f'sheet "{chosen}" (--sheet chooses among: {others})' if others else f'sheet "{chosen}"'
    return Sheet(source, [note], [], "", cells)


def _cells(book: CalamineWorkbook, name: str, formulas: _Formulas, source: str) -> list[list[Cell]]:
    page = book.get_sheet_by_name(name, load_merged_cells=True)
    bottom, right = page.end or (0, 0)
    check_size(source, cells=(bottom + 1) * (right + 1))
    rows = [list(map(_cell, row)) for row in page.to_python(skip_empty_area=False, preserve_errors=True)]
    for (row, column), formula in formulas.items():
        rows += [[] for _ in range(row + 1 - len(rows))]
        rows[row] += [""] * (column + 1 - len(rows[row]))
        rows[row][column] = formula
    # A cell that is merged over several rows, such as one level of salt, holds for each of them.
    for (top, left), (bottom, _) in page.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left < min(len(row), len(rows[top])) and any(map(is_number, row)):
                row[left] = rows[top][left]
    return rows


def _cell(value: object) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    return value.value if isinstance(value, CellError) else str(value)


def _inspect(archive: zipfile.ZipFile, name: str, source: str) -> _Formulas:
    """The uncalculated formulas of an .xlsx sheet.

    This also checks the sheet's extent, since calamine makes room for every cell up to the farthest one.
    """
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    formulas: _Formulas = {}
    stored: dict[tuple[int, int], str | None] = {}
    row, column, height, width = -1, -1, 0, 0
    with archive.open(_member_of_sheet(archive, book, name)) as stream:
        for _, element in ElementTree.iterparse(stream):
            if not element.tag.endswith("}row"):
                continue
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                row, column = _place(cell.get("r", "")) or (row, column + 1)
                if len(cell):
                    height, width = max(height, row + 1), max(width, column + 1)
                    check_size(source, columns=width, cells=height * width)
                if (formula := cell.findtext("{*}f")) is not None:
                    formulas[row, column] = f"={formula}"
                    # A formula whose result is empty text was calculated.
                    stored[row, column] = cell.findtext("{*}v") or ("" if cell.get("t") == "str" else None)
            element.clear()
    # XlsxWriter stores a zero for every formula, and asks the spreadsheet to calculate them all on opening.
    if book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None and set(stored.values()) == {"0"}:
        return formulas
    return {place: formula for place, formula in formulas.items() if stored[place] is None}


def _member_of_sheet(archive: zipfile.ZipFile, book: ElementTree.Element, name: str) -> str:
    """Where in the archive the sheet `name` is stored."""
    sheets = {sheet.get("name"): sheet.attrib for sheet in book.iterfind("{*}sheets/{*}sheet")}
    attributes = {key.rpartition("}")[2]: value for key, value in sheets[name].items()}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {link.get("Id"): link.attrib["Target"] for link in links}[attributes["id"]]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _place(reference: str) -> tuple[int, int] | None:
    """The row and column, from 0, of a cell such as "AB7"."""
    parts = re.fullmatch(r"([A-Z]+)(\d+)", reference.upper())
    if parts is None:
        return None
    column = 0
    for letter in parts[1]:
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(parts[2]) - 1, column - 1
