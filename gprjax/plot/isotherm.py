"""An isotherm with its data and its band, and its residuals."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gprjax.binding import AbstractIsotherm
from gprjax.binding.domain import split_point
from gprjax.binding.measurements import owners
from gprjax.core.errors import InputError
from gprjax.plot.canvas import axes_or_new, literal, panels

_POINTS = 200
_MOST_SERIES = 6
_BAND = 1.96


class _Series(NamedTuple):
    """Rows that share the other inputs, or nearly, and the values of all inputs at which their curve is drawn."""

    rows: np.ndarray
    base: np.ndarray
    label: str
    colour: Any


def plot_isotherm(isotherm: Any, state: int = 0, ax: Axes | None = None, *, upper: float | None = None) -> Axes:
    """One bound state's loading against its own concentration, from zero to `upper`, with the data and the 95% band.

    With other components or conditions, there is one curve for each of up to six of their levels. Where they take
    more values than that, each point has the colour of the nearest curve, but need not lie on it.
    """
    isotherm, own, x, q = _unpack(isotherm, state)
    if upper is None and not len(x):
        raise InputError("This isotherm has no data that would set a range. Give upper, the highest concentration.")
    ax = axes_or_new(ax)
    grid = (upper or 1.05 * x[:, own].max()) * np.linspace(0, 1, _POINTS) ** 2  # dense where isotherms bend
    series = list(_series(isotherm, x, own))
    points = np.repeat(np.array([each.base for each in series])[:, None], _POINTS, axis=1)
    points[..., own] = grid
    means, stds = _predict(isotherm, points, state)
    for each, mean, std in zip(series, means, stds, strict=True):
        alone = len(series) == 1
        ax.plot(grid, mean, color=each.colour, label=each.label or "model")
        if np.any(std > 0):
            band = mean - _BAND * std, mean + _BAND * std
            ax.fill_between(grid, *band, color=each.colour, alpha=0.2, linewidth=0, label="95% band" * alone or None)
        if len(x):
            label = "measured" if alone else None
            ax.plot(x[each.rows, own], q[each.rows], "o", color=each.colour, mec="black", ms=5, label=label)
    ax.set(xlabel=literal(isotherm.names.inputs[own]), ylabel=literal(isotherm.names.outputs[state]))
    ax.legend(frameon=False, fontsize="small")
    return ax


def plot_residuals(isotherm: Any, state: int = 0, ax: Axes | None = None) -> Axes:
    """Measured minus predicted loading of one bound state, with the model's 95% band at each point as a bar."""
    isotherm, own, x, q = _unpack(isotherm, state)
    if not len(x):
        raise InputError("This isotherm has no data, so it has no residuals. Plot one that was fitted.")
    ax = axes_or_new(ax)
    mean, std = _predict(isotherm, x, state)
    ax.axhline(0, color="grey", linewidth=0.8)
    for rows, _, _, colour in _series(isotherm, x, own):
        ax.vlines(x[rows, own], -_BAND * std[rows], _BAND * std[rows], color=colour, alpha=0.3, linewidth=3)
        ax.plot(x[rows, own], (q - mean)[rows], "o", color=colour, mec="black", ms=5)
    ax.set(xlabel=literal(isotherm.names.inputs[own]), ylabel="measured − model")
    return ax


def draw_fit(figure: Figure, isotherm: AbstractIsotherm) -> None:
    """Fill `figure` with each state's isotherm above its residuals, and size it to suit."""
    for state, (top, bottom) in enumerate(panels(figure, sum(isotherm.nbound))):
        plot_isotherm(isotherm, state, top)
        plot_residuals(isotherm, state, bottom)


def _unpack(model: Any, state: int) -> tuple[AbstractIsotherm, int, np.ndarray, np.ndarray]:
    """The isotherm, the state's component, and the inputs and loadings of the rows where it was measured."""
    isotherm = model if isinstance(model, AbstractIsotherm) else model.isotherm
    components = owners(isotherm.nbound).tolist()
    if not 0 <= state < len(components):
        raise InputError(f"state must be from 0 to {len(components) - 1}, but is {state}.")
    x, q = np.zeros((0, len(isotherm.names.inputs))), np.zeros(0)
    if isotherm.data is not None:
        x, q = isotherm.data.inputs, np.asarray(isotherm.data.q)[:, state]
        if np.isnan(q).all():  # as at a level between the measured ones: the range is still known
            return isotherm, components[state], x, q
    return isotherm, components[state], x[~np.isnan(q)], q[~np.isnan(q)]


def _predict(isotherm: AbstractIsotherm, x: np.ndarray, state: int) -> tuple[np.ndarray, np.ndarray]:
    arguments = split_point(isotherm, x)
    return np.asarray(isotherm(*arguments))[..., state], np.asarray(isotherm.std(*arguments))[..., state]


def _series(isotherm: AbstractIsotherm, x: np.ndarray, own: int) -> Iterator[_Series]:
    others = [column for column in range(x.shape[1]) if column != own]
    if not others or not len(x):
        yield _Series(np.arange(len(x)), np.zeros(x.shape[1]), "", "C0")
        return
    rest = x[:, others]
    scale = np.where(np.ptp(rest, axis=0) > 0, np.ptp(rest, axis=0), 1)
    levels = np.unique(rest, axis=0)
    if len(levels) > _MOST_SERIES:
        ranked = levels[np.argsort((levels / scale).sum(axis=1))]
        levels = ranked[np.linspace(0, len(ranked) - 1, 4).round().astype(int)]
    nearest = np.argmin((((rest[:, None] - levels) / scale) ** 2).sum(axis=2), axis=1)
    labels = [isotherm.names.inputs[column] for column in others]
    for index, level in enumerate(levels):
        parts = (f"{name} = {value:.4g} {unit}".strip() for (name, unit), value in zip(labels, level, strict=True))
        colour = colormaps["viridis"](0.85 * index / max(len(levels) - 1, 1))
        yield _Series(np.flatnonzero(nearest == index), np.insert(level, own, 0), literal(", ".join(parts)), colour)
