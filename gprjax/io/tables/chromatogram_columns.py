"""Which columns of a chromatogram are axes, which are curves against them, and which are marks such as fractions.

One rule serves every layout. A column is an axis if its header gives a time or a volume and its numbers run one way.
Every other column belongs to the nearest axis on its left. It is a curve if it holds measurements, and a list of marks
if it holds text or a count.
"""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.tables import relations, units
from gprjax.io.tables.cells import Cell, as_text, is_number, is_text
from gprjax.io.tables.header import Header, is_plainly_unit, parse_label, without_brackets
from gprjax.io.tables.roles import is_identifier, words
from gprjax.io.tables.sheet import Row
from gprjax.io.tables.table import Table

_TIME_WORDS = {"time", "t", "rt", "zeit"}
_VOLUME_WORDS = {"volume", "vol", "v", "volumen"}
_MARK_WORDS = re.compile(r"\b(fractions?|injections?|marks?|logbook)$", re.IGNORECASE)
_LAST_WORD = re.compile(r"(.*?)(?:[\s_/,.-]+(?:in\s)?|(?<=[a-z])(?=[A-Z])|(?<=[Tt]ime)|(?<=^t)(?=min|sec))([^\W_]+)\.?")
"""A name and its last word, as in "time_min", "Time in minutes" and "TimeMin"."""
_IN_ORDER = 0.9
"""The share of an axis's steps that must go one way. The rest allows for a clock that is set back at an injection."""


class ExportHeader(NamedTuple):
    """A header with a row of units, and the columns that this row pairs as axes with their right-hand neighbours."""

    header: Header
    paired_axes: list[int]


class Signals(NamedTuple):
    """The label of every column, the axis of each curve or list of marks, and the columns that take no part."""

    labels: list[Label]
    axis_of: dict[int, int]
    unused: list[int]


def is_volume(axis: Label) -> bool:
    """Whether an axis is a volume, by its unit or else by its name."""
    if symbol := units.axis_unit(axis.unit):
        return symbol in ("uL", "mL", "L", "m3", "CV")
    meaning = units.parse(axis.unit)
    return meaning.above == {"length": 3} if meaning else bool(_VOLUME_WORDS & set(words(axis.name)))


def export_header(head: list[Row]) -> ExportHeader | None:
    """The header of a table whose last row above the numbers has a bare unit of time or volume, as in "ml, mAU"."""
    for position, ((_, cells), (first_row, below)) in enumerate(pairwise(head)):
        axes = [column for column, cell in enumerate(cells) if _is_bare_axis_unit(cell, cells)]
        if not axes or any(map(is_number, cells)) or not any(map(is_number, below[axes[0] : axes[0] + 1])):
            continue
        # The last curve may have no unit, and so no cell in this row.
        width = max(len(cells), axes[-1] + 2) if len(axes) > 1 or len(cells) == 1 else len(cells)
        above = head[position - 1][1] if position else []
        names = _padded([as_text(cell) if is_text(cell) else "" for cell in above], width)
        labels, paired_axes = _labels_over_units(names, _padded(list(map(without_brackets, cells)), width), axes)
        return ExportHeader(Header(labels, first_row, []), paired_axes)
    return None


def _labels_over_units(names: list[str], given: list[str], axes: list[int]) -> tuple[list[Label], list[int]]:
    """The labels from a row of `names` over a row with the units of `axes`, and those axes that start a pair.

    UNICORN writes a curve's name above the unit of its axis, and no name above its own unit.
    """
    paired_axes = []
    if len(axes) > 1 or (len(given) == 2 and _is_unit(given[1])):
        for column in axes:
            if names[column] and names[column + 1 : column + 2] == [""] and column - 1 not in paired_axes:
                names[column], names[column + 1] = "", names[column]
                paired_axes.append(column)
    if paired_axes or all(name for column, name in enumerate(names) if column not in axes):
        pairs = zip(_without_runs(names), given, strict=True)
        return [Label(name, unit) if unit else parse_label(name) for name, unit in pairs], paired_axes
    # No row above names the curves, so this one may hold names beside its units, as in "Minutes, UV".
    return [Label("", text) if _is_unit(text) or units.axis_unit(text) else parse_label(text) for text in given], []


def _is_bare_axis_unit(cell: Cell, row: list[Cell]) -> bool:
    """Whether a cell is a time or volume unit. A single letter, such as the L of "t, L, D", counts only among units."""
    text = without_brackets(cell)
    among_units = text.lower() != "d" and (cell is row[0] or any(_is_unit(without_brackets(other)) for other in row))
    return units.axis_unit(text) is not None and (len(text) > 1 or among_units)


def _is_unit(text: str) -> bool:
    return not text or is_plainly_unit(text) or text.startswith("%") or text in ("mV", "µV", "μV", "uV", "V", "C")


def _padded(cells: list[str], width: int) -> list[str]:
    return [*cells, *[""] * width][:width]


def _without_runs(names: list[str]) -> list[str]:
    """UNICORN 5 writes "run:10_UV1_280nm". The run's name is dropped unless it tells curves apart."""
    full = [" ".join(name.split()) for name in names]
    short = [re.sub(r"^.*:\d+_", "", name) for name in full]
    return short if len(set(short)) == len(set(full)) else full


def axis_label(label: Label, *, is_axis: bool = False) -> Label | None:
    """A column's label as an axis, if its header gives a time or a volume: "time_min" is the time in min.

    A column that `is_axis` for certain may have a unit at the end of any name.
    """
    name, unit = label
    parts = _LAST_WORD.fullmatch(name)
    if not unit and units.axis_unit(name) and (len(name) > 1 or is_axis):
        name, unit = "", name
    elif not unit and parts and (is_axis or _has_axis_word(parts[1])):
        ends_in_unit = units.axis_unit(parts[2]) or units.is_unit(parts[2])
        name, unit = parts.groups() if ends_in_unit else label
    symbol = units.axis_unit(unit)
    if symbol is None:
        is_signal = units.is_unit(unit) and not is_volume(Label("", unit))  # as "T (°C)"
        return Label(name, unit) if is_axis or (_has_axis_word(name) and not is_signal) else None
    unit = unit if unit.lower() == symbol.lower() and unit != "S" else symbol
    return Label(name or ("volume" if is_volume(Label("", unit)) else "time"), unit)


def _has_axis_word(name: str) -> bool:
    return bool((_TIME_WORDS | _VOLUME_WORDS) & set(words(name)))


def _signal_label(label: Label, column: int) -> Label:
    """A curve's label. "UV(280 nm)_mAU" has its unit at the end."""
    name, unit = label
    stem, _, tail = name.rpartition("_")
    if not unit and stem and tail and tail not in ("V", "C") and _is_unit(tail):
        name, unit = stem, tail
        before, _, numerator = stem.rpartition("_")
        if before and not numerator[:1].isdigit() and is_plainly_unit(f"{numerator}/{tail}"):  # as in "cond_mS_cm"
            name, unit = before, f"{numerator}/{tail}"
    elif not unit and is_plainly_unit(name):
        unit = name
    return Label(name or f"column {column + 1}", unit)


def find_signals(table: Table, paired_axes: list[int], axis: str | None) -> Signals:
    """Assign every column. `paired_axes` are axes for certain, and `axis` names the one that the user wants."""
    columns = [column for column, label in enumerate(table.labels) if any(label) or table.sample(column)]
    candidates = [column for column in columns if axis_label(table.labels[column]) and column - 1 not in paired_axes]
    if paired_axes:
        axes = sorted({*paired_axes, *(column for column in candidates if not table.labels[column].name)})
    else:
        axes = _choose_axes(table, columns, candidates, axis)
    spare = [column for column in columns if column not in axes and _is_spare(table, column, candidates)]
    signals = [column for column in columns if column not in axes + spare]
    measured = [column for column in signals if table.holds_measurements(column)]
    # In "UV, t, Cond, t", each curve stands before its axis.
    axes_follow = len(axes) > 1 and bool(measured) and measured[0] < axes[0] and measured[-1] < axes[-1]
    axis_of = {}
    for column in signals:
        before, after = [own for own in axes if own < column], [own for own in axes if own > column]
        axis_of[column] = after[0] if after and (axes_follow or not before) else before[-1]
    labels = [_signal_label(label, column) for column, label in enumerate(table.labels)]
    for column in axes:
        labels[column] = axis_label(table.labels[column], is_axis=True) or labels[column]
    for column, own in axis_of.items():
        # Bio-Rad's ChromLab pairs "UV_volume" with "UV_mAU", and its volumes are in millilitres.
        is_its_volume = labels[own].name.lower() == f"{labels[column].name.lower()}_volume"
        if is_its_volume and labels[column].unit and not labels[own].unit:
            labels[own] = Label("volume", "mL")
    return Signals(labels, axis_of, spare)


def _is_spare(table: Table, column: int, candidates: list[int]) -> bool:
    """Whether a column is a time or volume that serves as no axis, or only numbers the rows."""
    return (column in candidates and _is_surely_axis(table.labels[column])) or _numbers_rows(table, column)


def _is_surely_axis(label: Label) -> bool:
    """Whether a header is that of a time or volume beyond doubt. A lone T or V may be a temperature or a voltage."""
    found = axis_label(label)
    return found is not None and (bool(found.unit) or bool({"time", "volume"} & set(words(found.name))))


def _numbers_rows(table: Table, column: int) -> bool:
    label = table.labels[column]
    values = table.numbers_or_none(column) if not label.unit and is_identifier(label.name) else None
    return values is not None and relations.counts_rows(values)


def _runs_one_way(table: Table, column: int) -> bool:
    """Whether a column's numbers rise or fall throughout. One with a broken cell does, so that the cell is named."""
    values = table.numbers_or_none(column)
    if values is None:
        return table.holds_measurements(column)
    steps = np.diff(values[~np.isnan(values)])
    steps = steps[steps != 0]
    return len(steps) > 0 and bool(max(np.mean(steps > 0), np.mean(steps < 0)) >= _IN_ORDER)


def _filled(table: Table, column: int) -> list[bool]:
    return [as_text(cell) != "" for cell in table.columns[column]]


def _choose_axes(table: Table, columns: list[int], candidates: list[int], axis: str | None) -> list[int]:
    """The main axis, and any other that starts a curve of its own."""
    running = [column for column in candidates if _runs_one_way(table, column)]
    if axis is not None:
        main = table.find(axis)
    elif candidates:
        labels = {column: axis_label(table.labels[column], is_axis=True) or Label("") for column in candidates}
        sure = [column for column in candidates if _is_surely_axis(table.labels[column])]
        main = min(candidates, key=lambda own: (own not in running, own not in sure, is_volume(labels[own])))
        if main not in running and main not in sure and table.labels[main].name != "t":
            main = _first_column(table, columns)
    else:
        main = _first_column(table, columns)
    axes = [main]
    for column in columns:
        if column == main or not _may_be_axis_too(table, column, main, candidates):
            continue
        # A time beside a volume, row for row, is the same axis in other terms.
        is_other_kind = is_volume(_as_axis(table, column)) != is_volume(_as_axis(table, main))
        if not (is_other_kind and _filled(table, column) == _filled(table, main)):
            axes.append(column)
    axes.sort()
    # Of neighbouring axes, such as minutes and seconds, one serves.
    axes = [own for own in axes if own == main or not ({own - 1, own + 1} & {main} or own - 1 in axes)]
    if axis is None and not candidates and len(axes) == 1:
        _refuse_possible_pairs(table, columns)
    return axes


def _as_axis(table: Table, column: int) -> Label:
    return axis_label(table.labels[column], is_axis=True) or table.labels[column]


def _may_be_axis_too(table: Table, column: int, main: int, candidates: list[int]) -> bool:
    """Whether a column is named as an axis or like the main one, or is exactly as long as its neighbour alone."""
    name, main_name = (re.sub(r"[\W\d_]+$", "", table.labels[each].name) for each in (column, main))
    is_named_so = table.has_header and name == main_name and len(name) > 0
    if column in candidates and (is_named_so or _is_surely_axis(table.labels[column])):
        return _runs_one_way(table, column) or len(table.sample(column)) == 1
    if column + 1 >= len(table.labels) or table.labels[column].unit != table.labels[main].unit:
        return False
    if not is_named_so and (candidates or (column - main) % 2):
        return False
    is_pair = is_named_so or _filled(table, column + 1) == _filled(table, column) != _filled(table, main)
    return is_pair and _runs_one_way(table, column)


def _first_column(table: Table, columns: list[int]) -> int:
    """The axis of a table whose header gives no time or volume."""
    measured = [column for column in columns if table.holds_measurements(column)]
    if len(measured) > 2 and _numbers_rows(table, measured[0]):
        del measured[0]
    if len(measured) < 2:
        raise InputError(f"{table.source} needs a column of times and at least one column of a signal.")
    if len(table) > 1 and not _runs_one_way(table, measured[0]):
        raise InputError(
            f'{table.source}: no column is named as a time or a volume, and the first, "{table.name(measured[0])}", '
            'goes up and down. Name the axis with the option "axis".'
        )
    return measured[0]


def _refuse_possible_pairs(table: Table, columns: list[int]) -> None:
    """Refuse an even number of columns of which every other one rises in each row, as the axes of pairs would."""
    if len(columns) < 4 or len(columns) % 2:
        return
    values = [table.numbers_or_none(column) for column in columns[::2]]
    if all(own is not None and np.all(np.diff(own[~np.isnan(own)]) > 0) for own in values):
        raise InputError(
            f"{table.source}: {table.describe(columns[::2])} all rise steadily, so each may be the axis of the next "
            'column. Head each axis like "time (s)", or name the one that all curves share with the option "axis".'
        )


def holds_marks(table: Table, column: int, label: Label, has_own_axis: bool) -> bool:
    """Whether a column holds events, such as fractions or a logbook, and no measured signal.

    Events are text, or positions alone, or whole numbers without a physical unit that count along an axis of their own.
    """
    sample = table.sample(column)
    has_unit = bool(label.unit) and _is_unit(label.unit)
    if not table.holds_measurements(column):
        return not (has_unit and any(map(is_number, sample)))
    numbers = [as_text(cell) for cell in sample if is_number(cell)]
    if has_unit or not has_own_axis or not all(re.fullmatch(r"\d+([.,]0*)?", text) for text in numbers):
        return False
    counts = [int(re.split("[.,]", text)[0]) for text in numbers]
    counts_up = counts[:1] == [1] and all(later == earlier + 1 for earlier, later in pairwise(counts))
    return counts_up or any(_MARK_WORDS.search(text) for text in label)
