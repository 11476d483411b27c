from pathlib import Path

import pytest


@pytest.fixture
def inputs():
    """The folder of synthetic files in the layouts that labs and instruments write."""
    return Path(__file__).parent / "inputs"


@pytest.fixture
def written(tmp_path):
    """A function that writes text to a file, and returns its path."""

    def write(text, name="table.csv"):
        (path := tmp_path / name).write_text(text, encoding="utf-8")
        return path

    return write
