"""Finding a table's header among titles and export details, and splitting each name from its unit.

The header is the last row of names above the first row that looks like the bulk of the data. It may be completed by
the row above it, as when "mean" and "SD" stand under one merged "q", and by a row of units below it.
"""

import re
from collections import Counter
from itertools import zip_longest
from typing import NamedTuple

from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.tables import roles
from gprjax.io.tables.cells import Cell, as_text, is_failed_number, is_gap, is_number, is_text
from gprjax.io.tables.csv_writer import unguard
from gprjax.io.tables.sheet import Row
from gprjax.io.tables.units import is_unit

_WIDE_BRACKETS = str.maketrans("（）［］", "()[]")
_NO_UNIT = ("-", "–", "—", "")
_QUANTITIES = ("concentration", "initial", "loading")


class Header(NamedTuple):
    """The columns' labels (None if the table has no header), the first row of data, and the rows left out above.

    `blocks` are the headings over sets of columns that repeat side by side, as in "Resin A" and "Resin B" over c and q.
    """

    labels: list[Label] | None
    first_row: int
    skipped: list[int]
    blocks: tuple[str, ...] = ()


def parse_label(text: str) -> Label:
    """The name and unit in "c (g/L)", "c [g/L]", "c / mM", "c, g/L", "c in g/L" or "c_g/L"."""
    text = " ".join(unguard(text).translate(_WIDE_BRACKETS).split())
    label = Label.parse(text)
    if label.unit and not _is_argument(label):
        return Label(label.name, "" if label.unit in _NO_UNIT else label.unit)
    quotient = r"([^/]*?[^/, ])(?:,? | in |_)((?:g|[^\W_]{2,}\d?)/.+)"
    for pattern in (quotient, r"(.+?)(?: ?/ ?|, | in )(.+)"):
        parts = re.fullmatch(pattern, text)
        if parts and is_plainly_unit(parts[2]) and not is_plainly_unit(parts[1]):  # "mS/cm" is one name
            return Label(parts[1], parts[2])
    return Label(text)


def _is_argument(label: Label) -> bool:
    """Whether the brackets of a name such as "ln(Ce)" or "1/(qe)" belong to a formula."""
    return label.name.lower() in ("ln", "lg", "log", "log10", "sqrt", "1/")


def parse_labels(names: list[str]) -> list[Label]:
    """`parse_label` for a whole header, where brackets may also tell columns apart, as in q(A) and q(B)."""
    labels = [parse_label(name) for name in names]
    counts = Counter(label.name for label in labels)
    for column, (name, unit) in enumerate(labels):
        if name and unit and counts[name] > 1 and not is_plainly_unit(unit):
            labels[column] = Label(f"{name}({unit})")
    return labels


def is_plainly_unit(text: str) -> bool:
    """Whether `text` is a unit and no single letter, since T, C, m and L are as often names."""
    return len(text) > 1 and is_unit(text)


def without_brackets(cell: Cell) -> str:
    """A cell of a row of units, such as "[mg/g]", as the unit alone."""
    unit = re.sub(r"^[(\[](.*)[)\]]$", r"\1", as_text(cell).translate(_WIDE_BRACKETS)).strip()
    return "" if unit in _NO_UNIT else unit


def find_header(head: list[Row], source: str) -> Header:
    """The header among the first rows of a sheet."""
    numbers, rows = [number for number, _ in head], [cells for _, cells in head]
    counts = [sum(map(is_number, cells)) for cells in rows]
    if not any(counts):
        raise InputError(f"{source} holds no rows of numbers{' near its top' if head else ''}. Is it the right file?")
    top = _row_of_names(rows, counts)
    if top is None:
        start = next(position for position, count in enumerate(counts) if count and not _is_comment(rows[position]))
        return Header(None, numbers[start], numbers[:start])
    if top + 2 < len(rows) and _subdivides(rows[top], rows[top + 1]):
        top += 1
    start = top + 1
    labels, blocks = parse_labels(_names(rows[top], len(rows[start]))), ()
    if top > 0 and numbers[top - 1] == numbers[top] - 1 and not _is_comment(rows[top - 1]):
        completed, blocks = _complete(labels, rows[top - 1])
        if completed != labels:
            labels, top = completed, top - 1
    if _is_unit_row(rows[start]):
        for column, cell in enumerate(rows[start][: len(labels)]):
            labels[column] = Label(labels[column].name, without_brackets(cell) or labels[column].unit)
        start += 1
    return Header(labels, numbers[start], numbers[:top], blocks)


def _row_of_names(rows: list[list[Cell]], counts: list[int]) -> int | None:
    """The position of the row that names the columns of numbers. `counts` are the numbers in each row."""
    most = max(counts)
    bulk = [position for position, count in enumerate(counts) if 2 * count > most]
    columns = enumerate(zip_longest(*(rows[position] for position in bulk), fillvalue=""))
    numeric = {column for column, cells in columns if sum(map(is_number, cells)) > sum(map(is_text, cells))}
    if not numeric and bulk[0] > 0:
        return bulk[0] - 1
    # From here on, only the cells in columns of numbers count.
    over_numbers = [[cell for column, cell in enumerate(cells) if column in numeric] for cells in rows]
    first_data = next((position for position in bulk if not any(map(is_text, over_numbers[position]))), bulk[0])
    candidates = [position for position in range(first_data) if _names_most(over_numbers[position], len(numeric))]
    if not candidates:
        # A header may name only some of the columns, and may number the replicates under those names.
        above = [position for position in range(first_data) if counts[position] == 0][-1:]
        if above and sum(map(is_text, rows[above[0]])) > 1:
            adjoins = above[0] == first_data - 1 or _subdivides(rows[above[0]], rows[above[0] + 1])
            return above[0] if adjoins else None
        return None
    # A row such as "g/L, mg/g", "n.d., n.d." or "-, -" under the names is units or data, not a second header.
    top = candidates.pop()
    while top - 1 in candidates and (_is_unit_row(rows[top]) or _stands_for_numbers(over_numbers[top])):
        top = candidates.pop()
    return top


def _names_most(cells: list[Cell], columns: int) -> bool:
    # "Na" is a name here, not a gap; and pandas leaves the name of its first column empty.
    named = sum(cell != "" for cell in cells) + (cells[:1] == [""])
    return any(map(is_text, cells)) and not any(map(is_number, cells)) and 2 * named > columns


def _stands_for_numbers(cells: list[Cell]) -> bool:
    all_alike = len(cells) > 1 and len(set(cells)) == 1 and not _is_qualifier(as_text(cells[0]))
    return all_alike or any(map(is_failed_number, cells))


def _subdivides(upper: list[Cell], lower: list[Cell]) -> bool:
    """Whether the row `lower` names the parts of a merged cell in `upper`, by words or by counting from 1."""
    filled = {column: as_text(cell) for column, cell in enumerate(lower) if cell != ""}
    under_blanks = [column for column in filled if column >= len(upper) or upper[column] == ""]
    if not any(column - 1 in filled for column in under_blanks) or _is_unit_row(lower):
        return False
    if all(map(_is_qualifier, filled.values())) and not any(map(is_number, filled.values())):
        return True
    counted = [text for column, text in filled.items() if column in under_blanks or column + 1 in under_blanks]
    starts_count = counted[:2] == ["1", "2"] and all(text.isdecimal() for text in counted)
    return starts_count and len(counted) == len(filled) and (lower[0] == "" or len(lower) < len(upper))


def _is_qualifier(name: str) -> bool:
    """Whether a name, such as "mean", "SD", "rep 2" or "B", cannot say what a column holds."""
    known = roles.MEAN_WORDS | roles.SPREAD_WORDS | roles.REPLICATE_WORDS | {"standard", "value", "a", "b"}
    return bool(name) and all(word in known or word.isdecimal() for word in roles.words(name)) and name not in _NO_UNIT


def _names(cells: list[Cell], width_of_data: int) -> list[str]:
    names = [as_text(cell) for cell in cells]
    if names[0] == "#" and len(names) > width_of_data:  # as numpy.savetxt writes a header
        del names[0]
    names[0] = re.sub(r"^#\s*(?=\w)", "", names[0])
    return names


def _complete(labels: list[Label], upper: list[Cell]) -> tuple[list[Label], tuple[str, ...]]:
    """The labels completed by the row above them, and any headings of blocks.

    A name in that row spans the empty cells to its right. It is joined only to labels that do not stand alone: empty
    and repeated ones, qualifiers, units, and those that are parts of a concentration or a loading.
    """
    if any(map(is_number, upper)) or len(upper) == 1:  # export details, or a title
        return labels, ()
    labels = labels + [Label("")] * (len(upper) - len(labels))
    starts = [column for column, cell in enumerate(upper) if cell != ""]
    counts = Counter(label.name for label in labels)
    completed, blocks = list(labels), []
    for start, stop in zip(starts, [*starts[1:], len(labels)], strict=True):
        heading = parse_label(as_text(upper[start]))
        heads_quantity = roles.role_of(heading.name).kind in _QUANTITIES
        # A heading such as "Values" over c, q and SD only groups names that stand alone.
        only_groups = not heads_quantity and any(
            roles.role_of(name).kind in _QUANTITIES for name, _ in labels[start:stop]
        )
        has_parts = (stop - start > 1 or "" in counts) and not only_groups
        for column in range(start, stop):
            name, unit = labels[column]
            follows_b = name == "C" and labels[column - 1].name == "B"
            is_quantity = roles.role_of(name).kind in _QUANTITIES and not follows_b
            if not name or is_plainly_unit(name):
                if name or column == start:
                    completed[column] = Label(heading.name, without_brackets(name) or heading.unit)
            elif is_quantity and counts[name] > 1 and not heads_quantity:
                completed[column] = Label(f"{name} {heading.name}", unit)
                blocks.append(heading.name)
            elif is_quantity and heads_quantity:
                completed[column] = Label(name, unit or heading.unit)
            elif counts[name] > 1 or ((_is_qualifier(name) or heads_quantity) and has_parts):
                completed[column] = Label(f"{heading.name} {name}", unit or heading.unit)
    return completed, tuple(dict.fromkeys(blocks))


def _is_comment(cells: list[Cell]) -> bool:
    return str(cells[0]).startswith("#") and not is_gap(cells[0])


def _is_unit_row(cells: list[Cell]) -> bool:
    filled = [str(cell) for cell in cells if not is_gap(cell)]
    if not filled or any(map(is_number, cells)):
        return False
    units = [cell for cell in filled if cell != without_brackets(cell) or is_unit(cell)]
    # Single letters, such as T, C, m and L, are as often names.
    return 2 * len(units) >= len(filled) and any(len(cell) > 1 or cell in _NO_UNIT for cell in units)
