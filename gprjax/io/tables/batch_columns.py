"""Which columns of a batch table are the concentrations, loadings and conditions of an isotherm."""

from collections.abc import Sequence
from typing import NamedTuple

from gprjax.core.errors import InputError
from gprjax.io.tables.roles import Role, condition_step, role_of
from gprjax.io.tables.table import Table

_NAME_THEM = "Name the columns c and q (c_A, q_A, ... for several components), or give --c and --q."


class Choice(NamedTuple):
    """The columns that the user named. Whatever is empty is found by name."""

    c: Sequence[str] = ()
    q: Sequence[str] = ()
    std: Sequence[str] = ()
    initial: Sequence[str] = ()
    volume: Sequence[str] = ()
    resin: Sequence[str] = ()
    conditions: Sequence[str] = ()
    ignore: Sequence[str] = ()
    nbound: Sequence[int] = ()


class BatchColumns(NamedTuple):
    """Column indices. `q` has one per bound state, component by component.

    In raw data, `q` points at the initial concentrations, and `amounts` at the liquid's volume and the resin.
    """

    c: list[int]
    q: list[int]
    nbound: tuple[int, ...]
    std: list[int]
    conditions: list[int]
    amounts: list[int]


def find_layout(table: Table, choice: Choice) -> BatchColumns:
    """Assign the table's columns, by the user's choice first and by their names otherwise."""
    given = {option: [table.find(name) for name in getattr(choice, option)] for option in Choice._fields[:-1]}
    taken = [column for columns in given.values() for column in columns]
    for column in taken:
        if taken.count(column) > 1:
            raise InputError(f'The column "{table.labels[column].name}" is named twice. Give each column one role.')
    free = [column for column, label in enumerate(table.labels) if column not in taken and label.name]

    def named(option: str, kind: str) -> list[int]:
        return given[option] or [column for column in free if roles[column].kind == kind]

    roles = [role_of(label.name) for label in table.labels]
    amounts = [named("volume", "volume"), named("resin", "resin")]
    raw = bool(given["initial"]) or (not named("q", "loading") and any(amounts))
    if raw:
        roles = [role_of(label.name, raw=True) for label in table.labels]
    c, q = named("c", "concentration"), named("initial", "initial") if raw else named("q", "loading")
    if raw and q:
        for found, what, option in zip(amounts, ("liquid volume", "amount of resin"), ("volume", "resin"), strict=True):
            if len(found) != 1:
                raise InputError(f"{table.source}: a mass balance needs one column with the {what}. Give --{option}.")
    elif not q and named("initial", "initial") + [
        i for i in c if role_of(table.labels[i].name, raw=True).kind == "initial"
    ]:
        raise InputError(
            f"{table.source} has initial concentrations but no loadings. For a mass balance, add columns called "
            "volume and resin, or give --volume and --resin."
        )
    else:
        raw = False
    if not given["c"] and not raw:
        c = _without_feeds(table, c, q, roles)
    c = c or [column for column in free if roles[column].kind == "fraction" and len(q) > 1]
    if not c or not q:
        rest = [column for column in free if column not in c + q and table.is_numeric(column)]
        if len(rest) != (not c) + (not q) or raw:
            names = ", ".join(f'"{label}"' for label in table.labels if label.name)
            which = "concentrations and which are loadings" if not (c or q) else "loadings" if c else "concentrations"
            raise InputError(f"{table.source}: cannot tell which columns are {which} among {names}. {_NAME_THEM}")
        c, q = c or rest[:1], q or rest[-1:]
    _refuse_repeats(table, [] if given["c"] else c, roles)
    _refuse_repeats(table, [] if given["q"] or given["initial"] else q, roles)
    if not given["c"] and all(len(roles[i].tag) == 1 and _is_index(roles[i].tag[0]) for i in c):
        c = sorted(c, key=lambda column: roles[column].tag[0].zfill(4))  # c_A before c_B, wherever they stand
    listed, given_std = q, given["std"]
    q, nbound = _by_component(table, c, q, roles, choice.nbound, ordered=bool(given["q"] or given["initial"]))
    if given_std and len(given_std) != len(q):
        raise InputError(f"--std names {len(given_std)} columns, but there are {len(q)} loadings. Give one for each.")
    std = [given_std[listed.index(i)] for i in q] if given_std else _spreads(table, named("std", "std"), q, roles)
    return BatchColumns(c, q, nbound, std, given["conditions"], [found[0] for found in amounts] if raw else [])


def _is_index(word: str) -> bool:
    return len(word) == 1 or word.isdigit()


def _without_feeds(table: Table, c: list[int], q: list[int], roles: list[Role]) -> list[int]:
    """Beside loadings, c0 and Cf1 are feeds, unless a loading such as q0 makes them a component.

    Beside a plain c and q, so is anything else, such as "Stock concentration", apart from a salt.
    """
    loaded = {roles[column].tag for column in q} | {roles[column].tag[:-1] for column in q}
    plain = all(any(not roles[column].tag for column in columns) for columns in (c, q))

    def is_feed(column: int) -> bool:
        tag = roles[column].tag
        numbered = bool({"0", "o", "i"} & set(tag)) or (tag[:1] == ("f",) and len(tag) > 1)
        return tag not in loaded and (numbered or (plain and condition_step(table.labels[column].name) is None))

    return [column for column in c if not is_feed(column)] or c


def _refuse_repeats(table: Table, columns: list[int], roles: list[Role]) -> None:
    seen: dict[Role, int] = {}
    for column in columns:
        first = seen.setdefault(roles[column], column)
        if first != column and roles[column].kind:
            raise InputError(
                f'{table.source}: columns {first + 1} and {column + 1} ("{table.labels[first]}" and '
                f'"{table.labels[column]}") name the same thing. Put replicates in rows, or choose with --c and --q.'
            )


def _by_component(
    table: Table, c: list[int], q: list[int], roles: list[Role], nbound: Sequence[int], *, ordered: bool
) -> tuple[list[int], tuple[int, ...]]:
    """The loadings in the order of their components, and how many each component has."""
    if nbound:
        if len(nbound) != len(c) or sum(nbound) != len(q) or min(nbound) < 0:
            raise InputError(
                f"--nbound needs one count for each of the {len(c)} components, adding up to the {len(q)} loadings."
            )
        return q, tuple(nbound)
    if not ordered:
        q = sorted(q, key=lambda column: [word.zfill(4) for word in roles[column].tag])
    tags = {roles[column].tag: position for position, column in enumerate(c)}
    if len(c) == 1 and (ordered or len(q) == 1):
        return q, (len(q),)
    owners = []
    for column in q:
        tag = roles[column].tag
        state = tag[:-1] if tag and tag[-1].isdigit() else tag
        owners.append(next((tags[key] for key in (tag, state, tuple(w for w in tag if w != "e")) if key in tags), -1))
    if -1 not in owners and len(tags) == len(c):
        return [q[i] for i in sorted(range(len(q)), key=owners.__getitem__)], tuple(map(owners.count, range(len(c))))
    if ordered and len(q) == len(c):
        return q, (1,) * len(c)
    orphan = table.labels[q[owners.index(-1) if -1 in owners else 0]]
    raise InputError(
        f'{table.source}: cannot tell which concentration "{orphan}" belongs to. Name them alike (c_A and q_A), or '
        "choose with --c, --q and --nbound. A column such as salt or pH needs --condition."
    )


def _spreads(table: Table, spreads: list[int], q: list[int], roles: list[Role]) -> list[int]:
    """The standard deviation of each loading, if the table has any."""
    by_tag = {roles[column].tag: column for column in spreads}
    if len(q) == 1 and () in by_tag:
        return [by_tag[()]]
    found = [by_tag.get(roles[column].tag) for column in q]
    if None in found and any(column is not None for column in found):
        raise InputError(
            f'{table.source}: "{table.labels[q[found.index(None)]]}" has no column of standard deviations, but other '
            "loadings have. Add one, or leave the others out with --ignore."
        )
    return [column for column in found if column is not None]
