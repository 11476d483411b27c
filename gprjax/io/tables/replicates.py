"""Replicates that stand side by side, as in q1, q2 and q3, turned into rows.

Columns are a set of replicates if their names differ only by a count, and their numbers only by scatter. Where name
and numbers disagree, the user must say: several bound states taken for replicates, or the reverse, would multiply the
capacity.
"""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.tables import relations
from gprjax.io.tables.claims import Claims
from gprjax.io.tables.relations import Agreement
from gprjax.io.tables.roles import MEAN_WORDS, REPLICATE_WORDS, Role, words
from gprjax.io.tables.table import name_values

_Tag = tuple[str, ...]
_COUNT_IN_NAME = re.compile(rf"[\s_.(#-]*(({'|'.join(REPLICATE_WORDS)})[\s_.#]*)?(\d+|(?<=[\s_(q])[a-f])\)?$", re.I)
_LETTERS = "abcdef"


def with_replicates_as_rows(claims: Claims) -> Claims:
    """The claims on a longer table, in which the first column of each set of replicates holds all of the set."""
    loadings = claims.of_kind("loading")
    if claims.nbound and sum(claims.nbound) >= len(loadings) > 0:
        return claims
    sets = _sets_by_name(claims)
    means = [column for columns in sets for column in _means_among(claims, columns)]
    sets = [kept for columns in sets if len(kept := [column for column in columns if column not in means]) > 1]
    if any(claims.roles[columns[0]].kind == "concentration" for columns in sets):
        if not _are_repeated_experiments(claims, sets):
            return claims
    else:
        sets = [columns for columns in sets if _are_repeated_loadings(claims, columns)]
    if all(claims.roles[columns[0]].kind in ("std", "initial") for columns in sets):
        return claims
    return _stack(claims, sets, means)


def names_a_state(claims: Claims, column: int) -> bool:
    """Whether a loading's name has a component and then a number, as q_A_2 has."""
    tag = claims.roles[column].tag
    return len(tag) > 1 and tag[-1].isdecimal() and not REPLICATE_WORDS & set(tag)


def _stem_and_count(claims: Claims, column: int) -> tuple[_Tag, int]:
    """The words of a name without those that count replicates, and that count (0 if there is none)."""
    kind, tag = claims.roles[column]
    tag = tag if kind else tuple(words(claims.table.labels[column].name))
    stem, count = tag, 0
    components = [claims.roles[other].tag for other in claims.of_kind("concentration")]
    if tag and tag[-1].isdecimal():
        stem, count = tag[:-1], int(tag[-1])
    elif tag and kind == "loading" and tag[-1] in tuple(_LETTERS) and tag[:-1] in components and tag not in components:
        stem, count = tag[:-1], _LETTERS.index(tag[-1]) + 1
    return tuple(word for word in stem if word not in REPLICATE_WORDS | MEAN_WORDS), count


def _sets_by_name(claims: Claims) -> list[list[int]]:
    """The sets of columns whose names and units would let them be replicates."""
    table, loadings = claims.table, claims.of_kind("loading")
    concentrations = claims.of_kind("concentration")
    all_are_one = len(loadings) > 1 and len(concentrations) <= 1 and (claims.chosen["q"] or sum(claims.nbound) == 1)
    columns = [*concentrations, *claims.of_kind("initial"), *claims.of_kind("std"), *([] if all_are_one else loadings)]
    if not loadings and table.has_header:
        columns += claims.of_kind("")
    alike = defaultdict(list)
    for column in columns:
        alike[claims.roles[column].kind, _stem_and_count(claims, column)[0], table.labels[column].unit].append(column)
    # Numbers such as those in q_25 and q_40 are levels of something, not a count.
    sets = [each for each in alike.values() if max(_stem_and_count(claims, column)[1] for column in each) <= len(each)]
    return [each for each in sets if len(each) > 1] + ([loadings] if all_are_one else [])


def _means_among(claims: Claims, columns: list[int]) -> list[int]:
    """The one column of a set that has no count, if it is the mean of the others."""
    plain = [column for column in columns if _stem_and_count(claims, column)[1] == 0]
    if len(plain) != 1 or len(columns) < 3:
        return []
    table, others = claims.table, [column for column in columns if column not in plain]
    if MEAN_WORDS & set(words(table.labels[plain[0]].name)):
        return plain
    is_mean = relations.is_mean_of(table.numbers(plain[0], missing=True), table.matrix(others, missing=True))
    return plain if is_mean else []


def _values(claims: Claims, columns: list[int]) -> np.ndarray:
    unit = claims.table.labels[columns[0]].unit
    return np.stack([claims.table.numbers(column, missing=True, unit=unit) for column in columns], axis=1)


def _names(claims: Claims, columns: list[int]) -> str:
    return name_values([claims.table.labels[column].name for column in columns])


def _are_repeated_loadings(claims: Claims, columns: list[int]) -> bool:
    """Whether a set of loadings at the same concentrations are replicates. Deviations follow their loadings."""
    kind = claims.roles[columns[0]].kind
    if kind in ("std", "initial"):
        return kind == "std"
    if claims.nbound:
        return True
    verdict = relations.agreement(_values(claims, columns))
    if kind != "loading":
        return verdict is not Agreement.DIFFERENT
    components = {claims.roles[column].tag for column in claims.of_kind("concentration")}
    if len(components & {claims.roles[column].tag for column in columns}) > 1:
        return False
    if all(names_a_state(claims, column) for column in columns):
        if verdict is not Agreement.SCATTER or len(claims.table) < relations.FEWEST_ROWS:
            return False
        doubt = "are named like bound states, but agree like replicates"
    elif verdict is Agreement.DIFFERENT:
        doubt = "differ by more than replicates do"
    else:
        return True
    raise InputError(
        f"{claims.table.source}: {_names(claims, columns)} {doubt}. Give --nbound with each component's number of "
        f"bound states ({len(columns)} if these are states, 1 if they are replicates), or choose one column with --q."
    )


def _are_repeated_experiments(claims: Claims, sets: list[list[int]]) -> bool:
    """Whether c1, q1, c2, q2, ... repeat one experiment, rather than being the components of a mixture."""
    measured = [columns for columns in sets if claims.roles[columns[0]].kind in ("concentration", "loading")]
    in_sets = {column for columns in measured for column in columns}
    if len({len(columns) for columns in measured}) > 1 or not in_sets >= set(claims.of_kind("loading")):
        return False
    if claims.nbound:
        return len(claims.nbound) < len(claims.of_kind("concentration"))
    verdicts = {relations.agreement(_values(claims, columns)) for columns in measured}
    are_called_so = any(REPLICATE_WORDS & set(claims.roles[column].tag) for column in in_sets)
    if are_called_so and Agreement.DIFFERENT not in verdicts:
        return True
    if not are_called_so and (Agreement.DIFFERENT in verdicts or len(claims.table) < relations.FEWEST_ROWS):
        return False
    if verdicts == {Agreement.SCATTER}:
        return True
    raise InputError(
        f"{claims.table.source}: cannot tell whether {_names(claims, sorted(in_sets))} are replicates or the "
        "components of a mixture. Give --nbound with a count for each component (--nbound 1 for replicates of one)."
    )


def _stack(claims: Claims, sets: list[list[int]], means: list[int]) -> Claims:
    """Repeat the table once for each replicate. Columns keep their places, so the user's choices still hold."""
    table, count = claims.table, max(map(len, sets))
    longer = table.take(np.tile(np.arange(len(table)), count))
    labels, columns, notes, changes = list(table.labels), list(longer.columns), list(table.notes), {}
    in_sets = [column for each in sets for column in each]
    # A loading without replicates was measured once, and must not count several times.
    singles = [[column] for column in claims.of_kind("loading") if column not in in_sets + means]
    for each in sets + singles:
        values = np.full((count, len(table)), np.nan)
        values[: len(each)] = _values(claims, each).T
        columns[each[0]] = values.ravel()
    for each in sets:
        first, kind = each[0], claims.roles[each[0]].kind
        labels[first] = Label(_COUNT_IN_NAME.sub("", labels[first].name) or "q", labels[first].unit)
        changes[first] = Role(kind, _stem_and_count(claims, first)[0] if kind else ())
        notes.append(f"{_names(claims, each)} are replicates, and became rows")
    # The scatter among the rows now shows what a standard deviation over the replicates stated.
    spreads = [column for column in claims.of_kind("std") if column not in in_sets and not claims.is_chosen(column)]
    absorbed = [column for each in sets for column in each[1:]] + means + spreads
    if means or spreads:
        notes.append(f"left out as summaries of replicates: {table.describe(means + spreads)}")
    stacked = replace(longer, labels=tuple(labels), columns=columns, notes=notes)
    return replace(claims.with_roles(changes).without(absorbed), table=stacked, absorbed=absorbed)
