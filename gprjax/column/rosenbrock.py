"""One step of RODAS (Hairer and Wanner, Solving Ordinary Differential Equations II, section VI.4).

The method is linearly implicit, of order 4, L-stable, and accepts the singular mass matrix of rapid equilibrium. Its
stage i solves (M / (gamma h) - J) k_i = f(y_i) + M sum_j C_ij k_j / h + h d_i df/dt, at y_i = y + sum_j A_ij k_j.
Solving for x_i = y_i + k_i instead leaves only the nonlinear part of f on the right, and x_6 is the new state.
"""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from gprjax.column import elimination
from gprjax.column.bed import Bed, Fields, Jacobian
from gprjax.column.system import State, System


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


def step(system: System, y: State, section: Array, begin: Array, end: Array, exact: bool = False) -> State:
    """The six stages' changes from `y`, between two fractions of a section. The last one is the step.

    With `exact`, derivatives reuse the factorisation instead of passing through it.
    """
    duration, flow = system.durations[section], system.flow[section]
    time, h = begin * duration, (end - begin) * duration
    shift = 1 / (_GAMMA * h)
    jacobians = [bed.jacobian(fields, flow) for bed, fields in zip(system.beds, y.beds, strict=True)]
    solvers = [_solver(bed, jacobian, shift, exact) for bed, jacobian in zip(system.beds, jacobians, strict=True)]
    drift = jax.jvp(partial(system.feed, section), (time,), (h,))[1]
    inlets = system.feed(section, time + _NODES[:, None] * h) + _DRIFT[:, None] * drift

    def stage(changes: State, row: tuple) -> tuple[State, None]:
        index, to_point, to_stored, inlet = row
        point = jax.tree.map(lambda start, change: start + _combine(to_point, change), y, changes)
        stored = jax.tree.map(lambda start, change: shift * (start + _combine(to_stored, change)), y, changes)
        solved = []
        for i, bed in enumerate(system.beds):
            right = jax.tree.map(jnp.add, bed.stored(stored.beds[i]), bed.remainder(jacobians[i], point.beds[i], inlet))
            solved.append(solvers[i](right))
            inlet = bed.outlet(solved[-1])
        x = State(tuple(solved), (stored.left + flow * inlet) / shift)
        put = partial(lax.dynamic_update_index_in_dim, index=index, axis=0, allow_negative_indices=False)
        return jax.tree.map(lambda change, new, start: put(change, new - start), changes, x, y), None

    empty = jax.tree.map(lambda leaf: jnp.zeros_like(leaf, shape=(6, *leaf.shape)), y)
    return lax.scan(stage, empty, (np.arange(6), _POINT, _STORED, inlets))[0]


def _solver(bed: Bed, jacobian: Jacobian, shift: Array, exact: bool) -> Any:
    if not exact:
        return partial(elimination.solve, bed, elimination.factorise(bed, jacobian, shift))
    frozen, *matrix = jax.tree.map(lambda x: lax.stop_gradient(x) if eqx.is_array(x) else x, (bed, jacobian, shift))
    solve = partial(elimination.solve, frozen, elimination.factorise(frozen, *matrix))

    def multiply(x: Fields) -> Fields:
        return jax.tree.map(lambda m, j: shift * m - j, bed.stored(x), bed.linear_rates(jacobian, x))

    def solve_transposed(_: Any, b: Fields) -> Fields:
        return jax.vjp(solve, jax.tree.map(jnp.zeros_like, b))[1](b)[0]

    return lambda b: lax.custom_linear_solve(multiply, b, lambda _, right: solve(right), solve_transposed)


def advanced(y: State, changes: State) -> State:
    return jax.tree.map(lambda start, change: start + change[5], y, changes)


def error(changes: State) -> State:
    """The difference from the embedded method of order 3."""
    return jax.tree.map(partial(_combine, _ERROR), changes)


def cubic(start: Float[Array, " n"], changes: Float[Array, "6 n"]) -> Float[Array, "4 n"]:
    """Coefficients of a linear function of the state, in powers of the fraction of the step."""
    return jnp.concatenate([start[None], jnp.sum(_POWERS[:, :, None] * changes, axis=1)])
