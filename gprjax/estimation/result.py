"""What an estimation returns: the values with their intervals, the fitted experiments, and predictions from them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from gprjax.binding import AbstractIsotherm, Binding, ShapedIsotherm
from gprjax.column import Process, Solver
from gprjax.column.accuracy.outlet_error import outlet_error
from gprjax.column.accuracy.quick_solvers import rough_solver
from gprjax.column.accuracy.refinement import converged
from gprjax.column.drawn import DrawnValues, drawn_values, with_drawn
from gprjax.core.compiled import compiled
from gprjax.core.errors import ConvergenceError, InputError, suggestion
from gprjax.estimation.experiment import Experiment
from gprjax.estimation.grids import ROUGH, TOO_ROUGH, with_tolerance_of
from gprjax.estimation.simulator import Simulator
from gprjax.estimation.status import EstimateStatus
from gprjax.estimation.unknowns import Unknowns, with_values
from gprjax.inference.laplace import Gaussian, Mixture

Tables = list[Float[np.ndarray, "times signals"]]  # one for each experiment
DrawLevels = Callable[[np.ndarray, np.ndarray, np.ndarray], Array]  # from a mean, a root and rows of normal numbers

_PREDICTION_ACCURACY = 3e-4  # of the peak, which is below the error bars that real noise leaves
# The outlet is not linear in a value across an interval that says nothing. Such a value is drawn near its estimate.
_WIDEST_DRAW = 1.0  # standard deviation, in levels
_STRONG_CORRELATION = 0.9  # a summary lists those above this, since one of the two values is then best measured apart
_CORRELATIONS_LISTED = 5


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
    """An outlet, and its standard deviation without measurement noise."""

    times: Float[np.ndarray, " times"]
    outlet: Float[np.ndarray, "times components"]
    std: Float[np.ndarray, "times components"]


class JointPosterior(NamedTuple):
    """The posterior of the `levels` of all `unknowns`, and the `experiments` that those fit into.

    The first `coefficients` unknowns are those of an isotherm. They trade off along curved valleys, which `draw`
    follows.
    """

    experiments: list[Experiment]
    unknowns: Unknowns
    levels: Mixture
    rough: list[Solver]  # on which the fit took its derivatives
    tangents: int | None  # this and `least_times` make a `Simulator` share the fit's compiled code
    least_times: int
    coefficients: int = 0
    draw: DrawLevels | None = None

    def draws(self, key: PRNGKeyArray, count: int, number: int) -> Process:
        """One experiment's process at `count` draws of the levels."""
        members, space = self.levels.members, self.unknowns.space
        if not all(np.isfinite(member.root).all() for member in members):
            raise InputError("This search ended before it found its uncertainty, so it has no draws. Run it again.")
        random = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        chosen = random.choice(len(members), count, p=self.levels.weights)
        levels = np.empty((count, space.size))
        for index in np.unique(chosen).tolist():
            member = members[index]
            too_wide = (member.std > _WIDEST_DRAW) & (np.arange(space.size) >= self.coefficients)
            member = member.after_measuring(np.eye(space.size) * too_wide / _WIDEST_DRAW)
            white = random.normal(size=(count, member.root.shape[1]))
            mean, root = member.mean, member.root
            drawn = mean + white @ root.T if self.draw is None else self.draw(mean, root, white)
            levels[chosen == index] = np.asarray(drawn)[chosen == index]
        own = self.unknowns.only([number], self.unknowns.paths(number))
        flats = np.stack([own.flat_values(row)[0] for row in np.clip(levels, space.lower, space.upper)])
        return _processes(self.experiments[number], own.paths(0), flats)

    def predict(self, number: int, changes: dict[str, object]) -> Prediction:
        """Simulate each member of the mixture, carry its covariance through the derivatives, and mix the outlets."""
        paths = [path for path in self.unknowns.paths(number) if path.startswith("process.")]
        for name in changes:
            if any(path.startswith(f"process.{name}.") for path in paths):
                raise InputError(f"Part of the {name} was estimated, so it cannot be replaced here. Use simulate.")
        fitted = self.experiments[number]
        unknowns = self.unknowns.only([number], self.unknowns.paths(number))
        first = self.levels.members[0].mean
        process = fitted.process.replace(**changes)
        (likeliest,) = self.unknowns.only([number], paths).rebuild([Experiment.unmeasured(process)], first)
        solver, exact = converged(likeliest.process, accuracy=_PREDICTION_ACCURACY)  # which moves times to show a peak
        process = process.replace(times=exact.times)

        # The members differ little, so a rough grid tells how. With the fit's own detector, it is compiled already.
        unmeasured = np.zeros((len(exact.times), len(fitted.signals)))
        run = fitted.replace(process=process, times=exact.times, measured=unmeasured, std=None, fractions=None)
        simulator = Simulator([run], unknowns, self.tangents, self.least_times)
        rough = self.rough[number]
        if outlet_error(simulator.outputs(first, [rough]).outlets[0], exact.outlet, exact.scale) > TOO_ROUGH:
            rough = rough_solver(likeliest.process.replace(times=exact.times), ROUGH)
        working = [with_tolerance_of(solver, rough)]
        correction = np.asarray(exact.outlet) - simulator.outputs(first, working).outlets[0]

        outlets = []
        for member in self.levels.members:
            outlet = simulator.outputs(member.mean, working, [correction]).outlets[0].ravel()
            if np.isfinite(member.root).all():
                root = simulator.slopes(member.mean, [rough], member.root).outlets[0].reshape(len(outlet), -1)
            else:
                root = np.full((len(outlet), 1), np.nan)
            outlets.append(Gaussian(outlet, root))
        mixed = Mixture(self.levels.weights, outlets).collapsed()
        if not np.isfinite(mixed.mean).all():
            raise ConvergenceError("That process cannot be simulated with every likely isotherm. Use band instead.")
        times = np.asarray(process.times)
        return Prediction(times, mixed.mean.reshape(len(times), -1), mixed.std.reshape(len(times), -1))


@compiled
def _processes(
    experiment: Experiment, paths: tuple[str, ...], flats: Float[Array | np.ndarray, "draws elements"]
) -> Process:
    return jax.vmap(lambda flat: with_values(experiment, paths, flat).process)(flats)


@compiled
def _all_with_drawn(process: Process, values: DrawnValues) -> Process:
    return jax.vmap(lambda own: with_drawn(process, own))(values)


@dataclass(frozen=True, repr=False)
class Estimate:
    """Estimated `parameters` by name; `estimate["porosity"]` finds one by the end of its name.

    `experiments` hold the fitted processes. `fitted` and `bands` are their signals and the standard deviations of
    those. `correlation` follows the order of `parameters`. `status` and `message` say why the search stopped.
    `grid_error` bounds the solver's error as a share of the peak; it is NaN if the search ended before that check.
    `fitted_fractions` and `fraction_bands` are None for an experiment without fractions. `widening` is the factor by
    which the intervals and bands were widened, to allow for the model's own error.
    """

    parameters: dict[str, Parameter]
    correlation: Float[np.ndarray, "parameters parameters"]
    experiments: list[Experiment]
    fitted: Tables
    bands: Tables
    fitted_fractions: list[Float[np.ndarray, "fractions components"] | None]
    fraction_bands: list[Float[np.ndarray, "fractions components"] | None]
    widening: float
    fits: list[SignalFit]
    status: EstimateStatus
    message: str
    iterations: int
    grid_error: float
    _joint: JointPosterior

    def __getitem__(self, name: str) -> Parameter:
        if name in self.parameters:
            return self.parameters[name]
        # The name may follow a dot, and be followed by an index or by the experiments that it belongs to.
        pattern = re.compile(rf"(^|\.){re.escape(name)}($|[ \[])")
        found = [own for own in self.parameters if pattern.search(own)]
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
    def isotherm(self) -> AbstractIsotherm | None:
        """The isotherm of the first experiment that has one, or None."""
        for process in self.processes:
            if isinstance(process.binding, Binding):
                return process.binding.isotherm
        return None

    @property
    def residuals(self) -> Tables:
        """Measured minus fitted."""
        return [np.asarray(each.measured) - fitted for each, fitted in zip(self.experiments, self.fitted, strict=True)]

    def predict(self, experiment: int = 0, **changes: object) -> Prediction:
        """The outlet of a fitted process with other arguments, such as `feed=` or `times=`, and its error bars.

        These are linearised, and include how the estimated values vary together.
        """
        return self._joint.predict(self._checked_number(experiment), changes)

    def draws(
        self, key: PRNGKeyArray | int, count: int, experiment: int = 0, *, into: Process | None = None
    ) -> Process:
        """`count` joint draws of all estimated values: one experiment's process, with a leading axis on every leaf.

        `band(process, draws)` turns them into error bars for any process, and `jax.vmap(simulate)` runs them. With
        `into`, they are draws of that process instead, which keeps all that was not estimated. The key may be an
        integer seed, and gives the same draws for every experiment.
        """
        if not (isinstance(count, int | np.integer) and count >= 2):
            raise InputError(f"Ask for a whole number of draws, at least 2, not {count!r}.")
        key = jax.random.key(key) if isinstance(key, int | np.integer) else key
        draws = self._joint.draws(key, int(count), self._checked_number(experiment))
        if into is None:
            return draws
        if not (values := drawn_values(draws)):
            raise InputError("No value of that experiment's process was estimated, so there is nothing to put in.")
        return _all_with_drawn(into, values)

    def _checked_number(self, experiment: int) -> int:
        if not 0 <= experiment < len(self.experiments):
            raise InputError(f"experiment must be from 0 to {len(self.experiments) - 1}, but is {experiment}.")
        return experiment

    def summary(self) -> str:
        lines = [f"{self.message} ({self.iterations} steps)"]
        if not np.isnan(self.grid_error):
            lines.append(f"Grid checked: the solver's error is within {self.grid_error:g} of the peak.")
        if self.widening > 1:
            lines.append(f"Error bars are {self.widening:.2g} times as wide, to allow for the model's own error.")
        width = max(map(len, self.parameters), default=0)
        lines += [f"  {name:<{width}}  {_describe(parameter)}" for name, parameter in self.parameters.items()]
        if self.undetermined and np.isfinite(self.correlation).all():
            lines.append(f"The data do not determine: {', '.join(self.undetermined)}. Fix these, or add experiments.")
        lines += self._strong_correlations()
        for fit in self.fits:
            error = f"NRMSE {fit.nrmse:.3g}, autocorrelation {fit.autocorrelation:.3f}"
            worth = "" if np.isnan(fit.independent) else f", worth {fit.independent:.0f} independent values"
            lines.append(f"{fit.experiment}, {fit.signal}: {error}{worth}")
        if isinstance(self.isotherm, ShapedIsotherm) and self.isotherm.evidence is not None:
            lines.append(self.isotherm.summary())
        return "\n".join(lines)

    __repr__ = summary

    def _strong_correlations(self) -> list[str]:
        names = list(self.parameters)
        strength = np.triu(np.nan_to_num(np.abs(self.correlation)), 1)
        rows, columns = np.nonzero(strength > _STRONG_CORRELATION)
        strongest = np.argsort(-strength[rows, columns])[:_CORRELATIONS_LISTED]
        pairs = zip(rows[strongest], columns[strongest], strict=True)
        return [f"Correlation of {names[i]} and {names[j]}: {self.correlation[i, j]:+.3f}" for i, j in pairs]


def _describe(parameter: Parameter) -> str:
    if np.isnan(parameter.std):
        interval = "no interval"
    elif parameter.determined:
        interval = f"95%: {parameter.lower:.5g} to {parameter.upper:.5g}"
    else:
        interval = "undetermined"
    remark = ", at its bound" if parameter.at_bound else ""
    return f"{parameter.value:<11.5g} {interval}{remark}"


class EstimationError(ConvergenceError):
    """A search that did not converge. `result` holds the best values that it reached."""

    def __init__(self, result: Estimate) -> None:
        super().__init__(
            f"{result.message} The best values so far are in this error's `result`; throw=False returns them."
        )
        self.result = result
