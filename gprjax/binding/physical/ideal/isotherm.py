"""A mixture's loadings from its pure isotherms, by ideal adsorbed solution theory (Myers and Prausnitz, 1965).

A pure component at the concentration c exerts a spreading pressure, the integral of q d(log c) up to c. In a mixture
all components share one pressure. With c0_i the concentration at which component i alone would exert it,

    x_i = c_i / c0_i,        sum_i x_i = 1,        q_i = x_i / sum_j (x_j / q_j(c0_j)).

Real mixtures are not ideal, so two kinds of coefficient relax that. Each component's molecules may count as larger or
smaller than its loading says, and each component may feel each rival more or less strongly than that rival's
concentration says. Neither changes a pure isotherm, and with any values each loading still rises with its component.
"""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from gprjax.binding.base import Inputs, Loadings
from gprjax.binding.measurements import Measurements, competition_is_measured
from gprjax.binding.physical.base import Evidence, ShapedIsotherm
from gprjax.binding.physical.constants.curves import MemberCurves
from gprjax.binding.physical.sites.isotherm import SiteIsotherm
from gprjax.core.fields import fixed
from gprjax.core.labels import Labels
from gprjax.inference.roots import rising_root

# The pressures are tabulated over log(c / largest c). Simpson's rule uses every node, and the table every other one.
_NODES = np.linspace(-20, 20, 1025)
_STEP = _NODES[2] - _NODES[0]
_TRACE = 1e-9  # of the largest concentration: always present, so that an empty mixture has a pressure


class PressureTable(NamedTuple):
    """For each component, the logarithm of its pressure at the nodes, and the slope of log c against that."""

    log_pressure: Float[Array, "components nodes"]
    slope: Float[Array, "components nodes"]

    @classmethod
    def of(cls, q: Float[Array, "components all_nodes"]) -> "PressureTable":
        gains = _STEP / 6 * (q[:, :-2:2] + 4 * q[:, 1::2] + q[:, 2::2])
        pressure = jnp.cumsum(jnp.hstack([q[:, :1], gains]), axis=1)  # in Henry's range, the pressure is the loading
        return cls(jnp.log(pressure), pressure / q[:, ::2])

    def log_concentrations(self, log_pressure: Float[Array, "components points"]) -> Float[Array, "components points"]:
        """The inverse of the table: cubic between its nodes (Hermite's), and straight beyond them."""

        def one(nodes: Array, slopes: Array, wanted: Array) -> Array:
            index = jnp.clip(jnp.searchsorted(nodes, wanted) - 1, 0, len(nodes) - 2)
            width, left, right = nodes[index + 1] - nodes[index], slopes[index], slopes[index + 1]
            inside = jnp.clip(wanted, nodes[0], nodes[-1])
            t = (inside - nodes[index]) / width
            bulge = t * (1 - t) * ((1 - t) * (left * width - _STEP) - t * (right * width - _STEP))
            beyond = (wanted - inside) * jnp.where(wanted < inside, left, right)
            return _NODES[0] + _STEP * (index.astype(t.dtype) + t) + bulge + beyond

        return jax.vmap(one)(self.log_pressure, self.slope, log_pressure)


class IdealMixture(ShapedIsotherm):
    """`coefficients` is (components, components), and zero for an ideal mixture.

    Its diagonal holds the logarithm of each component's size, and entry (i, j) that of the factor on c_j as i feels it.
    Flattened, they have a normal posterior with the covariance `root @ root.T`.
    """

    _: KW_ONLY
    root: Float[Array, "coefficients rank"] = fixed()
    pure: tuple[SiteIsotherm, ...]

    def __init__(
        self,
        coefficients: Any,
        root: Any,
        pure: tuple[SiteIsotherm, ...],
        data: Measurements,
        evidence: Evidence | None,
        labels: Labels | None = None,
    ) -> None:
        self.pure = pure
        self._take((1,) * len(pure), labels, coefficients=coefficients, root=root, data=data, evidence=evidence)

    @property
    def nconditions(self) -> int:
        return 0

    @property
    def largest_q(self) -> Float[Array, " states"]:
        return jnp.concatenate([each.largest_q for each in self.pure], axis=-1)

    @property
    def row_cost(self) -> int:
        return len(self.pure) * sum(each.row_cost for each in self.pure)

    @property
    def variance_cost(self) -> int:
        return len(self.pure) ** 2 * sum(each.variance_cost for each in self.pure)

    def solve(self) -> PressureTable:
        return PressureTable.of(self._at_nodes())

    def _at_nodes(self) -> Float[Array, "components all_nodes"]:
        return self._pure_loadings(np.tile(_NODES, (len(self.pure), 1)))

    def _pure_loadings(self, log_c: Any) -> Float[Array, "components points"]:
        c = jnp.exp(jnp.minimum(log_c, 2 * _NODES[-1]))[:, :, None]
        return jnp.stack([each.mean_rows(c[i] * each.frame.largest_c[0])[:, 0] for i, each in enumerate(self.pure)])

    def mean_rows(self, x: Inputs) -> Loadings:
        return self.loadings_with(self.coefficients, x)

    def loadings_with(self, coefficients: Array, x: Inputs, wiggle: Array | None = None) -> Loadings:
        """The loadings for other coefficients, and with log q of the pure curves moved by `wiggle` at the nodes."""
        count, size = len(self.pure), jnp.diagonal(coefficients)[:, None]
        c = x.T / jnp.stack([each.frame.largest_c for each in self.pure])
        table = self.solution if wiggle is None else PressureTable.of(self._at_nodes() * jnp.exp(wiggle))
        # Each state feels its own mixture. Those are laid side by side, as (components, states * points).
        felt = jnp.log(jnp.where(c >= 0, c, 0) + _TRACE)[:, None] + (coefficients * (1 - jnp.eye(count))).T[..., None]
        felt = felt.reshape(count, -1)
        log_pressure = rising_root(_spare_share, (table, size, felt), *_bracket(table, size, felt))
        log_c0 = table.log_concentrations(log_pressure[None] - size)
        pure_q = self._pure_loadings(log_c0) * jnp.exp(size)
        if wiggle is not None:
            pure_q = pure_q * jnp.exp(jax.vmap(jnp.interp, (0, None, 0))(log_c0, _NODES.astype(c.dtype), wiggle))
        total = 1 / jnp.sum(jnp.exp(felt - log_c0) / pure_q, axis=0).reshape(count, -1)
        own_log_c0 = jnp.diagonal(log_c0.reshape(count, count, -1)).T
        return (c * jnp.exp(-own_log_c0 - size) * total).T

    def variance_rows(self, x: Inputs) -> Loadings:
        def squared_change(direction: tuple[Array, Array]) -> Array:
            at = self.coefficients, jnp.zeros_like(direction[1])
            return (
                jax.jvp(lambda coefficients, wiggle: self.loadings_with(coefficients, x, wiggle), at, direction)[1] ** 2
            )

        count, wiggles = len(self.pure), []
        for i, each in enumerate(self.pure):
            c = jnp.exp(_NODES)[:, None] * each.frame.largest_c[0]
            relative = each.spread_rows(c)[:, 0] / each.mean_rows(c)
            wiggles.append(relative.T[:, None, :] * jnp.eye(count)[None, i, :, None])
        wiggles, moves = jnp.concatenate(wiggles), self.root.T.reshape(-1, count, count)
        directions = (
            jnp.pad(moves, [(len(wiggles), 0), (0, 0), (0, 0)]),
            jnp.pad(wiggles, [(0, len(moves)), (0, 0), (0, 0)]),
        )
        return jnp.sum(jax.vmap(squared_change)(directions), axis=0)

    def member_curves(self, x: Inputs) -> MemberCurves:
        """Those of the pure isotherms, even at a point that has rivals: constants belong to a component alone."""
        curves = [each.member_curves(x[:, i : i + 1]) for i, each in enumerate(self.pure)]
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), *curves)

    def draw(self, key: PRNGKeyArray) -> Self:
        """A draw of each pure isotherm, and of the departures from ideality."""
        shake, *keys = jax.random.split(key, len(self.pure) + 1)
        move = self.root @ jax.random.normal(shake, self.root.shape[1:])
        pure = tuple(each.draw(own) for each, own in zip(self.pure, keys, strict=True))
        coefficients = self.coefficients + move.reshape(self.coefficients.shape)
        return type(self)(coefficients, jnp.zeros((move.size, 1)), pure, self.data, None, self.labels)

    def _remarks(self) -> list[str]:
        theory = "ideal adsorbed solution theory, which takes the loadings to count molecules"
        if competition_is_measured(self.data, self.nbound):
            return [f"Competition follows {theory}. The mixture rows correct it."]
        return [f"Competition was not measured. It is predicted by {theory}. The band allows for a non-ideal mixture."]


def _spare_share(log_pressure: Array, arguments: tuple[PressureTable, Array, Array]) -> Array:
    """Minus the logarithm of the sum of the x_i, which rises with the pressure."""
    table, size, log_c = arguments
    return -jax.nn.logsumexp(log_c - table.log_concentrations(log_pressure[None] - size), axis=0)


def _bracket(table: PressureTable, size: Array, log_c: Array) -> tuple[Array, Array, Array]:
    """The pressure is at least that of any component alone, and at most that of one with every component's share."""

    def highest_alone(log_c: Array) -> Array:
        alone = jax.vmap(jnp.interp, (0, None, 0))(log_c, _NODES[::2].astype(log_c.dtype), table.log_pressure)
        return jnp.max(alone + size, axis=0)

    start = highest_alone(log_c)
    past_the_table = jnp.max(jnp.maximum(log_c - _NODES[-1], 0), axis=0)
    return start - 2, highest_alone(log_c + np.log(len(log_c)).item()) + past_the_table + 1, start
