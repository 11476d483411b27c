"""What a regression fit minimises: the negative log posterior of a GP's hyperparameters, as a pure function."""

import dataclasses
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from gprjax.inference.cholesky import deviation
from gprjax.inference.descent import Coordinates, Scalar
from gprjax.inference.likelihoods import ConstantNoise, Likelihood
from gprjax.inference.parameters import filled
from gprjax.inference.space import Space
from gprjax.regression.fitting.weak_prior import WeakPrior
from gprjax.regression.posterior import AbstractGP, Doubt

# The least noise variance, as a share of the kernel's mean variance. It is part of the noise that the model reports.
NOISE_FLOOR = 1e-11
SPARSE_NOISE_FLOOR = 1e-8

LogDensity = Callable[[Array], Array]


class Hyperposterior(eqx.Module):
    """A GP whose hyperparameters are one vector in `space`. The options are arrays, so changing one compiles nothing.

    `template` is an unsolved GP with the data. Its leaves at `positions` are cut from the vector. Its `noise_variance`
    is one of them, and holds a variance for each source of the `likelihood`, which turns those into the rows' noise.
    """

    template: AbstractGP
    likelihood: Likelihood
    space: Space
    weak_prior: WeakPrior | None
    free: Bool[np.ndarray, " parameters"]
    given: Float[np.ndarray, " parameters"]  # the values before the fit, which those that are not free keep
    priors: tuple[tuple[Int[np.ndarray, " entries"], LogDensity], ...]  # the user's own, each on some entries
    positions: tuple[int, ...] = eqx.field(static=True)
    shards: int = eqx.field(static=True, default=1)  # the number of devices that hold the rows

    def loss(self, point: Coordinates) -> Scalar:
        """Minus the log evidence and the log prior, in nats. It is NaN where the covariance has no factor."""
        levels = self.space.levels_at(point)
        log_prior = 0.0 if self.weak_prior is None else -self.weak_prior.penalty(levels)
        for entries, log_density in self.priors:
            # The mode is sought over levels, whose density is that of the values times the slope between the two.
            log_prior += jnp.sum(log_density(self._values(point)[entries]))
            log_prior += jnp.sum(jnp.log(self.space.slopes(levels)[entries]))
        return -self.model_at(point).evidence_as_is(self.shards) - log_prior

    def model_at(self, point: Coordinates) -> AbstractGP:
        """The unsolved GP with these hyperparameters."""
        model = self._without_known_noise(point)
        amplitude = jnp.sum(model.mask * model.kernel.diagonal(model.X)) / jnp.sum(model.mask)
        floor = amplitude * (SPARSE_NOISE_FLOOR if model.is_sparse else NOISE_FLOOR)
        if (gradients := getattr(model, "gradients", None)) is not None:
            noise = gradients.noise + NOISE_FLOOR * gradients.prior_variance(model.kernel)
            model = model.altered(gradients=dataclasses.replace(gradients, noise=noise))
        return model.altered(noise_variance=model.noise_variance + jnp.maximum(self.likelihood.known, floor))

    def doubt(self, point: Coordinates, directions: Float[Array, "directions parameters"], widening: Scalar) -> Doubt:
        """The hyperparameters' changes along these directions, whose lengths are one standard deviation."""

        def change(direction: Coordinates) -> AbstractGP:
            return jax.jvp(self._without_known_noise, (point,), (direction,))[1]

        changes = jax.vmap(change)(directions)
        return Doubt(changes.kernel, changes.mean, changes.noise_variance, widening)

    def _values(self, point: Coordinates) -> Coordinates:
        return jnp.where(self.free, self.space.values(self.space.levels_at(point)), self.given)

    def _without_known_noise(self, point: Coordinates) -> AbstractGP:
        model = filled(self.template, self.positions, self._values(point))
        sources = dataclasses.replace(self.likelihood, known=0.0, levels=deviation(model.noise_variance))
        # The predictions depend on the noise, so the targets stand in for them.
        noise = sources.variance(model.y)
        return model.altered(noise_variance=noise[0] if isinstance(sources, ConstantNoise) else noise)
