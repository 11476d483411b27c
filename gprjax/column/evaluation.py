"""One compiled run of a process on a fixed grid.

JAX compiles a program for each set of shapes, which takes seconds where a run takes milliseconds. So outside `jit`,
the output times and the feed's sections are padded to a few sizes. The steps cost no more for that, and NumPy then
reads the outlet off them at the real times alone. Inside a caller's `jit` or `vmap` nothing is padded, since that
program has its own shapes anyway.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int, PyTree

from gprjax.column.accuracy.output_times import coverage
from gprjax.column.model.process import Process, Times
from gprjax.column.model.solver import Grid, count_points
from gprjax.column.model.units import Unit
from gprjax.column.solution import MassBalance, Profiles, Solution, Status
from gprjax.column.space.bed import Phases
from gprjax.column.space.mesh import Mesh, mesh
from gprjax.column.space.schedule import Schedule
from gprjax.column.space.system import System
from gprjax.column.space.tabulation import Table, is_worth_a_table, table_for
from gprjax.column.time.derivatives import integrate
from gprjax.column.time.rosenbrock import STAGES
from gprjax.column.time.stepping import STEPS_PER_SECTION, TapeSize, interpolate
from gprjax.core.blocks import pad_rows, padded_size
from gprjax.core.checks import array_module, is_traced, on_device
from gprjax.core.compiled import Flattened, compiled, compiled_steps, is_eager
from gprjax.core.devices import on_suitable_device
from gprjax.core.pointwise import prepare
from gprjax.core.unchecked import built

# The sizes that are compiled. Larger counts go to the next power of two.
_TIME_COUNTS = (2048, 16384)
_SECTION_COUNTS = (32, 256)
# By default a gradient keeps the steps that fit in a CPU's cache, within these limits.
_TAPE_BYTES = 4 * 2**20
_FEWEST_KEPT_STEPS, _MOST_KEPT_STEPS = 64, 512
_RANGE_MARGIN = 0.02  # of the highest measured concentration; a solver's overshoot stays within it


class _Setup(NamedTuple):
    """The parts of a process that a run needs besides its feed. Those that are not arrays decide what is compiled."""

    units: tuple[Unit, ...]
    main: int  # the column's place among the units
    meshes: tuple[Mesh, ...] | None  # if None, those of `grids` are compiled in as constants
    grids: tuple[Grid | None, ...] | None
    tolerance: Float[Array, ""]
    max_steps: Int[np.ndarray, ""]
    taped_steps: int  # `max_steps` again where a derivative may follow, for the size of its tape
    memory: int | None
    known: Float[Array, "2 components"] | None  # see `data_range`
    profiles: bool


class _Steps(NamedTuple):
    """What the results at the output times are read from. See `Trajectory`."""

    cubics: Float[Array, "slots 4 observed"]
    spans: Float[Array, "slots 3"]
    envelope: Float[Array, "slots 2 components"]
    # For profiles: the column's positions and radii, and one state, whose shapes all states have.
    inside: tuple[Float[Array, " axial"], Float[Array, " radial"], Phases] | None


def evaluate(
    process: Process, times: Times, profiles: bool = False, padded_to: Sequence[Grid | None] | None = None
) -> Solution:
    """Run a process with its own solver. Nothing is checked or raised: the solution's `status` tells.

    `padded_to` gives each unit a larger grid of the same schemes. All grids that fit in these share one compiled
    program, and give the same results as without padding.
    """
    if not is_eager():
        results = _results(*_arguments(process, times, bool(profiles), padded_to, None))
        return Solution(**_described(process, times), **results)

    leaves = jax.tree.leaves(process)
    can_change = any(isinstance(leaf, np.ndarray) for leaf in leaves)
    if times is process.times and padded_to is None and not can_change:
        return _own_run(process, bool(profiles), tuple(map(id, leaves))).solution()
    return _EagerRun(process, times, bool(profiles), padded_to).solution()


def _described(process: Process, times: Times) -> dict[str, PyTree]:
    """The fields of a `Solution` that are known before the run."""
    return {"times": on_device(times), "feed": process.feed, "names": process.names, "binds": process.binds}


def data_range(process: Process) -> Float[Array, "2 components"] | None:
    """The lowest and highest concentrations in the isotherm's data, or None if the binding has no data.

    A component that binds has no lower limit, since its loading at zero is known.
    """
    isotherm = process.isotherm
    data = None if isotherm is None else isotherm.data
    if isotherm is None or data is None:
        return None
    xp = array_module(data.c)
    c = xp.asarray(data.c)[:, : process.feed.components]
    lowest = xp.where(np.array(isotherm.nbound) > 0, -np.inf, c.min(axis=0))
    return xp.stack([lowest, c.max(axis=0)])


def _shared_size(count: int, sizes: tuple[int, ...]) -> int:
    return next((size for size in sizes if size >= count), 2 ** (count - 1).bit_length())


def _arguments(
    process: Process, times: Times, profiles: bool, padded_to: Sequence[Grid | None] | None, table: Table | None
) -> tuple[Flattened, Flattened, Times]:
    """What `_evaluate` takes. Outside any transformation, the schedule and the times are padded."""
    solver, units, main = process.solver, process.units, len(process.upstream)
    assert solver is not None
    if table is not None:
        units = eqx.tree_at(lambda units: units[main].binding.isotherm, units, table)
    meshes = None if padded_to is None else tuple(map(mesh, process.units, solver.grids, padded_to))
    setup = _Setup(
        units=units,
        main=main,
        meshes=meshes,
        grids=solver.grids if meshes is None else None,
        tolerance=solver.tolerance,
        max_steps=np.asarray(solver.max_steps),
        taped_steps=0 if is_eager() else solver.max_steps,
        memory=solver.memory,
        known=data_range(process),
        profiles=profiles,
    )
    schedule = Schedule.of(process.feed, times)
    if is_eager():
        schedule = schedule.padded(_shared_size(len(schedule.flow), _SECTION_COUNTS))
        # Profiles keep the column's whole state for each time, so they are padded far less.
        size = padded_size(len(times)) if profiles else _shared_size(len(times), _TIME_COUNTS)
        times = pad_rows(np.asarray(times), size)
    return prepare(setup), Flattened.of(schedule), times


class _EagerRun:
    """A run outside any transformation, whose cost follows the real number of times. It is ready to be made again."""

    def __init__(self, process: Process, times: Times, profiles: bool, padded_to: Sequence[Grid | None] | None) -> None:
        assert process.solver is not None
        points = count_points(padded_to or process.solver.grids)
        self.size, self.described = points * process.feed.components, _described(process, times)
        self.arguments_for = partial(_arguments, process, times, profiles, padded_to)
        with on_suitable_device(self.size):
            is_tabulated = is_worth_a_table(process, points)
            self.table = table_for(process, float(process.solver.tolerance)) if is_tabulated else None
            self.arguments = self.arguments_for(self.table)
        self.schedule, self.times = self.arguments[1].restore(), self.arguments[2][: len(times)]

    def solution(self) -> Solution:
        with on_suitable_device(self.size):
            totals, steps = _evaluate(*self.arguments)
            if self.table is not None and np.abs(np.asarray(totals["reached"])).max() > float(self.table.reach):
                totals, steps = _evaluate(*self.arguments_for(None))
            steps, scale, status = jax.tree.map(np.asarray, (steps, totals["scale"], totals["status"]))
            with np.errstate(all="ignore"):  # a failed run leaves empty slots
                read = _at_times(steps, scale, status, self.schedule, self.times)
            read["outlet"], read["profiles"] = jax.device_put((read["outlet"], read["profiles"]))
        # Equinox's constructor would take a tenth of a small run's time, and there is nothing for it to check.
        return built(Solution, **self.described, **totals, **read)


@lru_cache(maxsize=4)
def _own_run(process: Process, profiles: bool, _leaves: tuple[int, ...]) -> _EagerRun:
    """The run at a process's own times, kept because preparing it takes as long as a small run.

    A process is frozen, but a user's dict of parameters inside it is not, so its leaves' identities are in the key.
    """
    return _EagerRun(process, process.times, profiles, None)


@compiled
def _results(setup: _Setup, schedule: Schedule, times: Times) -> dict[str, PyTree]:
    """The fields of a `Solution` that come from the run."""
    totals, steps = _evaluate(setup, schedule, times)
    return totals | _at_times(steps, totals["scale"], totals["status"], schedule, times)


@compiled_steps
def _evaluate(setup: _Setup, schedule: Schedule, times: Times) -> tuple[dict[str, PyTree], _Steps]:
    """Take the steps. The first result holds the fields of a `Solution` that do not depend on the output times."""
    units, times = setup.units, jnp.asarray(times)
    meshes = setup.meshes or tuple(map(mesh, units, setup.grids or ()))
    system = System.of(units, setup.main, meshes, schedule, setup.profiles)
    run = integrate(
        system,
        times,
        setup.tolerance,
        jnp.asarray(setup.max_steps),
        _initial_status(system),
        tape_size=_tape_size(setup, system),
    )

    balance = MassBalance(system.amount(system.initial), schedule.fed(), run.y.left, system.amount(run.y))
    reached, with_solute = lax.stop_gradient(_reported(run.extremes * np.array([[[-1.0], [1.0]]]), run.status))
    column = system.beds[system.main]
    totals = {
        "balance": _reported(balance, run.status),
        "reached": reached,
        "reached_with_solute": with_solute,
        "extrapolated": beyond_data(setup.known, with_solute),
        "scale": lax.stop_gradient(system.scale()),
        "column_volume": column.volume * (1 + column.ratio),
        "status": run.status,
        "steps": run.steps,
        "rejected": run.attempts - run.steps,
    }
    inside = None
    if setup.profiles:
        points = np.count_nonzero(column.axis.weights)  # the rest only pad the last block of finite volumes
        inside = jnp.asarray(column.axis.positions[:points]), jnp.asarray(column.sphere.radii), run.y.beds[system.main]
    return totals, _Steps(run.cubics, run.spans, run.envelope, inside)


def _at_times(steps: _Steps, scale: Array, status: Array, schedule: Schedule, times: Times) -> dict[str, PyTree]:
    """The other fields of a `Solution`, in NumPy unless they are traced."""
    observed = _reported(interpolate(schedule, steps.cubics, steps.spans, times), status)
    outlet, states = observed[: schedule.components], observed[schedule.components :]
    judged = outlet, steps.envelope[: len(times)]
    variation, missed_peak = coverage(*(lax.stop_gradient(judged) if is_traced(judged) else judged), scale)
    return {
        "outlet": outlet.T,
        "profiles": None if steps.inside is None else _profiles(states.T, *steps.inside),
        "variation": variation,
        "missed_peak": missed_peak & (status == Status.OK.value),
    }


def _reported(values: PyTree, status: Int[Array, ""]) -> PyTree:
    """NaN in place of a failed run's values. It is a product, so that their derivatives are NaN too."""
    validity = array_module(status).where(status == Status.OK.value, 1.0, np.nan)
    return jax.tree.map(lambda value: value * validity, values)


def _tape_size(setup: _Setup, system: System) -> TapeSize:
    attempts = setup.taped_steps + STEPS_PER_SECTION * len(system.schedule.flow)
    memory = setup.memory
    if memory is None:
        states_per_step = STAGES + 1
        step_bytes = states_per_step * sum(8 * leaf.size for leaf in jax.tree.leaves(system.initial))
        in_cache = min(max(_TAPE_BYTES // step_bytes, _FEWEST_KEPT_STEPS), _MOST_KEPT_STEPS)
        # Below this square root, the checkpoints would take more memory than the steps that are kept.
        memory = max(in_cache, math.isqrt(attempts // states_per_step))
    return TapeSize(attempts, min(memory, attempts))


def _initial_status(system: System) -> Int[Array, ""]:
    """Whether the run can start. Constructors cannot check traced values, and nothing checks a replaced leaf."""
    coefficients, _ = ravel_pytree([(bed.volume, bed.ratio, bed.dispersion, bed.particle) for bed in system.beds])
    valid = system.schedule.valid & jnp.all((coefficients >= 0) & (coefficients < jnp.inf))
    initial, _ = ravel_pytree(system.initial)
    status = jnp.where(jnp.all(jnp.isfinite(initial)), Status.OK.value, Status.NO_INITIAL_STATE.value)
    return jnp.where(valid, status, Status.INVALID_INPUT.value).astype(int)


def _profiles(states: Float[Array, "times state"], positions: Array, radii: Array, like: Phases) -> Profiles:
    """The column's flattened states as tables."""
    xp, (phases, structure) = array_module(states), jax.tree.flatten(like)
    parts = xp.split(states, np.cumsum([phase.size for phase in phases[:-1]], dtype=int), axis=1)
    tables = [part.reshape(-1, *phase.shape)[..., : len(positions)] for part, phase in zip(parts, phases, strict=True)]
    return Profiles(positions, radii, *structure.unflatten([xp.moveaxis(table, -1, 1) for table in tables]))


def beyond_data(known: Array | None, reached: Float[Array, "2 components"]) -> Bool[Array, " components"]:
    """Which components `reached` concentrations outside the `known` ones of `data_range`."""
    if known is None:
        return jnp.zeros(reached.shape[1], bool)
    margin = _RANGE_MARGIN * jnp.abs(known[1])
    return (reached[0] < known[0] - margin) | (reached[1] > known[1] + margin)
