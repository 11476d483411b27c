"""The few draws whose derivatives guide the search.

A run with derivatives costs several plain ones, and the search needs dozens for each draw that it follows. So it
follows only a few, which are chosen to have the means, spreads and correlations of them all (scenario reduction by
moment matching). What they still get wrong is measured on all draws, and corrected in `verification`.
"""

import numpy as np
from jaxtyping import Float, Int

from gprjax.design.ensemble import Members, Run
from gprjax.design.goal import Goal, Outcome

GUIDES = 6

_SWEEPS = 4  # in each, every guide may be exchanged for a better one
_SECOND_MOMENTS = 0.5  # their weight beside the means: a variance changes twice as fast as a standard deviation
_ROUNDING = 1e-6  # a trait that varies by less than this share of its size is the same in all draws


def guides_first(goal: Goal, members: Members, runs: Run, outcome: Outcome) -> Members:
    """The members in a new order that begins with the guides. `outcome` is that of their `runs`."""
    finished = np.flatnonzero(runs.ok)
    # Cuts can only follow a peak on average, so it matters when each draw's peak comes.
    squares = np.asarray(runs.elution.c)[finished][..., goal.targets] ** 2
    shares = squares / np.maximum(squares.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    centres = np.sum(shares * np.asarray(runs.elution.times)[finished, :, None], axis=1)
    others = outcome.margins, outcome.pools.productivity, *members.upsets
    traits = np.hstack([centres, *(np.asarray(table)[finished] for table in others)])
    guides = finished[typical_rows(traits, min(GUIDES, len(finished)))]
    return members.at(np.concatenate([guides, np.setdiff1d(np.arange(members.size), guides)]))


def typical_rows(traits: Float[np.ndarray, "rows traits"], count: int) -> Int[np.ndarray, " count"]:
    """So many rows whose first and second moments are near those of the whole table. The most central comes first."""
    traits = traits[:, traits.std(axis=0) > _ROUNDING * np.abs(traits).max(axis=0)]
    scores = (traits - traits.mean(axis=0)) / traits.std(axis=0)
    first, second = np.triu_indices(scores.shape[1])
    moments = np.hstack([scores, _SECOND_MOMENTS * scores[:, first] * scores[:, second]])
    moments -= moments.mean(axis=0)

    chosen = np.arange(count)
    for place in list(range(count)) * _SWEEPS:
        others = np.delete(chosen, place)
        mismatch = np.sum((moments[others].sum(axis=0) + moments) ** 2, axis=1)
        mismatch[others] = np.inf
        chosen[place] = np.argmin(mismatch)
    return chosen[np.argsort(np.sum(scores[chosen] ** 2, axis=1))]
