"""Rival priors for one latent model, each from a few starts, as one compiled loop.

Most rivals are plainly wrong for any one table. So every start gets a single round of `find_mode`, which is enough to
rank them, and only those that are still in the running are taken to convergence.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from gprjax.inference.latent import ROUNDS, CoefficientPrior, Linearised, Mode, Observed, Stage, blank_mode, find_mode
from gprjax.inference.linear_model import Vector

_IN_THE_RUNNING = 8.0  # nats behind the leader after one round; later rounds seldom gain more than 3


class Rivals(NamedTuple):
    """Every array but the starts has a first axis of rivals."""

    priors: CoefficientPrior
    settings: Any  # what else the model needs to know of a rival
    log_odds: Float[Any, " rivals"]  # before the data; minus infinity for one that may not put others out of the race
    starts: Float[Any, "starts coefficients"]
    whose: Int[Any, " starts"]  # the rival of each start


def fit_rivals(model: Callable[[Any, Vector], Linearised], observed: Observed, rivals: Rivals, first: Stage) -> Mode:
    """Each rival's best mode, along a first axis. `model` takes a rival's settings and the coefficients.

    `first` gives the noise and scales that all starts share.
    """
    starts, count = len(rivals.starts), len(rivals.log_odds)

    def fit(rival: Array, start: Stage, rounds: Array) -> Mode:
        prior, settings = _member((rivals.priors, rivals.settings), rival)
        return find_mode(partial(model, settings), observed, prior, start, rounds)

    def run(index: Array, modes: Mode) -> Mode:
        scouting = index < starts
        rival = jnp.where(scouting, rivals.whose[index], index - starts)
        best = _member(modes, rival)
        scores = modes.log_evidence + rivals.log_odds
        own_odds = jnp.where(jnp.isfinite(rivals.log_odds[rival]), rivals.log_odds[rival], 0.0)
        in_the_running = best.log_evidence + own_odds > jnp.max(scores) - _IN_THE_RUNNING
        start = _choose(scouting, first._replace(coefficients=rivals.starts[index]), best.stage)
        found = fit(rival, start, jnp.where(scouting, 1, jnp.where(in_the_running, ROUNDS, 0)))
        # A single round only predicts its evidence, so a finished fit replaces it even if that is lower.
        better = jnp.where(scouting, found.log_evidence > best.log_evidence, jnp.isfinite(found.log_evidence))
        return jax.tree.map(lambda table, row: table.at[rival].set(row), modes, _choose(better, found, best))

    blank = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), blank_mode(first, observed))
    return lax.fori_loop(0, starts + count, run, blank)


def _member(tree: Any, index: Array) -> Any:
    return jax.tree.map(lambda table: table[index], tree)


def _choose(condition: Array, first: Any, second: Any) -> Any:
    return jax.tree.map(lambda one, other: jnp.where(condition, one, other), first, second)
