import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

import gprjax
from gprjax.sklearn import GPRegressor


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_check_estimator(quick_compiles):
    results = check_estimator(GPRegressor())
    assert sum(result["status"] == "passed" for result in results) > 40


def test_predicts_as_fit_does():
    X = np.linspace(0, 1, 60)[:, None]
    y = np.sin(6 * X[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 60)
    mean, std = GPRegressor().fit(X, y).predict(X, return_std=True)
    np.testing.assert_allclose([mean, std**2], gprjax.fit(X, y).predict(X, noise=True))


def test_draws_take_the_usual_random_states():
    X = np.linspace(0, 1, 60)[:, None]
    model = GPRegressor().fit(X, np.sin(6 * X[:, 0]))
    random = np.random.RandomState(0)
    first, second, again = (model.sample_y(2 * X, 3, state) for state in (random, random, np.random.RandomState(0)))
    assert np.array_equal(first, again) and not np.array_equal(first, second)
    assert model.sample_y(X, 3, None).shape == (60, 3)
