"""Which experiment would most reduce the uncertainty of an isotherm, or of an outlet that it predicts.

Draws of the isotherm give the covariance between what a candidate would measure and what is of interest. A normal
update then says how much variance the measurement would remove, whatever its result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, ArrayLike

from gprjax.binding import AbstractIsotherm, Binding
from gprjax.binding.base import Inputs, Loadings
from gprjax.column import Process, refine
from gprjax.column.evaluation import evaluate
from gprjax.core.checks import as_columns, as_numpy, checked, one_each
from gprjax.core.compiled import compiled
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.core.labels import Labels
from gprjax.core.solved import settle
from gprjax.estimation.experiment import Experiment
from gprjax.estimation.processes import feed_points, with_isotherm
from gprjax.estimation.simulator import map_members

_ACCURACY = 3e-3
MOST_CANDIDATES = 10_000


@dataclass(frozen=True, repr=False)
class ExperimentPlan:
    """`order` indexes the `candidates`, best first, each chosen given those before it.

    `remaining` is the RMS standard deviation of the target after each choice, and `alone` after each candidate by
    itself; both are shares of the present one.
    """

    candidates: Any
    order: list[int]
    remaining: np.ndarray
    alone: np.ndarray
    descriptions: list[str]

    @property
    def chosen(self) -> Any:
        """Concentrations (and conditions) for `plan_batch`, or a list of runs for `plan_runs`."""
        picked = [self.candidates[i] for i in self.order]
        return np.array(picked) if isinstance(self.candidates, np.ndarray) else picked

    def summary(self) -> str:
        rows = enumerate(zip(self.descriptions, self.remaining, strict=True), 1)
        return "\n".join(f"{rank}. {text}: leaves {share:.0%} of the uncertainty" for rank, (text, share) in rows)

    __repr__ = summary


def plan_batch(
    isotherm: AbstractIsotherm,
    count: int = 3,
    *,
    candidates: Any = None,
    upper: ArrayLike | None = None,
    outlet_of: Process | None = None,
    noise: ArrayLike | None = None,
    draws: int = 256,
    key: Any = 0,
) -> ExperimentPlan:
    """The `count` equilibrium concentrations at which to measure the loadings next. One may be chosen twice.

    Args:
        candidates: rows of concentrations, then conditions. By default they fill the range of interest.
        upper: each input's highest value of interest. By default that of the data and the candidates.
        outlet_of: a process whose outlet is the target, instead of the isotherm over that range.
        noise: the standard deviation of a measured loading: one, or one per state. By default 2% of the largest.
    """
    _check(isotherm, count, draws)
    if candidates is not None:
        candidates = as_columns(as_numpy(candidates, "candidates"), "candidates")
        if candidates.shape[1] != len(isotherm.names.inputs) or not 0 < len(candidates) <= MOST_CANDIDATES:
            raise InputError(
                f"candidates has the shape {candidates.shape}. Give up to {MOST_CANDIDATES:,} rows, with one column "
                f"per input ({len(isotherm.names.inputs)})."
            )
    seen = [] if candidates is None else [candidates]
    region = _region(isotherm, upper, seen + ([] if outlet_of is None else [_fed(outlet_of, isotherm)]))
    points: Any = region if candidates is None else candidates
    samples = isotherm.draws(key, draws)
    loadings = np.asarray(_loadings(samples, points))
    if noise is None:
        noise = 0.02 * np.abs(np.asarray(_loadings(samples, region)).mean(axis=0)).max(axis=0) + 1e-300
    deviations = one_each(checked(noise, "noise", "positive"), loadings.shape[2], "noise", "bound state")
    order, remaining, alone = _choose(
        _target(isotherm, samples, region, outlet_of), list((loadings / deviations).swapaxes(0, 1)), count
    )
    texts = [
        ", ".join(f"{label} = {x:.4g}" for label, x in zip(isotherm.names.inputs, points[i], strict=True))
        for i in order
    ]
    return ExperimentPlan(points, order, remaining, alone, texts)


def plan_runs(
    isotherm: AbstractIsotherm,
    candidates: Sequence[Process | Experiment],
    count: int | None = None,
    *,
    upper: ArrayLike | None = None,
    outlet_of: Process | None = None,
    noise: float = 0.01,
    independent: int = 100,
    draws: int = 128,
    key: Any = 0,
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
    checked([noise, independent], "noise and independent", "positive")
    runs, samples, seen = [_as_experiment(each) for each in candidates], isotherm.draws(key, draws), []
    region = _region(isotherm, upper, [_fed(run.process, isotherm) for run in runs])
    for run in runs:
        outlet, changes = _outlet_changes(run, isotherm, samples)
        weights = (np.asarray(run.gain)[:, None] * np.asarray(run.detector)).T
        peaks = np.maximum(
            np.abs(outlet @ weights).max(axis=0), 0.01 * np.abs(feed_points(run.process) @ weights).max(axis=0)
        )
        worth = np.sqrt(min(1, independent / len(outlet)))
        seen.append((changes @ weights * worth / np.where(peaks > 0, noise * peaks, np.inf)).reshape(draws, -1))
    order, remaining, alone = _choose(
        _target(isotherm, samples, region, outlet_of), seen, min(count, len(runs)), repeats=False
    )
    return ExperimentPlan(list(candidates), order, remaining, alone, [runs[i].name or f"candidate {i}" for i in order])


def _check(isotherm: AbstractIsotherm, count: int, draws: int) -> None:
    if not isinstance(isotherm, AbstractIsotherm) or isotherm.data is None:
        raise InputError("Planning needs an isotherm with error bars, from fit_isotherm or estimate_isotherm.")
    if not (isinstance(count, int) and isinstance(draws, int) and 0 < count <= 1000 and 8 <= draws <= 4096):
        raise InputError(f"count must be from 1 to 1,000 and draws from 8 to 4,096, not {count} and {draws}.")


def _as_experiment(run: Process | Experiment) -> Experiment:
    if isinstance(run, Experiment):
        return run
    return Experiment(run, run.times, np.zeros((len(run.times), run.feed.components)))


def _fed(process: Process, isotherm: AbstractIsotherm) -> np.ndarray:
    if (
        not isinstance(process, Process)
        or process.feed.components != len(isotherm.names.inputs)
        or isotherm.nconditions
    ):
        raise InputError(
            "A process needs one component per input of the isotherm. Fix conditions with isotherm.at(levels)."
        )
    return feed_points(process)


def _region(isotherm: AbstractIsotherm, upper: ArrayLike | None, seen: list[np.ndarray]) -> np.ndarray:
    """Points that fill the range of interest, densest at low concentrations."""
    from scipy.stats.qmc import Halton  # slow to import

    assert isotherm.data is not None
    known = np.vstack([isotherm.data.inputs, *seen])
    binds = np.append(isotherm.nbound, [0] * isotherm.nconditions) > 0
    low, high = np.where(binds, 0, known.min(axis=0)), known.max(axis=0)
    high = high if upper is None else one_each(checked(upper, "upper", "positive"), len(low), "upper", "input")
    if len(low) == 1:
        return high * np.linspace(0, 1, 65)[1:, None] ** 2
    unit = np.clip(1.2 * Halton(len(low), scramble=False).random(257)[1:] - 0.1, 0, 1)  # some lie on the faces
    return low + (high - low) * unit ** np.where(binds, 2, 1)


@compiled
def _loadings(samples: AbstractIsotherm, points: Any) -> Array:
    return jax.lax.map(lambda sample: sample.loading(points), samples)


def _target(isotherm: AbstractIsotherm, samples: AbstractIsotherm, region: Any, process: Process | None) -> np.ndarray:
    """(draws, values), with each state or component over its largest value."""
    if process is None:
        values = np.asarray(_loadings(samples, region))
        peaks = np.abs(values.mean(axis=0)).max(axis=0)
    else:
        _fed(process, isotherm)
        outlet, values = _outlet_changes(_as_experiment(process), isotherm, samples)
        peaks = np.maximum(np.abs(outlet).max(axis=0), 0.01 * feed_points(process).max(axis=0))
    return (values / np.where(peaks > 0, peaks, np.inf)).reshape(len(values), -1)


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
) -> tuple[np.ndarray, np.ndarray]:
    """The outlet, and its linearised change for each draw: nonlinear parts would pass for information."""
    process = with_isotherm(run.process, isotherm, feed_points(run.process).max(axis=0)).replace(times=run.times)
    outlets, changes = jax.device_get(map_members(_towards, samples, refine(process, _ACCURACY)))
    if not np.isfinite(changes).all():
        raise ConvergenceError(
            "A candidate could not be differentiated. Check that simulate runs it with this isotherm."
        )
    return outlets[0], changes


def _towards(sample: AbstractIsotherm, process: Process) -> tuple[Array, Array]:
    old = settle(process.binding)

    def outlet(share: Array) -> Array:
        moved = Binding(
            _Towards(mean=old.isotherm, sample=sample, share=share, nbound=old.nbound), old.kkin, kinetic=old.kinetic
        )
        return evaluate(process.with_binding(moved), process.times).outlet

    return jax.jvp(outlet, (0.0,), (1.0,))


def _choose(
    target: np.ndarray, seen: list[np.ndarray], count: int, repeats: bool = True
) -> tuple[list[int], np.ndarray, np.ndarray]:
    """Greedy choices among measurements (draws, values) of unit noise, and the shares of the uncertainty they leave."""

    def root(table: np.ndarray) -> np.ndarray:
        centred = (table - table.mean(axis=0)) / np.sqrt(len(table) - 1)
        return np.linalg.qr(centred.T, mode="r").T if table.shape[1] > len(table) else centred

    target, seen = root(target), [root(table) for table in seen]
    whole, covariance = np.sum(target**2), np.eye(len(target))
    if not whole > 0:
        raise InputError("The target has no uncertainty to reduce. Plan with a fitted isotherm rather than one draw.")

    def update(table: np.ndarray) -> np.ndarray:
        pulled = covariance @ table
        return np.linalg.solve(np.linalg.cholesky(np.eye(table.shape[1]) + table.T @ pulled), pulled.T)

    order, left, gains = [], [whole], []
    for _ in range(count):
        gains.append(np.array([np.sum((update(table) @ target) ** 2) for table in seen]))
        order.append(max((i for i in range(len(seen)) if repeats or i not in order), key=gains[-1].__getitem__))
        removed = update(seen[order[-1]])
        covariance, left = covariance - removed.T @ removed, [*left, left[-1] - gains[-1][order[-1]]]
    return order, np.sqrt(np.maximum(left[1:], 0) / whole), np.sqrt(np.maximum(1 - gains[0] / whole, 0))
