"""From the fit of a formula to the variant, and the smoothness, that the evidence prefers.

Each round linearises the outlets, fits the variants that are still in the running to that linearisation, and simulates
the best. It is a damped Gauss-Newton step in the curve rather than in the coefficients, so one step can change the
variant. If the simulation is much worse than the linearisation predicted, the step is damped more and taken again.
The derivatives cost most of a round, so they are kept for as long as the outlets stay near where they were taken.
"""

import logging
from typing import NamedTuple

import numpy as np

from gprjax.estimation.fit_state import FitState, Trial
from gprjax.estimation.isotherm.linearisation import Linearisation
from gprjax.estimation.isotherm.problem import IsothermProblem
from gprjax.estimation.isotherm.variant_fits import VariantFit, VariantStart, fit_variant, usual_starts
from gprjax.estimation.status import CONVERGED, STALLED, Ending
from gprjax.estimation.weighting import LearnedNoise
from gprjax.inference.least_squares import next_damping

_log = logging.getLogger("gprjax")

# Rounds in which every variant is fitted from all its starts. A variant that lost on the first, poor linearisation gets
# its chance on a good one.
_FRESH_ROUNDS = (0, 3, 10)
IN_THE_RUNNING = 12.0  # nats behind the best variant; one that is farther back is fitted only in fresh rounds
_RECALL_PER_QUIET_ROUND = 36.0  # more nats, so that the last rounds look again at more of them

_MOST_REJECTIONS = 8  # in a row; by then the step is so short that the derivatives must be at fault
_SLACK = 2.0  # nats that a step may lose to changes of the curve that the linearisation leaves out
_NEGLIGIBLE_PENALTY = 0.05  # nats; a damping that adds less is dropped

# A round is quiet if the misfit changes by less than the slack, or the outlets move by less than this (nats).
_QUIET_SHIFT = 3.0
_QUIET_ROUNDS = 3  # in a row end the search, since it is then wandering among curves that fit equally well
# A single round ends it if it was so short and so well predicted that another linearisation would be the same.
_LAST_SHIFT = 10.0  # nats
_LAST_SURPRISE = 0.3  # nats
_LAST_PENALTY = 0.15  # nats
_STEADY_WEIGHTS = 0.05  # the largest relative change of a weight

_DERIVATIVES_HOLD = 5e-3  # the RMS change of each signal over its height, up to which derivatives are kept
_HARMLESS_CORRECTION = 0.5  # nats; a correction of the grids that moves the outlets less needs no further round

_DRIFT_THAT_MATTERS = 1.3  # times the residuals' variance; a smaller change of the noise would not change the choice


class CurveStep(NamedTuple):
    """A simulated step, with amounts in nats."""

    trial: Trial
    predicted_gain: float  # in the chromatograms' misfit; it is negative where the prior pulls the other way
    surprise: float  # the simulated misfit less the predicted one; infinite if the simulation failed
    shift: float  # the misfit of the outlets before the step, if those after it were the data
    squared_length: float


class Round(NamedTuple):
    """The variants as fitted to one linearisation. Those that were not fitted again keep their levels, but no evidence.

    The `leader` was fitted under `damping`. The others may have been fitted under less, before a step was rejected.
    """

    linearisation: Linearisation
    damping: float
    fits: dict[str, VariantFit]
    leader: str


class VariantChoice:
    """Improves a fit whose first unknowns are an isotherm's coefficients. `last` is the last round that took a step."""

    def __init__(self, fit: FitState, problem: IsothermProblem) -> None:
        self.fit = fit
        self.problem = problem
        self.last: Round | None = None

    def run(self) -> Ending:
        """Fit as if the noise were white, learn what it is from that fit, and let the evidence choose again under it.

        Noise learned any earlier would take the misfit of a poor start for drift, and then excuse it.
        """
        ending = self._settle(_FRESH_ROUNDS)
        if self.last is None:
            return ending
        reshaped = self.fit.learn_noise_shapes()
        noise = self.noise(self.last)
        as_white = self.fit.weighting.variances(self.fit.best.model)
        self.fit.hold_noise(noise)
        if reshaped or np.any(noise.equivalent > _DRIFT_THAT_MATTERS * as_white):
            return self._settle(_FRESH_ROUNDS[:1])
        return ending

    def noise(self, last: Round) -> LearnedNoise:
        """The noise in the present residuals, given what a round's changes of the curve could have absorbed."""
        others = self.problem.priors[last.leader].std[self.problem.coefficients :]
        precision = np.append(last.linearisation.changes.sizes, others) ** -2
        return self.fit.weighting.learn_noise(self.fit.best.model, last.linearisation.weighted, precision)

    def fit_variants(
        self, linearisation: Linearisation, damping: float, names: list[str], fresh: bool = False
    ) -> dict[str, VariantFit]:
        """Each of these variants from where it last ended and, if `fresh`, from its usual starts too."""
        observed = linearisation.observations(damping)
        fits = {}
        for name in names:
            earlier = None if self.last is None else self.last.fits[name]
            starts = [] if earlier is None else [VariantStart(earlier.levels, earlier.scales)]
            if fresh or not starts:
                starts += usual_starts(self.problem, name, linearisation.levels)
            prior, log_odds = self.problem.priors[name], self.problem.form.variants[name].log_odds
            fits[name] = fit_variant(log_odds, prior, linearisation.points, observed, starts, self.fit.unknowns.space)
        return fits

    def try_out(self, linearisation: Linearisation, variant: VariantFit) -> CurveStep:
        """Simulate a variant's fit, and compare that with what the linearisation predicted."""
        trial = self.fit.simulate(variant.levels)
        move = linearisation.move_to(variant.levels)[0]
        before, after = linearisation.residuals, self.fit.residuals(trial)
        predicted = linearisation.misfit(before - linearisation.jacobian @ move)
        surprise = linearisation.misfit(after) - predicted
        return CurveStep(
            trial=trial,
            predicted_gain=linearisation.misfit(before) - predicted,
            surprise=np.inf if np.isnan(surprise) else surprise,
            shift=linearisation.misfit(after - before),
            squared_length=linearisation.squared_length(move),
        )

    def _settle(self, fresh_rounds: tuple[int, ...]) -> Ending:
        """Take rounds until nothing changes."""
        fit = self.fit
        damping = 0.0
        rounds = quiet_rounds = 0
        if fit.grids.check is None:
            fit.check_grids(roughly=True)
        while True:
            fresh = rounds in fresh_rounds
            found = self._find_step(list(self.problem.priors) if fresh else self._running(quiet_rounds), fresh, damping)
            if found is None:
                if not fit.grids_suffice:
                    fit.check_grids()
                elif self.last is not None and fit.has_reached_noise:
                    return CONVERGED
                elif not fit.drop_rough_grids():
                    return STALLED
                continue
            self.last, step, damping = found
            fit.advance(step.trial, f"{self.last.leader} isotherm")

            rounds += 1
            quiet = abs(step.predicted_gain - step.surprise) < _SLACK or step.shift < _QUIET_SHIFT
            quiet_rounds = quiet_rounds + 1 if quiet else 0
            if quiet_rounds >= _QUIET_ROUNDS or self._has_arrived(self.last, step):
                if fit.grids_suffice:
                    return CONVERGED
                # Checking grids is slow, so it has waited until now.
                fit.check_grids()
                if self.last.linearisation.misfit(fit.best.model - step.trial.model) < _HARMLESS_CORRECTION:
                    return CONVERGED
                quiet_rounds = min(quiet_rounds, _QUIET_ROUNDS - 1)

    def _running(self, quiet_rounds: int) -> list[str]:
        """The variants that were close enough to the best in the last round to be fitted again."""
        assert self.last is not None  # the first round is a fresh one
        fits = self.last.fits
        least = max(each.score for each in fits.values()) - IN_THE_RUNNING - _RECALL_PER_QUIET_ROUND * quiet_rounds
        return [name for name, each in fits.items() if each.score >= least]

    def _find_step(self, names: list[str], fresh: bool, damping: float) -> tuple[Round, CurveStep, float] | None:
        """A round whose leader simulates about as predicted, its step, and the next damping. None if there is none."""
        if self.last is not None and self._derivatives_hold(self.last.linearisation):
            found = self._step_from(self.last.linearisation.moved_to(self.fit), names, fresh, damping, tries=1)
            if found is not None:
                return found
        spread = None if self.last is None else self.last.fits[self.last.leader].spread
        linearisation = Linearisation.of(self.fit, self.problem, spread)
        return self._step_from(linearisation, names, fresh, damping, _MOST_REJECTIONS)

    def _derivatives_hold(self, linearisation: Linearisation) -> bool:
        observations = self.fit.observations
        change = (self.fit.best.model - linearisation.differentiated) / observations.peaks
        return bool(np.sqrt(observations.means(change**2).max()) < _DERIVATIVES_HOLD)

    def _step_from(
        self, linearisation: Linearisation, names: list[str], fresh: bool, damping: float, tries: int
    ) -> tuple[Round, CurveStep, float] | None:
        earlier = {} if self.last is None else self.last.fits
        fits = {name: each._replace(log_evidence=-np.inf) for name, each in earlier.items()}
        fits |= self.fit_variants(linearisation, damping, names, fresh)
        leader = max(names, key=lambda name: fits[name].score)
        _log.debug("Log posteriors: %s", {name: round(each.score, 1) for name, each in fits.items()})

        for _ in range(tries):
            step = self.try_out(linearisation, fits[leader])
            _log.debug(
                "%s: gain %.3g, surprise %.3g, damping %.3g", leader, step.predicted_gain, step.surprise, damping
            )
            promised = abs(step.predicted_gain) + _SLACK
            gained = promised - step.surprise
            # A penalty of a quarter of the promised gain shortens the step by about a fifth.
            shortening = promised / 2 / max(step.squared_length, np.finfo(float).eps)
            following = float(next_damping(damping, gained, promised, least=shortening))
            if gained > 0:
                if following < damping and damping * step.squared_length / 2 < _NEGLIGIBLE_PENALTY:
                    following = 0.0
                return Round(linearisation, damping, fits, leader), step, following
            damping = following
            fits |= self.fit_variants(linearisation, damping, [leader])
        return None

    def _has_arrived(self, last: Round, step: CurveStep) -> bool:
        weights_moved = np.abs(np.log(self.fit.weights / last.linearisation.weights)).max()
        penalty = last.damping * step.squared_length / 2
        return bool(
            weights_moved < _STEADY_WEIGHTS
            and step.shift < _LAST_SHIFT
            and abs(step.surprise) < _LAST_SURPRISE
            and penalty < _LAST_PENALTY
        )
