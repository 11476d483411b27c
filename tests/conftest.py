import functools
import os
from pathlib import Path

import jax
import pytest

import gprjax  # noqa: F401  (turns on double precision before any test makes an array)

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

# An implicit broadcast or conversion can hide a wrong shape or a loss of digits, so the tests allow neither.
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


def require_cadet(version):
    from tests.support.cadet import find_cadet

    if find_cadet(version) is None:
        stop = pytest.fail if os.environ.get("GPRJAX_REQUIRE_CADET") else pytest.skip
        stop(f"CADET {version} is not installed; tests/run.sh installs it, or GPRJAX_CADET{version} names its program")


@pytest.fixture(params=[5, 6], ids="CADET {}".format)
def cadet_version(request):
    """Runs a test once for each version of CADET."""
    require_cadet(request.param)
    return request.param


@pytest.fixture
def cadet_cli(request):
    """A function that runs the real CADET with the given arguments, and returns the finished process.

    In a test that also asks for `cadet_version`, the program is that version's. In any other it is CADET 6.
    """
    from tests.support.cadet import run_file

    version = request.getfixturevalue("cadet_version") if "cadet_version" in request.fixturenames else 6
    require_cadet(version)
    return functools.partial(run_file, version=version)
