"""An isotherm in a process's order of components and its units."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gprjax.binding.base import AbstractIsotherm, Inputs, Loadings, Wrapper
from gprjax.binding.measurements import Measurements, owners
from gprjax.core.checks import array_module, on_device
from gprjax.core.fields import fixed
from gprjax.core.labels import Labels


def states_in_order(nbound: tuple[int, ...], order: tuple[int, ...]) -> np.ndarray:
    """The numbers of a model's states, once its components are put in `order`."""
    return np.concatenate([np.flatnonzero(owners(nbound) == component) for component in order])


class Converted(Wrapper):
    """`isotherm` with its component `order[i]` as component i (-1: one that it does not know), and other units.

    Concentrations here are `c_scale` times the model's, and each component's loadings `q_scale` times.
    """

    order: tuple[int, ...] = eqx.field(static=True)
    labels: Labels | None = eqx.field(static=True)
    c_scale: Float[Array, " components"] = fixed()
    q_scale: Float[Array, " components"] = fixed()

    def __init__(
        self,
        isotherm: AbstractIsotherm,
        c_scale: ArrayLike,
        q_scale: ArrayLike,
        order: tuple[int, ...],
        labels: Labels | None,
    ) -> None:
        if isinstance(isotherm, Converted):  # two conversions are one, so that a plain GP stays recognisable
            inner, known = list(order), np.array(order) >= 0
            c_scale = np.where(known, np.asarray(isotherm.c_scale)[inner], 1) * c_scale
            q_scale = np.where(known, np.asarray(isotherm.q_scale)[inner], 1) * q_scale
            order = tuple(isotherm.order[i] if i >= 0 else -1 for i in order)
            isotherm = isotherm.isotherm
        self.isotherm, self.order, self.labels = isotherm, order, labels
        self.c_scale, self.q_scale = (on_device(np.broadcast_to(each, len(order))) for each in (c_scale, q_scale))

    def times(self, c: ArrayLike, q: ArrayLike) -> "Converted":
        """This isotherm with both scales multiplied further."""
        scales = np.multiply(self.c_scale, c), np.multiply(self.q_scale, q)
        return Converted(self.isotherm, *scales, self.order, self.labels)

    @property
    def nbound(self) -> tuple[int, ...]:
        return tuple(self.isotherm.nbound[i] if i >= 0 else 0 for i in self.order)

    @property
    def nconditions(self) -> int:
        return 0

    @property
    def states(self) -> np.ndarray:
        """The model's state behind each state here."""
        return states_in_order(self.isotherm.nbound, self.order)

    @property
    def gains(self) -> Float[Array, " states"]:
        """`q_scale` by state."""
        return array_module(self.q_scale).asarray(self.q_scale)[..., owners(self.nbound)]

    @property
    def data(self) -> Measurements | None:
        if data := self.isotherm.data:
            xp, order = array_module(self), np.array(self.order)
            c = xp.asarray(data.c)[..., order] * xp.where(order >= 0, xp.asarray(self.c_scale), 0.0)[..., None, :]
            return Measurements(c, xp.asarray(data.q)[..., self.states] * self.gains[..., None, :], c[..., :0])

    def _inner(self, x: Inputs) -> Inputs:
        columns = [self.order.index(i) for i in range(len(self.isotherm.nbound))]
        return jnp.stack([x[:, i] / self.c_scale[i] for i in columns], axis=1)

    def mean_rows(self, x: Inputs) -> Loadings:
        return self.isotherm.mean_rows(self._inner(x))[:, self.states] * self.gains[None, :]

    def variance_rows(self, x: Inputs) -> Loadings:
        return self.isotherm.variance_rows(self._inner(x))[:, self.states] * self.gains[None, :] ** 2

    def imbalance_rows(self, x: Inputs, q: Loadings) -> Loadings:
        gains = self.gains[None]
        inner_q = (q / gains)[:, np.argsort(self.states)]
        return self.isotherm.imbalance_rows(self._inner(x), inner_q)[:, self.states] * gains

    def summary(self) -> str:
        return f"In other units: {self.isotherm.summary()}"
