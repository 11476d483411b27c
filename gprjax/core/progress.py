"""Showing that a long job is still going on, and whether it is compiling.

A job that ends within `_PATIENCE` shows nothing. After that, a terminal or a notebook gets one line, which is kept up
to date and removed at the end. Where the "gprjax" logger is set to INFO, as it is in the commands, the line is logged
instead, at growing intervals. Anywhere else, such as in a script whose output goes to a file, nothing is shown.
"""

import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass, field

_log = logging.getLogger("gprjax")

_PATIENCE = 1.0  # seconds
_REFRESH = 0.2  # seconds between two looks at a job
_LONGEST_SILENCE = 30.0  # seconds between two lines in a log
_SAME_WAIT = 0.5  # seconds; compilations that follow one another so closely are one wait for the user


@dataclass
class _Job:
    activity: str | None  # None for compilations outside any named job
    started: float = field(default_factory=time.monotonic)
    ended: float | None = None
    stage: str = ""
    compilations: int = 0  # that are going on now, in any thread
    logged_at: float = 0.0  # seconds after the start

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def line(self, with_stage: bool) -> str:
        head = f"{self.activity or 'Working'} ({self.seconds:.0f} s so far)"
        if self.compilations or self.activity is None:
            return f"{head}: compiling code for a new size of problem"
        return f"{head}: {self.stage}" if with_stage and self.stage else head


_lock = threading.Lock()
_latest = _Job(None, started=0.0, ended=-_SAME_WAIT)


@contextmanager
def progress(activity: str | None) -> Iterator[None]:
    """Show `activity`, such as "Estimating", if the block takes long. It also decorates a function.

    Within another job, it adds nothing.
    """
    job = _begun(activity)
    if job is None:
        yield
        return
    done = threading.Event()
    # A notebook finds the cell that an output belongs to in the thread's context.
    watcher = threading.Thread(target=copy_context().run, args=(_watch, job, done, _display()), daemon=True)
    try:
        watcher.start()
        yield
    finally:
        done.set()
        job.ended = time.monotonic()
        watcher.join()


@contextmanager
def compiling() -> Iterator[None]:
    """Say that the running job is compiling during this block. If there is none, the block is a job itself."""
    with progress(None):
        with _lock:
            job = _latest
            job.compilations += 1
        try:
            yield
        finally:
            with _lock:
                job.compilations -= 1


def report(stage: str, level: int = logging.INFO) -> None:
    """Log how far the running job has come, and show that in its line."""
    _latest.stage = stage
    _log.log(level, "%s", stage)


def _begun(activity: str | None) -> _Job | None:
    """A job for this activity, or None if one is running."""
    global _latest
    with _lock:
        if _latest.ended is None:
            return None
        goes_on = activity is None and _latest.activity is None and time.monotonic() < _latest.ended + _SAME_WAIT
        _latest = _latest if goes_on else _Job(activity)
        _latest.ended = None
        return _latest


def _watch(job: _Job, done: threading.Event, show: Callable[[str], None] | None) -> None:
    is_shown = False
    with suppress(OSError, ValueError):  # a stream that has been closed must not disturb the job
        while not done.wait(_REFRESH):
            if job.seconds < _PATIENCE:
                continue
            if show is not None:
                show(job.line(with_stage=True))
                is_shown = True
            elif job.seconds >= job.logged_at + min(2 * job.logged_at, _LONGEST_SILENCE):
                job.logged_at = job.seconds
                _log.info("%s", job.line(with_stage=False))
        if show is not None and is_shown:
            show("")


def _display() -> Callable[[str], None] | None:
    """A function that replaces the line that it showed before, or None if there is only the log."""
    if os.environ.get("GPRJAX_NO_PROGRESS") or _log.isEnabledFor(logging.INFO):
        return None
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return _NotebookLine()
    with suppress(AttributeError, ValueError):  # a program may have closed the stream, or have none
        return _show_in_terminal if sys.stderr.isatty() else None
    return None


def _show_in_terminal(line: str) -> None:
    width = shutil.get_terminal_size().columns - 1  # a line that wraps could not be replaced
    sys.stderr.write(f"{line:{width}.{width}}\r")
    sys.stderr.flush()


class _NotebookLine:
    """An output of the running cell."""

    def __init__(self) -> None:
        self._output, self._line = None, ""

    def __call__(self, line: str) -> None:
        content = {"text/plain": line} if line else {}
        if self._output is None:
            self._output = sys.modules["IPython.display"].display(content, raw=True, display_id=True)
        elif line != self._line:
            self._output.update(content, raw=True)
        self._line = line
