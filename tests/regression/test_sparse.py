import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import multivariate_normal

import gprjax
from gprjax.kernels import RBF, Matern
from gprjax.regression import SparseGP
from gprjax.regression.fitting import fit as fitting
from gprjax.regression.fitting import search
from gprjax.regression.linalg import titsias

RANDOM = np.random.default_rng(0)
X, INDUCING, NEW = (RANDOM.uniform(size=(rows, 3)) for rows in (150, 6, 16))
Y, NOISE = np.sin(3 * X.sum(axis=1)), np.linspace(0.05, 0.2, 150)
KERNEL = Matern(2.0, [0.4, 0.8, 1.1])


def by_the_book(kernel, X, y, noise, inducing):
    """The bound, the predictions and the leave-one-out residuals, from dense matrices."""
    prior = kernel(inducing) + titsias.JITTER * kernel.variance * jnp.eye(len(inducing))
    gain = jnp.linalg.solve(prior, kernel(inducing, X))
    projected, cross = kernel(X, inducing) @ gain, kernel(NEW, inducing) @ gain
    total = projected + jnp.diag(noise)
    bound = multivariate_normal.logpdf(y, 0 * y, total) - jnp.sum((kernel.variance - jnp.diag(projected)) / noise) / 2
    precision = jnp.linalg.inv(total)
    predictions = cross @ precision @ y, kernel(NEW) - cross @ precision @ cross.T
    return bound, (*predictions, precision @ y / jnp.diag(precision))


def test_bound_gradient_and_predictions_over_blocks(monkeypatch, quick_compiles):
    monkeypatch.setattr(titsias, "block_rows", lambda width: 5)

    def ours(*arguments):
        gp = SparseGP(*arguments)
        return gp.log_evidence(), (gp.predict(NEW)[0], gp.covariance(NEW), gp.left_out()[0])

    got, expected = (
        jax.jit(jax.value_and_grad(function, range(5), has_aux=True))(KERNEL, X, Y, NOISE, INDUCING)
        for function in (ours, by_the_book)
    )
    for one, other in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-8, atol=1e-9)


def test_draws_and_variances_match_the_covariance():
    gp = SparseGP(KERNEL, X, Y, NOISE, INDUCING)
    mean, variance = map(np.asarray, gp.predict(NEW))
    joint, values = np.asarray(gp.covariance(NEW)), np.asarray(gp.draws(0, 4000, features=64)(NEW))
    np.testing.assert_allclose(variance, np.diag(joint), rtol=1e-10)
    np.testing.assert_allclose(values.mean(axis=0), mean, atol=0.07)
    np.testing.assert_allclose(np.cov(values.T), joint, atol=0.1 * joint.max())


def test_memory_does_not_grow_with_rows_times_inducing_points():
    rows, points = 10**6, 100
    arrays = (jax.ShapeDtypeStruct(shape, float) for shape in ((rows, 3), (rows,), (points, 3)))
    slope = jax.grad(lambda X, y, inducing: SparseGP(KERNEL, X, y, 0.1, inducing).log_evidence(), 2)
    assert jax.jit(slope).lower(*arrays).compile().memory_analysis().temp_size_in_bytes < rows * points * 8 / 4


def test_snelson_bound(shared):
    x, y = np.loadtxt(shared / "regression" / "snelson.csv", delimiter=",", skiprows=1).T
    assert gprjax.fit(x, y, RBF(), inducing=15).log_evidence() == pytest.approx(-55.570772, abs=0.002)


def test_a_long_table_goes_sparse_says_so_and_is_polished_on_all_rows(monkeypatch, caplog):
    monkeypatch.setattr(fitting, "MOST_EXACT_ROWS", 100)
    monkeypatch.setattr(fitting, "AUTOMATIC_INDUCING", 15)
    x = np.linspace(0, 6, 205)
    y = np.sin(x) + np.random.default_rng(1).normal(0, 0.1, 205)
    direct = gprjax.fit(x, y, RBF())
    assert "sparse model with 15 inducing points" in caplog.text
    assert "sparse GP with 15 inducing points on 205 rows" in direct.summary()
    monkeypatch.setattr(search, "SCOUTED_ROWS", 195)
    assert gprjax.fit(x, y, RBF()).log_evidence() == pytest.approx(float(direct.log_evidence()), abs=0.01)


SHARDED = """
import jax, numpy as np, gprjax
from gprjax.regression.fitting import batches
answer, first = batches._answer, {}
def record(requests, size):
    results = answer(requests, size)
    first.setdefault(len(jax.device_put(requests[0].objective.template.X).devices()), results[0])
    return results
batches._answer = record
x = np.linspace(0, 6, 100)
y = np.sin(x) + np.random.default_rng(1).normal(0, 0.1, 100)
one, three = (gprjax.fit(x, y, "rbf", 5, noise_variance=0.01 + x / 600, devices=d) for d in (None, jax.devices()))
np.testing.assert_allclose(first[3].value, first[1].value, rtol=1e-11)
np.testing.assert_allclose(first[3].gradient, first[1].gradient, rtol=1e-6, atol=1e-6)
np.testing.assert_allclose(three.log_evidence(), one.log_evidence(), atol=1e-6)
"""


def test_rows_on_three_devices_give_the_same_fit():
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    done = subprocess.run([sys.executable, "-c", SHARDED], env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
