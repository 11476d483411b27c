"""Fractions: what left a column over intervals of time, collected and analysed afterwards.

A fraction's concentration is the outlet's mean over its interval, weighted by the flow. It is modelled by
Gauss-Legendre quadrature, so a simulation reports its outlet at a few more times, and those are then averaged.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, Int

from gprjax.column import Feed, Process
from gprjax.column.model.feed import Values
from gprjax.column.model.process import checked_times
from gprjax.core.checks import array_module, as_columns, as_deviations, as_numpy, checked, on_device
from gprjax.core.errors import InputError, suggestion
from gprjax.core.fields import fixed
from gprjax.core.labels import Label, frame_labels

_Table = TypeVar("_Table", np.ndarray, Array)

MOST_FRACTIONS = 10_000
_NODES = 16  # in each fraction; they integrate a normal peak within 0.1% if its standard deviation is a twelfth of it


class Fractions(eqx.Module):
    """The mean `concentrations` (fractions, components) of what left between `starts` and `ends` (s).

    They are in the outlet's units, and NaN is a value that was not measured. `components` names the columns, as the
    headers of a pandas frame do. Without names there is one column for each component, or one for each protein: each
    that the column's first liquid lacks. `std` gives known standard deviations. Otherwise the noise is learned, as a
    relative and an absolute part for each component, which the fractions of all experiments share.
    """

    starts: Float[Array, " fractions"] = fixed()
    ends: Float[Array, " fractions"] = fixed()
    concentrations: Float[Array, "fractions components"] = fixed()
    std: Float[Array, "fractions components"] | None = fixed()
    components: tuple[str, ...] | None = eqx.field(static=True, kw_only=True)

    def __init__(
        self,
        starts: Values,
        ends: Values,
        concentrations: Values,
        *,
        components: Sequence[str] | None = None,
        std: Values | None = None,
    ) -> None:
        first = checked(as_numpy(starts, "starts"), "starts").reshape(-1)
        last = checked(as_numpy(ends, "ends"), "ends").reshape(-1)
        table = as_columns(as_numpy(concentrations, "concentrations"), "concentrations", "finite or NaN")
        if not 0 < len(first) == len(last) == len(table) <= MOST_FRACTIONS:
            raise InputError(
                f"There are {len(first)} starts, {len(last)} ends and {len(table)} rows of concentrations. Give one of "
                f"each for every fraction, up to {MOST_FRACTIONS:,}."
            )
        for row in np.flatnonzero(last <= first):
            raise InputError(f"Fraction {row + 1} runs from {first[row]:g} to {last[row]:g} s. End it after its start.")
        if np.any(np.diff(first + last) < 0):
            raise InputError("The fractions are not in the order in which they were collected. Sort them.")
        if np.isnan(table).all():
            raise InputError("The fractions hold no number at all. Check that the right columns were read.")
        names = [components] if isinstance(components, str) else components or frame_labels(concentrations)
        self.components = None if names is None else tuple(Label.parse(name).name for name in names)
        if self.components and not len(self.components) == len(set(self.components)) == table.shape[1]:
            raise InputError(f"The fractions have {table.shape[1]} column(s). Give each a component of its own.")
        self.starts, self.ends, self.concentrations = on_device(first), on_device(last), on_device(table)
        self.std = None if std is None else on_device(as_deviations(std, table, "component", "positive"))

    def for_process(self, process: Process) -> "Fractions":
        """The same fractions with one column for each of the process's components."""
        checked_times(np.sort(np.append(self.starts, self.ends)), process.feed)
        columns = self._columns(process)

        def widened(table: Array, fill: float) -> np.ndarray:
            whole = np.full((len(table), process.feed.components), fill)
            whole[:, columns] = table
            return whole

        std = None if self.std is None else widened(self.std, 1.0)
        return Fractions(self.starts, self.ends, widened(self.concentrations, np.nan), std=std)

    def _columns(self, process: Process) -> list[int]:
        """The component of each column."""
        known = [Label.parse(name).name for name in process.names]
        count = self.concentrations.shape[1]
        if self.components is not None:
            for name in self.components:
                if name not in known:
                    raise InputError(f'The process has no component "{name}". {suggestion(name, known)}')
            return [known.index(name) for name in self.components]
        if count == len(known):
            return list(range(count))
        first_liquid = 0 if process.column.initial_c is None else process.column.initial_c
        proteins = np.flatnonzero(np.broadcast_to(first_liquid, len(known)) == 0).tolist()
        if count != len(proteins):
            raise InputError(
                f"The fractions have {count} column(s) for {len(known)} components. Name them with components=[...]."
            )
        return proteins


class Sampling(NamedTuple):
    """The rising `times` at which an experiment is simulated, and how its record follows from a table at those."""

    times: Float[np.ndarray, " samples"]
    own: Int[np.ndarray, " times"]  # where the detector's times are among them
    nodes: Int[np.ndarray, "fractions nodes"]
    weights: Float[np.ndarray, "fractions nodes"]

    @classmethod
    def of(cls, times: Float[np.ndarray, " times"], fractions: Fractions | None, feed: Feed) -> "Sampling":
        starts, ends = np.zeros((2, 0)) if fractions is None else np.array([fractions.starts, fractions.ends])
        positions, shares = np.polynomial.legendre.leggauss(_NODES)
        nodes = starts[:, None] + np.outer(ends - starts, (positions + 1) / 2)
        switches = np.asarray(feed.switch_times)
        flows = np.broadcast_to(feed.flow, len(switches) - 1)[np.searchsorted(switches[1:-1], nodes)]
        volumes = shares * flows
        for row in np.flatnonzero(~volumes.any(axis=1)):
            raise InputError(f"Nothing flows during fraction {row + 1}. Check its start and its end.")
        joined = np.append(times, nodes)
        order = np.argsort(joined, kind="stable")
        own, of_nodes = np.split(np.argsort(order), [len(times)])
        return cls(joined[order], own, of_nodes.reshape(nodes.shape), volumes / volumes.sum(axis=1, keepdims=True))

    def gather(self, table: _Table, signals: int) -> _Table:
        """From rows at `times`, of the `signals` and then the outlet, to the rows and columns of a `Record`."""
        if not len(self.nodes):
            return table[:, :signals]
        xp = array_module(table)
        return xp.concatenate([table[self.own], xp.einsum("fn,fn...->f...", self.weights, table[self.nodes])])
