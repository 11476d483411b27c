"""Options that several commands share."""

import argparse
import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gprjax.io.table import Table


def add_table_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the table")
    group.add_argument("--decimal", metavar="MARK", help='"point" or "comma", for tables where 1,234 could be either')
    group.add_argument("--sheet", metavar="NAME", help="a workbook's sheet (default: the first with numbers)")
    group.add_argument("--encoding", metavar="NAME", help="for text other than UTF-8, UTF-16 and Western Windows")


def table_from(args: argparse.Namespace, path: Any) -> "Table":
    """The table at `path`, read with the options of `add_table_options`."""
    from gprjax.io.table import read_table

    return read_table(path, decimal=args.decimal, sheet=args.sheet, encoding=args.encoding)


def number(text: str) -> float:
    """An argparse type for one finite number."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise argparse.ArgumentTypeError(f'"{text}" is not a finite number')
    return value
