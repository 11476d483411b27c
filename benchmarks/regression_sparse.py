"""Sparse regression beside the libraries that have it: 5,000 synthetic rows, 50 inducing points from one start."""

import jax
import jax.numpy as jnp
import numpy as np

import gprjax
from benchmarks import regression_peers as peers
from benchmarks.harness import best
from benchmarks.regression import INPUTS, POINTS, fit_row, row, table, timed_fit
from gprjax.kernels import Matern


@jax.jit
@jax.value_and_grad
def bound(free, X, y):
    values = jnp.exp(free[0])
    return gprjax.SparseGP(Matern(values[0], values[2:]), X, y, values[1], free[1]).log_evidence()


def rows():
    kinds, missing = peers.installed([peer for peer in peers.ALL if peer.sparse])
    for size, count in ((20_000, 200), (5000, 50)):
        X, y = table(size)
        arguments = jax.device_put(((np.log([1, peers.NOISE, *np.ones(INPUTS)]), X[:count]), X, y))
        ours, others = best(lambda arguments=arguments: bound(*arguments)), {k.name: k(X, y, X[:count]) for k in kinds}
        steps = {name: best(peer.step) for name, peer in others.items()}
        yield row(f"bound and gradient, n = {size:,}, m = {count}", ours, steps, missing)

    model, new = gprjax.fit(X, y, "matern52", X[:count]), table(POINTS, 1)[0]
    ours = timed_fit(lambda: gprjax.fit(X, y, "matern52", X[:count]), 2)[0]
    fits = {name: timed_fit(peer.fit, 0) for name, peer in others.items()}
    yield fit_row(f"sparse fit, n = {size:,}, m = {count}", ours, model, fits, missing)
    ours = best(lambda: model.predict(new))
    predictions = {name: best(lambda peer=peer: peer.predict(new)) for name, peer in others.items()}
    yield row(f"{POINTS:,} means and variances, m = {count}", ours, predictions, missing)
