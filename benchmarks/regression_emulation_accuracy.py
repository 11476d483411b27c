"""The default surrogate on small tables, beside scikit-learn and GPy: error, density and coverage; far extrapolation;
and gross errors. All tables are synthetic, except the real sets.

Errors are geometric means over the seeds. They are of the function, or of new measurements for the real sets.
"""

from itertools import product

import numpy as np
from scipy import stats

import gprjax
from benchmarks.harness import SHARED, Row
from benchmarks.regression_emulators import EMULATORS
from benchmarks.regression_functions import FUNCTIONS, measured, synthetic
from gprjax.regression.regressor import PredictionBand

SEEDS = range(20)
ROWS_PER_INPUT = (5, 10)
LEAST_LOG_DENSITY = -50  # for any one point, so that a single wild miss does not decide a mean

FAR = np.array([166, 830])  # ranges beyond the data
POWER_LAWS = {f"x^{power}": lambda x, power=power: x**power for power in (-0.69, 0.93, 1.97)}
SATURATING_LAWS = {"x / (3 + x)": lambda x: x / (3 + x), "1 - exp(-x / 5)": lambda x: -np.expm1(-x / 5)}


def rows():
    for noisy in (False, True):
        cases = {
            name: [synthetic(name, size, noisy, seed) for size in ROWS_PER_INPUT for seed in SEEDS]
            for name in FUNCTIONS
        }
        yield from comparison("with noise" if noisy else "without noise", cases)
    yield from far_extrapolation()
    yield from gross_errors()
    yield from plane_in_noise()
    if SHARED.is_dir():
        yield from comparison("real sets", dict(real_cases()))
        yield from mauna_loa()


def real_cases():
    from sklearn.datasets import load_diabetes

    files = {name: SHARED / "regression" / f"{name}.csv" for name in ("yacht", "concrete", "energy", "power")}
    tables = {name: np.loadtxt(file, delimiter=",", skiprows=1) for name, file in files.items()}
    tables["diabetes"] = np.column_stack(load_diabetes(return_X_y=True))
    for name, table in tables.items():
        yield name, [measured(table, size * (table.shape[1] - 1), seed) for size in ROWS_PER_INPUT for seed in SEEDS]


def inside(band, truth):
    return np.mean((np.asarray(band.lower) <= truth) & (truth <= np.asarray(band.upper)))


def log_error(predicted, truth):
    return np.log(np.mean((np.asarray(predicted) - truth) ** 2)) / 2


def scores(case):
    """The log error and the log density by library, gprjax first, and gprjax's coverage between and at the data."""
    is_real = np.isnan(case.f).all()
    truth = case.new_y if is_real else case.new_f
    model = gprjax.fit(case.X, case.y)
    edges = np.array(model.band(np.concatenate([case.new_X, case.X]), noise=bool(is_real)))
    between, at_data = (PredictionBand(*part) for part in np.split(edges, [len(truth)], axis=1))
    errors, densities = [log_error(between.median, truth)], [model.validate(case.new_X, case.new_y).log_densities]
    for emulator in EMULATORS.values():
        mean, variance = emulator(case.X, case.y, case.new_X)
        errors.append(log_error(mean, truth))
        densities.append(stats.norm.logpdf(case.new_y, mean, np.sqrt(variance)))
    density = np.maximum(densities, LEAST_LOG_DENSITY).mean(axis=1)
    return *errors, *density, inside(between, truth), np.nan if is_real else inside(at_data, case.f)


def comparison(group, cases):
    table = np.array([[scores(case) for case in each] for each in cases.values()])
    table = table.reshape(len(cases), len(ROWS_PER_INPUT), len(SEEDS), -1).mean(axis=2)
    errors, densities, coverage = np.split(table, [3, 6], axis=-1)
    for name, (ours, *theirs) in zip(cases, np.exp(errors.mean(axis=1)), strict=True):
        yield Row(f"{name}, {group}: RMSE", ours, list(EMULATORS)[np.argmin(theirs)], min(theirs), "")
    ours, *theirs = np.exp(errors.mean(axis=(0, 1)))
    yield Row(f"all, {group}: RMSE", ours, list(EMULATORS)[np.argmin(theirs)], min(theirs), "")
    ours, *theirs = -densities.mean(axis=(0, 1))
    yield Row(f"all, {group}: -log density", ours, list(EMULATORS)[np.argmin(theirs)], min(theirs), "nats")
    for size, (between, at_data) in zip(ROWS_PER_INPUT, 100 * coverage.mean(axis=0), strict=True):
        note = "88 to 99 wanted" + ("" if np.isnan(at_data) else f"; at the data {at_data:.1f}%")
        yield Row(f"{group}, {size} rows an input: inside 95% bands", between, unit="%", note=note)


def far_extrapolation(count=30, noise=0.03):
    """Inputs from 1 to 10, with noise in proportion to the function, or constant and in proportion to its spread."""
    for (name, law), relative in product((POWER_LAWS | SATURATING_LAWS).items(), (True, False)):
        covered, widths = [], []
        for seed in SEEDS:
            random = np.random.default_rng([seed, *name.encode()])
            x, errors = random.uniform(1, 10, count), random.normal(0, noise, count)
            y = law(x) * np.exp(errors) if relative else law(x) + law(x).std() * errors
            far = x.max() + FAR * np.ptp(x)
            band = gprjax.fit(x, y).band(far)
            covered.append(inside(band, law(far)))
            if relative and name in POWER_LAWS:
                lower, upper = np.asarray(band.lower), np.asarray(band.upper)
                width = np.log(upper / lower) if lower.min() > 0 else np.inf
                widths.append(np.max(width / log_linear_width(np.log(x), np.log(y), np.log(far))))
        note = "85 wanted" + (f"; median width {np.median(widths):.1f} times a log-linear fit's" if widths else "")
        case = f"{name}, {'relative' if relative else 'constant'} noise: inside 95% bands far away"
        yield Row(case, 100 * np.mean(covered), unit="%", note=note)


def log_linear_width(u, v, far):
    """The width of the 95% confidence band of a straight line."""
    slope_error = stats.linregress(u, v).stderr
    return 2 * stats.t.ppf(0.975, len(u) - 2) * slope_error * np.sqrt(u.var() + (far - u.mean()) ** 2)


def gross_errors(size=5.0):
    """One row is off by so many standard deviations of the function, at 10 rows an input."""
    for name, noisy in product(("Branin", "Dette-Pepelyshev", "Park", "OTL circuit"), (False, True)):
        ratios, named = [], []
        for seed in SEEDS:
            case = synthetic(name, 10, noisy, seed)
            row = seed % len(case.y)
            spoilt = case.y + (-1) ** seed * size * case.new_f.std() * (np.arange(len(case.y)) == row)
            models = gprjax.fit(case.X, spoilt), gprjax.fit(case.X, case.y)
            ratios.append(np.subtract(*(log_error(model(case.new_X), case.new_f) for model in models)))
            named.append((row, 0) in models[0].outliers)
        case = f"{name}, {'with' if noisy else 'without'} noise: RMSE with a gross error over that without"
        yield Row(case, np.exp(np.mean(ratios)), unit="", note=f"1.5 wanted; named in {np.mean(named):.0%}")


def plane_in_noise(count=30):
    """A plane with noise as large as its own spread."""
    for inputs in (6, 10):
        noises, covered = [], []
        for seed in SEEDS:
            random = np.random.default_rng([seed, inputs])
            X = random.uniform(-1, 1, (count, inputs))
            f = X @ random.normal(size=inputs)
            model = gprjax.fit(X, random.normal(f, f.std()))
            noises.append(np.sqrt(np.mean(np.asarray(model.noise_variance))) / f.std())
            covered.append(inside(model.band(X), f))
        note = f"inside 95% bands at the data: {np.mean(covered):.1%}"
        yield Row(f"a plane in {inputs} inputs: fitted noise over the true", np.median(noises), unit="", note=note)


def mauna_loa():
    time, co2 = np.loadtxt(SHARED / "regression" / "co2_monthly.csv", delimiter=",", skiprows=1).T
    seen = len(time) * 3 // 4
    held = gprjax.fit(time[:seen], co2[:seen]).validate(time[seen:], co2[seen:])
    yield Row("Mauna Loa, the last quarter forecast: inside 95% bands", 100 * held.coverage(), unit="%")
