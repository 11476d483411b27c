"""Descents from several starts."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from gprjax.inference.descent import Minimum, Objective, minimise


def minimise_from(
    objective: Objective,
    starts: Float[Array, "starts parameters"],
    scouting: int = 30,
    polish: int = 2,
    evaluations: int = 1000,
    tolerance: float = 1e-9,
) -> Minimum:
    """Give each start `scouting` evaluations, take the best `polish` of them to convergence, and return the best."""
    count = len(starts)

    def run(index: Array, runs: Minimum) -> Minimum:
        scout = index < count
        origin = jnp.where(scout, index, jnp.argsort(runs.value[:count])[jnp.maximum(index - count, 0)])
        limits = jnp.where(scout, scouting, evaluations), jnp.where(scout, 1e6 * tolerance, tolerance)
        found = minimise(objective, runs.point[origin], *limits)
        return jax.tree.map(lambda column, entry: column.at[index].set(entry), runs, found)

    total = count + min(polish, count)
    points = jnp.concatenate([starts, starts[:polish]])
    runs = Minimum(points, jnp.full(total, jnp.inf), jnp.zeros(total, bool), jnp.zeros(total, int), points)
    runs = lax.fori_loop(0, total, run, runs)
    best = count + jnp.argmin(runs.value[count:])
    return jax.tree.map(lambda column: column[best], runs)._replace(evaluations=jnp.sum(runs.evaluations))


def spread(count: int, dimensions: int) -> np.ndarray:
    """Evenly scattered points in the unit cube, the first at its centre (Roberts' additive recurrence)."""
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    return (0.5 + np.arange(count)[:, None] * ratio ** -np.arange(1.0, dimensions + 1)) % 1
