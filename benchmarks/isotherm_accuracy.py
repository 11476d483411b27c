"""Errors of the default isotherm beside GPy's, on synthetic families and on measured isotherms."""

import numpy as np
from scipy.stats import gmean

import gprjax
from benchmarks import gpy_peer
from benchmarks.families import FAMILIES, draw_case, error, fit_true_formula
from benchmarks.harness import SHARED, Row

SEEDS = range(100, 109)
NOISES = (None, (1e-8, 1e-2))
LEVELS = {
    "albumin": {0.0: "hsa_nacl_0M", 0.1: "hsa_nacl_0p1M", 0.5: "hsa_nacl_0p5M", 1.0: "hsa_nacl_1M"},
    "butane": {kelvin + 0.15: f"butane_bax1500_{kelvin}K" for kelvin in (298, 323, 348)},
}


def synthetic():
    totals = []
    for name, family in FAMILIES.items():
        errors, covered = [], []
        for seed in SEEDS:
            case = draw_case(family, seed)
            isotherm = gprjax.fit_isotherm(case.c, case.q, nbound=case.nbound)
            predicted = isotherm(case.test_c)
            peer = min(error(gpy_peer.loadings(case.c, case.q, case.test_c, noise), case.test_q) for noise in NOISES)
            errors.append((error(predicted, case.test_q), peer, error(fit_true_formula(family, case), case.test_q)))
            covered.append(np.mean(np.abs(predicted - case.test_q) <= 1.96 * isotherm.std(case.test_c)))
        totals.append((*gmean(errors), np.mean(covered)))
        yield synthetic_row(name, *totals[-1])
    yield synthetic_row("geometric mean", *gmean(totals)[:3], np.mean(totals, axis=0)[3])


def synthetic_row(name, ours, peer, formula, covered):
    return Row(f"synthetic: {name}", ours, "GPy", peer, "%", f"true formula {formula:.2f}%; band covers {covered:.1%}")


def measured_tables():
    """Each public isotherm with its own pure-component or mixture inputs."""
    for path in sorted((SHARED / "isotherms").iterdir()):
        if "mixture" not in path.name:
            batch = gprjax.read_batch(path)
            order = np.argsort(batch.c.sum(axis=1), kind="stable")
            yield path.stem, batch.c[order], batch.q[order]


def cross_validated(c, q, predict):
    """Interior rows are left out in turn, every fifth at a time."""
    interior = np.arange(1, len(c) - 1)
    predicted = np.array(q)
    for fold in filter(len, (interior[start::5] for start in range(5))):
        predicted[fold] = predict(np.delete(c, fold, 0), np.delete(q, fold, 0), c[fold])
    return 100 * np.sqrt(np.mean(((predicted - q)[interior] / q.max(axis=0)) ** 2))


def straight_lines(c, q, at):
    """Linear interpolation along each state's own concentration."""
    order = np.argsort(c, axis=0)
    return np.stack([np.interp(at[:, j], c[order[:, j], j], q[order[:, j], j]) for j in range(q.shape[1])], axis=1)


def measured():
    totals = []
    for name, c, q in measured_tables():
        ours = cross_validated(c, q, lambda c, q, at: gprjax.fit_isotherm(c, q)(at))
        peer = min(cross_validated(c, q, lambda *table, noise=noise: gpy_peer.loadings(*table, noise)) for noise in NOISES)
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
            note = f"of that level's largest; {np.mean(misses <= 1.96 * isotherm.std(c[out])[:, 0]):.0%} inside the band"
            yield Row(f"{name}: level {level:g} left out", error(isotherm(c[out])[:, 0], q[out]), unit="%", note=note)


def rows():
    yield from synthetic()
    if SHARED.is_dir():
        yield from measured()
        yield from levels_left_out()
