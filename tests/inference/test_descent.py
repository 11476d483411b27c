import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

from gprjax.inference.descent import minimise


def rosenbrock(point):
    return jnp.sum(100 * (point[1:] - point[:-1] ** 2) ** 2 + (1 - point[:-1]) ** 2)


def test_random_quadratics_under_vmap_reach_their_closed_form_minima():
    random = np.random.default_rng(0)
    roots, pulls = random.normal(size=(20, 8, 5)), random.normal(size=(20, 5))
    curvatures = roots.transpose(0, 2, 1) @ roots

    def descend(curvature, pull):
        return minimise(lambda point: point @ curvature @ point / 2 - pull @ point, jnp.zeros(5), 500, 1e-13)

    found = jax.vmap(descend)(curvatures, pulls)
    assert found.converged.all()
    assert_allclose(found.point, np.linalg.solve(curvatures, pulls[..., None])[..., 0], atol=1e-5)


def test_the_budget_is_kept_and_a_descent_that_spends_it_has_not_converged():
    descend = jax.jit(lambda evaluations: minimise(rosenbrock, jnp.array([-1.2, 1.0]), evaluations, 1e-14))
    assert_allclose([descend(1).value, *descend(1).gradient], [24.2, -215.6, -88])
    assert descend(10).evaluations == 10 and not descend(10).converged
    assert descend(1000).converged and descend(1000).evaluations < 100
    assert_allclose(descend(1000).point, 1, atol=1e-6)


def test_an_undefined_value_is_a_step_too_far_and_an_undefined_start_is_a_failure():
    descend = jax.jit(lambda start: minimise(lambda point: jnp.sum(50 * point - jnp.log(point)), start, 200, 1e-13))
    assert_allclose(descend(jnp.array([0.5])).point, 0.02, rtol=1e-5)
    failed = descend(jnp.array([-1.0]))
    assert not failed.converged and failed.value == np.inf and failed.evaluations == 1
