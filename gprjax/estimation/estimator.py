"""Estimating any chosen values from experiments."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gprjax.core.errors import ConvergenceError
from gprjax.estimation.experiment import Experiment, checked_experiments
from gprjax.estimation.fit_state import FitState, OutOfIterations, Progress
from gprjax.estimation.result import Estimate, EstimationError, FitUncertainty, Member, conclude, covariance_root
from gprjax.estimation.status import CONVERGED, INTERRUPTED, STALLED, Ending, EstimateStatus
from gprjax.estimation.steps import WIDEST
from gprjax.estimation.unknowns import Unknowns
from gprjax.inference.free import FreeValues

_TOLERANCE = 0.01  # nats
_FLAT_SHIFTS = np.array([-12.0, -10, -8, -6, -4, -2, 3, 6, 9])


def estimate(
    experiments: Experiment | Sequence[Experiment],
    free: FreeValues,
    *,
    accuracy: float | None = None,
    max_iterations: int = 200,
    callback: Callable[[Progress], Any] | None = None,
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
    search = FitState(experiments, Unknowns(experiments, free), accuracy, max_iterations, callback)

    def result(ending: Ending) -> Estimate:
        fitted = search.unknowns.rebuild(experiments, search.point.u)
        return conclude(search, guarded(search, _posterior), ending, search.moving, fitted)

    return finish(search, lambda: _minimise(search), result, throw)


def finish(search: FitState, work: Callable[[], Ending], result: Callable[..., Estimate], throw: bool) -> Estimate:
    """Run a search to whatever end it comes to, and keep what it reached."""
    try:
        ending = work()
    except KeyboardInterrupt:
        ending = INTERRUPTED
    except OutOfIterations:
        ending = Ending(
            EstimateStatus.OUT_OF_STEPS,
            f"Stopped at the limit of {search.max_iterations} steps. Raise max_iterations, or add priors.",
        )
    except ConvergenceError as error:
        ending = Ending(EstimateStatus.FAILED, str(error))
    found = result(ending)
    if ending is INTERRUPTED:
        logging.getLogger("gprjax").warning(found.message)
    elif throw and not found.converged:
        raise EstimationError(found)
    return found


def guarded(search: FitState, posterior: Callable[[FitState], FitUncertainty]) -> FitUncertainty:
    """A second interruption, or a lack of derivatives, costs the intervals but not the values."""
    try:
        return posterior(search)
    except (KeyboardInterrupt, ConvergenceError):
        return FitUncertainty.unknown(search)


def _minimise(search: FitState) -> Ending:
    search.approach()
    for _ in range(3):
        if not _leave_plateau(search):
            break
        search.descend("rough grid", 0.005 * len(search.observations))
    bearable = max(1.0, len(search.unknowns) / 4)
    for passes in range(search.max_iterations + 10):
        if not search.grid_suffices:
            search.check_grid()
        promised = search.descend("fine grid", _TOLERANCE / search.dependence.max())
        # Only now is the misfit known to be noise.
        before = search.weights()
        noise = search.learn_noise(search.jacobian(), search.unknowns.prior_precision + WIDEST**-2, before)
        search.dependence = np.maximum(noise.equivalent / search.variances, 1)
        settled = np.abs(np.log(search.weights() / before)).max() < 0.1 or passes > 8
        if not (search.grid_suffices and settled):
            continue
        if promised < bearable:
            return CONVERGED
        if search.rough is search.fine:
            return STALLED
        search.rough = search.fine
    return STALLED


def _leave_plateau(search: FitState) -> bool:
    """Move a value that has no effect where it is, such as a very fast rate, to where it would improve the fit."""
    unknowns, u, weights = search.unknowns, search.point.u, search.weights()
    slopes = weights[:, None] * search.jacobian()
    flat = (np.linalg.norm(slopes, axis=0) < 3) & (unknowns.kind == "positive") & (unknowns.prior_precision == 0)

    def left(model: np.ndarray) -> float:
        """The misfit once the other values have made up for the change, as far as a modest step can."""
        residuals = weights * (search.observations.values - model)
        pull = slopes[:, ~flat].T @ residuals
        curvature = slopes[:, ~flat].T @ slopes[:, ~flat] + 100 * np.eye(len(pull))
        return residuals @ residuals - pull @ np.linalg.solve(curvature, pull)

    best, least = None, 0.9 * left(search.point.model) - 10
    for i in np.flatnonzero(flat)[:8]:
        for shift in _FLAT_SHIFTS:
            point = search.visit(np.clip(u + shift * (np.arange(len(u)) == i), unknowns.lower, unknowns.upper))
            if np.isfinite(point.model).all() and (misfit := left(point.model)) < least:
                best, least = point, misfit
    if best is not None:
        search.advance(best, "leaving a plateau")
    return best is not None


def _posterior(search: FitState) -> FitUncertainty:
    """The sandwich covariance of least squares under the fitted noise."""
    jacobian, weights = search.jacobian(), search.weights()
    precision = search.unknowns.prior_precision + WIDEST**-2
    noise, weighted = search.learn_noise(jacobian, precision, weights), weights[:, None] * jacobian
    inverse = np.linalg.inv(weighted.T @ weighted + np.diag(precision))
    root = inverse @ covariance_root(noise.scatter(jacobian, weights) + np.diag(precision))
    return FitUncertainty([Member(1.0, search.point.u, root)], np.linalg.norm(jacobian @ root, axis=1), noise)
