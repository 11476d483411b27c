"""`trade_off`: how much of a design's objective each further step of recovery costs.

This is the epsilon-constraint method: the design is solved again for a series of limits on recovery, each from the
answer to the one before. Every point is a whole design, checked as any other.
"""

import dataclasses
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from gprjax.column.model.feed import Values
from gprjax.core.checks import checked
from gprjax.core.errors import InputError
from gprjax.design.designer import as_key
from gprjax.design.problem import OBJECTIVES
from gprjax.design.recipe import describe
from gprjax.design.result import Design
from gprjax.design.search import Search, Trial
from gprjax.design.verification import NoDesignError, first_demand, verified

MOST_POINTS = 50
_SHORT_OF_THE_MOST = 0.05  # of the range of recoveries; at its very end the limit leaves the search no room
_HIGHEST_RECOVERY = 0.999


@dataclass(frozen=True, repr=False)
class Front:
    """The best `designs` for rising limits on recovery. `unreachable` lists the limits that none met."""

    recoveries: Float[np.ndarray, " points"]
    designs: list[Design]
    unreachable: list[float]

    def summary(self) -> str:
        lines = [
            f"recovery of at least {limit:.1%}: productivity {np.sum(each.productivity.value):.4g}, "
            f"at {describe(each.values)}"
            for limit, each in zip(self.recoveries, self.designs, strict=True)
        ]
        return "\n".join(lines + [f"recovery of at least {limit:.1%}: out of reach" for limit in self.unreachable])

    __repr__ = summary


def trade_off(best: Design, recoveries: int | Values = 5, *, key: int | PRNGKeyArray = 1) -> Front:
    """The most productivity at each of several recoveries, with the purity, bounds and probability of `best`.

    `recoveries` lists the limits, each of which applies to every target. A whole number instead spreads that many from
    the recovery of the most productive design to nearly the highest that can be had.
    """
    if not isinstance(best, Design):
        raise InputError(f"trade_off needs the result of design, not a {type(best).__name__}.")
    limits, trial = checked_recoveries(recoveries), best.trial
    if isinstance(limits, int):
        _, trial = _climbed(best, trial, "productivity", 0.0)
        _, fullest = _climbed(best, trial, "recovery", 0.0)
        low, high = (_sure_recovery(best, each) for each in (trial, fullest))
        high = min(high - _SHORT_OF_THE_MOST * (high - low), _HIGHEST_RECOVERY)
        limits = np.unique(np.linspace(min(low, high), high, limits).round(3))

    designs, reached = [], []
    for number, limit in enumerate(limits.tolist()):
        try:
            designs.append(
                verified(*_climbed(best, trial, "productivity", limit), jax.random.fold_in(as_key(key), number))
            )
        except NoDesignError:
            break  # a higher limit is further out of reach
        reached.append(limit)
        trial = designs[-1].trial
    # A design for a higher limit meets the lower ones too, so it replaces any that the noise of the draws left worse.
    for number in reversed(range(len(designs) - 1)):
        designs[number] = max(designs[number : number + 2], key=lambda each: each.objective.value)
    return Front(np.array(reached), designs, limits[len(reached) :].tolist())


def checked_recoveries(recoveries: int | Values) -> int | np.ndarray:
    """A count, or rising limits."""
    is_count = isinstance(recoveries, int | np.integer)
    limits = np.zeros(0) if is_count else np.unique(checked(recoveries, "recoveries"))
    count = int(recoveries) if is_count else len(limits)
    if not (2 if is_count else 1) <= count <= MOST_POINTS or np.any((limits < 0) | (limits >= 1)):
        raise InputError(f"recoveries must be a count from 2 to {MOST_POINTS}, or as many limits from 0 to below 1.")
    return count if is_count else limits


def _climbed(best: Design, start: Trial, objective: str, recovery: float) -> tuple[Search, Trial]:
    """The search of `best` with another objective and limit on recovery, and where it climbs to."""
    goal = best.problem.goal
    limits = np.stack([goal.limits[0], np.full(len(goal.targets), recovery)])
    problem = dataclasses.replace(best.problem, goal=goal._replace(limits=limits), objectives=OBJECTIVES[objective])
    search = Search(problem, best.search.members, best.search.solver)
    return search, search.ascend_from([start], first_demand(problem))[0]


def _sure_recovery(best: Design, trial: Trial) -> float:
    """The recovery that all targets reach with the design's probability."""
    _, outcome = best.search.on_all_members(trial, best.search.solver)
    return float(np.quantile(np.min(outcome.pools.recovery, axis=1), (1 - best.problem.probability) / 2))
