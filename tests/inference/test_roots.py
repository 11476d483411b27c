import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose
from scipy.special import lambertw

from gprjax.inference.roots import rising_root


def root(equation, y, start=0.0):
    return rising_root(equation, y, jnp.full_like(y, -30), jnp.full_like(y, 30), jnp.full_like(y, start))


def test_a_root_and_two_derivatives_match_lamberts_function():
    def w(y):
        return root(lambda x, y: x + jnp.exp(x) - y, y)

    y = np.linspace(-20, 20, 9)
    lambert = lambertw(np.exp(y)).real
    assert_allclose(jax.jit(w)(y), y - lambert, rtol=1e-12)
    assert_allclose(jax.jit(jax.vmap(jax.grad(w)))(y), 1 / (1 + lambert), rtol=1e-10)
    assert_allclose(jax.jit(jax.vmap(jax.hessian(w)))(y), -lambert / (1 + lambert) ** 3, rtol=1e-9)


def test_it_ends_where_newton_alone_would_circle_and_passes_nan_on():
    found = root(lambda x, y: jnp.arctan(x - y), np.array([0.0, 5.0, np.nan]), start=1.3917452)
    assert_allclose(found, [0, 5, np.nan], atol=1e-12)
