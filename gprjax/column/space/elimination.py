"""Solves (shift M - J) x = b for one bed, in time linear in its length.

This is block Gaussian elimination from the inside outwards. Loadings are eliminated point by point, and then each
particle, which leaves a block-tridiagonal system for the bulk. Surface diffusion couples loadings across the particle,
so with it they stay among the particle's unknowns.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.column.space.bed import Bed, BedJacobian, Bulk, Particle, Phases, Slopes
from gprjax.column.space.small_matrices import Tridiagonal, apply, diagonal, inverse, product


class _Loadings(NamedTuple):
    """The eliminated loadings: q = inverse b_q - slope cp."""

    inverse: Float[Array, "radial states states axial"]
    slope: Float[Array, "radial states components axial"]


class _Particles(NamedTuple):
    """The eliminated particles: their unknowns are the solution for an empty bulk, plus `response` times c."""

    factors: Tridiagonal
    response: Float[Array, "radial unknowns components axial"]


class BedFactors(NamedTuple):
    """A factorisation of shift M - J. What the bed lacks is None."""

    shift: Float[Array, ""]
    loadings: _Loadings | None
    particles: _Particles | None
    bulk: Tridiagonal


def factorise(bed: Bed, jacobian: BedJacobian, shift: Float[Array, ""]) -> BedFactors:
    """The factors of shift M - J, which `solve` uses for each right-hand side."""
    components, points = len(bed.dispersion), len(bed.axis.weights)
    loadings = particles = None
    # The amount inside the particles that follows a change in concentration, at each radial point.
    held = jnp.zeros((1, components, components, 1))
    if jacobian.slopes.by_c is not None:
        inverted = inverse(_loading_block(bed, jacobian.slopes, shift))
        loadings = _Loadings(inverted, product(inverted, jacobian.slopes.by_c))
        held = -bed.by_component(loadings.slope.swapaxes(1, 2)).swapaxes(1, 2)

    if bed.particle is not None:
        storage, local, diffusion = _particle_blocks(bed, bed.particle, jacobian.slopes, shift, held)
        particles = _eliminate_particles(bed, bed.particle, local, diffusion)
        # What the particle stores equals what crosses the film, and unlike that flux is no small difference.
        held = bed.sphere.weights[:, None, None, None] * product(storage, particles.response)

    local = shift * (np.eye(components)[..., None] + bed.ratio * jnp.sum(held, axis=0))
    bulk = _factorise_bulk(jnp.broadcast_to(local, (components, components, points)), jacobian.transport)
    return BedFactors(shift, loadings, particles, bulk)


def solve(bed: Bed, factors: BedFactors, b: Phases) -> Phases:
    """The x for which (shift M - J) x = b."""
    loadings, particle, particles = factors.loadings, bed.particle, factors.particles
    if particle is not None and particle.surface_diffusion is not None:
        assert particles is not None and b.cp is not None and b.q is not None
        states = len(particle.surface_diffusion)
        c, inside = _solve_with_particles(bed, particles, factors.bulk, b.c, jnp.concatenate([b.q, b.cp], axis=1))
        return Phases(c, inside[:, states:], inside[:, :states])

    own_q = bound = None  # the loadings if the liquid were empty, and the amounts that they store
    if loadings is not None and b.q is not None:
        own_q = apply(loadings.inverse, b.q)
        bound = factors.shift * bed.by_component(own_q)

    if particle is None or particles is None or b.cp is None:
        liquid = Phases(_solve_bulk(factors.bulk, b.c if bound is None else b.c - bed.ratio * bound[0]))
    else:
        right = b.cp if bound is None else b.cp - particle.solid * bound
        liquid = Phases(*_solve_with_particles(bed, particles, factors.bulk, b.c, right))
    if loadings is None or own_q is None:
        return liquid
    return liquid._replace(q=own_q - apply(loadings.slope, liquid.at_solid))


def _loading_block(bed: Bed, slopes: Slopes, shift: Array) -> Float[Array, "radial states states axial"]:
    """How the loadings enter their own equations."""
    assert slopes.by_q is not None
    return slopes.by_q + shift * diagonal(bed.kinetic)[None]


def _particle_blocks(
    bed: Bed, particle: Particle, slopes: Slopes, shift: Array, held: Array
) -> tuple[Array, Array, Array]:
    """Three matrices over a radial point's unknowns: the amounts per unknown, its own block, and the Laplacian's."""
    if particle.surface_diffusion is None or slopes.by_c is None:
        storage = diagonal(particle.pores)[None] + particle.solid * held
        return storage, shift * storage, diagonal(particle.pore_diffusion)

    # The unknowns are q and then cp, which keeps the pivots away from zero at rapid equilibrium.
    # The equations are the rate laws and then the components' balances.
    components = len(particle.pores)
    storage = jnp.concatenate([particle.solid * bed.owners, diagonal(particle.pores)], axis=1)
    laws = jnp.concatenate([_loading_block(bed, slopes, shift), slopes.by_c], axis=2)
    balances = jnp.broadcast_to(shift * storage, (len(laws), components, *laws.shape[2:]))

    in_laws = jnp.pad(diagonal(bed.kinetic * particle.surface_diffusion), ((0, 0), (0, components), (0, 0)))
    along_solid = particle.solid * bed.owners * particle.surface_diffusion[None, :, None]
    in_balances = jnp.concatenate([along_solid, diagonal(particle.pore_diffusion)], axis=1)
    return storage, jnp.concatenate([laws, balances], axis=1), jnp.concatenate([in_laws, in_balances])


def _eliminate_particles(bed: Bed, particle: Particle, local: Array, diffusion: Array) -> _Particles:
    points = len(bed.axis.weights)
    states = len(diffusion) - len(particle.film)  # the loadings among the unknowns
    film = jnp.pad(diagonal(particle.film), ((states, 0), (0, 0), (0, 0)))
    entry = bed.sphere.surface[:, None, None, None] * film[None]
    local = local + jnp.pad(entry, ((0, 0), (0, 0), (states, 0), (0, 0)))
    local = jnp.broadcast_to(local, (*local.shape[:3], points))
    factorise = _factorise_shells if bed.sphere.shells else _factorise_dense
    factors = factorise(bed, local, diffusion)
    # The bulk enters only the last equations, which are the components' balances at the surface.
    response = factors.last_columns(len(particle.film)).reshape(*local.shape[:2], -1, points)
    return _Particles(factors, response * (bed.sphere.surface[-1] * particle.film)[None, None, :, None])


def _factorise_shells(bed: Bed, local: Float[Array, "radial n n axial"], diffusion: Array) -> Tridiagonal:
    """Shells touch only their neighbours, so a particle is block-tridiagonal."""

    def band(offset: int) -> Array:
        values = jnp.pad(jnp.diag(bed.sphere.diffusion, offset), (int(offset < 0), int(offset > 0)))
        return values[:, None, None, None] * diffusion[None]

    lower, middle, upper = band(-1), band(0), band(1)
    if bed.particle is not None and bed.particle.bypass is not None:
        components, states, _ = bed.owners.shape
        bypass = jnp.pad(bed.owners * bed.particle.bypass[None, :, None], ((states, 0), (0, components), (0, 0)))
        bypass = bed.sphere.surface[:, None, None, None] * bypass[None]
        lower, middle = lower + bypass, middle - bypass
    return Tridiagonal.factorise(lower, middle + local, upper)


def _factorise_dense(bed: Bed, local: Float[Array, "radial n n axial"], diffusion: Array) -> Tridiagonal:
    """A polynomial couples all its nodes, so a particle is a single block."""
    radial, size, _, points = local.shape
    # The axes are a column's node and unknown, a row's node and unknown, and the axial point.
    own = np.eye(radial)[:, None, :, None, None] * local.swapaxes(1, 2)[:, :, None]
    between = bed.sphere.diffusion.T[:, None, :, None, None] * diffusion.swapaxes(0, 1)[None, :, None]
    whole = jnp.reshape(own + between, (1, radial * size, radial * size, points))
    return Tridiagonal(inverse(whole), None, None)


def _solve_particles(factors: Tridiagonal, b: Float[Array, "radial n axial"]) -> Float[Array, "radial n axial"]:
    return factors.solve(b.reshape(len(factors.pivots), -1, b.shape[-1])).reshape(b.shape)


def _solve_with_particles(
    bed: Bed, particles: _Particles, bulk: Tridiagonal, b_bulk: Bulk, b_inside: Float[Array, "radial n axial"]
) -> tuple[Bulk, Float[Array, "radial n axial"]]:
    """Solve the particles as if the bulk were empty, then the bulk with what they release, and add their response."""
    own = _solve_particles(particles.factors, b_inside)
    states = own.shape[1] - len(b_bulk)
    c = _solve_bulk(bulk, b_bulk + bed.ratio * bed.release(own[:, states:], own[:, :states]))
    return c, own + apply(particles.response, c)


def _factorise_bulk(local: Float[Array, "components components axial"], transport: Array) -> Tridiagonal:
    """`local` couples the components at a point, and `transport` the points of a component."""
    components, blocks, size, _ = transport.shape
    # The axes are the block, a column's component and point, and a row's component and point.
    own = local.reshape(components, components, blocks, size).transpose(2, 1, 0, 3)
    own = own[:, :, None] * np.eye(size)[None, None, :, None, :]
    moved = -transport.transpose(1, 3, 0, 2)[:, None] * np.eye(components)[None, :, None, :, None]
    shape = blocks, components * size, components * size, 1
    lower, middle, upper = (part.reshape(shape) for part in jnp.split(moved, 3, axis=2))
    return Tridiagonal.from_transposed(lower, middle + own.reshape(shape), upper)


def _solve_bulk(bulk: Tridiagonal, b: Bulk) -> Bulk:
    components, blocks = len(b), len(bulk.pivots)
    by_block = b.reshape(components, blocks, -1).swapaxes(0, 1)
    x = bulk.solve(by_block.reshape(blocks, -1, 1))
    return x.reshape(by_block.shape).swapaxes(0, 1).reshape(b.shape)
