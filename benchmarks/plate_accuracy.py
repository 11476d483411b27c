"""The default isotherm on synthetic plates over salt and pH, on tables with gross errors, and on a real mixture."""

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import least_squares
from scipy.stats import gmean

import gprjax
from benchmarks.harness import SHARED, Row
from tests.support import proteins
from tests.support.families import FAMILIES, draw_case, error
from tests.support.proteins import PHASE_RATIO

SEEDS = range(2000, 2024)  # the priors were developed on others
MIXTURE_PRESSURE = 65.0  # bar


def log_error(predicted, truth):
    """The root-mean-square error of log(q / c), in %, where the protein elutes."""
    return 100 * np.sqrt(np.nanmean(np.log(predicted / truth) ** 2))


def fit_mass_action(law, plate, values):
    """The law that a fit finds which knows the formula and the noise, and starts at the true values."""

    def law_of(values):
        def log_partition(q, salt, ph, c):
            return proteins.mass_action_formula(q, salt, ph, values[:, None])

        return proteins.Law(log_partition, law.salts, values[4])

    def supernatant(law):
        return plate.initial - PHASE_RATIO * proteins.equilibrium(law, plate.initial, *plate.conditions.T, PHASE_RATIO)

    noise = np.hypot(proteins.RELATIVE_NOISE * supernatant(law), proteins.ABSOLUTE_NOISE)
    found = least_squares(
        lambda x: ((supernatant(law_of(x)) - plate.c) / noise).ravel(), values, diff_step=1e-5, x_scale=np.abs(values)
    )
    return law_of(found.x)


def plates():
    totals = []
    for name, make_law in proteins.LAWS.items():
        errors, covered, known = [], [], []
        for seed in SEEDS:
            random = np.random.default_rng(seed)
            law = make_law(random)
            plate, (c, conditions, q) = proteins.draw_plate(law, random), proteins.eluting_points(law, random)
            isotherm = gprjax.fit_isotherm(plate.c, plate.q, conditions=plate.conditions, phase_ratio=PHASE_RATIO)
            predicted, std = np.asarray(isotherm(c, conditions)), np.asarray(isotherm.std(c, conditions))
            errors.append(log_error(predicted, q))
            covered.append(np.mean((np.abs(predicted - q) <= 1.96 * std)[~np.isnan(q)]))
            if make_law is proteins.mass_action:
                fitted = fit_mass_action(law, plate, proteins.mass_action_values(np.random.default_rng(seed))[:, 0])
                known.append(log_error(proteins.equilibrium(fitted, c, *conditions.T), q))
        totals.append((gmean(errors), np.mean(covered)))
        peer = ("the true formula", gmean(known)) if known else ("", None)
        yield Row(f"plates: {name}", totals[-1][0], *peer, "%", f"band covers {totals[-1][1]:.1%}")
    yield Row("plates: geometric mean", gmean(totals)[0], unit="%", note=f"band covers {np.mean(totals, 0)[1]:.1%}")


def outliers():
    """Each of the twelve rows in turn, in each family of one component, against the fit without that row."""
    families = [family for family in FAMILIES.values() if family.components == 1 and not family.salt]
    cases = [(draw_case(family, SEEDS[0] + i + row), row) for i, family in enumerate(families) for row in range(12)]

    def error_with(case, row, factor):
        q = case.q.copy()
        q[row] *= factor
        return error(gprjax.fit_isotherm(case.c, q)(case.test_c), case.test_q)

    without = np.array([error_with(case, row, np.nan) for case, row in cases])
    for factor in (1.4, 0.6, 10, 0.1):
        errors = np.array([error_with(case, row, factor) for case, row in cases])
        note = f"{np.mean(errors < 1.5 * without):.0%} of {len(cases)} tables are within 1.5 times"
        yield Row(f"one row times {factor:g}", gmean(errors), "without that row", gmean(without), "%", note)


def mixture():
    folder = SHARED / "isotherms"
    pure = [gprjax.read_batch(folder / f"irmof1_{gas}_298K.csv") for gas in ("methane", "ethane")]
    isotherm = gprjax.fit_isotherm(block_diag(*(each.c for each in pure)), block_diag(*(each.q for each in pure)))
    ethane, *loadings = np.loadtxt(folder / "irmof1_mixture_65bar_298K.csv", delimiter=",", skiprows=1).T
    misses = np.asarray(isotherm(MIXTURE_PRESSURE * np.column_stack([1 - ethane, ethane]))).T - np.array(loadings)
    for gas, miss in zip(("methane", "ethane"), misses, strict=True):
        yield Row(f"IRMOF-1 mixture from the pure tables: {gas}", np.sqrt(np.mean(miss**2)), unit="mmol/g")


def rows():
    yield from plates()
    yield from outliers()
    if SHARED.is_dir():
        yield from mixture()
