"""Equilibrium data that join a fit to chromatograms. A plate's conditions become components that do not bind."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from gprjax.binding.measurements import Measurements, checked_std, checked_tables
from gprjax.core.checks import as_numpy
from gprjax.core.errors import InputError
from gprjax.core.labels import Label, Labels


@runtime_checkable
class BatchTable(Protocol):
    """What `read_batch` returns, as far as it is used here."""

    @property
    def c(self) -> np.ndarray: ...
    @property
    def q(self) -> np.ndarray: ...
    @property
    def conditions(self) -> np.ndarray: ...
    @property
    def std(self) -> np.ndarray | None: ...
    @property
    def nbound(self) -> tuple[int, ...]: ...
    @property
    def labels(self) -> Labels: ...
    @property
    def initial(self) -> np.ndarray | None: ...
    @property
    def phase_ratio(self) -> np.ndarray | None: ...


BatchArgument = BatchTable | Measurements | Sequence[ArrayLike | None] | None
_Table = TypeVar("_Table", bound=BatchTable)


class BatchData(NamedTuple):
    """The `rows`, of which there may be none, and their standard deviations if those are known.

    On a plate, `c + phase_ratio * q` is the concentration that was added. The ratio is zero where that is not known.
    """

    rows: Measurements
    std: Float[np.ndarray, "rows states"] | None
    phase_ratio: Float[np.ndarray, "rows states"]

    @classmethod
    def checked(cls, batch: BatchArgument, nbound: tuple[int, ...]) -> "BatchData":
        """From any form of the `batch` argument of `estimate_isotherm`."""
        if batch is None:
            no_loadings = np.zeros((0, sum(nbound)))
            return cls(measurements(np.zeros((0, len(nbound))), no_loadings), None, no_loadings)
        phase_ratio = 0.0
        if isinstance(batch, BatchTable):
            if batch.phase_ratio is not None:
                phase_ratio = np.nan_to_num(np.repeat(batch.phase_ratio, batch.nbound, axis=1))
            batch = batch.c, batch.q, batch.std
        elif isinstance(batch, Measurements):
            c = np.hstack([batch.c, batch.conditions])
            if np.size(batch.conditions) and np.shape(batch.conditions)[1] == nbound.count(0):
                c = c[:, _order(np.flatnonzero(np.equal(nbound, 0)).tolist(), c.shape[1])]
            batch = c, batch.q
        if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
            raise InputError("batch must be (c, q), (c, q, std), or the result of read_batch.")
        rows = Measurements(*checked_tables(as_numpy(batch[0], "batch c"), as_numpy(batch[1], "batch q"), None))
        if (rows.c.shape[1], rows.q.shape[1]) != (len(nbound), sum(nbound)):
            raise InputError(
                f"The batch data have {rows.c.shape[1]} concentration(s) and {rows.q.shape[1]} loading(s), but the "
                f"processes have {len(nbound)} and {sum(nbound)}. Give one column for each, in the same order."
            )
        std = batch[2] if len(batch) == 3 else None
        return cls(rows, None if std is None else checked_std(std, rows), np.broadcast_to(phase_ratio, rows.q.shape))


def conditions_as_components(table: _Table, names: Sequence[str]) -> _Table:
    """The table with each condition as the component of that name, among the `names` of a process's components."""
    count = np.shape(table.conditions)[1] if np.size(table.conditions) else 0
    if not count:
        return table
    known = [Label.parse(name).name.casefold() for name in names]
    conditions = [label.name for label in table.labels.inputs[-count:]]
    for name in conditions:
        if name.casefold() not in known:
            raise InputError(
                f'The batch data depend on "{name}", but the processes have only {", ".join(names)}. Give them a '
                "component of that name, or keep the rows of one level with `where`."
            )
    if len(table.labels.inputs) != len(names):
        raise InputError(f"The batch data need one concentration or condition for each of {', '.join(names)}.")
    order = _order([known.index(name.casefold()) for name in conditions], len(names))

    def joined(own: np.ndarray | None, of_conditions: np.ndarray) -> np.ndarray | None:
        return None if own is None else np.hstack([own, of_conditions])[:, order]

    return dataclasses.replace(
        table,  # pyright: ignore[reportArgumentType]
        c=joined(table.c, table.conditions),
        conditions=table.conditions[:, :0],
        nbound=tuple(np.append(table.nbound, [0] * count)[order].tolist()),
        labels=Labels(tuple(table.labels.inputs[i] for i in order), table.labels.outputs),
        initial=joined(table.initial, table.conditions),
        phase_ratio=joined(table.phase_ratio, np.zeros_like(table.conditions)),
    )


def measurements(c: Float[np.ndarray, "points components"], q: Float[np.ndarray, "points states"]) -> Measurements:
    """Equilibrium data without conditions. In a column, a condition is a component that does not bind."""
    return Measurements(c, q, np.zeros((len(c), 0)))  # pyright: ignore[reportArgumentType]


def _order(places: list[int], count: int) -> list[int]:
    """The order of `count` columns that puts the last few, which are conditions, in these places."""
    return np.argsort([place for place in range(count) if place not in places] + places).tolist()
