"""A process as a file that CADET 5 or CADET 6 runs."""

import logging

import numpy as np
from jaxtyping import Array

from gprjax.binding import Binding
from gprjax.binding.domain import Box
from gprjax.column import Column, Feed, Grid, Process, Solver, Tank, Tubing, simulate
from gprjax.column.space.initial import starting_values
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.io.cadet.gp_binding import check_states, obstacle
from gprjax.io.cadet.laws import as_cadet_law, law_keys
from gprjax.io.cadet.particles import RESCALED
from gprjax.io.cadet.substitution.choice import GP, NoSubstitute, Search
from gprjax.io.cadet.substitution.trial import with_law
from gprjax.io.cadet.tree import COEFFICIENTS, Tree, check_suffix, write_tree
from gprjax.io.cadet.versions import Version, checked_version, name_in
from gprjax.io.cadet.writing.grids import LINEAR_SOLVER, axial_keys, on_cadets_schemes, radial_keys
from gprjax.io.files import PathLike, check_outputs

# An approximation covers this much more than the run reaches, and a salt down to this share of its lowest value.
_ABOVE_THE_RUN, _BELOW_THE_RUN = 1.2, 0.9
# CADET's integrator gets at most this tolerance, which keeps its error far below that of any grid.
_LOOSEST_TOLERANCE = 1e-6

InitialState = tuple[Array, Array, Array | None]  # c, c in the pores, and q


def write(path: PathLike, process: Process, version: int | None = None, *, law: str | None = None) -> None:
    """Write `process` as JSON or HDF5, by the suffix of `path`. The outlet is that of the last unit in the file.

    `version` is 5, for CADET 5.2, or 6. By default it is that of the file that the process came from, or else 6.

    The grid is one on which CADET is as accurate as the process's own solver. A process without a solver gets an
    accuracy of 1e-4. Default output times are moved to show every peak.

    An isotherm that CADET cannot hold exactly gets a substitute for the states that the run reaches, as in `export`,
    and a warning says which. `law` chooses it.
    """
    if not isinstance(process, Process):
        raise InputError(f"write(path, process) needs a Process, not {type(process).__name__}.")
    version = version_for(process, version)
    check_outputs([path])
    as_hdf5 = check_suffix(path)
    process = _with_writable_binding(process, law)
    _laws(process, version)  # a binding that cannot be written is refused before the search for a grid
    process = on_cadets_schemes(_with_peaks_shown(process))
    write_tree(path, process_tree(process, version, margin=True), root="input" if as_hdf5 else "")


def version_for(process: Process, version: int | None) -> Version:
    """The version given, or else that of the file that the process came from, or else 6."""
    return checked_version((process.cadet_version or 6) if version is None else version)


def _with_peaks_shown(process: Process) -> Process:
    """Default output times go where `simulate` puts them, since CADET reports at the file's times alone.

    A process without a solver gets such times from the search for its grid.
    """
    if process.solver is None or not process.movable_times:
        return process
    return process.replace(times=simulate(process, throw=False).times, movable_times=True)


def _with_writable_binding(process: Process, law: str | None) -> Process:
    binding = process.binding
    if not isinstance(binding, Binding):
        if law is not None:
            raise InputError("law chooses what stands for an isotherm, and this process has none. Leave it out.")
        return process
    has_own_law = law is None and as_cadet_law(binding) is not binding
    if has_own_law or (law in (None, GP) and obstacle(binding.isotherm) is None):
        return process
    check_states(binding.nbound)
    try:
        found = Search(binding, reached_by(process), lambda: process).choose(law)
    except NoSubstitute as error:
        remedy = "gprjax.cadet.export can rescale a file, and take other limits."
        raise ConvergenceError(f"{error} Nothing was written. {remedy}") from None
    logging.getLogger("gprjax").warning("CADET gets an approximation of the isotherm. %s", found.statement)
    return with_law(process, found.binding)


def reached_by(process: Process) -> Box:
    """The concentrations that an approximation must cover for this run."""
    lowest, highest = np.asarray(simulate(process).reached)
    lower = np.where(process.binding.nbound, 0, _BELOW_THE_RUN * lowest.clip(0))
    return Box(lower, _ABOVE_THE_RUN * np.where(highest > 0, highest, highest.max()))


def _laws(process: Process, version: Version) -> list[Tree | None]:
    bindings = [getattr(unit, "binding", None) for unit in process.units]
    return [None if binding is None else law_keys(binding, version) for binding in bindings]


def process_tree(process: Process, version: Version = 6, *, margin: bool = False) -> Tree:
    """CADET's `input` group: the inlet, the units in order, and an outlet.

    Without a `margin`, Galerkin grids keep their number of points, and are then less accurate in CADET.
    """
    process = on_cadets_schemes(process) if process.solver is None else process
    solver, feed = process.solver, process.feed
    assert solver is not None
    units = [_inlet(feed)]
    laws = _laws(process, version)
    if process.cadet_rescaling is not None:
        marked = laws[len(process.upstream)]
        if marked is None:
            raise InputError(
                "This process is in the units of a rescaled file, and only a binding's group can record that. "
                "Give it a binding, or drop the record with process.replace(cadet_rescaling=None)."
            )
        marked["adsorption"][RESCALED] = list(process.cadet_rescaling)
    parts = zip(process.units, solver.grids, laws, starting_values(process), strict=True)
    for unit, grid, law, start in parts:
        if isinstance(unit, Tank):
            units.append(_tank(unit, law, start, version))
        else:
            assert grid is not None
            units.append(_column(unit, grid, law, start, version, margin))
    units.append({"UNIT_TYPE": "OUTLET"})
    return {
        "model": {
            "NUNITS": len(units),
            **{f"unit_{i:03d}": {"NCOMP": feed.components, **unit} for i, unit in enumerate(units)},
            "connections": _connections(feed, len(units)),
            "solver": dict(LINEAR_SOLVER),
        },
        "return": {
            "SPLIT_COMPONENTS_DATA": 0,
            "SPLIT_PORTS_DATA": 0,
            "WRITE_SOLUTION_TIMES": 1,
            **{f"unit_{i:03d}": {"WRITE_SOLUTION_OUTLET": 1} for i in range(1, len(units))},
        },
        "solver": _time_stepping(process, solver),
    }


def _inlet(feed: Feed) -> Tree:
    given = np.asarray(feed.coefficients)
    cubics = np.pad(given, ((0, 0), (0, len(COEFFICIENTS) - given.shape[1]), (0, 0)))
    sections = {f"sec_{i:03d}": dict(zip(COEFFICIENTS, rows, strict=True)) for i, rows in enumerate(cubics)}
    return {"UNIT_TYPE": "INLET", "INLET_TYPE": "PIECEWISE_CUBIC_POLY", **sections}


def _connections(feed: Feed, units: int) -> Tree:
    """One switch for all sections, or one for each: the only two forms that CADET runs as its manual says."""
    switches = {
        f"switch_{section:03d}": {
            "SECTION": section,
            "CONNECTIONS": np.array([[i, i + 1, -1, -1, flow] for i in range(units - 1)]).ravel(),
        }
        for section, flow in enumerate(np.asarray(feed.flow).reshape(-1))
    }
    return {"NSWITCHES": len(switches), "CONNECTIONS_INCLUDE_PORTS": 0, **switches}


def _time_stepping(process: Process, solver: Solver) -> Tree:
    switch_times, times = np.array(process.feed.switch_times), np.asarray(process.times)
    switch_times[-1] = max(switch_times[-1], times[-1])  # CADET crashes on a time that rounding put past the end
    # Nor can it take a step that is only a rounding error long, so such a switch is moved onto the time just after it.
    following = times[np.minimum(np.searchsorted(times, switch_times), len(times) - 1)]
    switch_times = np.where(np.isclose(following, switch_times, rtol=1e-13, atol=0), following, switch_times)
    sections = len(switch_times) - 1
    tolerance = min(float(solver.tolerance), _LOOSEST_TOLERANCE)
    levels = np.abs(np.asarray(process.feed.concentrations)).max(axis=0)
    most_dilute = levels[levels > 0].min(initial=1.0)
    return {
        "NTHREADS": 1,
        "USER_SOLUTION_TIMES": times,
        "sections": {"NSEC": sections, "SECTION_TIMES": switch_times, "SECTION_CONTINUITY": [0] * max(sections - 1, 1)},
        "time_integrator": {
            "ABSTOL": tolerance * most_dilute / 100,
            "RELTOL": tolerance,
            "ALGTOL": 1e-10,
            "INIT_STEP_SIZE": 1e-8,
            "MAX_STEPS": 1_000_000,
        },
    }


def _per_written_state(values: Array | None, unit: Column | Tank, law: Tree) -> np.ndarray:
    """CADET's GP binding has a state for every component, also for one that does not bind. That one gets zero."""
    assert unit.binding is not None
    written = np.zeros(sum(law["NBOUND"]))
    written[np.repeat(np.array(unit.binding.nbound) > 0, law["NBOUND"])] = values
    return written


def _tank(tank: Tank, law: Tree | None, start: InitialState, version: Version) -> Tree:
    c, _, q = start
    keys = {
        "UNIT_TYPE": "CSTR",
        "INIT_LIQUID_VOLUME": float(tank.volume),
        "CONST_SOLID_VOLUME": 0.0 if tank.solid_volume is None else float(tank.solid_volume),
        "INIT_C": np.asarray(c),
        "USE_ANALYTIC_JACOBIAN": 1,
        "NPARTYPE": int(law is not None),
    }
    if law is not None:
        # Either program runs a file with tanks only, so the loadings stand under both of their names.
        loadings = _per_written_state(q, tank, law)
        keys |= {**law, "INIT_CS": loadings, "INIT_Q": loadings}
    if version == 5:  # as CADET-Process writes it, which tells such a file's version
        keys["discretization"] = {"NBOUND": law["NBOUND"] if law else [0] * len(c)}
    return keys


def _column(
    unit: Column | Tubing, grid: Grid, law: Tree | None, start: InitialState, version: Version, margin: bool
) -> Tree:
    """A column or a pipe. CADET 5 has a type of unit for each model, and CADET 6 has flags in the particle's group."""
    components = len(start[0])
    particle = _particle(unit, law, start)
    has_film, has_pore_diffusion = "FILM_DIFFUSION" in particle, "PORE_DIFFUSION" in particle
    keys: Tree = {
        "COL_LENGTH": float(unit.length),  # 6.0.0a4 still reads this name
        "CROSS_SECTION_AREA": float(unit.area),
        "COL_POROSITY" if has_film else "TOTAL_POROSITY": float(unit.porosity) if isinstance(unit, Column) else 1.0,
        "COL_DISPERSION": np.broadcast_to(unit.dispersion, components),
        "COL_DISPERSION_MULTIPLEX": 1,
        "INIT_C": np.asarray(start[0]),
        "discretization": axial_keys(grid.axial, margin),
    }
    across = radial_keys(grid.radial, version, margin) if has_pore_diffusion and grid.radial else {}
    if version == 5:
        lumped = "LUMPED_RATE_MODEL_WITH_PORES" if has_film else "LUMPED_RATE_MODEL_WITHOUT_PORES"
        keys["discretization"] |= across
        renamed = {name_in(5, key): value for key, value in particle.items()}
        return {"UNIT_TYPE": "GENERAL_RATE_MODEL" if has_pore_diffusion else lumped, **keys, **renamed}
    flags = {f"HAS_{key}": int(key in particle) for key in ("FILM_DIFFUSION", "PORE_DIFFUSION", "SURFACE_DIFFUSION")}
    return {
        "UNIT_TYPE": "COLUMN_MODEL_1D",
        "GEOMETRY": "AXIAL_FLOW_CYLINDER",
        "FORWARD_FLOW": 1,
        "BED_LENGTH": float(unit.length),
        **keys,
        "NPARTYPE": 1,
        "particle_type_000": flags | particle | ({"discretization": across} if across else {}),
    }


def _particle(unit: Column | Tubing, law: Tree | None, start: InitialState) -> Tree:
    """The keys of the particle and its binding, under CADET 6's names."""
    c, in_pores, q = start
    keys: Tree = {"ADSORPTION_MODEL": "NONE", "NBOUND": [0] * len(c)}
    if isinstance(unit, Tubing):
        return keys
    if law is not None:
        keys = {**law, "INIT_CS": _per_written_state(q, unit, law)}
        if unit.surface_diffusion is not None:
            keys["SURFACE_DIFFUSION"] = _per_written_state(unit.surface_diffusion, unit, law)
    if unit.particle_radius is not None and unit.particle_porosity is not None:
        keys["PAR_RADIUS"], keys["PAR_POROSITY"] = float(unit.particle_radius), float(unit.particle_porosity)
        keys["INIT_CP"] = np.asarray(in_pores)
    per_component = {
        "FILM_DIFFUSION": unit.film_diffusion,
        "PORE_DIFFUSION": unit.pore_diffusion,
        "PORE_ACCESSIBILITY": unit.pore_accessibility,
    }
    return keys | {key: np.broadcast_to(value, len(c)) for key, value in per_component.items() if value is not None}
