"""Batch measurements, from one table or several, as the arrays that an isotherm is fitted to."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gprjax.core.errors import InputError
from gprjax.core.labels import Label, Labels
from gprjax.io.tables import units
from gprjax.io.tables.batch_columns import BatchColumns, Choice, find_layout
from gprjax.io.tables.cells import is_gap
from gprjax.io.tables.header import parse_label
from gprjax.io.tables.reader import read_table
from gprjax.io.tables.roles import condition_step, role_of
from gprjax.io.tables.table import Table, fold, name_rows

Names = str | Sequence[str]


@dataclass(frozen=True, repr=False, eq=False)
class Batch:
    """Concentrations `c` (rows, components), loadings `q` (rows, states) and `conditions` (rows, conditions).

    `q` is NaN where it was not measured. `std` holds measured standard deviations of `q`, if there are any.
    """

    c: np.ndarray
    q: np.ndarray
    conditions: np.ndarray
    std: np.ndarray | None
    nbound: tuple[int, ...]
    labels: Labels
    notes: tuple[str, ...]

    def summary(self) -> str:
        """How the tables were read."""
        return "\n".join(self.notes)

    __repr__ = summary

    def fit(self, kernel: Any = None, **options: Any) -> Any:
        """`fit_isotherm` on these data, with their names and units."""
        from gprjax.binding import fit_isotherm

        conditions = self.conditions if self.conditions.size else None
        own: Any = {"conditions": conditions, "std": self.std, "labels": self.labels}
        return fit_isotherm(self.c, self.q, kernel, self.nbound, **(own | options))


def read_batch(
    *sources: Any,
    c: Names = (),
    q: Names = (),
    std: Names = (),
    conditions: Names = (),
    levels: Mapping[str, Sequence[float]] | None = None,
    nbound: Sequence[int] = (),
    initial: Names = (),
    volume: Names = (),
    resin: Names = (),
    ignore: Names = (),
    **reading: str | None,
) -> Batch:
    """Read the batch data in one or more files, frames or `Table`s. `reading` goes to `read_table`.

    Columns are found by their names unless `c`, `q`, `std`, `initial`, `volume` or `resin` name them. Without loadings,
    q = (initial - c) volume / resin. `conditions` names columns such as salt or pH, and `levels` gives a condition one
    value per source, as in {"salt (M)": [0, 0.1]}. Published isotherms at several temperatures get that condition.
    """
    if not sources:
        raise InputError("No table was given. Name at least one file.")
    tables = [read_table(source, **reading) for source in sources]
    named = (c, q, std, initial, volume, resin, conditions, ignore)
    fields: list[Any] = [[value] if isinstance(value, str) else list(value) for value in named]
    choice = Choice(*fields, list(nbound))  # pyright: ignore[reportCallIssue]
    for name, values in (levels or {}).items():
        if len(values) != len(tables):
            raise InputError(f'"{name}" has {len(values)} levels for {len(tables)} files. Give one for each file.')
        tables = [_with_column(table, parse_label(name), value) for table, value in zip(tables, values, strict=True)]
        choice = choice._replace(conditions=[*choice.conditions, name])
    if len(tables) > 1 and all(table.facts for table in tables):
        choice = _compare_published(tables, choice, bool(levels))
    first, *others = (_read_one(table, choice) for table in tables)
    for batch, table in zip(others, tables[1:], strict=True):
        first = _join(first, batch, table.source)
    return first


def _with_column(table: Table, label: Label, values: Any) -> Table:
    """`table` with a column added, in place of any of the same name."""
    kept = [column for column in range(len(table.labels)) if column not in table.matches(label.name)]
    return replace(
        table,
        labels=(*(table.labels[column] for column in kept), label),
        columns=[*(table.columns[column] for column in kept), np.full(len(table), values, dtype=float)],
    )


def _compare_published(tables: list[Table], choice: Choice, has_levels: bool) -> Choice:
    for fact in ("adsorbate",) if has_levels else ("adsorbate", "adsorbent"):
        kinds = dict.fromkeys(table.facts[fact] for table in tables)
        if len({fold(kind) for kind in kinds}) > 1:
            remedy = 'Give each file\'s level, as in --condition "salt (M)=0,0.1".' * (fact == "adsorbent")
            raise InputError(f"The files differ in their {fact} ({'; '.join(kinds)}). {remedy or 'Fit them apart.'}")
    if any(fold(parse_label(name).name) == "temperature" for name in (*choice.conditions, *choice.ignore)):
        return choice
    kelvins = [table.numbers("temperature", unit="K")[0] for table in tables if table.matches("temperature")]
    varies = len(kelvins) == len(tables) and np.ptp(kelvins) > 0.5
    return choice._replace(conditions=[*choice.conditions, *["temperature"] * bool(varies)])


def complete_fractions(table: Table, names: Sequence[str]) -> Table:
    """For two components of which the table gives one's fraction, y_A, the table with y_B = 1 - y_A added."""
    present = [name for name in names if table.matches(name)]
    if len(names) != 2 or len(present) != 1 or any(role_of(name).kind != "fraction" for name in names):
        return table
    share, other = table.numbers(present[0], missing=True), names[1 - names.index(present[0])]
    if np.any((share < 0) | (share > 1)):
        return table
    return _with_column(replace(table, notes=[*table.notes, f"{other} = 1 - {present[0]}"]), Label(other), 1 - share)


def _as_mixture(table: Table) -> Table:
    roles = [(role_of(label.name), label.name) for label in table.labels]
    fractions = [(role, name) for role, name in roles if role.kind in ("fraction", "concentration")]
    loaded = {role.tag for role, _ in roles if role.kind == "loading"}
    if len(fractions) != 1 or len(loaded) != 2 or fractions[0][0].tag not in loaded:
        return table
    ((role, name),) = fractions
    return complete_fractions(table, [name, "_".join([name[0], *(loaded - {role.tag}).pop()])])


def _read_one(table: Table, choice: Choice) -> Batch:
    table = table if choice.c else _as_mixture(table)
    layout = find_layout(table, choice)
    inputs = layout.c + layout.conditions

    def stack(columns: list[int], missing: Any = True) -> np.ndarray:
        return np.stack([table.numbers(column, missing=missing) for column in columns], axis=1)

    if layout.amounts:
        q, outputs, how = _mass_balance(table, layout)
    else:
        q, outputs, how = stack(layout.q), [table.labels[column] for column in layout.q], ""
    measured = ~np.isnan(q)
    for state in np.flatnonzero(~measured.any(axis=0))[:1]:
        raise InputError(
            f'{table.source}: "{outputs[state]}" has no values. Fill it in, or leave it out with --ignore.'
        )
    kept = measured.any(axis=1)
    X = stack(inputs, ~kept)
    std = None
    if layout.std:
        pairs = zip(layout.std, outputs, strict=True)
        std = np.stack([table.numbers(column, missing=True, unit=label.unit) for column, label in pairs], axis=1)
        for row, state in np.argwhere(measured & ~(std >= 0))[:1]:
            remedy = "Fill it in, or leave the column out with --ignore."
            raise table.error(layout.std[state], row, f"must hold a standard deviation of zero or more. {remedy}")
    labels = Labels(tuple(table.labels[column] for column in inputs), tuple(outputs))
    if not table.has_header and len(layout.c) == len(outputs) == 1:
        labels = Labels((Label("c"), *labels.inputs[1:]), (Label("q"),))
    notes = _describe(table, layout, outputs, _unused(table, layout, choice))
    notes += [f"  {how}"] * bool(how)
    for state in np.flatnonzero(~measured.all(axis=0)):
        gaps = [table.rows[row] for row in np.flatnonzero(~measured[:, state]).tolist()]
        notes.append(f"  skipped, with no value of {outputs[state].name}: {name_rows(gaps)}")
    c, conditions = np.split(X[kept], [len(layout.c)], axis=1)
    return Batch(c, q[kept], conditions, None if std is None else std[kept], layout.nbound, labels, tuple(notes))


def _mass_balance(table: Table, layout: BatchColumns) -> tuple[np.ndarray, list[Label], str]:
    """The loadings (initial - final) volume / resin, their labels, and a note."""
    if max(layout.nbound) > 1:
        raise InputError(f"{table.source}: each initial concentration needs its own final one. Give --initial and --c.")
    volume, resin = (table.labels[column] for column in layout.amounts)
    if bool(volume.unit) != bool(resin.unit):
        raise InputError(f'{table.source}: give units for both "{volume}" and "{resin}", as in "volume (mL)".')
    parsed = units.parse(resin.unit)
    by_mass = parsed is not None and parsed.above == {"mass": 1}
    finals = [column for column, count in zip(layout.c, layout.nbound, strict=True) if count]
    liquid = table.numbers(layout.amounts[0], missing=True, unit="mL")
    solid = table.numbers(layout.amounts[1], missing=True, unit="g" if by_mass else "mL")
    loadings, labels = [], []
    for initial, final in zip(layout.q, finals, strict=True):
        name, unit = table.labels[final].name, table.labels[final].unit or table.labels[initial].unit
        taken = table.numbers(initial, missing=True, unit=unit) - table.numbers(final, missing=True)
        for column, amount in zip(layout.amounts, (liquid, solid), strict=True):
            for row in np.flatnonzero(~(amount > 0) & ~np.isnan(taken))[:1]:
                raise table.error(column, row, "must be above zero for a mass balance. Correct it, or remove the row.")
        meaning = units.parse(unit)
        if by_mass and meaning:
            part = "mg" if "mass" in meaning.above else "mmol"
            taken, unit = units.convert(taken, unit, f"{part}/mL"), f"{part}/g"
        else:
            unit = (f"{unit} mL/g" if by_mass else f"{unit} resin") if unit and resin.unit else ""
        loadings.append(taken * liquid / solid)
        tag = [word for word in re.findall(r"[^\W_]+", name) if word.casefold() in role_of(name, raw=True).tag]
        labels.append(Label("_".join(["q", *(tag or [name] * (len(finals) > 1))]), unit))
    initials = ", ".join(table.labels[column].name for column in layout.q)
    return np.stack(loadings, axis=1), labels, f"by mass balance from {initials}, {volume} and {resin}"


def _unused(table: Table, layout: BatchColumns, choice: Choice) -> list[int]:
    """The columns that take no part. One that looks like a condition and varies would spoil the fit unseen."""
    used = {*layout.c, *layout.q, *layout.std, *layout.conditions, *layout.amounts}
    unused = [i for i, label in enumerate(table.labels) if i not in used and (label.name or table.is_numeric(i))]
    for column in set(unused) - {table.find(name) for name in choice.ignore}:
        name = table.labels[column].name
        step = condition_step(name)
        if step is None:
            continue
        if table.is_numeric(column):
            values = table.numbers(column, missing=True)
            low, high = np.nanmin(values), np.nanmax(values)
            varies = f"runs from {low:g} to {high:g}" * bool(high - low > step)
        else:
            kinds = list({fold(str(cell)): cell for cell in table.columns[column] if not is_gap(cell)}.values())
            varies = f'holds both "{kinds[0]}" and "{kinds[1]}"' if len(kinds) > 1 else ""
        if varies:
            raise InputError(
                f'{table.source}: "{name}" {varies}, so the rows are not one isotherm. Make a column of numbers an '
                f'input with --condition "{name}", or give --ignore "{name}".'
            )
    return unused


def _describe(table: Table, layout: BatchColumns, outputs: list[Label], unused: list[int]) -> list[str]:
    def listed(columns: list[int]) -> str:
        return ", ".join(str(table.labels[column]) or f"column {column + 1}" for column in columns)

    notes, states = [f"Read {table.summary()}"], iter(outputs)
    for column, count in zip(layout.c, layout.nbound, strict=True):
        loadings = ", ".join(str(next(states)) for _ in range(count))
        what = f"loading{'s' * (count > 1)} {loadings}" if count else "no loading, so it does not bind"
        notes.append(f"  concentration {table.labels[column]}: {what}")
    extras = {"conditions": layout.conditions, "measured standard deviations": layout.std, "not used": unused}
    return notes + [f"  {title}: {listed(columns)}" for title, columns in extras.items() if columns]


def _join(first: Batch, second: Batch, source: str) -> Batch:
    """The rows of both, in the first one's order of components and its units."""

    def aligned(values: np.ndarray, own: Sequence[Label], wanted: Sequence[Label]) -> np.ndarray:
        table = Table(source, tuple(own), list(values.T), range(len(values)))
        if len(own) != len(wanted):
            names = ", ".join(map(str, wanted))
            raise InputError(f"{source} does not have the columns of the first file ({names}). Fit them apart.")
        columns = [table.numbers(0 if len(own) == 1 else name, missing=True, unit=unit) for name, unit in wanted]
        return np.stack(columns, axis=1) if columns else values

    if (first.std is None) != (second.std is None):
        raise InputError(f"Only some files have standard deviations (see {source}). Add them to all, or to none.")
    split, own_split = first.c.shape[1], second.c.shape[1]
    ours, theirs = first.labels, second.labels
    parts = {
        "c": aligned(second.c, theirs.inputs[:own_split], ours.inputs[:split]),
        "conditions": aligned(second.conditions, theirs.inputs[own_split:], ours.inputs[split:]),
        "q": aligned(second.q, theirs.outputs, ours.outputs),
    }
    if second.std is not None:
        parts["std"] = aligned(second.std, theirs.outputs, ours.outputs)
    joined = {name: np.concatenate([getattr(first, name), values]) for name, values in parts.items()}
    return replace(first, **joined, notes=first.notes + tuple(note for note in second.notes if note not in first.notes))
