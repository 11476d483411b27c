"""Mechanistic rate laws as CADET defines them, to compare a learned binding with.

Each is a `RateLaw`, so its residual is minus dq/dt. A solver may step slightly outside the physical range, to a
negative concentration or past a full resin, and each law is continued there so that it leads back.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from gprjax.binding.rate_law import RateLaw
from gprjax.column.model.feed import Values
from gprjax.core.checks import as_flags, as_scalar, checked, on_device, one_each
from gprjax.core.errors import InputError
from gprjax.core.fields import fixed, positive

Flags = bool | Sequence[bool]

_MOST_SITE_TYPES = 16


def _checked_nbound(ka: Values, nbound: Sequence[int] | None, sites: int) -> tuple[int, ...]:
    """The number of states of each component, where all that bind have the same number, up to `sites`."""
    given = (1,) * checked(ka, "ka").size if nbound is None else tuple(int(count) for count in nbound)
    counts = set(given) - {0}
    if len(counts) != 1 or not 0 < max(counts) <= sites:
        allowed = "0 or 1" if sites == 1 else "0 or the number of site types"
        raise InputError(f"nbound must be {allowed} for each component, and not all zero, but is {given}.")
    return given


def _per_state(value: Values, states: int, name: str, demand: str = "zero or positive") -> Array:
    return on_device(one_each(checked(value, name, demand), states, name, "bound state"))


def _like(q: Array, *parameters: Array) -> list[Array]:
    """Vectors of parameters, with as many axes as `q`."""
    return [jnp.expand_dims(parameter, range(q.ndim - 1)) for parameter in parameters]


def _broadcast(c: Array, q: Array) -> tuple[Array, Array]:
    """Concentrations and loadings at the same points."""
    c, q = jnp.asarray(c), jnp.asarray(q)
    points = jnp.broadcast_shapes(c.shape[:-1], q.shape[:-1])
    return jnp.broadcast_to(c, points + c.shape[-1:]), jnp.broadcast_to(q, points + q.shape[-1:])


def _of_states(c: Array, nbound: tuple[int, ...]) -> Array:
    """The concentration of each state's component."""
    if set(nbound) == {1}:
        return c
    return jnp.stack([c[..., i] for i, count in enumerate(nbound) for _ in range(count)], axis=-1)


class LinearBinding(RateLaw):
    """dq/dt = ka c - kd q, with one `ka` and `kd` (1/s) per bound state."""

    _: KW_ONLY
    ka: Float[Array, " states"] = positive()
    kd: Float[Array, " states"] = positive()
    nbound: tuple[int, ...] = eqx.field(static=True)
    kinetic: tuple[bool, ...] = eqx.field(static=True)

    def __init__(self, ka: Values, kd: Values, nbound: Sequence[int] | None = None, kinetic: Flags = True) -> None:
        self.nbound = _checked_nbound(ka, nbound, sites=1)
        states = sum(self.nbound)
        self.ka, self.kd = _per_state(ka, states, "ka"), _per_state(kd, states, "kd")
        self.kinetic = as_flags(kinetic, states, "kinetic", "bound state")

    def residual(self, c: Float[Array, "... components"], q: Float[Array, "... states"]) -> Float[Array, "... states"]:
        c, q = _broadcast(c, q)
        ka, kd = _like(q, self.ka, self.kd)
        return kd * q - ka * _of_states(c, self.nbound)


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
        self.nbound = _checked_nbound(ka, nbound, sites=_MOST_SITE_TYPES)
        states = sum(self.nbound)
        self.ka, self.kd = _per_state(ka, states, "ka"), _per_state(kd, states, "kd")
        self.capacity = _per_state(capacity, states, "capacity", "positive")
        self.kinetic = as_flags(kinetic, states, "kinetic", "bound state")

    def residual(self, c: Float[Array, "... components"], q: Float[Array, "... states"]) -> Float[Array, "... states"]:
        c, q = _broadcast(c, q)
        ka, kd, capacity = _like(q, self.ka, self.kd, self.capacity)
        # The last two axes are the components that bind, and the types of site.
        taken = (q / capacity).reshape(*q.shape[:-1], -1, max(self.nbound))
        free = jnp.broadcast_to(1 - taken.sum(axis=-2, keepdims=True), taken.shape).reshape(q.shape)
        return kd * q - ka * capacity * _encounters(_of_states(c, self.nbound), free)


class StericMassAction(RateLaw):
    """Ion exchange (Brooks and Cramer, 1992). Component 0 is the salt, and state 0 its loading.

        dq_i/dt = ka_i c_i (free / reference_q)^charge_i - kd_i q_i (c_0 / reference_c)^charge_i
        q_0 = capacity - sum_j charge_j q_j        free = q_0 - sum_j shielding_j q_j

    `ka`, `kd`, `charge`, `shielding` and `kinetic` have one value per protein that binds, and none for the salt.
    `nbound` covers every component.
    """

    _: KW_ONLY
    ka: Float[Array, " proteins"] = positive()
    kd: Float[Array, " proteins"] = positive()
    charge: Float[Array, " proteins"] = positive()
    shielding: Float[Array, " proteins"] = positive()
    capacity: Float[Array, ""] = positive()
    reference_c: Float[Array, ""] = fixed()
    reference_q: Float[Array, ""] = fixed()
    nbound: tuple[int, ...] = eqx.field(static=True)
    kinetic: tuple[bool, ...] = eqx.field(static=True)

    def __init__(
        self,
        ka: Values,
        kd: Values,
        charge: Values,
        shielding: Values,
        capacity: Values,
        reference_c: Values = 1.0,
        reference_q: Values = 1.0,
        nbound: Sequence[int] | None = None,
        kinetic: Flags = True,
    ) -> None:
        self.nbound = (1, *_checked_nbound(ka, None if nbound is None else nbound[1:], sites=1))
        if nbound is not None and nbound[0] != 1:
            raise InputError("Component 0 is the salt, which has one bound state. Start nbound with 1.")
        proteins = sum(self.nbound) - 1
        self.ka, self.kd = _per_state(ka, proteins, "ka"), _per_state(kd, proteins, "kd")
        self.charge = _per_state(charge, proteins, "charge")
        self.shielding = _per_state(shielding, proteins, "shielding")
        self.capacity = as_scalar(capacity, "capacity")
        self.reference_c = as_scalar(reference_c, "reference_c")
        self.reference_q = as_scalar(reference_q, "reference_q")
        self.kinetic = (False, *as_flags(kinetic, proteins, "kinetic", "protein"))

    @property
    def dependent_states(self) -> tuple[int, ...]:
        return (0,)

    def balanced(self, q: Float[Array, "... states"]) -> Float[Array, "... states"]:
        """`q` with the salt loading that leaves the resin neutral."""
        (charge,) = _like(q, self.charge)
        return q.at[..., 0].set(self.capacity - jnp.sum(charge * q[..., 1:], axis=-1))

    def residual(self, c: Float[Array, "... components"], q: Float[Array, "... states"]) -> Float[Array, "... states"]:
        c, q = _broadcast(c, q)
        ka, kd, charge, shielding = _like(q, self.ka, self.kd, self.charge, self.shielding)
        salt, proteins = jnp.split(_of_states(c, self.nbound), [1], axis=-1)
        bound_salt, bound = jnp.split(q, [1], axis=-1)
        free = bound_salt - jnp.sum(shielding * bound, axis=-1, keepdims=True)
        release = kd * bound * jnp.abs(_power(salt / self.reference_c, charge))
        uptake = ka * _encounters(proteins, _power(free / self.reference_q, charge))
        excess_charge = bound_salt - self.capacity + jnp.sum(charge * bound, axis=-1, keepdims=True)
        return jnp.concatenate([excess_charge, release - uptake], axis=-1)


def _encounters(c: Array, free: Array) -> Array:
    """`c * free`, but never positive where both are negative: a solver could settle on that false equilibrium."""
    return jnp.where((c < 0) & (free < 0), -1, 1) * c * free


def _power(base: Array, exponent: Array) -> Array:
    """Continued as an odd function, since a solver may step slightly below zero."""
    return jnp.sign(base) * jnp.exp(exponent * jnp.log(jnp.where(base == 0, 1, jnp.abs(base))))
