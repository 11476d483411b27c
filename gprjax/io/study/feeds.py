"""The feeds of studies and designs, whose steps last for a time, for a volume, or until a load is on the column.

A design's numbers may be traced. Only those that are not are checked.
"""

import re
from typing import Any, NamedTuple

import numpy as np

from gprjax.column import Feed, Process, Tank
from gprjax.core.checks import array_module, checked, is_traced, one_each
from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.study.keys import TomlTable
from gprjax.io.tables import units

_LENGTH = re.compile(r"\s*(\d+\.?\d*(?:[eE][+-]?\d+)?|\.\d+)\s*(\S.*?)\s*")
_EXAMPLES = 'seconds as a number, or text such as "12 min", "5 mL", "10 CV" or, for a load, "30 g/L"'


class StepLength(NamedTuple):
    """So many of a unit of time, volume or load. `text` is how the file gave it."""

    amount: Any
    unit: str
    text: str


def read_feed(table: TomlTable, process: Process) -> Feed:
    """The feed that a table `feed` describes, for the column of this process. A length may be a `StepLength`."""
    steps = table.get("steps")
    if not isinstance(steps, list) or not all(isinstance(step, list) and len(step) in (2, 3) for step in steps):
        raise InputError("feed needs steps, each [length, concentration] or [length, first, last].")
    flows = np.unique(np.asarray(process.feed.flow)) if "flow" not in table else [table["flow"]]
    if len(flows) > 1:
        raise InputError("the process has several flow rates, so feed needs its own flow (m³/s).")
    per_step = one_each(checked(flows[0], "flow", "zero or positive"), len(steps), "flow", "section")
    timed = [[_seconds(step, own, process), *step[1:]] for step, own in zip(steps, per_step, strict=True)]
    return Feed.steps(timed, flows[0])


def column_volume(process: Process) -> Any:
    """Of the whole bed (m³). A tank has none."""
    column = process.column
    if isinstance(column, Tank):
        return None
    return column.area * column.length if is_traced(column) else float(column.area) * float(column.length)


def _length(given: object) -> StepLength:
    if isinstance(given, StepLength):
        return given
    if type(given) in (int, float):
        return StepLength(given, "s", str(given))
    parts = _LENGTH.fullmatch(given) if isinstance(given, str) else None
    if parts is None:
        raise InputError(f"feed: {given!r} is no length of a step. Give {_EXAMPLES}.")
    return StepLength(float(parts[1]), parts[2], parts[0])


def _seconds(step: list, flow: Any, process: Process) -> Any:
    amount, unit, text = _length(step[0])
    unit = units.axis_unit(unit) or unit
    if units.comparable(unit, "s"):
        return amount * units.factor(unit, "s")
    if not is_traced(flow) and not flow:
        raise InputError(f'feed: nothing flows in the step of "{text}". Give its length in seconds.')
    if units.comparable(unit, "m3"):
        return amount * units.factor(unit, "m3") / flow
    bed = column_volume(process)
    if bed is None:
        raise InputError(f'feed: a tank has no bed that "{text}" could refer to. Give a time, or a volume in mL.')
    return amount * bed / flow / (1.0 if unit == "CV" else _protein(step[1:], unit, text, process))


def _protein(ends: list, unit: str, text: str, process: Process) -> Any:
    """A step's mean concentration of protein in this unit: that of all components which the first liquid lacks."""
    count, name = process.feed.components, "A step's concentration"
    first_liquid = 0.0 if process.column.initial_c is None else process.column.initial_c
    xp = array_module(ends, first_liquid)
    mean = sum(one_each(checked(end, name), count, name, "component") for end in ends) / len(ends)
    loaded = xp.where(xp.broadcast_to(first_liquid, (count,)) == 0, mean, 0.0)
    factors = np.array([_factor(Label.parse(each).unit, unit) for each in process.names])
    if not is_traced(loaded) and (not loaded.any() or loaded[factors == 0].any()):
        raise InputError(
            f'feed: "{text}" is no time or volume. As a load, it needs a step that feeds a protein, and '
            f'"components" with units of its kind, such as "protein (g/L)". Give {_EXAMPLES}.'
        )
    return loaded @ factors


def _factor(source: str, target: str) -> float:
    """Zero if one unit does not convert to the other, as a salt's molarity does not to a protein's mass."""
    try:
        return units.factor(source, target)
    except InputError:
        return 0.0
