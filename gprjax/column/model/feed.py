"""What enters a process: concentrations that are piecewise polynomials in time, and a flow for each section."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gprjax.core.checks import array_module, as_array, checked, on_device, one_each
from gprjax.core.errors import InputError
from gprjax.core.fields import fixed, positive

Values = ArrayLike | Sequence[Any]  # a number, an array, or lists of these to any depth

HIGHEST_DEGREE = 3  # of a section's polynomial, as in CADET


class Feed(eqx.Module):
    """Sections that follow one another from the time `start`.

    `durations` (sections,) are in s, and `flow` is in m³/s: one value, or one per section. `concentrations`
    (sections, components) hold at each section's start, in the binding's unit. `ramps` (sections, degree, components)
    are the coefficients of t, t² and t³, with t counted from the section's start; (sections, components) gives slopes.
    """

    _: KW_ONLY
    durations: Float[Array, " sections"] = positive()
    concentrations: Float[Array, "sections components"]
    flow: Float[Array, "*sections"] = positive()
    ramps: Float[Array, "sections degree components"] | None
    start: Float[Array, ""] = fixed()

    def __init__(
        self, durations: Values, concentrations: Values, flow: Values, ramps: Values | None = None, start: Values = 0.0
    ) -> None:
        lengths = checked(durations, "durations", "positive").reshape(-1)
        sections = len(lengths)
        c = checked(concentrations, "concentrations")
        if c.ndim < 2 and c.size and sections in (1, c.size):
            c = c.reshape(sections, -1)  # a vector is one section's components, or one component's sections
        if c.ndim != 2 or len(c) != sections or not c.size:
            raise InputError(
                f"concentrations has the shape {c.shape}. Give one row per section ({sections}) and one column per "
                "component."
            )
        rate = checked(flow, "flow", "zero or positive")
        self.flow = on_device(one_each(rate, sections, "flow", "section") if rate.ndim else rate)
        self.durations, self.concentrations = on_device(lengths), on_device(c)
        self.ramps = None if ramps is None else _ramps(checked(ramps, "ramps"), *c.shape)
        self.start = as_array(start, "start")

    @classmethod
    def steps(cls, steps: Sequence[Sequence[Values]], flow: Values) -> "Feed":
        """From `(duration, concentration)` for a constant section and `(duration, first, last)` for a gradient."""
        if not steps or any(len(step) not in (2, 3) for step in steps):
            raise InputError("Each step must be (duration, concentration) or (duration, first, last).")
        durations = checked([step[0] for step in steps], "durations", "positive")
        name = "A step's concentration"
        given = [checked(end, name, "zero or positive") for step in steps for end in (step[1], step[-1])]
        components = max(end.size for end in given)
        ends = checked([one_each(end, components, name, "component") for end in given], "steps")
        first, last = ends[::2], ends[1::2]
        has_gradient = any(len(step) == 3 for step in steps)
        slopes = (last - first) / durations[:, None] if has_gradient else None
        return cls(durations, first, flow, slopes)

    @classmethod
    def pulse(cls, concentration: Values, duration: Values, end: Values, flow: Values, buffer: Values = 0.0) -> "Feed":
        """`concentration` for `duration` seconds, then `buffer` until the time `end`."""
        rest = checked(checked(end, "end") - checked(duration, "duration"), "end - duration", "positive")
        return cls.steps([(duration, concentration), (rest, buffer)], flow)

    @classmethod
    def load_wash_elute(
        cls, load: Sequence[Values], wash: Sequence[Values], elute: Sequence[Values], flow: Values
    ) -> "Feed":
        """Three `steps`. A salt gradient is `elute=(duration, first, last)`."""
        return cls.steps([load, wash, elute], flow)

    @classmethod
    def closed(cls, duration: Values, components: int = 1) -> "Feed":
        """No flow at all, for batch uptake in a tank."""
        return cls([duration], np.zeros((1, components)), 0.0)

    @property
    def components(self) -> int:
        """How many components there are."""
        return self.concentrations.shape[-1]

    @property
    def switch_times(self) -> Float[Array, " sections+1"]:
        """The start of every section, and the end of the last."""
        xp = array_module(self.start, self.durations)
        return xp.cumsum(xp.append(xp.asarray(self.start), xp.asarray(self.durations)))

    @property
    def coefficients(self) -> Float[Array, "sections degree+1 components"]:
        """Each section's polynomial, from the constant upwards."""
        xp = array_module(self.concentrations, self.ramps)
        constant = xp.asarray(self.concentrations)[:, None]
        return constant if self.ramps is None else xp.concatenate([constant, xp.asarray(self.ramps)], axis=1)

    def __call__(self, times: Values) -> Float[Array, "*times components"]:
        """The concentrations at `times`."""
        times, switches = jnp.asarray(checked(times, "times")), jnp.asarray(self.switch_times)
        section = jnp.searchsorted(switches[1:-1], times, side="right")
        polynomials = jnp.moveaxis(jnp.asarray(self.coefficients)[section], -2, 0)
        return jnp.polyval(polynomials[::-1], (times - switches[section])[..., None])


def _ramps(ramps: Array | np.ndarray, sections: int, components: int) -> Float[Array, "sections degree components"]:
    if ramps.shape == (sections, components) or (ramps.shape == (sections,) and components == 1):
        ramps = ramps.reshape(sections, 1, components)
    if ramps.ndim != 3 or ramps.shape[::2] != (sections, components) or not 1 <= ramps.shape[1] <= HIGHEST_DEGREE:
        raise InputError(
            f"ramps has the shape {ramps.shape}. Give slopes as ({sections}, {components}), or up to three "
            f"coefficients as ({sections}, degree, {components})."
        )
    return on_device(ramps)
