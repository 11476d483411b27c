"""Laplace's approximation for a curve with Gaussian priors and noise: the mode, its covariance and the evidence.

Gauss-Newton steps on the coefficients alternate with Fisher-scoring steps on the logarithms of the two noise levels
and of each group's scale, which climb the evidence.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from gprjax.binding.physical.variants import GROUPS, Prior
from gprjax.inference import cholesky as gaussian

Vector = Float[Array, " coefficients"]
Points = Float[Array, " points"]
Linearised = Callable[[Vector], tuple[Points, Float[Array, "points coefficients"]]]

# Weak normal priors on the logarithms of the absolute noise (over the largest loading), the relative noise, and scales.
_TYPICAL = np.log([0.01, 0.01] + [1.0] * (GROUPS - 1))
_BREADTH = np.array([1.5, 1.5] + [1.0] * (GROUPS - 1))
_LEAST_NOISE = 1e-5
_MOST_STEPS = 300
_TOLERANCE = 1e-4  # nats


class Mode(NamedTuple):
    coefficients: Vector
    spread: Vector  # the prior's standard deviations, widened for the doubt about the noise
    seen: Float[Array, "rank coefficients"]  # in those, the precision is I + seen.T @ seen
    noise: Float[Array, " 2"]
    log_evidence: Float[Array, ""]
    leave_one_out: Points  # residuals, of the linearised curve
    converged: Bool[Array, ""]

    @property
    def root(self) -> Float[np.ndarray, "coefficients coefficients"]:
        """The covariance is `root @ root.T`. Few modes are kept, so this large matrix is made on request."""
        _, strengths, directions = np.linalg.svd(np.asarray(self.seen), full_matrices=False)
        shrinkage = (1 - (1 + strengths**2) ** -0.5)[:, None] * directions
        return np.asarray(self.spread)[:, None] * (np.eye(len(self.spread)) - directions.T @ shrinkage)


class _State(NamedTuple):
    coefficients: Vector
    values: Points
    jacobian: Array
    hyper: Array
    variance: Points
    trial: Vector
    damping: Array
    gain: Array
    steps: Array


class _LinearFit(NamedTuple):
    move: Vector
    leverage: Points
    determined: Vector  # the share of each coefficient's prior variance that the data remove
    log_shrinkage: Array  # of the posterior's volume


def _linear_fit(slopes: Array, residuals: Points, z: Vector, damping: Array) -> _LinearFit:
    """A damped step of standard normal coefficients z. It solves over rows or coefficients, the fewer of the two."""
    few_rows = len(residuals) < len(z)
    gram = slopes @ slopes.T if few_rows else slopes.T @ slopes
    identity = jnp.eye(len(gram))
    root = gaussian.whiten(gaussian.cholesky(identity + gram), identity)
    damped = gaussian.cholesky(gram + (1 + damping) * identity)
    explained, log_shrinkage = 1 - jnp.sum(root**2, axis=0), jnp.sum(jnp.log(jnp.diagonal(root)))
    if not few_rows:
        move = gaussian.solve(damped, slopes.T @ residuals - z)
        return _LinearFit(move, jnp.sum((slopes @ root.T) ** 2, axis=1), explained, log_shrinkage)
    pull = z / (1 + damping)
    move = gaussian.solve(damped, residuals + slopes @ pull) @ slopes - pull
    return _LinearFit(move, explained, jnp.sum((root @ slopes) ** 2, axis=0), log_shrinkage)


def find_mode(
    linearised: Linearised, y: Points, used: Points, given: Points, learn: Array, prior: Prior, start: Vector
) -> Mode:
    """Fit `linearised(coefficients)[0]` to the rows of y where `used` is 1, from `start` (in standard deviations).

    The noise variance is `given`, plus a learned absolute and relative part if `learn` is 1.
    """
    members = (prior.group == np.arange(1, GROUPS)[:, None]) * (prior.std > 0) * 1.0

    def noise_parts(hyper: Array, values: Points) -> Float[Array, "2 points"]:
        return learn * jnp.exp(2 * hyper[:2, None]) * jnp.stack([jnp.ones_like(values), values**2])

    def deviations(hyper: Array) -> Vector:
        return jnp.exp(hyper[2:] @ members) * prior.std

    def whitened(coefficients: Vector, hyper: Array) -> Vector:
        return (coefficients - prior.mean) / jnp.where(prior.std > 0, deviations(hyper), 1)

    def misfit(coefficients: Vector, values: Points, state: _State) -> Array:
        return (
            jnp.sum(used * (y - values) ** 2 / state.variance) + jnp.sum(whitened(coefficients, state.hyper) ** 2)
        ) / 2

    def weighted(state: _State) -> Array:
        return state.jacobian * (used * lax.rsqrt(state.variance))[:, None] * deviations(state.hyper)

    def step(state: _State) -> _State:
        values, jacobian = linearised(state.trial)
        gained = misfit(state.coefficients, state.values, state) - misfit(state.trial, values, state)
        accept = (gained > 0) & jnp.all(jnp.isfinite(jacobian)) | (state.steps == 0)
        moved = state._replace(coefficients=state.trial, values=values, jacobian=jacobian)
        state = jax.tree.map(lambda new, old: jnp.where(accept, new, old), moved, state)
        damping = jnp.where(accept, state.damping / 5, jnp.maximum(state.damping * 8, 1.0))

        residuals = used * (y - state.values) * lax.rsqrt(state.variance)
        z = whitened(state.coefficients, state.hyper)
        slopes = weighted(state)
        gradient = slopes.T @ residuals - z
        move, leverage, determined, _ = _linear_fit(slopes, residuals, z, damping)
        move = move / jnp.maximum(1, jnp.max(jnp.abs(move)))

        shares = used * noise_parts(state.hyper, state.values) / state.variance
        score = jnp.concatenate([shares @ (residuals**2 - 1 + leverage), members @ (z**2 - determined)])
        curvature = jnp.concatenate([shares @ (residuals**2 + 1 - leverage), members @ (z**2 + determined)])
        score = score - (state.hyper - _TYPICAL) / _BREADTH**2
        change = score / (curvature + 1 / _BREADTH**2)
        hyper = state.hyper + jnp.clip(change, -1, 1)
        variance = given + _LEAST_NOISE**2 + jnp.sum(noise_parts(hyper, state.values), axis=0)
        trial = state.coefficients + deviations(state.hyper) * move
        gain = gradient @ move + score @ change
        return _State(*state[:3], hyper, variance, trial, damping, gain, state.steps + 1)

    first = start * prior.std + prior.mean
    # Starting from generous noise lets the prior steer the first steps.
    hyper = jnp.asarray(_TYPICAL).at[:2].set(np.log(0.05))
    blank = jnp.zeros((len(y), len(first)))
    state = _State(
        first, y, blank, hyper, given + 0.05**2, first, jnp.full((), 5.0), jnp.full((), np.inf), jnp.zeros((), int)
    )
    state = lax.while_loop(lambda state: (state.gain > _TOLERANCE) & (state.steps < _MOST_STEPS), step, state)

    slopes = weighted(state)
    _, leverage, _, log_shrinkage = _linear_fit(slopes, y, first, state.damping)
    log_evidence = (
        log_shrinkage
        - misfit(state.coefficients, state.values, state)
        - jnp.sum(used * jnp.log(2 * jnp.pi * state.variance)) / 2
        - jnp.sum(((state.hyper - _TYPICAL) / _BREADTH) ** 2) / 2
    )
    # Estimated noise gives Student's t, whose 95% band is wider by about 1.3 / freedom; two levels share the freedom.
    freedom = jnp.sum(used * (1 - leverage))
    widening = 1 + learn * 1.3 / jnp.maximum(freedom / 2, 1)
    return Mode(
        state.coefficients,
        widening * deviations(state.hyper),
        slopes if len(y) <= len(first) else jnp.linalg.qr(slopes, mode="r"),
        learn * jnp.exp(state.hyper[:2]),
        jnp.where(jnp.isfinite(log_evidence), log_evidence, -jnp.inf),
        (y - state.values) / jnp.maximum(1 - leverage, 1e-6),
        state.gain < 100 * _TOLERANCE,
    )
