"""A whole simulation from a CADET file."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from gprjax.binding import AbstractIsotherm, Binding
from gprjax.binding.rate_law import RateLaw, as_rate_law
from gprjax.column import Column, Process, Solver
from gprjax.column.model.process import checked_times
from gprjax.column.model.units import Unit
from gprjax.column.space.initial import starting_values
from gprjax.core.errors import InputError
from gprjax.io.cadet.particles import RESCALED, Particles
from gprjax.io.cadet.rates import choose_rates
from gprjax.io.cadet.reading.flow import read_flow
from gprjax.io.cadet.reading.grids import UnknownScheme, read_grid
from gprjax.io.cadet.reading.keys import refuse_unread, refuse_unsupported
from gprjax.io.cadet.reading.unit import UnitReader, check_unit_type
from gprjax.io.cadet.tree import Group
from gprjax.io.cadet.versions import file_version
from gprjax.io.conversion import Conversion
from gprjax.io.files import PathLike

_log = logging.getLogger("gprjax")

MAX_SIMULATED_COMPONENTS = 64
# RODAS is more accurate at a given tolerance than CADET's integrator, so it need not follow a file below the first.
# Above the second, the error in time would rival that of the grid.
_TOLERANCES = (1e-5, 1e-3)


def read(
    path: PathLike,
    binding: RateLaw | AbstractIsotherm | None = None,
    *,
    kkin: ArrayLike | Sequence[float] | None = None,
    own_grid: bool = False,
    **conversion: Any,
) -> Process:
    """The process in a JSON or HDF5 file of CADET 5 or 6, with the file's own grid as its solver.

    Every key is used or is known to have no effect. Any other raises `InputError`, as does a feature that gprjax
    does not simulate.

    Args:
        binding: takes the place of the column's binding, which may then be of any kind. An isotherm will do too.
        kkin: that isotherm's rates in 1/s. By default they are the file's.
        own_grid: refuse a file whose scheme gprjax lacks. By default its grid is left out, with a warning.
        conversion: `loading_basis`, `units`, `model_units`, `molar_mass`, `density` and `as_is`, as for `export`.
            The isotherm is converted to the file's units, including any factors by which `export` rescaled them.
    """
    return read_group(Group.read(path), binding, kkin=kkin, own_grid=own_grid, **conversion)


def read_group(
    root: Group,
    binding: RateLaw | AbstractIsotherm | None,
    *,
    kkin: ArrayLike | Sequence[float] | None,
    own_grid: bool,
    **conversion: Any,
) -> Process:
    """`read`, for a file's `input` group."""
    if binding is None and (kkin is not None or Conversion(**conversion).is_stated):
        raise InputError("Rates and units are for an isotherm that replaces the file's binding. Give that too.")
    process, _ = process_in(root, binding, kkin, own_grid)
    return with_cadets_start(process if binding is None else Conversion(**conversion).within(process))


def process_in(
    root: Group,
    binding: RateLaw | AbstractIsotherm | None = None,
    kkin: ArrayLike | Sequence[float] | None = None,
    own_grid: bool = False,
) -> tuple[Process, Particles]:
    """The process in a file's tree, and the particles of its column. A `binding` is taken in the file's units."""
    model, solver = root.group("model"), root.group("solver")
    groups = model.series("unit_")
    for group in groups:
        check_unit_type(group)
        if not 0 < group.integer("NCOMP") <= MAX_SIMULATED_COMPONENTS:
            raise group.error("NCOMP", f"must be from 1 to the limit of {MAX_SIMULATED_COMPONENTS}.")
    version = file_version(root)
    chain, feed = read_flow(model, solver.group("sections"), groups)
    refuse_unsupported(root)

    readers = [UnitReader(groups[number], version, len(feed.durations)) for number in chain]
    main = max(readers, key=lambda reader: reader.rank)
    if binding is not None and sum(reader.binds for reader in readers) > 1:
        raise InputError(f"{root.file}: several units have a binding, so it is not clear which to replace. Keep one.")
    replacement = None if binding is None else _replacement(binding, kkin, main.particles)
    feed = main.feed_at_own_speed(feed) if len(readers) == 1 else feed
    units = [reader.read(feed, replacement if reader is main else None) for reader in readers]
    position = readers.index(main)
    if units[position].initial_c is not None:
        # In a file, a unit without initial values starts empty, and not with the column's liquid.
        units = [dataclasses.replace(unit, initial_c=0.0) if unit.initial_c is None else unit for unit in units]

    times = solver.numbers("USER_SOLUTION_TIMES", default=[])
    try:
        times = checked_times(times, feed) if times.size else None
    except InputError as error:
        raise solver.error("USER_SOLUTION_TIMES", f"cannot be used: {error}") from None
    file_solver = _solver(solver, readers, own_grid)
    refuse_unread(root)

    before, after = units[:position], units[position + 1 :]
    factors = main.particles.rescaling
    process = Process(
        units[position],
        feed,
        times,
        upstream=before,
        downstream=after,
        solver=file_solver,
        cadet_version=version,
        cadet_rescaling=factors.tolist() if np.any(factors != 1) else None,
    )
    return process, main.particles


def _replacement(
    given: RateLaw | AbstractIsotherm, kkin: ArrayLike | Sequence[float] | None, particles: Particles
) -> RateLaw:
    """The user's binding. An isotherm takes its rates from `kkin`, or else from the file."""
    isotherm = given.isotherm if isinstance(given, Binding) and kkin is not None else given
    if isinstance(isotherm, AbstractIsotherm):
        if len(isotherm.nbound) != particles.components:
            raise particles.unit.error("NCOMP", f"is {particles.components}, but the model has {len(isotherm.nbound)}.")
        rates = choose_rates(isotherm.nbound, particles, kkin)
        return Binding(isotherm, rates.kkin, kinetic=rates.kinetic)
    as_rate_law(isotherm)  # refuses what is no binding at all
    if not isinstance(isotherm, Binding):
        if kkin is not None:
            raise InputError(f"kkin is for an isotherm, and a {type(isotherm).__name__} has its own rates. Omit it.")
        if np.any(particles.rescaling != 1):
            raise particles.adsorption.error(
                RESCALED, "says that the file's units were changed, and only an isotherm can follow. Use the original."
            )
    return isotherm


def _solver(group: Group, readers: list[UnitReader], own_grid: bool) -> Solver | None:
    try:
        grids = tuple(read_grid(reader) for reader in readers)
    except UnknownScheme as scheme:
        if own_grid:
            raise InputError(f"{scheme} Leave out --own-grid, so that a grid is chosen for accuracy.") from None
        _log.warning("%s The file's grid is left out, and one is chosen for accuracy instead.", scheme)
        for reader in readers:
            reader.group.skip("discretization")
            reader.particles.group.skip("discretization")
        return None
    tolerance = group.group("time_integrator", optional=True).numbers("RELTOL", default=0).min(initial=1.0)
    return Solver(grids, float(np.clip(tolerance, *_TOLERANCES)))


def with_cadets_start(process: Process) -> Process:
    """The process with the initial equilibrium that CADET finds, wherever gprjax would find another.

    States at rapid equilibrium take their initial loading from the pore liquid. CADET counts all of the pores' volume
    in that balance, where gprjax counts only the accessible part.
    """

    def differs(unit: Unit) -> bool:
        if not isinstance(unit, Column) or unit.pore_accessibility is None or unit.binding is None:
            return False
        return unit.initial_c is not None and not all(as_rate_law(unit.binding).kinetic)

    def started(unit: Unit) -> Unit:
        if not differs(unit):
            return unit
        with_open_pores = Process(dataclasses.replace(unit, pore_accessibility=None), process.feed)
        _, in_pores, loadings = starting_values(with_open_pores)[0]
        return dataclasses.replace(unit, initial_cp=np.maximum(in_pores, 0), initial_q=loadings)

    if not any(map(differs, process.units)):
        return process
    upstream, downstream = (list(map(started, side)) for side in (process.upstream, process.downstream))
    return process.replace(column=started(process.column), upstream=upstream, downstream=downstream)
