import jax
import numpy as np
from numpy.testing import assert_allclose

from gprjax.binding.measurements import Measurements
from gprjax.binding.physical.gp_priors import cosine_spectrum
from gprjax.binding.physical.sites.curve import curve, linearise
from gprjax.binding.physical.sites.fit import frames
from gprjax.binding.physical.sites.spline import pieces, spline
from gprjax.kernels import Matern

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


def test_the_cosines_carry_the_spectrum_of_their_kernel():
    frequencies = np.pi * np.arange(12)
    expected = (1 + (0.3 * frequencies) ** 2 / 5) ** -1.5  # Rasmussen and Williams, equation 4.15
    spectrum = cosine_spectrum(Matern(lengthscale=0.3), 12)
    assert_allclose(spectrum / spectrum[0], expected, rtol=1e-4)
