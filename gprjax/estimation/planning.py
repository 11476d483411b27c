"""Which experiment would most reduce the uncertainty of an isotherm, of an outlet, or of a design's purity.

Draws of the isotherm give the covariance between what a candidate would measure and what is of interest. A normal
update then says how much variance the measurement would remove, whatever its result. Candidates are chosen
greedily, each given those before it, to leave the least total variance (Bayesian A-optimal design).
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gprjax.binding import AbstractIsotherm, Binding
from gprjax.binding.base import Inputs, Loadings
from gprjax.column import Process, Solution, refine
from gprjax.column.evaluation import evaluate
from gprjax.core.checks import as_columns, as_numpy, checked, one_each
from gprjax.core.compiled import compiled
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.core.labels import Labels
from gprjax.core.solved import settle
from gprjax.estimation.experiment import Experiment
from gprjax.estimation.processes import feed_points, say_if_rates_are_guessed, with_isotherm
from gprjax.estimation.simulator import map_members
from gprjax.inference.laplace import Gaussian

InputRows = Float[np.ndarray, "points inputs"]
ByDraw = Float[np.ndarray, "draws values"]

MOST_CANDIDATES = 10_000
_MOST_CHOICES = 1000
_FEWEST_DRAWS, _MOST_DRAWS = 8, 4096  # a covariance between the draws is held whole

_ACCURACY = 3e-3  # of an outlet, since only a ranking depends on it
_USUAL_BATCH_NOISE = 0.02  # of the largest loading
_LEAST_PEAK = 0.01  # of the feed, for a component that hardly leaves the column
_POINTS_ON_A_LINE = 64  # that stand for the range of interest of a single input
_POINTS_IN_A_BOX = 256  # and for that of several
_OVERHANG = 0.1  # of the box: points beyond it are moved onto its faces, which hold the pure components


@runtime_checkable
class Pooled(Protocol):
    """A run with a rule for collecting from it, such as the result of `gprjax.design`."""

    @property
    def whole_run(self) -> Process: ...

    def purities(self, solution: Solution) -> Float[Array, " targets"]: ...


@dataclass(frozen=True, repr=False)
class ExperimentPlan:
    """`order` indexes the `candidates`, best first, each chosen given those before it.

    `remaining` is the RMS standard deviation of the target after each choice, and `alone` after each candidate by
    itself; both are shares of the present one.
    """

    candidates: InputRows | list[Process | Experiment]
    order: list[int]
    remaining: Float[np.ndarray, " choices"]
    alone: Float[np.ndarray, " candidates"]
    descriptions: list[str]

    @property
    def chosen(self) -> InputRows | list[Process | Experiment]:
        """Concentrations (and conditions) for `plan_batch`, or a list of runs for `plan_runs`."""
        if isinstance(self.candidates, np.ndarray):
            return self.candidates[self.order]
        return [self.candidates[i] for i in self.order]

    def summary(self) -> str:
        rows = enumerate(zip(self.descriptions, self.remaining, strict=True), 1)
        return "\n".join(f"{rank}. {text}: leaves {share:.0%} of the uncertainty" for rank, (text, share) in rows)

    __repr__ = summary


def plan_batch(
    isotherm: AbstractIsotherm,
    count: int = 3,
    *,
    candidates: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    outlet_of: Process | None = None,
    purity_of: Pooled | None = None,
    noise: ArrayLike | None = None,
    draws: int = 256,
    key: int | PRNGKeyArray = 0,
) -> ExperimentPlan:
    """The `count` equilibrium concentrations at which to measure the loadings next. One may be chosen twice.

    Args:
        candidates: rows of concentrations, then conditions. By default they fill the range of interest.
        upper: each input's highest value of interest. By default that of the data and the candidates.
        outlet_of: a process whose outlet is the target, instead of the isotherm over that range.
        purity_of: a result of `design`, whose purity at its own cuts is the target instead.
        noise: the standard deviation of a measured loading: one, or one per state. By default 2% of the largest.
    """
    _check(isotherm, count, draws)
    aim = _aim(outlet_of, purity_of)
    given = [] if candidates is None else [_checked_candidates(candidates, isotherm)]
    fed = [] if aim is None else [_fed(aim.whole_run if isinstance(aim, Pooled) else aim, isotherm)]
    region = _region(isotherm, upper, given + fed)
    points = given[0] if given else region

    samples = isotherm.draws(key, draws)
    if noise is None:
        largest = np.abs(np.asarray(_loadings(samples, region)).mean(axis=0)).max(axis=0)
        noise = _USUAL_BATCH_NOISE * np.where(largest > 0, largest, 1)
    std = one_each(checked(noise, "noise", "positive"), sum(isotherm.nbound), "noise", "bound state")
    loadings = np.asarray(_loadings(samples, points)) / np.asarray(std)
    measurements = list(loadings.swapaxes(0, 1))

    ranking = _choose(_target(isotherm, samples, region, aim), measurements, count, repeats=True)
    descriptions = [
        ", ".join(f"{label} = {x:.4g}" for label, x in zip(isotherm.names.inputs, points[i], strict=True))
        for i in ranking.order
    ]
    return ExperimentPlan(points, *ranking, descriptions)


def plan_runs(
    isotherm: AbstractIsotherm,
    candidates: Sequence[Process | Experiment],
    count: int | None = None,
    *,
    upper: ArrayLike | None = None,
    outlet_of: Process | None = None,
    purity_of: Pooled | None = None,
    noise: float = 0.01,
    independent: int = 100,
    draws: int = 128,
    key: int | PRNGKeyArray = 0,
) -> ExperimentPlan:
    """Rank candidate column runs, each with `isotherm` in place of its own. Rates and transport are taken as known.

    A process is measured in every component; an experiment brings its detector and times, but its values are not
    used. Each signal has `noise` times its peak, and is worth at most `independent` independent values. The other
    arguments are those of `plan_batch`.
    """
    if (
        not isinstance(candidates, Sequence)
        or not candidates
        or not all(isinstance(each, Process | Experiment) for each in candidates)
    ):
        raise InputError("candidates must be a list of one or more processes or experiments.")
    count = len(candidates) if count is None else count
    _check(isotherm, count, draws)
    aim = _aim(outlet_of, purity_of)
    checked([noise, independent], "noise and independent", "positive")
    runs = [each if isinstance(each, Experiment) else Experiment.unmeasured(each) for each in candidates]
    region = _region(isotherm, upper, [_fed(run.process, isotherm) for run in runs])

    samples = isotherm.draws(key, draws)
    measurements = []
    for run in runs:
        outlet, changes = _outlet_changes(run, isotherm, samples)
        peaks = _peaks(outlet @ run.response.T, feed_points(run.process) @ run.response.T)
        dependence = max(len(outlet) / independent, 1)
        std = noise * peaks * np.sqrt(dependence)
        measurements.append((changes @ run.response.T / std).reshape(draws, -1))

    target = _target(isotherm, samples, region, aim)
    ranking = _choose(target, measurements, min(count, len(runs)), repeats=False)
    descriptions = [runs[i].name or f"candidate {i}" for i in ranking.order]
    return ExperimentPlan(list(candidates), *ranking, descriptions)


def _check(isotherm: AbstractIsotherm, count: int, draws: int) -> None:
    if not isinstance(isotherm, AbstractIsotherm) or isotherm.data is None:
        raise InputError("Planning needs an isotherm with error bars, from fit_isotherm or estimate_isotherm.")
    whole_numbers = isinstance(count, int) and isinstance(draws, int)
    if not (whole_numbers and 0 < count <= _MOST_CHOICES and _FEWEST_DRAWS <= draws <= _MOST_DRAWS):
        raise InputError(
            f"count must be from 1 to {_MOST_CHOICES:,} and draws from {_FEWEST_DRAWS} to {_MOST_DRAWS:,}, not {count} "
            f"and {draws}."
        )


def _aim(outlet_of: Process | None, purity_of: Pooled | None) -> Process | Pooled | None:
    if purity_of is None:
        return outlet_of
    if outlet_of is not None or not isinstance(purity_of, Pooled):
        raise InputError("purity_of must be the result of design, and cannot be given together with outlet_of.")
    return purity_of


def _checked_candidates(candidates: ArrayLike, isotherm: AbstractIsotherm) -> InputRows:
    rows = as_columns(as_numpy(candidates, "candidates"), "candidates")
    inputs = len(isotherm.names.inputs)
    if rows.shape[1] != inputs or not 0 < len(rows) <= MOST_CANDIDATES:
        raise InputError(
            f"candidates has the shape {rows.shape}. Give up to {MOST_CANDIDATES:,} rows, with one column per input "
            f"({inputs})."
        )
    return rows


def _fed(process: Process, isotherm: AbstractIsotherm) -> InputRows:
    """The concentrations that a process feeds, once it is known to suit the isotherm."""
    if (
        not isinstance(process, Process)
        or process.feed.components != len(isotherm.names.inputs)
        or isotherm.nconditions
    ):
        raise InputError(
            "A process needs one component per input of the isotherm. Fix conditions with isotherm.at(levels)."
        )
    return feed_points(process)


def _region(isotherm: AbstractIsotherm, upper: ArrayLike | None, included: list[InputRows]) -> InputRows:
    """Points that fill the range of the data and of the `included` rows, densest at low concentrations."""
    from scipy.stats.qmc import Halton  # slow to import

    assert isotherm.data is not None
    known = np.vstack([isotherm.data.inputs, *included])
    inputs = known.shape[1]
    binds = np.append(isotherm.nbound, [0] * isotherm.nconditions) > 0
    low = np.where(binds, 0, known.min(axis=0))
    high = known.max(axis=0)
    if upper is not None:
        high = np.asarray(one_each(checked(upper, "upper", "positive"), inputs, "upper", "input"))
    # Each sequence begins at zero, where nothing is uncertain, so its first point is left out.
    if inputs == 1:
        shares = np.linspace(0, 1, _POINTS_ON_A_LINE + 1)[1:, None]
    else:
        even = Halton(inputs, scramble=False).random(_POINTS_IN_A_BOX + 1)[1:]
        shares = np.clip((1 + 2 * _OVERHANG) * even - _OVERHANG, 0, 1)
    return low + (high - low) * np.where(binds, shares**2, shares)


@compiled
def _loadings(samples: AbstractIsotherm, points: InputRows) -> Float[Array, "draws points states"]:
    return jax.lax.map(lambda sample: sample.loading(points), samples)


def _peaks(
    outlet: Float[np.ndarray, "times columns"], fed: Float[np.ndarray, "points columns"]
) -> Float[np.ndarray, " columns"]:
    """The height of each column. It is infinite for one that is zero throughout, which then counts for nothing."""
    peaks = np.maximum(np.abs(outlet).max(axis=0), _LEAST_PEAK * np.abs(fed).max(axis=0))
    return np.where(peaks > 0, peaks, np.inf)


def _target(
    isotherm: AbstractIsotherm, samples: AbstractIsotherm, region: InputRows, aim: Process | Pooled | None
) -> ByDraw:
    """What is to become more certain: purities, or the loadings in the region or an outlet, each over its height."""
    if isinstance(aim, Pooled):
        return _purity_changes(aim, isotherm, samples)
    if aim is None:
        values = np.asarray(_loadings(samples, region))
        mean = values.mean(axis=0)
        peaks = _peaks(mean, np.zeros_like(mean))
    else:
        fed = _fed(aim, isotherm)
        outlet, values = _outlet_changes(Experiment.unmeasured(aim), isotherm, samples)
        peaks = _peaks(outlet, fed)
    return (values / peaks).reshape(len(values), -1)


def _purity_changes(design: Pooled, isotherm: AbstractIsotherm, samples: AbstractIsotherm) -> ByDraw:
    """The linearised change of each pool's purity, for each draw."""
    run = design.whole_run
    _fed(run, isotherm)
    outlet, changes = _outlet_changes(Experiment.unmeasured(run), isotherm, samples)
    solution = evaluate(run, run.times)
    slopes = jax.jacrev(lambda outlet: design.purities(dataclasses.replace(solution, outlet=outlet)))
    return np.einsum("ptc,dtc->dp", jax.jit(slopes)(outlet), changes)


class _Towards(AbstractIsotherm):
    """The `mean` isotherm, moved by `share` of the way to a `sample`."""

    mean: AbstractIsotherm
    sample: AbstractIsotherm
    share: Array
    nbound: tuple[int, ...] = eqx.field(static=True)
    nconditions: int = eqx.field(static=True, default=0)
    labels: Labels | None = eqx.field(static=True, default=None)
    data: None = None

    def mean_rows(self, x: Inputs) -> Loadings:
        return (1 - self.share) * self.mean.mean_rows(x) + self.share * self.sample.mean_rows(x)

    def summary(self) -> str:
        return "An isotherm between two others."


def _outlet_changes(
    run: Experiment, isotherm: AbstractIsotherm, samples: AbstractIsotherm
) -> tuple[Float[np.ndarray, "times components"], Float[np.ndarray, "draws times components"]]:
    """The outlet, and its linearised change for each draw: nonlinear parts would pass for information."""
    say_if_rates_are_guessed(run.process, "Give the process a Binding with the right rates.")
    process = with_isotherm(run.process, isotherm, feed_points(run.process).max(axis=0)).replace(times=run.times)
    outlets, changes = jax.device_get(map_members(_towards, samples, refine(process, _ACCURACY)))
    if not np.isfinite(changes).all():
        raise ConvergenceError(
            "A candidate could not be differentiated. Check that simulate runs it with this isotherm."
        )
    return outlets[0], changes


def _towards(sample: AbstractIsotherm, process: Process) -> tuple[Array, Array]:
    """The outlet, and its derivative as the process's isotherm moves towards the sample."""
    old = settle(process.binding)

    def outlet(share: Array) -> Array:
        moved = Binding(
            _Towards(mean=old.isotherm, sample=sample, share=share, nbound=old.nbound), old.kkin, kinetic=old.kinetic
        )
        return evaluate(process.with_binding(moved), process.times).outlet

    return jax.jvp(outlet, (0.0,), (1.0,))


class _CandidateRanking(NamedTuple):
    """As in `ExperimentPlan`."""

    order: list[int]
    remaining: Float[np.ndarray, " choices"]
    alone: Float[np.ndarray, " candidates"]


def _choose(target: ByDraw, measurements: list[ByDraw], count: int, repeats: bool) -> _CandidateRanking:
    """Greedy choices among measurements of unit noise, and the shares of the target's uncertainty that they leave.

    The truth is taken as the draws' mean plus a sum of their departures from it, with weights that are standard normal
    before any measurement. The target and every measurement are linear in those weights.
    """
    of_target = _slopes(target)
    of_measurements = [_slopes(each) for each in measurements]
    whole = np.sum(of_target**2)
    if not whole > 0:
        raise InputError("The target has no uncertainty to reduce. Plan with a fitted isotherm rather than one draw.")

    def variances_removed(belief: Gaussian) -> np.ndarray:
        return np.array([np.sum((of_target @ belief.removed_by(slopes)) ** 2) for slopes in of_measurements])

    belief = Gaussian(np.zeros(len(target)), np.eye(len(target)))
    removed_alone = variances_removed(belief)
    order, left = [], []
    for _ in range(count):
        removed = variances_removed(belief) if order else removed_alone
        allowed = [i for i in range(len(removed)) if repeats or i not in order]
        order.append(max(allowed, key=removed.__getitem__))
        belief = belief.after_measuring(of_measurements[order[-1]])
        left.append(np.sum((of_target @ belief.root) ** 2))
    alone = np.maximum(1 - removed_alone / whole, 0)
    return _CandidateRanking(order, np.sqrt(np.array(left) / whole), np.sqrt(alone))


def _slopes(table: ByDraw) -> Float[np.ndarray, "rows draws"]:
    """The derivatives of some values by the draws' weights. More values than draws are reduced to as many rows."""
    draws, values = table.shape
    slopes = (table - table.mean(axis=0)).T / np.sqrt(draws - 1)
    return np.linalg.qr(slopes, mode="r") if values > draws else slopes
