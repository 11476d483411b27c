"""The compiled default fit beside scikit-learn's Matérn fit, on the synthetic tables of `regression`."""

import gprjax
from benchmarks import regression_peers as peers
from benchmarks.harness import Row
from benchmarks.regression import table, timed_fit


def rows():
    for size in (50, 500, 2000):
        X, y = table(size)
        gprjax.fit(X, y)
        ours = timed_fit(lambda X=X, y=y: gprjax.fit(X, y), 4)[0]
        yield Row(f"default fit, n = {size}", ours, "scikit-learn", timed_fit(peers.ScikitLearn(X, y).fit, 4)[0])
