"""Protein binding from synthetic salt gradients, judged on an overloaded run that the fit has not seen."""

import os

import numpy as np

import gprjax
from benchmarks.harness import Row
from gprjax.column import Galerkin, Grid
from gprjax.inference.laplace import Z95
from tests.support import gradients, proteins
from tests.support.cadet import on_grid, run_cadet

REPEATS = int(os.environ.get("REPEATS", 10))  # draws of the noise
MOLAR_MASS = 50.0  # kg/mol. CADET's mass action conserves the salt that a protein displaces, so it needs moles.
SALTS = {"hydrophobic": (1400.0, 50.0)}
SHARES = (0.95, 0.05)
WITH_AGGREGATE = [*gradients.TRAINING, (15, 15)]
_ON_PEAK = 0.02  # of its height: where the band's coverage is counted
_TRUE_GRID = Grid(Galerkin(40))


def true_outlet(process):
    return np.asarray(gprjax.simulate(on_grid(process, _TRUE_GRID)).outlet)


def mass_action(partition=20.0, charge=6.0, shielding=110.0):
    """In mol/m³. `partition` is the dilute q / c at 200 mM."""
    references = {"reference_c": 200.0, "reference_q": 600.0}
    return gprjax.StericMassAction(partition, 1.0, charge, shielding, 600.0, **references, kinetic=False)


def cadet_mass_action(beads):
    """The five runs and the unseen one, in mol/m³, and their outlets from the real CADET."""
    runs = [*gradients.TRAINING, gradients.UNSEEN]
    processes = [gradients.gradient(mass_action(), *run, unit=MOLAR_MASS, beads=beads) for run in runs]
    return processes, [run_cadet(on_grid(process, _TRUE_GRID)) for process in processes]


def one_protein(name, beads=True):
    if name == "mass action":
        return cadet_mass_action(beads)
    binding = gradients.true_binding(proteins.LAWS[name](np.random.default_rng(0)))
    options = {"beads": beads} | ({"salts": SALTS[name]} if name in SALTS else {})
    processes = [gradients.gradient(binding, *run, **options) for run in [*gradients.TRAINING, gradients.UNSEEN]]
    return processes, list(map(true_outlet, processes))


def judged(result, unseen, outlet):
    """For each protein, the largest error over its peak, and the share of the peak that is in the 95% band (%)."""
    predicted = result.predict(feed=unseen.feed, times=unseen.times)
    error, true = np.abs(predicted.outlet - outlet)[:, 1:], outlet[:, 1:]
    inside = error < Z95 * predicted.std[:, 1:]
    return 100 * error.max(axis=0) / true.max(axis=0), 100 * np.mean(
        inside, axis=0, where=true > _ON_PEAK * true.max(axis=0)
    )


def summarised(names, scores):
    errors, covered = np.array(scores).transpose(1, 2, 0)
    for name, own, inside in zip(names, errors, covered, strict=True):
        yield Row(
            f"{name}: largest error", own.max(), unit="%", note=f"worst of {len(own)}; median {np.median(own):.2g}"
        )
        yield Row(f"{name}: coverage of the 95% band", inside.mean(), unit="%")


def five_gradients(name):
    (*processes, unseen), (*outlets, outlet) = one_protein(name)
    scores = []
    for random in map(np.random.default_rng, range(REPEATS)):
        runs = [gradients.recorded(process, own, random) for process, own in zip(processes, outlets, strict=True)]
        scores.append(judged(gprjax.estimate_isotherm(runs, nbound=[0, 1]), unseen, outlet))
    yield from summarised([name], scores)


def monomer_and_aggregate():
    binding = gradients.true_binding(proteins.with_aggregate(np.random.default_rng(0)))
    *processes, unseen = (
        gradients.gradient(binding, *run, shares=SHARES, beads=True) for run in [*WITH_AGGREGATE, gradients.UNSEEN]
    )
    close = [np.linspace(0, process.times[-1], 10 * len(process.times) - 9) for process in [*processes, unseen]]
    *outlets, outlet = (
        true_outlet(process.replace(times=times)) for process, times in zip([*processes, unseen], close, strict=True)
    )
    scores = []
    for random in map(np.random.default_rng, range(REPEATS)):
        runs = [
            gradients.recorded(process, own[::10], random).replace(fractions=gradients.collected(times, own, random))
            for process, times, own in zip(processes, close, outlets, strict=False)
        ]
        scores.append(judged(gprjax.estimate_isotherm(runs, nbound=[0, 1, 1]), unseen, outlet[::10]))
    yield from summarised(["monomer", "aggregate"], scores)


def rows():
    for name in proteins.LAWS:
        yield from five_gradients(name)
    yield from monomer_and_aggregate()
