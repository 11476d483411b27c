"""One compiled run of a process on a fixed grid."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int

from gprjax.column.model.process import Process
from gprjax.column.solution import MassBalance, Profiles, Solution
from gprjax.column.space.mesh import mesh
from gprjax.column.space.system import System
from gprjax.column.time.derivatives import integrate
from gprjax.column.time.stepping import Limits, Status, interpolate
from gprjax.core.checks import array_module
from gprjax.core.pointwise import compiled_query

_STEPS_PER_SECTION = 20
_TAPE_BYTES = 4 * 2**20
_RANGE_MARGIN = 0.02


def evaluate(process: Process, times: Any, profiles: bool = False, rooms: tuple | None = None) -> Solution:
    """Compiled once per grid and shapes; with `rooms` (see `mesh`), once for all the grids that fit in them."""
    assert process.solver is not None
    grids, meshes = process.solver.grids, None
    if rooms is not None:
        meshes = tuple(map(mesh, process.units, grids, rooms))
        process = process.replace(solver=dataclasses.replace(process.solver, grids=rooms))
    return _evaluate(process, times, meshes, data_range(process), process.names, bool(profiles))


@compiled_query
def _evaluate(
    process: Any, times: Array, meshes: Any, known: Array | None, names: tuple[str, ...], profiles: bool
) -> Solution:
    solver = process.solver
    system = System.of(process, meshes or tuple(map(mesh, process.units, solver.grids)), times, profiles)
    attempts = solver.max_steps + _STEPS_PER_SECTION * len(system.flow)
    limits = Limits(attempts, min(solver.memory or _memory(system, attempts), attempts))
    run = integrate(system, times, solver.tolerance, _initial_status(process, system, times), limits=limits)

    def reported(values: Any) -> Any:
        # A product, so that the derivatives of a failed run are NaN too.
        return jax.tree.map(lambda value: value * jnp.where(run.status == Status.OK, 1.0, jnp.nan), values)

    observed, components = reported(interpolate(system, run, times)), process.feed.components
    reached = lax.stop_gradient(reported(run.extremes * np.array([[-1.0], [1.0]])))
    return Solution(
        times=times,
        outlet=observed[:, :components],
        balance=reported(MassBalance(system.amount(system.initial), system.fed(), run.y.left, system.amount(run.y))),
        profiles=_profiles(system, observed[:, components:]) if profiles else None,
        reached=reached,
        extrapolated=_extrapolated(known, reached),
        scale=lax.stop_gradient(system.scale()),
        status=run.status,
        steps=run.steps,
        rejected=run.attempts - run.steps,
        names=names,
    )


def _memory(system: System, attempts: int) -> int:
    """A step takes seven states, so the square root balances the steps that are kept against the checkpoints."""
    step_bytes = 7 * 8 * sum(leaf.size for leaf in jax.tree.leaves(system.initial))
    return max(min(_TAPE_BYTES // step_bytes, 512), 64, math.isqrt(attempts // 7))


def _initial_status(process: Process, system: System, times: Array) -> Int[Array, ""]:
    """Constructors cannot check traced values, and nothing checks a leaf that was replaced."""
    amounts = [process.feed.durations, system.flow, jnp.diff(times, prepend=process.feed.start)]
    for bed in system.beds:
        amounts += [bed.volume, bed.ratio, bed.dispersion, bed.pores, bed.solid, bed.film, bed.pore_diffusion]
        amounts += [bed.surface_diffusion]
    flat = ravel_pytree(amounts)[0]
    valid = jnp.all((flat >= 0) & (flat < jnp.inf)) & jnp.all(jnp.isfinite(system.coefficients))
    valid &= (system.durations[0] > 0) & jnp.all(process.feed.durations > 0)
    started = jnp.all(jnp.isfinite(ravel_pytree(system.initial)[0]))
    return jnp.where(valid, jnp.where(started, Status.OK, Status.NO_INITIAL_STATE), Status.INVALID_INPUT).astype(int)


def _profiles(system: System, flat: Float[Array, "times state"]) -> Profiles:
    bed = system.beds[system.main]
    points = np.count_nonzero(bed.axis.weights)
    fields = jax.vmap(ravel_pytree(system.initial.beds[system.main])[1])(flat)
    c, cp, q = jax.tree.map(lambda field: jnp.moveaxis(field[..., :points], -1, 1), fields)
    return Profiles(jnp.asarray(bed.axis.positions[:points]), jnp.asarray(bed.sphere.radii), c, cp, q)


def data_range(process: Process) -> Float[Array, "2 components"] | None:
    """Where the isotherm has data. Those of a component that binds reach down to zero, where its loading is known."""
    data = getattr(getattr(process.binding, "isotherm", None), "data", None)
    if data is None:
        return None
    xp = array_module(data.c)
    c = xp.asarray(data.c)[:, : process.feed.components]
    return xp.stack([xp.where(np.array(process.binding.nbound) > 0, -np.inf, c.min(axis=0)), c.max(axis=0)])


def _extrapolated(known: Array | None, reached: Array) -> Bool[Array, " components"]:
    if known is None:
        return jnp.zeros(reached.shape[1], bool)
    margin = _RANGE_MARGIN * jnp.abs(known[1])
    return (reached[0] < known[0] - margin) | (reached[1] > known[1] + margin)
