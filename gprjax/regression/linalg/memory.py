"""Refusing, at once, a job whose matrices would not fit in memory."""

import os

import jax

from gprjax.core.errors import InputError

_MATRICES = 6  # of n x n doubles, at the peak of a fit
_SURELY_FITS = 1e9  # bytes


def require_memory(rows: int, remedy: str = "Fit a sparse model instead, such as fit(X, y, inducing=256).") -> None:
    """Refuse a job on matrices of `rows` x `rows` that would not fit in the device's memory."""
    needed = _MATRICES * 8 * rows**2
    if needed < _SURELY_FITS:
        return
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    if memory is None and hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if memory is not None and needed > memory:
        raise InputError(
            f"Matrices of {rows:,} x {rows:,} need about {needed / 1e9:,.0f} GB of memory, "
            f"and there are {memory / 1e9:,.0f} GB. {remedy}"
        )
