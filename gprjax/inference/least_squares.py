"""Damped least squares: the step behind every fit of a curve or a column (Levenberg and Marquardt's method).

Near the present values a model is linear, so the misfit is a quadratic whose minimum is one solve away. Far from them
it is not, so the step is damped: a penalty on its length keeps it where the linear model holds. A step that gains what
it promised earns less damping, and one that loses is taken back and damped more.

`LinearFit.step` works in NumPy, for models that take long to run, and under `jit`. `descend` is the whole loop under
`jit`, for models that are quick.
"""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from gprjax.core.checks import array_module, is_traced
from gprjax.inference import cholesky

Vector = Float[Array, " unknowns"]
State = TypeVar("State")

_TRUSTED = 0.5  # of the promised gain: a step that reaches this shows that the linear model holds
_DOUBTED = 0.1  # and one below this shows that it barely does
_EASING = 5.0  # divides the damping after a trusted step
_BRAKING = 8.0  # multiplies it after a step that lost
_LONGEST_STEP = 1.0  # of any one unknown in `descend`, in its prior's standard deviations
_RADIUS_TOLERANCE = 1.05  # how closely `damping_for` brackets the damping, as a ratio


class LinearFit(NamedTuple):
    """A least-squares problem, linearised at the present values. A `move` from there leaves the misfit

        (|residuals - slopes @ move|**2 + sum(precision * (offsets + move)**2)) / 2

    Rows are already divided by their noise's standard deviation. `offsets` are the present values less their prior
    means, and `precision` is that of the priors. It must be positive, however small, so that every step is defined.
    """

    slopes: Float[Any, "rows unknowns"]
    residuals: Float[Any, " rows"]
    offsets: Float[Any, " unknowns"]
    precision: Float[Any, " *unknowns"] = 1.0

    @property
    def misfit(self) -> Float[Any, ""]:
        """The misfit at the present values, in nats."""
        return (self.residuals @ self.residuals + (self.precision * self.offsets) @ self.offsets) / 2

    @property
    def downhill(self) -> Vector:
        """Minus the misfit's gradient."""
        return self.residuals @ self.slopes - self.precision * self.offsets

    def gain(self, move: Vector | np.ndarray) -> Float[Any, ""]:
        """How far the linear model says that this move lowers the misfit."""
        change = self.slopes @ move
        return self.downhill @ move - (change @ change + (self.precision * move) @ move) / 2

    def step(self, damping: ArrayLike) -> Vector:
        """The move that minimises the misfit plus `sum(damping * move**2) / 2`. `damping` is one value, or one each."""
        xp = array_module(self, damping)
        rows, unknowns = self.slopes.shape
        stiffness = xp.broadcast_to(self.precision + damping, (unknowns,))
        if rows >= unknowns:
            return _solve(self.slopes.T @ self.slopes + xp.diag(stiffness), self.downhill)
        # With fewer rows than unknowns, Woodbury's identity gives the same move from a smaller system.
        to_prior = -self.precision * self.offsets / stiffness
        yielding = self.slopes / stiffness[None, :]
        weights = _solve(yielding @ self.slopes.T + xp.eye(rows), self.residuals - self.slopes @ to_prior)
        return to_prior + weights @ yielding

    def damping_for(self, radius: float) -> float:
        """The least damping whose step is no longer than `radius`. NumPy only."""
        if np.linalg.norm(self.step(0.0)) <= radius:
            return 0.0
        enough = float(np.linalg.norm(self.downhill)) / radius
        too_little = 1e-3 * min(float(np.min(self.precision)), enough)
        while enough > _RADIUS_TOLERANCE * too_little:
            middle = float(np.sqrt(enough * too_little))
            if np.linalg.norm(self.step(middle)) <= radius:
                enough = middle
            else:
                too_little = middle
        return enough

    def bounded_step(self, damping: ArrayLike, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """`step`, with each entry of the move between its bounds. NumPy only."""
        move = np.asarray(self.step(damping))
        if np.all((lower <= move) & (move <= upper)):
            return move
        from scipy.optimize import lsq_linear  # slow to import, and few fits meet a bound

        stiffness = np.sqrt(np.broadcast_to(self.precision + damping, move.shape))
        matrix = np.vstack([self.slopes, np.diag(stiffness)])
        targets = np.concatenate([self.residuals, -self.precision * self.offsets / stiffness])
        return lsq_linear(matrix, targets, (lower, upper), method="bvls").x

    def compressed(self) -> "LinearFit":
        """A problem with the same steps and gains, and no more rows than unknowns. NumPy only."""
        rows, unknowns = self.slopes.shape
        if rows <= unknowns:
            return self
        triangle = np.linalg.qr(np.column_stack([self.slopes, self.residuals]), mode="r")
        return self._replace(slopes=triangle[:unknowns, :-1], residuals=triangle[:unknowns, -1])


def _solve(matrix: Any, right: Any) -> Any:
    if is_traced(matrix, right):
        return cholesky.solve(cholesky.cholesky(matrix), right)
    return np.linalg.solve(matrix, right)


def next_damping(damping: ArrayLike, gained: ArrayLike, promised: ArrayLike, least: ArrayLike = 1.0) -> Any:
    """The damping for the next step, after one that promised this gain. A gain of NaN counts as a loss.

    After a loss the damping is at least `least`, which should be enough to shorten the step that lost.
    """
    xp = array_module(damping, gained, promised)
    after_gain = xp.where(gained > _DOUBTED * promised, damping, 2 * damping)  # pyright: ignore[reportOperatorIssue]
    after_gain = xp.where(gained > _TRUSTED * promised, damping / _EASING, after_gain)  # pyright: ignore[reportOperatorIssue]
    return xp.where(gained > 0, after_gain, xp.maximum(damping * _BRAKING, least))  # pyright: ignore[reportOperatorIssue]


class Descent(NamedTuple, Generic[State]):
    """Where `descend` ended: the values, what the model gave there, and what one more step would gain."""

    point: Vector
    state: State
    promised: Float[Array, ""]


def descend(
    evaluate: Callable[[Vector], State],
    linear_fit: Callable[[Vector, State], LinearFit],
    start: Vector,
    damping: ArrayLike,
    tolerance: ArrayLike,
    steps: ArrayLike,
) -> Descent[State]:
    """Take damped steps until one promises less than `tolerance` nats, or `steps` have been tried. Pure.

    `evaluate` runs the model and its derivatives, and `linear_fit` arranges the result. The unknowns should be in their
    priors' standard deviations. The loop holds a single copy of `evaluate`, which keeps compiling short.
    """

    def advance(carry: tuple) -> tuple:
        best, misfit, move, damping, count = carry
        point = best.point + move
        trial = Descent(point, evaluate(point), best.promised)
        tried = linear_fit(point, trial.state)
        gained = jnp.where(jnp.all(jnp.isfinite(tried.downhill)), misfit - tried.misfit, -jnp.inf)
        accepted = (gained > 0) | (count == 0)
        best, misfit = jax.tree.map(
            lambda new, old: jnp.where(accepted, new, old), (trial, tried.misfit), (best, misfit)
        )
        damping = jnp.where(count == 0, damping, next_damping(damping, gained, best.promised))
        here = linear_fit(best.point, best.state)
        move = here.step(damping)
        move = move / jnp.maximum(1, jnp.max(jnp.abs(move)) / _LONGEST_STEP)
        return best._replace(promised=here.gain(move)), misfit, move, damping, count + 1

    def unfinished(carry: tuple) -> Array:
        best, *_, count = carry
        return (best.promised > tolerance) & (count < steps)

    evaluate = jax.jit(evaluate)  # so that finding its shapes does not trace it a second time
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(evaluate, start))
    infinity = jnp.full((), np.inf, float)
    first = Descent(start, blank, infinity), infinity, jnp.zeros_like(start), jnp.asarray(damping, float), 0
    return lax.while_loop(unfinished, advance, first)[0]
