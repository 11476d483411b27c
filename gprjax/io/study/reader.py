"""Study files: the processes, the measurements and the free values of an estimation, in TOML."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gprjax.binding import AbstractIsotherm, Binding, LinearIsotherm
from gprjax.column import Feed, Process
from gprjax.core.checks import as_array, require
from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.estimation import Estimate, Experiment, Free, estimate, estimate_isotherm
from gprjax.estimation.processes import bound_states, feed_points, with_isotherm
from gprjax.inference.parameters import replace, select
from gprjax.io.cadet.reading.process import read
from gprjax.io.conversion import Conversion
from gprjax.io.files import PathLike
from gprjax.io.models import is_model_file, load
from gprjax.io.study import keys as study_keys
from gprjax.io.study.keys import checked_table, listed, paths
from gprjax.io.study.signals import in_process_units, read_signals
from gprjax.io.tables.batch import read_batch

MOST_EXPERIMENTS = 1_000
# Messages name the commands' options, which a study has as keys.
_OPTION = re.compile("--(loading-basis|model-units|molar-mass|density|decimal|sheet|encoding|kkin)")


class Study(NamedTuple):
    """`isotherm` holds the arguments of `estimate_isotherm`, or is None if only the `free` values are estimated."""

    experiments: list[Experiment]
    free: list[Free]
    isotherm: dict[str, Any] | None
    options: dict[str, Any]
    files: list[Path]

    def run(self, **options: Any) -> Estimate:
        """Estimate. `options` are further arguments of `estimate`."""
        if self.isotherm is None:
            return estimate(self.experiments, self.free, **self.options | options)
        return estimate_isotherm(self.experiments, self.free, **self.isotherm | self.options | options)


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        message = _OPTION.sub(lambda option: f'"{option[1].replace("-", "_")}"', str(error))
        raise InputError(f"{place}: {message}") from None


def read_study(path: PathLike) -> Study:
    """Read a study file and every file that it names. Their paths are relative to its folder."""
    keys, files = checked_table(study_keys.read_toml(path), study_keys.STUDY, str(path)), [Path(path)]

    def file(name: str) -> Path:
        files.append(Path(path).parent / name.replace("\\", "/"))
        return files[-1]

    tables = listed(keys.get("experiment", []))
    if not 0 < len(tables) <= MOST_EXPERIMENTS:
        raise InputError(f"{path} needs from 1 to {MOST_EXPERIMENTS:,} [[experiment]] tables, each with its data.")
    for number, table in enumerate(tables, 1):
        checked_table(table, study_keys.EXPERIMENT, f"{path}, experiment {number}")
    wanted = checked_table(keys.get("isotherm", {}), study_keys.ISOTHERM, f"{path}, [isotherm]")
    with _within(str(path)):
        free = _free(keys.get("free", []))
        if not free and "isotherm" not in keys:
            raise InputError("nothing is to be estimated. Add a [free] table, an [isotherm] table, or both.")
    experiments, processes = [], {}
    for number, table in enumerate(tables, 1):
        with _within(f"{path}, experiment {number}"):
            given = keys | table
            for key in (key for key in ("process", "data") if key not in given):
                raise InputError(f'"{key}" is missing. Add {key} = "FILE".')
            if given["process"] not in processes:
                processes[given["process"]] = _process(file(given["process"]), keys, file)
            process = _changed(processes[given["process"]], keys, table)
            calibrated = "gain" in table or any("gain" in each.path for each in free)
            signals = read_signals(file(table["data"]), table, process, calibrated)
            own = {key: table[key] for key in ("gain", "baseline", "std") if key in table}
            experiments.append(Experiment(process, **signals, **own, name=table.get("name", Path(table["data"]).stem)))
    isotherm = None
    if "isotherm" in keys:
        with _within(f"{path}, [isotherm]"):
            isotherm = {
                "kernel": wanted.get("kernel"),
                "nbound": listed(wanted["nbound"]) if "nbound" in wanted else None,
            }
            if "batch" in wanted:
                reading = {key: wanted[key] for key in ("decimal", "sheet", "encoding") if key in wanted}
                batch = read_batch(*map(file, listed(wanted["batch"])), **reading)
                isotherm["batch"] = in_process_units(batch, experiments[0].process, wanted.get("loading_basis"))
    options = {key: keys[key] for key in ("accuracy", "max_iterations") if key in keys}
    return Study(experiments, free, isotherm, options, files)


def _free(given: Any) -> list[Free]:
    if not isinstance(given, dict):
        if not all(isinstance(name, str) for name in listed(given)):
            raise InputError('"free" must be a list of names, such as ["porosity"], or a [free] table.')
        return [Free(name) for name in listed(given)]
    free = []
    for path, options in paths(given, options=True):
        if not isinstance(options, dict):
            raise InputError(f"[free] {path} must be a table. Write {path} = {{}}, or {path} = {{ start = NUMBER }}.")
        free.append(Free(path, **checked_table(options, study_keys.FREE, f"[free] {path}")))
    return free


def _process(path: Path, keys: dict[str, Any], file: Any) -> Process:
    model = load(file(keys["model"])) if "model" in keys else None
    if model is not None and not (isinstance(model, AbstractIsotherm) or hasattr(model, "residual")):
        raise InputError(f'"model" holds a {type(model).__name__}. Give an isotherm, as from "gprjax fit".')
    conversion = {key: keys[key] for key in Conversion._fields if key in keys}
    if model is None and conversion:
        raise InputError(f'"{next(iter(conversion))}" at the top is for "model". Give that too, or remove it.')
    labels = getattr(getattr(model, "isotherm", model), "labels", None)
    stated = [Label.parse(name).unit for name in listed(keys.get("components", ""))]
    if all(stated) and ("model_units" in keys or (labels and all(unit for _, unit in labels.inputs + labels.outputs))):
        conversion["units"] = stated
    if not is_model_file(path):
        process = read(path, model, kkin=keys.get("kkin") if model else None, **conversion)
    elif not isinstance(process := load(path), Process):
        raise InputError(f'{path} holds a {type(process).__name__}. Give a CADET file or a saved process as "process".')
    elif model is not None:
        if isinstance(model, AbstractIsotherm):
            process = with_isotherm(process, model, feed_points(process).max(axis=0))
        else:
            process = process.with_binding(model)
        process = Conversion(**conversion).within(process)
    if "kkin" in keys:
        if "isotherm" not in keys and not isinstance(process.binding, Binding):
            raise InputError('"kkin" is the rate of an isotherm. Give "model" or [isotherm] too, or remove it.')
        process = _with_rates(process, keys["kkin"])
    return process.replace(components=listed(keys["components"])) if "components" in keys else process


def _with_rates(process: Process, kkin: Any) -> Process:
    """A kinetic binding with these rates. A law that has none is only a placeholder for the isotherm to come."""
    old = process.binding
    isotherm = getattr(old, "isotherm", None) or LinearIsotherm(
        np.ones(sum(nbound := bound_states([process], None))), nbound
    )
    return process.with_binding(Binding(isotherm, kkin))


def _changed(process: Process, keys: dict[str, Any], table: dict[str, Any]) -> Process:
    if "feed" in table:
        feed = checked_table(table["feed"], study_keys.FEED, "feed")
        steps = feed.get("steps")
        if not isinstance(steps, list) or not all(isinstance(step, list) for step in steps):
            raise InputError("feed needs steps, each [seconds, concentration] or [seconds, first, last].")
        flows = np.unique(np.asarray(process.feed.flow))
        if "flow" not in feed and len(flows) > 1:
            raise InputError("the process has several flow rates, so feed needs its own flow (m³/s).")
        process = process.replace(feed=Feed.steps(steps, feed.get("flow", flows[0])))
    for path, given in (*paths(keys.get("set", {}), options=False), *paths(table.get("set", {}), options=False)):
        for value in select(process, path):
            new, shape = as_array(given, path), np.shape(value.value)
            if new.size not in (1, np.prod(shape)):
                raise InputError(f'set: "{value.path}" has the shape {shape}. Give one number, or one per element.')
            if value.constraint != "real":
                most = 1 if value.constraint == "fraction" else np.inf
                require(new, lambda each, most=most: (each >= 0) & (each <= most), path, f"from 0 to {most}")
            process = replace(process, [value], [as_array(np.resize(np.asarray(new), shape), path)])
    return process.replace(times=None)
