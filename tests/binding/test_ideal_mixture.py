import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import gprjax
from gprjax import Binding, check_shape, fit_isotherm

CAPACITY, AFFINITY = np.array([6.0, 3.0]), np.array([0.8, 9.0])
POINTS = np.array([[0.5, 0.5], [2.0, 0.1], [0.1, 1.0], [3.0, 2.0], [1.0, 0.02]])


def ideal_mixture(c):
    """Ideal adsorbed solution theory for two Langmuir isotherms, whose spreading pressures have a closed form."""

    def pure_c(pressure):
        return np.expm1(pressure / CAPACITY) / AFFINITY

    pure = pure_c(brentq(lambda pressure: np.sum(c / pure_c(pressure)) - 1, 1e-9, 100, xtol=1e-14))
    return c / pure / np.sum(c / pure * (1 + AFFINITY * pure) / (CAPACITY * AFFINITY * pure))


def pure_tables(noise):
    c = np.kron(np.eye(2), np.geomspace(0.02, 8, 12)[:, None])
    return c, CAPACITY * AFFINITY * c / (1 + AFFINITY * c) * (1 + noise * np.random.default_rng(0).normal(size=c.shape))


@pytest.fixture(scope="module")
def from_pure():
    return fit_isotherm(*pure_tables(1e-4))


def test_pure_isotherms_alone_give_the_ideal_mixture(from_pure):
    assert_allclose(from_pure(POINTS), [ideal_mixture(c) for c in POINTS], rtol=2e-3)
    c, q = pure_tables(0)
    assert_allclose(from_pure(c), q, rtol=1e-3)
    assert "Competition was not measured" in from_pure.summary()
    assert check_shape(from_pure).ok


def test_the_band_admits_a_mixture_that_is_not_ideal_and_draws_match_it(from_pure):
    std, q = np.asarray(from_pure.std(POINTS)), np.asarray(from_pure(POINTS))
    assert np.all(std[0] > 0.03 * q[0])
    assert from_pure.std([1.0, 0.0])[0] < 1e-3
    values = jax.jit(jax.vmap(lambda draw: draw(POINTS)))(from_pure.draws(0, 300))
    assert_allclose(values.std(axis=0), std, rtol=0.25)


def test_its_slopes_are_right_and_finite_everywhere(from_pure, tmp_path):
    binding, step = Binding(from_pure, 1.0), np.array([0, 1e-6])
    expected = (np.array(from_pure(POINTS + step)) - np.array(from_pure(POINTS - step))) / 2e-6
    assert_allclose(-binding.jacobian(POINTS, 0 * POINTS)[0][..., 1], expected, rtol=1e-5)
    assert_allclose(-binding.jacobian([0.0, 0], [0.0, 0])[0], np.diag(CAPACITY * AFFINITY), rtol=0.01, atol=1e-9)
    odd = np.array([-1e6, -1.0, -1e-4, 0.0, 1e-12, 1e6])
    c = np.stack(np.meshgrid(odd, odd), axis=-1)
    assert np.all(np.isfinite(from_pure(c))) and np.all(np.isfinite(binding.jacobian(c, 0 * c)[0]))
    gprjax.save(tmp_path / "mixture.gprjax", from_pure)
    assert_allclose(gprjax.load(tmp_path / "mixture.gprjax")(POINTS), from_pure(POINTS), rtol=1e-12)


def test_a_few_mixture_rows_correct_the_theory():
    def real(c):  # the weak component feels its rival twice as much, and the strong one half as much
        return np.array([ideal_mixture(c * [1, 2])[0], ideal_mixture(c * [0.5, 1])[1]])

    c, q = pure_tables(0.01)
    mixed = np.array([[1.0, 1.0], [3.0, 0.2], [0.3, 0.3], [5.0, 3.0]])
    isotherm = fit_isotherm(np.vstack([c, mixed]), np.vstack([q, [real(row) for row in mixed]]))
    assert "The mixture rows correct it" in isotherm.summary()
    assert_allclose(isotherm(POINTS), [real(row) for row in POINTS], rtol=0.06)
