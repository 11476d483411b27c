"""The files that an estimation leaves in a folder.

The folder holds the results of one run. A new run takes the place of all the files of an earlier one, also of those
that it does not write itself, and leaves any other files alone. Only a search that converged leaves a model.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gprjax.binding import Binding
from gprjax.column import LinearBinding, Process
from gprjax.column.space.initial import starting_values
from gprjax.estimation import Estimate, EstimateStatus, Experiment
from gprjax.estimation.experiment import titles
from gprjax.io.cadet.exporting.export import Export, export
from gprjax.io.cadet.laws import as_cadet_law
from gprjax.io.cadet.writing.grids import on_cadets_schemes
from gprjax.io.cadet.writing.process import version_for, write
from gprjax.io.file_kinds import FileKind, kind_of
from gprjax.io.files import replacing
from gprjax.io.models import save
from gprjax.io.result_folders import check_results, first_line, scratch_folder
from gprjax.io.tables.csv_writer import write_csv

MODEL, UNFINISHED, PARAMETERS = "model.gprjax", "unfinished.gprjax", "parameters.csv"
PREVIOUS = "previous"  # the folder to which a finished run moves when one that did not finish takes its place

# The files of a run, and those of each of its experiments, whose names follow the experiment's stem and a dot.
_COMMON = {
    "summary.txt": None,  # free text, of no kind that could be told
    PARAMETERS: FileKind.TABLE,
    "correlations.csv": FileKind.TABLE,
    MODEL: FileKind.MODEL,
    UNFINISHED: FileKind.MODEL,
    "isotherm.png": FileKind.PICTURE,
}
_EACH = {
    "fit.csv": FileKind.TABLE,
    "fractions.csv": FileKind.TABLE,
    "fit.png": FileKind.PICTURE,
    "process.gprjax": FileKind.MODEL,
    "cadet.json": FileKind.SIMULATION,
}
_PARAMETER_HEADER = ["parameter", "value", "lower 95%", "upper 95%", "std", "determined", "at bound"]
_LONGEST_STEM = 60


def stems(experiments: Sequence[Experiment]) -> list[str]:
    """A distinct file name for each experiment, on any file system."""
    names = [re.sub(r"[^\w-]+", "_", title).strip("_-")[:_LONGEST_STEM] or "run" for title in titles(experiments)]
    distinct = len({name.casefold() for name in names}) == len(names)
    return names if distinct else [f"{number}_{name}" for number, name in enumerate(names, 1)]


def _result_files(folder: Path, names: Sequence[str]) -> dict[Path, FileKind | None]:
    each = {f"{stem}.{ending}": kind for stem in names for ending, kind in _EACH.items()}
    return {folder / name: kind for name, kind in (_COMMON | each).items()}


def _earlier_results(folder: Path) -> list[Path]:
    """The files that an earlier run left in the folder. Its tables show that, and name its experiments."""
    if first_line(folder / PARAMETERS).strip() != ",".join(_PARAMETER_HEADER):
        return []
    names = [path.name.removesuffix(".fit.csv") for path in folder.glob("*.fit.csv") if "residual " in first_line(path)]
    files = {path: kind for path, kind in _result_files(folder, names).items() if path.is_file()}
    # A table without rows, as when nothing was free, has no kind.
    return [path for path, kind in files.items() if kind in (None, FileKind.TABLE) or kind_of(path) is kind]


def check_folder(folder: Path, experiments: Sequence[Experiment], inputs: Sequence[Path], force: bool) -> None:
    """Refuse, before the search, a folder in which the results would replace anything but earlier results."""
    wanted = _result_files(folder, stems(experiments))
    check_results(folder, wanted, _earlier_results(folder), inputs, force, "estimate")


@contextmanager
def replacing_results(folder: Path, result: Estimate) -> Iterator[Path]:
    """A scratch folder, whose files take the place of the earlier results once the block has succeeded.

    A run that did not converge does not destroy one that did: that one moves to the folder `PREVIOUS`.
    """
    with scratch_folder(folder) as scratch:
        yield scratch
        wanted = _result_files(folder, stems(result.experiments))
        old = {*_earlier_results(folder), *(path for path in wanted if path.exists())}
        if not result.converged and folder / MODEL in old:
            (folder / PREVIOUS).mkdir(exist_ok=True)
            for path in _earlier_results(folder / PREVIOUS):
                path.unlink()
            for path in old:
                path.replace(folder / PREVIOUS / path.name)
        for path in old:
            path.unlink(missing_ok=True)


def write_tables(folder: Path, result: Estimate) -> None:
    """The summary, the parameters and their correlations, and each experiment's signals and fractions."""
    with replacing(folder / "summary.txt") as scratch:
        scratch.write_text(result.summary() + "\n", encoding="utf-8")
    names, rows = list(result.parameters), list(result.parameters.values())
    numbers = [[getattr(row, field) for row in rows] for field in ("value", "lower", "upper", "std")]
    verdicts = [["yes" if getattr(row, field) else "no" for row in rows] for field in ("determined", "at_bound")]
    write_csv(folder / PARAMETERS, _PARAMETER_HEADER, [names, *numbers, *verdicts])
    write_csv(folder / "correlations.csv", ["parameter", *names], [names, *result.correlation])
    for i, (stem, experiment) in enumerate(zip(stems(result.experiments), result.experiments, strict=True)):
        tables = {
            "": experiment.measured,
            "fit ": result.fitted[i],
            "residual ": result.residuals[i],
            "std ": result.bands[i],
        }
        header = ["time (s)"] + [prefix + signal for prefix in tables for signal in experiment.signals]
        write_csv(folder / f"{stem}.fit.csv", header, [experiment.times, *np.hstack(list(tables.values())).T])
        fractions, fitted, band = experiment.fractions, result.fitted_fractions[i], result.fraction_bands[i]
        if fractions is not None and fitted is not None and band is not None:
            measured = np.asarray(fractions.concentrations)
            analysed = np.flatnonzero(~np.isnan(measured).all(axis=0))
            header = [prefix + experiment.process.names[j] for prefix in tables for j in analysed]
            columns = [table[:, j] for table in (measured, fitted, measured - fitted, band) for j in analysed]
            edges = [fractions.starts, fractions.ends]
            write_csv(folder / f"{stem}.fractions.csv", ["start (s)", "end (s)", *header], edges + columns)


def write_models(folder: Path, result: Estimate) -> None:
    """The binding (or the process, if nothing binds) and each experiment's process, if the search converged.

    A search that the user interrupted keeps its best model under the name `UNFINISHED`. One that failed has none.
    """
    bindings = [process.binding for process in result.processes if process.binding is not None]
    model = bindings[0] if bindings else result.processes[0]
    if result.status is EstimateStatus.INTERRUPTED:
        save(folder / UNFINISHED, model)
    if result.converged:
        save(folder / MODEL, model)
        for stem, process in zip(stems(result.experiments), result.processes, strict=True):
            save(folder / f"{stem}.process.gprjax", process)


def write_cadet(path: Path, process: Process, version: int | None, like: Export | None = None) -> Export | None:
    """A CADET file of the process. A learned isotherm is exported into it, or taken from an earlier export of it.

    An export covers the range of the isotherm's data, where `write` would cover only that of this one run.
    """
    binding, version = process.binding, version_for(process, version)
    if not isinstance(binding, Binding) or not isinstance(as_cadet_law(binding), Binding):
        return write(path, process, version)
    loadings = np.asarray(starting_values(process)[len(process.upstream)][2])
    placeholder = LinearBinding(np.ones(len(loadings)), 1.0, binding.nbound)
    empty = on_cadets_schemes(process).with_column(binding=placeholder, initial_q=loadings)
    if like is not None and isinstance(like.binding, Binding) and like.binding.nbound == binding.nbound:
        binding = Binding(like.binding.isotherm, binding.kkin, kinetic=binding.kinetic)
    with replacing(path) as scratch:
        write(scratch, empty.replace(times=empty.times), version)  # the placeholder's peaks must not move the times
        return export(binding, scratch, into=scratch, loading_basis="solid", as_is=True)
