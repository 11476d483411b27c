"""The concentrations throughout a CADET file: their range, and a change of one component's unit."""

from collections.abc import Iterator, Sequence

import numpy as np

from gprjax.io.cadet.particles import Particles, all_particles
from gprjax.io.cadet.tree import COEFFICIENTS, Group
from gprjax.io.cadet.versions import both_names
from gprjax.io.conversion import feed_samples


def concentration_range(root: Group, components: int) -> np.ndarray:
    """Each component's lowest and highest concentration in the feeds and in the units at the start, as two rows."""
    sections = root.group("solver", optional=True).group("sections", optional=True)
    durations = np.diff(sections.numbers("SECTION_TIMES", default=0))
    rows = []
    for unit in root.group("model").groups("unit_").values():
        if unit.integer("NCOMP", components) != components:
            continue
        if feeds := list(unit.groups("sec_").values()):
            polynomials = np.array([[feed.leading(key, components, 0) for key in COEFFICIENTS] for feed in feeds])
            rows.append(feed_samples(polynomials[np.arange(len(durations)) % len(feeds)], durations))
        if "INIT_C" in unit:
            rows.append(_rows(unit, "INIT_C", components))
    values = np.vstack([np.zeros((0, components)), *rows]).clip(0)
    return np.array([values.min(axis=0), values.max(axis=0)]) if len(values) else np.zeros((2, components))


def rescale_file(root: Group, factors: np.ndarray, replaced: Sequence[Particles]) -> None:
    """Multiply every concentration and loading of each component by its factor.

    Transport is linear in each component, so the simulation is the same in the new units. Anything else that depends
    on concentration is refused, apart from the bindings of `replaced`.
    """
    remedy = "so a component's unit cannot be changed throughout the file. Change the unit by hand, and give --units."
    nonlinear = ("REACTION_MODEL", "NREAC", "INIT_STATE", *(f"{key}_DEP" for key in both_names("SURFACE_DIFFUSION")))
    for group in _walk(root.group("model")):
        for key in group.items:
            if key.startswith(nonlinear) and not key.endswith("_MULTIPLEX") and is_switched_on(group, key):
                raise group.error(key, f"depends on the units of concentration, {remedy}")
    for unit in root.group("model").groups("unit_").values():
        if unit.integer("NCOMP", len(factors)) != len(factors):
            raise unit.error("NCOMP", f"differs from the column's, {remedy}")
    for particles in all_particles(root):
        if particles.binds and particles.name not in [each.name for each in replaced]:
            raise particles.group.error("ADSORPTION_MODEL", f"is another binding, which stays, {remedy}")
        for key in both_names("INIT_CS"):
            if key in particles.group and any(particles.nbound):
                _multiply(particles.group, key, np.repeat(factors, particles.nbound))
    for group in _walk(root.group("model")):
        is_external = group.path.startswith("model/external/")  # its coefficients are of a temperature, say
        for key in {"INIT_C", "INIT_CP", *COEFFICIENTS} & group.items.keys():
            if not is_external:
                _multiply(group, key, factors)


def is_switched_on(group: Group, key: str) -> bool:
    """Whether a key that names or counts a feature holds anything but "NONE" or zero."""
    value = group.items.get(key, 0)
    return not isinstance(value, dict) and not set(np.ravel(value).tolist()) <= {"NONE", "", 0}


def _rows(group: Group, key: str, width: int) -> np.ndarray:
    """A list of `width` values, or one such row for each of a unit's radial zones."""
    values = group.numbers(key)
    return values.reshape(-1, width) if values.size % width == 0 else group.leading(key, width)[None]


def _multiply(group: Group, key: str, factors: np.ndarray) -> None:
    group.items[key] = (_rows(group, key, len(factors)) * factors).ravel().tolist()


def _walk(group: Group) -> Iterator[Group]:
    yield group
    for key, value in group.items.items():
        if isinstance(value, dict):
            yield from _walk(group.group(key))
