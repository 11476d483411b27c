"""Taking a binding out of a CADET file and putting another in, with all else that depended on the old one.

The new binding has at most one bound state for each component. If the old one had other states, every list with a value
per state must follow. Sensitivities by the old binding's parameters must go, since CADET stops at an unknown name.
"""

import numpy as np

from gprjax.binding.rate_law import RateLaw
from gprjax.core.checks import on_device
from gprjax.io.cadet.exporting.concentrations import is_switched_on
from gprjax.io.cadet.particles import Particles
from gprjax.io.cadet.tree import Group, Tree
from gprjax.io.cadet.versions import both_names, name_in

# Reactions whose stoichiometry has a row for each bound state. The last is that of a unit without pores.
_SOLID_REACTIONS = ("NREAC_SOLID", "NREAC_CROSS_PHASE", "REACTION_MODEL_PARTICLES", "REACTION_MODEL")
# Keys that share the prefix of surface diffusion without holding a value per state.
_SETTINGS = ("_MULTIPLEX", "_DEP", "_PARTYPE_DEPENDENT")


def replace_binding(root: Group, particles: Particles, keys: Tree, binding: RateLaw) -> list[str]:
    """Give the particles `binding`, which `keys` hold. Returns a note on each other change."""
    written = tuple(keys["NBOUND"])
    has_new_states = particles.nbound != written
    notes = _drop_sensitivities(root, particles, keys) + _carry_loadings(particles, binding, written)
    if has_new_states:
        _refuse_fixed_states(root, particles)
        notes += _carry_surface_diffusion(particles, written)
        scheme = particles.unit.group("discretization", optional=True)
        if "NBOUND" in scheme:
            scheme.items["NBOUND"] = keys["NBOUND"]
        particles.group.items["NBOUND"] = keys["NBOUND"]
    for key in ("adsorption_000", "ADSORPTION_MODEL_MULTIPLEX"):
        particles.group.items.pop(key, None)
    particles.group.items.update(ADSORPTION_MODEL=keys["ADSORPTION_MODEL"], adsorption=keys["adsorption"])
    return notes


def _refuse_fixed_states(root: Group, particles: Particles) -> None:
    for group, key in ((particles.unit, "INIT_STATE"), (root.group("model"), "INIT_STATE_Y")):
        if key in group:
            raise group.error(key, "is laid out for the old bound states. Remove it, and use INIT_C.")
    for key in _SOLID_REACTIONS:
        is_in_liquid = key == "REACTION_MODEL" and (particles.has_film or particles.in_tank)
        if is_switched_on(particles.group, key) and not is_in_liquid:
            raise particles.group.error(
                key, "has reactions for the old bound states. Give the file one state for each component first."
            )


def _carry_loadings(particles: Particles, binding: RateLaw, written: tuple[int, ...]) -> list[str]:
    """Each component starts with its old states' total loading, or with none if it no longer binds.

    On an ion exchanger, the salt starts with the ions that the proteins leave.
    """
    group, notes, nbound = particles.group, [], binding.nbound
    has_new_states = particles.nbound != written or bool(binding.dependent_states)
    needed = both_names("INIT_CS") if particles.version is None else [name_in(particles.version, "INIT_CS")]
    for key in both_names("INIT_CS"):
        if key not in group and not (has_new_states and key in needed):
            continue
        before = group.leading(key, sum(particles.nbound), 0) if any(particles.nbound) else np.zeros(0)
        after = np.zeros(sum(written))
        after[np.repeat(np.array(nbound) > 0, written)] = particles.carried_over(before, nbound, amounts=True)
        if binding.dependent_states:
            liquid = group.leading("INIT_CP", len(nbound), particles.unit.leading("INIT_C", len(nbound), 0))
            after = np.asarray(binding.balanced(on_device(liquid), on_device(after)))
        if has_new_states or not np.array_equal(before, after):
            group.items[key] = after.tolist()
            notes.append(f"{key} is now {group.items[key]}, to suit the new bound states.")
    return notes


def _carry_surface_diffusion(particles: Particles, written: tuple[int, ...]) -> list[str]:
    """The coefficients, and the parameters of their dependence on salt, in every section that has its own."""
    group, states = particles.group, sum(particles.nbound)
    if group.integer("HAS_SURFACE_DIFFUSION", 0):
        group.items.setdefault("SURFACE_DIFFUSION", 0.0)
    keys = [key for key in group.items if key.startswith(both_names("SURFACE_DIFFUSION"))]
    keys = [key for key in keys if not key.endswith(_SETTINGS)]
    for key in keys:
        values = group.numbers(key)
        is_whole = states and values.size and values.size % states == 0
        sections = values.reshape(-1, states) if is_whole else np.resize(values, (1, states))
        carried = [particles.carried_over(section, written, amounts=False) for section in sections]
        group.items[key] = np.concatenate(carried).tolist()
        if not is_whole:
            group.items.pop(f"{key}_MULTIPLEX", None)
    return [f"{key} now has one value per new bound state." for key in keys]


def _drop_sensitivities(root: Group, particles: Particles, keys: Tree) -> list[str]:
    """Remove those by a parameter that goes with the old binding, and number the others anew."""
    sensitivity = root.group("sensitivity", optional=True)
    wanted = list(sensitivity.groups("param_").values())[: sensitivity.integer("NSENS", 0)]
    lost = [_lost_parameters(parameter, particles, keys) for parameter in wanted]
    if not any(lost):
        return []
    for name in sensitivity.groups("param_"):
        del sensitivity.items[name]
    kept = [parameter.items for parameter, names in zip(wanted, lost, strict=True) if not names]
    sensitivity.items.update({f"param_{number:03d}": items for number, items in enumerate(kept)}, NSENS=len(kept))
    names = ", ".join(dict.fromkeys(name for names in lost for name in names))
    return [f"Removed the sensitivities by {names}, which belonged to the old binding; {len(kept)} remain."]


def _lost_parameters(parameter: Group, particles: Particles, keys: Tree) -> list[str]:
    """Of the parameters that one sensitivity combines, those that the new binding does not have."""
    names = [str(name) for name in np.ravel(parameter.items.get("SENS_NAME", []))]
    units, types, states = (
        parameter.numbers(f"SENS_{key}", len(names), -1) for key in ("UNIT", "PARTYPE", "BOUNDPHASE")
    )
    own_unit = int(particles.unit.path.rstrip("/").rpartition("_")[2])
    own_type = 0 if particles.group is particles.unit else int(particles.name.rpartition("_")[2])
    # A law's parameters share a prefix, which also finds one that the file leaves at its default.
    prefixes = tuple(key.partition("_")[0] + "_" for key in particles.adsorption.items)

    def is_lost(name: str, unit: float, kind: float, state: float) -> bool:
        if (
            unit not in (own_unit, -1)
            or kind not in (own_type, -1)
            or (name == "GPR_KKIN" and name in keys["adsorption"])
        ):
            return False
        stays = name in particles.unit or name in particles.group
        return state > 0 or (name.startswith(prefixes) and not stays)

    return [name for name, *place in zip(names, units, types, states, strict=True) if is_lost(name, *place)]
