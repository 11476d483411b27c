import jax
import numpy as np
import pytest
from scipy import integrate, stats

from gprjax import GP, ConvergenceError, InputError
from gprjax.kernels import RBF
from gprjax.regression import Constraint, Surrogate, maximise, minimise, suggest
from gprjax.regression.decisions.acquisition import log_improvement

pytestmark = pytest.mark.usefixtures("quick_compiles")

X = np.random.default_rng(0).uniform(size=(12, 2))
GAIN = GP(RBF(1, 0.3), X, np.sin(5 * X[:, 0]) * X[:, 1], 1e-4)
LOAD = GP(RBF(1, 0.6), X, X.sum(axis=1), 1e-4)
SQUARE = [(0, 1), (0, 1)]
GRID = np.stack(np.meshgrid(*[np.linspace(0, 1, 256)] * 2), axis=-1).reshape(-1, 2)


def normal(model, points):
    mean, variance = map(np.asarray, model.predict(points))
    return stats.norm(mean, np.sqrt(variance))


@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.1])
def test_extremes_at_a_confidence_match_a_fine_grid(confidence):
    best, worst = (find(GAIN, SQUARE, confidence=confidence) for find in (maximise, minimise))
    assert 0 <= best.value - normal(GAIN, GRID).isf(confidence).max() + 1e-9 < 1e-3
    assert 0 <= normal(GAIN, GRID).ppf(confidence).min() - worst.value + 1e-9 < 1e-3
    assert best.value == pytest.approx(normal(GAIN, best.x).isf(confidence)[0])


@pytest.mark.parametrize("above", [None, 0.7])
def test_a_chance_constraint_is_met_exactly(above):
    def chance(points):
        return normal(LOAD, points).cdf(0.8) - normal(LOAD, points).cdf(above or -np.inf)

    best = maximise(GAIN, SQUARE, subject_to=Constraint(LOAD, above, 0.8, probability=0.9))
    assert 0.9 <= chance(best.x)[0] < 0.901 and best.probabilities[0] == pytest.approx(chance(best.x)[0])
    assert 0 <= best.value - normal(GAIN, GRID).mean()[chance(GRID) >= 0.9].max() < 0.01
    assert "holds with probability 0.900" in best.summary()


def test_logarithmic_scales_and_a_held_input():
    logarithmic = Surrogate((GAIN,), (True, False), (True,), False, None)
    best = maximise(logarithmic, {"x1": (1, np.e), "x2": 0.4}, confidence=0.9)
    plain = maximise(GAIN, {0: (0, 1), 1: 0.4}, confidence=0.9)
    np.testing.assert_allclose([*best.x, best.value], [np.exp(plain.x[0]), 0.4, np.exp(plain.value)], rtol=1e-5)


def test_suggestions_have_the_largest_improvement_or_variance():
    def improvement(points):
        belief = normal(GAIN, points)
        z = (belief.mean() - normal(GAIN, X).mean().max()) / belief.std()
        return belief.std() * (stats.norm.pdf(z) + z * stats.norm.cdf(z))

    assert improvement(suggest(GAIN, SQUARE))[0] >= improvement(GRID).max() - 1e-9
    first, second = suggest(GAIN, SQUARE, goal="explore", count=2)
    assert normal(GAIN, first).std()[0] >= normal(GAIN, GRID).std().max() - 1e-9
    assert np.linalg.norm(first - second) > 0.2


def test_log_improvement_holds_where_the_improvement_underflows():
    z = np.array([3, 0, -1, -5, -50, -2000.0])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(log_improvement)))(z)
    for each, value in zip(z, values, strict=True):
        scale = max(1, -each)
        ratio = integrate.quad(lambda t, z=each, s=scale: t * np.exp(z * t / s - (t / s) ** 2 / 2), 0, 60)[0] / scale**2
        assert value == pytest.approx(stats.norm.logpdf(each) + np.log(ratio), abs=1e-5)
    assert np.all(np.asarray(slopes) > 0)


def test_impossible_or_malformed_requests_are_refused():
    with pytest.raises(ConvergenceError, match="Relax them"):
        maximise(GAIN, SQUARE, subject_to=[Constraint(LOAD, below=-5)])
    for options, message in [
        ({"bounds": [(0, 1)]}, "each of 2 inputs"),
        ({"bounds": {"x1": (1, 0)}}, "in that order"),
        ({"confidence": 95}, "between 0 and 1"),
        ({"subject_to": [Constraint(LOAD)]}, "range that exists"),
        ({"subject_to": [LOAD]}, "must hold constraints"),
    ]:
        with pytest.raises(InputError, match=message):
            maximise(GAIN, **options)


def test_outside_sees_combinations_that_were_never_measured():
    line = np.linspace(0, 1, 12)
    distances = GP(RBF(1, 0.3), np.column_stack([line, 100 * line]), line, 1e-4).outside([[0.5, 50], [0, 100]])
    np.testing.assert_allclose(distances, [0, np.sqrt(0.5)])
