"""The concentrations throughout a CADET file: their range, and a change of one component's unit."""

from collections.abc import Iterator, Sequence

import numpy as np

from gprjax.io.cadet.particles import Particles, all_particles
from gprjax.io.cadet.tree import COEFFICIENTS, Group

RESCALED = "GPRJAX_RESCALED"
"""The key in `adsorption` that records each component's factor. CADET ignores it."""


def concentration_range(root: Group, ncomp: int) -> tuple[np.ndarray, np.ndarray]:
    """Each component's lowest and highest concentration in the feeds and in the units at the start."""
    times = root.items.get("solver", {}).get("sections", {}) if isinstance(root.items.get("solver"), dict) else {}
    durations = np.diff(Group(times if isinstance(times, dict) else {}, root.file).numbers("SECTION_TIMES", default=0))
    rows = []
    for unit in root.group("model").groups("unit_").values():
        if unit.integer("NCOMP", ncomp) != ncomp:
            continue
        for section, duration in zip(unit.groups("sec_").values(), durations, strict=False):
            powers = np.linspace(0, duration, 33)[:, None] ** np.arange(4)
            rows.append(powers @ np.stack([_rows(section, key, ncomp)[0] for key in COEFFICIENTS]))
        if "INIT_C" in unit:
            rows.append(_rows(unit, "INIT_C", ncomp))
    values = np.maximum(np.vstack(rows or [np.zeros(ncomp)]), 0)
    return values.min(axis=0), values.max(axis=0)


def rescale_file(root: Group, factors: np.ndarray, replaced: Sequence[Particles]) -> None:
    """Multiply every concentration and loading of each component by its factor.

    Transport is linear in each component, so the simulation is the same in the new units. Anything else that depends
    on concentration is refused, apart from the bindings of `replaced`.
    """
    remedy = "so a component's unit cannot be changed throughout the file. Change the unit by hand, and give --units."
    for group in _walk(root.group("model")):
        for key, value in group.items.items():
            switched_on = not isinstance(value, dict) and np.ravel(value).tolist() not in (["NONE"], [""], [0])
            if switched_on and (
                key.startswith(("REACTION_MODEL", "NREAC", "INIT_STATE")) or key == "SURFACE_DIFFUSION_DEP"
            ):
                raise group.error(key, f"depends on the units of concentration, {remedy}")
    for unit in root.group("model").groups("unit_").values():
        if unit.integer("NCOMP", len(factors)) != len(factors):
            raise unit.error("NCOMP", f"differs from the column's, {remedy}")
    for particles in all_particles(root):
        if particles.binds and particles.name not in [each.name for each in replaced]:
            raise particles.group.error("ADSORPTION_MODEL", f"is another binding, which stays, {remedy}")
        for key in {"INIT_CS", "INIT_Q"} & particles.group.items.keys():
            if particles.nbound.sum():
                _multiply(particles.group, key, np.repeat(factors, particles.nbound))
    for group in _walk(root.group("model")):
        for key in {"INIT_C", "INIT_CP", *COEFFICIENTS} & group.items.keys():
            _multiply(group, key, factors)


def _rows(group: Group, key: str, width: int) -> np.ndarray:
    values = group.numbers(key, default=0)
    if values.size > width and values.size % width == 0:
        return values.reshape(-1, width)
    return (values[:width] if values.size > width else group.numbers(key, width, 0))[None]


def _multiply(group: Group, key: str, factors: np.ndarray) -> None:
    group.items[key] = (_rows(group, key, len(factors)) * factors).ravel().tolist()


def _walk(group: Group) -> Iterator[Group]:
    yield group
    for key, value in group.items.items():
        if isinstance(value, dict):
            yield from _walk(group.group(key))
