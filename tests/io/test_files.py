import pytest

from gprjax.core.errors import InputError
from gprjax.io.files import check_outputs, replacing


def test_a_failed_write_leaves_the_old_file_and_no_scratch(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(path) as scratch:
        scratch.write_text("half")
        raise ZeroDivisionError
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_write_keeps_permissions_and_links(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    path.chmod(0o600)
    (link := tmp_path / "link.txt").symlink_to(path)
    with replacing(link) as scratch:
        scratch.write_text("new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_outputs_are_checked_first(tmp_path):
    (a := tmp_path / "a").write_text("input")
    for outputs, message in [
        ([a], "an input"),
        ([tmp_path / "b"] * 2, "another"),
        ([a / "b"], "not a folder"),
        ([tmp_path], "folder"),
    ]:
        with pytest.raises(InputError, match=message):
            check_outputs(outputs, [a])


def test_a_missing_folder_is_made_only_for_a_write_that_succeeds(tmp_path):
    path = tmp_path / "new" / "deeper" / "a.txt"
    with pytest.raises(ZeroDivisionError), replacing(path):
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())
    with replacing(path) as scratch:
        scratch.write_text("new")
    assert path.read_text() == "new"
