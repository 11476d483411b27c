import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import gprjax
from gprjax.cli import main
from gprjax.io.cadet.tree import read_tree
from gprjax.io.design.results import replacing_results
from tests.support.cadet import run_tree

EXAMPLE = Path(__file__).parents[2] / "examples" / "design"
EXTRAS = '[trade_off]\nrecoveries = [0.9]\n[design_space]\nx = "injection"\ny = "flow"\npoints = 2\n'


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = Path(shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("design") / "example"))
    text = (folder / "design.toml").read_text()
    (folder / "design.toml").write_text(f"draws = 8\nchecks = 64\n{text}{EXTRAS}")
    assert main(["design", str(folder / "design.toml"), "-o", str(folder / "results")]) == 0
    return folder / "results"


def figures(results):
    rows = csv.DictReader((results / "design.csv").read_text().splitlines())
    return {row["design quantity"]: float(row["value"]) for row in rows}


def test_the_example_leaves_a_summary_tables_plots_and_a_process(results):
    found = figures(results)
    assert found["probability"] >= 0.95 and "fresh draws" in (results / "design.txt").read_text()
    cuts = found["start of A (s)"], found["end of A (s)"]
    pool = gprjax.pool(gprjax.simulate(gprjax.load(results / "design.gprjax")), "A", cuts=cuts)
    assert pool.purity >= 0.98 and pool.recovery == pytest.approx(found["recovery of A"], abs=0.01)
    assert len((results / "design_space.csv").read_text().splitlines()) == 5
    assert len((results / "trade_off.csv").read_text().splitlines()) == 2
    for name in ("design", "trade_off", "design_space"):
        assert (results / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_cadet_meets_the_purity_with_the_written_file(results, cadet_cli):
    outlet, found = run_tree(read_tree(results / "design.cadet.json"))[0], figures(results)
    times = np.asarray(gprjax.cadet.read(results / "design.cadet.json").times)
    a, b = outlet[(times > found["start of A (s)"]) & (times < found["end of A (s)"])].sum(axis=0)
    assert a / (a + b) == pytest.approx(found["purity of A"], abs=3e-3)


def test_new_results_take_the_place_of_all_old_ones_and_of_nothing_else(results, tmp_path):
    folder = Path(shutil.copytree(results, tmp_path / "again"))
    (folder / "notes.txt").write_text("mine")
    with replacing_results(folder) as scratch:
        (scratch / "design.txt").write_text("new")
    assert sorted(path.name for path in folder.iterdir()) == ["design.txt", "notes.txt"]


def test_a_file_of_the_users_own_is_not_replaced(tmp_path, capsys):
    (tmp_path / "outlet.csv").write_text("t,c\n1,2\n")
    assert main(["design", str(EXAMPLE / "design.toml"), "-o", str(tmp_path)]) == 1
    assert "--force" in capsys.readouterr().err and (tmp_path / "outlet.csv").read_text() == "t,c\n1,2\n"
