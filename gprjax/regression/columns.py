"""The columns of a regression table: their names, and the logarithms that a GP may see in their place."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import ArrayLike

from gprjax.core.checks import array_module, checked, one_each, require
from gprjax.core.errors import InputError, suggestion
from gprjax.core.labels import Label, Labels, frame_labels, in_order
from gprjax.inference.space import Numbers
from gprjax.regression.categories import Categories

Columns = bool | int | str | Sequence[int | str]


class ColumnScales(NamedTuple):
    """Which columns the GPs see as logarithms, whether results have an axis of outputs, and the categorical inputs."""

    log_inputs: tuple[bool, ...]
    log_outputs: tuple[bool, ...]
    several: bool
    categories: Categories = ()


def labels_of(X: object, y: object) -> Labels | None:
    """The names on frames or series. A side that has none is left empty."""
    inputs, outputs = frame_labels(X), frame_labels(y)
    return Labels(inputs or (), outputs or ()) if inputs or outputs else None


def with_defaults(labels: Labels | None, inputs: int, outputs: int) -> Labels:
    """`labels`, with x1, x2, ... and y1, y2, ... for a side that has none. A single column gets no number."""

    def numbered(stem: str, count: int) -> tuple[Label, ...]:
        return tuple(Label(f"{stem}{i + 1}" if count > 1 else stem) for i in range(count))

    given = labels or Labels((), ())
    return Labels(given.inputs or numbered("x", inputs), given.outputs or numbered("y", outputs))


def column_of(name: int | str, labels: tuple[Label, ...], option: str) -> int:
    """The position of a column that is given by name or by number. An error speaks of it as `option`."""
    if isinstance(name, int | np.integer) and 0 <= name < len(labels):
        return int(name)
    for index, label in enumerate(labels):
        if name in (label.name, str(label)):
            return index
    names = [label.name for label in labels]
    raise InputError(
        f'{option} has "{name}", which is no column\'s name or number from 0. {suggestion(str(name), names)}'
    )


def chosen_columns(columns: Any, labels: tuple[Label, ...], option: str) -> tuple[bool, ...]:
    """A flag for each column, from one flag for all, a flag for each, or the names or numbers of some."""
    if columns is None or isinstance(columns, bool | np.bool_):
        return (bool(columns),) * len(labels)
    columns = [columns] if isinstance(columns, int | np.integer | str) else list(columns)
    if len(columns) == len(labels) and all(isinstance(flag, bool | np.bool_) for flag in columns):
        return tuple(map(bool, columns))
    indices = [column_of(str(name) if isinstance(name, bool) else name, labels, option) for name in columns]
    return tuple(index in indices for index in range(len(labels)))


def by_name(table: Any, wanted: tuple[Label, ...]) -> Any:
    """A frame, or one row of a frame, with its columns in the order of `wanted`. Anything else is left as it is.

    A row is a pandas series whose index holds names. For a single column, a series is that column unless its index
    has the column's name.
    """
    if not wanted:
        return table
    if hasattr(table, "to_frame"):
        row = table.to_frame().T
        names = [label.name.casefold() for label in frame_labels(row) or ()]
        if names and (len(wanted) > 1 or any(label.name.casefold() in names for label in wanted)):
            table = row
    return in_order(table, wanted)


def variances_by_name(noise: Any, outputs: tuple[Label, ...]) -> Any:
    """Noise variances, with a frame's columns or a row's entries in the order of several named `outputs`."""
    if len(outputs) < 2:
        return noise
    wanted = tuple(Label(label.name) for label in outputs)  # a variance does not have its output's unit
    return by_name(noise, wanted)


def logarithms(table: Numbers, chosen: tuple[bool, ...], labels: tuple[Label, ...]) -> Numbers:
    """`table` (points, columns) with the chosen columns replaced by their natural logarithms."""
    if not any(chosen):
        return table
    for column in np.flatnonzero(chosen):
        require(table[:, column], lambda values: ~(values <= 0), labels[column].name, "positive to take its logarithm")
    xp, mask = array_module(table), np.array([chosen])
    return xp.where(mask, xp.log(xp.where(mask, table, 1)), table)


def unscaled(table: np.ndarray, log: tuple[bool, ...]) -> np.ndarray:
    """The inverse of `logarithms`: `table` with its logarithmic columns back in the user's units."""
    plain = np.array(table)
    plain[..., list(log)] = np.exp(plain[..., list(log)])
    return plain


def noise_table(noise_variance: ArrayLike, y: Numbers, log: tuple[bool, ...]) -> Numbers:
    """A noise variance for each cell of y (points, outputs), on the GPs' scale: that of log y is variance / y**2."""
    noise = checked(noise_variance, "noise_variance", "zero or positive")
    if noise.shape not in (y.shape, (1, y.shape[1])):
        what = f"row, or a table of the shape {y.shape} or (1, {y.shape[1]})" if y.shape[1] > 1 else "row"
        noise = one_each(noise, len(y), "noise_variance", what)[:, None]
    return noise / array_module(y).where(np.array([log]), y, 1) ** 2
