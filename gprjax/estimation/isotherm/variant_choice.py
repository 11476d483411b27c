"""From a Langmuir fit to the variant, and the smoothness, that the evidence prefers."""

import logging
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.linalg import block_diag

from gprjax.binding.measurements import Measurements
from gprjax.binding.physical.sites.curve import Frame
from gprjax.binding.physical.sites.fit import MEMBERS
from gprjax.binding.physical.sites.variants import VARIANTS, prior, starts
from gprjax.estimation.fit_state import FitState, Trial
from gprjax.estimation.isotherm.linearisation import (
    CurveChanges,
    CurveObservations,
    CurvePoints,
    curves,
    fit_variant,
    leading_changes,
    probed_points,
)
from gprjax.estimation.noise import NoiseModel
from gprjax.estimation.processes import feed_points
from gprjax.estimation.result import Member, covariance_root
from gprjax.estimation.status import CONVERGED, STALLED, Ending
from gprjax.inference.laplace import likeliest
from gprjax.inference.latent import CoefficientPrior, Mode

_log = logging.getLogger("gprjax")

_OTHER_SPREAD = 3.0  # of the coordinate of a freed value that has no prior
_OTHER_DAMPING = 0.03
_BATCH_NOISE = 0.01  # of the largest loading, worth two rows
_CONTENDER = 12.0  # nats behind the best variant
_REJECTIONS = 8
_SLACK = 2.0  # nats, for changes of the curve outside the linearised ones
_FRESH_ROUNDS = (0, 3, 10)  # in which every variant is fitted from all its starts
_NEGLIGIBLE = 0.02  # a member's weight; each member slows every later simulation
_OPEN, _DOUBT = "flexible", 0.06  # the variant that always stays a member, and its least weight


class Linearisation(NamedTuple):
    """The outlets' derivatives by the changes of the curve, and then by the other unknowns, at the point `u`."""

    u: np.ndarray
    points: CurvePoints
    values: np.ndarray
    changes: CurveChanges
    jacobian: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray
    batch_weights: np.ndarray
    damping: float = 0.0  # under which the variants were last fitted to it


def for_all_states(frame: Frame, function: Any) -> list[Any]:
    return [function(jax.tree.map(lambda leaf, i=i: np.asarray(leaf)[i], frame)) for i in range(len(frame.largest_c))]


def stacked_prior(name: str, frame: Frame) -> CoefficientPrior:
    return CoefficientPrior(
        *map(np.concatenate, zip(*for_all_states(frame, lambda own: prior(VARIANTS[name], own.rivals)), strict=True))
    )


class VariantChoice:
    """The search's unknowns are every state's coefficients, and then the other freed values."""

    def __init__(
        self, search: FitState, frame: Frame, nbound: tuple[int, ...], names: list[str], batch: Measurements, std: Any
    ) -> None:
        self.search, self.frame, self.nbound, self.batch, self.batch_std = search, frame, nbound, batch, std
        own = {name: stacked_prior(name, frame) for name in VARIANTS if not VARIANTS[name].may_fall}
        self.size = size = len(own[names[0]].mean)
        self.spread = np.max([each.std for each in own.values()], axis=0).reshape(sum(nbound), -1)
        mean, precision = search.unknowns.prior_mean[size:], search.unknowns.prior_precision[size:]
        others = mean, np.where(precision > 0, precision, _OTHER_SPREAD**-2) ** -0.5, 0 * precision
        self.priors = {name: CoefficientPrior(*map(np.append, own[name], others)) for name in names}
        self.modes: dict[str, Mode] = {}
        self.line: Linearisation | None = None
        self.damping, self.leader = 0.0, names[0]
        self.variances: np.ndarray | None = None  # of white noise that is worth as little as each signal's own

    def anchors(self) -> np.ndarray:
        feeds = [feed_points(each.process) for each in self.search.experiments]
        return probed_points(self.search.point.outputs.outlets, feeds, 48 if len(self.nbound) == 1 else 128)

    def linearise(self) -> Linearisation:
        search, u, anchors = self.search, self.search.point.u, self.anchors()
        points = CurvePoints.of(self.frame, np.vstack([anchors, self.batch.c]), self.nbound)
        values, slopes = jax.device_get(curves(u[: self.size], points))
        weights = np.append(np.full(len(anchors), len(anchors) ** -0.5), np.zeros(len(self.batch.c)))
        changes = leading_changes(slopes, weights, self.spread, 16 if len(self.nbound) == 1 else 24)
        jacobian = search.jacobian(np.asarray(block_diag(changes.basis, np.eye(len(u) - self.size))))
        noise = search.weights(self.variances), search.residuals, self._batch_weights(values)
        return Linearisation(u, points, values, changes, jacobian, *noise)

    def noise(self) -> NoiseModel:
        line = self.line
        assert line is not None
        precision = np.append(line.changes.sizes, self.priors[self.leader].std[self.size :]) ** -2
        return self.search.learn_noise(line.jacobian, precision, line.weights)

    def _batch_weights(self, values: np.ndarray) -> np.ndarray:
        """(states, rows). Noise that was not given is that of the residuals so far."""
        largest = np.asarray(self.frame.largest_q)[:, None]
        misfit = np.asarray(self.batch.q).T / largest - values[:, values.shape[1] - len(self.batch.c) :]
        known = ~np.isnan(misfit)
        if self.batch_std is not None:
            return known / np.maximum(self.batch_std.T / largest, 1e-5)
        return known * np.sqrt((known.sum(axis=1) + 2) / (np.nansum(misfit**2, axis=1) + 2 * _BATCH_NOISE**2))[:, None]

    def position(self, line: Linearisation, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far `u` is along each direction of the linearisation, and the derivatives of that by `u`."""
        values, slopes = jax.device_get(curves(u[: self.size], line.points))
        along = np.append(np.einsum("rsp,sp->r", line.changes.reading, values - line.values), (u - line.u)[self.size :])
        count, by_u = len(line.changes.sizes), np.zeros((len(along), len(u)))
        by_u[:count, : self.size] = np.einsum("rsp,spc->rsc", line.changes.reading, slopes).reshape(count, -1)
        by_u[count:, self.size :] = np.eye(len(u) - self.size)
        return along, by_u

    def _dampings(self, line: Linearisation) -> np.ndarray:
        return np.where(np.arange(line.jacobian.shape[1]) < len(line.changes.sizes), 1, _OTHER_DAMPING)

    def _observed(self, line: Linearisation) -> CurveObservations:
        weighted, count = line.weights[:, None] * line.jacobian, len(line.changes.sizes)
        curvatures, turn = np.linalg.eigh(weighted.T @ weighted + np.diag(self.damping * self._dampings(line)))
        strength = np.sqrt(np.maximum(curvatures, 1e-12 * curvatures.max() + 1e-12))
        rows, y = strength[:, None] * turn.T, turn.T @ (weighted.T @ (line.weights * line.residuals)) / strength
        on_curves, on_others = np.tensordot(rows[:, :count], line.changes.reading, 1), rows[:, count:]
        y = y + np.einsum("rsp,sp->r", on_curves, line.values) + on_others @ line.u[self.size :]
        loadings = np.nan_to_num(self.batch.q).T / np.asarray(self.frame.largest_q)[:, None]
        return jax.device_put(
            CurveObservations(np.append(y, line.batch_weights * loadings), on_curves, on_others, line.batch_weights)
        )

    def _starts(self, name: str, u: np.ndarray, fresh: bool) -> list[np.ndarray]:
        """Where this variant last ended, and on request its usual starts around the present curve."""
        belief, variant = self.priors[name], VARIANTS[name]

        def whitened(vector: np.ndarray) -> np.ndarray:
            return np.divide(vector - belief.mean, belief.std, out=np.zeros(len(u)), where=belief.std > 0)

        found = (
            [whitened(u if name == self.leader else np.asarray(self.modes[name].coefficients))]
            if name in self.modes
            else []
        )
        if fresh or not found:
            near = whitened(u)
            found.append(np.where((np.abs(near) < 4) | (np.arange(len(u)) >= self.size), near, 0))
            offsets = zip(*for_all_states(self.frame, lambda own: starts(variant, len(own.rivals))), strict=True)
            found += [np.concatenate([*offset, near[self.size :]]) for offset in offsets if name != "langmuir"]
        return found

    def survey(self, line: Linearisation, names: list[str], fresh: bool) -> dict[str, Mode]:
        observed, unknowns, modes = self._observed(line), self.search.unknowns, {}
        for name in names:
            belief = self.priors[name]
            tries = jax.device_get(
                [fit_variant(line.points, observed, belief, start) for start in self._starts(name, line.u, fresh)]
            )
            mode = max(tries, key=lambda mode: mode.log_evidence)
            while np.any(
                beyond := (held := np.clip(mode.coefficients, unknowns.lower, unknowns.upper)) != mode.coefficients
            ):
                if not np.isfinite(held).all():
                    break
                belief = belief._replace(mean=np.where(beyond, held, belief.mean), std=belief.std * ~beyond)
                start = np.divide(held - belief.mean, belief.std, out=np.zeros(len(held)), where=belief.std > 0)
                mode = jax.device_get(fit_variant(line.points, observed, belief, start))
            modes[name] = mode
        return modes

    def try_out(self, line: Linearisation, mode: Mode) -> tuple[Trial, float, float, float]:
        """The simulated point, the predicted change in misfit, the excess over that, and the move's squared length."""
        u = np.asarray(mode.coefficients)
        point, along = self.search.visit(u), self.position(line, u)[0]

        def misfit(residuals: np.ndarray) -> float:
            return np.sum((line.weights * residuals) ** 2) / 2

        predicted = misfit(line.residuals - line.jacobian @ along)
        excess = np.nan_to_num(misfit(self.search.observations.values - point.model) - predicted, nan=np.inf)
        return point, predicted - misfit(line.residuals), excess, self._dampings(line) @ along**2

    def run(self) -> Ending:
        """Fit as if the noise were white, learn what it is from that fit, and let the evidence choose again under it.

        Noise learned any earlier would take the misfit of a poor start for drift, and then excuse it.
        """
        ending = self._settle(_FRESH_ROUNDS)
        if self.line is None:
            return ending
        self.variances = self.noise().equivalent
        if np.any(self.variances > 1.3 * self.search.variances):
            self.damping = 0.0
            return self._settle(_FRESH_ROUNDS[:1])
        return ending

    def _settle(self, fresh_rounds: tuple[int, ...]) -> Ending:
        """Linearise, fit the variants that are still in the running, and move to the best, until nothing changes."""
        search, rounds, quiet = self.search, 0, 0
        while True:
            if (not rounds or quiet or (search.grid_is_checked and not self.damping)) and not search.grid_suffices:
                search.check_grid()
                quiet = 0
            line = self.linearise()
            fresh, scores = rounds in fresh_rounds, _scores(self.modes)
            behind = max(scores.values(), default=0) - _CONTENDER * (1 + 3 * quiet)
            names = [name for name in self.priors if fresh or scores[name] > behind]
            modes = {name: mode._replace(log_evidence=-np.inf) for name, mode in self.modes.items()}
            modes |= self.survey(line, names, fresh)
            leader = max(modes, key=_scores(modes).__getitem__)
            _log.debug("Log posteriors: %s", {name: round(score, 1) for name, score in _scores(modes).items()})
            for _ in range(_REJECTIONS):
                point, predicted, excess, length = self.try_out(line, modes[leader])
                _log.debug("%s: predicted %.3g, excess %.3g, damping %.3g", leader, predicted, excess, self.damping)
                if excess < 0.7 * abs(predicted) + _SLACK:
                    break
                self.damping = max(8 * self.damping, 0.5 * (abs(predicted) + 1) / max(length, 1e-12))
                modes |= self.survey(line, [leader], False)
            else:
                self.damping = self.line.damping if self.line else 0.0
                if search.rough is search.fine:
                    return STALLED
                search.rough = search.fine
                continue
            moved = np.sum((line.weights * (point.model - search.point.model)) ** 2) / 2
            self.line, self.modes, self.leader, search.point = line._replace(damping=self.damping), modes, leader, point
            search.advance(point, f"{leader} isotherm")
            rounds, quiet = rounds + 1, quiet + 1 if abs(predicted + excess) < _SLACK or moved < 3 else 0
            steady = np.abs(np.log(search.weights(self.variances) / line.weights)).max() < 0.05
            arrived = steady and moved < 10 and abs(excess) < 0.3 and self.damping * length < 0.3
            if search.grid_suffices and (arrived or quiet > 2):
                return CONVERGED
            if excess < 0.25 * abs(predicted) + 0.3:
                self.damping = self.damping / 6 if self.damping * length > 0.1 else 0.0

    def members(self, noise: NoiseModel) -> tuple[list[Member], np.ndarray]:
        """The variants that make up the result, and the probability of every variant."""
        line = self.line
        assert line is not None
        self.damping = line.damping
        # Rivals were fitted under the damping of their time, and their misfits were only predicted.
        close = [name for name, score in _scores(self.modes).items() if score > _scores(self.modes)[self.leader] - 5]
        again = [name for name in close if name != self.leader and self.damping]
        modes = self.modes | self.survey(line, again, False)
        scores = _scores(modes)
        for name in scores:
            scores[name] -= self.try_out(line, modes[name])[2] if name in close else np.inf
        kept, shares = likeliest(list(scores.values()), MEMBERS)
        weights = {list(scores)[i]: share for i, share in zip(kept, shares, strict=True) if share > _NEGLIGIBLE}
        # A formula that fits where the experiments went need not hold elsewhere, and no evidence can say that it does.
        if _OPEN in self.priors and self.leader != _OPEN and weights.get(_OPEN, 0) < _DOUBT:
            modes |= self.survey(line, [_OPEN], True)
            if self.try_out(line, modes[_OPEN])[2] < _CONTENDER:
                weights[_OPEN] = _DOUBT
        total = sum(weights.values())
        found = [
            Member(
                weights[name] / total, np.asarray(modes[name].coefficients), self._root(line, noise, name, modes[name])
            )
            for name in weights
        ]
        return found, np.bincount(kept, shares, len(scores))

    def _root(self, line: Linearisation, noise: NoiseModel, name: str, mode: Mode) -> np.ndarray:
        """Of a variant's covariance: without damping or bounds, and with the noise as it is rather than white."""
        spread, weights = self.priors[name].std, line.weights
        held = (spread > 0) & (np.asarray(mode.spread) == 0)
        root = mode.posterior.root + np.diag(held * spread)
        along = self.position(line, np.asarray(mode.coefficients))[1] @ root
        slopes = line.jacobian @ along
        seen = (weights[:, None] * slopes).T @ (weights[:, None] * slopes)
        damped = self.damping * along.T @ (self._dampings(line)[:, None] * along)
        precision = np.eye(len(root)) + np.where(held | held[:, None], seen, -damped)
        return root @ np.linalg.solve(precision, covariance_root(precision + noise.scatter(slopes, weights) - seen))


def _scores(modes: dict[str, Mode]) -> dict[str, float]:
    return {name: float(mode.log_evidence) + VARIANTS[name].log_odds for name, mode in modes.items()}
