"""Errors of the default isotherm beside GPy's, on synthetic families and on measured isotherms."""

from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import gmean

import gprjax
from benchmarks import gpy_peer
from benchmarks.harness import SHARED, Row
from tests.support.families import FAMILIES, draw_case, error, fit_true_formula

SEEDS = range(100, 109)
LEVELS = {
    "albumin": {0.0: "hsa_nacl_0M", 0.1: "hsa_nacl_0p1M", 0.5: "hsa_nacl_0p5M", 1.0: "hsa_nacl_1M"},
    "butane": {kelvin + 0.15: f"butane_bax1500_{kelvin}K" for kelvin in (298, 323, 348)},
}


def in_parallel(function, tasks):
    """GPy's many small fits, one process per core."""
    return Parallel(n_jobs=-1)(delayed(function)(*task) for task in tasks)


def gpy_errors(case):
    """GPy's least error on the table as it is, and on the table with the origin added."""
    return [
        min(error(way, case.test_q) for way in gpy_peer.loadings(case.c, case.q, case.test_c, origin))
        for origin in (False, True)
    ]


def synthetic():
    totals = []
    for name, family in FAMILIES.items():
        cases, errors, covered = [draw_case(family, seed) for seed in SEEDS], [], []
        for case, peer in zip(cases, in_parallel(gpy_errors, zip(cases)), strict=True):
            isotherm = gprjax.fit_isotherm(case.c, case.q, nbound=case.nbound)
            predicted = np.asarray(isotherm(case.test_c))
            errors.append((error(predicted, case.test_q), *peer, error(fit_true_formula(family, case), case.test_q)))
            covered.append(np.mean(np.abs(predicted - case.test_q) <= 1.96 * np.asarray(isotherm.std(case.test_c))))
        totals.append((*gmean(errors), np.mean(covered)))
        yield synthetic_row(name, *totals[-1])
    yield synthetic_row("geometric mean", *gmean(totals)[:4], np.mean(totals, axis=0)[4])


def synthetic_row(name, ours, peer, helped, formula, covered):
    note = f"GPy with the origin added {helped:.3f}%; true formula {formula:.3f}%; band covers {covered:.1%}"
    return Row(f"synthetic: {name}", ours, "GPy", peer, "%", note)


def measured_tables():
    """Each public isotherm with its own pure-component or mixture inputs."""
    for path in sorted((SHARED / "isotherms").iterdir()):
        if "mixture" not in path.name:
            batch = gprjax.read_batch(path)
            order = np.argsort(batch.c.sum(axis=1), kind="stable")
            yield path.stem, batch.c[order], batch.q[order]


def cross_validated(c, q, predict):
    """The least error of the ways in which `predict` answers, leaving out every fifth interior row in turn."""
    folds = [fold for start in range(1, 6) if len(fold := np.arange(start, len(c) - 1, 5))]
    misses = [
        np.reshape(predict(np.delete(c, f, 0), np.delete(q, f, 0), c[f]), (-1, *q[f].shape)) - q[f] for f in folds
    ]
    return 100 * np.sqrt(np.mean((np.concatenate(misses, axis=1) / q.max(axis=0)) ** 2, axis=(1, 2))).min()


def gpy_cross_validated(name, c, q):
    return min(cross_validated(c, q, partial(gpy_peer.loadings, origin=origin)) for origin in (False, True))


def straight_lines(c, q, at):
    """Linear interpolation along each state's own concentration."""
    order = np.argsort(c, axis=0)
    return np.stack([np.interp(at[:, j], c[order[:, j], j], q[order[:, j], j]) for j in range(q.shape[1])], axis=1)


def measured():
    totals, tables = [], list(measured_tables())
    for (name, c, q), peer in zip(tables, in_parallel(gpy_cross_validated, tables), strict=True):
        ours = cross_validated(c, q, lambda c, q, at: gprjax.fit_isotherm(c, q)(at))
        totals.append((ours, peer, cross_validated(c, q, straight_lines)))
        yield Row(f"measured: {name}", ours, "GPy", peer, "%", f"straight lines {totals[-1][2]:.2f}%")
    ours, peer, lines = gmean(totals)
    yield Row("measured: geometric mean", ours, "GPy", peer, "%", f"straight lines {lines:.2f}%")


def levels_left_out():
    for name, files in LEVELS.items():
        batches = {level: gprjax.read_batch(SHARED / "isotherms" / f"{stem}.json") for level, stem in files.items()}
        c, q, levels = np.vstack([np.hstack([b.c, b.q, 0 * b.c + level]) for level, b in batches.items()]).T
        together = gprjax.fit_isotherm(c, q, conditions=levels)
        yield Row(f"{name}: all levels in one model, residual", error(together(c, levels)[:, 0], q), unit="%")
        for level in list(files)[1:-1]:
            out = levels == level
            isotherm = gprjax.fit_isotherm(c[~out], q[~out], conditions=levels[~out]).at(level)
            misses = np.abs(isotherm(c[out])[:, 0] - q[out])
            note = (
                f"of that level's largest; {np.mean(misses <= 1.96 * isotherm.std(c[out])[:, 0]):.0%} inside the band"
            )
            yield Row(f"{name}: level {level:g} left out", error(isotherm(c[out])[:, 0], q[out]), unit="%", note=note)


def rows():
    yield from synthetic()
    if SHARED.is_dir():
        yield from measured()
        yield from levels_left_out()
