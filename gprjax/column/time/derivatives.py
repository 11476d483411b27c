"""Derivatives of a run, over the steps that it took.

Tangents sweep forward along the steps, and cotangents backward. A backward sweep reads each step's stages from the
tape; where the tape no longer holds it, it first recomputes a stretch of `memory` steps from a checkpoint.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from equinox.internal import unvmap_max
from jax import lax
from jaxtyping import Array

from gprjax.column.space.system import State, System
from gprjax.column.time import rosenbrock
from gprjax.column.time.linear_map import linear_map
from gprjax.column.time.stepping import Limits, Run, Tape, choose, march, outcome, put


@eqx.filter_custom_jvp
def integrate(system: System, times: Array, tolerance: Array, status: Array, *, limits: Limits) -> Run:
    """`march`, with derivatives of the final state and the cubics by everything in `system`."""
    return march(system, times, tolerance, status, limits, taped=False)[0]


@integrate.def_jvp
def _integrate_jvp(primals: tuple, tangents: tuple, *, limits: Limits) -> tuple[Run, Run]:
    system, times, tolerance, status = primals
    leaves, structure = jax.tree.flatten(system)
    directions = structure.flatten_up_to(tangents[0])
    moving = [i for i, direction in enumerate(directions) if direction is not None]
    arrays, rest = eqx.partition(leaves, eqx.is_array)
    run, tape = march(system, times, tolerance, status, limits, taped=True)
    constants, layout = jax.tree.flatten((arrays, tape, jnp.where(run.status == 0, run.steps, 0)))
    outputs, output_layout = jax.tree.flatten((run.y, run.cubics))
    shape = run.cubics.shape

    def unpack(constants: Sequence) -> tuple[Callable, list, Tape, Array]:
        arrays, tape, steps = jax.tree.unflatten(layout, constants)
        known = eqx.combine(arrays, rest)

        def rebuild(values: Sequence) -> System:
            new = dict(zip(moving, values, strict=True))
            return jax.tree.unflatten(structure, [new.get(i, leaf) for i, leaf in enumerate(known)])

        return rebuild, [known[i] for i in moving], tape, steps

    def forward(constants: Sequence, directions: Sequence) -> list:
        return jax.tree.leaves(_forward(*unpack(constants), list(directions), shape))

    def backward(constants: Sequence, weights: Sequence) -> list:
        final, cubics = jax.tree.unflatten(output_layout, weights)
        return _backward(*unpack(constants), final, cubics, limits.memory)

    pushed = linear_map(forward, backward, constants, [directions[i] for i in moving], outputs)
    y, cubics = jax.tree.unflatten(output_layout, pushed)
    still: Any = jax.tree.map(lambda x: jnp.zeros_like(x) if eqx.is_inexact_array(x) else None, run)
    return run, still._replace(y=y, cubics=cubics)


def _replay(system: System, y: State, entry: Array) -> rosenbrock.RodasStep:
    section, begin, end, _ = lax.stop_gradient(entry)
    return rosenbrock.RodasStep(system, y, section.astype(int), begin, end)


def _linearised(step: rosenbrock.RodasStep, changes: State, rebuild: Callable, values: list) -> Callable:
    """The linear map from tangents of the values and of the state to those of the step's `outcome`."""
    tangents = step.linearised(changes, rebuild, values)
    return lambda moved, y: outcome(step.system, y, tangents(moved, y))


def _at(buffer: Any, index: Array) -> Any:
    return jax.tree.map(lambda whole: lax.dynamic_index_in_dim(whole, index, 0, False), buffer)


def _forward(rebuild: Callable, values: list, tape: Tape, steps: Array, directions: list, shape: tuple) -> tuple:
    system = rebuild(values)

    def advance(n: Array, carry: tuple) -> tuple:
        entry = _at(tape.steps, n)
        step = _replay(system, carry[0], entry)
        changes = step.changes()
        tangent, cubic = _linearised(step, changes, rebuild, values)(directions, carry[1])
        y, slot = rosenbrock.advanced(step.y, changes), jnp.where(n < steps, entry[3].astype(int), shape[0] - 1)
        return *choose(n < steps, (y, tangent), carry[:2]), put(carry[2], cubic, slot)

    start = jax.jvp(lambda values: rebuild(values).initial, (values,), (directions,))
    _, tangent, cubics = lax.fori_loop(0, unvmap_max(steps), advance, (*start, jnp.zeros(shape)))
    return tangent, cubics.at[-1].set(0)


def _backward(
    rebuild: Callable, values: list, tape: Tape, steps: Array, final: State, cubics: Array, memory: int
) -> list:
    system, cubics = rebuild(values), cubics.at[-1].set(0)

    def recompute(first: Array, i: Array, carry: tuple) -> tuple:
        y, recent = carry
        changes = _replay(system, y, _at(tape.steps, first + i)).changes()
        return rosenbrock.advanced(y, changes), put(recent, (y, changes), i)

    def retreat(first: Array, count: Array, recent: tuple, i: Array, carry: tuple) -> tuple:
        index = count - 1 - i
        entry, (y, changes) = _at(tape.steps, first + index), _at(recent, index)
        pull = jax.linear_transpose(_linearised(_replay(system, y, entry), changes, rebuild, values), *carry)
        by_values, by_y = pull((carry[1], _at(cubics, entry[3].astype(int))))
        return choose(index >= 0, (jax.tree.map(jnp.add, carry[0], by_values), by_y), carry)

    def stretch(done: Array, carry: tuple) -> tuple:
        recent, sums = carry
        # Each member of a batch starts from its own last stretch, which the tape still holds.
        number = (steps - 1) // memory - done
        first, count = number * memory, jnp.where(number >= 0, jnp.minimum(steps - number * memory, memory), 0)
        start = _at(tape.checkpoints, number), recent
        _, recent = lax.fori_loop(0, jnp.where(done > 0, memory, 0), partial(recompute, first), start)
        return recent, lax.fori_loop(0, unvmap_max(count), partial(retreat, first, count, recent), sums)

    start = tape.recent, (jax.tree.map(jnp.zeros_like, values), final)
    by_values, by_y = lax.fori_loop(0, unvmap_max(-(-steps // memory)), stretch, start)[1]
    by_start = jax.vjp(lambda values: rebuild(values).initial, values)[1](by_y)[0]
    # A failed run has no steps to sweep.
    return jax.tree.map(lambda a, b: (a + b) * jnp.where(steps > 0, 1, jnp.nan), by_values, by_start)
