"""Design files: a process, the values to choose in it, and the limits to meet, in TOML.

The process and its model are named as in a study. Any number in `[feed]` and `[set]` may be a formula of the values.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gprjax.column import Process
from gprjax.core.checks import is_traced
from gprjax.core.errors import InputError
from gprjax.design.designer import design
from gprjax.design.front import checked_recoveries
from gprjax.design.probability_map import checked_axes
from gprjax.design.recipe import Build, Recipe
from gprjax.design.result import Design
from gprjax.io.cadet.versions import Version, checked_version
from gprjax.io.design.arithmetic import substituted, substituted_steps
from gprjax.io.files import PathLike
from gprjax.io.study import keys
from gprjax.io.study.keys import Holds, TomlTable, checked_table, dotted_entries, errors_say, picked
from gprjax.io.study.processes import read_process, with_changes

_OPTIONS = {
    "target": Holds.NAMES,
    "purity": Holds.NUMBERS,
    "recovery": Holds.NUMBERS,
    "maximise": Holds.TEXT,
    "probability": Holds.NUMBER,
    "cyclic": Holds.FLAG,
    "collect": Holds.TEXT,
    "detector": Holds.NUMBERS,
    "weights": Holds.NUMBERS,
    "draws": Holds.WHOLE,
    "checks": Holds.WHOLE,
    "starts": Holds.WHOLE,
    "accuracy": Holds.NUMBER,
    "vary": Holds.TABLE,
}
_DESIGN = {
    **picked(keys.STUDY, "process", "version", "components", "model", "kkin", *keys.CONVERSION, "set"),
    **_OPTIONS,
    "mean_model": Holds.FLAG,
    "values": Holds.TABLE,
    "feed": Holds.TABLE,
    "trade_off": Holds.TABLE,
    "design_space": Holds.TABLE,
}
_FEED = dict.fromkeys(keys.FEED, Holds.SEVERAL_FORMS)
_TRADE_OFF = {"recoveries": Holds.NUMBERS}
_DESIGN_SPACE = {"x": Holds.TEXT, "y": Holds.TEXT, "points": Holds.WHOLE, "hold_cuts": Holds.FLAG}
_MOVE_UP = "If it is a setting of the design, move it to the top of the file, above the first [table]."


class DesignFile(NamedTuple):
    """What a design file asks for. `trade_off` and `design_space` hold those functions' options, or are None."""

    build: Build
    bounds: TomlTable
    options: dict[str, Any]
    trade_off: TomlTable | None
    design_space: TomlTable | None
    files: list[Path]
    version: Version | None

    def run(self) -> Design:
        """Design."""
        return design(self.build, self.bounds, **self.options)


def read_design(path: PathLike) -> DesignFile:
    """Read a design file and the files that it names. Their paths are relative to its folder."""
    table = keys.read_toml(path)
    if table.keys() & {"experiment", "free", "isotherm", "max_iterations"}:
        raise InputError(f'{path} has the keys of a study. Run it with "gprjax estimate", and name its model here.')
    checked_table(table, _DESIGN, str(path))
    with errors_say(f"{path}: "):
        for key, example in (("process", 'process = "FILE"'), ("target", 'target = "NAME"'), ("values", "[values]")):
            if key not in table:
                raise InputError(f'"{key}" is missing. Add {example}.')
        options, bounds = picked(table, *_OPTIONS), table["values"]
        checked_table(bounds, dict.fromkeys(bounds, Holds.NUMBERS), "[values]")
        if table.get("mean_model"):
            for key in picked(table, "probability", "vary", "draws", "checks"):
                raise InputError(f'"{key}" has no effect with mean_model = true. Remove one of the two.')
            options["probability"] = None
        front, space = (table.get(name) for name in ("trade_off", "design_space"))
        if front is not None:
            checked_recoveries(checked_table(front, _TRADE_OFF, "[trade_off]").get("recoveries", 2))
        version = checked_version(table["version"]) if "version" in table else None

        files = {
            key: Path(path).parent / name.replace("\\", "/") for key, name in picked(table, "process", "model").items()
        }
        with errors_say(after=keys.OPTIONS_ARE_KEYS if "model" in files else ""):
            process = read_process(files["process"], files.get("model"), table)
        build = _builder(process.replace(solver=None, times=None), table)
        recipe = Recipe(build, bounds, options.get("vary"))
        if space is not None:
            checked_table(space, _DESIGN_SPACE, "[design_space]")
            if not {"x", "y"} <= space.keys():
                raise InputError('[design_space] needs two values to map. Add x = "NAME" and y = "NAME".')
            checked_axes(recipe, space["x"], space["y"], space.get("points", 2))
    return DesignFile(build, bounds, options, front, space, [Path(path), *files.values()], version)


def _builder(process: Process, table: TomlTable) -> Build:
    """The function that puts values into the process, once it is known that each of them is used."""
    feed = checked_table(table["feed"], _FEED, "[feed]") if "feed" in table else None
    entries: TomlTable = dict(dotted_entries(table.get("set", {}), are_tables=False))

    def worked_out(values: dict[str, Any], used: set[str]) -> tuple[TomlTable | None, TomlTable]:
        numbers: dict[str, TomlTable] = {"feed": {}, "set": {}}
        for place, given in (("feed", feed or {}), ("set", entries)):
            for key, entry in given.items():
                with errors_say(f"[{place}] {key}: "):
                    are_steps = (place, key) == ("feed", "steps")
                    numbers[place][key] = (substituted_steps if are_steps else substituted)(entry, values, used)
        return None if feed is None else numbers["feed"], numbers["set"]

    used: set[str] = set()
    worked_out(dict.fromkeys(table["values"], np.float64(1)), used)
    for name in table["values"]:
        if name not in used:
            raise InputError(f'The value "{name}" is in no formula of [feed] or [set]. Use it there. {_MOVE_UP}')

    def build(**values: Any) -> Process:
        values = {name: value if is_traced(value) else np.float64(value) for name, value in values.items()}
        own_feed, own_entries = worked_out(values, set())
        return with_changes(process, own_feed, own_entries.items())

    return build
