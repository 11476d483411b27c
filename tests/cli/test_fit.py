import csv
import io
from pathlib import Path

import numpy as np
import pytest

import gprjax
from examples import make_examples
from gprjax.cli import main
from gprjax.kernels import RBF

EXAMPLES = Path(make_examples.__file__).parent


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*words, status=0):
        assert main(list(map(str, words))) == status, capsys.readouterr().err
        return capsys.readouterr()

    return command


def test_the_examples_are_what_their_script_writes(tmp_path):
    make_examples.main(tmp_path)
    for path in tmp_path.iterdir():
        assert path.read_text() == (EXAMPLES / path.name).read_text()


def test_fit_plot_and_predict(run):
    said = run("fit", EXAMPLES / "batch.csv", "-o", "m.gprjax", "--plot", "fit.png")
    assert said.out == ""
    for part in ("12 rows", "concentration c (g/L)", "kernel", "noise", "leave-one-out", "Langmuir", "Shape"):
        assert part in said.err
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    Path("points.csv").write_text("note;C (mg/L)\nlow;500\nhigh;9000\n")
    said = run("predict", "m.gprjax", "points.csv")
    header, *rows = csv.reader(io.StringIO(said.out))
    assert header == ["c (g/L)", "q (g/L solid)", "q_std (g/L solid)"]
    model, c = gprjax.load("m.gprjax"), np.array([[0.5], [9.0]])
    np.testing.assert_allclose(np.array(rows, float), np.hstack([c, model(c), model.std(c)]), rtol=1e-13)
    np.testing.assert_allclose(model(c)[0], make_examples.loading(0.5), rtol=0.03)
    assert "extrapolated: row 3" in said.err
    assert "never negative" in run("check", "m.gprjax").out


def test_a_condition_and_measured_standard_deviations(run):
    rows = np.loadtxt(EXAMPLES / "salt.csv", delimiter=",", skiprows=1)
    np.savetxt("t.csv", np.c_[rows, np.full(len(rows), 1.5)], delimiter=",", header="Salt (mM),c,q,q_sd")
    assert "--condition" in run("fit", "t.csv", "-o", "m.gprjax", status=1).err
    run("fit", "t.csv", "-o", "m.gprjax", "--condition", "salt", "--kernel", "rbf")
    model = gprjax.load("m.gprjax")
    assert (model.labels.inputs[1], np.median(model.noise_variance)) == (("Salt", "mM"), pytest.approx(2.25, rel=1e-3))
    Path("points.csv").write_text("c,salt (M)\n1,0.12\n")
    assert run("predict", "m.gprjax", "points.csv").out.splitlines()[1].startswith("1.0,120.0,")
    assert "--at" in run("export", "m.gprjax", "-o", "out.json", "--kkin", 1, status=1).err


def test_predict_with_a_general_gp(run):
    gp = gprjax.GP(RBF(2, 1.5), np.arange(5.0), np.arange(5.0) ** 2, 0.1)
    gprjax.save("gp.gprjax", gp)
    Path("x.csv").write_text("0.5\n2.5\n")
    run("predict", "gp.gprjax", "x.csv", "--noise", "-o", "y.csv")
    mean, variance = gp.predict(np.array([0.5, 2.5]), noise=True)
    np.testing.assert_allclose(
        np.loadtxt("y.csv", delimiter=",", skiprows=1)[:, 1:], np.c_[mean, variance**0.5, [0, 0]]
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit text.csv -o old.gprjax", 'row 3: column "q" holds "n.d."'),
        ("fit short.csv -o old.gprjax", "Too few rows"),
        ("fit absent.csv -o old.gprjax", "Cannot read absent.csv"),
        ("fit good.csv -o good.csv", "would replace an input"),
        ("fit good.csv -o old.gprjax --kernel mpl", 'Did you mean "mlp"'),
        ("fit good.csv -o old.gprjax --plot fit.doc", "picture format"),
        ("fit good.csv good.csv -o old.gprjax --condition salt=1", "1 levels for 2 files"),
        ("predict old.gprjax good.csv", "damaged"),
        ("export old.gprjax -o old.json --kkin 1", "damaged"),
        ("check old.json", "not valid JSON"),
    ],
)
def test_a_failed_command_says_why_and_leaves_files_alone(run, tmp_path, words, message):
    files = {"text.csv": "c,q\n1,2\n2,n.d.\n3,4\n", "short.csv": "c,q\n1,2\n", "good.csv": "c,q\n1,2\n2,3\n3,3.5\n"}
    files |= {"old.gprjax": "old", "old.json": "old"}
    for name, text in files.items():
        Path(name).write_text(text)
    force = ["--force"] if words.startswith("fit") else []  # "old" is no model
    assert message in run(*words.split(), *force, status=1).err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_failed_plot_leaves_the_old_model(run, monkeypatch):
    def full(*args, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", full)
    Path("m.gprjax").write_text("old")
    assert (
        "No space" in run("fit", EXAMPLES / "batch.csv", "-o", "m.gprjax", "--plot", "fit.png", "--force", status=1).err
    )
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("m.gprjax", "old")]


@pytest.mark.parametrize(
    ("names", "options", "point", "loadings"),
    [
        ("triplicates.csv", [], [1], [69]),
        ("two_resins.csv", ["--where", "resin=Capto Q"], [1], [66.7]),
        ("mix_pure_A.json mix_pure_B.json mix_binary.json", [], [1, 1], [10, 30]),
    ],
)
def test_lab_files_give_the_right_model(run, names, options, point, loadings):
    folder = Path(__file__).parents[1] / "io/tables/inputs/tables"
    run("fit", *(folder / name for name in names.split()), "-o", "m.gprjax", *options)
    np.testing.assert_allclose(gprjax.load("m.gprjax")(np.array([point], float))[0], loadings, rtol=0.02)
