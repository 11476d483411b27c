"""Fitted chromatograms, and their residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gprjax.core.errors import InputError
from gprjax.estimation import Estimate, Experiment
from gprjax.estimation.experiment import titles
from gprjax.inference.laplace import Z95
from gprjax.plot.canvas import axes_or_new, literal, panels


def plot_fit(result: Estimate, experiment: int = 0, ax: Axes | None = None, *, signal: int | None = None) -> Axes:
    """One experiment's measured signals (or one of them), with the fit and its 95% band.

    The components of its fractions count as further signals, and are drawn at the middle of each fraction.
    """
    columns, ax = _columns(result, experiment, signal), axes_or_new(ax)
    own = result.experiments[experiment]
    for column in columns:
        times, measured, fitted, band = _curves(result, experiment, column)
        ax.plot(times, measured, **_dots(own, column), label=literal(own.record.names[column]))
        ax.plot(times, fitted, color="black", linewidth=1, label="fit" if column == columns[-1] else None)
        ax.fill_between(times, fitted - band, fitted + band, color=f"C{column}", alpha=0.25, linewidth=0)
    ax.set(xlabel="time (s)", ylabel="signal", title=literal(titles(result.experiments)[experiment]))
    ax.legend(frameon=False, fontsize="small", markerscale=2)
    return ax


def plot_misfit(result: Estimate, experiment: int = 0, ax: Axes | None = None, *, signal: int | None = None) -> Axes:
    """Measured minus fitted signals, around the fit's 95% band."""
    columns, ax = _columns(result, experiment, signal), axes_or_new(ax)
    ax.axhline(0, color="grey", linewidth=0.8)
    for column in columns:
        times, measured, fitted, band = _curves(result, experiment, column)
        ax.plot(times, measured - fitted, **_dots(result.experiments[experiment], column))
        ax.fill_between(times, -band, band, color=f"C{column}", alpha=0.25, linewidth=0)
    ax.set(xlabel="time (s)", ylabel="measured − fit")
    return ax


def draw_experiment(figure: Figure, result: Estimate, experiment: int) -> None:
    """Fill `figure` with each signal's fit above its residuals, and size it to suit."""
    columns = _columns(result, experiment, None)
    for (top, bottom), signal in zip(panels(figure, len(columns)), columns, strict=True):
        plot_fit(result, experiment, top, signal=signal)
        plot_misfit(result, experiment, bottom, signal=signal)


def _columns(result: Estimate, experiment: int, signal: int | None) -> list[int]:
    if not 0 <= experiment < len(result.experiments):
        raise InputError(f"experiment must be from 0 to {len(result.experiments) - 1}, but is {experiment}.")
    own = result.experiments[experiment]
    measured = np.flatnonzero(~np.isnan(own.record.values).all(axis=0)).tolist()
    if signal is not None and signal not in measured:
        raise InputError(f"signal must be one of those measured, {measured}, but is {signal}.")
    return measured if signal is None else [signal]


def _dots(experiment: Experiment, column: int) -> dict[str, Any]:
    """Many faint dots for a detector's signal, and a few plain ones for fractions."""
    size = {"ms": 3, "alpha": 0.6} if column < len(experiment.signals) else {"ms": 8}
    return {"marker": ".", "linestyle": "none", "color": f"C{column}", **size}


def _curves(result: Estimate, experiment: int, column: int) -> list[np.ndarray]:
    """The times, the measured and the fitted values, and the band's half-width, of one column of the record."""
    own = result.experiments[experiment]
    record, detected = own.record, len(own.signals)
    rows = np.flatnonzero(~np.isnan(record.values[:, column]))
    fitted, band = result.fitted_fractions[experiment], result.fraction_bands[experiment]
    cells = rows - len(own.times), column - detected
    if column < detected or fitted is None or band is None:
        fitted, band, cells = result.fitted[experiment], result.bands[experiment], (rows, column)
    return [record.times[rows], record.values[rows, column], fitted[cells], Z95 * band[cells]]
