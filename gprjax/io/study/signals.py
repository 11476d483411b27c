"""A study's measurements, on the clock and in the units of its processes."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np

from gprjax.binding.measurements import owners
from gprjax.column import Process
from gprjax.core.errors import InputError
from gprjax.core.labels import Label, Labels
from gprjax.io.conversion import choose_basis, solid_share
from gprjax.io.study.keys import listed
from gprjax.io.tables import units
from gprjax.io.tables.batch import Batch
from gprjax.io.tables.chromatogram import RecordedCurve, read_chromatogram
from gprjax.io.tables.table import fold

_log = logging.getLogger("gprjax")

_NOT_CONCENTRATIONS = {"au", "mau", "ms/cm", "µs/cm", "μs/cm", "us/cm", "s/m", "mv", "v", "riu", "counts"}


def read_signals(path: Path, keys: dict[str, Any], process: Process, calibrated: bool) -> dict[str, Any]:
    """The `times`, `measured`, `signals` and `detector` of an `Experiment`. `calibrated`: a gain is given or free."""
    found = read_chromatogram(
        path, **{key: keys[key] for key in ("axis", "decimal", "sheet", "encoding") if key in keys}
    )
    components, detector = [Label.parse(name) for name in process.names], keys.get("detector")
    curves = [found.curve(name) for name in listed(keys["curves"])] if "curves" in keys else list(found.curves)
    names, known = [fold(curve.label.name) for curve in curves], [fold(label.name) for label in components]
    if detector is None and set(names) <= set(known):
        detector = [components[known.index(name)].name for name in names]
    if detector is None and len(curves) != len(components):
        raise InputError(
            f"{path} gives {len(curves)} curve(s) ({', '.join(curve.label.name for curve in curves)}) for "
            f'{len(components)} component(s). Name those to fit with "curves", and what each sees with "detector".'
        )
    if not calibrated and (detector is None or all(isinstance(each, str) for each in listed(detector))):
        seen = components if detector is None else [dict(components).get(name) for name in listed(detector)]
        wanted = [each.unit if isinstance(each, Label) else each for each in seen]
        curves = [
            _as_concentration(curve, unit) for curve, unit in zip(curves, wanted + [""] * len(curves), strict=False)
        ]
    pairs = [_on_clock(curve, keys, process) for curve in curves]
    times = pairs[0][0]
    if all(np.array_equal(times, own) for own, _ in pairs):
        measured = np.stack([y for _, y in pairs], axis=1)
    else:
        times = np.unique(np.concatenate([own for own, _ in pairs]))
        measured = np.full((len(times), len(curves)), np.nan)
        for column, (own, y) in enumerate(pairs):  # a repeated time holds the mean of its values
            rows = np.searchsorted(times, own)
            measured[rows, column] = np.bincount(rows, y)[rows] / np.bincount(rows)[rows]
    return {
        "times": times,
        "measured": measured,
        "signals": [str(curve.label) for curve in curves],
        "detector": detector,
    }


def _as_concentration(curve: RecordedCurve, unit: str | None) -> RecordedCurve:
    if curve.label.unit.lower() in _NOT_CONCENTRATIONS:
        raise InputError(
            f'"{curve.label.name}" is in {curve.label.unit}, which is no concentration. Give "gain", the signal '
            "per unit of concentration, or list gain under [free]."
        )
    if not (unit and curve.label.unit):
        return curve
    return curve._replace(y=units.convert(curve.y, curve.label.unit, unit), label=Label(curve.label.name, unit))


def _on_clock(curve: RecordedCurve, keys: dict[str, Any], process: Process) -> tuple[np.ndarray, np.ndarray]:
    """Seconds and values of the rows in the window, with `injection` at the feed's start."""
    window = listed(keys.get("window", [-np.inf, np.inf]))
    if np.shape(window) != (2,) or not window[0] < window[1]:
        raise InputError('"window" must be a first and a later position on the file\'s axis, such as [2, 30].')
    rows = np.argsort(curve.x, kind="stable")
    rows = rows[(curve.x[rows] >= window[0]) & (curve.x[rows] <= window[1])]
    axis = Label(curve.axis.name, keys.get("axis_unit", curve.axis.unit))
    curve = curve._replace(x=curve.x[rows] - keys.get("injection", 0), y=curve.y[rows], axis=axis)
    switches = np.asarray(process.feed.switch_times)
    try:
        times = curve.seconds() + switches[0] * ("injection" in keys)
    except InputError:  # a volume: at a flow of one, its seconds are m³
        column = process.column
        size = float(getattr(column, "area", 0)) * float(getattr(column, "length", 0))
        pumped = np.append(0, np.cumsum(np.asarray(process.feed.flow) * np.asarray(process.feed.durations)))
        volumes = curve.seconds(1.0, column_volume=size)
        times = np.interp(volumes, pumped, switches, left=-np.inf)
        times[volumes > pumped[-1] * (1 + 1e-9)] = np.inf
    end = switches[-1] + 1e-9 * (switches[-1] - switches[0])
    inside, late = (times >= switches[0]) & (times <= end), np.sum(times > end)
    if inside.sum() < 2 or (late > inside.sum() and "window" not in keys):
        raise InputError(
            f'Only {inside.sum()} of the {len(times)} rows of "{curve.label.name}" lie within the feed, from '
            f'{switches[0]:g} to {switches[-1]:g} s. Check "axis_unit", "injection" and "window", or lengthen the feed.'
        )
    if not inside.all():
        _log.warning('"%s": %d rows lie before or after the feed, and are left out.', curve.label.name, np.sum(~inside))
    if not axis.unit:
        _log.info(
            '"%s": the axis has no unit, so it is taken as seconds. "axis_unit" says otherwise.', curve.label.name
        )
    return times[inside], curve.y[inside]


def in_process_units(batch: Batch, process: Process, basis: str | None) -> Batch:
    """Batch data in the order and the units of the process's components, with loadings per volume of solid."""
    components, inputs = [Label.parse(name) for name in process.names], batch.labels.inputs
    if batch.conditions.size or len(inputs) != len(components):
        raise InputError(f"the batch data need one concentration per component ({len(components)}), and no conditions.")
    tails, known = [fold(label.name.split("_", 1)[-1]) for label in inputs], [fold(label.name) for label in components]
    order = [tails.index(name) for name in known] if sorted(tails) == sorted(set(known)) else range(len(inputs))
    whose = owners(batch.nbound)
    states = np.concatenate([np.flatnonzero(whose == i) for i in order])
    unit = {i: component.unit or inputs[i].unit for i, component in zip(order, components, strict=True)}
    solid = solid_share(process.column, choose_basis(basis, batch.labels.outputs)[0])

    def factor(label: Label, i: int) -> float:
        try:
            return units.factor(label.unit, unit[i]) if label.unit and unit[i] else 1.0
        except InputError:
            raise InputError(f'"{label}" cannot be converted to {unit[i]}. Give the batch data in that unit.') from None

    on_c = np.array([factor(inputs[i], i) for i in order])
    on_q = np.array([factor(batch.labels.outputs[j], whose[j]) for j in states]) / solid
    labels = Labels(
        tuple(Label(inputs[i].name, unit[i]) for i in order),
        tuple(Label(batch.labels.outputs[j].name, unit[whose[j]]) for j in states),
    )
    std = None if batch.std is None else batch.std[:, states] * on_q
    nbound = tuple(batch.nbound[i] for i in order)
    return dataclasses.replace(
        batch, c=batch.c[:, order] * on_c, q=batch.q[:, states] * on_q, std=std, nbound=nbound, labels=labels
    )
