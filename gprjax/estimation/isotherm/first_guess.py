"""The scales of an isotherm, from the chromatograms alone.

The default isotherm states its priors in units of the largest concentration and loading of its data. Chromatograms
have no table of either. The concentrations follow from the feeds, and the loadings from a mass balance: what has
entered a column and not yet left it is either in its liquid or bound to its solid.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from gprjax.column import Column, Process, Tank
from gprjax.core.errors import InputError
from gprjax.estimation.experiment import Experiment
from gprjax.estimation.processes import PerComponent, feed_points

Range = Float[np.ndarray, "2 components"]  # the lowest, then the highest

_LEAST_SLOPE = 0.05  # of loading over concentration, for a component that the balance shows as not held back at all
_BALANCE_TIMES = 2000  # for the balance's integrals
# A displaced component leaves above its feed's concentration. A high quantile of its signal shows that, but no spike.
_PEAK_QUANTILE = 0.98
_MOST_OVERSHOOT = 3.0  # times the feed; a signal beyond that more likely has a wrong gain


def concentration_range(experiments: Sequence[Experiment]) -> Range:
    """The lowest and the highest of each component in the feeds, and in signals that see it alone."""
    fed = np.vstack([feed_points(each.process) for each in experiments])
    lowest = np.maximum(fed.min(axis=0), 0)
    highest = fed.max(axis=0)
    for experiment in experiments:
        for response, _, signal in seen_signals(experiment):
            if np.count_nonzero(response) == 1:
                (i,) = np.flatnonzero(response)
                peak = np.quantile(signal / response[i], _PEAK_QUANTILE)
                highest[i] = np.clip(peak, highest[i], _MOST_OVERSHOOT * highest[i])
    return np.stack([lowest, highest])


def mean_slopes(experiments: Sequence[Experiment], highest: PerComponent) -> PerComponent:
    """Each component's typical loading over concentration: a geometric mean over the signals that see it.

    A component that no signal sees is taken to have as much on the solid as in the liquid.
    """
    log_slopes = np.zeros(len(highest))
    total_weights = np.zeros(len(highest))
    phase_ratios = []
    for experiment in experiments:
        liquid, solid = liquid_and_solid(experiment.process)
        phase_ratios.append(liquid / solid)
        fed_span = np.ptp(feed_points(experiment.process), axis=0)
        for response, times, signal in seen_signals(experiment):
            volume = _retention_volume(experiment, response, times, signal)
            if volume is None:
                continue
            slope = max((volume - liquid) / solid, _LEAST_SLOPE)
            # Runs at the highest concentration say most about the largest loading.
            weights = (fed_span / np.where(highest > 0, highest, 1) * response / np.abs(response).sum()) ** 2
            log_slopes += weights * np.log(slope)
            total_weights += weights
    seen = total_weights > 0
    return np.where(seen, np.exp(log_slopes / np.where(seen, total_weights, 1)), np.mean(phase_ratios))


def check_fed(experiments: Sequence[Experiment], limits: Range, nbound: tuple[int, ...]) -> None:
    """Refuse a component that binds, but that no experiment says anything about."""
    for unfed in np.flatnonzero((np.array(nbound) > 0) & (limits[1] <= 0)):
        raise InputError(
            f'"{experiments[0].process.names[unfed]}" is in no feed, so its loading cannot be estimated. Add an '
            "experiment with it, or set its nbound to 0."
        )


def seen_signals(experiment: Experiment) -> list[tuple[PerComponent, np.ndarray, np.ndarray]]:
    """For each signal that was measured: its response to the components, its times, and its values above baseline."""
    record = experiment.record
    times = record.times
    found = []
    for response, signal in zip(record.response, (record.values - record.baseline).T, strict=True):
        known = ~np.isnan(signal)
        if known.any():
            found.append((response, times[known], signal[known]))
    return found


def _retention_volume(
    experiment: Experiment, response: PerComponent, times: np.ndarray, signal: np.ndarray
) -> float | None:
    """The amount in the process over its concentration (m³), both as means over time; None if nothing changed.

    The concentration inside is taken as halfway between the feed's and the outlet's. Both are changes from the start.
    """
    feed = experiment.process.feed
    switches = np.asarray(feed.switch_times)
    sections = len(switches) - 1
    end = np.asarray(experiment.times)[-1]
    edges = np.union1d(np.linspace(switches[0], end, _BALANCE_TIMES), switches[switches < end])
    middles = (edges[1:] + edges[:-1]) / 2
    widths = np.diff(edges)
    section = np.searchsorted(switches[1:-1], middles)

    points = feed_points(experiment.process) @ response
    initial = points[-1]
    entering = points[sections + section]  # at the middle of each section
    leaving = np.interp(middles, times, signal, left=initial)
    flow = np.broadcast_to(feed.flow, sections)[section]

    amount = np.abs(np.cumsum(widths * flow * (entering - leaving))) @ widths
    concentration = np.abs((entering + leaving) / 2 - initial) @ widths
    return amount / concentration if flow.any() and concentration > 0 else None


def liquid_and_solid(process: Process) -> tuple[float, float]:
    """Of the liquid in all units, and of the column's solid (m³)."""
    liquid = solid = 0.0
    for unit in process.units:
        if isinstance(unit, Tank):
            own_solid = 0.0 if unit.solid_volume is None else float(unit.solid_volume)
            liquid += float(unit.volume)
        else:
            whole = float(unit.area) * float(unit.length)
            own_solid = whole * float(unit.solid_share) if isinstance(unit, Column) else 0.0
            liquid += whole - own_solid
        if unit is process.column:
            solid = own_solid
    if solid <= 0:
        raise InputError("The column holds no solid that could bind. Check its porosities, or the tank's solid_volume.")
    return liquid, solid
