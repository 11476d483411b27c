"""One step of RODAS (Hairer and Wanner, Solving Ordinary Differential Equations II, section VI.4).

The method is linearly implicit, so a step needs one factorisation and no Newton iteration. It is of order 4, L-stable,
and accepts the singular mass matrix of rapid equilibrium. Its stage i solves

    (M / (gamma h) - J) k_i = f(y_i) + M sum_j C_ij k_j / h + h d_i df/dt        at y_i = y + sum_j A_ij k_j

Solving for x_i = y_i + k_i instead leaves only the nonlinear part of f on the right,

    (M / (gamma h) - J) x_i = f(y_i) - J y_i + M s_i / (gamma h) + h d_i df/dt   with s_i = y_i + gamma sum_j C_ij k_j

and x_6 is the new state. The code calls y_i a stage's point, s_i its stored state, and x_i - y its change.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PyTree

from gprjax.column.space import elimination
from gprjax.column.space.bed import Bed, BedJacobian, Slopes
from gprjax.column.space.small_matrices import unrolled
from gprjax.column.space.system import System, SystemState
from gprjax.column.time.buffers import put, zeros

STAGES = 6
Weights = Float[Array | np.ndarray, " stages"]
Combine = Callable[[Weights, Array], Array]


def _table(*rows: list[float]) -> np.ndarray:
    return np.array([[*row, *[0.0] * (STAGES - len(row))] for row in rows])


_GAMMA = 0.25
_FIFTH = [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950]
_A = _table(
    [],
    [1.544],
    [0.9466785280815826, 0.2557011698983284],
    [3.314825187068521, 2.896124015972201, 0.9986419139977817],
    _FIFTH,
    [*_FIFTH, 1.0],
)
_C = _table(
    [],
    [-5.6688],
    [-2.430093356833875, -0.2063599157091915],
    [-0.1073529058151375, -9.594562251023355, -20.47028614809616],
    [7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160],
    [8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054],
)
_DENSE_OUTPUT = _table(
    [10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823, 1.025137723295662],
    [-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386, -6.594389125716872],
)
_NODES = np.array([0.0, 0.386, 0.21, 0.63, 1.0, 1.0])  # each stage's time, as a fraction of the step
_DRIFT = np.array([0.25, -0.1043, 0.1035, -0.0362, 0.0, 0.0])  # the d_i

# The same method in terms of the changes x_j - y. No stage depends on the last change.
_K = np.linalg.inv(np.eye(STAGES) + _A)
_POINT = (_A @ _K)[:, :-1]
_STORED = ((_A + _GAMMA * _C) @ _K)[:, :-1]
_ERROR = _K[-1]
_BULGE, _SKEW = _DENSE_OUTPUT @ _K
_POWERS = np.stack([np.eye(STAGES)[-1] + _BULGE, _SKEW - _BULGE, -_SKEW])


class Span(NamedTuple):
    """Where a step lies: a section of the feed, and the fractions of it at which the step begins and ends."""

    section: Int[Array, ""]
    begin: Float[Array, ""]
    end: Float[Array, ""]


class RodasStep:
    """One step from the state `y`. Stage values are states with a leading axis of length `STAGES`."""

    def __init__(self, system: System, y: SystemState, span: Span) -> None:
        self.system, self.y, self.span = system, y, span
        duration = system.schedule.durations[span.section]
        time, h = span.begin * duration, (span.end - span.begin) * duration
        self.flow = system.schedule.flow[span.section]
        self.shift = 1 / (_GAMMA * h)

        # f depends on time only through the feed, so the term h d_i df/dt becomes part of each stage's inlet.
        feed = partial(system.schedule.concentration, span.section)
        _, drift = jax.jvp(feed, (time,), (h,))
        self.inlets = feed(time + _NODES * h) + _DRIFT[:, None] * drift[None]
        self.jacobians = self._jacobians(y)

    @cached_property
    def factors(self) -> list[elimination.BedFactors]:
        """Each bed's factorisation, which all stages and all tangents share."""
        return list(map(partial(elimination.factorise, shift=self.shift), self.system.beds, self.jacobians))

    def changes(self) -> SystemState:
        """Each stage's x_i - y. The last one is the step."""

        def remainder(point: SystemState, _: None) -> SystemState:
            beds = map(Bed.remainder, self.system.beds, self.jacobians, point.beds)
            return SystemState(tuple(beds), jnp.zeros_like(point.left))

        return self._solve_stages(self.y, self.inlets, remainder, None, _combine)

    def linearised(
        self, changes: SystemState, rebuild: Callable[[list[Array]], System], values: list[Array]
    ) -> Callable[[list[Array], SystemState], SystemState]:
        """The linear map from tangents of `values` and y to those of `changes`, for the system `rebuild(values)`.

        This is the implicit function theorem on the stages' equations: tangents obey the same linear systems, forced
        by how the equations' defects move while the stages are held still.
        """
        points = jax.vmap(partial(_offset, self.y, changes))(_POINT)
        stored = jax.vmap(partial(_offset, self.y, changes))(_STORED)
        solutions = jax.tree.map(lambda start, change: start[None] + change, self.y, changes)

        def defects(values: list[Array], y: SystemState) -> SystemState:
            moved = RodasStep(rebuild(values), y, self.span)
            # Evaluating a GP again is faster than keeping its matrices for all the stages.
            defect = jax.checkpoint(lambda stage: moved._defect(*stage), prevent_cse=False)
            return lax.map(defect, (points, stored, solutions, moved.inlets))

        def remainder(point: SystemState, extra: tuple[list[Slopes], SystemState]) -> SystemState:
            bends, forcing = extra
            beds = map(Bed.remainder_change, self.system.beds, self.jacobians, bends, point.beds)
            return SystemState(jax.tree.map(jnp.add, tuple(beds), forcing.beds), forcing.left)

        bends = self._bends(points)
        _, defect_change = jax.linearize(defects, values, self.y)

        def tangents(of_values: list[Array], of_y: SystemState) -> SystemState:
            extras = bends, defect_change(of_values, of_y)
            return self._solve_stages(of_y, jnp.zeros_like(self.inlets), remainder, extras, _combine_by_reduction)

        return tangents

    def _jacobians(self, y: SystemState) -> list[BedJacobian]:
        return [bed.jacobian(phases, self.flow) for bed, phases in zip(self.system.beds, y.beds, strict=True)]

    def _bends(self, points: SystemState) -> list[Slopes]:
        """How far the slopes at each stage's point exceed those at y."""

        def bend(point: SystemState) -> list[Slopes]:
            pairs = zip(self._jacobians(point), self.jacobians, strict=True)
            return [jax.tree.map(jnp.subtract, there.slopes, here.slopes) for there, here in pairs]

        # The first stage is at y, where nothing is bent.
        later = lax.map(bend, jax.tree.map(lambda stages: stages[1:], points))
        return jax.tree.map(lambda stages: jnp.concatenate([jnp.zeros_like(stages[:1]), stages]), later)

    def _solve_stages(
        self,
        y: SystemState,
        inlets: Float[Array, "stages components"],
        remainder: Callable[..., SystemState],
        extras: PyTree,
        combine: Combine,
    ) -> SystemState:
        """The changes, where each stage's right side is its stored amounts plus `remainder(point, extra)`."""
        factors = self.factors

        def stage(changes: SystemState, row: tuple) -> tuple[SystemState, None]:
            index, to_point, to_stored, inlet, extra = row
            rest = remainder(_offset(y, changes, to_point, combine), extra)
            stored = _offset(y, changes, to_stored, combine)
            solved = []
            # Nothing flows backwards between units, so each is solved in turn and feeds the next.
            for i, bed in enumerate(self.system.beds):
                right = jax.tree.map(lambda m, r: self.shift * m + r, bed.stored(stored.beds[i]), rest.beds[i])
                solved.append(elimination.solve(bed, factors[i], bed.with_inflow(right, self.jacobians[i], inlet)))
                inlet = bed.outlet(solved[-1])
            left = stored.left + (self.flow * inlet + rest.left) / self.shift
            change = jax.tree.map(jnp.subtract, SystemState(tuple(solved), left), y)
            return put(changes, change, index), None

        rows = np.arange(STAGES), _POINT, _STORED, inlets, extras
        changes, _ = lax.scan(stage, zeros(STAGES, y), rows, unroll=unrolled(STAGES))
        return changes

    def _defect(self, point: SystemState, stored: SystemState, x: SystemState, inlet: Array) -> SystemState:
        """A stage's right side less its left, which is zero at the solution x."""
        lag = jax.tree.map(lambda old, new: self.shift * (old - new), stored, x)
        beds = []
        for i, (bed, jacobian) in enumerate(zip(self.system.beds, self.jacobians, strict=True)):
            total = jax.tree.map(jnp.add, bed.stored(lag.beds[i]), bed.rates(jacobian, x.beds[i], point.beds[i]))
            beds.append(bed.with_inflow(total, jacobian, inlet))
            inlet = bed.outlet(x.beds[i])
        return SystemState(tuple(beds), lag.left + self.flow * inlet)


def advanced(y: SystemState, changes: SystemState) -> SystemState:
    """The state after a step."""
    return jax.tree.map(lambda start, change: start + change[STAGES - 1], y, changes)


def error(changes: SystemState) -> SystemState:
    """The step's difference from the embedded method of order 3."""
    return jax.tree.map(partial(_combine, _ERROR), changes)


def cubic(system: System, y: SystemState, changes: SystemState) -> Float[Array, "4 observed"]:
    """What the system observes during a step, as coefficients of the powers of the fraction of the step."""
    observed_changes = jax.vmap(system.observe)(changes)
    powers = jnp.sum(_POWERS[:, :, None] * observed_changes[None], axis=1)
    return jnp.concatenate([system.observe(y)[None], powers])


def _combine(weights: Weights, changes: Array) -> Array:
    """The weighted sum of the first stages, written out so that it fuses with the code around it."""
    terms = [changes[j] * weights[j] for j in range(len(weights))]
    return sum(terms[1:], terms[0])


def _combine_by_reduction(weights: Weights, changes: Array) -> Array:
    """The same as one reduction, which fuses worse but has a far cheaper transpose."""
    padded = jnp.pad(weights, (0, STAGES - len(weights)))
    return jnp.sum(jnp.expand_dims(padded, range(1, changes.ndim)) * changes, axis=0)


def _offset(y: SystemState, changes: SystemState, weights: Weights, combine: Combine = _combine) -> SystemState:
    return jax.tree.map(lambda start, change: start + combine(weights, change), y, changes)
