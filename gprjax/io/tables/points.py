"""The points in a table, as a model's inputs."""

from collections.abc import Sequence

import numpy as np

from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.tables.batch import complete_fractions
from gprjax.io.tables.roles import role_of
from gprjax.io.tables.table import Table


def model_inputs(table: Table, labels: Sequence[Label] | None, count: int) -> np.ndarray:
    """The columns of `table` that a model with `count` inputs takes, in its order and its units.

    They are matched by name, ignoring case and unit. Where either side has no names, they are matched by position.
    """
    if labels:
        table = complete_fractions(table, [label.name for label in labels])
    numeric = [i for i, label in enumerate(table.labels) if label.name and table.is_numeric(i)]
    roles = [role_of(label.name) for label in table.labels]
    concentrations = [i for i in numeric if roles[i].kind == "concentration"]
    if not labels or not table.has_header:
        columns = numeric if len(numeric) == count else concentrations
        if len(columns) != count:
            raise InputError(
                f"{table.source} has {len(numeric)} columns of numbers, but the model has {count} inputs and "
                f"{'the table has no header' if labels else 'no names for them'}. Keep only the inputs, in order."
            )
    else:
        columns = []
        for label in labels:
            role = role_of(label.name)
            alike = [i for i in concentrations if roles[i] == role]  # "c" for "Pressure", "cA" for "c_A"
            columns.append(alike[0] if len(alike) == 1 and not table.matches(str(label)) else table.find(str(label)))
    wanted = [label.unit for label in labels] if labels else [""] * count
    return np.stack([table.numbers(column, unit=unit) for column, unit in zip(columns, wanted, strict=True)], axis=1)
