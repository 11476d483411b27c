import jax
import numpy as np
import pytest

import gprjax
from tests.estimation.conftest import FLOW, PULSE, TIMES, VOLUME, tank, washout


@pytest.fixture(scope="module")
def result():
    measured = washout(VOLUME) + 0.02 * np.random.default_rng(0).normal(size=len(TIMES))
    return gprjax.estimate(tank(measured), ["volume", "gain"])


def test_draws_follow_the_posterior_and_have_a_leading_axis_on_every_leaf(result):
    draws = result.draws(0, 2000)
    assert {len(leaf) for leaf in jax.tree.leaves(draws)} == {2000}
    assert np.mean(draws.column.volume) == pytest.approx(result["volume"].value, rel=2e-3)
    assert np.std(draws.column.volume) == pytest.approx(result["volume"].std, rel=0.06)


def test_a_band_of_draws_keeps_the_feed_of_its_process_and_agrees_with_the_closed_form(result):
    other = result.processes[0].replace(feed=gprjax.Feed.pulse(3.0, PULSE, 300, FLOW), times=TIMES)
    draws = result.draws(1, 16)
    expected = [3 * washout(volume) for volume in np.asarray(draws.column.volume)]
    np.testing.assert_allclose(gprjax.band(other, draws).draws[..., 0], expected, atol=3e-3)
    moved = result.draws(1, 16, into=other)
    np.testing.assert_array_equal(moved.column.volume, draws.column.volume)
    assert np.max(moved.feed.concentrations) == 3


def test_a_prediction_shows_a_peak_that_even_times_would_miss(result):
    predicted = result.predict(feed=gprjax.Feed.pulse(1.0, PULSE, 3e5, FLOW))
    assert predicted.outlet.max() == pytest.approx(washout(result["volume"].value).max(), rel=0.03)
