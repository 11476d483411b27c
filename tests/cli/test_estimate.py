import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import gprjax
from gprjax.cli import main
from gprjax.io.cadet.tree import read_tree
from gprjax.io.study.results import write_cadet
from tests.support.cadet import run_tree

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


def test_cadet_reproduces_the_measurement_from_the_written_file(results, cadet_version, tmp_path):
    path = results / "low.cadet.json"
    if cadet_version == 5:  # the study's own file is for CADET 6
        process = gprjax.load(results / "low.process.gprjax").replace(times=gprjax.cadet.read(path).times)
        write_cadet(path := tmp_path / "five.json", process, 5)
    outlet = run_tree(read_tree(path), version=cadet_version)[0]
    times, measured = np.loadtxt(EXAMPLE / "low.csv", delimiter=",", skiprows=1).T
    assert len(outlet) == len(times)
    assert np.sqrt(np.mean((350 * outlet[:, 0] - measured) ** 2)) < 0.006 * measured.max()


def names(folder):
    return {path.name for path in folder.iterdir()}


def test_a_search_that_ends_early_leaves_its_values_and_no_model(results, tmp_path, capsys):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    shutil.copytree(results, out := tmp_path / "out")
    (tmp_path / "study.toml").write_text("max_iterations = 1\n" + (EXAMPLE / "study.toml").read_text())
    assert main(["estimate", str(tmp_path / "study.toml"), "-o", str(out)]) == 1
    assert "limit of 1 steps" in capsys.readouterr().err
    assert "column.dispersion" in (out / "parameters.csv").read_text()
    assert not [name for name in names(out) if name.endswith((".gprjax", ".json"))]
    assert names(out / "previous") == names(results)


def test_a_new_run_takes_the_place_of_all_earlier_results_and_of_nothing_else(results, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    shutil.copytree(results, out := tmp_path / "out")
    shutil.copy(EXAMPLE / "column.json", out / "mine.cadet.json")
    text = 'process = "column.json"\nversion = 5\nfree = ["gain"]\n[[experiment]]\nname = "new"\ndata = "low.csv"\n'
    # The measurement is the file's own outlet, so that this short study converges.
    solution = gprjax.simulate(gprjax.cadet.read(tmp_path / "column.json"))
    noisy = 2 * np.asarray(solution.outlet)[:, 0] + 1e-3 * np.random.default_rng(0).normal(size=len(solution.times))
    np.savetxt(tmp_path / "low.csv", np.c_[solution.times, noisy], delimiter=",", header="time (s),c", comments="")
    (tmp_path / "study.toml").write_text(text)
    assert main(["estimate", str(tmp_path / "study.toml"), "-o", str(out)]) == 0
    common = {"summary.txt", "parameters.csv", "correlations.csv", "model.gprjax", "mine.cadet.json"}
    assert names(out) == common | {"new.fit.csv", "new.fit.png", "new.process.gprjax", "new.cadet.json"}
    assert gprjax.cadet.read(out / "new.cadet.json").cadet_version == 5


def test_results_do_not_replace_a_file_of_the_users(tmp_path, capsys):
    (tmp_path / "summary.txt").write_text("my notes")
    assert main(["estimate", str(EXAMPLE / "study.toml"), "-o", str(tmp_path)]) == 1
    assert "--force" in capsys.readouterr().err
    assert (tmp_path / "summary.txt").read_text() == "my notes"


def test_results_never_replace_an_input(tmp_path, capsys):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    (tmp_path / "low.csv").rename(tmp_path / "parameters.csv")
    (tmp_path / "study.toml").write_text((EXAMPLE / "study.toml").read_text().replace("low.csv", "parameters.csv"))
    assert main(["estimate", str(tmp_path / "study.toml"), "-o", str(tmp_path)]) == 1
    assert "would replace an input" in capsys.readouterr().err
