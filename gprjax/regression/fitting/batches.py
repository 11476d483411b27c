"""Running searches for hyperparameters, many at once where the device gains from it.

A search is a generator that yields `Request`s and is sent their results, so its decisions are plain Python while every
descent is one compiled loop. One compiled function serves screening, polishing and the Hessian.
"""

from collections import defaultdict
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gprjax.core.blocks import block_rows, pad_rows
from gprjax.core.compiled import compiled
from gprjax.core.errors import GprjaxError
from gprjax.inference.descent import Minimum, minimise
from gprjax.regression.fitting.objective import Hyperposterior

_SLOTS = 16  # starts per call
_MEMORY = 20


class Request(NamedTuple):
    """Descend from each start. With one evaluation, that gives the value and the gradient at the start itself."""

    problem: Hyperposterior
    starts: np.ndarray
    evaluations: int = 1
    tolerance: float = 0.0


Search = Generator[Request, Minimum, Any]


@compiled
def _descend(problem: Hyperposterior, starts: jax.Array, settings: jax.Array) -> jax.Array:
    """A row per start: value, converged, evaluations, point and gradient. One array is one transfer."""

    def run(index: jax.Array, rows: jax.Array) -> jax.Array:
        found = minimise(problem.loss, starts[index], settings[1], settings[2], _MEMORY)
        status = jnp.array([found.value, found.converged, found.evaluations], float)
        return rows.at[index].set(jnp.concatenate([status, found.point, found.gradient]))

    return lax.fori_loop(0, settings[0].astype(int), run, jnp.zeros((len(starts), 3 + 2 * starts.shape[1])))


_descend_together = compiled(jax.vmap(_descend))


def batch_size(problem: Hyperposterior) -> int:
    """How many such problems to run in step. A CPU is as fast with one, and then none waits for a slower one."""
    if jax.default_backend() == "cpu" or problem.shards > 1:
        return 1
    return min(1024, block_rows(8 * len(problem.model.X) * len(problem.model.centres), at_least=1))


def _answer(requests: Sequence[Request], size: int) -> list[Minimum]:
    """The results of requests of one shape, in a batch of `size`."""
    parts = []
    for first in range(0, max(len(request.starts) for request in requests), _SLOTS):
        calls = []
        for problem, starts, evaluations, tolerance in requests:
            chosen = starts[first : first + _SLOTS]
            calls.append((problem, pad_rows(chosen, _SLOTS, 0), np.array([len(chosen), evaluations, tolerance])))
        if size == 1:
            parts.append(np.asarray(_descend(*calls[0]))[None])
        else:
            calls += [(*calls[0][:2], np.zeros(3))] * (size - len(calls))
            parts.append(np.asarray(_descend_together(*jax.tree.map(lambda *leaves: np.stack(leaves), *calls))))
    results = []
    for request, rows in zip(requests, np.concatenate(parts, axis=1), strict=False):
        rows = rows[: len(request.starts)]
        point, gradient = np.split(rows[:, 3:], 2, axis=1)
        results.append(Minimum(point, rows[:, 0], rows[:, 1] > 0, rows[:, 2], gradient))
    return results


def run(searches: Sequence[Search]) -> list[Any]:
    """What each search returns, or the error that ended it."""
    outcomes: list[Any] = [None] * len(searches)
    replies: dict[int, Any] = dict.fromkeys(range(len(searches)))
    sizes: dict[Any, int] = {}
    while replies:
        groups = defaultdict(dict)
        for index, reply in replies.items():
            try:
                request = searches[index].send(reply)
                while batch_size(request.problem) == 1:
                    request = searches[index].send(_answer([request], 1)[0])
            except StopIteration as finished:
                outcomes[index] = finished.value
            except GprjaxError as error:
                outcomes[index] = error
            else:
                leaves, structure = jax.tree.flatten(request.problem)
                groups[structure, tuple(map(np.shape, leaves))][index] = request
        replies = {}
        for shape, group in groups.items():
            members = list(group)
            # The first size is kept as members finish, so that it is compiled once.
            size = sizes.setdefault(
                shape, min(batch_size(group[members[0]].problem), 2 ** (len(members) - 1).bit_length())
            )
            for first in range(0, len(members), size):
                batch = members[first : first + size]
                replies.update(zip(batch, _answer([group[index] for index in batch], size), strict=True))
    return outcomes
