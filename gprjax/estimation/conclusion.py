"""From a search, however it ended, to the `Estimate` that the user gets. No ending loses the values that it reached."""

import logging
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from gprjax.core.errors import ConvergenceError
from gprjax.estimation.experiment import Experiment, titles, with_solvers
from gprjax.estimation.fit_state import FitState, OutOfIterations, Trial
from gprjax.estimation.misfit import tempered, widening
from gprjax.estimation.observations import PerValue
from gprjax.estimation.result import DrawLevels, Estimate, EstimationError, JointPosterior, Parameter, SignalFit
from gprjax.estimation.status import CONVERGED, INTERRUPTED, POOR_FIT, Ending, EstimateStatus, missed_runs
from gprjax.estimation.unknowns import Levels
from gprjax.estimation.weighting import LearnedNoise
from gprjax.inference.laplace import Z95, Gaussian, Mixture
from gprjax.inference.space import FRACTION, POSITIVE, REAL, Space

_Found = TypeVar("_Found")

# Half-widths, in levels, of intervals that say nothing: a factor of 16 from end to end, a fraction anywhere from 8% to
# 92%, or half the size of a value that may be zero.
_UNDETERMINED = {POSITIVE: np.log(4), FRACTION: 2.5, REAL: 0.25}
_ON_BOUND = 1e-9  # in levels, to allow for rounding
_MOST_UNEXPLAINED = 0.5  # of the signals' variation; a fit that misses more is no model of them


class FitUncertainty(NamedTuple):
    """The `posterior` of the levels, the model's standard deviation at each observation, and the noise behind both."""

    posterior: Mixture
    bands: PerValue
    noise: LearnedNoise | None
    widening: float = 1.0

    def allowing_for_misfit(
        self, fit: FitState, prior_stds: list[Levels], may_be_exact: bool = True
    ) -> "FitUncertainty":
        """Widened until the bands hold the model's own error. `prior_stds` has one for each member of the posterior."""
        factor = widening(fit.observations, fit.residuals(fit.best), self.bands, fit.weights, may_be_exact)
        members = [tempered(*pair, factor) for pair in zip(self.posterior.members, prior_stds, strict=True)]
        return FitUncertainty(self.posterior._replace(members=members), factor * self.bands, self.noise, factor)

    @classmethod
    def unknown(cls, fit: FitState) -> "FitUncertainty":
        """NaN throughout, for a search that ended before its uncertainty could be found."""
        posterior = Gaussian(fit.best.levels, np.full((len(fit.unknowns), 1), np.nan))
        return cls(Mixture.of(posterior), np.full(len(fit.observations), np.nan), None)


def run_search(fit: FitState, search: Callable[[], Ending]) -> Ending:
    """Run a search that improves `fit`, and say how it ended. Whatever ends it, the fit keeps what it reached."""
    try:
        return search()
    except KeyboardInterrupt:
        return INTERRUPTED
    except OutOfIterations:
        message = f"Stopped at the limit of {fit.max_iterations} steps. Raise max_iterations, or add priors."
        return Ending(EstimateStatus.OUT_OF_STEPS, message)
    except ConvergenceError as error:
        return Ending(EstimateStatus.FAILED, str(error))


def unless_it_fails(find_uncertainty: Callable[[], _Found]) -> _Found | None:
    """A second interruption, or a lack of derivatives, costs the intervals but not the values."""
    try:
        return find_uncertainty()
    except (KeyboardInterrupt, ConvergenceError):
        return None


def deliver(result: Estimate, throw: bool) -> Estimate:
    """Return the result, or with `throw` raise if it is no model. The user who interrupts a search wants its values."""
    if result.status is EstimateStatus.INTERRUPTED:
        logging.getLogger("gprjax").warning(result.message)
    elif throw and not result.converged:
        raise EstimationError(result)
    return result


def conclude(
    fit: FitState,
    ending: Ending,
    reported: Trial,
    experiments: list[Experiment],
    uncertainty: FitUncertainty,
    first_shown: int = 0,
    draw: DrawLevels | None = None,
) -> Estimate:
    """The result for the fitted `experiments`, whose simulation is `reported`.

    The unknowns before `first_shown` are an isotherm's coefficients, which are not listed among the parameters.
    `draw` is as for `JointPosterior`.
    """
    missed = {signal.experiment for signal in fit.observations.missed(fit.residuals(reported))}
    if ending is CONVERGED and 0 < len(missed) < len(experiments):
        ending = missed_runs([titles(experiments)[number] for number in sorted(missed)])
    elif ending is CONVERGED and (missed or fit.unexplained(reported) > _MOST_UNEXPLAINED):
        ending = POOR_FIT

    shown = slice(first_shown, None)
    posterior = Gaussian(reported.levels[shown], uncertainty.posterior.collapsed().root[shown])
    parameters = _parameters(fit.unknowns.space.take(shown), posterior.mean, posterior.std)
    directions = posterior.root / np.maximum(posterior.std, np.finfo(float).tiny)[:, None]

    bands = [np.full_like(table, np.nan) for table in reported.simulated.signals]
    for signal in fit.observations.signals:
        bands[signal.experiment][signal.rows, signal.column] = uncertainty.bands[signal.part]

    check = fit.grids.check
    checked = fit.grids.is_checked_for(reported.simulated)
    return Estimate(
        parameters=dict(zip(fit.unknowns.names[shown], parameters, strict=True)),
        correlation=directions @ directions.T,
        experiments=with_solvers(experiments, fit.grids.fine),
        fitted=list(map(_of_signals, experiments, reported.simulated.signals)),
        bands=list(map(_of_signals, experiments, bands)),
        fitted_fractions=list(map(_of_fractions, experiments, reported.simulated.signals)),
        fraction_bands=list(map(_of_fractions, experiments, bands)),
        widening=uncertainty.widening,
        fits=_signal_fits(fit, reported, uncertainty.noise),
        status=ending.status,
        message=ending.message,
        iterations=fit.iterations,
        grid_error=float(check.reached.max()) if check and checked else np.nan,
        _joint=JointPosterior(
            with_solvers(fit.experiments, fit.grids.fine),
            fit.unknowns,
            uncertainty.posterior,
            fit.grids.rough,
            fit.tangents,
            fit.padded_times,
            first_shown,
            draw,
        ),
    )


def _of_signals(experiment: Experiment, table: np.ndarray) -> np.ndarray:
    """The detector's part of a table like the experiment's `Record`."""
    return table[: len(experiment.times), : len(experiment.signals)]


def _of_fractions(experiment: Experiment, table: np.ndarray) -> np.ndarray | None:
    return None if experiment.fractions is None else table[len(experiment.times) :, len(experiment.signals) :]


def _parameters(space: Space, levels: Levels, std: Levels) -> list[Parameter]:
    """Each unknown in its own unit. An interval is symmetric in the level, and ends at a bound."""
    half_width = Z95 * std
    value = space.values(levels)
    lower = space.values(np.maximum(levels - half_width, space.lower))
    upper = space.values(np.minimum(levels + half_width, space.upper))
    own_std = std * space.slopes(levels)
    determined = half_width < np.array([_UNDETERMINED[kind] for kind in space.kind])
    at_bound = (levels < space.lower + _ON_BOUND) | (levels > space.upper - _ON_BOUND)
    columns = [column.tolist() for column in (value, lower, upper, own_std, determined, at_bound)]
    return [Parameter(*row) for row in zip(*columns, strict=True)]


def _signal_fits(fit: FitState, reported: Trial, noise: LearnedNoise | None) -> list[SignalFit]:
    observations = fit.observations
    residuals = fit.residuals(reported)
    independent = np.full(len(observations.signals), np.nan)
    if noise is not None:
        independent = observations.counts * np.minimum(fit.weighting.variances(reported.model) / noise.equivalent, 1)

    names = titles(fit.experiments)
    fits = []
    for signal, worth in zip(observations.signals, independent, strict=True):
        own = residuals[signal.part]
        rms = float(np.sqrt(np.mean(own**2)))
        largest = float(np.abs(observations.values[signal.part]).max())
        norms = np.linalg.norm(own[1:]) * np.linalg.norm(own[:-1])
        fits.append(
            SignalFit(
                experiment=names[signal.experiment],
                signal=fit.experiments[signal.experiment].record.names[signal.column],
                nrmse=rms / (largest or signal.peak),
                autocorrelation=float(own[1:] @ own[:-1] / norms) if norms else 0.0,
                independent=float(worth),
                rms=rms,
            )
        )
    return fits
