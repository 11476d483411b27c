"""Running searches for hyperparameters, many at once where the device gains from it.

A search makes its decisions in plain Python, and needs compiled code only for descents. So it is a generator: it yields
a `Request` for descents, and is sent their ends. On a CPU, `run` gives each search to the next free core, which
answers its requests at once. On an accelerator it collects the requests of many searches, and answers those of one
shape in one call under `vmap`.
"""

from collections import defaultdict
from collections.abc import Generator, Hashable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.core.blocks import block_rows, pad_rows
from gprjax.core.compiled import compiled
from gprjax.core.errors import GprjaxError
from gprjax.core.threads import side_by_side
from gprjax.inference.descent import Minimum
from gprjax.inference.starts import DescentRound, Starts, minimise_from
from gprjax.regression.fitting.objective import Hyperposterior

# Every call has room for this many starts, so that one compiled function answers all requests.
_STARTS_PER_CALL = 16
_MEMORY = 20  # of L-BFGS
_MOST_IN_STEP = 1024
_MATRICES_PER_FIT = 8  # of rows x centres, that a descent holds at once


class Request(NamedTuple):
    """A descent from each start. With one evaluation, that gives the value and the gradient at the start itself.

    With `only_best`, every start is evaluated, and the lowest alone goes on.
    """

    objective: Hyperposterior
    starts: np.ndarray
    evaluations: int = 1
    tolerance: float = 0.0
    only_best: bool = False


Result = TypeVar("Result")
Requests = Generator[Request, Minimum, Result]


def run(searches: Sequence[Requests[Result]], are_small: bool) -> list[Result | GprjaxError]:
    """What each search returns, or the error that ended it. A search that is not small has all of a CPU to itself."""
    outcomes: dict[int, Result | GprjaxError] = {}
    answers: dict[int, Minimum | None] = dict.fromkeys(range(len(searches)))
    sizes: dict[Hashable, int] = {}

    def advance(index: int) -> Request | None:
        try:
            return _advance(searches[index], answers[index])
        except StopIteration as finished:
            outcomes[index] = finished.value
        except GprjaxError as error:
            outcomes[index] = error

    each = side_by_side if are_small and jax.default_backend() == "cpu" else map
    while answers:
        waiting: dict[Hashable, dict[int, Request]] = defaultdict(dict)
        for index, request in zip(answers, each(advance, answers), strict=True):
            if request is not None:
                waiting[_shape(request.objective)][index] = request
        answers = {}
        for shape, group in waiting.items():
            indices, requests = list(group), list(group.values())
            # The first size, a power of two, is kept as searches finish, so that it is compiled once.
            enough = 2 ** (len(requests) - 1).bit_length()
            size = sizes.setdefault(shape, min(batch_size(requests[0].objective), enough))
            for first in range(0, len(requests), size):
                batch = slice(first, first + size)
                answers.update(zip(indices[batch], _answer(requests[batch], size), strict=True))
    return [outcomes[index] for index in range(len(searches))]


def batch_size(objective: Hyperposterior) -> int:
    """How many such objectives to run in step. A CPU is as fast with one, and then none waits for a slower one."""
    if jax.default_backend() == "cpu" or objective.shards > 1:
        return 1
    matrix = len(objective.template.X) * len(objective.template.centres)
    return min(_MOST_IN_STEP, block_rows(_MATRICES_PER_FIT * matrix, at_least=1))


def _advance(search: Requests[Result], answer: Minimum | None) -> Request:
    """Run a search up to its next request that is worth sharing with others."""
    request = next(search) if answer is None else search.send(answer)
    while batch_size(request.objective) == 1:
        request = search.send(_answer([request], 1)[0])
    return request


def _shape(objective: Hyperposterior) -> Hashable:
    leaves, structure = jax.tree.flatten(objective)
    return structure, tuple(map(np.shape, leaves))


def _answer(requests: Sequence[Request], size: int) -> list[Minimum]:
    """The answers to requests of one shape, from calls that each take `size` of them."""
    parts = []
    for first in range(0, max(len(request.starts) for request in requests), _STARTS_PER_CALL):
        calls = [_arguments(request, first) for request in requests]
        if size == 1:
            parts.append(np.asarray(_descend(*calls[0]))[None])
        else:
            objective, starts, rounds = calls[0]
            calls += [(objective, starts, 0 * rounds)] * (size - len(calls))
            parts.append(np.asarray(_descend_together(*jax.tree.map(lambda *leaves: np.stack(leaves), *calls))))
    tables = np.concatenate(parts, axis=1)
    return [_unpacked(table[: len(request.starts)]) for request, table in zip(requests, tables, strict=False)]


def _arguments(request: Request, first: int) -> tuple[Hyperposterior, np.ndarray, np.ndarray]:
    """Those of `_descend`, for as many of the starts from `first` on as one call takes."""
    starts = request.starts[first : first + _STARTS_PER_CALL]
    descents = DescentRound(len(starts), request.evaluations, request.tolerance)
    rounds = [descents, DescentRound(0)]
    if request.only_best and len(starts) > 1:
        rounds = [DescentRound(len(starts)), descents._replace(descents=1)]
    return request.objective, pad_rows(starts, _STARTS_PER_CALL, 0), np.array(rounds, float)


@compiled
def _descend(objective: Hyperposterior, starts: Starts, rounds: Float[Array, "rounds 3"]) -> Float[Array, "starts _"]:
    """The ends of the descents as one table, which takes one transfer from the device."""
    ends = minimise_from(objective.loss, starts, rounds, _MEMORY)
    columns = ends.value, ends.converged.astype(float), ends.evaluations.astype(float), ends.point, ends.gradient
    return jnp.column_stack(columns)


_descend_together = compiled(jax.vmap(_descend))


def _unpacked(table: np.ndarray) -> Minimum:
    value, converged, evaluations = table[:, :3].T
    point, gradient = np.split(table[:, 3:], 2, axis=1)
    return Minimum._make([point, value, converged > 0, evaluations, gradient])
