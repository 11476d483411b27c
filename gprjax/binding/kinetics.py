"""The linear-driving-force rate law around an isotherm (Glueckauf and Coates, 1947).

A loading moves towards its equilibrium value at a rate proportional to its distance from it. This is how CADET runs
its GP binding, and it turns any isotherm into a `RateLaw` that a column can use.
"""

from collections.abc import Sequence
from functools import partial

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from gprjax.binding.arguments import broadcast_rows, last_axis
from gprjax.binding.base import AbstractIsotherm, checked_inputs
from gprjax.binding.measurements import checked_nbound, owners
from gprjax.binding.plain.isotherm import Isotherm
from gprjax.binding.rate_law import RateLaw, residual_jacobian
from gprjax.core.blocks import over_rows
from gprjax.core.checks import as_flags, checked, on_device, one_each
from gprjax.core.compiled import compiled
from gprjax.core.display import Summarised
from gprjax.core.errors import InputError
from gprjax.core.fields import positive
from gprjax.core.pointwise import PointwiseModel, at_points

# Fewer rows than this are differentiated in one piece, since a loop over blocks would cost more than the cache saves.
_SMALLEST_BLOCK = 4096


class Binding(RateLaw, Summarised, PointwiseModel):
    """`dq_j/dt = -r_j`, with the residual `r_j = kkin_i (q_j - q*_j(c))` and i the component of state j.

    `kkin` (1/s) is one rate, or one per component. `kinetic` is one flag, or one per state; false means rapid
    equilibrium, `r_j = 0`. `nbound` is the isotherm's, and must agree with it if both are given.

    At rapid equilibrium, the isotherm's `imbalance_rows` stands in for `q - q*(c)`. The two are the same unless the
    isotherm is defined by an equation in c and q, which the column then solves with no root found for q*.
    """

    isotherm: AbstractIsotherm
    kkin: Float[Array, " components"] = positive()
    kinetic: tuple[bool, ...] = eqx.field(static=True, kw_only=True)

    def __init__(
        self,
        isotherm: AbstractIsotherm,
        kkin: ArrayLike | Sequence[ArrayLike],
        nbound: Sequence[int] | None = None,
        kinetic: bool | Sequence[bool] = True,
    ) -> None:
        if not isinstance(isotherm, AbstractIsotherm):
            raise InputError("Binding needs an isotherm. Wrap a function of c in gprjax.FunctionIsotherm first.")
        if isotherm.nconditions:
            raise InputError(
                "This isotherm has open conditions. Fix them with isotherm.at(levels), or let one follow a component "
                "with isotherm.following(name)."
            )
        components, states = len(isotherm.nbound), sum(isotherm.nbound)
        unassigned = isinstance(isotherm, Isotherm) and not isotherm.assigned
        if nbound is not None or (unassigned and components > 1):
            nbound = checked_nbound(nbound, components, states)
            if nbound != isotherm.nbound:
                if not (isinstance(isotherm, Isotherm) and unassigned):
                    raise InputError(
                        f"nbound is {list(nbound)}, but the isotherm's is {list(isotherm.nbound)}. Omit it."
                    )
                isotherm = isotherm.with_nbound(nbound)
        self.isotherm = isotherm
        self.kkin = on_device(one_each(checked(kkin, "kkin", "zero or positive"), components, "kkin", "component"))
        self.kinetic = as_flags(kinetic, states, "kinetic", "bound state")

    @property
    def nbound(self) -> tuple[int, ...]:
        return self.isotherm.nbound

    def residual(self, c: ArrayLike, q: ArrayLike) -> Float[Array, "... states"]:
        """r at concentrations c (..., components) and loadings q (..., states)."""
        return at_points(_residual, self, _checked(self, c, q))

    def jacobian(
        self, c: ArrayLike, q: ArrayLike
    ) -> tuple[Float[Array, "... states components"], Float[Array, "... states states"]]:
        """dr/dc and dr/dq at each point."""
        return at_points(_jacobian, self, _checked(self, c, q))

    def summary(self) -> str:
        modes = ", ".join("kinetic" if flag else "rapid equilibrium" for flag in self.kinetic)
        return f"Binding with kkin {np.asarray(self.kkin)} 1/s ({modes}).\n{self.isotherm.summary()}"


def _checked(binding: Binding, c: ArrayLike, q: ArrayLike) -> list[Array]:
    return broadcast_rows(
        c=checked_inputs(binding.isotherm, c), q=last_axis(q, sum(binding.nbound), "q", "bound state")
    )


@compiled
def _residual(binding: Binding, c: Array, q: Array) -> Array:
    rates = jnp.stack([binding.kkin[i] for i in owners(binding.nbound)])
    return jnp.broadcast_to(rates, q.shape) * _driving_force(binding, c, q)


def _driving_force(binding: Binding, c: Array, q: Array) -> Array:
    """q - q*(c) for the kinetic states, and the isotherm's own equation for those at rapid equilibrium."""
    isotherm = binding.isotherm
    if all(binding.kinetic):
        return q - isotherm.loading(c)
    imbalance = isotherm.imbalance_rows(c.reshape(-1, c.shape[-1]), q.reshape(-1, q.shape[-1])).reshape(q.shape)
    if not any(binding.kinetic):
        return imbalance
    return jnp.where(jnp.broadcast_to(np.array(binding.kinetic), q.shape), q - isotherm.loading(c), imbalance)


@compiled
def _jacobian(binding: Binding, c: Array, q: Array) -> tuple[Array, Array]:
    components = c.shape[-1]

    def block(rows: Array) -> tuple[Array, Array]:
        return residual_jacobian(partial(_residual, binding), rows[:, :components], rows[:, components:])

    row_cost = binding.isotherm.row_cost * components
    return over_rows(block, jnp.concatenate([c, q], axis=-1), row_cost, _SMALLEST_BLOCK)
