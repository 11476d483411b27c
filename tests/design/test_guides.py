import numpy as np

from gprjax.design.guides import typical_rows


def test_six_rows_have_nearly_the_moments_of_all_whatever_the_units():
    normal = np.random.default_rng(0).normal(size=(200, 2))
    traits = np.column_stack([1e9 * normal[:, 0], 1e-9 * (normal[:, 0] + normal[:, 1]), np.ones(200)])
    rows = typical_rows(traits, 6)
    scores = (traits[rows, :2] - traits[:, :2].mean(axis=0)) / traits[:, :2].std(axis=0)
    assert len(set(rows)) == 6
    # Six rows at random would miss each of these by about 0.4.
    np.testing.assert_allclose(scores.mean(axis=0), 0, atol=0.1)
    np.testing.assert_allclose(np.cov(scores.T, ddof=0), np.corrcoef(traits[:, :2].T), atol=0.15)


def test_rows_that_are_all_alike_still_give_different_guides():
    assert len(set(typical_rows(np.ones((8, 3)), 6))) == 6
