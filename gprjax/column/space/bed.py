"""The equations of one unit on its grid: M dy/dt = f(y).

Every unit is a bed. With c in the bulk, cp in the pores and q on the solid,

    bulk      dc/dt = transport(c) - ratio film (c - cp at the surface)
    particle  d/dt (pores cp + solid sum(q)) = laplacian(pores D_p cp + solid sum(D_s q)), fed through the film
    solid     kinetic (dq/dt - D_s laplacian(q)) = -residual(cp, q)

Without pores, cp is c, and the bulk equation is d/dt (c + ratio sum(q)) = transport(c). Tubing has no solid, and a
tank is a single cell. The integrator sees f as its Jacobian at the step's start plus a nonlinear remainder.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.binding.rate_law import as_rate_law, residual_jacobian
from gprjax.column.model.units import Column, Tank, Unit
from gprjax.column.space import axial, radial
from gprjax.column.space.mesh import Mesh
from gprjax.column.space.small_matrices import apply


class Fields(NamedTuple):
    """A bed's state. A phase that the model lacks is None."""

    c: Float[Array, "components axial"]
    cp: Any = None  # (radial, components, axial)
    q: Any = None  # (radial, states, axial)

    @property
    def at_solid(self) -> Float[Array, "radial components axial"]:
        """The concentrations that the binding sees."""
        return self.c[None] if self.cp is None else self.cp


class Jacobian(NamedTuple):
    """The parts of df/dy that change from step to step."""

    speed: Any  # bed lengths per second
    transport: Any  # as `axial` lays it out
    face_slopes: Any  # of the WENO reconstruction
    by_c: Any  # of the binding's residual, (radial, states, components, axial)
    by_q: Any


class Bed(eqx.Module):
    """Coefficients are scaled so that the bed's length and the particle's radius are one. Rates are in 1/s."""

    volume: Float[Array, ""]  # of the flowing liquid
    ratio: Float[Array, ""]  # of the particles' volume to that
    dispersion: Float[Array, " components"]
    binding: Any
    axis: axial.Axis
    sphere: radial.Sphere
    pores: Any = None  # each component's share of the particle's volume
    solid: Any = None
    film: Any = None
    pore_diffusion: Any = None  # times `pores`
    surface_diffusion: Any = None
    bypass: Any = None  # how much the slope of each loading at equilibrium adds to the flux through that half shell

    @classmethod
    def of(cls, unit: Unit, mesh: Mesh, components: int) -> "Bed":
        def each(value: Any, count: int = components) -> Array:
            return jnp.broadcast_to(value, (count,))

        binding = getattr(unit, "binding", None)
        binding = as_rate_law(binding) if binding is not None and sum(binding.nbound) else None
        if isinstance(unit, Tank):
            ratio = (0.0 if unit.solid_volume is None else unit.solid_volume) / unit.volume
            return cls(unit.volume, ratio, each(0.0), binding, *mesh)
        porosity = unit.porosity if isinstance(unit, Column) else jnp.ones(())
        bulk = porosity * unit.area * unit.length, 1 / porosity - 1, each(unit.dispersion / unit.length**2), binding
        if not isinstance(unit, Column) or unit.particle_radius is None or unit.particle_porosity is None:
            return cls(*bulk, *mesh)

        radius, solid, film = unit.particle_radius, 1 - unit.particle_porosity, each(unit.film_diffusion)
        pores = each(unit.particle_porosity * (1 if unit.pore_accessibility is None else unit.pore_accessibility))
        if unit.pore_diffusion is None:
            return cls(*bulk, *mesh, pores, solid, 3 * film / radius, each(0.0))
        diffusion, surface, bypass = pores * unit.pore_diffusion, None, None
        if unit.surface_diffusion is not None and binding is not None:
            surface = each(unit.surface_diffusion / radius**2, sum(binding.nbound))
        if mesh.sphere.shells:
            # The outer half shell is a second resistance, in series with the film.
            radii = mesh.sphere.radii
            outer = film * (1 - radii[-1]) * radius
            both = jnp.where(diffusion + outer > 0, diffusion + outer, 1)
            film = film * diffusion / both
            if binding is not None and surface is not None and len(radii) > 1:
                share = jnp.repeat(outer / both, np.array(binding.nbound)) * (1 - np.array(binding.kinetic, float))
                bypass = 3 * solid * surface * share / (radii[-1] - radii[-2])
        return cls(*bulk, *mesh, pores, solid, 3 * film / radius, diffusion / radius**2, surface, bypass)

    @property
    def owners(self) -> Float[np.ndarray, "components states 1"]:
        """The matrix that sums states into components."""
        return np.repeat(np.eye(len(self.binding.nbound)), self.binding.nbound, axis=1)[..., None]

    @property
    def kinetic(self) -> Float[np.ndarray, " states"]:
        return np.broadcast_to(np.asarray(self.binding.kinetic, float), sum(self.binding.nbound))

    def outlet(self, y: Fields) -> Float[Array, " components"]:
        return jnp.sum(y.c * self.axis.outlet, axis=-1)

    def stored(self, y: Fields) -> Fields:
        """M y."""
        bound = 0 if y.q is None else apply(self.owners, y.q)
        q = None if y.q is None else self.kinetic[:, None] * y.q
        if y.cp is None:
            return Fields(y.c + (self.ratio * bound).reshape(y.c.shape) if q is not None else y.c, None, q)
        return Fields(y.c, self.pores[:, None] * y.cp + self.solid * bound, q)

    def amount(self, y: Fields) -> Float[Array, " components"]:
        """Everything that the bed holds: concentration times m³."""
        c, cp, _ = self.stored(y)
        if cp is not None:
            c = c + self.ratio * jnp.sum(self.sphere.weights[:, None, None] * cp, axis=0)
        return self.volume * jnp.sum(c * self.axis.weights, axis=-1)

    def residual(self, c: Float[Array, "radial components axial"], q: Array) -> Float[Array, "radial states axial"]:
        # XLA would otherwise fuse the work that leads up to c into a GP's sum, and repeat it for every term.
        rows = jax.lax.optimization_barrier(c.swapaxes(0, 1).reshape(c.shape[1], -1))
        residual = self.binding.residual(rows.T, q.swapaxes(1, 2).reshape(-1, q.shape[1]))
        return residual.reshape(len(q), -1, q.shape[1]).swapaxes(1, 2)

    def jacobian(self, y: Fields, flow: Array) -> Jacobian:
        axis, speed = self.axis, flow / self.volume
        slopes, convection, by_c, by_q = None, axis.convection, None, None
        if axis.weno is not None:
            slopes = axial.weno_slopes(axis, y.c)
            convection = axial.weno_matrix(axis, slopes)
        if y.q is not None:
            by_c, by_q = residual_jacobian(self.residual, y.at_solid, y.q, axis=1)
        transport = speed * convection + self.dispersion[:, None, None, None] * axis.dispersion
        return Jacobian(speed, transport, slopes, by_c, by_q)

    def inflow(self, jacobian: Jacobian, inlet: Float[Array, " components"]) -> Float[Array, "components axial"]:
        return (jacobian.speed * inlet)[:, None] * self.axis.inlet

    def remainder(self, jacobian: Jacobian, y: Fields) -> Fields:
        """f(y) - J y without the inflow. The particle's equation is linear, and has none."""
        c: Any = 0.0
        if self.axis.weno is not None:
            faces = axial.weno_faces(self.axis, y.c) - axial.linear_faces(self.axis, jacobian.face_slopes, y.c)
            c = jacobian.speed * axial.convected(self.axis, faces)
        q = None if y.q is None else _linearised(jacobian, y) - self.residual(y.at_solid, y.q)
        return Fields(c, None if y.cp is None else 0.0, q)

    def bent(self, jacobian: Jacobian, bend: Jacobian, y: Fields) -> Fields:
        """The derivative of `remainder` along y, at a point where the Jacobian differs by `bend`."""
        c: Any = 0.0
        if self.axis.weno is not None:
            c = jacobian.speed * axial.convected(self.axis, axial.linear_faces(self.axis, bend.face_slopes, y.c))
        return Fields(c, None if y.cp is None else 0.0, None if y.q is None else -_linearised(bend, y))

    def rates(self, jacobian: Jacobian, y: Fields, point: Fields) -> Fields:
        """f(point) + J (y - point) without the inflow. Coefficients multiply last, for cheap derivatives by them."""
        step = jax.tree.map(jnp.subtract, y, point)
        if self.axis.weno is None:
            convection = axial.transport(self.axis.convection, y.c)
        else:
            faces = axial.weno_faces(self.axis, point.c) + axial.linear_faces(self.axis, jacobian.face_slopes, step.c)
            convection = axial.convected(self.axis, faces)
        c = jacobian.speed * convection + self.dispersion[:, None] * axial.transport(self.axis.dispersion, y.c)
        q = None if y.q is None else -self.residual(point.at_solid, point.q) - _linearised(jacobian, step)
        if y.cp is None:
            return Fields(c, None, q)

        def spread(values: Any) -> Array:
            return -jnp.sum(self.sphere.diffusion[:, :, None, None] * values, axis=1)

        uptake = self.film[:, None] * y.c - self.release(y.cp, y.q)
        cp = self.pore_diffusion[:, None] * spread(y.cp) + self.surface[:, None, None] * uptake
        if self.surface_diffusion is not None:
            along_solid = self.surface_diffusion[:, None] * spread(y.q)
            cp, q = cp + self.solid * apply(self.owners, along_solid), q + self.kinetic[:, None] * along_solid
        return Fields(c - self.ratio * uptake, cp, q)

    def release(self, cp: Array, q: Any) -> Float[Array, "components axial"]:
        """The flux out through the film, were the bulk empty."""
        flux = self.film[:, None] * cp[-1]
        return flux if self.bypass is None else flux - apply(self.owners, self.bypass[:, None] * (q[-1] - q[-2]))

    @property
    def surface(self) -> Float[np.ndarray, " radial"]:
        """How a flux through the film changes each radial point."""
        weights = self.sphere.weights
        return (np.arange(len(weights)) == len(weights) - 1) / weights[-1]


def _linearised(jacobian: Jacobian, y: Fields) -> Array:
    return apply(jacobian.by_c, y.at_solid) + apply(jacobian.by_q, y.q)
