"""`Batch`: measurements of equilibrium as the arrays that an isotherm is fitted to."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gprjax.core.labels import Labels


@dataclass(frozen=True, repr=False, eq=False)
class Batch:
    """Concentrations `c` (rows, components), loadings `q` (rows, states) and `conditions` (rows, conditions).

    `q` is NaN where it was not measured. `std` holds measured standard deviations of `q`, if there are any. Rows with a
    concentration of zero or below are kept.
    """

    c: np.ndarray
    q: np.ndarray
    conditions: np.ndarray
    std: np.ndarray | None
    nbound: tuple[int, ...]
    labels: Labels
    notes: tuple[str, ...]
    initial: np.ndarray | None
    """The concentrations before binding (rows, components), in the units of `c`; None if no table has them.

    They are NaN in a row whose cell is empty, or whose table has none.
    """
    phase_ratio: np.ndarray | None
    """Resin per liquid (rows, components), such that initial = c + phase_ratio * q, with q summed over the states."""
    rows: np.ndarray
    """Each row's number in its file (rows,). Replicates that stood side by side share theirs."""
    sources: tuple[str, ...]
    """Each row's file."""

    def summary(self) -> str:
        """How the tables were read."""
        return "\n".join(self.notes)

    __repr__ = summary

    def fit(self, kernel: Any = None, **options: Any) -> Any:
        """`fit_isotherm` on these data, with their names, their units and their mass balance."""
        from gprjax.binding import fit_isotherm

        conditions = self.conditions if self.conditions.size else None
        own: Any = {"conditions": conditions, "std": self.std, "labels": self.labels}
        own |= {"row_numbers": self.rows, "sources": self.sources}
        if self.phase_ratio is not None:
            own["phase_ratio"] = np.repeat(self.phase_ratio, self.nbound, axis=1)
        return fit_isotherm(self.c, self.q, kernel, self.nbound, **(own | options))
