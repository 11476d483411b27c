import jax
import numpy as np
import pytest

from gprjax.column.blocks import Tridiagonal


@pytest.mark.parametrize(("blocks", "size"), [(1, 5), (6, 1), (4, 3)])
def test_against_a_dense_solve(blocks, size):
    rng = np.random.default_rng(0)
    lower, middle, upper = rng.normal(size=(3, blocks, size, size, 2))
    middle += 8 * np.eye(size)[..., None]
    right = rng.normal(size=(blocks, size, 2))
    ours = jax.jit(lambda *bands: Tridiagonal.factorise(*bands).solve(right))(lower, middle, upper)
    for point in range(2):
        bands = zip((-1, 0, 1), (lower, middle, upper), strict=True)
        dense = sum(np.einsum("ij,iab->iajb", np.eye(blocks, k=k), band[..., point]) for k, band in bands)
        expected = np.linalg.solve(dense.reshape(blocks * size, -1), right[..., point].ravel())
        np.testing.assert_allclose(np.ravel(ours[..., point]), expected, atol=1e-13)
