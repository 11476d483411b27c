"""How often the 95% bands of plain kernels hold the truth, on short synthetic tables."""

import numpy as np
from scipy.stats import gmean

import gprjax
from benchmarks.harness import Row
from tests.support.families import FAMILIES, draw_case, error

SEEDS = range(100, 106)
POINTS = (6, 8, 12)
KERNELS = ("mlp", "mlp+linear", "rbf", "rbf+linear")
CURVES = {name: family for name, family in FAMILIES.items() if family.components == 1 and not family.salt}


def covered_and_error(case, kernel, maximum_evidence):
    isotherm = gprjax.fit_isotherm(case.c, case.q, kernel, maximum_evidence=maximum_evidence)
    predicted, std = np.asarray(isotherm(case.test_c)), np.asarray(isotherm.std(case.test_c))
    return np.mean(np.abs(predicted - case.test_q) <= 1.96 * std), error(predicted, case.test_q)


def over_families(kernel, points, maximum_evidence=False, seeds=SEEDS):
    """Each family's mean coverage, and the geometric mean of all errors."""
    cases = [[draw_case(family, seed, points) for seed in seeds] for family in CURVES.values()]
    found = np.array([[covered_and_error(case, kernel, maximum_evidence) for case in own] for own in cases])
    return found[..., 0].mean(axis=1), gmean(found[..., 1], axis=None)


def rows():
    for kernel in KERNELS:
        for points in POINTS:
            (covered, ours), (plainly, theirs) = (over_families(kernel, points, flag) for flag in (False, True))
            worst = f"{covered.min():.0%} for {list(CURVES)[covered.argmin()]}"
            note = f"band covers {covered.mean():.0%}, at least {worst}; with maximum evidence {plainly.mean():.0%}"
            yield Row(f"{kernel}, {points} points: error", ours, "maximum evidence", theirs, "%", note)
