"""An outlet as running totals, from which any pool is a difference.

Between two output times the concentrations are taken as straight lines, and the flow as constant. The totals are then
parabolas, so a cut may fall anywhere, and everything about a pool has a continuous derivative by its cuts.

Concentrations are not clipped at zero. A solver's ripples at a sharp front cancel in the totals, and clipping would
turn them into mass.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from gprjax.column import Solution
from gprjax.column.space.schedule import Schedule

Targets = Int[Array | np.ndarray, " targets"]  # the components that are collected, each in a pool of its own
PerComponent = Float[Array | np.ndarray, " components"]


class Passed(NamedTuple):
    """The outlet at some times, and the amounts and the volume that have left by then."""

    c: Float[Array, "... components"]
    amounts: Float[Array, "... components"]
    volume: Float[Array, "..."]


class Elution(NamedTuple):
    """One run, or one steady cycle. Amounts are concentration times m³."""

    times: Float[Array, " times"]
    c: Float[Array, "times components"]
    amounts: Float[Array, "times components"]
    volumes: Float[Array, " times"]
    weights: Float[Array, " components"]  # what a unit of each component counts for in a purity
    supplied: Float[Array, " components"]  # the amounts against which a recovery is measured
    eluent: Float[Array, " components"]  # the volume that is fed without each component
    duration: Float[Array, ""]
    column_volume: Float[Array, ""]

    @classmethod
    def of(cls, solution: Solution, targets: Targets, weights: PerComponent | None, cyclic: bool) -> "Elution":
        """If `cyclic`, the solution is one steady cycle, and what the column held before is no supply.

        By default every component has the weight 1, but for those of the buffer, such as salt. They do not bind, and
        are in the column from the start or are fed in a section without any target.
        """
        times, c, switches = solution.times, solution.outlet, jnp.asarray(solution.feed.switch_times)
        schedule = Schedule.of(solution.feed, switches[-1:])
        volumes = jnp.interp(times, switches, jnp.append(0.0, jnp.cumsum(schedule.volumes)))
        gains = jnp.diff(volumes)[:, None] * (c[1:] + c[:-1]) / 2
        amounts = jnp.concatenate([0 * c[:1], jnp.cumsum(gains, axis=0)])

        is_fed = jnp.any(schedule.coefficients != 0, axis=1)  # (sections, components)
        if weights is None:
            is_rinse = ~jnp.any(is_fed[:, targets], axis=1, keepdims=True)
            is_around = (solution.balance.initial > 0) | jnp.any(is_fed & is_rinse, axis=0)
            weights = jnp.where(is_around & ~np.array(solution.binds), 0.0, 1.0).at[targets].set(1.0)
        supplied = schedule.fed() + (0.0 if cyclic else solution.balance.initial)
        eluent = jnp.sum(jnp.where(is_fed, 0.0, schedule.volumes[:, None]), axis=0)
        duration = switches[-1] - switches[0]
        return cls(times, c, amounts, volumes, jnp.asarray(weights), supplied, eluent, duration, solution.column_volume)

    def unrolled(self) -> "Elution":
        """A steady cycle between the one before and the one after, so that a pool may reach into either."""

        def thrice(table: Array, step: Array) -> Array:
            return jnp.concatenate([table[:-1] - step, table[:-1], table + step])

        times, amounts, volumes = (
            thrice(table, table[-1:] - table[:1]) for table in (self.times, self.amounts, self.volumes)
        )
        return self._replace(times=times, c=thrice(self.c, 0 * self.c[:1]), amounts=amounts, volumes=volumes)

    def at(self, times: Float[Array, "..."]) -> Passed:
        """Between the output times. Before the first and after the last, nothing flows."""
        after = jnp.searchsorted(self.times, times, side="right")
        k = jnp.clip(after - 1, 0, len(self.times) - 2)
        share = ratio(times - self.times[k], self.times[k + 1] - self.times[k])
        share = jnp.where(share < 0, 0.0, jnp.where(share > 1, 1.0, share))  # `clip` halves the slope at an output time
        c = self.c[k] + share[..., None] * (self.c[k + 1] - self.c[k])
        volume = share * (self.volumes[k + 1] - self.volumes[k])
        return Passed(c, self.amounts[k] + volume[..., None] * (self.c[k] + c) / 2, self.volumes[k] + volume)


def ratio(numerator: Array, denominator: Array) -> Array:
    """The quotient, or zero with a finite derivative where the denominator is zero."""
    return jnp.where(denominator == 0, 0.0, numerator / jnp.where(denominator == 0, 1.0, denominator))
