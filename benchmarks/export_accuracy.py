"""Models from synthetic plates, exported with default options into a salt gradient, and run in both CADETs.

CADET must give the outlet that the export reported, in at most three times the CPU time of its own steric mass action
on the same column, load and grid. That law always gets the rising gradient, in which it elutes.
"""

import functools
import resource
import tempfile
from pathlib import Path

import numpy as np

import gprjax
from benchmarks.harness import Row
from gprjax.io.cadet.tree import read_tree
from tests.support import proteins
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


def exported(name, law, model, load, rate, folder):
    template, ready = Path(folder, "template.json"), Path(folder, "ready.json")
    for version in (5, 6):
        gprjax.cadet.write(template, salt_gradient(law, load, kinetic=bool(rate)), version)
        case = f"{name}, {load:g} g/L, {'kinetic' if rate else 'equilibrium'}, CADET {version}"
        try:
            report = gprjax.cadet.export(model, ready, into=template, at={"pH": PH}, follow="salt", kkin=rate)
        except gprjax.ConvergenceError as refusal:
            yield Row(case, np.nan, note=f"refused: {refusal}")
            return
        outlet, seconds = run(ready)
        note = (
            f"{report.law}, {report.outlet_error:.2%} from the model; "
            f"CADET is {error(outlet, report.solution.outlet):.1e} from the report"
        )
        yield Row(case, seconds, "its mass action", mass_action_time(load, rate, version, folder), note=note)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        for name, make_law in proteins.LAWS.items():
            law = make_law(np.random.default_rng(0))
            model = plate_model(law)
            for rate in RATES:
                for load in LOADS:
                    yield from exported(name, law, model, load, rate, folder)
