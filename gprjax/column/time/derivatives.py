"""Derivatives of a run, over the steps that it took.

The steps are recorded on a tape and then held fixed, which makes a run a plain chain of functions. Tangents sweep
forward along it, and cotangents backward: the discrete adjoint (Griewank and Walther, Evaluating Derivatives, 2008,
chapter 12). A backward sweep reads each step's stages from the tape. Where the tape no longer holds them, it first
recomputes a stretch of `memory` steps from a checkpoint.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from equinox.internal import unvmap_max
from jax import lax
from jaxtyping import Array, Float, Int

from gprjax.column.solution import Status
from gprjax.column.space.system import System, SystemState
from gprjax.column.time import rosenbrock
from gprjax.column.time.buffers import choose, put, take
from gprjax.column.time.linear_map import linear_map
from gprjax.column.time.rosenbrock import RodasStep
from gprjax.column.time.stepping import Tape, TapeSize, Trajectory, take_steps

Cubics = Float[Array, "times+1 4 observed"]
Leaves = list[Array]  # the leaves of the system that are differentiated by, or their tangents or cotangents


class _Recording(NamedTuple):
    """A finished run, as a function of the leaves that move."""

    rebuild: Callable[[Leaves], System]
    values: Leaves
    tape: Tape
    steps: Int[Array, ""]  # zero if the run failed

    def initial(self, values: Leaves) -> SystemState:
        return self.rebuild(values).initial

    def linearised(self, step: RodasStep, changes: SystemState) -> Callable:
        """The linear map from tangents of the values and of the state, to those of the next state and the cubic."""
        stage_tangents = step.linearised(changes, self.rebuild, self.values)

        def tangents(of_values: Leaves, of_y: SystemState) -> tuple[SystemState, Array]:
            of_changes = stage_tangents(of_values, of_y)
            return rosenbrock.advanced(of_y, of_changes), rosenbrock.cubic(step.system, of_y, of_changes)

        return tangents


@eqx.filter_custom_jvp
def integrate(
    system: System, times: Array, tolerance: Array, max_steps: Array, status: Array, *, tape_size: TapeSize
) -> Trajectory:
    """`take_steps`, with derivatives of the last state and the cubics by everything in `system`."""
    run, _ = take_steps(system, times, tolerance, max_steps, status, taped=None)
    return run


@integrate.def_jvp
def _integrate_jvp(primals: tuple, tangents: tuple, *, tape_size: TapeSize) -> tuple[Trajectory, Trajectory]:
    system, times, tolerance, max_steps, status = primals
    run, tape = take_steps(system, times, tolerance, max_steps, status, taped=tape_size)
    steps = jnp.where(run.status == Status.OK.value, run.steps, 0)

    leaves, structure = jax.tree.flatten(system)
    directions = structure.flatten_up_to(tangents[0])
    moving = [i for i, direction in enumerate(directions) if direction is not None]

    # The sweeps may not close over tracers, so every array reaches them as one of `linear_map`'s constants.
    arrays, static = eqx.partition(leaves, eqx.is_array)
    constants, constants_structure = jax.tree.flatten((arrays, tape, steps))
    outputs, outputs_structure = jax.tree.flatten((run.y, run.cubics))
    cubics_shape = run.cubics.shape

    def recording(constants: Sequence[Array]) -> _Recording:
        arrays, tape, steps = jax.tree.unflatten(constants_structure, constants)
        known = eqx.combine(arrays, static)

        def rebuild(values: Leaves) -> System:
            new = dict(zip(moving, values, strict=True))
            return jax.tree.unflatten(structure, [new.get(i, leaf) for i, leaf in enumerate(known)])

        return _Recording(rebuild, [known[i] for i in moving], tape, steps)

    def forward(constants: Sequence[Array], directions: Sequence[Array]) -> list[Array]:
        return jax.tree.leaves(_sweep_forward(recording(constants), list(directions), cubics_shape))

    def backward(constants: Sequence[Array], cotangents: Sequence[Array]) -> Leaves:
        by_last, by_cubics = jax.tree.unflatten(outputs_structure, cotangents)
        return _sweep_backward(recording(constants), by_last, by_cubics, tape_size.memory)

    pushed = linear_map(forward, backward, constants, [directions[i] for i in moving], outputs)
    y, cubics = jax.tree.unflatten(outputs_structure, pushed)
    still = jax.tree.map(lambda leaf: jnp.zeros_like(leaf) if eqx.is_inexact_array(leaf) else None, run)
    return run, still._replace(y=y, cubics=cubics)


def _sweep_forward(run: _Recording, directions: Leaves, cubics_shape: tuple[int, ...]) -> tuple[SystemState, Cubics]:
    """The tangents of the last state and of the cubics. The states themselves are recomputed on the way."""
    system, spare = run.rebuild(run.values), cubics_shape[0] - 1

    def advance(number: Array, carry: tuple[SystemState, SystemState, Cubics]) -> tuple:
        y, tangent, cubics = carry
        span, slot = run.tape.entry(number)
        step = RodasStep(system, y, span)
        changes = step.changes()
        next_tangent, cubic = run.linearised(step, changes)(directions, tangent)
        taken = number < run.steps  # another member of the batch may have more steps
        y, tangent = choose(taken, (rosenbrock.advanced(y, changes), next_tangent), (y, tangent))
        return y, tangent, put(cubics, cubic, jnp.where(taken, slot, spare))

    y, tangent = jax.jvp(run.initial, (run.values,), (directions,))
    _, tangent, cubics = lax.fori_loop(0, unvmap_max(run.steps), advance, (y, tangent, jnp.zeros(cubics_shape)))
    return tangent, cubics.at[spare].set(0)


def _sweep_backward(run: _Recording, by_last: SystemState, by_cubics: Cubics, memory: int) -> Leaves:
    """The cotangents of the values, from those of the last state and of the cubics."""
    system, tape = run.rebuild(run.values), run.tape
    by_cubics = by_cubics.at[-1].set(0)  # the spare slot is no result

    def recompute(first: Array, index: Array, carry: tuple) -> tuple:
        y, recent = carry
        span, _ = tape.entry(first + index)
        changes = RodasStep(system, y, span).changes()
        return rosenbrock.advanced(y, changes), put(recent, (y, changes), index)

    def retreat(first: Array, count: Array, recent: tuple, done: Array, sums: tuple[Leaves, SystemState]) -> tuple:
        by_values, by_y = sums
        index = count - 1 - done
        span, slot = tape.entry(first + index)
        y, changes = take(recent, index)
        pull_back = jax.linear_transpose(run.linearised(RodasStep(system, y, span), changes), by_values, by_y)
        more, by_earlier_y = pull_back((by_y, take(by_cubics, slot)))
        return choose(index >= 0, (jax.tree.map(jnp.add, by_values, more), by_earlier_y), sums)

    def sweep_stretch(done: Array, carry: tuple) -> tuple:
        recent, sums = carry
        # Each member of a batch starts from its own last stretch, which the tape still holds.
        stretch = (run.steps - 1) // memory - done
        first = stretch * memory
        count = jnp.where(stretch >= 0, jnp.minimum(run.steps - first, memory), 0)
        to_recompute = jnp.where(done > 0, memory, 0)
        _, recent = lax.fori_loop(0, to_recompute, partial(recompute, first), (take(tape.checkpoints, stretch), recent))
        return recent, lax.fori_loop(0, unvmap_max(count), partial(retreat, first, count, recent), sums)

    stretches = unvmap_max(-(-run.steps // memory))
    sums = jax.tree.map(jnp.zeros_like, run.values), by_last
    _, (by_values, by_start) = lax.fori_loop(0, stretches, sweep_stretch, (tape.recent, sums))
    _, pull_back_start = jax.vjp(run.initial, run.values)
    (through_start,) = pull_back_start(by_start)
    # A failed run has no steps to sweep, and its derivatives are NaN.
    validity = jnp.where(run.steps > 0, 1, jnp.nan)
    return jax.tree.map(lambda a, b: (a + b) * validity, by_values, through_start)
