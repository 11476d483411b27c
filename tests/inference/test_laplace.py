import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gprjax.inference.laplace import Gaussian, Mixture, likeliest

RANDOM = np.random.default_rng(0)


def test_every_way_to_a_gaussian_gives_the_inverse_curvature():
    slopes, std = RANDOM.normal(size=(3, 5)), RANDOM.uniform(0.5, 2, 5)
    curvature = slopes.T @ slopes + np.diag(std**-2)
    for gaussian in (Gaussian.from_slopes(std, slopes, std), Gaussian.from_curvature(std, curvature, 1e-9)):
        assert_allclose(gaussian.covariance, np.linalg.inv(curvature), atol=1e-12)
    assert_allclose(Gaussian.from_curvature(std[:2], np.diag([4.0, -1.0]), 0.25).std, [0.5, 2])
    assert_array_equal(Gaussian.from_slopes(std, slopes, std * [1, 0, 1, 1, 1]).root[1], 0)


def test_the_sandwich_is_the_scatter_of_a_fit_under_correlated_noise():
    slopes, mixing = RANDOM.normal(size=(12, 3)), RANDOM.normal(size=(12, 12))
    excess = slopes.T @ (mixing @ mixing.T - np.eye(12)) @ slopes
    sandwich = Gaussian.from_slopes(np.zeros(3), slopes, np.full(3, 1e4)).with_scatter(excess)
    response = np.linalg.pinv(slopes) @ mixing
    assert_allclose(sandwich.covariance, response @ response.T, rtol=1e-5)


def test_a_collapsed_mixture_has_the_moments_of_its_draws():
    members = [Gaussian(RANDOM.normal(size=2), RANDOM.normal(size=(2, 3))) for _ in range(2)]
    counts = 50_000, 150_000
    draws = np.vstack([m.mean + RANDOM.normal(size=(n, 3)) @ m.root.T for m, n in zip(members, counts, strict=True)])
    collapsed = Mixture(np.array([0.25, 0.75]), members).collapsed().compressed()
    assert_allclose(collapsed.mean, draws.mean(axis=0), atol=0.02)
    assert_allclose(collapsed.covariance, np.cov(draws.T), atol=0.04)


def test_a_failed_model_has_neither_weight_nor_a_place():
    kept, weights = likeliest([np.log(1), -np.inf, np.log(3)], 3)
    assert_array_equal(kept, [2, 0, 2])
    assert_allclose(weights, [0.75, 0.25, 0])


def test_a_measurement_removes_the_covariance_that_kalmans_update_does():
    random = np.random.default_rng(0)
    for rows in (1, 3, 9):
        before, slopes = Gaussian(np.zeros(5), random.normal(size=(5, 4))), random.normal(size=(rows, 5))
        shared = before.covariance @ slopes.T
        removed = shared @ np.linalg.solve(np.eye(rows) + slopes @ shared, shared.T)
        np.testing.assert_allclose(before.removed_by(slopes) @ before.removed_by(slopes).T, removed, atol=1e-12)
        np.testing.assert_allclose(before.after_measuring(slopes).covariance, before.covariance - removed, atol=1e-12)
