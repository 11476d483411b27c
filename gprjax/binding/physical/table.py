"""A batch table, arranged for the forms of the default isotherm; and what fitting one form to it gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from gprjax.binding.measurements import Measurements, owners
from gprjax.binding.physical.base import Evidence, ShapedIsotherm
from gprjax.binding.physical.noise import StateRows
from gprjax.core.labels import Labels


@dataclass(frozen=True)
class FitTable:
    """Checked measurements in NumPy. `left_out` marks the loadings that are taken for outliers."""

    data: Measurements
    nbound: tuple[int, ...]
    labels: Labels | None
    std: Float[np.ndarray, "rows states"] | None
    phase_ratio: Float[np.ndarray, "rows states"]  # c + phase_ratio * q is the initial c; zero if that is not known
    left_out: Bool[np.ndarray, "rows states"]

    @cached_property
    def states(self) -> list[StateRows]:
        def column(table: Any, index: int) -> Any:
            return None if table is None else np.asarray(table)[:, index]

        tables = self.data.q, self.std, self.phase_ratio, self.left_out
        return [
            StateRows.of(column(self.data.c, component), *(column(table, state) for table in tables))
            for state, component in enumerate(owners(self.nbound))
        ]

    @cached_property
    def cleaned(self) -> Measurements:
        """The data as a curve's scales are taken from them: without outliers, and with no concentration too low."""
        c = np.array(self.data.c)
        for rows, component in zip(self.states, owners(self.nbound), strict=True):
            c[:, component] = np.where(rows.used, rows.c * rows.largest_c, c[:, component])
        return Measurements(c, np.where(self.used, self.data.q, np.nan), self.data.conditions)  # pyright: ignore[reportArgumentType]

    @cached_property
    def used(self) -> Bool[np.ndarray, "rows states"]:
        return np.column_stack([state.used for state in self.states])

    @property
    def leans(self) -> bool:
        """Whether any point is carried to the curve along a line that is not vertical, which takes a root."""
        return any(state.ratio.any() for state in self.states)

    @property
    def binders(self) -> np.ndarray:
        """The components that bind, as columns of the inputs."""
        return np.flatnonzero(self.nbound)

    @property
    def present(self) -> Bool[np.ndarray, "rows states"]:
        """Where each state's component is there, whether or not its loading was measured."""
        return self.used | self.left_out | (np.asarray(self.data.c)[:, owners(self.nbound)] > 0)

    def part(self, rows: Bool[np.ndarray, " rows"], state: int) -> "FitTable":
        """Some rows of one component, as a table of their own. Each component must have one state."""

        def cut(table: Any) -> Any:
            return None if table is None else np.asarray(table)[rows, state : state + 1]

        data = Measurements(cut(self.data.c), cut(self.data.q), self.data.conditions[rows])
        return FitTable(data, (1,), None, cut(self.std), cut(self.phase_ratio), cut(self.left_out))

    def without(self, cells: Bool[np.ndarray, "rows states"]) -> "FitTable":
        return replace(self, left_out=self.left_out | cells)


class CellFits(NamedTuple):
    """How each variant of a form fits each loading, in the user's units. Arrays are (variants, rows, states)."""

    residuals: np.ndarray
    variance: np.ndarray  # of the noise
    leverage: np.ndarray
    behind: Float[np.ndarray, "variants 1 states"]  # the variant's log posterior, less that of the best


class FormFit(NamedTuple):
    """One form, fitted. Building its isotherm takes time, so only the form that wins is asked to."""

    log_evidence: float  # over all its variants and states, for loadings in the user's units
    converged: bool
    cells: CellFits
    evidence: Evidence
    build: Callable[[Evidence], ShapedIsotherm]


def stack(trees: Any) -> Any:
    """Pytrees of one structure as one, with a new first axis. NumPy."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def member(tree: Any, index: Any) -> Any:
    """One entry along the first axis of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)
