"""A first plane of log(q / c) over salt and pH, from where the peaks elute. Nothing is simulated.

A dilute protein moves through a column at a speed that its partition coefficient K = q / c sets. Seen from the liquid,
which carries the gradient, it has left once

    integral(flow / K(conditions) dt) = the solid's volume.

For a linear salt gradient and K a power of the salt, this is Yamamoto's relation between a gradient's slope and the
salt at the peak. As a sum, it also holds for steps and for pH. Each peak then gives one equation for the plane. An
overloaded peak comes early, but its rear is dilute, so that is used instead, with less weight.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp, softmax

from gprjax.column import Process
from gprjax.estimation.experiment import Experiment
from gprjax.estimation.isotherm.first_guess import liquid_and_solid, seen_signals
from gprjax.estimation.processes import PerComponent, fed_by_section
from gprjax.inference.least_squares import LinearFit

Conditions = Float[np.ndarray, "conditions times"]

_PATH_TIMES = 400  # for the integral
_PEAK_FOOT = 0.05  # of a signal's height; less is taken for its baseline
_LEAST_HEIGHT = 10.0  # times the typical step between neighbours, which noise alone stays below
_SPARSE = 30  # values; between fewer, those steps show the peak rather than the noise
_DILUTE, _OVERLOADED = 0.5, 0.85  # the share of a peak that has left at its time, for no load and for the highest
_DILUTE_ERROR, _OVERLOADED_ERROR = 0.1, 1.0  # of log K, in the same two cases

# The plane's prior, in conditions that run from -1 to 1.
_TYPICAL_LOG_K, _LOG_K_SPREAD = 3.0, 10.0
_TYPICAL_SLOPE, _SLOPE_SPREAD = 6.0, 4.0  # for a condition that changes during the runs, and so elutes the protein
_STEPS = 30  # of least squares; the integral's logarithm is convex in the plane, so few are needed


class Passage(NamedTuple):
    """One protein's way through one column: the conditions that it met, and how much liquid passed under each."""

    conditions: Conditions
    volumes: Float[np.ndarray, " times"]  # over the solid's
    error: float  # of the logarithm of the integral


def loads(process: Process) -> PerComponent:
    """The amount that is fed of each component, over the volume of the solid."""
    volumes = np.asarray(process.feed.flow) * np.asarray(process.feed.durations)
    return volumes @ fed_by_section(process)[0] / liquid_and_solid(process)[1]


def passages(experiments: list[Experiment], nbound: tuple[int, ...]) -> list[list[Passage]]:
    """For each component that binds, its passage in every run in which it was seen to elute."""
    binders, others = np.flatnonzero(nbound), np.flatnonzero(np.equal(nbound, 0))
    all_loads = np.array([loads(each.process)[binders] for each in experiments])
    fullness = all_loads.sum(axis=1) / (all_loads.sum(axis=1).max() or 1)
    found: list[list[Passage]] = [[] for _ in binders]
    for experiment, own_loads, full in zip(experiments, all_loads, fullness, strict=True):
        feed = experiment.process.feed
        liquid, solid = liquid_and_solid(experiment.process)
        switches, durations = np.asarray(feed.switch_times), np.asarray(feed.durations)
        pumped = np.append(0, np.cumsum(np.asarray(feed.flow) * durations))
        for state in np.flatnonzero(own_loads > 0).tolist():
            left = _elution_time(experiment, binders, own_loads, state, _DILUTE + (_OVERLOADED - _DILUTE) * full)
            if left is None:
                continue
            fed = fed_by_section(experiment.process)[0][:, binders[state]]
            first = np.average((pumped[1:] + pumped[:-1]) / 2, weights=np.maximum(fed, 0) * np.diff(pumped))
            last = np.interp(left, switches, pumped) - liquid
            if last > first:
                edges = np.linspace(first, last, _PATH_TIMES + 1)
                times = np.interp((edges[1:] + edges[:-1]) / 2, pumped, switches)
                error = _DILUTE_ERROR + _OVERLOADED_ERROR * full
                found[state].append(Passage(np.asarray(feed(times))[:, others].T, np.diff(edges) / solid, error))
    return found


def retention_plane(
    seen: list[Passage], count: int, code: Callable[[Conditions], Conditions]
) -> Float[np.ndarray, " 1+conditions"]:
    """The constant of log K, and its slope by each of `count` conditions once `code` has scaled them to -1 to 1."""
    levels = [code(passage.conditions) for passage in seen]
    moved = sum((own[:, -1] - own[:, 0] for own in levels), np.zeros(count))
    mean = np.append(_TYPICAL_LOG_K, -_TYPICAL_SLOPE * moved / (np.abs(moved).max(initial=0) or 1))
    precision = np.append(_LOG_K_SPREAD, np.full(count, _SLOPE_SPREAD)) ** -2
    plane = mean
    for _ in range(_STEPS if seen else 0):
        slopes, residuals = [], []
        for passage, own in zip(seen, levels, strict=True):
            features = np.vstack([np.ones(own.shape[1]), own])
            log_advances = np.log(passage.volumes) - plane @ features
            residuals.append(np.asarray(logsumexp(log_advances)) / passage.error)
            slopes.append(features @ softmax(log_advances) / passage.error)
        plane = plane + np.asarray(LinearFit(np.array(slopes), np.array(residuals), plane - mean, precision).step(1.0))
    return plane


def _elution_time(
    experiment: Experiment, binders: np.ndarray, own_loads: np.ndarray, state: int, share: float
) -> float | None:
    """When this `share` of a protein had left, by the signal that sees it most purely. None if none shows a peak.

    In a sum, the proteins are taken to elute in the order of the components.
    """
    best, purest = None, 0.0
    for response, times, signal in seen_signals(experiment):
        areas = np.abs(response[binders]) * own_loads
        is_noise = len(signal) > _SPARSE and np.ptp(signal) < _LEAST_HEIGHT * np.median(np.abs(np.diff(signal)))
        if is_noise or not areas[state] > purest * areas.sum():
            continue
        above = signal - (np.quantile(signal, _PEAK_FOOT) if len(signal) > _SPARSE else 0)
        peak = np.maximum(above - _PEAK_FOOT * above.max(), 0)
        eluted = np.append(0, np.cumsum((peak[1:] + peak[:-1]) * np.diff(times)))
        if eluted[-1] > 0:
            wanted = (areas[:state].sum() + share * areas[state]) / areas.sum()
            best, purest = float(np.interp(wanted * eluted[-1], eluted, times)), areas[state] / areas.sum()
    return best
