"""Improving a fit to experiments by damped Gauss-Newton steps.

The step and the rule for its damping are those of `gprjax.inference.least_squares`. What is particular here is that a
trial is a simulation, which is slow and may fail, that the derivatives are only rough, and that the weights follow the
residuals from one step to the next.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from gprjax.estimation.fit_state import FitState, Trial
from gprjax.inference.least_squares import LinearFit, next_damping
from gprjax.inference.space import Space

Rows = Float[np.ndarray, "values ..."]
Weigh = Callable[[Rows], Rows]  # turns residuals, or their derivatives, into rows of unit variance

VAGUE_PRECISION = 30.0**-2  # of a level about which nothing is known; it keeps every step and interval finite

# Lengths of steps, in levels. A length of 2 changes a positive value sevenfold, beyond which no outlet is linear.
_LONGEST_STEP = 2.0
_FIRST_STEP = 1.0
_AFTER_A_LOSS = 0.25  # of the length that lost, at most

HARMLESS = 1.0  # nats: rough derivatives may go on promising this much at the optimum itself
_UNRESOLVED = 0.05  # nats: there, a step that lost is not tried again for less, which they cannot resolve
_FUTILE = 0.1  # of the tolerance: a step that is damped until it promises no more is not tried
_SMALL_GAINS = 2  # in a row, each below the tolerance, end a descent whatever the slope promises


class _BoundedFit(NamedTuple):
    """The linearised problem for the unknowns that are `free` to move, and how far each may move."""

    linear: LinearFit
    free: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def step(self, damping: float) -> tuple[np.ndarray, float]:
        """The move, and the gain that it promises (nats)."""
        move = self.linear.bounded_step(damping, self.lower, self.upper)
        return move, float(self.linear.gain(move))


class _GainingStep(NamedTuple):
    """A step that lowered the misfit by `gained` nats. It is `trusted` if that was enough to ease the damping."""

    trial: Trial
    gained: float
    length: float
    trusted: bool
    next_damping: float


def by_noise(fit: FitState) -> Weigh:
    """The usual rows: each value with its present weight."""
    weights = fit.weights
    return lambda rows: (rows.T * weights).T


def improve(
    fit: FitState,
    space: Space,
    stage: str,
    tolerance: float,
    most_steps: int | None = None,
    rows: Callable[[FitState], Weigh] = by_noise,
) -> float:
    """Step until less than `tolerance` nats is to be gained. Returns the gain that the last slope still promised.

    `space` gives the bounds and the priors; an unknown whose two bounds are equal stays where it is. `rows` is asked
    before each step how to weigh the residuals.
    """
    promised = np.inf
    damping = 0.0
    trusted_length = 0.0  # of the last step, if it did as it promised
    small_gains = 0
    for count in range(most_steps or fit.max_iterations):
        weigh = rows(fit)
        problem = _linearise(fit, space, weigh)
        if not problem.free.any():
            return 0.0
        least_damping = problem.linear.damping_for(_LONGEST_STEP)
        promised = problem.step(least_damping)[1]
        if promised < tolerance:
            break
        if count == 0:
            damping = problem.linear.damping_for(_FIRST_STEP)
        elif trusted_length:
            # The weights have changed since, and with them the meaning of a damping, but not that of a length.
            damping = min(damping, problem.linear.damping_for(trusted_length))
        damping = max(damping, least_damping)

        least_gain = _FUTILE * tolerance
        least_on_retry = least_gain
        if promised < HARMLESS:
            least_on_retry = max(least_gain, _UNRESOLVED / fit.weighting.dependence.max())
        step = _first_that_gains(fit, space, weigh, problem, damping, least_gain, least_on_retry)
        if step is None:
            break

        damping = step.next_damping
        trusted_length = step.length if step.trusted else 0.0
        fit.advance(step.trial, stage)
        small_gains = small_gains + 1 if step.gained < tolerance else 0
        if small_gains == _SMALL_GAINS:
            break
    return promised


def _first_that_gains(
    fit: FitState,
    space: Space,
    weigh: Weigh,
    problem: _BoundedFit,
    damping: float,
    least_gain: float,
    least_on_retry: float,
) -> _GainingStep | None:
    """Simulate ever shorter steps until one gains, or until the next promises too little to be tried."""
    present = _misfit(fit, space, weigh, fit.best)
    while True:
        move, expected = problem.step(damping)
        if not expected >= least_gain:
            return None
        levels = fit.best.levels.copy()
        levels[problem.free] += move
        trial = fit.simulate(np.clip(levels, space.lower, space.upper))
        gained = present - _misfit(fit, space, weigh, trial)
        length = float(np.linalg.norm(move))
        if gained > 0:
            following = float(next_damping(damping, gained, expected))
            return _GainingStep(trial, gained, length, following < damping, following)
        shortening = problem.linear.damping_for(_AFTER_A_LOSS * length)
        damping = float(next_damping(damping, gained, expected, least=shortening))
        least_gain = least_on_retry


def _misfit(fit: FitState, space: Space, weigh: Weigh, trial: Trial) -> float:
    """The negative log posterior, up to a constant. It is NaN for a simulation that failed."""
    return float(np.sum(weigh(fit.residuals(trial)) ** 2) / 2 + space.penalty(trial.levels))


def _linearise(fit: FitState, space: Space, weigh: Weigh) -> _BoundedFit:
    """The problem at the best levels, without the unknowns that are fixed, or that press against a bound."""
    levels = fit.best.levels
    moving = space.lower < space.upper
    slopes = weigh(fit.jacobian(np.eye(space.size)[:, moving]))
    # The vague prior is centred on the present levels, so that it shortens steps but favours no answer.
    precision = space.prior_precision + VAGUE_PRECISION
    offsets = (levels - space.prior_mean) * space.prior_precision / precision
    whole = LinearFit(slopes, weigh(fit.residuals(fit.best)), offsets[moving], precision[moving]).compressed()

    room = np.where(whole.downhill > 0, (space.upper - levels)[moving], (levels - space.lower)[moving])
    free = moving.copy()
    free[moving] = room > 0
    linear = LinearFit(whole.slopes[:, room > 0], whole.residuals, offsets[free], precision[free])
    return _BoundedFit(linear, free, (space.lower - levels)[free], (space.upper - levels)[free])
