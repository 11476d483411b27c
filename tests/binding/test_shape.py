import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gprjax
from gprjax import FunctionIsotherm, InputError, Langmuir, check_shape


def by_kind(report):
    return {finding.kind: finding for finding in report.findings}


def test_faults_are_found_where_a_sine_has_them():
    found = by_kind(check_shape(FunctionIsotherm(jnp.sin), upper=7.0))
    assert set(found) == {"negative", "falling"}
    assert_allclose(found["negative"].stretches, [(np.pi, 2 * np.pi)], atol=0.01)
    assert_allclose(found["falling"].stretches, [(np.pi / 2, 1.5 * np.pi)], atol=0.01)
    assert_allclose([found["negative"].size, found["falling"].size], [1, 2], atol=1e-3)


def test_competition_is_no_fault_but_loading_without_the_component_is():
    assert check_shape(Langmuir([1, 2], [3, 4]), upper=1.0).ok
    report = check_shape(FunctionIsotherm(lambda c: c + jnp.array([0, 0.1]) * c[0], nbound=[1, 1]), upper=2.0)
    assert [(finding.state, finding.size) for finding in report.findings] == [(1, 0.2)]
    assert "q_2 is loaded without its component" in report.summary()
    with pytest.raises(InputError, match="upper"):
        check_shape(Langmuir(1, 1))


def test_the_published_faults_of_cadets_cases(shared):
    rbf = gprjax.cadet.load_binding(shared / "cadet" / "config_COL1D_GRM_GPR_Shallow_RBF_15.json").isotherm
    stretches = by_kind(check_shape(rbf, upper=6.0))["falling"].stretches
    assert_allclose(np.sum(np.diff(stretches)) / 6, 0.13, atol=0.01)
    assert "negative" in by_kind(check_shape(rbf))
    two = gprjax.cadet.load_binding(shared / "cadet" / "config_Col1D_LRM_langmuirGPR_2comp_benchmark1.json").isotherm
    assert "loaded without its component" in by_kind(check_shape(two))
