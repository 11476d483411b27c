"""A folder that holds the results of one run of a command.

A new run takes the place of the files of an earlier one, and of nothing else. Its files appear once all are written.
"""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from gprjax.core.errors import InputError
from gprjax.io.file_kinds import FileKind, kind_of
from gprjax.io.files import check_outputs, read_bytes


def first_line(path: Path) -> str:
    """The header of a table, by which a command knows its own results. It is empty if there is no such file."""
    if not path.is_file():
        return ""
    return read_bytes(path, 2**62, head=2**16).decode("utf-8-sig", "replace").partition("\n")[0]


def check_results(
    folder: Path,
    wanted: Mapping[Path, FileKind | None],
    earlier: Sequence[Path],
    inputs: Sequence[Path],
    force: bool,
    command: str,
) -> None:
    """Refuse a folder in which the `wanted` files would replace anything but a model or the `earlier` results."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder for the results.")
    check_outputs({*wanted, *earlier}, inputs)
    for path, kind in wanted.items():
        if path.exists() and path not in earlier and not force and not (kind is FileKind.MODEL is kind_of(path)):
            raise InputError(
                f"{path} is not the result of an earlier {command}, and would be replaced. Choose another folder, or "
                "replace it with --force."
            )


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """An empty folder, whose files move into `folder` once the block has succeeded."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".gprjax-", dir=folder) as scratch:
        yield Path(scratch)
        for path in Path(scratch).iterdir():
            path.replace(folder / path.name)
