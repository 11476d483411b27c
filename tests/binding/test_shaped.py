import equinox as eqx
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gprjax
from gprjax import Binding, InputError, check_shape, fit_isotherm
from tests.support.families import FAMILIES, draw_case, error, fit_true_formula

SINGLE = [name for name, family in FAMILIES.items() if family.components == 1 and not family.salt]


def fitted(name, seed=0):
    case = draw_case(FAMILIES[name], seed)
    return case, fit_isotherm(case.c, case.q, nbound=case.nbound)


def test_errors_are_near_those_of_the_true_formula_and_bands_cover():
    ratios, covered = [], []
    for name in SINGLE:
        for seed in range(200, 209):
            case, isotherm = fitted(name, seed)
            predicted = isotherm(case.test_c)
            ratios.append(error(predicted, case.test_q) / error(fit_true_formula(FAMILIES[name], case), case.test_q))
            covered.append(np.mean(np.abs(predicted - case.test_q) <= 1.96 * isotherm.std(case.test_c)))
            assert check_shape(isotherm, tolerance=1e-12).ok
    assert np.exp(np.mean(np.log(ratios))) < 1.4
    assert 0.90 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("name", ["S-shaped", "competitive, two components", "steric mass action with salt"])
def test_any_coefficients_keep_the_shape(name):
    case, isotherm = fitted(name)
    assert error(isotherm(case.test_c), case.test_q) < 1.5
    random = np.random.default_rng(0)
    for _ in range(5):
        wild = np.clip(isotherm.coefficients, -3, 6) + 0.5 * random.normal(size=isotherm.coefficients.shape)
        shaken = eqx.tree_at(lambda each: each.coefficients, isotherm, wild)
        assert check_shape(shaken, tolerance=1e-12).ok
    odd = np.array([-1e6, -1.0, -1e-4, 0.0, 1e-12, 1e6])
    c = np.stack(np.meshgrid(*[odd] * case.c.shape[1]), axis=-1)
    assert np.all(np.isfinite(isotherm(c))) and np.all(np.isfinite(Binding(isotherm, 1.0).jacobian(c, isotherm(c))[0]))


def test_bands_beyond_the_data_cover_a_curve_that_the_data_do_not_identify():
    c, far, covered = np.geomspace(0.02, 5, 12), np.array([8.0, 12.0]), []
    truth = gprjax.BiLangmuir([40.0, 110.0], [25.0, 0.6])
    for seed in range(20):
        isotherm = fit_isotherm(c, truth(c)[:, 0] * (1 + 0.02 * np.random.default_rng(seed).normal(size=12)))
        covered.append(np.abs(isotherm(far) - truth(far)) <= 1.96 * isotherm.std(far))
    assert np.mean(covered) >= 0.9


def test_the_slope_is_finite_and_continuous_through_zero():
    _, isotherm = fitted("Freundlich")
    c = np.array([-1e-9, 0, 1e-9])
    slopes = -Binding(isotherm, 1.0).jacobian(c, 0 * c)[0].ravel()
    assert 0 < slopes[1] < 1e3
    assert_allclose(slopes, slopes[1], rtol=1e-4)


def test_competitive_langmuir_is_recognised():
    case, isotherm = fitted("competitive, two components")
    assert "langmuir with shared sites" in isotherm.summary()
    assert error(isotherm(case.test_c), case.test_q) < 1.2 * error(
        fit_true_formula(FAMILIES["competitive, two components"], case), case.test_q
    )


def test_draws_keep_the_shape_and_match_the_band():
    _, isotherm = fitted("bi-Langmuir", 1)
    c, draws = np.linspace(0, 3, 301), isotherm.draws(0, 400)
    values = np.asarray(jax.jit(jax.vmap(lambda draw: draw(c)))(draws))[..., 0]
    assert np.all(values[:, 0] == 0) and np.all(np.diff(values) >= 0)
    assert_allclose(values.std(axis=0)[5:100], isotherm.std(c)[5:100, 0], rtol=0.2)
    one = jax.tree.map(lambda leaf: leaf[3], draws)
    slope = -Binding(one, 1.0).jacobian(0.5, 0.0)[0][0, 0]
    assert_allclose(slope, (values[3, 51] - values[3, 49]) / 0.02, rtol=1e-2)


def test_noise_has_a_relative_and_an_absolute_part():
    c = np.geomspace(1e-3, 1, 250)
    q = 5 * c / (1 + 4 * c)
    isotherm = fit_isotherm(c, q + np.hypot(0.002, 0.04 * q) * np.random.default_rng(0).normal(size=250))
    assert_allclose(isotherm.evidence.noise[0] * np.array([isotherm.frame.largest_q[0], 1]), [0.002, 0.04], rtol=0.3)
    assert "the simple formula is enough" in isotherm.summary()


def test_data_that_plainly_fall_are_followed_and_an_outlier_is_not():
    c = np.linspace(0.05, 1, 14)
    excess = 12 * c / (1 + 12 * c) * (1 - 0.7 * c)
    isotherm = fit_isotherm(c, excess + 0.005 * np.random.default_rng(0).normal(size=14))
    assert "plainly fall" in isotherm.summary()
    assert_allclose(isotherm(c)[:, 0], excess, atol=0.02)
    q = 30 * c / (1 + 30 * c) * (1 + 0.02 * np.random.default_rng(0).normal(size=14))
    for row in (6, 13):
        assert check_shape(fit_isotherm(c, q * np.where(np.arange(14) == row, 0.85, 1))).ok


@pytest.mark.parametrize("kernel", [None, "mlp"])
def test_conditions_interpolate_and_can_be_fixed_or_followed(kernel):
    def truth(c, kelvin):
        affinity = 6 * np.exp(2500 * (1 / kelvin - 1 / 300))
        return 2 * affinity * c / (1 + affinity * c)

    c, kelvin = np.tile(np.linspace(0.05, 1, 9), 4), np.repeat([280.0, 295, 320, 335], 9)
    labels = gprjax.Labels((gprjax.Label("c"), gprjax.Label("T", "K")), (gprjax.Label("q"),))
    isotherm = fit_isotherm(c, truth(c, kelvin), kernel, conditions=kelvin, labels=labels)
    assert_allclose(isotherm(c, 307.0)[:, 0], truth(c, 307.0), atol=0.04)
    assert_array_equal(isotherm(0 * c, kelvin), 0)
    assert_allclose(isotherm.at({"t": 307.0})(c), isotherm(c, 307.0), atol=1e-9)
    following = isotherm.following("T", scale=10.0)
    assert following.nbound == (0, 1) and following.data.c[:, 0].max() == 33.5
    assert_allclose(following.std(np.column_stack([kelvin / 10, c])), isotherm.std(c, kelvin), atol=1e-6)
    assert_allclose(jax.jit(lambda each: each.data.c)(following), following.data.c)
    assert np.sum(jax.jit(lambda each: each.data.q)(isotherm.at(295.0)) > 0) == 9
    for call in (lambda: isotherm(c), lambda: Binding(isotherm, 1.0), lambda: isotherm.at({"pH": 7})):
        with pytest.raises(InputError, match="condition"):
            call()


def test_measured_isotherms_are_predicted_better_than_by_straight_lines(shared):
    for name in ("H2O.csv", "irmof1_ethane_298K.csv", "butane_bax1500_323K.json"):
        batch = gprjax.read_batch(shared / "isotherms" / name)
        c, q, out = batch.c[:, 0], batch.q[:, 0], np.arange(2, len(batch.c) - 1, 3)
        kept = np.delete(c, out), np.delete(q, out)
        assert error(fit_isotherm(*kept)(c[out])[:, 0], q[out]) < error(np.interp(c[out], *kept), q[out])
