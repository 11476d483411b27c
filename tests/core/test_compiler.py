import os
import subprocess
import sys

import jax
import pytest

from gprjax.core import compiler
from gprjax.core.compiled import compiled


@pytest.fixture
def options(monkeypatch):
    monkeypatch.delenv("XLA_FLAGS", raising=False)
    return compiler.compiler_options.__wrapped__


def test_importing_changes_only_the_precision(tmp_path):
    program = """
import os, warnings, jax
def state(): return dict(os.environ), dict(jax.config.values), warnings.showwarning, list(warnings.filters)
environment, settings, *hooks = state()
import gprjax
assert state() == (environment, settings | {"jax_enable_x64": True}, *hooks)
"""
    environment = os.environ | {"GPRJAX_NO_CACHE": "", "GPRJAX_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("flags", [None, "--xla_force_host_platform_device_count=2"])
def test_small_loops_compile_whole_and_the_flags_stay_as_they_were(flags):
    program = f"""
import os, gprjax, jax, numpy
os.environ.pop("XLA_FLAGS", None)
os.environ.update({{"XLA_FLAGS": {flags!r}}} if {flags!r} else {{}})
gprjax.Langmuir(10, 3)(1.0)
assert os.environ.get("XLA_FLAGS") == {flags!r} and jax.device_count() == {2 if flags else 1}
loop = jax.jit(lambda x: jax.lax.scan(lambda c, r: (c[::-1] + (c[None] * r).sum(1), c), x[0, 0], x)[1])
assert "xla_cpu_small_call" in loop.lower(numpy.ones((50, 8, 8))).compile().as_text()
"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"JAX_PLATFORMS": "cpu"}, check=True)


def test_a_later_jax_gets_only_the_options_that_it_knows(options, monkeypatch):
    monkeypatch.setattr(compiler, "_LAST_KNOWN_JAX", (0, 0))
    monkeypatch.setitem(compiler._OPTIONS, "xla_option_of_no_version", 1)
    assert options() == {"xla_cpu_prefer_vector_width": 512}


def test_the_users_own_flag_wins(options, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_prefer_vector_width=128")
    assert options() == {}


def test_floats_are_traced_and_other_leaves_are_static():
    traced_for = []

    @compiled
    def power(base, how):
        traced_for.append(how["exponent"])
        return how["function"](base ** how["exponent"]) * how["scale"]

    for base, exponent, scale in [(-2.0, 2, 1.0), (-3.0, 2, 0.5), (-3.0, 3, 2.0)]:
        how = {"function": abs, "exponent": exponent, "scale": scale}
        assert power(base, how) == abs(base**exponent) * scale
    assert traced_for == [2, 3]
    assert jax.grad(power)(-3.0, how) == -54
