"""Posterior draws as functions: a prior draw from random features, corrected by the data (Wilson et al., 2020)."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gprjax.core.blocks import block_rows, map_blocks
from gprjax.core.compiled import compiled
from gprjax.core.solved import settle
from gprjax.kernels.features import random_features
from gprjax.regression.posterior import AbstractGP
from gprjax.regression.regressor import Regressor, scaled_inputs


class _Paths(eqx.Module):
    """One output's draws, along the first axis."""

    keys: PRNGKeyArray  # features are made anew from these, which takes less memory than keeping them
    weights: Float[Array, "count centres"]
    doubts: Float[Array, "count directions"]


class Draws(eqx.Module):
    """Functions drawn from a posterior. They can be evaluated anywhere, again and again, and differentiated."""

    model: Regressor
    paths: tuple[_Paths, ...]
    features: int = eqx.field(static=True)
    single: bool = eqx.field(static=True, default=False)

    def __call__(self, X: ArrayLike) -> Float[Array, "..."]:
        Z, scales = scaled_inputs(self.model, X), self.model.scales
        columns = [
            _evaluate(gp, paths, Z, log, self.features)
            for gp, paths, log in zip(self.model.gps, self.paths, scales.log_outputs, strict=True)
        ]
        values = jnp.stack(columns, axis=-1) if scales.several else columns[0]
        return values[0] if self.single else values

    def __len__(self) -> int:
        return len(self.paths[0].weights)

    def __getitem__(self, index: Any) -> "Draws":
        index = range(len(self))[index] if isinstance(index, int) else index
        single = not isinstance(index, slice) and jnp.ndim(index) == 0
        paths = jax.tree.map(lambda leaf: leaf[index][None] if single else leaf[index], self.paths)
        return Draws(self.model, paths, self.features, single)

    def __hash__(self) -> int:  # as for `Summarised`, so that `jax.jit(draws)` works
        return id(self)


def draw(model: Regressor, keys: PRNGKeyArray, count: int, features: int) -> Draws:
    model = settle(model)
    return Draws(
        model, tuple(_draw(gp, key, count, features) for gp, key in zip(model.gps, keys, strict=True)), features
    )


def _prior(gp: AbstractGP, key: PRNGKeyArray, Z: Array, features: int) -> Array:
    def block(rows: Array) -> Array:
        return jnp.sum(random_features(gp.kernel, key, rows, features), axis=1) / features**0.5

    return map_blocks(block, Z, block_rows(features))


@compiled
def _draw(gp: AbstractGP, key: PRNGKeyArray, count: int, features: int) -> _Paths:
    feature_key, normal_key = jax.random.split(key)
    keys, centres = jax.random.split(feature_key, count), len(gp.centres)
    normal = jax.random.normal(normal_key, (count, centres + (0 if gp.doubt is None else len(gp.doubt.noise))))
    priors = lax.map(lambda key: _prior(gp, key, gp.centres, features), keys)
    return _Paths(keys, jax.vmap(gp.correction)(priors, normal[:, :centres]), normal[:, centres:])


@compiled
def _evaluate(gp: AbstractGP, paths: _Paths, Z: Array, log: bool, features: int) -> Array:
    scale = jnp.sqrt(gp.widening)
    weights = gp.solution.weights + scale * paths.weights

    def block(rows: Array) -> Array:
        cross = gp.cross(rows)
        return gp.prior_mean(rows)[:, None] + cross @ weights.T + gp.shifts(rows, cross) @ paths.doubts.T

    values = gp.blockwise(block, Z, 64).T + scale * lax.map(lambda key: _prior(gp, key, Z, features), paths.keys)
    return jnp.exp(values) if log else values
