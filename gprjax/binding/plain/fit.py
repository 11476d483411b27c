"""Fitting a plain GP isotherm: a search for each state's hyperparameters, on a table that holds the origin.

The search is one pure function, and states with one type of kernel run it together under `vmap`, wherever that is
faster than one after another.
"""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gprjax.binding.base import AbstractIsotherm
from gprjax.binding.measurements import Measurements, default_labels
from gprjax.binding.plain.expansion import kernel_inputs, stacked, states_by_type
from gprjax.binding.plain.isotherm import Isotherm
from gprjax.binding.plain.origin import Origins, with_origin, without_unplaced
from gprjax.binding.plain.search import StateFit, StateProblem, search
from gprjax.core.blocks import block_rows, pad_rows, padded_size
from gprjax.core.checks import checked
from gprjax.core.compiled import compiled
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.core.labels import Labels
from gprjax.inference.likelihoods import ConstantNoise, Likelihood, MixedNoise
from gprjax.kernels import MLP, RBF, Kernel, Linear
from gprjax.regression.posterior import Doubt

MOST_ROWS = 5000

# Each kernel at the centre of the search, for concentrations of size c and loadings of size q.
NAMED_KERNELS: dict[str, Callable[..., Kernel]] = {
    "rbf": lambda c, q: RBF(q**2, c / 4),
    "linear": lambda c, q: Linear((q / c) ** 2),
    "mlp": lambda c, q: MLP(q**2, 50 / c**2),
    "rbf+linear": lambda c, q: RBF(q**2, c / 4) + Linear((q / c) ** 2),
    "mlp+linear": lambda c, q: MLP(q**2, 50 / c**2) + Linear((q / c) ** 2),
}

_CONDITION_SCALES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01)  # the evidence chooses one

# Under `vmap` every state takes as many steps as the slowest. A CPU wins that back only while tables are this short.
_MOST_ROWS_IN_STEP = 24
_SLOW_ROWS = 200  # beyond these, a fit takes long enough to report its progress


class PlainOptions(NamedTuple):
    """The arguments of `fit_isotherm` that only a plain GP has, checked."""

    kernels: Sequence[str | Kernel]
    mean: AbstractIsotherm | None
    origin: bool
    noise_floor: float
    maximum_evidence: bool


def fit_plain(
    data: Measurements, nbound: tuple[int, ...], std: np.ndarray | None, labels: Labels | None, options: PlainOptions
) -> Isotherm:
    """The isotherm with the most probable hyperparameters, on a checked table."""
    is_pinned = options.origin and not options.maximum_evidence
    if is_pinned:
        data = without_unplaced(data, nbound, labels or default_labels(nbound, data.conditions.shape[1]))
    if options.origin:
        data, std = with_origin(data, std)
    if len(data.c) > MOST_ROWS:
        raise InputError(
            f"A plain kernel fits at most {MOST_ROWS} rows, not {len(data.c)}. Use the default, or fewer rows."
        )
    targets, rows = _less_mean(data, options.mean), padded_size(len(data.c))
    problems = [
        StateProblem(
            _centre(options.kernels[state], np.abs(data.c).max(), size),
            _likelihood(size, None if std is None else pad_rows(std[:, state], rows), options),
            pad_rows(np.nan_to_num(data.q)[:, state], rows),
            Origins.of(data, size, options.noise_floor) if is_pinned else None,
        )
        for state, size in enumerate(np.sqrt(np.nanmean(targets**2, axis=0)))
    ]

    tries = {}
    for scale in _CONDITION_SCALES if data.conditions.shape[1] else (1.0,):
        inputs = pad_rows(np.asarray(kernel_inputs(cast(Array, data.inputs), data, scale)), rows)
        tries[scale] = _fit_states(problems, inputs, pad_rows(targets, rows, np.nan), options)
    scale = min(tries, key=lambda scale: sum(float(np.asarray(state.misfit)) for state in tries[scale]))
    noise = np.column_stack([np.asarray(state.noise_variance)[: len(targets)] for state in tries[scale]])
    return Isotherm(
        [state.kernel for state in tries[scale]],
        data.c,
        data.q,
        noise[0] if std is None and options.maximum_evidence else noise,
        nbound,
        conditions=data.conditions,
        condition_scale=scale,
        mean=options.mean,
        labels=labels,
        doubts=_doubts(tries[scale], len(targets)),
    )


def _doubts(fits: list[StateFit], rows: int) -> list[Doubt] | None:
    """Each state's doubt, without the rows that pad the table. A state that never loads has none, and gets zeros."""

    def unpadded(fit: StateFit) -> Doubt:
        if fit.doubt is None:
            no_change = jax.tree.map(lambda leaf: np.zeros((1, *np.shape(leaf))), fit.kernel)
            return Doubt(no_change, None, cast(Array, np.zeros((1, rows))), cast(Array, np.ones(())))
        return Doubt(fit.doubt.kernel, None, cast(Array, np.asarray(fit.doubt.noise)[:, :rows]), fit.doubt.widening)

    return list(map(unpadded, fits)) if any(fit.doubt is not None for fit in fits) else None


def _less_mean(data: Measurements, mean: AbstractIsotherm | None) -> np.ndarray:
    """What the GPs have to explain."""
    if mean is None:
        return np.asarray(data.q)
    conditions = data.conditions if mean.nconditions else None
    trend = np.asarray(mean(data.c, conditions) - mean(0 * data.c, conditions))
    return np.asarray(data.q) - checked(trend, "mean(c)")


def _centre(kernel: str | Kernel, concentration: float, loading: float) -> Kernel:
    """The kernel about which to search, for data of these sizes. A state that never loads gets no variance."""
    if isinstance(kernel, str):
        return NAMED_KERNELS[kernel](concentration, loading)
    return kernel if loading else kernel.amplified(0.0)


def _likelihood(loading: float, std: np.ndarray | None, options: PlainOptions) -> Likelihood:
    """The noise of loadings of this size: levels to learn, or else the measured `std` on top of the floor.

    With one level for all rows, as GPy has, a table with many low points would understate the scatter of its high ones.
    """
    if std is not None:
        return ConstantNoise(known=options.noise_floor * loading**2 + np.nan_to_num(std) ** 2, levels=np.zeros(1))
    if options.maximum_evidence:
        return ConstantNoise(known=np.zeros(()), levels=np.array([loading]))
    return MixedNoise(known=np.zeros(()), levels=np.array([loading, 1.0]))


def _fit_states(problems: list[StateProblem], x: np.ndarray, q: np.ndarray, options: PlainOptions) -> list[StateFit]:
    """Each state's fit to its column of q. NaN there is not measured."""
    centres = [problem.centre for problem in problems]
    fits = [StateFit(centre, np.ones(len(x)), None, 0.0, True) for centre in centres]  # for one that never loads
    measured, y = 1.0 - np.isnan(q.T), np.nan_to_num(q.T)
    settings = float(options.noise_floor), options.maximum_evidence
    for batch in _batches(centres, y):
        if len(x) > _SLOW_ROWS:
            numbers = ", ".join(str(state + 1) for state in dict.fromkeys(batch))
            logging.getLogger("gprjax").info("Fitting bound state %s of %d", numbers, len(centres))
        found = _search_together([problems[state] for state in batch], x, y[batch], measured[batch], *settings)
        if not all(fit.converged for fit in found):
            raise ConvergenceError(
                "The search for hyperparameters did not converge. Look for outliers in the table, raise noise_floor, "
                "or try another kernel."
            )
        for state, fit in zip(batch, found, strict=True):
            fits[state] = fit
    return fits


def _batches(centres: list[Kernel], y: Float[np.ndarray, "states points"]) -> list[list[int]]:
    """The states that load, in groups to fit together: of one type of kernel, and few enough to suit the device."""
    rows = y.shape[1]
    most = 1 if jax.default_backend() == "cpu" and rows > _MOST_ROWS_IN_STEP else block_rows(rows**2, at_least=1)
    batches = []
    for states in states_by_type(centres):
        states = [state for state in states if y[state].any()]
        if states:
            count = -(-len(states) // most)
            # Batches of one size are compiled once, so the last is filled up with repeats.
            batches += np.resize(states, (count, -(-len(states) // count))).tolist()
    return batches


@compiled
def _search_together(
    problems: list[StateProblem], x: Array, y: Array, measured: Array, noise_floor: ArrayLike, maximum_evidence: bool
) -> list[StateFit]:
    """`search` for each state."""

    def one(problem: StateProblem, y: Array, measured: Array) -> StateFit:
        return search(problem, x, y, measured, noise_floor, maximum_evidence)

    if len(problems) == 1:  # which compiles faster without `vmap`
        return [one(problems[0], y[0], measured[0])]
    fits = jax.vmap(one)(stacked(problems), y, measured)
    return [jax.tree.map(lambda leaf, state=state: leaf[state], fits) for state in range(len(y))]
