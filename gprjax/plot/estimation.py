"""Fitted chromatograms, and their residuals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gprjax.core.errors import InputError
from gprjax.estimation import Estimate
from gprjax.estimation.experiment import titles
from gprjax.inference.laplace import Z95
from gprjax.plot.canvas import axes_or_new, literal, panels


def plot_fit(result: Estimate, experiment: int = 0, ax: Axes | None = None, *, signal: int | None = None) -> Axes:
    """One experiment's measured signals (or one of them), with the fit and its 95% band."""
    columns, ax = _columns(result, experiment, signal), axes_or_new(ax)
    own = result.experiments[experiment]
    for column in columns:
        times, measured, fitted, band = _curves(result, experiment, column)
        ax.plot(times, measured, ".", color=f"C{column}", ms=3, alpha=0.6, label=literal(own.signals[column]))
        ax.plot(times, fitted, color="black", linewidth=1, label="fit" if column == columns[-1] else None)
        ax.fill_between(times, fitted - band, fitted + band, color=f"C{column}", alpha=0.25, linewidth=0)
    ax.set(xlabel="time (s)", ylabel="signal", title=literal(titles(result.experiments)[experiment]))
    ax.legend(frameon=False, fontsize="small", markerscale=3)
    return ax


def plot_misfit(result: Estimate, experiment: int = 0, ax: Axes | None = None, *, signal: int | None = None) -> Axes:
    """Measured minus fitted signals, around the fit's 95% band."""
    columns, ax = _columns(result, experiment, signal), axes_or_new(ax)
    ax.axhline(0, color="grey", linewidth=0.8)
    for column in columns:
        times, measured, fitted, band = _curves(result, experiment, column)
        ax.plot(times, measured - fitted, ".", color=f"C{column}", ms=3, alpha=0.6)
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
    measured = np.flatnonzero(~np.isnan(np.asarray(result.experiments[experiment].measured)).all(axis=0)).tolist()
    if signal is not None and signal not in measured:
        raise InputError(f"signal must be one of those measured, {measured}, but is {signal}.")
    return measured if signal is None else [signal]


def _curves(result: Estimate, experiment: int, column: int) -> list[np.ndarray]:
    own = result.experiments[experiment]
    tables = np.asarray(own.measured), result.fitted[experiment], Z95 * result.bands[experiment]
    rows = ~np.isnan(tables[0][:, column])
    return [np.asarray(own.times)[rows], *(table[rows, column] for table in tables)]
