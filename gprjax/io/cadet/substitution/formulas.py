"""CADET's formulas as families to be fitted: from a table of free values to a rate law.

The laws' own parameters suit no search, since a change of an exponent moves a rate by decades. So each family is
centred on a `Typical` liquid, and its values are free of units: zero is a fair start, and one is a large change.
The table has a column for each component that binds. Its first three rows are the same in all families, and set the
partition coefficient, the capacity and the rate of release in that typical liquid.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.column import (
    ConstantWaterActivity,
    GeneralisedIonExchange,
    LangmuirBinding,
    MobilePhaseModulator,
    RateLaw,
    StericMassAction,
)

Table = Float[Array, "rows states"]

_USUAL_EXPONENT = 5.0  # a protein's charge, or the ligands that it takes
_WIDE = 3.0  # a large change of log(q / c)


class Typical(NamedTuple):
    """The scales of the states that a formula has to reproduce, and what it keeps of the isotherm's binding."""

    partition: Float[Any, " states"]  # q / c
    loading: Float[Any, " states"]  # the highest
    rate: Float[Any, " states"]  # 1/s; at rapid equilibrium, one that is too high to show
    salt: float  # component 0
    salt_effect: float  # 1 if the salt strengthens the binding, and -1 if it weakens it
    ph: float  # component 1
    ph_spread: float
    nbound: tuple[int, ...]
    kinetic: tuple[bool, ...]


def _common(values: Table, typical: Typical) -> tuple[Array, Array, Array]:
    """The rates of uptake and release on an empty resin in the typical liquid, and the capacity."""
    release = typical.rate * jnp.exp(values[2])
    uptake = release * typical.partition * jnp.exp(_WIDE * values[0])
    # At the start, the resin is at most half full.
    return uptake, release, 2 * values.shape[1] * typical.loading * jnp.exp(values[1])


def _langmuir(values: Table, typical: Typical) -> RateLaw:
    uptake, release, capacity = _common(values, typical)
    return LangmuirBinding(uptake / capacity, release, capacity, typical.nbound, typical.kinetic)


def _modulator(values: Table, typical: Typical) -> RateLaw:
    uptake, release, capacity = _common(values, typical)
    beta, gamma = _WIDE * jax.nn.softplus(_WIDE * values[3]), _WIDE * values[4] / typical.salt
    ka, kd = uptake / capacity * jnp.exp(-gamma * typical.salt), release / typical.salt**beta
    # CADET's power has no value below zero, where its solver may take the salt.
    threshold = 1e-3 * typical.salt
    return MobilePhaseModulator(ka, kd, capacity, gamma, beta, threshold, typical.nbound, typical.kinetic)


def _water_activity(values: Table, typical: Typical) -> RateLaw:
    """log(q / c) holds ligands * depth * exp(beta1 (c_0 - salt)), whose slope and bend are fitted apart.

    It is always kinetic, since CADET 6 cannot start this law at rapid equilibrium.
    """
    uptake, release, capacity = _common(values, typical)
    ligands = _USUAL_EXPONENT * jnp.exp(values[3])
    slope, bend = jnp.exp(values[4].mean()), jnp.exp(values[5].mean())
    depth, beta1 = slope / bend, typical.salt_effect * bend / typical.salt
    beta0 = depth * jnp.exp(-beta1 * typical.salt) / np.log(10)
    kd = release * jnp.exp(ligands * depth)
    return ConstantWaterActivity(uptake, kd, capacity, ligands, beta0, beta1, 0.1, typical.nbound, kinetic=True)


def _exchange(values: Table, typical: Typical) -> dict[str, Any]:
    """The arguments of mass action. Its equilibrium fixes only capacity / (charge + shielding) for each protein."""
    uptake, release, capacity = _common(values, typical)
    charge = _USUAL_EXPONENT * jnp.exp(values[3])
    ions = 2 * jnp.sum(charge * capacity)  # enough that no shielding is negative
    return {
        "ka": uptake,
        "kd": release,
        "charge": charge,
        "shielding": ions / capacity - charge,
        "capacity": ions,
        "reference_c": typical.salt,
        "reference_q": ions,
        "nbound": (1, *typical.nbound[1:]),
        "kinetic": typical.kinetic,
    }


def _mass_action(values: Table, typical: Typical) -> RateLaw:
    return StericMassAction(**_exchange(values, typical))


def _generalised_exchange(values: Table, typical: Typical) -> RateLaw:
    """Mass action at the typical pH, with CADET's polynomials in the pH multiplied out around it."""
    arguments, ph = _exchange(values, typical), typical.ph
    on_salt, linear, quadratic = values[4], values[5] / typical.ph_spread, values[6] / (_WIDE * typical.ph_spread) ** 2
    by_ph = values[7] / typical.ph_spread
    arguments["ka"] *= jnp.exp(quadratic * ph**2 - linear * ph - on_salt)
    arguments["charge"] -= by_ph * ph
    return GeneralisedIonExchange(
        **arguments, charge_linear=by_ph, ka_linear=linear - 2 * quadratic * ph, ka_quadratic=quadratic, ka_salt=on_salt
    )


class Formula(NamedTuple):
    """One family. It takes its first `modifiers` components for a salt and a pH, which must not bind."""

    title: str
    law: Callable[[Table, Typical], RateLaw]
    rows: int
    modifiers: int
    frees_salt: bool = False  # which no isotherm does, so only an outlet can show whether that matters
    always_kinetic: bool = False

    def suits(self, nbound: tuple[int, ...]) -> bool:
        return not any(nbound[: self.modifiers])


FORMULAS = {
    "langmuir": Formula("Langmuir law", _langmuir, 3, 0),
    "constant-water-activity": Formula("law of constant water activity", _water_activity, 6, 1, always_kinetic=True),
    "mobile-phase-modulator": Formula("mobile-phase modulator", _modulator, 5, 1),
    "steric-mass-action": Formula("steric mass action", _mass_action, 4, 1, frees_salt=True),
    "generalised-ion-exchange": Formula("generalised ion exchange", _generalised_exchange, 8, 2, frees_salt=True),
}
