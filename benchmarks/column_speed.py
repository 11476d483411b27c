"""Time to a given error of the outlet, against CADET on its best grid and tolerance, on runs with GP bindings.

gprjax runs on what `refine` chose, which leaves a margin. CADET runs on the fastest setting of a sweep that meets the
error itself, and its time is its own figure for the simulation, without start-up or files.
"""

import itertools
import subprocess

import numpy as np

import gprjax
from benchmarks.column_cases import speed_cases
from benchmarks.column_peer import error, on_grid, run_tree
from benchmarks.harness import Row, best, once
from gprjax.column import Galerkin, Grid, Process, Radau
from gprjax.column.refinement import converged
from gprjax.io.cadet.process_writer import process_tree

TARGETS = (1e-3, 1e-4)
ELEMENTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64)
NODES = (3, 4, 5, 6, 7, 8, 9, 11, 13, 16, 20)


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


def best_cadet(process, reference, target):
    """The fastest setting found. For each degree it takes the fewest elements, then nodes, then the loosest tolerance."""
    tight, found = target / 10, []
    radial = NODES if process.column.pore_diffusion is not None else NODES[:1]
    plenty = min(radial[-1], refined_nodes(process) + 4)

    def meets(*setting):
        wrong, seconds = cadet_trial(process, reference, *setting)
        if wrong <= target:
            found.append((seconds, setting))
        return wrong <= target

    for degree in (3, 4, 5):
        # Half of gprjax's points are never enough.
        counts = [n for n in ELEMENTS if 2 * n * (degree + 1) >= process.solver.grids[0].axial.points]
        fewest = next((i for i, count in enumerate(counts) if meets(count, degree, plenty, tight)), None)
        for elements in () if fewest is None else counts[fewest : fewest + 2]:
            nodes = next(
                (count for count in radial if 2 * count >= plenty - 4 and meets(elements, degree, count, tight)), plenty
            )
            next((True for factor in (10, 3, 1, 0.3) if meets(elements, degree, nodes, factor * target)), None)
    for (_, setting), newton in itertools.product(sorted(found)[:3], (0, 1, 1)):
        meets(*setting[:4], newton)
    return min(found)


def reference_outlet(process):
    """A far more accurate run. That CADET reaches each target against it shows that both converge to the same curve."""
    return np.asarray(converged(process, process.times, 1e-5)[1].outlet)


def refined_nodes(process):
    radial = process.solver.grids[0].radial
    return 0 if radial is None else radial.points


def rows():
    ratios = []
    for name, column, feed in speed_cases():
        process = Process(column, feed)
        reference = reference_outlet(process)
        for target in TARGETS:
            refined = gprjax.refine(process, target)
            first, solution = once(lambda refined=refined: gprjax.simulate(refined))
            ours = best(lambda refined=refined: gprjax.simulate(refined))
            theirs, (elements, degree, nodes, tolerance, *_) = best_cadet(refined, reference, target)
            ratios.append(theirs / ours)
            note = (
                f"error {error(solution.outlet, reference):.1e}; first call {first:.1f} s; {refined.solver.summary()}; "
                f"CADET {elements} x degree {degree}, {nodes} nodes, tolerance {tolerance:.0e}"
            )
            yield Row(f"{name}, to {target:.0e}", ours, "CADET", theirs, note=note)
    mean = float(np.exp(np.mean(np.log(ratios))))
    yield Row("geometric mean", 1.0, "CADET", mean, unit="relative", note=f"smallest ratio {min(ratios):.1f}")
