"""The role that each column of a batch table claims: by the user's choice first, and by its name and unit otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gprjax.core.errors import InputError
from gprjax.io.tables import units
from gprjax.io.tables.roles import Role, RoleKind, is_desorption, is_pressure, role_of
from gprjax.io.tables.table import Table

_KIND_OF_OPTION: dict[str, RoleKind] = {
    "c": "concentration",
    "q": "loading",
    "std": "std",
    "initial": "initial",
    "volume": "volume",
    "resin": "resin",
    "conditions": "other",
    "ignore": "other",
}
_INITIAL_MARKS = ("0", "o", "i")
"""As in c0, Co and Ci."""


class ColumnChoice(NamedTuple):
    """The columns that the user named, and the bound states per component. Whatever is empty is found in the table."""

    c: Sequence[str] = ()
    q: Sequence[str] = ()
    std: Sequence[str] = ()
    initial: Sequence[str] = ()
    volume: Sequence[str] = ()
    resin: Sequence[str] = ()
    conditions: Sequence[str] = ()
    ignore: Sequence[str] = ()
    nbound: Sequence[int] = ()


@dataclass(frozen=True)
class Claims:
    """A table with a role for each column. The steps that follow narrow these down to one reading."""

    table: Table
    roles: list[Role]
    chosen: dict[str, list[int]]
    """The columns that the user named for each field of `ColumnChoice`, in the user's order."""
    nbound: tuple[int, ...]
    absorbed: list[int] = field(default_factory=list)
    """The columns whose numbers other columns now hold: replicates that became rows, and their summaries."""

    def of_kind(self, kind: RoleKind) -> list[int]:
        """The columns that claim a kind of role, in the user's order or else in the table's."""
        named = [column for option, columns in self.chosen.items() for column in columns]
        order = dict.fromkeys([*named, *range(len(self.roles))])
        return [column for column in order if self.roles[column].kind == kind]

    def is_chosen(self, column: int) -> bool:
        """Whether the user named a column."""
        return any(column in columns for columns in self.chosen.values())

    def with_roles(self, changes: dict[int, Role]) -> "Claims":
        """The same claims, with new roles for some columns."""
        return replace(self, roles=[changes.get(column, role) for column, role in enumerate(self.roles)])

    def without(self, columns: Sequence[int]) -> "Claims":
        """The same claims, with some columns taking no part."""
        return self.with_roles(dict.fromkeys(columns, Role("other")))


def claims_of(table: Table, choice: ColumnChoice) -> Claims:
    """What each column of `table` is, as far as the user and the header tell."""
    chosen = {option: table.find_all(getattr(choice, option)) for option in _KIND_OF_OPTION}
    refuse_named_twice(table, [column for columns in chosen.values() for column in columns])
    roles = [_role_by_label(table, column) for column in range(len(table.labels))]
    claims = Claims(table, roles, chosen, tuple(choice.nbound))
    claims = _with_initials(_without_desorption(claims))
    tags = [role.tag for role in claims.roles]
    for option, columns in chosen.items():
        kind = _KIND_OF_OPTION[option]
        if columns and kind != "other":
            claims = claims.without(claims.of_kind(kind))
        claims = claims.with_roles({column: Role(kind, tags[column]) for column in columns})
    return claims


def refuse_named_twice(table: Table, columns: list[int]) -> None:
    """Refuse a column that the user gave two roles."""
    for column in columns:
        if columns.count(column) > 1:
            raise InputError(f'The column "{table.name(column)}" is named twice. Give each column one role.')


def _role_by_label(table: Table, column: int) -> Role:
    name, unit = table.labels[column]
    role = role_of(name)
    if table.sample(column) and not table.holds_measurements(column):  # "Loading buffer", or a resin's name
        return Role("other") if role.tag or role.kind not in ("concentration", "loading") else role
    meaning = units.parse(unit)
    if role.kind in ("volume", "resin") and meaning and not units.rules_out_concentration(unit):
        return Role("")  # "V (cm3/g)" and "Liquid (g/L)" are no amounts
    return Role("other") if not role.kind and units.rules_out_concentration(unit) else role


def _without_desorption(claims: Claims) -> Claims:
    """Columns such as q_des take no part, as long as there are other loadings."""
    falling = [column for column, label in enumerate(claims.table.labels) if is_desorption(label.name)]
    return claims.without(falling) if set(claims.of_kind("loading")) - set(falling) else claims


def _with_initials(claims: Claims) -> Claims:
    """c0 and Ci are initial concentrations, unless a loading such as q0 makes them a component's.

    P0 is a saturation pressure. Cf is a feed beside another concentration of its component, and else a final one.
    """
    loadings = [claims.roles[column].tag for column in claims.of_kind("loading")]
    loaded = {*loadings, *(tag[:-1] for tag in loadings)}
    tags = {column: claims.roles[column].tag for column in claims.of_kind("concentration")}
    changes = {}
    for column, tag in tags.items():
        marks = [position for position, word in enumerate(tag) if word in _INITIAL_MARKS]
        if tag in loaded:
            continue
        if tag[:1] == ("f",):
            changes[column] = Role("initial" if tag[1:] in tags.values() else "concentration", tag[1:])
        elif marks and is_pressure(claims.table.labels[column].name):
            changes[column] = Role("other")
        elif marks:
            changes[column] = Role("initial", tag[: marks[0]] + tag[marks[0] + 1 :])
    return claims.with_roles(changes)
