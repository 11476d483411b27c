"""The optax loop behind every evidence fit: L-BFGS with a Wolfe line search, from several starts.

Everything here is pure, and holds a single copy of the objective, which keeps compiling short.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

Point = Float[Array, " parameters"]
Objective = Callable[[Point], Float[Array, ""]]

_LONGEST_MOVE = 3.0  # of any one parameter in one step; they are logarithms, or scaled to order 1
_TRIALS = 12  # per line search
_PATIENCE = 3  # steps in a row without progress that count as convergence


class Minimum(NamedTuple):
    point: Point
    value: Float[Array, ""]
    converged: Bool[Array, ""]
    evaluations: Int[Array, ""]
    gradient: Point


class _Search(NamedTuple):
    """A line search from `point`, where `step` lies in the bracket from `short` to `long`."""

    point: Point
    value: Array
    gradient: Point
    slope: Array
    direction: Point
    step: Array
    short: Array
    long: Array
    trials: Array
    stalls: Array
    memory: Any


def minimise(
    objective: Objective, start: Point, evaluations: ArrayLike = 1000, tolerance: ArrayLike = 1e-9, memory: int = 10
) -> Minimum:
    """Descend until three steps in a row each gain less than `tolerance`. A NaN or infinite value is a step too far."""
    import optax  # only fits pay for this import

    lbfgs = optax.scale_by_lbfgs(memory_size=memory)
    empty = lbfgs.init(start)
    zero, infinity = jnp.zeros(()), jnp.full((), jnp.inf)

    def evaluate(carry: tuple[_Search, Array]) -> tuple[_Search, Array]:
        search, count = carry
        trial = search.point + search.step * search.direction
        value, gradient = jax.value_and_grad(objective)(trial)
        finite = jnp.isfinite(value) & jnp.all(jnp.isfinite(gradient))
        lower = finite & (value <= search.value + 1e-4 * search.step * search.slope)
        flatter = gradient @ search.direction >= 0.9 * search.slope
        longest = _LONGEST_MOVE / jnp.max(jnp.abs(search.direction))
        exhausted = search.trials >= _TRIALS

        def turn() -> _Search:
            # Without the curvature condition the new pair would spoil the estimate of the Hessian.
            state = jax.tree.map(lambda kept, blank: jnp.where(flatter, kept, blank), search.memory, empty)
            ascent, state = lbfgs.update(gradient, state, trial)
            ascent = jnp.asarray(ascent)
            direction = -jnp.where(ascent @ gradient > 0, ascent, gradient)
            step = jnp.minimum(1.0, _LONGEST_MOVE / jnp.max(jnp.abs(direction)))
            stalls = jnp.where(search.value - value > tolerance, 0, search.stalls + 1)
            # A step that gained little, and promises far less, needs no repeating.
            stalls = jnp.where((stalls > 0) & (-gradient @ direction < 1e-2 * tolerance), _PATIENCE, stalls)
            return _Search(
                trial, value, gradient, gradient @ direction, direction, step, zero, infinity, 0 * count, stalls, state
            )

        def retry() -> _Search:
            short, long = jnp.where(lower, search.step, search.short), jnp.where(lower, search.long, search.step)
            parabola = -search.slope * search.step / (2 * (value - search.value - search.slope * search.step))
            back = search.step * jnp.clip(jnp.where(finite, parabola, 0.1), 0.1, 0.5)
            inside = jnp.where(short > 0, (short + long) / 2, back)
            step = jnp.where(jnp.isinf(long), jnp.minimum(4 * search.step, longest), inside)
            # No descent over twelve ever shorter steps, or over one that promised nothing: flat to its own rounding.
            flat = (exhausted | (-search.slope * search.step < 1e-3 * tolerance)) & (short == 0)
            stalls = jnp.where(flat | (count == 0), _PATIENCE, search.stalls)
            step = jnp.where(exhausted, short, step)
            return search._replace(step=step, short=short, long=long, trials=search.trials + 1, stalls=stalls)

        return lax.cond(lower & (flatter | exhausted | (search.step >= longest)), turn, retry), count + 1

    def unfinished(carry: tuple[_Search, Array]) -> Array:
        return (carry[0].stalls < _PATIENCE) & (carry[1] < evaluations)

    none = jnp.zeros((), int)
    first = _Search(
        start, infinity, jnp.zeros_like(start), zero, jnp.zeros_like(start), zero, zero, infinity, none, none, empty
    )
    search, count = lax.while_loop(unfinished, evaluate, (first, none))
    converged = (search.stalls >= _PATIENCE) & jnp.isfinite(search.value)
    return Minimum(search.point, search.value, converged, count, search.gradient)
