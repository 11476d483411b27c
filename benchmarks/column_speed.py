"""Time to a given error of the outlet, against CADET on its best grid and tolerance, on runs with GP bindings.

gprjax runs on what `refine` chose, which leaves a margin. CADET runs on the fastest setting of a sweep that meets the
error itself, and its time is its own figure for the simulation, without start-up or files.
"""

import subprocess

import numpy as np

import gprjax
from benchmarks.harness import Row, best, once
from gprjax.column import Galerkin, Grid, Process, Radau
from gprjax.column.accuracy.refinement import converged
from gprjax.io.cadet.writing.process import process_tree
from tests.support.cadet import error, on_grid, run_tree
from tests.support.processes import speed_cases

TARGETS = (1e-3, 1e-4)
# For each run and target, the winner of `column_peer_accuracy`: elements, degree, radial nodes and tolerance.
BEST_CADET = (
    ((2, 5, 9, 1e-2), (6, 3, 16, 1e-3)),
    ((2, 5, 3, 1e-3), (6, 3, 4, 1e-4)),
    ((8, 4, 3, 3e-4), (24, 3, 3, 1e-5)),
    ((8, 5, 3, 3e-4), (12, 5, 3, 1e-4)),
    ((3, 4, 4, 3e-3), (4, 5, 5, 1e-4)),
    ((4, 4, 3, 1e-4), (6, 4, 3, 1e-5)),
)


def cadet_trial(process, reference, elements, degree, nodes, tolerance, modified_newton=1):
    """CADET's error and time for one setting."""
    tree = process_tree(on_grid(process, Grid(Galerkin(elements, degree), Radau(nodes))))
    tree["return"] = {**tree["return"], "unit_002": {}}
    peak = float(np.abs(reference).max())
    settings = {"RELTOL": tolerance, "ABSTOL": tolerance * peak / 10, "USE_MODIFIED_NEWTON": modified_newton}
    tree["solver"]["time_integrator"] |= {**settings, "INIT_STEP_SIZE": 1e-4}
    try:
        outlet, seconds = run_tree(tree, timeout=15)
    except (RuntimeError, subprocess.TimeoutExpired):
        return np.inf, np.inf
    return error(outlet.reshape(reference.shape), reference), seconds


def reference_outlet(process):
    """A far more accurate run. That CADET reaches each target against it shows that both converge to the same curve."""
    return np.asarray(converged(process, process.times, 1e-5)[1].outlet)


def rows():
    ratios = []
    for (name, column, feed), settings in zip(speed_cases(), BEST_CADET, strict=True):
        process = Process(column, feed)
        reference = reference_outlet(process)
        for target, setting in zip(TARGETS, settings, strict=True):
            search, refined = once(lambda process=process, target=target: gprjax.refine(process, target))
            first, solution = once(lambda refined=refined: gprjax.simulate(refined))
            ours = best(lambda refined=refined: gprjax.simulate(refined))
            trials = [cadet_trial(process, reference, *setting, newton) for newton in (0, 1) * 3]
            theirs = min(seconds for wrong, seconds in trials if wrong <= target)
            ratios.append(theirs / ours)
            note = f"error {error(solution.outlet, reference):.1e}; first call {first:.1f} s; refine {search:.1f} s"
            yield Row(f"{name}, to {target:.0e}", ours, "CADET", theirs, note=note)
    mean = float(np.exp(np.mean(np.log(ratios))))
    yield Row("geometric mean of the ratios", mean, unit="", note=f"the smallest is {min(ratios):.1f}")
