"""One column, pipe or tank of a CADET file."""

from typing import Any

import numpy as np

from gprjax.binding.rate_law import RateLaw
from gprjax.column import Column, Feed, Tank, Tubing
from gprjax.column.model.units import Unit
from gprjax.core.errors import InputError, suggestion
from gprjax.io.cadet.laws import read_law
from gprjax.io.cadet.particles import Particles, particles_in
from gprjax.io.cadet.tree import Group
from gprjax.io.cadet.versions import Version, own_name

_UNIT_TYPES = (
    "INLET",
    "OUTLET",
    "CSTR",
    "COLUMN_MODEL_1D",
    "GENERAL_RATE_MODEL",
    "LUMPED_RATE_MODEL_WITH_PORES",
    "LUMPED_RATE_MODEL_WITHOUT_PORES",
)

Arguments = dict[str, Any]  # of a unit's constructor


def check_unit_type(group: Group) -> None:
    kind = group.text("UNIT_TYPE").removesuffix("_DG").removesuffix("_FV")
    if kind not in _UNIT_TYPES:
        raise group.error("UNIT_TYPE", f'is "{kind}", which is not supported. {suggestion(kind.upper(), _UNIT_TYPES)}')


class UnitReader:
    """Reads a unit's group, in a file of this `version` whose feed has this many `sections`."""

    def __init__(self, group: Group, version: Version | None, sections: int) -> None:
        self.group, self.sections = group, sections
        self.version: Version = version or 6
        found = particles_in(group, version)
        if len(found) > 1:
            raise group.error("particle_type_001", "is there, but several particle types are not supported.")
        self.is_tank = group.text("UNIT_TYPE") == "CSTR"
        self.is_empty_column = not found and not self.is_tank
        if self.is_empty_column and group.integer("NPARTYPE", 0):
            raise group.error("particle_type_000", "is missing. Add it, or set NPARTYPE to 0.")
        if not found:
            group.skip("particle_type_000")
        self.particles = found[0] if found else Particles(group, Group({}, group.file, group.path), version)
        self.components = self.particles.components
        self.has_film = bool(found) and self.particles.has_film
        self.has_pore_diffusion = bool(found) and self.particles.has_pore_diffusion
        self._check_flags()
        self.binds = self.particles.binds and any(self.particles.nbound)
        if self.particles.binds and not self.binds and "NBOUND" not in self.particles.group and self.is_tank:
            raise group.error("NBOUND", "is missing, so CADET ignores the tank's binding. Add it to the tank's group.")

    def _check_flags(self) -> None:
        """Refuse flags that disagree with the unit's type or with each other: CADET's schemes differ on those."""
        group = self.particles.group
        for key, meant in (("HAS_FILM_DIFFUSION", self.has_film), ("HAS_PORE_DIFFUSION", self.has_pore_diffusion)):
            if bool(group.integer(key, meant)) != meant:
                raise group.error(key, f"contradicts the UNIT_TYPE, {self.group.text('UNIT_TYPE')}. Correct either.")
        if self.has_pore_diffusion and not self.has_film:
            raise group.error("HAS_FILM_DIFFUSION", "is 0, but pore diffusion needs a film. Set it to 1.")
        if group.integer("HAS_SURFACE_DIFFUSION", 0) and not self.has_pore_diffusion:
            raise group.error(
                "HAS_SURFACE_DIFFUSION",
                "is set without HAS_PORE_DIFFUSION, and CADET's schemes read that differently. Set both, with a small "
                "PORE_DIFFUSION if the pores carry nothing.",
            )

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        """The unit of the highest rank is the process's column."""
        is_packed = not self.is_tank and (self.has_film or self.porosity < 1)
        return self.binds, is_packed, not self.is_tank

    @property
    def porosity(self) -> float:
        return self.group.number("COL_POROSITY" if self.has_film or self.is_empty_column else "TOTAL_POROSITY")

    def read(self, feed: Feed, replacement: RateLaw | None = None) -> Unit:
        """The unit, with its own binding or with a `replacement` for it."""
        if replacement is not None:
            self.particles.group.skip("adsorption", "adsorption_000")
            if len(replacement.nbound) != self.components:
                raise self.group.error("NCOMP", f"is {self.components}, but the binding has {len(replacement.nbound)}.")
        binding = read_law(self.particles) if replacement is None and self.binds else replacement
        arguments = self._initial_state(binding)
        if self.is_tank:
            kind, arguments = Tank, arguments | self._tank(binding)
        elif binding is None and not self.has_film and self.porosity == 1:
            kind, arguments = Tubing, arguments | self._pipe(feed)
        else:
            kind, arguments = Column, arguments | self._pipe(feed) | self._packing(binding)
        try:
            return kind(**arguments)
        except InputError as error:
            raise self.group.error("", f"is not a valid unit: {error}") from None

    def _initial_state(self, binding: RateLaw | None) -> Arguments:
        """The initial concentrations and loadings, which are left out if all are zero."""
        state = {"initial_c": self.group.leading("INIT_C", self.components, 0)}
        if self.has_film:
            in_pores = self.particles.group.leading("INIT_CP", self.components, state["initial_c"])
            if not np.array_equal(in_pores, state["initial_c"]):
                state["initial_cp"] = in_pores
        if binding is not None:
            state["initial_q"] = self._initial_loadings(binding)
        return state if any(values.any() for values in state.values()) else {}

    def _initial_loadings(self, binding: RateLaw) -> np.ndarray:
        particles = self.particles
        if not self.binds:
            return np.zeros(sum(binding.nbound))
        given = particles.group.leading(particles.loading_key, sum(particles.nbound), 0)
        is_same_kind = tuple(binding.nbound) == particles.nbound and getattr(binding, "dependent_states", ())
        return given if is_same_kind else particles.carried_over(given, tuple(binding.nbound), amounts=True)

    def _tank(self, binding: RateLaw | None) -> Arguments:
        """INIT_VOLUME and POROSITY are older ways to give the liquid's and the solid's volume."""
        group = self.group
        has_old_volume = "INIT_VOLUME" in group and "INIT_LIQUID_VOLUME" not in group
        liquid = group.number("INIT_VOLUME" if has_old_volume else "INIT_LIQUID_VOLUME")
        if "CONST_SOLID_VOLUME" in group:
            solid = group.number("CONST_SOLID_VOLUME")
        elif 0 < (porosity := group.number("POROSITY", 1.0)) <= 1:
            solid = liquid * (1 - porosity) / porosity
        else:
            raise group.error("POROSITY", "must be above 0 and at most 1.")
        return {"volume": liquid, "solid_volume": solid if solid or binding is not None else None, "binding": binding}

    def _pipe(self, feed: Feed) -> Arguments:
        """What a column shares with an open pipe."""
        group = self.group
        if self.version == 5:
            length = group.number(own_name(group, 5, "BED_LENGTH"))
        else:  # 6.0.0a4 still had the old name, which 6.0.0a5 ignores
            length = group.number("COL_LENGTH" if "COL_LENGTH" in group and "BED_LENGTH" not in group else "BED_LENGTH")
            group.skip("COL_LENGTH")
        # Modes 0 and 2 give all the components one value. Without a mode, CADET tries one for each first.
        size, mode = group.numbers("COL_DISPERSION").size, group.integer("COL_DISPERSION_MULTIPLEX", 1)
        by_component = mode in (1, 3) and size % self.components == 0
        dispersion = _constant(group, "COL_DISPERSION", self.components if by_component else 1)
        return {"length": length, "area": self._area(feed), "dispersion": dispersion}

    def _packing(self, binding: RateLaw | None) -> Arguments:
        group = self.particles.group
        packing: Arguments = {"porosity": self.porosity, "binding": binding}
        if self.has_film:
            packing["particle_radius"] = group.number("PAR_RADIUS")
            packing["particle_porosity"] = group.number("PAR_POROSITY")
            packing["film_diffusion"] = _constant(group, "FILM_DIFFUSION", self.components)
            if np.any(group.numbers("PORE_ACCESSIBILITY", default=1) != 1):
                packing["pore_accessibility"] = _constant(group, "PORE_ACCESSIBILITY", self.components)
        if self.has_pore_diffusion:
            key = own_name(group, self.version, "PORE_DIFFUSION")
            packing["pore_diffusion"] = _constant(group, key, self.components)
            if binding is not None and self.binds:
                packing["surface_diffusion"] = self._surface_diffusion(tuple(binding.nbound))
        return packing

    def _surface_diffusion(self, nbound: tuple[int, ...]) -> np.ndarray | None:
        group, states = self.particles.group, sum(self.particles.nbound)
        key = own_name(group, self.version, "SURFACE_DIFFUSION")
        if not group.numbers(key, default=0).any():
            return None
        if self.version == 6 and not group.integer("HAS_SURFACE_DIFFUSION", 0):
            if self.group.group("discretization", optional=True).text("SPATIAL_METHOD", "FV") == "DG":
                return None
            raise group.error(
                key,
                "is set, but HAS_SURFACE_DIFFUSION is not. CADET's finite volumes then use it, against the manual. "
                "Set the flag to 1, or remove the values.",
            )
        values = np.broadcast_to(_constant(group, key, states), states)
        return self.particles.carried_over(values, nbound, amounts=False).squeeze()

    @property
    def _has_speed_only(self) -> bool:
        """Without an area, CADET takes the interstitial speed from VELOCITY. With one, it takes only its sign."""
        return not self.is_tank and "VELOCITY" in self.group and "CROSS_SECTION_AREA" not in self.group

    def _velocity(self) -> np.ndarray:
        velocity = self.group.numbers("VELOCITY", self.sections, 1.0)
        if np.any(velocity < 0):
            raise self.group.error("VELOCITY", "is negative, but reversed flows are not supported.")
        return velocity

    def feed_at_own_speed(self, feed: Feed) -> Feed:
        """For a unit on its own that has a speed and no area: the feed that gives this speed in one square metre."""
        if not self._has_speed_only:
            return feed
        flow = self._velocity() * self.porosity
        return Feed(feed.durations, feed.concentrations, flow if np.ptp(flow) else flow[0], feed.ramps, feed.start)

    def _area(self, feed: Feed) -> float:
        velocity = self._velocity()
        if not self._has_speed_only:
            return self.group.number("CROSS_SECTION_AREA")
        flow = np.broadcast_to(feed.flow, velocity.shape)
        area = flow.max() / (velocity.max() * self.porosity) if velocity.any() and self.porosity else 1.0
        if not np.allclose(area * velocity * self.porosity, flow, rtol=1e-9, atol=0):
            raise self.group.error("VELOCITY", "is not in proportion to the flow. Give CROSS_SECTION_AREA instead.")
        return float(area)


def _constant(group: Group, key: str, count: int) -> np.ndarray:
    """One value, or `count` of them. A file may repeat them for every section, but they must not change."""
    values = group.numbers(key)
    if not values.size or (values.size > 1 and values.size % count) or np.any(values < 0):
        raise group.error(key, f"must hold 1 or {count} values, none negative, but holds {values.size}.")
    by_section = values.reshape(-1, min(count, values.size))
    if np.ptp(by_section, axis=0).any():
        raise group.error(key, "changes between sections, which is not supported. Give it once.")
    return by_section[0].squeeze()
