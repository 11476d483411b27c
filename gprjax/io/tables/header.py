"""Finding a table's header among titles, export details and a row of units."""

import re
from collections import Counter
from typing import NamedTuple

from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.tables.cells import Cell, is_gap, is_number, is_text
from gprjax.io.tables.csv_writer import unguard
from gprjax.io.tables.sheet import Row
from gprjax.io.tables.units import is_unit

_BRACKETS = str.maketrans("（）［］", "()[]")
_FAILED = re.compile(r"[<>≤≥~]|#[A-Z/0]+[!?]|(ca\.?|approx\.?|about) ?\d|[\d.,]+[*?]|(n\.d\.?|bdl|lo[dq])$", re.I)
_NO_UNIT = ("-", "–", "—", "")


class Header(NamedTuple):
    """The columns' labels (None if the table has no header), the first row of data, and the rows left out above."""

    labels: list[Label] | None
    first_row: int
    skipped: list[int]


def parse_label(text: str) -> Label:
    """The name and unit in "c (g/L)", "c [g/L]", "c / mM", "c, g/L" or "c in g/L"."""
    text = " ".join(unguard(text).translate(_BRACKETS).split())
    label = Label.parse(text)
    if label.unit:
        return Label(label.name, "" if label.unit in _NO_UNIT else label.unit)
    match = re.fullmatch(r"(.+?)(?: ?/ ?|, | in )(.+)", text)
    split = match and _is_plainly_unit(match[2]) and not _is_plainly_unit(match[1])  # "mS/cm" is one name
    return Label(*match.groups()) if match and split else Label(text)


def parse_labels(names: list[str]) -> list[Label]:
    """`parse_label` for a whole header, where brackets may also tell columns apart, as in q(A) and q(B)."""
    labels = [parse_label(name) for name in names]
    counts = Counter(label.name for label in labels)
    shared = {label for label in labels if label.name and label.unit and counts[label.name] > 1}
    return [
        Label(f"{label.name}({label.unit})") if label in shared and not _is_plainly_unit(label.unit) else label
        for label in labels
    ]


def find_header(head: list[Row], source: str) -> Header:
    """The header is the last row of names above the first row that looks like the bulk of the data."""
    counts = [sum(map(is_number, cells)) for _, cells in head]
    if not any(counts):
        raise InputError(f"{source} holds no rows of numbers{' near its top' if head else ''}. Is it the right file?")
    rich = [position for position, count in enumerate(counts) if 2 * count > max(counts)]
    votes = Counter[int]()
    for position in rich:
        for column, cell in enumerate(head[position][1]):
            votes[column] += is_number(cell) - is_text(cell)
    numeric = {column for column, vote in votes.items() if vote > 0}

    def within(position: int) -> list[Cell]:
        return [cell for column, cell in enumerate(head[position][1]) if column in numeric]

    def names_columns(position: int) -> bool:
        cells = within(position)
        # "Na" is a name here, not a gap; and pandas leaves the name of its first column empty.
        named = sum(cell != "" for cell in cells) + (cells[:1] == [""])
        return any(map(is_text, cells)) and not any(map(is_number, cells)) and 2 * named > len(numeric)

    anchor = next((position for position in rich if not any(map(is_text, within(position)))), rich[0])
    above = [position for position in range(anchor) if names_columns(position)]
    if not numeric and rich[0] > 0:
        above = [rich[0] - 1]
    if not above and anchor and counts[anchor - 1] == 0 and sum(map(is_text, head[anchor - 1][1])) > 1:
        above = [anchor - 1]  # names for only some of the columns
    # A row such as "n.d., n.d." or "-, -" under the names is data or units, not a second header.
    while len(above) > 1 and above[-2] == above[-1] - 1:
        lower = [str(cell) for cell in within(above[-1])]
        if not (
            _is_unit_row(head[above[-1]][1]) or any(map(_FAILED.match, lower)) or len(lower) > len(set(lower)) == 1
        ):
            break
        above.pop()
    if not above:
        start = next(position for position, count in enumerate(counts) if count and not _is_comment(head[position][1]))
        return Header(None, head[start][0], [number for number, _ in head[:start]])
    top = above[-1]
    names = [cell if isinstance(cell, str) else f"{cell:g}" for cell in head[top][1]]
    if names[0] == "#" and len(names) > len(head[anchor][1]):  # as numpy.savetxt writes a header
        del names[0]
    names[0] = re.sub(r"^#\s*(?=\w)", "", names[0])
    labels, start = parse_labels(names), top + 1
    if _is_unit_row(head[start][1]):
        for column, cell in enumerate(head[start][1][: len(labels)]):
            if (unit := _bare(cell)) not in _NO_UNIT:
                labels[column] = Label(labels[column].name, unit)
        start += 1
    return Header(labels, head[start][0], [number for number, _ in head[:top]])


def _is_comment(cells: list[Cell]) -> bool:
    return str(cells[0]).startswith("#") and not is_gap(cells[0])


def _bare(cell: Cell) -> str:
    return re.sub(r"^[(\[](.*)[)\]]$", r"\1", str(cell).translate(_BRACKETS)).strip()


def _is_plainly_unit(text: str) -> bool:
    return len(text) > 1 and is_unit(text)


def _is_unit_row(cells: list[Cell]) -> bool:
    filled = [str(cell) for cell in cells if not is_gap(cell)]
    if not filled or any(map(is_number, cells)):
        return False
    units = [cell for cell in filled if cell in _NO_UNIT or cell != _bare(cell) or is_unit(cell)]
    # Single letters, such as T, C, m and L, are as often names.
    return 2 * len(units) >= len(filled) and any(len(cell) > 1 or cell in _NO_UNIT for cell in units)
