import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import gprjax
from gprjax.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "study"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "new" / "results"
    assert main(["estimate", str(EXAMPLE / "study.toml"), "-o", str(folder)]) == 0
    return folder


def test_the_example_leaves_parameters_a_model_and_plots(results):
    (row,) = csv.DictReader((results / "parameters.csv").read_text().splitlines())
    assert (row["parameter"], row["determined"]) == ("column.dispersion", "yes")
    assert float(row["lower 95%"]) < float(row["value"]) < float(row["upper 95%"])
    assert float(row["value"]) == pytest.approx(4e-7, rel=0.1)
    assert gprjax.load(results / "model.gprjax").isotherm([2.0])[0] == pytest.approx(16 / 1.8 + 64 / 17, rel=5e-3)
    for name in ("isotherm.png", "high.fit.png", "low.fit.png"):
        assert (results / name).read_bytes().startswith(b"\x89PNG")


def test_cadet_reproduces_the_measurement_from_the_written_file(results, cadet_cli):
    from gprjax.io.cadet.tree import read_tree
    from tests.support.cadet import run_tree

    outlet = run_tree(read_tree(results / "low.cadet.json"))[0]
    times, measured = np.loadtxt(EXAMPLE / "low.csv", delimiter=",", skiprows=1).T
    assert len(outlet) == len(times)
    assert np.sqrt(np.mean((350 * outlet[:, 0] - measured) ** 2)) < 0.006 * measured.max()


def test_a_search_that_ends_early_fails_but_keeps_its_values(tmp_path, capsys):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    (tmp_path / "study.toml").write_text("max_iterations = 1\n" + (EXAMPLE / "study.toml").read_text())
    assert main(["estimate", str(tmp_path / "study.toml"), "-o", str(tmp_path / "out")]) == 1
    assert "limit of 1 steps" in capsys.readouterr().err
    assert "column.dispersion" in (tmp_path / "out" / "parameters.csv").read_text()


def test_results_never_replace_an_input(tmp_path, capsys):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    (tmp_path / "low.csv").rename(tmp_path / "parameters.csv")
    (tmp_path / "study.toml").write_text((EXAMPLE / "study.toml").read_text().replace("low.csv", "parameters.csv"))
    assert main(["estimate", str(tmp_path / "study.toml"), "-o", str(tmp_path)]) == 1
    assert "would replace an input" in capsys.readouterr().err
