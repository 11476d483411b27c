"""How fast a binding is: the rates that an isotherm gets in a CADET file, and the key IS_KINETIC.

CADET's manual lets IS_KINETIC hold one flag for each bound state. CADET 5.2.0 reads such a list as the manual says,
but 5.1.1 and 6.0.0a5 invert it for every law except LINEAR. A single flag means the same in all of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike

from gprjax.binding import Binding
from gprjax.binding.converted import states_in_order
from gprjax.binding.measurements import owners
from gprjax.core.checks import checked, one_each
from gprjax.core.errors import InputError
from gprjax.io.cadet.particles import Particles
from gprjax.io.cadet.tree import Group
from gprjax.io.cadet.versions import Version

GP_LAW = "GAUSSIAN_PROCESS_REGRESSION"


def _list_is_clear(law: str, version: Version | None) -> bool:
    """Whether all the programs that can run this law in this layout agree on a list of flags."""
    return law == "LINEAR" or (law == GP_LAW and version == 5)


def read_kinetic(adsorption: Group, law: str, version: Version | None, states: int) -> np.ndarray:
    """Whether each state is kinetic, rather than at rapid equilibrium."""
    if adsorption.numbers("IS_KINETIC").size > 1 and not _list_is_clear(law, version):
        raise adsorption.error(
            "IS_KINETIC",
            f"is a list, which some versions of CADET invert for {law}. Give one value: 1 for kinetic binding, or 0 "
            "for rapid equilibrium.",
        )
    return adsorption.leading("IS_KINETIC", states) != 0


def kinetic_key(kinetic: Sequence[bool], law: str, version: Version | None) -> int | list[int]:
    """The value of IS_KINETIC for one flag per state."""
    flags = [int(flag) for flag in kinetic]
    if len(set(flags)) == 1:
        return flags[0]
    if not _list_is_clear(law, version):
        raise InputError(
            f"Some states are kinetic and some at rapid equilibrium, and versions of CADET read such an IS_KINETIC in "
            f"opposite ways for {law}. Make all the states kinetic, with a high rate for the fast ones."
        )
    return flags


class Rates(NamedTuple):
    """The arguments of a `Binding` beside its isotherm, and where they came from."""

    kkin: np.ndarray  # 1/s, for each component
    kinetic: list[bool]  # for each bound state
    origin: str

    def summary(self) -> str:
        if not any(self.kinetic):
            return "Rates: none, since the binding is at rapid equilibrium."
        text = f"Rates: {', '.join(f'{rate:g}' for rate in self.kkin)} 1/s, {self.origin}"
        fast = self.kinetic.count(False)
        return f"{text}; rapid equilibrium for {fast} of {len(self.kinetic)} states." if fast else f"{text}."


def rates_in_order(binding: Binding, order: tuple[int, ...]) -> Rates:
    """A binding's own rates, once its components are put in `order`. An unknown one has no use for what it gets."""
    kinetic = [binding.kinetic[state] for state in states_in_order(binding.nbound, order)]
    return Rates(np.asarray(binding.kkin)[list(order)], kinetic, "from the model")


def choose_rates(
    nbound: tuple[int, ...],
    particles: Particles | None,
    kkin: ArrayLike | Sequence[float] | None = None,
    kinetic: bool | Sequence[bool] | None = None,
    own: Rates | None = None,
) -> Rates:
    """The rates for an isotherm with `nbound` that takes the place of the binding of `particles`.

    `kkin` and `kinetic` come first, then the model's `own` rates, and then the file's.
    """
    if kkin is not None:
        rates = Rates(_for_each_component(kkin, nbound), [True] * sum(nbound), "as given")
    else:
        rates = own or _rates_in_file(nbound, particles, kinetic)
    if kinetic is not None:
        rates = rates._replace(kinetic=_for_each_state(kinetic, nbound))
    # At rapid equilibrium a rate only weights an equation, and a rate of zero would remove that equation.
    is_fast = np.bincount(owners(nbound), np.logical_not(rates.kinetic), len(nbound)) > 0
    return rates._replace(kkin=np.where(is_fast & (rates.kkin == 0), 1.0, rates.kkin))


def _for_each_component(kkin: ArrayLike | Sequence[float], nbound: tuple[int, ...]) -> np.ndarray:
    """From one rate, one for each component, or one for each component that binds."""
    given, binding = np.asarray(checked(kkin, "kkin", "zero or positive")), np.flatnonzero(nbound)
    if given.size != len(binding):
        return np.asarray(one_each(given, len(nbound), "kkin", "component"))
    rates = np.full(len(nbound), given.max())
    rates[binding] = given.ravel()
    return rates


def _for_each_state(kinetic: ArrayLike | Sequence[bool], nbound: tuple[int, ...]) -> list[bool]:
    return [bool(flag) for flag in one_each(checked(kinetic, "kinetic"), sum(nbound), "kinetic", "bound state")]


def _rates_in_file(
    nbound: tuple[int, ...], particles: Particles | None, kinetic: bool | Sequence[bool] | None
) -> Rates:
    """The file's GPR_KKIN. Another law has no such rate, so it can only pass on that it is at rapid equilibrium."""
    adsorption = Group({}, "") if particles is None else particles.adsorption
    has_rates = "GPR_KKIN" in adsorption
    if kinetic is not None:
        flags = _for_each_state(kinetic, nbound)
    elif particles is None or "IS_KINETIC" not in adsorption or not any(particles.nbound):
        flags = [True] * sum(nbound)
    else:
        old = read_kinetic(adsorption, particles.law, particles.version, sum(particles.nbound))
        is_uniform = old.all() or not old.any()
        flags = _for_each_state(old[0] if is_uniform else particles.carried_over(old, nbound, amounts=False), nbound)
    if any(flags) and not has_rates:
        reason = "There is no file to take rates from" if particles is None else f"{adsorption.file} has no GPR_KKIN"
        raise InputError(
            f"{reason}, so the isotherm needs a rate in 1/s. Give one with --kkin (kkin= in Python). An export can "
            "also choose rapid equilibrium, with --equilibrium."
        )
    rates = checked(adsorption.leading("GPR_KKIN", len(nbound), 1), "GPR_KKIN", "zero or positive")
    return Rates(np.asarray(rates), flags, "from the file")
