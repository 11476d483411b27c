import numpy as np
import pytest

import gprjax
from gprjax.cli import main
from gprjax.column import Column, Feed, FiniteVolumes, Grid, LinearBinding, Process, Solver, Tank
from tests.support.cadet import error
from tests.support.processes import gp_binding


def table(path):
    return path.read_text().splitlines()[0], np.loadtxt(path, delimiter=",", skiprows=1)


@pytest.fixture
def coarse(tmp_path):
    column = Column(length=0.05, area=1e-4, porosity=0.5, dispersion=2e-7, binding=LinearBinding(1.0, 1.0))
    process = Process(column, Feed.pulse(1.0, 30, 500, 2.5e-8), solver=Solver(Grid(FiniteVolumes(10, 1))))
    gprjax.cadet.write(tmp_path / "column.json", process)
    return tmp_path / "column.json"


def test_the_default_is_accurate_and_says_that_the_files_grid_is_not(coarse, tmp_path, capsys):
    assert main(["simulate", str(coarse), "-o", str(tmp_path / "a.csv"), "--plot", str(tmp_path / "a.png")]) == 0
    assert "own grid (10 cells" in capsys.readouterr().err
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert main(["simulate", str(coarse), "--accuracy", "1e-5", "-o", str(tmp_path / "b.csv")]) == 0
    assert main(["simulate", str(coarse), "--own-grid", "-o", str(tmp_path / "c.csv")]) == 0
    (header, default), (_, fine), (_, own) = (table(tmp_path / f"{name}.csv") for name in "abc")
    assert header == "time (s),c"
    assert error(default[:, 1:], fine[:, 1:]) < 1e-3 < 1e-2 < error(own[:, 1:], fine[:, 1:])


def test_a_model_with_error_bars_on_standard_output(tmp_path, capsys):
    tank = Tank(1e-6, solid_volume=1e-6, binding=LinearBinding(1.0, 1.0))
    gprjax.cadet.write(tmp_path / "tank.h5", Process(tank, Feed([300], [5.0], 2e-8), solver=Solver(None)))
    gprjax.save(tmp_path / "resin.gprjax", gp_binding(5.0, 1.0, 3.0, 1.0, 6).isotherm)
    command = ["simulate", str(tmp_path / "tank.h5"), "--model", str(tmp_path / "resin.gprjax"), "--draws", "16"]
    assert main(command) == 1 and "--kkin" in capsys.readouterr().err
    assert main([*command, "--kkin", "0.5", "--plot", str(tmp_path / "band.svg")]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("time (s),c,c_std,c_lower,c_upper\n") and "extrapolation" in err
    _, mean, std, lower, upper = np.loadtxt(out.splitlines()[1:], delimiter=",")[500]
    assert lower < mean < upper and 0 < std < upper - lower


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--plot", "a.doc"], "picture format"),
        (["--accuracy", "5"], "accuracy"),
        (["--draws", "8"], "learned from data"),
    ],
)
def test_mistakes_leave_nothing_behind(coarse, tmp_path, capsys, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    assert main(["simulate", str(coarse), "-o", "out.csv", *options]) == 1
    assert words in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["column.json"]


def test_the_input_is_not_overwritten(coarse, capsys):
    assert main(["simulate", str(coarse), "-o", str(coarse)]) == 1
    assert "replace an input" in capsys.readouterr().err
