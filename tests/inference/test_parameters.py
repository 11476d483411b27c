import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

from gprjax import GP, Binding, InputError, Isotherm, Langmuir, fit, parameters
from gprjax.core.solved import settle
from gprjax.inference.descent import minimise
from gprjax.kernels import MLP, RBF

C = np.linspace(0, 2, 6)


def isotherm(lengthscale=0.7, q=np.sqrt(C)):  # noqa: B008
    return Isotherm(RBF(2.0, lengthscale), C, q, 1e-3)


@pytest.mark.parametrize(
    ("free", "paths"),
    [
        (["kkin"], ["kkin"]),
        (["kkin[1]", "q[2, 0]"], ["kkin.1", "isotherm.q.2.0"]),
        (["kkin[1]", "kkin"], ["kkin"]),
        (["kernels[1].variance"], ["isotherm.kernels.1.variance"]),
        ("variance", ["isotherm.kernels.0.variance", "isotherm.kernels.1.variance"]),
        (["kernels.0"], ["isotherm.kernels.0.variance", "isotherm.kernels.0.lengthscale"]),
        (["*s_variance"], ["isotherm.kernels.1.bias_variance"]),
    ],
)
def test_paths(free, paths):
    table = np.column_stack([C, C**2])
    assert list(parameters(Binding(Isotherm([RBF(), MLP()], table, table, 0.1), 1.0), free)[0]) == paths


@pytest.mark.parametrize(
    ("free", "words"),
    [("lenghtscale", 'Did you mean "lengthscale"'), ("kkin[3]", "no element"), ("kkin", "edge"), ("kept", "no value")],
)
def test_bad_paths_are_named(free, words):
    with pytest.raises(InputError, match=words):
        parameters(Binding(isotherm(), 0.0), free)


@pytest.mark.parametrize("free", [None, "isotherm", "*", "isotherm.*"])
def test_an_isotherms_table_is_not_free_unless_it_is_named(free):
    params, _ = parameters(Binding(isotherm(), 1.0), free)
    assert {path.split(".")[-1] for path in params} - {"kkin"} == {"variance", "lengthscale", "noise_variance"}


def test_a_loop_over_all_parameters_reaches_the_fit_and_leaves_the_data():
    x = np.linspace(0, 4, 16)
    y = np.sin(2 * x) + 0.1 * np.random.default_rng(0).normal(size=16)
    params, rebuild = parameters(GP(RBF(), x, y, 0.1))
    assert list(params) == ["kernel.variance", "kernel.lengthscale", "noise_variance"]
    assert list(parameters(rebuild(params), ["y", "X[0]"])[0]) == ["y", "X.0"]
    start, unravel = ravel_pytree(params)
    trained = rebuild(unravel(minimise(lambda point: -rebuild(unravel(point)).log_evidence(), start).point))
    assert_allclose(np.column_stack([trained.X, trained.y]), np.column_stack([x, y]), atol=0, rtol=0)
    assert trained.log_evidence() == pytest.approx(float(fit(x, y, RBF(), mean="zero").log_evidence()), abs=1e-4)


def test_rebuilding_equals_building():
    params, rebuild = parameters(isotherm(), ["lengthscale", "q"])
    rebuilt = rebuild({"kernels.0.lengthscale": params["kernels.0.lengthscale"] + np.log(2), "q": C[:, None]})
    assert_allclose(rebuilt(C + 0.1), isotherm(1.4, C)(C + 0.1), atol=1e-12)


def test_an_optax_loop_recovers_langmuirs_constants():
    params, rebuild = parameters(Langmuir(1.0, 1.0))
    optimiser = optax.adam(optax.cosine_decay_schedule(0.1, 1000))

    def step(carry, _):
        gradient = jax.grad(lambda params: jnp.sum((rebuild(params)(C)[:, 0] - 12 * C / (1 + 3 * C)) ** 2))(carry[0])
        with jax.numpy_dtype_promotion("standard"):  # which optax's schedules need
            updates, state = optimiser.update(gradient, carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    found = rebuild(jax.lax.scan(step, (params, optimiser.init(params)), length=1000)[0][0])
    assert_allclose([found.capacity[0], found.affinity[0]], [4, 3], rtol=1e-3)


def test_an_edited_module_is_never_stale_and_an_unedited_one_does_not_solve_again():
    original = isotherm()
    edited = eqx.tree_at(lambda each: each.kernels[0].lengthscale, original, jnp.asarray(1.4))
    assert_allclose(edited(C + 0.1), isotherm(1.4)(C + 0.1), atol=1e-12)
    assert_allclose(jax.jit(lambda each: each(C + 0.1))(edited), isotherm(1.4)(C + 0.1), atol=1e-12)
    assert "cholesky" not in str(jax.make_jaxpr(lambda c: original(c))(C))
    assert "cholesky" not in str(jax.make_jaxpr(lambda each: each(C))(settle(edited)))

    calls = []

    class Counting(Isotherm):
        def solve(self):
            jax.debug.callback(lambda: calls.append(1))
            return super().solve()

    counted = Counting(RBF(), C, C, 1e-3)
    jax.block_until_ready(jax.jit(lambda each: each(C))(counted))
    jax.effects_barrier()
    assert len(calls) == 1
