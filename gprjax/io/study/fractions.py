"""A study's table of fractions: where each began and ended, and what was found in it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from gprjax.column import Process
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label
from gprjax.estimation import Fractions
from gprjax.io.study.keys import TomlTable, picked
from gprjax.io.tables.reader import read_table
from gprjax.io.tables.table import fold

_ENDS = ("start", "end")
_NAMES_OF_FRACTIONS = {"fraction", "name", "well", "tube", "sample"}  # columns that have no effect


def read_fractions(
    path: Path, experiment: TomlTable, process: Process, seconds: Callable[[np.ndarray, str], np.ndarray]
) -> Fractions:
    """The columns "start" and "end" are positions, which `seconds` turns into times given their unit, if they have one.

    Every other column is the concentration of the component that it names, and is converted to that component's unit.
    """
    table = read_table(path, **picked(experiment, "decimal", "encoding"))
    edges = [table.find(name) for name in _ENDS]
    components = {fold(label.name): label for label in map(Label.parse, process.names)}
    found = []
    for column, label in enumerate(table.labels):
        if fold(label.name) in components:
            found.append((column, components[fold(label.name)]))
        elif column not in edges and fold(label.name) not in _NAMES_OF_FRACTIONS and table.sample(column):
            hint = suggestion(label.name, [own.name for own in components.values()])
            raise InputError(f'{path}: column "{label.name}" names no component. Rename or remove it. {hint}')
    if not found:
        raise InputError(f"{path} has no concentrations. Head their columns with the components' names.")

    starts, ends = (seconds(table.numbers(column), table.labels[column].unit) for column in edges)
    first, last = np.asarray(process.feed.switch_times)[[0, -1]]
    outside = (starts < first) | (ends > last)
    table.refuse(edges[1], outside, 'lies outside the feed. Check its unit and "injection", or lengthen the feed.')
    table.refuse(edges[1], ends <= starts, "is not after the fraction's start. Correct it, or remove the row.")
    values = np.column_stack([table.numbers(column, missing=True, unit=own.unit) for column, own in found])
    order = np.argsort(starts + ends, kind="stable")
    return Fractions(starts[order], ends[order], values[order], components=[own.name for _, own in found])
