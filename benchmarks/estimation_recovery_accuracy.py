"""Isotherms recovered from CADET's curves plus 0.3% noise, over repeated draws of the noise."""

import numpy as np

import gprjax
from benchmarks.estimation_cases import cadet_curves, cases, noisy
from benchmarks.harness import Row

REPEATS = {"Langmuir": 60, "bi-Langmuir": 60, "competitive": 20}


def rows():
    for name, case in cases().items():
        curves, truth, errors, covered, widening = cadet_curves(case), case.truth(case.probed), [], [], []
        for seed in range(REPEATS[name]):
            isotherm = gprjax.estimate_isotherm(noisy(case, curves, seed)).isotherm
            error, std = np.abs(np.asarray(isotherm(case.probed)) - truth), np.asarray(isotherm.std(case.probed))
            errors.append(100 * error.max() / truth.max())
            covered.append(100 * np.mean((error < 1.96 * std)[truth > 0]))
            widening.append(np.max(isotherm.std(case.beyond)) / std.max())
        yield Row(
            f"{name}: largest error",
            max(errors),
            unit="%",
            note=f"worst of {len(errors)} draws; median {np.median(errors):.2g}",
        )
        yield Row(f"{name}: coverage of the 95% band", np.mean(covered), unit="%")
        yield Row(f"{name}: band at three times the feed", np.median(widening), unit="x", note="over the widest probed")
