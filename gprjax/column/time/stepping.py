"""The loop that takes adaptive steps through the sections of a feed.

Steps are placed as fractions of their section, so they stretch with it, and a switch time has a plain derivative.

There is one slot for each output time. A step leaves its interpolating cubic in the slot of the first output time that
it covers, so memory does not grow with the number of steps, and the cost of a step does not grow with the number of
outputs. One more slot, the spare, takes what is not wanted: writing there is cheaper than deciding not to write.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from equinox.internal import unvmap_any
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from gprjax.column.solution import Status
from gprjax.column.space.schedule import Schedule
from gprjax.column.space.system import System, SystemState
from gprjax.column.time import rosenbrock
from gprjax.column.time.buffers import choose, put, take, zeros
from gprjax.column.time.rosenbrock import RodasStep, Span
from gprjax.column.time.step_size import Controller, error_norm, opening_steps
from gprjax.core.checks import array_module
from gprjax.core.compiler import on_cpu

STEPS_PER_SECTION = 20  # attempts that each section gets beyond `max_steps`, since a switch restarts with short steps
# A step is too short once it is lost in the rounding of its position, or is this share of the section at its start.
_ROUNDING, _SHORTEST_STEP = 1e-14, 1e-20


class TapeSize(NamedTuple):
    """The room on a `Tape`, which is fixed when a derivative is compiled."""

    most_attempts: int  # that the tape has room for
    memory: int  # steps whose stages are kept for a gradient


class Trajectory(NamedTuple):
    """What a run leaves behind."""

    y: SystemState  # the last state
    cubics: Float[Array, "times+1 4 observed"]
    spans: Float[Array, "times+1 3"]  # each cubic's `Span`; negative where the slot is empty
    # Minus the lowest, and the highest, outlet that the steps met since the output time before. -inf if they met none.
    envelope: Float[Array, "times+1 2 components"]
    extremes: Float[Array, "2 2 components"]  # the largest of `System.extremes`
    status: Int[Array, ""]
    steps: Int[Array, ""]
    attempts: Int[Array, ""]


class Tape(NamedTuple):
    """What derivatives need of a run. Step n is in `recent[n % memory]` if it is among the last ones."""

    steps: Float[Array, "steps 4"]  # the `Span`, and the slot that the step filled
    recent: tuple[SystemState, SystemState]  # where a step starts, and its stages' changes
    checkpoints: SystemState  # every `memory` steps

    @classmethod
    def empty(cls, y: SystemState, size: TapeSize) -> "Tape":
        recent = zeros(size.memory + 1, (y, zeros(rosenbrock.STAGES, y)))
        checkpoints = zeros(size.most_attempts // size.memory + 2, y)
        return cls(jnp.zeros((size.most_attempts + 1, 4)), recent, checkpoints)

    def entry(self, number: Int[Array, ""]) -> tuple[Span, Int[Array, ""]]:
        """Where a step lay, and the slot that it filled. Derivatives hold both fixed."""
        section, begin, end, slot = lax.stop_gradient(take(self.steps, number))
        return Span(section.astype(int), begin, end), slot.astype(int)


class _Cursor(NamedTuple):
    """Where the next step begins."""

    section: Int[Array, ""]
    position: Float[Array, ""]  # as a fraction of the section
    slot: Int[Array, ""]  # of the next output time


_Carry = tuple[Trajectory, _Cursor, Controller, Tape | None]


def take_steps(
    system: System,
    times: Float[Array, " times"],
    tolerance: Float[Array, ""],
    max_steps: Int[Array, ""],
    status: Int[Array, ""],
    taped: TapeSize | None,
) -> tuple[Trajectory, Tape | None]:
    """Run the system to the end of its schedule. A `status` other than OK means that there is nothing to do.

    The steps are recorded on a tape of the size `taped`, if that is given.
    """
    schedule, scale, spare = system.schedule, system.scale(), len(times)
    sections = schedule.sections
    allowed_attempts = max_steps + STEPS_PER_SECTION * sections
    openings = opening_steps(system, scale, tolerance)
    search = "scan" if on_cpu() else "scan_unrolled"  # a loop is quicker to compile, but stalls a GPU

    def running(run: Trajectory, cursor: _Cursor) -> Bool[Array, ""]:
        return (run.status == Status.OK.value) & (cursor.section < sections)

    def attempt(carry: _Carry) -> _Carry:
        run, cursor, controller, tape = carry
        # In a batch, members that have ended go through the motions until all have.
        active = running(run, cursor)
        section, begin = cursor.section, cursor.position
        duration = schedule.durations[section]
        end, closes = controller.end_of_step(begin, duration)

        step = RodasStep(system, run.y, Span(section, begin, end))
        changes = step.changes()
        y = rosenbrock.advanced(run.y, changes)
        error = error_norm(step, scale, y, rosenbrock.error(changes)) / tolerance
        accepted = active & (error <= 1)
        closed = accepted & closes

        # A step that was cut short by the end of its section says little about the next one.
        wanted = controller.h
        controller = controller.after((end - begin) * duration, error)
        opening = jnp.minimum(jnp.maximum(controller.h, wanted), openings[section + 1])
        controller = controller._replace(h=jnp.where(closed, opening, controller.h))

        now = schedule.starts[section] + end * duration
        covered = jnp.searchsorted(times, now, side="right", method=search).astype(int)
        covered = jnp.where(closed & (section == sections - 1), spare, covered)
        slot = jnp.where(accepted & (covered > cursor.slot), cursor.slot, spare)
        span = jnp.stack([section.astype(float), begin, end])
        if tape is not None and taped is not None:
            # Writing before the verdict is safe: a rejected step is overwritten by the next attempt.
            place = jnp.where(active, run.steps % taped.memory, taped.memory)
            tape = Tape(
                put(tape.steps, jnp.append(span, slot.astype(float)), run.steps),
                put(tape.recent, (run.y, changes), place),
                put(tape.checkpoints, run.y, (run.steps + taped.memory - 1) // taped.memory),
            )

        cubic = rosenbrock.cubic(system, run.y, changes)
        outlet = cubic[0, : schedule.components]
        met = jnp.maximum(take(run.envelope, cursor.slot), jnp.stack([-outlet, outlet]))
        envelope = put(run.envelope, met, cursor.slot)

        attempts = run.attempts + active.astype(int)
        stalled = ~accepted & ~(controller.h > duration * (_ROUNDING * begin + _SHORTEST_STEP))
        verdict = jnp.where(attempts >= allowed_attempts, Status.TOO_MANY_STEPS.value, Status.OK.value)
        verdict = jnp.where(stalled, Status.STEP_TOO_SMALL.value, verdict)

        moved = _Cursor(section + closed.astype(int), jnp.where(closed, 0, end), covered)
        y, cursor = choose(accepted, (y, moved), (run.y, cursor))
        run = Trajectory(
            y=y,
            cubics=put(run.cubics, cubic, slot),
            spans=put(run.spans, span, slot),
            envelope=envelope,
            extremes=jnp.maximum(run.extremes, system.extremes(y, scale)),
            status=jnp.where(running(run, cursor), verdict, run.status),
            steps=run.steps + accepted.astype(int),
            attempts=attempts,
        )
        return run, cursor, controller, tape

    def any_running(carry: _Carry) -> Bool[Array, ""]:
        # One predicate for a whole batch: `vmap` would otherwise copy every buffer at every step.
        return unvmap_any(running(carry[0], carry[1]))

    y, zero = system.initial, jnp.zeros((), int)
    run = Trajectory(
        y=y,
        cubics=jnp.zeros((spare + 1, 4, len(system.observe(y)))),
        spans=jnp.full((spare + 1, 3), -1.0, float),
        envelope=jnp.full((spare + 1, 2, schedule.components), -jnp.inf, float),
        extremes=system.extremes(y, scale),
        status=status,
        steps=zero,
        attempts=zero,
    )
    cursor = _Cursor(zero, jnp.zeros(()), zero)
    controller = Controller(openings[0], jnp.zeros(()), jnp.ones(()))
    tape = None if taped is None else Tape.empty(y, taped)
    run, _, _, tape = lax.while_loop(any_running, attempt, (run, cursor, controller, tape))
    return run, tape


def interpolate(
    schedule: Schedule,
    cubics: Float[Array, "slots 4 observed"],
    spans: Float[Array, "slots 3"],
    times: Float[Array | np.ndarray, " times"],
) -> Float[Array, "observed times"]:
    """What was observed at `times`. Each time takes the cubic in the last filled slot up to its own."""
    xp, count = array_module(cubics, spans), len(times)
    filled = xp.where(spans[:count, 0] >= 0, xp.arange(count), 0)
    slots = np.maximum.accumulate(filled) if xp is np else lax.cummax(filled)
    section, begin, end = xp.take(spans, slots, axis=0).T
    section = section.astype(int)
    position = (times - schedule.starts[section]) / schedule.durations[section]
    theta = ((position - begin) / (end - begin))[None]
    # With the times last, the arithmetic here and after it runs along the long axis.
    constant, linear, square, cube = xp.take(cubics[:count].transpose(1, 2, 0), slots, axis=-1)
    return constant + theta * (linear + theta * (square + theta * cube))
