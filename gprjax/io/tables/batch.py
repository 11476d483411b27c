"""Reading batch data, under one rule: every row and column is used, is known to have no effect, or stops the run.

A table passes through these steps, each in a module of its own:

1. `claims` gives each column the role that the user or its name suggests.
2. `replicates` turns columns that repeat one measurement into rows.
3. `batch_columns` checks the roles against the numbers, and arrives at one reading.
4. `mass_balance` gives the loadings, and keeps the initial concentrations.
5. `batch_rows` leaves out desorption, and makes sure that no other column hides several isotherms.
6. `batch_joining` puts several files together.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gprjax.core.errors import InputError
from gprjax.core.labels import Label, Labels
from gprjax.io.tables import batch_rows
from gprjax.io.tables.batch_columns import BatchColumns, find_columns
from gprjax.io.tables.batch_data import Batch
from gprjax.io.tables.batch_joining import join
from gprjax.io.tables.claims import ColumnChoice, claims_of
from gprjax.io.tables.header import parse_label
from gprjax.io.tables.mass_balance import Loadings, loadings_of
from gprjax.io.tables.reader import TableSource, Where, read_table
from gprjax.io.tables.replicates import with_replicates_as_rows
from gprjax.io.tables.roles import allowed_scatter, is_pressure, role_of
from gprjax.io.tables.table import Table, fold, name_values

__all__ = ["Batch", "complete_fractions", "read_batch"]

Names = str | Sequence[str]

_FILE = "file"
"""What `ignore` takes to pool files that lie on different curves."""
_SAME_TEMPERATURE = 0.5
"""Published temperatures within this many kelvins, such as 298 and 298.15, are the same."""


def read_batch(
    *sources: TableSource,
    c: Names = (),
    q: Names = (),
    std: Names = (),
    conditions: Names = (),
    levels: Mapping[str, Sequence[float]] | None = None,
    components: Sequence[str] = (),
    nbound: Sequence[int] = (),
    initial: Names = (),
    volume: Names = (),
    resin: Names = (),
    ignore: Names = (),
    where: Where | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Batch:
    """Read the batch data in one or more files, frames or `Table`s.

    Columns are found by their names and numbers unless `c`, `q`, `std`, `initial`, `volume` or `resin` name them, and
    `ignore` leaves some out. Without loadings, q = (initial - c) volume / resin. `nbound` is each component's number of
    bound states; any further loadings are replicates.

    `conditions` names columns such as salt or pH. `levels` gives a condition one value per source, as in
    {"salt (M)": [0, 0.1]}, and published isotherms at several temperatures get that condition by themselves.
    `components` names the component of each source that holds a pure isotherm. The last four options are those of
    `read_table`.
    """
    if not sources:
        raise InputError("No table was given. Name at least one file.")
    tables = [read_table(source, decimal=decimal, sheet=sheet, encoding=encoding, where=where) for source in sources]
    choice = ColumnChoice(
        c=_listed(c),
        q=_listed(q),
        std=_listed(std),
        initial=_listed(initial),
        volume=_listed(volume),
        resin=_listed(resin),
        conditions=_listed(conditions),
        ignore=_listed(ignore),
        nbound=list(nbound),
    )
    for name, values in (levels or {}).items():
        if len(values) != len(tables):
            raise InputError(f'"{name}" has {len(values)} levels for {len(tables)} files. Give one for each file.')
        tables = [table.with_column(parse_label(name), value) for table, value in zip(tables, values, strict=True)]
        choice = choice._replace(conditions=[*choice.conditions, name])
    if components and len(components) != len(tables):
        raise InputError(f"--component has {len(components)} names for {len(tables)} files. Give one for each file.")
    if len(tables) == 1:
        return _named(_read_one(tables[0], choice), components[0] if components else "")
    return _read_several(tables, choice, components, has_levels=bool(levels))


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _read_several(tables: list[Table], choice: ColumnChoice, components: Sequence[str], has_levels: bool) -> Batch:
    pools_files = _FILE in choice.ignore
    if not any(table.matches(_FILE) for table in tables):
        choice = choice._replace(ignore=[name for name in choice.ignore if name != _FILE])
    if all(table.facts for table in tables):
        if not has_levels and not pools_files:
            _refuse_several_adsorbents(tables)
        if _need_temperature(tables, choice):
            choice = choice._replace(conditions=[*choice.conditions, "temperature"])
        adsorbates = [table.facts["adsorbate"] for table in tables]
        if not components and len(set(map(fold, adsorbates))) > 1:
            components = adsorbates
    names = components or [""] * len(tables)
    batches = [_named(_read_one(table, choice), name) for table, name in zip(tables, names, strict=True)]
    batch = join(batches)
    if not pools_files:
        _refuse_conditions_between(tables, choice)
        files = np.repeat(np.arange(len(batches)).astype(str), [len(each.c) for each in batches])
        if batch_rows.are_several_isotherms(np.hstack([batch.c, batch.conditions]), batch.q, files, len(batch.nbound)):
            raise InputError(
                f"The files ({', '.join(table.source for table in tables)}) lie on different curves. Give each one's "
                'level of a condition, as in --condition "salt (M)=0,0.1", or its component with --component, or pool '
                f"them with --ignore {_FILE}."
            )
    return batch


def _refuse_several_adsorbents(tables: list[Table]) -> None:
    adsorbents = {fold(table.facts["adsorbent"]): table.facts["adsorbent"] for table in tables}
    if len(adsorbents) > 1:
        raise InputError(
            f"The files differ in their adsorbent ({name_values(list(adsorbents.values()))}). Give each file's level, "
            f'as in --condition "salt (M)=0,0.1", or pool them with --ignore {_FILE}.'
        )


def _need_temperature(tables: list[Table], choice: ColumnChoice) -> bool:
    """Whether published isotherms differ in temperature, and the user has not said what to do about it."""
    if any(fold(parse_label(name).name) == "temperature" for name in (*choice.conditions, *choice.ignore)):
        return False
    kelvins = [table.numbers("temperature", unit="K")[0] for table in tables if table.matches("temperature")]
    return len(kelvins) == len(tables) and bool(np.ptp(kelvins) > _SAME_TEMPERATURE)


def _refuse_conditions_between(tables: list[Table], choice: ColumnChoice) -> None:
    """Refuse a condition that has one level in each file, but not the same in all."""
    first = tables[0]
    settled = first.find_all([*choice.c, *choice.conditions, *choice.ignore])
    for column, (name, unit) in enumerate(first.labels):
        if column in settled or allowed_scatter(name) is None or role_of(name).kind != "other":
            continue
        having = [table for table in tables if len(table.matches(name)) == 1]
        if all(table.numbers_or_none(table.find(name)) is not None for table in having):
            cells = [value for table in having for value in table.numbers(name, missing=True, unit=unit).tolist()]
        else:
            cells = [text for table in having for text in table.texts(table.find(name))]
        batch_rows.refuse_varying_condition(Table("The files", (Label(name),), [cells], range(len(cells))), 0)


def _named(batch: Batch, component: str) -> Batch:
    """A pure isotherm with its columns named after its `component`. That of a mixture has its own names."""
    if not component or len(batch.nbound) > 1:
        return batch
    (name, unit), *conditions = batch.labels.inputs
    concentration = Label(f"{'p' if is_pressure(name) else 'c'}_{component}", unit)
    outputs = [Label(f"q_{component}_{state}", own.unit) for state, own in enumerate(batch.labels.outputs, 1)]
    if len(outputs) == 1:
        outputs = [Label(f"q_{component}", outputs[0].unit)]
    return replace(batch, labels=Labels((concentration, *conditions), tuple(outputs)))


def complete_fractions(table: Table, names: Sequence[str]) -> Table:
    """For two components of which the table gives one's fraction, y_A, the table with y_B = 1 - y_A added."""
    present = [name for name in names if table.matches(name)]
    if len(names) != 2 or len(present) != 1 or any(role_of(name).kind != "fraction" for name in names):
        return table
    share, other = table.numbers(present[0], missing=True), names[1 - names.index(present[0])]
    if np.any((share < 0) | (share > 1)):
        return table
    return replace(table, notes=[*table.notes, f"{other} = 1 - {present[0]}"]).with_column(Label(other), 1 - share)


def _as_binary_mixture(table: Table) -> Table:
    """A table with two loadings and the fraction of one of their components, with the other's fraction added."""
    roles = {label.name: role_of(label.name) for label in table.labels}
    inputs = [name for name, role in roles.items() if role.kind in ("fraction", "concentration")]
    loaded = {role.tag for role in roles.values() if role.kind == "loading"}
    if len(inputs) != 1 or len(loaded) != 2 or roles[inputs[0]].tag not in loaded:
        return table
    (other,) = loaded - {roles[inputs[0]].tag}
    return complete_fractions(table, [inputs[0], "_".join([inputs[0][0], *other])])


def _read_one(table: Table, choice: ColumnChoice) -> Batch:
    table = table if choice.c else _as_binary_mixture(table)
    branch = batch_rows.branch_column(table)
    keeps_desorption = branch in table.find_all([*choice.ignore, *choice.conditions])
    if branch is not None and not keeps_desorption:
        table = batch_rows.without_marked_desorption(table, branch)
    claims = with_replicates_as_rows(claims_of(table, choice))
    table, columns = claims.table, find_columns(claims)
    unused = [column for column in range(len(table.labels)) if column not in columns.used() + claims.absorbed]
    unused = [column for column in unused if table.labels[column].name or table.sample(column)]
    unexplained = [column for column in unused if column not in claims.chosen["ignore"]]
    loadings = loadings_of(table, columns)
    if not keeps_desorption:
        others = [column for column in unexplained if column != branch]
        falling = batch_rows.unmarked_desorption(table, columns, loadings.q, others)
        if falling.any():
            table = batch_rows.without_desorption(table, falling, f", since {table.name(columns.c[0])} falls again")
            loadings = loadings_of(table, columns)
    batch = _as_batch(table, columns, loadings, unused)
    batch_rows.refuse_hidden_curves(table, columns, loadings.q, unexplained)
    if not claims.chosen["q"]:
        batch_rows.refuse_falling_loading(table, columns, loadings.q)
    return batch


def _as_batch(table: Table, columns: BatchColumns, loadings: Loadings, unused: list[int]) -> Batch:
    """The rows that have a loading."""
    measured = ~np.isnan(loadings.q)
    for label, has_values in zip(loadings.labels, measured.any(axis=0), strict=True):
        if not has_values:
            raise InputError(f'{table.source}: "{label}" has no values. Fill it in, or leave it out with --ignore.')
    kept = measured.any(axis=1)
    std = None
    if columns.std:
        deviations = zip(columns.std, loadings.q.T, loadings.labels, strict=True)
        std = np.stack([table.deviations(column, q, label.unit) for column, q, label in deviations], axis=1)[kept]
    labels = Labels(tuple(table.labels[column] for column in columns.c + columns.conditions), tuple(loadings.labels))
    if not table.has_header and len(columns.c) == len(labels.outputs) == 1:
        labels = Labels((Label("c"), *labels.inputs[1:]), (Label("q"),))
    return Batch(
        c=table.matrix(columns.c, missing=~kept)[kept],
        q=loadings.q[kept],
        conditions=table.matrix(columns.conditions, missing=~kept)[kept],
        std=std,
        nbound=columns.nbound,
        labels=labels,
        notes=tuple(_describe(table, columns, loadings, unused)),
        initial=None if loadings.initial is None else loadings.initial[kept],
        phase_ratio=None if loadings.phase_ratio is None else loadings.phase_ratio[kept],
        rows=np.asarray(table.rows)[kept],
        sources=(table.source,) * int(kept.sum()),
    )


def _describe(table: Table, columns: BatchColumns, loadings: Loadings, unused: list[int]) -> list[str]:
    """The lines of the summary, which account for every column and row."""
    notes, states = [f"Read {table.summary()}"], iter(loadings.labels)
    for column, count in zip(columns.c, columns.nbound, strict=True):
        own = ", ".join(str(next(states)) for _ in range(count))
        what = f"loading{'s' * (count > 1)} {own}" if count else "no loading, so it does not bind"
        notes.append(f"  concentration {table.labels[column]}: {what}")
    initial = columns.initial if columns.q and loadings.initial is not None else []
    extras = {
        "conditions": columns.conditions,
        "measured standard deviations": columns.std,
        "initial concentrations": initial,
        "not used": [column for column in unused if column not in initial],
    }
    notes += [f"  {title}: {table.describe(listed)}" for title, listed in extras.items() if listed]
    if not columns.q:
        notes.append(f"  by mass balance from {table.describe(columns.initial + columns.amounts)}")
    for label, q in zip(loadings.labels, loadings.q.T, strict=True):
        if np.isnan(q).any():
            notes.append(f"  skipped, with no value of {label.name}: {table.name_rows(np.isnan(q))}")
    return notes
