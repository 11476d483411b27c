"""Every measured value of some experiments, as one vector.

A fit works on that vector alone. `Observations.flatten` picks the matching values out of simulated signals, and is the
one place that says how a simulation becomes something that was measured.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Array, Float, Int

from gprjax.core.checks import array_module
from gprjax.estimation.experiment import Experiment, Record
from gprjax.estimation.processes import fed_by_section

PerValue = Float[np.ndarray, " values"]
PerSignal = Float[np.ndarray, " signals"]
Slopes = Float[np.ndarray, "values directions"]
_Table = TypeVar("_Table", np.ndarray, Array)

# A signal that stays flat, as when nothing breaks through, has no height of its own. It is then given these shares of
# its level, or of what the detector would see of the feed.
_LEAST_OF_LEVEL = 1e-2
_LEAST_OF_FEED = 1e-4
_LEAST_MEAN_HEIGHT = 1e-3  # of the peak; keeps the area and the variation of a flat signal above zero
_LEVEL_AS_VARIATION = 0.1  # the share of its mean square that a signal on a plateau is taken to vary by
_DENSE = 30  # values; between fewer, a step from one to the next shows the curve rather than the noise
_BY_CHANCE = 3.0  # standard deviations, for the correlation between neighbours in white noise
# A signal is wholly missed if this share of its variation is, and if the misfit's area is this share of the feed's.
_MISSED_VARIATION, _MISSED_AREA = 0.8, 0.3


class Signal(NamedTuple):
    """One column of one experiment's `Record`. Its measured `rows`, at `times`, make up `part` of the vector."""

    experiment: int
    column: int
    rows: Int[np.ndarray, " measured"]
    part: slice
    times: Float[np.ndarray, " measured"]
    peak: float  # its height, in its own unit
    std_given: bool
    is_fractions: bool
    fed_area: float  # under the signal over time, if it saw the feed


class Observations:
    """The measured `values`, signal after signal, without those that are missing.

    Each value has a `unit`, in which its noise is expressed: its given standard deviation, or else its signal's height.
    `peaks` is that height for each value, and `counts` the number of values in each of the `signals`.

    `pools` numbers the signals that share their noise. A run has too few fractions to show theirs, so those of one
    component form one pool over all runs, whose unit is its highest peak. Every other signal is a pool of its own.
    """

    def __init__(self, experiments: Sequence[Experiment]) -> None:
        self.signals: list[Signal] = []
        values, stds, baselines, pools = [], [], [], []
        end = 0
        for number, experiment in enumerate(experiments):
            record, detected = experiment.record, len(experiment.signals)
            for column in np.flatnonzero(~np.isnan(record.values).all(axis=0)).tolist():
                rows = np.flatnonzero(~np.isnan(record.values[:, column]))
                part = slice(end, end + len(rows))
                end = part.stop
                values.append(record.values[rows, column])
                baselines.append(record.baseline[column])
                stds.append(record.std[rows, column])
                peak = _height(experiment, record, column, values[-1])
                given, is_fractions = not np.isnan(stds[-1]).all(), column >= detected
                fed = _fed_area(experiment, record.response[column])
                times = record.times[rows]
                self.signals.append(Signal(number, column, rows, part, times, peak, given, is_fractions, fed))
                pools.append(detected - column - 1 if is_fractions and not given else len(pools))
        self.values: PerValue = np.concatenate(values)
        self.counts = np.array([len(signal.rows) for signal in self.signals])
        self.pools: Int[np.ndarray, " signals"] = np.unique(pools, return_inverse=True)[1]
        peaks = np.array([signal.peak for signal in self.signals])
        self.peaks = self.spread(peaks)
        self.baselines = self.spread(np.array(baselines))
        highest = np.zeros(self.pools.max() + 1)
        np.maximum.at(highest, self.pools, peaks)
        std = np.concatenate(stds)
        self.unit: PerValue = np.where(np.isnan(std), self.spread(highest[self.pools]), std)

    def __len__(self) -> int:
        return len(self.values)

    def spread(self, per_signal: PerSignal) -> PerValue:
        """Each signal's number, repeated for each of its values."""
        return np.repeat(per_signal, self.counts)

    def means(self, per_value: PerValue) -> PerSignal:
        """The mean over each signal's values."""
        starts = np.cumsum(self.counts) - self.counts
        return np.add.reduceat(per_value, starts) / self.counts

    def pool_sums(self, per_value: PerValue) -> PerSignal:
        """For each signal, the sum over the values of its pool."""
        return np.bincount(self.spread(self.pools), per_value)[self.pools]

    def flatten(self, tables: Sequence[_Table]) -> _Table:
        """The rows (values, ...) that were measured, from one table (times, signals, ...) per experiment."""
        parts = [tables[signal.experiment][signal.rows, signal.column] for signal in self.signals]
        return array_module(parts).concatenate(parts)

    def integrated(self, rows: Float[np.ndarray, "values ..."]) -> Float[np.ndarray, "values ..."]:
        """Running integrals over time, each divided by its signal's area.

        These differ in proportion to the distance between two peaks, even where the peaks do not overlap.
        """
        parts = []
        for signal in self.signals:
            measured = self.values[signal.part]
            widths = np.diff(signal.times, prepend=signal.times[0])
            area = max(widths @ np.abs(measured - measured[0]), _LEAST_MEAN_HEIGHT * signal.peak * widths.sum())
            integrals = np.cumsum(rows[signal.part].T * widths, axis=-1).T
            parts.append(integrals / (area or 1.0))
        return np.concatenate(parts)

    def white_variances(self, residuals: PerValue) -> PerSignal:
        """Of each signal's noise, from the steps between neighbours. NaN for a signal that is too sparse to tell."""
        parts = [residuals[signal.part] for signal in self.signals]
        return np.array([np.mean(np.diff(own) ** 2) / 2 if len(own) > _DENSE else np.nan for own in parts])

    def unexplained(self, residuals: PerValue) -> PerSignal:
        """The share of each signal's variation that a model misses, beyond the noise from one value to the next."""
        shares = []
        for signal, noise in zip(self.signals, np.nan_to_num(self.white_variances(residuals)), strict=True):
            measured, misfit = self.values[signal.part], residuals[signal.part]
            variation = max(
                np.var(measured), _LEVEL_AS_VARIATION * np.mean(measured**2), _LEAST_MEAN_HEIGHT * signal.peak**2
            )
            shares.append((np.mean(misfit**2) - noise) / variation)
        return np.nan_to_num(shares, nan=np.inf)

    def missed(self, residuals: PerValue) -> list[Signal]:
        """The signals that a model does not resemble at all. One that shows only noise or drift is not among them."""
        return [
            signal
            for signal, share in zip(self.signals, self.unexplained(residuals), strict=True)
            if share > _MISSED_VARIATION
            and np.trapezoid(np.abs(residuals[signal.part]), signal.times) > _MISSED_AREA * signal.fed_area > 0
        ]

    def are_white(self, residuals: PerValue) -> bool:
        """Whether the signals that are dense enough to tell, of which there must be one, have only white noise left."""
        dense = [residuals[signal.part] for signal in self.signals if len(signal.rows) > _DENSE]
        return bool(dense) and all(
            own[1:] @ own[:-1] <= _BY_CHANCE * np.linalg.norm(own[1:] * own[:-1]) for own in dense
        )


def _fed_area(experiment: Experiment, response: Float[np.ndarray, " components"]) -> float:
    fed, first_liquid = fed_by_section(experiment.process)
    return float(np.abs((fed - first_liquid) @ response) @ np.asarray(experiment.process.feed.durations))


def _height(experiment: Experiment, record: Record, column: int, measured: Float[np.ndarray, " measured"]) -> float:
    """The size of a signal, which is never zero."""
    fed = np.abs(np.asarray(experiment.process.feed.concentrations) @ record.response[column]).max()
    height = max(np.ptp(measured), _LEAST_OF_LEVEL * np.abs(measured).max(), _LEAST_OF_FEED * fed)
    return float(height or np.nanmax(np.abs(record.values)) or 1)
