"""The units of a process: a packed column, tubing and a stirred tank. Everything is in SI units.

A unit holds only what a user would state about it, and checks that. Its equations are in `space/bed.py`.
"""

from dataclasses import KW_ONLY

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding.rate_law import RateLaw
from gprjax.column.model.feed import Values
from gprjax.core.checks import array_module, as_array, as_scalar, checked, require
from gprjax.core.errors import InputError
from gprjax.core.fields import fraction, positive

# Arguments of a column that mean something only together with others.
_PARTICLE = ("film_diffusion", "particle_radius", "particle_porosity")
_NEEDS = {
    **dict.fromkeys((*_PARTICLE, "pore_diffusion", "pore_accessibility", "initial_cp"), _PARTICLE),
    "surface_diffusion": ("pore_diffusion",),
}


def _porosity(value: Values, name: str) -> Array:
    value = as_scalar(value, name)
    require(value, lambda share: share <= 1, name, "a fraction, at most 1")
    return value


def _optional(value: Values | None, name: str, demand: str = "zero or positive") -> Array | None:
    return None if value is None else as_array(value, name, demand)


def _area(diameter: Values | None, area: Values | None) -> Array:
    if area is not None and diameter is None:
        return as_scalar(area, "area")
    if diameter is not None and area is None:
        return as_scalar(np.pi / 4 * checked(diameter, "diameter", "positive") ** 2, "diameter")
    raise InputError("Give either diameter (m) or area (m²).")


class Column(eqx.Module):
    """A packed bed. What is given chooses the model:

    - no `film_diffusion`: the lumped rate model without pores, where `porosity` is the total porosity;
    - `film_diffusion` (m/s), `particle_radius` (m) and `particle_porosity`: the lumped rate model with pores;
    - those and `pore_diffusion` (m²/s): the general rate model, with `surface_diffusion` (m²/s) on request.

    `dispersion` (m²/s), the film and pore coefficients, `pore_accessibility`, `initial_c` and `initial_cp` are one
    value or one per component; `surface_diffusion` and `initial_q` one or one per bound state. Loadings are per volume
    of solid. By default the column starts empty, its pores hold `initial_c`, and the solid is in equilibrium with them.
    """

    _: KW_ONLY
    length: Float[Array, ""] = positive()
    area: Float[Array, ""] = positive()
    porosity: Float[Array, ""] = fraction()
    dispersion: Float[Array, "*components"] = positive()
    particle_radius: Float[Array, ""] | None = positive()
    particle_porosity: Float[Array, ""] | None = fraction()
    film_diffusion: Float[Array, "*components"] | None = positive()
    pore_diffusion: Float[Array, "*components"] | None = positive()
    surface_diffusion: Float[Array, "*states"] | None = positive()
    pore_accessibility: Float[Array, "*components"] | None = fraction()
    binding: RateLaw | None
    initial_c: Float[Array, "*components"] | None
    initial_cp: Float[Array, "*components"] | None
    initial_q: Float[Array, "*states"] | None

    def __init__(
        self,
        *,
        length: Values,
        porosity: Values,
        dispersion: Values,
        diameter: Values | None = None,
        area: Values | None = None,
        particle_radius: Values | None = None,
        particle_porosity: Values | None = None,
        film_diffusion: Values | None = None,
        pore_diffusion: Values | None = None,
        surface_diffusion: Values | None = None,
        pore_accessibility: Values | None = None,
        binding: RateLaw | None = None,
        initial_c: Values | None = None,
        initial_cp: Values | None = None,
        initial_q: Values | None = None,
    ) -> None:
        self.length, self.area = as_scalar(length, "length"), _area(diameter, area)
        self.porosity = _porosity(porosity, "porosity")
        self.dispersion = as_array(dispersion, "dispersion", "zero or positive")
        self.particle_radius = None if particle_radius is None else as_scalar(particle_radius, "particle_radius")
        self.particle_porosity = (
            None if particle_porosity is None else _porosity(particle_porosity, "particle_porosity")
        )
        self.film_diffusion = _optional(film_diffusion, "film_diffusion")
        self.pore_diffusion = _optional(pore_diffusion, "pore_diffusion")
        self.surface_diffusion = _optional(surface_diffusion, "surface_diffusion")
        self.pore_accessibility = _optional(pore_accessibility, "pore_accessibility", "positive")
        self.binding = binding
        self.initial_c = _optional(initial_c, "initial_c")
        self.initial_cp = _optional(initial_cp, "initial_cp")
        self.initial_q = _optional(initial_q, "initial_q", "finite")

        for name, others in _NEEDS.items():
            missing = [other for other in others if getattr(self, other) is None]
            if getattr(self, name) is not None and missing:
                raise InputError(f"{name} would have no effect without {' and '.join(missing)}. Give these too.")

    @property
    def solid_share(self) -> Float[Array, ""]:
        """The share of the column's volume that is solid: (1 - porosity) (1 - particle_porosity).

        Loadings are per volume of solid, so a loading times this is the amount bound per volume of bed.
        """
        xp = array_module(self.porosity, self.particle_porosity)
        pores = 0.0 if self.particle_porosity is None else xp.asarray(self.particle_porosity)
        return (1 - xp.asarray(self.porosity)) * (1 - pores)

    @property
    def model(self) -> str:
        """The name of the model that the given arguments choose."""
        if self.pore_diffusion is not None:
            return "general rate model"
        return f"lumped rate model {'without' if self.film_diffusion is None else 'with'} pores"


class Tubing(eqx.Module):
    """An open pipe with axial `dispersion` (m²/s). By default it starts with the same liquid as the column."""

    _: KW_ONLY
    length: Float[Array, ""] = positive()
    area: Float[Array, ""] = positive()
    dispersion: Float[Array, "*components"] = positive()
    initial_c: Float[Array, "*components"] | None

    def __init__(
        self,
        *,
        length: Values,
        dispersion: Values,
        diameter: Values | None = None,
        area: Values | None = None,
        initial_c: Values | None = None,
    ) -> None:
        self.length, self.area = as_scalar(length, "length"), _area(diameter, area)
        self.dispersion = as_array(dispersion, "dispersion", "zero or positive")
        self.initial_c = _optional(initial_c, "initial_c")


class Tank(eqx.Module):
    """A stirred `volume` of liquid (m³): a mixer, or with `solid_volume` (m³) and a binding, a batch uptake vessel.

    The solid starts fresh unless `initial_q` is given. A mixer starts with the same liquid as the column by default.
    """

    _: KW_ONLY
    volume: Float[Array, ""] = positive()
    solid_volume: Float[Array, ""] | None = positive()
    binding: RateLaw | None
    initial_c: Float[Array, "*components"] | None
    initial_q: Float[Array, "*states"] | None

    def __init__(
        self,
        volume: Values,
        *,
        solid_volume: Values | None = None,
        binding: RateLaw | None = None,
        initial_c: Values | None = None,
        initial_q: Values | None = None,
    ) -> None:
        self.volume = as_scalar(volume, "volume")
        self.solid_volume = (
            None if solid_volume is None else as_scalar(solid_volume, "solid_volume", "zero or positive")
        )
        self.binding = binding
        self.initial_c = _optional(initial_c, "initial_c")
        self.initial_q = _optional(initial_q, "initial_q", "finite")


Unit = Column | Tubing | Tank


def binding_of(unit: Unit) -> RateLaw | None:
    """A unit's binding. Tubing has none."""
    return None if isinstance(unit, Tubing) else unit.binding


def diffuses_in_pores(unit: Unit) -> bool:
    """Whether a unit follows the general rate model, and so needs a radial grid."""
    return isinstance(unit, Column) and unit.pore_diffusion is not None
