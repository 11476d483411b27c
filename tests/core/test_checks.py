import jax
import jax.numpy as jnp
import pytest

from gprjax.core.checks import checked
from gprjax.core.errors import InputError


def test_large_arrays_on_an_accelerator_are_checked_too(monkeypatch):
    good = jnp.ones(2**16)
    bad = good.at[7].set(jnp.nan)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert checked(good, "c") is good
    assert jax.jit(lambda: checked(good, "c").sum())() == 2**16
    with pytest.raises(InputError, match=r"c\[7\] is nan"):
        checked(bad, "c")
