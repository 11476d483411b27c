"""HDF5 to and from nested dicts, without following anything that leads out of the file."""

import math
import shutil
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gprjax.core.errors import InputError
from gprjax.io.files import MAX_DEPTH, MEGABYTE, PathLike

MAX_BYTES = 256 * MEGABYTE
MAX_ENTRIES = 50_000
_MAX_STRINGS = 1_000  # in one dataset; their lengths are not known before they are read
_MAX_CHUNKS = 1_000_000  # in one dataset; each takes time and memory, however small it is
# HDF5 looks for any other filter in plugin libraries, and would run the one it finds.
_BUILT_IN_FILTERS = {
    h5py.h5z.FILTER_DEFLATE,
    h5py.h5z.FILTER_SHUFFLE,
    h5py.h5z.FILTER_FLETCHER32,
    h5py.h5z.FILTER_LZF,
}


def read_input(path: PathLike) -> dict[str, Any]:
    """The group `input`, or the top level if there is none."""
    try:
        with h5py.File(path, "r") as file:
            reader = _LimitedReader(path)
            root = reader.child(file, "input") if "input" in list(file) else file
            if not isinstance(root, h5py.Group):
                raise InputError(f'{path} is not a CADET file: its "input" is not a group.')
            return reader.group(root)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or open in another program ({error}). Close it or copy it again."
        ) from None


def write_input(
    path: Path, tree: dict[str, Any], template: PathLike | None, root: str, dropped: tuple[str, ...]
) -> None:
    """Write `tree` as the group `root`.

    With a template, this copies that file, changes only what differs, and removes the top-level groups in `dropped`.
    """
    old = {}
    if template is not None:
        old = read_input(template)
        shutil.copyfile(template, path)
    with h5py.File(path, "w" if template is None else "r+") as file:
        if template is not None:
            root = "input" if "input" in file else ""
        _update(file.require_group(root or "/"), old, tree)
        for name in set(dropped).intersection(file):
            del file[name]


class _LimitedReader:
    """Reads groups until a budget of entries or bytes is spent, which also ends cycles and compression bombs."""

    def __init__(self, path: PathLike) -> None:
        self.path, self.entries, self.bytes = path, 0, 0

    def refuse(self, name: object, problem: str) -> InputError:
        return InputError(f"{self.path}: {name} {problem}. Save the simulation again as one plain HDF5 or JSON file.")

    def child(self, group: h5py.Group, key: str) -> Any:
        if not isinstance(group.get(key, getlink=True), h5py.HardLink):
            raise self.refuse(f"{group.name}/{key}".lstrip("/"), "is a link, which gprjax does not follow")
        return group[key]

    def group(self, group: h5py.Group, depth: int = 0) -> dict[str, Any]:
        self.entries += len(group)
        if depth > MAX_DEPTH or self.entries > MAX_ENTRIES:
            raise self.refuse(group.name, f"is past the limit of {MAX_DEPTH} levels and {MAX_ENTRIES:,} entries")
        tree = {}
        for key in group:
            item = self.child(group, str(key))
            tree[key] = self.group(item, depth + 1) if isinstance(item, h5py.Group) else self.dataset(item)
        return tree

    def dataset(self, item: Any) -> Any:
        is_text = h5py.check_string_dtype(item.dtype) is not None
        if not isinstance(item, h5py.Dataset) or not (is_text or item.dtype.kind in "biuf"):
            raise self.refuse(item.name, "holds neither numbers nor text")
        if item.is_virtual or item.external:
            raise self.refuse(item.name, "keeps its values in another file, which gprjax does not open")
        layout = item.id.get_create_plist()
        if any(layout.get_filter(i)[0] not in _BUILT_IN_FILTERS for i in range(layout.get_nfilters())):
            raise self.refuse(item.name, "is compressed by a plugin, which gprjax does not load")
        if item.shape is None:
            return np.zeros(0)
        count, chunk = math.prod(item.shape), math.prod(item.chunks or ())
        self.bytes += max(count, chunk) * max(item.dtype.itemsize, 8)
        too_many_strings = is_text and count > _MAX_STRINGS
        too_many_chunks = item.chunks is not None and count > chunk * _MAX_CHUNKS
        if self.bytes > MAX_BYTES or too_many_strings or too_many_chunks:
            raise self.refuse(item.name, f"takes the input past the limit of {MAX_BYTES // MEGABYTE} MB")
        if is_text:
            return np.asarray(item.asstr("utf-8", "replace")[()]).tolist()
        return item[()] if item.shape else item[()].item()


def _update(group: h5py.Group, old: dict[str, Any], new: dict[str, Any]) -> None:
    for key in old.keys() - new.keys():
        del group[key]
    for key, value in new.items():
        both_groups = isinstance(value, dict) and isinstance(old.get(key), dict)
        if key in old and not both_groups:
            if not isinstance(value, dict) and _same(old[key], value):
                continue
            del group[key]
        if not key or "/" in key or key == ".":
            raise InputError(f'HDF5 cannot hold the name "{key}". Rename it, or write a .json file.')
        if isinstance(value, dict):
            _update(group.require_group(key), old[key] if both_groups else {}, value)
        elif value is not None:
            group[key] = _dataset(f"{group.name}/{key}", value)


def _same(old: Any, new: Any) -> bool:
    first, second = np.asarray(old), np.asarray(new)
    return first.dtype.kind == second.dtype.kind and np.array_equal(first, second)


def _dataset(name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind == "U":  # CADET crashes on h5py's default, variable-length strings
        return np.asarray(np.char.encode(array, "utf-8"))
    if array.dtype.kind not in "biufS":
        raise InputError(f"HDF5 cannot hold {name}, which is neither numbers nor text. Write a .json file.")
    return array
