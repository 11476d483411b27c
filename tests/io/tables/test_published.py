import json

import numpy as np
import pytest

from gprjax.core.errors import InputError
from gprjax.io.tables.batch import read_batch


def test_every_published_json_isotherm(shared):
    paths = sorted((shared / "isotherms").glob("*.json"))
    assert len(paths) == 9
    for path in paths:
        batch, points = read_batch(path), json.loads(path.read_text())["isotherm_data"]
        if "butane" in path.name:
            c, q = [[p["pressure"]] for p in points], [[p["loading"]] for p in points]
        else:
            gas = "co2" in path.name
            c = [[s["composition"] * (p["pressure"] if gas else 1) for s in p["species_data"]] for p in points]
            q = [[s["adsorption"] for s in p["species_data"]] for p in points]
        assert (batch.c.tolist(), batch.q.tolist()) == (c, q)


def test_every_published_csv_isotherm(shared):
    paths = sorted((shared / "isotherms").glob("*.csv"))
    assert len(paths) == 4
    for path in paths:
        batch = read_batch(path)
        values = np.loadtxt(path, skiprows=1 + (path.stem == "H2O"), delimiter=",", encoding="utf-8")
        if "mixture" in path.name:
            values = np.c_[values[:, 0], 1 - values[:, 0], values[:, 2], values[:, 1]]
        np.testing.assert_array_equal(np.hstack([batch.c, batch.q]), values)
        assert batch.labels.outputs[0].unit == "mmol/g"


def test_several_files_make_one_data_set(shared):
    butane = read_batch(*sorted((shared / "isotherms").glob("butane*")))
    assert np.unique(butane.conditions).tolist() == [298.15, 323.15, 348.15]
    assert butane.labels.inputs == (("pressure", "bar"), ("temperature", "K"))
    albumin = sorted((shared / "isotherms").glob("hsa*"))
    assert read_batch(*albumin, levels={"salt (M)": [0, 0.1, 0.5, 1]}).conditions.sum() == pytest.approx(11.6)
    with pytest.raises(InputError, match=r"differ in their adsorbent.*--condition"):
        read_batch(*albumin)


def test_desorption_is_left_out_and_said_to_be(tmp_path):
    points = [{"pressure": p, "loading": 2 * p} for p in (0.1, 0.5)] + [
        {"pressure": 0.3, "loading": 1, "branch": "des"}
    ]
    document = {"isotherm_data": points, "pressure_mode": "relative", "loading_unit": "cm3", "material_unit": "g"}
    (path := tmp_path / "a.json").write_text(json.dumps(document))
    batch = read_batch(path)
    assert batch.q.tolist() == [[0.2], [1.0]]
    assert batch.labels.inputs[0].unit == "p/p0"
    assert "desorption: row 3" in batch.summary()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"isotherm_data": [{"pressure": 1}]}', "lacks 'loading'"),
        ('{"isotherm_data": [{"pressure": 1, "loading": "high"}]}', 'holds "high"'),
        ('{"isotherm_data": [3]}', "another layout"),
        ('{"model": {}}', "not an ISODB or pyGAPS"),
        ('{"isotherm_data": [', "not valid JSON"),
        ('{"a":' * 50_000, "nested deeper"),
    ],
    ids=lambda value: value[:30],
)
def test_broken_files(tmp_path, text, message):
    (path := tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_batch(path)


def test_an_isodb_file_whose_pressure_falls_again(tmp_path):
    pairs = [(0.1, 1), (0.3, 1.8), (0.6, 2.6), (0.9, 8), (0.6, 7.4), (0.3, 1.9)]
    points = [{"pressure": p, "species_data": [{"InChIKey": "N", "composition": 1, "adsorption": q}]} for p, q in pairs]
    (path := tmp_path / "a.json").write_text(json.dumps({"isotherm_data": points}))
    batch = read_batch(path)
    assert batch.q[:, 0].tolist() == [1, 1.8, 2.6, 8]
    assert "desorption, since pressure falls again: rows 5, 6" in batch.summary()


def test_aif(inputs, written):
    batch = read_batch(path := inputs / "tables/small.aif")
    assert (batch.labels.inputs, batch.labels.outputs) == ((("pressure", "kPa"),), (("loading", "mmol/g"),))
    assert "desorption: 2 points" in batch.summary()
    warm = path.read_text().replace("298", "323").replace("0.667", "?").replace("0.364", "0.36(2)")
    both = read_batch(path, written(warm, "warm.txt"))
    assert np.c_[both.c, both.conditions, both.q][7:9].tolist() == [[1, 323, 0.36], [5, 323, 1.333]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("0.667", "", "not a valid AIF"), ("0.667", "high", 'row 2.*"high"'), ("sorp_pressure", "sorp_x", "no loop")],
)
def test_a_broken_aif(inputs, written, old, new, message):
    with pytest.raises(InputError, match=message):
        read_batch(written((inputs / "tables/small.aif").read_text().replace(old, new), "a.aif"))
