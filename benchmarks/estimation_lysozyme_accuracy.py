"""Measured gradients of lysozyme on a cation exchanger, each predicted from the others.

Tracers first give the tubing, the mixer, the porosities and the dispersion. The protein's film coefficient and the
detector's gain are fitted together with its binding, both for the GP and for steric mass action. The runs are too
dilute to show the shielding.
"""

import json

import numpy as np

import gprjax
from benchmarks.harness import SHARED, Row
from gprjax import Experiment

FOLDER = SHARED / "chromatograms" / "lysozyme"
ROWS = 500  # that are kept of each run, evenly spaced
FILM = "film_diffusion[1]"
SMALL_FILM = 1e-4  # m/s, for acetone and the salt: so fast that the dispersion holds all their spreading


def measured(name):
    table = np.loadtxt(FOLDER / f"{name}.dat")
    return table[:: max(len(table) // ROWS, 1)].T


def system(facts):
    """The units before the column, and the column's arguments."""
    flow, size, tracers = facts["flow_m3_per_s"], facts["column"], facts["tracers"]

    def fitted(name, tracer, unit, upstream, free):
        times, signal = measured(name)
        feed = gprjax.Feed.pulse(tracers[f"{tracer}_mol_per_m3"], tracers["pulse_s"], times[-1], flow)
        run = Experiment(gprjax.Process(unit, feed, upstream=upstream), times, signal)
        return gprjax.estimate(run, [*free, "gain"]).processes[0]

    tubing = gprjax.Tubing(length=1.0, diameter=facts["tubing_diameter_m"], dispersion=1e-3)
    upstream = fitted(
        "bypassAcetone1", "acetone", tubing, [gprjax.Tank(3e-8)], ["length", "dispersion", "volume"]
    ).units
    bed = {"length": size["length_m"], "diameter": size["diameter_m"]}
    empty = gprjax.Column(**bed, porosity=0.35, dispersion=3e-7)
    packed = fitted("columnDextran1", "dextran", empty, upstream, ["column.porosity", "column.dispersion"]).column
    # Dextran tails, which says little of the bed. So it gives the porosity alone, and acetone gives the dispersion.
    bed |= {"porosity": packed.porosity, "particle_radius": size["particle_radius_m"]}
    porous = gprjax.Column(**bed, dispersion=1e-7, particle_porosity=0.7, film_diffusion=SMALL_FILM)
    porous = fitted("columnAcetone1", "acetone", porous, upstream, ["particle_porosity", "column.dispersion"]).column
    transport = {"particle_porosity": porous.particle_porosity, "dispersion": porous.dispersion}
    return upstream, bed | transport | {"film_diffusion": [SMALL_FILM, 2e-6]}


def gradient_runs(facts, upstream, bed):
    """The gradients by name, with steric mass action at a first guess."""
    own = facts["lysozyme"]
    low, high = ([salt, 0] for salt in own["salt_mol_per_m3"])
    column = gprjax.Column(**bed)
    capacity = facts["column"]["ionic_capacity_mol"] / (column.solid_share * column.area * column.length)
    law = gprjax.StericMassAction(10.0, 1.0, 5.0, 30.0, capacity, 350.0, capacity, kinetic=False)
    column = gprjax.Column(**bed, binding=law, initial_c=low)
    runs = {}
    for name, end in own["gradient_ends_s"].items():
        times, signal = measured(f"columnLysozyme{name}")
        steps = [
            (own["load_ends_s"], [low[0], own["feed_mol_per_m3"]]),
            (own["wash_ends_s"] - own["load_ends_s"], low),
            (end - own["wash_ends_s"], low, high),
            (max(times[-1] - end, 1.0), high),
        ]
        feed = gprjax.Feed.steps(steps, facts["flow_m3_per_s"])
        process = gprjax.Process(column, feed, upstream=upstream, components=["salt", "lysozyme"])
        runs[name] = Experiment(process, times, signal, detector="lysozyme", name=name)
    return runs


def error(result, run):
    """RMS, over the measured peak (%)."""
    outlet = result.predict(feed=run.process.feed, times=run.times).outlet[:, 1] * result["gain"].value
    signal = np.asarray(run.measured)[:, 0]
    return 100 * np.sqrt(np.mean((outlet - signal) ** 2)) / signal.max()


def rows():
    facts = json.loads((FOLDER / "conditions.json").read_text())
    runs = gradient_runs(facts, *system(facts))
    for name, unseen in runs.items():
        others = [run for run in runs.values() if run is not unseen]
        ours = gprjax.estimate_isotherm(others, [FILM, "gain"])
        formula = gprjax.estimate(others, ["ka", "charge", FILM, "gain"], throw=False)
        note = f"error bars widened {ours.widening:.2g} times; mass action {formula.status}"
        yield Row(f"without {name}: RMS error", error(ours, unseen), "mass action", error(formula, unseen), "%", note)
