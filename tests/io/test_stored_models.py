"""Files from each format version, fitted to the synthetic examples, must keep predicting what they did when saved."""

import json
from pathlib import Path

import numpy as np
import pytest

import gprjax
from tests.io.stored.answers import answers

FOLDER = Path(__file__).with_name("stored")
FORMAT_1 = json.loads((FOLDER / "format_1" / "answers.json").read_text())


@pytest.mark.parametrize(("name", "then"), json.loads((FOLDER / "predictions.json").read_text()).items())
def test_a_stored_model_predicts_as_it_did(name, then):
    model = gprjax.load(FOLDER / f"{name}.gprjax")
    model = model.binding.isotherm if isinstance(model, gprjax.Process) else model
    points = then["points"]
    std = np.sqrt(model.predict(points)[1]) if isinstance(model, gprjax.Surrogate) else model.std(points)
    np.testing.assert_allclose(np.ravel(model(points)), then["values"], rtol=1e-7)
    np.testing.assert_allclose(np.ravel(std), then["std"], rtol=1e-6)


def description(path):
    """Every object's type and every value in a file, by its place."""
    found = {}

    def visit(node, place):
        if isinstance(node, dict) and "array" in node:
            found[place] = archive[str(node["array"])]
        elif isinstance(node, dict | list):
            for key, item in node.items() if isinstance(node, dict) else enumerate(node):
                visit(item, (*place, key))
        else:
            found[place] = node

    with np.load(path) as archive:
        visit(json.loads(archive["model.json"])["model"], ())
    return found


@pytest.mark.parametrize("name", FORMAT_1)
def test_a_format_1_file_gives_the_numbers_that_it_gave(name):
    now = answers(name, gprjax.load(FOLDER / "format_1" / f"{name}.gprjax"))
    for question, then in FORMAT_1[name].items():
        # An outlet is only as repeatable as its time steps, which were chosen for an error of 1e-8.
        np.testing.assert_allclose(now[question], then, rtol=1e-7, atol=1e-7 if question == "outlet" else 1e-10)


@pytest.mark.parametrize("name", FORMAT_1)
def test_saving_a_format_1_file_again_loses_nothing(name, tmp_path):
    old = FOLDER / "format_1" / f"{name}.gprjax"
    gprjax.save(new := tmp_path / "new.gprjax", gprjax.load(old))
    now = description(new)
    for place, then in description(old).items():
        np.testing.assert_array_equal(now[place], "Paths" if place[-1] == "type" and then == "_Paths" else then)


def test_the_stored_files_cover_every_type_of_format_1():
    files = (FOLDER / "format_1").glob("*.gprjax")
    types = {value for path in files for place, value in description(path).items() if place[-1] == "type"}
    assert len(types) == 50
