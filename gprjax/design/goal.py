"""What a design must meet and what it maximises, as smooth functions of its values and its cuts.

**Cuts follow the peak.** The search does not see a cut as a time, but as a mark: so many widths from the centre of the
target's peak, averaged over the draws. A threshold's mark is the logit of its share of the peak's height. A change of
the values then carries the pool along with its peak, where a fixed time would lose it.

**Limits become margins.** What a pool lacks of full purity or recovery is compared with what the limit allows, in
logarithms, because a peak's tail falls exponentially. A margin is positive where its limit is met. As for `maximise`,
a limit holds with a probability if the margin's mean is so many standard deviations above zero. That takes the margins
for normal, which `verification` corrects.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.column import Feed, Solution
from gprjax.core.compiled import compiled
from gprjax.design.cuts import Cuts, best_cuts
from gprjax.design.cycles import last_cycle
from gprjax.design.elution import Elution, PerComponent, Targets, ratio
from gprjax.design.ensemble import Run
from gprjax.design.pooling import Pool, collect, cuts_at_thresholds, signal_of

Marks = Float[Array | np.ndarray, "targets 2"]

# The marks that the search may choose: times within so many widths, and thresholds from 0.1% to 95% of the height.
_TIME_MARKS, _THRESHOLD_MARKS = (-20.0, 20.0), (-7.0, 3.0)
# A loss counts as this share of the allowed one more. Draws far inside a limit then do not inflate the margin's spread.
_LOSS_FLOOR = 0.5
WIDEST_MARGIN = float(np.log(1 + 1 / _LOSS_FLOOR))  # that of a pool with no loss at all
_NARROWEST_POOL = 0.05  # of the peak's width
_LEAST_VARIANCE = 1e-18  # keeps the derivative of a standard deviation finite where all draws agree


class Goal(NamedTuple):
    """Which pools are collected, how, and within which limits."""

    targets: Targets
    limits: Float[np.ndarray, "2 targets"]  # the least purity, and the least recovery; zero for none
    by_thresholds: bool
    detector: PerComponent | None
    weights: PerComponent | None
    cyclic: bool

    @property
    def mark_range(self) -> tuple[float, float]:
        return _THRESHOLD_MARKS if self.by_thresholds else _TIME_MARKS


class Outcome(NamedTuple):
    """What one rule of collection gives in all runs."""

    rule: Cuts  # the times, or the thresholds
    pools: Pool  # with leading axes (runs, targets)
    margins: Float[Array, "runs limits"]  # of the purities, and then of the recoveries
    mean: Float[Array, " limits"]  # of the margins, over the runs that finished
    std: Float[Array, " limits"]
    clearances: Float[Array, " clearances"]  # positive if no pool is empty, and none overlaps the next


class _Peaks(NamedTuple):
    centre: Float[Array, " targets"]
    width: Float[Array, " targets"]
    height: Float[Array, " targets"]  # of the detector's signal


@compiled
def elution_of(goal: Goal, solution: Solution, feed: Feed) -> Elution:
    """The elution of a run, or of the last cycle of `feed` in a solution at `last_two_cycles`."""
    return Elution.of(last_cycle(solution, feed) if goal.cyclic else solution, goal.targets, goal.weights, goal.cyclic)


@compiled
def pools_by_rule(goal: Goal, elution: Elution, rule: Cuts) -> Pool:
    """The pools of one run at these times or thresholds."""
    elution, cuts = elution.unrolled() if goal.cyclic else elution, rule
    if goal.by_thresholds:
        cuts = cuts_at_thresholds(elution, goal.targets, rule, goal.detector, goal.cyclic)
    return collect(elution, goal.targets, cuts)


def outcome_of_rule(goal: Goal, runs: Run, rule: Cuts | np.ndarray) -> Outcome:
    """The outcome of these times or thresholds."""
    elutions, _, shares = _finished(runs)
    return jax.device_get(_outcome(goal, elutions, shares, None, rule))


def outcome_with_slopes(goal: Goal, runs: Run, marks: Marks) -> tuple[Outcome, Outcome]:
    """The outcome, and its derivatives along a last axis: by the position if the runs have slopes, and the marks."""
    return jax.device_get(_outcome_with_slopes(goal, *_finished(runs), marks))


def first_marks(goal: Goal, runs: Run) -> Marks:
    """Marks to start from: those of the first run's best cuts."""
    elutions, _, shares = _finished(runs)
    first = jax.tree.map(lambda rows: rows[0], elutions)
    return np.clip(_first_marks(goal, first, _peaks(goal, elutions, shares)), *goal.mark_range)


def _finished(runs: Run) -> tuple[Elution, Elution | None, np.ndarray]:
    """The elutions and their slopes, with a finished run in the place of each failed one, and each run's weight."""
    ok = np.asarray(runs.ok)
    elutions, slopes = runs.elution, runs.slopes
    if not ok.all():
        places = np.where(ok, np.arange(len(ok)), np.argmax(ok))
        elutions, slopes = jax.tree.map(lambda rows: rows[places], (elutions, slopes))
    return elutions, slopes, ok / max(ok.sum(), 1)


@compiled
def _peaks(goal: Goal, elutions: Elution, shares: Array) -> _Peaks:
    """Moments in time of the squared concentration, which ripples and a long faint tail hardly change."""
    c = elutions.c[:, :-1, goal.targets]  # (runs, times, targets)
    density = ratio(c**2, jnp.sum(c**2, axis=1, keepdims=True)) * shares[:, None, None]
    times, start, duration = elutions.times[:, :-1, None], shares @ elutions.times[:, 0], shares @ elutions.duration
    if goal.cyclic:  # a peak may lie across the end of the cycle, so time is an angle
        angles = 2 * np.pi * (times - start) / elutions.duration[:, None, None]
        east, north = (jnp.sum(density * wave(angles), axis=(0, 1)) for wave in (jnp.cos, jnp.sin))
        centre = start + duration * (jnp.arctan2(north, east) / (2 * np.pi) % 1)
        variance = (1 - east**2 - north**2) * (duration / (2 * np.pi)) ** 2
    else:
        centre = jnp.sum(density * times, axis=(0, 1))
        variance = jnp.sum(density * (times - centre[None, None]) ** 2, axis=(0, 1))
    width = jnp.sqrt(variance + (duration / c.shape[1]) ** 2)

    def heights(elution: Elution) -> Array:
        return signal_of(elution, goal.detector)[jnp.argmax(elution.c[:, goal.targets], axis=0)]

    return _Peaks(centre, width, shares @ jax.vmap(heights)(elutions))


@compiled
def _first_marks(goal: Goal, first: Elution, peaks: _Peaks) -> Marks:
    first = first.unrolled() if goal.cyclic else first
    # Overlaps are left to the search, so each pool is placed on its own.
    alone = jax.vmap(lambda target, purity: best_cuts(first, target[None], purity[None], goal.cyclic)[0])
    cuts = alone(goal.targets, jnp.asarray(goal.limits[0]))
    if goal.cyclic:
        cuts -= (first.duration * jnp.round((cuts.mean(axis=1) - peaks.centre) / first.duration))[:, None]
    marks = (cuts - peaks.centre[:, None]) / peaks.width[:, None]
    marks = jnp.where(marks[:, 1:] - marks[:, :1] > _NARROWEST_POOL, marks, np.array([[-0.5, 0.5]]))
    if not goal.by_thresholds:
        return marks
    cuts = peaks.centre[:, None] + marks * peaks.width[:, None]
    levels = ratio(jnp.interp(cuts, first.times, signal_of(first, goal.detector)), peaks.height[:, None])
    return jax.scipy.special.logit(jnp.clip(levels, 0.02, 0.8))  # where the signal is steep enough to steer by


@compiled
def _outcome(goal: Goal, elutions: Elution, shares: Array, marks: Marks | None, rule: Cuts | None) -> Outcome:
    peaks = _peaks(goal, elutions, shares)
    if rule is None:
        assert marks is not None
        as_times = peaks.centre[:, None] + marks * peaks.width[:, None]
        rule = peaks.height[:, None] * jax.nn.sigmoid(marks) if goal.by_thresholds else as_times

    pools = jax.vmap(lambda elution: pools_by_rule(goal, elution, rule))(elutions)
    gaps = jax.vmap(lambda cuts, duration: _gaps(cuts, duration, goal.cyclic))(pools.cuts, elutions.duration)
    losses = 1 - jnp.concatenate([pools.purity, pools.recovery], axis=1)
    allowed = 1 - goal.limits.reshape(1, -1)
    margins = -jnp.log((jnp.maximum(losses, 0.0) / allowed + _LOSS_FLOOR) / (1 + _LOSS_FLOOR))
    mean = shares @ margins
    std = jnp.sqrt(shares @ (margins - mean[None]) ** 2 + _LEAST_VARIANCE)
    lengths = shares @ (pools.cuts[..., 1] - pools.cuts[..., 0]) / peaks.width
    clearances = jnp.concatenate([lengths - _NARROWEST_POOL, shares @ gaps / peaks.width.mean()])
    return Outcome(rule, pools, margins, mean, std, clearances)


def _gaps(cuts: Cuts, duration: Array, cyclic: bool) -> Array:
    """The time from the end of each pool to the start of the next, which for a cycle's last is in the next cycle."""
    if cyclic:
        cuts -= duration * jnp.floor(cuts.mean(axis=1, keepdims=True) / duration)
    starts, ends = cuts[jnp.argsort(cuts.mean(axis=1))].T
    return jnp.append(starts[1:], starts[0] + duration) - ends if cyclic else starts[1:] - ends[:-1]


@compiled
def _outcome_with_slopes(
    goal: Goal, elutions: Elution, slopes: Elution | None, shares: Array, marks: Marks
) -> tuple[Outcome, Outcome]:
    free = 0 if slopes is None else slopes.duration.shape[-1]

    def after(step: Array) -> tuple[Outcome, Outcome]:
        moved = elutions
        if slopes is not None:
            moved = jax.tree.map(lambda table, slope: table + slope @ step[:free], elutions, slopes)
        result = _outcome(goal, moved, shares, marks + step[free:].reshape(-1, 2), None)
        return result, result

    derivatives, result = jax.jacfwd(after, has_aux=True)(jnp.zeros(free + marks.size))
    return result, derivatives
