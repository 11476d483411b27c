"""The folder in which compiled code outlives a process, for Python and the commands alike.

It holds two kinds of file. JAX's own persistent cache writes the machine code, and `traces.py` writes the traced
programs that lead to it. The cache starts when gprjax first compiles something, and not on import, so that a program
can choose its own JAX settings until then.
"""

import os
import time
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import jax

MAX_BYTES = 500 * 2**20
_SMALLEST_FILE = 4096  # bytes that any file takes on disk; counting them also bounds the number of files
_TRIM_SECONDS = 60  # a full folder takes a while to list, so a running program trims it no more often
_JAX_MIN_COMPILE_SECONDS = 1.0  # JAX's default, by which we tell that the user has not chosen a value


@cache
def start_cache() -> Path | None:
    """Turn the cache on, once, and return its folder. None if it is turned off or cannot be written."""
    if os.environ.get("GPRJAX_NO_CACHE") or not jax.config.values["jax_enable_compilation_cache"]:
        return None
    try:
        folder = _chosen_folder() / "compiled"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds code that is run, so it is private
    except (OSError, RuntimeError):  # the second is for a user without a home folder
        return None
    if not os.access(folder, os.W_OK):
        return None
    trim_if_due(folder)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        _give_to_jax(folder)
    return folder


def _chosen_folder() -> Path:
    if chosen := os.environ.get("GPRJAX_CACHE_DIR"):
        return Path(chosen).absolute()  # the program may change its working folder later
    from platformdirs import user_cache_path  # only now, since most imports of gprjax never need it

    return user_cache_path("gprjax", appauthor=False)


def _give_to_jax(folder: Path) -> None:
    from jax.experimental.compilation_cache import compilation_cache

    compilation_cache.set_cache_dir(str(folder))
    compilation_cache.reset_cache()  # JAX may have compiled already, and noted then that it had no cache
    # A job is made of many programs that each compile in under a second, which JAX would not keep.
    setting = "jax_persistent_cache_min_compile_time_secs"
    if jax.config.values[setting] == _JAX_MIN_COMPILE_SECONDS and setting.upper() not in os.environ:
        jax.config.update(setting, 0.0)


def trim_if_due(folder: Path) -> None:
    """Bring the folder within `MAX_BYTES`, unless this process has only just done so."""
    _trim_once(folder, time.monotonic() // _TRIM_SECONDS)


@lru_cache(maxsize=1)
def _trim_once(folder: Path, period: float) -> None:
    trim(folder, MAX_BYTES)


def trim(folder: Path, max_bytes: int) -> None:
    """Delete the files that were used longest ago until the rest fit in `max_bytes`, and any that are empty.

    JAX can bound its cache too, but it then locks the folder and reads the age of every entry at each write.
    """
    files = []
    with suppress(OSError):
        for entry in os.scandir(folder):
            with suppress(OSError):  # another process may be trimming too
                status = entry.stat()
                files.append((max(status.st_atime, status.st_mtime), status.st_size, entry.path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += max(size, _SMALLEST_FILE)
        if total > max_bytes or size == 0:  # a crash or a full disk leaves empty files, which JAX never replaces
            with suppress(OSError):
                os.unlink(path)
