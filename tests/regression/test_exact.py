import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as theirs

from gprjax import GP, InputError
from gprjax.kernels import RBF, Constant, Linear, Matern, Periodic, RationalQuadratic
from gprjax.regression import LinearMean
from gprjax.regression.linalg import covariance

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.uniform(size=(12, 3)), RANDOM.uniform(-0.5, 1.5, size=(16, 3))
Y = np.sin(3 * X.sum(axis=1))
LENGTHS = np.array([0.4, 0.8, 1.1])
KERNEL = Matern(2.0, LENGTHS)


def test_agrees_with_scikit_learn_for_every_shared_kernel(quick_compiles):
    pairs = [
        (RBF(2, LENGTHS), 2 * theirs.RBF(LENGTHS), 3),
        *((Matern(2, LENGTHS, nu), 2 * theirs.Matern(LENGTHS, nu=nu), 3) for nu in (0.5, 1.5, 2.5)),
        (RationalQuadratic(2, 0.6, 0.8), 2 * theirs.RationalQuadratic(0.6, 0.8), 3),
        (Periodic(2, 0.9, 0.7), 2 * theirs.ExpSineSquared(0.9, 0.7), 1),
        (Constant(0.25) + Linear(), theirs.DotProduct(0.5), 3),
    ]

    def ours(kernel, inputs):
        gp = GP(kernel, X[:, :inputs], Y, 1e-3)
        return *gp.predict(NEW[:, :inputs]), gp.covariance(NEW[:, :inputs]), gp.log_evidence()

    results = jax.jit(lambda: [ours(kernel, inputs) for kernel, _, inputs in pairs])()
    for (_, kernel, inputs), result in zip(pairs, results, strict=True):
        peer = GaussianProcessRegressor(kernel, alpha=1e-3, optimizer=None).fit(X[:, :inputs], Y)
        mean, joint = peer.predict(NEW[:, :inputs], return_cov=True)
        for got, expected in zip(result, (mean, np.diag(joint), joint, peer.log_marginal_likelihood()), strict=True):
            np.testing.assert_allclose(got, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("tiles_at_once", [21, 4])
def test_evidence_and_gradient_over_tiles_and_panels(tiles_at_once, monkeypatch):
    monkeypatch.setattr(covariance, "_TILES_AT_ONCE", tiles_at_once)
    rows = 397 + 4 * tiles_at_once  # tiles overlap, and a batch is left part empty
    inputs = np.random.default_rng(1).uniform(size=(rows, 3))
    y = np.sin(3 * inputs.sum(axis=1))
    peer = GaussianProcessRegressor(
        2 * theirs.Matern(LENGTHS, nu=2.5) + theirs.WhiteKernel(0.01), alpha=0, optimizer=None
    )
    peer.fit(inputs, y)

    def evidence(logs):
        gp = GP(Matern(jnp.exp(logs[0]), jnp.exp(logs[1:4])), inputs, y, jnp.exp(logs[4]))
        return gp.log_evidence(), gp.predict(NEW, noise=True)

    (value, (mean, variance)), slope = jax.jit(jax.value_and_grad(evidence, has_aux=True))(peer.kernel_.theta)
    expected = peer.log_marginal_likelihood(peer.kernel_.theta, eval_gradient=True)
    np.testing.assert_allclose([value, *slope], [expected[0], *expected[1]], rtol=1e-9)
    np.testing.assert_allclose([mean, np.sqrt(variance)], peer.predict(NEW, return_std=True), atol=1e-9)


def test_every_leaf_has_the_gradient_of_finite_differences(quick_compiles):
    gp = GP(KERNEL, X, Y, np.linspace(0.01, 0.1, 12), mean=LinearMean(0.3, [0.1, 0.2, 0.3]))

    @jax.jit
    @jax.value_and_grad
    def score(gp):
        mean, variance = gp.predict(NEW, noise=True)
        return gp.log_evidence() + jnp.sum(mean * variance)

    leaves, structure = jax.tree.flatten(gp)
    for index, slope in enumerate(jax.tree.leaves(score(gp)[1])):
        step = 1e-6 * np.random.default_rng(index).normal(size=np.shape(slope))
        moved = ([*leaves[:index], np.asarray(leaves[index]) + s * step, *leaves[index + 1 :]] for s in (1, -1))
        up, down = (float(score(jax.tree.unflatten(structure, each))[0]) for each in moved)
        assert np.vdot(slope, step) == pytest.approx((up - down) / 2, rel=1e-5, abs=1e-13)


def test_hessian_of_the_evidence(quick_compiles):
    def evidence(lengths):
        return GP(Matern(2.0, lengths), X, Y, 0.01).log_evidence()

    both = jax.jit(lambda lengths: jax.jvp(jax.grad(evidence), (lengths,), (LENGTHS,)))
    up, down = (np.asarray(both(LENGTHS * (1 + step))[0]) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(both(LENGTHS)[1], (up - down) / 2e-6, rtol=1e-6)


def test_mean_function_and_noise_per_point():
    noise = np.linspace(0.01, 0.1, 12)
    gp = GP(KERNEL, X, Y, noise, mean=lambda X: X[:, 0] ** 2)
    expected = stats.multivariate_normal(X[:, 0] ** 2, np.asarray(KERNEL(X)) + np.diag(noise)).logpdf(Y)
    assert gp.log_evidence() == pytest.approx(expected, rel=1e-12)
    assert gp([100, 0, 0])[0] == pytest.approx(1e4)
    with pytest.raises(InputError, match="give one for the new rows"):
        gp.condition(NEW[:1], [0.0])


def test_conditioning_equals_starting_with_all_the_data():
    whole, grown = GP(KERNEL, X, Y, 0.01), GP(KERNEL, X[:1], Y[:1], 0.01).condition(X[1:], Y[1:])
    np.testing.assert_allclose(grown.predict(NEW), whole.predict(NEW), atol=1e-12)


def test_leave_one_out_equals_leaving_one_out():
    K = np.asarray(KERNEL(X)) + 0.01 * np.eye(12)
    means, stds = np.zeros((2, 12))
    for row in range(12):
        rest = np.arange(12) != row
        gain = np.linalg.solve(K[rest][:, rest], K[rest, row])
        means[row], stds[row] = gain @ Y[rest], np.sqrt(K[row, row] - gain @ K[rest, row])
    calibration = GP(KERNEL, X, Y, 0.01).leave_one_out()
    np.testing.assert_allclose(calibration.residuals, (Y - means) / stds, atol=1e-10)
    assert calibration.log_score == pytest.approx(stats.norm.logpdf(Y, means, stds).mean())
    assert calibration.rmse == pytest.approx(np.sqrt(np.mean((Y - means) ** 2)))
    assert calibration.coverage(0.3) == np.mean(np.abs(Y - means) < stats.norm.ppf(0.65) * stds)


@pytest.mark.parametrize("gap", [0, 1e-12, 1e-8, 1e-6])
def test_repeated_inputs_without_noise(gap):
    inputs = np.concatenate([X[:6], X[:6] + gap])
    y = np.sin(3 * inputs.sum(axis=1))
    mean, variance = map(np.asarray, GP(KERNEL, inputs, y, 0.0).predict(inputs))
    np.testing.assert_allclose(mean, y, atol=1e-5)
    assert np.all((variance >= 0) & (variance < 1e-8))


def test_gradients_are_finite_at_training_points(quick_compiles):
    def total(gp, points):
        return sum(map(jnp.sum, gp.band(points)))

    slopes = jax.jit(lambda: [jax.grad(total, 1)(GP(Matern(nu=nu), X, Y, 0.0), X) for nu in (0.5, 2.5)])()
    assert np.all(np.isfinite(slopes))


def test_samples_have_the_posterior_covariance():
    gp = GP(KERNEL, X, Y, 0.01)
    samples = np.asarray(gp.sample(0, np.concatenate([NEW[:15], NEW[:1]]), 20_000))
    np.testing.assert_allclose(samples[:, 0], samples[:, -1], atol=1e-4)
    np.testing.assert_allclose(samples.mean(axis=0)[:15], np.asarray(gp.predict(NEW)[0])[:15], atol=0.04)
    np.testing.assert_allclose(np.cov(samples.T)[:15, :15], np.asarray(gp.covariance(NEW))[:15, :15], atol=0.06)


def test_mauna_loa_at_the_published_values(shared):
    time, co2 = np.loadtxt(shared / "regression" / "co2_monthly.csv", delimiter=",", skiprows=1).T
    assert GP(mauna_loa_kernel(), time, co2 - co2.mean(), 0.19**2).log_evidence() == pytest.approx(
        -117.022637, abs=1e-6
    )


def mauna_loa_kernel():
    seasons = RBF(2.4**2, 90) * Periodic(1, 1.3, 1)
    return RBF(66**2, 67) + seasons + RationalQuadratic(0.66**2, 1.2, 0.78) + RBF(0.18**2, 0.134)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GP("rbf", X, Y, 0.1), "gprjax.fit"),
        (lambda: GP(KERNEL, X, Y[:5], 0.1), "12 rows"),
        (lambda: GP(KERNEL, X, Y * np.nan, 0.1), "y must be finite"),
        (lambda: GP(KERNEL, X, Y, -1), "noise_variance must be zero or positive"),
        (lambda: GP(KERNEL, X, Y, [1, 2]), "one per row"),
        (lambda: GP(KERNEL, X, Y, 0.1, mean=lambda X: X), "one value per row"),
        (lambda: GP(KERNEL, X, Y, 0.1, mean=lambda X: np.sin(X[:, 0])), "jax.numpy"),
        (lambda: GP(KERNEL, X, Y, 0.1).predict(NEW[:, :2]), "3 inputs"),
        (lambda: GP(KERNEL, X, Y, 0.1).band(NEW, 95), "between 0 and 1"),
        (lambda: GP(KERNEL, X, Y, 0.1).covariance(np.zeros((10**6, 3))), "Use `predict`"),
        (lambda: GP(RBF(), np.zeros(10**6), np.zeros(10**6), 0.1), "inducing=256"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
