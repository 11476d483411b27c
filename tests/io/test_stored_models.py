"""Files from each format version, fitted to the synthetic examples, must keep predicting what they did when saved."""

import json
from pathlib import Path

import numpy as np
import pytest

import gprjax

FOLDER = Path(__file__).with_name("stored")


@pytest.mark.parametrize(("name", "then"), json.loads((FOLDER / "predictions.json").read_text()).items())
def test_a_stored_model_predicts_as_it_did(name, then):
    model = gprjax.load(FOLDER / f"{name}.gprjax")
    model = model.binding.isotherm if isinstance(model, gprjax.Process) else model
    points = then["points"]
    std = np.sqrt(model.predict(points)[1]) if isinstance(model, gprjax.Surrogate) else model.std(points)
    np.testing.assert_allclose(np.ravel(model(points)), then["values"], rtol=1e-7)
    np.testing.assert_allclose(np.ravel(std), then["std"], rtol=1e-6)
