import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gprjax.binding.measurements import Measurements
from gprjax.binding.physical import laplace
from gprjax.binding.physical.curve import curve, linearise
from gprjax.binding.physical.fit import frames
from gprjax.binding.physical.spline import pieces, spline

RANDOM = np.random.default_rng(0)


def test_the_spline_is_a_sum_of_rounded_ramps():
    slopes, x = RANDOM.normal(size=9), np.concatenate([RANDOM.uniform(-3, 14, 200), np.arange(-1, 12), [1e6, -1e6]])
    past = x - np.arange(1, 9)[:, None]
    ramps = np.maximum(past, 0) + np.maximum(1 - np.abs(past), 0) ** 3 / 6
    assert_allclose(spline(pieces(slopes), x), slopes[0] * x + np.diff(slopes) @ ramps, rtol=1e-12, atol=1e-13)
    assert_allclose(spline(pieces(slopes), np.array([1e-30, -1e-30])), slopes[0] * np.array([1e-30, -1e-30]))
    assert np.isnan(spline(pieces(slopes), np.array([np.nan])))


def test_a_curves_jacobian_agrees_with_forward_mode():
    x = RANDOM.uniform(0.1, 1, (9, 3))
    frame = frames(Measurements(x[:, :2], x[:, :2], x[:, 2:]), (1, 1))[0]
    vector, point = 0.3 * RANDOM.normal(size=66), (x[:, 0], x[:, 1:].T)
    for may_fall in (0.0, 1.0):
        expected = jax.jit(jax.jacfwd(lambda vector, may_fall: curve(vector, frame, may_fall)(*point)))(
            vector, may_fall
        )
        assert_allclose(jax.jit(linearise)(vector, frame, may_fall, *point)[1], expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(5, 8), (8, 5)])
def test_a_linear_fit_over_rows_or_coefficients(shape):
    slopes, residuals, z = 3 * RANDOM.normal(size=shape), RANDOM.normal(size=shape[0]), RANDOM.normal(size=shape[1])
    precision = np.eye(len(z)) + slopes.T @ slopes
    covariance, fit = np.linalg.inv(precision), laplace._linear_fit(slopes, residuals, z, 0.7)
    assert_allclose(fit.move, np.linalg.solve(precision + 0.7 * np.eye(len(z)), slopes.T @ residuals - z))
    assert_allclose(fit.leverage, np.diag(slopes @ covariance @ slopes.T))
    assert_allclose(fit.determined, 1 - np.diag(covariance))
    assert_allclose(fit.log_shrinkage, np.linalg.slogdet(covariance)[1] / 2)
    root = laplace.Mode(z, np.full(len(z), 2.0), slopes, *[None] * 4).root
    assert_allclose(root @ root.T, 4 * covariance, atol=1e-12)
