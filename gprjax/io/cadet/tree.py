"""The `input` group of a CADET file as nested dicts, from and to JSON or HDF5.

Both formats hold the same tree: groups have lower-case names, and keys are in upper case. `Group` reads the values.
It remembers what was read, so that a reader can tell afterwards whether it has accounted for every key.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gprjax.core.errors import InputError
from gprjax.io.files import MAX_JSON_BYTES, PathLike, parse_json, read_bytes, replacing

Tree = dict[str, Any]

COEFFICIENTS = ("CONST_COEFF", "LIN_COEFF", "QUAD_COEFF", "CUBE_COEFF")  # of a feed in one section
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
RESULT_GROUPS = ("output", "meta")  # what a run of CADET adds beside `input`
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_REQUIRED: Any = object()


def is_hdf5(path: PathLike) -> bool:
    """Whether an existing file is HDF5, by its first bytes."""
    return read_bytes(path, 2**62, head=len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE


def read_tree(path: PathLike) -> Tree:
    """The file's `input` group, or its top level if it has none.

    Groups are dicts. Leaves are strings, numbers, booleans, lists (from JSON) or NumPy arrays (from HDF5).
    """
    if is_hdf5(path):
        from gprjax.io.cadet import hdf5

        return hdf5.read_input(path)
    document = _read_json(path)
    return document["input"] if isinstance(document.get("input"), dict) else document


def write_tree(path: PathLike, tree: Tree, *, like: PathLike | None = None, root: str = "input") -> None:
    """Write `tree` as the group `root` ("" for the top level). The suffix of `path` chooses JSON or HDF5.

    `like` is the file that the tree came from. If it has the same format, whatever else it holds is kept, apart from
    the results of an earlier run, which would not belong to the new input.
    """
    as_hdf5 = check_suffix(path)
    template = like if like is not None and is_hdf5(like) == as_hdf5 else None
    tree = {key: value for key, value in tree.items() if key not in RESULT_GROUPS}
    with replacing(path) as scratch:
        if as_hdf5:
            from gprjax.io.cadet import hdf5

            hdf5.write_input(scratch, tree, template, root, dropped=RESULT_GROUPS)
            return
        document = {root: tree} if root else tree
        if template is not None:
            old = {key: value for key, value in _read_json(template).items() if key not in RESULT_GROUPS}
            document = {**old, "input": tree} if isinstance(old.get("input"), dict) else tree
        scratch.write_text(json.dumps(document, indent=2, default=_plain) + "\n", encoding="ascii")


def check_suffix(path: PathLike) -> bool:
    """Whether a file to be written is HDF5 rather than JSON. CADET, too, goes by the suffix."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".json", *HDF5_SUFFIXES):
        raise InputError(f"Cannot tell a CADET format from the name {path}. End it in .json or .h5.")
    return suffix != ".json"


def _read_json(path: PathLike) -> Tree:
    content = read_bytes(path, MAX_JSON_BYTES)
    if content.startswith(b"PK"):
        raise InputError(f"{path} is a model file or a workbook, where a CADET file is needed. Check the files' order.")
    document = parse_json(content, path)
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a CADET file: its top level is not a JSON object.")
    return document


def _plain(value: np.ndarray | np.generic) -> object:
    array = np.asarray(value)
    return array.ravel().tolist() if array.ndim else array.item()


@dataclass(frozen=True)
class Group:
    """One group of a tree, with getters whose errors name the file and the key.

    `path` is the group's place in the file, such as "model/unit_001/". All groups of a file share the set `used`,
    which holds the path of every key that was read and of everything that was passed to `skip`.
    """

    items: Tree
    file: str
    path: str = ""
    used: set[str] = field(default_factory=set, repr=False)

    @classmethod
    def read(cls, path: PathLike) -> "Group":
        return cls(read_tree(path), str(path))

    def __contains__(self, key: str) -> bool:
        return key in self.items

    def error(self, key: str, problem: str) -> InputError:
        """An error that reads "FILE: PATH/KEY problem"."""
        return InputError(f"{self.file}: {self.path}{key} {problem}")

    def skip(self, *keys: str) -> None:
        """Record that these keys or groups have no effect. Without any, that is this whole group."""
        self.used.update([self.path + key for key in keys] or [self.path.rstrip("/")])

    def group(self, key: str, *, optional: bool = False) -> "Group":
        """A group within this one. An `optional` one that is absent is empty."""
        items = self._find(key, {} if optional else _REQUIRED)
        if not isinstance(items, dict):
            raise self.error(key, "must be a group.")
        return Group(items, self.file, f"{self.path}{key}/", self.used)

    def groups(self, prefix: str) -> dict[str, "Group"]:
        """The groups named like `unit_000` for the prefix "unit_", in order."""
        keys = (key for key in sorted(self.items) if key.startswith(prefix) and key[len(prefix) :].isdigit())
        return {key: self.group(key) for key in keys}

    def series(self, prefix: str) -> list["Group"]:
        """The groups numbered from 000 without a gap, of which there must be at least one."""
        return [self.group(f"{prefix}{number:03d}") for number in range(max(len(self.groups(prefix)), 1))]

    def numbers(self, key: str, size: int | None = None, default: ArrayLike = _REQUIRED) -> np.ndarray:
        """Finite numbers as a flat array. With `size`, there must be that many, or one that stands for all."""
        given = self._use(key, default)
        try:
            values = np.asarray(given)
        except ValueError:
            raise self.error(key, "must be a flat list of numbers.") from None
        if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            raise self.error(key, "must hold finite numbers only.")
        if size is not None and values.size not in (1, size):
            raise self.error(key, f"holds {values.size} values, where {size} {'is' if size == 1 else 'are'} needed.")
        values = values.astype(float).ravel()
        return values if size is None else np.broadcast_to(values, (size,))

    def leading(self, key: str, size: int, default: ArrayLike = _REQUIRED) -> np.ndarray:
        """As `numbers`, for the lists of which CADET reads the first `size` values and ignores the rest."""
        values = self.numbers(key, default=default)
        return values[:size] if values.size > size else self.numbers(key, size, default)

    def number(self, key: str, default: float = _REQUIRED) -> float:
        return float(self.numbers(key, 1, default)[0])

    def integer(self, key: str, default: int = _REQUIRED) -> int:
        """A count or a flag: a whole number from 0 to a million."""
        value = self.number(key, default)
        if not (value.is_integer() and 0 <= value <= 1_000_000):
            raise self.error(key, f"is {value:g}, but must be a whole number from 0 to 1,000,000.")
        return int(value)

    def text(self, key: str, default: str = _REQUIRED) -> str:
        value = self._use(key, default)
        if isinstance(value, list | np.ndarray) and len(value) == 1:
            value = value[0]
        if not isinstance(value, str):
            raise self.error(key, "must be one string.")
        return str(value)

    def _use(self, key: str, default: object) -> object:
        value = self._find(key, default)
        self.used.add(self.path + key)
        return value

    def _find(self, key: str, default: object) -> object:
        value = self.items.get(key, default)
        if value is _REQUIRED:
            spelled = next((other for other in self.items if other.lower() == key.lower()), None)
            hint = f'CADET tells upper from lower case: rename "{spelled}".' if spelled else "Add it to the file."
            raise self.error(key, f"is missing. {hint}")
        return value
