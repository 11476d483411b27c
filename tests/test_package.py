import re
import subprocess
import sys
from pathlib import Path

import gprjax


def test_a_star_import_gives_every_documented_name():
    names = {}
    exec("from gprjax import *", names)
    table = (Path(__file__).parents[1] / "docs" / "names.md").read_text().partition("## Layout")[0]
    rows = [row for row in table.splitlines() if row.startswith("|") and "`gprjax." not in row]
    documented = set(re.findall(r"`(\w+)`", "\n".join(rows))) - {"ValueError", "RuntimeError"}
    assert "fit_isotherm" in documented and documented <= set(names)
    assert names["cadet"].read is gprjax.io.cadet.read and "sklearn" not in names


def test_importing_loads_no_part():
    program = "import gprjax, sys; assert not [name for name in sys.modules if name.startswith('gprjax.')]"
    subprocess.run([sys.executable, "-c", program], check=True)
