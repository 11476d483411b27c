import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import qmc

from gprjax.inference.starts import DescentRound, best_apart, lowest, minimise_from, spread


def two_wells(point):
    return jnp.sum((point**2 - 1) ** 2 + 0.3 * point)


def test_only_the_best_starts_go_on_and_the_deeper_well_wins():
    starts = jnp.array([[1.5], [-1.2], [0.3], [-1.0]])
    ends = minimise_from(two_wells, starts, [DescentRound(3), DescentRound(2, 100, 1e-13)])
    assert ends.converged.tolist() == [False, True, True, False]
    assert ends.evaluations[0] == 1 and ends.evaluations[3] == 0 and ends.value[3] == np.inf
    assert_allclose(lowest(ends).point, np.roots([4, 0, -4, 0.3]).min(), atol=1e-6)


def test_neighbours_of_a_chosen_candidate_are_passed_over():
    candidates = jnp.linspace(-2, 2, 40)[:, None]
    chosen = best_apart(candidates, jnp.array([two_wells(each) for each in candidates]), 2)
    assert_allclose(chosen[:, 0], [-1, 1], atol=0.1)


def test_spread_points_are_more_even_than_random_ones():
    random = np.random.default_rng(0)
    assert qmc.discrepancy(spread(128, 3)) < min(qmc.discrepancy(random.uniform(size=(128, 3))) for _ in range(20))
