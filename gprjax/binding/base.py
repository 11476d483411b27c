"""What every isotherm offers, and the two wrappers that its methods `at` and `following` return.

An isotherm's conditions, such as salt, must be settled before it can run in a column. `AtLevel` fixes one at a level,
and `Following` takes one from a component that does not bind.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gprjax.binding.arguments import broadcast_rows, last_axis
from gprjax.binding.measurements import Measurements, default_labels
from gprjax.core.blocks import UNBLOCKED_ROWS, over_rows
from gprjax.core.checks import array_module, as_scalar, checked, is_traced
from gprjax.core.compiled import compiled
from gprjax.core.display import Summarised
from gprjax.core.errors import InputError, suggestion
from gprjax.core.fields import fixed
from gprjax.core.labels import Labels, in_order
from gprjax.core.pointwise import PointwiseModel, at_points
from gprjax.core.solved import settle
from gprjax.inference.cholesky import deviation

Inputs = Float[Array, "points inputs"]
Loadings = Float[Array, "points states"]


class AbstractIsotherm(Summarised, PointwiseModel):
    """Equilibrium loadings q*(c). Subclasses define `mean_rows`, and `variance_rows` and `draw` if uncertain.

    An isotherm's inputs are its components' concentrations, followed by its conditions.
    """

    nbound: eqx.AbstractVar[tuple[int, ...]]
    nconditions: eqx.AbstractVar[int]
    labels: eqx.AbstractVar[Labels | None]
    data: eqx.AbstractVar[Measurements | None]

    @abstractmethod
    def mean_rows(self, x: Inputs) -> Loadings:
        """The loading at each row: pure, and unchecked."""

    def variance_rows(self, x: Inputs) -> Loadings:
        return jnp.zeros((len(x), sum(self.nbound)))

    def imbalance_rows(self, x: Inputs, q: Loadings) -> Loadings:
        """The equation that a column solves at rapid equilibrium: zero where q = q*(x). By default, q - q*(x).

        An isotherm that is defined by an equation in c and q overrides this, and a column then finds no root for q*.
        The result must be in the unit of a loading, rise with its own state's q, and be smooth at c = q = 0 and
        slightly below, where a solver goes.
        """
        return q - self.loading(x)

    def draw(self, key: PRNGKeyArray) -> "AbstractIsotherm":
        """One isotherm from the posterior. One without uncertainty returns itself."""
        return self

    @property
    def row_cost(self) -> int:
        """Intermediate values per point of `mean_rows`, which sets the size of a block."""
        return sum(self.nbound)

    @property
    def variance_cost(self) -> int:
        """The same for `variance_rows`."""
        return self.row_cost

    @property
    def names(self) -> Labels:
        """`labels`, or default names if there are none."""
        return self.labels or default_labels(self.nbound, self.nconditions)

    def __call__(
        self, c: ArrayLike, conditions: ArrayLike | None = None, *, single_precision: bool = False
    ) -> Float[Array, "... states"]:
        """Loadings at concentrations c (..., components), and conditions (..., conditions) if it has any.

        `single_precision` is for large batches: `gprjax.single_precision_error` measures what it costs.
        """
        return at_points(_mean, self, [checked_inputs(self, c, conditions)], bool(single_precision))

    def std(self, c: ArrayLike, conditions: ArrayLike | None = None) -> Float[Array, "... states"]:
        """The posterior standard deviation of the loadings, without measurement noise."""
        return at_points(_std, self, [checked_inputs(self, c, conditions)])

    def loading(self, x: Float[Array, "... inputs"]) -> Float[Array, "... states"]:
        """Loadings without checks or `jit`, for use inside compiled code."""
        return over_rows(lambda rows: self.mean_rows(rows), x, self.row_cost, UNBLOCKED_ROWS)

    def draws(self, key: PRNGKeyArray | int, count: int) -> "AbstractIsotherm":
        """`count` draws along a leading axis of every leaf, for `jax.vmap`. The key may be an integer seed."""
        if count < 1:
            raise InputError(f"Ask for at least one draw, not {count}.")
        return _draws(settle(self), jax.random.key(key) if isinstance(key, int | np.integer) else key, int(count))

    def at(self, levels: ArrayLike | Mapping[str, ArrayLike]) -> "AbstractIsotherm":
        """This isotherm with conditions fixed: all of them in order, or some of them by name."""
        if isinstance(levels, Mapping):
            chosen = {self._condition(name): level for name, level in levels.items()}
        else:
            chosen = dict(enumerate(checked(levels, "levels").reshape(-1)))
            if len(chosen) != self.nconditions:
                raise InputError(
                    f"The isotherm has {self.nconditions} conditions, but {len(chosen)} levels were given."
                )
        isotherm = self
        for index in sorted(chosen, reverse=True):
            isotherm = AtLevel(isotherm, chosen[index], index)
        return isotherm

    def following(self, condition: str | int = 0, position: int = 0, scale: ArrayLike = 1.0) -> "Following":
        """This isotherm with a condition turned into a non-binding component, such as the salt of a gradient.

        The new component is inserted at `position`, and the condition is `scale` times its concentration.
        """
        return Following(self, scale, self._condition(condition), position)

    def _condition(self, name: str | int) -> int:
        known = [label.name.casefold() for label in self.names.inputs[len(self.nbound) :]]
        if not known:
            raise InputError("The isotherm has no conditions. Fit it with conditions= first.")
        if isinstance(name, int) and 0 <= name < len(known):
            return name
        if str(name).casefold() not in known:
            raise InputError(f'The isotherm has no condition "{name}". {suggestion(str(name), known)}')
        return known.index(str(name).casefold())


class Wrapper(AbstractIsotherm):
    """An isotherm that evaluates another, with other inputs."""

    isotherm: AbstractIsotherm

    @property
    def row_cost(self) -> int:
        return self.isotherm.row_cost

    @property
    def variance_cost(self) -> int:
        return self.isotherm.variance_cost

    def draw(self, key: PRNGKeyArray) -> AbstractIsotherm:
        return eqx.tree_at(lambda outer: outer.isotherm, self, self.isotherm.draw(key))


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


def checked_inputs(isotherm: AbstractIsotherm, c: Any, conditions: Any = None) -> Float[Array, "... inputs"]:
    """Concentrations and conditions, checked and side by side."""
    components, count = len(isotherm.nbound), isotherm.nconditions
    if (hasattr(c, "columns") or hasattr(conditions, "columns")) and (labels := isotherm.labels):
        conditions = in_order(c if conditions is None and count else conditions, labels.inputs[components:])
        c = in_order(c, labels.inputs[:components])
    c = last_axis(c, components, "c", "component")
    if (conditions is None) != (count == 0):
        names = ", ".join(label.name for label in isotherm.names.inputs[components:])
        raise InputError(
            f"This isotherm also depends on {names}: pass conditions=, or fix them with .at(levels)."
            if names
            else "This isotherm has no conditions: leave that argument out."
        )
    if conditions is None:
        return c
    tables = broadcast_rows(c=c, conditions=last_axis(conditions, count, "conditions", "condition"))
    return array_module(tables).concatenate(tables, axis=-1)


@compiled
def _mean(isotherm: AbstractIsotherm, x: Array, single_precision: bool) -> Array:
    if single_precision:
        isotherm, x = jax.tree.map(lambda leaf: leaf.astype(jnp.float32), (isotherm, x))
    with jax.default_matmul_precision("highest"):
        return isotherm.loading(x).astype(x.dtype)


@compiled
def _std(isotherm: AbstractIsotherm, x: Array) -> Array:
    return deviation(over_rows(lambda rows: isotherm.variance_rows(rows), x, isotherm.variance_cost))


@compiled
def _draws(isotherm: AbstractIsotherm, key: PRNGKeyArray, count: int) -> AbstractIsotherm:
    return jax.vmap(lambda key: isotherm.draw(key))(jax.random.split(key, count))
