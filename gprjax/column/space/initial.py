"""A unit's uniform state at the start, with its binding's algebraic conditions met."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from equinox.internal import unvmap_any
from jax import lax
from jaxtyping import Array, Float

from gprjax.column.model.process import Process
from gprjax.column.model.solver import Galerkin, Grid
from gprjax.column.model.units import Tank, Unit
from gprjax.column.space.bed import Bed, Fields
from gprjax.column.space.mesh import mesh
from gprjax.column.space.small_matrices import apply, inverse
from gprjax.core.compiled import compiled

_ITERATIONS = 500


def initial_values(unit: Unit, bed: Bed, liquid: Any) -> tuple[Array, Array, Any]:
    """c, cp and q. `liquid` stands in for a missing `initial_c`. Loadings are NaN if no equilibrium was found."""
    given_c = liquid if unit.initial_c is None else unit.initial_c
    given_cp = given_c if getattr(unit, "initial_cp", None) is None else getattr(unit, "initial_cp", None)
    c, cp = (jnp.broadcast_to(0.0 if x is None else x, bed.dispersion.shape) for x in (given_c, given_cp))
    if bed.binding is None:
        return c, cp, None
    given_q = getattr(unit, "initial_q", None)
    q = jnp.broadcast_to(0.0 if given_q is None else given_q, bed.kinetic.shape)
    q = bed.binding.balanced(q)
    if given_cp is None and given_q is None:
        return c, cp, q
    if given_q is None and not isinstance(unit, Tank):
        return c, cp, _equilibrium(bed, cp, q, jnp.zeros_like(cp), np.ones(len(q), bool))[1]
    fast = bed.kinetic == 0
    if fast.sum() > len(bed.binding.dependent_states):
        # States at rapid equilibrium take what they need from the liquid around them.
        cp, q = _equilibrium(bed, cp, q, bed.ratio if bed.pores is None else bed.solid / bed.pores, fast)
    return cp if bed.pores is None else c, cp, q


@compiled
def starting_values(process: Process) -> list[tuple[Array, Array, Any]]:
    """`initial_values` of every unit."""
    beds = (Bed.of(unit, mesh(unit, Grid(Galerkin(1, 0))), process.feed.components) for unit in process.units)
    return [initial_values(unit, bed, process.column.initial_c) for unit, bed in zip(process.units, beds, strict=True)]


def initial_state(bed: Bed, c: Array, cp: Array, q: Any) -> Fields:
    def filled(values: Array) -> Array:
        return jnp.broadcast_to(values[:, None], (len(bed.sphere.weights), len(values), len(bed.axis.weights)))

    return Fields(filled(c)[0], None if bed.pores is None else filled(cp), None if q is None else filled(q))


def _equilibrium(bed: Bed, c: Array, start: Array, ratio: Array, fast: np.ndarray) -> tuple[Array, Array]:
    """Zero the residuals of the `fast` states, keeping c + ratio sum(q) and the other states."""

    def liquid(q: Array) -> Array:
        return c - ratio * apply(bed.owners, (q - start)[:, None])[:, 0]

    def residual(q: Array) -> Array:
        return jnp.where(fast, bed.binding.residual(liquid(q), q), q - start)

    def longest(q: Array, step: Array) -> Array:
        # Isotherms bend sharply near zero, so a step takes at most 90% of what is in the liquid.
        now, then = liquid(q), liquid(q + step)
        return jnp.min(jnp.where((now > 1e-12 * c) & (then < 0.1 * now), 0.9 * now / (now - then), 1))

    def tangent_solve(linear: Callable, b: Array) -> Array:
        return _times(_inverse_jacobian(linear, jnp.zeros_like(b)), b)

    q = lax.custom_root(residual, start, lambda function, guess: _newton(function, guess, longest), tangent_solve)
    return liquid(q), q


def _inverse_jacobian(function: Callable, x: Array) -> Float[Array, "states states 1"]:
    matrix = jax.jacfwd(function)(x)
    # A state that nothing acts on (no salt and no protein, say) stays as it is.
    return inverse((matrix + jnp.diag(jnp.all(matrix == 0, axis=1)))[..., None])


def _times(matrix: Array, vector: Array) -> Array:
    return apply(matrix, vector[:, None])[:, 0]


def _newton(function: Callable, guess: Array, longest: Callable) -> Array:
    """Newton's method, damped until the next correction is smaller than this one."""

    def unfinished(carry: tuple) -> Array:
        count, x, step, _, _ = carry
        return (count == 0) | jnp.any(jnp.abs(step) > 1e-10 * jnp.abs(x) + 1e-14 * jnp.abs(x).max())

    def iterate(carry: tuple) -> tuple:
        count, x, step, length, matrix = carry
        trial = x + length * step
        value, new_matrix = function(trial), _inverse_jacobian(function, trial)
        better = jnp.sum(_times(matrix, value) ** 2) <= jnp.sum(step**2)
        new_step = -_times(new_matrix, value)
        moved, shortened = (trial, new_step, longest(trial, new_step), new_matrix), (x, step, length / 2, matrix)
        return count + 1, *(jnp.where(better, new, old) for new, old in zip(moved, shortened, strict=True))

    start = 0, guess, jnp.zeros_like(guess), jnp.ones(()), jnp.zeros((len(guess), len(guess), 1))
    end = lax.while_loop(lambda carry: unvmap_any(unfinished(carry)) & (carry[0] < _ITERATIONS), iterate, start)
    return jnp.where(unfinished(end), jnp.nan, end[1] + end[2])
