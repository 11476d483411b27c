"""Time to a given error of the outlet, against CADET on its best grid and tolerance.

The runs have GP bindings, mass action in a salt gradient, and a nearly rectangular isotherm.

gprjax runs on what `refine` chose, which leaves a margin. CADET runs on the fastest setting of a sweep that meets the
error itself, and its time is its own figure for the simulation, without start-up or files.
"""

import subprocess
from pathlib import Path

import numpy as np

import gprjax
from benchmarks.harness import Row, best, once
from gprjax.column import Galerkin, Grid, LangmuirBinding, Process, Radau
from gprjax.column.accuracy.refinement import converged
from gprjax.io.cadet.writing.process import process_tree
from tests.support.cadet import error, on_grid, run_tree
from tests.support.processes import capture_step, load_wash_elute, speed_cases

TARGETS = (1e-3, 1e-4)
PATIENCE = 15  # seconds for one run of CADET
# The nearly rectangular front's converged outlet, which takes too long to find each time. It serves for 1e-3 only.
FRONT = Path(__file__).parents[1] / "tests/column/tables/near_rectangular_outlet.csv"
# For each run and target, the winner of `column_peer_accuracy`: elements, degree, radial nodes and tolerance.
BEST_CADET = (
    ((2, 5, 9, 1e-2), (6, 3, 16, 1e-3)),
    ((2, 5, 3, 1e-3), (6, 3, 4, 1e-4)),
    ((8, 4, 3, 3e-4), (24, 3, 3, 1e-5)),
    ((8, 5, 3, 3e-4), (12, 5, 3, 1e-4)),
    ((3, 4, 4, 3e-3), (4, 5, 5, 1e-4)),
    ((4, 4, 3, 1e-4), (6, 4, 3, 1e-5)),
    # These are the fastest of a few settings each. On the front, CADET has finished with none that was tried.
    ((2, 4, 5, 1e-3), (3, 5, 8, 1e-5)),
    ((2, 3, 5, 1e-3), (3, 5, 6, 1e-4)),
    ((2, 3, 5, 1e-3), (3, 4, 7, 1e-4)),
    ((8, 4, 16, 1e-4),),
)


def cases():
    for name, column, feed in speed_cases():
        yield name, Process(column, feed)
    yield "mass-action gradient, 2 proteins, kinetic", load_wash_elute(2, kinetic=True)
    yield "mass-action gradient, 3 proteins (createLWE)", load_wash_elute(3)
    yield "mass-action gradient, 4 proteins", load_wash_elute(4)
    front = capture_step(gprjax.Binding(gprjax.Langmuir(100.1, 1997.0), kkin=1.0))
    yield "general rate, nearly rectangular, load and wash", front.replace(times=np.loadtxt(FRONT, delimiter=",")[:, 0])


def is_the_front(process):
    return isinstance(process.isotherm, gprjax.Langmuir)


def cadet_tree(process):
    """CADET's input. The front gets CADET's own formula for its binding, where gprjax would write an approximation."""
    if not is_the_front(process):
        return process_tree(process)
    tree, isotherm = process_tree(process.with_binding(LangmuirBinding(1.0, 1.0, 1.0))), process.isotherm
    values = {"QMAX": isotherm.capacity, "KEQ": isotherm.affinity, "KKIN": process.binding.kkin}
    keys = {f"MCLLDF_{name}": np.ravel(value) for name, value in values.items()} | {"IS_KINETIC": 1}
    particle = tree["model"]["unit_001"]["particle_type_000"]
    particle.update(ADSORPTION_MODEL="MULTI_COMPONENT_LANGMUIR_LDF", adsorption=keys)
    return tree


def cadet_run(process, peak, elements, degree, nodes, tolerance, modified_newton=1):
    """CADET's outlet and time for one setting. A run that fails gives NaN, and takes for ever."""
    tree = cadet_tree(on_grid(process, Grid(Galerkin(elements, degree), Radau(nodes))))
    tree["return"] = {**tree["return"], "unit_002": {}}
    settings = {"RELTOL": tolerance, "ABSTOL": tolerance * float(peak) / 10, "USE_MODIFIED_NEWTON": modified_newton}
    tree["solver"]["time_integrator"] |= {**settings, "INIT_STEP_SIZE": 1e-4}
    shape = len(process.times), process.feed.components
    try:
        outlet, seconds = run_tree(tree, timeout=PATIENCE)
    except (RuntimeError, subprocess.TimeoutExpired):
        return np.full(shape, np.nan), np.inf
    return outlet.reshape(shape), seconds


def cadet_trial(process, reference, *setting):
    """CADET's error and time for one setting."""
    outlet, seconds = cadet_run(process, np.abs(reference[:, process.binds]).max(), *setting)  # not a salt's peak
    return np.nan_to_num(error(outlet, reference), nan=np.inf), seconds


def reference_outlet(process):
    """A far more accurate run. That CADET reaches each target against it shows that both converge to the same curve."""
    if is_the_front(process):
        return np.loadtxt(FRONT, delimiter=",")[:, 1:]
    return np.asarray(converged(process, process.times, 1e-5)[1].outlet)


def rows():
    ratios = []
    for (name, process), settings in zip(cases(), BEST_CADET, strict=True):
        reference = reference_outlet(process)
        for target, setting in zip(TARGETS, settings, strict=False):
            search, refined = once(lambda process=process, target=target: gprjax.refine(process, target))
            first, solution = once(lambda refined=refined: gprjax.simulate(refined))
            ours = best(lambda refined=refined: gprjax.simulate(refined))
            trials = [cadet_trial(process, reference, *setting, newton) for newton in (0, 1)]
            if any(wrong <= target for wrong, _ in trials):
                trials += [cadet_trial(process, reference, *setting, newton) for newton in (0, 1) * 2]
            theirs = min((seconds for wrong, seconds in trials if wrong <= target), default=None)
            note = f"error {error(solution.outlet, reference):.1e}; first call {first:.1f} s; refine {search:.1f} s"
            if theirs is None:
                note += f"; CADET did not reach the error within {PATIENCE} s"
            else:
                ratios.append(theirs / ours)
            yield Row(f"{name}, to {target:.0e}", ours, "CADET", theirs, note=note)
    mean = float(np.exp(np.mean(np.log(ratios))))
    yield Row("geometric mean of the ratios", mean, unit="", note=f"the smallest is {min(ratios):.1f}")
