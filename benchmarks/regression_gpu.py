"""On a GPU: evidence with gradient beside GPyTorch's Cholesky path, and many fits at once beside one after another."""

import jax
import numpy as np

import gprjax
from benchmarks import regression_peers as peers
from benchmarks.harness import Row, best, once
from benchmarks.regression import row, step, table


def rows():
    if jax.default_backend() == "cpu":
        yield Row("regression on a GPU", np.nan, note="JAX sees no GPU")
        return
    kinds, missing = peers.installed([peers.Gpytorch])
    for size in (2000, 8000):
        X, y = table(size)
        times = {kind.name: best(kind(X, y, device="cuda").step) for kind in kinds}
        yield row(f"evidence and gradient, n = {size}", step(X, y), times, missing)

    Xs, ys = zip(*(table(60, seed) for seed in range(256)), strict=True)
    gprjax.fit_many(Xs, ys, "matern52")
    together = once(lambda: gprjax.fit_many(Xs, ys, "matern52"))[0]
    gprjax.fit(Xs[0], ys[0], "matern52")
    singly = once(lambda: [gprjax.fit(X, y, "matern52") for X, y in zip(Xs, ys, strict=True)])[0]
    yield Row("256 fits of 60 rows at once", together, "gprjax, one after another", singly)
