"""Timing, memory and the row that every benchmark yields."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import jax

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
HEADER = "| Case | gprjax | Peer | Peer's | Ratio | Note |\n|---|---|---|---|---|---|"


class Row(NamedTuple):
    """One comparison. Lower is better in both columns, so the ratio is `theirs / ours`."""

    case: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    unit: str = "s"
    note: str = ""


def amount(value, unit):
    if value is None:
        return ""
    if unit == "s" and value < 1:
        return f"{value * 1e3:.3g} ms"
    return f"{value:.3g} {unit}".strip() if abs(value) < 1000 else f"{value:,.0f} {unit}".strip()


def line(row):
    ratio = (
        f"{row.theirs / row.ours:.{1 + (row.theirs < 0.1 * row.ours)}f}x"
        if row.theirs and row.ours > 0 and row.theirs > 0
        else ""
    )
    cells = row.case, amount(row.ours, row.unit), row.peer, amount(row.theirs, row.unit), ratio, row.note
    return f"| {' | '.join(cells)} |"


def once(function):
    """Seconds for one call, and its result."""
    start = time.perf_counter()
    result = jax.block_until_ready(function())
    return time.perf_counter() - start, result


def best(function, budget=0.5):
    """The shortest of the calls that fit in `budget` seconds (two at least), after one call to warm up."""
    once(function)
    times = [once(function)[0] for _ in range(2)]
    while sum(times) < budget and len(times) < 200:
        times.append(once(function)[0])
    return min(times)


def fastest(peers):
    """The name and time of the fastest in a dict of times."""
    return min(peers.items(), key=lambda item: item[1])


_PEAK = "next(int(line.split()[1]) for line in open('/proc/self/status') if line.startswith('VmHWM')) * 1024 / 1e9"


def own_peak_memory():
    """Peak resident gigabytes of this process so far."""
    return eval(_PEAK)


def peak_memory(code):
    """The same for a new Python process that runs `code`, which need not import JAX."""
    return float(subprocess.check_output([sys.executable, "-c", f"{code}\nprint({_PEAK})"]).split()[-1])
