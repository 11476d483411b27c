"""Posterior draws as functions: a prior draw from random features, corrected by the data (Wilson et al., 2020).

    draw(x) = posterior mean(x) + prior draw(x) + k(x, centres) @ correction + shifts(x) @ doubts

The correction cancels the prior draw wherever the data pin the function down. The last term is the draw's own error in
the hyperparameters, to first order.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gprjax.core.blocks import block_rows, map_blocks
from gprjax.core.compiled import compiled
from gprjax.core.solved import settle
from gprjax.kernels.features import random_features
from gprjax.regression.outputs import OutputGPs
from gprjax.regression.posterior import AbstractGP


class Paths(eqx.Module):
    """One output's draws, along the first axis."""

    keys: PRNGKeyArray  # features are made anew from these, which takes less memory than keeping them
    weights: Float[Array, "count centres"]
    doubts: Float[Array, "count directions"]


class Draws(eqx.Module):
    """Functions drawn from a posterior. They can be evaluated anywhere, again and again, and differentiated."""

    model: OutputGPs
    paths: tuple[Paths, ...]
    features: int = eqx.field(static=True)
    single: bool = eqx.field(static=True, default=False)

    def __call__(self, X: ArrayLike) -> Float[Array, "..."]:
        Z, scales = self.model.gp_inputs(X), self.model.scales
        columns = [
            _evaluate(gp, paths, Z, log, self.features)
            for gp, paths, log in zip(self.model.gps, self.paths, scales.log_outputs, strict=True)
        ]
        values = jnp.stack(columns, axis=-1) if scales.several else columns[0]
        return values[0] if self.single else values

    def __len__(self) -> int:
        return len(self.paths[0].weights)

    def __getitem__(self, index: int | slice | Array) -> "Draws":
        index = range(len(self))[index] if isinstance(index, int) else index
        single = not isinstance(index, slice) and jnp.ndim(index) == 0
        paths = jax.tree.map(lambda leaf: leaf[index][None] if single else leaf[index], self.paths)
        return Draws(self.model, paths, self.features, single)

    def __hash__(self) -> int:  # as for `Summarised`, so that `jax.jit(draws)` works
        return id(self)


def draw(model: OutputGPs, keys: PRNGKeyArray, count: int, features: int) -> Draws:
    """`count` draws of every output, from one key for each output."""
    model = settle(model)
    paths = tuple(_draw(gp, key, count, features) for gp, key in zip(model.gps, keys, strict=True))
    return Draws(model, paths, features)


def _prior(gp: AbstractGP, key: PRNGKeyArray, Z: Array, features: int) -> Array:
    """The prior draw that belongs to `key`, at each row of Z."""

    def block(rows: Array) -> Array:
        return jnp.sum(random_features(gp.kernel, key, rows, features), axis=1) / features**0.5

    return map_blocks(block, Z, block_rows(features))


@compiled
def _draw(gp: AbstractGP, key: PRNGKeyArray, count: int, features: int) -> Paths:
    feature_key, normal_key = jax.random.split(key)
    keys, centres = jax.random.split(feature_key, count), len(gp.centres)
    directions = 0 if gp.doubt is None else len(gp.doubt.noise)
    normal = jax.random.normal(normal_key, (count, centres + directions))
    priors = lax.map(lambda key: gp.at_centres(lambda X: _prior(gp, key, X, features)), keys)
    return Paths(keys, jax.vmap(gp.correction)(priors, normal[:, :centres]), normal[:, centres:])


@compiled
def _evaluate(gp: AbstractGP, paths: Paths, Z: Array, log: bool, features: int) -> Array:
    scale = jnp.sqrt(gp.widening)
    weights = gp.solution.weights[None] + scale * paths.weights

    def block(rows: Array) -> Array:
        cross = gp.cross(rows)
        return gp.prior_mean(rows)[:, None] + cross @ weights.T + gp.shifts(rows, cross) @ paths.doubts.T

    priors = lax.map(lambda key: _prior(gp, key, Z, features), paths.keys)
    values = gp.blockwise(block, Z).T + scale * priors
    return jnp.exp(values) if log else values
