"""The centre and the scale of a table's columns, by which a fit frees itself from their units."""

from typing import NamedTuple

import numpy as np

_ROUNDING = 1e-15  # a column that varies by less than this share of its size is constant


class Spread(NamedTuple):
    """Each column's mean and standard deviation. A constant column's own size stands in for the latter."""

    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray) -> "Spread":
        size = np.max(np.abs(table), axis=0)
        size = np.where(size > 0, size, 1)
        offsets = (table - table[0]) / size
        deviation = np.std(offsets, axis=0)
        return cls(table[0] + size * np.mean(offsets, axis=0), size * np.where(deviation > _ROUNDING, deviation, 1))
