import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gprjax.core import blocks


@pytest.mark.parametrize("copied", [0, 10**6])
@pytest.mark.parametrize("count", [5, 16, 21])
def test_blocks_change_neither_values_nor_gradients(monkeypatch, count, copied):
    monkeypatch.setattr(blocks, "_COPIED_ENTRIES", copied)
    rows = np.random.default_rng(0).normal(size=(count, 2))

    def total(rows):
        return jnp.sum(blocks.map_blocks(jnp.sin, rows, 8) * np.arange(count, dtype=float)[:, None])

    value, gradient = jax.jit(jax.value_and_grad(total))(rows)
    assert_allclose(value, np.arange(count) @ np.sin(rows).sum(axis=1))
    assert_allclose(gradient, np.cos(rows) * np.arange(count)[:, None])


@pytest.mark.parametrize("count", [1, 8, 21])
def test_a_sum_over_blocks_is_the_sum_over_rows(count):
    rows, weights = np.random.default_rng(0).uniform(1, 2, (2, count))

    def total(rows, weights):  # a logarithm, which padding with zeros would spoil
        return blocks.map_reduce(lambda x, w: (w @ jnp.log(x), w / x), rows, weights, 8)

    (value, per_row), gradient = jax.jit(jax.value_and_grad(total, has_aux=True))(rows, weights)
    assert_allclose(value, weights @ np.log(rows))
    assert_allclose([per_row, gradient], [weights / rows] * 2)


def test_padding_uses_few_sizes_and_wastes_little():
    sizes = np.array([blocks.padded_size(count) for count in range(1, 3000)])
    assert np.all(sizes >= np.arange(1, 3000)) and np.all(sizes[15:] <= 1.5 * np.arange(16, 3000))
    assert len(set(sizes[:128])) == 7
