"""CSV output whose numbers read back exactly, and whose text a spreadsheet will not run."""

import csv
import re
from collections.abc import Sequence
from typing import TextIO

import numpy as np
from numpy.typing import ArrayLike

from gprjax.io.files import PathLike, replacing

_FORMULA = re.compile(r"\s*[=+\-@]")
_BLOCK = 20_000
"""The rows that are turned into text at a time, which bounds the memory for a long table."""


def guard(text: str) -> str:
    """`text` behind an apostrophe if a spreadsheet would take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguard(text: str) -> str:
    """The inverse of `guard`, so that a table that gprjax wrote keeps its names."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def print_csv(stream: TextIO, header: Sequence[object], columns: Sequence[ArrayLike]) -> None:
    """Write one column of numbers or text under each name (a string or a `Label`). NaN becomes an empty cell."""
    arrays = [np.asarray(column) for column in columns]
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(guard(str(name)) for name in header)
    plain = len(arrays) > 1 and all(array.dtype.kind in "fiu" for array in arrays)
    for start in range(0, len(arrays[0]), _BLOCK):
        rows = zip(*(_cells(array[start : start + _BLOCK]) for array in arrays), strict=True)
        if plain:  # numbers need no quotes, and joining is several times faster
            stream.write("\n".join(map(",".join, rows)) + "\n")
        else:
            writer.writerows(rows)


def write_csv(path: PathLike, header: Sequence[object], columns: Sequence[ArrayLike]) -> None:
    """`print_csv` into a UTF-8 file, which appears whole or not at all."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        print_csv(stream, header, columns)


def _cells(column: np.ndarray) -> list[str]:
    if column.dtype.kind not in "fiu":
        return [guard(str(cell)) for cell in column]
    cells = list(map(repr, column.tolist()))
    for row in np.flatnonzero(np.isnan(column)):
        cells[row] = ""
    return cells
