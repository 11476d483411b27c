"""The roots of many scalar equations at once, differentiable to any order."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Points = Float[Array, "..."]
Equation = Callable[[Points, Any], Points]

_MOST_STEPS = 100  # bisection alone would need fewer than half as many


class _Bracket(NamedTuple):
    x: Points
    low: Points
    high: Points
    move: Points  # the length of the last step
    move_before: Points  # and of the one before it
    steps: Array


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def rising_root(equation: Equation, arguments: Any, low: Points, high: Points, start: Points) -> Points:
    """The x between `low` and `high` where `equation(x, arguments)` is zero, for each element on its own.

    The equation must be negative at `low` and positive at `high`, and x should be of order one, as a logarithm is.
    Newton's steps are taken while they stay inside that bracket and keep shrinking; otherwise it is halved.
    Everything that the equation depends on must be in `arguments`, because derivatives come from the implicit function
    theorem and not from the steps.
    """
    # Each of Newton's steps doubles the correct digits, so one that moves this little ends at full precision.
    tolerance = jnp.finfo(start.dtype).eps ** 0.5

    def step(search: _Bracket) -> _Bracket:
        x = search.x
        value, slope = _with_slope(equation, x, arguments)
        low, high = jnp.where(value < 0, x, search.low), jnp.where(value > 0, x, search.high)
        newton = x - value / slope
        length = jnp.abs(newton - x)
        # Steps that stop shrinking may be going round in a circle. A NaN is passed on, and ends the search.
        closing_in = (newton > low) & (newton < high) & (length < search.move_before / 2)
        moved = jnp.where(closing_in | (length <= tolerance) | jnp.isnan(value), newton, (low + high) / 2)
        return _Bracket(moved, low, high, jnp.abs(moved - x), search.move, search.steps + 1)

    def unfinished(search: _Bracket) -> Array:
        return jnp.any(search.move > tolerance) & (search.steps < _MOST_STEPS)

    far = jnp.full_like(start, jnp.inf)
    return lax.while_loop(unfinished, step, _Bracket(start, low, high, far, far, jnp.zeros((), int))).x


@rising_root.defjvp
def _rising_root_jvp(equation: Equation, primals: tuple, tangents: tuple) -> tuple[Points, Points]:
    root = rising_root(equation, *primals)
    change = jax.jvp(partial(equation, root), primals[:1], tangents[:1])[1]
    return root, -change / _with_slope(equation, root, primals[0])[1]


def _with_slope(equation: Equation, x: Points, arguments: Any) -> tuple[Points, Points]:
    return jax.jvp(lambda x: equation(x, arguments), (x,), (jnp.ones_like(x),))
