"""What the rate laws share: checks of their parameters, and terms that are continued outside the physical range."""

from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array

from gprjax.column.model.feed import Values
from gprjax.core.checks import checked, on_device, one_each
from gprjax.core.errors import InputError

Flags = bool | Sequence[bool]


def uniform_nbound(ka: Values, nbound: Sequence[int] | None, sites: int) -> tuple[int, ...]:
    """The number of states of each component, where all that bind have the same number, up to `sites`."""
    given = (1,) * checked(ka, "ka").size if nbound is None else tuple(int(count) for count in nbound)
    counts = set(given) - {0}
    if len(counts) != 1 or not 0 < max(counts) <= sites:
        allowed = "0 or 1" if sites == 1 else "0 or the number of site types"
        raise InputError(f"nbound must be {allowed} for each component, and not all zero, but is {given}.")
    return given


def per_state(value: Values, states: int, name: str, demand: str = "zero or positive") -> Array:
    return on_device(one_each(checked(value, name, demand), states, name, "bound state"))


def like(q: Array, *parameters: Array) -> list[Array]:
    """Vectors of parameters, with as many axes as `q`."""
    return [jnp.expand_dims(parameter, range(q.ndim - 1)) for parameter in parameters]


def same_points(c: Array, q: Array) -> tuple[Array, Array]:
    """Concentrations and loadings at the same points."""
    c, q = jnp.asarray(c), jnp.asarray(q)
    points = jnp.broadcast_shapes(c.shape[:-1], q.shape[:-1])
    return jnp.broadcast_to(c, points + c.shape[-1:]), jnp.broadcast_to(q, points + q.shape[-1:])


def of_states(c: Array, nbound: tuple[int, ...]) -> Array:
    """The concentration of each state's component."""
    if set(nbound) == {1}:
        return c
    return jnp.stack([c[..., i] for i, count in enumerate(nbound) for _ in range(count)], axis=-1)


def encounters(c: Array, free: Array) -> Array:
    """`c * free`, but never positive where both are negative: a solver could settle on that false equilibrium."""
    return jnp.where((c < 0) & (free < 0), -1, 1) * c * free


def odd_power(base: Array, exponent: Array) -> Array:
    """Continued as an odd function, since a solver may step slightly below zero."""
    return jnp.sign(base) * jnp.exp(exponent * jnp.log(jnp.where(base == 0, 1, jnp.abs(base))))


def nbound_after(leading: tuple[int, ...], roles: str, ka: Values, nbound: Sequence[int] | None) -> tuple[int, ...]:
    """`nbound` for a law whose first components have fixed `roles`, and the numbers of states in `leading`."""
    if nbound is not None and tuple(nbound[: len(leading)]) != leading:
        raise InputError(f"{roles} Start nbound with {', '.join(map(str, leading))}.")
    return (*leading, *uniform_nbound(ka, None if nbound is None else nbound[len(leading) :], sites=1))
