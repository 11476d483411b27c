"""The tables of a study file, with every key checked by name and by type."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from typing import Any

from gprjax.core.errors import InputError, suggestion
from gprjax.io.files import MEGABYTE, PathLike, read_bytes

MAX_BYTES = MEGABYTE
# The readers and the conversion of units serve the commands too, and give their remedies as options.
OPTIONS_ARE_KEYS = "(In this file, an option such as --molar-mass is written as a key: molar_mass.)"

TomlTable = dict[str, Any]


class Holds(StrEnum):
    """What a key may hold, in the words of an error message."""

    TEXT = "text in quotes"
    FLAG = "true or false"
    WHOLE = "a whole number"
    NUMBER = "a number"
    NUMBERS = "a number or a list of numbers"
    NAMES = "a name or a list of names"
    TABLE = "a table"
    SEVERAL_FORMS = "one of several forms, which its reader checks"


READING = {"decimal": Holds.TEXT, "sheet": Holds.TEXT, "encoding": Holds.TEXT}
CONVERSION = {
    "loading_basis": Holds.TEXT,
    "model_units": Holds.NAMES,
    "molar_mass": Holds.NUMBERS,
    "density": Holds.NUMBER,
    "as_is": Holds.FLAG,
}
STUDY = {
    "process": Holds.TEXT,
    "version": Holds.WHOLE,
    "components": Holds.NAMES,
    "model": Holds.TEXT,
    "kkin": Holds.NUMBERS,
    **CONVERSION,
    "set": Holds.TABLE,
    "free": Holds.SEVERAL_FORMS,
    "isotherm": Holds.TABLE,
    "experiment": Holds.SEVERAL_FORMS,
    "accuracy": Holds.NUMBER,
    "max_iterations": Holds.WHOLE,
}
BATCH = {
    **dict.fromkeys(("c", "q", "std", "initial", "volume", "resin", "conditions", "ignore"), Holds.NAMES),
    "where": Holds.TABLE,
    **READING,
}
ISOTHERM = {"kernel": Holds.TEXT, "nbound": Holds.NUMBERS, "batch": Holds.NAMES, **CONVERSION, **BATCH}
FEED = {"steps": Holds.SEVERAL_FORMS, "flow": Holds.NUMBERS}
FREE = {
    "start": Holds.NUMBERS,
    "lower": Holds.NUMBERS,
    "upper": Holds.NUMBERS,
    "prior": Holds.NUMBERS,
    "per_experiment": Holds.FLAG,
    "experiments": Holds.NAMES,
}
EXPERIMENT = {
    "name": Holds.TEXT,
    "process": Holds.TEXT,
    "feed": Holds.TABLE,
    "set": Holds.TABLE,
    "data": Holds.TEXT,
    "curves": Holds.NAMES,
    "axis": Holds.TEXT,
    "axis_unit": Holds.TEXT,
    "injection": Holds.NUMBER,
    "window": Holds.NUMBERS,
    "detector": Holds.SEVERAL_FORMS,
    "gain": Holds.NUMBERS,
    "baseline": Holds.NUMBERS,
    "std": Holds.NUMBERS,
    "saturation": Holds.NUMBERS,
    "fractions": Holds.TEXT,
    **READING,
}

_TYPES = {
    Holds.TEXT: (str,),
    Holds.FLAG: (bool,),
    Holds.WHOLE: (int,),
    Holds.NUMBER: (int, float),
    Holds.NUMBERS: (int, float),
    Holds.NAMES: (str,),
    Holds.TABLE: (dict,),
}


def _fits(value: object, holds: Holds) -> bool:
    if holds is Holds.SEVERAL_FORMS:
        return True
    if holds is Holds.NUMBERS and isinstance(value, list):  # lists of numbers may be nested, as a table's rows are
        return bool(value) and all(_fits(each, holds) for each in value)
    if holds is Holds.NAMES and isinstance(value, list):
        return bool(value) and all(isinstance(each, str) for each in value)
    return type(value) in _TYPES[holds]


def checked_table(table: object, keys: Mapping[str, Holds], place: str) -> TomlTable:
    """The table, if it has only these keys and each holds the right kind of value."""
    if not isinstance(table, dict):
        raise InputError(f"{place} must be a table with the keys {', '.join(keys)}.")
    for key, value in table.items():
        if key not in keys:
            hint = suggestion(key.lower(), keys)
            if key in STUDY and keys is not STUDY:  # TOML gives every key to the last header above it
                hint = "Move it to the top of the file, above the first [table]."
            raise InputError(f'{place} has an unknown key "{key}". {hint}')
        if not _fits(value, keys[key]):
            raise InputError(f'{place}: "{key}" must be {keys[key]}, not {value!r:.60}.')
    return table


@contextmanager
def errors_say(before: str = "", after: str = "") -> Iterator[None]:
    """Put an `InputError` of the block between two texts, such as its place in the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{before}{error} {after}".rstrip()) from None


def picked(table: TomlTable, *keys: str) -> TomlTable:
    """Those of `keys` that the table has, with their values."""
    return {key: table[key] for key in keys if key in table}


def dotted_entries(table: TomlTable, *, are_tables: bool) -> Iterator[tuple[str, Any]]:
    """The entries under their dotted paths, such as `column.porosity`, which TOML turns into nested tables.

    If the entries themselves `are_tables`, a table is part of a path only if it holds nothing but tables.
    """
    for key, value in table.items():
        is_nested = isinstance(value, dict) and bool(value)
        if is_nested and are_tables:
            is_nested = all(isinstance(each, dict) for each in value.values())
        if is_nested:
            yield from ((f"{key}.{path}", each) for path, each in dotted_entries(value, are_tables=are_tables))
        else:
            yield key, value


def listed(value: Any) -> list[Any]:
    """A key that may hold one value or a list, as a list."""
    return value if isinstance(value, list) else [value]


def read_toml(path: PathLike) -> TomlTable:
    try:
        return tomllib.loads(read_bytes(path, MAX_BYTES).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again with that encoding.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Is it the right file?") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put text in straight quotes, and write 0.5 and a/b.csv."
        ) from None
