"""What kind of file an output would replace.

A command may replace an earlier output of its own kind, as a second fit replaces the first model. Any other file under
that name is more likely a slip of the hand, and may be the only copy of a measurement or a simulation. The kind is
told from the content, since a name proves nothing.
"""

import csv
import zipfile
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from gprjax.core.errors import InputError
from gprjax.io.cadet.tree import is_hdf5, read_tree
from gprjax.io.files import MEGABYTE, PathLike, read_bytes

_HEAD_BYTES = MEGABYTE  # enough for the first two rows of a very wide table
_PICTURE_STARTS = (b"\x89PNG", b"%PDF", b"%!PS", b"\xff\xd8\xff", b"II*\x00", b"MM\x00*")  # the last: JPEG, TIFF


class FileKind(StrEnum):
    MODEL = "a model file"
    SIMULATION = "a CADET simulation"
    BINDING = "a CADET binding on its own"
    TABLE = "a table"
    PICTURE = "a picture"
    OTHER = "a file of another kind"


def check_kind(path: PathLike | None, kind: FileKind, force: bool) -> None:
    """Refuse to write a file of this `kind` over one of another, unless `force`. An empty file may be replaced."""
    if path is None or force or not Path(path).is_file() or not Path(path).stat().st_size:
        return
    if (found := kind_of(path)) is not kind:
        remedy = "Choose another name, or replace it with --force."
        if (found, kind) == (FileKind.SIMULATION, FileKind.BINDING):
            remedy = "To put the binding into it, name it with --into too. To replace it, add --force."
        raise InputError(f"{path} is {found}, and would be replaced by {kind}. {remedy}")


def kind_of(path: PathLike) -> FileKind:
    """The kind of an existing file."""
    head = read_bytes(path, 2**62, head=_HEAD_BYTES)
    if head.startswith(b"PK"):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return FileKind.MODEL if "model.json" in archive.namelist() else FileKind.OTHER
        return FileKind.OTHER
    if head.startswith(_PICTURE_STARTS) or (head.startswith(b"<") and b"<svg" in head):
        return FileKind.PICTURE
    text = head.decode("utf-8-sig", "replace")
    if is_hdf5(path) or text.lstrip().startswith(("{", "[")):
        return _cadet_kind(path)
    return FileKind.TABLE if _starts_as_a_table(text) else FileKind.OTHER


def _cadet_kind(path: PathLike) -> FileKind:
    try:
        tree = read_tree(path)
    except InputError:
        return FileKind.OTHER
    if isinstance(tree.get("model"), dict) and "unit_000" in tree["model"]:
        return FileKind.SIMULATION
    return FileKind.BINDING if "IS_KINETIC" in tree else FileKind.OTHER


def _starts_as_a_table(text: str) -> bool:
    """Whether the text starts as gprjax's tables do: a header, and under it as many cells, with numbers."""
    with suppress(csv.Error, ValueError):
        header, first = csv.reader(text.splitlines()[:2])
        return len(header) == len(first) > 1 and any(map(_is_number, first))
    return False


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
