"""Laws in which a salt changes how strongly proteins bind, and is neither bound nor set free itself.

They come from hydrophobic interaction. Component 0 is the salt, which has no bound state.
"""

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

_SALT_ROLE = "Component 0 is the salt, which has no bound state."


class MobilePhaseModulator(RateLaw):
    """Langmuir's law with rates that depend on the salt c_0 (Melander and others, 1989).

        dq_i/dt = ka_i exp(gamma_i c_0) c_i capacity_i (1 - sum_j q_j / capacity_j) - kd_i c_0^beta_i q_i

    `gamma` (per unit of salt) stands for hydrophobic interaction, and `beta` for ion exchange. Each parameter has one
    value per protein that binds. Below the salt concentration `linear_threshold`, both rates go on as their tangents.
    """

    _: KW_ONLY
    ka: Float[Array, " proteins"] = positive()
    kd: Float[Array, " proteins"] = positive()
    capacity: Float[Array, " proteins"] = positive()
    gamma: Float[Array, " proteins"]
    beta: Float[Array, " proteins"]
    linear_threshold: Float[Array, ""] = fixed()
    nbound: tuple[int, ...] = eqx.field(static=True)
    kinetic: tuple[bool, ...] = eqx.field(static=True)

    def __init__(
        self,
        ka: Values,
        kd: Values,
        capacity: Values,
        gamma: Values,
        beta: Values = 0.0,
        linear_threshold: Values = 0.0,
        nbound: Sequence[int] | None = None,
        kinetic: Flags = True,
    ) -> None:
        self.nbound = nbound_after((0,), _SALT_ROLE, ka, nbound)
        proteins = sum(self.nbound)
        self.ka, self.kd = per_state(ka, proteins, "ka"), per_state(kd, proteins, "kd")
        self.capacity = per_state(capacity, proteins, "capacity", "positive")
        self.gamma = per_state(gamma, proteins, "gamma", "finite")
        self.beta = per_state(beta, proteins, "beta", "finite")
        self.linear_threshold = as_scalar(linear_threshold, "linear_threshold", "zero or positive")
        self.kinetic = as_flags(kinetic, proteins, "kinetic", "protein")

    def residual(self, c: Float[Array, "... components"], q: Float[Array, "... states"]) -> Float[Array, "... states"]:
        c, q = same_points(c, q)
        ka, kd, capacity, gamma, beta = like(q, self.ka, self.kd, self.capacity, self.gamma, self.beta)
        is_linear = (c[..., :1] < self.linear_threshold) & (self.linear_threshold > 0)
        salt = jnp.where(is_linear, self.linear_threshold, c[..., :1])
        below = c[..., :1] - salt
        # Without a threshold, the power is continued as an even function, so that a release stays one.
        power = jnp.where(salt == 0, (beta == 0).astype(float), odd_power(jnp.abs(salt), beta))
        on_release = power * (1 + beta * below / jnp.where(is_linear, salt, 1))
        on_uptake = jnp.exp(gamma * salt) * (1 + gamma * below)
        free = 1 - jnp.sum(q / capacity, axis=-1, keepdims=True)
        return kd * on_release * q - ka * on_uptake * capacity * encounters(of_states(c, self.nbound), free)


class ConstantWaterActivity(RateLaw):
    """Hydrophobic interaction in which a protein takes several ligands and frees water (Jäpel and Buyel, 2022).

        dq_i/dt = ka_i c_i (1 - sum_j q_j / capacity_j)^ligands_i - kd_i q_i water_activity^(ligands_i water(c_0))
        water(c_0) = beta0 exp(beta1 c_0)

    `beta0`, `beta1` (per unit of salt) and `water_activity` are single values, and the others one per protein that
    binds. With a negative `beta1` the salt weakens the binding, much as in ion exchange.
    """

    _: KW_ONLY
    ka: Float[Array, " proteins"] = positive()
    kd: Float[Array, " proteins"] = positive()
    capacity: Float[Array, " proteins"] = positive()
    ligands: Float[Array, " proteins"] = positive()
    beta0: Float[Array, ""] = positive()
    beta1: Float[Array, ""]
    water_activity: Float[Array, ""] = fixed()
    nbound: tuple[int, ...] = eqx.field(static=True)
    kinetic: tuple[bool, ...] = eqx.field(static=True)

    def __init__(
        self,
        ka: Values,
        kd: Values,
        capacity: Values,
        ligands: Values,
        beta0: Values,
        beta1: Values,
        water_activity: Values = 0.1,
        nbound: Sequence[int] | None = None,
        kinetic: Flags = True,
    ) -> None:
        self.nbound = nbound_after((0,), _SALT_ROLE, ka, nbound)
        proteins = sum(self.nbound)
        self.ka, self.kd = per_state(ka, proteins, "ka"), per_state(kd, proteins, "kd")
        self.capacity = per_state(capacity, proteins, "capacity", "positive")
        self.ligands = per_state(ligands, proteins, "ligands")
        self.beta0, self.beta1 = as_scalar(beta0, "beta0", "zero or positive"), as_scalar(beta1, "beta1", "finite")
        self.water_activity = as_scalar(water_activity, "water_activity")
        self.kinetic = as_flags(kinetic, proteins, "kinetic", "protein")

    def residual(self, c: Float[Array, "... components"], q: Float[Array, "... states"]) -> Float[Array, "... states"]:
        c, q = same_points(c, q)
        ka, kd, capacity, ligands = like(q, self.ka, self.kd, self.capacity, self.ligands)
        water = self.beta0 * jnp.exp(self.beta1 * c[..., :1])
        free = 1 - jnp.sum(q / capacity, axis=-1, keepdims=True)
        release = kd * q * jnp.exp(ligands * water * jnp.log(self.water_activity))
        return release - ka * encounters(of_states(c, self.nbound), odd_power(free, ligands))
