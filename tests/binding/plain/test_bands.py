from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import multivariate_normal, t

import gprjax
from gprjax import fit_isotherm
from tests.support.families import FAMILIES, draw_case

CURVES = [family for family in FAMILIES.values() if family.components == 1 and not family.salt]
CASE = draw_case(FAMILIES["Tóth"], 1, 7)


@pytest.mark.parametrize("kernel", ["mlp", "rbf"])
@pytest.mark.parametrize("points", [6, 12])
def test_bands_hold_the_truth_on_short_tables(kernel, points):
    covered = []
    for case in (draw_case(family, seed, points) for family in CURVES for seed in (200, 201, 202)):
        isotherm = fit_isotherm(case.c, case.q, kernel)
        covered.append(np.abs(isotherm(case.test_c) - case.test_q) <= 1.96 * isotherm.std(case.test_c))
    assert 0.85 < np.mean(covered) < 0.995


def test_the_fit_is_the_peak_of_the_posterior_given_the_origin():
    c, q = np.append(0, CASE.c), np.append(0, CASE.q)
    power = np.mean(q**2)

    def covariance_given_origin(logs):
        variance, length, absolute, relative = np.exp(logs)
        K = power * variance * np.exp(-((c[:, None] - c) ** 2) / (2 * (length * c.max() / 4) ** 2))
        return (K - np.outer(K[0], K[0]) / K[0, 0])[1:, 1:], absolute * power + relative * q[1:] ** 2

    def loss(logs):
        K, noise = covariance_given_origin(logs)
        prior = t.logpdf(logs, 4, [0, 0, *[2 * np.log(0.02)] * 2], [3, 1.5, 1.5, 1.5]).sum()
        return -multivariate_normal.logpdf(q[1:], cov=K + np.diag(noise)) - prior

    starts = [[0, length, noise, -7] for length in (-1, 0, 1) for noise in (-7, -3)]
    best = min((minimize(loss, start) for start in starts), key=lambda found: found.fun)
    K, noise = covariance_given_origin(best.x)
    isotherm = fit_isotherm(CASE.c, CASE.q, "rbf")
    assert_allclose(isotherm.noise_variance[1:, 0], noise, rtol=1e-2)
    assert_allclose(isotherm(CASE.c)[:, 0], K @ np.linalg.solve(K + np.diag(noise), q[1:]), rtol=1e-3)
    assert abs(isotherm.offset[0]) < 1e-4


@pytest.mark.parametrize("kernel", ["mlp", "rbf"])
def test_draws_match_the_band(kernel):
    isotherm, c = fit_isotherm(CASE.c, CASE.q, kernel), np.geomspace(0.01, 1.5, 12)
    values = np.asarray(jax.jit(jax.vmap(lambda draw: draw(c)))(isotherm.draws(0, 2000)))
    assert_allclose(values.std(axis=0), isotherm.std(c), rtol=0.08)
    assert np.all(np.abs(values.mean(axis=0) - isotherm(c)) < 0.1 * isotherm.std(c))


def test_the_doubt_adds_the_change_of_the_loading_to_the_band():
    isotherm, c, step = fit_isotherm(CASE.c, CASE.q, "mlp"), np.geomspace(0.01, 1.5, 12), 1e-4
    (kernel,), (doubt,) = isotherm.kernels, isotherm.doubts

    def moved(direction, length):
        changed = jax.tree.map(lambda value, change: value + length * change[direction], kernel, doubt.kernel)
        noise = isotherm.noise_variance + length * doubt.noise[direction, :, None]
        return gprjax.Isotherm(changed, isotherm.c, isotherm.q, noise)

    shifts = [(moved(i, step)(c) - moved(i, -step)(c)) / (2 * step) for i in range(len(doubt.noise))]
    expected = doubt.widening * moved(0, 0.0).std(c) ** 2 + np.sum(np.square(shifts), axis=0)
    assert_allclose(isotherm.std(c) ** 2, expected, rtol=1e-3)


def test_a_saved_fit_keeps_its_band_and_an_export_its_loadings(tmp_path):
    isotherm = fit_isotherm(CASE.c, CASE.q, "mlp")
    gprjax.save(tmp_path / "plain.gprjax", isotherm)
    assert_allclose(gprjax.load(tmp_path / "plain.gprjax").std(CASE.test_c), isotherm.std(CASE.test_c), rtol=1e-9)
    exported = gprjax.cadet.export(isotherm, tmp_path / "binding.json", kkin=1.0)
    assert len(exported.binding.isotherm.c) == len(isotherm.c)
    read = gprjax.cadet.load_binding(tmp_path / "binding.json").isotherm
    assert_allclose(read(CASE.test_c), isotherm(CASE.test_c), rtol=1e-8)


def test_loadings_below_the_detection_limit_do_not_lower_the_plateau(caplog):
    isotherm = gprjax.read_batch(Path(__file__).parents[1] / "tables" / "below_detection.csv").fit("mlp")
    assert_allclose(isotherm([1.0, 3.0, 5.0]), 100, rtol=0.02)
    assert 'leaves out 5 of "q"' in caplog.text


def test_each_level_of_a_condition_is_held_to_its_origin():
    case = draw_case(FAMILIES["steric mass action with salt"], 0)
    isotherm = fit_isotherm(case.c[:, 0], case.q, "mlp", conditions=case.c[:, 1])
    at_origin = np.asarray(isotherm.c)[:, 0] == 0
    assert at_origin.sum() == 5 and np.all(np.asarray(isotherm.noise_variance)[at_origin] < 1e-8)
    c, salt = case.test_c.T
    assert np.mean(np.abs(isotherm(c, salt) - case.test_q) <= 1.96 * isotherm.std(c, salt)) > 0.8
