"""Timing, memory and the row that every benchmark yields."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import jax

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


class Row(NamedTuple):
    """One comparison. Lower is better in both columns, so the ratio is `theirs / ours`."""

    case: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    unit: str = "s"
    note: str = ""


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


def peak_memory(code):
    """Peak resident gigabytes of a new Python process that runs `code`."""
    report = "\nprint(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
    done = subprocess.run([sys.executable, "-c", code + report], capture_output=True, text=True, check=True)
    return int(done.stdout.split()[-1]) * 1024 / 1e9
