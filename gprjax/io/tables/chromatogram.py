"""Chromatograms from the text exports of instruments, and from plain tables.

A file is one table, or one under each heading in square brackets, as Shimadzu's LabSolutions writes its channels.
`chromatogram_columns` says which columns are axes, curves and marks. Lines above a table may state its unit and a
multiplier, and both are applied.
"""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label
from gprjax.io.tables import units
from gprjax.io.tables.cells import as_text, is_number
from gprjax.io.tables.chromatogram_columns import (
    Signals,
    axis_label,
    export_header,
    find_signals,
    holds_marks,
    is_volume,
)
from gprjax.io.tables.header import find_header, parse_label
from gprjax.io.tables.reader import TableSource, decimal_mark, open_source, table_under
from gprjax.io.tables.roles import words
from gprjax.io.tables.sheet import Row, Sheet
from gprjax.io.tables.table import Table, fold

_STATEMENT = re.compile(
    r"[#\s]*(?P<subject>[^\t:=]*?)[\s_]*(?P<what>multiplier|scal(?:e|ing)[\s_]?factor|units?)[\s:=]+(?P<value>\S.*)",
    re.IGNORECASE,
)
_ANY_SIGNAL = {"y", "axis", "signal", "intensity", "detector", "value", "data", "response"}
_ANY_AXIS = {"x", "axis", "time"}


class RecordedCurve(NamedTuple):
    """One signal `y` against time or volume `x`."""

    axis: Label
    x: np.ndarray
    label: Label
    y: np.ndarray

    def seconds(self, flow: float | None = None, *, column_volume: float | None = None) -> np.ndarray:
        """The axis in seconds. A volume needs the constant `flow` (m³/s), and one in CV the `column_volume` (m³).

        A time without a unit is in seconds, as everywhere in gprjax. A volume without a unit is an error.
        """
        unit = units.axis_unit(self.axis.unit) or self.axis.unit
        if not is_volume(self.axis):
            return units.convert(self.x, unit or "s", "s")
        if not unit:
            raise InputError(
                f'The curve "{self.label.name}" is against a volume without a unit. Head that column like '
                '"volume (mL)", or give "axis_unit" in a study.'
            )
        volume = column_volume if unit == "CV" else units.factor(unit, "m3")
        if not flow or not volume:
            needs = "the flow rate and the column's volume" if unit == "CV" else "the flow rate"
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
    notes: tuple[str, ...] = ()
    """Multipliers that were applied, and the columns and sections that were left out."""

    def curve(self, name: str | None = None) -> RecordedCurve:
        """The curve with this name, or the only one whose name contains it. Without a name, the only curve."""
        names = [curve.label.name for curve in self.curves]
        wanted = fold(parse_label(name or "").name)
        found = [curve for curve in self.curves if fold(curve.label.name) == wanted]
        found = found or [curve for curve in self.curves if wanted in fold(curve.label.name)]
        found = found or [curve for curve in self.curves if wanted in fold("".join(curve.label))]
        if not found:
            raise InputError(f'{self.source} has no curve "{name}". {suggestion(name or "", names)}')
        if len(found) > 1:
            several = ", ".join(curve.label.name for curve in found)
            raise InputError(f"{self.source} has several such curves. Name one: {several}.")
        return found[0]

    def summary(self) -> str:
        """The curves and marks, and what else the file held."""
        lines = [f"{curve.label}: {len(curve.x):,} points against {curve.axis}" for curve in self.curves]
        lines += [f"{name}: {len(events):,} marks" for name, events in self.events.items()]
        return "\n  ".join([f"{self.source}:", *lines, *self.notes])

    __repr__ = summary


class _Section(NamedTuple):
    """A table, with its heading, the rows above its numbers, and the axes that its header pairs with curves."""

    heading: str
    table: Table
    preamble: list[Row]
    paired_axes: list[int]


def read_chromatogram(
    source: TableSource,
    *,
    axis: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Chromatogram:
    """Read an instrument's text export or a plain table, whose curves share one axis or each have their own.

    The axis is the column `axis`, or else the one whose header gives a time or a volume, or else the first.
    The other options are those of `read_table`.
    """
    mark = decimal_mark(decimal)
    found = open_source(source, mark, sheet, encoding)
    sections, notes = ([_Section("", found, [], [])], []) if isinstance(found, Table) else _sections(found, mark)
    parts = [_read_section(section, axis, is_one_of_several=len(sections) > 1) for section in sections]
    curves = _with_distinct_names([curve for part in parts for curve in part.curves])
    if not curves:
        raise InputError(f"{found.source} needs a column of times and at least one column of a signal.")
    events = {name: marks for part in parts for name, marks in part.events.items()}
    return Chromatogram(found.source, curves, events, (*(note for part in parts for note in part.notes), *notes))


def _sections(sheet: Sheet, decimal: str | None) -> tuple[list[_Section], list[str]]:
    """The sections that hold curves, and a note on the others, such as peak tables."""
    sections, others = [], []
    for (start, heading), (stop, _) in pairwise([*sheet.headings(), (None, "")]):
        assert start is not None
        part = sheet.part(start + 1, stop)
        if any(_starts_curve(*rows) for rows in pairwise(part.head())):
            sections.append(_section(heading, part, decimal))
        else:
            others.append(heading)
    if not sections:
        return [_section("", sheet, decimal)], []
    return sections, [f"sections without curves: {', '.join(others)}"] if others else []


def _starts_curve(names: Row, below: Row) -> bool:
    """Whether two rows are a header that starts with an axis, and numbers. A peak table starts with the peak."""
    (_, cells), (_, values) = names, below
    is_header = len(cells) > 1 and not any(map(is_number, cells))
    return is_header and is_number(values[0]) and axis_label(parse_label(as_text(cells[0]))) is not None


def _section(heading: str, sheet: Sheet, decimal: str | None) -> _Section:
    head = sheet.head()
    header, paired_axes = export_header(head) or (find_header(head, sheet.source), [])
    preamble = [row for row in head if row[0] < header.first_row]
    return _Section(heading, table_under(header, sheet, decimal), preamble, paired_axes)


def _read_section(section: _Section, axis: str | None, is_one_of_several: bool) -> Chromatogram:
    table = section.table
    signals = find_signals(table, section.paired_axes, axis)
    labels, factors, notes = _with_statements(section, signals)
    curves, events, unused = [], {}, list(signals.unused)
    for column, along in signals.axis_of.items():
        label = labels[column]
        has_own_axis = len(set(signals.axis_of.values())) > 1 and list(signals.axis_of.values()).count(along) == 1
        if holds_marks(table, column, label, has_own_axis):
            positions = factors[along] * table.numbers(along, missing=True)
            texts = [as_text(cell).strip('" ') for cell in table.columns[column]]
            marks = [(x, text) for x, text in zip(positions.tolist(), texts, strict=True) if not np.isnan(x)]
            if marks := [(x, text) for x, text in marks if text or (has_own_axis and not units.is_unit(label.unit))]:
                events[label.name] = marks
            else:
                unused.append(column)
            continue
        y = factors[column] * table.numbers(column, missing=True)
        x, kept = factors[along] * table.numbers(along, missing=np.isnan(y)), ~np.isnan(y)
        if is_one_of_several:
            label = Label(f"{section.heading} {label.name}", label.unit)
        curves.append(RecordedCurve(labels[along], x[kept], label, y[kept]))
    if unused:
        notes.append(f"not curves: {table.describe(unused)}")
    return Chromatogram(table.source, tuple(curves), events, tuple(notes))


def _with_statements(section: _Section, signals: Signals) -> tuple[list[Label], list[float], list[str]]:
    """Each column's label and factor, after lines such as "Intensity Units, mV" and "Intensity Multiplier, 0.001"."""
    table, labels, notes = section.table, list(signals.labels), []
    factors = [1.0] * len(labels)
    for number, cells in section.preamble:
        stated = _STATEMENT.fullmatch("\t".join(map(as_text, cells)))
        if stated is None:
            continue
        columns, value = _subject_of(stated["subject"], signals), stated["value"]
        if stated["what"].lower().startswith("unit"):
            for column in columns if "\t" not in value else []:
                labels[column] = Label(labels[column].name, labels[column].unit or value)
            continue
        cell = Table(table.source, (Label(as_text(cells[0])),), [[value]], [number], decimal=table.decimal)
        factor = float(cell.numbers(0)[0])
        if not columns and factor != 1:
            raise InputError(
                f'{table.source}, row {number}: cannot tell which column "{as_text(cells[0])}" is for. Start the line '
                "with that column's name, or remove it if it does not apply to the numbers below."
            )
        for column in columns if factor != 1 else []:
            factors[column] *= factor
            notes.append(f"{labels[column].name} was multiplied by {factor:g}, as row {number} states")
    return labels, factors, notes


def _subject_of(subject: str, signals: Signals) -> list[int]:
    """The columns that a line above the table is about: those that it names, or else all signals or all axes."""
    said, axes = set(words(subject)), sorted(set(signals.axis_of.values()))
    named = [column for column in (*signals.axis_of, *axes) if said and said <= set(words(signals.labels[column].name))]
    if named:
        return named
    if said <= _ANY_SIGNAL:
        return list(signals.axis_of)
    return axes if said <= _ANY_AXIS else []


def _with_distinct_names(curves: list[RecordedCurve]) -> tuple[RecordedCurve, ...]:
    """Curves that share a name, as those of two runs may, are numbered so that each can be chosen."""
    names = [curve.label.name for curve in curves]
    for position, (curve, name) in enumerate(zip(curves, names, strict=True)):
        if names.count(name) > 1:
            curves[position] = curve._replace(
                label=Label(f"{name} #{names[: position + 1].count(name)}", curve.label.unit)
            )
    return tuple(curves)
