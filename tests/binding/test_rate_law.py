import jax.numpy as jnp
import numpy as np
import pytest

import gprjax
from gprjax.binding import Binding
from gprjax.binding.base import AbstractIsotherm
from gprjax.binding.converted import Converted
from gprjax.binding.rate_law import residual_jacobian
from gprjax.column import Feed, Process, Solver, Tank

AFFINITY = np.array([[2.0, 6.0]])


class ImplicitLangmuir(AbstractIsotherm):
    """Competitive Langmuir of capacity 5, with affinities over one condition, known only through its equation."""

    nbound, nconditions, labels, data = (1, 1), 1, None, None

    def mean_rows(self, x):
        raise AssertionError("rapid equilibrium must not ask for a root")

    def imbalance_rows(self, x, q):
        return q - AFFINITY / x[:, 2:] * x[:, :2] * (5 - q.sum(axis=1, keepdims=True))

    def summary(self):
        return "implicit"


def test_an_implicit_isotherm_reaches_the_column_through_its_wrappers():
    scales = np.array([10.0, 0.5])
    isotherm = Converted(ImplicitLangmuir().at(2.0), scales, scales, (1, 0), None)
    tank = Tank(1e-6, solid_volume=2e-7, binding=Binding(isotherm, 1.0, kinetic=False))
    solution = gprjax.simulate(Process(tank, Feed([2000], [scales * [0.3, 1.0]], 1e-7), solver=Solver(None, 1e-8)))
    c = np.array([1.0, 0.3])
    q = 5 * AFFINITY[0] / 2 * c / (1 + AFFINITY[0] / 2 @ c)
    np.testing.assert_allclose(solution.balance.held, scales * (1e-6 * c + 2e-7 * q)[::-1], rtol=1e-6)


def test_kinetic_and_rapid_states_side_by_side():
    binding = Binding(gprjax.Langmuir([5.0, 5.0], AFFINITY[0]), [0.5, 3.0], kinetic=[True, False])
    c, q = np.array([1.0, 0.5]), np.array([0.2, 0.1])
    np.testing.assert_allclose(binding.residual(c, q), np.array([0.5, 3.0]) * (q - 5 * AFFINITY[0] * c / 6))


@pytest.mark.parametrize("count", [2, 6])
def test_the_jacobian_along_any_axis(count):
    rng = np.random.default_rng(0)
    matrix, c, q = rng.normal(size=(3, count)), rng.normal(size=(4, count, 5)), rng.normal(size=(4, 3, 5))
    by_c, by_q = residual_jacobian(lambda c, q: q**2 + jnp.einsum("sc,rca->rsa", matrix, jnp.sin(c)), c, q, axis=1)
    np.testing.assert_allclose(by_c, np.einsum("sc,rca->rsca", matrix, np.cos(c)))
    np.testing.assert_allclose(by_q, np.einsum("st,rta->rsta", np.eye(3), 2 * q))
