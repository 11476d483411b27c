"""The partition form as an isotherm."""

from dataclasses import KW_ONLY
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from gprjax.binding.base import Inputs, Loadings
from gprjax.binding.measurements import Measurements, competition_is_measured
from gprjax.binding.physical.base import Evidence, ShapedIsotherm, along_the_data
from gprjax.binding.physical.constants.curves import MemberCurves
from gprjax.binding.physical.partition.curve import ByState, Conditions, PartitionFrame, PartitionLaw, Reading
from gprjax.binding.physical.table import member
from gprjax.core.fields import fixed
from gprjax.core.labels import Labels
from gprjax.inference.latent import Linearised


def split_binders(x: Any, nbound: tuple[int, ...]) -> tuple[ByState, Conditions]:
    """The concentrations of the components that bind, and all other inputs."""
    binders = np.flatnonzero(nbound)
    return x.T[binders], x.T[np.delete(np.arange(x.shape[1]), binders)]


def linearise(
    vector: Array,
    frame: PartitionFrame,
    reading: Reading,
    c: ByState,
    conditions: Conditions,
    line: tuple[ByState, ByState] | None = None,
) -> Linearised:
    """What `PartitionLaw` gives, state after state, and its derivatives by the coefficients and by each state's c."""
    total, ratio = line or (c, jnp.zeros_like(c))

    def loadings(vector: Array, shift: Array) -> tuple[Array, Array]:
        q = PartitionLaw.of(vector, frame, reading)(c, conditions, (total + shift[:, None], ratio))
        return q, q

    states = len(total)
    joint = jnp.append(vector, jnp.zeros(states))
    slopes, q = jax.jacfwd(lambda joint: loadings(joint[:-states], joint[-states:]), has_aux=True)(joint)
    by_total = jnp.diagonal(slopes[..., -states:], axis1=0, axis2=2).T
    by_c = by_total / jnp.maximum(1 - ratio * by_total, 1e-12)
    return Linearised(q.ravel(), slopes[..., :-states].reshape(q.size, -1), by_c.ravel())


class PartitionIsotherm(ShapedIsotherm):
    """One law for all states. `coefficients` (members, coefficients) are those of the best few variants, best first.

    The loadings are the best variant's, since each costs a root. The others widen the band, and take part in draws.
    """

    _: KW_ONLY
    root: Float[Array, "members coefficients rank"] = fixed()
    weights: Float[Array, " members"] = fixed()
    readings: Reading = fixed()  # with a leading axis of members
    frame: PartitionFrame = fixed()

    def __init__(
        self,
        coefficients: Any,
        root: Any,
        weights: Any,
        readings: Reading,
        frame: PartitionFrame,
        data: Measurements,
        evidence: Evidence | None,
        nbound: tuple[int, ...],
        labels: Labels | None = None,
    ) -> None:
        members = {"coefficients": coefficients, "root": root, "weights": weights, "readings": readings}
        self._take(nbound, labels, frame=frame, data=data, evidence=evidence, **members)

    @property
    def nconditions(self) -> int:
        return self.frame.low.shape[-1] - self.nbound.count(0)

    @property
    def largest_q(self) -> Float[Array, " states"]:
        return self.frame.largest_q

    @property
    def row_cost(self) -> int:
        return 16 * sum(self.nbound) + self.frame.knots.shape[-2]

    @property
    def variance_cost(self) -> int:
        return self.coefficients.size * sum(self.nbound)

    def solve(self) -> PartitionLaw:
        return PartitionLaw.of(self.coefficients[0], self.frame, member(self.readings, 0))

    def _scaled(self, x: Inputs) -> tuple[ByState, Conditions]:
        c, conditions = split_binders(x, self.nbound)
        return c / self.frame.largest_c[:, None], conditions

    def mean_rows(self, x: Inputs) -> Loadings:
        return self.solution(*self._scaled(x)).T * self.largest_q[None, :]

    def imbalance_rows(self, x: Inputs, q: Loadings) -> Loadings:
        largest = self.largest_q[None, :]
        return self.solution.imbalance(*self._scaled(x), (q / largest).T).T * largest

    def variance_rows(self, x: Inputs) -> Loadings:
        def one_member(vector: Array, reading: Reading, root: Array) -> tuple[Array, Array]:
            values, jacobian, _ = linearise(vector, self.frame, reading, *self._scaled(x))
            return values, jnp.sum((jacobian @ root) ** 2, axis=1)

        values, variances = jax.vmap(one_member)(self.coefficients, self.readings, self.root)
        variance = self.weights @ (variances + (values - values[:1]) ** 2)
        return variance.reshape(-1, len(x)).T * self.largest_q[None, :] ** 2

    def member_curves(self, x: Inputs) -> MemberCurves:
        c, conditions = self._scaled(x)
        full = jnp.isinf(c)

        def loadings(vector: Array, reading: Reading) -> tuple[ByState, ByState]:
            law = PartitionLaw.of(vector, self.frame, reading)
            q = jnp.where(full, law.capacity(conditions), law(jnp.where(full, 0, c), conditions))
            q = q * self.largest_q[:, None]
            return q, q

        slopes, values = jax.vmap(jax.jacfwd(loadings, has_aux=True), out_axes=1)(self.coefficients, self.readings)
        moves = jnp.einsum("smpk,mkr->smpr", slopes, self.root)
        return MemberCurves(jnp.broadcast_to(self.weights, values.shape[:2]), values, moves)

    @property
    def salt(self) -> int | None:
        """The input that is named like a salt, or else one that acts through its logarithm in the best variant."""
        others = np.delete(np.arange(len(self.names.inputs)), np.flatnonzero(self.nbound))
        logarithmic = others[np.asarray(self.readings.logarithmic)[0] > 0].tolist()
        named = super().salt
        return logarithmic[0] if named is None and logarithmic else named

    def draw(self, key: PRNGKeyArray) -> Self:
        """One member, by its weight, with coefficients drawn from its posterior."""
        choice, shake = jax.random.split(key)
        index = jax.random.categorical(choice, jnp.log(self.weights))
        mode, root, reading = member((self.coefficients, self.root, self.readings), index)
        c, conditions = self._scaled(self._anchors())
        white = jax.random.normal(shake, root.shape[1:])

        def linearised(vector: Array) -> Linearised:
            return linearise(vector, self.frame, reading, jnp.abs(c), conditions)

        vector = along_the_data(linearised, mode, root, white)[None]
        certain, readings = jnp.zeros((*vector.shape, 1)), member(reading, None)
        return type(self)(vector, certain, jnp.ones(1), readings, self.frame, self.data, None, self.nbound, self.labels)

    def _remarks(self) -> list[str]:
        from_chromatograms = np.isnan(np.asarray(self.data.q)).all(axis=1).any()  # whose rows have no loadings
        if from_chromatograms or competition_is_measured(self.data, self.nbound):
            return []
        return [
            "Competition was not measured. It is predicted on the assumption that the components share one surface."
        ]
