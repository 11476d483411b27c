"""A unit's uniform state at the start, with its binding's algebraic conditions met.

A state at rapid equilibrium cannot start anywhere but at equilibrium. It is found by Newton's method with Deuflhard's
natural monotonicity test (Newton Methods for Nonlinear Problems, 2004), and differentiated implicitly.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from equinox.internal import unvmap_any
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from gprjax.column.model.process import Process
from gprjax.column.model.units import Column, Tank, Tubing, Unit
from gprjax.column.space.bed import Bed, Phases
from gprjax.column.space.mesh import mesh
from gprjax.column.space.small_matrices import apply, inverse
from gprjax.core.compiled import compiled

Liquid = Float[Array, " components"]
Loading = Float[Array, " states"]

_MOST_ITERATIONS = 500
# Newton's method ends when each correction is below this share of its own loading, plus that share of the largest.
_RELATIVE_STEP, _ROUNDING = 1e-10, 1e-14
# Isotherms bend sharply near zero, so a step takes at most this share of what is in the liquid...
_MOST_TAKEN = 0.9
# ...unless no more than this share of the component is left there.
_EXHAUSTED = 1e-12


class StartingValues(NamedTuple):
    """What a unit holds everywhere at the start. Loadings are NaN if no equilibrium was found."""

    c: Liquid
    cp: Liquid
    q: Loading | None

    def on(self, bed: Bed) -> Phases:
        """These values at every point of a bed."""

        def filled(values: Array) -> Array:
            shape = len(bed.sphere.weights), len(values), len(bed.axis.weights)
            return jnp.broadcast_to(values[:, None], shape)

        cp = None if bed.particle is None else filled(self.cp)
        return Phases(filled(self.c)[0], cp, None if self.q is None else filled(self.q))


def initial_values(unit: Unit, bed: Bed, liquid: Array | None) -> StartingValues:
    """The start of one unit. `liquid`, the column's `initial_c`, stands in where the unit has none of its own."""
    given_c = liquid if unit.initial_c is None else unit.initial_c
    given_cp = unit.initial_cp if isinstance(unit, Column) and unit.initial_cp is not None else given_c
    given_q = None if isinstance(unit, Tubing) else unit.initial_q
    c, cp = _or_zeros(given_c, len(bed.dispersion)), _or_zeros(given_cp, len(bed.dispersion))
    if bed.binding is None:
        return StartingValues(c, cp, None)

    q = bed.binding.balanced(cp, _or_zeros(given_q, len(bed.kinetic)))
    if given_cp is None and given_q is None:
        return StartingValues(c, cp, q)
    if given_q is None and not isinstance(unit, Tank):
        # The column was flushed with this liquid, so every state is at equilibrium and the liquid stays as given.
        _, q = _equilibrium(bed, cp, q, jnp.zeros_like(cp), np.ones(len(q), bool))
        return StartingValues(c, cp, q)

    rapid = bed.kinetic == 0
    if rapid.sum() > len(bed.binding.dependent_states):
        # States at rapid equilibrium take what they need from the liquid around them.
        solid_per_liquid = bed.ratio if bed.particle is None else bed.particle.solid / bed.particle.pores
        cp, q = _equilibrium(bed, cp, q, solid_per_liquid, rapid)
    return StartingValues(cp if bed.particle is None else c, cp, q)


@compiled
def starting_values(process: Process) -> list[StartingValues]:
    """The start of every unit, in the order of the flow. This needs no grid."""
    components, liquid = process.feed.components, process.column.initial_c
    return [initial_values(unit, Bed.of(unit, mesh(unit, None), components), liquid) for unit in process.units]


def _or_zeros(given: Array | None, count: int) -> Array:
    return jnp.broadcast_to(0.0 if given is None else given, count)


def _equilibrium(
    bed: Bed, c: Liquid, start: Loading, ratio: Array, rapid: Bool[np.ndarray, " states"]
) -> tuple[Liquid, Loading]:
    """Zero the residuals of the `rapid` states, keeping the other states and each total c + ratio sum(q)."""

    def liquid(q: Loading) -> Liquid:
        return c - ratio * _times(bed.owners, q - start)

    def residual(q: Loading) -> Loading:
        return jnp.where(rapid, bed.law.residual(liquid(q), q), q - start)

    def longest(q: Loading, step: Loading) -> Array:
        now, then = liquid(q), liquid(q + step)
        too_far = (now > _EXHAUSTED * c) & (then < (1 - _MOST_TAKEN) * now)
        return jnp.min(jnp.where(too_far, _MOST_TAKEN * now / (now - then), 1))

    def tangent_solve(linear: Callable[[Loading], Loading], b: Loading) -> Loading:
        return _times(_inverse_jacobian(linear, jnp.zeros_like(b)), b)

    q = lax.custom_root(residual, start, lambda function, guess: _newton(function, guess, longest), tangent_solve)
    return liquid(q), q


def _inverse_jacobian(function: Callable[[Loading], Loading], x: Loading) -> Float[Array, "states states 1"]:
    matrix = jax.jacfwd(function)(x)
    # A state that nothing acts on (no salt and no protein, say) stays as it is.
    idle = jnp.all(matrix == 0, axis=1).astype(float)
    return inverse((matrix + jnp.diag(idle))[..., None])


def _times(matrix: Array | np.ndarray, vector: Array) -> Array:
    return apply(matrix, vector[:, None])[:, 0]


class _Iterate(NamedTuple):
    x: Loading
    step: Loading  # Newton's correction at x
    length: Float[Array, ""]  # the share of it to try next
    inverse_jacobian: Float[Array, "states states 1"]


def _newton(
    function: Callable[[Loading], Loading], guess: Loading, longest: Callable[[Loading, Loading], Array]
) -> Loading:
    """A root of `function`, or NaN. Each step is halved until the correction after it is smaller than its own."""

    def unfinished(at: _Iterate) -> Bool[Array, ""]:
        size = jnp.abs(at.x)
        return jnp.any(jnp.abs(at.step) > _RELATIVE_STEP * size + _ROUNDING * size.max())

    def go_on(carry: tuple[Int[Array, ""], _Iterate]) -> Bool[Array, ""]:
        count, at = carry
        return unvmap_any((count == 0) | unfinished(at)) & (count < _MOST_ITERATIONS)

    def iterate(carry: tuple[Int[Array, ""], _Iterate]) -> tuple[Int[Array, ""], _Iterate]:
        count, at = carry
        trial = at.x + at.length * at.step
        value, inverse_jacobian = function(trial), _inverse_jacobian(function, trial)
        better = jnp.sum(_times(at.inverse_jacobian, value) ** 2) <= jnp.sum(at.step**2)
        step = -_times(inverse_jacobian, value)
        moved = _Iterate(trial, step, longest(trial, step), inverse_jacobian)
        shortened = at._replace(length=at.length / 2)
        return count + 1, jax.tree.map(lambda new, old: jnp.where(better, new, old), moved, shortened)

    # The first pass takes a step of zero, which only evaluates the guess. So the function is compiled once.
    first = _Iterate(guess, jnp.zeros_like(guess), jnp.ones(()), jnp.zeros((len(guess), len(guess), 1)))
    _, last = lax.while_loop(go_on, iterate, (jnp.zeros((), int), first))
    return jnp.where(unfinished(last), jnp.nan, last.x + last.step)
