"""The time of a design: CADET-Process's batch elution, and a gradient with 64 draws. Run it on an idle machine.

CADET-Process is timed too, if it is installed here or in the Python that GPRJAX_PROCESS_PYTHON names. Otherwise its
figures are those recorded with the problem. Each optimum is run again in the real CADET, on a fine grid, and its
figures are worked out here with NumPy from CADET's outlet.
"""

import json
import os
import subprocess
import sys
import tracemalloc
from importlib.util import find_spec

import numpy as np

import gprjax
from benchmarks.design_cases import batch_elution, gradient
from benchmarks.harness import Row, once, own_peak_memory
from gprjax.column import Galerkin, Grid
from gprjax.design.cycles import repeated
from tests.support.cadet import on_grid, run_cadet

CADET_GRID, CADET_CYCLES = Grid(Galerkin(48, 4)), 6
TIGHT = {"purity": 0.998, "recovery": 0.95}


def in_cadet(case, best):
    """The objective and the purities of a design, from a late cycle in the real CADET."""
    cycle, feed = best.values["cycle_time"], best.values["feed_duration"]
    times = np.linspace((CADET_CYCLES - 3) * cycle, CADET_CYCLES * cycle, 6001)
    outlet = run_cadet(on_grid(repeated(best.checked, CADET_CYCLES).replace(times=times), CADET_GRID), timeout=600)
    pools = []
    for cuts in best.cuts:
        within = np.linspace(*cuts, 4001) + (CADET_CYCLES - 2) * cycle
        pools.append([case["flow"] * np.trapezoid(np.interp(within, times, c), within) for c in outlet.T])
    mass = np.diagonal(pools)
    productivity = mass / (cycle * case["v_solid"])
    recovery = mass / (np.array(case["c_feed"]) * case["flow"] * feed)
    per_eluent = mass / (case["flow"] * (cycle - feed))
    return productivity.mean() * recovery.mean() * per_eluent.mean(), mass / np.sum(pools, axis=1)


def cadet_process(case):
    """Its name for the table, its seconds, and a note of its result."""
    python = os.environ.get("GPRJAX_PROCESS_PYTHON") or (find_spec("CADETProcess") and sys.executable)
    if python:
        name, said = "CADET-Process", subprocess.check_output([python, "-m", "benchmarks.design_peer"], text=True)
        found = json.loads(said.splitlines()[-1])
    else:
        name, found = "CADET-Process, as recorded", case["cadet_process_0.12_with_cadet_5.2.0"]
    return name, found["seconds"], f"the peer reaches {found['objective']:.4f} in {found['evaluations']} evaluations"


def batch_rows():
    case, arguments = batch_elution(0.945)
    *peer, peers_result = cadet_process(case)

    def row(name, purity, note=None):
        seconds, best = once(lambda: gprjax.design(**arguments | {"purity": purity}))
        if note is None:
            objective, purities = in_cadet(case, best)
            note = (
                f"objective {best.objective.value:.4f}, in CADET {objective:.4f} at purities of {purities[0]:.4f} and "
                f"{purities[1]:.4f}; cycle {best.values['cycle_time']:.1f} s, feed {best.values['feed_duration']:.1f} s"
            )
        return Row(f"batch elution at {purity}{name}", seconds, *peer, note=note)

    yield row(", first call", 0.945, f"with compiling; {peers_result}")
    yield row("", 0.945)
    yield row("", 0.95)


def gradient_rows():
    case = gradient()

    def designed(data_set, **options):
        build = case.builder(case.fitted(data_set))
        return once(lambda: gprjax.design(build, case.bounds, **case.limits | options))

    designed(0)
    slowest = max(designed(data_set)[0] for data_set in (1, 2, 3))
    yield Row("gradient, three values and 64 draws", slowest, note="the slowest of three data sets")
    for draws in (64, 256):
        tracemalloc.start()
        seconds, _ = designed(1, draws=draws, checks=4 * draws)
        note = f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB of arrays; {own_peak_memory():.1f} GB in all so far"
        tracemalloc.stop()
        yield Row(f"{draws} draws and {4 * draws} for the check, with memory traced", seconds, note=note)
    designed(1, **TIGHT)  # compiles the finer grid
    yield Row("64 draws at a purity of 0.998 and a recovery of 0.95", designed(2, **TIGHT)[0], note="both limits bind")


def rows():
    yield from batch_rows()
    yield from gradient_rows()
