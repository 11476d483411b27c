"""Twelve free GP targets from one synthetic chromatogram, against CADET with SciPy's least squares.

Both start from the same targets. CADET runs on the fastest setting of a sweep that reaches the accuracy that gprjax
checked, and only its own figure for each simulation counts, without start-up, files or the sweep. It is stopped at the
first run whose loss is within 0.1% of gprjax's, and has the best of several difference steps.
"""

import contextlib
import subprocess

import numpy as np
from scipy.optimize import least_squares

import gprjax
from benchmarks.column_peer_accuracy import best_cadet
from benchmarks.column_speed import reference_outlet
from benchmarks.estimation_cases import FLOW, NOISE, column
from benchmarks.harness import Row, best, once
from gprjax.column import Galerkin, Grid, Radau
from gprjax.io.cadet.writing.process import process_tree
from tests.support.cadet import on_grid, run_tree
from tests.support.processes import gp_binding

TARGETS = 12
STEPS = (1e-2, 1e-3)
MOST_RUNS = 300


class FinishedError(Exception):
    pass


def problem():
    truth = gprjax.Binding(gprjax.BiLangmuir([20.0, 4.0], [0.4, 8.0]), 1.0)
    process = gprjax.Process(column(truth), gprjax.Feed.pulse(2.0, 600, 1500, FLOW), np.linspace(0, 1500, 301))
    process = process.with_column(film_diffusion=1e-5, pore_diffusion=6e-11)
    outlet = reference_outlet(process)
    measured = outlet + NOISE * outlet.max() * np.random.default_rng(0).normal(size=outlet.shape)
    experiment = gprjax.Experiment(
        process.with_binding(gp_binding(12, 3.0, 2.0, 1.0, TARGETS + 1)), process.times, measured
    )
    return experiment, [f"isotherm.q[{row}]" for row in range(1, TARGETS + 1)]


def cadet_fit(experiment, setting, step, goal):
    """Seconds simulated, runs, and the least sum of squares."""
    elements, degree, nodes, tolerance, *newton = setting
    process, measured, log = experiment.process, np.asarray(experiment.measured)[:, 0], []
    old = process.binding.isotherm

    def residuals(targets):
        isotherm = gprjax.Isotherm(old.kernels, old.c, np.append(0, targets)[:, None], old.noise_variance)
        tree = process_tree(
            on_grid(process.with_binding(gprjax.Binding(isotherm, 1.0)), Grid(Galerkin(elements, degree), Radau(nodes)))
        )
        tree["solver"]["time_integrator"] |= {
            "RELTOL": tolerance,
            "ABSTOL": tolerance * measured.max() / 10,
            "USE_MODIFIED_NEWTON": newton[0] if newton else 1,
            "INIT_STEP_SIZE": 1e-4,
        }
        try:
            outlet, seconds = run_tree(tree, timeout=5)
        except (
            RuntimeError,
            subprocess.TimeoutExpired,
        ):  # a trial isotherm that CADET cannot run costs it nothing here
            outlet, seconds = np.full((len(measured), 1), 10 * measured.max()), 0.0
        log.append((seconds, np.sum((outlet[:, 0] - measured) ** 2)))
        if log[-1][1] <= goal or len(log) >= MOST_RUNS:
            raise FinishedError
        return outlet[:, 0] - measured

    with contextlib.suppress(FinishedError):
        least_squares(residuals, np.asarray(old.q)[1:, 0], diff_step=step)
    return sum(seconds for seconds, _ in log), len(log), min(loss for _, loss in log)


def rows():
    experiment, free = problem()
    first, result = once(lambda: gprjax.estimate(experiment, free))
    ours, loss = best(lambda: gprjax.estimate(experiment, free)), np.sum(result.residuals[0] ** 2)
    fitted = result.processes[0]
    setting = best_cadet(gprjax.refine(fitted, result.grid_error), reference_outlet(fitted), result.grid_error)[1]
    tries = [cadet_fit(experiment, setting, step, 1.001 * loss) for step in STEPS]
    theirs, runs, reached = min(tries, key=lambda each: (each[2] > 1.001 * loss, each[0]))
    note = f"{result.iterations} steps; CADET took {runs} runs, to {reached / loss:.4f} times the loss"
    yield Row(f"{TARGETS} GP targets, general rate model", ours, "CADET + SciPy", theirs, note=note)
    refined = experiment.replace(process=gprjax.refine(experiment.process))
    yield Row("the same, from a refined process", best(lambda: gprjax.estimate(refined, free)), "CADET + SciPy", theirs)
    yield Row("the same, first call", first, "CADET + SciPy", theirs, note="with compiling")
