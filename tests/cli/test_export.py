import re

import h5py
import numpy as np
import pytest

import gprjax
from gprjax.io.cadet.tree import read_tree, write_tree
from tests.cli.test_fit import EXAMPLES, run  # noqa: F401  (a fixture)
from tests.io.cadet.saturation import held, saturating

# ruff: noqa: F811


def reported_error(said):
    return float(re.search(r"within (\S+) of the largest", said.err)[1])


def test_the_example_runs_in_cadet(run, cadet_cli, cadet_version):
    run("fit", EXAMPLES / "batch.csv", "-o", "m.gprjax")
    column = EXAMPLES / ("column5.json" if cadet_version == 5 else "column.json")
    said = run("export", "m.gprjax", "--into", column, "-o", "ready.h5")
    for part in ("c in g/L", "per volume of solid", "Approximated", "Shape", f"CADET {cadet_version}."):
        assert part in said.err
    cadet_cli("ready.h5")
    with h5py.File("ready.h5") as file:
        assert np.max(file["output/solution/unit_001/SOLUTION_OUTLET"]) == pytest.approx(2, rel=0.01)
    run("export", "m.gprjax", "--into", "ready.h5", "-o", "ready.h5", "--kkin", 0.1)
    with h5py.File("ready.h5") as file:
        assert list(file) == ["input"]


def test_a_default_fit_of_ethane_holds_its_reported_error_in_cadet(run, cadet_cli, shared, tmp_path):
    run("fit", shared / "isotherms" / "irmof1_ethane_298K.csv", "-o", "m.gprjax")
    write_tree("column.json", saturating([7.0]))
    command = ["export", "m.gprjax", "--into", "column.json", "-o", "ready.json", "--kkin", 1]
    assert "--as-is" in run(*command, status=1).err
    said = run(*command, "--as-is")
    assert "taken as it is" in said.err
    model = gprjax.load("m.gprjax")
    assert abs(held(cadet_cli, tmp_path / "ready.json") - model(7.0)) <= reported_error(said) * model(55.0)


def test_salt_fixed_at_a_level_or_following_a_component(run, cadet_cli, tmp_path):
    run("fit", EXAMPLES / "salt.csv", "--condition", "salt", "-o", "m.gprjax")
    model, common = gprjax.load("m.gprjax"), ["m.gprjax", "--into", "column.json", "-o", "ready.json", "--kkin", 1]
    write_tree("column.json", saturating([1.5]))
    error = reported_error(run("export", *common, "--at", "salt=150"))
    assert abs(held(cadet_cli, tmp_path / "ready.json") - model(1.5, 150)) <= error * model(5.5, 150)
    write_tree("column.json", saturating([150.0, 1.5], initial=[50.0, 0.0]))
    error = reported_error(run("export", *common, "--follow", "salt", "--rescale", "--tolerance", 0.003))
    assert read_tree("ready.json")["model"]["unit_001"]["INIT_C"] == [0.05, 0]
    loadings = held(cadet_cli, tmp_path / "ready.json")
    np.testing.assert_allclose(loadings, [0, model(1.5, 150)[0]], rtol=0, atol=error * model(5.5, 50)[0])
    # The file holds the salt in another unit, which predict undoes. An approximation has no error bars to print.
    (tmp_path / "points.csv").write_text("150,1.5\n")
    header, row = run("predict", "ready.json", "points.csv").out.splitlines()
    assert "std" not in header
    assert abs(float(row.split(",")[-1]) - model(1.5, 150)[0]) <= error * model(5.5, 50)[0]
    assert "no error bars" in run("simulate", "ready.json", "--draws", 8, status=1).err


def test_check_finds_the_faults_of_cadets_own_cases(run, shared):
    said = run("check", shared / "cadet" / "config_COL1D_GRM_GPR_Shallow_RBF_15.json", status=3).out
    assert "is negative" in said
    assert "is falling" in said
    said = run("check", shared / "cadet" / "ref_Col1D_LRM_langmuirGPR_2comp_benchmark1.h5", status=3).out
    assert "loaded without its component" in said
