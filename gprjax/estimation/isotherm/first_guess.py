"""Scales for an isotherm from the chromatograms alone, and the rates that go with it."""

from collections.abc import Sequence

import numpy as np

from gprjax.column import Process, Tank
from gprjax.core.errors import InputError
from gprjax.estimation.experiment import Experiment
from gprjax.estimation.processes import feed_points

_LEAST_SLOPE = 0.05


def concentration_range(experiments: Sequence[Experiment]) -> np.ndarray:
    """The lowest and the highest of each component in the feeds, and in signals that see it alone."""
    points = np.vstack([feed_points(each.process) for each in experiments])
    lowest, highest = np.maximum(points.min(axis=0), 0), points.max(axis=0)
    for each in experiments:
        weights = np.asarray(each.gain)[:, None] * np.asarray(each.detector)
        for row, signal in zip(weights, (np.asarray(each.measured) - np.asarray(each.baseline)).T, strict=True):
            if np.count_nonzero(row) == 1 and not np.isnan(signal).all():
                i = np.flatnonzero(row)[0]
                highest[i] = np.clip(np.nanquantile(signal / row[i], 0.98), highest[i], 3 * highest[i])
    return np.stack([lowest, highest])


def _volumes(process: Process) -> tuple[float, float]:
    """Of all the liquid, and of the column's solid (m³)."""
    liquid = solid = 0.0
    for unit in process.units:
        if isinstance(unit, Tank):
            own = float(unit.volume), float(0 if unit.solid_volume is None else unit.solid_volume)
        else:
            pores, whole = getattr(unit, "particle_porosity", None), float(unit.area) * float(unit.length)
            filled = (1 - float(getattr(unit, "porosity", 1))) * (1 - float(0 if pores is None else pores))
            own = whole * (1 - filled), whole * filled
        liquid, solid = liquid + own[0], own[1] if unit is process.column else solid
    if solid <= 0:
        raise InputError("The column holds no solid that could bind. Check its porosities, or the tank's solid_volume.")
    return liquid, solid


def mean_slopes(experiments: Sequence[Experiment], highest: np.ndarray) -> np.ndarray:
    """Each component's typical loading over concentration, from what the column held back."""
    sums, ratios = np.zeros((2, len(highest))), []
    for each in experiments:
        process, (liquid, solid) = each.process, _volumes(each.process)
        switches, times = np.asarray(process.feed.switch_times), np.asarray(each.times)
        edges = np.union1d(np.linspace(switches[0], times[-1], 2000), switches[switches < times[-1]])
        at, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        section, points = np.searchsorted(switches[1:-1], at), feed_points(process)
        fed, flow = points[len(switches) - 1 + section], np.broadcast_to(process.feed.flow, len(switches) - 1)[section]
        ratios.append(liquid / solid)
        weights = np.asarray(each.gain)[:, None] * np.asarray(each.detector)
        for row, signal in zip(weights, (np.asarray(each.measured) - np.asarray(each.baseline)).T, strict=True):
            known, first = ~np.isnan(signal), points[-1] @ row
            if not known.any() or not flow.any():
                continue
            left = np.interp(at, times[known], signal[known], left=first)
            held = np.abs(np.cumsum(widths * flow * (fed @ row - left))) @ widths
            present = np.abs((fed @ row + left) / 2 - first) @ widths
            # Runs at the highest concentration say most about the largest loading.
            share = (np.ptp(points, axis=0) * row / np.where(highest > 0, highest * np.abs(row).sum(), 1)) ** 2
            if present > 0:
                sums += share * np.array([[np.log(max((held / present - liquid) / solid, _LEAST_SLOPE))], [1]])
    return np.where(sums[1] > 0, np.exp(sums[0] / np.maximum(sums[1], 1e-300)), np.mean(ratios))
