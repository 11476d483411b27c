import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gprjax import InputError
from gprjax.kernels import MLP, RBF, Blend, Constant, Linear, Matern, Periodic, RationalQuadratic, Rescaled, Trend
from gprjax.kernels.arcsine import arcsine
from gprjax.kernels.features import random_features

RANDOM = np.random.default_rng(0)
X, Z = RANDOM.normal(size=(7, 3)), RANDOM.normal(size=(5, 3))
LENGTHS = np.array([0.7, 1.3, 2.1])


def distance(X, Z, lengths=LENGTHS):
    return np.linalg.norm((X[:, None] - Z) / lengths, axis=-1)


def mlp(X, Z):
    left, right = (np.sqrt(3 * np.sum(part**2, axis=1) + 0.4 + 1) for part in (X, Z))
    return 2 * 2 / np.pi * np.arcsin((3 * X @ Z.T + 0.4) / np.outer(left, right))


def matern(X, Z, factor, polynomial):
    s = np.sqrt(factor) * distance(X, Z)
    return np.polyval(polynomial, s) * np.exp(-s)


def rbf(X, Z):
    return np.exp(-(distance(X, Z) ** 2) / 2)


CASES = {
    "rbf": (RBF(2, LENGTHS), lambda X, Z: 2 * rbf(X, Z)),
    "matern12": (Matern(2, LENGTHS, 0.5), lambda X, Z: 2 * matern(X, Z, 1, [1])),
    "matern32": (Matern(2, LENGTHS, 1.5), lambda X, Z: 2 * matern(X, Z, 3, [1, 1])),
    "matern52": (Matern(2, LENGTHS, 2.5), lambda X, Z: 2 * matern(X, Z, 5, [1 / 3, 1, 1])),
    "blend": (
        Blend(6, LENGTHS, [2, 3]),
        lambda X, Z: rbf(X, Z) + 2 * matern(X, Z, 5, [1 / 3, 1, 1]) + 3 * matern(X, Z, 5, [1, 1]),
    ),
    "rq": (RationalQuadratic(2, LENGTHS, 0.8), lambda X, Z: 2 * (1 + distance(X, Z) ** 2 / 1.6) ** -0.8),
    "periodic": (
        Periodic(2, LENGTHS, [1, 2, 3]),
        lambda X, Z: 2 * np.exp(-2 * np.sum((np.sin(np.pi * (X[:, None] - Z) / [1, 2, 3]) / LENGTHS) ** 2, axis=-1)),
    ),
    "mlp": (MLP(2, 3, 0.4), mlp),
    "composite": (
        Constant(0.5) + Linear(2).on(0, 2) * RBF(1, 0.9).on(1),
        lambda X, Z: 0.5 + 2 * X[:, ::2] @ Z[:, ::2].T * np.exp(-(distance(X[:, 1:2], Z[:, 1:2], 0.9) ** 2) / 2),
    ),
    "trend": (
        Trend(2, 1, LENGTHS) + Rescaled(Linear(), 3, 2),
        lambda X, Z: 2 + 2 * ((X - 1) / LENGTHS**2) @ (Z - 1).T + (X - 3) @ (Z - 3).T / 4,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_diagonal_and_gradients_follow_the_formula(name):
    kernel, formula = CASES[name]
    weights = np.random.default_rng(1).normal(size=(7, 5))

    @jax.jit
    def everything(kernel, X):
        slopes = jax.grad(lambda kernel, X: jnp.sum(weights * kernel(X, Z)), (0, 1))(kernel, X)
        return kernel(X, Z), kernel.diagonal(X), kernel.amplified(3.0).expand(weights[:, 0], X, Z), slopes

    matrix, diagonal, expansion, slopes = everything(kernel, X)
    np.testing.assert_allclose(matrix, formula(X, Z), atol=1e-13)
    np.testing.assert_allclose(diagonal, np.diag(formula(X, X)), atol=1e-13)
    np.testing.assert_allclose(expansion, 3 * weights[:, 0] @ formula(X, Z), atol=1e-12)
    assert np.linalg.eigvalsh(formula(X, X)).min() > -1e-12

    leaves, structure = jax.tree.flatten((kernel, X))
    steps = [1e-6 * np.random.default_rng(i).normal(size=np.shape(leaf)) for i, leaf in enumerate(leaves)]
    ends = [[np.asarray(leaf) + sign * step for leaf, step in zip(leaves, steps, strict=True)] for sign in (1, -1)]
    up, down = (np.sum(weights * np.asarray(everything(*jax.tree.unflatten(structure, end))[0])) for end in ends)
    assert sum(map(np.vdot, jax.tree.leaves(slopes), steps)) == pytest.approx((up - down) / 2, rel=1e-6)


def test_random_features_have_the_kernel_as_covariance():
    kernels = [kernel for kernel, _ in CASES.values()]
    count = 100_000
    features = jax.jit(lambda key: [random_features(kernel, key, X, count) for kernel in kernels])(jax.random.key(0))
    for (_, formula), each in zip(CASES.values(), map(np.asarray, features), strict=True):
        expected = formula(X, X)
        np.testing.assert_allclose(each @ each.T / count, expected, atol=0.04 * expected.max())


def test_matern_52_has_its_published_value():
    assert Matern(nu=2.5)([[1.0, 1.0]], [[2.0, 2.0]])[0, 0] == pytest.approx(0.3172833640, abs=1e-10)


@pytest.mark.parametrize("inputs", [1, 3])
def test_derivatives_at_zero_distance(inputs):
    curvatures = {-3: Matern(2, 0.5, 1.5), -5 / 3: Matern(2, 0.5, 2.5), -1: RBF(2, 0.5)}
    point = np.full(inputs, 0.3)

    @jax.jit
    def derivatives(x):
        hessians = [jax.hessian(lambda x, k=k: k(x[None], point[None])[0, 0])(x) for k in curvatures.values()]
        return hessians, jax.grad(lambda x: Matern(nu=0.5)(x[None], point[None])[0, 0])(x)

    hessians, cusp = derivatives(point)
    for factor, hessian in zip(curvatures, hessians, strict=True):
        np.testing.assert_allclose(hessian, factor * 2 / 0.5**2 * np.eye(inputs), atol=1e-12)
    np.testing.assert_array_equal(cusp, 0)


def test_near_neighbours_far_from_the_origin_keep_their_digits():
    points = 2.0**30 + np.array([[0, 0, 0], [2.0**-10, 0, 0]])
    assert RBF(1, 2.0**-10)(points)[0, 1] == pytest.approx(np.exp(-0.5), rel=1e-14)


def test_many_inputs():
    wide, lengths = np.random.default_rng(2).normal(size=(6, 37)), np.linspace(4, 9, 37)
    expected = np.exp(-(distance(wide, wide, lengths) ** 2) / 2)
    value, slope = jax.jit(jax.value_and_grad(lambda lengths: RBF(1, lengths)(wide).sum()))(lengths)
    assert value == pytest.approx(expected.sum(), rel=1e-13)
    np.testing.assert_allclose(slope, np.einsum("ij,ijk->k", expected, (wide[:, None] - wide) ** 2) / lengths**3)


def test_arcsine_is_exact_to_rounding():
    x = np.concatenate([np.linspace(-1, 1, 20_001), 1 - np.logspace(-16, -1, 100), np.logspace(-300, -1, 100)])
    np.testing.assert_allclose(jax.jit(arcsine)(x), np.arcsin(x), rtol=1e-15, atol=0)
    slope, curvature = jax.jit(lambda x: (jax.grad(arcsine)(x), jax.hessian(arcsine)(x)))(0.6)
    assert (slope, curvature) == pytest.approx((1 / 0.8, 0.6 / 0.8**3))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: RBF(lengthscale=0), "lengthscale must be positive"),
        (lambda: RBF(variance=[1, 2]), "one number"),
        (lambda: Matern(nu=2), "0.5, 1.5 or 2.5"),
        (lambda: RBF(lengthscale=[1, 2])(X), "2 lengthscales for 3 inputs"),
        (lambda: RBF().on(3)(X), "only 3"),
        (lambda: RBF().on("a"), "column numbers"),
        (lambda: RBF()(X, Z[:, :2]), "columns"),
    ],
)
def test_bad_kernels_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()
