"""The files that a design leaves in a folder. They take the place of all those of an earlier design there."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gprjax.design.front import Front
from gprjax.design.probability_map import DesignSpace
from gprjax.design.result import Design
from gprjax.io.file_kinds import FileKind, kind_of
from gprjax.io.models import save
from gprjax.io.result_folders import check_results, first_line, scratch_folder
from gprjax.io.tables.csv_writer import write_csv

FIGURES, CADET = "design.csv", "design.cadet.json"
_HEADER = ["design quantity", "value", "lower", "upper"]
_FILES = {
    "design.txt": None,  # free text, of no kind that could be told
    FIGURES: FileKind.TABLE,
    "design.png": FileKind.PICTURE,
    "design.gprjax": FileKind.MODEL,
    CADET: FileKind.SIMULATION,
    "outlet.csv": FileKind.TABLE,
    "trade_off.csv": FileKind.TABLE,
    "trade_off.png": FileKind.PICTURE,
    "design_space.csv": FileKind.TABLE,
    "design_space.png": FileKind.PICTURE,
}


def _earlier_results(folder: Path) -> list[Path]:
    if first_line(folder / FIGURES).strip() != ",".join(_HEADER):
        return []
    files = {folder / name: kind for name, kind in _FILES.items() if (folder / name).is_file()}
    return [path for path, kind in files.items() if kind in (None, FileKind.TABLE) or kind_of(path) is kind]


def check_folder(folder: Path, inputs: Sequence[Path], force: bool) -> None:
    """Refuse, before the search, a folder in which the results would replace anything but earlier results."""
    wanted = {folder / name: kind for name, kind in _FILES.items()}
    check_results(folder, wanted, _earlier_results(folder), inputs, force, "design")


@contextmanager
def replacing_results(folder: Path) -> Iterator[Path]:
    """A scratch folder, whose files take the place of the earlier results once the block has succeeded."""
    with scratch_folder(folder) as scratch:
        yield scratch
        for path in _earlier_results(folder):
            path.unlink()


def write_design(folder: Path, best: Design, summary: str) -> None:
    """The summary, the figures, the mean model's outlet, and the process as a model file."""
    (folder / "design.txt").write_text(summary + "\n", encoding="utf-8")
    figures = _figures(best)
    write_csv(folder / FIGURES, _HEADER, [list(figures), *np.array(list(figures.values())).T])
    solution = best.solution
    write_csv(folder / "outlet.csv", ["time (s)", *solution.names], [solution.times, *np.asarray(solution.outlet).T])
    save(folder / "design.gprjax", best.process)


def write_front(path: Path, best: Design, front: Front) -> None:
    """One row for each point of the front."""
    names, rows = list(_figures(best)), [_figures(each) for each in front.designs]
    columns = [[row[name][0] for row in rows] for name in names]
    write_csv(path, ["least recovery", *names], [front.recoveries, *columns])


def write_design_space(path: Path, space: DesignSpace) -> None:
    """One row for each point of the map."""
    tables = *np.meshgrid(space.x, space.y, indexing="ij"), space.probability, space.productivity
    write_csv(path, [*space.names, "probability", "productivity"], [table.ravel() for table in tables])


def _figures(best: Design) -> dict[str, tuple[float, float, float]]:
    """Each figure's value and the ends of its interval, which are NaN where it has none."""
    exact = {f"value of {name}": value for name, value in best.values.items()}
    intervals = {}
    for number, name in enumerate(best.problem.target_names):
        exact |= zip(
            (f"start of {name} (s)", f"end of {name} (s)"), np.reshape(best.cuts, (-1, 2))[number], strict=True
        )
        if best.thresholds is not None:
            pair = np.reshape(best.thresholds, (-1, 2))[number]
            exact |= zip((f"rising threshold of {name}", f"falling threshold of {name}"), pair, strict=True)
        for field in ("purity", "recovery", "productivity"):
            intervals[f"{field} of {name}"] = tuple(np.ravel(end)[number] for end in getattr(best, field))
    exact["probability"] = best.probability
    return {name: (value, np.nan, np.nan) for name, value in exact.items()} | intervals
