"""The files that an estimation leaves in a folder."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gprjax.binding import Binding
from gprjax.column import LinearBinding, Process
from gprjax.column.space.initial import starting_values
from gprjax.estimation import Estimate, Experiment
from gprjax.estimation.experiment import titles
from gprjax.io.cadet.exporting.export import Export, export
from gprjax.io.cadet.writing.process import write
from gprjax.io.files import replacing
from gprjax.io.models import save
from gprjax.io.tables.csv_writer import write_csv

COMMON = ("summary.txt", "parameters.csv", "correlations.csv", "model.gprjax", "isotherm.png")
EACH = ("fit.csv", "fit.png", "process.gprjax", "cadet.json")


def stems(experiments: Sequence[Experiment]) -> list[str]:
    """A distinct file name for each experiment, on any file system."""
    names = [re.sub(r"[^\w-]+", "_", title).strip("_-")[:60] or "run" for title in titles(experiments)]
    distinct = len({name.casefold() for name in names}) == len(names)
    return names if distinct else [f"{number}_{name}" for number, name in enumerate(names, 1)]


def result_paths(folder: Path, experiments: Sequence[Experiment]) -> list[Path]:
    return [folder / name for name in (*COMMON, *(f"{stem}.{kind}" for stem in stems(experiments) for kind in EACH))]


def write_numbers(folder: Path, result: Estimate) -> None:
    """The summary, the tables, and the model files."""
    with replacing(folder / "summary.txt") as scratch:
        scratch.write_text(result.summary() + "\n", encoding="utf-8")
    names, rows = list(result.parameters), result.parameters.values()
    columns = [[row[i] for row in rows] for i in range(4)] + [
        ["yes" if row[i] else "no" for row in rows] for i in (4, 5)
    ]
    header = ["parameter", "value", "lower 95%", "upper 95%", "std", "determined", "at bound"]
    write_csv(folder / "parameters.csv", header, [names, *columns])
    write_csv(folder / "correlations.csv", ["parameter", *names], [names, *result.correlation])
    first = result.processes[0]
    save(folder / "model.gprjax", next((each.binding for each in result.processes if each.binding is not None), first))
    for i, (stem, experiment) in enumerate(zip(stems(result.experiments), result.experiments, strict=True)):
        tables = {
            "": experiment.measured,
            "fit ": result.fitted[i],
            "residual ": result.residuals[i],
            "std ": result.bands[i],
        }
        header = [prefix + signal for prefix in tables for signal in experiment.signals]
        write_csv(
            folder / f"{stem}.fit.csv", ["time (s)", *header], [experiment.times, *np.hstack(list(tables.values())).T]
        )
        save(folder / f"{stem}.process.gprjax", experiment.process)


def write_cadet(path: Path, process: Process, like: Export | None = None) -> Export | None:
    """A CADET file of the process. A learned isotherm is exported into it, or taken from an earlier export of it."""
    binding = process.binding
    if not isinstance(binding, Binding):
        return write(path, process)
    start = np.asarray(starting_values(process)[len(process.upstream)][2])
    placeholder = LinearBinding(np.ones(len(start)), 1.0, binding.nbound)
    if like is not None and like.binding.nbound == binding.nbound:
        binding = Binding(like.binding.isotherm, binding.kkin, kinetic=binding.kinetic)
    with replacing(path) as scratch:
        write(scratch, process.with_column(binding=placeholder, initial_q=start))
        return export(binding, scratch, into=scratch, loading_basis="solid")
