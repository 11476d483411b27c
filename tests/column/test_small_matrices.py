import jax
import numpy as np
import pytest

from gprjax.column.space.small_matrices import Tridiagonal


@pytest.mark.parametrize(("blocks", "size", "points"), [(1, 5, 2), (6, 1, 2), (4, 3, 2), (3, 25, 1), (2, 40, 1)])
def test_against_a_dense_solve(blocks, size, points):
    rng = np.random.default_rng(0)
    lower, middle, upper = rng.normal(size=(3, blocks, size, size, points))
    middle += max(8, 2 * size) * np.eye(size)[..., None]
    right = rng.normal(size=(blocks, size, points))

    def solved(*bands):
        factors = Tridiagonal.factorise(*bands)
        return factors.solve(right), factors.last_columns(1)

    ours, last_column = jax.jit(solved)(lower, middle, upper)
    for point in range(points):
        bands = zip((-1, 0, 1), (lower, middle, upper), strict=True)
        dense = sum(np.einsum("ij,iab->iajb", np.eye(blocks, k=k), band[..., point]) for k, band in bands)
        expected = np.linalg.solve(dense.reshape(blocks * size, -1), right[..., point].ravel())
        np.testing.assert_allclose(np.ravel(ours[..., point]), expected, atol=1e-13)
        expected = np.linalg.inv(dense.reshape(blocks * size, -1))[:, -1]
        np.testing.assert_allclose(np.ravel(last_column[..., point]), expected, atol=1e-13)
