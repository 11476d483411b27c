"""The rule for every key of a CADET file: it is read, it is known to have no effect, or it stops the run.

CADET ignores a key that it does not know, so a misspelt or misplaced one changes a simulation without a word. A key
that gprjax does not know may be such a mistake, or a feature that would change the outlet. Either way it is refused.

The readers mark what they read in `Group.used`. The two tables here cover the rest. They follow CADET's manual, and
the behaviour of 5.2.0 and 6.0.0a5 where that differs from it.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from gprjax.io.cadet.gp_binding import ABSENT_TERMS, NO_ERROR_BARS, NOISE
from gprjax.io.cadet.laws import LAWS
from gprjax.io.cadet.particles import RESCALED
from gprjax.io.cadet.tree import Group


class KeyRule(NamedTuple):
    """Some keys or groups, and the places where they may stand. Both are patterns.

    A place is the name of the enclosing group without its number, or "input" for the top level.
    """

    places: str
    keys: str
    harmless: tuple[object, ...] | None = None  # the values at which they have no effect; None for any
    feature: str = ""  # what other values stand for

    def covers(self, group: Group, key: str) -> bool:
        return bool(re.fullmatch(self.keys, key)) and any(re.fullmatch(self.places, each) for each in _places(group))

    def offence(self, value: object) -> object | None:
        """The first of the key's values that is not harmless."""
        if self.harmless is None:
            return None
        return next((each for each in np.ravel(np.array(value, dtype=object)) if each not in self.harmless), None)


_IN_A_UNIT = "unit|particle_type|discretization"

# Features that would change the outlet, and that gprjax does not simulate.
UNSUPPORTED = (
    KeyRule("model|unit", r"INIT_STATE(_Y|_YDOT)?", (), "starts from a saved state"),
    KeyRule(_IN_A_UNIT, r"NREAC(_\w+)?", (0,), "reactions"),
    KeyRule(_IN_A_UNIT, r"REACTION_MODEL(_PARTICLES?|_BULK)?", ("NONE", ""), "reactions"),
    KeyRule(_IN_A_UNIT, r"NPARTYPE", (0, 1), "several particle types"),
    KeyRule(_IN_A_UNIT, r"PAR_TYPE_VOLFRAC", (1,), "several particle types"),
    KeyRule(_IN_A_UNIT, r"\w+_DEP", ("NONE", "CONSTANT_ONE", ""), "parameter dependencies"),
    KeyRule(_IN_A_UNIT, r"(COL_)?GEOMETRY", ("AXIAL_FLOW_CYLINDER",), "columns other than axial cylinders"),
    KeyRule(_IN_A_UNIT, r"FORWARD_FLOW", (1,), "reversed flows"),
    KeyRule(_IN_A_UNIT, r"PAR_GEOM", ("SPHERE",), "particles other than spheres"),
    KeyRule(_IN_A_UNIT, r"PAR_CORERADIUS", (0,), "particles with a core"),
    KeyRule(_IN_A_UNIT, r"FLOWRATE_FILTER", (0,), "filter flows"),
    KeyRule("adsorption", r"GIEX_NU_CUBE", (0,), "charges that are cubic in the pH"),
    KeyRule("discretization", r"(AXIAL_)?GRID_FACES", (), "cells of uneven length"),
)

_GP_HYPERPARAMETERS = "|".join([NOISE, *(key for term in ABSENT_TERMS.values() for key in term)])

# Keys that leave the outlet as it is, whenever no reader has asked for them.
NO_EFFECT = (
    # What CADET reports, and what an earlier run reported.
    KeyRule("input", r"return|sensitivity|output|meta"),
    KeyRule("model", r"INIT_STATE_SENSY(DOT)?_\d+"),
    KeyRule("solver", r"USER_SOLUTION_TIMES_UNIT_STATE"),
    KeyRule(_IN_A_UNIT, r"\w+_PARTYPE_DEPENDENT"),
    # Counts that CADET takes from the groups and lists themselves.
    KeyRule("model", r"NUNITS"),
    KeyRule("sections", r"NSEC"),
    KeyRule(_IN_A_UNIT, r"\w+_MULTIPLEX"),
    # How CADET solves its equations.
    KeyRule("model", r"solver"),
    KeyRule("solver", r"NTHREADS|TIMEOUT|CONSISTENT_INIT_MODE(_SENS)?"),
    KeyRule("time_integrator", r"\w+"),
    KeyRule("unit|discretization", r"USE_ANALYTIC_JACOBIAN|consistency_solver"),
    KeyRule("discretization", r"GS_TYPE|MAX_KRYLOV|MAX_RESTARTS|SCHUR_SAFETY|LINEAR_SOLVER"),
    KeyRule("discretization", r"FV_ARROW_HEAD_OPTIMIZATION|FIX_ZERO_SURFACE_DIFFUSION|OPTIMIZE_PAR_BANDWIDTH"),
    # Variants of the Galerkin scheme, for which gprjax has one of its own.
    KeyRule("discretization", r"(PAR_)?EXACT_INTEGRATION|USE_COLLOCATION_DG|PAR_GSM"),
    KeyRule("unit", r"FLOW_AREA_QUADRATURE_POLYDEG"),
    # The settings of a scheme that the unit does not use.
    KeyRule("discretization", r"SPATIAL_METHOD|NCOL|NELEM|POLYDEG|RECONSTRUCTION|weno|koren"),
    KeyRule("discretization", r"NPAR|NCELLS|PAR_NELEM|PAR_POLYDEG|PAR_DISC_(TYPE|VECTOR)|(PAR|FV)_BOUNDARY_ORDER"),
    KeyRule("discretization", r"NRAD|RADIAL_DISC_TYPE|RAD_NELEM|RAD_POLYDEG"),  # createLWE writes them for any unit
    # The parameters of a transport model that the unit does not use, and of features that are switched off.
    KeyRule("unit", r"(COL|TOTAL)_POROSITY|POROSITY|INIT_VOLUME|(liquid_)?reaction\w*"),
    KeyRule("particle_type", r"PAR_RADIUS|PAR_POROSITY|PORE_ACCESSIBILITY|INIT_CP|INIT_CS|INIT_Q|\w*reaction\w*"),
    KeyRule("particle_type", r"(FILM|PORE|SURFACE|PAR)_DIFFUSION|PAR_SURFDIFFUSION"),
    KeyRule("unit", r"INIT_CP|INIT_CS|INIT_Q", (0,)),
    KeyRule("model", r"external"),
    # The parameters of a binding model or a kernel that the unit does not use.
    KeyRule("particle_type", r"adsorption(_000)?"),
    KeyRule("adsorption", "|".join(key for law in LAWS.values() for key in law.keys)),
    KeyRule("adsorption", rf"({_GP_HYPERPARAMETERS})(_BND_?\d+)?|KERNEL|GPR_KKIN|C[PS]_(VALS|NDIM)"),
    KeyRule("adsorption", rf"{RESCALED}|{NO_ERROR_BARS}|EXTFUN"),
    # Copies, as CADET-Process writes them, of what CADET reads elsewhere.
    KeyRule("adsorption", r"ADSORPTION_MODEL"),
    KeyRule("particle_type|discretization", r"NBOUND"),
)


def refuse_unsupported(root: Group) -> None:
    """Stop at a feature that gprjax lacks. This comes before reading, which would only miss the usual keys."""
    for group, key in _entries(root):
        for rule in UNSUPPORTED:
            if rule.covers(group, key) and (value := rule.offence(group.items[key])) is not None:
                shown = value if rule.harmless else "set"
                raise group.error(key, f"is {shown}, but {rule.feature} are not supported. Remove that, or use CADET.")


def refuse_unread(root: Group) -> None:
    """Stop at a key that no reader has asked for and no rule covers."""
    for group, key in _entries(root):
        if group.path + key in root.used:
            continue
        value = group.items[key]
        # A group from which something was read is judged key by key.
        is_open = isinstance(value, dict) and any(f"{group.path}{key}/{inner}" in root.used for inner in value)
        rules = (rule for rule in NO_EFFECT + UNSUPPORTED if rule.covers(group, key))
        if not is_open and any(rule.offence(value) is None for rule in rules):
            group.skip(key)
        elif not isinstance(value, dict):
            raise group.error(key, f"is not a key that gprjax knows in this place. {_remedy(group, key)}")


def _entries(group: Group) -> Iterator[tuple[Group, str]]:
    """Every key and group, without entering a group that has been skipped, even if only just now by the caller."""
    for key, value in group.items.items():
        yield group, key
        if isinstance(value, dict) and group.path + key not in group.used:
            yield from _entries(group.group(key))


def _places(group: Group) -> list[str]:
    """A unit without a group for its particle is the particle's place too."""
    name = re.sub(r"_\d+$", "", group.path.rstrip("/").rpartition("/")[2]) or "input"
    return [name, "particle_type"] if name == "unit" and "particle_type_000" not in group else [name]


def _remedy(group: Group, key: str) -> str:
    """Suggest a key that a reader looked for in vain, here or in the unit's particle."""
    if f"{group.path}particle_type_000/{key}" in group.used:
        return "CADET 6 reads it from particle_type_000: move it there."
    sought = [path.removeprefix(group.path) for path in group.used if path.startswith(group.path)]
    nearest = get_close_matches(key.upper(), sorted(name for name in sought if name not in group), n=1, cutoff=0.75)
    if nearest:
        return f"Did you mean {nearest[0]}?"
    return "If CADET has a use for it, the outlet would differ. Otherwise, remove it."
