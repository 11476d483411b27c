"""A whole process on its grid: beds in series, and a feed cut off at the last output time."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int

from gprjax.column.model.process import Process
from gprjax.column.space.bed import Bed, Fields
from gprjax.column.space.initial import initial_state, initial_values
from gprjax.column.space.mesh import Mesh


class State(NamedTuple):
    beds: tuple[Fields, ...]
    left: Float[Array, " components"]  # the amount that has passed the outlet


class System(eqx.Module):
    beds: tuple[Bed, ...]
    initial: State
    starts: Float[Array, " sections"]
    durations: Float[Array, " sections"]  # zero for the sections after the last output
    flow: Float[Array, " sections"]
    coefficients: Float[Array, "sections powers components"]
    main: int = eqx.field(static=True)  # the column's place among the beds
    profiles: bool = eqx.field(static=True)

    @classmethod
    def of(cls, process: Process, meshes: tuple[Mesh, ...], times: Array, profiles: bool) -> "System":
        feed, beds, states = process.feed, [], []
        for unit, mesh in zip(process.units, meshes, strict=True):
            beds.append(Bed.of(unit, mesh, feed.components))
            states.append(initial_state(beds[-1], *initial_values(unit, beds[-1], process.column.initial_c)))
        switches = jnp.asarray(feed.switch_times)
        starts = switches[:-1]
        ends = jnp.where(switches[1:] < times[-1], switches[1:], times[-1]).at[-1].set(times[-1])
        durations = jnp.where(starts < times[-1], ends - starts, 0)
        initial, flow = State(tuple(states), jnp.zeros(feed.components)), jnp.broadcast_to(feed.flow, starts.shape)
        main = len(process.upstream)
        return cls(tuple(beds), initial, starts, durations, flow, jnp.asarray(feed.coefficients), main, profiles)

    @property
    def sections(self) -> Int[Array, ""]:
        """How many are run."""
        return jnp.sum(self.durations > 0)

    def feed(self, section: Array, time: Array) -> Float[Array, "... components"]:
        """The feed at a time since the section's start."""
        value = jnp.zeros_like(time)
        for coefficient in self.coefficients[section][::-1]:
            value = value * time + coefficient
        return value

    def fed(self) -> Float[Array, " components"]:
        """The amount that enters during the run."""
        powers = range(1, self.coefficients.shape[1] + 1)
        integrals = jnp.stack([self.flow * self.durations**power / power for power in powers], axis=1)
        return jnp.sum(integrals[..., None] * self.coefficients, axis=(0, 1))

    def amount(self, y: State) -> Float[Array, " components"]:
        return sum(bed.amount(fields) for bed, fields in zip(self.beds, y.beds, strict=True))  # pyright: ignore

    def scale(self) -> Float[Array, " components"]:
        """Each component's concentration if all of it were mixed into all the liquid: a floor under an eluted peak."""
        pores = [1 if bed.pores is None else 1 + bed.ratio * bed.pores for bed in self.beds]
        liquid = jnp.sum(self.flow * self.durations) + sum(b.volume * p for b, p in zip(self.beds, pores, strict=True))
        samples = jax.vmap(self.feed)(jnp.arange(len(self.flow)), self.durations[:, None, None] * _SAMPLES)
        fed = jnp.sum((self.flow * self.durations)[:, None] * jnp.abs(samples).mean(axis=1), axis=0)
        scale = (fed + jnp.abs(self.amount(self.initial))) / liquid
        # A component that is nowhere stays at zero, unless the binding makes some from the others.
        return jnp.where(scale > 0, scale, jnp.where(scale.max() > 0, scale.max(), 1))

    def observe(self, y: State) -> Float[Array, " observed"]:
        """The outlet, followed on request by the column's whole state."""
        outlet = self.beds[-1].outlet(y.beds[-1])
        return jnp.concatenate([outlet, ravel_pytree(y.beds[self.main])[0]]) if self.profiles else outlet

    def extremes(self, y: State) -> Float[Array, "2 components"]:
        """Minus the lowest, and the highest, concentration at the solid. Means over elements hide their ripples."""
        axis, c = self.beds[self.main].axis, y.beds[self.main].at_solid[-1]
        if axis.weno is not None:
            means = c
        else:
            weights = axis.weights[: axis.convection.shape[1]]
            means = jnp.sum(c.reshape(len(c), -1, len(weights)) * (weights / weights.sum()), axis=-1)
        return jnp.max(np.array([-1.0, 1.0])[:, None, None] * means, axis=-1)


_SAMPLES = np.linspace(0.125, 0.875, 4)[:, None]
