"""The estimator's misfit as a pure function, for optimisers of one's own."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.estimation.experiment import Experiment, checked_experiments, with_solvers
from gprjax.estimation.observations import Observations
from gprjax.estimation.processes import refined_solver
from gprjax.estimation.simulator import Simulator
from gprjax.estimation.unknowns import Unknowns
from gprjax.inference.free import FreeValues

Params = Float[Array, " unknowns"]
_ASSUMED_NOISE = 0.01  # of a signal's height; a pure function cannot learn the noise as `estimate` does


def loss_function(
    experiments: Experiment | Sequence[Experiment], free: FreeValues, accuracy: float = 1e-3
) -> tuple[Params, Callable[[Params], Array], Callable[[Params], list[Experiment]]]:
    """`params` for optax, the loss as a pure function of them, and a function that rebuilds the experiments.

    The loss is half the sum of squared residuals over their `std`, plus the priors. A signal without a `std` is given
    1% of its height. `params` is an unconstrained vector, mapped smoothly into the bounds. Processes keep their
    solvers; one without is refined to `accuracy` at the starting values.
    """
    experiments = checked_experiments(experiments)
    unknowns = Unknowns.of(experiments, free)
    space = unknowns.space
    simulator = Simulator(experiments, unknowns)
    solvers = simulator.in_common(
        [
            experiment.process.solver or refined_solver(process, accuracy)
            for experiment, process in zip(experiments, simulator.processes(space.start), strict=True)
        ]
    )
    experiments = with_solvers(experiments, solvers)

    observations = Observations(experiments)
    noise_in_units = np.array([1 if signal.std_given else _ASSUMED_NOISE for signal in observations.signals])
    std = observations.unit * observations.spread(noise_in_units)

    @jax.jit
    def loss(params: Params) -> Array:
        levels = space.levels_at(params)
        model = observations.flatten(simulator.outputs(levels, solvers).signals)
        return jnp.sum(((observations.values - model) / std) ** 2) / 2 + space.penalty(levels)

    def rebuild(params: Params) -> list[Experiment]:
        return unknowns.rebuild(experiments, space.levels_at(params))

    return jnp.asarray(space.coordinates(space.start)), loss, rebuild
