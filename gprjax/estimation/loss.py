"""The estimator's misfit as a pure function, for optimisers of one's own."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.column import refine
from gprjax.estimation.experiment import Experiment, checked_experiments
from gprjax.estimation.observations import Observations
from gprjax.estimation.simulator import Simulator
from gprjax.estimation.unknowns import Unknowns
from gprjax.inference.free import FreeValues

Params = Float[Array, " unknowns"]
_ASSUMED_NOISE = 0.01


def loss_function(
    experiments: Experiment | Sequence[Experiment], free: FreeValues, accuracy: float = 1e-3
) -> tuple[Params, Callable[[Params], Array], Callable[[Params], list[Experiment]]]:
    """`params` for optax, the loss as a pure function of them, and a function that rebuilds the experiments.

    The loss is half the sum of squared residuals over their `std`, plus the priors. A signal without a `std` is given
    1% of its height. `params` is an unconstrained vector, mapped smoothly into the bounds. Processes keep their
    solvers; one without is refined to `accuracy` at the starting values.
    """
    experiments = checked_experiments(experiments)
    unknowns, observations = Unknowns(experiments, free), Observations(experiments)
    runs = Simulator(experiments, unknowns)
    started = zip(experiments, unknowns.rebuild(runs.padded, unknowns.start), strict=True)
    solvers: Any = [own.process.solver or refine(padded.process, accuracy).solver for own, padded in started]
    solvers = runs.in_common(solvers)
    experiments = [
        each.replace(process=each.process.replace(solver=own)) for each, own in zip(experiments, solvers, strict=True)
    ]
    noise = observations.unit * observations.spread(
        [1 if each.std_given else _ASSUMED_NOISE for each in observations.signals]
    )
    floored, capped = np.isfinite(unknowns.lower), np.isfinite(unknowns.upper)
    lower, upper = np.where(floored, unknowns.lower, 0), np.where(capped, unknowns.upper, 0)
    cases = [floored & capped, floored, capped]

    def coordinates(params: Params) -> Array:
        inside = [
            lower + (upper - lower) * jax.nn.sigmoid(params),
            lower + jax.nn.softplus(params),
            upper - jax.nn.softplus(-params),
        ]
        return jnp.select(cases, inside, params)

    @jax.jit
    def loss(params: Params) -> Array:
        u = coordinates(params)
        residuals = (observations.flatten(runs.outputs(u, solvers).signals) - observations.values) / noise
        return (jnp.sum(residuals**2) + jnp.sum(unknowns.prior_precision * (u - unknowns.prior_mean) ** 2)) / 2

    def rebuild(params: Params) -> list[Experiment]:
        return unknowns.rebuild(experiments, coordinates(params))

    above, below = np.maximum(unknowns.start - lower, 1e-3), np.maximum(upper - unknowns.start, 1e-3)
    starts = [np.log(above / below), above + np.log(-np.expm1(-above)), -below - np.log(-np.expm1(-below))]
    return jnp.array(np.select(cases, starts, unknowns.start)), loss, rebuild
