"""A study's feeds, whose steps last for a time, for a volume, or until a load is on the column."""

import re

import numpy as np

from gprjax.column import Feed, Process, Tank
from gprjax.core.checks import checked, one_each
from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.study.keys import TomlTable
from gprjax.io.tables import units

_LENGTH = re.compile(r"\s*(\d+\.?\d*(?:[eE][+-]?\d+)?|\.\d+)\s*(\S.*?)\s*")
_EXAMPLES = 'seconds as a number, or text such as "12 min", "5 mL", "10 CV" or, for a load, "30 g/L"'


def read_feed(table: TomlTable, process: Process) -> Feed:
    """The feed that a table `feed` describes, for the column of this process."""
    steps = table.get("steps")
    if not isinstance(steps, list) or not all(isinstance(step, list) and len(step) in (2, 3) for step in steps):
        raise InputError("feed needs steps, each [length, concentration] or [length, first, last].")
    flows = np.unique(np.asarray(process.feed.flow))
    if "flow" not in table and len(flows) > 1:
        raise InputError("the process has several flow rates, so feed needs its own flow (m³/s).")
    flow = table.get("flow", flows[0])
    per_step = one_each(checked(flow, "flow", "zero or positive"), len(steps), "flow", "section")
    timed = [[_seconds(step, float(own), process), *step[1:]] for step, own in zip(steps, per_step, strict=True)]
    return Feed.steps(timed, flow)


def column_volume(process: Process) -> float | None:
    """Of the whole bed (m³). A tank has none."""
    column = process.column
    return None if isinstance(column, Tank) else float(column.area) * float(column.length)


def _seconds(step: list, flow: float, process: Process) -> float:
    length = step[0]
    if type(length) in (int, float):
        return length
    parts = _LENGTH.fullmatch(length) if isinstance(length, str) else None
    if parts is None:
        raise InputError(f"feed: {length!r} is no length of a step. Give {_EXAMPLES}.")
    amount, unit = float(parts[1]), units.axis_unit(parts[2]) or parts[2]
    if units.comparable(unit, "s"):
        return amount * units.factor(unit, "s")
    if not flow:
        raise InputError(f'feed: nothing flows in the step of "{length}". Give its length in seconds.')
    if units.comparable(unit, "m3"):
        return amount * units.factor(unit, "m3") / flow
    bed = column_volume(process)
    if bed is None:
        raise InputError(f'feed: a tank has no bed that "{length}" could refer to. Give a time, or a volume in mL.')
    return amount * bed / flow / (1.0 if unit == "CV" else _protein(step, unit, process))


def _protein(step: list, unit: str, process: Process) -> float:
    """A step's mean concentration of protein in this unit: that of all components which the first liquid lacks."""
    count = process.feed.components
    ends = [
        one_each(checked(end, "A step's concentration"), count, "A step's concentration", "component")
        for end in step[1:]
    ]
    first_liquid = 0 if process.column.initial_c is None else process.column.initial_c
    loaded = np.mean(ends, axis=0) * (np.broadcast_to(first_liquid, count) == 0)
    labels = [Label.parse(name) for name in process.names]
    if not loaded.any() or not all(units.comparable(labels[i].unit, unit) for i in np.flatnonzero(loaded)):
        raise InputError(
            f'feed: "{step[0]}" is no time or volume. As a load, it needs a step that feeds a protein, and '
            f'"components" with units of its kind, such as "protein (g/L)". Give {_EXAMPLES}.'
        )
    return sum(float(loaded[i]) * units.factor(labels[i].unit, unit) for i in np.flatnonzero(loaded))
