import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import gprjax
from gprjax.core.compiler import on_cpu
from gprjax.core.devices import default_devices, on_suitable_device
from tests.core.washout import washout_volume


def run_together(*argument_lists):
    program = [sys.executable, "-m", "tests.core.on_devices"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": Path(__file__).parents[2]}
    running = [subprocess.Popen([*program, *map(str, arguments)], **pipes) for arguments in argument_lists]
    try:
        outputs = [process.communicate(timeout=600)[0] for process in running]
        for process, output in zip(running, outputs, strict=True):
            assert process.returncode == 0 and "equal" in output, output
        return [np.array(re.search("volume (.*) end", output)[1].split(), float) for output in outputs]
    finally:
        for process in running:
            process.kill()


@pytest.fixture(scope="module")
def alone():
    """The estimate of `on_devices.py`, and its interval, on this process's one device."""
    return washout_volume()


def test_three_devices_equal_one(alone):
    np.testing.assert_allclose(run_together([3]), [alone], rtol=1e-9)


def test_two_processes_equal_one(alone):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    np.testing.assert_allclose(run_together([1, port, 0], [1, port, 1]), [alone] * 2, rtol=1e-9)


@pytest.mark.parametrize("block", [None, 1, 3, 100])
def test_blocks_need_not_divide_a_batch(block):
    keys, scales = jax.random.split(jax.random.key(0), 7), np.arange(7.0)
    drawn = gprjax.batch_map(
        lambda pair, shift: pair[1] * jax.random.normal(pair[0]) + shift, (keys, scales), 2.0, block=block
    )
    np.testing.assert_allclose(drawn, scales * jax.vmap(jax.random.normal)(keys) + 2, rtol=1e-14)


def test_a_ragged_batch_is_refused():
    with pytest.raises(gprjax.InputError, match="same first axis"):
        gprjax.batch_map(sum, (np.ones(3), np.ones(4)))


def test_beside_a_gpu_only_small_jobs_move_to_the_cpu(monkeypatch):
    cpu = jax.devices("cpu")[0]
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    with on_suitable_device(100):
        assert on_cpu() and default_devices() == [cpu]
    with on_suitable_device(10**6):
        assert not on_cpu()
