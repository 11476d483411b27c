"""Getting from a poor guess to the neighbourhood of the answer, where Gauss-Newton steps can be trusted.

Least squares has no slope to follow in three common cases, and each has its remedy here:

- The simulated and the measured peak do not overlap. Their running integrals still differ by the distance between them,
  so those are fitted first.
- The simulated peak lies outside the measured times. A random scan around the start looks for values that bring it in.
- A value has no effect where it is, as a very fast rate has none. It is tried over many decades.
"""

import logging

import numpy as np

from gprjax.estimation.fit_state import FitState, Trial
from gprjax.estimation.gauss_newton import Weigh, improve
from gprjax.inference.least_squares import LinearFit
from gprjax.inference.space import POSITIVE, REAL, Space

_log = logging.getLogger("gprjax")

_LOOSE = 0.005  # nats per measured value: on a rough grid, a step that shrinks the residuals by 0.5% is the last
_FOR_A_GUESS = 0.02  # the same for a formula whose misfit the GPs will take up
_LOOSER = 5  # times either, for the integrals, which need only make the peaks overlap
_STEPS_ON_INTEGRALS = 10
_STEPS_ON_SIGNALS = 20
_LEAST_INTEGRAL = 1e-3  # of a signal's area; it keeps the weights finite when the integrals agree

# Shares of the signals' variation that the model misses.
_PEAKS_APART = 0.1  # a start that misses more begins with the integrals
_NEAR = 0.2  # a fit that misses less needs no scan

_SCANS = 2  # the second reaches twice as far
_TRIALS_PER_UNKNOWN = 32
_MOST_TRIALS = 96
_SHARE_MOVED = 0.6  # of the unknowns in one trial, since usually only some are far off
_REACHES = (0.5, 1, 2.5)  # each trial takes one, so that near and far are both tried
_REACH_OF_REAL = 0.3  # of a value that may be zero, whose level of 1 is its whole size; that of others is 1
_PRIOR_REACH = 2.0  # at most, however wide a prior is

_NO_EFFECT = 3.0  # standard deviations of the noise, by which a change of 1 in a level moves the signals at most
_PLATEAU_SHIFTS = (-12.0, -10, -8, -6, -4, -2, 3, 6, 9)  # in the logarithm; rates are usually too fast, not too slow
_MOST_ON_PLATEAUS = 8  # values that are tried
_MOST_PLATEAUS = 3  # that are left, one after another
_MODEST_STEP = 0.1  # in levels, for the other values to make up for a shift
_WORTH_LEAVING = 0.9, 5.0  # the misfit must fall to this share, and then by this many nats


def approach(fit: FitState, space: Space, is_first_guess: bool = False) -> None:
    """Improve the fit on its rough grids, from the start and, while it stays far from the data, from scans.

    A model that `is_first_guess` for a more flexible one is not fitted as closely.
    """
    loose = _FOR_A_GUESS if is_first_guess else _LOOSE
    _fit_roughly(fit, space, loose, locate_peaks=fit.unexplained(fit.best) > _PEAKS_APART)
    for attempt in range(1, _SCANS + 1):
        if fit.unexplained(fit.best) < _NEAR:
            return
        before = fit.best
        fit.restart_at(_scan(fit, space, attempt))
        _fit_roughly(fit, space, loose, locate_peaks=True)
        if fit.error(before) < fit.error(fit.best):
            fit.restart_at(before)


def leave_plateaus(fit: FitState, space: Space) -> None:
    """Move values that have no effect where they are to where they improve the fit, if there is such a place."""
    for _ in range(_MOST_PLATEAUS):
        trial = _best_off_plateau(fit, space)
        if trial is None:
            return
        fit.advance(trial, "leaving a plateau")
        improve(fit, space, "rough grid", _LOOSE * len(fit.observations))


def _fit_roughly(fit: FitState, space: Space, loose: float, locate_peaks: bool) -> None:
    count = len(fit.observations)
    if locate_peaks:
        improve(fit, space, "locating the peaks", _LOOSER * loose * count, _STEPS_ON_INTEGRALS, rows=_by_integrals)
    improve(fit, space, "rough grid", loose * count, _STEPS_ON_SIGNALS)


def _by_integrals(fit: FitState) -> Weigh:
    """Rows that are the signals' running integrals, over their present RMS misfit."""
    integrated = fit.observations.integrated
    size = np.sqrt(np.mean(integrated(fit.residuals(fit.best)) ** 2)) + _LEAST_INTEGRAL
    return lambda rows: integrated(rows) / size


def _scan(fit: FitState, space: Space, attempt: int) -> Trial:
    """The best of a cloud of trials around the start, judged by the integrals. The cloud is the same in every run."""
    _log.info("The model is still far from the data; scanning around the starting values")
    random = np.random.default_rng(attempt)
    without_prior = attempt * np.where(space.kind == REAL, _REACH_OF_REAL, 1.0)
    with_prior = (space.prior_precision + _PRIOR_REACH**-2) ** -0.5
    reach = np.where(space.prior_precision > 0, with_prior, without_prior)
    moving = int(np.sum(space.lower < space.upper))

    best, least = fit.best, np.inf
    for _ in range(min(_TRIALS_PER_UNKNOWN * moving, _MOST_TRIALS)):
        move = random.normal(size=space.size) * reach
        move *= random.random(space.size) < _SHARE_MOVED
        move *= random.choice(_REACHES)
        trial = fit.simulate(np.clip(space.start + move, space.lower, space.upper))
        misfit = np.sum(fit.observations.integrated(fit.residuals(trial)) ** 2)
        if misfit < least:
            best, least = trial, misfit
    return best


def _best_off_plateau(fit: FitState, space: Space) -> Trial | None:
    """The best trial in which one value without effect is shifted far, if that is clearly better than staying."""
    weights = fit.weights
    slopes = weights[:, None] * fit.jacobian(np.eye(space.size))
    no_effect = np.linalg.norm(slopes, axis=0) < _NO_EFFECT
    on_plateau = no_effect & (space.kind == POSITIVE) & (space.prior_precision == 0)
    if not on_plateau.any():
        return None
    others = slopes[:, ~on_plateau]

    def misfit_left(trial: Trial) -> float:
        """Once the other values have made up for the shift, as far as a modest step can."""
        linear = LinearFit(others, weights * fit.residuals(trial), np.zeros(others.shape[1]), _MODEST_STEP**-2)
        return float(linear.misfit - linear.gain(linear.step(0.0)))

    share, nats = _WORTH_LEAVING
    best, least = None, share * misfit_left(fit.best) - nats
    for i in np.flatnonzero(on_plateau)[:_MOST_ON_PLATEAUS]:
        for shift in _PLATEAU_SHIFTS:
            levels = fit.best.levels.copy()
            levels[i] += shift
            trial = fit.simulate(np.clip(levels, space.lower, space.upper))
            misfit = misfit_left(trial) if np.isfinite(trial.model).all() else np.inf
            if misfit < least:
                best, least = trial, misfit
    return best
