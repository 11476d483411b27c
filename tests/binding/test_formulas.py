import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gprjax
from gprjax import BiLangmuir, Binding, FunctionIsotherm, InputError, Langmuir, LinearIsotherm


def test_formulas_have_their_textbook_values():
    assert_allclose(LinearIsotherm([2, 3], nbound=[0, 1, 1])([9, 1, 2]), [2, 6])
    assert_allclose(Langmuir([10, 5], [1, 2])([1, 2]), [10 / 6, 20 / 6])
    sites = Langmuir([10, 1, 5, 2], [1, 7, 2, 0.5], nbound=[2, 2])([1, 2])
    assert_allclose(sites, [10 / 6, 7 / 9, 20 / 6, 2 / 9])
    assert_allclose(BiLangmuir([[10, 5], [1, 2]], [[1, 2], [7, 0.5]])([1, 2]), sites.reshape(2, 2).sum(axis=1))
    assert not np.any(Langmuir(1, 1).std([1.0, 2.0]))


def test_langmuir_has_no_pole_below_zero():
    q = Langmuir(1.0, 100.0)(np.linspace(-1, 0.1, 1101))[:, 0]
    assert np.all(np.isfinite(q)) and np.all(np.diff(q) > 0)


def test_a_function_is_an_isotherm_whose_params_can_be_optimised():
    binding = Binding(FunctionIsotherm(lambda c, p: p["k"] * c**2, {"k": 3.0}), 2.0)
    params, rebuild = gprjax.parameters(binding, free=["k"])
    assert_allclose(binding.jacobian([2.0], [0.0])[0], [[-24.0]])
    assert jax.grad(lambda params: rebuild(params).residual([2.0], [0.0])[0])(params) == {"isotherm.params.k": -8.0}


@pytest.mark.parametrize(
    "call",
    [
        lambda: Langmuir([1, 2], [1]),
        lambda: Langmuir(1, -1),
        lambda: BiLangmuir([1, 2, 3], [1, 2, 3]),
        lambda: LinearIsotherm([1, 2], nbound=[1]),
        lambda: FunctionIsotherm(lambda c: c.sum(), nbound=[1, 1])([1, 1]),
        lambda: Binding(lambda c: c, 1.0),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call()
