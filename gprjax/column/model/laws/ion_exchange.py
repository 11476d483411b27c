"""Ion exchange, in which a protein takes the place of the salt's ions on the resin, and so sets them free."""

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
    nbound_after,
    odd_power,
    of_states,
    per_state,
    same_points,
)
from gprjax.core.checks import as_flags, as_scalar
from gprjax.core.fields import fixed, positive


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
        self.nbound = self._checked_nbound(ka, nbound)
        proteins = sum(self.nbound) - 1
        self.ka, self.kd = per_state(ka, proteins, "ka"), per_state(kd, proteins, "kd")
        self.charge = per_state(charge, proteins, "charge")
        self.shielding = per_state(shielding, proteins, "shielding")
        self.capacity = as_scalar(capacity, "capacity")
        self.reference_c = as_scalar(reference_c, "reference_c")
        self.reference_q = as_scalar(reference_q, "reference_q")
        self.kinetic = (False, *as_flags(kinetic, proteins, "kinetic", "protein"))

    @staticmethod
    def _checked_nbound(ka: Values, nbound: Sequence[int] | None) -> tuple[int, ...]:
        return nbound_after((1,), "Component 0 is the salt, which has one bound state.", ka, nbound)

    def _coefficients(self, c: Float[Array, "... components"]) -> list[Float[Array, "... proteins"]]:
        """ka, kd and the charge in this liquid."""
        return like(c, self.ka, self.kd, self.charge)

    @property
    def dependent_states(self) -> tuple[int, ...]:
        return (0,)

    def balanced(self, c: Float[Array, "... components"], q: Float[Array, "... states"]) -> Float[Array, "... states"]:
        """`q` with the salt loading that leaves the resin neutral."""
        _, _, charge = self._coefficients(c)
        return q.at[..., 0].set(self.capacity - jnp.sum(charge * q[..., 1:], axis=-1))

    def residual(self, c: Float[Array, "... components"], q: Float[Array, "... states"]) -> Float[Array, "... states"]:
        c, q = same_points(c, q)
        by_state = *self._coefficients(c), *like(q, self.shielding), of_states(c, self.nbound), q
        # With the states first, the powers vectorise along the points.
        ka, kd, charge, shielding, c, q = (jnp.moveaxis(each, -1, 0) for each in by_state)
        (salt, proteins), (bound_salt, bound) = jnp.split(c, [1]), jnp.split(q, [1])
        free = bound_salt - jnp.sum(shielding * bound, axis=0, keepdims=True)
        release = kd * bound * jnp.abs(odd_power(salt / self.reference_c, charge))
        uptake = ka * encounters(proteins, odd_power(free / self.reference_q, charge))
        excess_charge = bound_salt - self.capacity + jnp.sum(charge * bound, axis=0, keepdims=True)
        return jnp.moveaxis(jnp.concatenate([excess_charge, release - uptake]), 0, -1)


class GeneralisedIonExchange(StericMassAction):
    """Steric mass action whose coefficients depend on the liquid (Mollerup, 2008; Huuk and others, 2017).

    Component 0 is the salt. Component 1 is a modifier m that does not bind, usually the pH. For each protein c_i,

        charge(m) = charge + charge_linear m + charge_quadratic m^2
        ka(c) = ka exp(ka_linear m + ka_quadratic m^2 + ka_salt c_0 / reference_c + ka_protein c_i)

    and kd(c) likewise. Each of these coefficients has one value per protein that binds, of either sign.
    """

    _: KW_ONLY
    # The charge at m = 0, which lies far outside a range of pH, so it may be negative.
    charge: Float[Array, " proteins"]  # pyright: ignore[reportGeneralTypeIssues]
    charge_linear: Float[Array, " proteins"]
    charge_quadratic: Float[Array, " proteins"]
    ka_linear: Float[Array, " proteins"]
    ka_quadratic: Float[Array, " proteins"]
    ka_salt: Float[Array, " proteins"]
    ka_protein: Float[Array, " proteins"]
    kd_linear: Float[Array, " proteins"]
    kd_quadratic: Float[Array, " proteins"]
    kd_salt: Float[Array, " proteins"]
    kd_protein: Float[Array, " proteins"]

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
        *,
        charge_linear: Values = 0.0,
        charge_quadratic: Values = 0.0,
        ka_linear: Values = 0.0,
        ka_quadratic: Values = 0.0,
        ka_salt: Values = 0.0,
        ka_protein: Values = 0.0,
        kd_linear: Values = 0.0,
        kd_quadratic: Values = 0.0,
        kd_salt: Values = 0.0,
        kd_protein: Values = 0.0,
    ) -> None:
        super().__init__(ka, kd, 1.0, shielding, capacity, reference_c, reference_q, nbound, kinetic)

        def signed(value: Values, name: str) -> Array:
            return per_state(value, sum(self.nbound) - 1, name, "finite")

        self.charge = signed(charge, "charge")
        self.charge_linear = signed(charge_linear, "charge_linear")
        self.charge_quadratic = signed(charge_quadratic, "charge_quadratic")
        self.ka_linear = signed(ka_linear, "ka_linear")
        self.ka_quadratic = signed(ka_quadratic, "ka_quadratic")
        self.ka_salt = signed(ka_salt, "ka_salt")
        self.ka_protein = signed(ka_protein, "ka_protein")
        self.kd_linear = signed(kd_linear, "kd_linear")
        self.kd_quadratic = signed(kd_quadratic, "kd_quadratic")
        self.kd_salt = signed(kd_salt, "kd_salt")
        self.kd_protein = signed(kd_protein, "kd_protein")

    @staticmethod
    def _checked_nbound(ka: Values, nbound: Sequence[int] | None) -> tuple[int, ...]:
        roles = "Component 0 is the salt, which has one bound state, and component 1 is the pH, which has none."
        return nbound_after((1, 0), roles, ka, nbound)

    def _coefficients(self, c: Float[Array, "... components"]) -> list[Float[Array, "... proteins"]]:
        salt, modifier, proteins = c[..., :1] / self.reference_c, c[..., 1:2], of_states(c, self.nbound)[..., 1:]

        def by_modifier(linear: Array, quadratic: Array) -> Array:
            linear, quadratic = like(c, linear, quadratic)
            return (linear + quadratic * modifier) * modifier

        def by_activity(on_salt: Array, on_protein: Array) -> Array:
            on_salt, on_protein = like(c, on_salt, on_protein)
            return on_salt * salt + on_protein * proteins

        ka, kd, charge = super()._coefficients(c)
        on_ka = by_modifier(self.ka_linear, self.ka_quadratic) + by_activity(self.ka_salt, self.ka_protein)
        on_kd = by_modifier(self.kd_linear, self.kd_quadratic) + by_activity(self.kd_salt, self.kd_protein)
        on_charge = by_modifier(self.charge_linear, self.charge_quadratic)
        return [ka * jnp.exp(on_ka), kd * jnp.exp(on_kd), charge + on_charge]
