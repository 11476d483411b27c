"""Whole commands, each in a new process, against the scripts that they replace; and reading tables."""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import regression
from benchmarks.harness import Row, best
from examples import make_examples
from gprjax.io.tables.reader import read_table

COLUMN = Path(make_examples.__file__).with_name("column.json")

GPY_FIT = """
import pickle, sys, GPy, numpy as np
c, q = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1, unpack=True)
model = GPy.models.GPRegression(c[:, None], q[:, None], GPy.kern.MLP(1))
model.optimize_restarts(30, robust=True, verbose=False)
pickle.dump(model, open("gpy.pickle", "wb"))
"""
GPY_PREDICT = """
import pickle, sys, numpy as np
model, c = pickle.load(open("gpy.pickle", "rb")), np.loadtxt(sys.argv[1], skiprows=1, ndmin=2)
mean, variance = model.predict_noiseless(c)
np.savetxt(sys.stdout, np.hstack([c, mean - model.predict(0 * c[:1])[0], np.sqrt(np.abs(variance))]), delimiter=",")
"""
GPY_EXPORT = """
import json, pickle, sys
model, tree = pickle.load(open("gpy.pickle", "rb")), json.load(open(sys.argv[1]))
keys = {f"MLP_{name.upper()}": getattr(model.kern, name)[0] for name in model.kern.parameter_names()}
keys |= {"KERNEL": "MLP", "IS_KINETIC": 0, "GPR_KKIN": 1, "GAUSSIAN_NOISE_VARIANCE": model.likelihood.variance[0]}
keys |= {"CP_NDIM": 1, "CS_NDIM": 1, "CP_VALS": model.X.ravel().tolist(), "CS_VALS": model.Y.ravel().tolist()}
particle = tree["input"]["model"]["unit_001"]["particle_type_000"]
particle.update(ADSORPTION_MODEL="GAUSSIAN_PROCESS_REGRESSION", adsorption=keys)
json.dump(tree, open("gpy.json", "w"))
"""
SKLEARN_FIT = """
import pickle, sys, numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
table = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
kernel = 1.0 * kernels.Matern(np.ones(table.shape[1] - 1), nu=2.5) + kernels.WhiteKernel(0.1)
pickle.dump(GaussianProcessRegressor(kernel, normalize_y=True).fit(table[:, :-1], table[:, -1]), open("sk", "wb"))
"""


def commands(folder):
    seeds = itertools.count()

    def seconds(*words):
        env = os.environ | {"GPRJAX_CACHE_DIR": str(folder / "cache"), "GPRJAX_NO_CACHE": ""}
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, words)], cwd=folder, env=env, check=True, capture_output=True)
        return time.perf_counter() - start

    def new_table():
        rng = np.random.default_rng(next(seeds))
        c = np.sort(5 * rng.uniform(0.05, 1, 12) ** 2)
        table = np.c_[c, make_examples.measure(make_examples.loading(c), rng)]
        np.savetxt(folder / "batch.csv", table, delimiter=",", header="c,q", comments="")
        return "batch.csv"

    def ours(*words):
        return seconds("-m", "gprjax", *words)

    jax = min(seconds("-c", "import jax") for _ in range(3))
    yield Row("gprjax --help", min(ours("--help") for _ in range(3)), "import jax", jax)
    yield Row("a process that only imports JAX and Equinox", min(seconds("-c", "import equinox") for _ in range(3)))
    fits = {"default": [], "mlp": ["--kernel", "mlp"]}
    first = {name: ours("fit", new_table(), "-o", name, *options) for name, options in fits.items()}
    later = {name: [] for name in [*fits, "GPy"]}
    for _ in range(3):
        table = new_table()
        later["GPy"].append(seconds("-c", GPY_FIT, table))
        for name, options in fits.items():
            later[name].append(ours("fit", table, "-o", name, *options))
    gpy = float(np.median(later["GPy"]))
    for name in fits:
        case = f"gprjax fit, {name} kernel, a new table of 12 rows"
        note = f"the first fit, with nothing cached, took {first[name]:.1f} s"
        yield Row(case, float(np.median(later[name])), "GPy script, 30 restarts", gpy, note=note)
    read = min(seconds("-c", "import jax, pandas; pandas.read_csv('batch.csv')") for _ in range(3))
    own = min(seconds("-c", "import gprjax; gprjax.read_table('batch.csv')") for _ in range(3))
    yield Row("a process that imports JAX and reads 12 rows", own, "pandas", read)
    for count in (100, 100_000):
        np.savetxt(folder / "points.csv", np.linspace(0, 5, count), header="c", comments="")
        peer = min(seconds("-c", GPY_PREDICT, "points.csv") for _ in range(2))
        yield Row(
            f"gprjax predict, {count:,} rows",
            min(ours("predict", "mlp", "points.csv") for _ in range(2)),
            "GPy script",
            peer,
        )
    peer = min(seconds("-c", GPY_EXPORT, COLUMN) for _ in range(2))
    for name, note in (("mlp", "exact"), ("default", "approximated and checked, which the peer cannot do")):
        took = min(ours("export", name, "--into", COLUMN, "-o", "out.json") for _ in range(2))
        yield Row(f"gprjax export, {name} kernel", took, "GPy script", peer, note=note)

    def twice(case, *words, peer=("", None)):
        first, *later = (ours(*words) for _ in range(3))
        return Row(case, min(later), *peer, note=f"the first run took {first:.1f} s")

    for count in (50, 1000):
        np.savetxt(
            folder / "runs.csv", np.c_[regression.table(count)], delimiter=",", header="a,b,c,d,e,y", comments=""
        )
        peer = "scikit-learn script", min(seconds("-c", SKLEARN_FIT, "runs.csv") for _ in range(2))
        yield twice(f"gprjax regress, {count:,} x 5", "regress", "runs.csv", "-o", "runs.gprjax", peer=peer)
    peer = ("", None)
    if cadet := shutil.which("cadet-cli", path=Path(sys.executable).parent):
        run = partial(subprocess.run, [cadet, "out.json", "out.h5"], cwd=folder, check=True, capture_output=True)
        peer = "cadet-cli", best(run)
    yield twice("gprjax simulate, on the file's grid", "simulate", "out.json", "--own-grid", "-o", "o.csv", peer=peer)
    yield twice("gprjax simulate, with the search for a grid", "simulate", "out.json", "-o", "o.csv")
    yield twice(
        "gprjax estimate, an isotherm from two runs", "estimate", COLUMN.parent / "study/study.toml", "-o", "results"
    )


def tables(folder):
    path = folder / "table.csv"

    def read():
        table = read_table(path)
        return [table.numbers(column, missing=True) for column in "abcd"]

    for count, form in itertools.product((12, 100_000), ("", ", decimal commas", ", names and gaps")):
        values = np.random.default_rng(0).lognormal(size=(count, 4)).round(6)
        values[::7, 2] *= np.nan if "gaps" in form else 1
        frame = pd.DataFrame(values, columns=list("abcd"))
        style = {"sep": ";", "decimal": ","} if "comma" in form else {}
        frame.rename("S{}".format).to_csv(path, index="names" in form, index_label="sample", **style)
        assert np.array_equal(np.stack(read(), axis=1), values, equal_nan=True)
        theirs = best(partial(pd.read_csv, path, **style))
        yield Row(f"read_table, {count:,} x 4{form}", best(read), "pandas, told the format", theirs)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        yield from commands(Path(folder))
        yield from tables(Path(folder))
