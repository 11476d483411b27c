import logging
import sys
import time
from types import SimpleNamespace

import pytest

from gprjax.core import progress as module
from gprjax.core.compiled import compiled
from gprjax.core.progress import progress, report


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.delenv("GPRJAX_NO_PROGRESS", raising=False)
    monkeypatch.setattr(module, "_PATIENCE", 0.0)
    monkeypatch.setattr(module, "_REFRESH", 0.005)


def wait_for(words, lines):
    deadline = time.monotonic() + 60
    while not any(words in line for line in lines()):
        assert time.monotonic() < deadline, lines()
        time.sleep(0.005)


def test_a_terminal_shows_the_outer_job_its_stage_and_its_compiling(impatient, monkeypatch):
    written = []
    monkeypatch.setattr(sys, "stderr", SimpleNamespace(isatty=lambda: True, write=written.append, flush=lambda: None))

    @compiled
    def slow_to_trace(x):
        wait_for("compiling", written.copy)
        return x

    with progress("Estimating"), progress("Choosing a grid"):
        report("step 3")
        slow_to_trace(1.0)
        written.clear()
        wait_for("so far): step 3", written.copy)
    assert all(line.startswith("Estimating (") for line in written[:-1])
    assert written[-1].isspace() and "\n" not in "".join(written)


def test_a_notebook_gets_one_output_that_ends_empty(impatient, monkeypatch):
    shown = []

    def display(content, raw, display_id):
        shown.append(content)
        return SimpleNamespace(update=lambda content, raw: shown.append(content))

    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None)))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    with pytest.raises(KeyboardInterrupt), progress("Designing"):
        wait_for("Designing", lambda: list(map(str, shown)))
        raise KeyboardInterrupt
    assert shown[-1] == {}


def test_a_log_gets_the_line_only_if_it_asks(impatient, caplog, capsys):
    with progress("Unseen"):
        time.sleep(0.05)
    with caplog.at_level(logging.INFO, "gprjax"), progress("Fitting"):
        wait_for("Fitting (", lambda: caplog.messages)
    assert "Unseen" not in caplog.text and capsys.readouterr().err == ""
