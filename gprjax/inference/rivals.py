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
from jaxtyping import Array, Bool, Float, Int

from gprjax.inference.latent import ROUNDS, CoefficientPrior, Linearised, Mode, Observed, Stage, blank_mode, find_mode
from gprjax.inference.linear_model import Vector

_IN_THE_RUNNING = 8.0  # nats behind the leader after one round; later rounds seldom gain more than 3


class Rivals(NamedTuple):
    """Every array but the starts has a first axis of rivals."""

    priors: CoefficientPrior
    settings: Any  # what else the model needs to know of a rival
    log_odds: Float[Any, " rivals"]  # before the data
    may_lead: Bool[Any, " rivals"]  # false for one that the caller may yet refuse, which so must not end the race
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

    def run(index: Array, carry: tuple[Mode, Array]) -> tuple[Mode, Array]:
        modes, finished = carry
        scouting = index < starts
        # A single round only predicts an evidence. Finishing the most promising rival first corrects its prediction
        # before that can put another out of the race.
        scores = modes.log_evidence + rivals.log_odds
        most_promising = jnp.argmax(jnp.where(finished, -jnp.inf, jnp.maximum(scores, -1e300)))
        rival = jnp.where(scouting, rivals.whose[index], most_promising)
        best = _member(modes, rival)
        to_beat = jnp.max(jnp.where(finished & rivals.may_lead, scores, -jnp.inf))
        in_the_running = jnp.isfinite(scores[rival]) & (scores[rival] > to_beat - _IN_THE_RUNNING)
        start = _choose(scouting, first._replace(coefficients=rivals.starts[index]), best.stage)
        found = fit(rival, start, jnp.where(scouting, 1, jnp.where(in_the_running, ROUNDS, 0)))
        better = jnp.where(scouting, found.log_evidence > best.log_evidence, jnp.isfinite(found.log_evidence))
        modes = jax.tree.map(lambda table, row: table.at[rival].set(row), modes, _choose(better, found, best))
        return modes, finished.at[rival].set(~scouting)

    blank = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), blank_mode(first, observed))
    return lax.fori_loop(0, starts + count, run, (blank, jnp.zeros(count, bool)))[0]


def _member(tree: Any, index: Array) -> Any:
    return jax.tree.map(lambda table: table[index], tree)


def _choose(condition: Array, first: Any, second: Any) -> Any:
    return jax.tree.map(lambda one, other: jnp.where(condition, one, other), first, second)
