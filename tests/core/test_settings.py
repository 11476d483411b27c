import os

import pytest

from gprjax.core.settings import configure_jax


@pytest.mark.parametrize(
    ("given", "width"), [("", "512"), ("--xla_dump_to=a", "512"), ("--xla_cpu_prefer_vector_width=128", "128")]
)
def test_the_users_flags_stay_and_none_is_added_twice(monkeypatch, given, width):
    monkeypatch.setenv("XLA_FLAGS", given)
    configure_jax()
    configure_jax()
    flags = os.environ["XLA_FLAGS"]
    assert flags.startswith(given) and flags.count("vector_width") == 1 and f"vector_width={width}" in flags


def test_a_file_of_flags_is_left_alone(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "flags.txt")
    configure_jax()
    assert os.environ["XLA_FLAGS"] == "flags.txt"
