"""One step of RODAS (Hairer and Wanner, Solving Ordinary Differential Equations II, section VI.4).

The method is linearly implicit, of order 4, L-stable, and accepts the singular mass matrix of rapid equilibrium. Its
stage i solves (M / (gamma h) - J) k_i = f(y_i) + M sum_j C_ij k_j / h + h d_i df/dt, at y_i = y + sum_j A_ij k_j.
Solving for x_i = y_i + k_i instead leaves only the nonlinear part of f on the right, and x_6 is the new state.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from gprjax.column.space import elimination
from gprjax.column.space.bed import Bed, Jacobian
from gprjax.column.space.small_matrices import unrolled
from gprjax.column.space.system import State, System


def _triangle(*rows: list[float]) -> np.ndarray:
    return np.array([[*row, *[0.0] * (6 - len(row))] for row in rows])


_GAMMA = 0.25
_FIFTH = [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950]
_A = _triangle(
    [],
    [1.544],
    [0.9466785280815826, 0.2557011698983284],
    [3.314825187068521, 2.896124015972201, 0.9986419139977817],
    _FIFTH,
    [*_FIFTH, 1.0],
)
_C = _triangle(
    [],
    [-5.6688],
    [-2.430093356833875, -0.2063599157091915],
    [-0.1073529058151375, -9.594562251023355, -20.47028614809616],
    [7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160],
    [8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054],
)
_DENSE = _triangle(
    [10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823, 1.025137723295662],
    [-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386, -6.594389125716872],
)
_NODES = np.array([0.0, 0.386, 0.21, 0.63, 1.0, 1.0])
_DRIFT = np.array([0.25, -0.1043, 0.1035, -0.0362, 0.0, 0.0])

# Each row below combines y with the differences x_j - y.
_K = np.linalg.inv(np.eye(6) + _A)
_POINT, _STORED, _ERROR = (_A @ _K)[:, :5], ((_A + _GAMMA * _C) @ _K)[:, :5], _K[5]
_LAST, (_BULGE, _SKEW) = np.eye(6)[5], _DENSE @ _K
_POWERS = np.stack([_LAST + _BULGE, _SKEW - _BULGE, -_SKEW])


def _combine(weights: Any, changes: Array) -> Array:
    return sum(weights[j] * changes[j] for j in range(len(weights)))  # pyright: ignore


def _reduce(weights: Array, changes: Array) -> Array:
    """The same as one reduction, which fuses worse but has a far cheaper transpose."""
    return jnp.sum(jnp.expand_dims(jnp.append(weights, 0), range(1, changes.ndim)) * changes, axis=0)


class RodasStep:
    """One step from `y`, between two fractions of a section."""

    def __init__(self, system: System, y: State, section: Array, begin: Array, end: Array) -> None:
        self.system, self.y, self.span = system, y, (section, begin, end)
        duration, self.flow = system.durations[section], system.flow[section]
        time, h = begin * duration, (end - begin) * duration
        self.shift = 1 / (_GAMMA * h)
        drift = jax.jvp(partial(system.feed, section), (time,), (h,))[1]
        self.inlets = system.feed(section, time + _NODES[:, None] * h) + _DRIFT[:, None] * drift
        self.jacobians = self._jacobians(y)

    def _jacobians(self, y: State) -> list[Jacobian]:
        return [bed.jacobian(fields, self.flow) for bed, fields in zip(self.system.beds, y.beds, strict=True)]

    @cached_property
    def factors(self) -> list[elimination.BedFactors]:
        return list(map(partial(elimination.factorise, shift=self.shift), self.system.beds, self.jacobians))

    def _stages(self, y: State, inlets: Array, remainder: Callable, extras: Any, combine: Callable) -> State:
        """Solve the six stages, whose right sides beyond the stored amounts are `remainder(point, extra)`."""
        factors = self.factors

        def stage(changes: State, row: tuple) -> tuple[State, None]:
            index, to_point, to_stored, inlet, extra = row
            rest = remainder(_from(y, changes, to_point, combine), extra)
            stored = _from(y, changes, to_stored, combine)
            solved = []
            for i, bed in enumerate(self.system.beds):
                right = jax.tree.map(lambda m, r: self.shift * m + r, bed.stored(stored.beds[i]), rest.beds[i])
                right = right._replace(c=right.c + bed.inflow(self.jacobians[i], inlet))
                solved.append(elimination.solve(bed, factors[i], right))
                inlet = bed.outlet(solved[-1])
            x = State(tuple(solved), stored.left + (self.flow * inlet + rest.left) / self.shift)
            put = partial(lax.dynamic_update_index_in_dim, index=index, axis=0, allow_negative_indices=False)
            return jax.tree.map(lambda change, new, start: put(change, new - start), changes, x, y), None

        empty = jax.tree.map(lambda leaf: jnp.zeros_like(leaf, shape=(6, *leaf.shape)), y)
        return lax.scan(stage, empty, (np.arange(6), _POINT, _STORED, inlets, extras), unroll=unrolled(6))[0]

    def _remainder(self, point: State, _: None = None) -> State:
        beds = map(Bed.remainder, self.system.beds, self.jacobians, point.beds)
        return State(tuple(beds), jnp.zeros_like(point.left))

    def changes(self) -> State:
        """Each stage's x_i - y. The last one is the step."""
        return self._stages(self.y, self.inlets, self._remainder, None, _combine)

    def _defect(self, point: State, stored: State, x: State, inlet: Array) -> State:
        """A stage's right side less its left."""
        lag, beds = jax.tree.map(lambda old, new: self.shift * (old - new), stored, x), []
        for i, (bed, jacobian) in enumerate(zip(self.system.beds, self.jacobians, strict=True)):
            terms = bed.stored(lag.beds[i]), bed.rates(jacobian, x.beds[i], point.beds[i])
            total = jax.tree.map(jnp.add, *terms)
            beds.append(total._replace(c=total.c + bed.inflow(jacobian, inlet)))
            inlet = bed.outlet(x.beds[i])
        return State(tuple(beds), lag.left + self.flow * inlet)

    def linearised(self, changes: State, rebuild: Callable[[Any], System], values: Any) -> Callable:
        """The linear map from tangents of `values` and y to those of `changes`, for the system `rebuild(values)`.

        This is the implicit function theorem on the stages' equations. All tangents share the factors and the
        Jacobians at the stages.
        """
        points, stored = (jax.vmap(partial(_from, self.y, changes))(rows) for rows in (_POINT, _STORED))
        solutions = jax.tree.map(jnp.add, self.y, changes)

        def bend(point: State) -> list[Jacobian]:
            differences = jax.tree.map(jnp.subtract, self._jacobians(point), self.jacobians)
            return [difference._replace(speed=None, transport=None) for difference in differences]

        def defects(values: Any, y: State) -> State:
            moved = RodasStep(rebuild(values), y, *self.span)
            # Evaluating a GP again is faster than keeping its matrices for all the stages.
            defect = jax.checkpoint(lambda row: moved._defect(*row), prevent_cse=False)
            return lax.map(defect, (points, stored, solutions, moved.inlets))

        def remainder(point: State, extra: tuple[list[Jacobian], State]) -> State:
            beds = map(Bed.bent, self.system.beds, self.jacobians, extra[0], point.beds)
            return State(jax.tree.map(jnp.add, tuple(beds), extra[1].beds), extra[1].left)

        # The first stage is at y, where nothing is bent.
        bends = lax.map(bend, jax.tree.map(lambda stages: stages[1:], points))
        bends = jax.tree.map(lambda later: jnp.concatenate([jnp.zeros_like(later[:1]), later]), bends)
        forcing = jax.linearize(defects, values, self.y)[1]
        return lambda moved, y: self._stages(
            y, jnp.zeros_like(self.inlets), remainder, (bends, forcing(moved, y)), _reduce
        )


def _from(y: State, changes: State, weights: Array, combine: Callable = _combine) -> State:
    return jax.tree.map(lambda start, change: start + combine(weights, change), y, changes)


def advanced(y: State, changes: State) -> State:
    return jax.tree.map(lambda start, change: start + change[5], y, changes)


def error(changes: State) -> State:
    """The difference from the embedded method of order 3."""
    return jax.tree.map(partial(_combine, _ERROR), changes)


def cubic(start: Float[Array, " n"], changes: Float[Array, "6 n"]) -> Float[Array, "4 n"]:
    """Coefficients of a linear function of the state, in powers of the fraction of the step."""
    return jnp.concatenate([start[None], jnp.sum(_POWERS[:, :, None] * changes, axis=1)])
