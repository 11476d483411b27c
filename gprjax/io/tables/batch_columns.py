"""Which columns of a batch table are the concentrations and loadings of an isotherm.

`claims` gives each column the role that its name suggests. Here the numbers have their say: they expose an initial
concentration under any name, and a column that only restates another. What is still missing is taken from the columns
with unfamiliar names, but only if there is no choice among them. Any remaining doubt is an error that names the option
which settles it.
"""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from gprjax.core.errors import InputError
from gprjax.io.tables import relations, units
from gprjax.io.tables.claims import Claims
from gprjax.io.tables.replicates import names_a_state
from gprjax.io.tables.roles import Role, RoleKind, allowed_scatter, is_bare_spread, names_a_level, words
from gprjax.io.tables.table import name_values

_NAME_THEM = "Name the columns c and q (c_A, q_A, ... for several components), or give --c and --q."
_MOST_RIVALS = 12
"""Among more columns than this, no pairs are searched for a mass balance."""


class BatchColumns(NamedTuple):
    """Indices of columns. `q` and `std` have one per bound state, and `initial` one per component that binds.

    `amounts` are the liquid's volume and the resin. A list is empty where the table has no such columns; without `q`,
    the loadings come from a mass balance.
    """

    c: list[int]
    q: list[int]
    nbound: tuple[int, ...]
    std: list[int]
    conditions: list[int]
    initial: list[int]
    amounts: list[int]

    def used(self) -> list[int]:
        """The columns from which the concentrations, conditions, loadings and their deviations are taken."""
        return [*self.c, *self.conditions, *(self.q or self.initial + self.amounts), *self.std]


def find_columns(claims: Claims) -> BatchColumns:
    """The one reading of the claims."""
    amounts = claims.of_kind("volume") + claims.of_kind("resin")
    if claims.chosen["initial"] and amounts and not claims.chosen["q"]:
        claims = claims.without(claims.of_kind("loading"))
    is_raw = not claims.of_kind("loading") and bool(claims.of_kind("initial")) and len(amounts) > 1
    if not is_raw:
        claims = _with_loading_by_unit(claims)
    if not claims.chosen["c"]:
        claims = _without_side_concentrations(_with_initial_by_numbers(claims))
    if not claims.chosen["q"]:
        claims = _without_restated_loadings(claims)
    claims = _with_guesses(claims, is_raw)
    c, listed = _components(claims), claims.of_kind("initial" if is_raw else "loading")
    _refuse_repeats(claims, c + listed)
    states, nbound = _by_component(claims, c, listed)
    std, conditions = _spreads(claims, states), claims.chosen["conditions"]
    if is_raw:
        return BatchColumns(c, [], nbound, std, conditions, initial=states, amounts=_amounts(claims))
    initial = _initials(claims, [column for column, count in zip(c, nbound, strict=True) if count])
    is_one_of_each = len(amounts) == 2 and len(claims.of_kind("volume")) == 1
    return BatchColumns(c, states, nbound, std, conditions, initial, amounts if is_one_of_each else [])


def _values(claims: Claims, column: int) -> np.ndarray:
    """A column's numbers for comparing it with others; all NaN if it has none, or has broken cells."""
    values = claims.table.numbers_or_none(column)
    return np.full(len(claims.table), np.nan) if values is None else values


def _unfamiliar(claims: Claims) -> list[int]:
    """The columns of varying measurements whose names say nothing."""
    table, columns = claims.table, sorted(claims.of_kind("") + claims.of_kind("fraction"))
    return [column for column in columns if len(set(table.sample(column))) >= min(2, len(table))]


def _with_loading_by_unit(claims: Claims) -> Claims:
    """Where no name is a loading's, the only column in a unit such as mg/g is the loading."""
    found = [column for column in _unfamiliar(claims) if units.is_per_adsorbent(claims.table.labels[column].unit)]
    return (
        claims.with_roles({found[0]: Role("loading")}) if len(found) == 1 and not claims.of_kind("loading") else claims
    )


def _with_initial_by_numbers(claims: Claims) -> Claims:
    """Of two columns that differ by a fixed multiple of the one loading, the larger is the initial concentration."""
    loadings, named = claims.of_kind("loading"), claims.of_kind("concentration")
    rivals = named + _unfamiliar(claims) + claims.of_kind("initial")
    if len(loadings) != 1 or not 2 <= len(rivals) <= _MOST_RIVALS:
        return claims
    values = {column: _values(claims, column) for column in rivals + loadings}
    for initial, final in permutations(rivals, 2):
        may_be_final = claims.roles[final].kind != "initial"
        if may_be_final and relations.balance_ratio(values[initial], values[final], values[loadings[0]]):
            tag = claims.roles[loadings[0]].tag
            return claims.with_roles({initial: Role("initial", tag), final: Role("concentration", tag)})
    return claims


def _without_side_concentrations(claims: Claims) -> Claims:
    """Keep the concentrations that are components: those with a loading, and those that are there but do not bind."""
    table, c, loadings = claims.table, claims.of_kind("concentration"), claims.of_kind("loading")
    tags = {column: claims.roles[column].tag for column in c}
    loaded = {tag for column in loadings for tag in (claims.roles[column].tag, claims.roles[column].tag[:-1])}
    owners = [column for column in c if tags[column] in loaded] if loadings else []
    dropped = []
    for position, column in enumerate(c):
        values, is_condition = _values(claims, column), allowed_scatter(table.labels[column].name) is not None
        if column in owners:
            twins = [other for other in c[:position] if tags[other] == tags[column]]
            drop = _is_in_another_unit(claims, column, twins)
        elif owners:
            # c_salt is a component. "Salt concentration" is none, nor is "Stock concentration" beside a plain c and q.
            is_beside_plain = all(not tags[owner] for owner in owners)
            sources = [_values(claims, other) for other in owners + loadings]
            if is_condition:
                drop = words(table.labels[column].name)[0] not in ("c", "cp")
            else:
                drop = is_beside_plain or relations.is_computed(values, sources)
        elif len(c) == 1:
            # "Salt concentration" has a few levels, and another column holds what the isotherm is against.
            has_levels = len(np.unique(values)) <= len(values) / 2
            drop = bool(loadings and _unfamiliar(claims)) and (is_condition or has_levels)
        else:
            drop = len(loadings) == 1 and (is_condition or _is_in_another_unit(claims, column, c[:position]))
        if drop:
            dropped.append(column)
    return claims.without(dropped)


def _is_in_another_unit(claims: Claims, column: int, originals: list[int]) -> bool:
    labels = claims.table.labels
    others = [other for other in originals if labels[other].unit != labels[column].unit]
    return any(relations.is_proportional(_values(claims, column), _values(claims, other)) for other in others)


def _without_restated_loadings(claims: Claims) -> Claims:
    """Drop a loading that repeats one in another unit, or that has no component and is computed from the others."""
    c, loadings = claims.of_kind("concentration"), claims.of_kind("loading")
    components = {claims.roles[column].tag for column in c} or {()}
    owned = [column for column in loadings if claims.roles[column].tag in components]
    dropped = []
    for position, column in enumerate(loadings):
        tag = claims.roles[column].tag
        twins = [other for other in loadings[:position] if claims.roles[other].tag == tag]
        if _is_in_another_unit(claims, column, twins):
            dropped.append(column)
        elif owned and column not in owned and not any(word.isdecimal() for word in tag):
            values, sources = _values(claims, column), c + owned + claims.of_kind("std")
            is_fixed = len(values) >= relations.FEWEST_ROWS and relations.is_constant(values)
            if is_fixed or relations.is_computed(values, [_values(claims, other) for other in sources]):
                dropped.append(column)
    return claims.without(dropped)


def _with_guesses(claims: Claims, is_raw: bool) -> Claims:
    """Fill a missing concentration or loading from the columns with unfamiliar names, if there is no choice."""
    table, fractions = claims.table, claims.of_kind("fraction")
    if not claims.of_kind("concentration") and len(claims.of_kind("loading")) > 1 and fractions:
        return claims.with_roles({column: Role("concentration", claims.roles[column].tag) for column in fractions})
    needed: tuple[RoleKind, ...] = ("concentration",) if is_raw else ("concentration", "loading")
    missing: list[RoleKind] = [kind for kind in needed if not claims.of_kind(kind)]
    if not missing:
        return claims
    if claims.of_kind("initial") and "loading" in missing:
        _amounts(claims)
    candidates = _unfamiliar(claims)
    if "loading" in missing and claims.of_kind("volume") and claims.of_kind("resin") and len(table.labels) > 2:
        raise InputError(
            f"{table.source} has a volume and an amount of resin, but no column that is named as a loading or as an "
            "initial concentration. Give --q for the first, or --initial for a mass balance."
        )
    if [label.name.lower() for label in table.labels] == ["liquid", "solid"]:
        candidates = [0, 1]
    if len(candidates) == len(missing):
        return claims.with_roles({column: Role(kind) for column, kind in zip(candidates, missing, strict=True)})
    names = name_values([str(label) for label in table.labels if label.name])
    if not candidates and missing == ["loading"]:
        raise InputError(
            f"{table.source} has no loading among {names}, nor the initial concentration, volume and resin that would "
            "give one. Name the loading with --q, or those three with --initial, --volume and --resin."
        )
    if not candidates and claims.of_kind("initial"):
        raise InputError(
            f"{table.source} has an initial concentration among {names}, but none at equilibrium, which an isotherm is "
            "fitted against. Add it, or name it with --c."
        )
    which = " and which are ".join(f"{kind}s" for kind in missing)
    raise InputError(f"{table.source}: cannot tell which columns are {which} among {names}. {_NAME_THEM}")


def _amounts(claims: Claims) -> list[int]:
    """The columns of the liquid's volume and of the resin, which a mass balance needs."""
    volume, resin = claims.of_kind("volume"), claims.of_kind("resin")
    if not volume and not resin:
        raise InputError(
            f"{claims.table.source} has initial concentrations but no loadings. For a mass balance, add columns called "
            "volume and resin, or give --volume and --resin. If a column holds the loading, name it with --q."
        )
    for found, what, option in ((volume, "liquid volume", "volume"), (resin, "amount of resin", "resin")):
        if len(found) != 1:
            raise InputError(f"{claims.table.source}: a mass balance needs one column of the {what}. Give --{option}.")
    return volume + resin


def _components(claims: Claims) -> list[int]:
    """The concentrations in order: the user's, that of letters and numbers as in c_A and c_B, or else the table's."""
    table, c = claims.table, claims.of_kind("concentration")
    if claims.chosen["c"]:
        return c
    tags = [claims.roles[column].tag for column in c]
    blocks = list(table.blocks) or [" ".join(tag) for tag in tags if names_a_level(tag)]
    if len(blocks) > 1 and len(c) > 1 and not claims.nbound:
        raise InputError(
            f"{table.source} has the same columns for {name_values(blocks)}. If these are separate isotherms, "
            "choose one with --c and --q. If they are the components of a mixture, give --nbound with their counts."
        )
    if all(len(tag) == 1 and (len(tag[0]) == 1 or tag[0].isdecimal()) for tag in tags):
        return sorted(c, key=lambda column: _sorting_key(claims, column))
    return c


def _sorting_key(claims: Claims, column: int) -> list[str]:
    return [word.zfill(4) for word in claims.roles[column].tag]  # 2 comes before 10


def _refuse_repeats(claims: Claims, columns: list[int]) -> None:
    table = claims.table
    seen: dict[Role, int] = {}
    for column in columns:
        first = seen.setdefault(claims.roles[column], column)
        if first != column and not claims.is_chosen(column) and not claims.nbound:
            raise InputError(
                f'{table.source}: columns {first + 1} and {column + 1} ("{table.labels[first]}" and '
                f'"{table.labels[column]}") name the same thing. Choose with --c and --q, or give --ignore for one.'
            )


def _by_component(claims: Claims, c: list[int], states: list[int]) -> tuple[list[int], tuple[int, ...]]:
    """The loadings (or initial concentrations) in the order of their components, and how many each component has."""
    is_users_order = claims.is_chosen(states[0])
    if claims.nbound:
        if len(claims.nbound) != len(c) or sum(claims.nbound) != len(states) or min(claims.nbound) < 0:
            raise InputError(
                f"--nbound needs a count for each of the {len(c)} components, adding up to the {len(states)} loadings."
            )
    elif len(c) == len(states) == 1:
        return states, (1,)
    if not is_users_order:
        states = sorted(states, key=lambda column: _sorting_key(claims, column))
    owners = [_owner(claims, c, column) for column in states]
    if None not in owners and not (claims.nbound and is_users_order):
        nbound = tuple(map(owners.count, c))
        if claims.nbound in ((), nbound):
            return [
                state for column in c for state, owner in zip(states, owners, strict=True) if owner == column
            ], nbound
    if claims.nbound:
        return states if is_users_order else sorted(states), claims.nbound
    if is_users_order and len(states) == len(c):
        return states, (1,) * len(c)
    orphan = claims.table.labels[states[owners.index(None)]]
    raise InputError(
        f'{claims.table.source}: cannot tell which concentration "{orphan}" belongs to. Name them alike (c_A and q_A), '
        "or choose with --c, --q and --nbound. A column such as salt or pH needs --condition."
    )


def _owner(claims: Claims, c: list[int], column: int) -> int | None:
    """The one concentration that a loading is named after."""
    tag = claims.roles[column].tag
    owners = [other for other in c if claims.roles[other].tag == tag]
    if owners:
        namesakes = [other for other in claims.of_kind(claims.roles[column].kind) if claims.roles[other].tag == tag]
        return owners[0] if len(owners) == len(namesakes) == 1 else None
    if tag and tag[-1].isdecimal():
        owners = [other for other in c if claims.roles[other].tag == tag[:-1]]
    # q_1 alone may be the loading of c, whereas q_1 and q_2 are states only where they name their component.
    is_alone = len(claims.of_kind(claims.roles[column].kind)) == 1
    if len(c) == 1 and not claims.roles[c[0]].tag:
        stems = {claims.roles[other].tag[:-1] for other in claims.of_kind(claims.roles[column].kind)}
        owners = c if len(stems) == 1 else []
    return owners[0] if len(owners) == 1 and (is_alone or names_a_state(claims, column)) else None


def _initials(claims: Claims, binding: list[int]) -> list[int]:
    """The initial concentration of each component that binds, if the table has them for all."""
    found = claims.of_kind("initial")
    if len(found) == len(binding) and (len(found) == 1 or claims.chosen["initial"]):
        return found
    by_tag = {claims.roles[column].tag: column for column in found}
    tags = [claims.roles[column].tag for column in binding]
    return [by_tag[tag] for tag in tags] if all(tag in by_tag for tag in tags) else []


def _spreads(claims: Claims, states: list[int]) -> list[int]:
    """The standard deviation of each loading, if the table has any."""
    table, spreads = claims.table, claims.of_kind("std")
    if claims.chosen["std"]:
        listed = claims.of_kind(claims.roles[states[0]].kind)
        if len(spreads) != len(states):
            raise InputError(f"--std names {len(spreads)} columns for {len(states)} loadings. Give one for each.")
        return [spreads[listed.index(column)] for column in states]
    found: dict[int, int] = {}
    for spread in spreads:
        state = _measured_by(claims, spread, states)
        if state is not None and found.setdefault(state, spread) != spread:
            both = name_values([table.labels[column].name for column in (found[state], spread)])
            raise InputError(f"{table.source}: {both} both state one loading's uncertainty. Choose with --std.")
    if lacking := [column for column in states if found and column not in found]:
        raise InputError(
            f'{table.source}: "{table.labels[lacking[0]]}" has no column of standard deviations, but other '
            "loadings have. Add one, or leave the others out with --ignore."
        )
    return [found[column] for column in states if found]


def _measured_by(claims: Claims, spread: int, states: list[int]) -> int | None:
    """The loading whose standard deviation a column is. A bare "SD" goes with the measurement to its left."""
    tag = claims.roles[spread].tag
    if not is_bare_spread(claims.table.labels[spread].name):
        namesakes = [column for column in states if claims.roles[column].tag == tag or (not tag and len(states) == 1)]
        return namesakes[0] if namesakes else None
    if spread - 1 in states:
        return spread - 1
    is_of_concentration = spread - 1 in claims.of_kind("concentration") + claims.of_kind("initial")
    stands_before = spread < min(states) or len(claims.of_kind("std")) > 1
    return states[0] if len(states) == 1 and not (is_of_concentration and stands_before) else None
