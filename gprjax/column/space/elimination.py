"""Solves (shift M - J) x = b for one bed, in time linear in its length.

Loadings are eliminated point by point, and then each particle, which leaves a block-tridiagonal system for the bulk.
Surface diffusion couples loadings across the particle, so with it they stay among the particle's unknowns.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.column.space.bed import Bed, Fields, Jacobian
from gprjax.column.space.small_matrices import Tridiagonal, apply, diagonal, inverse, product


class BedFactors(NamedTuple):
    """With q eliminated, q = loading b_q - slope cp. A particle is its own solution plus `response` times c."""

    shift: Float[Array, ""]
    loading: Any
    slope: Any
    particle: Any
    response: Any
    bulk: Tridiagonal


def factorise(bed: Bed, jacobian: Jacobian, shift: Array) -> BedFactors:
    components, points = len(bed.dispersion), len(bed.axis.weights)
    loading = slope = particle = response = None
    held = jnp.zeros((1, components, components, 1))  # the bound amount that follows a change in concentration
    if bed.binding is not None:
        loading = inverse(jacobian.by_q + shift * diagonal(bed.kinetic))
        slope = product(loading, jacobian.by_c)
        held = -product(bed.owners, slope)

    if bed.pores is not None:
        storage, local, diffusion = _particle_terms(bed, jacobian, shift, held)
        film = jnp.pad(diagonal(bed.film), ((len(diffusion) - components, 0), (0, 0), (0, 0)))
        entry = bed.surface[:, None, None, None] * film
        local = local + jnp.pad(entry, ((0, 0), (0, 0), (len(diffusion) - components, 0), (0, 0)))
        particle = _factorise_particles(bed, jnp.broadcast_to(local, (*local.shape[:3], points)), diffusion)
        entry = jnp.broadcast_to(entry, (*entry.shape[:3], points))
        response = jax.vmap(lambda b: _solve_particles(particle, b), 2, 2)(entry)
        # What the particle stores equals what crosses the film, and unlike that flux is no small difference.
        held = bed.sphere.weights[:, None, None, None] * product(storage, response)

    local = shift * (np.eye(components)[..., None] + bed.ratio * jnp.sum(held, axis=0))
    bulk = _factorise_bulk(jnp.broadcast_to(local, (components, components, points)), jacobian.transport)
    return BedFactors(shift, loading, slope, particle, response, bulk)


def _particle_terms(bed: Bed, jacobian: Jacobian, shift: Array, held: Array) -> tuple[Array, Array, Array]:
    """Amounts per unknown, each point's own block, and the block that multiplies the Laplacian."""
    if bed.surface_diffusion is None:
        storage = diagonal(bed.pores) + bed.solid * held
        return storage, shift * storage, diagonal(bed.pore_diffusion)
    # The unknowns are q and then cp, which keeps the pivots away from zero at rapid equilibrium.
    storage = jnp.concatenate([bed.solid * bed.owners, diagonal(bed.pores)], axis=1)
    binding = jnp.concatenate([jacobian.by_q + shift * diagonal(bed.kinetic), jacobian.by_c], axis=2)
    stored = jnp.broadcast_to(shift * storage, (len(binding), len(storage), *binding.shape[2:]))
    along_solid = jnp.pad(diagonal(bed.kinetic * bed.surface_diffusion), ((0, 0), (0, len(storage)), (0, 0)))
    in_total = [bed.solid * bed.owners * bed.surface_diffusion[:, None], diagonal(bed.pore_diffusion)]
    diffusion = jnp.concatenate([along_solid, jnp.concatenate(in_total, axis=1)])
    return storage, jnp.concatenate([binding, stored], axis=1), diffusion


def _factorise_particles(bed: Bed, local: Float[Array, "radial n n axial"], diffusion: Array) -> Tridiagonal:
    laplacian, (radial, size, _, points) = bed.sphere.diffusion, local.shape
    if bed.sphere.shells:
        bands = (jnp.pad(jnp.diag(laplacian, k), (int(k < 0), int(k > 0))) for k in (-1, 0, 1))
        lower, middle, upper = (band[:, None, None, None] * diffusion for band in bands)
        if bed.bypass is not None:
            states, components = len(bed.bypass), len(bed.film)
            bypass = jnp.pad(bed.owners * bed.bypass[:, None], ((states, 0), (0, components), (0, 0)))
            lower, middle = (
                x + sign * bed.surface[:, None, None, None] * bypass for x, sign in ((lower, 1), (middle, -1))
            )
        return Tridiagonal.factorise(lower, middle + local, upper)
    whole = np.eye(radial)[:, None, :, None, None] * local[:, :, None]
    whole = whole + laplacian[:, None, :, None, None] * diffusion[:, None]
    return Tridiagonal(inverse(jnp.reshape(whole, (1, radial * size, radial * size, points))), None, None)


def _solve_particles(particle: Tridiagonal, b: Float[Array, "radial n axial"]) -> Float[Array, "radial n axial"]:
    return particle.solve(b.reshape(len(particle.pivots), -1, b.shape[-1])).reshape(b.shape)


def _factorise_bulk(local: Float[Array, "components components axial"], transport: Array) -> Tridiagonal:
    components, blocks, size, _ = transport.shape
    shape = blocks, components * size, components * size, 1
    own = local.reshape(components, components, blocks, size).transpose(2, 0, 3, 1)[..., None] * np.eye(size)[:, None]
    moved = -transport.swapaxes(0, 1)[:, :, :, None] * np.eye(components)[:, None, :, None]
    lower, middle, upper = (part.reshape(shape) for part in jnp.split(moved, 3, axis=-1))
    return Tridiagonal.factorise(lower, middle + own.reshape(shape), upper)


def _solve_bulk(bulk: Tridiagonal, b: Float[Array, "components axial"]) -> Float[Array, "components axial"]:
    components, blocks = len(b), len(bulk.pivots)
    x = bulk.solve(b.reshape(components, blocks, -1).swapaxes(0, 1).reshape(blocks, -1, 1))
    return x.reshape(blocks, components, -1).swapaxes(0, 1).reshape(b.shape)


def solve(bed: Bed, factors: BedFactors, b: Fields) -> Fields:
    q = bound = cp = None
    if bed.binding is not None and bed.surface_diffusion is None:
        q = apply(factors.loading, b.q)
        bound = factors.shift * apply(bed.owners, q)

    if b.cp is None:
        c = _solve_bulk(factors.bulk, b.c if bound is None else b.c - bed.ratio * bound[0])
    else:
        right = b.cp if bound is None else b.cp - bed.solid * bound
        states = 0 if bed.surface_diffusion is None else len(bed.surface_diffusion)
        own = _solve_particles(factors.particle, jnp.concatenate([b.q, right], axis=1) if states else right)
        c = _solve_bulk(factors.bulk, b.c + bed.ratio * bed.release(own[:, states:], own[:, :states]))
        cp = own + apply(factors.response, c)
        if states:
            return Fields(c, cp[:, states:], cp[:, :states])
    return Fields(c, cp, None if q is None else q - apply(factors.slope, Fields(c, cp).at_solid))
