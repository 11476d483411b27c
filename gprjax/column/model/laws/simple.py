"""The rate laws without a salt: linear binding, and Langmuir's with one or several types of site."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from gprjax.binding.rate_law import RateLaw
from gprjax.column.model.feed import Values
from gprjax.column.model.laws.terms import (
    Flags,
    encounters,
    like,
    of_states,
    per_state,
    same_points,
    uniform_nbound,
)
from gprjax.core.checks import as_flags
from gprjax.core.fields import positive

_MOST_SITE_TYPES = 16


class LinearBinding(RateLaw):
    """dq/dt = ka c - kd q, with one `ka` and `kd` (1/s) per bound state."""

    _: KW_ONLY
    ka: Float[Array, " states"] = positive()
    kd: Float[Array, " states"] = positive()
    nbound: tuple[int, ...] = eqx.field(static=True)
    kinetic: tuple[bool, ...] = eqx.field(static=True)

    def __init__(self, ka: Values, kd: Values, nbound: Sequence[int] | None = None, kinetic: Flags = True) -> None:
        self.nbound = uniform_nbound(ka, nbound, sites=1)
        states = sum(self.nbound)
        self.ka, self.kd = per_state(ka, states, "ka"), per_state(kd, states, "kd")
        self.kinetic = as_flags(kinetic, states, "kinetic", "bound state")

    def residual(self, c: Float[Array, "... components"], q: Float[Array, "... states"]) -> Float[Array, "... states"]:
        c, q = same_points(c, q)
        ka, kd = like(q, self.ka, self.kd)
        return kd * q - ka * of_states(c, self.nbound)


class LangmuirBinding(RateLaw):
    """dq_i/dt = ka_i c_i capacity_i (1 - sum_j q_j / capacity_j) - kd_i q_i, with one of each per bound state.

    With n states for each component that binds, there are n independent types of site (n = 2 is bi-Langmuir).
    """

    _: KW_ONLY
    ka: Float[Array, " states"] = positive()
    kd: Float[Array, " states"] = positive()
    capacity: Float[Array, " states"] = positive()
    nbound: tuple[int, ...] = eqx.field(static=True)
    kinetic: tuple[bool, ...] = eqx.field(static=True)

    def __init__(
        self, ka: Values, kd: Values, capacity: Values, nbound: Sequence[int] | None = None, kinetic: Flags = True
    ) -> None:
        self.nbound = uniform_nbound(ka, nbound, sites=_MOST_SITE_TYPES)
        states = sum(self.nbound)
        self.ka, self.kd = per_state(ka, states, "ka"), per_state(kd, states, "kd")
        self.capacity = per_state(capacity, states, "capacity", "positive")
        self.kinetic = as_flags(kinetic, states, "kinetic", "bound state")

    def residual(self, c: Float[Array, "... components"], q: Float[Array, "... states"]) -> Float[Array, "... states"]:
        c, q = same_points(c, q)
        ka, kd, capacity = like(q, self.ka, self.kd, self.capacity)
        # The last two axes are the components that bind, and the types of site.
        taken = (q / capacity).reshape(*q.shape[:-1], -1, max(self.nbound))
        free = jnp.broadcast_to(1 - taken.sum(axis=-2, keepdims=True), taken.shape).reshape(q.shape)
        return kd * q - ka * capacity * encounters(of_states(c, self.nbound), free)
