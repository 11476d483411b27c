"""Fitting a model that has GPs inside it: the mode of its coefficients, their covariance, and the evidence.

Each GP is carried by a few coefficients with independent normal priors, so the model is a nonlinear function of one
normal vector. The GPs' scales and the noise's levels are not known. A fit therefore goes in rounds:

1. Damped least squares takes the coefficients to their mode, for the present scales and noise.
2. There the model is replaced by its tangent, whose evidence has a closed form: that is Laplace's approximation.
   The optax loop maximises it over the scales and the noise.

Everything here is pure, so several fits can run under `vmap`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from gprjax.inference import linear_model
from gprjax.inference.descent import minimise
from gprjax.inference.laplace import Gaussian
from gprjax.inference.least_squares import LinearFit, descend
from gprjax.inference.likelihoods import Likelihood
from gprjax.inference.linear_model import LinearModel, Rows, Vector

GROUPS = 3  # of coefficients whose priors share a scale, numbered from 1
ROUNDS = 15  # a fit that has not settled by then is alternating between two answers of about equal evidence

# The scales and levels are found as logarithms of factors on their typical values, which have weak normal priors.
_NOISE_BREADTH = 1.5
_SCALE_BREADTH = 1.0
_FIRST_NOISE = 5.0  # times the typical level: generous noise lets the prior steer the first steps
_FIRST_DAMPING = 1.0
_STEPS = 40  # of least squares in one round
_STEP_TOLERANCE = 1e-3  # nats
_EVALUATIONS = 20  # of the evidence in one round
_EVIDENCE_TOLERANCE = 0.3  # nats: the optax loop stops when a step promises a hundredth of this
_SETTLED = 0.01  # nats between two rounds
_CONVERGED = 1.0  # nats that a further step may promise, at most
_MEMORY = 4  # steps that L-BFGS remembers
_MOST_LEVERAGE = 1 - 1e-6
_LONGEST_KEPT = 20  # rows per coefficient; longer slopes are reduced to a square, to save memory


class Linearised(NamedTuple):
    """What a model gives for one vector of coefficients. `steepness` is passed on to the likelihood."""

    values: Rows
    jacobian: Float[Array, "rows coefficients"]
    steepness: Rows | None = None


class Observed(NamedTuple):
    """Measurements, and their noise at its typical levels. Rows whose `used` is 0 and not 1 take no part."""

    values: Float[Any, " rows"]
    used: Float[Any, " rows"]
    likelihood: Likelihood


class CoefficientPrior(NamedTuple):
    """Independent normal priors. A standard deviation of zero fixes a coefficient.

    The coefficients of one `group` share a factor on their standard deviations, which the evidence sets. Group 0 has
    none.
    """

    mean: Float[Any, " coefficients"]
    std: Float[Any, " coefficients"]
    group: Float[Any, " coefficients"]


class Stage(NamedTuple):
    """Where a fit stands between rounds. A later call can go on from it."""

    coefficients: Float[Any, " coefficients"]
    factors: Float[Any, " sources+groups"]  # logarithms, on the noise's levels and then on the groups' scales
    variance: Float[Any, " rows"]  # of the noise

    @classmethod
    def first(cls, coefficients: Any, observed: Observed, steepness: Any = None) -> "Stage":
        """The start of a fit. As there are no predictions yet, the noise takes its pattern from the measurements."""
        likelihood = observed.likelihood
        factors = np.append(np.full(np.size(likelihood.levels), np.log(_FIRST_NOISE)), np.zeros(GROUPS))
        generous = likelihood.with_levels(_FIRST_NOISE * likelihood.levels)
        return cls(coefficients, factors, generous.variance(observed.values, steepness))


class Mode(NamedTuple):
    """The result of `find_mode`."""

    stage: Stage
    log_evidence: Float[Array, ""]  # minus infinity if the fit failed
    converged: Bool[Array, ""]
    levels: Float[Array, " sources"]  # of the noise
    residuals: Rows
    leverage: Rows
    spread: Vector  # the prior's standard deviations
    slopes: Float[Array, "rank coefficients"]  # the data add slopes.T @ slopes to the prior's precision
    widening: Float[Array, ""]  # of the posterior, because the noise was estimated

    @property
    def coefficients(self) -> Vector:
        return self.stage.coefficients

    @property
    def left_out(self) -> Float[np.ndarray, " rows"]:
        """Each measurement less its prediction from the other rows, by the linearised model."""
        return np.asarray(self.residuals) / (1 - np.minimum(self.leverage, _MOST_LEVERAGE))

    @property
    def posterior(self) -> Gaussian:
        """Of the coefficients. Few modes are kept, so its large matrix is made only on request."""
        found = Gaussian.from_slopes(*map(np.asarray, (self.coefficients, self.slopes, self.spread)))
        return found._replace(root=float(self.widening) * found.root)


def find_mode(
    model: Callable[[Vector], Linearised],
    observed: Observed,
    prior: CoefficientPrior,
    start: Stage,
    rounds: ArrayLike = ROUNDS,
) -> Mode:
    """Fit `model(coefficients).values` to the observations, in at most `rounds` rounds."""
    sources = np.size(observed.likelihood.levels)
    in_group = (prior.group[None, :] == np.arange(1.0, GROUPS + 1)[:, None]).astype(float)
    breadth = np.append(np.full(sources, _NOISE_BREADTH), np.full(GROUPS, _SCALE_BREADTH))

    def noise_at(factors: Array) -> Likelihood:
        return observed.likelihood.with_levels(observed.likelihood.levels * jnp.exp(factors[:sources]))

    def spread_at(factors: Array) -> Vector:
        return prior.std * jnp.exp(factors[sources:] @ in_group)

    def tangent(coefficients: Vector, fitted: Linearised) -> LinearModel:
        targets = observed.values - fitted.values + fitted.jacobian @ (coefficients - prior.mean)
        return LinearModel(fitted.jacobian, targets, observed.used)

    def one_round(mode: Mode) -> tuple[Mode, Array]:
        spread, before = spread_at(mode.stage.factors), mode.stage
        coefficients, fitted, promised = _fit_coefficients(model, observed, prior.mean, spread, before)
        linear = tangent(coefficients, fitted)

        def loss(factors: Array) -> Array:
            variance = noise_at(factors).variance(fitted.values, fitted.steepness)
            log_prior = -jnp.sum((factors / breadth) ** 2) / 2
            return -linear_model.log_evidence(linear, variance, spread_at(factors)) - log_prior

        # The evidence's curvature by a source of noise is about twice the number of rows that it dominates.
        noise = noise_at(before.factors)
        parts = jnp.square(noise.levels)[:, None] * noise.patterns(fitted.values, fitted.steepness)
        shares = parts / noise.variance(fitted.values, fitted.steepness)[None, :]
        curvature = jnp.append(2 * shares**2 @ observed.used, jnp.ones(GROUPS)) + breadth**-2
        factors, least = _minimise_scaled(loss, before.factors, curvature)
        noise = noise_at(factors)
        after = mode._replace(
            stage=Stage(coefficients, factors, noise.variance(fitted.values, fitted.steepness)),
            log_evidence=jnp.where(jnp.isfinite(least), -least, -jnp.inf),
            converged=promised < _CONVERGED,
            levels=noise.levels,
            residuals=observed.values - fitted.values,
            spread=spread_at(factors),
            slopes=fitted.jacobian,
        )
        return after, jnp.abs(after.log_evidence - mode.log_evidence)

    def unsettled(carry: tuple) -> Array:
        _, change, count = carry
        return (change > _SETTLED) & (count < rounds)

    first = blank_mode(start, observed, len(observed.values)), jnp.full((), np.inf, float), 0
    mode = lax.while_loop(unsettled, lambda carry: (*one_round(carry[0]), carry[2] + 1), first)[0]
    return _with_doubt(mode, observed, prior)


def blank_mode(start: Stage, observed: Observed, rank: int | None = None) -> Mode:
    """A failed fit with the shapes that `find_mode` returns, for starting a loop."""
    rows, size = len(observed.values), len(start.coefficients)
    rank = rank or (size if rows > _LONGEST_KEPT * size else rows)
    return Mode(
        stage=start,
        log_evidence=jnp.full((), -np.inf, float),
        converged=jnp.zeros((), bool),
        levels=jnp.zeros(np.size(observed.likelihood.levels)),
        residuals=jnp.zeros(rows),
        leverage=jnp.zeros(rows),
        spread=jnp.zeros(size),
        slopes=jnp.zeros((rank, size)),
        widening=jnp.ones(()),
    )


def _minimise_scaled(loss: Callable[[Array], Array], start: Array, curvature: Array) -> tuple[Array, Array]:
    """The minimum and its value. L-BFGS needs few steps once every coordinate has a curvature near 1."""
    # Dividing the loss, and not only the coordinates, lets one step change the stiffest logarithm by about 1.
    size = jnp.max(curvature) / 4
    unit = jnp.sqrt(size / curvature)
    tolerance = _EVIDENCE_TOLERANCE / size
    found = minimise(lambda move: loss(start + unit * move) / size, 0 * unit, _EVALUATIONS, tolerance, _MEMORY)
    return start + unit * found.point, size * found.value


def _fit_coefficients(
    model: Callable[[Vector], Linearised], observed: Observed, mean: Vector, spread: Vector, start: Stage
) -> tuple[Vector, Linearised, Array]:
    """The mode for a given noise and prior, the model there, and what one more step would gain."""
    weights = observed.used * lax.rsqrt(start.variance)

    def linear_fit(whitened: Vector, fitted: Linearised) -> LinearFit:
        slopes = weights[:, None] * fitted.jacobian * spread[None, :]
        return LinearFit(slopes, weights * (observed.values - fitted.values), whitened)

    first = jnp.where(spread > 0, (start.coefficients - mean) / jnp.where(spread > 0, spread, 1.0), 0.0)
    whitened, fitted, promised = descend(
        lambda whitened: model(mean + spread * whitened), linear_fit, first, _FIRST_DAMPING, _STEP_TOLERANCE, _STEPS
    )
    return mean + spread * whitened, fitted, promised


def _with_doubt(mode: Mode, observed: Observed, prior: CoefficientPrior) -> Mode:
    """The mode with its slopes weighted, each row's leverage, and the widening for noise that was estimated."""
    targets = mode.residuals + mode.slopes @ (mode.coefficients - prior.mean)
    linear = linear_model.condition(LinearModel(mode.slopes, targets, observed.used), mode.stage.variance, mode.spread)
    # The last round changed the noise after it found the coefficients. These are the residuals that go with the noise.
    residuals = targets - mode.slopes @ (mode.spread * linear.coefficients)
    leverage = linear.leverage
    # Estimated noise turns a normal band into Student's, which at 95% is wider by about 1.3 / freedom. The absolute
    # and the relative noise share the freedom that the fit has left.
    freedom = observed.used @ (1 - leverage) / 2
    widening = 1 + jnp.where(jnp.any(mode.levels > 0), 1.3 / jnp.maximum(freedom, 1), 0.0)
    weights = observed.used * lax.rsqrt(mode.stage.variance)
    slopes = weights[:, None] * mode.slopes
    if len(slopes) > _LONGEST_KEPT * len(mode.spread):
        slopes = jnp.linalg.qr(slopes, mode="r")
    return mode._replace(residuals=residuals, leverage=leverage, slopes=slopes, widening=widening)
