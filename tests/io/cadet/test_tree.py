import json

import h5py
import numpy as np
import pytest

from gprjax.core.errors import InputError
from gprjax.io.cadet.tree import Group, read_tree, write_tree

TREE = {"model": {"NUNITS": 3, "unit_000": {"TYPE": "INLET", "C": [0.1, 1 / 3], "FLAG": True, "NAMES": ["a", "b"]}}}


def test_json_to_hdf5_and_back(tmp_path):
    write_tree(tmp_path / "a.h5", TREE)
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["input/model/unit_000/TYPE"].dtype == "S5"
    write_tree(tmp_path / "a.json", read_tree(tmp_path / "a.h5"))
    assert json.loads((tmp_path / "a.json").read_text()) == {"input": TREE}


def test_rewriting_keeps_what_the_tree_does_not_hold_except_old_results(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("input/A", data=np.arange(4, dtype="i4"), compression="gzip").attrs["note"] = "kept"
        file["input/B"], file["input/GONE"], file["notes/C"] = 1.0, 1, 2.0
        file["output/solution/X"], file["meta/TIME_SIM"] = 3.0, 4.0
    tree = read_tree(path)
    del tree["GONE"]
    write_tree(path, tree | {"B": 5.0}, like=path)
    with h5py.File(path) as file:
        assert (file["input/A"].attrs["note"], file["input/A"].dtype, file["notes/C"][()]) == ("kept", "i4", 2.0)
        assert (list(file["input"]), file["input/B"][()]) == (["A", "B"], 5.0)
        assert list(file) == ["input", "notes"]
    (path := tmp_path / "a.json").write_text('{"input": {"A": 1}, "output": {"X": 3}, "notes": "kept"}')
    write_tree(path, {"A": 2}, like=path)
    assert json.loads(path.read_text()) == {"input": {"A": 2}, "notes": "kept"}


def _virtual(group, other):
    layout = h5py.VirtualLayout((1,), float)
    layout[:] = h5py.VirtualSource(other, "x", (1,))
    group.create_virtual_dataset("A", layout)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda group, other: group.update(A=h5py.ExternalLink(other, "x")), "is a link"),
        (lambda group, other: group.update(A=h5py.SoftLink("/elsewhere")), "is a link"),
        (lambda group, other: group.create_dataset("A", (1,), float, external=[(other, 0, 8)]), "another file"),
        (_virtual, "another file"),
        (
            lambda group, _: group.create_dataset("A", (9,), float, compression=32001, allow_unknown_filter=True),
            "plugin",
        ),
        (lambda group, _: group.create_dataset("A", (10**12,), float, chunks=(10,)), "past the limit"),
        (lambda group, _: group.update(A=group), "past the limit"),
        (lambda group, _: group.update(A=np.zeros(1, "f8,f8")), "neither numbers nor text"),
    ],
)
def test_an_hdf5_file_leads_nowhere_else(tmp_path, build, message):
    with h5py.File(other := str(tmp_path / "other.h5"), "w") as file:
        file["x"] = [1.0]
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        build(file.create_group("input"), other)
    with pytest.raises(InputError, match=message):
        read_tree(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[1]", "not a CADET file"),
        (b'{"a": 1,}', "line 1"),
        (b"\x89HDF\r\n\x1a\n cut", "damaged"),
        (b"[" * 99 + b"]" * 99, "nested"),
        (b'{"A": 1, "A": 2}', '"A" stands twice'),
    ],
    ids=["list", "comma", "cut", "deep", "repeated"],
)
def test_broken_files(tmp_path, content, message):
    (path := tmp_path / "a.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_tree(path)


def test_errors_name_the_file_and_the_key():
    unit = Group({"unit": {"A": [1, 2], "B": "x", "ncomp": 1}}, "f.json").group("unit")
    for get, message in [
        (lambda: unit.numbers("A", 3), "f.json: unit/A holds 2 values"),
        (lambda: unit.number("B"), "finite numbers"),
        (lambda: unit.integer("NCOMP"), 'rename "ncomp"'),
    ]:
        with pytest.raises(InputError, match=message):
            get()
