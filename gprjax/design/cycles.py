"""Repeated injections, run until each cycle is like the one before.

The process's feed is one cycle. It is repeated within a single run, so an injection may still be in the column when the
next ones enter, and derivatives pass through all cycles. The run is lengthened until two things hold: the last two
cycles have the same outlet, and what leaves in a cycle is what was fed in one.
"""

import dataclasses

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gprjax.column import Feed, Process, Solution, refine
from gprjax.column.accuracy.refinement import DEFAULT_ACCURACY, converged
from gprjax.column.accuracy.resolutions import SchemeFamily
from gprjax.column.accuracy.trial_runs import TrialRuns
from gprjax.column.evaluation import evaluate
from gprjax.column.simulation import warn_of_extrapolation
from gprjax.core.checks import array_module, is_traced
from gprjax.core.compiled import compiled
from gprjax.core.display import Summarised
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.design.elution import Elution, ratio

MOST_CYCLES = 64
POINTS = 1001  # output times in a cycle

_STEADY = 1e-3  # of a cycle's feed: how far the running totals of two cycles may differ
# The balance only guards against two cycles that agree because nothing has come out yet, so it may be this much looser.
_BALANCE_ALLOWANCE = 5
_FILLED = 0.01  # the drift at which the first injections have come through, as far as a rough run can tell
_ROUGH_ACCURACY = 0.1

NOT_STEADY = (
    f"The process is not steady after {MOST_CYCLES} cycles: something is still building up in the column. Lengthen the "
    "cycle, or add a step that strips the column."
)


class Cycle(Summarised):
    """A steady cycle. The `solution` is the last of `count`, with its times counted from that cycle's start.

    `process` is the whole run, reported over its last two cycles. The solution's `balance` and `steps` are that run's.
    """

    solution: Solution
    process: Process
    count: int = eqx.field(static=True)

    def summary(self) -> str:
        return f"steady after {self.count} cycles\n{self.solution.summary()}"


def steady_cycle(process: Process, accuracy: float = DEFAULT_ACCURACY) -> Cycle:
    """Repeat the process's feed until the outlet repeats too. `gprjax.pool` takes the result.

    A process without a solver is refined to `accuracy`. This runs eagerly, and raises `ConvergenceError` if the process
    is not steady after 64 cycles.
    """
    if not isinstance(process, Process) or is_traced(process):
        raise InputError("steady_cycle needs a Process whose feed is one cycle, outside jit, vmap and grad.")
    count = 2
    if process.solver is None:
        count = cycles_to_fill(process)
        process = process.replace(solver=refine(reported_at_the_end(process, count), accuracy).solver)
    while True:
        run = reported_at_the_end(process, count)
        solution = evaluate(run, run.times)
        solution.check()
        if drift(solution, process.feed) <= allowed_drift(run):
            warn_of_extrapolation(run, solution)
            return Cycle(last_cycle(solution, process.feed), run, count)
        count = more_cycles(count)


def cycles_to_fill(process: Process) -> int:
    """About how many cycles it takes until the outlet is steady, from rough runs. A grid must be chosen on as many."""
    count = 2
    while True:
        run = reported_at_the_end(process, count)
        family = SchemeFamily(run, DEFAULT_ACCURACY)
        solution = TrialRuns(family, run.times, np.inf).run(family.first)
        if not solution.ok:
            _, solution = converged(run, run.times, _ROUGH_ACCURACY)
        if drift(solution, process.feed) <= _FILLED:
            return count
        count = more_cycles(count, growth=0.5)


def more_cycles(count: int, growth: float = 0.25) -> int:
    """The number of cycles to try after `count` were too few."""
    if count >= MOST_CYCLES:
        raise ConvergenceError(NOT_STEADY)
    return min(count + max(int(growth * count), 1), MOST_CYCLES)


def allowed_drift(process: Process) -> float:
    """Two cycles cannot agree better than the time steps are accurate."""
    assert process.solver is not None
    return max(_STEADY, float(process.solver.tolerance))


def repeated(process: Process, count: int) -> Process:
    """The process with its feed `count` times over, from the time zero. It reports over all cycles."""
    feed = process.feed
    xp = array_module(feed)

    def tiled(table: Array) -> Array:
        return xp.tile(xp.asarray(table), (count,) + (1,) * (table.ndim - 1))

    flow = tiled(feed.flow) if feed.flow.ndim else feed.flow
    ramps = None if feed.ramps is None else tiled(feed.ramps)
    return process.replace(feed=Feed(tiled(feed.durations), tiled(feed.concentrations), flow, ramps), times=None)


def reported_at_the_end(process: Process, count: int, points: int = POINTS) -> Process:
    """`count` cycles of the process, with the output times of `last_two_cycles`."""
    run = repeated(process, count)
    return run.replace(times=last_two_cycles(run.feed, process.feed, count, points))


def last_two_cycles(run: Feed, cycle: Feed, count: ArrayLike, points: int = POINTS) -> Float[Array, " times"]:
    """Even output times over the last two of the first `count` cycles in `run`, with `points` in each."""
    switches, sections = run.switch_times, len(cycle.durations)
    first, last = switches[(count - 2) * sections], switches[count * sections]  # pyright: ignore[reportOperatorIssue]
    return array_module(switches).linspace(first, last, 2 * points - 1)


@compiled
def last_cycle(solution: Solution, cycle: Feed) -> Solution:
    """The second half of a solution at `last_two_cycles`, on the clock of the feed `cycle`."""
    half = len(solution.times) // 2
    times = solution.times[half:] - solution.times[half] + cycle.start
    outlet, variation = solution.outlet[half:], solution.variation[half:]
    return dataclasses.replace(solution, times=times, outlet=outlet, variation=variation, feed=cycle)


@compiled
def drift(solution: Solution, cycle: Feed) -> Float[Array, ""]:
    """How far a solution at `last_two_cycles` is from steady, as a share of a cycle's feed, for the worst component."""
    last, half, weights = last_cycle(solution, cycle), len(solution.times) // 2, jnp.ones(cycle.components)
    before = dataclasses.replace(last, outlet=solution.outlet[: half + 1])
    old, new = (Elution.of(each, np.zeros(1, int), weights, cyclic=True) for each in (before, last))
    change = jnp.max(jnp.abs(new.amounts - old.amounts), axis=0)
    imbalance = jnp.abs(new.amounts[-1] - new.supplied)
    return jnp.max(ratio(jnp.maximum(change, imbalance / _BALANCE_ALLOWANCE), new.supplied))
