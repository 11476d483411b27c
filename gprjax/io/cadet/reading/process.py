"""A whole simulation from a CADET file, and back."""

import dataclasses
import logging
from typing import Any

import numpy as np

from gprjax.column import Column, Process, Solver, Tank, Tubing
from gprjax.column.model.units import Unit
from gprjax.core.errors import InputError
from gprjax.io.cadet.grids import UnknownScheme, read_grid
from gprjax.io.cadet.reading.flow import read_flow
from gprjax.io.cadet.reading.unit import UnitGroup
from gprjax.io.cadet.tree import Group
from gprjax.io.conversion import Conversion
from gprjax.io.files import PathLike

_log = logging.getLogger("gprjax")

MAX_COMPONENTS = 64
# RODAS is more accurate at a given tolerance than CADET's integrator, so it need not follow a file below this.
_TIGHTEST_TOLERANCE = 1e-5


def read(path: PathLike, binding: Any = None, *, kkin: Any = None, **conversion: Any) -> Process:
    """The process in a JSON or HDF5 file of CADET 5 or 6, with the file's own grid as its solver.

    `binding` takes the place of the column's, which may then be of any kind. An isotherm will do too: its rates are
    `kkin` (1/s), or else the file's. Its units are converted as by `export`, with the same `loading_basis`, `units`,
    `model_units`, `molar_mass` and `density`. Whatever would change the result and is not supported raises
    `InputError`.
    """
    if binding is None and any(option is not None for option in (kkin, *conversion.values())):
        raise InputError("Rates and units are for an isotherm that replaces the file's binding. Give that too.")
    root = Group.read(path)
    model, solver = root.group("model"), root.group("solver")
    for key in ("INIT_STATE_Y", "INIT_STATE_YDOT"):
        if key in model:
            raise model.error(key, "(a start from a saved state) is not supported. Remove it, and use INIT_C.")
    groups = model.groups("unit_")
    count = model.integer("NUNITS", len(groups))
    if count > len(groups):
        raise model.error("NUNITS", f"is {count}, but the file has {len(groups)} units. Correct it.")
    groups = [model.group(f"unit_{i:03d}") for i in range(count)]
    for group in groups:
        if not 0 < group.integer("NCOMP") <= MAX_COMPONENTS:
            raise group.error("NCOMP", f"must be from 1 to the limit of {MAX_COMPONENTS}.")

    chain, feed = read_flow(model, solver.group("sections"), groups)
    sources = [UnitGroup(groups[i], feed) for i in chain]
    main = max(range(len(sources)), key=lambda i: sources[i].rank)
    if binding is not None and sum(source.binds for source in sources) > 1:
        raise InputError(f"{path}: several units have a binding, so it is not clear which to replace. Keep one.")
    feed = sources[0].with_velocity(feed) if len(sources) == 1 else feed
    units = [source.unit(feed, *((binding, kkin) if i == main else ())) for i, source in enumerate(sources)]
    if units[main].initial_c is not None:
        # In a file, a unit does not start with the column's liquid.
        units = [_starting_empty(unit) if unit.initial_c is None else unit for unit in units]

    times = solver.numbers("USER_SOLUTION_TIMES", default=[])
    try:
        process = Process(
            units[main],
            feed,
            times if times.size else None,
            upstream=units[:main],
            downstream=units[main + 1 :],
            solver=_solver(solver, sources, units),
        )
    except InputError as error:
        named = str(error).removeprefix(f"{path}: ").replace("times", "USER_SOLUTION_TIMES", 1)
        raise InputError(f"{path}: {named}") from None
    return process if binding is None else Conversion(**conversion).within(process)


def _starting_empty(unit: Unit) -> Unit:
    return dataclasses.replace(unit, initial_c=0.0)


def _solver(group: Group, sources: list[UnitGroup], units: list[Column | Tubing | Tank]) -> Solver | None:
    try:
        grids = tuple(read_grid(source, unit) for source, unit in zip(sources, units, strict=True))
    except UnknownScheme as scheme:
        _log.warning("%s The file's grid is left out, and one is chosen for accuracy instead.", scheme)
        return None
    settings = group.group("time_integrator") if "time_integrator" in group else Group({}, group.file)
    tolerance = settings.numbers("RELTOL", default=_TIGHTEST_TOLERANCE).min(initial=1.0)
    return Solver(grids, float(np.clip(tolerance, _TIGHTEST_TOLERANCE, 1e-3)))
