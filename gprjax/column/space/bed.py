"""The equations of one unit on its grid: M dy/dt = f(y).

Every unit is a bed, and its model is the general rate model (Guiochon et al., Fundamentals of Preparative and Nonlinear
Chromatography, 2006) or a special case of it. With c in the bulk, cp in the pores and q on the solid,

    bulk      dc/dt = transport(c) - ratio film (c - cp at the surface)
    particle  d/dt (pores cp + solid sum(q)) = laplacian(pores D_p cp + solid sum(D_s q)), fed through the film
    solid     kinetic (dq/dt - D_s laplacian(q)) = -residual(cp, q)

Without pores, cp is c, and the bulk equation is d/dt (c + ratio sum(q)) = transport(c). Tubing has no solid, and a
tank is a single cell. The integrator sees f as its Jacobian at the step's start plus a nonlinear remainder. Only the
binding and WENO's reconstruction add to that remainder.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding.rate_law import RateLaw, as_rate_law, residual_jacobian
from gprjax.column.model.units import Column, Tank, Unit, binding_of
from gprjax.column.space.axial import AxialScheme, transport
from gprjax.column.space.mesh import Mesh
from gprjax.column.space.radial import Sphere
from gprjax.column.space.small_matrices import apply
from gprjax.column.space.weno import FaceSlopes

Bulk = Float[Array, "components axial"]
Pores = Float[Array, "radial components axial"]
Solid = Float[Array, "radial states axial"]


class Phases(NamedTuple):
    """A bed's state, or anything else with a value for each of its unknowns. A phase that the model lacks is None."""

    c: Bulk
    cp: Pores | None = None
    q: Solid | None = None

    @property
    def at_solid(self) -> Pores:
        """The concentrations that the binding sees."""
        return self.c[None] if self.cp is None else self.cp


class Slopes(NamedTuple):
    """The derivatives of the nonlinear parts of f, each None where the bed lacks that part."""

    faces: FaceSlopes | None
    by_c: Float[Array, "radial states components axial"] | None  # of the binding's residual
    by_q: Float[Array, "radial states states axial"] | None

    def residual_change(self, change: Phases) -> Solid:
        """How the binding's residual changes with the state, to first order."""
        assert self.by_c is not None and self.by_q is not None and change.q is not None
        return apply(self.by_c, change.at_solid) + apply(self.by_q, change.q)


class BedJacobian(NamedTuple):
    """The parts of df/dy that change from step to step."""

    speed: Float[Array, ""]  # bed lengths per second
    transport: Float[Array, "components blocks size 3*size"]
    slopes: Slopes


class Particle(NamedTuple):
    """The coefficients of a porous particle of radius one. Rates are in 1/s."""

    pores: Float[Array, " components"]  # the share of the particle's volume that each component can enter
    solid: Float[Array, ""]
    film: Float[Array, " components"]
    pore_diffusion: Float[Array, " components"]  # times `pores`
    surface_diffusion: Float[Array, " states"] | None = None
    # With shells, the slope of a loading at rapid equilibrium adds this much to the flux through the outer half shell.
    bypass: Float[Array, " states"] | None = None

    @classmethod
    def of(cls, column: Column, binding: RateLaw | None, sphere: Sphere, components: int) -> "Particle | None":
        """The particle of a column, or None if its model has no pores."""
        radius, porosity = column.particle_radius, column.particle_porosity
        if radius is None or porosity is None or column.film_diffusion is None:
            return None
        accessibility = 1 if column.pore_accessibility is None else column.pore_accessibility
        pores = jnp.broadcast_to(porosity * accessibility, components)
        film = jnp.broadcast_to(column.film_diffusion, components)
        solid = 1 - porosity
        if column.pore_diffusion is None:
            return cls(pores, solid, 3 * film / radius, jnp.zeros(components))

        diffusion = pores * column.pore_diffusion
        surface = bypass = None
        if column.surface_diffusion is not None and binding is not None:
            surface = jnp.broadcast_to(column.surface_diffusion / radius**2, sum(binding.nbound))
        if sphere.shells:
            # The outer half shell is a second resistance, in series with the film.
            radii = sphere.radii
            outer = film * (1 - radii[-1]) * radius
            both = jnp.where(diffusion + outer > 0, diffusion + outer, 1)
            film = film * diffusion / both
            if binding is not None and surface is not None and len(radii) > 1:
                at_equilibrium = 1 - np.array(binding.kinetic, float)
                share = jnp.repeat(outer / both, np.array(binding.nbound)) * at_equilibrium
                bypass = 3 * solid * surface * share / (radii[-1] - radii[-2])
        return cls(pores, solid, 3 * film / radius, diffusion / radius**2, surface, bypass)


class Bed(eqx.Module):
    """A unit's coefficients, scaled so that its length is one, with its schemes. Rates are in 1/s."""

    volume: Float[Array, ""]  # of the flowing liquid, in m³
    ratio: Float[Array, ""]  # of the particles' volume to that
    dispersion: Float[Array, " components"]
    binding: RateLaw | None
    particle: Particle | None
    axis: AxialScheme
    sphere: Sphere

    @classmethod
    def of(cls, unit: Unit, mesh: Mesh, components: int) -> "Bed":
        """The bed that stands for a column, tubing or a tank."""
        given = binding_of(unit)
        binding = as_rate_law(given) if given is not None and sum(given.nbound) else None
        if isinstance(unit, Tank):
            solid_volume = 0.0 if unit.solid_volume is None else unit.solid_volume
            return cls(unit.volume, solid_volume / unit.volume, jnp.zeros(components), binding, None, *mesh)
        porosity, particle = jnp.ones(()), None
        if isinstance(unit, Column):
            porosity, particle = unit.porosity, Particle.of(unit, binding, mesh.sphere, components)
        volume = porosity * unit.area * unit.length
        dispersion = jnp.broadcast_to(unit.dispersion / unit.length**2, components)
        return cls(volume, 1 / porosity - 1, dispersion, binding, particle, *mesh)

    @property
    def law(self) -> RateLaw:
        """The binding, for code that runs only where there is one."""
        assert self.binding is not None
        return self.binding

    @property
    def owners(self) -> Float[np.ndarray, "components states 1"]:
        """The matrix that sums states into components."""
        nbound = self.law.nbound
        return np.repeat(np.eye(len(nbound)), nbound, axis=1)[..., None]

    def by_component(self, values: Float[Array, "*batch states axial"]) -> Float[Array, "*batch components axial"]:
        """The sum over each component's states."""
        return values if set(self.law.nbound) == {1} else apply(self.owners, values)

    @property
    def kinetic(self) -> Float[np.ndarray, " states"]:
        """One for a kinetic state, and zero for one at rapid equilibrium."""
        return np.broadcast_to(np.asarray(self.law.kinetic, float), sum(self.law.nbound))

    @property
    def liquid_volume(self) -> Float[Array, "*components"]:
        """The flowing liquid, and that in the pores which each component can enter (m³)."""
        return self.volume if self.particle is None else self.volume * (1 + self.ratio * self.particle.pores)

    def outlet(self, y: Phases) -> Float[Array, " components"]:
        """The concentrations that leave the bed."""
        return jnp.sum(y.c * self.axis.outlet[None], axis=-1)

    def stored(self, y: Phases) -> Phases:
        """M y: the amounts whose rates of change the equations give."""
        c, cp, q = y
        if self.particle is not None and cp is not None:
            cp = self.particle.pores[None, :, None] * cp
        if q is None:
            return Phases(c, cp)
        bound = self.by_component(q)
        q = q * self.kinetic[None, :, None]
        if self.particle is None or cp is None:
            return Phases(c + self.ratio * bound[0], None, q)
        return Phases(c, cp + self.particle.solid * bound, q)

    def particle_mean(self, values: Float[Array, "radial n axial"]) -> Float[Array, "n axial"]:
        """The mean over each particle's volume."""
        return jnp.sum(self.sphere.weights[:, None, None] * values, axis=0)

    def axial_mean(self, values: Float[Array, "n axial"]) -> Float[Array, " n"]:
        """The mean over the bed's length."""
        return jnp.sum(values * self.axis.weights[None], axis=-1)

    def amount(self, y: Phases) -> Float[Array, " components"]:
        """Everything that the bed holds: concentration times m³."""
        c, cp, _ = self.stored(y)
        if cp is not None:
            c = c + self.ratio * self.particle_mean(cp)
        return self.volume * self.axial_mean(c)

    def residual(self, c: Pores, q: Solid) -> Solid:
        """The binding's residual at every point."""
        radial, states, _ = q.shape
        # XLA would otherwise fuse the work that leads up to c into a GP's sum, and repeat it for every term.
        c_rows = jax.lax.optimization_barrier(c.swapaxes(0, 1).reshape(c.shape[1], -1)).T
        q_rows = q.swapaxes(1, 2).reshape(-1, states)
        return self.law.residual(c_rows, q_rows).reshape(radial, -1, states).swapaxes(1, 2)

    def jacobian(self, y: Phases, flow: Float[Array, ""]) -> BedJacobian:
        """J, the derivative of f at y, for a flow in m³/s."""
        speed = flow / self.volume
        convection = self.axis.linearised(y.c)
        dispersion = self.dispersion[:, None, None, None] * self.axis.dispersion[None]
        by_c = by_q = None
        if y.q is not None:
            by_c, by_q = residual_jacobian(self.residual, y.at_solid, y.q, axis=1)
        return BedJacobian(speed, speed * convection.matrix + dispersion, Slopes(convection.face_slopes, by_c, by_q))

    def with_inflow(self, rates: Phases, jacobian: BedJacobian, inlet: Float[Array, " components"]) -> Phases:
        """`rates` plus what liquid of the concentrations `inlet` brings in."""
        inflow = (jacobian.speed * inlet)[:, None] * self.axis.inlet[None]
        return rates._replace(c=rates.c + inflow)

    def remainder(self, jacobian: BedJacobian, y: Phases) -> Phases:
        """f(y) - J y without the inflow. The particle's equation is linear, and has none."""
        remainder = _zero(y)
        if (weno := self.axis.weno) and jacobian.slopes.faces is not None:
            faces = weno.faces(self.axis.orders, y.c) - weno.linear_faces(jacobian.slopes.faces, y.c)
            remainder = remainder._replace(c=jacobian.speed * self.axis.convected(faces))
        if y.q is not None:
            remainder = remainder._replace(q=jacobian.slopes.residual_change(y) - self.residual(y.at_solid, y.q))
        return remainder

    def remainder_change(self, jacobian: BedJacobian, bend: Slopes, change: Phases) -> Phases:
        """The derivative of `remainder` along `change`, at a point where the slopes exceed J's by `bend`."""
        result = _zero(change)
        if (weno := self.axis.weno) and bend.faces is not None:
            result = result._replace(c=jacobian.speed * self.axis.convected(weno.linear_faces(bend.faces, change.c)))
        if change.q is not None:
            result = result._replace(q=-bend.residual_change(change))
        return result

    def rates(self, jacobian: BedJacobian, y: Phases, point: Phases) -> Phases:
        """f(point) + J (y - point) without the inflow. Coefficients multiply last, for cheap derivatives by them."""
        change = jax.tree.map(jnp.subtract, y, point)
        if (weno := self.axis.weno) and jacobian.slopes.faces is not None:
            faces = weno.faces(self.axis.orders, point.c) + weno.linear_faces(jacobian.slopes.faces, change.c)
            convection = self.axis.convected(faces)
        else:
            convection = transport(self.axis.convection, y.c)
        c = jacobian.speed * convection + self.dispersion[:, None] * transport(self.axis.dispersion, y.c)
        q = None
        if point.q is not None:
            q = -self.residual(point.at_solid, point.q) - jacobian.slopes.residual_change(change)
        particle = self.particle
        if particle is None or y.cp is None:
            return Phases(c, None, q)

        uptake = particle.film[:, None] * y.c - self.release(y.cp, y.q)
        cp = particle.pore_diffusion[None, :, None] * self._laplacian(y.cp)
        cp = cp + self.sphere.surface[:, None, None] * uptake[None]
        if particle.surface_diffusion is not None and y.q is not None and q is not None:
            along_solid = particle.surface_diffusion[None, :, None] * self._laplacian(y.q)
            cp = cp + particle.solid * self.by_component(along_solid)
            q = q + self.kinetic[None, :, None] * along_solid
        return Phases(c - self.ratio * uptake, cp, q)

    def release(self, cp: Pores, q: Solid | None) -> Bulk:
        """The flux out through the film, were the bulk empty."""
        assert self.particle is not None
        flux = self.particle.film[:, None] * cp[-1]
        if self.particle.bypass is None or q is None:
            return flux
        return flux - self.by_component(self.particle.bypass[:, None] * (q[-1] - q[-2]))

    def _laplacian(self, values: Float[Array, "radial n axial"]) -> Float[Array, "radial n axial"]:
        return -jnp.sum(self.sphere.diffusion[:, :, None, None] * values[None], axis=1)


def _zero(like: Phases) -> Phases:
    """A scalar zero for each phase of `like`, which broadcasts and costs nothing to add."""
    return jax.tree.map(lambda _: 0.0, like)
