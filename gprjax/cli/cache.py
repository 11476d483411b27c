"""Compiled code kept between commands, in the user's cache folder."""

import os
import re
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

from gprjax.cli.traces import Traces
from gprjax.core import compiled

MAX_BYTES = 500 * 2**20


def cache_folder() -> Path:
    """`GPRJAX_CACHE_DIR`, or `gprjax` in the place where this system keeps caches."""
    if chosen := os.environ.get("GPRJAX_CACHE_DIR"):
        return Path(chosen)
    usual = {"darwin": "~/Library/Caches", "win32": "~/AppData/Local"}.get(sys.platform, "~/.cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or usual).expanduser() / "gprjax"


def keep_compiled_code() -> None:
    """Keep traces, and turn on JAX's own cache. One that is missing, read-only or damaged only costs time."""
    try:
        folder = cache_folder() / "compiled"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _prune(folder)
    except (OSError, RuntimeError):
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)
    compiled.runner = Traces(folder)
    show = warnings.showwarning

    def heal(message: Warning | str, *details: Any, **more: Any) -> None:
        # JAX warns of an entry that it cannot use and compiles again, but never replaces the entry.
        if "persistent compilation cache" not in str(message):
            show(message, *details, **more)
        elif unreadable := re.match(r"Error reading .*? for '([\w.<>-]+)'", str(message)):
            with suppress(OSError):
                for entry in folder.glob(f"{unreadable[1]}-*"):
                    entry.unlink()

    warnings.filterwarnings("always", message=".*persistent compilation cache")
    warnings.showwarning = heal


def _prune(folder: Path) -> None:
    """Drop the oldest entries beyond `MAX_BYTES`."""
    with suppress(OSError):
        entries = sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime)
        total = 0
        for entry in entries:
            total += entry.stat().st_size
            if total > MAX_BYTES:
                os.unlink(entry)
