"""Measured derivatives, on synthetic tables."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gprjax
from gprjax import GP, InputError, fit
from gprjax.kernels import RBF
from gprjax.regression import LinearMean

pytestmark = pytest.mark.usefixtures("quick_compiles")

X, NEW = np.split(np.random.default_rng(0).uniform(1, 3, (8 + 16, 2)), [8])


def wave(X):
    a, b = X.T
    return np.sin(2 * a) * b, np.c_[2 * np.cos(2 * a) * b, np.sin(2 * a)]


def test_the_posterior_and_the_evidence_match_the_closed_form_for_an_rbf(tmp_path):
    (y, slopes), lengths, noises = wave(X), np.array([0.8, 1.5]), np.array([1e-2, 4e-2])
    slopes[::3, 0] = np.nan
    mean = LinearMean(0.3, np.array([0.5, -1.0]))
    gp = GP(RBF(2.0, lengths), X, y, 1e-3, mean, gradients=slopes, gradient_noise_variance=noises)

    rows, along = np.nonzero(~np.isnan(slopes))
    points = np.vstack([NEW, X, X[rows]])
    directions = np.vstack([np.zeros((24, 2)), np.eye(2)[along]])
    offsets, is_value = points[:, None] - points, 1.0 * ~directions.any(axis=1)
    left = is_value[:, None] - np.einsum("ijd,id->ij", offsets / lengths**2, directions)
    K = (
        2
        * np.exp(-np.sum((offsets / lengths) ** 2, axis=2) / 2)
        * (left * left.T + directions / lengths**2 @ directions.T)
    )
    prior = is_value * (0.3 + points @ [0.5, -1]) + directions @ [0.5, -1]
    data, measured = K[16:, 16:] + np.diag(np.r_[np.full(8, 1e-3), noises[along]]), np.r_[y, slopes[rows, along]]
    gain = np.linalg.solve(data, K[16:, :16]).T
    expected = prior[:16] + gain @ (measured - prior[16:]), np.diag(K[:16, :16] - gain @ K[16:, :16])

    gprjax.save(tmp_path / "gp.gprjax", gp)
    np.testing.assert_allclose(gprjax.load(tmp_path / "gp.gprjax").predict(NEW), expected, atol=1e-9)
    assert gp.log_evidence() == pytest.approx(stats.multivariate_normal(prior[16:], data).logpdf(measured))
    np.testing.assert_allclose(np.var(gp.draws(0, 1000, features=64)(NEW), axis=0), expected[1], rtol=0.3)


def test_a_default_fit_gains_from_derivatives_and_learns_their_noise():
    (y, slopes), truth = wave(X), wave(NEW)[0]
    noisy = slopes + [0, 0.3] * np.random.default_rng(1).normal(size=(8, 2))
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = fit(frame, y, gradients=pd.DataFrame(noisy[:, ::-1], columns=["b", "a"]), log_inputs=False)
    lower, median, upper = model.band(NEW, 0.99)
    assert np.all((lower < truth) & (truth < upper)) and "derivatives: 16" in model.summary()
    assert np.std(median - truth) < np.std(fit(X, y, log_inputs=False)(NEW) - truth) / 3
    exact, rough = np.sqrt(model.gps[0].gradients.noise)
    assert exact < 0.1 and rough == pytest.approx(np.std(noisy[:, 1] - slopes[:, 1]), rel=0.5)


@pytest.mark.parametrize("logs", [None, True])
def test_derivatives_stay_in_the_users_units_under_logarithms(logs):
    y = X[:, 0] ** 2.5 / X[:, 1]
    model = fit(X[:5], y[:5], gradients=(y[:, None] * [2.5, -1] / X)[:5], log_inputs=logs, log_outputs=logs)
    assert model.log_outputs == (True,)
    np.testing.assert_allclose(model(10 * NEW), (10 * NEW[:, 0]) ** 2.5 / (10 * NEW[:, 1]), rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gradients": np.ones((2, 8))}, r"Give \(8, 2\)"),
        ({"kernel": "rbf+matern12"}, "no derivatives"),
        ({"inducing": 4}, "takes no gradients"),
        ({"gradients": None, "gradient_noise_variance": 1.0}, "Give those too"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit(X, wave(X)[0], **{"gradients": wave(X)[1]} | options)
