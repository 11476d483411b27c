"""A design's pools on its chromatogram, its trade-off between recovery and productivity, and its design space."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from gprjax.design.front import Front
from gprjax.design.probability_map import DesignSpace
from gprjax.design.result import Design
from gprjax.plot.canvas import axes_or_new, literal
from gprjax.plot.chromatogram import plot_chromatogram


def plot_design(best: Design, ax: Axes | None = None) -> Axes:
    """The mean model's outlet, with each pool shaded in the colour of its target."""
    ax = plot_chromatogram(best.solution, ax)
    first, last = np.asarray(best.solution.times)[[0, -1]]
    laps = (first - last, 0, last - first) if best.cycle else (0,)  # a pool may reach into the next cycle
    titles = []
    for number, (start, end) in enumerate(np.reshape(best.cuts, (-1, 2))):
        for lap in laps:
            ax.axvspan(start + lap, end + lap, color=f"C{best.problem.goal.targets[number]}", alpha=0.15, linewidth=0)
        purity, recovery = (np.ravel(each.value)[number] for each in (best.purity, best.recovery))
        titles.append(f"{literal(best.problem.target_names[number])}: purity {purity:.2%}, recovery {recovery:.1%}")
    ax.set_xlim(first, last)
    ax.set_title("\n".join(titles), fontsize="medium")
    return ax


def plot_trade_off(front: Front, ax: Axes | None = None) -> Axes:
    """Productivity over the limit on recovery, with its interval. That of several targets is their sum."""
    ax = axes_or_new(ax)
    sums = [[np.sum(end) for end in each.productivity] for each in front.designs]
    value, lower, upper = np.reshape(sums, (-1, 3)).T
    ax.plot(front.recoveries, value, "o-", color="C0")
    ax.vlines(front.recoveries, lower, upper, color="C0", alpha=0.4, linewidth=4)
    if front.unreachable:
        ax.plot(
            front.unreachable, np.zeros(len(front.unreachable)), "x", color="C3", label="out of reach", clip_on=False
        )
        ax.legend()
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="least recovery", ylabel="productivity (per m³ of column and second)")
    ax.set_ylim(bottom=0)
    return ax


def plot_design_space(space: DesignSpace, ax: Axes | None = None) -> Axes:
    """The probability at each point of the map, with dots where it is high enough, and the design as a star."""
    ax, wanted = axes_or_new(ax), space.design.problem.probability
    # The outer cells end at the outer levels, beyond which nothing was run.
    edges = [np.concatenate([levels[:1], (levels[1:] + levels[:-1]) / 2, levels[-1:]]) for levels in (space.x, space.y)]
    cells = ax.pcolormesh(*edges, space.probability.T, vmin=0, vmax=1)
    ax.use_sticky_edges = False
    ax.margins(0.03)
    ax.figure.colorbar(cells, ax=ax, label="probability of meeting the limits", format=PercentFormatter(1))
    across, up = np.nonzero(space.inside)
    ax.plot(space.x[across], space.y[up], ".", color="black", label=f"{wanted:.1%} or more".replace(".0%", "%"))
    chosen = [space.design.values[name] for name in space.names]
    ax.plot(*chosen, "*", color="C3", markeredgecolor="white", markersize=15, label="the design")
    ax.set(xlabel=literal(space.names[0]), ylabel=literal(space.names[1]))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax
