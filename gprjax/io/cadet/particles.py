"""The particles in a CADET file: where a binding sits, and which transport model surrounds it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gprjax.core.errors import InputError
from gprjax.io.cadet.tree import Group
from gprjax.io.cadet.versions import Version, file_version, own_name

MAX_COMPONENTS = 100
MAX_STATES = 100  # of one component

RESCALED = "GPRJAX_RESCALED"
"""The key in `adsorption` that holds the factor by which `export` multiplied each component. CADET ignores it."""


class Particles(NamedTuple):
    """One type of particle in one unit. In a tank and in CADET 5, `group` is the unit's own group.

    `version` is that of the file.
    """

    unit: Group
    group: Group
    version: Version | None

    @property
    def name(self) -> str:
        return self.group.path.removeprefix("model/").rstrip("/")

    @property
    def components(self) -> int:
        count = self.unit.integer("NCOMP")
        if not 0 < count <= MAX_COMPONENTS:
            raise self.unit.error("NCOMP", f"must be from 1 to {MAX_COMPONENTS}.")
        return count

    @property
    def in_tank(self) -> bool:
        return self.unit.text("UNIT_TYPE") == "CSTR"

    @property
    def has_film(self) -> bool:
        """Whether the particles have pores behind a film. If not, the unit knows only its total porosity."""
        kind = self.unit.text("UNIT_TYPE")
        if "COLUMN_MODEL" in kind:
            return bool(self.group.integer("HAS_FILM_DIFFUSION", 1))
        return not self.in_tank and "WITHOUT_PORES" not in kind

    @property
    def has_pore_diffusion(self) -> bool:
        kind = self.unit.text("UNIT_TYPE")
        if "COLUMN_MODEL" in kind:
            return bool(self.group.integer("HAS_PORE_DIFFUSION", 0))
        return "GENERAL_RATE_MODEL" in kind

    @property
    def law(self) -> str:
        """CADET's name of the binding model."""
        return self.group.text("ADSORPTION_MODEL", "NONE")

    @property
    def binds(self) -> bool:
        return self.law != "NONE"

    @property
    def nbound(self) -> tuple[int, ...]:
        """Each component's number of bound states. A column of CADET 5 may keep it with the discretisation."""
        scheme = self.unit.group("discretization", optional=True)
        with_scheme = self.version == 5 and not self.in_tank and "NBOUND" in scheme and "NBOUND" not in self.group
        holder = scheme if with_scheme else self.group
        if "NBOUND" not in holder:
            return (0,) * self.components
        counts = holder.numbers("NBOUND", self.components)
        if np.any((counts % 1 != 0) | (counts < 0) | (counts > MAX_STATES)):
            raise holder.error("NBOUND", f"must hold whole numbers from 0 to {MAX_STATES}.")
        return tuple(map(int, counts))

    @property
    def adsorption(self) -> Group:
        """The binding's group, which is empty if there is none. A tank and CADET 5 may also give it a number."""
        numbered = "adsorption_000" in self.group and self.group is self.unit
        if numbered and "adsorption" in self.group:
            # CADET then chooses by the unit's type and by ADSORPTION_MODEL_MULTIPLEX.
            numbered = self.in_tank or not self.group.integer("ADSORPTION_MODEL_MULTIPLEX", 1)
            numbered &= self.in_tank or self.has_film
        return self.group.group("adsorption_000" if numbered else "adsorption", optional=True)

    @property
    def rescaling(self) -> np.ndarray:
        """The factor by which an earlier export multiplied each component throughout the file."""
        factors = self.adsorption.numbers(RESCALED, self.components, 1)
        if np.any(factors <= 0):
            raise self.adsorption.error(RESCALED, "must hold positive factors. Export the model again.")
        return factors

    @property
    def loading_key(self) -> str:
        """The name under which CADET reads the initial loadings."""
        if self.version is None and "INIT_CS" not in self.group and self.group.numbers("INIT_Q", default=0).any():
            raise self.group.error(
                "INIT_Q",
                "is read by CADET 5 and ignored by CADET 6, and this file could be for either. "
                "Give the same values as INIT_CS too.",
            )
        return own_name(self.group, self.version or 6, "INIT_CS")

    def carried_over(self, values: np.ndarray, nbound: tuple[int, ...], *, amounts: bool) -> np.ndarray:
        """One value for each of these particles' bound states, as one for each state of a binding with `nbound`.

        A component with as many states as before keeps its values. Otherwise `amounts`, such as loadings, are summed
        into its first new state, and each new state takes any other value from its first old one.
        """
        old = np.split(values, np.cumsum(self.nbound)[:-1])
        if amounts and ("STERIC_MASS_ACTION" in self.law or "ION_EXCHANGE" in self.law):
            # This loading is the resin's counter-ions, which would wash out of another binding as a peak of salt.
            old[0] = np.zeros(0)
        new = [np.zeros(count) for count in nbound]
        for before, after in zip(old, new, strict=True):
            if len(before) == len(after):
                after[:] = before
            elif amounts:
                after[:1] = before.sum()
            elif len(before):
                after[:] = before[0]
        return np.concatenate(new)


def particles_in(unit: Group, version: Version | None) -> list[Particles]:
    """The types of particle that CADET finds in a unit."""
    kind = unit.text("UNIT_TYPE", "")
    if kind == "CSTR":
        if unit.groups("particle_type_"):
            raise unit.error("particle_type_000", "is ignored in a tank. Move its keys into the tank's own group.")
        return [Particles(unit, unit, version)] * ("ADSORPTION_MODEL" in unit)
    if version == 5:
        return [Particles(unit, unit, version)] * ("RATE_MODEL" in kind)
    groups = list(unit.groups("particle_type_").values())
    return [Particles(unit, group, version) for group in groups[: unit.integer("NPARTYPE", len(groups))]]


def all_particles(root: Group) -> list[Particles]:
    version, units = file_version(root), root.group("model").groups("unit_").values()
    return [particles for unit in units for particles in particles_in(unit, version)]


def choose_particles(root: Group, units: Sequence[int] = (), particle_type: int | None = None) -> list[Particles]:
    """The particles in `units`. Without a choice, the file's only particles, or the only ones that bind."""
    found = all_particles(root)
    if not found:
        raise InputError(f"{root.file} has no unit with particles, so no binding. Use a file with a packed column.")
    listing = f"It has: {', '.join(particles.name for particles in found)}."
    if particle_type is not None:
        found = [each for each in found if each.name.endswith(f"particle_type_{particle_type:03d}")]
    chosen = []
    for unit in dict.fromkeys(units) or [None]:
        candidates = [each for each in found if unit is None or each.unit.path == f"model/unit_{unit:03d}/"]
        candidates = [each for each in candidates if each.binds] or candidates
        if len(candidates) != 1:
            problem = "several places for a binding" if candidates else "no such particles"
            raise InputError(f"{root.file} has {problem}. {listing} Choose with --unit and --particle-type.")
        chosen += candidates
    for particles in chosen:
        if particles.group is particles.unit and particles.unit.integer("NPARTYPE", 1) > 1:
            raise particles.unit.error("NPARTYPE", "is above 1, but its types share one group. Keep one type.")
    return chosen
