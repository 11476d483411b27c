"""Most tables here have one input and 49 to 64 rows, so that they share compiled code."""

from contextlib import contextmanager

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gprjax
from gprjax import ConvergenceError, InputError, LogNormal, fit, fit_many
from gprjax.core import solved
from gprjax.inference.likelihoods import Likelihood
from gprjax.kernels import RBF, Periodic
from gprjax.regression.fitting import batches, guesses, search
from tests.regression.test_exact import mauna_loa_kernel

X = np.sort(np.random.default_rng(0).uniform(size=60))
NOISE = np.random.default_rng(1).normal(size=60)
Y = np.sin(6 * X) + 0.1 * NOISE
GRID = np.linspace(0, 1, 64)


def predicted(model, points=GRID, **options):
    mean, variance = map(np.asarray, model.predict(points, **options))
    return mean, np.sqrt(variance)


@pytest.fixture(scope="module")
def model():
    return fit(X, Y)


def test_snelson_evidence(shared):
    x, y = np.loadtxt(shared / "regression" / "snelson.csv", delimiter=",", skiprows=1).T
    gp = fit(x, y, RBF())
    assert gp.log_evidence() == pytest.approx(-55.564709, abs=1e-6)
    fitted = gp.kernel.variance, gp.kernel.lengthscale, gp.noise_variance
    np.testing.assert_allclose(fitted, [0.68328, 0.59676, 0.079595], rtol=1e-3)


def test_mauna_loa_evidence(shared):
    time, co2 = np.loadtxt(shared / "regression" / "co2_monthly.csv", delimiter=",", skiprows=1).T
    assert fit(time, co2, mauna_loa_kernel(), starts=1).log_evidence() > -115.06


def test_default_recovers_the_function_and_the_noise(model):
    mean, std = predicted(model)
    assert np.all(np.abs(mean - np.sin(6 * GRID)) < 3 * std) and std.max() < 0.15
    assert np.sqrt(model.noise_variance) == pytest.approx(0.1 * NOISE.std(), rel=0.1)
    np.testing.assert_array_equal(np.column_stack([model.X, model.y]), np.column_stack([X, Y]))


@pytest.mark.parametrize(("by_x", "by_y", "shift"), [(1e9, 1e-9, 0), (1e-9, 1e9, 0), (1, 1, 1e4)])
@pytest.mark.parametrize("kernel", [None, RBF()])
def test_units_do_not_matter(kernel, by_x, by_y, shift):
    plain, scaled = fit(X, Y, kernel), fit(X * by_x + shift, Y * by_y + shift, kernel)
    mean, std = predicted(scaled, 3 * GRID * by_x + shift)
    np.testing.assert_allclose([(mean - shift) / by_y, std / by_y], predicted(plain, 3 * GRID), atol=1e-6)
    assert scaled.log_evidence() == pytest.approx(float(plain.log_evidence()) - 60 * np.log(by_y), abs=1e-6)


@pytest.mark.parametrize("truth", [lambda x: np.sin(6 * x), lambda x: 2 * x, lambda x: np.tanh(3 * x)])
def test_bands_keep_growing_far_from_the_data(truth):
    gp = fit(X, truth(X) + 0.05 * NOISE)
    far = X.max() + np.ptp(X) * np.array([166, 830])
    mean, std = predicted(gp, far)
    assert std[1] > 4 * std[0] and np.all(np.abs(mean - truth(far)) < 3 * std)
    np.testing.assert_allclose(gp.outside([0.5, *far]), [0, 166, 830])


def test_doubt_is_the_change_of_the_mean_with_the_hyperparameters(model):
    gp = model.gps[0]

    def moments(direction, step):
        kernel = jax.tree.map(lambda value, change: value + step * change[direction], gp.kernel, gp.doubt.kernel)
        noise = gp.noise_variance + step * gp.doubt.noise[direction]
        return gprjax.GP(kernel, X, Y, noise, mean=gp.mean).predict(2 * GRID)

    moments = jax.jit(moments)
    shifts = [(np.asarray(moments(i, 1e-5)[0]) - np.asarray(moments(i, -1e-5)[0])) / 2e-5 for i in range(5)]
    expected = np.asarray(gp.doubt.widening * moments(0, 0.0)[1]) + np.sum(np.square(shifts), axis=0)
    np.testing.assert_allclose(predicted(model, 2 * GRID)[1] ** 2, expected, rtol=1e-5)
    np.testing.assert_allclose(np.diag(model.covariance(2 * GRID)), expected, rtol=1e-5)


def test_bands_cover_functions_drawn_from_unknown_gps():
    random, inside = np.random.default_rng(2), []
    for _ in range(150):
        x = random.uniform(size=12 + 64)
        s = np.sqrt(5) * np.abs(x[:, None] - x) / np.exp(random.uniform(np.log(0.1), 0))
        f = np.linalg.cholesky((1 + s + s**2 / 3) * np.exp(-s) + 1e-10 * np.eye(76)) @ random.normal(size=76)
        mean, std = predicted(fit(x[:12], f[:12] + 0.1 * random.normal(size=12)), x[12:])
        inside.append(np.abs(f[12:] - mean) < 1.96 * std)
    assert 0.92 < np.mean(inside) < 0.98


@pytest.mark.parametrize("kernel", [None, RBF()])
@pytest.mark.parametrize("truth", [lambda x: np.sin(70 * x), lambda x: 3 * x**2 + 0.3 * np.sin(60 * x)])
def test_a_fast_wave_is_not_taken_for_noise(truth, kernel):
    x = np.linspace(0, 1, 60)
    assert np.std(predicted(fit(x, truth(x) + 0.02 * NOISE, kernel))[0] - truth(GRID)) < 0.05


@pytest.mark.parametrize("kernel", [None, RBF()])
@pytest.mark.parametrize("noise", [None, 0.0])
@pytest.mark.parametrize("gap", [0, 1e-9])
def test_repeated_inputs_without_noise(kernel, noise, gap):
    x = np.concatenate([X[::2], X[::2] + gap])
    mean, std = predicted(fit(x, np.sin(6 * x), kernel, noise_variance=noise), x)
    np.testing.assert_allclose(mean, np.sin(6 * x), atol=1e-4)
    assert np.all(std < 1e-3)


@pytest.mark.parametrize("kernel", [None, RBF()])
def test_constant_targets_and_inputs(kernel):
    for level in (0.0, 0.1, -3e12):
        mean, std = predicted(fit(X, np.full(60, level), kernel))
        assert np.all(mean == level) and np.all(std < 1e-3 * (abs(level) or 1))
    mean, std = predicted(fit(np.full(60, 2.0), Y, kernel), [2.0, 3.0], noise=True)
    assert mean[0] == pytest.approx(Y.mean()) and std[0] == pytest.approx(Y.std(), rel=0.15)


def test_a_smooth_function_without_noise_is_found_to_many_digits():
    inside = X.min() + np.ptp(X) * GRID
    assert np.abs(predicted(fit(X, np.sin(3 * X)), inside)[0] - np.sin(3 * inside)).max() < 2e-6


def test_a_single_row():
    mean, std = predicted(fit([2.0], [5.0]), [2.0, 4.0])
    assert np.all(mean == 5) and 0 < std[0] < std[1] < np.inf


@contextmanager
def compiling_nothing():
    compiled = []

    def listen(event, *_, **__):
        compiled.extend([event] * ("compile" in event))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not compiled


def test_new_values_and_similar_lengths_compile_nothing(model):
    model.predict(GRID)
    model.leave_one_out()
    with compiling_nothing():
        other = fit(3 * X[:53], Y[:53] ** 2).condition([0.5], [1.0])
        other.predict(GRID[:57])
        other.leave_one_out()


def test_a_growing_table_compiles_nothing_whatever_the_default_chooses(quick_compiles):
    gprjax.suggest(fit(X[::4], Y[::4] + 9 * (np.arange(15) == 7)))
    with compiling_nothing():
        law, spoilt = fit(1 + X[::3], (1 + X[::3]) ** -3), fit(X[::2], Y[::2] + 9 * (np.arange(30) == 7))
        varying = fit(X, np.sin(6 * X) + 0.01 * np.exp(4 * X) * NOISE)
        for each in (law, spoilt, varying):
            gprjax.suggest(each)
    assert law.log_outputs == (True,) and spoilt.outliers and np.ndim(varying.noise_variance)
    # The standard form's solve must be accepted as the model's own.
    gp = law.gps[0]
    assert jax.jit(solved._checksum)((solved.without_records(gp.altered()), gp.solution)) == gp.kept.checksum


def test_conditioning_keeps_hyperparameters_and_learns_the_point(model):
    grown = model.condition([2.0], [4.0])
    assert eqx.tree_equal(grown.kernel, model.kernel) and len(grown.X) == 61
    mean, std = predicted(grown, [2.0, 0.5])
    assert mean[0] == pytest.approx(4, abs=0.1) and std[0] < 0.2


def test_draws_are_differentiable_functions_with_the_posterior_spread(model):
    draws = model.draws(0, 2000, features=64)
    points = np.array([0.3, 1.1, 30.0])
    values, (mean, std) = np.asarray(draws(points)), predicted(model, points)
    assert np.all(np.abs(values.mean(axis=0) - mean) < 0.1 * std)
    np.testing.assert_allclose(values.std(axis=0), std, rtol=0.1)
    one = jax.jit(jax.value_and_grad(lambda x, draw=draws[5]: draw(x)[0]))
    assert one(0.3)[0] == pytest.approx(values[5, 0])
    assert one(0.3)[1] == pytest.approx(float(one(0.3 + 1e-7)[0] - one(0.3 - 1e-7)[0]) / 2e-7, rel=1e-4)


def test_fixed_bounded_and_known_values():
    free = fit(X, Y, RBF())
    assert fit(X, Y, RBF(lengthscale=0.123), fixed="lengthscale").kernel.lengthscale == 0.123
    assert fit(X, Y, RBF(), bounds={"lengthscale": (None, 0.1)}).kernel.lengthscale == pytest.approx(0.1, rel=1e-5)
    assert fit(X, Y, RBF(), bounds={"noise_variance": (0.5, 2)}).noise_variance == pytest.approx(0.5, rel=1e-5)
    assert fit(X, Y, RBF(), bounds={"lengthscale": (0.01, 9)}).log_evidence() == pytest.approx(
        float(free.log_evidence())
    )
    assert fit(X, Y, RBF(), noise_variance=0.04).noise_variance == 0.04


def test_priors_a_fitted_mean_and_noise_per_row(quick_compiles):
    class Parabola(eqx.Module):
        height: jax.Array

        def __call__(self, X):
            return self.height * X[:, 0] ** 2

    noise = np.where(X < 0.5, 1e-4, 1.0)
    priors = {"lengthscale": LogNormal(0.02, 1e-3), "variance": lambda value: -1e4 * (jnp.log(value) + 12) ** 2}
    y = 7 * X**2 + np.sqrt(noise) * NOISE
    gp = fit(X, y, RBF(), mean=Parabola(jnp.array(1.0)), noise_variance=noise, priors=priors)
    np.testing.assert_allclose([gp.kernel.lengthscale, gp.kernel.variance], [0.02, np.exp(-12)], rtol=1e-3)
    np.testing.assert_array_equal(gp.noise_variance, noise)
    weights = np.linalg.solve(np.asarray(gp.kernel(X)) + np.diag(noise), X**2)
    assert gp.mean.height == pytest.approx(weights @ y / (weights @ X**2), rel=1e-5)


def test_another_likelihood_learns_noise_that_varies_between_rows(monkeypatch, quick_compiles):
    class TwoHalves(Likelihood):
        def patterns(self, predicted, steepness=None):
            second = 1.0 * (np.arange(len(predicted)) >= 30)
            return jnp.stack([1 - second, second])

    monkeypatch.setattr(guesses, "choose_likelihood", lambda *_: TwoHalves(np.zeros(()), np.full(2, 0.1)))
    noise = np.repeat([0.01, 0.3], 30) * NOISE
    gp = fit(X, np.sin(6 * X) + noise)
    fitted = np.sqrt(np.asarray(gp.noise_variance))
    np.testing.assert_allclose(fitted[[0, -1]], [noise[:30].std(), noise[30:].std()], rtol=0.2)
    _, std = predicted(gp, [X[15], X[45]])
    assert std[1] > 5 * std[0]


def test_a_period_and_a_linear_mean_are_found(quick_compiles):
    gp = fit(X, np.sin(2 * np.pi * X / 0.137) + 3 * X + 0.1 * NOISE, Periodic(), mean="linear")
    assert gp.kernel.period == pytest.approx(0.137, rel=0.01)
    assert gp.mean.slope[0] == pytest.approx(3, abs=0.15)


def test_frames_several_outputs_logarithms_and_missing_cells(tmp_path):
    targets = pd.DataFrame({"tau (s)": np.exp(Y), "margin": np.where(np.arange(60) == 7, np.nan, -Y)})
    frame = pd.DataFrame({"power (MW)": np.exp(X)})
    gp = fit(frame, targets, log_inputs=True, log_outputs="tau", skip_missing=True)
    plain, short = fit(X, Y), fit(np.delete(X, 7), -np.delete(Y, 7))
    asked = pd.DataFrame({"note": 1.0, "Power": np.exp(GRID)})

    mean, std = predicted(plain)
    lognormal = stats.lognorm(std, scale=np.exp(mean))
    expected = np.stack([[lognormal.mean(), lognormal.std()], predicted(short)], axis=-1)
    np.testing.assert_allclose(predicted(gp, asked), expected, atol=1e-5)
    np.testing.assert_allclose(np.asarray(gp.band(asked, 0.9).upper)[:, 0], lognormal.ppf(0.95), rtol=1e-5)
    assert gp.log_evidence() == pytest.approx(
        float(plain.log_evidence()) - Y.sum() + float(short.log_evidence()), abs=1e-4
    )
    assert np.isnan(gp.leave_one_out().residuals).nonzero() == ([7], [1])
    assert "log tau (s): exact GP on 60 rows" in gp.summary() and "margin: exact GP on 59 rows" in gp.summary()

    gprjax.save(tmp_path / "model.gprjax", gp)
    np.testing.assert_array_equal(predicted(gprjax.load(tmp_path / "model.gprjax"), asked), predicted(gp, asked))


def test_validation_on_new_measurements(model):
    y = np.sin(6 * GRID)
    mean, std = predicted(model, noise=True)
    assert model.validate(GRID, y).log_score == pytest.approx(stats.norm.logpdf(y, mean, std).mean())


def test_many_fits_in_step_equal_single_fits_and_one_failure_spoils_none(monkeypatch):
    tables = [Y, Y * np.nan, np.sin(70 * X), Y**2]
    single = [fit(X, tables[index], RBF()).log_evidence() for index in (0, 2, 3)]
    monkeypatch.setattr(batches, "batch_size", lambda objective: 2)
    first, failure, *rest = fit_many([X] * 4, tables, RBF(), throw=False)
    assert isinstance(failure, InputError)
    np.testing.assert_allclose([gp.log_evidence() for gp in (first, *rest)], single, atol=1e-3)
    with pytest.raises(InputError, match="Fit 1: "):
        fit_many([X] * 4, tables, RBF())


def test_a_search_that_does_not_converge_raises(monkeypatch):
    monkeypatch.setattr(search, "_EVALUATIONS", 2)
    with pytest.raises(ConvergenceError, match="did not converge"):
        fit(X, Y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": Y[:5]}, "60 rows and y has 5"),
        ({"y": np.where(X > 0.5, np.nan, Y)}, "skip_missing"),
        ({"X": X * np.inf}, "X must be finite"),
        ({"X": X * 1e200}, "Change its unit"),
        ({"kernel": "matren52"}, 'Did you mean "matern52"'),
        ({"kernel": RBF(1, [1, 2])}, "2 lengthscales for 1 inputs"),
        ({"mean": "quadratic"}, "no mean"),
        ({"log_outputs": True}, "positive to take its logarithm"),
        ({"log_inputs": "z"}, "no column"),
        ({"fixed": "lenghtscale"}, 'Did you mean "lengthscale"'),
        ({"bounds": {"lengthscale": (2, 1)}}, "no room"),
        ({"bounds": {"lengthscale": 2}}, "a pair"),
        ({"priors": {"lengthscale": 2}}, "log density"),
        ({"fixed": "noise_variance"}, "give its value"),
        ({"noise_variance": 1, "bounds": {"noise_variance": (1, 2)}}, "not fitted"),
        ({"inducing": 0}, "whole number"),
        ({"inducing": np.ones((4, 2))}, "1 inputs each"),
        ({"noise_variance": [1, 2]}, "one per row"),
        ({"X": np.arange(1e6), "y": np.arange(1e6), "inducing": False}, "GB of memory.*inducing=256"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit(**{"X": X, "y": Y} | options)


def test_a_mistyped_option_is_named_with_the_nearest_one():
    with pytest.raises(InputError, match=r'fit has no option "log_input"\. Did you mean "log_inputs"'):
        fit(X, Y, log_input=True)


def test_a_number_for_noise_is_the_variance_of_new_measurements(model):
    mean, std = predicted(model)
    np.testing.assert_allclose(predicted(model, noise=100.0), [mean, np.sqrt(std**2 + 100)])
    np.testing.assert_allclose(model.band(GRID, noise=4).upper, stats.norm.ppf(0.975, mean, np.sqrt(std**2 + 4)))
    np.testing.assert_allclose(model.covariance(GRID, noise=4) - model.covariance(GRID), 4 * np.eye(64), atol=1e-12)
    assert np.std(model.sample(0, GRID, 50, noise=100.0)) == pytest.approx(10, rel=0.05)
    with pytest.raises(InputError, match="noise must be zero or positive"):
        model.predict(GRID, noise=-1.0)


def test_noise_variances_and_rows_of_frames_are_matched_by_name():
    targets = pd.DataFrame({"a (m)": Y, "b": -Y})
    gp = fit(X, targets, RBF(), noise_variance=pd.DataFrame({"b": 0.04, "a (m2)": np.full(60, 0.01)}))
    np.testing.assert_allclose(gp.noise_variance, [0.01, 0.04])
    grown = gp.condition([2.0], pd.Series({"b": 5.0, "a": 7.0}), pd.Series({"b": 0.5, "a": 0.7}))
    np.testing.assert_allclose([grown.y[-1], np.array(grown.noise_variance)[:, -1]], [[7, 5], [0.7, 0.5]])

    plane = gprjax.GP(RBF(), pd.DataFrame({"p": X, "q": NOISE}), Y, 0.01)
    np.testing.assert_array_equal(plane(pd.Series({"note": "new", "q": 1.0, "p": 0.2})), plane([0.2, 1.0]))
    with pytest.raises(InputError, match='exactly one column "q"'):
        plane(pd.Series({"p": 0.2, "r": 1.0}))
