"""Scales for an isotherm from the chromatograms alone, and the rates that go with it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gprjax.binding import AbstractIsotherm, Binding
from gprjax.binding.measurements import checked_nbound, owners
from gprjax.column import LangmuirBinding, LinearBinding, Process, StericMassAction, Tank
from gprjax.core.errors import InputError
from gprjax.estimation.experiment import Experiment

_LEAST_SLOPE = 0.05


def bound_states(processes: Sequence[Process], nbound: Sequence[int] | None) -> tuple[int, ...]:
    """As given, or else one state for each component that binds: an outlet shows only the sum of several."""
    components = processes[0].feed.components
    if any(process.feed.components != components for process in processes):
        raise InputError("All experiments need the same components. Feed zero of those that one of them lacks.")
    if nbound is not None:
        nbound = checked_nbound(nbound, components, None)
    elif (binding := next((each.binding for each in processes if each.binding is not None), None)) is None:
        nbound = (1,) * components
    else:
        salts = isinstance(binding, StericMassAction)
        nbound = tuple(int(count > 0 and i >= salts) for i, count in enumerate(binding.nbound))
    if not any(nbound):
        raise InputError("No component binds, so there is no isotherm. Give nbound, with 1 for each that does.")
    return nbound


def feed_points(process: Process) -> np.ndarray:
    """The start, middle and end of every section of the feed, and last the column's first liquid."""
    powers = np.asarray(process.feed.coefficients)
    lags = (np.array([0, 0.5, 1])[:, None] * np.asarray(process.feed.durations))[..., None] ** np.arange(
        powers.shape[1]
    )
    first = np.broadcast_to(0 if process.column.initial_c is None else process.column.initial_c, powers.shape[2])
    return np.vstack([*np.einsum("tsp,spc->tsc", lags, powers), first])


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


def rates(process: Process, highest: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each component's kkin, whether it is kinetic, and whether that rate is only a guess."""
    law, count = process.binding, process.feed.components
    if law is None:
        return np.ones(count), np.zeros(count, bool), False
    whose = owners(law.nbound)
    flags = np.broadcast_to(law.kinetic, len(whose))
    kinetic = np.bincount(whose, flags, count) > 0
    if isinstance(law, Binding):
        return np.asarray(law.kkin), kinetic, False
    each = np.full(len(whose), 100 / np.sum(np.asarray(process.feed.durations)))
    if isinstance(law, LinearBinding | LangmuirBinding):
        each = np.asarray(law.kd) + isinstance(law, LangmuirBinding) * np.asarray(law.ka) * highest[whose] / 2
    kkin = np.bincount(whose, each, count) / np.maximum(law.nbound, 1)
    guessed = kinetic.any() and not (isinstance(law, LinearBinding) and np.all(each > 0))
    return np.where(kinetic & (kkin > 0), kkin, 1), kinetic, bool(guessed)


def with_isotherm(process: Process, isotherm: AbstractIsotherm, highest: np.ndarray) -> Process:
    """The process with this isotherm under its own rates. Initial loadings keep each component's total."""
    nbound = isotherm.nbound
    kkin, kinetic, _ = rates(process, highest)
    old, modes, start = process.binding, kinetic[owners(nbound)], getattr(process.column, "initial_q", None)
    changes: dict[str, Any] = {}
    if old is not None and tuple(old.nbound) == nbound:
        modes = old.kinetic
    elif old is not None and start is not None:
        totals = np.bincount(owners(old.nbound), np.broadcast_to(start, sum(old.nbound)), len(nbound))
        changes["initial_q"] = (totals / np.maximum(nbound, 1))[owners(nbound)]
    binding = Binding(isotherm, kkin, kinetic=np.asarray(modes).tolist())
    return process.with_column(binding=binding, **changes)
