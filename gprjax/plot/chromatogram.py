"""The outlet of a process over time."""

import numpy as np
from matplotlib.axes import Axes

from gprjax.column import OutletBand, Solution
from gprjax.plot.canvas import axes_or_new, literal

_OTHER_AXIS = 20  # a component this many times higher than all the others, such as salt, gets its own axis


def plot_chromatogram(result: Solution | OutletBand, ax: Axes | None = None) -> Axes:
    """One line per component, within its band if `result` comes from `band`."""
    ax = axes_or_new(ax)
    solution = result.solution if isinstance(result, OutletBand) else result
    solution.check()
    times, outlet = np.asarray(solution.times), np.asarray(solution.outlet)
    peaks = np.abs(outlet).max(axis=0)
    apart = peaks.argmax() if len(peaks) > 1 and 0 < _OTHER_AXIS * np.sort(peaks)[-2] < peaks.max() else None
    limits = (result.lower, result.upper) if isinstance(result, OutletBand) else None

    lines = []
    for i, name in enumerate(solution.names):
        axes = ax.twinx() if i == apart else ax
        label = literal(name) + " (beyond the isotherm's data)" * bool(solution.extrapolated[i])
        lines += axes.plot(times, outlet[:, i], "--" if i == apart else "-", color=f"C{i}", label=label)
        if limits is not None:
            axes.fill_between(times, limits[0][:, i], limits[1][:, i], color=f"C{i}", alpha=0.25, linewidth=0)
        if i == apart:
            axes.set_ylabel(literal(name))
    ax.set(xlabel="time (s)", ylabel="outlet concentration")
    ax.margins(x=0)
    title = f"{result.level:.0%} band" if isinstance(result, OutletBand) else None
    ax.legend(handles=lines, title=title, loc="best" if apart is None else "upper left")
    return ax
