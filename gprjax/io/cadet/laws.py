"""CADET's mechanistic rate laws, to and from gprjax's. The GP binding is in `gp_binding`.

`LAWS` drives reading, writing, and the list of keys that a file may hold. To support a further law, write its
`RateLaw` and add a row there. If it equals one of gprjax's formula isotherms, add a row to `_AS_LAW` too.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from gprjax.binding import AbstractIsotherm, Binding, Langmuir, LinearIsotherm
from gprjax.binding.rate_law import RateLaw
from gprjax.column import (
    ConstantWaterActivity,
    GeneralisedIonExchange,
    LangmuirBinding,
    LinearBinding,
    MobilePhaseModulator,
    StericMassAction,
)
from gprjax.core.errors import InputError
from gprjax.io.cadet.gp_binding import gp_binding_keys, read_gp_binding
from gprjax.io.cadet.particles import Particles
from gprjax.io.cadet.rates import GP_LAW, kinetic_key, read_kinetic
from gprjax.io.cadet.tree import Group, Tree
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
    leading: tuple[int, ...] = ()  # the states of the first components, salt and pH, which take no parameters

    @property
    def keys(self) -> list[str]:
        return [key.name for key in (*self.per_state.values(), *self.single.values())]

    def places(self, nbound: tuple[int, ...]) -> list[int]:
        """Where each state's parameters stand in CADET's lists, which run site by site over all the components."""
        places = [site * len(nbound) + component for component, count in enumerate(nbound) for site in range(count)]
        return places[sum(self.leading) :]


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
        leading=(1,),
    ),
    "GENERALIZED_ION_EXCHANGE": CadetLaw(
        GeneralisedIonExchange,
        {
            "ka": LawKey("GIEX_KA"),
            "kd": LawKey("GIEX_KD"),
            "charge": LawKey("GIEX_NU"),
            "shielding": LawKey("GIEX_SIGMA"),
            "charge_linear": LawKey("GIEX_NU_LIN"),
            "charge_quadratic": LawKey("GIEX_NU_QUAD"),
            "ka_linear": LawKey("GIEX_KA_LIN"),
            "ka_quadratic": LawKey("GIEX_KA_QUAD"),
            "ka_salt": LawKey("GIEX_KA_SALT"),
            "ka_protein": LawKey("GIEX_KA_PROT"),
            "kd_linear": LawKey("GIEX_KD_LIN"),
            "kd_quadratic": LawKey("GIEX_KD_QUAD"),
            "kd_salt": LawKey("GIEX_KD_SALT"),
            "kd_protein": LawKey("GIEX_KD_PROT"),
        },
        {
            "capacity": LawKey("GIEX_LAMBDA"),
            "reference_c": LawKey("GIEX_REFC0", 1.0),
            "reference_q": LawKey("GIEX_REFQ", 1.0),
        },
        leading=(1, 0),
    ),
    "MOBILE_PHASE_MODULATOR": CadetLaw(
        MobilePhaseModulator,
        {
            "ka": LawKey("MPM_KA"),
            "kd": LawKey("MPM_KD"),
            "capacity": LawKey("MPM_QMAX", 1.0),
            "gamma": LawKey("MPM_GAMMA"),
            "beta": LawKey("MPM_BETA"),
        },
        {"linear_threshold": LawKey("MPM_LINEAR_THRESHOLD", 0.0)},
        leading=(0,),
    ),
    "HIC_CONSTANT_WATER_ACTIVITY": CadetLaw(
        ConstantWaterActivity,
        {
            "ka": LawKey("HICCWA_KA"),
            "kd": LawKey("HICCWA_KD"),
            "capacity": LawKey("HICCWA_QMAX", 1.0),
            "ligands": LawKey("HICCWA_NU"),
        },
        {
            "beta0": LawKey("HICCWA_BETA0"),
            "beta1": LawKey("HICCWA_BETA1"),
            "water_activity": LawKey("HICCWA_WATER_ACTIVITY", 0.1),
        },
        leading=(0,),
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
    if law.kind is MobilePhaseModulator:
        nbound = (0, *nbound[1:])  # CADET allows the salt a state, which never changes and acts on nothing
    size, places = len(nbound) * max(nbound), law.places(nbound)
    values: Tree = {field: group.numbers(key.name, size)[places] for field, key in law.per_state.items()}
    for field, (key, default) in law.single.items():
        values[field] = group.number(key) if default is None else group.number(key, default)
    if sum(law.leading):
        _check_salt(group, law)
    kinetic = read_kinetic(group, name, particles.version, sum(nbound))[sum(law.leading) :]
    try:
        return law.kind(**values, nbound=nbound, kinetic=kinetic)
    except InputError as error:
        raise group.error("", f"is not a valid {name} binding: {error}") from None


def _check_salt(group: Group, law: CadetLaw) -> None:
    """CADET reads the salt's own charge from the first place of the charges' lists, and takes zero for one."""
    for field, key in law.per_state.items():
        if field.startswith("charge") and group.numbers(key.name)[0] not in (0, field == "charge"):
            raise group.error(key.name, "gives the salt a charge other than 1, which is not supported.")


def law_keys(binding: RateLaw, version: Version | None) -> Tree:
    """ADSORPTION_MODEL, NBOUND and the `adsorption` group."""
    binding = as_cadet_law(binding)
    if isinstance(binding, Binding):
        return gp_binding_keys(binding, version)
    nbound = binding.nbound
    names = [name for name, law in LAWS.items() if type(binding) is law.kind and law.several_sites == (max(nbound) > 1)]
    if not names:
        raise InputError(f"CADET has no rate law like {type(binding).__name__}. Use a Binding with an isotherm.")
    name, law = names[0], LAWS[names[0]]
    if law.kind is ConstantWaterActivity and version != 5 and not all(binding.kinetic):
        raise InputError(f"CADET 6 cannot start {name} at rapid equilibrium. Make it kinetic with high rates.")
    group: Tree = {"IS_KINETIC": kinetic_key(binding.kinetic[sum(law.leading) :], name, version)}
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
