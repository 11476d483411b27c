"""From a Langmuir fit to the variant, and the smoothness, that the evidence prefers."""

import logging
from typing import Any, NamedTuple

import jax
import numpy as np

from gprjax.binding.curve import Frame
from gprjax.binding.laplace import Mode
from gprjax.binding.measurements import Measurements
from gprjax.binding.shaped_fit import variant_weights
from gprjax.binding.variants import VARIANTS, Prior, prior, starts
from gprjax.estimation.estimator import CONVERGED, STALLED
from gprjax.estimation.first_guess import feed_points
from gprjax.estimation.noise import NoiseModel
from gprjax.estimation.result import covariance_root
from gprjax.estimation.search import Search
from gprjax.estimation.surrogate import Changes, Observed, Points, curves, fit_variant, leading_changes, probed_points

_log = logging.getLogger("gprjax")

_OTHER_SPREAD = 3.0  # of the coordinate of a freed value that has no prior
_OTHER_DAMPING = 0.03
_BATCH_NOISE = 0.01  # of the largest loading, worth two rows
_CONTENDER = 12.0  # nats behind the best variant
_REJECTIONS = 8
_NEGLIGIBLE = 0.02  # a member's weight; each member slows every later simulation
_OPEN, _DOUBT = "flexible", 0.06  # the variant that always stays a member, and its least weight


class Linearisation(NamedTuple):
    """The outlets' derivatives by the changes of the curve, and then by the other unknowns, at the point `u`."""

    u: np.ndarray
    points: Points
    values: np.ndarray
    changes: Changes
    jacobian: np.ndarray
    noise: NoiseModel
    residuals: np.ndarray
    batch_weights: np.ndarray


def for_all_states(frame: Frame, function: Any) -> list[Any]:
    return [function(jax.tree.map(lambda leaf, i=i: np.asarray(leaf)[i], frame)) for i in range(len(frame.largest_c))]


def stacked_prior(name: str, frame: Frame) -> Prior:
    return Prior(*map(np.concatenate, zip(*for_all_states(frame, lambda own: prior(VARIANTS[name], own)), strict=True)))


class Shaping:
    """The search's unknowns are every state's coefficients, and then the other freed values."""

    def __init__(
        self, search: Search, frame: Frame, nbound: tuple[int, ...], names: list[str], batch: Measurements, std: Any
    ) -> None:
        self.search, self.frame, self.nbound, self.batch, self.batch_std = search, frame, nbound, batch, std
        unknowns, own = (
            search.unknowns,
            {name: stacked_prior(name, frame) for name in VARIANTS if not VARIANTS[name].may_fall},
        )
        self.size = size = len(own[names[0]].mean)
        self.spread = np.max([each.std for each in own.values()], axis=0).reshape(sum(nbound), -1)
        precision = unknowns.prior_precision[size:]
        others = (
            unknowns.prior_mean[size:],
            np.where(precision > 0, precision, _OTHER_SPREAD**-2) ** -0.5,
            0 * precision,
        )
        self.priors = {name: Prior(*map(np.append, own[name], others)) for name in names}
        self.modes: dict[str, Mode] = {}
        self.line: Linearisation | None = None
        self.damping, self.leader = 0.0, names[0]

    def anchors(self) -> np.ndarray:
        feeds = [feed_points(each.process) for each in self.search.experiments]
        return probed_points(self.search.point.outputs.outlets, feeds, 48 if len(self.nbound) == 1 else 128)

    def linearise(self) -> Linearisation:
        search, u, anchors = self.search, self.search.point.u, self.anchors()
        points = Points.of(self.frame, np.vstack([anchors, self.batch.c]), self.nbound)
        values, slopes = jax.device_get(curves(u[: self.size], points))
        weights = np.append(np.full(len(anchors), len(anchors) ** -0.5), np.zeros(len(self.batch.c)))
        changes = leading_changes(slopes, weights, self.spread, 16 if len(self.nbound) == 1 else 24)
        others = len(u) - self.size
        basis = np.zeros((len(u), len(changes.sizes) + others))
        basis[: self.size, : len(changes.sizes)], basis[self.size :, len(changes.sizes) :] = (
            changes.basis,
            np.eye(others),
        )
        jacobian = search.jacobian(basis)
        precision = np.append(changes.sizes, self.priors[self.leader].std[self.size :]) ** -2
        noise = search.learn_noise(jacobian, precision, self.line.noise.weights if self.line else search.weights())
        return Linearisation(u, points, values, changes, jacobian, noise, search.residuals, self._batch_weights(values))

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

    def _observed(self, line: Linearisation) -> Observed:
        weighted, count = line.noise.weights[:, None] * line.jacobian, len(line.changes.sizes)
        curvatures, turn = np.linalg.eigh(weighted.T @ weighted + np.diag(self.damping * self._dampings(line)))
        strength = np.sqrt(np.maximum(curvatures, 1e-12 * curvatures.max() + 1e-12))
        rows, y = strength[:, None] * turn.T, turn.T @ (weighted.T @ (line.noise.weights * line.residuals)) / strength
        on_curves, on_others = np.tensordot(rows[:, :count], line.changes.reading, 1), rows[:, count:]
        y = y + np.einsum("rsp,sp->r", on_curves, line.values) + on_others @ line.u[self.size :]
        loadings = np.nan_to_num(self.batch.q).T / np.asarray(self.frame.largest_q)[:, None]
        return jax.device_put(
            Observed(np.append(y, line.batch_weights * loadings), on_curves, on_others, line.batch_weights)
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
            offsets = zip(*for_all_states(self.frame, lambda own: starts(variant, own)), strict=True)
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

    @property
    def scores(self) -> dict[str, float]:
        return {name: float(mode.log_evidence) + VARIANTS[name].log_odds for name, mode in self.modes.items()}

    def try_out(self, line: Linearisation, mode: Mode) -> tuple[Any, float, float, np.ndarray]:
        """The simulated point, the change in misfit that was predicted, the excess over that, and the move."""
        u, weights = np.asarray(mode.coefficients), line.noise.weights
        point, along = self.search.visit(u), self.position(line, u)[0]
        now, predicted, actual = (
            np.sum((weights * residuals) ** 2) / 2
            for residuals in (
                line.residuals,
                line.residuals - line.jacobian @ along,
                self.search.observations.values - point.model,
            )
        )
        return point, predicted - now, np.nan_to_num(actual - predicted, nan=np.inf), along

    def run(self) -> tuple[bool, str]:
        search, rounds, quiet = self.search, 0, 0
        while True:
            line = self.linearise()
            if not search.grid_suffices(line.noise.equivalent) and (
                not rounds or quiet or (search.grid_is_checked and self.damping == 0)
            ):
                search.check_grid(line.noise.equivalent)
                line, quiet = line._replace(residuals=search.residuals), 0
            fresh = rounds in (0, 4, 10)
            scores = self.scores
            names = [
                name
                for name in self.priors
                if fresh or scores[name] > max(scores.values()) - _CONTENDER * (1 + 3 * quiet)
            ]
            found = self.survey(line, names, fresh)
            self.line, self.modes = (
                line,
                {name: mode._replace(log_evidence=-np.inf) for name, mode in self.modes.items()} | found,
            )
            leader = max(self.modes, key=self.scores.__getitem__)
            _log.debug("%s", {name: round(score, 1) for name, score in self.scores.items()})
            for _ in range(_REJECTIONS):
                point, predicted, excess, along = self.try_out(line, self.modes[leader])
                length = self._dampings(line) @ along**2
                _log.debug(
                    "%s: predicted %.3g, excess %.3g, damping %.3g, %.3g",
                    leader,
                    predicted,
                    excess,
                    self.damping,
                    self.damping * length,
                )
                if excess < 0.7 * abs(predicted) + 0.5:
                    break
                self.damping = max(8 * self.damping, 0.5 * (abs(predicted) + 1) / max(length, 1e-12))
                self.modes |= self.survey(line, [leader], False)
            else:
                if search.rough is search.fine:
                    return STALLED
                search.rough, self.damping = search.fine, 0.0
                continue
            moved = np.sum((line.noise.weights * (point.model - search.point.model)) ** 2) / 2
            self.leader, rounds = leader, rounds + 1
            search.advance(point, f"{leader} isotherm")
            quiet = quiet + 1 if abs(predicted + excess) < 1 or moved < 3 else 0
            if search.grid_suffices(line.noise.equivalent) and (
                quiet > 2 or (moved < 10 and abs(excess) < 0.3 and self.damping * length < 0.3)
            ):
                return CONVERGED
            if excess < 0.25 * abs(predicted) + 0.3:
                self.damping = self.damping / 6 if self.damping * length > 0.1 else 0.0

    def members(self) -> dict[str, float]:
        """The variants that make up the result, and their weights. Rivals' misfits are simulated, not predicted."""
        line, scores = self.line, self.scores
        assert line is not None
        for name in (name for name in scores if name != self.leader and scores[name] > scores[self.leader] - 5):
            scores[name] -= self.try_out(line, self.modes[name])[2]
        kept, shares = variant_weights(np.array(list(scores.values())))
        weights = {list(scores)[i]: share for i, share in zip(kept, shares, strict=True) if share > _NEGLIGIBLE}
        # A formula that fits where the experiments went need not hold elsewhere, and no evidence can say that it does.
        if _OPEN in self.priors and self.leader != _OPEN and weights.get(_OPEN, 0) < _DOUBT:
            self.modes |= self.survey(line, [_OPEN], True)
            if self.try_out(line, self.modes[_OPEN])[2] < _CONTENDER:
                weights[_OPEN] = _DOUBT
        return {name: weight / sum(weights.values()) for name, weight in weights.items()}

    def root(self, name: str) -> np.ndarray:
        """Of the variant's covariance: without the damping, and with the noise as it is rather than white."""
        line, mode = self.line, self.modes[name]
        assert line is not None
        along = self.position(line, np.asarray(mode.coefficients))[1] @ mode.root
        slopes, weights = line.jacobian @ along, line.noise.weights
        precision = np.eye(len(mode.root)) - self.damping * along.T @ (self._dampings(line)[:, None] * along)
        scatter = (
            precision
            + line.noise.scatter(slopes, weights)
            - (weights[:, None] * slopes).T @ (weights[:, None] * slopes)
        )
        return mode.root @ np.linalg.solve(precision, covariance_root(scatter))
