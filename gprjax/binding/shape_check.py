"""Where an isotherm is not physical."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike

from gprjax.binding.base import AbstractIsotherm
from gprjax.binding.domain import Box, box_for, evaluate
from gprjax.binding.measurements import owners
from gprjax.core.labels import Labels

_SWEEP = np.union1d(np.linspace(0, 1, 901), np.geomspace(1e-6, 1e-2, 100))
_LINES = 96


class Finding(NamedTuple):
    """One kind of fault in one state, along the sweep of its own component where that fault is worst."""

    state: int
    kind: str  # "negative", "falling", "loaded without its component" or "not finite"
    size: float  # in the loading's units
    worst: np.ndarray  # all inputs at the worst point
    stretches: tuple[tuple[float, float], ...]  # of the state's own concentration


@dataclass(frozen=True, repr=False)
class ShapeReport:
    """The result of `check_shape`."""

    findings: tuple[Finding, ...]
    box: Box
    names: Labels
    nbound: tuple[int, ...]

    @property
    def ok(self) -> bool:
        return not self.findings

    def summary(self) -> str:
        limits = zip(self.names.inputs, *self.box, strict=True)
        span = ", ".join(f"{label.name} {low:.4g} to {high:.4g}" for label, low, high in limits)
        if self.ok:
            return f"Shape ({span}): never negative, never falling, and zero without its component."
        return "\n".join([f"Shape ({span}):", *(f"  {self._sentence(finding)}" for finding in self.findings)])

    __repr__ = summary

    def _sentence(self, finding: Finding) -> str:
        own, inputs = owners(self.nbound)[finding.state], self.names.inputs
        text = f"{self.names.outputs[finding.state].name} is {finding.kind}"
        if finding.stretches:
            shown = [f"{start:.3g} to {end:.3g}" for start, end in finding.stretches[:4]]
            text += f" for {inputs[own].name} from {', '.join(shown)}{' and more' * (len(finding.stretches) > 4)}"
        place = ", ".join(f"{label.name} = {value:.3g}" for label, value in zip(inputs, finding.worst, strict=True))
        return f"{text}; by up to {finding.size:.3g}, at {place}"


def check_shape(
    isotherm: AbstractIsotherm, upper: ArrayLike | None = None, lower: ArrayLike | None = None, tolerance: float = 1e-6
) -> ShapeReport:
    """Find where each state is negative, falls as its own component rises, or is loaded without that component.

    The range has one limit per input, and by default reaches three times the data's concentrations. Faults smaller
    than `tolerance` times the state's largest loading are passed over.
    """
    box = box_for(isotherm, upper, lower, reach=3.0)
    settings = np.vstack([*box, box.scatter(_LINES - 2, seed=0)])[: _LINES if len(box.lower) > 1 else 1]
    findings = []
    for state, own in enumerate(owners(isotherm.nbound)):
        sweep = box.upper[own] * _SWEEP
        x = np.repeat(settings[:, None], len(sweep), axis=1)
        x[:, :, own] = sweep
        q = evaluate(isotherm, x)[:, :, state]
        broken, q = ~np.isfinite(q), np.nan_to_num(q, posinf=0, neginf=0)
        faults = {
            "not finite": (np.where(broken, np.inf, 0), broken),
            "negative": (-q, q < 0),
            "falling": (np.maximum.accumulate(q, axis=1) - q, np.diff(q, axis=1, append=q[:, -1:]) < 0),
            "loaded without its component": (np.abs(q[:, :1]), np.zeros_like(broken)),
        }
        for kind, (size, where) in faults.items():
            line, point = np.unravel_index(np.argmax(size), size.shape)
            if size[line, point] > tolerance * np.abs(q).max():
                edges = np.flatnonzero(np.diff(where[line], prepend=False, append=False)).clip(max=len(sweep) - 1)
                stretches = tuple(map(tuple, sweep[edges].reshape(-1, 2).tolist()))
                findings.append(Finding(state, kind, float(size[line, point]), x[line, point], stretches))
    return ShapeReport(tuple(findings), box, isotherm.names, isotherm.nbound)
