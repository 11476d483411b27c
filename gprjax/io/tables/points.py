"""The points in a table, as a model's inputs."""

from collections.abc import Sequence

import numpy as np

from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.tables.batch import complete_fractions
from gprjax.io.tables.roles import role_of
from gprjax.io.tables.table import Table


def model_inputs(table: Table, labels: Sequence[Label] | None, count: int) -> np.ndarray:
    """The columns of `table` that a model with `count` inputs takes, in its order and its units: (rows, count).

    They are matched by name, ignoring case and unit. Where either side has no names, they are matched by position.
    """
    if labels:
        table = complete_fractions(table, [label.name for label in labels])
    if labels and table.has_header:
        columns = [_column_for(table, label) for label in labels]
    else:
        columns = _by_position(table, count, has_names=bool(labels))
    wanted = [label.unit for label in labels] if labels else [""] * count
    return np.stack([table.numbers(column, unit=unit) for column, unit in zip(columns, wanted, strict=True)], axis=1)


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
