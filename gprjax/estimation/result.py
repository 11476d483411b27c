"""What an estimation returns."""

import logging
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gprjax.column import Process, refine
from gprjax.core.errors import ConvergenceError, InputError, suggestion
from gprjax.estimation.experiment import Experiment, titles
from gprjax.estimation.fit_state import COARSEST, FitState
from gprjax.estimation.noise import NoiseModel
from gprjax.estimation.simulator import TANGENTS, Simulator
from gprjax.estimation.status import CONVERGED, POOR_FIT, Ending, EstimateStatus
from gprjax.estimation.unknowns import Unknowns

Z95 = 1.959964
# An interval says nothing if it spans more than a factor of 16, or half the size of a value that may be zero.
_UNDETERMINED = {"positive": np.log(4), "fraction": 2.5, "real": 0.25}
_POOR_FIT = 0.5


class Parameter(NamedTuple):
    """An estimate, its 95% interval, and its standard deviation, in its own unit."""

    value: float
    lower: float
    upper: float
    std: float
    determined: bool
    at_bound: bool


class SignalFit(NamedTuple):
    """How one signal is fitted. `nrmse` is the RMS residual over the largest measured value."""

    experiment: str
    signal: str
    nrmse: float
    autocorrelation: float  # between neighbouring residuals
    independent: float  # how many independent values the signal is worth
    rms: float  # of the residuals, in the signal's unit


class Prediction(NamedTuple):
    """An outlet (times, components), and its standard deviation without measurement noise."""

    times: np.ndarray
    outlet: np.ndarray
    std: np.ndarray


class Member(NamedTuple):
    """One normal part of a posterior over the coordinates, with the covariance `root @ root.T`."""

    weight: float
    u: np.ndarray
    root: np.ndarray


class FitUncertainty(NamedTuple):
    """`bands` is the model's standard deviation at each observation."""

    members: list[Member]
    bands: np.ndarray
    noise: NoiseModel | None

    @classmethod
    def unknown(cls, search: FitState) -> "FitUncertainty":
        root = np.full((len(search.unknowns), 2), np.nan)
        return cls([Member(1.0, search.point.u, root)], np.full(len(search.observations), np.nan), None)


def mixed(members: list[Member]) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a mixture, and a root of its covariance."""
    mean = np.average([each.u for each in members], axis=0, weights=[each.weight for each in members])
    return mean, np.hstack([np.sqrt(weight) * np.column_stack([root, u - mean]) for weight, u, root in members])


def covariance_root(covariance: np.ndarray) -> np.ndarray:
    scales = np.sqrt(np.maximum(np.diagonal(covariance), 1e-300))
    variances, turn = np.linalg.eigh(covariance / np.outer(scales, scales))
    return scales[:, None] * turn * np.sqrt(np.maximum(variances, 0))


@dataclass(frozen=True, repr=False)
class Estimate:
    """Estimated `parameters` by name; `estimate["porosity"]` finds one by the end of its name.

    `experiments` hold the fitted processes. `fitted` and `bands` are their signals (times, signals) and the standard
    deviations of those. `correlation` follows the order of `parameters`. `message` says why the search stopped.
    `grid_error` bounds the solver's error as a share of the peak; it is NaN if the search ended before that check.
    """

    parameters: dict[str, Parameter]
    correlation: np.ndarray
    experiments: list[Experiment]
    fitted: list[np.ndarray]
    bands: list[np.ndarray]
    fits: list[SignalFit]
    status: EstimateStatus
    message: str
    iterations: int
    grid_error: float
    _search: tuple[list[Experiment], Unknowns, list[Member]]

    def __getitem__(self, name: str) -> Parameter:
        found = [own for own in self.parameters if own == name]
        found = found or [own for own in self.parameters if re.search(rf"(^|\.){re.escape(name)}($|[ \[])", own)]
        if len(found) != 1:
            hint = f"Choose from: {', '.join(found)}." if found else suggestion(name, self.parameters)
            raise InputError(f'"{name}" names {len(found)} of the estimated values. {hint}')
        return self.parameters[found[0]]

    @property
    def converged(self) -> bool:
        return self.status is EstimateStatus.CONVERGED

    @property
    def values(self) -> dict[str, float]:
        return {name: parameter.value for name, parameter in self.parameters.items()}

    @property
    def undetermined(self) -> list[str]:
        return [name for name, parameter in self.parameters.items() if not parameter.determined]

    @property
    def processes(self) -> list[Process]:
        return [experiment.process for experiment in self.experiments]

    @property
    def isotherm(self) -> Any:
        """The isotherm of the first experiment that has one, or None."""
        return next(filter(None, (getattr(process.binding, "isotherm", None) for process in self.processes)), None)

    @property
    def residuals(self) -> list[np.ndarray]:
        """Measured minus fitted."""
        return [np.asarray(each.measured) - fitted for each, fitted in zip(self.experiments, self.fitted, strict=True)]

    def predict(self, experiment: int = 0, **changes: Any) -> Prediction:
        """The outlet of a fitted process with other arguments, such as `feed=` or `times=`, and its error bars.

        These are linearised, and include how the estimated values vary together.
        """
        working, unknowns, members = self._search
        if not 0 <= experiment < len(working):
            raise InputError(f"experiment must be from 0 to {len(working) - 1}, but is {experiment}.")
        paths = {path for path in unknowns.layouts[experiment].paths if path.startswith("process.")}
        for name in (name for name in changes if any(path.startswith(f"process.{name}.") for path in paths)):
            raise InputError(f"Part of the {name} was estimated, so it cannot be replaced here. Use simulate.")
        process, own = working[experiment].process.replace(**changes), unknowns.only([experiment], paths)
        times = np.asarray(process.times)
        runs = Simulator([Experiment(process, times, np.zeros((len(times), process.feed.components)))], own, TANGENTS)
        solvers: Any = [refine(own.rebuild(runs.padded, members[0].u)[0].process, 3e-4).solver]
        parts = []
        for weight, u, root in members:
            outlet, slopes = runs.outputs(u, solvers).outlets[0], runs.slopes(u, solvers, np.nan_to_num(root))[0]
            parts.append(Member(weight, outlet.ravel(), slopes.reshape(outlet.size, -1) + 0 * root.sum()))
        mean, root = mixed(parts)
        if not np.isfinite(mean).all():
            raise ConvergenceError("That process cannot be simulated with every likely isotherm. Use band instead.")
        return Prediction(times, mean.reshape(len(times), -1), np.linalg.norm(root, axis=1).reshape(len(times), -1))

    def summary(self) -> str:
        lines = [f"{self.message} ({self.iterations} steps)"]
        if not np.isnan(self.grid_error):
            lines.append(f"Grid checked: the solver's error is within {self.grid_error:g} of the peak.")
        width = max(map(len, self.parameters), default=0)
        for name, (value, lower, upper, std, determined, at_bound) in self.parameters.items():
            interval = (
                "no interval" if np.isnan(std) else f"95%: {lower:.5g} to {upper:.5g}" if determined else "undetermined"
            )
            lines.append(f"  {name:<{width}}  {value:<11.5g} {interval}{', at its bound' * at_bound}")
        if self.undetermined and np.isfinite(self.correlation).all():
            lines.append(f"The data do not determine: {', '.join(self.undetermined)}. Fix these, or add experiments.")
        names, strength = list(self.parameters), np.triu(np.nan_to_num(np.abs(self.correlation)), 1)
        for cell in np.argsort(-strength, axis=None)[: min(np.sum(strength > 0.9), 5)]:
            i, j = divmod(int(cell), len(names))
            lines.append(f"Correlation of {names[i]} and {names[j]}: {self.correlation[i, j]:+.3f}")
        for fit in self.fits:
            error = f"NRMSE {fit.nrmse:.3g}, autocorrelation {fit.autocorrelation:.3f}"
            worth = "" if np.isnan(fit.independent) else f", worth {fit.independent:.0f} independent values"
            lines.append(f"{fit.experiment}, {fit.signal}: {error}{worth}")
        if getattr(self.isotherm, "evidence", None) is not None:
            lines.append(self.isotherm.summary())
        return "\n".join(lines)

    __repr__ = summary


def conclude(
    search: FitState,
    posterior: FitUncertainty,
    ending: Ending,
    shown: np.ndarray,
    experiments: list[Experiment],
) -> Estimate:
    """The result for the unknowns in `shown`."""
    unknowns, observations, point = search.unknowns, search.observations, search.point
    root = mixed(posterior.members)[1]
    deviations = np.linalg.norm(root, axis=1)
    ends = (np.clip(point.u + side * Z95 * deviations, unknowns.lower, unknowns.upper) for side in (-1, 1))
    determined = Z95 * deviations < [_UNDETERMINED[kind] for kind in unknowns.kind]
    at_bound = (point.u < unknowns.lower + 1e-9) | (point.u > unknowns.upper - 1e-9)
    columns = *map(unknowns.natural, (point.u, *ends)), deviations * unknowns.slopes(point.u), determined, at_bound
    parameters = {
        unknowns.items[i].name: Parameter(*(each[i].item() for each in columns)) for i in np.flatnonzero(shown)
    }
    directions = root[shown] / np.maximum(deviations[shown], 1e-300)[:, None]

    bands, fits, names = [np.full_like(table, np.nan) for table in point.outputs.signals], [], titles(experiments)
    for i, signal in enumerate(observations.signals):
        bands[signal.experiment][signal.rows, signal.column] = posterior.bands[signal.part]
        misfit, largest = search.residuals[signal.part], np.abs(observations.values[signal.part]).max()
        spread = np.linalg.norm(misfit[1:]) * np.linalg.norm(misfit[:-1]) + 1e-300
        independent = np.nan
        if posterior.noise:
            variance = max(np.mean((misfit / observations.unit[signal.part]) ** 2), search.floors[i])
            independent = len(misfit) * min(variance / posterior.noise.equivalent[i], 1)
        numbers = (
            np.sqrt(np.mean(misfit**2)) / (largest or signal.peak),
            misfit[1:] @ misfit[:-1] / spread,
            independent,
            np.sqrt(np.mean(misfit**2)),
        )
        fits.append(
            SignalFit(
                names[signal.experiment], experiments[signal.experiment].signals[signal.column], *map(float, numbers)
            )
        )

    if ending is CONVERGED and search.unexplained > _POOR_FIT:
        ending = POOR_FIT
    if search.grid_error > (search.accuracy or COARSEST):
        logging.getLogger("gprjax").warning("No grid within reach was better than %g of the peak.", search.grid_error)
    experiments = [
        each.replace(process=each.process.replace(solver=solver))
        for each, solver in zip(experiments, search.fine, strict=True)
    ]
    grid_error = search.grid_error if search.grid_is_checked else np.nan
    state = list(search.experiments), unknowns, posterior.members
    signals = point.outputs.signals
    return Estimate(
        parameters,
        directions @ directions.T,
        experiments,
        signals,
        bands,
        fits,
        *ending,
        search.iterations,
        grid_error,
        state,
    )


class EstimationError(ConvergenceError):
    """A search that did not converge. `result` holds the best values that it reached."""

    def __init__(self, result: Estimate) -> None:
        super().__init__(
            f"{result.message} The best values so far are in this error's `result`; throw=False returns them."
        )
        self.result = result
