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
    apart = _far_above_the_others(peaks)
    limits = (result.lower, result.upper) if isinstance(result, OutletBand) else None

    lines = []
    for i, name in enumerate(solution.names):
        axes, style, colour = ax, "-", f"C{i}"
        if i == apart:
            axes, style = ax.twinx(), "--"
            axes.set_ylabel(literal(name))
        label = literal(name)
        if solution.extrapolated[i]:
            label += " (beyond the isotherm's data)"
        lines += axes.plot(times, outlet[:, i], style, color=colour, label=label)
        if limits is not None:
            lower, upper = limits
            axes.fill_between(times, lower[:, i], upper[:, i], color=colour, alpha=0.25, linewidth=0)
    ax.set(xlabel="time (s)", ylabel="outlet concentration")
    ax.margins(x=0)
    title = f"{result.level:.0%} band" if isinstance(result, OutletBand) else None
    # Matplotlib's search for the best place does not see the lines on a second axis.
    ax.legend(handles=lines, title=title, loc="best" if apart is None else "upper left")
    return ax


def _far_above_the_others(peaks: np.ndarray) -> int | None:
    """The component that would flatten all others on a shared axis, if there is one."""
    if len(peaks) < 2:
        return None
    second, highest = np.sort(peaks)[-2:]
    return int(peaks.argmax()) if 0 < _OTHER_AXIS * second < highest else None
