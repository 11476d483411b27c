import numpy as np
import pytest
from numpy.testing import assert_allclose

from gprjax import fit_isotherm
from gprjax.binding.plain import fit

C = np.linspace(0.3, 5, 12)
Q = np.column_stack([10 * C / (1 + C), np.sin(C), 0 * C, 1e-6 * C**2])
Q = Q * (1 + 0.03 * np.random.default_rng(0).normal(size=Q.shape))


def test_states_fitted_together_equal_states_fitted_alone(monkeypatch):
    monkeypatch.setattr(fit, "block_rows", lambda *_, **__: 2)  # so three states take two batches, with one repeat
    together = fit_isotherm(C, Q, "rbf", nbound=[4])
    for state, q in enumerate(Q.T):
        alone = fit_isotherm(C, q, "rbf")
        assert together.log_evidence()[state] == pytest.approx(float(alone.log_evidence()[0]), abs=1e-6)
        assert_allclose(together(C)[:, state], alone(C)[:, 0], rtol=1e-4)


@pytest.mark.parametrize("floor", [1e-8, 1e-3, 10.0])
def test_a_table_without_noise_is_given_the_floor(floor):
    isotherm = fit_isotherm(C, np.sin(C), "rbf", noise_floor=floor, maximum_evidence=True)
    assert isotherm.noise_variance[0] == pytest.approx(floor * np.mean(np.asarray(isotherm.q) ** 2), rel=1e-4)


def test_a_linear_kernel_reaches_the_closed_form_optimum():
    q, squares = Q[:, 0], C @ C
    noise = (q @ q - (C @ q) ** 2 / squares) / (len(C) - 1)
    isotherm = fit_isotherm(C, q, "linear", origin=False, maximum_evidence=True)
    assert isotherm.noise_variance[0] == pytest.approx(noise, rel=1e-3)
    assert isotherm.kernels[0].variance == pytest.approx((C @ q / squares) ** 2 - noise / squares, rel=1e-3)
