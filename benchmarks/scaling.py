"""Each input at its usual size and at ten times that, each in a new process: time, first call and peak memory.

The peer is the usual size's time, multiplied by the growth of the arithmetic that the job needs.
"""

import json
import subprocess
import sys

import jax
import numpy as np

import gprjax
from benchmarks import regression
from benchmarks.estimation_cases import FLOW, NOISE, column
from benchmarks.harness import Row, best, once, own_peak_memory
from benchmarks.isotherm_fit import table
from gprjax.column import Galerkin, Grid, Solver

RANDOM = np.random.default_rng(0)


def evaluation(what, points=100_000, components=1, states=1, rows=30):
    c, q = RANDOM.uniform(size=(rows, components)), RANDOM.uniform(size=(rows, states))
    isotherm = gprjax.Isotherm(gprjax.kernels.MLP(), c, q, 0.01, [states] + [0] * (components - 1))
    at = RANDOM.uniform(size=(points, components))
    return lambda: isotherm.std(at) if what == "std" else isotherm(at)


def isotherm_fit(kernel=None, rows=40, components=1, states=1):
    c, q = table(rows, components)
    q = np.repeat(q, states, axis=1) * np.linspace(1, 2, components * states)
    return lambda: gprjax.fit_isotherm(c, q, kernel, [states] * components)


def sparse_fit(rows):
    X, y = regression.table(rows)
    return lambda: gprjax.fit(X, y, "matern52", 32)


def simulation(gradient=False, times=1000, components=1, states=1, sections=2, elements=16):
    count = components * states
    binding = gprjax.LangmuirBinding(np.linspace(0.5, 1.5, count), 1.0, 5 / states, [states] * components)
    steps = [(600, np.full(components, (1 - i % 2) / components)) for i in range(sections)]
    solver = Solver(Grid(Galerkin(elements)), 1e-4)
    process = gprjax.Process(
        column(binding), gprjax.Feed.steps(steps, FLOW), np.linspace(0, 600 * sections, times), solver=solver
    )
    if not gradient:
        return lambda: gprjax.simulate(process).outlet
    params, rebuild = gprjax.parameters(process, ["binding", "porosity"])
    slopes = jax.jit(jax.grad(lambda params: (gprjax.simulate(rebuild(params)).outlet ** 2).sum()))
    return lambda: slopes(params)


def estimation(experiments=4, times=300):
    plain = gprjax.Process(column(None), gprjax.Feed.pulse(1.0, 20, 300, FLOW), np.linspace(0, 300, times))
    outlet, start = np.asarray(gprjax.simulate(plain).outlet), plain.with_column(porosity=0.5)
    noises = NOISE * outlet.max() * RANDOM.normal(size=(experiments, *outlet.shape))
    runs = [gprjax.Experiment(start, plain.times, outlet + noise) for noise in noises]
    return lambda: gprjax.estimate(runs, ["porosity", "dispersion", gprjax.Free("gain", per_experiment=True)])


# The job, the input that grows, its usual size, the power of ten that the arithmetic grows by, and other arguments.
CASES = [
    ("loadings", evaluation, "points", 100_000, 1, {"what": "mean"}),
    ("loadings", evaluation, "states", 2, 1, {"what": "mean"}),
    ("loadings", evaluation, "components", 2, 1, {"what": "mean"}),
    ("loadings", evaluation, "rows", 30, 1, {"what": "mean"}),
    ("std", evaluation, "points", 100_000, 1, {"what": "std"}),
    ("std", evaluation, "states", 2, 1, {"what": "std"}),
    ("default fit", isotherm_fit, "rows", 40, 1, {}),
    ("default fit", isotherm_fit, "states", 2, 1, {}),
    ("default fit, a state each", isotherm_fit, "components", 2, 2, {"rows": 60}),
    ("mlp fit", isotherm_fit, "rows", 40, 3, {"kernel": "mlp"}),
    ("mlp fit", isotherm_fit, "states", 2, 1, {"kernel": "mlp"}),
    ("sparse fit", sparse_fit, "rows", 5000, 1, {}),
    ("column", simulation, "times", 1000, 1, {}),
    ("column", simulation, "elements", 16, 1, {}),
    ("column", simulation, "sections", 2, 1, {}),
    ("column, coupled", simulation, "states", 1, 3, {}),
    ("column, coupled", simulation, "components", 2, 3, {}),
    ("column's gradient", simulation, "times", 1000, 1, {"gradient": True}),
    ("column's gradient", simulation, "sections", 2, 1, {"gradient": True}),
    ("estimate", estimation, "experiments", 4, 1, {}),
    ("estimate", estimation, "times", 300, 1, {}),
]


def measure(index, factor):
    _, build, name, usual, _, arguments = CASES[index]
    job = build(**arguments, **{name: usual * factor})
    first = once(job)[0]
    return first, once(job)[0] if first > 8 else best(job, 0.2), own_peak_memory()


def rows():
    for index, (job, _, name, usual, power, _) in enumerate(CASES):
        commands = ([sys.executable, "-m", __name__, str(index), factor] for factor in ("1", "10"))
        first, later, memory = zip(*(json.loads(subprocess.check_output(each)) for each in commands), strict=True)
        note = (
            f"{later[1] / later[0]:.1f} times as long; first call {first[0]:.1f} to {first[1]:.1f} s; "
            f"{memory[0]:.2f} to {memory[1]:.2f} GB"
        )
        case = f"{job}, {usual:,} to {10 * usual:,} {name}"
        yield Row(case, later[1], f"{10**power:,} x the usual", 10**power * later[0], note=note)


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:]))))
