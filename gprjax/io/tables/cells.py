"""What one cell means: a number, a gap, a measurement that failed to be a number, or other text.

Labs write 1,234 and 1.234 for either of two numbers. A cell is therefore read under both decimal marks. Where both
readings exist and differ, the `Habits` of the cells around it decide, or else the user must.
"""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from gprjax.io.tables import units

Cell = str | float

_GAPS = {"", "nan", "na", "n/a", "n.a.", "#n/a"}


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<group>[{thousands} '’])\d{{3}}(?:(?P=group)\d{{3}})*"
    usual = rf"(?:\d+|{grouped})(?:[{decimal}]\d+)?"
    clipped = r"\.\d+|\d+\." if decimal == "." else r",\d+"
    return re.compile(rf"[+-]?(?:{usual}|{clipped})(?:[eE][+-]?\d+)?")


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_FLOAT = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
_FAILED = re.compile(
    r"""[<>≤≥~=]                                 # a limit, or a formula that was never calculated
      | \#[A-Z/0]+[!?] | \#{3}                   # a spreadsheet's error
      | (ca\.?|approx\.?|about)\ ?\d             # a rough number
      | [-+]?[\d.,]+\ ?([*?±%]|\+/-)             # a number with a mark
      | (n\.?d\.?|bdl|b?lo[dq]|[-+]?inf(inity)?)$
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_gap(cell: Cell) -> bool:
    """Whether a cell says that nothing was measured."""
    return cell.lower() in _GAPS if isinstance(cell, str) else math.isnan(cell)


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark with which it is a number."""
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")
    marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(text)]
    return {mark: float(text.translate(_TO_FLOAT[mark])) for mark in marks}


@lru_cache(maxsize=1024)  # the first rows are looked at several times, for the separator and for the header
def is_number(cell: Cell) -> bool:
    """Whether a cell is a number under either decimal mark."""
    if isinstance(cell, str):
        return bool(_PATTERNS["."].fullmatch(cell) or readings(cell))
    return not math.isnan(cell)


def is_text(cell: Cell) -> bool:
    """Whether a cell is neither a number nor a gap."""
    return not is_number(cell) and not is_gap(cell)


def has_unit(cell: Cell) -> bool:
    """Whether a cell is a number with its unit, such as "50 mM"."""
    parts = re.fullmatch(r"([-+.,\d]+)\s*(\D.*)", cell) if isinstance(cell, str) else None
    return parts is not None and is_number(parts[1]) and units.is_unit(parts[2])


def is_failed_number(cell: Cell) -> bool:
    """Whether a cell's text stands where a number was meant, as "<0.1", "n.d.", "#DIV/0!" and "50 mM" do."""
    return isinstance(cell, str) and bool(_FAILED.match(cell) or has_unit(cell))


def as_text(cell: Cell) -> str:
    """A cell as a spreadsheet would show it."""
    if isinstance(cell, str):
        return cell
    return "" if math.isnan(cell) else f"{cell:.15g}"


def sole_mark(text: str) -> str | None:
    """The decimal mark of many cells in one string, if they use only one and it cannot be a mark of thousands."""
    if "." in text and "," in text:
        return None
    mark = "," if "," in text else "."
    # No mark of thousands is followed by other than three digits, or follows a lone zero.
    plainly_decimal = rf"[{mark}](?:(?!\d{{3}}\b)|(?<=\b0.))"
    return mark if mark not in text or re.search(plainly_decimal, text) else None


class Habits(NamedTuple):
    """The marks that some cells use beyond doubt for decimals, and for thousands."""

    decimal: frozenset[str]
    thousands: frozenset[str]

    @classmethod
    def of(cls, cells: Iterable[Cell]) -> "Habits":
        """The habits shown by those of `cells` that have only one reading."""
        decimal, thousands = set(), set()
        for cell in cells:
            if isinstance(cell, str) and len(found := readings(cell)) == 1:
                for mark in {".", ","} & set(cell):
                    (decimal if mark in found else thousands).add(mark)
        return cls(frozenset(decimal), frozenset(thousands))

    def settle(self, cell: str) -> str | None:
        """The decimal mark for a cell like 1,234 or 1.234, or None if it stays in doubt."""
        mark, other = (",", ".") if "," in cell else (".", ",")
        if mark in self.thousands:
            return None if mark in self.decimal else other
        if mark not in self.decimal and other in self.decimal:
            return None
        if mark not in self.decimal and other in self.thousands:
            return mark
        # Without any evidence a point is a decimal point, whereas a comma must have been seen as one.
        return mark if mark == "." or self.decimal == {mark} else None

    def allow_grouping(self, mark: str) -> bool:
        """Whether `mark` can be trusted to group the digits of a cell like 1.250.541.

        A spreadsheet with other regional settings turns 1.250541 into that, so points need decimal commas beside them.
        """
        return mark not in self.decimal and (mark == "," or "," in self.decimal)
