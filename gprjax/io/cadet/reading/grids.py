"""A unit's discretisation in a CADET file.

Finite volumes are CADET's own scheme, so they give CADET's result. A Galerkin grid keeps its size, on gprjax's nodes.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from gprjax.column import FiniteVolumes, Galerkin, Grid, Radau, Shells
from gprjax.column.model.solver import MAX_RADIAL_NODES
from gprjax.core.errors import InputError
from gprjax.io.cadet.margin import REFINED, own_axial_degree, own_radial_points
from gprjax.io.cadet.reading.unit import UnitReader
from gprjax.io.cadet.tree import Group
from gprjax.io.cadet.versions import Version, both_names, own_name

Scheme = TypeVar("Scheme", Galerkin, FiniteVolumes, Shells)


class UnknownScheme(InputError):
    """The file's process can be run, but not on the file's grid."""

    def __init__(self, group: Group, key: str, problem: str) -> None:
        super().__init__(*group.error(key, problem).args)


def read_grid(reader: UnitReader) -> Grid | None:
    """The unit's grid, or None for a tank."""
    if reader.is_tank:
        return None
    along = reader.group.group("discretization", optional=True)
    across = reader.particles.group.group("discretization", optional=True)
    for scheme in [along] + [across] * reader.has_pore_diffusion:
        if not scheme.items:
            raise UnknownScheme(scheme, "", "is missing.")
    is_mixed = reader.has_pore_diffusion and _is_galerkin(along) and not _is_galerkin(across)
    if is_mixed and across.text("PAR_DISC_TYPE", "").startswith("USER_DEFINED"):
        raise UnknownScheme(
            across, "PAR_DISC_TYPE", "gives shells their edges in a Galerkin column, which CADET gets wrong."
        )
    refined = bool(along.integer(REFINED, 0))
    return Grid(_axial(along, refined), _radial(across, reader.version, refined) if reader.has_pore_diffusion else None)


def _is_galerkin(scheme: Group) -> bool:
    method = scheme.text("SPATIAL_METHOD", "FV")
    if method not in ("FV", "DG"):
        raise scheme.error("SPATIAL_METHOD", f'is "{method}". Use FV or DG.')
    return method == "DG"


def _checked(scheme: Group, kind: Callable[..., Scheme], *arguments: object) -> Scheme:
    """`kind(*arguments)`, with the file and the group named if they are past gprjax's limits."""
    try:
        return kind(*arguments)
    except InputError as error:
        raise scheme.error("", f"is not a grid that gprjax can run: {error}") from None


def _axial(scheme: Group, refined: bool) -> Galerkin | FiniteVolumes:
    if _is_galerkin(scheme):
        degree = scheme.integer("POLYDEG", 4)
        elements = scheme.integer("NELEM") if "NELEM" in scheme else max(scheme.integer("NCOL") // (degree + 1), 1)
        return _checked(scheme, Galerkin, elements, own_axial_degree(degree) if refined else degree)
    weno = scheme.group("weno", optional=True)
    if (reconstruction := scheme.text("RECONSTRUCTION", "WENO")) != "WENO":
        raise UnknownScheme(scheme, "RECONSTRUCTION", f'is "{reconstruction}", but only WENO is supported.')
    order, epsilon = weno.integer("WENO_ORDER", 3), weno.number("WENO_EPS", 1e-10)
    if weno.integer("BOUNDARY_MODEL", 0):
        raise UnknownScheme(weno, "BOUNDARY_MODEL", "is not 0, which alone is supported.")
    return _checked(scheme, FiniteVolumes, scheme.integer("NCOL"), order, epsilon)


def _radial(scheme: Group, version: Version, refined: bool) -> Radau | Shells:
    if _is_galerkin(scheme):
        degree = scheme.integer("PAR_NELEM", 1) * scheme.integer("PAR_POLYDEG", 3)
        return Radau(min(own_radial_points(degree) if refined else degree + 1, MAX_RADIAL_NODES))
    count = scheme.integer(own_name(scheme, version, "NCELLS"))
    for key in both_names("FV_BOUNDARY_ORDER"):
        if scheme.integer(key, 2) != 2:
            raise UnknownScheme(scheme, key, "is not 2, which alone is supported.")

    # CADET takes any spacing that it does not know for equidistant, and the versions spell the others differently.
    spacing, suffix = scheme.text("PAR_DISC_TYPE", "EQUIDISTANT"), "_PAR" * (version == 5)
    if spacing.removesuffix("_PAR") == "EQUIDISTANT":
        return _checked(scheme, Shells, count)
    if spacing == f"EQUIVOLUME{suffix}":
        edges = np.cbrt(np.linspace(0, 1, count + 1))
    elif spacing == f"USER_DEFINED{suffix}":
        edges = np.sort(scheme.numbers("PAR_DISC_VECTOR"))
    else:
        raise UnknownScheme(scheme, "PAR_DISC_TYPE", f'is "{spacing}", which CADET {version} does not know.')
    return _checked(scheme, Shells, count, tuple(edges.tolist()))
