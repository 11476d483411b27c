"""One unit of a CADET file. Version 6 has a group for the particle; before that, its keys are the unit's own."""

import logging
import re
from typing import Any

import numpy as np

from gprjax.binding.rate_law import as_rate_law
from gprjax.column import Column, Feed, Tank, Tubing
from gprjax.column.model.units import Unit
from gprjax.core.errors import InputError, suggestion
from gprjax.io.cadet.laws import bound_states, read_law, replacement
from gprjax.io.cadet.tree import Group

_log = logging.getLogger("gprjax")

# Whether each type has film and pore diffusion. None leaves it to the particle.
_TYPES = {
    "COLUMN_MODEL_1D": (None, None),
    "GENERAL_RATE_MODEL": (True, True),
    "LUMPED_RATE_MODEL_WITH_PORES": (True, False),
    "LUMPED_RATE_MODEL_WITHOUT_PORES": (False, False),
    "CSTR": (False, False),
}
# Keys that would change the result, the values at which they do not, and what they stand for.
_UNSUPPORTED = (
    (r"NREAC(_\w+)?", [0], "reactions"),
    (r"REACTION_MODEL(_PARTICLES?|_BULK)?", ["NONE", ""], "reactions"),
    (r"NPARTYPE", [0, 1], "several particle types"),
    (r"\w+_DEP", ["NONE", "CONSTANT_ONE", ""], "parameter dependencies"),
    (r"INIT_STATE", [], "starts from a saved state"),
    (r"GEOMETRY|COL_GEOMETRY", ["AXIAL_FLOW_CYLINDER"], "columns other than axial cylinders"),
    (r"FORWARD_FLOW", [1], "reversed flows"),
    (r"PAR_GEOM", ["SPHERE"], "particles other than spheres"),
    (r"PAR_CORERADIUS", [0], "particles with a core"),
    (r"FLOWRATE_FILTER", [0], "filter flows"),
)


def unit_kind(group: Group) -> str:
    """The UNIT_TYPE of a unit that is neither an inlet nor an outlet, if it is supported."""
    kind = group.text("UNIT_TYPE").removesuffix("_DG").removesuffix("_FV")
    if kind not in _TYPES:
        known = suggestion(kind.upper(), ["INLET", "OUTLET", *_TYPES])
        raise group.error("UNIT_TYPE", f'is "{kind}", which is not supported. {known}')
    return kind


class UnitGroup:
    """A unit's group, checked for what is not supported."""

    def __init__(self, group: Group, feed: Feed) -> None:
        self.group, self.components, self.sections = group, feed.components, len(feed.durations)
        self.kind = unit_kind(group)
        if "particle_type_001" in group and "NPARTYPE" not in group:
            raise group.error("particle_type_001", "is there, but several particle types are not supported.")
        self.has_particle = group.integer("NPARTYPE", 1) > 0 or self.kind == "CSTR" or "ADSORPTION_MODEL" in group
        flat = "particle_type_000" not in group or (self.kind == "CSTR" and "ADSORPTION_MODEL" in group)
        self.particle = group if flat else group.group("particle_type_000")
        self.scheme = group.group("discretization") if "discretization" in group else Group({}, group.file, group.path)
        for each in (group, self.particle, self.scheme) if self.has_particle else (group, self.scheme):
            _refuse_unsupported(each)
        self.has_particle &= self.kind != "COLUMN_MODEL_1D" or self.particle is not group
        self.nbound = bound_states(self.particle, self.scheme, self.components) if self.has_particle else ()
        self.binds = sum(self.nbound) > 0

        film, pores = _TYPES[self.kind]
        self.film = self.has_particle and bool(self.particle.integer("HAS_FILM_DIFFUSION") if film is None else film)
        self.pores = self.film and bool(self.particle.integer("HAS_PORE_DIFFUSION", 0) if pores is None else pores)
        if self.kind == "CSTR" and self.particle.integer("HAS_FILM_DIFFUSION", 0):
            raise self.particle.error("HAS_FILM_DIFFUSION", "is not supported in a tank. Set it to 0.")

    @property
    def rank(self) -> tuple[bool, ...]:
        """The unit of the highest rank is the process's column."""
        packed = self.film or self.group.number("TOTAL_POROSITY", 1.0) < 1
        return self.binds, packed, self.kind != "CSTR"

    def _find(self, *keys: str) -> tuple[Group, str] | None:
        """The first of a key's spellings, in the particle or the unit."""
        return next(((each, key) for key in keys for each in (self.particle, self.group) if key in each), None)

    def _each(self, count: int, *keys: str, default: float | None = None) -> np.ndarray:
        """One value, or one for each of `count`. A file may repeat them for every section."""
        group, key = self._find(*keys) or (self.particle, keys[0])
        values = group.numbers(key) if default is None else group.numbers(key, default=default)
        if values.size not in (1, count, self.sections, count * self.sections) or np.any(values < 0):
            raise group.error(key, f"must hold 1 or {count} values, none negative, but holds {values.size}.")
        by_section = values.size != count or (key == "COL_DISPERSION" and group.integer(f"{key}_MULTIPLEX", 0) == 2)
        rows = values.reshape(self.sections if by_section and values.size > 1 else 1, -1)
        if np.ptp(rows, axis=0).any():
            raise group.error(key, "changes between sections, which is not supported. Give it once.")
        return rows[0].squeeze()

    def _initial(self, count: int, *keys: str) -> np.ndarray | None:
        found = self._find(*keys)
        if found is None:
            return None
        if keys != ("INIT_C",) and found[0] is not self.particle:
            _log.warning(
                "%s", self.group.error(found[1], "has no effect there in CADET 6. It belongs to the particle.")
            )
            return None
        values = found[0].numbers(found[1])
        if values.size < count:
            raise found[0].error(found[1], f"holds {values.size} values, where {count} are needed.")
        return values[:count]

    @property
    def porosity(self) -> float:
        if self.film or (not self.has_particle and "COL_POROSITY" in self.group):
            return self.group.number("COL_POROSITY")
        return self.group.number("TOTAL_POROSITY", *(() if self.binds else (1.0,)))

    def _velocity(self) -> np.ndarray:
        velocity = self.group.numbers("VELOCITY", self.sections, 1.0)
        if np.any(velocity < 0):
            raise self.group.error("VELOCITY", "is negative, but reversed flows are not supported.")
        return velocity

    def with_velocity(self, feed: Feed) -> Feed:
        """Without an area, CADET takes the speed from VELOCITY and ignores the flow. One square metre stands in."""
        if self.kind == "CSTR" or "CROSS_SECTION_AREA" in self.group or "VELOCITY" not in self.group:
            return feed
        flow = self._velocity() * self.porosity
        return Feed(feed.durations, feed.concentrations, flow if np.ptp(flow) else flow[0], feed.ramps, feed.start)

    def _area(self, feed: Feed) -> float:
        velocity = self._velocity()
        if "CROSS_SECTION_AREA" in self.group or "VELOCITY" not in self.group:
            return self.group.number("CROSS_SECTION_AREA")
        flow = np.broadcast_to(feed.flow, velocity.shape)
        area = flow.max() / (velocity.max() * self.porosity) if velocity.any() and self.porosity else 1.0
        if not np.allclose(area * velocity * self.porosity, flow, rtol=1e-9, atol=0):
            raise self.group.error("VELOCITY", "is not in proportion to the flow. Give CROSS_SECTION_AREA instead.")
        return float(area)

    def unit(self, feed: Feed, binding: Any = None, kkin: Any = None) -> Unit:
        if binding is not None:
            binding = replacement(binding, kkin, self.particle)
        elif self.binds:
            binding = read_law(self.particle, self.nbound)
        try:
            return self._tank(binding) if self.kind == "CSTR" else self._column(feed, binding)
        except InputError as error:
            if str(error).startswith(self.group.file):
                raise
            raise self.group.error("", f"is not a valid unit: {error}") from None

    def _start(self, binding: Any) -> dict[str, Any]:
        """The initial state, left out where it is empty."""
        c = self._initial(self.components, "INIT_C")
        cp = self._initial(self.components, "INIT_CP") if self.film else None
        q = None
        if binding is not None:
            given = self._initial(sum(self.nbound), "INIT_CS", "INIT_Q") if self.binds else None
            # Ion exchange counts salt among its loadings, which no other law can start from.
            exchanges = self.binds and "STERIC_MASS_ACTION" in self.particle.text("ADSORPTION_MODEL")
            if given is None or not given.any():
                q = np.zeros(sum(binding.nbound))
            elif tuple(binding.nbound) == self.nbound and exchanges == bool(as_rate_law(binding).dependent_states):
                q = given
        if not any(values is not None and values.any() for values in (c, cp, q)):
            return {}
        start = {"initial_c": c, "initial_cp": None if np.array_equal(cp, c) else cp, "initial_q": q}  # pyright: ignore
        return {name: values for name, values in start.items() if values is not None}

    def _tank(self, binding: Any) -> Tank:
        old = "INIT_VOLUME" in self.group and "INIT_LIQUID_VOLUME" not in self.group
        volume = self.group.number("INIT_VOLUME" if old else "INIT_LIQUID_VOLUME")
        solid = self.group.number("CONST_SOLID_VOLUME", 0.0)
        if old and 0 < (porosity := self.group.number("POROSITY", 1.0)) < 1:
            solid = volume * (1 - porosity) / porosity
        solid_volume = solid if solid or binding is not None else None
        return Tank(volume, solid_volume=solid_volume, binding=binding, **self._start(binding))

    def _column(self, feed: Feed, binding: Any) -> Column | Tubing:
        old = "COL_LENGTH" in self.group and "BED_LENGTH" not in self.group
        bed = {
            "length": self.group.number("COL_LENGTH" if old else "BED_LENGTH"),
            "area": self._area(feed),
            "dispersion": self._each(self.components, "COL_DISPERSION"),
            **self._start(binding),
        }
        if not self.film and binding is None and self.porosity == 1:
            return Tubing(**bed)
        if self.film:
            bed["particle_radius"] = self._each(1, "PAR_RADIUS")
            bed["particle_porosity"] = self._each(1, "PAR_POROSITY")
            bed["film_diffusion"] = self._each(self.components, "FILM_DIFFUSION")
            if np.any((access := self._each(self.components, "PORE_ACCESSIBILITY", default=1.0)) != 1):
                bed["pore_accessibility"] = access
        if self.pores:
            bed["pore_diffusion"] = self._each(self.components, "PORE_DIFFUSION", "PAR_DIFFUSION")
        if self.pores and self.binds and self.particle.integer("HAS_SURFACE_DIFFUSION", self.particle is self.group):
            surface = self._each(sum(self.nbound), "SURFACE_DIFFUSION", "PAR_SURFDIFFUSION", default=0.0)
            if surface.any():
                bed["surface_diffusion"] = surface
        return Column(porosity=self.porosity, binding=binding, **bed)


def _refuse_unsupported(group: Group) -> None:
    for key, value in group.items.items():
        for pattern, harmless, what in _UNSUPPORTED:
            if re.fullmatch(pattern, key):
                values = np.ravel(np.array(value, dtype=object))
                if (other := next((each for each in values if each not in harmless), None)) is not None:
                    shown = "set" if not harmless else f"{other}"
                    raise group.error(key, f"is {shown}, but {what} are not supported. Remove that, or use CADET.")
