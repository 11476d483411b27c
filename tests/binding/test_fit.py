import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import gprjax
from gprjax import InputError, fit_isotherm

C = np.linspace(0.3, 5, 12)
Q = 10 * C / (1 + C) + 0.2 * np.random.default_rng(1).normal(size=12)
AT = np.linspace(0, 5, 20)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_named_kernel_reaches_the_evidence_of_scikit_learn(seed):
    q = Q + np.sin(3 * seed * C) + 0.1 * np.random.default_rng(seed).normal(size=12)
    isotherm = fit_isotherm(C, q, "rbf", maximum_evidence=True)
    peer = GaussianProcessRegressor(
        1.0 * kernels.RBF() + kernels.WhiteKernel(), n_restarts_optimizer=20, random_state=0
    )
    peer.fit(np.asarray(isotherm.c), np.asarray(isotherm.q)[:, 0])
    assert isotherm.log_evidence()[0] > peer.log_marginal_likelihood_value_ - 1e-4


@pytest.mark.parametrize("kernel", [None, "rbf", "mlp+linear"])
@pytest.mark.parametrize(("c_unit", "q_unit"), [(1e9, 1e-9), (1e-9, 1e9)])
def test_units_only_scale_the_answer(kernel, c_unit, q_unit):
    plain, scaled = fit_isotherm(C, Q, kernel), fit_isotherm(C * c_unit, Q * q_unit, kernel)
    assert_allclose(scaled(AT * c_unit) / q_unit, plain(AT), atol=1e-4)
    assert_allclose(scaled.std(AT * c_unit) / q_unit, plain.std(AT), atol=1e-4)
    assert_array_equal(fit_isotherm(C, Q, kernel)(AT), plain(AT))


def test_the_origin_is_added_once_and_on_request_not_at_all():
    assert len(fit_isotherm(C, Q, "rbf").c) == 13
    assert len(fit_isotherm(np.append(C, 0), np.append(Q, 0), "rbf").c) == 13
    assert len(fit_isotherm(C, Q, "rbf", origin=False).c) == 12
    assert np.abs(fit_isotherm(C, Q, "rbf")(C)[:, 0] - Q).max() < 0.6


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_a_gap_is_skipped_for_its_state_alone(kernel):
    q = np.column_stack([Q, np.where(np.arange(12) == 4, np.nan, Q / 2)])
    both = fit_isotherm(C, q, kernel, nbound=[2])
    assert_allclose(both(AT)[:, :1], fit_isotherm(C, Q, kernel)(AT), atol=1e-5)
    assert_allclose(both(AT)[:, 1:], fit_isotherm(np.delete(C, 4), np.delete(Q, 4) / 2, kernel)(AT), atol=1e-4)


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_a_state_that_never_loads_is_zero(kernel):
    isotherm = fit_isotherm(C, np.column_stack([Q, 0 * Q]), kernel, nbound=[2])
    assert_array_equal(isotherm(AT)[:, 1], 0)
    assert "q_2" in isotherm.summary()


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_given_deviations_discount_a_doubtful_row(kernel):
    spoilt, std = np.where(np.arange(12) == 6, 2.0, Q), np.where(np.arange(12) == 6, 50.0, 0.2)
    assert abs(fit_isotherm(C, spoilt, kernel, std=std)(C[6])[0] - 10 * C[6] / (1 + C[6])) < 0.4


def test_a_gp_corrects_its_mean():
    isotherm = fit_isotherm(C, Q, "rbf", mean=gprjax.Langmuir(10.0, 1.0))
    assert abs(isotherm(50.0)[0] - 500 / 51) < 0.3


def test_frames_keep_their_names_and_are_matched_by_them():
    import pandas as pd

    isotherm = fit_isotherm(pd.DataFrame({"IgG (g/L)": C}), pd.Series(Q, name="bound (mg/mL)"))
    assert isotherm.labels == gprjax.Labels((gprjax.Label("IgG", "g/L"),), (gprjax.Label("bound", "mg/mL"),))
    assert_array_equal(isotherm(pd.DataFrame({"run": AT + 1, "igg": AT})), isotherm(AT))
    with pytest.raises(InputError, match="is in mM"):
        isotherm(pd.DataFrame({"IgG (mM)": AT}))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((C[:2], Q[:2]), "Too few rows"),
        ((C, np.full(12, np.nan)), "Too few rows"),
        ((C, Q[:5]), "12 rows but q has 5"),
        ((C, Q, "mpl"), 'Did you mean "mlp"'),
        ((np.column_stack([C, C]), Q), "nbound"),
        ((C, Q, None, [2]), "adds up to 2"),
        ((np.ones((30, 30)), np.ones((30, 30))), "limits"),
    ],
)
def test_bad_input_is_named(arguments, words):
    with pytest.raises(InputError, match=words):
        fit_isotherm(*arguments)
