import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gprjax
from gprjax import Binding, InputError, Isotherm
from gprjax.kernels import MLP, RBF
from tests.binding import oracle

RANDOM = np.random.default_rng(0)
C = RANDOM.uniform(0, 2, (9, 2))
Q = np.column_stack([C / (1 + C.sum(axis=1, keepdims=True)), np.sqrt(C[:, 1])])
Q[2, 1] = np.nan
POINTS = np.vstack([[0, 0], C[3], [-1e-3, -2e-3], [-1e-3, 1], RANDOM.uniform(0, 3, (3, 2))])
NOISE, SIZES = [0.01, 0.02, 0.005], [1.0, 1.5, 0.8]


def build(forms):
    return Isotherm([oracle.kernel(*pair) for pair in zip(forms, SIZES, strict=True)], C, Q, NOISE)


def expected(forms):
    states = [list(oracle.state(forms[j], SIZES[j], C, Q[:, j], NOISE[j], POINTS)) for j in range(3)]
    return [np.stack(part, axis=1) for part in zip(*states, strict=True)]


@pytest.mark.parametrize("forms", [*([form] * 3 for form in oracle.FORMS), ["mlp", "rbf", "mlp"]], ids="-".join)
def test_loadings_residuals_and_jacobians_agree_with_numpy(forms):
    isotherm, (loading, gradient, std) = build(forms), expected(forms)
    binding, rates = Binding(isotherm, [2.0, 5.0], nbound=[1, 2]), np.array([2.0, 5.0, 5.0])
    q = RANDOM.uniform(0, 1, loading.shape)
    by_c, by_q = binding.jacobian(POINTS, q)
    assert_allclose(isotherm(POINTS), loading, atol=1e-10, rtol=0)
    assert_allclose(isotherm.std(POINTS), std, atol=1e-9, rtol=0)
    assert_allclose(binding.residual(POINTS, q), rates * (q - loading), atol=1e-9, rtol=0)
    assert_allclose(by_c, -rates[:, None] * gradient, atol=1e-9, rtol=0)
    assert_allclose(by_q, np.broadcast_to(np.diag(rates), by_q.shape), atol=0, rtol=0)
    assert not np.any(isotherm(POINTS)[0]) and not np.any(isotherm.std(POINTS)[0])


def test_large_batches_and_single_precision_give_the_same_loadings():
    forms = ["mlp+linear", "rbf", "mlp+linear"]
    isotherm, many = build(forms), np.tile(POINTS, (3, 3001, 1))
    assert_allclose(isotherm(many), np.tile(expected(forms)[0], (3, 3001, 1)), atol=1e-10)
    assert isotherm(POINTS, single_precision=True).dtype == np.float32
    assert 1e-9 < gprjax.single_precision_error(isotherm) < 1e-3


def test_every_leaf_has_the_gradient_of_its_finite_differences():
    binding = Binding(build(["mlp+linear"] * 3), [2.0, 5.0], nbound=[1, 2])

    def loss(binding):
        return jnp.sum(binding.residual(POINTS, np.ones(3)) ** 2) + jnp.sum(binding.isotherm.std(POINTS))

    leaves, structure = jax.tree.flatten(binding)
    value, gradients = jax.jit(loss), jax.tree.leaves(jax.jit(jax.grad(loss))(binding))
    for index, (leaf, gradient) in enumerate(zip(leaves, gradients, strict=True)):
        direction = np.abs(np.nan_to_num(leaf)) * RANDOM.normal(size=leaf.shape)
        up, down = (
            value(structure.unflatten([*leaves[:index], np.asarray(leaf) + step * direction, *leaves[index + 1 :]]))
            for step in (1e-5, -1e-5)
        )
        assert_allclose(np.sum(np.asarray(gradient) * direction), (up - down) / 2e-5, rtol=1e-5, atol=1e-6)
    assert sum(bool(np.any(gradient)) for gradient in gradients) == 3 * 4 + 4  # hyperparameters; c, q, noise and kkin


def test_leave_one_out_equals_refitting_without_each_row():
    residuals = build(["rbf"] * 3).leave_one_out()
    for row in range(len(C)):
        loading, *_ = oracle.state("rbf", 1.0, np.delete(C, row, 0), np.delete(Q[:, 0], row), NOISE[0], C[[row]])
        assert_allclose(residuals[row, 0], Q[row, 0] - loading[0], atol=1e-10)


def test_draws_have_the_posterior_mean_and_spread():
    isotherm = build(["mlp"] * 3)
    values = jax.jit(jax.vmap(lambda draw: draw(POINTS)))(isotherm.draws(0, 2000))
    std = np.asarray(isotherm.std(POINTS))
    assert np.all(np.abs(values.mean(axis=0) - isotherm(POINTS)) <= 0.1 * std)
    assert_allclose(values.std(axis=0), std, rtol=0.08)


def test_a_mean_function_is_what_remains_far_from_the_data():
    c = np.linspace(0, 1, 6)
    isotherm = Isotherm(RBF(1.0, 0.2), c, 3 * c + 0.1 * np.sin(5 * c), 1e-10, mean=lambda c: 3 * c + 7)
    plain = Isotherm(RBF(1.0, 0.2), c, 0.1 * np.sin(5 * c), 1e-10)
    at = np.array([0, 0.3, 50.0])
    assert_allclose(isotherm(at)[:, 0], 3 * at + plain(at)[:, 0], atol=1e-10)


def test_constructors_work_under_jit_and_vmap():
    def loading(size):
        return Isotherm(MLP(3 * size, 2 / size, 0.4 * size), C, Q[:, :2], 0.01)(POINTS)[:, 0]

    wanted = [next(oracle.state("mlp", size, C, Q[:, 0], 0.01, POINTS)) for size in SIZES]
    assert_allclose(jax.jit(jax.vmap(loading))(jnp.array(SIZES)), wanted, atol=1e-10)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Isotherm(MLP(), C, Q[1:], 0.1), "c has 9 rows but q has 8"),
        (lambda: Isotherm(MLP(), np.where(C > 1, np.nan, C), Q, 0.1), "c must be finite"),
        (lambda: Isotherm(MLP(), C, np.where(Q > 1, np.inf, Q), 0.1), "q must be finite or NaN"),
        (lambda: Isotherm(MLP(), ["1", "n.d."], [1, 2], 0.1), "n.d."),
        (lambda: Isotherm([MLP()], C, Q, 0.1), r"one per bound state \(3\)"),
        (lambda: Isotherm(MLP(), C, Q, -1), "noise_variance must be zero or positive"),
        (lambda: build(["mlp"] * 3)(np.ones((4, 3))), r"one value per component \(2\)"),
        (lambda: build(["mlp"] * 3)([np.nan, 1]), "c must be finite"),
        (lambda: Binding(build(["mlp"] * 3), 1.0), "Say how many states"),
        (lambda: Binding(build(["mlp"] * 3), [1, -1], [1, 2]), r"kkin\[1\] is -1"),
        (lambda: Binding(build(["mlp"] * 3), [1, 1, 1], [1, 2]), r"one per component \(2\)"),
        (lambda: Binding(Isotherm(MLP(), C, Q, 0.1, [1, 2]), 1, [2, 1]), r"the isotherm's is \[1, 2\]"),
        (lambda: Binding(build(["mlp"] * 3), 1, [1, 2]).residual(C, np.ones((4, 3))), "the same points"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_turning_double_precision_off_is_an_error():
    with jax.enable_x64(False), pytest.raises(Exception, match="64-bit mode"):
        Isotherm(MLP(), C, Q, 0.1)
