"""Where a fit to experiments stands: its best values, its grids and its weights.

The algorithms that improve a fit decide where to go. `FitState` simulates for them, counts and reports their steps, and
alone changes the state. Whenever a search is interrupted, the state is therefore whole, and a result can be made of it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from gprjax.column import Solver
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.core.progress import report
from gprjax.estimation.experiment import Experiment
from gprjax.estimation.grids import FINEST, GridChoice
from gprjax.estimation.observations import Observations, PerValue, Slopes
from gprjax.estimation.simulator import Simulated, Simulator
from gprjax.estimation.unknowns import Levels, Unknowns
from gprjax.estimation.weighting import EVEN_NOISE, FRACTION_NOISE, LearnedNoise, Weighting
from gprjax.inference.likelihoods import Likelihood

Basis = Float[np.ndarray, "unknowns directions"]


class Progress(NamedTuple):
    """What a callback gets after each step. `error` is the RMS residual over each signal's height."""

    iteration: int
    stage: str
    error: float
    values: dict[str, float]


Callback = Callable[[Progress], object]


class OutOfIterations(Exception):
    """Ends a search from inside whichever of its stages took the last step that was allowed."""


class Trial(NamedTuple):
    """Some levels of the unknowns, and their simulation. `model` matches the observations, and is NaN if it failed."""

    levels: Levels
    model: PerValue
    simulated: Simulated[np.ndarray]


class _KeptJacobian(NamedTuple):
    """The last derivatives, which the next stage of a search often asks for again, and what they were taken for."""

    levels: Levels
    basis: Basis
    solvers: list[Solver]
    jacobian: Slopes


class FitState:
    """`best` is the best trial so far, after `iterations` steps. Making one chooses grids and runs the starting values.

    A `likelihood` holds for every signal, in place of the shapes of noise that would be learned.
    `tangents` is as for `Simulator`, `finest` as for `GridChoice`, and the other options as for `estimate`.
    """

    def __init__(
        self,
        experiments: Sequence[Experiment],
        unknowns: Unknowns,
        likelihood: Likelihood | None = None,
        *,
        accuracy: float | None,
        max_iterations: int,
        callback: Callback | None,
        tangents: int | None = None,
        finest: float = FINEST,
    ) -> None:
        if not (isinstance(max_iterations, int) and max_iterations > 0):
            raise InputError(f"max_iterations must be a whole number above zero, not {max_iterations!r}.")
        self.experiments = list(experiments)
        self.unknowns = unknowns
        self.max_iterations = max_iterations
        self.iterations = 0
        self.tangents = tangents
        self.observations = Observations(experiments)
        self._callback = callback
        self._simulator = Simulator(experiments, unknowns, tangents)
        self.padded_times = self._simulator.times
        self._kept: _KeptJacobian | None = None
        self.grids = GridChoice(experiments, self._simulator, accuracy, finest)

        solver_errors = np.full(len(experiments), accuracy or finest)
        independent = np.ones(len(self.observations.signals))
        signals = self.observations.signals
        likelihoods = [FRACTION_NOISE if each.is_fractions and not each.std_given else EVEN_NOISE for each in signals]
        self._learns_shapes = likelihood is None
        if likelihood is not None:
            likelihoods = [likelihood] * len(signals)
        self.weighting = Weighting(self.observations, likelihoods, solver_errors, independent)

        report(f"Choosing grids and compiling, for {len(self.observations)} measured values")
        self.best = self.as_trial(unknowns.space.start, self.grids.start(unknowns.space.start))

    def as_trial(self, levels: Levels, simulated: Simulated[np.ndarray]) -> Trial:
        return Trial(levels, self.observations.flatten(simulated.signals), simulated)

    def simulate(self, levels: Levels) -> Trial:
        """Run all experiments."""
        return self.as_trial(levels, self.grids.simulate(levels))

    def jacobian(self, basis: Basis) -> Slopes:
        """The model's derivatives at the best levels, along each column of `basis`, from the rough grids."""
        levels, solvers, kept = self.best.levels, self.grids.rough, self._kept
        if kept and kept.solvers is solvers and kept.levels is levels and np.array_equal(kept.basis, basis):
            return kept.jacobian
        jacobian = self.observations.flatten(
            self._simulator.slopes(levels, solvers, basis, self.grids.corrections).signals
        )
        if np.isfinite(jacobian).all():
            self._kept = _KeptJacobian(levels, basis, solvers, jacobian)
            return jacobian
        if self.drop_rough_grids():
            return self.jacobian(basis)
        raise ConvergenceError("The outlet has no finite derivatives here. Try other starts, or set bounds.")

    def residuals(self, trial: Trial) -> PerValue:
        """Measured less simulated."""
        return self.observations.values - trial.model

    def error(self, trial: Trial) -> float:
        """The RMS residual over each signal's height."""
        return float(np.sqrt(np.mean((self.residuals(trial) / self.observations.peaks) ** 2)))

    def unexplained(self, trial: Trial) -> float:
        """The share of the signals' variation that is missed, beyond their noise, as a mean over the signals."""
        return float(np.mean(self.observations.unexplained(self.residuals(trial))))

    @property
    def has_reached_noise(self) -> bool:
        """Whether the residuals are white noise, so that nothing is left for a further step to explain."""
        return self.observations.are_white(self.residuals(self.best))

    @property
    def weights(self) -> PerValue:
        return self.weighting.weights(self.best.model)

    def advance(self, trial: Trial, stage: str) -> None:
        """Take a step to `trial`, and report it."""
        self.best = trial
        self.iterations += 1
        error = self.error(trial)
        report(f"Step {self.iterations} ({stage}): residual {error:.4g} of the signal's height")
        if self._callback:
            values = dict(zip(self.unknowns.names, self.unknowns.space.values(trial.levels).tolist(), strict=True))
            self._callback(Progress(self.iterations, stage, error, values))
        if self.iterations >= self.max_iterations:
            raise OutOfIterations

    def restart_at(self, trial: Trial) -> None:
        """Go on from `trial`, which need not be better, without counting a step."""
        self.best = trial

    def learn_noise_shapes(self) -> bool:
        """From now on allow for the relative noise that the residuals show. False if that changes nothing."""
        before = self.weighting
        if self._learns_shapes:
            self.weighting = before.with_learned_shapes(self.best.model)
        return self.weighting is not before

    def allow_for_drift(self, noise: LearnedNoise) -> None:
        """From now on count each signal as the independent values that it is worth under this noise."""
        self.weighting = self.weighting.allowing_for(noise, self.best.model)

    def share_misfit(self) -> None:
        """From now on count the model's misfit as the same in all runs."""
        self.weighting = replace(self.weighting, shares_misfit=True)

    def hold_noise(self, noise: LearnedNoise) -> None:
        """From now on take the weights from this noise, whatever the residuals do."""
        self.weighting = replace(self.weighting, held=noise.equivalent)

    @property
    def grids_suffice(self) -> bool:
        """Whether the model was corrected near the best values, for noise as small as the residuals are now."""
        return self.grids.suffices(self.best.simulated, self.weighting.bearable_errors(self.best.model))

    def check_grids(self, roughly: bool = False) -> None:
        """Correct the model by grids whose error is small beside the noise. If none is in reach, the intervals widen.

        A search that is still far from its end checks `roughly`, which only shows that its grids do not mislead it.
        """
        best = self.best
        bearable = None if roughly else self.weighting.bearable_errors(best.model)
        simulated, check = self.grids.refine(best.levels, best.simulated, bearable)
        self.best = self.as_trial(best.levels, simulated)
        if not roughly:
            self.weighting = replace(self.weighting, solver_errors=check.reached)

    def drop_rough_grids(self) -> bool:
        """The remedy for derivatives that mislead: take them from the fine grids. False if that was done already."""
        if not self.grids.drop_rough():
            return False
        self.best = self.simulate(self.best.levels)
        if not np.isfinite(self.best.model).all():
            raise ConvergenceError("No one grid serves all the experiments here. Try other starts, or set bounds.")
        return True
