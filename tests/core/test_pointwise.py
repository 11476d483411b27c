import gc
import pickle
import weakref

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gprjax


@pytest.mark.parametrize("shape", [(), (0,), (1,), (2,), (16,), (17,), (3, 5), (2, 0), (5000,)])
def test_any_shape_of_points(shape):
    c = np.random.default_rng(0).uniform(0, 1, (*shape, 2))
    binding = gprjax.Binding(gprjax.Langmuir([2.0, 3.0], [4.0, 5.0]), 7.0)
    for points in (c, jnp.asarray(c)):
        loadings = binding.isotherm(points)
        assert isinstance(loadings, jax.Array)
        assert_allclose(loadings, [8, 15] * c / (1 + c @ [[4], [5]]), rtol=1e-14, strict=True)
    assert_allclose(binding.jacobian(c, c)[1], np.broadcast_to(7 * np.eye(2), (*shape, 2, 2)), strict=True)


def test_other_lengths_and_names_compile_nothing(compilations):
    def work(rows, name):
        c, labels = np.linspace(0.1, 2, rows), gprjax.Labels((gprjax.Label(name),), (gprjax.Label("q"),))
        isotherm = gprjax.fit_isotherm(c, c / (1 + c), labels=labels)
        return isotherm(c), isotherm.std(c), gprjax.Binding(isotherm, 1.0).jacobian(c, c)

    work(11, "c")
    compilations()
    work(13, "protein")
    assert compilations() == []


def test_a_changed_model_is_never_served_from_memory():
    isotherm = gprjax.FunctionIsotherm(lambda c, params: params["slope"] * c, {"slope": 2.0})
    assert isotherm(1.0) == 2
    isotherm.params["slope"] = jnp.array(3.0)
    assert isotherm(1.0) == 3
    y = np.ones(3)
    gp = eqx.tree_at(lambda gp: gp.y, gprjax.GP(gprjax.kernels.RBF(), np.arange(3.0), y, 0.1), y)
    before = np.array(gp([0.5, 1]))
    y *= 2
    assert_allclose(gp([0.5, 1]), 2 * before)


def test_a_model_is_forgotten_with_its_last_reference():
    isotherm = gprjax.Langmuir(2.0, 3.0)
    isotherm(1.0)
    reference = weakref.ref(isotherm)
    del isotherm
    gc.collect()
    assert reference() is None


def test_a_model_that_has_been_called_can_be_edited_and_pickled():
    x = np.arange(3.0)
    gp = gprjax.GP(gprjax.kernels.RBF(), x, x, 0.1)
    before = gp(x)
    assert_allclose(eqx.tree_at(lambda gp: gp.y, gp, 2 * gp.y)(x), 2 * before)
    assert_allclose(pickle.loads(pickle.dumps(gp))(x), before)
