import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gprjax.core.errors import InputError
from gprjax.io.tables import sheet as sheets
from gprjax.io.tables.csv_writer import write_csv
from gprjax.io.tables.reader import read_table

CLEAN = "c (µg/mL),q (mg/g)\n0.5,12.25\n1.25,1250.5\n3,40\n"
VALUES = [[0.5, 12.25], [1.25, 1250.5], [3, 40]]
HEAD, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def run(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return run


def values(table, **options):
    return np.stack([table.numbers(i, **options) for i in range(len(table.labels))], axis=1).tolist()


WAYS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-8 with a mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": EUROPEAN.encode("cp1252"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "spaces and decimal commas": EUROPEAN.replace(";", " "),
    "space after commas": CLEAN.replace(",", ", "),
    "quoted decimal commas": '"' + EUROPEAN.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "thousands points": EUROPEAN.replace("1250,5", "1.250,5"),
    "thousands spaces": EUROPEAN.replace("1250,5", "1\u00a0250,5"),
    "exponents": CLEAN.replace("0.5,", "5E-01,"),
    "title": "Isotherm at 25 °C, run 3\n\n" + CLEAN,
    "export details": "Operator,AB\nTemperature,25\nPlate,7\nWavelength,280\nWells,96\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "group names": "liquid,solid\n" + CLEAN,
    "row of units": "c,q\nµg/mL,[mg/g]\n" + BODY,
    "square brackets": "c [µg/mL],q / mg/g\n" + BODY,
    "numpy header": f"# {HEAD}\n{BODY}",
    "empty rows": f"{HEAD}\n\n" + BODY.replace("\n", "\n,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "remarks": CLEAN.replace("\n3,", "\n# second day\n3,") + "\nMeasured in triplicate\n",
    "name over two lines": '"c\n(µg/mL)",q (mg/g)\n' + BODY,
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_saving_gives_the_same_table(read, way):
    table = read(WAYS[way])
    assert table.labels == (("c", "µg/mL"), ("q", "mg/g"))
    assert values(table) == VALUES


@pytest.mark.parametrize("text", [BODY, "A title\n" + BODY, EUROPEAN.split("\n", 1)[1], BODY.replace(",", " ")])
def test_no_header(read, text):
    table = read(text)
    assert not table.has_header
    assert values(table) == VALUES


@pytest.mark.parametrize(
    "text", ["c\n0.5\n2\n", "c\n0,5\n2\n", "0.5\n2", 'c (g/L)\n"0,5"\n2\n', "free protein\n0.5\n2\n"]
)
def test_one_column(read, text):
    assert values(read(text)) == [[0.5], [2]]


def test_totals_are_not_data(read):
    table = read("sample,c\nA,1\nB,2\nC,3\nTotal,6\n")
    assert (table.numbers("c").tolist(), "row 5" in table.summary()) == ([1, 2, 3], True)
    assert len(read("kind,c\nmean,1\nmean,2\n")) == 2


def test_what_is_left_out_is_stated(read):
    assert "rows 1, 5" in read("Title\nc,q\n1,2\n3,4\nA remark\n").summary()


@pytest.mark.parametrize(
    ("text", "cell"),
    [("c;q\n1;1,234\n2;7\n", "1,234"), ('c,q\n0.5,"1,234"\n2,7.5\n', "1,234"), ("c;q\n0,5;1.234\n2;7\n", "1.234")],
)
def test_an_ambiguous_number_names_its_cell_and_the_option(read, text, cell):
    with pytest.raises(InputError, match=f'row 2: column "q" holds "{cell}".*--decimal'):
        read(text).numbers("q")
    assert {read(text, decimal=mark).numbers("q")[0] for mark in ".," if "7.5" not in text or mark == "."} <= {
        1.234,
        1234,
    }
    assert read(text, decimal="point").numbers("q")[0] == float(cell.replace(",", ""))


def test_other_cells_settle_a_number(read):
    assert read("c;q\n0,5;1,234\n2;7\n").numbers("q")[0] == 1.234
    assert read("c;q\n1;1,234\n2;2,345.5\n").numbers("q")[0] == 1234


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("c,q\n1,n.d.\n2,3\n4,5\n", 'row 2: column "q" holds "n.d.", which is not a number'),
        ("c,q\nn.d.,n.d.\n2,3\n4,5\n", 'row 2: column "c" holds "n.d."'),
        ("c,q\n<0.1,n.d.\n2,3\n4,5\n", 'row 2: column "c" holds "<0.1"'),
        ("about 1,2\n2,3\n4,5\n", "row 1: column 1 holds"),
        ("c,q\n1,2\n#REF!,3\n4,5\n", "row 3.*#REF!"),
        ("c,q\n1,2\n2,inf\n4,5\n", "row 3"),
        ("c,q\n1,2\n2,1e999\n4,5\n", "row 3.*not finite"),
        ("c,q\n1,2\n2,1_0\n4,5\n", "row 3"),
        ("c,q\n1,2\n2,\n4,5\n", "row 3.*has no value"),
        ("c,q\n1,2\n3,4\nc,q\n5,6\n", 'row 4: column "c"'),
        ("c,q\n0,5,1,5\n1,5,2,5\n", "row 2 has 4 cells"),
        ("c q r\n1 2 3\n4 5\n6 7 8\n", "row 3 has 2 cells"),
        ('c,q\n1,"2\n3,4\n5,6\n', "row 2: a quotation mark"),
        ("c,q\n", "no rows of numbers"),
        ("", "no rows of numbers"),
        (b"\x89PNG\0\0\1\2", "not UTF-8"),
        (b"\xd0\xcf\x11\xe0 old", "Save it as .xlsx"),
        (b"PK\x03\x04 cut short", "damaged"),
    ],
)
def test_nothing_is_misread_or_dropped(read, text, message):
    with pytest.raises(InputError, match=message):
        values(read(text))


def test_random_numbers_read_back_exactly_in_every_convention(read):
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=(40, 3)) * 10.0 ** rng.integers(-9, 9, (40, 3))).tolist()
    for separator, mark in [(",", "."), (";", ","), ("\t", ","), ("\t", "."), (" ", ".")]:
        lines = [separator.join(repr(value).replace(".", mark) for value in row) for row in numbers]
        assert values(read("\n".join([separator.join("xyz"), *lines]))) == numbers


def test_columns_are_found_ignoring_case_and_unit_and_converted(read):
    table = read("Salt Level (M),T (°C),t (min),q(A),q(B)\n0.1,25,2,3,4\n")
    assert table.numbers("salt_level (mM)", unit="mM") == pytest.approx([100])
    assert table.numbers("T", unit="K") == pytest.approx([298.15])
    assert [table.find(name) for name in ("t", "2", "q(B)")] == [2, 1, 4]
    with pytest.raises(InputError, match='Did you mean "Salt Level"'):
        table.find("Salt Leve")


def test_another_encoding_on_request(read):
    assert read("конц;q\n1;2\n".encode("cp1251"), encoding="cp1251").labels[0].name == "конц"


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet("Data")
    for row in [
        ["Run 3"],
        [],
        [None, "c (µg/mL)", "q (mg/g)"],
        [None, "0,5", 12.25],
        *([None, *v] for v in VALUES[1:]),
    ]:
        sheet.append(row)
    formulas = book.create_sheet("Formulas")
    for row in [["c", "q"], [1, 2], [2, "=B2*2"], [3, 5]]:
        formulas.append(row)
    book.save(path := tmp_path / "book.xlsx")
    table = read_table(path)
    assert np.c_[table.numbers("c"), table.numbers("q")].tolist() == VALUES
    assert 'sheet "Data"' in table.summary()
    with pytest.raises(InputError, match=r"row 3.*open the workbook and save it"):
        read_table(path, sheet="formulas").numbers("q", missing=True)


def test_frame():
    frame = pd.DataFrame({"c (g/L)": pd.array([1, None], dtype="Int64"), "q": ["0,5", None], "note": ["a", "b"]})
    table = read_table(frame)
    assert table.labels[0] == ("c", "g/L")
    np.testing.assert_array_equal([table.numbers(i, missing=True) for i in (0, 1)], [[1, np.nan], [0.5, np.nan]])


def test_limits(read, tmp_path):
    for text in ["1\n" * (sheets.MAX_ROWS + 1), "1," * 2 * sheets.MAX_COLUMNS, "1," * 100_000]:
        with pytest.raises(InputError, match="past the limit"):
            read(text)
    with open(path := tmp_path / "large.csv", "wb") as file:
        file.truncate(sheets.MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        read_table(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(sheets.MAX_BYTES + 1))
    with pytest.raises(InputError, match="unpacks to more than"):
        read_table(path)


def test_names_stay_text_in_csv_output_and_read_back(tmp_path):
    names, numbers = ["=1+1", "@x", "-a, b", "$x_"], [[0.1], [-2.5], [1e-300], [np.nan]]
    write_csv(path := tmp_path / "out.csv", names, numbers)
    assert path.read_text() == "'=1+1,'@x,\"'-a, b\",$x_\n0.1,-2.5,1e-300,\n"
    assert [label.name for label in read_table(path).labels][:3] == names[:3]


def test_the_fast_ways_agree_with_reading_row_by_row(tmp_path, monkeypatch):
    def outcome():
        try:
            table = read_table(path)
            numeric = [column for column in range(len(table.labels)) if table.is_numeric(column)]
            return table.summary(), list(table.rows), [str(table.numbers(each, missing=True)) for each in numeric]
        except InputError as error:
            return str(error)

    random, path = np.random.default_rng(0), tmp_path / "t.csv"
    cells = ["1.5", "2", " 3.25 ", "4e-2", "7", "0.5", "", "n/a", "A1", "Mean", "# note", '"8"']
    for _ in range(300):
        table = random.choice(cells, (4, 3), p=[0.15] * 6 + [0.05] + [0.01] * 5)
        path.write_text("\n".join(map(random.choice([",", ";", "\t"]).join, [list("abc"), *table])))
        fast = outcome()
        with monkeypatch.context() as patch:
            patch.setattr(sheets.Sheet, "as_numbers", lambda *_: None)
            assert outcome() == fast, path.read_text()
