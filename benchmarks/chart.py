"""Draw the ratios that `python -m benchmarks --record ROWS` saved: `python -m benchmarks.chart ROWS OUT.png`."""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

if __name__ == "__main__":
    ratios = defaultdict(list)
    for row in map(json.loads, Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()):
        if row["unit"] == "s" and row["theirs"] and not row["peer"].startswith("gprjax"):
            ratios[row["module"]].append(row["theirs"] / row["ours"])
    figure = Figure(figsize=(7.5, 1.2 + 0.4 * len(ratios)), layout="constrained")
    ax = figure.subplots()
    for place, values in enumerate(ratios.values()):
        ax.scatter(values, place + np.linspace(-0.15, 0.15, len(values)), s=18, color="C0")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.axvline(2, color="grey", linewidth=0.8, linestyle="--")
    ax.set_yticks(range(len(ratios)), list(ratios))
    ax.set(xscale="log", xlabel="the fastest peer's time over gprjax's; one dot per case, and the goal at 2")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.invert_yaxis()
    figure.savefig(sys.argv[2], dpi=110)
