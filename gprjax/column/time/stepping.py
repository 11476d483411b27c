"""Adaptive steps through the sections of a feed.

Steps are placed as fractions of their section, so they stretch with it, and a switch time has a plain derivative.
A step leaves its interpolating cubic in the slot of the first output time that it covers: memory does not grow with the
number of steps, and the cost of a step does not grow with the number of outputs.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from equinox.internal import unvmap_any
from jax import lax
from jaxtyping import Array, Float, Int

from gprjax.column.space.small_matrices import apply
from gprjax.column.space.system import State, System
from gprjax.column.time import rosenbrock


class Status(IntEnum):
    """Why a run ended."""

    OK = 0
    TOO_MANY_STEPS = 1
    STEP_TOO_SMALL = 2
    NO_INITIAL_STATE = 3
    INVALID_INPUT = 4
    NOT_CONVERGED = 5


class Limits(NamedTuple):
    attempts: int
    memory: int


class Tape(NamedTuple):
    """What derivatives need of a run. RodasStep n is in `recent[n % memory]` if it is among the last ones."""

    steps: Float[Array, "steps 4"]  # section, both fractions, and the slot that was filled for good (or else a spare)
    recent: tuple[State, State]  # where a step starts, and its stages
    checkpoints: State  # every `memory` steps


class Run(NamedTuple):
    y: State
    cubics: Float[Array, "times+1 4 observed"]
    spans: Float[Array, "times+1 3"]  # each cubic's section and fractions; negative where the slot is empty
    extremes: Float[Array, "2 components"]
    status: Int[Array, ""]
    steps: Int[Array, ""]
    attempts: Int[Array, ""]


class _Control(NamedTuple):
    section: Array
    position: Array  # as a fraction of the section
    slot: Array
    h: Array  # the next step, in seconds
    last_h: Array  # of the last attempt; zero unless that was accepted
    last_error: Array


def put(buffer: Any, value: Any, index: Array) -> Any:
    def write(whole: Array, part: Array) -> Array:
        return lax.dynamic_update_index_in_dim(whole, part, index, 0, allow_negative_indices=False)

    return jax.tree.map(write, buffer, value)


def _zeros(count: int, like: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.zeros((count, *leaf.shape)), like)


def choose(condition: Array, yes: Any, no: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)


def outcome(system: System, y: State, changes: State) -> tuple[State, Float[Array, "4 observed"]]:
    """The state after a step, and the cubic that interpolates what is observed."""
    return rosenbrock.advanced(y, changes), rosenbrock.cubic(system.observe(y), jax.vmap(system.observe)(changes))


def _error_norm(step: rosenbrock.RodasStep, scale: Array, y: State, error: State) -> Array:
    """The root mean square over each bed's volume; of the beds, the worst."""
    norms = []
    for bed, factors, values, errors in zip(step.system.beds, step.factors, y.beds, error.beds, strict=True):
        squares = (errors.c / (scale[:, None] + jnp.abs(values.c))) ** 2
        inner = 0
        if values.cp is not None:
            inner = (errors.cp / (scale[:, None] + jnp.abs(values.cp))) ** 2
        if values.q is not None:
            floor = jnp.sum(bed.owners * scale[:, None, None], axis=0) + jnp.abs(values.q).max(axis=(0, 2))[:, None]
            # A steep isotherm turns a miss in the rate law into a tiny correction of c, so the miss itself counts too.
            miss = errors.q + apply(factors.slope, errors.at_solid)
            inner = inner + apply(bed.owners, (errors.q**2 + miss**2) / floor**2)
            if not bed.kinetic.all():
                # No shorter step mends an equilibrium that was missed, if only at one point.
                norms.append(jnp.max((1 - bed.kinetic)[:, None] * (miss / floor) ** 2))
        squares = squares + jnp.sum(bed.sphere.weights[:, None, None] * inner, axis=0)
        norms.append(jnp.mean(jnp.sum(squares * bed.axis.weights, axis=1)))
    return jnp.sqrt(jnp.max(jnp.stack(norms)))


def _next_step(control: _Control, h: Array, error: Array) -> Array:
    """Gustafsson's predictive controller."""
    growth = 0.85 / jnp.sqrt(jnp.sqrt(jnp.maximum(error, 1e-8)))
    trend = h / control.last_h * jnp.sqrt(jnp.sqrt(control.last_error / jnp.maximum(error, 1e-8)))
    follows = (control.last_h > 0) & (error <= 1)
    growth = jnp.where(follows, growth * jnp.minimum(trend, 1), jnp.minimum(growth, 1))
    return h * jnp.where(error == error, jnp.clip(growth, 0.2, 6), 0.2)


def _opening_steps(system: System, scale: Array, tolerance: Array) -> Float[Array, " sections"]:
    """A limit on each section's first step: a small part of a cell's residence time, where the feed jumps."""
    sections = jnp.arange(len(system.flow))
    before = jnp.roll(jax.vmap(system.feed)(sections, system.durations), 1, axis=0)
    jumps = jnp.any(jnp.abs(system.coefficients[:, 0] - before) > 0.01 * (scale + jnp.abs(before)), axis=1)
    bed = system.beds[0]
    residence = jnp.minimum(bed.volume * bed.axis.weights.max() / system.flow, system.durations.sum() / 100)
    return jnp.where(jumps | (sections == 0), tolerance**0.25 * residence, jnp.inf)


def march(system: System, times: Array, tolerance: Array, status: Array, limits: Limits, taped: bool) -> tuple:
    """The `Run`, and a `Tape` on request. A `status` other than OK means that there is nothing to do."""
    scale, sections, spare = system.scale(), system.sections, len(times)
    openings = _opening_steps(system, scale, tolerance)

    def running(run: Run, control: _Control) -> Array:
        return (run.status == Status.OK) & (control.section < sections)

    def attempt(carry: tuple[Run, _Control, Any]) -> tuple[Run, _Control, Any]:
        run, control, tape = carry
        active, section, begin = running(run, control), control.section, control.position
        duration = system.durations[section]
        # On a lattice of sizes, a small change of a parameter leaves the steps as they are. The result is then smooth,
        # and the derivative over fixed steps is its true derivative at any tolerance.
        wanted = jnp.exp2(jnp.round(4 * jnp.log2(lax.stop_gradient(control.h / duration))) / 4)
        closes = begin + 1.05 * wanted >= 1
        end = jnp.where(closes, 1, begin + jnp.minimum(wanted, (1 - begin) / 2))
        step = rosenbrock.RodasStep(system, run.y, section, begin, end)
        changes = step.changes()
        y, cubic = outcome(system, run.y, changes)
        error = _error_norm(step, scale, y, rosenbrock.error(changes)) / tolerance
        accepted = active & (error <= 1)
        closes &= accepted

        h = (end - begin) * duration
        next_h = _next_step(control, h, error)
        next_h = jnp.where(closes, jnp.minimum(jnp.maximum(next_h, control.h), openings[section + 1]), next_h)
        covered = jnp.searchsorted(times, system.starts[section] + end * duration, side="right", method="scan_unrolled")
        covered = jnp.where(closes & (section == sections - 1), spare, covered)
        slot = jnp.where(accepted & (covered > control.slot), control.slot, spare)
        span = jnp.stack([section.astype(float), begin, end])
        if taped:
            # Writing before the verdict is safe: a rejected step is overwritten by the next attempt.
            tape = Tape(
                put(tape.steps, jnp.append(span, slot), run.steps),
                put(tape.recent, (run.y, changes), jnp.where(active, run.steps % limits.memory, limits.memory)),
                put(tape.checkpoints, run.y, (run.steps + limits.memory - 1) // limits.memory),
            )
        moved = _Control(section + closes, jnp.where(closes, 0, end), covered, next_h, h, jnp.maximum(error, 0.01))
        control = choose(accepted, moved, control._replace(h=next_h, last_h=jnp.zeros(())))

        attempts = run.attempts + active
        status = jnp.where(attempts >= limits.attempts, Status.TOO_MANY_STEPS, Status.OK)
        status = jnp.where(~accepted & ~(next_h > duration * (1e-14 * begin + 1e-20)), Status.STEP_TOO_SMALL, status)
        y = choose(accepted, y, run.y)
        run = Run(
            y=y,
            cubics=put(run.cubics, cubic, slot),
            spans=put(run.spans, span, slot),
            extremes=jnp.maximum(run.extremes, system.extremes(y)),
            status=jnp.where(running(run, control), status, run.status),
            steps=run.steps + accepted,
            attempts=attempts,
        )
        return run, control, tape

    y, zero = system.initial, jnp.zeros((), int)
    cubics = jnp.zeros((spare + 1, 4, len(system.observe(y))))
    run = Run(y, cubics, jnp.full((spare + 1, 3), -1.0), system.extremes(y), status, zero, zero)
    control = _Control(zero, jnp.zeros(()), zero.astype(jnp.int32), openings[0], jnp.zeros(()), jnp.ones(()))
    tape = None
    if taped:
        recent = _zeros(limits.memory + 1, (y, _zeros(6, y)))
        tape = Tape(jnp.zeros((limits.attempts + 1, 4)), recent, _zeros(limits.attempts // limits.memory + 2, y))
    # One predicate for a whole batch: `vmap` would otherwise copy every buffer at every step.
    run, _, tape = lax.while_loop(lambda carry: unvmap_any(running(*carry[:2])), attempt, (run, control, tape))
    return run, tape


def interpolate(system: System, run: Run, times: Array) -> Float[Array, "times observed"]:
    """What was observed at `times`."""
    slots = lax.cummax(jnp.where(run.spans[:-1, 0] >= 0, jnp.arange(len(times)), 0))
    (section, begin, end), cubics = run.spans[slots].T, run.cubics[slots]
    section = section.astype(int)
    theta = (((times - system.starts[section]) / system.durations[section] - begin) / (end - begin))[:, None]
    return cubics[:, 0] + theta * (cubics[:, 1] + theta * (cubics[:, 2] + theta * cubics[:, 3]))
