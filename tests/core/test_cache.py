import os
import subprocess
import sys
from pathlib import Path

import pytest

import gprjax
from gprjax.core.cache import trim


@pytest.fixture
def python(tmp_path):
    """A function that runs Python in `tmp_path`, with a cache there and none of this process's cache settings."""

    def run(*arguments, **variables):
        inherited = {name: value for name, value in os.environ.items() if "CACHE" not in name}
        own = {"GPRJAX_CACHE_DIR": "new/cache", "PYTHONPATH": str(Path(gprjax.__file__).parents[1])}
        own |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}  # traces are kept only for one CPU device
        command, environment = [sys.executable, *arguments], inherited | own | variables
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def predict(python, tmp_path):
    gprjax.save(tmp_path / "m.gprjax", gprjax.Langmuir(10, 3))
    (tmp_path / "c.csv").write_text("c\n1\n")

    def run(**variables):
        done = python("-m", "gprjax", "predict", "m.gprjax", "c.csv", **variables)
        assert done.stdout == "c,q,q_std\n1.0,7.5,0.0\n"
        assert "warn" not in done.stderr.lower()

    return run


def files(folder, pattern="*"):
    return {path for path in folder.rglob(pattern) if path.is_file()}


def test_a_damaged_cache_is_silently_mended(predict, tmp_path):
    predict()
    entries = files(tmp_path / "new")
    assert entries
    for path in entries:
        path.write_bytes(b"damaged")
    predict()
    assert not any(path.exists() and path.read_bytes() == b"damaged" for path in entries)


def test_traces_are_reused_and_never_confused(python):
    def loading(nbound, slope):
        program = f"import gprjax; print(gprjax.LinearIsotherm({slope}, {nbound})([1.0, 10.0])[0])"
        watch = "from gprjax.binding import LinearIsotherm as L; rows = L.mean_rows; "
        watch += "type.__setattr__(L, 'mean_rows', lambda *given: print('traced') or rows(*given)); "
        *traced, value = python("-c", watch + program).stdout.split()
        return float(value), bool(traced)

    assert loading([1, 0], 2.0) == (2, True)
    assert loading([1, 0], 3.0) == (3, False)
    assert loading([0, 1], 3.0) == (30, True)  # the same arrays, and another meaning


def test_an_edited_function_or_kernel_of_the_users_is_never_served_from_the_cache(python):
    program = """
import gprjax
def law(c): return FACTOR * c
class Own(gprjax.kernels.Linear):
    def matrix(self, X, Z): return FACTOR * super().matrix(X, Z)
print(gprjax.FunctionIsotherm(law)(1.0)[0], Own()([1.0])[0, 0])
"""
    for factor in ("2.0", "3.0"):
        assert python("-c", program.replace("FACTOR", factor)).stdout.split() == [factor, factor]


def test_python_fills_the_cache_even_if_jax_has_compiled_before(python, tmp_path):
    program = "import gprjax, jax; jax.numpy.ones(3) + 1; gprjax.Langmuir(10, 3)(1.0)"
    python("-c", program)
    entries = files(tmp_path / "new")
    assert files(tmp_path / "new", "jit_*")
    python("-c", program)
    assert files(tmp_path / "new") == entries  # the second process found all that it needed


def test_the_users_own_jax_cache_is_used_as_it_is_set(python, tmp_path):
    program = """
import gprjax, jax
jax.config.update("jax_compilation_cache_dir", "mine")
before = dict(jax.config.values)
gprjax.Langmuir(10, 3)(1.0)
assert all(jax.config.values[name] == before[name] for name in before if "cache" in name and "entry_size" not in name)
"""
    python("-c", program, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")
    assert files(tmp_path / "mine", "jit_*") and not files(tmp_path / "new", "jit_*")


@pytest.mark.parametrize("off", [{"GPRJAX_NO_CACHE": "1"}, {"JAX_ENABLE_COMPILATION_CACHE": "false"}])
def test_the_cache_can_be_turned_off(predict, tmp_path, off):
    predict(**off)
    assert not (tmp_path / "new").exists()


def test_a_cache_that_cannot_be_made_is_passed_over(predict):
    predict(GPRJAX_CACHE_DIR="c.csv/cache")


def test_trimming_keeps_what_was_used_last(tmp_path):
    for name, size, used, written in [("old", 5000, 2, 2), ("read", 5000, 9, 1), ("new", 5000, 5, 5), ("cut", 0, 3, 3)]:
        (tmp_path / name).write_bytes(bytes(size))
        os.utime(tmp_path / name, (used, written))
    trim(tmp_path, 15_000)
    assert {path.name for path in files(tmp_path)} == {"read", "new"}
