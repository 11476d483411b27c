"""Estimating any chosen values from experiments, by least squares.

The search first approaches the data on rough grids. It then goes in passes: it checks the grids, converges on the fine
ones, and learns the noise from what is left. The noise changes the weights and the accuracy that the grids need, so the
passes go on until neither changes. The intervals are Laplace's, with the sandwich covariance under the learned noise.
"""

from collections.abc import Sequence

import numpy as np

from gprjax.core.progress import progress
from gprjax.estimation.approach import approach, leave_plateaus
from gprjax.estimation.conclusion import FitUncertainty, conclude, deliver, run_search, unless_it_fails
from gprjax.estimation.experiment import Experiment, checked_experiments
from gprjax.estimation.fit_state import Callback, FitState
from gprjax.estimation.gauss_newton import HARMLESS, VAGUE_PRECISION, improve
from gprjax.estimation.observations import Slopes
from gprjax.estimation.result import Estimate
from gprjax.estimation.status import CONVERGED, STALLED, Ending
from gprjax.estimation.unknowns import Unknowns
from gprjax.estimation.weighting import LearnedNoise
from gprjax.inference.free import FreeValues
from gprjax.inference.laplace import Gaussian, Mixture

_TOLERANCE = 0.01  # nats, which is a move of a seventh of a standard deviation
# Rough derivatives keep promising a little that no step delivers. With many unknowns, this much for each is harmless:
# it is half of what the noise itself moves the misfit by.
_HARMLESS_PER_UNKNOWN = 0.25
_SETTLED_WEIGHTS = 0.1  # the largest relative change of a weight in a pass
_PASSES_FOR_WEIGHTS = 4  # after these, weights that still change are alternating, and any of them will do


@progress("Estimating")
def estimate(
    experiments: Experiment | Sequence[Experiment],
    free: FreeValues,
    *,
    accuracy: float | None = None,
    max_iterations: int = 200,
    callback: Callback | None = None,
    throw: bool = True,
) -> Estimate:
    """Fit the values named in `free` to all experiments at once, by least squares, starting from those they hold.

    Each signal is weighted by its own noise, and the intervals allow for the autocorrelation of its residuals.

    Args:
        free: paths such as "porosity", "kkin" or "gain", or `Free` objects with bounds and priors.
        accuracy: of the simulations, as in `refine`. By default it follows the noise, from 1e-3 to 1e-4. A solver that
            a process holds serves only as a start.
        callback: called with a `Progress` after each step. Progress is also logged to the "gprjax" logger.
        throw: raise `EstimationError` if the search does not converge. An interrupted search always returns.
    """
    experiments = checked_experiments(experiments)
    unknowns = Unknowns.of(experiments, free)
    fit = FitState(experiments, unknowns, accuracy=accuracy, max_iterations=max_iterations, callback=callback)
    return deliver(fit_values(fit), throw)


def fit_values(fit: FitState) -> Estimate:
    """Take a fit from its start to a result, whether or not it converges."""
    ending = run_search(fit, lambda: _minimise(fit))
    uncertainty = unless_it_fails(lambda: _uncertainty(fit)) or FitUncertainty.unknown(fit)
    fitted = fit.unknowns.rebuild(fit.experiments, fit.best.levels)
    return conclude(fit, ending, fit.best, fitted, uncertainty)


def _minimise(fit: FitState) -> Ending:
    space = fit.unknowns.space
    approach(fit, space)
    leave_plateaus(fit, space)
    harmless = max(HARMLESS, _HARMLESS_PER_UNKNOWN * space.size)
    for passes in range(fit.max_iterations + _PASSES_FOR_WEIGHTS + 1):
        if not fit.grids_suffice:
            fit.check_grids()
        promised = improve(fit, space, "fine grid", _TOLERANCE / fit.weighting.dependence.max())

        # Only now is the misfit known to be noise.
        before = fit.weights
        fit.learn_noise_shapes()
        fit.allow_for_drift(_noise(fit))
        change = np.abs(np.log(fit.weights / before)).max()
        settled = change < _SETTLED_WEIGHTS or passes >= _PASSES_FOR_WEIGHTS
        if not (settled and fit.grids_suffice):
            continue
        if promised < harmless:
            return CONVERGED
        if not fit.drop_rough_grids():
            break
    return CONVERGED if fit.has_reached_noise else STALLED


def _jacobian(fit: FitState) -> Slopes:
    return fit.jacobian(np.eye(len(fit.unknowns)))


def _precision(fit: FitState) -> np.ndarray:
    return fit.unknowns.space.prior_precision + VAGUE_PRECISION


def _noise(fit: FitState) -> LearnedNoise:
    return fit.weighting.learn_noise(fit.best.model, fit.weights[:, None] * _jacobian(fit), _precision(fit))


def _uncertainty(fit: FitState) -> FitUncertainty:
    """The posterior that the weights imply, corrected for the noise that the residuals show."""
    jacobian, weights, noise = _jacobian(fit), fit.weights, _noise(fit)
    assumed = Gaussian.from_slopes(fit.best.levels, weights[:, None] * jacobian, _precision(fit) ** -0.5)
    posterior = assumed.with_scatter(noise.excess_scatter(jacobian, weights))
    bands = np.linalg.norm(jacobian @ posterior.root, axis=1)
    return FitUncertainty(Mixture.of(posterior), bands, noise).allowing_for_misfit(fit, [_precision(fit) ** -0.5])
