"""One protein's binding from five synthetic gradients, against CADET with SciPy's least squares.

The data are CADET's own steric mass action, so the peer has the true formula, and fits its three values from a fair
guess. gprjax has neither. CADET runs on the fastest setting of a sweep that reaches the accuracy that gprjax checked,
and only its own figure for each simulation counts. It is stopped once its loss is within 0.1% of gprjax's.
"""

import contextlib

import numpy as np
from scipy.optimize import least_squares

import gprjax
from benchmarks.column_peer_accuracy import best_cadet
from benchmarks.column_speed import cadet_run
from benchmarks.estimation_gradient_accuracy import mass_action, one_protein
from benchmarks.estimation_speed import MOST_RUNS, STEPS, FinishedError
from benchmarks.harness import Row, best, once
from tests.support import gradients, proteins

GUESS = 7.0, 5.0, 200.0  # q / c at 200 mM, the charge and the shielding


def noisy_runs(name, beads=True):
    (*processes, _), (*outlets, _) = one_protein(name, beads)
    random = np.random.default_rng(0)
    return [gradients.recorded(*pair, random) for pair in zip(processes, outlets, strict=True)], processes, outlets


def weighted(runs, outlets):
    """The residuals of all runs, each over its peak."""
    measured = [np.asarray(run.measured)[:, 0] for run in runs]
    return np.concatenate([(own - outlet) / own.max() for own, outlet in zip(measured, outlets, strict=True)])


def cadet_fit(runs, settings, step, goal):
    """Seconds simulated, evaluations of all runs, and the least sum of squares."""
    log = []

    def residuals(logarithms):
        law = mass_action(*np.exp(logarithms))
        done = [
            cadet_run(run.process.with_binding(law), np.max(run.measured), *setting)
            for run, setting in zip(runs, settings, strict=True)
        ]
        misfit = np.nan_to_num(weighted(runs, [outlet[:, 1] for outlet, _ in done]), nan=10.0)
        log.append((sum(seconds for _, seconds in done if seconds < np.inf), misfit @ misfit))
        if log[-1][1] <= goal or len(log) >= MOST_RUNS:
            raise FinishedError
        return misfit

    with contextlib.suppress(FinishedError):
        least_squares(residuals, np.log(GUESS), diff_step=step)
    return sum(seconds for seconds, _ in log), len(log), min(loss for _, loss in log)


def against_cadet():
    runs, processes, outlets = noisy_runs("mass action")
    first, result = once(lambda: gprjax.estimate_isotherm(runs, nbound=[0, 1]))
    ours = best(lambda: gprjax.estimate_isotherm(runs, nbound=[0, 1]))
    loss = np.sum(weighted(runs, [fitted[:, 0] for fitted in result.fitted]) ** 2)
    settings = [
        best_cadet(gprjax.refine(process, result.grid_error), outlet, result.grid_error)[1]
        for process, outlet in zip(processes, outlets, strict=True)
    ]
    tries = [cadet_fit(runs, settings, step, 1.001 * loss) for step in STEPS]
    theirs, count, reached = min(tries, key=lambda each: (each[2] > 1.001 * loss, each[0]))
    note = f"first call {first:.0f} s; CADET ran the five {count} times, to {reached / loss:.4f} times the loss"
    yield Row("five gradients, mass action", ours, "CADET + SciPy", theirs, note=note)


def rows():
    yield from against_cadet()
    cases = [(name, True) for name in proteins.LAWS if name != "mass action"] + [("activity coefficients", False)]
    for name, beads in cases:
        runs = noisy_runs(name, beads)[0]
        seconds = best(lambda runs=runs: gprjax.estimate_isotherm(runs, nbound=[0, 1]))
        yield Row(f"five gradients, {name}{'' if beads else ', without resistance to mass transfer'}", seconds)
