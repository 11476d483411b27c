"""Slices through a surrogate with their bands, and its calibration."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from gprjax.core.checks import as_numpy
from gprjax.core.errors import InputError
from gprjax.plot.canvas import axes_or_new, literal
from gprjax.regression.calibration import Calibration
from gprjax.regression.categories import as_numbers
from gprjax.regression.columns import by_name, column_of, unscaled
from gprjax.regression.regressor import Regressor, gross_errors

_POINTS = 256
_MOST_MARKS = 3000
_MOST_SLICES = 11  # of each output, in a command's picture
_MOST_OUTPUTS = 6
_STEP = np.array([-0.35, 0.35, np.nan])  # a level is drawn as a short line about its tick, with a gap after it
_BEYOND = 0.1  # of the data's range, on each side of a slice

HeldAt = ArrayLike | Sequence[float | str] | Mapping[int | str, float | str] | None


def plot_slice(
    model: Regressor,
    along: int | str = 0,
    ax: Axes | None = None,
    *,
    at: HeldAt = None,
    output: int | str = 0,
    level: float = 0.95,
    limits: tuple[float, float] | None = None,
) -> Axes:
    """An output's median and band along one input, by default a little beyond the data, where the plot is shaded.

    The other inputs are held `at` a point, or at a dict of values by name, and else at their medians. With several
    inputs, each measurement is moved onto the slice: it is drawn at the curve plus its own residual.
    A categorical input is held at its commonest level, and a slice along it has a step for each level.
    """
    names, scales = model.names, model.scales
    along, output = column_of(along, names.inputs, "along"), column_of(output, names.outputs, "output")
    data, log, log_output = model.scaled_data(), scales.log_inputs[along], scales.log_outputs[output]
    X = unscaled(data, scales.log_inputs)
    base = _held_inputs(model, X, at)

    def on_slice(values: np.ndarray) -> np.ndarray:
        return np.where(np.arange(len(base)) == along, values[:, None], base)

    def column(values: ArrayLike) -> np.ndarray:
        return np.asarray(values).reshape(-1, len(model.gps))[:, output]

    low, high = data[:, along].min(), data[:, along].max()
    margin = _BEYOND * (high - low or abs(low) or 1)
    ends = limits or unscaled(np.array([[low - margin], [high + margin]]), (log,))[:, 0]
    grid = (np.geomspace if log else np.linspace)(ends[0], ends[1], _POINTS)
    places, axis = X[:, along], grid
    if category := next((each for each in scales.categories if each.column == along), None):
        ticks = np.arange(len(category.levels))
        grid, axis = np.repeat(category.numbers, len(_STEP)), np.ravel(ticks[:, None] + _STEP)
        places = np.searchsorted(category.numbers, places)
    lower, median, upper = map(column, model.band(on_slice(grid), level))
    noisy = model.band(on_slice(grid), level, noise=True)

    gp, shown = model.gps[output], np.arange(0, len(X), -(-len(X) // _MOST_MARKS))
    shown = shown[np.asarray(gp.mask)[shown] > 0]

    def moved(rows: np.ndarray, y: np.ndarray) -> np.ndarray:
        if len(base) == 1:
            return y
        on_curve, predicted = column(model(on_slice(X[rows, along]))), column(model(X[rows]))
        return y * on_curve / predicted if log_output else y + on_curve - predicted

    y = moved(shown, np.exp(np.asarray(gp.y)[shown]) if log_output else np.asarray(gp.y)[shown])

    ax = axes_or_new(ax)
    for start, end in ((grid[0], X[:, along].min()), (X[:, along].max(), grid[-1])):
        if start < end:
            ax.axvspan(start, end, color="0.94", linewidth=0, zorder=0)
    ax.plot(axis, median, color="C0", label="median", zorder=3)
    ax.fill_between(axis, lower, upper, alpha=0.3, label=f"{100 * level:g}% band", color="C0", linewidth=0)
    ax.fill_between(
        axis, column(noisy.lower), column(noisy.upper), alpha=0.12, label="with noise", color="C0", linewidth=0
    )
    label = "measured" if len(base) == 1 else "measured, moved onto the slice"
    ax.plot(places[shown], y, ".", color="black", ms=6 if len(y) < 100 else 2, alpha=0.6, label=label, zorder=2)
    if errors := gross_errors(gp):
        rows = np.array(list(errors))
        ax.plot(places[rows], moved(rows, np.array(list(errors.values()))), "x", color="C3", label="left out")
    ax.set(xlabel=literal(names.inputs[along]), ylabel=literal(names.outputs[output]))
    ax.set(xscale="log" if log else "linear", yscale="log" if log_output else "linear")
    ax.set_xlim((-0.5, len(category.levels) - 0.5) if category else (grid[0], grid[-1]))
    if category:
        ax.set_xticks(range(len(category.levels)), list(map(literal, category.names)))
    ax.legend(frameon=False, fontsize="small")
    return ax


def _held_inputs(model: Regressor, X: np.ndarray, at: HeldAt) -> np.ndarray:
    """The point that a slice passes through: the medians of the data X, but for what `at` gives."""
    point, labels, categories = np.median(X, axis=0).astype(object), model.names.inputs, model.scales.categories
    for column, _ in categories:
        numbers, counts = np.unique(X[:, column], return_counts=True)
        point[column] = numbers[np.argmax(counts)]
    if isinstance(at, Mapping):
        for name, value in at.items():
            point[column_of(name, labels, "at")] = value
    elif at is not None:
        point = np.ravel(np.array(by_name(at, model.labels.inputs) if model.labels else at, object))
        if point.size != len(labels):
            raise InputError(f"at must hold one value for each of the {len(labels)} inputs, or be a dict by name.")
    return as_numpy(as_numbers(point, categories, labels), "at")


def plot_calibration(model: Regressor | Calibration, ax: Axes | None = None, *, output: int | str = 0) -> Axes:
    """The share of measurements inside each band against the band's level: by leave-one-out, or from `validate`.

    Honest bands follow the diagonal, within the grey range that chance allows. Below it they are too narrow.
    """
    calibration = model if isinstance(model, Calibration) else model.leave_one_out()
    output = column_of(output, calibration.outputs, "output")
    levels = np.linspace(0.01, 0.99, 99)
    inside = [np.atleast_1d(calibration.coverage(level))[output] for level in levels]
    count = np.atleast_1d(np.sum(~np.isnan(calibration.measured), axis=0))[output]
    chance = 1.96 * np.sqrt(levels * (1 - levels) / count)

    ax = axes_or_new(ax)
    ax.fill_between(100 * levels, 100 * (levels - chance), 100 * (levels + chance), color="0.88", label="honest bands")
    ax.plot(100 * levels, 100 * np.array(inside), color="C1", label=literal(calibration.outputs[output].name))
    ax.set(xlabel="level of the band (%)", ylabel="held-out measurements inside (%)", xlim=(0, 100), ylim=(0, 100))
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    return ax


def draw_fit(figure: Figure, model: Regressor) -> None:
    """Fill `figure` with slices along the first inputs, and the calibration, for each of the first outputs."""
    slices, outputs = min(len(model.names.inputs), _MOST_SLICES), min(len(model.gps), _MOST_OUTPUTS)
    across = min(slices + 1, 4 if slices > 8 or slices == 3 else 3)
    down = -(-(slices + 1) // across)
    figure.set_size_inches(4.2 * across, 3.4 * down * outputs)
    calibration = model.leave_one_out()
    for output in range(outputs):
        axes = [figure.add_subplot(down * outputs, across, output * down * across + i + 1) for i in range(slices + 1)]
        for along, ax in enumerate(axes[:-1]):
            plot_slice(model, along, ax, output=output)
            if along:
                ax.sharey(axes[0])
                ax.autoscale(axis="y")
                ax.legend().remove()
        plot_calibration(calibration, axes[-1], output=output)
