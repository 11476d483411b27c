"""Outliers, many decades and the detection limit. The tables are synthetic."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import gmean

from gprjax import check_shape, fit_isotherm
from tests.support.families import FAMILIES, draw_case, error

SINGLE = [family for family in FAMILIES.values() if family.components == 1 and not family.salt]


def fitted(name, **options):
    return fit_isotherm(*np.loadtxt(Path(__file__).with_name("tables") / name, delimiter=",", skiprows=1).T, **options)


@pytest.mark.parametrize("name", ["last_row_times_ten.csv", "last_row_over_ten.csv"])
def test_a_slipped_decimal_point_in_the_last_row_is_named(name):
    isotherm = fitted(name, row_numbers=range(2, 14))
    assert_allclose(isotherm(5.0), 104, rtol=0.02)
    assert isotherm.outliers == [(11, 0)]
    assert "outlier, left out: row 13," in isotherm.summary()


@pytest.mark.parametrize("factor", [1.4, 0.6, 10, 0.1])
def test_one_or_two_gross_errors_do_not_bend_the_curve(factor):
    ratios = []
    for seed, family in enumerate(SINGLE):
        for rows in ([(5 * seed) % 12], [11], [3, 8]):
            case = draw_case(family, 400 + seed)
            wrong, missing = case.q.copy(), case.q.copy()
            wrong[rows], missing[rows] = factor * case.q[rows], np.nan
            errors = [error(fit_isotherm(case.c, q)(case.test_c), case.test_q) for q in (wrong, missing)]
            ratios.append(errors[0] / errors[1])
    assert gmean(ratios) < 1.5 and np.median(ratios) < 1.01


def test_clean_tables_lose_no_rows():
    cases = [draw_case(family, seed) for family in SINGLE for seed in range(500, 504)]
    assert sum(len(fit_isotherm(case.c, case.q).outliers) for case in cases) <= 1


def test_low_points_of_six_decades_count():
    isotherm = fitted("six_decades.csv")
    assert_allclose(isotherm(1e-5), 0.0915, rtol=0.02)
    assert isotherm.std(1e-5) < 0.005


def test_loadings_at_zero_concentration_bound_the_affinity_from_below():
    isotherm = fitted("below_detection.csv")
    assert_allclose(isotherm(3.0), 100, rtol=0.02)
    assert isotherm(0.05) > 75 and not isotherm.outliers and check_shape(isotherm).ok


def test_noise_in_the_concentration_is_allowed_for():
    truth, errors = np.geomspace(0.004, 3, 24), []
    for seed in range(8):
        random = np.random.default_rng(seed)
        q = 100 * 40 * truth / (1 + 40 * truth) * (1 + 0.01 * random.normal(size=24))
        isotherm = fit_isotherm(truth + 0.005 * random.normal(size=24), q)
        errors.append((isotherm(0.025)[0] - 50) / isotherm.std(0.025)[0])
        assert not isotherm.outliers and isotherm.std(0.025) < 4
    assert np.sqrt(np.mean(np.square(errors))) < 1.6
