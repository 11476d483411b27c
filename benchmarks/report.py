"""Put the rows of `python -m benchmarks --record ROWS` into docs/speed.md: `python -m benchmarks.report ROWS`."""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import HEADER, Row, line

DOCS = Path(__file__).parents[1] / "docs"


def read(path):
    """Each module's rows. A case that was recorded twice has its last figures."""
    modules = defaultdict(dict)
    for fields in map(json.loads, Path(path).read_text(encoding="utf-8").splitlines()):
        module = fields.pop("module")
        modules[module][fields["case"]] = Row(**fields)
    return {module: list(rows.values()) for module, rows in modules.items()}


def write_tables(modules):
    """Replace the table under each `<!-- module -->`."""
    text = (DOCS / "speed.md").read_text(encoding="utf-8")
    for module, rows in modules.items():
        table = "\n".join([f"<!-- {module} -->", HEADER, *map(line, rows), ""])
        text = re.sub(rf"<!-- {module} -->\n(\|.*\n)*", lambda _, table=table: table, text)
    (DOCS / "speed.md").write_text(text, encoding="utf-8")


def draw(modules):
    timed = {
        module.replace("_", " "): [row for row in rows if row.unit == "s" and row.theirs and "usual" not in row.peer]
        for module, rows in modules.items()
    }
    timed = {module: rows for module, rows in timed.items() if rows}
    figure = Figure(figsize=(7.5, 1.4 + 0.4 * len(timed)), layout="constrained")
    ax = figure.subplots()
    for place, rows in enumerate(timed.values()):
        colours = ["C1" if "first call" in row.case else "C0" for row in rows]
        ax.scatter([row.theirs / row.ours for row in rows], place + np.linspace(-0.2, 0.2, len(rows)), 18, colours)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.axvline(2, color="grey", linewidth=0.8, linestyle="--")
    ax.set_yticks(range(len(timed)), list(timed))
    ax.set(xscale="log", xlabel="the fastest peer's time over gprjax's; one dot per case, and the goal at 2")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.invert_yaxis()
    marks = [ax.scatter([], [], 18, colour) for colour in ("C0", "C1")]
    figure.legend(marks, ["compiled", "first call"], loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(DOCS / "speed.png", dpi=110)


if __name__ == "__main__":
    write_tables(recorded := read(sys.argv[1]))
    draw(recorded)
