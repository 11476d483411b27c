import os
import re
import subprocess
import sys

import pytest

import gprjax
from gprjax.binding import Langmuir


@pytest.fixture
def predict(tmp_path):
    gprjax.save(tmp_path / "m.gprjax", Langmuir(10, 3))
    (tmp_path / "c.csv").write_text("c\n1\n")

    def run(cache):
        command = [sys.executable, "-m", "gprjax", "predict", "m.gprjax", "c.csv"]
        env = os.environ | {"GPRJAX_CACHE_DIR": str(cache), "PYTHONPATH": os.path.dirname(gprjax.__path__[0])}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=True)
        assert (done.stdout, done.stderr) == ("c,q,q_std\n1.0,7.5,0.0\n", "Read c.csv: 1 row\n")

    return run


def test_a_damaged_cache_is_silently_mended(predict, tmp_path):
    predict(cache := tmp_path / "new" / "cache")
    entries = [path for path in cache.rglob("*") if path.is_file()]
    assert entries
    for path in entries:
        path.write_bytes(b"damaged")
    predict(cache)
    assert not any(path.exists() and path.read_bytes() == b"damaged" for path in entries)


def test_traces_are_reused_and_never_confused(tmp_path):
    def predict(nbound, slope):
        gprjax.save(tmp_path / "m.gprjax", gprjax.LinearIsotherm(slope, nbound))
        command = [sys.executable, "-m", "gprjax", "predict", "m.gprjax", "c.csv"]
        env = os.environ | {"GPRJAX_CACHE_DIR": str(tmp_path / "cache"), "JAX_LOG_COMPILES": "1"}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=True)
        return float(done.stdout.split()[1].split(",")[2]), bool(re.search(r"Finished tracing.* _mean ", done.stderr))

    (tmp_path / "c.csv").write_text("c_1,c_2\n1,10\n")
    assert predict([1, 0], 2.0) == (2, True)
    assert predict([1, 0], 3.0) == (3, False)
    assert predict([0, 1], 3.0) == (30, True)  # the same arrays, and another meaning


def test_a_cache_that_cannot_be_made_is_passed_over(predict, tmp_path):
    predict(tmp_path / "c.csv" / "cache")
