import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from gprjax import GP, ConvergenceError, InputError
from gprjax.kernels import RBF
from gprjax.regression import Constraint, Surrogate, maximise, suggest
from tests.regression.decisions.test_scenario import GAIN, GRID, LOAD, SQUARE, X, normal

pytestmark = pytest.mark.usefixtures("quick_compiles")


def test_runs_made_together_lie_apart_although_the_noise_is_large():
    noisy = GP(RBF(1, 1.0), X, X.sum(axis=1), 0.1)
    runs = suggest(noisy, SQUARE, count=2)
    assert pdist(runs).min() > 0.05
    np.testing.assert_allclose(suggest(noisy, SQUARE, pending=runs[:1]), runs[1])


def test_without_a_feasible_point_the_run_is_the_one_most_likely_to_be_feasible():
    run = suggest(GAIN, SQUARE, subject_to=Constraint(LOAD, below=-1))
    assert normal(LOAD, run).logcdf(-1)[0] >= normal(LOAD, GRID).logcdf(-1).max() - 1e-6


def test_a_limit_of_zero_on_a_logarithm_leads_to_the_likeliest_new_low():
    positive = Constraint(Surrogate((LOAD,), (False, False), (True,), False, None), below=0)
    run, new_low = suggest(GAIN, SQUARE, subject_to=positive), X.sum(axis=1).min() - X.sum(axis=1).std() / 2
    assert normal(LOAD, run).logcdf(new_low)[0] >= normal(LOAD, GRID).logcdf(new_low).max() - 1e-6
    with pytest.raises(InputError, match="log_outputs=False"):
        maximise(GAIN, SQUARE, subject_to=positive)


def test_candidates_are_chosen_once_and_by_their_merit():
    candidates = np.random.default_rng(1).uniform(size=(16, 2))
    order = np.argsort(-normal(GAIN, candidates).std())
    np.testing.assert_array_equal(suggest(GAIN, goal="explore", candidates=candidates), candidates[order[0]])
    other = suggest(GAIN, goal="explore", candidates=candidates[order[:2]], pending=candidates[order[0]])
    np.testing.assert_array_equal(other, candidates[order[1]])
    with pytest.raises(InputError, match="Only 0 different candidates"):
        suggest(GAIN, {0: (2, 3)}, candidates=candidates)


def test_a_formula_holds_exactly():
    def radius(x):
        return jnp.hypot(x[0], x[1])

    best = maximise(GAIN, SQUARE, subject_to=Constraint(radius, below=0.6))
    assert 0 <= best.value - normal(GAIN, GRID).mean()[np.hypot(*GRID.T) <= 0.6].max() < 0.01
    assert (
        np.hypot(*best.x) <= 0.6 and np.hypot(*suggest(GAIN, SQUARE, subject_to=Constraint(radius, below=0.6))) <= 0.6
    )
    with pytest.raises(ConvergenceError, match="Relax them"):
        suggest(GAIN, SQUARE, subject_to=Constraint(radius, below=-1))
    with pytest.raises(InputError, match=r"jax\.numpy"):
        suggest(GAIN, SQUARE, subject_to=Constraint(lambda x: float(x[0]), below=1))
