"""The optax loop behind every evidence fit: L-BFGS with a line search for Wolfe's conditions.

optax supplies the direction. A step along it is accepted once the objective has fallen enough and its slope has
flattened enough; until then the step is lengthened, or bisected within a bracket (Nocedal and Wright, Numerical
Optimization, chapters 3 and 7).

The line search is not optax's own. That holds the objective in several branches, all of which run under `vmap`. Here
one pass of one loop is one evaluation, whatever it is for, so the objective is compiled and run once.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PyTree

Coordinates = Float[Array, " parameters"]
Scalar = Float[Array, ""]
Objective = Callable[[Coordinates], Scalar]

_SUFFICIENT_FALL = 1e-4  # Wolfe's first condition: the share of the fall that the slope promised
_SUFFICIENT_FLATTENING = 0.9  # his second: the most that may be left of the slope
_LONGEST_MOVE = 3.0  # of any one coordinate in one step; they are logarithms, or scaled to order 1
_LENGTHENING = 4.0  # of a step that was too short, while none is known to be too long
_SHORTENING = (0.1, 0.5)  # the range of factors for a step that was too long
_TRIALS = 12  # per line search
_PATIENCE = 3  # steps in a row without progress that count as convergence
# Shares of the tolerance. A direction that promises less than the first needs no repeating, and a failed step that
# promised less than the second is lost in the objective's rounding.
_SLIGHT_PROMISE = 1e-2
_NO_PROMISE = 1e-3


class Minimum(NamedTuple):
    """Where a descent ended, with the objective's value and gradient there."""

    point: Coordinates
    value: Scalar
    converged: Bool[Array, ""]
    evaluations: Int[Array, ""]
    gradient: Coordinates


class _Trial(NamedTuple):
    point: Coordinates
    value: Scalar
    gradient: Coordinates


class _LineSearch(NamedTuple):
    """A search from `origin` along `direction`. The next `step` to try lies in the bracket from `short` to `long`."""

    origin: _Trial
    direction: Coordinates
    slope: Scalar
    step: Scalar
    short: Scalar
    long: Scalar
    trials: Int[Array, ""]
    stalls: Int[Array, ""]  # earlier searches in a row that gained less than the tolerance
    history: PyTree  # the steps and gradients from which L-BFGS estimates the Hessian

    @classmethod
    def begin(cls, origin: _Trial, direction: Coordinates, stalls: Array, history: PyTree) -> "_LineSearch":
        slope, step = origin.gradient @ direction, jnp.minimum(1.0, _longest_step(direction))
        return cls(origin, direction, slope, step, jnp.zeros(()), jnp.full((), jnp.inf), 0 * stalls, stalls, history)


def minimise(
    objective: Objective,
    start: Coordinates,
    evaluations: ArrayLike = 1000,
    tolerance: ArrayLike = 1e-9,
    memory: int = 10,
) -> Minimum:
    """Descend until three steps in a row each gain less than `tolerance`, or the `evaluations` are spent.

    A NaN or infinite value counts as a step too far. With one evaluation, the result is the value and the gradient at
    `start`. L-BFGS remembers `memory` steps. This is pure, and so works under `jit` and `vmap`.
    """
    import optax  # only fits pay for this import

    lbfgs = optax.scale_by_lbfgs(memory_size=memory)
    no_history = lbfgs.init(start)

    def turn(line: _LineSearch, trial: _Trial, flattened: Array) -> _LineSearch:
        """Accept the trial, and begin a search in a new direction from it."""
        # A step along which the slope did not flatten would spoil the estimate of the Hessian.
        history = jax.tree.map(lambda kept, blank: jnp.where(flattened, kept, blank), line.history, no_history)
        with jax.numpy_dtype_promotion("standard"):  # optax mixes types of integers, which a strict caller would refuse
            ascent, history = lbfgs.update(trial.gradient, history, trial.point)
        ascent = jnp.asarray(ascent)
        direction = -jnp.where(ascent @ trial.gradient > 0, ascent, trial.gradient)
        stalls = jnp.where(line.origin.value - trial.value > tolerance, 0, line.stalls + 1)
        promise = -trial.gradient @ direction
        stalls = jnp.where((stalls > 0) & (promise < _SLIGHT_PROMISE * tolerance), _PATIENCE, stalls)
        return _LineSearch.begin(trial, direction, stalls, history)

    def evaluate(state: tuple[_LineSearch, Array]) -> tuple[_LineSearch, Array]:
        line, count = state
        point = line.origin.point + line.step * line.direction
        trial = _Trial(point, *jax.value_and_grad(objective)(point))
        finite = jnp.isfinite(trial.value) & jnp.all(jnp.isfinite(trial.gradient))
        fell = finite & (trial.value <= line.origin.value + _SUFFICIENT_FALL * line.step * line.slope)
        flattened = trial.gradient @ line.direction >= _SUFFICIENT_FLATTENING * line.slope
        cannot_lengthen = (line.trials >= _TRIALS) | (line.step >= _longest_step(line.direction))
        following = lax.cond(
            fell & (flattened | cannot_lengthen),
            lambda: turn(line, trial, flattened),
            lambda: _another_step(line, trial.value, finite, fell, tolerance),
        )
        return following, count + 1

    def unfinished(state: tuple[_LineSearch, Array]) -> Array:
        line, count = state
        return (line.stalls < _PATIENCE) & (count < evaluations)

    # A search that goes nowhere, from an infinite value, makes the first pass evaluate and accept the start.
    nowhere, zero = jnp.zeros_like(start), jnp.zeros((), int)
    first = _LineSearch.begin(_Trial(start, jnp.full((), jnp.inf), nowhere), nowhere, zero, no_history)
    line, count = lax.while_loop(unfinished, evaluate, (first, zero))
    point, value, gradient = line.origin
    return Minimum(point, value, (line.stalls >= _PATIENCE) & jnp.isfinite(value), count, gradient)


def _longest_step(direction: Coordinates) -> Scalar:
    return _LONGEST_MOVE / jnp.max(jnp.abs(direction))


def _another_step(line: _LineSearch, value: Scalar, finite: Array, fell: Array, tolerance: ArrayLike) -> _LineSearch:
    """The search after a step that was refused: as too short if the objective `fell`, and else as too long."""
    short = jnp.where(fell, line.step, line.short)
    long = jnp.where(fell, line.long, line.step)
    promise = -line.slope * line.step

    lengthened = jnp.minimum(_LENGTHENING * line.step, _longest_step(line.direction))
    parabola = promise / (2 * (value - line.origin.value + promise))  # its lowest point, as a share of the step
    shortened = line.step * jnp.clip(jnp.where(finite, parabola, 0.0), *_SHORTENING)
    step = jnp.where(jnp.isinf(long), lengthened, jnp.where(short > 0, (short + long) / 2, shortened))

    # When the trials run out, the last step that fell is taken. If none did, the objective is flat to its rounding.
    exhausted = line.trials >= _TRIALS
    flat = (short == 0) & (exhausted | (promise < _NO_PROMISE * tolerance))
    return line._replace(
        step=jnp.where(exhausted, short, step),
        short=short,
        long=long,
        trials=line.trials + 1,
        stalls=jnp.where(flat, _PATIENCE, line.stalls),
    )
