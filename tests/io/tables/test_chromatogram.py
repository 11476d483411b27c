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


@pytest.mark.parametrize(
    ("name", "curves"),
    [
        ("units_as_header.csv", [("mg/mL", [0, 30, 60, 90], [0, 2, 9, 1])]),
        (
            "unicorn_shared_axis.csv",
            [("mAU", [0, 30, 60, 90], [0.1, 12, 3, 0.4]), ("mAU", [0, 30, 60, 90], [0.2, 7, 9, 1])],
        ),
        ("ngc_pairs.csv", [("mAU", [0, 30, 60, 90, 120], [0.1, 12, 30, 11, 1]), ("mS/cm", [0, 60, 120], [5, 5.5, 9])]),
        ("unicorn_name_has_injection.asc", [("mAU", [0, 30, 60], [0.1, 12, 3]), ("mS/cm", [0, 30, 60], [5, 5.5, 5.1])]),
        ("detector_multiplier.txt", [("mV", [0, 30, 60, 90], [0, 2, 50, 1])]),
        ("two_channels.txt", [("mV", [0, 30, 60], [0, 2, 0.01]), ("mV", [0, 30, 60], [0, 0.7, 0.01])]),
        ("utf16_no_bom.csv", [("mAU", [0, 30, 60], [0.125, 12.5, 3.25]), ("mS/cm", [0, 60], [5.25, 5.5])]),
        ("first_step_na.txt", [("mAU", [0, 30, 60], [0.1, 4, 0.3])]),
    ],
)
def test_instruments_exports_at_one_millilitre_a_minute(inputs, name, curves):
    run = read_chromatogram(inputs / "chromatograms" / name)
    assert run.events == {}
    for curve, (unit, seconds, values) in zip(run.curves, curves, strict=True):
        assert curve.label.unit == unit
        np.testing.assert_allclose([curve.seconds(1e-6 / 60), curve.y], [seconds, values])
        assert run.curve(curve.label.name) is curve


def test_a_number_that_a_spreadsheet_regrouped(inputs):
    with pytest.raises(InputError, match=r'row 5: .*"1\.250\.541"'):
        read_chromatogram(inputs / "chromatograms/excel_mangled.csv")


SECONDS_PER_UNIT = {
    60: "Minutes|min|time_min|Time [Minutes]|t/min|TimeMin|Time in minutes|Zeit (min)|RT (min.)|TIME (MINS)|tmin"
    "|ml|Volume(mL)|vol_ml|Elution volume mL|Millilitres|(ml)|Retention / ml",
    1: "sec|Seconds|time_s|TIME (S)|t|time|Time, sec",
    3600: "Hours|time_h|Time (hr)",
    1e-3: "time_ms|Time (ms)",
    120: "CV|Volume (CV)|Column volumes",
}


@pytest.mark.parametrize(
    ("header", "seconds"), [(name, size) for size, names in SECONDS_PER_UNIT.items() for name in names.split("|")]
)
@pytest.mark.parametrize("layout", ["{};UV\n0;5\n1;9\n2;1\n", "Run 3\nUV;{}\n5;0\n9;1\n1;2\n"])
def test_an_axis_in_any_usual_spelling(written, header, seconds, layout):
    curve = read_chromatogram(written(layout.format(header))).curve("UV")
    np.testing.assert_allclose(curve.seconds(1e-6 / 60, column_volume=2e-6), seconds * np.arange(3))


@pytest.mark.parametrize(
    ("header", "message"), [("volume", "without a unit"), ("time (ticks)", "ticks"), ("time_m", '"m"')]
)
def test_an_axis_of_doubtful_unit_is_not_seconds(written, header, message):
    with pytest.raises(InputError, match=message):
        read_chromatogram(written(f"{header},UV\n0,1\n1,2\n")).curve().seconds(1e-6)


@pytest.mark.parametrize(
    "header",
    [
        "time (s),UV,time (s),Cond",
        "t1,UV,t2,Cond",
        "x,UV,x,Cond",
        "UV time,UV,Cond time,Cond",
        "s,mAU,s,mS/cm",
        "time,UV,time,Cond\ns,mAU,s,mS/cm",
        "UV,,Cond,\ntime (s),mAU,time (s),mS/cm",
    ],
)
def test_paired_columns(written, header):
    uv, cond = read_chromatogram(written(f"{header}\n0,1,0,5\n1,8,2,6\n2,3,4,9\n")).curves
    assert [[*curve.seconds(), *curve.y] for curve in (uv, cond)] == [[0, 1, 2, 1, 8, 3], [0, 2, 4, 5, 6, 9]]


def test_pairs_without_names_go_by_their_lengths_or_are_refused(written):
    assert read_chromatogram(written("0,1,0,5\n1,8,2,6\n2,3,,\n")).curves[1].x.tolist() == [0, 2]
    with pytest.raises(InputError, match='option "axis"'):
        read_chromatogram(path := written("0,1,0,5\n1,8,2,6\n2,3,4,9\n"))
    assert len(read_chromatogram(path, axis="1").curves) == 3


def test_a_time_beside_a_volume_and_row_numbers(written):
    path = written("No.,Volume (mL),Time (min),UV,T (°C)\n1,0,0,1,20\n2,2,1,8,21\n3,4,2,3,22\n")
    assert [(curve.label.name, curve.x[1]) for curve in read_chromatogram(path).curves] == [("UV", 1), ("T", 1)]
    assert read_chromatogram(path, axis="volume").curve("UV").x[1] == 2


def test_marks_are_told_by_their_content(written):
    rows = ["Injection flow\t\tTubes\t\tEvents\t\tStart\t", "ml\tml/min\tml\t\tml\t\tml\tInjection"]
    rows += ["0\t1\t0.5\t1\t0\tWash\t0.1\t", "1\t2\t1\t2\t\t\t\t", "2\t3\t1.5\tWaste\t\t\t\t"]
    run = read_chromatogram(written("\n".join(rows)))
    assert run.curve().y.tolist() == [1, 2, 3]
    assert run.events == {
        "Tubes": [(0.5, "1"), (1, "2"), (1.5, "Waste")],
        "Events": [(0, "Wash")],
        "Start": [(0.1, "")],
    }
    with pytest.raises(InputError, match=r'row 3.*"over"'):
        read_chromatogram(written("time,UV (mAU)\n0,1\n1,over\n2,over\n"))


@pytest.mark.parametrize("line", ["Multiplier;0,5", "# y scale factor = 0.5", "UV multiplier: 5e-1"])
def test_a_stated_multiplier_is_applied(written, line):
    assert read_chromatogram(written(f"{line}\ntime;UV\n0;2\n1;8\n2;4\n")).curve().y.tolist() == [1, 4, 2]


def test_a_multiplier_of_something_else_is_refused(written):
    with pytest.raises(InputError, match="row 1: cannot tell which column"):
        read_chromatogram(written("Pump multiplier,2\ntime,UV\n0,2\n1,8\n2,4\n"))


def test_a_peak_table_is_no_curve(inputs, written):
    before = "[Header]\nVersion,5.9\n\n[Peak Table(Detector A)]\nPeak#,R.Time,Area\n1,0.5,300\n2,1.0,900\n\n"
    run = read_chromatogram(written(before + (inputs / "chromatograms/detector_multiplier.txt").read_text()))
    assert run.curve().y.max() == 50
    assert "without curves: Header, Peak Table" in run.summary()


def test_a_unit_may_be_joined_by_underscores(tmp_path):
    (tmp_path / "run.csv").write_text("time_min,UV_280_mAU,cond_mS_cm\n0,0,5\n1,3,6\n2,1,7\n")
    labels = [tuple(curve.label) for curve in read_chromatogram(tmp_path / "run.csv").curves]
    assert labels == [("UV_280", "mAU"), ("cond", "mS/cm")]
