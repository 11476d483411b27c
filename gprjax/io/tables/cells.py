"""What a cell means: a number in either convention, a gap, or text."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

Cell = str | float

_GAPS = {"", "nan", "na", "n/a", "#n/a"}
_POINT, _COMMA = (
    re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?P<group>[{group} '’])\d{{3}}(?:(?P=group)\d{{3}})*)(?:{mark}\d+)?"
        rf"|{more})(?:[eE][+-]?\d+)?"
    )
    for mark, group, more in ((r"\.", ",", r"\.\d+|\d+\."), (",", ".", r",\d+"))
)
_TO_FLOAT = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}


def is_gap(cell: Cell) -> bool:
    """Whether a cell says that nothing was measured."""
    return cell.lower() in _GAPS if isinstance(cell, str) else math.isnan(cell)


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark with which it is a number."""
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")
    marks = ((".", _POINT), (",", _COMMA))
    return {mark: float(text.translate(_TO_FLOAT[mark])) for mark, pattern in marks if pattern.fullmatch(text)}


def is_number(cell: Cell) -> bool:
    return bool(_POINT.fullmatch(cell) or readings(cell)) if isinstance(cell, str) else not math.isnan(cell)


def is_text(cell: Cell) -> bool:
    return not is_gap(cell) and not is_number(cell)


def sole_mark(text: str) -> str | None:
    """The decimal mark of many cells in one string, if they use only one and it cannot be a mark of thousands."""
    if "." in text and "," in text:
        return None
    mark = "," if "," in text else "."
    return mark if mark not in text or re.search(rf"[{mark}](?:(?!\d{{3}}\b)|(?<=\b0.))", text) else None


class Habits(NamedTuple):
    """The marks that some cells use beyond doubt for decimals, and for thousands."""

    decimal: frozenset[str]
    thousands: frozenset[str]

    @classmethod
    def of(cls, cells: Iterable[Cell]) -> "Habits":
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
        if other in self.decimal | self.thousands and mark not in self.decimal:
            return mark if other not in self.decimal else None
        return mark if mark == "." or self.decimal == {mark} else None
