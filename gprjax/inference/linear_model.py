"""The Bayesian linear model, which is what any model is near its best fit.

    targets = jacobian @ coefficients + noise,    coefficients ~ N(0, diag(std**2)),    noise ~ N(0, diag(variance))

Its posterior and its evidence have closed forms, and so do the evidence's derivatives (MacKay, "Bayesian
interpolation"). They are worked out over the rows or over the coefficients, whichever are fewer.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from gprjax.inference import cholesky

Rows = Float[Array, " rows"]
Vector = Float[Array, " coefficients"]


class LinearModel(NamedTuple):
    """The parts that do not depend on the noise or the prior. Rows whose `used` is 0 and not 1 take no part."""

    jacobian: Float[Array, "rows coefficients"]
    targets: Rows
    used: Rows


class LinearPosterior(NamedTuple):
    """Coefficients are in their priors' standard deviations, and residuals in those of the noise."""

    coefficients: Vector
    residuals: Rows
    leverage: Rows  # how far each fitted value follows its own measurement, from 0 to 1
    determined: Vector  # the share of each coefficient's prior variance that the data remove
    log_evidence: Float[Array, ""]


def condition(model: LinearModel, variance: Rows, std: Vector) -> LinearPosterior:
    weights = model.used * jax.lax.rsqrt(variance)
    slopes = weights[:, None] * model.jacobian * std[None, :]
    targets = weights * model.targets
    few_rows = len(targets) < len(std)
    gram = slopes @ slopes.T if few_rows else slopes.T @ slopes
    identity = jnp.eye(len(gram))
    root = cholesky.whiten(cholesky.cholesky(identity + gram), identity)  # root.T @ root inverts identity + gram
    explained = 1 - jnp.sum(root**2, axis=0)
    if few_rows:
        residuals = (root @ targets) @ root
        coefficients = residuals @ slopes
        leverage, determined = explained, jnp.sum((root @ slopes) ** 2, axis=0)
    else:
        coefficients = (root @ (targets @ slopes)) @ root
        residuals = targets - slopes @ coefficients
        leverage, determined = jnp.sum((slopes @ root.T) ** 2, axis=1), explained
    misfit = residuals @ residuals + coefficients @ coefficients + model.used @ jnp.log(2 * jnp.pi * variance)
    log_shrinkage = jnp.sum(jnp.log(jnp.diagonal(root)))  # of the posterior's volume against the prior's
    return LinearPosterior(coefficients, residuals, leverage, determined, log_shrinkage - misfit / 2)


@jax.custom_jvp
def log_evidence(model: LinearModel, variance: Rows, std: Vector) -> Float[Array, ""]:
    """log p(targets), in nats. It has derivatives by `variance` and `std` only, which cost nothing more."""
    return condition(model, variance, std).log_evidence


@log_evidence.defjvp
def _log_evidence_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    model, variance, std = primals
    posterior = condition(model, variance, std)
    by_variance = (posterior.residuals**2 + posterior.leverage - model.used) / (2 * variance)
    by_std = (posterior.coefficients**2 - posterior.determined) / jnp.where(std > 0, std, 1.0)
    return posterior.log_evidence, by_variance @ tangents[1] + by_std @ tangents[2]
