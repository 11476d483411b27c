"""The column's errors: against converged CADET on random processes, against CADET's sensitivities, and in order.

It takes about a quarter of an hour. In each row the first figure is measured and the second is what it should be.
"""

import itertools
import subprocess

import numpy as np

import gprjax
from benchmarks.harness import Row
from gprjax.column import FiniteVolumes, Grid, LangmuirBinding, Shells, Solver, Tank
from tests.support import column_checks as checks
from tests.support.cadet import converged_cadet, error, on_grid
from tests.support.processes import BINDINGS, MODELS, random_process

ACCURACIES = (1e-3, 1e-4)


def random_cases():
    """Every model with every binding, kinetic and at rapid equilibrium. Every third has a mixer and tubing."""
    cases = itertools.product(MODELS, BINDINGS, (True, False))
    return [case for case in cases if case[1] != "none" or (case[2] and case[0] != "surface diffusion")]


def against_cadet(case, seed):
    process = random_process(*case, seed, extras=seed % 3 == 0)
    name = f"{case[0]}, {case[1]}, {'kinetic' if case[2] else 'equilibrium'}"
    try:
        reference = converged_cadet(process, 3e-5)
    except (RuntimeError, subprocess.TimeoutExpired) as failure:
        yield Row(name, np.nan, unit="", note=f"no reference from CADET: {type(failure).__name__}")
        return
    for accuracy in ACCURACIES:
        refined = gprjax.refine(process, accuracy)
        solution = gprjax.simulate(refined)
        note = f"mass balance {np.abs(solution.balance.error).max():.0e}; {refined.solver.summary()}"
        yield Row(name, error(solution.outlet, reference), "asked for", accuracy, unit="of the peak", note=note)


def rows():
    for name, (designed, *_) in checks.ORDERS.items():
        yield Row(f"order of {name}", checks.spatial_order(name), "designed", designed, unit="")
    for nodes, wrong in zip((2, 4, 6), checks.radau_errors(), strict=True):
        yield Row(f"error with {nodes} radial nodes", wrong, unit="of the peak")
    for kinetic in (True, False):
        tank = Tank(1e-6, solid_volume=1e-6, binding=LangmuirBinding(0.02, 0.02, 2.0, kinetic=kinetic))
        process = checks.smooth_process(0.0).replace(column=tank, solver=Solver(None))
        yield Row(f"order in time, {kinetic=}", checks.temporal_order(process), "designed", 4, unit="")

    process = random_process("general rate", "Langmuir", True, seed=0, extras=False)
    for name, wrong in checks.sensitivity_errors(on_grid(process, Grid(FiniteVolumes(6, 1), Shells(3)), 1e-9)).items():
        yield Row(f"derivative by {name}, against CADET's", wrong, "limit", 1e-5, unit="of the largest")
    for seed, case in enumerate(random_cases()):
        yield from against_cadet(case, seed)
