"""Every measured value of some experiments, as one vector."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gprjax.core.checks import array_module
from gprjax.estimation.experiment import Experiment


class Signal(NamedTuple):
    """One column of one experiment: where its measured `rows` lie in the vector."""

    experiment: int
    column: int
    rows: np.ndarray
    part: slice
    times: np.ndarray
    peak: float
    std_given: bool


class Observations:
    """`values`, and for each its `unit`: the given standard deviation, or else its signal's height."""

    def __init__(self, experiments: Sequence[Experiment]) -> None:
        self.signals: list[Signal] = []
        values, units, at = [], [], 0
        for number, experiment in enumerate(experiments):
            table, times = np.asarray(experiment.measured), np.asarray(experiment.times)
            fed = np.abs(np.asarray(experiment.process.feed.concentrations) @ np.asarray(experiment.detector).T)
            for column in np.flatnonzero(~np.isnan(table).all(axis=0)):
                rows = np.flatnonzero(~np.isnan(table[:, column]))
                y, given = table[rows, column], experiment.std is not None
                # A signal that stays flat, as when nothing breaks through, is judged against its feed.
                peak = max(
                    np.ptp(y), 1e-2 * np.abs(y).max(), 1e-4 * (fed * np.asarray(experiment.gain))[:, column].max()
                )
                peak = float(peak or np.nanmax(np.abs(table)) or 1)
                self.signals.append(Signal(number, int(column), rows, slice(at, at + len(y)), times[rows], peak, given))
                values.append(y)
                units.append(np.asarray(experiment.std)[rows, column] if given else np.full(len(y), peak))
                at += len(y)
        self.values, self.unit = np.concatenate(values), np.concatenate(units)
        self.counts = np.array([len(signal.rows) for signal in self.signals])
        self.peaks = self.spread([signal.peak for signal in self.signals])

    def __len__(self) -> int:
        return len(self.values)

    def spread(self, per_signal: Any) -> np.ndarray:
        return np.repeat(per_signal, self.counts)

    def means(self, vector: np.ndarray) -> np.ndarray:
        """One mean per signal."""
        return np.add.reduceat(vector, np.cumsum(self.counts) - self.counts) / self.counts

    def flatten(self, tables: Sequence[Any]) -> Any:
        """From one table (times, signals, ...) per experiment."""
        parts = [tables[signal.experiment][signal.rows, signal.column] for signal in self.signals]
        return array_module(parts).concatenate(parts)

    def integrated(self, vector: np.ndarray) -> np.ndarray:
        """Running integrals of rows (values, ...), over each signal's area.

        These differ in proportion to the distance between two peaks, even where the peaks do not overlap.
        """
        parts = []
        for signal in self.signals:
            widths, y = np.diff(signal.times, prepend=signal.times[0]), self.values[signal.part]
            area = max(widths @ np.abs(y - y[0]), 1e-3 * signal.peak * widths.sum()) or 1.0
            parts.append(np.cumsum(vector[signal.part].T * widths, axis=-1).T / area)
        return np.concatenate(parts)

    def unexplained(self, model: np.ndarray) -> np.ndarray:
        """The share of each signal's variation that the model misses, beyond its point-to-point noise."""
        shares = []
        for signal in self.signals:
            y, misfit = self.values[signal.part], (self.values - model)[signal.part]
            noise = np.mean(np.diff(misfit) ** 2) / 2 if len(y) > 30 else 0
            shares.append((np.mean(misfit**2) - noise) / max(np.var(y), 0.1 * np.mean(y**2), 1e-3 * signal.peak**2))
        return np.nan_to_num(shares, nan=np.inf)
