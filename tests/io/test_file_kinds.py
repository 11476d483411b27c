import shutil
from pathlib import Path

import pytest

import gprjax
from gprjax.cli import main
from gprjax.io.cadet.tree import read_tree, write_tree
from gprjax.io.file_kinds import FileKind, kind_of
from tests.support.processes import gp_binding

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A folder with files of every kind, as the working directory."""
    monkeypatch.chdir(tmp_path)
    for name in ("batch.csv", "column.json", "study/study.toml"):
        shutil.copy(EXAMPLES / name, tmp_path)
    shutil.copy("batch.csv", "table.gprjax")
    write_tree("column.h5", read_tree("column.json"))
    gprjax.save("model.gprjax", binding := gp_binding(5.0, 1.0, 3.0, 1.0, 6))
    gprjax.cadet.export(binding, "binding.json")
    Path("points.csv").write_text("c\n1\n2\n")
    Path("notes.png").write_text("Dear Ann, here are the results")
    Path("isotherm.json").write_text('{"isotherm_data": []}')
    Path("plot.svg").write_text('<?xml version="1.0"?>\n<svg></svg>')


def test_a_kind_is_told_from_the_content(files):
    kinds = {
        FileKind.MODEL: ["model.gprjax"],
        FileKind.SIMULATION: ["column.json", "column.h5"],
        FileKind.BINDING: ["binding.json"],
        FileKind.TABLE: ["batch.csv", "table.gprjax"],
        FileKind.PICTURE: ["plot.svg"],
        FileKind.OTHER: ["study.toml", "notes.png", "isotherm.json"],
    }
    for kind, names in kinds.items():
        assert [kind_of(name) for name in names] == [kind] * len(names)


@pytest.mark.parametrize(
    "command",
    [
        "export model.gprjax -o column.json",
        "export model.gprjax -o column.h5",
        "export model.gprjax --into column.json -o isotherm.json",
        "fit batch.csv -o table.gprjax",
        "fit batch.csv -o new.gprjax --plot notes.png",
        "regress batch.csv -o column.json",
        "predict model.gprjax points.csv -o study.toml",
        "simulate column.json -o model.gprjax",
    ],
)
def test_no_command_replaces_a_file_of_another_kind(files, capsys, command):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(command.split()) == 1
    assert "--force" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_force_and_the_same_kind_replace_and_a_folder_is_made(files):
    for command in (
        "export model.gprjax -o column.json --force",
        "export model.gprjax -o column.json",
        "predict model.gprjax points.csv -o new/folder/out.csv",
        "predict model.gprjax points.csv -o new/folder/out.csv",
    ):
        assert main(command.split()) == 0
    assert (kind_of("column.json"), kind_of("new/folder/out.csv")) == (FileKind.BINDING, FileKind.TABLE)
