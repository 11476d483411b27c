"""The time of a design: CADET-Process's batch elution, and a gradient with 64 draws. Run it on an idle machine.

CADET-Process's time and objective are those recorded with the problem. Each optimum is run again in the real CADET, on
a fine grid, and its figures are worked out here with NumPy from CADET's outlet.
"""

import jax
import numpy as np

import gprjax
from benchmarks.design_cases import batch_elution, gradient
from benchmarks.harness import Row, once, own_peak_memory
from gprjax.column import Galerkin, Grid
from gprjax.design.cycles import repeated
from tests.support.cadet import on_grid, run_cadet

CADET_GRID, CADET_CYCLES = Grid(Galerkin(48, 4)), 6


def in_cadet(case, best):
    """The objective and the purities of a design, from a late cycle in the real CADET."""
    cycle, feed = best.values["cycle_time"], best.values["feed_duration"]
    times = np.linspace((CADET_CYCLES - 3) * cycle, CADET_CYCLES * cycle, 6001)
    outlet = run_cadet(on_grid(repeated(best.process, CADET_CYCLES).replace(times=times), CADET_GRID), timeout=600)
    pools = []
    for cuts in best.cuts:
        within = np.linspace(*cuts, 4001) + (CADET_CYCLES - 2) * cycle
        pools.append([case["flow"] * np.trapezoid(np.interp(within, times, c), within) for c in outlet.T])
    mass = np.diagonal(pools)
    productivity = mass / (cycle * case["v_solid"])
    recovery = mass / (np.array(case["c_feed"]) * case["flow"] * feed)
    per_eluent = mass / (case["flow"] * (cycle - feed))
    return productivity.mean() * recovery.mean() * per_eluent.mean(), mass / np.sum(pools, axis=1)


def batch_rows():
    for purity in (0.945, 0.95):
        case, arguments = batch_elution(purity)
        peer = case["cadet_process_0.12_with_cadet_5.2.0"]
        seconds, best = once(lambda arguments=arguments: gprjax.design(**arguments))
        objective, purities = in_cadet(case, best)
        note = (
            f"objective {best.objective.value:.4f}, in CADET {objective:.4f} at purities {purities.round(4)}; "
            f"cycle {best.values['cycle_time']:.1f} s, feed {best.values['feed_duration']:.1f} s"
        )
        if purity == 0.945:
            note += f"; CADET-Process's objective is {peer['objective']}"
            yield Row("batch elution at 0.945, with compiling", seconds, "CADET-Process", peer["seconds"], note=note)
            seconds, note = once(lambda arguments=arguments: gprjax.design(**arguments))[0], ""
        yield Row(f"batch elution at {purity}, once compiled", seconds, "CADET-Process", peer["seconds"], note=note)


def gradient_rows():
    case = gradient()
    build = case.builder(case.fitted(0))
    first, _ = once(lambda: gprjax.design(build, case.bounds, **case.limits))
    seconds, best = once(lambda: gprjax.design(build, case.bounds, **case.limits))
    note = f"first call {first:.0f} s; the limits hold in {best.probability:.1%} of 256 fresh draws"
    yield Row("gradient, three values and 64 draws, once compiled", seconds, note=note)
    for draws in (64, 256):
        members = best.problem.ensemble.members(jax.random.key(0), draws)
        arguments = best.trial.position, members, best.search.solver, True
        seconds, _ = once(lambda arguments=arguments: best.problem.ensemble.run(*arguments))
        yield Row(
            f"one trial with derivatives, {draws} draws", seconds, note=f"{own_peak_memory():.2f} GB at most so far"
        )


def rows():
    yield from batch_rows()
    yield from gradient_rows()
