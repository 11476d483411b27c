"""The origin of a plain GP isotherm: nothing binds without concentration, so q*(0) = 0.

That is a fact and not a measurement. Taken for one, it is met exactly, and the evidence then rewards a fit for having
no noise at all. So the origin is a row without noise, and a fit is judged on the other rows, given that one:

    p(data | f(0) = 0) = p(data, f(0) = 0) / p(f(0) = 0)

With conditions, each of their measured levels has an origin of its own.
"""

import logging
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from gprjax.binding.measurements import Measurements, owners
from gprjax.binding.physical.noise import says_something
from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.labels import Labels

_LOOSEST = 1e-8  # of the mean square of the targets: the variance of an origin, which keeps its row solvable


class Origins(NamedTuple):
    """The rows of one state's table that hold it to zero."""

    rows: Int[Any, " origins"]
    used: Float[Any, " origins"]  # 0 for those that only pad the list, and else 1
    variance: Float[Any, ""]

    @classmethod
    def of(cls, data: Measurements, loading: float, noise_floor: float) -> "Origins":
        """In a table from `with_origin` that has no other loading at c = 0, for targets of the size `loading`."""
        rows = np.flatnonzero(_at_origin(data) & ~np.isnan(np.asarray(data.q)).all(axis=1))
        size = 1 if len(rows) == 1 else padded_size(len(rows))
        variance = np.asarray(min(noise_floor, _LOOSEST) * loading**2)
        return cls(pad_rows(rows, size), pad_rows(np.ones(len(rows)), size, 0), variance)


def _at_origin(data: Measurements) -> np.ndarray:
    return np.all(np.asarray(data.c) == 0, axis=1)


def without_unplaced(data: Measurements, nbound: tuple[int, ...], names: Labels) -> Measurements:
    """The table without the loadings that contradict the origin: any at c = 0, and real ones without their component.

    The latter were measured below the detection limit. Their true concentration is unknown, and a plain GP has no noise
    in its inputs, so it could only take them for scatter of the whole table.
    """
    c, q = np.asarray(data.c), np.array(data.q)
    for state, component in enumerate(owners(nbound)):
        own = c[:, component]
        unplaced = (own <= 0) & says_something(own, q[:, state], np.zeros(len(c)))
        if unplaced.any():
            logging.getLogger("gprjax").warning(
                'A plain GP cannot place a loading whose concentration is zero or below, and leaves out %d of "%s". '
                "The default isotherm uses them.",
                *(unplaced.sum(), names.outputs[state].name),
            )
        q[unplaced | _at_origin(data), state] = np.nan
    return Measurements(data.c, q, data.conditions)  # pyright: ignore[reportArgumentType]


def with_origin(data: Measurements, std: np.ndarray | None) -> tuple[Measurements, np.ndarray | None]:
    """The table with a zero loading at c = 0 for each state and level of the conditions that has no loading there."""
    c, q, conditions = np.asarray(data.c), np.array(data.q), np.asarray(data.conditions)
    absent = []
    for level in np.unique(conditions, axis=0) if conditions.shape[1] else conditions[:1]:
        rows = np.flatnonzero(_at_origin(data) & np.all(conditions == level, axis=1))
        if len(rows):
            q[rows[0], np.all(np.isnan(q[rows]), axis=0)] = 0
        else:
            absent.append(level)

    def lengthened(table: np.ndarray) -> Any:
        return np.pad(table, [(len(absent), 0), (0, 0)])

    levels: Any = np.vstack([*absent, conditions])
    return Measurements(lengthened(c), lengthened(q), levels), None if std is None else lengthened(std)
