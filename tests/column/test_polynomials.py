import numpy as np
import pytest
from scipy.special import roots_jacobi

from gprjax.column.space.polynomials import gauss


@pytest.mark.parametrize("points", [1, 2, 5, 63])
@pytest.mark.parametrize("powers", [(0.0, 0.0), (1.0, 0.5)])
def test_gauss_rules_are_scipys(points, powers):
    nodes, weights = roots_jacobi(points, *powers)
    np.testing.assert_allclose(gauss(points, *powers), [(nodes + 1) / 2, weights / weights.sum()], rtol=1e-10)
