import operator
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gprjax
from gprjax.core.threads import cores, side_by_side

needs_two_cores = pytest.mark.skipif(cores() < 2, reason="this process may use only one core")


def test_results_keep_their_order_in_nested_calls():
    table = side_by_side(lambda row: side_by_side(lambda column: row * column, range(4)), range(5))
    np.testing.assert_array_equal(table, np.outer(range(5), range(4)))


@needs_two_cores
def test_two_jobs_run_at_once_with_the_callers_settings():
    both_started = threading.Barrier(2, timeout=60)

    def job():
        both_started.wait()
        return jax.numpy_rank_promotion.value

    with jax.numpy_rank_promotion("warn"):
        assert side_by_side(operator.call, [job, job]) == ["warn", "warn"]
    assert side_by_side(operator.call, [job, job]) == ["raise", "raise"]


def test_the_earliest_error_is_raised():
    def job(number):
        if number >= 3:
            raise ValueError(f"job {number}")

    with pytest.raises(ValueError, match="job 3"):
        side_by_side(job, range(100))


def test_it_works_under_grad():
    assert jax.grad(lambda x: sum(side_by_side(lambda power: x**power, [1, 2, 3])))(2.0) == 1 + 4 + 12


def test_the_chunks_of_a_batch_share_one_program():
    traces = []

    def double(x):
        traces.append(x)
        return {"twice": 2 * x, "constant": 1.5, "empty": jnp.zeros(0)}

    result = gprjax.batch_map(double, np.arange(101.0), block=1)
    np.testing.assert_array_equal(result["twice"], 2 * np.arange(101.0))
    assert (result["constant"].shape, result["empty"].shape, len(traces)) == ((101,), (101, 0), 1)
