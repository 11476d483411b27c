import re
import zipfile

import numpy as np
import openpyxl
import pytest
import xlwt

from gprjax.core.errors import InputError
from gprjax.io.tables.batch import read_batch
from gprjax.io.tables.reader import read_table


def workbook(path, rows, merged=(), change=None):
    """Write an .xlsx file. `change` is a pattern and its replacement in the sheet's XML."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    if change:
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name).decode() for name in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, xml in members.items():
                archive.writestr(name, re.sub(*change, xml) if "worksheets/" in name else xml)
    return path


def test_an_old_workbook(tmp_path):
    book = xlwt.Workbook()
    book.add_sheet("Notes").write(0, 0, "Nothing here")
    sheet = book.add_sheet("Data")
    for row, cells in enumerate([["c (µg/mL)", "q"], [0.5, 12.25], [1, 20]], 2):
        for column, cell in enumerate(cells, 1):
            sheet.write(row, column, cell)
    book.save(path := tmp_path / "old.xls")
    batch = read_batch(path)
    assert (np.c_[batch.c, batch.q].tolist(), batch.rows.tolist()) == ([[0.5, 12.25], [1, 20]], [4, 5])
    assert batch.labels.inputs[0] == ("c", "µg/mL")


def test_merged_cells(tmp_path):
    rows = [["salt", "c", "q (mg/g)", None], [None, None, "mean", "SD"], [50, 1, 5, 0.1], [None, 2, 7, 0.2]]
    rows += [[150, 1, 2, 0.1], [None, 2, 3, 0.1]]
    path = workbook(tmp_path / "a.xlsx", rows, ["A1:A2", "B1:B2", "C1:D1", "A3:A4", "A5:A6"])
    batch = read_batch(path, conditions="salt")
    assert np.c_[batch.conditions, batch.c, batch.q, batch.std][[1, 3]].tolist() == [[50, 2, 7, 0.2], [150, 2, 3, 0.1]]


@pytest.mark.parametrize(
    ("stored", "values"),
    [("><f>A3</f><v>7</v>", [2, 7, 5]), (' t="str"><f>A3</f><v></v>', [2, np.nan, 5]), ("><f>A3</f><v>0</v>", None)],
)
def test_formulas_give_their_stored_values_only_if_they_were_calculated(tmp_path, stored, values):
    rows = [["c", "q"], [1, 2], [2, "=A3"], [3, 5]]
    table = read_table(workbook(tmp_path / "a.xlsx", rows, change=("><f>A3</f><v ?(/>|></v>)", stored)))
    if values is None:
        with pytest.raises(InputError, match='row 3: column "q" holds "=A3"'):
            table.numbers("q", missing=True)
    else:
        np.testing.assert_array_equal(table.numbers("q", missing=True), values)


def test_an_error_is_no_gap(tmp_path):
    with pytest.raises(InputError, match='row 3: column "q" holds "#DIV/0!"'):
        read_batch(workbook(tmp_path / "a.xlsx", [["c", "q"], [1, 2], [2, "#DIV/0!"], [3, 5]]))


def test_a_far_cell_is_refused_before_room_is_made_for_it(tmp_path):
    with pytest.raises(InputError, match="past the limit"):
        read_table(workbook(tmp_path / "a.xlsx", [["c", "q"], [1, 2], [2, 3]], change=('r="B3"', 'r="XFD1048576"')))
