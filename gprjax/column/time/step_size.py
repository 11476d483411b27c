"""How large a step's error is, and how long the next step should be.

The controller is Gustafsson's predictive one (ACM Trans. Math. Software 20, 1994), as in Hairer and Wanner's RODAS. An
error is in units of the tolerance, so a step is accepted if its error is at most one.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from gprjax.column.space.bed import Bed, Phases
from gprjax.column.space.elimination import BedFactors
from gprjax.column.space.small_matrices import apply
from gprjax.column.space.system import System, SystemState
from gprjax.column.time.rosenbrock import RodasStep

Scalar = Float[Array, ""]
Scale = Float[Array, " components"]

_SAFETY = 0.85  # aim below the tolerance, since a rejected step is wasted
_LEAST_GROWTH, _MOST_GROWTH = 0.2, 6
_NEGLIGIBLE_ERROR = 1e-8  # keeps the growth finite where nothing changes
_LEAST_REMEMBERED_ERROR = 0.01  # an error far below the tolerance says nothing about a trend
_SIZES_PER_DOUBLING = 4
_STRETCH = 1.05  # a step may be this much longer than wanted, if it then closes its section
_JUMP = 0.01  # a change in the feed at a switch counts as a jump from this share of the concentration
_LONGEST_RESIDENCE = 0.01  # of the whole run; it stands in for the residence time where nothing flows


class Controller(NamedTuple):
    """The length of the next step, and what is remembered of the last attempt. Lengths are in seconds."""

    h: Scalar
    last_h: Scalar  # zero unless the last attempt was accepted
    last_error: Scalar

    def end_of_step(self, begin: Scalar, duration: Scalar) -> tuple[Scalar, Bool[Array, ""]]:
        """The fraction of a section at which the next step ends, and whether that closes the section."""
        # On a lattice of sizes, a small change of a parameter leaves the steps as they are. The result is then smooth,
        # and the derivative over fixed steps is its true derivative at any tolerance.
        doublings = jnp.log2(lax.stop_gradient(self.h / duration))
        wanted = jnp.exp2(jnp.round(_SIZES_PER_DOUBLING * doublings) / _SIZES_PER_DOUBLING)
        closes = begin + _STRETCH * wanted >= 1
        # Two equal steps are better than a full one and a sliver.
        return jnp.where(closes, 1, begin + jnp.minimum(wanted, (1 - begin) / 2)), closes

    def after(self, h: Scalar, error: Scalar) -> "Controller":
        """The controller after an attempt of length `h`. An error of NaN shortens the step as far as allowed."""
        accepted = error <= 1
        floored = jnp.maximum(error, _NEGLIGIBLE_ERROR)
        growth = _SAFETY / _fourth_root(floored)
        # If the error grew faster than the step did, expect that to go on. After a rejection, do not grow at all.
        trend = h / self.last_h * _fourth_root(self.last_error / floored)
        growth = jnp.where(accepted & (self.last_h > 0), growth * jnp.minimum(trend, 1), jnp.minimum(growth, 1))
        growth = jnp.where(jnp.isnan(error), _LEAST_GROWTH, jnp.clip(growth, _LEAST_GROWTH, _MOST_GROWTH))
        return Controller(h * growth, jnp.where(accepted, h, 0), jnp.maximum(error, _LEAST_REMEMBERED_ERROR))


def opening_steps(system: System, scale: Scale, tolerance: Scalar) -> Float[Array, " sections"]:
    """A limit on each section's first step: a small part of a cell's residence time, where the feed jumps."""
    schedule, first_bed = system.schedule, system.beds[0]
    before = jnp.roll(schedule.in_every_section(schedule.durations), 1, axis=0)
    change = jnp.abs(schedule.coefficients[:, 0] - before)
    jumps = jnp.any(change > _JUMP * (scale[None] + jnp.abs(before)), axis=1).at[0].set(True)
    cell_volume = first_bed.volume * first_bed.axis.weights.max()
    residence = jnp.minimum(cell_volume / schedule.flow, _LONGEST_RESIDENCE * schedule.durations.sum())
    return jnp.where(jumps, tolerance**0.25 * residence, jnp.inf)


def error_norm(step: RodasStep, scale: Scale, y: SystemState, error: SystemState) -> Scalar:
    """The root mean square of the relative `error` over a bed's volume, for the worst bed."""
    squares = []
    for bed, factors, values, errors in zip(step.system.beds, step.factors, y.beds, error.beds, strict=True):
        squares += _squared_norms(bed, factors, scale, values, errors)
    return jnp.sqrt(jnp.max(jnp.stack(squares)))


def _squared_norms(bed: Bed, factors: BedFactors, scale: Scale, values: Phases, errors: Phases) -> list[Scalar]:
    """The bed's mean squared error, and for rapid equilibrium also the largest at any one point."""
    norms = []
    in_bulk = (errors.c / (scale[:, None] + jnp.abs(values.c))) ** 2
    in_particles = jnp.zeros((1, 1, 1))
    if values.cp is not None and errors.cp is not None:
        in_particles = (errors.cp / (scale[None, :, None] + jnp.abs(values.cp))) ** 2
    if values.q is not None and errors.q is not None and factors.loadings is not None:
        of_owner = jnp.sum(bed.owners[..., 0] * scale[:, None], axis=0)
        size = (of_owner + jnp.abs(values.q).max(axis=(0, 2)))[None, :, None]
        # A steep isotherm turns a miss in the rate law into a tiny correction of c, so the miss itself counts too.
        miss = errors.q + apply(factors.loadings.slope, errors.at_solid)
        in_particles = in_particles + bed.by_component((errors.q**2 + miss**2) / size**2)
        if not bed.kinetic.all():
            # No shorter step mends an equilibrium that was missed, if only at one point.
            norms.append(jnp.max((1 - bed.kinetic)[None, :, None] * (miss / size) ** 2))
    return [*norms, jnp.mean(bed.axial_mean(in_bulk + bed.particle_mean(in_particles)))]


def _fourth_root(value: Scalar) -> Scalar:
    """The error estimate grows with the fourth power of the step."""
    return jnp.sqrt(jnp.sqrt(value))
