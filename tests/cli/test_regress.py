import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import gprjax
from gprjax.cli import main
from gprjax.plot.regression import plot_calibration, plot_slice

POWER = np.geomspace(1, 30, 60)
TAU = 2 * POWER**-0.7 * np.exp(np.random.default_rng(0).normal(0, 0.05, 60))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"machine": "A", "power (MW)": POWER, "tau (s)": TAU}).to_csv("runs.csv", index=False)
    return tmp_path


def test_regress_then_predict(folder, capsys):
    assert (
        main(["regress", "runs.csv", "-o", "m.gprjax", "--log-inputs", "--log-outputs", "tau", "--plot", "fit.png"])
        == 0
    )
    out, err = capsys.readouterr()
    assert not out and "Left out: machine" in err and "log tau (s): exact GP on 60 rows" in err and "95% band" in err
    assert (folder / "fit.png").read_bytes().startswith(b"\x89PNG")
    (folder / "new.csv").write_text("power (MW)\n5\n900\n")
    assert main(["predict", "m.gprjax", "new.csv"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    mean, variance = gprjax.fit(POWER, TAU, log_inputs=True, log_outputs=True).predict([5, 900])
    np.testing.assert_allclose(table[["tau (s)", "tau_std (s)"]].T, [mean, np.sqrt(variance)], rtol=1e-5)
    assert table["tau (s)"][0] == pytest.approx(2 * 5**-0.7, rel=0.03)
    np.testing.assert_allclose(table["outside"], [0, 1])


def test_several_targets_an_empty_cell_and_known_noise(folder, capsys):
    table = pd.DataFrame({"a": TAU, "b": np.where(POWER == 1, np.nan, -TAU), "x": POWER, "sa": 0.1, "sb": 0.2})
    table.to_csv("two.csv", index=False)
    assert (
        main(["regress", "two.csv", "-o", "m.gprjax", "--target", "a,b", "--std", "sa", "sb", "--kernel", "rbf"]) == 0
    )
    assert "Skipped an empty target in row 2" in capsys.readouterr().err
    model = gprjax.load("m.gprjax")
    np.testing.assert_allclose(model.noise_variance, [0.01, 0.04])
    np.testing.assert_allclose(model.y, table[["a", "b"]])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n1,2\n,3\n", "", 'row 3: column "x" has no value'),
        ("x,z,y\n1,5,2 %\n2,4,3 %\n", "", 'column "y" holds "2 %", which is not a number. Put the unit'),
        ("x,y\n1,2\n2,n.d.\n3,4\n", "", 'row 3: column "y" holds "n.d."'),
        ("x,y\n1,2\n2,-3\n", "--log-outputs", 'row 3: column "y" is not positive'),
        ("x,y\n1,2\n2,3\n", "--log-inputs y", "not among the inputs"),
        ("x,y\n1,2\n2,3\n", "--target y --inputs x y", "named twice"),
        ("x,y\n1,2\n2,3\n", "--kernel rfb", 'no kernel "rfb"'),
        ("x,y\n1,2\n2,3\n", "--plot fit.xyz", "picture format"),
        ("y\n1\n2\n", "", "for an input"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(folder, capsys, text, options, message):
    (folder / "bad.csv").write_text(text)
    assert main(["regress", "bad.csv", "-o", "m.gprjax", *options.split()]) == 1
    assert message in capsys.readouterr().err and not (folder / "m.gprjax").exists()


def test_plots_show_the_model_and_keep_names_as_text():
    model = gprjax.fit(pd.DataFrame({"$P$": POWER}), TAU, log_inputs=True, log_outputs=True)
    left, right = Figure().subplots(1, 2)
    assert plot_slice(model, "$P$", left) is left and left.get_xlabel() == r"\$P\$" and left.get_yscale() == "log"
    x, y = left.lines[0].get_data()
    np.testing.assert_allclose(y, model.band(x).median)
    levels, inside = plot_calibration(model, right).lines[0].get_data()
    assert inside[levels.round() == 95] == pytest.approx(100 * model.leave_one_out().coverage())


def test_a_column_that_numbers_the_rows_is_no_input(folder, capsys):
    pd.DataFrame({"Run No.": range(60), "power": POWER, "tau": TAU}).to_csv("runs.csv", index=False)
    assert main(["regress", "runs.csv", "-o", "m.gprjax"]) == 0
    assert "Left out: Run No." in capsys.readouterr().err
    assert [label.name for label in gprjax.load("m.gprjax").names.inputs] == ["power"]


def test_a_gross_error_is_named_by_its_row_in_the_file(folder, capsys):
    pd.DataFrame({"power": POWER, "tau": np.where(np.arange(60) == 20, 10 * TAU, TAU)}).to_csv("runs.csv", index=False)
    assert main(["regress", "runs.csv", "-o", "m.gprjax", "--plot", "fit.png"]) == 0
    err = capsys.readouterr().err
    assert "left out as gross errors: row 22 " in err and "log tau: exact GP on 59 rows" in err
    assert main(["regress", "runs.csv", "-o", "m.gprjax", "--keep-outliers", "--no-logs"]) == 0
    assert "\ntau: exact GP on 60 rows" in capsys.readouterr().err
