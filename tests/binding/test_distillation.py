import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gprjax
from gprjax import Binding, ConvergenceError, FunctionIsotherm, InputError, Langmuir, distil


@pytest.mark.parametrize(("affinity", "upper"), [([2e9], [1e-9]), ([500.0], [1.0]), ([4.0, 20.0], [1.0, 0.5])])
def test_loadings_and_initial_slopes_are_within_what_is_reported(affinity, upper):
    affinity, capacity = np.array(affinity), np.linspace(100, 60, len(upper))
    found = distil(Langmuir(capacity, affinity), upper)
    c = np.random.default_rng(0).uniform(0, 1, (20_000, len(upper))) ** 3 * upper
    q = capacity * affinity * c / (1 + c @ affinity)[:, None]
    largest = capacity * affinity * upper / (1 + affinity * upper)
    assert np.max(np.abs(found.isotherm(c) - q) / largest) <= found.error <= 1e-3
    slopes = -np.diag(Binding(found.isotherm, 1.0).jacobian(c[0] * 0, q[0])[0])
    assert found.slope_error <= 0.01
    assert_allclose(slopes, capacity * affinity, rtol=found.slope_error)


def test_a_limit_out_of_reach_is_refused_and_a_looser_one_is_met():
    rough = FunctionIsotherm(lambda c: c + 0.01 * jnp.floor(300 * c) % 0.02)
    with pytest.raises(ConvergenceError, match="loosen the limits"):
        distil(rough, 1.0, tolerance=1e-7)
    assert distil(rough, 1.0, tolerance=0.05, slope_tolerance=0.5).error <= 0.05


def test_an_infinite_initial_slope_is_refused():
    with pytest.raises(InputError, match="no finite slope"):
        distil(FunctionIsotherm(jnp.sqrt), 1.0)


def test_an_approximation_claims_no_measurements_and_no_error_bars(tmp_path):
    gprjax.save(tmp_path / "a.gprjax", gprjax.distil(gprjax.Langmuir(3.0, 0.5), 2.0).isotherm)
    approximation = gprjax.load(tmp_path / "a.gprjax")
    assert np.isnan(approximation.data.q).all()
    assert approximation.std(1.0) == 0
    tank = gprjax.Tank(1e-6, solid_volume=1e-6, binding=gprjax.Binding(approximation, 1.0))
    with pytest.raises(gprjax.InputError, match="no error bars"):
        gprjax.band(gprjax.Process(tank, gprjax.Feed.closed(10)))
