"""Categorical inputs, on synthetic runs with three resins, of which two behave alike."""

import jax
import numpy as np
import pandas as pd
import pytest

import gprjax
from gprjax import Constraint, InputError, fit
from gprjax.cli import main
from gprjax.sklearn import GPRegressor

pytestmark = pytest.mark.usefixtures("quick_compiles")

RESINS = ("agarose", "dextran", "silica")
GRID = np.linspace(0.05, 0.95, 16)


def truth(resin, load):
    return np.where(np.asarray(resin) == "dextran", 1.5 * np.cos(5 * (load - 0.3)), np.sin(3 * load))


def at(resin, load=GRID):
    return pd.DataFrame({"load": load, "resin": resin})


RANDOM = np.random.default_rng(0)
RUNS = pd.DataFrame({"resin": np.resize(RESINS, 45), "load": RANDOM.uniform(size=45)})
Y = truth(RUNS.resin, RUNS.load) + RANDOM.normal(0, 0.02, 45)


@pytest.fixture(scope="module")
def model():
    return fit(RUNS, Y)


def test_each_level_has_its_own_curve_and_those_alike_share_their_rows(model):
    for resin in RESINS:
        lower, median, upper = model.band(at(resin), 0.999)
        assert np.all((lower < truth(resin, GRID)) & (truth(resin, GRID) < upper))
        np.testing.assert_allclose(median, truth(resin, GRID), atol=0.08)
    assert (
        min(model.lengthscale["resin=agarose"], model.lengthscale["resin=silica"]) > model.lengthscale["resin=dextran"]
    )
    assert model.levels == {"resin": RESINS} and "resin [agarose | dextran | silica]" in model.summary()
    assert model.X.tolist() == RUNS.to_numpy().tolist() and not model.outside(RUNS).any()


def test_names_and_numbers_of_levels_have_no_order(model):
    numbers = {"agarose": 20, "dextran": 30, "silica": 7}
    codes = RUNS.assign(resin=RUNS.resin.map(numbers))
    expected = model.predict(at("dextran"))
    for other in (fit(codes.to_numpy(), Y, categorical=0), fit(codes.astype({"resin": "category"}), Y)):
        np.testing.assert_allclose(other.predict(np.c_[np.full(16, 30), GRID]), expected, atol=1e-4)


def test_points_may_be_lists_rows_or_positions(model, tmp_path):
    expected = model(at("silica", [0.4]))
    gprjax.save(tmp_path / "model.gprjax", model)
    for value in (
        model(["silica", 0.4]),
        model(at("silica", [0.4]).iloc[0]),
        jax.jit(model)(np.array([2, 0.4])),
        gprjax.load(tmp_path / "model.gprjax")([["silica", 0.4]]),
    ):
        np.testing.assert_allclose(value, expected, rtol=1e-9)
    assert model.condition(["silica", 2.0], [0.0]).X[-1].tolist() == ["silica", 2.0]


def test_decisions_range_over_the_levels(model):
    best = gprjax.maximise(model)
    assert best.x[0] == "dextran" and best.x[1] == pytest.approx(0.3, abs=0.03) and "resin = dextran" in best.summary()
    other = gprjax.maximise(model, {"resin": ["agarose", "silica"]})
    assert other.x[0] != "dextran" and other.x[1] == pytest.approx(np.pi / 6, abs=0.05)
    runs = gprjax.suggest(model, [("silica",), (0, 1)], count=2)
    assert runs[:, 0].tolist() == ["silica"] * 2 and abs(runs[0, 1] - runs[1, 1]) > 0.05
    choices = at(["silica", "dextran", "dextran"], [0.3, 0.3, 0.9])
    assert gprjax.suggest(model, candidates=choices).tolist() == ["dextran", 0.3]


def test_a_constraint_may_know_other_levels(model):
    resin = RUNS.resin.replace("agarose", "zirconia")
    cost = fit(RUNS.assign(resin=resin), 1.0 * (resin == "dextran") + RANDOM.normal(0, 0.02, 45))
    cheap, choices = Constraint(cost, below=0.5), at(["dextran", "silica"], 0.3)
    assert gprjax.suggest(model, candidates=choices, subject_to=cheap)[0] == "silica"
    with pytest.raises(InputError, match='resin is "agarose"'):
        gprjax.maximise(model, subject_to=cheap)


@pytest.mark.parametrize(
    ("resin", "options", "message"),
    [
        (["1.5", "n.d.", "2"] * 15, {}, 'both numbers and text, such as "n.d."'),
        ([f"run {row}" for row in range(45)], {}, "45 different texts"),
        (["a", None, "b"] * 15, {}, "no value in row 1"),
        (RUNS.resin, {"log_inputs": "resin"}, "has no logarithm"),
        (RUNS.resin, {"gradients": np.ones((45, 2))}, "has no derivative"),
    ],
)
def test_a_column_that_cannot_be_a_category_is_refused(resin, options, message):
    with pytest.raises(InputError, match=message):
        fit(RUNS.assign(resin=resin), Y, **options)


def test_an_unknown_level_is_refused(model):
    with pytest.raises(InputError, match=r'resin is "silika".*Did you mean "silica"'):
        model(at("silika"))
    with pytest.raises(InputError, match=r'resin is "0\.5"'):
        model([0.5, 0.5])


def test_the_commands_fit_plot_and_predict_levels(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    RUNS.assign(y=Y).to_csv("runs.csv", index=False)
    assert main(["regress", "runs.csv", "-o", "m.gprjax"]) == 1 and '--categorical "resin"' in capsys.readouterr().err
    assert main(["regress", "runs.csv", "-o", "m.gprjax", "--categorical", "resin", "--plot", "fit.png"]) == 0
    at(["Silica", "dextran"], [0.2, 0.4]).to_csv("new.csv", index=False)
    assert main(["predict", "m.gprjax", "new.csv", "-o", "out.csv"]) == 0
    predicted = pd.read_csv("out.csv")
    np.testing.assert_allclose(predicted.y, model([["silica", 0.2], ["dextran", 0.4]]), atol=1e-5)
    assert predicted.resin.tolist() == ["silica", "dextran"]
    at([0, 1], [0.2, 0.4]).to_csv("new.csv", index=False)
    assert main(["predict", "m.gprjax", "new.csv"]) == 1 and 'row 2: column "resin"' in capsys.readouterr().err


def test_the_estimator_takes_frames_with_levels(model):
    np.testing.assert_allclose(GPRegressor().fit(RUNS, Y).predict(RUNS), model.predict(RUNS)[0], atol=1e-5)
