"""The inputs and targets of a regression. All data are synthetic."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gprjax.core.errors import InputError
from gprjax.io.tables.reader import read_table
from gprjax.io.tables.runs import runs_of

T, P, Y = np.random.default_rng(0).uniform(1, 9, (3, 12)).round(3)


def runs(columns, **options):
    return runs_of(read_table(pd.DataFrame({"T": T, "P": P, **columns})), **options)


def test_a_target_below_its_limit_is_refused_by_cell(inputs):
    with pytest.raises(InputError, match=r'row 2: column "impurity" holds "<0\.1"'):
        runs_of(read_table(inputs / "tables/target_below_limit.csv"))


@pytest.mark.parametrize(
    "cells",
    [["n.d."] * 12, ["pass", "fail"] * 6, ["#DIV/0!"] * 12, ["3.1 ± 0.2"] * 12, ["trace"] * 11 + [2.5], [""] * 12],
)
def test_no_other_column_takes_the_place_of_an_unreadable_target(cells):
    with pytest.raises(InputError, match='"result"'):
        runs({"result": cells})
    assert runs({"result": cells}, ignore=["result"]).y[:, 0].tolist() == P.tolist()


def test_a_target_of_formulas_without_values(tmp_path):
    book = openpyxl.Workbook()
    for row in [["a", "b", "yield"], *([row, row % 3, f"=A{row}*B{row}"] for row in range(2, 9))]:
        book.active.append(row)
    book.save(path := tmp_path / "runs.xlsx")
    with pytest.raises(InputError, match=r'row 2: column "yield" holds "=A2\*B2".*save it'):
        runs_of(read_table(path))


def test_an_input_that_is_mostly_text_is_not_dropped():
    with pytest.raises(InputError, match='column "dose" holds "<1"'):
        runs({"dose": ["<1"] * 9 + [1, 2, 3], "y": Y})


@pytest.mark.parametrize(
    "after",
    [
        {"run": range(12)},
        {"y_std": Y / 10},
        {"SD": Y / 10},
        {"notes": ["", "redone"] * 6},
        {"status": "checked"},
        {"finished": [f"2024-01-{day}" for day in range(10, 22)]},
    ],
)
def test_columns_that_are_known_to_be_no_target(after):
    found = runs({"y": Y, **after})
    assert np.c_[found.X, found.y].tolist() == np.c_[T, P, Y].tolist()
    assert f"Left out: {next(iter(after))}" in found.summary()


def test_a_column_computed_from_others_is_no_input():
    assert runs({"1/T": (1 / T).round(4), "T*P": T * P, "log y": np.log(Y), "y": Y}).X.tolist() == np.c_[T, P].tolist()
    with pytest.raises(InputError, match=r'"log y", is computed from "y".*--target'):
        runs({"y": Y, "log y": np.log(Y)})
    assert runs({"y": Y, "log y": np.log(Y)}, targets=["log y"]).X.shape == (12, 2)
    assert runs({"y": T * P}).X.shape == (12, 2)


def test_text_under_which_the_same_inputs_differ_stops_the_run(inputs):
    with pytest.raises(InputError, match='--where "resin=Capto Q"'):
        runs_of(table := read_table(inputs / "tables/two_resins.csv"))
    assert len(runs_of(table, ignore=["resin"]).X) == 14
    assert set(runs_of(table, categorical=["resin"]).X[:, 0]) == set(table.texts(0))


def test_text_that_matters_in_a_random_design_stops_the_run_and_other_text_does_not():
    (a, b), resin = np.random.default_rng(1).uniform(size=(2, 45)), np.resize(["Q", "S", "phenyl"], 45)
    table = {"a": a, "resin": resin, "b": b, "y": 1 + np.sin(3 * a) + b}
    assert runs_of(read_table(pd.DataFrame(table))).X.shape == (45, 2)
    with pytest.raises(InputError, match='--categorical "resin"'):
        runs_of(read_table(pd.DataFrame(table | {"y": table["y"] + (resin == "S")})))


def test_published_tables_keep_all_their_inputs(shared):
    for path in (shared / "regression").glob("*.csv"):
        found, values = runs_of(read_table(path)), pd.read_csv(path).select_dtypes("number")
        np.testing.assert_allclose(np.c_[found.X, found.y], values, rtol=1e-13)
