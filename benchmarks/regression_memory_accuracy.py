"""Peak memory of a whole process for a million rows and a million predictions, on synthetic data. The limit is 4 GB."""

import time

from benchmarks.harness import Row, peak_memory

DATA = """
import numpy as np, gprjax
random = np.random.default_rng(0)
X = random.uniform(size=(1_000_000, 3))
f = np.sin(6 * X[:, 0]) * X[:, 1] + X[:, 2] ** 2
y = f + random.normal(0, 0.1, len(X))
"""
CHECK = """
mean, variance = map(np.asarray, model.predict(X))
assert np.std(mean - f) < {error} and np.all(variance >= 0)
"""


def rows():
    for case, fit, error in (
        ("default fit of 1,000,000 rows, then variances at each", "model = gprjax.fit(X, y)", 0.005),
        ("exact fit of 1,000 rows, then variances at 1,000,000 points", "model = gprjax.fit(X[:1000], y[:1000])", 0.05),
    ):
        start = time.perf_counter()
        peak = peak_memory(DATA + fit + CHECK.format(error=error))
        yield Row(case, peak, unit="GB", note=f"limit 4 GB; the process took {time.perf_counter() - start:.0f} s")
