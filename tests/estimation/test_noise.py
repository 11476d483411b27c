import numpy as np
import pytest

from gprjax.estimation.noise import SignalNoise, fit_noise
from tests.estimation.conftest import drift


def test_products_with_the_covariance_equal_the_dense_ones():
    random = np.random.default_rng(0)
    times, x = np.sort(random.uniform(0, 10, 60)), random.normal(size=(60, 3))
    lags = np.abs(times[:, None] - times)
    dense = 0.3 * np.eye(60) + 2 * np.exp(-lags / 0.5) + 0.1 * np.exp(-lags / 7)
    np.testing.assert_allclose(SignalNoise(times, 0.3, (2, 0.1), (0.5, 7)).between(x), x.T @ dense @ x, rtol=1e-9)


@pytest.mark.parametrize(
    ("correlation", "white"), [(0, 0), (0.9, 0), (0.999, 0), (0.98, 2), ("smooth", 0.01), ("on the peak", 0.1)]
)
def test_intervals_of_a_linear_fit_cover(correlation, white):
    random, times = np.random.default_rng(1), np.arange(300.0)
    peak = np.exp(-(((times - 150) / 30) ** 2))
    fitted = np.linalg.qr(np.column_stack([peak, np.gradient(peak)]))[0]
    covered = []
    for _ in range(200):
        if correlation == "smooth":
            errors = np.convolve(random.normal(size=400), np.exp(-((np.arange(-50, 51) / 15) ** 2)), "valid") / 4
        elif correlation == "on the peak":
            errors = peak * random.normal(size=300)
        else:
            errors = drift(random, 300, correlation)
        errors = errors + white * random.normal(size=300)
        shift = fitted.T @ errors
        noise = fit_noise(times, errors - fitted @ shift, fitted)[0]
        covered.append(np.abs(shift) < 1.96 * np.sqrt(np.diagonal(noise.between(fitted))))
    assert 0.88 <= np.mean(covered) <= 0.99


def test_a_few_values_repeated_times_and_a_perfect_fit_give_finite_noise():
    for times, residuals in (
        ([0.0], [1.0]),
        ([0.0] * 20 + [1.0] * 20, np.sin(np.arange(40.0))),
        (range(30), [0.0] * 30),
    ):
        fitted = np.full((len(residuals), 1), len(residuals) ** -0.5)
        assert np.isfinite(fit_noise(np.array(times, float), np.array(residuals), fitted)[1])
