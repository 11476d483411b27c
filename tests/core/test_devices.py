import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gprjax


def run_together(*argument_lists):
    program = [sys.executable, str(Path(__file__).with_name("on_devices.py"))]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    running = [subprocess.Popen([*program, *map(str, arguments)], **pipes) for arguments in argument_lists]
    try:
        for process in running:
            output = process.communicate(timeout=400)[0]
            assert process.returncode == 0 and "equal" in output, output
    finally:
        for process in running:
            process.kill()


def test_three_devices_equal_one():
    run_together([3])


def test_two_processes_equal_one():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    run_together([1, port, 0], [1, port, 1])


def test_a_ragged_batch_is_refused():
    with pytest.raises(gprjax.InputError, match="same first axis"):
        gprjax.batch_map(sum, (np.ones(3), np.ones(4)))
