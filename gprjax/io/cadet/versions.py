"""The two layouts of a CADET file, and how to tell them apart.

CADET 5 keeps a particle's keys and its binding in the unit's own group. CADET 6 moves them to the group
`particle_type_000`, and renames some. Neither program runs the other's columns, and each ignores the other's names
without a word. Inlets, outlets and tanks are laid out alike in both.
"""

from typing import Literal

import numpy as np

from gprjax.core.errors import InputError
from gprjax.io.cadet.tree import Group

Version = Literal[5, 6]

# The keys that were renamed: CADET 6's name, and CADET 5's.
_NAMES_IN_5 = {
    "BED_LENGTH": "COL_LENGTH",
    "PORE_DIFFUSION": "PAR_DIFFUSION",
    "SURFACE_DIFFUSION": "PAR_SURFDIFFUSION",
    "INIT_CS": "INIT_Q",
    "NCELLS": "NPAR",
    "FV_BOUNDARY_ORDER": "PAR_BOUNDARY_ORDER",
}


def checked_version(version: object) -> Version:
    if version not in (5, 6):
        raise InputError(f"version must be 5 (for CADET 5.2) or 6, not {version!r}.")
    return 5 if version == 5 else 6


def name_in(version: Version, key: str) -> str:
    """What `version` calls the key that CADET 6 calls `key`."""
    return _NAMES_IN_5.get(key, key) if version == 5 else key


def both_names(key: str) -> tuple[str, str]:
    return name_in(5, key), key


def own_name(group: Group, version: Version, key: str) -> str:
    """`name_in`, once it is clear that the other version's name holds nothing that CADET would overlook."""
    other_version = 6 if version == 5 else 5
    own, other = name_in(version, key), name_in(other_version, key)
    if other in group:
        overlooked = group.numbers(other)
        if overlooked.any() and not np.array_equal(overlooked, group.numbers(own, default=0)):
            raise group.error(
                other, f"is CADET {other_version}'s name, which CADET {version} ignores. Use {own} alone in this file."
            )
    return own


def file_version(root: Group) -> Version | None:
    """The version whose layout the file has, or None if both read it alike, as they may a file with tanks only."""
    units = list(root.group("model").groups("unit_").values())
    columns = {version: unit for unit in units if (version := _column_version(unit))}
    if len(columns) > 1:
        raise columns[5].error(
            "", f"has CADET 5's layout and {columns[6].path} CADET 6's, so neither runs the file. Use one layout."
        )
    if columns:
        return 5 if 5 in columns else 6
    # CADET-Process, which writes for version 5, gives every unit this key.
    if any("NBOUND" in unit.group("discretization", optional=True) for unit in units):
        return 5
    only_for_6 = (unit.numbers("INIT_CS", default=0).any() and "INIT_Q" not in unit for unit in units)
    return 6 if any(only_for_6) else None


def _column_version(unit: Group) -> Version | None:
    kind = unit.text("UNIT_TYPE", "")
    if "COLUMN_MODEL" in kind:
        return 6
    if "RATE_MODEL" not in kind:
        return None
    is_empty_pipe = "BED_LENGTH" in unit and unit.integer("NPARTYPE", 1) == 0
    return 6 if unit.groups("particle_type_") or is_empty_pipe else 5


def _columns_before_alpha_5(root: Group) -> dict[str, Group]:
    """The axial columns in CADET 6's layout that lack the keys which 6.0.0a5 introduced."""
    return {
        name: unit
        for name, unit in root.group("model").groups("unit_").items()
        if _column_version(unit) == 6
        and "COL_LENGTH" in unit
        and "BED_LENGTH" not in unit
        and not unit.text("UNIT_TYPE").startswith(("RADIAL", "FRUSTUM"))
    }


def upgrade_to_alpha_5(root: Group) -> list[str]:
    """Add the keys that 6.0.0a5 needs to a file for 6.0.0a4. Returns a note on each change."""
    columns = _columns_before_alpha_5(root)
    for unit in columns.values():
        if "CROSS_SECTION_AREA" not in unit:
            raise unit.error("CROSS_SECTION_AREA", "is missing, and CADET 6.0.0a5 no longer reads VELOCITY. Add it.")
        forward = (unit.numbers("VELOCITY", default=1) >= 0).astype(int)
        unit.items["BED_LENGTH"] = unit.number("COL_LENGTH")
        unit.items.setdefault("GEOMETRY", "AXIAL_FLOW_CYLINDER")
        unit.items.setdefault("FORWARD_FLOW", forward.tolist() if forward.size > 1 else int(forward[0]))
    return [f"Added BED_LENGTH, GEOMETRY and FORWARD_FLOW to {name}, for CADET 6.0.0a5." for name in columns]


def which_cadet_runs(root: Group) -> str:
    """A sentence on the programs that run this file, whether its binding is the GP or a formula."""
    version = file_version(root)
    if version == 5:
        return 'CADET 5.2.0 runs this file. That is the one from "pip install cadet-core".'
    if version is None:
        return "CADET 5.2.0 and CADET 6.0.0a5 both run this file."
    if _columns_before_alpha_5(root):
        return "CADET 6.0.0a4 runs this file. For 6.0.0a5, add --upgrade."
    return 'CADET 6.0.0a5 runs this file. That is the one from "pip install cadet-core==6.0.0a5".'
