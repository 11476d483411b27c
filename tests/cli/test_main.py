import subprocess
import sys

import pytest

from gprjax.cli import COMMANDS, main


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    assert stop.value.code == 0
    assert f"usage: gprjax {command}" in capsys.readouterr().out


def test_help_imports_nothing_heavy():
    code = f"""
import sys
from gprjax.cli import _parser
for command in {list(COMMANDS)}:
    _parser(command).format_help()
print(*(name for name in ("equinox", "optax", "diffrax", "matplotlib", "h5py", "pandas") if name in sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
