"""Accuracy and coverage of the default surrogate: public sets, functions drawn from GPs, and tokamak confinement.

Errors and negated log likelihoods are lower-is-better. Coverage rows have no peer: their note gives the range wanted.
"""

import numpy as np
import pandas as pd

import gprjax
from benchmarks.harness import SHARED, Row

# Sparse GP with 100 inducing points in hughsalimbeni/bayesian_benchmarks: RMSE and log likelihood, with their spreads.
PUBLISHED = {
    "yacht": (0.655, 0.217, -0.774, 0.141),
    "concrete": (5.965, 0.393, -3.168, 0.054),
    "energy": (0.650, 0.049, -1.084, 0.042),
    "power": (3.967, 0.145, -2.799, 0.036),
}
IPB98 = {"IP": 0.93, "BT": 0.15, "NEL": 0.41, "PLTH": -0.69, "RGEO": 1.97, "KAREA": 0.78, "EPS": 0.58, "MEFF": 0.19}
ITER = [15, 5.3, 10.3, 87, 6.2, 1.7, 0.32, 2.5]


def rows():
    yield from drawn_functions()
    if not SHARED.is_dir():
        yield Row("public sets", np.nan, note="the public data is absent")
        return
    yield from public_sets()
    yield from confinement()


def public_sets():
    for name, (rmse, rmse_spread, likelihood, likelihood_spread) in PUBLISHED.items():
        table, scores = pd.read_csv(SHARED / "regression" / f"{name}.csv").to_numpy(), []
        for seed in range(10):
            train, test = np.split(table[np.random.RandomState(seed).permutation(len(table))], [int(0.9 * len(table))])
            held = gprjax.fit(train[:, :-1], train[:, -1], inducing=100).validate(test[:, :-1], test[:, -1])
            scores.append((held.rmse, held.log_score, held.coverage()))
        ours = np.mean(scores, axis=0)
        yield Row(f"{name}, RMSE", ours[0], "published", rmse, "", f"published spread {rmse_spread}")
        yield Row(f"{name}, -log likelihood", -ours[1], "published", -likelihood, "nats", f"spread {likelihood_spread}")
        yield Row(f"{name}, inside 95% bands", 100 * ours[2], unit="%", note="90 to 98 wanted")


def drawn_functions():
    """Synthetic: RBF, Matérn 5/2 and 3/2 draws in 1 and 3 inputs, with lengthscales and noise drawn at random."""
    for count, repeats in ((10, 150), (22, 120), (60, 60), (200, 30)):
        inside = []
        for inputs, repeat in np.ndindex(2, repeats):
            inputs, random = 1 + 2 * inputs, np.random.default_rng([1, count, inputs, repeat])
            X = random.uniform(size=(count + 128, inputs))
            lengths = np.sqrt(inputs) * 10 ** random.uniform(-1, 0, inputs)
            r = np.linalg.norm((X[:, None] - X) / lengths, axis=-1)
            s3, s5 = np.sqrt(3) * r, np.sqrt(5) * r
            K = (np.exp(-(r**2) / 2), (1 + s5 + s5**2 / 3) * np.exp(-s5), (1 + s3) * np.exp(-s3))[repeat % 3]
            f = np.linalg.cholesky(K + 1e-10 * np.eye(len(K))) @ random.normal(size=len(K))
            y = f + 10 ** random.uniform(-2, -0.5) * random.normal(size=len(K))
            model = gprjax.fit(X[:count], y[:count])
            lower, _, upper = map(np.asarray, model.band(X[count:]))
            function = np.mean((lower < f[count:]) & (f[count:] < upper))
            inside.append((function, model.validate(X[count:], y[count:]).coverage()))
        for what, share in zip(("the function", "new measurements"), np.mean(inside, axis=0), strict=True):
            yield Row(
                f"GP draws, {count} points: {what} inside 95% bands", 100 * share, unit="%", note="92 to 98 wanted"
            )


def confinement():
    """JET, the largest machine, is left out with both of its walls. Errors are of the natural logarithm."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    table = pd.read_csv(SHARED / "regression" / "itpa_hmode.csv")
    X, y, largest = (
        table[list(IPB98)].to_numpy(),
        table["TAUTH"].to_numpy(),
        table["TOK"].str.startswith("JET").to_numpy(),
    )
    logs = {"log_inputs": True, "log_outputs": True}

    def law(X):
        return 0.0562 * np.prod(X ** np.array(list(IPB98.values())), axis=1)

    def scores(predicted, std):
        error = np.log(y[largest]) - predicted
        return np.sqrt(np.mean(error**2)), 100 * np.mean(np.abs(error) < 1.96 * std)

    held = gprjax.fit(X[~largest], y[~largest], inducing=256, **logs).validate(X[largest], y[largest])
    ours = scores(np.log(held.predicted), np.inf)[0], 100 * held.coverage()

    # scikit-learn has no sparse model, so it gets as many rows as it can fit in about the same time.
    some = np.random.default_rng(0).choice(np.flatnonzero(~largest), 1000, replace=False)
    standard = (np.log(X) - np.log(X[some]).mean(axis=0)) / np.log(X[some]).std(axis=0)
    kernel = 1.0 * kernels.Matern(np.ones(8), nu=2.5) + kernels.WhiteKernel(0.1)
    peer = GaussianProcessRegressor(kernel, normalize_y=True).fit(standard[some], np.log(y[some]))
    peers = {
        "IPB98(y,2), which was fitted with JET": scores(np.log(law(X[largest])), np.std(np.log(y / law(X))[~largest])),
        "scikit-learn, 1,000 rows": scores(*peer.predict(standard[largest], return_std=True)),
    }
    for name, (error, coverage) in peers.items():
        note = f"inside 95% bands: {ours[1]:.1f}% against {coverage:.1f}%"
        yield Row("JET left out, RMS error of log confinement time", ours[0], name, error, "", note)

    model = gprjax.fit(X, y, **logs)
    lower, median, upper = (float(edge[0]) for edge in model.band(ITER, noise=True))
    note = f"95% band {lower:.2f} to {upper:.2f} s, outside by {model.outside(ITER)[0]:.2f}; IPB98(y,2) gives 3.62 s"
    yield Row("ITER, confinement time from all machines", median, note=note)
