"""Study files: the processes, the measurements and the free values of an estimation, in TOML."""

from pathlib import Path
from typing import Any, NamedTuple

from gprjax.column import Process
from gprjax.core.errors import InputError
from gprjax.estimation import Estimate, Experiment, Free, estimate, estimate_isotherm
from gprjax.estimation.isotherm.batch_data import conditions_as_components
from gprjax.io.cadet.versions import Version, checked_version
from gprjax.io.conversion import Conversion
from gprjax.io.files import PathLike
from gprjax.io.study import keys
from gprjax.io.study.keys import TomlTable, checked_table, dotted_entries, errors_say, listed, picked
from gprjax.io.study.processes import for_experiment, read_process
from gprjax.io.study.signals import read_signals
from gprjax.io.tables.batch import read_batch

MOST_EXPERIMENTS = 1_000


class Study(NamedTuple):
    """What a study file asks for.

    `isotherm` holds the arguments of `estimate_isotherm`, or is None if only the `free` values are estimated.
    `options` are those of `estimate`, and `files` lists every file that was read. `version` is the version of CADET
    to write the results for, or None for that of each process's own file.
    """

    experiments: list[Experiment]
    free: list[Free]
    isotherm: dict[str, Any] | None
    options: dict[str, Any]
    files: list[Path]
    version: Version | None = None

    def run(self, **options: Any) -> Estimate:
        """Estimate. `options` are further arguments of `estimate`."""
        if self.isotherm is None:
            return estimate(self.experiments, self.free, **self.options | options)
        return estimate_isotherm(self.experiments, self.free, **self.isotherm | self.options | options)


def read_study(path: PathLike) -> Study:
    """Read a study file and every file that it names. Their paths are relative to its folder."""
    study = checked_table(keys.read_toml(path), keys.STUDY, str(path))
    tables = listed(study.get("experiment", []))
    if not 0 < len(tables) <= MOST_EXPERIMENTS:
        raise InputError(f"{path} needs from 1 to {MOST_EXPERIMENTS:,} [[experiment]] tables, each with its data.")
    for number, table in enumerate(tables, 1):
        checked_table(table, keys.EXPERIMENT, f"{path}, experiment {number}")
    checked_table(study.get("isotherm", {}), keys.ISOTHERM, f"{path}, [isotherm]")
    with errors_say(f"{path}: "):
        version = checked_version(study["version"]) if "version" in study else None
        free = _free(study.get("free", []))
        if not free and "isotherm" not in study:
            raise InputError("nothing is to be estimated. Add a [free] table, an [isotherm] table, or both.")

    reader = _StudyReader(Path(path), study, gain_is_free=any("gain" in each.path for each in free))
    experiments, isotherm = [], None
    for number, table in enumerate(tables, 1):
        with errors_say(f"{path}, experiment {number}: "):
            experiments.append(reader.experiment(table))
    if "isotherm" in study:
        with errors_say(f"{path}, [isotherm]: "):
            isotherm = reader.isotherm(study["isotherm"], experiments)
    return Study(experiments, free, isotherm, picked(study, "accuracy", "max_iterations"), reader.files, version)


def _free(given: object) -> list[Free]:
    """From a list of names, or from a table with the options of each."""
    if not isinstance(given, dict):
        if not all(isinstance(name, str) for name in listed(given)):
            raise InputError('"free" must be a list of names, such as ["porosity"], or a [free] table.')
        return [Free(name) for name in listed(given)]
    free = []
    for path, options in dotted_entries(given, are_tables=True):
        if not isinstance(options, dict):
            raise InputError(f"[free] {path} must be a table. Write {path} = {{}}, or {path} = {{ start = NUMBER }}.")
        free.append(Free(path, **checked_table(options, keys.FREE, f"[free] {path}")))
    return free


class _StudyReader:
    """Reads the files that a study names, each process only once, and lists them in `files`."""

    def __init__(self, path: Path, study: TomlTable, gain_is_free: bool) -> None:
        self.folder, self.study, self.gain_is_free = path.parent, study, gain_is_free
        self.files = [path]
        self._processes: dict[str, Process] = {}

    def _file(self, name: str) -> Path:
        self.files.append(self.folder / name.replace("\\", "/"))
        return self.files[-1]

    def _process(self, name: str) -> Process:
        if name not in self._processes:
            model = self._file(self.study["model"]) if "model" in self.study else None
            with errors_say(after=keys.OPTIONS_ARE_KEYS if model else ""):
                self._processes[name] = read_process(self._file(name), model, self.study)
        return self._processes[name]

    def experiment(self, table: TomlTable) -> Experiment:
        names = picked(self.study | table, "process", "data")
        for key in ("process", "data"):
            if key not in names:
                raise InputError(f'"{key}" is missing. Add {key} = "FILE".')
        process = for_experiment(self._process(names["process"]), self.study, table)
        data, has_gain = self._file(names["data"]), self.gain_is_free or "gain" in table
        fractions = self._file(table["fractions"]) if "fractions" in table else None
        with errors_say(after=keys.OPTIONS_ARE_KEYS):
            signals = read_signals(data, table, process, has_gain, fractions)
        name = table.get("name", Path(names["data"]).stem)
        return Experiment(process, **signals, **picked(table, "gain", "baseline", "std", "saturation"), name=name)

    def isotherm(self, table: TomlTable, experiments: list[Experiment]) -> dict[str, Any]:
        """The arguments of `estimate_isotherm`."""
        arguments = {"kernel": table.get("kernel"), "nbound": listed(table["nbound"]) if "nbound" in table else None}
        reading, conversion = picked(table, *keys.BATCH), picked(table, *keys.CONVERSION)
        if "batch" not in table:
            for key in reading | conversion:
                raise InputError(f'"{key}" is for "batch". Give that too, or remove it.')
            return arguments
        with errors_say(after=keys.OPTIONS_ARE_KEYS):
            batch = read_batch(*map(self._file, listed(table["batch"])), **reading)
            batch = conditions_as_components(batch, experiments[0].process.names)
            return arguments | {"batch": Conversion(**conversion).batch_for(batch, experiments[0].process)}
