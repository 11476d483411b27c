"""Accuracy on measured chromatograms: two tracer pulses, and a staircase of two components."""

import json

import numpy as np

import gprjax
from benchmarks.harness import SHARED, Row
from gprjax.estimation import Experiment, Free, estimate
from tests.support.tracers import BED, tracer

FOLDER = SHARED / "chromatograms"


def fit_tracers(folder=FOLDER):
    bed = estimate(tracer(0, folder), BED)
    acetone = tracer(1, folder, porosity=bed["porosity"].value)
    return bed, estimate(acetone, [Free("particle_porosity", lower=0.5, upper=0.99), "dispersion", "film_diffusion"])


def staircase(folder=FOLDER):
    """The published Langmuir model against all rows, and the slices of the training and the test rows."""
    facts = json.loads((folder / "staircase.json").read_text())
    size, law, split = facts["column"], facts["langmuir"], facts["split"]
    isotherm = gprjax.Langmuir(law["q_max_mol_per_L"], law["K_L_per_mol"])
    column = gprjax.Column(
        length=size["length_dm"] / 10,
        area=size["cross_section_dm2"] / 100,
        porosity=size["porosity"],
        dispersion=facts["derived"]["axial_dispersion_dm2_per_min"] / 6000,
        binding=gprjax.Binding(isotherm, np.array(law["k_ldf_per_min"]) / 60),
        initial_c=facts["initial_state"]["c"],
        initial_q=facts["initial_state"]["q"],
    )
    steps = [(60 * (step["end_min"] - step["start_min"]), step["c"]) for step in facts["feed_steps"]]
    process = gprjax.Process(column, gprjax.Feed.steps(steps, size["flow_L_per_min"] / 60_000))
    table = np.loadtxt(folder / facts["data_file"], delimiter=";", skiprows=1)
    parts = [slice(first - 1, last) for first, last in (split["train_rows"], split["test_rows"])]
    return Experiment(process, 60 * table[:, 2], table[:, :2]), *parts


def squared_errors(outlet, experiment, *parts):
    return [float(np.mean((np.asarray(outlet) - np.asarray(experiment.measured))[part] ** 2)) for part in parts]


def rows():
    for name, result in zip(("non-penetrating tracer", "acetone"), fit_tracers(), strict=True):
        for path, own in result.parameters.items():
            note = f"95%: {own.lower:.4g} to {own.upper:.4g}" if own.determined else "undetermined"
            yield Row(f"{name}: {path}", own.value, unit="", note=note)
        yield Row(f"{name}: NRMSE", result.fits[0].nrmse, unit="")

    whole, train, test = staircase()
    langmuir = gprjax.simulate(gprjax.refine(whole.process, 1e-5), whole.times).outlet
    for part, error in zip(("train", "test"), squared_errors(langmuir, whole, train, test), strict=True):
        yield Row(f"staircase, published Langmuir: {part}", error, unit="(mol/L)²")
    starts = {"published start": whole.process, "start in equilibrium": whole.process.with_column(initial_q=None)}
    for name, process in starts.items():
        result = gprjax.estimate_isotherm(Experiment(process, whole.times[train], whole.measured[train]), "kkin")
        _, outlet, std = result.predict(times=whole.times)
        errors = squared_errors(outlet, whole, train, test)
        for part, error, published in zip(("train", "test"), errors, (0.0180, 0.123), strict=True):
            yield Row(f"staircase, {name}: {part}", error, "best published", published, "(mol/L)²")
        inside = np.abs(outlet - np.asarray(whole.measured)) < 1.96 * np.hypot(std, [fit.rms for fit in result.fits])
        yield Row(f"staircase, {name}: test rows in the 95% band", 100 * inside[test].mean(), unit="%")
