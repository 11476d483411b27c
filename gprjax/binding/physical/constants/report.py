"""What `ShapedIsotherm.constants` returns, and how a summary words it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from gprjax.core.labels import Label


class Interval(NamedTuple):
    """A posterior median with its central 95% interval.

    Where the data only bound a number, `value` is NaN, and the open side is zero or infinite.
    """

    value: float
    lower: float
    upper: float
    unit: str = ""

    def __str__(self) -> str:
        if not math.isnan(self.value):
            return f"{self.value:.4g} ({self.lower:.4g} to {self.upper:.4g}) {self.unit}".strip()
        bound = f"at least {self.lower:.4g}" if math.isinf(self.upper) else f"at most {self.upper:.4g}"
        return f"not reached by the data: {bound} {self.unit}".strip()


@dataclass(frozen=True, repr=False)
class Constants:
    """The numbers of one bound state, with its component alone, at the `levels` of the salt and other conditions."""

    levels: dict[Label, float]
    initial_slope: Interval | None = None
    """q / c as c goes to zero. This and all below are None for a state that does not load."""
    capacity: Interval | None = None
    """q as c goes to infinity."""
    charge: Interval | None = None
    """Minus the slope of log(initial slope) against log(salt). None without a salt that weakens the binding."""
    formula: str | None = None
    """The name of the best classical formula, or None if none comes close."""
    equation: str | None = None
    parameters: dict[str, Interval] | None = None
    """Those of the equation, by name."""
    miss: float | None = None
    """The formula's root-mean-square distance from the curve, over the curve's largest loading."""

    def summary(self) -> str:
        """A few readable lines."""
        if self.initial_slope is None:
            return "no constants, as nothing binds"
        place = ", ".join(f"{name} = {level:.4g} {unit}".strip() for (name, unit), level in self.levels.items())
        lines = [f"initial slope {self.initial_slope}", f"capacity {self.capacity}"]
        if self.charge is not None:
            lines.append(f"characteristic charge {self.charge}")
        if self.parameters is None:
            lines.append("no classical formula follows this curve")
        else:
            lines.append(f"best formula: {self.formula}, which misses the curve by {self.miss:.2%} of its height")
            lines.append(f"  {self.equation}")
            lines += [f"  {name} = {interval}" for name, interval in self.parameters.items()]
        heading = f"constants{f' at {place}' if place else ''}, with 95% intervals:"
        return "\n  ".join([heading, *lines])

    __repr__ = summary
