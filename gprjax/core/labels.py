"""Names and units of a model's inputs and outputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gprjax.core.errors import InputError


class Label(NamedTuple):
    """One column's name, and its unit ("" if unknown)."""

    name: str
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @classmethod
    def parse(cls, header: Any) -> "Label":
        """Split a header such as "c (g/L)" or "q [mmol/L (wet)]" into its name and unit."""
        header = str(header).strip()
        parts = re.fullmatch(r"([^(\[]+)(?:\((.*)\)|\[(.*)\])", header, re.DOTALL)
        return cls(parts[1].strip(), (parts[2] or parts[3] or "").strip()) if parts else cls(header)


@dataclass(frozen=True)
class Labels:
    """One label per input and per output. An isotherm's inputs are its components, then its conditions."""

    inputs: tuple[Label, ...]
    outputs: tuple[Label, ...]


def frame_labels(table: Any) -> tuple[Label, ...] | None:
    """The labels of a pandas frame or a named series; None for an array, or for columns that are only numbered."""
    headers = list(table.columns) if hasattr(table, "columns") else [getattr(table, "name", None)]
    return tuple(map(Label.parse, headers)) if all(isinstance(header, str) for header in headers) else None


def in_order(table: Any, wanted: Sequence[Label]) -> Any:
    """A frame's columns in the order of `wanted`, matched by name in any case. An array is returned as it is."""
    given = frame_labels(table) if hasattr(table, "columns") else None
    if given is None:
        return table
    return table[[table.columns[_position(label, given)] for label in wanted]]


def _position(label: Label, given: Sequence[Label]) -> int:
    """Which of a frame's columns is `label`. An exact name wins over one that differs in case."""
    found = [i for i, other in enumerate(given) if other.name == label.name]
    if not found:
        found = [i for i, other in enumerate(given) if other.name.casefold() == label.name.casefold()]
    if len(found) != 1:
        raise InputError(
            f'The model needs exactly one column "{label.name}", and the frame has: {", ".join(map(str, given))}. '
            "Rename its columns, or pass `frame.to_numpy()` to go by position."
        )
    unit = given[found[0]].unit
    if unit and label.unit and unit != label.unit:
        raise InputError(f'Column "{label.name}" is in {unit}, but the model takes {label.unit}. Convert it first.')
    return found[0]
