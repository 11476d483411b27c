"""A feed as the integrator sees it: sections that end at the last output time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from gprjax.column.model.feed import HIGHEST_DEGREE, Feed
from gprjax.core.checks import array_module

# The middles of a section's four quarters, at which its mean size is judged.
_SAMPLES = np.linspace(0.125, 0.875, 4)


class Schedule(NamedTuple):
    """When each section starts, how long it lasts, and what flows in it. Units are those of `Feed`."""

    starts: Float[Array, " sections"]
    durations: Float[Array, " sections"]  # zero for the sections after the last output
    flow: Float[Array, " sections"]
    coefficients: Float[Array, "sections powers components"]
    valid: Bool[Array, ""]  # whether the feed and the output times are physical

    @classmethod
    def of(cls, feed: Feed, times: Float[Array | np.ndarray, " times"]) -> "Schedule":
        """The feed up to the last of `times`. The last section is stretched if they end a little after it."""
        xp = array_module(feed, times)
        switches, times = xp.asarray(feed.switch_times), xp.asarray(times)
        starts, last = switches[:-1], times[-1]
        ends = xp.append(xp.where(switches[1:-1] < last, switches[1:-1], last), last)
        durations = xp.where(starts < last, ends - starts, 0)
        flow, coefficients = xp.broadcast_to(xp.asarray(feed.flow), starts.shape), xp.asarray(feed.coefficients)

        # Constructors cannot check traced values, and nothing checks a leaf that was replaced.
        lengths = xp.asarray(feed.durations)
        amounts = xp.concatenate([lengths, flow, xp.diff(times, prepend=starts[:1])])
        valid = xp.all((amounts >= 0) & (amounts < np.inf)) & xp.all(xp.isfinite(coefficients))
        valid &= (durations[0] > 0) & xp.all(lengths > 0)
        return cls(starts, durations, flow, coefficients, valid)

    def padded(self, sections: int) -> "Schedule":
        """A concrete schedule with empty sections added, and every polynomial written as a cubic."""

        def pad(values: Array, *shape: int) -> np.ndarray:
            padded = np.zeros((sections, *shape))
            padded[tuple(map(slice, values.shape))] = values
            return padded

        coefficients = pad(self.coefficients, HIGHEST_DEGREE + 1, self.components)
        return self._make([pad(self.starts), pad(self.durations), pad(self.flow), coefficients, self.valid])

    @property
    def components(self) -> int:
        return self.coefficients.shape[-1]

    @property
    def sections(self) -> Int[Array, ""]:
        """How many are run."""
        return jnp.sum(self.durations > 0)

    @property
    def volumes(self) -> Float[Array, " sections"]:
        """The liquid that enters in each section (m³)."""
        return self.flow * self.durations

    def concentration(self, section: Int[Array, ""], time: Float[Array, "*times"]) -> Float[Array, "*times components"]:
        """The feed at times since the section's start."""
        time = time[..., None]
        value = jnp.zeros_like(time)
        for coefficient in self.coefficients[section][::-1]:
            value = value * time + jnp.expand_dims(coefficient, range(time.ndim - 1))
        return value

    def in_every_section(self, time: Float[Array, "sections *times"]) -> Float[Array, "sections *times components"]:
        """`concentration` for all sections, each at its own times."""
        return jax.vmap(self.concentration)(jnp.arange(len(self.flow)), time)

    def fed(self) -> Float[Array, " components"]:
        """The amount that enters during the run."""
        powers = range(1, self.coefficients.shape[1] + 1)
        integrals = jnp.stack([self.flow * self.durations**power / power for power in powers], axis=1)
        return jnp.sum(integrals[..., None] * self.coefficients, axis=(0, 1))

    def turnover(self) -> Float[Array, " components"]:
        """Roughly what `fed` would be if negative concentrations counted as positive."""
        samples = self.in_every_section(self.durations[:, None] * _SAMPLES[None])
        return jnp.sum(self.volumes[:, None] * jnp.abs(samples).mean(axis=1), axis=0)
