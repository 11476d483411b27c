"""A whole process on its grid: beds in series, their state at the start, and the schedule that feeds the first."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from gprjax.binding.measurements import owners
from gprjax.column.model.units import Unit
from gprjax.column.space.bed import Bed, Phases
from gprjax.column.space.initial import initial_values
from gprjax.column.space.mesh import Mesh
from gprjax.column.space.schedule import Schedule

# Of a component's `scale`, which lies well below its peak. What an isotherm does to less than this shows in no outlet.
_TRACE = 0.01


class SystemState(NamedTuple):
    """All that changes during a run."""

    beds: tuple[Phases, ...]
    left: Float[Array, " components"]  # the amount that has passed the outlet


class System(eqx.Module):
    """Everything that a run depends on, and so everything that it can be differentiated by."""

    beds: tuple[Bed, ...]
    initial: SystemState
    schedule: Schedule
    main: int = eqx.field(static=True)  # the column's place among the beds
    profiles: bool = eqx.field(static=True)  # whether the column's inside is observed

    @classmethod
    def of(
        cls, units: Sequence[Unit], main: int, meshes: Sequence[Mesh], schedule: Schedule, profiles: bool = False
    ) -> "System":
        """The system for `units` in the order of the flow, each on its mesh."""
        beds, states = [], []
        for unit, mesh in zip(units, meshes, strict=True):
            bed = Bed.of(unit, mesh, schedule.components)
            beds.append(bed)
            states.append(initial_values(unit, bed, units[main].initial_c).on(bed))
        initial = SystemState(tuple(states), jnp.zeros(schedule.components))
        return cls(tuple(beds), initial, schedule, main, profiles)

    def amount(self, y: SystemState) -> Float[Array, " components"]:
        """What all the beds hold: concentration times m³."""
        amounts = [bed.amount(phases) for bed, phases in zip(self.beds, y.beds, strict=True)]
        return sum(amounts[1:], amounts[0])

    def scale(self) -> Float[Array, " components"]:
        """Each component's concentration if all of it were mixed into all the liquid: a floor under an eluted peak."""
        liquid = self.schedule.volumes.sum() + sum(bed.liquid_volume for bed in self.beds)
        scale = (self.schedule.turnover() + jnp.abs(self.amount(self.initial))) / liquid
        # A component that is nowhere stays at zero, unless the binding makes some from the others.
        fallback = jnp.where(scale.max() > 0, scale.max(), 1)
        return jnp.where(scale > 0, scale, fallback)

    def observe(self, y: SystemState) -> Float[Array, " observed"]:
        """The outlet, followed on request by the column's whole state."""
        outlet = self.beds[-1].outlet(y.beds[-1])
        if not self.profiles:
            return outlet
        inside, _ = ravel_pytree(y.beds[self.main])
        return jnp.concatenate([outlet, inside])

    def extremes(self, y: SystemState, scale: Float[Array, " components"]) -> Float[Array, "2 2 components"]:
        """Minus the lowest, and the highest, concentration at the surface of the column's solid.

        The first pair is over the whole column. The second is over the places that hold more than a trace of something
        that binds, free or bound, against its `scale`. It is -inf if there are none.
        """
        bed, phases = self.beds[self.main], y.beds[self.main]
        means = bed.axis.means(phases.at_solid[-1])
        present = jnp.ones_like(means[:1], bool)
        if phases.q is not None:
            components = owners(bed.law.nbound)
            held = means[components] + bed.ratio * bed.axis.means(bed.particle_mean(phases.q))
            present = jnp.any(held > _TRACE * scale[components, None], axis=0, keepdims=True)
        signed = jnp.stack([-means, means])
        return jnp.max(jnp.stack([signed, jnp.where(present[None], signed, -jnp.inf)]), axis=-1)
