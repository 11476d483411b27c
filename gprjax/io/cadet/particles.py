"""The particles in a CADET file: where a binding goes, and what around it depends on the binding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gprjax.binding import Binding
from gprjax.core.errors import InputError
from gprjax.io.cadet.gp_binding import read_adsorption, read_binding
from gprjax.io.cadet.tree import Group, Tree
from gprjax.io.files import PathLike


class Particles(NamedTuple):
    """One type of particle in one unit. In version 5 files, `group` is the unit's own."""

    unit: Group
    group: Group

    @property
    def name(self) -> str:
        return self.group.path.removeprefix("model/").rstrip("/")

    @property
    def ncomp(self) -> int:
        return self.unit.integer("NCOMP")

    @property
    def binds(self) -> bool:
        return self.group.text("ADSORPTION_MODEL", "NONE") != "NONE"

    @property
    def nbound(self) -> np.ndarray:
        old = "NBOUND" not in self.group and "NBOUND" in self.unit.items.get("discretization", ())
        counts = (self.unit.group("discretization") if old else self.group).numbers("NBOUND", self.ncomp, 0)
        if np.any((counts < 0) | (counts > 100) | (counts != counts.round())):
            raise self.group.error("NBOUND", "must hold whole numbers from 0 to 100.")
        return counts.astype(int)

    @property
    def adsorption(self) -> Group:
        """The old binding's group, which may be empty."""
        return self.group.group("adsorption") if "adsorption" in self.group else Group({}, self.group.file)

    def solid_fraction(self, basis: str) -> float:
        """The share of solid in a volume of `basis`."""

        def solid(group: Group, key: str) -> float:
            if key not in group:
                raise group.error(key, f"is missing, but a loading per volume of {basis} needs it. Add it to the file.")
            if not 0 <= group.number(key) < 1:
                raise group.error(key, "must be at least 0 and below 1.")
            return 1 - group.number(key)

        if basis == "solid":
            return 1.0
        lumped = self.unit.text("UNIT_TYPE").endswith("WITHOUT_PORES") or not self.group.integer(
            "HAS_FILM_DIFFUSION", 1
        )
        if basis == "bed" and lumped and "TOTAL_POROSITY" in self.unit:
            return solid(self.unit, "TOTAL_POROSITY")
        share = solid(self.group, "PAR_POROSITY")
        if core := self.group.number("PAR_CORERADIUS", 0):
            power = {"SLAB": 1, "CYLINDER": 2}.get(self.group.text("PAR_GEOM", "SPHERE"), 3)
            if not 0 < core < self.group.number("PAR_RADIUS"):
                raise self.group.error("PAR_CORERADIUS", "must lie between 0 and PAR_RADIUS.")
            share *= 1 - (core / self.group.number("PAR_RADIUS")) ** power
        return share * (solid(self.unit, "COL_POROSITY") if basis == "bed" else 1)

    def put(self, keys: Tree, binds: Sequence[int]) -> list[str]:
        """Replace the binding, and bring values per bound state in line with it. Returns a note on each change."""
        old, items, notes = self.nbound, self.group.items, []
        owners = np.repeat(np.arange(len(old)), old)
        reshaped = np.any(old != 1)
        if reshaped and "INIT_STATE" in self.unit:
            raise self.unit.error("INIT_STATE", "is laid out for the old bound states. Remove it, and use INIT_C.")
        key = "INIT_CS" if self.group is not self.unit and "INIT_Q" not in items else "INIT_Q"
        if reshaped or key in items:
            before = self.group.numbers(key, default=0)[: len(owners)]
            # A leftover loading of salt, as steric mass action has, would wash out of the new binding.
            after = np.bincount(owners, np.resize(before, len(owners)), len(old)) * np.asarray(binds, bool)
            if not np.array_equal(before, after):
                items[key] = after.astype(float).tolist()
                notes.append(f"{key} is now {items[key]}, to suit the new bound states.")
        if reshaped and "SURFACE_DIFFUSION" in items:
            values = self.group.numbers("SURFACE_DIFFUSION")
            whole = len(owners) and len(values) and len(values) % len(owners) == 0
            sections = values.reshape(-1, len(owners)) if whole else np.resize(values, (1, max(len(owners), 1)))
            first = np.minimum(np.cumsum(old) - old, sections.shape[1] - 1)
            items["SURFACE_DIFFUSION"] = (sections[:, first] * (old > 0)).ravel().tolist()
            notes.append("SURFACE_DIFFUSION now has one value per component.")
        items.update({name: value for name, value in keys.items() if name != "NBOUND" or reshaped or name not in items})
        return notes


def all_particles(root: Group) -> list[Particles]:
    found = []
    for unit in root.group("model").groups("unit_").values():
        groups = list(unit.groups("particle_type_").values())
        old_layout = not groups and ("ADSORPTION_MODEL" in unit or "RATE_MODEL" in unit.text("UNIT_TYPE", ""))
        found += [Particles(unit, group) for group in ([unit] if old_layout else groups)]
    return found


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
        within = [each for each in found if unit is None or each.unit.path == f"model/unit_{unit:03d}/"]
        within = [each for each in within if len(within) > 1 and each.binds] or within
        if len(within) != 1:
            problem = "several places for a binding" if within else "no such particles"
            raise InputError(f"{root.file} has {problem}. {listing} Choose with --unit and --particle-type.")
        chosen += within
    for particles in chosen:
        if particles.group is particles.unit and particles.unit.integer("NPARTYPE", 1) > 1:
            raise particles.unit.error("NPARTYPE", "is above 1 in CADET 5's layout. Give each type its own group.")
        if not 0 < particles.ncomp <= 100:
            raise particles.unit.error("NCOMP", "must be from 1 to 100.")
    return chosen


def load_binding(path: PathLike, *, unit: int | None = None, particle_type: int | None = None) -> Binding:
    """The GP binding in a CADET file, or in a file that holds a binding's group alone."""
    root = Group.read(path)
    if "model" not in root and ("adsorption" in root or "CP_VALS" in root):
        return read_adsorption(root.group("adsorption") if "adsorption" in root else root)
    (particles,) = choose_particles(root, () if unit is None else [unit], particle_type)
    return read_binding(particles.group, particles.ncomp)


def dialect_notes(root: Group, upgrade: bool) -> list[str]:
    """What keeps CADET 6.0.0a5 from running the file. With `upgrade`, the keys that it lacks are added."""
    if any(particles.group is particles.unit for particles in all_particles(root)):
        return [
            "Warning: the file has CADET 5's layout, and CADET 5 has no GP binding. For CADET 6, rewrite it with "
            "gprjax.cadet.write(path, gprjax.cadet.read(path))."
        ]
    notes = []
    for name, unit in root.group("model").groups("unit_").items():
        if "COL_LENGTH" in unit and "BED_LENGTH" not in unit and not unit.text("UNIT_TYPE").startswith(("RAD", "FRU")):
            if upgrade:
                backward = "VELOCITY" in unit and unit.numbers("VELOCITY")[0] < 0
                new = {"BED_LENGTH": unit.number("COL_LENGTH"), "GEOMETRY": "AXIAL_FLOW_CYLINDER"}
                unit.items.update(new | {"FORWARD_FLOW": int(not backward)} | unit.items)
                notes.append(f"Added BED_LENGTH, GEOMETRY and FORWARD_FLOW to {name}, for CADET 6.0.0a5.")
            else:
                notes.append(f"Warning: {name} is written for CADET 6.0.0a4. To run it in 6.0.0a5, add --upgrade.")
    return notes
