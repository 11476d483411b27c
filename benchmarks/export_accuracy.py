"""Models from synthetic plates and gradients, exported with default options into a gradient, and run in both CADETs.

CADET must give the outlet that the export reported, in at most three times the CPU time of its own steric mass action
on the same column, load and grid. That law always gets the rising gradient, in which it elutes.
"""

import functools
import resource
import tempfile
from pathlib import Path

import numpy as np

import gprjax
from benchmarks.estimation_gradient_accuracy import MOLAR_MASS, mass_action, one_protein
from benchmarks.harness import Row
from gprjax.io.cadet.tree import read_tree
from tests.support import gradients, proteins
from tests.support.cadet import error, run_tree
from tests.support.plates_in_gradients import plate_model, salt_gradient

LOADS = (1.0, 15.0)  # g per litre of bed: dilute, and overloaded
RATES = (None, 1.0)  # 1/s; None is rapid equilibrium
PH = 5.0


def run(path):
    """CADET's outlet, and the CPU time that it took."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    outlet, _ = run_tree(read_tree(path), timeout=120)
    return outlet, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


@functools.cache
def mass_action_time(load, rate, version, folder):
    exchanger = proteins.mass_action(np.random.default_rng(0))
    gprjax.cadet.write(path := Path(folder, "own.json"), salt_gradient(exchanger, load, kinetic=bool(rate)), version)
    return run(path)[1]


def exported(case, model, process, time_of_mass_action, folder, **options):
    template, ready = Path(folder, "template.json"), Path(folder, "ready.json")
    for version in (5, 6):
        gprjax.cadet.write(template, process, version)
        try:
            report = gprjax.cadet.export(model, ready, into=template, **options)
        except gprjax.ConvergenceError as refusal:
            yield Row(f"{case}, CADET {version}", np.nan, note=f"refused: {refusal}")
            return
        outlet, seconds = run(ready)
        note = (
            f"{report.law}, {report.outlet_error:.2%} from the model; "
            f"CADET is {error(outlet, report.solution.outlet):.1e} from the report"
        )
        yield Row(f"{case}, CADET {version}", seconds, "its mass action", time_of_mass_action(version), note=note)


def from_plate(name, folder):
    law = proteins.LAWS[name](np.random.default_rng(0))
    model = plate_model(law)
    for rate in RATES:
        for load in LOADS:
            case = f"plate, {name}, {load:g} g/L, {'kinetic' if rate else 'equilibrium'}"
            process, usual = (
                salt_gradient(law, load, kinetic=bool(rate)),
                functools.partial(mass_action_time, load, rate, folder=folder),
            )
            yield from exported(case, model, process, usual, folder, at={"pH": PH}, follow="salt", kkin=rate)


def from_gradients(name, folder):
    (*processes, unseen), outlets = one_protein(name)
    random = np.random.default_rng(0)
    runs = [gradients.recorded(process, outlet, random) for process, outlet in zip(processes, outlets, strict=False)]
    model = gprjax.estimate_isotherm(runs, nbound=[0, 1]).isotherm
    own = gprjax.refine(gradients.gradient(mass_action(), *gradients.UNSEEN, unit=MOLAR_MASS, beads=True))

    def usual(version):
        gprjax.cadet.write(path := Path(folder, "own.json"), own, version)
        return run(path)[1]

    template = unseen.with_binding(mass_action()).replace(solver=own.solver)
    yield from exported(f"gradients, {name}", model, template, usual, folder)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        for name in proteins.LAWS:
            yield from from_plate(name, folder)
            yield from from_gradients(name, folder)
