"""Hyperparameters of a plain GP isotherm, by maximising each state's evidence."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float

from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.compiled import compiled
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.inference import cholesky as gaussian
from gprjax.inference.descent import Minimum
from gprjax.inference.starts import minimise_from, spread
from gprjax.kernels import MLP, RBF, Kernel, Linear

MOST_ROWS = 5000

# Each kernel at the centre of the search, for concentrations of size c and loadings of size q.
NAMED_KERNELS: dict[str, Callable[[Any, Any], Kernel]] = {
    "rbf": lambda c, q: RBF(q**2, c / 4),
    "linear": lambda c, q: Linear((q / c) ** 2),
    "mlp": lambda c, q: MLP(q**2, 50 / c**2),
    "rbf+linear": lambda c, q: RBF(q**2, c / 4) + Linear((q / c) ** 2),
    "mlp+linear": lambda c, q: MLP(q**2, 50 / c**2) + Linear((q / c) ** 2),
}

_CANDIDATES = 128  # screened by one evaluation each
_STARTS = 8
_REACH = 35.0  # in logarithms, from the centre; a penalty begins there


@compiled
def _search(
    centre: Kernel,
    x: Float[Array, "points inputs"],
    y: Float[Array, " points"],
    measured: Bool[Array, " points"],
    least_noise: Float[Array, " points"],
    learn_noise: bool,
) -> tuple[Kernel, Array, Minimum]:
    """Search in logarithms relative to `centre`, on a covariance divided by y's mean square: free of units."""
    count = jnp.sum(measured, dtype=float)
    power = jnp.sum(y**2) / count
    y = y / jnp.sqrt(power)
    middle, unflatten = ravel_pytree(centre)

    def unpack(point: Array) -> tuple[Kernel, Array]:
        return unflatten(middle * jnp.exp(point[:-1])), least_noise + learn_noise * power * jnp.exp(point[-1])

    def covariance(point: Array) -> Array:
        kernel, noise = unpack(point)
        return gaussian.noisy_covariance(kernel.matrix(x, x) / power, noise / power, measured)

    def objective(point: Array) -> Array:
        K = covariance(point)
        penalty = jnp.sum(jnp.maximum(jnp.abs(point) - _REACH, 0) ** 2)
        return penalty - gaussian.log_density(K, gaussian.cholesky(jax.lax.stop_gradient(K)), y, count)

    # Scaling the whole covariance has a closed-form optimum, so screening need not search for it.
    louder = jnp.append(ravel_pytree(centre.amplified(2.0))[0] > middle, True)

    def screen(point: Array) -> tuple[Array, Array]:
        factor = gaussian.cholesky(covariance(point))
        gain = jnp.log(jnp.sum(gaussian.whiten(factor, y) ** 2) / count)
        value = count * gain / 2 + jnp.sum(jnp.log(jnp.diagonal(factor)))
        return jnp.where(jnp.isfinite(value), value, jnp.inf), point + jnp.nan_to_num(gain) * louder

    unit = 2 * spread(_CANDIDATES, len(middle) + 1) - 1
    short = ravel_pytree(jax.tree.map_with_path(lambda path, leaf: jnp.full_like(leaf, _is_length(path)), centre))[0]
    candidates = jnp.hstack([unit[:, :-1] * jnp.where(short, 3.5, 8.0), unit[:, -1:] * 8 - 9])
    values, candidates = jax.lax.map(screen, candidates)
    found = minimise_from(objective, _apart(candidates, values), scouting=25, tolerance=1e-8)
    return *unpack(found.point), found


def _is_length(path: Any) -> bool:
    return jax.tree_util.keystr(path).endswith(("lengthscale", "period"))


def _apart(candidates: Float[Array, "candidates parameters"], values: Array) -> Float[Array, "starts parameters"]:
    """The best candidates, passing over the nearest neighbours of each, which would end in the same optimum."""

    def pick(values: Array, _: None) -> tuple[Array, Array]:
        best = candidates[jnp.argmin(values)]
        distance = jnp.sum(((candidates - best) / (jnp.std(candidates, axis=0) + 1e-9)) ** 2, axis=1)
        return values.at[jnp.argsort(distance)[: _CANDIDATES // (2 * _STARTS)]].set(jnp.inf), best

    return jax.lax.scan(pick, values, length=_STARTS)[1]


def fit_state(
    kernel: str | Kernel, x: np.ndarray, y: np.ndarray, size: float, std: np.ndarray | None, noise_floor: float
) -> tuple[Kernel, np.ndarray, float]:
    """One state's kernel, noise variance by row, and misfit. `size` is that of the concentrations; NaN is skipped."""
    if len(x) > MOST_ROWS:
        raise InputError(f"A plain kernel fits at most {MOST_ROWS} rows, not {len(x)}. Use the default, or fewer rows.")
    measured = ~np.isnan(y)
    power = float(np.mean(y[measured] ** 2))
    centre = NAMED_KERNELS[kernel](size, np.sqrt(power)) if isinstance(kernel, str) else kernel
    if power == 0:
        return (
            centre.amplified(0.0) if not isinstance(kernel, str) else NAMED_KERNELS[kernel](size, 0.0),
            np.ones(len(x)),
            0.0,
        )
    least = noise_floor * power + (np.zeros(len(x)) if std is None else np.nan_to_num(std) ** 2)
    rows = padded_size(len(x))
    tables = pad_rows(x, rows), pad_rows(np.nan_to_num(y), rows, 0), pad_rows(measured, rows, 0), pad_rows(least, rows)
    fitted, noise, found = _search(centre, *tables, std is None)
    if not found.converged:
        raise ConvergenceError(
            "The search for hyperparameters did not converge. Look for outliers in the table, raise noise_floor, "
            "or try another kernel."
        )
    return fitted, np.asarray(noise)[: len(x)], float(found.value)
