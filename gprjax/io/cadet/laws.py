"""A unit's binding in a CADET file: the mechanistic rate laws here, and the GP in `binding`."""

from typing import Any

import numpy as np

from gprjax.binding import AbstractIsotherm, Binding, Langmuir, LinearIsotherm
from gprjax.column import LangmuirBinding, LinearBinding, StericMassAction
from gprjax.core.errors import InputError
from gprjax.io.cadet.gp_binding import MODEL, binding_keys, read_binding
from gprjax.io.cadet.tree import Group, Tree

_LANGMUIR = {"ka": "KA", "kd": "KD", "capacity": "QMAX"}
# Each law's class, the prefix of its keys, and the fields that have a value for each component.
_LAWS: dict[str, tuple[Any, str, dict[str, str]]] = {
    "LINEAR": (LinearBinding, "LIN_", {"ka": "KA", "kd": "KD"}),
    "MULTI_COMPONENT_LANGMUIR": (LangmuirBinding, "MCL_", _LANGMUIR),
    "MULTI_COMPONENT_BILANGMUIR": (LangmuirBinding, "MCBL_", _LANGMUIR),
    "STERIC_MASS_ACTION": (StericMassAction, "SMA_", {"ka": "KA", "kd": "KD", "charge": "NU", "shielding": "SIGMA"}),
}
_EXCHANGE = {"capacity": "SMA_LAMBDA", "reference_c": "SMA_REFC0", "reference_q": "SMA_REFQ"}


def bound_states(particle: Group, scheme: Group, components: int) -> tuple[int, ...]:
    """NBOUND, which the oldest files keep with the discretisation. Without a binding model there are none."""
    if particle.text("ADSORPTION_MODEL", "NONE") == "NONE":
        return (0,) * components
    group = scheme if "NBOUND" in scheme and "NBOUND" not in particle else particle
    counts = group.numbers("NBOUND", components)
    if np.any((counts % 1 != 0) | (counts < 0) | (counts > 16)):
        raise group.error("NBOUND", "must hold whole numbers from 0 to 16.")
    return tuple(map(int, counts))


def _adsorption(particle: Group) -> Group:
    return particle.group("adsorption_000" if "adsorption_000" in particle else "adsorption")


def _places(nbound: tuple[int, ...], first: int) -> list[int]:
    """Where each state's parameters stand in CADET's lists, which run site by site over all the components."""
    return [site * len(nbound) + i for i, count in enumerate(nbound) for site in range(count)][first:]


def read_law(particle: Group, nbound: tuple[int, ...]) -> Any:
    name = particle.text("ADSORPTION_MODEL")
    if name == MODEL:
        return read_binding(particle, len(nbound))
    if name not in _LAWS:
        raise particle.error(
            "ADSORPTION_MODEL",
            f'is "{name}", which is not supported. Use one of {", ".join([MODEL, *_LAWS])}, or put a binding of your '
            "own in its place (binding= in Python, --model in the command).",
        )
    if max(nbound) > 1 and name != "MULTI_COMPONENT_BILANGMUIR":
        raise particle.error("NBOUND", f"must be 0 or 1 for {name}.")
    (law, prefix, keys), group = _LAWS[name], _adsorption(particle)
    salt = int(law is StericMassAction)
    places, size = _places(nbound, salt), len(nbound) * max(nbound)
    values = {field: group.numbers(prefix + key, size)[places] for field, key in keys.items()}
    if salt:
        values |= {field: group.number(key, *[1.0] * ("REF" in key)) for field, key in _EXCHANGE.items()}
        # CADET reads the salt's own charge from here, and takes anything below one for one.
        if group.numbers("SMA_NU")[0] not in (0, 1):
            raise group.error("SMA_NU", "gives the salt a charge other than 1, which is not supported.")
    kinetic = group.numbers("IS_KINETIC", sum(nbound))[salt:] != 0
    try:
        return law(**values, nbound=nbound, kinetic=kinetic)
    except InputError as error:
        raise group.error("", f"is not a valid {name} binding: {error}") from None


def replacement(given: Any, kkin: Any, particle: Group) -> Any:
    """The user's binding. An isotherm takes its rates from `kkin`, or else from the file."""
    if not isinstance(given, AbstractIsotherm):
        return given if kkin is None else Binding(given.isotherm, kkin)
    if kkin is not None:
        return Binding(given, kkin)
    if "adsorption" in particle or "adsorption_000" in particle:
        group = _adsorption(particle)
        flags = group.numbers("IS_KINETIC", default=1) != 0
        if not flags.any():
            return Binding(given, 1.0, kinetic=False)
        if "GPR_KKIN" in group:
            return Binding(given, group.numbers("GPR_KKIN"), kinetic=flags.tolist())
    raise InputError(
        f"{particle.file} has no GPR_KKIN and is not at rapid equilibrium, so the isotherm needs a rate in 1/s. "
        "Give one (kkin= in Python, --kkin in the command)."
    )


def as_law(binding: Any) -> Any:
    """The mechanistic law that equals a `Binding` around a formula, if there is one."""
    isotherm, nbound = getattr(binding, "isotherm", None), binding.nbound
    if type(isotherm) is LinearIsotherm and max(nbound) == 1:
        rates = np.repeat(binding.kkin, nbound)
        return LinearBinding(rates * np.asarray(isotherm.slope), rates, nbound, binding.kinetic)
    if type(isotherm) is Langmuir and not any(binding.kinetic) and len(set(nbound) - {0}) == 1:
        return LangmuirBinding(isotherm.affinity, 1.0, isotherm.capacity, nbound, kinetic=False)
    return binding


def law_keys(binding: Any) -> Tree:
    """ADSORPTION_MODEL, NBOUND and the adsorption group."""
    names = [name for name, (law, _, _) in _LAWS.items() if type(binding) is law]
    if not names:
        if not isinstance(binding, Binding):
            raise InputError(f"CADET has no rate law like {type(binding).__name__}. Use a Binding with an isotherm.")
        return binding_keys(binding)
    nbound, salt = binding.nbound, int(isinstance(binding, StericMassAction))
    name = names[-1] if max(nbound) > 1 else names[0]
    _, prefix, keys = _LAWS[name]
    flags = [int(flag) for flag in binding.kinetic]
    group: Tree = {"IS_KINETIC": flags[-1] if len(set(flags[salt:])) == 1 else flags}
    for field, key in keys.items():
        values = np.full(len(nbound) * max(nbound), float(key == "QMAX"))
        values[_places(nbound, salt)] = getattr(binding, field)
        group[prefix + key] = values
    if salt:
        group |= {key: float(getattr(binding, field)) for field, key in _EXCHANGE.items()}
    return {"ADSORPTION_MODEL": name, "NBOUND": list(nbound), "adsorption": group}
