"""Whether the rows of a batch table are one isotherm.

A desorption branch is left out, with a note. Any other sign of several isotherms stops the fit: a condition that varies
but is no input, or a left-out column whose values divide the rows into different curves.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from gprjax.core.errors import InputError
from gprjax.io.tables import relations
from gprjax.io.tables.batch_columns import BatchColumns
from gprjax.io.tables.cells import is_gap
from gprjax.io.tables.curve_groups import are_different_curves, groups_of
from gprjax.io.tables.roles import allowed_scatter, is_desorption, is_pressure, words
from gprjax.io.tables.table import Table, fold, name_values

_HYSTERESIS = 0.05
"""By how much a liquid's loadings must lie higher on the way down, on average, to be a desorption branch."""
_SCATTER = 0.03
"""By how much one of them may lie lower all the same."""
_ROWS_PER_TURN = 3
"""In a table with fewer rows for each change of direction, the order of the rows means nothing."""
_FLOOR = 0.05
"""The share of the largest loading below which differences count as absolute rather than relative."""
_FALLS = -0.8
"""The rank correlation with the concentration below which a column is no loading, if it also falls far."""
_FAR = 0.3
"""A fall by this share of the largest value. Scatter on a plateau, and a gas's excess loading, fall less."""


def branch_column(table: Table) -> int | None:
    """The column that marks rows as adsorption or desorption, if there is one."""
    for column, label in enumerate(table.labels):
        # "Des", "des." and "des 2" are one mark.
        marks = {" ".join(filter(str.isalpha, words(str(cell)))) for cell in table.sample(column)}
        if len(marks) > 2:
            continue
        is_named_so = bool({"branch", "direction"} & set(words(label.name)))
        if (
            any(map(is_desorption, marks))
            or marks == {"up", "down"}
            or (is_named_so and 0 < len(set(table.sample(column))) <= 2)
        ):
            return column
    return None


def without_marked_desorption(table: Table, column: int) -> Table:
    """The table without the rows that `column` marks as desorption, unless all are."""
    falling = np.array([is_desorption(text) or text.lower() in ("d", "down") for text in table.texts(column)])
    return without_desorption(table, falling, "") if falling.any() and not falling.all() else table


def without_desorption(table: Table, falling: np.ndarray, reason: str) -> Table:
    """The table without the `falling` rows, and with a note that names them."""
    return (
        table.take(~falling, f"left out as desorption{reason}: {table.name_rows(falling)}") if falling.any() else table
    )


def unmarked_desorption(table: Table, columns: BatchColumns, q: np.ndarray, others: Sequence[int]) -> np.ndarray:
    """Which rows follow the way back down, in a table whose one concentration rises and then falls.

    For a gas that order is proof enough. A liquid's samples may be listed in any order, so there the loadings `q`
    (rows, states) must also lie higher on the way down. If one of the columns `others` changes at the turn, the rows
    are another experiment instead.
    """
    falling = np.zeros(len(table), bool)
    if len(columns.c) > 1:
        return falling
    c, loading = table.numbers(columns.c[0], missing=np.isnan(q).all(axis=1)), q.sum(axis=1)
    conditions = table.matrix(columns.conditions, missing=np.isnan(q).all(axis=1))
    is_gas = is_pressure(table.labels[columns.c[0]].name)
    measured = np.flatnonzero(~np.isnan(c + loading))
    changes = np.flatnonzero(np.diff(conditions[measured], axis=0).any(axis=1))
    loops = [loop for series in np.split(measured, changes + 1) for loop in _loops(c, series, is_gas)]
    labels = [np.array(table.texts(column)) for column in others] if loops else []
    for up, down in loops:
        if not any(_changes_between(texts, up, down) for texts in labels):
            falling[down] = (is_gas and len(down) > 1) or _lies_higher(c, loading, up, down)
    return falling


def _loops(c: np.ndarray, series: np.ndarray, is_gas: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows of each long rise of `c` among the rows `series`, with those of the fall that follows it."""
    runs = _runs(c[series])
    if _ROWS_PER_TURN * (len(runs) - 1) > len(series):
        return
    for (start, peak), (_, end) in pairwise(runs):
        up, down = series[start : peak + 1], series[peak + 1 : end + 1]
        is_long_rise = c[up[0]] < c[up[-1]] and len(np.unique(c[up])) >= _ROWS_PER_TURN
        # A single step down is the start of the next series, unless it ends that of a gas.
        is_fall = len(np.unique(c[down])) > 1 or (is_gas and down[-1] == series[-1])
        if is_long_rise and is_fall:
            yield up, down


def _runs(values: np.ndarray) -> list[tuple[int, int]]:
    """The first and last positions of each stretch that only rises or only falls. Stretches share their ends."""
    moves = np.flatnonzero(np.diff(values))
    directions = np.sign(np.diff(values)[moves])
    turns = moves[1:][directions[1:] != directions[:-1]]
    return list(pairwise([0, *turns.tolist(), len(values) - 1]))


def _changes_between(values: np.ndarray, up: np.ndarray, down: np.ndarray) -> bool:
    """Whether a column has one value on the way up, and another on the way down. The turning row may have either."""
    before, after = set(values[up[:-1]]), set(values[down])
    return len(before) == len(after) == 1 and before != after


def _lies_higher(c: np.ndarray, loading: np.ndarray, up: np.ndarray, down: np.ndarray) -> bool:
    scale = np.arcsinh(c / abs(c[up][c[up] != 0]).min())
    on_the_way_up = np.interp(scale[down], scale[up], relative_scale(loading)[up])
    excess = relative_scale(loading)[down] - on_the_way_up
    within = c[down] >= c[up].min()
    return bool(within.any() and excess[within].mean() > _HYSTERESIS and excess[within].min() > -_SCATTER)


def relative_scale(loading: np.ndarray) -> np.ndarray:
    """Loadings on a scale on which differences are relative ones, except near zero."""
    largest = np.nanmax(abs(loading), initial=0.0) or 1.0
    return np.arcsinh(loading / (2 * _FLOOR * largest))


def refuse_varying_condition(table: Table, column: int) -> None:
    """Refuse a column that is named like salt, pH or temperature, and has more than one level."""
    name = table.labels[column].name
    scatter, values = allowed_scatter(name), table.numbers_or_none(column)
    if scatter is None:
        return
    if values is not None:
        low, high = np.nanmin(values), np.nanmax(values)
        if high - low > scatter:
            raise _several_isotherms(table, column, f"runs from {low:g} to {high:g}")
        return
    levels = list({fold(text): text for text in table.texts(column) if not is_gap(text)}.values())
    if len(levels) > 1:
        raise _several_isotherms(table, column, f'holds both "{levels[0]}" and "{levels[1]}"')


def refuse_hidden_curves(table: Table, columns: BatchColumns, q: np.ndarray, left_out: Sequence[int]) -> None:
    """Refuse any of the columns `left_out` that has a bearing on the loadings `q` (rows, states)."""
    inputs = table.matrix(columns.c + columns.conditions, missing=True)
    for column in left_out:
        values, conditions = table.numbers_or_none(column), inputs.T[len(columns.c) :]
        if values is not None and relations.is_computed(values, list(conditions)):  # as log salt beside salt
            continue
        refuse_varying_condition(table, column)
        groups = groups_of(table, column, np.hstack([inputs, q]))
        if groups is not None and are_several_isotherms(inputs, q, groups, len(columns.c)):
            names = name_values(list(dict.fromkeys(groups.tolist())))
            raise _several_isotherms(table, column, f"divides the rows into different curves ({names})")


def are_several_isotherms(inputs: np.ndarray, q: np.ndarray, groups: np.ndarray, components: int) -> bool:
    """Whether the `groups` of rows differ in any loading. The first `components` of the `inputs` are concentrations."""
    return any(are_different_curves(inputs, relative_scale(loading), groups, components) for loading in q.T)


def _several_isotherms(table: Table, column: int, finding: str) -> InputError:
    name = table.name(column)
    example = next(text for text in table.texts(column) if not is_gap(text))
    return InputError(
        f'{table.source}: "{name}" {finding}, so the rows are not one isotherm. Choose rows with '
        f'--where "{name}={example}", make a column of numbers an input with --condition "{name}", or pool all rows '
        f'with --ignore "{name}".'
    )


def refuse_falling_loading(table: Table, columns: BatchColumns, q: np.ndarray) -> None:
    """Refuse a lone "loading" that falls far as the concentration rises, as a dose or a percentage removed does."""
    if len(columns.c + columns.conditions) > 1 or len(columns.q) != 1:
        return
    c, loading = table.numbers(columns.c[0], missing=True), q[:, 0]
    if relations.rank_correlation(c, loading) < _FALLS and np.nanmin(loading) < (1 - _FAR) * np.nanmax(loading):
        raise InputError(
            f'{table.source}: "{table.labels[columns.q[0]]}" falls as "{table.labels[columns.c[0]]}" rises, so they '
            "do not look like a loading and its concentration. Name those with --q and --c."
        )
