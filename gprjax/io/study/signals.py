"""A study's measurements, on the clock and in the units of its processes."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gprjax.column import Process
from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.study.feeds import column_volume
from gprjax.io.study.fractions import read_fractions
from gprjax.io.study.keys import READING, TomlTable, listed, picked
from gprjax.io.tables import units
from gprjax.io.tables.chromatogram import RecordedCurve, read_chromatogram
from gprjax.io.tables.chromatogram_columns import is_volume
from gprjax.io.tables.table import fold

_log = logging.getLogger("gprjax")

_DETECTOR_UNITS = {"au", "mau", "ms/cm", "µs/cm", "μs/cm", "us/cm", "s/m", "v", "mv", "µv", "μv", "uv", "riu", "counts"}
_ROUNDING = 1e-9  # a row that lies past the feed's end by this share of its length still belongs to it


class _Timed(NamedTuple):
    """A signal against the process's clock."""

    seconds: np.ndarray
    values: np.ndarray


def read_signals(
    path: Path, experiment: TomlTable, process: Process, has_gain: bool, fractions: Path | None = None
) -> dict[str, Any]:
    """The `times`, `measured`, `signals`, `detector` and `fractions` of an `Experiment`.

    Unless the experiment `has_gain`, given or free, its signals must be concentrations, and are converted to the units
    of the components that they show.
    """
    found = read_chromatogram(path, **picked(experiment, "axis", *READING))
    curves = [found.curve(name) for name in listed(experiment["curves"])] if "curves" in experiment else found.curves
    components = [Label.parse(name) for name in process.names]
    detector = experiment.get("detector", _detector_by_names(curves, components))
    if detector is None and len(curves) != len(components):
        raise InputError(
            f"{path} gives {len(curves)} curve(s) ({', '.join(curve.label.name for curve in curves)}) for "
            f'{len(components)} component(s). Name those to fit with "curves", and what each sees with "detector".'
        )
    # Each curve shows one component, unless the detector is a matrix of weights.
    shown = [label.name for label in components] if detector is None else listed(detector)
    if not has_gain and len(shown) == len(curves) and all(isinstance(name, str) for name in shown):
        unit_of = dict(components)
        curves = [_as_concentration(curve, unit_of.get(name)) for curve, name in zip(curves, shown, strict=True)]
    times, measured = _on_common_times([_on_clock(curve, experiment, process) for curve in curves])
    signals = [str(curve.label) for curve in curves]
    axis = Label(curves[0].axis.name, experiment.get("axis_unit", curves[0].axis.unit))

    def seconds(positions: np.ndarray, unit: str) -> np.ndarray:
        """A table of fractions has the chromatogram's axis, unless it states another unit."""
        has_own_axis = unit and (units.axis_unit(unit) or unit) != (units.axis_unit(axis.unit) or axis.unit or "s")
        if has_own_axis and experiment.get("injection", 0):
            raise InputError(f'The fractions are in {unit}, but "injection" is not. Give both in the same unit.')
        own = RecordedCurve(Label("position", unit) if has_own_axis else axis, positions, Label("fractions"), positions)
        return _times(own, experiment, process)

    collected = None if fractions is None else read_fractions(fractions, experiment, process, seconds)
    return {"times": times, "measured": measured, "signals": signals, "detector": detector, "fractions": collected}


def _detector_by_names(curves: Sequence[RecordedCurve], components: list[Label]) -> list[str] | None:
    """The component that each curve shows, if every curve has the name of one."""
    known = {fold(label.name): label.name for label in components}
    names = [fold(curve.label.name) for curve in curves]
    return [known[name] for name in names] if set(names) <= known.keys() else None


def _as_concentration(curve: RecordedCurve, unit: str | None) -> RecordedCurve:
    if curve.label.unit.lower() in _DETECTOR_UNITS:
        raise InputError(
            f'"{curve.label.name}" is in {curve.label.unit}, which is no concentration. Give "gain", the signal '
            "per unit of concentration, or list gain under [free]."
        )
    if not (unit and curve.label.unit):
        return curve
    return curve._replace(y=units.convert(curve.y, curve.label.unit, unit), label=Label(curve.label.name, unit))


def _on_common_times(signals: list[_Timed]) -> tuple[np.ndarray, np.ndarray]:
    """All the signals' times, and a column for each that is NaN where that signal was not measured."""
    if all(np.array_equal(signals[0].seconds, signal.seconds) for signal in signals):
        return signals[0].seconds, np.stack([signal.values for signal in signals], axis=1)
    times = np.unique(np.concatenate([signal.seconds for signal in signals]))
    measured = np.full((len(times), len(signals)), np.nan)
    for column, signal in enumerate(signals):
        rows = np.searchsorted(times, signal.seconds)
        # A time that a signal repeats holds the mean of its values.
        measured[rows, column] = np.bincount(rows, signal.values)[rows] / np.bincount(rows)[rows]
    return times, measured


def _on_clock(curve: RecordedCurve, experiment: TomlTable, process: Process) -> _Timed:
    """The rows in the experiment's `window` and within the feed, with its `injection` at the feed's start."""
    window = listed(experiment.get("window", [-np.inf, np.inf]))
    if np.shape(window) != (2,) or not window[0] < window[1]:
        raise InputError('"window" must be a first and a later position on the file\'s axis, such as [2, 30].')
    rows = np.argsort(curve.x, kind="stable")
    rows = rows[(curve.x[rows] >= window[0]) & (curve.x[rows] <= window[1])]
    axis = Label(curve.axis.name, experiment.get("axis_unit", curve.axis.unit))
    curve = curve._replace(x=curve.x[rows], y=curve.y[rows], axis=axis)

    start, end = np.asarray(process.feed.switch_times)[[0, -1]]
    times = _times(curve, experiment, process)
    is_late = times > end + _ROUNDING * (end - start)
    is_inside = (times >= start) & ~is_late
    # Most rows coming after the feed's end means a wrong unit, unless the user has chosen the rows.
    if is_inside.sum() < 2 or (is_late.sum() > is_inside.sum() and "window" not in experiment):
        raise InputError(
            f'Only {is_inside.sum()} of the {len(times)} rows of "{curve.label.name}" lie within the feed, from '
            f'{start:g} to {end:g} s. Check "axis_unit", "injection" and "window", or lengthen the feed.'
        )
    if outside := np.sum(~is_inside):
        _log.warning('"%s": %d rows lie before or after the feed, and are left out.', curve.label.name, outside)
    if not axis.unit:
        _log.info(
            '"%s": the axis has no unit, so it is taken as seconds. "axis_unit" says otherwise.', curve.label.name
        )
    return _Timed(times[is_inside], curve.y[is_inside])


def _times(curve: RecordedCurve, experiment: TomlTable, process: Process) -> np.ndarray:
    """The curve's axis on the process's clock."""
    curve = curve._replace(x=curve.x - experiment.get("injection", 0))
    if is_volume(curve.axis):
        return _when_pumped(curve, process)
    return curve.seconds() + (float(process.feed.start) if "injection" in experiment else 0)


def _when_pumped(curve: RecordedCurve, process: Process) -> np.ndarray:
    """The times at which the feed has pumped the volumes on the curve's axis; infinite before and after the feed."""
    feed = process.feed
    volumes = curve.seconds(1.0, column_volume=column_volume(process))  # at a flow of one, the seconds are cubic metres
    pumped = np.append(0, np.cumsum(np.asarray(feed.flow) * np.asarray(feed.durations)))
    times = np.interp(volumes, pumped, np.asarray(feed.switch_times), left=-np.inf)
    return np.where(volumes > pumped[-1] * (1 + _ROUNDING), np.inf, times)
