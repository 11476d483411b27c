"""The default isotherm: for each bound state, a weighted mean of the best few variants of a physical curve."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from gprjax.binding.base import AbstractIsotherm, Inputs, Loadings
from gprjax.binding.measurements import Measurements, owners
from gprjax.binding.physical.sites.curve import SEGMENTS, Curve, Frame, curve, linearise
from gprjax.core.checks import on_device
from gprjax.core.fields import fixed
from gprjax.core.labels import Labels
from gprjax.core.solved import Solved
from gprjax.inference.least_squares import LinearFit, descend

_ANCHORS = 64
_CORRECTIONS = 20


class Evidence(eqx.Module):
    """What a fit found out beside the curve. Errors and noise are fractions of each state's largest loading."""

    variants: tuple[str, ...] = eqx.field(static=True)
    probability: Float[Array, "states variants"]
    log_evidence: Float[Array, "states variants"]
    leave_one_out: Float[Array, "states variants"]
    noise: Float[Array, "states 2"]  # absolute and relative; zeros if standard deviations were given
    residuals: Float[Array, "points states"]  # leave-one-out, in the loading's units


def split_inputs(
    x: Any, nbound: tuple[int, ...]
) -> tuple[Float[Array, "states points"], Float[Array, "states others points"]]:
    """Each state's own concentration, and its other inputs."""
    order = np.array([[own, *np.delete(np.arange(x.shape[1]), own)] for own in owners(nbound)])
    columns = x.T[None] if order.shape == (1, 1) else x.T[order]
    return columns[:, 0], columns[:, 1:]


class ShapedIsotherm(AbstractIsotherm, Solved):
    """The result of `fit_isotherm` by default. Any values of `coefficients` keep its shape guarantees.

    Each member's coefficients have a normal posterior with the covariance `root @ root.T`. `data` and `evidence` are
    a record of the fit, and changing them changes no loading.
    """

    records: ClassVar[tuple[str, ...]] = ("data", "evidence", "labels")

    _: KW_ONLY
    coefficients: Float[Array, "states members coefficients"]
    root: Float[Array, "states members coefficients rank"] = fixed()
    weights: Float[Array, "states members"] = fixed()
    may_fall: Float[Array, "states members"] = fixed()
    frame: Frame = fixed()  # with a leading axis of states
    data: Measurements = fixed()
    evidence: Evidence | None = fixed()
    nbound: tuple[int, ...] = eqx.field(static=True)
    labels: Labels | None = eqx.field(static=True)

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
        arrays = jax.tree.map(on_device, (coefficients, root, weights, may_fall, frame, data, evidence))
        self.coefficients, self.root, self.weights, self.may_fall, self.frame, self.data, self.evidence = arrays
        self.nbound, self.labels = nbound, labels
        self.keep()

    @property
    def nconditions(self) -> int:
        return self.frame.low.shape[-1] + 1 - len(self.nbound)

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
        return self._mixed(values).T * self.frame.largest_q

    def variance_rows(self, x: Inputs) -> Loadings:
        def member(
            c: Array, others: Array, vector: Array, frame: Frame, falls: Array, root: Array
        ) -> tuple[Array, Array]:
            values, jacobian = linearise(vector, frame, falls, c, others)
            return values, jnp.sum((jacobian @ root) ** 2, axis=1)

        values, variances = self._over_members(
            member, x, self.coefficients, self.solution.frame, self.may_fall, self.root
        )
        disagreement = (values - self._mixed(values)[:, None]) ** 2
        return self._mixed(variances + disagreement).T * self.frame.largest_q**2

    def draw(self, key: PRNGKeyArray) -> Self:
        """One member per state, by its weight, with coefficients drawn from its posterior."""
        x = jnp.hstack([self.data.c, self.data.conditions])
        anchors = x[np.linspace(0, len(x) - 1, min(len(x), _ANCHORS)).round().astype(int)]

        def state(key: PRNGKeyArray, weights: Array, frame: Frame, c: Array, others: Array, *members: Array) -> Any:
            choice, shake = jax.random.split(key)
            index = jax.random.categorical(choice, jnp.log(weights))
            mode, root, may_fall = (array[index] for array in members)
            white = jax.random.normal(shake, root.shape[1:])
            vector = _along_the_data(lambda vector: linearise(vector, frame, may_fall, c, others), mode, root, white)
            return vector[None], may_fall[None]

        keys = jax.random.split(key, len(self.weights))
        members = self.coefficients, self.root, self.may_fall
        vectors, may_fall = jax.vmap(state)(
            keys, self.weights, self.frame, *split_inputs(anchors, self.nbound), *members
        )
        certain, whole = jnp.zeros((*vectors.shape, 1)), jnp.ones_like(may_fall)
        return type(self)(vectors, certain, whole, may_fall, self.frame, self.data, None, self.nbound, self.labels)

    def leave_one_out(self) -> Float[Array, "points states"]:
        """Each measured loading minus its prediction from the other rows, by linearising the fit. NaN if unknown."""
        return self.evidence.residuals if self.evidence else jnp.full(self.data.q.shape, jnp.nan)

    def summary(self) -> str:
        lines = ["Shaped GP isotherm." if self.root.shape[-1] > 1 else "Posterior draw of a shaped GP isotherm."]
        for state, label in enumerate(self.names.outputs if self.evidence else ()):
            lines += [f"{label}: {line}" if i == 0 else f"  {line}" for i, line in enumerate(self._findings(state))]
        return "\n".join(lines)

    def _findings(self, state: int) -> list[str]:
        assert self.evidence is not None
        if np.asarray(self.frame.largest_q)[state] == 0:
            return ["zero, as every measured loading is"]
        found = jax.tree.map(
            lambda array: np.asarray(array)[state], eqx.tree_at(lambda e: e.residuals, self.evidence, None)
        )
        order = np.argsort(-found.probability)
        chosen = [f"{found.variants[i]} {found.probability[i]:.0%}" for i in order if found.probability[i] >= 0.005]
        lines = [f"kernel chosen by evidence: {', '.join(chosen)}"]
        if np.any(np.asarray(self.may_fall)[state] * np.asarray(self.weights)[state]):
            lines.append("the data plainly fall, so this curve follows them and has no shape guarantee")
        if np.isnan(found.leave_one_out).all():
            return lines
        absolute, relative = found.noise
        largest = np.asarray(self.frame.largest_q)[state]
        lines.append(
            f"noise {absolute * largest:.3g} absolute and {relative:.2%} relative" if absolute else "noise as given"
        )
        error = np.sqrt(np.nanmean(np.asarray(self.evidence.residuals)[:, state] ** 2)) / largest
        lines.append(f"leave-one-out error {error:.2%} of the largest loading")
        if "langmuir" in found.variants and len(found.variants) > 1:
            index = found.variants.index("langmuir")
            behind = found.log_evidence[order[0]] - found.log_evidence[index]
            verdict = (
                "the simple formula is enough" if behind < 2 else f"the GP is better, by {behind:.1f} in log evidence"
            )
            lines.append(f"Langmuir's is {found.leave_one_out[index]:.2%}: {verdict}")
        return lines


def _along_the_data(
    linearised: Callable[[Array], tuple[Array, Array]], mode: Array, root: Array, white: Array
) -> Array:
    """The coefficients nearest `mode + root @ white` whose curve moves, at the data, as far as the linearised one.

    Poorly known coefficients trade off along curved valleys, which a normal draw would leave.
    """
    values, jacobian = linearised(mode)
    target = values + jacobian @ root @ white
    band = jnp.sqrt(jnp.sum((jacobian @ root) ** 2, axis=1))
    leeway = 0.3 * band + 1e-3 * jnp.max(band) + 1e-12

    def linear_fit(trial: Array, fitted: tuple[Array, Array]) -> LinearFit:
        return LinearFit(fitted[1] @ root / leeway[:, None], (target - fitted[0]) / leeway, trial - white)

    # From the mode, the first step heads for the plain normal draw.
    found = descend(lambda trial: linearised(mode + root @ trial), linear_fit, 0 * white, 0.0, 0.01, _CORRECTIONS)
    return mode + root @ found.point
