"""The values with which one of CADET's formulas comes closest to an isotherm.

A first fit needs no simulation: at the isotherm's own loadings, the formula's uptake should equal its release. A second
fit starts from there and matches the outlet of a process. That spends the formula's few values where the process needs
them, and lets them make up for kinetics that differ from the isotherm's linear driving force.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding import Binding
from gprjax.binding.domain import Box, evaluate
from gprjax.column import Process, RateLaw
from gprjax.column.evaluation import evaluate as run
from gprjax.core.compiled import compiled
from gprjax.inference.least_squares import LinearFit, descend
from gprjax.io.cadet.substitution.formulas import FORMULAS, Table, Typical

_TRACE = 1e-6  # of a component's range: less than this counts as absent
_LEAST_SALT = 1e-3  # of its range, since some formulas take its logarithm
_NUDGE = 1.05  # the factor on concentrations from which a loading's response is read
_LEAST_RESPONSE = 0.05  # so that a full resin still counts
_CURVE_STEPS, _OUTLET_STEPS = 200, 25
_SETTLED_CURVE, _SETTLED_OUTLET = 1e-3, 0.2  # nats
_OUTLET_RESOLUTION = 1e-3  # the error of an outlet that weighs as much as a change of one in a value


class States(NamedTuple):
    """Points of the isotherm, with the weight of an error in log(q / c) at each."""

    c: Float[Any, "points components"]
    q: Float[Any, "points states"]
    weights: Float[Any, "points states"]


def sample_states(binding: Binding, c: np.ndarray, box: Box, fast_rate: float = 1.0) -> tuple[States, Typical]:
    """The isotherm at the concentrations `c`, and its scales there. `fast_rate` (1/s) stands for equilibrium."""
    binds = np.array(binding.nbound) > 0
    is_present = c[:, binds] > _TRACE * box.upper[binds]
    c = np.maximum(c, np.where(binds, _TRACE, _LEAST_SALT) * box.upper)
    q, nudged = (evaluate(binding.isotherm, c * np.where(binds, factor, 1)) for factor in (1, _NUDGE))
    is_bound = (q > 0) & (nudged > 0)
    q, nudged = (np.where(is_bound, each, _TRACE * c[:, binds]) for each in (q, nudged))

    # An error in log(q / c) matters little where the resin is full, and where hardly anything binds.
    response = np.clip(np.log(nudged / q) / np.log(_NUDGE), _LEAST_RESPONSE, 1)
    weights = is_bound * np.where(is_present, 1, _TRACE) * response * q / (q + c[:, binds]) + _TRACE**2
    weights = weights / np.sqrt(np.sum(weights**2, axis=0))

    log_partition, by_point = np.log(q / c[:, binds]), np.mean(weights**2, axis=1)
    salt, ph = c[:, 0], c[:, min(1, len(binds) - 1)]
    # The salt's effect is read with all else as it is, since a run changes everything together.
    saltier = evaluate(binding.isotherm, c * np.where(np.arange(len(binds)) == 0, _NUDGE, 1))
    typical = Typical(
        partition=np.exp(np.sum(weights**2 * log_partition, axis=0)),
        loading=q.max(axis=0),
        rate=np.where(binding.kinetic, np.asarray(binding.kkin)[binds], fast_rate),
        salt=float(by_point @ salt),
        salt_effect=1.0 if np.sum(weights**2 * (saltier / q - 1)) > 0 else -1.0,
        ph=float(by_point @ ph),
        ph_spread=float(max(ph.std(), (_NUDGE - 1) * ph.mean())),
        nbound=binding.nbound,
        kinetic=binding.kinetic,
    )
    return States(c, q, weights), typical


def _least_squares(misses: Callable[[Table], Array], start: Table, settled: float, steps: int) -> tuple[Table, Array]:
    """The values that minimise the squared `misses`, under a standard normal prior around `start`; and that sum."""

    def twice(change: Array) -> tuple[Array, Array]:
        values = misses(start + change.reshape(start.shape)).ravel()
        return values, values

    def linear_fit(change: Array, state: tuple[Array, Array]) -> LinearFit:
        slopes, values = state
        return LinearFit(slopes, -values, change)

    found = descend(jax.jacfwd(twice, has_aux=True), linear_fit, jnp.zeros(start.size), 1.0, settled, steps)
    return start + found.point.reshape(start.shape), jnp.sum(found.state[1] ** 2)


@compiled
def fit_states(name: str, states: States, typical: Typical, resolution: float) -> tuple[Table, Array]:
    """A formula's values for these states, and its misfit. Errors in log(q / c) below `resolution` hardly count."""
    formula, count = FORMULAS[name], states.q.shape[1]

    def misses(values: Table) -> Array:
        law = formula.law(values, typical)
        q = law.balanced(states.c, jnp.pad(states.q, ((0, 0), (len(law.dependent_states), 0))))
        release = _without(law, "ka").residual(states.c, q)[:, -count:]
        uptake = -_without(law, "kd").residual(states.c, q)[:, -count:]
        return states.weights * jnp.log(uptake / release) / resolution

    return _least_squares(misses, jnp.zeros((formula.rows, count)), _SETTLED_CURVE, _CURVE_STEPS)


def _without(law: RateLaw, rate: str) -> RateLaw:
    return eqx.tree_at(lambda law: getattr(law, rate), law, replace_fn=jnp.zeros_like)


@compiled
def fit_outlet(name: str, start: Table, typical: Typical, process: Process, outlet: Array, peaks: Array) -> Table:
    """A formula's values for this `outlet`. The process has a solver, and the formula as its binding already."""

    def misses(values: Table) -> Array:
        tried = eqx.tree_at(lambda process: process.column.binding, process, FORMULAS[name].law(values, typical))
        relative = (run(tried, process.times).outlet - outlet) / peaks[None, :]
        return relative / (_OUTLET_RESOLUTION * len(outlet) ** 0.5)

    return _least_squares(misses, start, _SETTLED_OUTLET, _OUTLET_STEPS)[0]


@compiled
def law_of(name: str, values: Table, typical: Typical) -> RateLaw:
    """The rate law with these values."""
    return FORMULAS[name].law(values, typical)
