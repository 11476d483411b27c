"""The search for one state's hyperparameters, and the doubt that remains about them. Everything here is pure.

The evidence of these kernels has several peaks, and users expect the one that GPy finds by restarts. So the search
screens many candidates at one factorisation each, scouts from the best few, and takes two of those to convergence. It
moves in the logarithms of factors on a kernel of the data's own size, so that the units do not matter.

A few points can be met exactly by a wiggly curve, and the evidence alone may prefer that. Unless it is to be maximised
as it is, weak priors therefore keep the factors plausible, and the result carries a `Doubt`: Laplace's approximation,
with Fisher's information for the curvature.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from gprjax.binding.plain.origin import Origins
from gprjax.inference import cholesky
from gprjax.inference.descent import Coordinates, Scalar
from gprjax.inference.free import Free
from gprjax.inference.likelihoods import Likelihood
from gprjax.inference.parameters import filled, values
from gprjax.inference.space import Space
from gprjax.inference.starts import DescentRound, best_apart, lowest, minimise_from, spread
from gprjax.kernels import Kernel
from gprjax.regression.exact import GP
from gprjax.regression.linalg import covariance
from gprjax.regression.posterior import Doubt, widening_for

_CANDIDATES = 128
_SCOUTS = DescentRound(descents=8, evaluations=25, tolerance=1e-2)
_POLISH = DescentRound(descents=2, evaluations=1000, tolerance=1e-8)
_REACH = 35.0  # how far the search may go, in the natural logarithm of a factor
_TAILS = 4.0  # degrees of freedom of Student's priors, which so give way to data that disagree with them
_DOUBTED_ROWS = 256  # more leave no doubt about the hyperparameters that would show in a band


class _Expected(NamedTuple):
    """Of the logarithm of a factor: the range of its candidates, and the centre and the breadth of its prior."""

    low: ArrayLike
    high: ArrayLike
    centre: ArrayLike
    breadth: ArrayLike


_LENGTH = _Expected(-3.5, 3.5, 0.0, 1.5)
_VARIANCE = _Expected(-8.0, 8.0, 0.0, 3.0)
_NOISE = _Expected(-17.0, -1.0, 2 * np.log(0.02), 1.5)  # batch data scatter by about 2%


class StateProblem(NamedTuple):
    """What the search needs to know of one state, beside its table. Without `origins`, no row is held exactly."""

    centre: Kernel
    likelihood: Likelihood
    loadings: Float[ArrayLike, " points"]  # as measured, with which relative noise grows
    origins: Origins | None


class StateFit(NamedTuple):
    kernel: Kernel
    noise_variance: Float[ArrayLike, " points"]
    doubt: Doubt | None
    misfit: Float[ArrayLike, ""]  # minus the log posterior, up to a constant
    converged: Bool[ArrayLike, ""]


def search(
    problem: StateProblem,
    x: Float[Array, "points inputs"],
    y: Float[Array, " points"],
    measured: Float[Array, " points"],
    noise_floor: ArrayLike,
    maximum_evidence: bool,
) -> StateFit:
    """The search is for a factor on each of the kernel's values, followed by one on the variance of each noise."""
    centre, likelihood, loadings, origins = problem
    middle, positions = _flat(centre), [value.position for value in values(centre)]
    expected = _expected(centre, likelihood)
    space = _space(len(middle), np.size(likelihood.levels), noise_floor)

    def gp_at(levels: Coordinates) -> GP:
        on_kernel, on_noise = jnp.split(space.values(levels), [len(middle)])
        kernel = filled(centre, positions, middle * on_kernel)
        noise = likelihood.with_levels(likelihood.levels * jnp.sqrt(on_noise)).variance(jnp.asarray(loadings))
        if origins is not None:
            noise = noise.at[origins.rows].set(origins.variance)
        return GP.unsolved(kernel=kernel, X=x, y=y, noise_variance=noise, measured=measured)

    def given_origins(additive: Callable[[GP], Array], gp: GP) -> Array:
        """A quantity of the other rows given the origins: its value for all rows, less that for the origins alone."""
        if origins is None:
            return additive(gp)
        alone = gp.altered(
            X=x[origins.rows], y=0 * origins.used, noise_variance=origins.variance, measured=origins.used
        )
        return additive(gp) - additive(alone)

    def log_prior(levels: Coordinates) -> Scalar | float:
        distance = (levels - expected.centre) / expected.breadth
        return 0.0 if maximum_evidence else -(_TAILS + 1) / 2 * jnp.sum(jnp.log1p(distance**2 / _TAILS))

    def misfit(point: Coordinates) -> Scalar:
        levels = space.levels_at(point)
        return -given_origins(GP.evidence_as_is, gp_at(levels)) - log_prior(levels)

    # These are the factors that scale the whole covariance.
    amplitudes = jnp.append(_flat(centre.amplified(2.0)) > middle, np.ones(np.size(likelihood.levels), bool))

    def screen(levels: Coordinates) -> tuple[Scalar, Coordinates]:
        levels = jnp.maximum(levels, space.lower)
        value, log_gain = _at_best_amplitude(*given_origins(_evidence_terms, gp_at(levels)))
        levels = levels + jnp.where(amplitudes, log_gain, 0.0)
        return value - log_prior(levels), space.coordinates(levels)

    low, high = np.asarray(expected.low), np.asarray(expected.high)
    misfits, candidates = jax.lax.map(screen, low + (high - low) * spread(_CANDIDATES, space.size))
    found = lowest(minimise_from(misfit, best_apart(candidates, misfits, _SCOUTS.descents), [_SCOUTS, _POLISH]))
    best = space.levels_at(found.point)
    gp = gp_at(best)
    if maximum_evidence or len(y) > _DOUBTED_ROWS:
        return StateFit(gp.kernel, gp.noise_variance, None, found.value, found.converged)

    def changes(directions: Float[Array, "directions factors"]) -> GP:
        return jax.vmap(lambda direction: jax.jvp(gp_at, (best,), (direction,))[1])(directions)

    axes = changes(jnp.eye(space.size))

    def information(own: GP) -> Array:
        noise = axes.noise_variance if own is gp else jnp.zeros(space.size)
        return _information(own, axes.kernel, noise)

    precision = cholesky.plus_diagonal(given_origins(information, gp), jnp.asarray(expected.breadth) ** -2.0)
    moves = changes(cholesky.whiten(cholesky.factorise(precision), jnp.eye(space.size)))
    rows = given_origins(lambda own: jnp.sum(own.mask), gp)
    doubt = Doubt(moves.kernel, None, moves.noise_variance, widening_for(space.size, rows))
    return StateFit(gp.kernel, gp.noise_variance, doubt, found.value, found.converged)


def _space(kernel_values: int, noise_sources: int, noise_floor: ArrayLike) -> Space:
    """That of the factors. The floor is a bound, on which a table without noise has an ordinary optimum."""
    space = Space.of(Free("factors"), np.ones(kernel_values + noise_sources), "positive").closed(_REACH)
    is_noise, least = np.arange(space.size) >= kernel_values, jnp.log(noise_floor)
    lower = jnp.where(is_noise, least, space.lower)
    upper = jnp.where(is_noise, jnp.maximum(least, 0) + _REACH, space.upper)
    return space._replace(lower=lower, upper=upper)


def _flat(kernel: Kernel) -> Float[Array, " values"]:
    return jnp.concatenate([jnp.ravel(value.array) for value in values(kernel)])


def _expected(kernel: Kernel, likelihood: Likelihood) -> _Expected:
    """With an array over the factors in each field."""
    factors = []
    for value in values(kernel):
        is_length = value.path.endswith(("lengthscale", "period"))
        factors += [_LENGTH if is_length else _VARIANCE] * np.size(value.array)
    return _Expected(*np.transpose(factors + [_NOISE] * np.size(likelihood.levels)))


def _evidence_terms(gp: GP) -> Float[Array, "3"]:
    """`y' K^-1 y`, half of K's log determinant, and the number of rows."""
    factor = covariance.factor_as_is(gp.data_covariance)
    squares = jnp.sum(cholesky.whiten(factor, gp.y) ** 2)
    return jnp.stack([squares, jnp.sum(jnp.log(jnp.diagonal(factor))), jnp.sum(gp.mask)])


def _at_best_amplitude(squares: Scalar, half_log_determinant: Scalar, count: Scalar) -> tuple[Scalar, Scalar]:
    """Minus the log evidence, up to a constant, with the covariance K times the best gain; and that gain's logarithm.

    The best gain is `y' K^-1 y / count`, so screening need not search for it.
    """
    log_gain = jnp.log(squares / count)
    value = count * log_gain / 2 + half_log_determinant
    return jnp.where(jnp.isfinite(value), value, jnp.inf), jnp.nan_to_num(log_gain)


def _information(gp: GP, kernels: Kernel, noises: Array) -> Float[Array, "factors factors"]:
    """Fisher's information `trace(K^-1 dK_i K^-1 dK_j) / 2`, for the changes of kernel and noise along a first axis."""
    factor = covariance.factorise(gp.data_covariance)

    def whole(kernel: Kernel, noise: Array) -> Array:
        return gp.altered(kernel=kernel, noise_variance=noise).data_covariance.whole()

    def whitened(kernel: Kernel, noise: Array) -> Array:
        change = jax.jvp(whole, (gp.kernel, gp.noise_variance), (kernel, noise))[1]
        return cholesky.whiten(factor, cholesky.whiten(factor, change).T).ravel()

    changes = jax.vmap(whitened)(kernels, noises)
    return changes @ changes.T / 2
