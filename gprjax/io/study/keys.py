"""The tables of a study file, with every key checked by name and by type."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gprjax.core.errors import InputError, suggestion
from gprjax.io.files import MEGABYTE, PathLike, read_bytes

MAX_BYTES = MEGABYTE

_TEXT, _NUMBER, _WHOLE = "text in quotes", "a number", "a whole number"
_NUMBERS, _NAMES, _TABLE = "a number or a list of numbers", "a name or a list of names", "a table"
_READING = {"decimal": _TEXT, "sheet": _TEXT, "encoding": _TEXT}

STUDY = {
    "process": _TEXT,
    "components": _NAMES,
    "model": _TEXT,
    "kkin": _NUMBERS,
    "loading_basis": _TEXT,
    "model_units": _NAMES,
    "molar_mass": _NUMBERS,
    "density": _NUMBER,
    "set": _TABLE,
    "free": None,
    "isotherm": _TABLE,
    "experiment": None,
    "accuracy": _NUMBER,
    "max_iterations": _WHOLE,
}
ISOTHERM = {"kernel": _TEXT, "nbound": _NUMBERS, "batch": _NAMES, "loading_basis": _TEXT} | _READING
FEED = {"steps": _NUMBERS, "flow": _NUMBERS}
FREE = {
    "start": _NUMBERS,
    "lower": _NUMBERS,
    "upper": _NUMBERS,
    "prior": _NUMBERS,
    "per_experiment": "true or false",
    "experiments": _NAMES,
}
EXPERIMENT = {
    "name": _TEXT,
    "process": _TEXT,
    "feed": _TABLE,
    "set": _TABLE,
    "data": _TEXT,
    "curves": _NAMES,
    "axis": _TEXT,
    "axis_unit": _TEXT,
    "injection": _NUMBER,
    "window": _NUMBERS,
    "detector": None,
    "gain": _NUMBERS,
    "baseline": _NUMBERS,
    "std": _NUMBERS,
} | _READING


def _is(kind: str, value: Any) -> bool:
    if kind in (_NUMBERS, _NAMES) and isinstance(value, list):
        return bool(value) and all(_is(kind, each) and (kind == _NUMBERS or isinstance(each, str)) for each in value)
    types = {_TEXT: (str,), _NAMES: (str,), _WHOLE: (int,), _TABLE: (dict,), "true or false": (bool,)}
    return type(value) in types.get(kind, (int, float))


def checked_table(table: Any, keys: dict[str, Any], place: str) -> dict[str, Any]:
    """The table, if it has only these keys and each holds the right kind of value."""
    if not isinstance(table, dict):
        raise InputError(f"{place} must be a table with the keys {', '.join(keys)}.")
    for key, value in table.items():
        if key not in keys:
            # TOML gives every key to the last header above it.
            misplaced = key in STUDY and keys is not STUDY
            hint = (
                "Move it to the top of the file, above the first [table]."
                if misplaced
                else suggestion(key.lower(), keys)
            )
            raise InputError(f'{place} has an unknown key "{key}". {hint}')
        if keys[key] and not _is(keys[key], value):
            raise InputError(f'{place}: "{key}" must be {keys[key]}, not {value!r:.60}.')
    return table


def paths(table: dict[str, Any], options: bool) -> Iterator[tuple[str, Any]]:
    """The entries under their dotted paths, which TOML nests. With `options`, each entry is itself a table."""
    for key, value in table.items():
        if (
            isinstance(value, dict)
            and value
            and (not options or all(isinstance(each, dict) for each in value.values()))
        ):
            yield from ((f"{key}.{path}", each) for path, each in paths(value, options))
        else:
            yield key, value


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(read_bytes(path, MAX_BYTES).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again with that encoding.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Is it the right file?") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{Path(path)} is not valid TOML: {error}. Put text in straight quotes, and write 0.5 and a/b.csv."
        ) from None
