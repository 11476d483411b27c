"""An isotherm with its data and its band, its residuals, and its partition coefficient against salt."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter

from gprjax.binding import AbstractIsotherm, ShapedIsotherm
from gprjax.binding.base import Wrapper
from gprjax.binding.converted import Converted
from gprjax.binding.domain import split_point
from gprjax.binding.measurements import owners
from gprjax.binding.salt import named_salt
from gprjax.core.errors import InputError, suggestion
from gprjax.plot.canvas import axes_or_new, literal, panels

_POINTS = 200
_MOST_SERIES = 12
_BAND = 1.96
_SALT_REACH = 1.25  # the factor by which a curve goes beyond the measured salts
# The concentration, over the largest, at which q / c is drawn. A plain GP's f(c) - f(0) is rounding below the second.
_DILUTE, _PLAIN_DILUTE = 1e-9, 1e-4
_UNCROWDED = 0.75  # of the dilute q / c: a point that the model puts lower than this is drawn hollow


class _State(NamedTuple):
    """One bound state, with the inputs and loadings of the rows where it was measured."""

    isotherm: AbstractIsotherm
    number: int
    own: int  # its component
    x: np.ndarray
    q: np.ndarray
    outliers: dict[int, str]  # their names, by their places in `x`

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loading and its standard deviation."""
        arguments = split_point(self.isotherm, x)
        mean, std = np.asarray(self.isotherm(*arguments)), np.asarray(self.isotherm.std(*arguments))
        return mean[..., self.number], std[..., self.number]


class _Series(NamedTuple):
    """Rows that share the other inputs, or nearly, and the values of all inputs at which their curve is drawn."""

    rows: np.ndarray  # without outliers
    base: np.ndarray
    label: str
    colour: Any


def plot_isotherm(isotherm: Any, state: int = 0, ax: Axes | None = None, *, upper: float | None = None) -> Axes:
    """One bound state's loading against its own concentration, from zero to `upper`, with the data and the 95% band.

    With other components or conditions, there is one curve for each of up to twelve of their levels. Where they take
    more values than that, each point has the colour of the nearest curve, but need not lie on it. Outliers are red
    crosses with the names of their rows, and one that is off the scale is a triangle at its edge.
    """
    shown = _unpack(isotherm, state)
    isotherm, _, own, x, q, _ = shown
    if upper is None and not len(x):
        raise InputError("This isotherm has no data that would set a range. Give upper, the highest concentration.")
    ax = axes_or_new(ax)
    grid = (upper or 1.05 * x[:, own].max()) * np.linspace(0, 1, _POINTS) ** 2  # dense where isotherms bend
    series = list(_series(shown, [own]))
    for each, mean, std in zip(series, *shown.predict(_along(series, own, grid)), strict=True):
        alone = len(series) == 1
        ax.plot(grid, mean, color=each.colour, label=each.label or "model")
        if np.any(std > 0):
            band = mean - _BAND * std, mean + _BAND * std
            ax.fill_between(grid, *band, color=each.colour, alpha=0.2, linewidth=0, label="95% band" * alone or None)
        if len(x):
            label = "measured" if alone else None
            ax.plot(x[each.rows, own], q[each.rows], "o", color=each.colour, mec="black", ms=5, label=label)
    ax.set(xlabel=literal(isotherm.names.inputs[own]), ylabel=literal(isotherm.names.outputs[state]))
    if len(series) > _MOST_SERIES / 2:  # so long a legend needs room above the curves
        ax.set_ylim(top=1.35 * ax.get_ylim()[1])
        ax.legend(frameon=False, fontsize="x-small", ncols=2, loc="upper left")
    else:
        ax.legend(frameon=False, fontsize="small")
    _mark_outliers(ax, shown, x[:, own], q)
    return ax


def plot_residuals(isotherm: Any, state: int = 0, ax: Axes | None = None) -> Axes:
    """Measured minus predicted loading of one bound state, with the model's 95% band at each point as a bar."""
    shown = _unpack(isotherm, state)
    if not len(shown.x):
        raise InputError("This isotherm has no data, so it has no residuals. Plot one that was fitted.")
    return _draw_residuals(axes_or_new(ax), shown, shown.own, [shown.own])


def plot_partition(isotherm: Any, state: int = 0, ax: Axes | None = None, *, salt: str | None = None) -> Axes:
    """One bound state's q / c against the salt, on logarithmic axes. Mass action is a straight line of slope -charge.

    The curves and their 95% bands are for a dilute solution, with one for each level of pH or other conditions.
    Measured points are hollow where the resin is so full that they should lie below their curve, and are left out if
    their salt, c or q is zero or below. `salt` names the condition or component, if the isotherm's names do not.
    """
    shown = _unpack(isotherm, state)
    isotherm, _, own, x, q, _ = shown
    column = _salt_column(isotherm, salt)
    ax, binders = axes_or_new(ax), np.flatnonzero(isotherm.nbound).tolist()
    dilute = (_DILUTE if _shaped_inside(isotherm, state) else _PLAIN_DILUTE) * x[:, own].max()
    levels = x[x[:, column] > 0, column]
    grid = np.geomspace(levels.min() / _SALT_REACH, levels.max() * _SALT_REACH, _POINTS)

    def diluted(points: np.ndarray) -> np.ndarray:
        points = points.copy()
        points[..., binders], points[..., own] = 0, dilute
        return points

    visible = (x[:, own] > 0) & (q > 0) & (x[:, column] > 0)
    c = np.where(visible, x[:, own], np.nan)
    crowded = shown.predict(x)[0] / c < _UNCROWDED * shown.predict(diluted(x))[0] / dilute
    series = list(_series(shown, [*binders, column]))
    ax.set(xscale="log", yscale="log")
    for each, mean, std in zip(series, *shown.predict(diluted(_along(series, column, grid))), strict=True):
        mean = np.where(mean > 0, mean, np.nan)
        factor = np.exp(np.minimum(_BAND * std / mean, 10))  # the band is that of the logarithm
        ax.plot(grid, mean / dilute, color=each.colour, label=each.label or "dilute")
        ax.fill_between(grid, mean / dilute / factor, mean / dilute * factor, color=each.colour, alpha=0.2, linewidth=0)
        hollow, filled = each.rows[crowded[each.rows]], each.rows[~crowded[each.rows]]
        ax.plot(x[hollow, column], (q / c)[hollow], "o", mec=each.colour, mfc="none", ms=4)
        ax.plot(x[filled, column], (q / c)[filled], "o", color=each.colour, mec="black", ms=5)

    handles = ax.get_legend_handles_labels()[0]
    if crowded.any():
        handles.append(Line2D([], [], marker="o", ls="", mec="grey", mfc="none", ms=4, label="measured, overloaded"))
    ax.legend(handles=handles, frameon=False, fontsize="small")
    (loading, q_unit), (concentration, c_unit) = isotherm.names.outputs[state], isotherm.names.inputs[own]
    unit = f" ({q_unit} per {c_unit})" if q_unit and c_unit else ""
    ax.set(xlabel=literal(isotherm.names.inputs[column]), ylabel=literal(f"{loading} / {concentration}{unit}"))
    ax.xaxis.set(major_formatter="{x:g}", minor_formatter=_PlainNumbers(minor_thresholds=(2, 1)))
    _mark_outliers(ax, shown, x[:, column], q / c)
    return ax


class _PlainNumbers(LogFormatter):
    """Labels such as 0.2 and 300, on those ticks that a logarithmic axis has room for."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def draw_fit(figure: Figure, isotherm: AbstractIsotherm) -> None:
    """Fill `figure` with each state's isotherm above its residuals, and size it to suit. A salt adds q / c likewise."""
    states, salt = sum(isotherm.nbound), _known_salt(isotherm)
    for place, (top, bottom) in enumerate(panels(figure, states if salt is None else 2 * states)):
        state = place % states
        if salt is None or place < states:
            plot_isotherm(isotherm, state, top)
            plot_residuals(isotherm, state, bottom)
        else:
            plot_partition(isotherm, state, top)
            _draw_residuals(bottom, _unpack(isotherm, state), salt, [*np.flatnonzero(isotherm.nbound).tolist(), salt])
            top.tick_params(which="minor", labelbottom=False)


def _draw_residuals(ax: Axes, shown: _State, against: int, varying: list[int]) -> Axes:
    mean, std = shown.predict(shown.x)
    places, residuals = shown.x[:, against], shown.q - mean
    if ax.get_xscale() == "log":
        places = np.where(places > 0, places, np.nan)
    ax.axhline(0, color="grey", linewidth=0.8)
    for rows, _, _, colour in _series(shown, varying):
        ax.vlines(places[rows], -_BAND * std[rows], _BAND * std[rows], color=colour, alpha=0.3, linewidth=3)
        ax.plot(places[rows], residuals[rows], "o", color=colour, mec="black", ms=5)
    ax.set(xlabel=literal(shown.isotherm.names.inputs[against]), ylabel="measured − model")
    _mark_outliers(ax, shown, places, residuals)
    return ax


def _mark_outliers(ax: Axes, shown: _State, across: np.ndarray, up: np.ndarray) -> None:
    """Mark and name them on axes that are otherwise finished, whose vertical scale they must not stretch."""
    if not shown.outliers:
        return
    low, high = ax.set_ylim(ax.get_ylim())
    for row, name in shown.outliers.items():
        if not np.isfinite(across[row] * up[row]):
            continue
        height = float(np.clip(up[row], low, high))
        marker = "^" if up[row] > high else "v" if up[row] < low else "X"
        ax.plot(across[row], height, marker, color="red", ms=7, clip_on=False, zorder=5)
        # The name goes towards the middle of the axes.
        right, top = (ax.transScale + ax.transLimits).transform((across[row], height)) > 0.5
        offset = -5 if right else 5, -2 if top else 2
        text = ax.annotate(literal(name), (across[row], height), offset, textcoords="offset points")
        text.set(color="red", fontsize="small", ha="right" if right else "left", va="top" if top else "bottom")
        text.set(zorder=5, bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1})


def _unpack(model: Any, state: int) -> _State:
    isotherm = model if isinstance(model, AbstractIsotherm) else model.isotherm
    components = owners(isotherm.nbound).tolist()
    if not 0 <= state < len(components):
        raise InputError(f"state must be from 0 to {len(components) - 1}, but is {state}.")
    if isotherm.data is None:
        return _State(isotherm, state, components[state], np.zeros((0, len(isotherm.names.inputs))), np.zeros(0), {})
    x, q = isotherm.data.inputs, np.asarray(isotherm.data.q)[:, state]
    # With no loading at all, as at a level between the measured ones, the rows still show the range.
    rows = np.flatnonzero(~np.isnan(q) | np.isnan(q).all())
    names = {}
    if inside := _shaped_inside(isotherm, state):
        shaped, its_state = inside
        named = zip(shaped.outliers, shaped.outlier_names, strict=True)
        names = {row: name for (row, own), name in named if own == its_state}
    outliers = {place: names[row] for place, row in enumerate(rows.tolist()) if row in names}
    return _State(isotherm, state, components[state], x[rows], q[rows], outliers)


def _shaped_inside(isotherm: AbstractIsotherm, state: int) -> tuple[ShapedIsotherm, int] | None:
    """The default isotherm that this one is or wraps, if any, and the state's number there."""
    while isinstance(isotherm, Wrapper):
        state = int(isotherm.states[state]) if isinstance(isotherm, Converted) else state
        isotherm = isotherm.isotherm
    return (isotherm, state) if isinstance(isotherm, ShapedIsotherm) else None


def _known_salt(isotherm: AbstractIsotherm) -> int | None:
    return isotherm.salt if isinstance(isotherm, ShapedIsotherm) else named_salt(isotherm)


def _salt_column(isotherm: AbstractIsotherm, name: str | None) -> int:
    binders = np.flatnonzero(isotherm.nbound)
    known = {label.name.casefold(): i for i, label in enumerate(isotherm.names.inputs) if i not in binders}
    if isotherm.data is None or not known:
        raise InputError("This isotherm has no salt to plot against. Fit one with the salt in conditions=.")
    column = _known_salt(isotherm) if name is None else known.get(name.casefold())
    if column is None:
        raise InputError(f"Name the condition that is the salt with salt=. {suggestion(name or 'salt', list(known))}")
    if not np.any(isotherm.data.inputs[:, column] > 0):
        raise InputError("A logarithmic axis needs a salt above zero, and this one has no such level. Name another.")
    return column


def _along(series: list[_Series], column: int, grid: np.ndarray) -> np.ndarray:
    """The points (series, grid, inputs) of curves along one input."""
    points = np.repeat(np.array([each.base for each in series])[:, None], len(grid), axis=1)
    points[..., column] = grid
    return points


def _series(shown: _State, varying: list[int]) -> Iterator[_Series]:
    """The rows in groups, by the inputs other than those that are `varying` within a group."""
    x, kept = shown.x, ~np.isin(np.arange(len(shown.x)), list(shown.outliers))
    others = [column for column in range(x.shape[1]) if column not in varying]
    if not others or not len(x):
        yield _Series(np.flatnonzero(kept), np.zeros(x.shape[1]), "", "C0")
        return
    rest = x[:, others]
    scale = np.where(np.ptp(rest, axis=0) > 0, np.ptp(rest, axis=0), 1)
    levels = np.unique(rest, axis=0)
    if len(levels) > min(_MOST_SERIES, max(_MOST_SERIES / 2, len(x) / 3)):  # a curve is worth drawing for a few points
        ranked = levels[np.argsort((levels / scale).sum(axis=1))]
        levels = ranked[np.linspace(0, len(ranked) - 1, 4).round().astype(int)]
    nearest = np.argmin((((rest[:, None] - levels) / scale) ** 2).sum(axis=2), axis=1)
    labels = [shown.isotherm.names.inputs[column] for column in others]
    for index, level in enumerate(levels):
        parts = (f"{name} = {value:.4g} {unit}".strip() for (name, unit), value in zip(labels, level, strict=True))
        colour = colormaps["viridis"](0.85 * index / max(len(levels) - 1, 1))
        base = np.zeros(x.shape[1])
        base[others] = level
        yield _Series(np.flatnonzero((nearest == index) & kept), base, literal(", ".join(parts)), colour)
