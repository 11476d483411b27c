"""What a user waits for in a loop of `fit` and `suggest`, and in `fit_many`, on synthetic tables.

Each loop is a whole process with an empty cache, timed from its start. Nearly all compiling is in its first round.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks.harness import Row, once

ROUNDS = 30
FIRST_RUNS = {"Branin": 6, "Hartmann 6": 14}


def loop(name):
    """Print the time at which each round ends."""
    import gprjax
    from benchmarks.regression_functions import FUNCTIONS

    function, ends = FUNCTIONS[name], []
    low, high = np.transpose(function.bounds)
    X = np.random.default_rng(0).uniform(low, high, (FIRST_RUNS[name], len(low)))
    for _ in range(ROUNDS):
        X = np.vstack([X, gprjax.suggest(gprjax.fit(X, function(X)), function.bounds, goal="minimise")])
        ends.append(time.time())
    print(json.dumps(ends))


def rows():
    for name, runs in FIRST_RUNS.items():
        with tempfile.TemporaryDirectory() as cache:
            environment = {key: value for key, value in os.environ.items() if key != "GPRJAX_NO_CACHE"}
            command, start = [sys.executable, "-m", "benchmarks.regression_rounds", name], time.time()
            printed = subprocess.check_output(command, env=environment | {"GPRJAX_CACHE_DIR": cache})
        ends = np.array(json.loads(printed)) - start
        later = np.diff(ends)
        note = f"later rounds take {1e3 * np.median(later):.0f} ms, and at most {1e3 * later.max():.0f} ms"
        case = f"{ROUNDS} rounds of fit and suggest, {name}, from {runs} rows"
        yield Row(case, ends[-1], "twice the first round", 2 * ends[0], note=note)

    import gprjax
    from benchmarks.regression import table

    Xs, ys = zip(*(table(60, seed) for seed in range(256)), strict=True)
    for name, kernel in (("Matérn", "matern52"), ("default", None)):
        gprjax.fit(Xs[0], ys[0], kernel)
        yield Row(f"fit_many, 256 tables of 60 rows, {name}", once(lambda k=kernel: gprjax.fit_many(Xs, ys, k))[0])


if __name__ == "__main__":
    loop(sys.argv[1])
