"""CADET's mechanistic rate laws, to and from gprjax's. The GP binding is in `gp_binding`.

`LAWS` drives reading, writing, and the list of keys that a file may hold. To support a further law, write its
`RateLaw` and add a row there. If it equals one of gprjax's formula isotherms, add a row to `_AS_LAW` too.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from gprjax.binding import AbstractIsotherm, Binding, Langmuir, LinearIsotherm
from gprjax.binding.rate_law import RateLaw
from gprjax.column import LangmuirBinding, LinearBinding, StericMassAction
from gprjax.core.errors import InputError
from gprjax.io.cadet.gp_binding import gp_binding_keys, read_gp_binding
from gprjax.io.cadet.particles import Particles
from gprjax.io.cadet.rates import GP_LAW, kinetic_key, read_kinetic
from gprjax.io.cadet.tree import Tree
from gprjax.io.cadet.versions import Version


class LawKey(NamedTuple):
    """A key of the `adsorption` group.

    In a list, `neutral` fills the places that no bound state uses. For a single value, it is the default, if any.
    """

    name: str
    neutral: float | None = None


class CadetLaw(NamedTuple):
    """How one of CADET's laws maps to a class. The mappings go from the class's fields to CADET's keys."""

    kind: Callable[..., RateLaw]
    per_state: Mapping[str, LawKey]
    single: Mapping[str, LawKey] = {}
    several_sites: bool = False  # whether a component may have more than one bound state
    has_salt: bool = False  # whether component 0 is a salt, for which the class takes no parameters

    @property
    def keys(self) -> list[str]:
        return [key.name for key in (*self.per_state.values(), *self.single.values())]

    def places(self, nbound: tuple[int, ...]) -> list[int]:
        """Where each state's parameters stand in CADET's lists, which run site by site over all the components."""
        places = [site * len(nbound) + component for component, count in enumerate(nbound) for site in range(count)]
        return places[self.has_salt :]


LAWS = {
    "LINEAR": CadetLaw(LinearBinding, {"ka": LawKey("LIN_KA"), "kd": LawKey("LIN_KD")}),
    "MULTI_COMPONENT_LANGMUIR": CadetLaw(
        LangmuirBinding, {"ka": LawKey("MCL_KA"), "kd": LawKey("MCL_KD"), "capacity": LawKey("MCL_QMAX", 1.0)}
    ),
    "MULTI_COMPONENT_BILANGMUIR": CadetLaw(
        LangmuirBinding,
        {"ka": LawKey("MCBL_KA"), "kd": LawKey("MCBL_KD"), "capacity": LawKey("MCBL_QMAX", 1.0)},
        several_sites=True,
    ),
    "STERIC_MASS_ACTION": CadetLaw(
        StericMassAction,
        {"ka": LawKey("SMA_KA"), "kd": LawKey("SMA_KD"), "charge": LawKey("SMA_NU"), "shielding": LawKey("SMA_SIGMA")},
        {
            "capacity": LawKey("SMA_LAMBDA"),
            "reference_c": LawKey("SMA_REFC0", 1.0),
            "reference_q": LawKey("SMA_REFQ", 1.0),
        },
        has_salt=True,
    ),
}


def read_law(particles: Particles) -> RateLaw:
    """The binding of these particles."""
    name, nbound, group = particles.law, particles.nbound, particles.adsorption
    if name == GP_LAW:
        return read_gp_binding(particles)
    if name not in LAWS:
        raise particles.group.error(
            "ADSORPTION_MODEL",
            f'is "{name}", which is not supported. Use one of {", ".join([GP_LAW, *LAWS])}, or put a binding of your '
            "own in its place (binding= in Python, --model in the command).",
        )
    law = LAWS[name]
    if max(nbound) > 1 and not law.several_sites:
        raise particles.group.error("NBOUND", f"must be 0 or 1 for {name}.")
    size, places = len(nbound) * max(nbound), law.places(nbound)
    values: Tree = {field: group.numbers(key.name, size)[places] for field, key in law.per_state.items()}
    for field, (key, default) in law.single.items():
        values[field] = group.number(key) if default is None else group.number(key, default)
    # CADET reads the salt's own charge from the first place, and takes zero for one.
    if law.has_salt and group.numbers(charges := law.per_state["charge"].name)[0] not in (0, 1):
        raise group.error(charges, "gives the salt a charge other than 1, which is not supported.")
    kinetic = read_kinetic(group, name, particles.version, sum(nbound))[law.has_salt :]
    try:
        return law.kind(**values, nbound=nbound, kinetic=kinetic)
    except InputError as error:
        raise group.error("", f"is not a valid {name} binding: {error}") from None


def law_keys(binding: RateLaw, version: Version) -> Tree:
    """ADSORPTION_MODEL, NBOUND and the `adsorption` group."""
    binding = as_cadet_law(binding)
    if isinstance(binding, Binding):
        return gp_binding_keys(binding, version)
    nbound = binding.nbound
    names = [name for name, law in LAWS.items() if type(binding) is law.kind and law.several_sites == (max(nbound) > 1)]
    if not names:
        raise InputError(f"CADET has no rate law like {type(binding).__name__}. Use a Binding with an isotherm.")
    name, law = names[0], LAWS[names[0]]
    group: Tree = {"IS_KINETIC": kinetic_key(binding.kinetic[law.has_salt :], name, version)}
    for field, key in law.per_state.items():
        group[key.name] = np.full(len(nbound) * max(nbound), key.neutral or 0.0)
        group[key.name][law.places(nbound)] = getattr(binding, field)
    group |= {key.name: float(getattr(binding, field)) for field, key in law.single.items()}
    return {"ADSORPTION_MODEL": name, "NBOUND": list(nbound), "adsorption": group}


def _linear_law(binding: Binding) -> RateLaw | None:
    """kkin (slope c - q) is the linear law with ka = kkin slope and kd = kkin."""
    if max(binding.nbound) > 1:
        return None
    assert isinstance(binding.isotherm, LinearIsotherm)
    rates = np.repeat(binding.kkin, binding.nbound)
    return LinearBinding(rates * np.asarray(binding.isotherm.slope), rates, binding.nbound, binding.kinetic)


def _langmuir_law(binding: Binding) -> RateLaw | None:
    """The two share their equilibrium, but not their kinetics."""
    if any(binding.kinetic) or len(set(binding.nbound) - {0}) > 1:
        return None
    isotherm = binding.isotherm
    assert isinstance(isotherm, Langmuir)
    return LangmuirBinding(isotherm.affinity, 1.0, isotherm.capacity, binding.nbound, kinetic=False)


# For each formula isotherm, the function that gives the law equal to a `Binding` around it, where there is one.
_AS_LAW: dict[type[AbstractIsotherm], Callable[[Binding], RateLaw | None]] = {
    LinearIsotherm: _linear_law,
    Langmuir: _langmuir_law,
}


def as_cadet_law(binding: RateLaw) -> RateLaw:
    """The mechanistic law that equals a `Binding` around a formula, or else `binding` itself."""
    if isinstance(binding, Binding) and type(binding.isotherm) in _AS_LAW:
        return _AS_LAW[type(binding.isotherm)](binding) or binding
    return binding
