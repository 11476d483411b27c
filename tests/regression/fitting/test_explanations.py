"""The default model's choices, on synthetic tables. Most have one input and 30 rows, and so share compiled code."""

import numpy as np
import pytest
from scipy import stats
from scipy.stats import qmc

import gprjax
from gprjax import InputError, fit
from gprjax.regression.fitting.suspicions import suspects

pytestmark = pytest.mark.usefixtures("quick_compiles")

X = np.random.default_rng(3).uniform(1, 10, 30)
NOISE = np.random.default_rng(4).normal(size=30)
GRID = np.linspace(X.min(), X.max(), 32)
FAR = X.max() + np.ptp(X) * np.array([166, 830])
WAVE = np.sin(X) + 0.05 * NOISE


def band(model, points, **options):
    return np.array(model.band(points, **options))


@pytest.mark.parametrize("power", [-0.69, 0.93, 1.97])
def test_a_power_law_is_followed_far_away_about_as_closely_as_by_a_log_linear_fit(power):
    y = X**power * np.exp(0.03 * NOISE)
    model = fit(X, y)
    lower, _, upper = band(model, FAR)
    assert np.all((lower > 0) & (lower < FAR**power) & (FAR**power < upper))
    line = stats.linregress(np.log(X), np.log(y))
    width = 2 * 2.05 * line.stderr * np.hypot(np.log(X).std(), np.log(FAR) - np.log(X).mean())
    assert np.all(np.log(upper / lower) < 3 * width)
    assert np.all(np.isfinite(model([0.0, -1.0]))) and "logarithms of inputs 0" in model.summary()


@pytest.mark.parametrize("logs", [None, False])
@pytest.mark.parametrize("law", [lambda x: x / (3 + x), lambda x: x**1.97, lambda x: x**-0.69])
def test_far_bands_allow_for_a_trend_that_bends(law, logs):
    model = fit(X, law(X) + 0.02 * law(X).std() * NOISE, log_inputs=logs, log_outputs=logs)
    lower, _, upper = band(model, FAR)
    assert np.all((lower < law(FAR)) & (law(FAR) < upper))
    assert logs is None or (model.log_outputs == (False,) and "log " not in model.summary().split("inputs:")[0])


def test_values_in_the_users_units_keep_the_users_scales():
    assert fit(X, X**2 * np.exp(0.03 * NOISE), bounds={"lengthscale": (1, 50)}).log_outputs == (False,)


def test_a_logarithm_that_the_fit_chose_does_not_stop_a_validation():
    model = fit(X, X**2 * np.exp(0.03 * NOISE))
    assert model.validate([2.0, 2.0], [4.0, -1.0]).coverage() == 0.5
    with pytest.raises(InputError, match="log_outputs=False"):
        model.condition([2.0], [-1.0])


@pytest.mark.parametrize("rows", [[7], [29], [3, 12]])
def test_gross_errors_are_left_out_and_named(rows, tmp_path):
    y = WAVE + 5 * np.isin(np.arange(30), rows)
    model = fit(X, y)
    assert model.outliers == [(row, 0) for row in rows] and f"row {rows[0]} ({y[rows[0]]:.6g})" in model.summary()
    np.testing.assert_allclose(model(GRID), fit(np.delete(X, rows), np.delete(y, rows))(GRID), atol=0.02)
    np.testing.assert_array_equal(model.y, y)
    assert len(model.condition([5.0], [np.sin(5)]).X) == 31 and not fit(X, y, keep_outliers=True).outliers
    gprjax.save(tmp_path / "model.gprjax", model)
    assert gprjax.load(tmp_path / "model.gprjax").outliers == model.outliers


def test_a_gross_error_of_the_wrong_sign_does_not_hide_a_power_law():
    y = X**1.5 * np.exp(0.03 * NOISE)
    y[4] = -20
    model = fit(X, y)
    assert model.outliers == [(4, 0)] and model.log_outputs == (True,) and model.y[4] == -20


def test_a_gross_error_that_short_lengths_could_explain_is_found():
    inputs, named = qmc.Halton(2, seed=0).random(20), []
    y = np.sin(4 * inputs[:, 0]) * np.cos(3 * inputs[:, 1]) + inputs[:, 1]
    for row in range(0, 20, 2):
        named.append(fit(inputs, y + 5 * y.std() * (np.arange(20) == row)).outliers == [(row, 0)])
    assert sum(named) >= 9 and not fit(inputs, y).outliers


def test_clean_tables_keep_their_rows_and_one_noise():
    models = [fit(X, np.sin(X) + np.random.default_rng(seed).normal(0, 0.1, 30)) for seed in range(20)]
    assert sum(bool(model.outliers) or np.ndim(model.noise_variance) for model in models) <= 1


def test_a_gross_error_casts_no_suspicion_on_its_neighbours():
    x = np.linspace(0, 1, 40)
    root = np.linalg.inv(np.linalg.cholesky(np.exp(-((x[:, None] - x) ** 2) / 0.02) + 1e-2 * np.eye(40)))
    y = np.sin(4 * x) + 3 * (np.arange(40) == 20)
    assert suspects(root, root.T @ root @ y, np.ones(40, bool)).tolist() == [20]


def test_noise_that_grows_along_an_input_is_learned(tmp_path):
    x = np.linspace(-1, 1, 64)
    model = fit(x, np.random.default_rng(0).normal(np.sin(3 * x), 0.05 * np.exp(1.5 * x)))
    points = np.array([-0.8, 0.8, 1.0, 50.0])
    noise = np.sqrt(np.asarray(model.gps[0].noise_law(points[:, None])))
    np.testing.assert_allclose(noise[:2], 0.05 * np.exp(1.5 * points[:2]), rtol=0.35)
    widths = np.ptp(band(model, points, noise=True), axis=0)
    assert noise[2] == noise[3] and widths[1] > 5 * widths[0] and not model.outliers
    assert model.condition([0.8], [0.7]).noise_variance[-1] == pytest.approx(noise[1] ** 2)
    gprjax.save(tmp_path / "model.gprjax", model)
    np.testing.assert_array_equal(
        np.ptp(band(gprjax.load(tmp_path / "model.gprjax"), points, noise=True), axis=0), widths
    )


def test_weights_set_the_rows_noise():
    weights = np.where(np.arange(30) % 2, 1.0, 400.0)
    std = 0.5 / np.sqrt(weights)
    model = fit(X, np.sin(X) + std * NOISE, weights=weights)
    np.testing.assert_allclose(np.sqrt(np.asarray(model.noise_variance)), std, rtol=0.35)


def test_noise_is_not_fitted_as_signal_in_many_inputs():
    noises, covered = [], []
    for seed in range(12):
        random = np.random.default_rng(seed)
        inputs = random.uniform(-1, 1, (30, 8))
        f = inputs @ random.normal(size=8)
        model = fit(inputs, random.normal(f, f.std()))
        lower, _, upper = band(model, inputs)
        noises.append(np.sqrt(np.mean(np.asarray(model.noise_variance))) / f.std())
        covered.append((lower < f) & (f < upper))
    assert 0.7 < np.median(noises) < 1.2 and np.mean(covered) > 0.88
    assert list(model.lengthscale.items())[2] == ("x3", float(model.kernel.left.lengthscale[2]))
