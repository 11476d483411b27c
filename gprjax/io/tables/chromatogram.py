"""Chromatograms from ÄKTA/UNICORN exports and from plain tables."""

import os
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label
from gprjax.io.files import read_bytes
from gprjax.io.tables import units
from gprjax.io.tables.cells import Cell
from gprjax.io.tables.header import Header, parse_label
from gprjax.io.tables.reader import decimal_mark, from_grid, read_table
from gprjax.io.tables.sheet import MAX_BYTES, MAX_COLUMNS, Sheet, read_grid
from gprjax.io.tables.table import Table, fold

_AXES = {"min": "time", "s": "time", "sec": "time", "h": "time", "ml": "volume", "l": "volume", "cv": "volume"}
_EVENTS = re.compile(r"fraction|logbook|run ?log|set ?marks?|inject", re.IGNORECASE)


class RecordedCurve(NamedTuple):
    """One signal `y` against time or volume `x`."""

    axis: Label
    x: np.ndarray
    label: Label
    y: np.ndarray

    def seconds(self, flow: float | None = None, *, column_volume: float | None = None) -> np.ndarray:
        """The axis in seconds. A volume needs the constant `flow` (m³/s), and one in CV the `column_volume` (m³).

        An axis without a unit is taken to be in seconds.
        """
        unit = units.parse(self.axis.unit)
        if self.axis.unit.lower() != "cv" and not (unit and unit.above == {"length": 3}):
            return units.convert(self.x, self.axis.unit or "s", "s")
        volume = unit.size if unit else column_volume
        if not flow or not volume:
            needs = "the flow rate" if unit else "the flow rate and the column's volume"
            raise InputError(
                f'The curve "{self.label.name}" is against volume ({self.axis.unit}). Give {needs}, or export it '
                "against time."
            )
        return self.x * volume / flow


@dataclass(frozen=True, repr=False)
class Chromatogram:
    """The curves in one file, and its marks (fractions, logbook) as pairs of a position and a text."""

    source: str
    curves: tuple[RecordedCurve, ...]
    events: dict[str, list[tuple[float, str]]]

    def curve(self, name: str | None = None) -> RecordedCurve:
        """The curve with this name, or the only one whose name contains it. Without a name, the only curve."""
        names = [curve.label.name for curve in self.curves]
        wanted = fold(parse_label(name or "").name)
        found = [i for i, own in enumerate(names) if fold(own) == wanted]
        found = found or [i for i, own in enumerate(names) if wanted in fold(own)]
        if not found:
            raise InputError(f'{self.source} has no curve "{name}". {suggestion(name or "", names)}')
        if len(found) > 1:
            raise InputError(f"{self.source} has several such curves. Name one: {', '.join(names[i] for i in found)}.")
        return self.curves[found[0]]

    def summary(self) -> str:
        lines = [f"  {curve.label}: {len(curve.x):,} points against {curve.axis}" for curve in self.curves]
        marks = [f"  {name}: {len(events):,} marks" for name, events in self.events.items()]
        return "\n".join([f"{self.source}:", *lines, *marks])

    __repr__ = summary


def read_chromatogram(
    source: Any,
    *,
    axis: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Chromatogram:
    """Read a UNICORN export, whose curves each have their own axis, or a table whose curves share one.

    In a table, the axis is the column `axis`, or else the one called time, t or volume, or else the first.
    The other options are those of `read_table`.
    """
    if not isinstance(source, str | os.PathLike):
        return _from_table(read_table(source, decimal=decimal), axis)
    mark = decimal_mark(decimal)
    grid = read_grid(read_bytes(source, MAX_BYTES), str(source), sheet=sheet, encoding=encoding, decimal=mark)
    header = _unicorn_header(grid)
    table = from_grid(grid, mark, header)
    return _from_table(table, axis) if header is None else _from_pairs(table)


def _unicorn_header(grid: Sheet) -> Header | None:
    """An export has a row of units in pairs, an axis's and a signal's, under a row with the curves' names."""
    head = grid.head()
    for position in range(1, min(len(head) - 1, 20)):
        names, cells = ([*map(str, row), *[""] * (MAX_COLUMNS + 1)] for _, row in head[position - 1 : position + 1])
        axes: list[int] = []
        for column in range(len(head[position][1])):
            if cells[column].lower() in _AXES and column - 1 not in axes:
                axes.append(column)
        # A table of "time, UV" over "min, mAU" also names its second column; an export has nothing or a number there.
        if (
            not axes
            or (len(axes) == 1 and len(head[position][1]) > 2)
            or any(re.search(r"[^\d.]", names[column + 1]) for column in axes)
        ):
            continue
        full = [" ".join(names[column].split()) or f"curve {number}" for number, column in enumerate(axes, 1)]
        # UNICORN 5 writes "run:10_UV1_280nm". The run's name is dropped unless it tells curves apart.
        short = [re.sub(r"^.*:\d+_", "", name) for name in full]
        labels = [Label("")] * (axes[-1] + 2)
        for column, name in zip(axes, short if len(set(short)) == len(short) else full, strict=True):
            labels[column : column + 2] = (
                Label(_AXES[cells[column].lower()], cells[column]),
                Label(name, cells[column + 1]),
            )
        return Header(labels, head[position + 1][0], [])
    return None


def _from_pairs(table: Table) -> Chromatogram:
    curves, events = [], {}
    for column in [column for column, label in enumerate(table.labels) if label.name][1::2]:
        label = table.labels[column]
        if _EVENTS.search(str(label)) or not table.is_numeric(column):
            marks = zip(table.numbers(column - 1, missing=True).tolist(), table.columns[column], strict=True)
            events[label.name] = [(x, _mark(text)) for x, text in marks if not np.isnan(x)]
        else:
            curves.append(_curve(table, column - 1, column))
    return Chromatogram(table.source, tuple(curves), events)


def _mark(cell: Cell) -> str:
    return cell.strip('" ') if isinstance(cell, str) else f"{cell:g}"


def _from_table(table: Table, axis: str | None) -> Chromatogram:
    numeric = [column for column, label in enumerate(table.labels) if label.name and table.is_numeric(column)]
    named = [column for name in ("time", "t", "volume", "v") for column in table.matches(name)]
    along = table.find(axis) if axis is not None else next(iter(named + numeric), 0)
    curves = tuple(_curve(table, along, column) for column in numeric if column != along)
    if not curves:
        raise InputError(f"{table.source} needs a column of times and at least one column of a signal.")
    return Chromatogram(table.source, curves, {})


def _curve(table: Table, along: int, column: int) -> RecordedCurve:
    y = table.numbers(column, missing=True)
    x, kept = table.numbers(along, missing=np.isnan(y)), ~np.isnan(y)
    return RecordedCurve(table.labels[along], x[kept], table.labels[column], y[kept])
