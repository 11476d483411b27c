"""Names and units of a model's inputs and outputs."""

from dataclasses import dataclass
from typing import NamedTuple


class Label(NamedTuple):
    """One column's name, and its unit ("" if unknown)."""

    name: str
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


@dataclass(frozen=True)
class Labels:
    """One label per input and per output. An isotherm's inputs are its components, then its conditions."""

    inputs: tuple[Label, ...]
    outputs: tuple[Label, ...]
