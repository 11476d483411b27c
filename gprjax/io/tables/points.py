"""The points in a table, as a model's inputs."""

from collections.abc import Mapping, Sequence

import numpy as np

from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.tables.batch import complete_fractions
from gprjax.io.tables.cells import as_text
from gprjax.io.tables.roles import role_of
from gprjax.io.tables.runs import levels_of
from gprjax.io.tables.table import Table, fold, name_values


def model_inputs(
    table: Table, labels: Sequence[Label] | None, count: int, levels: Mapping[int, Sequence[str | float]] | None = None
) -> np.ndarray:
    """The columns of `table` that a model with `count` inputs takes, in its order and its units: (rows, count).

    They are matched by name, ignoring case and unit. Where either side has no names, they are matched by position.
    An input that has `levels` must hold one of them in each row. If those are names, the array is one of objects.
    """
    levels = levels or {}
    if labels:
        table = complete_fractions(table, [label.name for label in labels])
    if labels and table.has_header:
        columns = [_column_for(table, label) for label in labels]
    elif levels and len(table.labels) == count:
        columns = list(range(count))
    else:
        columns = _by_position(table, count, has_names=bool(labels))
    wanted = [label.unit for label in labels] if labels else [""] * count
    values = [
        _known_levels(table, column, levels[index]) if index in levels else table.numbers(column, unit=wanted[index])
        for index, column in enumerate(columns)
    ]
    return np.stack(values, axis=1)


def _known_levels(table: Table, column: int, levels: Sequence[str | float]) -> np.ndarray:
    """A column's levels, as the model spells them."""
    has_names = isinstance(levels[0], str)
    cells = [as_text(cell) for cell in (levels_of(table, column) if has_names else table.numbers(column))]
    known = {fold(as_text(level)): level for level in levels} | {as_text(level): level for level in levels}
    found = [known.get(cell, known.get(fold(cell))) for cell in cells]
    if None in found:
        row, names = found.index(None), name_values([as_text(level) for level in levels])
        raise table.error(column, row, f'holds "{cells[row][:60]}", and the model knows only {names}.')
    return np.array(found, object if has_names else float)


def _column_for(table: Table, label: Label) -> int:
    """The column called `label`, or else the only concentration of the same component: "c" serves for "Pressure"."""
    role = role_of(label.name)
    alike = [column for column, own in enumerate(table.labels) if role_of(own.name) == role]
    if role.kind == "concentration" and len(alike) == 1 and not table.matches(str(label)):
        return alike[0]
    return table.find(str(label))


def _by_position(table: Table, count: int, has_names: bool) -> list[int]:
    """All columns of measurements if there are `count` of them, or else those named as concentrations."""
    numeric = [column for column, label in enumerate(table.labels) if label.name and table.holds_measurements(column)]
    concentrations = [column for column in numeric if role_of(table.labels[column].name).kind == "concentration"]
    columns = numeric if len(numeric) == count else concentrations
    if len(columns) != count:
        lack = "the table has no header" if has_names else "no names for them"
        raise InputError(
            f"{table.source} has {len(numeric)} columns of numbers, but the model has {count} inputs and {lack}. "
            "Keep only the inputs, in order."
        )
    return columns
