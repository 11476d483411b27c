"""What a column needs of a binding, and the one definition of a binding's Jacobian.

A rate law is a residual r(c, q) with one entry for each bound state. A kinetic state follows dq/dt = -r. A state at
rapid equilibrium obeys the equation r = 0, which the column solves together with transport, so a law never has to
find a root itself.
"""

from abc import abstractmethod
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gprjax.core.checks import as_flags
from gprjax.core.errors import InputError

# Up to this many directions are differentiated one after another. Under `vmap`, XLA transposes a GP's kernel matrix for
# each direction, which takes longer than computing it. Beyond this, the longer program costs more than that.
_FEW_DIRECTIONS = 4


class RateLaw(eqx.Module):
    """The base class of bindings. A subclass defines `nbound`, `kinetic` and `residual`.

    `nbound` counts the bound states of each component. `kinetic` has one flag for each state, or one for all; false
    means rapid equilibrium.
    """

    nbound: eqx.AbstractVar[tuple[int, ...]]
    kinetic: eqx.AbstractVar[tuple[bool, ...]]

    @abstractmethod
    def residual(self, c: Float[Array, "... components"], q: Float[Array, "... states"]) -> Float[Array, "... states"]:
        """Minus dq/dt for a kinetic state. For a state at rapid equilibrium, anything that is zero at equilibrium."""

    @property
    def dependent_states(self) -> tuple[int, ...]:
        """The states that follow from the other loadings, as the salt's does on an ion exchanger."""
        return ()

    def balanced(self, c: Float[Array, "... components"], q: Float[Array, "... states"]) -> Float[Array, "... states"]:
        """`q` with its `dependent_states` computed from the others, in the liquid `c`. A run starts from these."""
        return q


class _Adapted(RateLaw):
    """A pytree that has `nbound`, `kinetic` and `residual` without deriving from `RateLaw`."""

    law: RateLaw

    @property
    def nbound(self) -> tuple[int, ...]:
        return tuple(self.law.nbound)

    @property
    def kinetic(self) -> tuple[bool, ...]:
        return as_flags(self.law.kinetic, sum(self.nbound), "kinetic", "bound state")

    def residual(self, c: Float[Array, "... components"], q: Float[Array, "... states"]) -> Float[Array, "... states"]:
        return self.law.residual(c, q)


def as_rate_law(binding: RateLaw) -> RateLaw:
    """`binding` with all the members of a `RateLaw`, or an error if it lacks one that has no default."""
    if isinstance(binding, RateLaw):
        return binding
    if not all(hasattr(binding, name) for name in ("residual", "nbound", "kinetic")):
        raise InputError(
            f"A binding needs residual, nbound and kinetic, which {type(binding).__name__} lacks. "
            "Wrap an isotherm as Binding(isotherm, kkin)."
        )
    return _Adapted(binding)


def residual_jacobian(
    residual: Callable[[Array, Array], Array], c: Array, q: Array, axis: int = -1
) -> tuple[Array, Array]:
    """dr/dc and dr/dq at every point, by forward-mode differentiation of `residual(c, q)`.

    Components and states lie along `axis`, and all other axes count points. In the results, that axis is replaced by
    two: (states, components) and (states, states). Points are independent, so moving one input at all points at once
    gives a column of every point's Jacobian.
    """
    by_c = _pointwise_jacobian(lambda c: residual(c, q), c, axis % c.ndim)
    by_q = _pointwise_jacobian(lambda q: residual(c, q), q, axis % q.ndim)
    return by_c, by_q


def _pointwise_jacobian(function: Callable[[Array], Array], x: Array, axis: int) -> Array:
    _, push_forward = jax.linearize(function, x)
    other_axes = [each for each in range(x.ndim) if each != axis]

    def along(direction: Array | np.ndarray) -> Array:
        return push_forward(jnp.broadcast_to(jnp.expand_dims(direction, other_axes), x.shape))

    directions = np.eye(x.shape[axis])
    if len(directions) <= _FEW_DIRECTIONS:
        return jnp.stack([along(direction) for direction in directions], axis=axis + 1)
    return jax.vmap(along, out_axes=axis + 1)(directions)
