"""The plain GP isotherm: one independent GP per bound state, with no shape imposed.

Each state is an exact `GP` of the regression package, and the states run together under `vmap`. Nothing binds without
concentration, so the loading is not the GP's f(c) but `f(c) - f(0)`, as in CADET.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, fields
from typing import NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

from gprjax.binding.base import AbstractIsotherm, Inputs, Loadings
from gprjax.binding.formulas import FunctionIsotherm
from gprjax.binding.measurements import Measurements, checked_labels, checked_nbound, checked_tables
from gprjax.binding.plain.expansion import Expansion, PlainDraw, per_state
from gprjax.core.checks import as_array, checked, on_device, one_each
from gprjax.core.compiled import compiled
from gprjax.core.errors import InputError
from gprjax.core.fields import fixed, observed, positive
from gprjax.core.labels import Labels
from gprjax.core.solved import Solved
from gprjax.inference import cholesky, triangular
from gprjax.inference.starts import spread
from gprjax.kernels import Kernel
from gprjax.regression.exact import GP, Factorised
from gprjax.regression.linalg import covariance
from gprjax.regression.posterior import Doubt

_SUPPORT = 64  # points per input that carry a draw's prior part
_SUPPORT_NOISE = 1e-11  # as a share of the largest prior variance, since those points lie too close to factorise

Result = TypeVar("Result")


class IsothermSolution(NamedTuple):
    gps: Factorised  # with a leading axis of states
    offset: Float[Array, " states"]


class Isotherm(Expansion, Solved):
    """One GP per bound state on shared inputs, exactly as given. The loading is `f(c) - f(0)`.

    `kernels` and `noise_variance` hold one entry per state, or one for all; noise may also be (points, states).
    A NaN in q is skipped for that state. `mean` is an isotherm, or a JAX function of one point, that the GP corrects.
    The kernels see `conditions` centred, with a spread of `condition_scale` times the concentrations' root mean square.
    `doubts`, which a fit supplies, say how uncertain each state's hyperparameters are. They change no loading, but
    widen the band and the draws.
    """

    _: KW_ONLY
    c: Float[Array, "points components"] = observed()
    q: Float[Array, "points states"] = observed()
    noise_variance: Float[Array, "*points states"] = positive()
    conditions: Float[Array, "points conditions"] = observed()
    doubts: tuple[Doubt, ...] | None = fixed()
    assigned: bool = eqx.field(static=True)

    def __init__(
        self,
        kernels: Kernel | Sequence[Kernel],
        c: ArrayLike,
        q: ArrayLike,
        noise_variance: ArrayLike | Sequence[ArrayLike],
        nbound: Sequence[int] | None = None,
        *,
        conditions: ArrayLike | None = None,
        condition_scale: ArrayLike | None = 1.0,
        mean: AbstractIsotherm | Callable[[Array], Array] | None = None,
        labels: Labels | None = None,
        doubts: Sequence[Doubt] | None = None,
    ) -> None:
        self.c, self.q, self.conditions = map(on_device, checked_tables(c, q, conditions))
        (_, components), states = self.c.shape, self.q.shape[1]
        self.kernels = tuple(kernels) if isinstance(kernels, Sequence) else (kernels,) * states
        if len(self.kernels) != states or not all(isinstance(kernel, Kernel) for kernel in self.kernels):
            raise InputError(f"kernels must be one kernel, such as MLP(), or a list of one per bound state ({states}).")
        noise = checked(noise_variance, "noise_variance", "zero or positive")
        noise = noise if noise.shape == self.q.shape else one_each(noise, states, "noise_variance", "bound state")
        self.noise_variance = on_device(noise)
        # Without nbound, which component a state belongs to stays open until a Binding says.
        self.assigned = nbound is not None
        if nbound is None and components != states:
            nbound = [states] + [0] * (components - 1)
        self.nbound = checked_nbound(nbound, components, states)
        self.labels = checked_labels(labels, self.nbound, self.nconditions, c, q, conditions)
        self.mean = as_mean(mean, self.nbound, self.nconditions)
        self.condition_scale = as_array(condition_scale, "condition_scale", "positive") if self.nconditions else None
        self.doubts = None if doubts is None else jax.tree.map(on_device, tuple(doubts))
        self.keep()

    def with_nbound(self, nbound: Sequence[int]) -> "Isotherm":
        """This isotherm with its states assigned to components."""
        options = {name: getattr(self, name) for name in ("conditions", "condition_scale", "mean", "labels", "doubts")}
        return Isotherm(self.kernels, self.c, self.q, self.noise_variance, nbound, **options)

    @property
    def data(self) -> Measurements:
        return Measurements(self.c, self.q, self.conditions)

    @property
    def nconditions(self) -> int:
        return self.conditions.shape[-1]

    @property
    def variance_cost(self) -> int:
        return self.q.size

    @property
    def _inputs(self) -> Inputs:
        return jnp.hstack([self.c, self.conditions])

    def _each_gp(self, function: Callable[..., Result], *arguments: PyTree) -> Result:
        """`function(gp, *arguments)` for each state's unsolved GP and its part of the arguments, stacked."""
        x, measured = self._scaled(self._inputs), jnp.where(jnp.isnan(self.q), 0.0, 1.0)
        targets = jnp.where(measured > 0, self.q - self._trend(self._inputs), 0)
        noise = jnp.broadcast_to(self.noise_variance, self.q.shape)

        def state(prior: tuple[Kernel, Doubt | None], y: Array, noise: Array, measured: Array, *own: PyTree) -> Result:
            gp = GP.unsolved(kernel=prior[0], doubt=prior[1], X=x, y=y, noise_variance=noise, measured=measured)
            return function(gp, *own)

        priors = list(zip(self.kernels, self.doubts or [None] * len(self.kernels), strict=True))
        return per_state(state, priors, targets.T, noise.T, measured.T, *arguments)

    def solve(self) -> IsothermSolution:
        def state(gp: GP) -> IsothermSolution:
            solved = gp.factorised()
            return IsothermSolution(solved, gp.kernel.expand(solved.weights, gp.X, jnp.zeros_like(gp.X[:1]))[0])

        return self._each_gp(state)

    @property
    def weights(self) -> Float[Array, "states points"]:
        """alpha: zero for a loading that was not measured."""
        return self.solution.gps.weights

    @property
    def offset(self) -> Float[Array, " states"]:
        """f(0), which the loading has subtracted."""
        return self.solution.offset

    def log_evidence(self) -> Float[Array, " states"]:
        """Each state's log p(q | c), in nats."""
        return self.solution.gps.log_evidence

    def mean_rows(self, x: Inputs) -> Loadings:
        solution = self.solution
        return self._loading(self._scaled(self._inputs), solution.gps.weights, solution.offset, x)

    def variance_rows(self, x: Inputs) -> Loadings:
        """The variance of the difference f(c) - f(0), which is zero at the origin."""
        points, origins = self._scaled(x), self._scaled(self._origins(x))

        def state(gp: GP, solved: Factorised) -> Array:
            kernel = gp.kernel
            if self.nconditions:
                link = jax.vmap(lambda point, origin: kernel.matrix(origin[None], point[None])[0, 0])(points, origins)
            else:
                link = kernel.matrix(origins, points)[0]
            prior = kernel.diagonal(points) - 2 * link + kernel.diagonal(origins)
            cross = gp.mask[:, None] * (kernel.matrix(gp.X, points) - kernel.matrix(gp.X, origins))
            # A table without noise leaves a tiny difference here. A solve keeps more of it than an inverted factor.
            variance = prior - jnp.sum(cholesky.whiten(solved.factor, cross) ** 2, axis=0)
            if gp.doubt is None:
                return variance
            shifts = _shifts(gp, solved, jnp.vstack([points, origins]))
            return gp.widening * variance + jnp.sum((shifts[:, : len(x)] - shifts[:, len(x) :]) ** 2, axis=0)

        return self._zero_at_origin(x, self._each_gp(state, self.solution.gps).T)

    def leave_one_out(self) -> Float[Array, "points states"]:
        """Each measured loading minus `f(c) - f(0)` of the GP without that row, at the same hyperparameters."""
        return _leave_one_out(self)

    def draw(self, key: PRNGKeyArray) -> PlainDraw:
        """A prior draw, carried by points out to three times the data's range, corrected to agree with the data."""
        centres, rows = self._scaled(self._support()), len(self.c)

        def state(gp: GP, solved: Factorised, key: PRNGKeyArray) -> Array:
            K = gp.kernel.matrix(centres, centres)
            factor = cholesky.factorise(cholesky.plus_diagonal(K, _SUPPORT_NOISE * jnp.max(jnp.diagonal(K))))
            normal = jnp.sqrt(gp.widening) * jax.random.normal(key, (len(centres) + rows,))
            prior_weights = cholesky.solve(factor, factor @ normal[rows:])
            as_measured = gp.mask * (K[:rows] @ prior_weights + jnp.sqrt(gp.noise_variance) * normal[:rows])
            weights = prior_weights.at[:rows].add(solved.weights - cholesky.solve(solved.factor, as_measured))
            if gp.doubt is None:
                return weights
            shifts = _shifts(gp, solved, centres)
            shift = jax.random.normal(jax.random.fold_in(key, 1), shifts.shape[:1]) @ shifts
            return weights + cholesky.solve(factor, shift)

        weights = self._each_gp(state, self.solution.gps, jax.random.split(key, len(self.kernels)))
        shared = {field.name: getattr(self, field.name) for field in fields(Expansion)}
        return PlainDraw(**shared, data=self.data, centres=centres, weights=weights)

    def _support(self) -> Inputs:
        """The data's inputs, the origin, and points spread beyond the data, more densely at low concentrations."""
        x, components = self._inputs, len(self.nbound)
        low, high = jnp.min(x, axis=0, keepdims=True), jnp.max(x, axis=0, keepdims=True)
        unit = spread(_SUPPORT * x.shape[1], x.shape[1])
        concentrations = 3 * high * unit**2
        conditions = low + (high - low) * (2 * unit - 0.5)
        wide = jnp.hstack([concentrations[:, :components], conditions[:, components:]])
        return jnp.vstack([x, 0 * x[:1], wide])

    def summary(self) -> str:
        noise, evidence = np.sqrt(np.asarray(self.noise_variance).reshape(-1, len(self.kernels))), self.log_evidence()
        errors = loading_error(self.leave_one_out(), self.data)
        lines = [f"Plain GP isotherm on {len(self.c)} rows; no shape is imposed."]
        for state, label in enumerate(self.names.outputs):
            lines += [
                f"{label}: {self.kernels[state].summary()}",
                f"  noise {np.median(noise[:, state]):.3g} (standard deviation), log evidence {evidence[state]:.4f}",
                f"  leave-one-out error {errors[state]:.2%} of the largest loading",
            ]
        return "\n".join(lines)


def _shifts(gp: GP, solved: Factorised, points: Inputs) -> Float[Array, "directions points"]:
    """How the posterior mean f moves along each direction of the GP's doubt."""
    assert gp.doubt is not None

    def mean(kernel: Kernel, noise: Array) -> Array:
        K = gp.altered(kernel=kernel, noise_variance=noise).data_covariance
        return covariance.solve(K, solved.factor, gp.y) @ kernel.matrix(gp.X, points)

    def shift(kernel: Kernel, noise: Array) -> Array:
        return jax.jvp(mean, (gp.kernel, gp.noise_variance), (kernel, noise))[1]

    return jax.vmap(shift)(gp.doubt.kernel, gp.doubt.noise)


def as_mean(
    mean: AbstractIsotherm | Callable[[Array], Array] | None, nbound: tuple[int, ...], nconditions: int
) -> AbstractIsotherm | None:
    """A GP's mean as an isotherm with the GP's inputs and states."""
    if mean is None:
        return None
    if not isinstance(mean, AbstractIsotherm):
        if not callable(mean):
            raise InputError(f"mean must be an isotherm or a function of one point, not {type(mean).__name__}.")
        return FunctionIsotherm(mean, nbound=nbound, nconditions=nconditions)
    if (len(mean.nbound), sum(mean.nbound), mean.nconditions) != (len(nbound), sum(nbound), nconditions):
        raise InputError(f"mean must have the GP's {len(nbound)} components, {sum(nbound)} states and conditions.")
    return mean


def loading_error(residuals: ArrayLike, data: Measurements) -> np.ndarray:
    """Each state's root-mean-square residual over its largest loading, leaving out the origin and unmeasured rows."""
    residuals, q = np.asarray(residuals), np.asarray(data.q)
    used = ~np.isnan(residuals) & ~np.isnan(q) & np.any(np.asarray(data.c) != 0, axis=1, keepdims=True)
    error = np.sqrt(np.sum(np.where(used, residuals, 0) ** 2, axis=0) / np.maximum(used.sum(axis=0), 1))
    largest = np.max(np.abs(np.nan_to_num(q)), axis=0)
    return error / np.where(largest > 0, largest, 1)


@compiled
def _leave_one_out(isotherm: Isotherm) -> Array:
    x = isotherm._inputs
    origins = isotherm._scaled(isotherm._origins(x))

    def state(gp: GP, solved: Factorised) -> Array:
        precision = triangular.inverse(solved.factor)
        residuals = solved.weights / jnp.diagonal(precision)
        weights = solved.weights[None, :] - residuals[:, None] * precision  # row i is without measurement i
        return jnp.sum(weights * (gp.cross(gp.X) - gp.cross(origins)), axis=1)

    return isotherm.q - isotherm._trend(x) - isotherm._each_gp(state, isotherm.solution.gps).T
