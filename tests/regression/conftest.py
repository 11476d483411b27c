import jax
import pytest


@pytest.fixture
def quick_compiles():
    """For tests on tiny tables of many shapes, where optimising the compiled code is nearly all of the time."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
