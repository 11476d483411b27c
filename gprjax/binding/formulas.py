"""Isotherms that are formulas: linear, Langmuir, bi-Langmuir, and any JAX function."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gprjax.binding.base import AbstractIsotherm, Inputs, Loadings
from gprjax.binding.measurements import checked_labels, checked_nbound, owners
from gprjax.binding.soft_limits import soft_floor
from gprjax.core.checks import as_array, checked, on_device
from gprjax.core.errors import InputError
from gprjax.core.fields import positive
from gprjax.core.labels import Labels


class _Formula(AbstractIsotherm):
    """An isotherm without data or uncertainty."""

    nbound: tuple[int, ...] = eqx.field(static=True)
    labels: Labels | None = eqx.field(static=True)

    @property
    def nconditions(self) -> int:
        return 0

    @property
    def data(self) -> None:
        return None

    def _describe(self, nbound: Sequence[int] | None, states: int | None, labels: Labels | None) -> None:
        self.nbound = checked_nbound(nbound, None, states)
        self.labels = labels and checked_labels(labels, self.nbound, self.nconditions)

    def _own(self, x: Inputs) -> Loadings:
        """The concentration of each state's component."""
        return jnp.stack([x[:, component] for component in owners(self.nbound)], axis=1)

    def summary(self) -> str:
        arrays = {name: value for name, value in vars(self).items() if eqx.is_array(value)}
        values = (f"{name}={np.array2string(np.asarray(value), precision=4)}" for name, value in arrays.items())
        return f"{type(self).__name__}({', '.join(values)})".replace("\n", "")


def _constants(leading: tuple[int, ...], **given: ArrayLike) -> list[Array]:
    """Non-negative arrays of one shape, `leading + (states,)`. For a single state the last axis may be left out."""
    arrays = [checked(value, name, "zero or positive") for name, value in given.items()]
    arrays = [array[..., None] if array.shape == leading else array for array in arrays]
    if any(array.shape[:-1] != leading or array.shape != arrays[0].shape or not array.size for array in arrays):
        shapes = " and ".join(f"{name} {array.shape}" for name, array in zip(given, arrays, strict=True))
        raise InputError(f"Got the shapes {shapes}. Give one value per bound state{' and site' * bool(leading)}.")
    return [on_device(array) for array in arrays]


def _vacant(crowding: Array) -> Array:
    """`1 / (1 + crowding)`, continued without a pole to the negative concentrations that solvers step to."""
    return 1 / (1 + soft_floor(crowding, 0.5))


class LinearIsotherm(_Formula):
    """`q_j = slope_j c_i`, with i the component of state j."""

    slope: Float[Array, " states"] = positive()

    def __init__(self, slope: ArrayLike, nbound: Sequence[int] | None = None, labels: Labels | None = None) -> None:
        (self.slope,) = _constants((), slope=slope)
        self._describe(nbound, len(self.slope), labels)

    def mean_rows(self, x: Inputs) -> Loadings:
        return self.slope[None, :] * self._own(x)


class Langmuir(_Formula):
    """`q_j = capacity_j affinity_j c_j / (1 + sum_i affinity_i c_i)`, with one value per bound state.

    Where components have several states, their first states compete for one class of sites, their second for another.
    """

    capacity: Float[Array, " states"] = positive()
    affinity: Float[Array, " states"] = positive()

    def __init__(
        self,
        capacity: ArrayLike,
        affinity: ArrayLike,
        nbound: Sequence[int] | None = None,
        labels: Labels | None = None,
    ) -> None:
        self.capacity, self.affinity = _constants((), capacity=capacity, affinity=affinity)
        self._describe(nbound, len(self.capacity), labels)

    def mean_rows(self, x: Inputs) -> Loadings:
        sites = [site for count in self.nbound for site in range(count)]
        bound = [self.affinity[state] * x[:, component] for state, component in enumerate(owners(self.nbound))]
        vacant = {
            site: _vacant(sum((part for part, other in zip(bound, sites, strict=True) if other == site), jnp.zeros(())))
            for site in sorted(set(sites))
        }
        occupied = jnp.stack([part * vacant[site] for part, site in zip(bound, sites, strict=True)], axis=1)
        return self.capacity[None, :] * occupied


class BiLangmuir(_Formula):
    """The sum of two competitive Langmuir isotherms in one state per component. Both arrays are (2 sites, states)."""

    capacity: Float[Array, "2 states"] = positive()
    affinity: Float[Array, "2 states"] = positive()

    def __init__(
        self,
        capacity: ArrayLike,
        affinity: ArrayLike,
        nbound: Sequence[int] | None = None,
        labels: Labels | None = None,
    ) -> None:
        self.capacity, self.affinity = _constants((2,), capacity=capacity, affinity=affinity)
        self._describe(nbound, self.capacity.shape[1], labels)
        if max(self.nbound) > 1:
            raise InputError(
                "BiLangmuir adds both sites into one state. For a state per site, use Langmuir with nbound."
            )

    def mean_rows(self, x: Inputs) -> Loadings:
        bound = self.affinity[None] * self._own(x)[:, None, :]
        return jnp.sum(self.capacity[None] * bound * _vacant(jnp.sum(bound, axis=2, keepdims=True)), axis=1)


class FunctionIsotherm(_Formula):
    """Any JAX function of one point as an isotherm: `function(c)`, or `function(c, params)` if params are given.

    It maps (components + conditions,) to (states,). `gprjax.parameters` reaches the arrays in `params`, and those of
    a function that is an Equinox module.
    """

    params: Any
    arrays: Any
    skeleton: Any = eqx.field(static=True)
    extra_inputs: int = eqx.field(static=True)

    def __init__(
        self,
        function: Callable[..., Any],
        params: Any = None,
        nbound: Sequence[int] | None = None,
        nconditions: int = 0,
        labels: Labels | None = None,
    ) -> None:
        self.params = jax.tree.map(lambda leaf: as_array(leaf, "params"), params)
        self.arrays, self.skeleton = eqx.partition(function, eqx.is_array)
        self.extra_inputs = nconditions
        self._describe(nbound, None, labels)

    @property
    def nconditions(self) -> int:
        return self.extra_inputs

    def mean_rows(self, x: Inputs) -> Loadings:
        function = eqx.combine(self.arrays, self.skeleton)
        extra = () if self.params is None else (self.params,)
        loadings = jax.vmap(lambda point: jnp.ravel(jnp.asarray(function(point, *extra))))(x)
        if loadings.shape[1] != sum(self.nbound):
            raise InputError(
                f"The function returns {loadings.shape[1]} loadings, but nbound={list(self.nbound)} has "
                f"{sum(self.nbound)} states. Give nbound, with the number of states of each component."
            )
        return loadings

    def summary(self) -> str:
        return f"FunctionIsotherm({getattr(self.skeleton, '__name__', type(self.skeleton).__name__)})"
