"""What `design` returns: the chosen process, and how it did on draws that the search never saw."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from gprjax.column import Process, Solution, Solver, simulate, solver_error
from gprjax.column.evaluation import beyond_data, data_range
from gprjax.design.cycles import Cycle, reported_at_the_end, steady_cycle
from gprjax.design.ensemble import Run
from gprjax.design.goal import Goal, Outcome, elution_of, pools_by_rule
from gprjax.design.pooling import Pool
from gprjax.design.problem import Problem
from gprjax.design.search import Search, Trial
from gprjax.estimation.processes import refined_solver

Numbers = float | Float[np.ndarray, " targets"]
Pairs = tuple[float, float] | tuple[tuple[float, float], ...]

_LEAST_LEVEL = 0.9
_ON_BOUND = 1e-3  # of the range between the bounds


class Interval(NamedTuple):
    """The mean over the draws, and the ends of a central interval. For a list of targets, each has one per target."""

    value: Numbers
    lower: Numbers
    upper: Numbers

    def __float__(self) -> float:
        return float(self.value)


@dataclass(frozen=True, repr=False, eq=False)
class Design:
    """A process and its cuts. All figures come from fresh draws on the refined grid.

    An interval holds the share `level` of the draws, so that its lower end is reached with the probability asked for.
    """

    values: dict[str, float]
    checked: Process  # the `process` on the grid of the check
    cuts: Pairs  # (start, end) in s, or a pair for each target; their mean, if thresholds set them
    thresholds: Pairs | None  # (rise, fall) of the detector's signal, if the design collects by those
    purity: Interval
    recovery: Interval
    productivity: Interval
    objective: Interval
    level: float
    probability: float  # the share of the draws that met every limit
    pools: Pool  # with a leading axis of draws; NaN for those that could not be run
    extrapolated: tuple[str, ...]  # the components that left the range of the isotherm's data in most draws
    search: Search = field(compare=False)  # with `trial`, where `trade_off` and `design_space` go on from
    trial: Trial = field(compare=False)

    @classmethod
    def of(
        cls, problem: Problem, search: Search, trial: Trial, solver: Solver, runs: Run, checked: Outcome
    ) -> "Design":
        """The design at `trial`, with the figures of its check."""
        ok, values = np.asarray(runs.ok), problem.recipe.values(trial.position)
        process = problem.ensemble.process(trial.position).replace(solver=solver)
        switches = np.asarray(process.feed.switch_times)
        process = process.replace(times=np.linspace(switches[0], switches[-1], problem.ensemble.points))
        level = max(2 * problem.probability - 1, _LEAST_LEVEL) if problem.ensemble.is_uncertain else _LEAST_LEVEL

        def as_given(table: Any) -> np.ndarray:
            """NaN for failed runs, and no axis of targets for a single one."""
            table = np.array(table)
            table[~ok] = np.nan
            return table if problem.several else table[:, 0]

        def interval(table: Any) -> Interval:
            lower, upper = np.quantile(table[ok], [(1 - level) / 2, (1 + level) / 2], axis=0)
            ends = table[ok].mean(axis=0), lower, upper
            return Interval(*(end if np.ndim(end) else float(end) for end in ends))

        def pairs(table: Any) -> Pairs:
            rows = tuple((start, end) for start, end in np.asarray(table).tolist())
            return rows if problem.several else rows[0]

        cuts = np.median(np.asarray(checked.pools.cuts)[ok], axis=0)
        pools = jax.tree.map(as_given, checked.pools)
        reached = jnp.asarray(np.median(np.asarray(runs.reached)[ok], axis=0))
        is_outside = np.asarray(beyond_data(data_range(process), reached))
        return cls(
            values=values,
            checked=process,
            cuts=pairs(cuts if problem.goal.cyclic else np.clip(cuts, switches[0], switches[-1])),
            thresholds=pairs(checked.rule) if problem.goal.by_thresholds else None,
            purity=interval(pools.purity),
            recovery=interval(pools.recovery),
            productivity=interval(pools.productivity),
            objective=interval(np.asarray(problem.objectives(checked.pools)[0])),
            level=level,
            probability=float(meets_limits(problem.goal, runs, checked).mean()),
            pools=pools,
            extrapolated=tuple(name for name, outside in zip(process.names, is_outside, strict=True) if outside),
            search=search,
            trial=trial,
        )

    @property
    def problem(self) -> Problem:
        """The question that this design answers."""
        return self.search.problem

    @cached_property
    def process(self) -> Process:
        """The chosen run or cycle. It keeps the check's grid, unless its outlet needs a finer one for the accuracy."""
        run, accuracy = self.checked, self.problem.accuracy
        if self.problem.goal.cyclic:
            run = reported_at_the_end(run, self.problem.ensemble.cycles_for(float(np.sum(run.feed.durations))))
        if solver_error(run, accuracy) <= accuracy:
            return self.checked
        return self.checked.replace(solver=refined_solver(run, accuracy))

    @cached_property
    def cycle(self) -> Cycle | None:
        """The steady cycle of the mean model, if the design is cyclic."""
        return steady_cycle(self.process) if self.problem.goal.cyclic else None

    @cached_property
    def solution(self) -> Solution:
        """The outlet of the mean model: of the run, or of the steady cycle."""
        return self.cycle.solution if self.cycle else simulate(self.process)

    @property
    def whole_run(self) -> Process:
        """The `process`, or for a cyclic design as many cycles as it takes to be steady, reported over the last two."""
        return self.cycle.process if self.cycle else self.process

    def purities(self, solution: Solution) -> Float[Array, " targets"]:
        """The purity of each pool, by this design's cuts or thresholds, in a solution of `whole_run`."""
        goal, rule = self.problem.goal, np.reshape(self.thresholds or self.cuts, (-1, 2))
        return pools_by_rule(goal, elution_of(goal, solution, self.checked.feed), rule).purity

    def summary(self) -> str:
        problem, recipe = self.problem, self.problem.recipe
        is_uncertain = problem.ensemble.is_uncertain

        def shown(interval: Interval, number: int, form: str) -> str:
            value, lower, upper = (format(np.ravel(each)[number], form) for each in interval)
            return f"{value} ({lower} to {upper})" if is_uncertain else value

        notes = dict.fromkeys(recipe.names, " (held)")
        for column, position in zip(recipe.free, self.trial.position, strict=True):
            side = "lower" if position < _ON_BOUND else "upper" if position > 1 - _ON_BOUND else None
            notes[recipe.names[column]] = f" (at its {side} bound)" if side else ""
        lines = [f"{name} = {value:.6g}{notes[name]}" for name, value in self.values.items()]
        for number, name in enumerate(problem.target_names):
            rule = "from {:.5g} to {:.5g} s".format(*np.reshape(self.cuts, (-1, 2))[number])
            if self.thresholds is not None:
                rise, fall = np.reshape(self.thresholds, (-1, 2))[number]
                rule = f"from a rising signal of {rise:.4g} to a falling one of {fall:.4g}, about {rule}"
            lines.append(f"{name}: collect {rule}{' of each cycle' if problem.goal.cyclic else ''}")
            lines.append(f"  purity {shown(self.purity, number, '.2%')}")
            lines.append(f"  recovery {shown(self.recovery, number, '.1%')}")
            lines.append(f"  productivity {shown(self.productivity, number, '.4g')} per m³ of column and second")
        lines.append(f"objective {shown(self.objective, 0, '.4g')}")
        if is_uncertain:
            failed = int(np.isnan(np.asarray(self.pools.volume)).reshape(problem.checks, -1)[:, 0].sum())
            lines.append(
                f"The limits hold in {self.probability:.1%} of {problem.checks} fresh draws"
                + (f", of which {failed} could not be run and count as misses" if failed else "")
                + f". Intervals hold {self.level:.0%} of them."
            )
        else:
            lines.append("No uncertainty was allowed for.")
        if self.extrapolated:
            lines.append(f"Beyond the isotherm's data: {', '.join(self.extrapolated)}. Measure there to be sure.")
        return "\n".join(lines)

    __repr__ = summary


def meets_limits(goal: Goal, runs: Run, outcome: Outcome) -> Bool[np.ndarray, " runs"]:
    """Which runs finished and met every limit."""
    reached = np.stack([outcome.pools.purity, outcome.pools.recovery], axis=1)
    return np.asarray(runs.ok) & np.all(reached >= goal.limits, axis=(1, 2))
