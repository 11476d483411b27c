"""Fitting a plain GP isotherm, by maximising each state's evidence.

The evidence of these kernels has several peaks, and users expect the one that GPy finds by restarts. So the search
screens many candidates at one factorisation each, scouts from the best few, and takes two of those to convergence. It
moves in the logarithms of factors on a kernel of the data's own size, so that the units do not matter. The whole search
is one pure function, and states with one type of kernel run it together under `vmap`, wherever that is
faster than one after another.
"""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gprjax.binding.base import AbstractIsotherm
from gprjax.binding.measurements import Measurements
from gprjax.binding.plain.expansion import kernel_inputs, stacked, states_by_type
from gprjax.binding.plain.isotherm import Isotherm
from gprjax.core.blocks import block_rows, pad_rows, padded_size
from gprjax.core.checks import checked
from gprjax.core.compiled import compiled
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.core.labels import Labels
from gprjax.inference import cholesky
from gprjax.inference.descent import Coordinates, Scalar
from gprjax.inference.free import Free
from gprjax.inference.likelihoods import ConstantNoise, Likelihood
from gprjax.inference.parameters import filled, values
from gprjax.inference.space import Space
from gprjax.inference.starts import DescentRound, best_apart, lowest, minimise_from, spread
from gprjax.kernels import MLP, RBF, Kernel, Linear
from gprjax.regression.exact import GP
from gprjax.regression.linalg import covariance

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
_CANDIDATES = 128
_SCOUTS = DescentRound(descents=8, evaluations=25, tolerance=1e-2)
_POLISH = DescentRound(descents=2, evaluations=1000, tolerance=1e-8)

# In natural logarithms of factors on the centre: how far the search may go, and where its candidates lie.
_REACH = 35.0
_LENGTH_RANGE = (-3.5, 3.5)
_VARIANCE_RANGE = (-8.0, 8.0)
_NOISE_RANGE = (-17.0, -1.0)  # on the targets' mean square

# Under `vmap` every state takes as many steps as the slowest. A CPU wins that back only while tables are this short.
_MOST_ROWS_IN_STEP = 24
_SLOW_ROWS = 200  # beyond these, a fit takes long enough to report its progress


class StateFit(NamedTuple):
    kernel: Kernel
    noise_variance: Float[np.ndarray, " points"]
    misfit: float  # minus the log evidence


def fit_plain(
    data: Measurements,
    nbound: tuple[int, ...],
    std: np.ndarray | None,
    labels: Labels | None,
    kernels: Sequence[str | Kernel],
    mean: AbstractIsotherm | None,
    noise_floor: float,
) -> Isotherm:
    """The isotherm with the highest evidence, on a checked table. `fit_isotherm` explains the arguments."""
    if len(data.c) > MOST_ROWS:
        raise InputError(
            f"A plain kernel fits at most {MOST_ROWS} rows, not {len(data.c)}. Use the default, or fewer rows."
        )
    targets = _less_mean(data, mean)
    sizes = np.sqrt(np.nanmean(targets**2, axis=0))
    centres = [_centre(kernel, np.abs(data.c).max(), size) for kernel, size in zip(kernels, sizes, strict=True)]
    rows = padded_size(len(targets))
    likelihoods = [
        _likelihood(size, None if std is None else pad_rows(std[:, state], rows), noise_floor)
        for state, size in enumerate(sizes)
    ]

    tries = {}
    for scale in _CONDITION_SCALES if data.conditions.shape[1] else (1.0,):
        inputs = pad_rows(np.asarray(kernel_inputs(cast(Array, data.inputs), data, scale)), rows)
        tries[scale] = _fit_states(centres, likelihoods, inputs, pad_rows(targets, rows, np.nan), noise_floor)
    scale = min(tries, key=lambda scale: sum(state.misfit for state in tries[scale]))
    noise = np.column_stack([state.noise_variance[: len(targets)] for state in tries[scale]])
    return Isotherm(
        [state.kernel for state in tries[scale]],
        data.c,
        data.q,
        noise[0] if std is None else noise,
        nbound,
        conditions=data.conditions,
        condition_scale=scale,
        mean=mean,
        labels=labels,
    )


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


def _likelihood(loading: float, std: np.ndarray | None, noise_floor: float) -> Likelihood:
    """The noise of loadings of this size: a level to learn, or else the measured `std` on top of the floor."""
    if std is None:
        return ConstantNoise(known=np.zeros(()), levels=np.array([loading]))
    return ConstantNoise(known=noise_floor * loading**2 + np.nan_to_num(std) ** 2, levels=np.zeros(1))


def _fit_states(
    centres: list[Kernel], likelihoods: list[Likelihood], x: np.ndarray, q: np.ndarray, noise_floor: float
) -> list[StateFit]:
    """Each state's fit to its column of q. NaN there is not measured."""
    fits = [StateFit(centre, np.ones(len(x)), 0.0) for centre in centres]  # which stands for one that never loads
    measured, y = 1.0 - np.isnan(q.T), np.nan_to_num(q.T)
    for batch in _batches(centres, y):
        if len(x) > _SLOW_ROWS:
            numbers = ", ".join(str(state + 1) for state in dict.fromkeys(batch))
            logging.getLogger("gprjax").info("Fitting bound state %s of %d", numbers, len(centres))
        parts = [(centres[state], likelihoods[state]) for state in batch]
        kernels, results = _search_together(parts, x, y[batch], measured[batch], float(noise_floor))
        noises, misfits, converged = map(np.asarray, results)
        if not converged.all():
            raise ConvergenceError(
                "The search for hyperparameters did not converge. Look for outliers in the table, raise noise_floor, "
                "or try another kernel."
            )
        for state, fit in zip(batch, map(StateFit, kernels, noises, misfits), strict=True):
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
    parts: list[tuple[Kernel, Likelihood]], x: Array, y: Array, measured: Array, noise_floor: ArrayLike
) -> tuple[list[Kernel], list[Array]]:
    """`_search` for each state: a list of the kernels, and the other results along a leading axis."""
    if len(parts) == 1:  # which compiles faster without `vmap`
        kernel, *results = _search(*parts[0], x, y[0], measured[0], noise_floor)
        return [kernel], [result[None] for result in results]
    kernels, *results = jax.vmap(_search, (0, 0, None, 0, 0, None))(*stacked(parts), x, y, measured, noise_floor)
    return [jax.tree.map(lambda leaf, state=state: leaf[state], kernels) for state in range(len(y))], results


def _search(
    centre: Kernel,
    likelihood: Likelihood,
    x: Float[Array, "points inputs"],
    y: Float[Array, " points"],
    measured: Float[Array, " points"],
    noise_floor: ArrayLike,
) -> tuple[Kernel, Array, Array, Array]:
    """One state's kernel and noise variances, with minus their log evidence and whether the search converged.

    The search is for a factor on each of the kernel's values, followed by one on the variance of each source of noise.
    """
    middle, positions, ranges = _flat(centre), [value.position for value in values(centre)], _ranges(centre, likelihood)
    space = _space(len(middle), np.size(likelihood.levels), noise_floor)

    def gp_at(levels: Coordinates) -> GP:
        on_kernel, on_noise = jnp.split(space.values(levels), [len(middle)])
        kernel = filled(centre, positions, middle * on_kernel)
        noise = likelihood.with_levels(likelihood.levels * jnp.sqrt(on_noise)).variance(y)
        return GP.unsolved(kernel=kernel, X=x, y=y, noise_variance=noise, measured=measured)

    def misfit(point: Coordinates) -> Scalar:
        return -gp_at(space.levels_at(point)).evidence_as_is()

    # These are the factors that scale the whole covariance.
    amplitudes = jnp.append(_flat(centre.amplified(2.0)) > middle, np.ones(np.size(likelihood.levels), bool))

    def screen(levels: Coordinates) -> tuple[Scalar, Coordinates]:
        levels = jnp.maximum(levels, space.lower)
        value, log_gain = _at_best_amplitude(gp_at(levels))
        return value, space.coordinates(levels + jnp.where(amplitudes, log_gain, 0.0))

    low, high = ranges.T
    misfits, candidates = jax.lax.map(screen, low + (high - low) * spread(_CANDIDATES, space.size))
    found = lowest(minimise_from(misfit, best_apart(candidates, misfits, _SCOUTS.descents), [_SCOUTS, _POLISH]))
    gp = gp_at(space.levels_at(found.point))
    return gp.kernel, gp.noise_variance, found.value, found.converged


def _space(kernel_values: int, noise_sources: int, noise_floor: ArrayLike) -> Space:
    """That of the factors. The floor is a bound, on which a table without noise has an ordinary optimum."""
    space = Space.of(Free("factors"), np.ones(kernel_values + noise_sources), "positive").closed(_REACH)
    is_noise, least = np.arange(space.size) >= kernel_values, jnp.log(noise_floor)
    lower = jnp.where(is_noise, least, space.lower)
    upper = jnp.where(is_noise, jnp.maximum(least, 0) + _REACH, space.upper)
    return space._replace(lower=lower, upper=upper)


def _flat(kernel: Kernel) -> Float[Array, " values"]:
    return jnp.concatenate([jnp.ravel(value.array) for value in values(kernel)])


def _ranges(kernel: Kernel, likelihood: Likelihood) -> Float[np.ndarray, "factors 2"]:
    """The lowest and the highest logarithm of each factor among the candidates."""
    ranges = []
    for value in values(kernel):
        is_length = value.path.endswith(("lengthscale", "period"))
        ranges += [_LENGTH_RANGE if is_length else _VARIANCE_RANGE] * np.size(value.array)
    return np.array(ranges + [_NOISE_RANGE] * np.size(likelihood.levels))


def _at_best_amplitude(gp: GP) -> tuple[Scalar, Scalar]:
    """Minus the log evidence, up to a constant, with the covariance K times the best gain; and that gain's logarithm.

    The best gain is `y' K^-1 y / count`, so screening need not search for it.
    """
    factor, count = covariance.factor_as_is(gp.data_covariance), jnp.sum(gp.mask)
    log_gain = jnp.log(jnp.sum(cholesky.whiten(factor, gp.y) ** 2) / count)
    value = count * log_gain / 2 + jnp.sum(jnp.log(jnp.diagonal(factor)))
    return jnp.where(jnp.isfinite(value), value, jnp.inf), jnp.nan_to_num(log_gain)
