"""A table of runs as the inputs and targets of a general regression.

The rule is that of batch data: every column is used, is known to have no effect, or stops the run. The target is the
last column that is not known to be something else. If it cannot be read, that is an error, and no other column takes
its place.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gprjax.core.errors import InputError
from gprjax.core.labels import Labels
from gprjax.io.tables import relations
from gprjax.io.tables.cells import as_text, is_gap, is_number
from gprjax.io.tables.claims import refuse_named_twice
from gprjax.io.tables.curve_groups import are_different_curves, groups_of
from gprjax.io.tables.roles import SPREAD_WORDS, is_identifier, words
from gprjax.io.tables.table import Table, fold, name_values

_REMARKS = re.compile(r"(notes?|comments?|remarks?|operator|analyst|(sample |file ?)?name|time ?stamp)", re.IGNORECASE)
_BARE_SPREADS = (["sd"], ["std"], ["stdev"], ["sem"], ["std", "dev"], ["standard", "deviation"])
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b")
_MIXED = 0.25  # the share of the rows whose nearest neighbour is of another group, if the groups were run alike
_MOST_NEIGHBOURS = 400  # rows whose nearest neighbour is looked up


@dataclass(frozen=True, repr=False, eq=False)
class Runs:
    """Inputs `X` (rows, inputs) and targets `y` (rows, targets), which are NaN where they were not measured.

    If some inputs are `categorical` and hold names, `X` is an array of objects.
    """

    X: np.ndarray
    categorical: list[bool]
    y: np.ndarray
    std: np.ndarray | None
    """The targets' measured standard deviations (rows, targets), if any were named."""
    log_inputs: list[bool]
    log_outputs: list[bool]
    labels: Labels | None
    notes: tuple[str, ...]
    rows: tuple[int, ...]
    """Each row's number in its file."""

    def summary(self) -> str:
        """How the table was read."""
        return "\n".join(self.notes)

    __repr__ = summary


class _RunColumns(NamedTuple):
    """Indices of columns, by their part in the regression."""

    inputs: list[int]
    targets: list[int]
    std: list[int]
    ignored: list[int]


def runs_of(
    table: Table,
    *,
    inputs: Sequence[str] = (),
    targets: Sequence[str] = (),
    std: Sequence[str] = (),
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    log_inputs: Sequence[str] | None = None,
    log_outputs: Sequence[str] | None = None,
) -> Runs:
    """The rows of `table` that have a target. Columns that are not named are found as the module describes.

    `log_inputs` and `log_outputs` name the columns that are to be modelled as logarithms; all of them if empty.
    The `categorical` columns are inputs whose values are levels.
    """
    chosen = _RunColumns(*(table.find_all(names) for names in (inputs, targets, std, ignore)))
    factors = table.find_all(categorical)
    further = [column for column in factors if column not in chosen.inputs]
    refuse_named_twice(table, [column for columns in (*chosen, further) for column in columns])
    columns = _find_columns(table, chosen, further)
    y = table.matrix(columns.targets, missing=True)
    used = ~np.isnan(y).all(axis=1)
    if not used.any():
        raise InputError(
            f'{table.source}: the target "{table.name(columns.targets[0])}" has no values. Fill it in, or name another '
            "column with --target."
        )
    X = np.stack(
        [
            levels_of(table, column, missing=~used) if column in factors else table.numbers(column, missing=~used)
            for column in columns.inputs
        ],
        axis=1,
    )
    left_out = [column for column in range(len(table.labels)) if not any(column in listed for listed in columns)]
    if not chosen.inputs:
        _refuse_hidden_factors(table, _with_ranks_for_names(X), y, left_out)
    deviations = None
    if columns.std:
        sides = zip(columns.std, y.T, columns.targets, strict=True)
        each = [table.deviations(column, values, table.labels[target].unit) for column, values, target in sides]
        deviations = np.stack(each, axis=1)[used]
    labels = Labels(*(tuple(table.labels[column] for column in side) for side in (columns.inputs, columns.targets)))
    notes = [f"Read {table.summary()}"]
    if left_out:
        notes.append(f"Left out: {table.describe(left_out)}")
    if np.isnan(y).any():
        notes.append(f"Skipped an empty target in {table.name_rows(np.isnan(y).any(axis=1))}")
    return Runs(
        X=X[used],
        categorical=[column in factors for column in columns.inputs],
        y=y[used],
        std=deviations,
        log_inputs=_logarithmic(table, columns.inputs, log_inputs, used, "inputs", factors),
        log_outputs=_logarithmic(table, columns.targets, log_outputs, used, "outputs"),
        labels=labels if table.has_header else None,
        notes=tuple(notes),
        rows=tuple(np.asarray(table.rows)[used].tolist()),
    )


def levels_of(table: Table, column: int, *, missing: bool | np.ndarray = False) -> np.ndarray:
    """A categorical column: its numbers, or else its texts as objects, each spelt as where it first occurs."""
    if table.numbers_or_none(column) is not None:
        return table.numbers(column, missing=missing)
    texts = table.texts(column)
    is_empty = np.array([is_gap(text) for text in texts]) & ~np.asarray(missing)
    table.refuse(column, is_empty, "has no value. Fill it in, or remove the row.")
    spellings = {fold(text): text for text in reversed(texts)}
    return np.array([spellings[fold(text)] for text in texts], object)


def _with_ranks_for_names(X: np.ndarray) -> np.ndarray:
    columns = [np.unique(cells, return_inverse=True)[1] if isinstance(cells[0], str) else cells for cells in X.T]
    return np.stack(columns, axis=1).astype(float)


def _find_columns(table: Table, chosen: _RunColumns, further: list[int]) -> _RunColumns:
    """The columns that were `chosen` and those that are found, with the `further` ones among the inputs."""
    free = [column for column in range(len(table.labels)) if not any(column in listed for listed in (*chosen, further))]
    free = [column for column in free if not _is_remark(table, column) and not _is_spread(table, column)]
    counters = [column for column in free if _numbers_rows(table, column)]
    if len(free) - len(counters) >= (not chosen.inputs and not further) + (not chosen.targets):
        free = [column for column in free if column not in counters]
    targets = chosen.targets or free[-1:]
    if targets and not chosen.targets and table.sample(targets[0]) and not _is_input(table, targets[0]):
        problem = f'holds "{as_text(table.sample(targets[0])[0])[:60]}", which is not a number'
        row = next(row for row, cell in enumerate(table.columns[targets[0]]) if cell == table.sample(targets[0])[0])
        remedy = "As the last column it would be the target: name that with --target, or leave this out with --ignore."
        raise table.error(targets[0], row, f"{problem}. {remedy}")
    inputs = chosen.inputs
    if not inputs:
        inputs = [column for column in free if column not in targets and _is_input(table, column)]
        inputs = _without_restatements(table, inputs, targets, is_target_chosen=bool(chosen.targets))
    inputs = inputs + further if chosen.inputs else sorted(inputs + further)
    if not inputs or not targets:
        raise InputError(f"{table.source} needs a column of numbers for an input, and another for the target.")
    if chosen.std and len(chosen.std) != len(targets):
        raise InputError(f"--std names {len(chosen.std)} columns for {len(targets)} targets. Give one for each.")
    names = [table.labels[column].name for column in inputs + targets]
    for column, name in zip(inputs + targets, names, strict=True):
        if not name or names.count(name) > 1:
            problem = f'two columns called "{name}"' if name else "a column of numbers without a name"
            raise InputError(f"{table.source} has {problem}. Name it anew, or leave it out with --ignore {column + 1}.")
    return chosen._replace(inputs=inputs, targets=targets)


def _is_input(table: Table, column: int) -> bool:
    """Whether a column has numbers, or cells in their place, which are refused when it is read."""
    return table.holds_measurements(column) or any(map(is_number, table.sample(column)))


def _is_remark(table: Table, column: int) -> bool:
    """Whether a column describes the runs and cannot be a result: notes, names, dates, or one text throughout."""
    label, sample = table.labels[column], table.sample(column)
    if table.holds_measurements(column):
        return False
    if _REMARKS.fullmatch(label.name) or is_identifier(label.name):
        return True
    if label.unit or not sample or any(map(is_number, sample)):
        return False
    return len(set(sample)) == 1 or all(_DATE.match(str(cell)) for cell in sample)


def _is_spread(table: Table, column: int) -> bool:
    """Whether a column is another's standard deviation, as y_std is beside y."""
    own = words(table.labels[column].name)
    rest = [word for word in own if word not in SPREAD_WORDS]
    others = [[word for word in words(label.name) if word != "mean"] for label in table.labels]
    return own in _BARE_SPREADS or (rest != own and bool(rest) and rest in others)


def _numbers_rows(table: Table, column: int) -> bool:
    if not is_identifier(table.labels[column].name):
        return False
    values = table.numbers_or_none(column)
    return values is None or relations.counts_rows(values)


def _restates(table: Table, column: int, others: list[int]) -> list[int]:
    """The `others` that a column is named after and computed from, as "1/T" is from "T"."""
    label = table.labels[column]
    own = set(words(label.name))
    originals = [other for other in others if other != column and set() < set(words(table.labels[other].name)) <= own]
    # Of two columns with the same name, the later one is the copy.
    originals = [other for other in originals if other < column or set(words(table.labels[other].name)) != own]
    if not originals or (values := table.numbers_or_none(column)) is None:
        return []
    sources = [source for other in originals if (source := table.numbers_or_none(other)) is not None]
    return originals if relations.is_computed(values, sources) else []


def _without_restatements(table: Table, inputs: list[int], targets: list[int], is_target_chosen: bool) -> list[int]:
    """The inputs without those that are computed from other columns, or that a target merely restates."""
    kept = [column for column in inputs if not _restates(table, column, inputs + targets)]
    for target in targets:
        originals = _restates(table, target, kept)
        if originals and not is_target_chosen:
            raise InputError(
                f'{table.source}: the last column, "{table.labels[target]}", is computed from '
                f'"{table.labels[originals[0]]}". Name the target with --target.'
            )
        if len(originals) == 1 and len(kept) > 1:
            kept.remove(originals[0])
    return kept


def _refuse_hidden_factors(table: Table, X: np.ndarray, y: np.ndarray, left_out: list[int]) -> None:
    """Refuse a left-out column of text under whose values like inputs give different targets.

    Where its groups were run at inputs of their own, as different machines are, one function can describe them all.
    """
    for column in left_out:
        groups = None if table.is_numeric(column) else groups_of(table, column, X)
        if groups is None:
            continue
        scaled = [target / (np.nanmax(abs(target), initial=0.0) or 1.0) for target in y.T]
        if _were_run_alike(X, groups) and any(are_different_curves(X, target, groups, X.shape[1]) for target in scaled):
            name, values = table.name(column), list(dict.fromkeys(groups.tolist()))
            raise InputError(
                f'{table.source}: like inputs give different targets under "{name}" ({name_values(values)}). '
                f'Make it an input with --categorical "{name}", choose rows with --where "{name}={values[0]}", or '
                f'pool all rows with --ignore "{name}".'
            )


def _were_run_alike(X: np.ndarray, groups: np.ndarray) -> bool:
    """Whether the groups share most of their settings, or are mixed among each other as in a random design."""
    settings = np.unique(X, axis=0, return_inverse=True)[1].ravel()
    pairs = np.array([setting for setting, _ in set(zip(settings.tolist(), groups.tolist(), strict=True))])
    if np.mean(np.bincount(pairs)[settings] > 1) > 0.5:
        return True
    rows = np.flatnonzero(~np.isnan(X).any(axis=1))
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_NEIGHBOURS]
    spread = X[rows].std(axis=0)
    distances = sum((x[:, None] - x) ** 2 for x in (X[rows] / np.where(spread > 0, spread, 1)).T)
    nearest = rows[np.argmin(distances + np.diag(np.full(len(rows), np.inf)), axis=1)]
    return bool(np.mean(groups[nearest] != groups[rows]) > _MIXED)


def _logarithmic(
    table: Table,
    columns: list[int],
    names: Sequence[str] | None,
    used: np.ndarray,
    side: str,
    factors: Sequence[int] = (),
) -> list[bool]:
    """For each of the inputs or outputs `columns`, whether it is among `names`. Those must be positive."""
    chosen = [] if names is None else table.find_all(names) or [each for each in columns if each not in factors]
    for column in chosen:
        if column not in columns or column in factors:
            raise InputError(
                f'--log-{side} names "{table.name(column)}", which is not among the {side} that are quantities.'
            )
        values = table.numbers(column, missing=True)
        table.refuse(column, (values <= 0) & used, "is not positive, so it has no logarithm.")
    return [column in chosen for column in columns]
