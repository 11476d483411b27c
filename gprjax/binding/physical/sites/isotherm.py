"""The site form as an isotherm: for each bound state, a weighted mean of the best few variants of its curve."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from gprjax.binding.base import Inputs, Loadings
from gprjax.binding.measurements import Measurements, owners
from gprjax.binding.physical.base import Evidence, ShapedIsotherm, along_the_data
from gprjax.binding.physical.constants.curves import MemberCurves
from gprjax.binding.physical.sites.curve import SEGMENTS, Curve, Frame, curve, linearise
from gprjax.core.fields import fixed
from gprjax.core.labels import Labels

_SATURATING = 1e12  # times the largest concentration: as good as infinite, even for Tóth's slow approach


def split_inputs(
    x: Any, nbound: tuple[int, ...]
) -> tuple[Float[Array, "states points"], Float[Array, "states others points"]]:
    """Each state's own concentration, and its other inputs."""
    order = np.array([[own, *np.delete(np.arange(x.shape[1]), own)] for own in owners(nbound)])
    columns = x.T[None] if order.shape == (1, 1) else x.T[order]
    return columns[:, 0], columns[:, 1:]


class SiteIsotherm(ShapedIsotherm):
    """Each state has a few members, with `coefficients` (states, members, coefficients).

    A member's coefficients have a normal posterior with the covariance `root @ root.T`.
    """

    _: KW_ONLY
    root: Float[Array, "states members coefficients rank"] = fixed()
    weights: Float[Array, "states members"] = fixed()
    may_fall: Float[Array, "states members"] = fixed()
    frame: Frame = fixed()  # with a leading axis of states

    def __init__(
        self,
        coefficients: Any,
        root: Any,
        weights: Any,
        may_fall: Any,
        frame: Frame,
        data: Measurements,
        evidence: Evidence | None,
        nbound: tuple[int, ...],
        labels: Labels | None = None,
    ) -> None:
        members = {"coefficients": coefficients, "root": root, "weights": weights, "may_fall": may_fall}
        self._take(nbound, labels, frame=frame, data=data, evidence=evidence, **members)

    @property
    def nconditions(self) -> int:
        return self.frame.low.shape[-1] + 1 - len(self.nbound)

    @property
    def largest_q(self) -> Float[Array, " states"]:
        return self.frame.largest_q

    @property
    def row_cost(self) -> int:
        return self.weights.size * SEGMENTS

    @property
    def variance_cost(self) -> int:
        return self.coefficients.size

    def solve(self) -> Curve:
        return jax.vmap(jax.vmap(curve, (0, None, 0)))(self.coefficients, self.frame, self.may_fall)

    def _over_members(self, function: Callable[..., Any], x: Inputs, *arguments: Any) -> Any:
        """`function(c, others, *arguments)` for each state and member."""
        over_members = jax.vmap(function, (None, None, *[0] * len(arguments)))
        return jax.vmap(over_members)(*split_inputs(x, self.nbound), *arguments)

    def _mixed(self, values: Float[Array, "states members points"]) -> Float[Array, "states points"]:
        return jnp.sum(self.weights[:, :, None] * values, axis=1)

    def mean_rows(self, x: Inputs) -> Loadings:
        values = self._over_members(lambda c, others, member: member(c, others), x, self.solution)
        return self._mixed(values).T * self.largest_q[None, :]

    def variance_rows(self, x: Inputs) -> Loadings:
        moves, disagreement = self._doubts(x)
        return self._mixed(jnp.sum(moves**2, axis=-1) + disagreement**2).T * self.largest_q[None, :] ** 2

    def spread_rows(self, x: Inputs) -> Float[Array, "points states directions"]:
        """A root of the loadings' covariance: how they move along each independent direction of the posterior."""
        moves, disagreement = self._doubts(x)
        scale = jnp.sqrt(self.weights) * self.largest_q[:, None]
        spread = jnp.concatenate([moves, disagreement[..., None]], axis=-1) * scale[:, :, None, None]
        return jnp.moveaxis(spread, 2, 0).reshape(len(x), len(scale), -1)

    def _doubts(self, x: Inputs) -> tuple[Float[Array, "states members points rank"], Array]:
        """How each member moves along the directions of its posterior, and how far it is from the members' mean."""
        values, moves = self._linearised(x)
        return moves, values - self._mixed(values)[:, None]

    def member_curves(self, x: Inputs) -> MemberCurves:
        values, moves = self._linearised(jnp.where(jnp.isinf(x), _SATURATING * jnp.max(self.frame.largest_c), x))
        unit = self.largest_q[:, None, None]
        return MemberCurves(self.weights, values * unit, moves * unit[..., None])

    def _linearised(self, x: Inputs) -> tuple[Array, Float[Array, "states members points rank"]]:
        """Each member's loadings over the largest, and how they move along the directions of its posterior."""

        def member(c: Array, others: Array, vector: Array, frame: Frame, falls: Array, root: Array) -> Any:
            values, jacobian, _ = linearise(vector, frame, falls, c, others)
            return values, jacobian @ root

        return self._over_members(member, x, self.coefficients, self.solution.frame, self.may_fall, self.root)

    def draw(self, key: PRNGKeyArray) -> Self:
        """One member per state, by its weight, with coefficients drawn from its posterior."""

        def state(key: PRNGKeyArray, weights: Array, frame: Frame, c: Array, others: Array, *members: Array) -> Any:
            choice, shake = jax.random.split(key)
            index = jax.random.categorical(choice, jnp.log(weights))
            mode, root, may_fall = (array[index] for array in members)
            white = jax.random.normal(shake, root.shape[1:])
            vector = along_the_data(lambda vector: linearise(vector, frame, may_fall, c, others), mode, root, white)
            return vector[None], may_fall[None]

        keys = jax.random.split(key, len(self.weights))
        anchors = split_inputs(self._anchors(), self.nbound)
        members = self.coefficients, self.root, self.may_fall
        vectors, may_fall = jax.vmap(state)(keys, self.weights, self.frame, *anchors, *members)
        certain, whole = jnp.zeros((*vectors.shape, 1)), jnp.ones_like(may_fall)
        return type(self)(vectors, certain, whole, may_fall, self.frame, self.data, None, self.nbound, self.labels)

    def _findings(self, state: int) -> list[str]:
        first, *others = super()._findings(state)
        falls = np.any(np.asarray(self.may_fall)[state] * np.asarray(self.weights)[state])
        warning = ["the data plainly fall, so this curve follows them and has no shape guarantee"] if falls else []
        return [first, *warning, *others]
