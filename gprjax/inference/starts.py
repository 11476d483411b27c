"""Descents from several starts, for an objective with more than one minimum.

Most starts are poor, and that shows early. So the search runs in rounds: all starts get a few evaluations, and only
the best go on to the next round, which gives them more.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from gprjax.inference.descent import Minimum, Objective, minimise

Starts = Float[Array, "starts parameters"]


class DescentRound(NamedTuple):
    """The best `descents` so far go on, for at most so many `evaluations` each, as in `minimise`.

    In the first round none is better than another, so `descents` says how many of the starts are used.
    """

    descents: int
    evaluations: int = 1
    tolerance: float = 0.0


def minimise_from(
    objective: Objective, starts: Starts, rounds: Sequence[DescentRound] | Float[Array, "rounds 3"], memory: int = 10
) -> Minimum:
    """Where each start ended, along a leading axis. A start that was not used has an infinite value.

    This is pure, and holds one copy of the objective. If the rounds are given as an array with a row each, a compiled
    function can change them without compiling again.
    """
    table = jnp.asarray(rounds, float)

    def one_round(ends: Minimum, settings: Array) -> tuple[Minimum, None]:
        count, evaluations = settings[:2].astype(int)
        ranking = jnp.argsort(ends.value)

        def descend(rank: Array, ends: Minimum) -> Minimum:
            index = ranking[rank]
            found = minimise(objective, ends.point[index], evaluations, settings[2], memory)
            found = found._replace(evaluations=found.evaluations + ends.evaluations[index])
            return jax.tree.map(lambda column, entry: column.at[index].set(entry), ends, found)

        return lax.fori_loop(0, count, descend, ends), None

    size = len(starts)
    untried = Minimum(starts, jnp.full(size, jnp.inf), jnp.zeros(size, bool), jnp.zeros(size, int), 0 * starts)
    return lax.scan(one_round, untried, table)[0]


def lowest(ends: Minimum) -> Minimum:
    """The best of the descents that `minimise_from` returns."""
    best = ends.value.argmin()
    return Minimum(*(column[best] for column in ends))


def spread(count: int, dimensions: int) -> np.ndarray:
    """Evenly scattered points in the unit cube, the first at its centre (Roberts' additive recurrence).

    Each point is the one before plus the inverse powers of the number that solves `x**(dimensions + 1) = x + 1`.
    """
    ratio = 2.0
    for _ in range(40):  # enough for the fixed point to reach double precision
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    return (0.5 + np.arange(count)[:, None] * ratio ** -np.arange(1.0, dimensions + 1)) % 1


def best_apart(candidates: Starts, values: Float[Array, " candidates"], count: int) -> Starts:
    """The `count` lowest candidates, passing over the nearest neighbours of each, which would end in the same minimum.

    Half of all the candidates are passed over in this way.
    """
    neighbours = len(candidates) // (2 * count)
    widths = jnp.std(candidates, axis=0, keepdims=True)
    scaled = candidates / jnp.where(widths > 0, widths, 1.0)

    def pick(values: Array, _: None) -> tuple[Array, Array]:
        best = jnp.argmin(values)
        distances = jnp.sum((scaled - scaled[best][None]) ** 2, axis=1)
        return values.at[jnp.argsort(distances)[:neighbours]].set(jnp.inf), candidates[best]

    return lax.scan(pick, values, length=count)[1]
