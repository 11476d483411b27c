"""Isotherms whose condition is fixed at a level, or follows a non-binding component."""

from abc import abstractmethod
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gprjax.binding.base import AbstractIsotherm, Inputs, Loadings, Wrapper
from gprjax.binding.measurements import Measurements
from gprjax.core.checks import array_module, as_scalar, is_traced
from gprjax.core.errors import InputError
from gprjax.core.fields import fixed
from gprjax.core.labels import Labels


class _WithoutCondition(Wrapper):
    """An inner isotherm, one of whose conditions is supplied from elsewhere."""

    condition: int = eqx.field(static=True)

    @abstractmethod
    def _inner(self, x: Inputs) -> Inputs: ...

    @property
    def _column(self) -> int:
        return len(self.isotherm.nbound) + self.condition

    @property
    def nconditions(self) -> int:
        return self.isotherm.nconditions - 1

    def mean_rows(self, x: Inputs) -> Loadings:
        return self.isotherm.mean_rows(self._inner(x))

    def variance_rows(self, x: Inputs) -> Loadings:
        return self.isotherm.variance_rows(self._inner(x))

    def imbalance_rows(self, x: Inputs, q: Loadings) -> Loadings:
        return self.isotherm.imbalance_rows(self._inner(x), q)

    def _levels(self, data: Measurements) -> tuple[Any, Any, Any]:
        """The array module that suits this isotherm's leaves, this condition's column of the data, and the others."""
        xp = array_module(self)
        before, levels, after = xp.split(xp.asarray(data.conditions), [self.condition, self.condition + 1], axis=1)
        return xp, levels, xp.hstack([before, after])

    def _supply(self, x: Inputs, level: Array) -> Inputs:
        column = jnp.broadcast_to(level, (len(x), 1))
        return jnp.concatenate([x[:, : self._column], column, x[:, self._column :]], axis=1)


class AtLevel(_WithoutCondition):
    """The result of `isotherm.at(level)`."""

    level: Float[Array, ""]

    def __init__(self, isotherm: AbstractIsotherm, level: Any, condition: int) -> None:
        self.isotherm, self.level, self.condition = isotherm, as_scalar(level, "level", "finite"), condition

    def _inner(self, x: Inputs) -> Inputs:
        return self._supply(x, self.level)

    @property
    def nbound(self) -> tuple[int, ...]:
        return self.isotherm.nbound

    @property
    def labels(self) -> Labels | None:
        if labels := self.isotherm.labels:
            return Labels(labels.inputs[: self._column] + labels.inputs[self._column + 1 :], labels.outputs)

    @property
    def data(self) -> Measurements | None:
        """Every measured concentration, with the loadings of this level alone."""
        if data := self.isotherm.data:
            xp, levels, rest = self._levels(data)
            here = xp.isclose(levels, xp.asarray(self.level), rtol=1e-9, atol=0)
            return Measurements(data.c, xp.where(here, data.q, np.nan), rest)

    def summary(self) -> str:
        return f"At {self.isotherm.names.inputs[self._column]} = {self.level:g}: {self.isotherm.summary()}"


class Following(_WithoutCondition):
    """The result of `isotherm.following(condition)`."""

    scale: Float[Array, ""] = fixed()
    position: int = eqx.field(static=True, kw_only=True)

    def __init__(self, isotherm: AbstractIsotherm, scale: ArrayLike, condition: int, position: int) -> None:
        if not 0 <= position <= len(isotherm.nbound):
            raise InputError(f"position must be from 0 to {len(isotherm.nbound)}, but is {position}.")
        self.isotherm, self.condition, self.position = isotherm, condition, position
        self.scale = as_scalar(scale, "scale", "positive")

    def _inner(self, x: Inputs) -> Inputs:
        before, carrier, after = jnp.split(x, [self.position, self.position + 1], axis=1)
        return self._supply(jnp.concatenate([before, after], axis=1), self.scale * carrier)

    @property
    def nbound(self) -> tuple[int, ...]:
        return (*self.isotherm.nbound[: self.position], 0, *self.isotherm.nbound[self.position :])

    @property
    def labels(self) -> Labels | None:
        if labels := self.isotherm.labels:
            inputs = list(labels.inputs)
            carrier = inputs.pop(self._column)
            unscaled = not is_traced(self.scale) and np.all(np.asarray(self.scale) == 1)
            inputs.insert(self.position, carrier if unscaled else carrier._replace(unit=""))
            return Labels(tuple(inputs), labels.outputs)

    @property
    def data(self) -> Measurements | None:
        if data := self.isotherm.data:
            xp, levels, rest = self._levels(data)
            before, after = xp.split(xp.asarray(data.c), [self.position], axis=1)
            return Measurements(xp.hstack([before, levels / xp.asarray(self.scale), after]), data.q, rest)

    def summary(self) -> str:
        name = self.isotherm.names.inputs[self._column]
        return f"With {name} following component {self.position}: {self.isotherm.summary()}"
