import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest

import gprjax  # noqa: F401  (turns on double precision before any test makes an array)

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

if os.environ.get("GPRJAX_STRICT"):
    jax.config.update("jax_numpy_dtype_promotion", "strict")
    jax.config.update("jax_numpy_rank_promotion", "raise")


def pytest_addoption(parser):
    parser.addoption("--compile-cache", metavar="FOLDER", help="run with gprjax's cache on, in this folder")
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")


def pytest_configure(config):
    """Keep the tests, and the commands that they start, away from the user's own cache."""
    folder = config.getoption("--compile-cache")
    os.environ["GPRJAX_NO_CACHE"] = "" if folder else "1"
    if folder:
        os.environ["GPRJAX_CACHE_DIR"] = str(Path(folder).absolute())


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which --no-skips does not allow.")
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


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
