import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest

import gprjax  # noqa: F401  (turns on double precision before any test makes an array)

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

# Tests never touch the user's cache. Those of the cache itself turn it on in other processes, in folders of their own.
os.environ["GPRJAX_NO_CACHE"] = "1"
if os.environ.get("GPRJAX_STRICT"):
    jax.config.update("jax_numpy_dtype_promotion", "strict")
    jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("the public data in ../shared/data is absent")
    return SHARED


@pytest.fixture
def compilations(caplog):
    """A function that lists what was compiled since it was last called."""

    def since():
        names = [record.args[0] for record in caplog.records if record.msg.startswith("Compiling %s")]
        caplog.clear()
        return names

    with jax.log_compiles():
        yield since


@pytest.fixture(scope="session")
def cadet_cli():
    """A function that runs the real CADET with the given arguments, and returns the finished process."""
    program = shutil.which("cadet-cli", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    if program is None:
        stop = pytest.fail if os.environ.get("GPRJAX_REQUIRE_CADET") else pytest.skip
        stop("cadet-cli is not installed; it needs Python 3.12 and the cadet extra")

    def run(*arguments, timeout=300):
        done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, timeout=timeout)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run
