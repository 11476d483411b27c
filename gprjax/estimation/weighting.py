"""How much each measured value counts in a fit.

Each signal has a likelihood, which says how its noise varies along it: evenly, or with a relative part where the
residuals show one, as they always are taken to in fractions.
The size of each signal's noise is not known, and is taken from its residuals, so weights and fit are improved in
turn (iteratively reweighted least squares).

Two things make a signal count for less than the size of its residuals suggests: residuals that drift, and so are worth
fewer independent values, and the solver's own error, which does not average out.
"""

import operator
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from gprjax.estimation.noise import SignalNoise, fit_noise, log_likelihood_of_shape, mixed_noise
from gprjax.estimation.observations import Observations, PerSignal, PerValue, Slopes
from gprjax.inference.likelihoods import ConstantNoise, Likelihood

EVEN_NOISE = ConstantNoise(known=np.zeros(()), levels=np.ones(1))  # the same along each signal

# The relative parts that are tried, each by the share of the peak at which it equals the absolute part.
_SIGNAL_SHAPES = [mixed_noise(floor) for floor in (1, 0.3, 0.1, 0.03)]
_FRACTION_SHAPES = [*_SIGNAL_SHAPES, mixed_noise(0.01), mixed_noise(0.003)]
FRACTION_NOISE = _SIGNAL_SHAPES[-1]  # until the residuals are known
_EVIDENCE_FOR_SHAPE = 5.0  # nats by which another shape must beat the present one
# A model's smooth error is largest on its peaks too, but is no reason to fit those less closely.
_MOST_CORRELATION = 0.3  # between neighbouring residuals, for them to show the noise's shape

_ERROR_AS_STD = 0.25  # a solver's accuracy is a bound; this share of it is taken as its error's standard deviation
_BEARABLE_SHARE = 0.5  # of the noise of a signal's mean, which the solver's error may reach
# Until the noise has been learned, this many values of a misfit count as one. Taken as white, it would lure a search
# far from where its derivatives hold; taken as smooth as it is, it would be excused.
_SMOOTH_MISFIT = 5.0
_SIGNIFICANT = 5.0  # standard deviations, for a correlation between two signals' noise


class LearnedNoise(NamedTuple):
    """Each signal's noise, in each value's `unit`, and the variance of white noise that is `equivalent` in a fit."""

    observations: Observations
    unit: PerValue
    of_signals: list[SignalNoise]
    equivalent: PerSignal

    def excess_scatter(self, jacobian: Slopes, weights: PerValue) -> Float[np.ndarray, "directions directions"]:
        """The covariance of a least-squares misfit's gradient under this noise, less that which the weights assume."""
        weighted = weights[:, None] * jacobian
        pulls = (weights * self.unit)[:, None] * weighted
        excess = -weighted.T @ weighted
        for signal, noise in zip(self.observations.signals, self.of_signals, strict=True):
            felt = np.flatnonzero(pulls[signal.part].any(axis=0))
            if len(felt):
                excess[np.ix_(felt, felt)] += noise.between(pulls[signal.part][:, felt])
        return excess


@dataclass(frozen=True)
class Weighting:
    """The weights for any `model`, which is a vector of simulated values that matches the observations.

    Each signal's likelihood sees the values over their unit, and only the shape of its variance matters.
    `solver_errors` bound the error of each experiment's outlet, as a share of its peak. `dependence` is the number of
    each signal's values that are worth one independent value. `held` variances, if any, replace those of the residuals.

    A flexible model `shares_misfit` among the runs. Its search would otherwise take the misfit of the
    hardest run for that run's noise, and give it up in favour of the others.
    """

    observations: Observations
    likelihoods: list[Likelihood]
    solver_errors: Float[np.ndarray, " experiments"]
    dependence: PerSignal
    held: PerSignal | None = None
    shares_misfit: bool = False

    def unit(self, model: PerValue) -> PerValue:
        """The unit in which the noise of all of a signal's values has the same variance."""
        observations = self.observations
        sizes = np.abs(model - observations.baselines) / observations.unit
        pairs = zip(self.likelihoods, observations.signals, strict=True)
        shape = np.concatenate([likelihood.variance(sizes[signal.part]) for likelihood, signal in pairs])  # pyright: ignore[reportArgumentType]
        return observations.unit * np.sqrt(shape)

    def with_learned_shapes(self, model: PerValue) -> "Weighting":
        """Weights with the relative noise that the residuals show. If that changes nothing, this very object."""
        observations = self.observations
        sizes = np.abs(model - observations.baselines) / observations.unit
        residuals = (observations.values - model) / observations.unit
        pool_of_value = observations.spread(observations.pools)
        learned = {}
        for signal, pool, present in zip(observations.signals, observations.pools, self.likelihoods, strict=True):
            if pool in learned or signal.std_given:
                continue
            own = pool_of_value == pool
            shapes = [present, EVEN_NOISE, *(_FRACTION_SHAPES if signal.is_fractions else _SIGNAL_SHAPES)]
            scores = np.array([log_likelihood_of_shape(shape, residuals[own], sizes[own]) for shape in shapes])
            scores[0] += _EVIDENCE_FOR_SHAPE
            misfit = residuals[own]
            if signal.is_fractions or misfit[1:] @ misfit[:-1] < _MOST_CORRELATION * misfit @ misfit:
                learned[pool] = shapes[int(np.argmax(scores))]
        likelihoods = [learned.get(pool, old) for pool, old in zip(observations.pools, self.likelihoods, strict=True)]
        return self if all(map(operator.is_, likelihoods, self.likelihoods)) else replace(self, likelihoods=likelihoods)

    def variances(self, model: PerValue) -> PerSignal:
        """Of each signal's residuals, in that unit, but no less than a given `std` or the solver's error imply."""
        unit = self.unit(model)
        squares = ((self.observations.values - model) / unit) ** 2
        means = self.observations.pool_sums(squares) / self.observations.pool_sums(np.ones(len(squares)))
        return np.maximum(means, self._least_variances(unit))

    def weights(self, model: PerValue) -> PerValue:
        """The factors that turn residuals into what a fit may treat as white noise of unit variance."""
        variances = self.variances(model) * self.dependence if self.held is None else self.held
        if self.shares_misfit:
            variances = self._with_shared_misfit(variances, model)
        return 1 / (self.unit(model) * self.observations.spread(np.sqrt(variances)))

    def _with_shared_misfit(self, variances: PerSignal, model: PerValue) -> PerSignal:
        """Each signal's white noise, plus the mean misfit of that detector over all runs, as a share of the peak."""
        observations, unit = self.observations, self.unit(model)
        white = np.fmin(observations.white_variances((observations.values - model) / unit), variances)
        white = np.maximum(white, self._least_variances(unit))
        squared_heights = observations.means(observations.peaks / unit) ** 2
        kinds = [(signal.is_fractions, signal.column) for signal in observations.signals]
        alike = np.array([[own == other for other in kinds] for own in set(kinds)])
        misfits = alike @ ((variances - white) / squared_heights) / alike.sum(axis=1)
        return white + (_SMOOTH_MISFIT if self.held is None else 1) * misfits @ alike * squared_heights

    def bearable_errors(self, model: PerValue) -> Float[np.ndarray, " experiments"]:
        """For each experiment, an error of the solver that is small even if the residuals are white and average out."""
        observations = self.observations
        of_mean = np.sqrt(self.variances(model) / observations.counts)
        of_signals = _BEARABLE_SHARE * of_mean * observations.means(self.unit(model) / observations.peaks)
        bearable = np.full(len(self.solver_errors), np.inf)
        np.minimum.at(bearable, self._experiments, of_signals)
        return bearable

    def learn_noise(
        self, model: PerValue, weighted_slopes: Slopes, precision: Float[np.ndarray, " directions"]
    ) -> LearnedNoise:
        """The noise in the residuals of a fit along these directions, each of which has a prior of this `precision`."""
        observations = self.observations
        unit = self.unit(model)
        residuals = (observations.values - model) / unit
        fitted = _hat_root(weighted_slopes, precision)
        rows = zip(observations.signals, self._least_variances(unit), _echoes(observations, residuals), strict=True)
        freedom = observations.pool_sums(1 - np.sum(fitted**2, axis=1))
        of_pools = observations.pool_sums(residuals**2) / np.maximum(freedom - 2, 1)  # the variance of Student's t
        noises, equivalents = [], []
        for (signal, least, echoes), of_pool in zip(rows, of_pools.tolist(), strict=True):
            own = fitted[signal.part]
            if signal.is_fractions:
                noise, equivalent = SignalNoise(signal.times, of_pool), of_pool
            else:
                noise, equivalent = fit_noise(signal.times, residuals[signal.part], own[:, own.any(axis=0)])
            noise = noise.times_as_large(echoes)
            shortfall = max(least - equivalent * echoes, 0)
            noises.append(noise._replace(white=noise.white + shortfall))
            equivalents.append(equivalent * echoes + shortfall)
        return LearnedNoise(observations, unit, noises, np.array(equivalents))

    def allowing_for(self, noise: LearnedNoise, model: PerValue) -> "Weighting":
        """Weights that still follow the residuals, but count each signal as the independent values that it is worth."""
        return replace(self, dependence=np.maximum(noise.equivalent / self.variances(model), 1))

    @property
    def _experiments(self) -> list[int]:
        """The experiment of each signal."""
        return [signal.experiment for signal in self.observations.signals]

    def _least_variances(self, unit: PerValue) -> PerSignal:
        """A given `std`, or white noise whose mean over a signal is as uncertain as the solver's error."""
        observations = self.observations
        heights = observations.means(observations.peaks / unit)
        solver_std = _ERROR_AS_STD * self.solver_errors[self._experiments] * heights
        given = [float(signal.std_given) for signal in observations.signals]
        return np.maximum(observations.counts * solver_std**2, given)


def _hat_root(weighted_slopes: Slopes, precision: Float[np.ndarray, " directions"]) -> Slopes:
    """A root of the hat matrix, which turns weighted measurements into fitted values, with orthogonal columns."""
    whitened = weighted_slopes / np.sqrt(precision)
    curvatures, rotation = np.linalg.eigh(whitened.T @ whitened)
    return whitened @ (rotation / np.sqrt(1 + np.maximum(curvatures, 0)))


def _echoes(observations: Observations, residuals: PerValue) -> PerSignal:
    """How many times over each signal's noise appears in its experiment, as when one signal is derived from another.

    Steps from one residual to the next are compared, since smooth misfits may resemble each other without that.
    """
    at_same_times = defaultdict(list)
    for i, signal in enumerate(observations.signals):
        at_same_times[signal.experiment, signal.rows.tobytes()].append(i)
    steps = [np.diff(residuals[signal.part]) for signal in observations.signals]
    counts = np.ones(len(observations.signals))
    for together in at_same_times.values():
        for i, j in combinations(together, 2):
            norms = np.linalg.norm(steps[i]) * np.linalg.norm(steps[j])
            correlation = abs(steps[i] @ steps[j]) / norms if norms else 0.0
            if correlation * np.sqrt(len(steps[i])) > _SIGNIFICANT:
                counts[[i, j]] += correlation
    return counts
