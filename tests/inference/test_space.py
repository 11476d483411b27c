import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from gprjax import Free, InputError
from gprjax.inference.descent import minimise
from gprjax.inference.space import Space

STARTS = np.array([-3.0, 2.0, 5.0, 0.3, 0.2, 0.5, 7.0])
SPACE = Space.join(
    [
        Space.of(Free("open"), -3.0, "real", 10.0),
        Space.of(Free("floored", lower=1), 2.0, "positive"),
        Space.of(Free("capped", upper=8, prior=(4, 2)), 5.0, "real", 4.0),
        Space.of(Free("fraction"), 0.3, "fraction"),
        Space.of(Free("both", lower=0.1, upper=[0.4, 0.6]), [0.2, 0.5], "fraction"),
        Space.of(Free("started", start=7, prior=(6, 3)), 0.0, "positive"),
    ]
)


def test_levels_are_logarithms_logits_or_scaled_values():
    expected = [-0.3, np.log(2), 1.25, *special.logit([0.3, 0.2, 0.5]), np.log(7)]
    assert_allclose(SPACE.start, expected, atol=1e-15)
    assert_allclose(SPACE.values(SPACE.start), STARTS)
    assert_allclose(SPACE.slopes(SPACE.start), np.diag(jax.jacfwd(SPACE.values)(SPACE.start)))


def test_priors_are_normal_in_levels():
    def log_density(levels):
        values = SPACE.values(levels)
        return stats.norm.logpdf(values[2], 4, 2) + stats.norm.logpdf(np.log(values[6]), np.log(6), 0.5)

    other = SPACE.start + 0.7
    assert_allclose(SPACE.penalty(other) - SPACE.penalty(SPACE.start), log_density(SPACE.start) - log_density(other))


def test_every_coordinate_is_within_the_bounds_in_numpy_and_under_jit():
    compiled = jax.jit(lambda space, coordinates: space.levels_at(coordinates))
    for coordinates in np.random.default_rng(0).normal(size=(50, SPACE.size)) * 5:
        levels = SPACE.levels_at(coordinates)
        assert np.all((levels >= SPACE.lower) & (levels <= SPACE.upper))
        assert_allclose(compiled(SPACE, coordinates), levels, atol=1e-13)
        assert_allclose(SPACE.levels_at(SPACE.coordinates(levels, margin=0)), levels, atol=1e-12)


def test_a_descent_leaves_a_bound_and_finds_the_optimum_that_scipy_does():
    target = np.array([1.0, -2.0, 5.0, 0.4, -1.0, -4.0, 1.0])

    def misfit(levels):
        return jnp.sum((levels - target) ** 2) + levels[0] * levels[4] / 2

    start = SPACE.coordinates(np.where(np.isfinite(SPACE.upper), SPACE.upper, SPACE.start))
    found = minimise(lambda coordinates: misfit(SPACE.levels_at(coordinates)), jnp.asarray(start), 500, 1e-13)
    bounds = optimize.Bounds(SPACE.lower, SPACE.upper)
    expected = optimize.minimize(misfit, SPACE.start, jac=jax.grad(misfit), bounds=bounds, tol=1e-14).x
    assert_allclose(SPACE.levels_at(found.point), expected, atol=1e-5)


def test_values_without_a_level_cannot_move():
    space = Space.of(Free("rates", lower=2), [0.0, 1.0, np.nan], "positive")
    assert space.movable.tolist() == [False, True, False]
    assert_allclose(space.take(space.movable).start, np.log(2))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"lower": 2, "upper": 1}, "no room"),
        ({"upper": -1}, "no room"),
        ({"lower": [1, 2, 3]}, "one per element"),
        ({"start": 3, "upper": 2}, "outside"),
        ({"prior": (1,)}, "a mean and a standard"),
        ({"prior": (-1, 1)}, "needs a mean"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(InputError, match=words):
        Space.of(Free("rates", **options), [1.0, 2.0], "positive")
