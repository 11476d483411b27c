"""Loadings, Jacobians, error bars and draws of isotherms, beside NumPy, plain jax.numpy and GPy."""

import jax
import jax.numpy as jnp
import numpy as np

import gprjax
from benchmarks.harness import Row, best, fastest, once, peak_memory
from gprjax.kernels import MLP, RBF, Linear

KERNELS = {
    "mlp": MLP(2.0, 3.0, 0.5),
    "rbf": RBF(2.0, 0.4),
    "linear": Linear(0.7),
    "rbf+linear": RBF(2.0, 0.4) + Linear(0.7),
    "mlp+linear": MLP(2.0, 3.0, 0.5) + Linear(0.7),
}


def plain_loadings(xp, name, X, weights, offset, c):
    """The formulas as anyone would type them, state by state, since states have their own hyperparameters."""
    columns = []
    for alpha, scale in zip(weights, 1 + 1e-14 * np.arange(len(weights)), strict=True):
        inner, own, others = c @ X.T, xp.sum(c**2, axis=1)[:, None], xp.sum(X**2, axis=1)
        terms, w = [], 3.0 * scale
        if "mlp" in name:
            terms.append(4 / np.pi * xp.arcsin((w * inner + 0.5) / xp.sqrt(w * own + 1.5) / xp.sqrt(w * others + 1.5)))
        if "rbf" in name:
            terms.append(2 * xp.exp((2 * inner - own - others) * (scale / 0.32)))
        if "linear" in name:
            terms.append(0.7 * inner)
        columns.append(sum(terms[1:], terms[0]) @ alpha)
    return xp.stack(columns, axis=1) - offset


def example(name, points, components):
    X = np.random.default_rng(0).uniform(0, 1, (points, components))
    return gprjax.Isotherm(KERNELS[name], X, 4 * X / (1 + 4 * X.sum(axis=1, keepdims=True)), 1e-3)


def loadings(name, points, components, count):
    isotherm, c = example(name, points, components), np.random.default_rng(1).uniform(0, 1, (count, components))
    constants = tuple(map(np.asarray, (isotherm.c, isotherm.weights, isotherm.offset)))
    jitted, on_device = jax.jit(lambda *arrays: plain_loadings(jnp, name, *arrays)), jax.device_put((*constants, c))
    first, values = once(lambda: isotherm(on_device[-1]))
    np.testing.assert_allclose(values, jitted(*on_device), atol=1e-9)
    peers = {
        "NumPy": best(lambda: plain_loadings(np, name, *constants, c), 0.2),
        "jax.numpy": best(lambda: jitted(*on_device), 0.2),
    }
    case = f"loadings, {name}, {points} x {components} table, {count:,} point{'s' * (count > 1)}"
    return Row(case, best(lambda: isotherm(on_device[-1]), 0.2), *fastest(peers), note=f"first call {first:.2f} s")


def beside_gpy(points, count):
    import GPy

    isotherm, c = example("mlp", points, 1), np.random.default_rng(1).uniform(0, 1, (count, 1))
    peer = GPy.models.GPRegression(
        np.asarray(isotherm.c), np.asarray(isotherm.q), GPy.kern.MLP(1, 2.0, 3.0, 0.5), noise_var=1e-3
    )
    binding, size = gprjax.Binding(isotherm, 1.0), f"mlp, {points} x 1 table, {count:,} points"
    weights = peer.posterior.woodbury_vector.T
    # New inputs each time, since GPy remembers the kernel matrix of the last ones.
    slopes = best(lambda: peer.kern.gradients_X(weights, c.copy(), peer.X), 0.2)
    yield Row(f"Jacobians, {size}", best(lambda: binding.jacobian(c, c), 0.2), "GPy", slopes)
    yield Row(
        f"std, {size}", best(lambda: isotherm.std(c), 0.2), "GPy", best(lambda: peer.predict_noiseless(c.copy()), 0.2)
    )
    if count <= 1000:
        at = jax.jit(lambda draws: jax.vmap(lambda draw: draw(c))(draws))
        theirs = best(lambda: peer.posterior_samples_f(c.copy(), size=100), 0.2)
        yield Row(f"100 draws, {size}", best(lambda: at(isotherm.draws(0, 100)), 0.2), "GPy", theirs)


def default_isotherm(count):
    """Beside GPy's MLP kernel on the same table, which is less accurate."""
    from benchmarks import gpy_peer

    c, at = np.linspace(0.05, 1, 12)[:, None], np.random.default_rng(1).uniform(0, 1, (count, 1))
    q = 8 * c / (1 + 8 * c) + np.random.default_rng(2).normal(0, 0.01, c.shape)
    ours, peer = gprjax.fit_isotherm(c, q), gpy_peer.fit(c, q[:, 0], restarts=1)
    binding, weights = gprjax.Binding(ours, 1.0), peer.posterior.woodbury_vector
    for name, own, other in (
        ("loadings", lambda: ours(at), lambda: peer.kern.K(at.copy(), peer.X) @ weights),
        ("Jacobians", lambda: binding.jacobian(at, at), lambda: peer.kern.gradients_X(weights.T, at.copy(), peer.X)),
        ("std", lambda: ours.std(at), lambda: peer.predict_noiseless(at.copy())),
    ):
        note = f"first call {once(own)[0]:.2f} s"
        yield Row(
            f"{name}, default, 12 x 1 table, {count:,} points", best(own, 0.2), "GPy", best(other, 0.2), note=note
        )


def dispatch():
    """What JAX takes to start any such calculation on a CPU, and to hand over its result."""
    bare, c = jax.jit(lambda c: jnp.exp(c * np.arange(15.0)).sum(axis=1)), np.ones((100, 1))
    once(lambda: bare(c))
    typical = np.median([once(lambda: jax.device_put(np.asarray(bare(c))))[0] for _ in range(500)])
    return Row(
        "JAX alone: a jitted sum of exponentials at 100 points, and its result handed back", typical, note="median"
    )


def memory():
    start = "from benchmarks.isotherm_evaluation import *; m, c = example('mlp', 121, 2), np.ones(({}, 2)); "
    ours = "m(c).block_until_ready()"
    plain = "plain_loadings(np, 'mlp', *map(np.asarray, (m.c, m.weights, m.offset)), c)"
    case = "peak memory of a process, mlp, 121 x 2 table, {} million points"
    yield Row(
        case.format(1), peak_memory(start.format(10**6) + ours), "NumPy", peak_memory(start.format(10**6) + plain), "GB"
    )
    yield Row(
        case.format(10), peak_memory(start.format(10**7) + ours), unit="GB", note="0.32 GB are inputs and outputs"
    )


def rows():
    for name in KERNELS:
        yield loadings(name, 15, 1, 100_000)
        yield loadings(name, 121, 2, 100_000)
    yield loadings("mlp", 7, 1, 100_000)
    yield loadings("mlp", 15, 1, 1)
    yield loadings("mlp", 15, 1, 100)
    yield loadings("mlp", 15, 1, 5000)
    yield dispatch()
    yield from beside_gpy(15, 200)
    yield from beside_gpy(40, 100_000)
    yield from default_isotherm(100_000)
    yield from memory()
