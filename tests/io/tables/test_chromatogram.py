import numpy as np
import pandas as pd
import pytest

from gprjax.core.errors import InputError
from gprjax.io.tables.chromatogram import read_chromatogram

NEWER_EXPORT = """Chrom.1\t\tChrom.1\t\tChrom.1\t
UV 1_280\t\tCond\t\tFraction\t
ml\tmAU\tml\tmS/cm\tml\tFraction
0,0\t1,5\t0,0\t12,25\t0,5\t1
0,5\t2,5\t1,0\t13,5\t\t
1,0\t-0,25\t\t\t\t
"""


def test_published_unicorn_export(shared):
    path = shared / "chromatograms" / "Example_AKTA_Data.asc"
    run, raw = read_chromatogram(path), pd.read_csv(path, sep="\t", skiprows=2, header=None)
    assert [curve.label.unit for curve in run.curves] == ["mAU", "mS/cm", "%B", "ml/min", "", "C"]
    for index, curve in enumerate(run.curves):
        np.testing.assert_allclose(np.c_[curve.x, curve.y], raw[[2 * index, 2 * index + 1]].dropna(), rtol=1e-14)
    assert len(run.curve("uv").x) == 669
    assert run.curve("UV").seconds()[0] == pytest.approx(0.226 * 60)
    assert run.events["Fractions"][0] == (0.077, "Waste")
    assert len(run.events["Logbook"]) == raw[14].count()


def test_published_tables(shared):
    for name in ("non_pore_penetrating_tracer", "pore_penetrating_tracer"):
        curve = read_chromatogram(path := shared / "chromatograms" / f"{name}.csv").curve()
        np.testing.assert_array_equal(np.c_[curve.x, curve.y], np.loadtxt(path, delimiter=","))
    curve = read_chromatogram(path := shared / "chromatograms" / "staircase_binary.csv").curve("C1")
    np.testing.assert_array_equal(np.c_[curve.y, curve.x], np.loadtxt(path, delimiter=";", skiprows=1)[:, 1:])


@pytest.mark.parametrize("separator", ["\t", ";"])
def test_export_against_volume_with_curves_of_unequal_length(tmp_path, separator):
    (path := tmp_path / "run.csv").write_text(NEWER_EXPORT.replace("\t", separator), encoding="utf-16")
    run = read_chromatogram(path)
    assert run.curve("280").y.tolist() == [1.5, 2.5, -0.25]
    assert run.curve("cond").seconds(1e-6 / 60) == pytest.approx([0, 60])
    assert run.events == {"Fraction": [(0.5, "1")]}
    with pytest.raises(InputError, match="flow rate"):
        run.curve("cond").seconds()
    with pytest.raises(InputError, match="Name one: UV 1_280, Cond"):
        run.curve()


def test_a_table_with_a_row_of_units_is_no_export(tmp_path):
    (path := tmp_path / "run.csv").write_text("time,UV\nmin,mAU\n0,1\n1,2\n")
    curve = read_chromatogram(path).curve()
    assert (curve.label, curve.seconds().tolist()) == (("UV", "mAU"), [0, 60])


@pytest.mark.parametrize("layout", ["{}\t{}", "{1}\t{0}"])
def test_an_export_with_a_column_of_notes(tmp_path, layout):
    rows = ["UV\t\tCond\t", "ml\tmAU\tml\tmS/cm", "0\t1.5\t0\t5", "0.5\t2.5\t1\t6", "1\t3.5\t\t"]
    (path := tmp_path / "run.asc").write_text("\n".join(map(layout.format, rows, ["notes", "", "a", "", "b"])))
    uv, cond = read_chromatogram(path).curves
    assert (str(uv.label), uv.x.tolist(), uv.y.tolist()) == ("UV (mAU)", [0, 0.5, 1], [1.5, 2.5, 3.5])
    assert (str(cond.label), cond.x.tolist(), cond.y.tolist()) == ("Cond (mS/cm)", [0, 1], [5, 6])
