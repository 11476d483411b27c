"""Exact regression beside other libraries: evidence with gradient, fits and predictions, on synthetic data in 5 inputs.

Compiling is left out for every JAX library, except in the rows that say so. A peer's fit counts only if gprjax's
evidence is as high, to within 0.001 nats.
"""

import jax
import jax.numpy as jnp
import numpy as np

import gprjax
from benchmarks import regression_peers as peers
from benchmarks.harness import Row, best, fastest, once, peak_memory
from gprjax.kernels import Matern

INPUTS = 5
POINTS = 4096
FASTEST_FITS = ("tinygp", "scikit-learn")
UNCOMPILED = ("scikit-learn", "GPy", "GPyTorch")


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-1.7, 1.7, size=(rows, INPUTS))
    y = np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] * X[:, 2] + 0.3 * np.cos(X[:, 3] + X[:, 4]) + random.normal(0, 0.1, rows)
    return X, y - y.mean()


@jax.jit
@jax.value_and_grad
def evidence(logs, X, y):
    values = jnp.exp(logs)
    return gprjax.GP(Matern(values[0], values[2:]), X, y, values[1]).log_evidence()


def step(X, y):
    """Seconds for the evidence and its gradient, at the peers' starting values."""
    arguments = jax.device_put((np.log([1, peers.NOISE, *np.ones(INPUTS)]), X, y))
    return best(lambda: evidence(*arguments), 1.0)


def row(case, ours, times, *notes):
    slower = sorted(times.items(), key=lambda item: item[1])[1:]
    others = ", ".join(f"{name} {time / ours:.1f}x" for name, time in slower)
    return Row(case, ours, *(fastest(times) if times else ("", None)), note="; ".join(filter(None, [others, *notes])))


def timed_fit(fit, repeat):
    """The time and the result of a fit that needs no warming up."""
    time, result = once(fit)
    return min([time, *(once(fit)[0] for _ in range(repeat * (time < 1)))]), result


def fit_row(case, ours, model, fits, missing):
    reached = float(model.log_evidence())
    higher = ", ".join(
        f"{name} by {value - reached:.3g}" for name, (_, value) in fits.items() if value > reached + 1e-3
    )
    top = max((value for _, value in fits.values()), default=np.nan)
    verdict = f"HIGHER EVIDENCE: {higher}" if higher else f"evidence {reached:.3f} against at most {top:.3f}"
    return row(case, ours, {name: time for name, (time, _) in fits.items()}, verdict, missing)


def exact(rows):
    kinds, missing = peers.installed(peers.ALL)
    (X, y), new = table(rows), table(POINTS, 1)[0]
    ours, others = step(X, y), {kind.name: kind(X, y) for kind in kinds}
    yield row(
        f"evidence and gradient, n = {rows}",
        ours,
        {name: best(peer.step, 0.4) for name, peer in others.items()},
        missing,
    )

    first, model = once(lambda: gprjax.fit(X, y, "matern52"))
    ours = timed_fit(lambda: gprjax.fit(X, y, "matern52"), 4)[0]
    # At the largest size the slower fits take many minutes, so only the two fastest at the other sizes are run.
    fits = {name: timed_fit(peer.fit, 2) for name, peer in others.items() if rows <= 500 or name in FASTEST_FITS}
    yield fit_row(f"fit, n = {rows}", ours, model, fits, missing)
    yield row(f"fit, n = {rows}, first call", first, {name: fits[name][0] for name in UNCOMPILED if name in fits})

    ours = best(lambda: model.predict(new))
    predictions = {name: best(lambda peer=peer: peer.predict(new), 0.2) for name, peer in others.items()}
    yield row(f"{POINTS:,} means and variances, n = {rows}", ours, predictions, missing)

    samplers = {name: peer for name, peer in others.items() if hasattr(peer, "sample")}
    draws = {name: best(lambda peer=peer: peer.sample(new[:500], 100), 0.2) for name, peer in samplers.items()}
    yield row(f"100 draws at 500 points, n = {rows}", best(lambda: model.sample(0, new[:500], 100)), draws)

    if rows <= 500:
        model = gprjax.fit(X, y)
        yield row(
            f"default's {POINTS:,} means and variances, n = {rows}", best(lambda: model.predict(new)), predictions
        )


def rows():
    for size in (50, 500, 2000):
        yield from exact(size)
    start = "from benchmarks.regression import *; X, y = table(4000); "
    memory = {
        name: peak_memory(f"{start}peers.{kind}(X, y).step()")
        for name, kind in (("GPy", "Gpy"), ("scikit-learn", "ScikitLearn"), ("tinygp", "Tinygp"))
    }
    ours = peak_memory(f"{start}jax.block_until_ready(evidence(np.zeros(2 + INPUTS), X, y))")
    yield Row("peak memory of a process, evidence and gradient, n = 4000", ours, *fastest(memory), unit="GB")
