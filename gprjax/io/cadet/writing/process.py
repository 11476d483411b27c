"""A process as a file that CADET 6 runs."""

import logging
from typing import Any

import numpy as np

from gprjax.binding import Binding, distil
from gprjax.column import Column, Grid, Process, Tank, Tubing, refine, simulate
from gprjax.column.model.units import Unit
from gprjax.column.space.initial import starting_values
from gprjax.core.errors import InputError
from gprjax.io.cadet.gp_binding import check_states, obstacle
from gprjax.io.cadet.grids import LINEAR_SOLVER, axial_keys, radial_keys
from gprjax.io.cadet.laws import as_law, law_keys
from gprjax.io.cadet.tree import COEFFICIENTS, Tree, check_suffix, write_tree
from gprjax.io.files import PathLike, check_outputs


def write(path: PathLike, process: Process) -> None:
    """Write `process` as JSON or HDF5, by the suffix of `path`. The outlet is that of the last unit in the file.

    The grid is the process's own, or else one that `refine` finds for an accuracy of 1e-4. Finite volumes give the
    same result in CADET. Its Galerkin schemes use other nodes, and need a somewhat finer grid for the same error.
    An isotherm that CADET cannot hold exactly is distilled over the concentrations that the run reaches.
    """
    if not isinstance(process, Process):
        raise InputError(f"write(path, process) needs a Process, not {type(process).__name__}.")
    check_outputs([path])
    as_hdf5 = check_suffix(path)
    write_tree(path, process_tree(_within_reach(process)), root="input" if as_hdf5 else "")


def _within_reach(process: Process) -> Process:
    """The process with a binding that CADET can hold."""
    binding = process.binding and as_law(process.binding)
    if not isinstance(binding, Binding) or obstacle(binding.isotherm) is None:
        return process
    check_states(binding.nbound)
    lowest, highest = np.asarray(simulate(process).reached)
    lower = np.where(binding.nbound, 0, 0.9 * lowest.clip(0))
    distilled = distil(binding.isotherm, 1.2 * np.where(highest > 0, highest, highest.max()), lower)
    logging.getLogger("gprjax").warning("CADET gets an approximation of the isotherm. %s", distilled.summary())
    return process.with_binding(Binding(distilled.isotherm, binding.kkin, kinetic=binding.kinetic))


def process_tree(process: Process) -> Tree:
    """CADET's `input` group: the inlet, the units in order, and an outlet."""
    laws = [binding and law_keys(as_law(binding)) for binding in (getattr(u, "binding", None) for u in process.units)]
    solver = process.solver or refine(process, 1e-4).solver
    assert solver is not None
    feed, components = process.feed, process.feed.components
    polynomials = np.pad(feed.coefficients, ((0, 0), (0, 4 - feed.coefficients.shape[1]), (0, 0)))
    inlet = {f"sec_{i:03d}": dict(zip(COEFFICIENTS, rows, strict=True)) for i, rows in enumerate(polynomials)}
    units = [
        {"UNIT_TYPE": "INLET", "INLET_TYPE": "PIECEWISE_CUBIC_POLY", **inlet},
        *map(_unit, process.units, solver.grids, laws, starting_values(process)),
        {"UNIT_TYPE": "OUTLET"},
    ]
    flows = np.asarray(feed.flow).reshape(-1)
    switches = {
        f"switch_{section:03d}": {
            "SECTION": section,
            "CONNECTIONS": np.array([[i, i + 1, -1, -1, flow] for i in range(len(units) - 1)]).ravel(),
        }
        for section, flow in enumerate(flows)
    }
    switch_times, times = feed.switch_times.copy(), np.asarray(process.times)
    switch_times[-1] = max(switch_times[-1], times[-1])
    tolerance, levels = min(float(solver.tolerance), 1e-6), np.abs(polynomials[:, 0]).max(axis=0)
    smallest = levels[levels > 0].min(initial=1.0)
    return {
        "model": {
            "NUNITS": len(units),
            **{f"unit_{i:03d}": {"NCOMP": components, **unit} for i, unit in enumerate(units)},
            "connections": {"NSWITCHES": len(switches), "CONNECTIONS_INCLUDE_PORTS": 0, **switches},
            "solver": dict(LINEAR_SOLVER),
        },
        "return": {
            "SPLIT_COMPONENTS_DATA": 0,
            "SPLIT_PORTS_DATA": 0,
            "WRITE_SOLUTION_TIMES": 1,
            **{f"unit_{i:03d}": {"WRITE_SOLUTION_OUTLET": 1} for i in range(1, len(units))},
        },
        "solver": {
            "NTHREADS": 1,
            "USER_SOLUTION_TIMES": times,
            "sections": {
                "NSEC": len(polynomials),
                "SECTION_TIMES": switch_times,
                "SECTION_CONTINUITY": [0] * max(len(polynomials) - 1, 1),
            },
            "time_integrator": {
                "ABSTOL": tolerance * smallest / 100,
                "RELTOL": tolerance,
                "ALGTOL": 1e-10,
                "INIT_STEP_SIZE": 1e-8,
                "MAX_STEPS": 1_000_000,
            },
        },
    }


def _unit(unit: Unit, grid: Grid | None, law: Tree | None, start: tuple[Any, Any, Any]) -> Tree:
    c, cp, q = (None if values is None else np.asarray(values) for values in start)
    components = len(start[0])

    def each(values: Any, count: int = components) -> np.ndarray:
        return np.broadcast_to(values, count).astype(float)

    def per_state(values: Any) -> np.ndarray:
        """CADET's GP binding has a state for every component, also for one that does not bind."""
        own = np.array(unit.binding.nbound)  # pyright: ignore
        written = np.zeros(sum(law["NBOUND"]))  # pyright: ignore
        written[np.repeat(own > 0, law["NBOUND"])] = values  # pyright: ignore
        return written

    particle = {**law, "INIT_CS": per_state(q)} if law else {"ADSORPTION_MODEL": "NONE", "NBOUND": [0] * components}
    if isinstance(unit, Tank):
        tank = {"UNIT_TYPE": "CSTR", "INIT_LIQUID_VOLUME": float(unit.volume), "INIT_C": c, "USE_ANALYTIC_JACOBIAN": 1}
        solid = {"NPARTYPE": 1, **particle} if law else {"NPARTYPE": 0}
        return {**tank, "CONST_SOLID_VOLUME": 0.0 if unit.solid_volume is None else float(unit.solid_volume), **solid}

    assert grid is not None
    keys = {
        "UNIT_TYPE": "COLUMN_MODEL_1D",
        "GEOMETRY": "AXIAL_FLOW_CYLINDER",
        "FORWARD_FLOW": 1,
        # 6.0.0a5 reads the first, and earlier versions the second.
        "BED_LENGTH": float(unit.length),
        "COL_LENGTH": float(unit.length),
        "CROSS_SECTION_AREA": float(unit.area),
        "COL_DISPERSION": each(unit.dispersion),
        "COL_DISPERSION_MULTIPLEX": 1,
        "INIT_C": c,
        "NPARTYPE": 1,
        "discretization": axial_keys(grid.axial),
    }
    if isinstance(unit, Tubing) or unit.film_diffusion is None:
        porosity = float(unit.porosity) if isinstance(unit, Column) else 1.0
        return {**keys, "TOTAL_POROSITY": porosity, "particle_type_000": {**particle, "HAS_FILM_DIFFUSION": 0}}
    particle |= {
        "HAS_FILM_DIFFUSION": 1,
        "HAS_PORE_DIFFUSION": int(unit.pore_diffusion is not None),
        "HAS_SURFACE_DIFFUSION": int(unit.surface_diffusion is not None and law is not None),
        "PAR_RADIUS": each(unit.particle_radius, 1).item(),
        "PAR_POROSITY": each(unit.particle_porosity, 1).item(),
        "FILM_DIFFUSION": each(unit.film_diffusion),
        "INIT_CP": cp,
    }
    if unit.pore_accessibility is not None:
        particle["PORE_ACCESSIBILITY"] = each(unit.pore_accessibility)
    if unit.pore_diffusion is not None and grid.radial is not None:
        particle |= {"PORE_DIFFUSION": each(unit.pore_diffusion), "discretization": radial_keys(grid.radial)}
    if particle["HAS_SURFACE_DIFFUSION"]:
        particle["SURFACE_DIFFUSION"] = per_state(unit.surface_diffusion)
    return {**keys, "COL_POROSITY": float(unit.porosity), "particle_type_000": particle}
