"""Reading a file within limits, and writing one so that a failure leaves the old one alone."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gprjax.core.errors import InputError

PathLike = str | os.PathLike[str]

MEGABYTE = 2**20
MAX_JSON_BYTES = 32 * MEGABYTE
MAX_JSON_CONTAINERS = 1_000_000
MAX_DEPTH = 32


def read_bytes(path: PathLike, limit: int, *, head: int | None = None) -> bytes:
    """The content of a file of at most `limit` bytes, or only its first `head` bytes."""
    try:
        with open(path, "rb") as file:
            # A pipe has no size, so the read is bounded too.
            size = os.fstat(file.fileno()).st_size
            content = b"" if size > limit else file.read(head or limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the file's name and its folder.") from None
    if max(size, len(content)) > limit:
        raise InputError(f"{path} is larger than the limit of {limit // MEGABYTE} MB. Split it, or keep less in it.")
    return content


def parse_json(content: bytes, source: PathLike, *, max_depth: int = MAX_DEPTH) -> Any:
    """The value of a JSON document, within the limits on nesting and on the number of lists and objects."""
    if content.count(b"[") + content.count(b"{") > MAX_JSON_CONTAINERS:
        raise InputError(f"{source} holds more than the limit of {MAX_JSON_CONTAINERS:,} lists and objects.")
    too_deep = InputError(f"{source} is nested deeper than the limit of {max_depth} levels. Is it the right file?")
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"{source} is not valid JSON: {error}. Mend it there, or save it again as UTF-8.") from None
    level = [document]
    for _ in range(max_depth + 1):
        groups = (node.values() if isinstance(node, dict) else node for node in level if isinstance(node, dict | list))
        level = [child for group in groups for child in group if isinstance(child, dict | list)]
    if level:
        raise too_deep
    return document


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A JSON object. Of a key that stands twice with different values, one would be dropped unseen."""
    entries = dict(pairs)
    if len(entries) < len(pairs):
        for key, value in pairs:
            if value is not entries[key] and value != entries[key]:
                raise ValueError(f'the key "{key}" stands twice in one object, with different values')
    return entries


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any slow work, outputs that cannot be written or that would replace an input or each other."""
    taken = {Path(path).resolve(): "an input" for path in inputs if path is not None}
    for path in filter(None, outputs):
        target = Path(path).resolve()
        if target in taken:
            raise InputError(f"Writing {path} would replace {taken[target]} of this command. Choose another name.")
        nearest = next(folder for folder in target.parents if folder.exists())
        if not nearest.is_dir():
            raise InputError(f"Cannot write {path}: {nearest} is a file, not a folder. Choose another place.")
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
        if not os.access(nearest, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
            raise InputError(f"Cannot write {path}: it or its folder is read-only. Choose another place.")
        taken[target] = "another output"


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path with the same suffix, which is renamed to `path` once the block has succeeded.

    A missing folder is made, and is removed again if the block fails. Nest these for a command with several outputs:
    none appears unless all were written.
    """
    check_outputs([path])
    target = Path(path).resolve()
    scratch = target.with_name(f".gprjax-{os.urandom(6).hex()}{Path(path).suffix}")
    missing = [folder for folder in target.parents if not folder.exists()]
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        scratch.unlink(missing_ok=True)
        with suppress(OSError):  # only an empty folder can be removed
            for folder in missing:
                folder.rmdir()
