"""Loadings as weighted sums of kernel functions: what a plain GP isotherm and its draws share."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

from gprjax.binding.base import AbstractIsotherm, Inputs, Loadings
from gprjax.binding.measurements import Measurements
from gprjax.core.fields import fixed, positive
from gprjax.core.labels import Labels
from gprjax.kernels import Kernel

Tree = TypeVar("Tree")


def states_by_type(kernels: Sequence[PyTree]) -> list[list[int]]:
    """The states in groups whose kernels differ only in their numbers, and so can be stacked for `vmap`."""
    groups = defaultdict(list)
    for state, kernel in enumerate(kernels):
        leaves, structure = jax.tree.flatten(kernel)
        groups[structure, tuple(map(jnp.shape, leaves))].append(state)
    return list(groups.values())


def stacked(trees: Sequence[Tree]) -> Tree:
    """Pytrees of one structure as one, with a leading axis on every leaf."""
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def per_state(function: Callable[..., Tree], kernels: Sequence[PyTree], *arguments: PyTree) -> Tree:
    """`function(kernel, *arguments)` for each state, stacked. States of one kernel type run together under `vmap`.

    A state's kernel may come in a tuple with other things whose structure depends on its type.
    """
    groups = states_by_type(kernels)
    if len(groups) == 1:
        return jax.vmap(function)(stacked(kernels), *arguments)

    def run(states: list[int]) -> Tree:
        own = jax.tree.map(lambda array: array[np.array(states)], arguments)
        return jax.vmap(function)(stacked([kernels[state] for state in states]), *own)

    order = np.argsort(np.concatenate(groups))
    return jax.tree.map(lambda *parts: jnp.concatenate(parts)[order], *map(run, groups))


def kernel_inputs(x: Inputs, data: Measurements, condition_scale: ArrayLike) -> Inputs:
    """`x` with its conditions standardised to `condition_scale` times the concentrations, as kernels are isotropic."""
    c, conditions = data.c, data.conditions
    if not conditions.shape[1]:
        return x
    variance = jnp.var(conditions, axis=0, keepdims=True)
    stretch = condition_scale * jnp.sqrt(jnp.mean(c**2) / jnp.where(variance > 0, variance, 1))
    centred = x[:, c.shape[1] :] - jnp.mean(conditions, axis=0, keepdims=True)
    return jnp.hstack([x[:, : c.shape[1]], centred * stretch])


class Expansion(AbstractIsotherm):
    """`mean(c) - mean(0) + f(c) - f(0)`, where f is a weighted sum of kernel functions."""

    _: KW_ONLY
    kernels: tuple[Kernel, ...]
    mean: AbstractIsotherm | None
    condition_scale: Float[Array, ""] | None = positive()
    nbound: tuple[int, ...] = eqx.field(static=True)
    labels: Labels | None = eqx.field(static=True)

    @property
    def _measured(self) -> Measurements:
        assert self.data is not None
        return self.data

    def _scaled(self, x: Inputs) -> Inputs:
        return kernel_inputs(x, self._measured, 1.0 if self.condition_scale is None else self.condition_scale)

    def _origins(self, x: Inputs) -> Inputs:
        """Each row's zero of concentration: one for all rows unless there are conditions."""
        return x.at[:, : len(self.nbound)].set(0) if self.nconditions else jnp.zeros((1, x.shape[1]), x.dtype)

    def _trend(self, x: Inputs) -> Loadings | float:
        return 0.0 if self.mean is None else self.mean.mean_rows(x) - self.mean.mean_rows(self._origins(x))

    def _expand(self, centres: Inputs, weights: Array, x: Inputs) -> Loadings:
        """f at each row of x. The centres are already as the kernels see them."""
        scaled = self._scaled(x)
        return per_state(lambda kernel, weights: kernel.expand(weights, centres, scaled), self.kernels, weights).T

    def _loading(self, centres: Inputs, weights: Array, offset: Array, x: Inputs) -> Loadings:
        """`offset` is each state's f(0). With conditions, f(0) differs from row to row and is computed here."""
        offset = self._expand(centres, weights, self._origins(x)) if self.nconditions else offset.reshape(1, -1)
        return self._zero_at_origin(x, self._expand(centres, weights, x) - offset + self._trend(x))

    def _zero_at_origin(self, x: Inputs, values: Loadings) -> Loadings:
        """Remove what rounding leaves of f(0) - f(0), and keep the slope."""
        origin = jnp.all(x[:, : len(self.nbound)] == 0, axis=1, keepdims=True)
        return values - jax.lax.stop_gradient(jnp.where(origin, values, 0))


class PlainDraw(Expansion):
    """One posterior draw of a plain GP isotherm."""

    _: KW_ONLY
    data: Measurements = fixed()
    centres: Float[Array, "centres inputs"] = fixed()
    weights: Float[Array, "states centres"]

    @property
    def nconditions(self) -> int:
        return self.data.conditions.shape[-1]

    def mean_rows(self, x: Inputs) -> Loadings:
        return self._loading(self.centres, self.weights, self._expand(self.centres, self.weights, 0 * x[:1]), x)

    def summary(self) -> str:
        return "Posterior draw of a plain GP isotherm."
