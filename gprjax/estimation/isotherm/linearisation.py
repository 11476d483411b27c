"""The outlets as linear observations of the isotherm's curve.

An outlet depends on the isotherm only through its curve, and far more linearly than the curve does on its
coefficients. So the outlets are differentiated along the few changes of the curve that matter, once. Any other curve is
then described by how much of each change it holds, and its outlets follow without simulating.

Curves are compared at anchors, which are concentrations like those inside the columns. The changes are the leading
singular vectors of the curve's derivatives there, with each coefficient scaled by the width of its prior.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.linalg import block_diag

from gprjax.binding.physical.sites.curve import Frame, linearise
from gprjax.binding.physical.sites.isotherm import split_inputs
from gprjax.core.compiled import compiled
from gprjax.estimation.fit_state import FitState
from gprjax.estimation.isotherm.problem import IsothermProblem
from gprjax.estimation.observations import PerValue, Slopes
from gprjax.estimation.processes import feed_points
from gprjax.estimation.unknowns import Levels
from gprjax.inference.least_squares import LinearFit

Concentrations = Float[np.ndarray, "points components"]
Move = Float[np.ndarray, " directions"]  # along the changes of the curve, and then along the other unknowns

# For a single component, and for several. Each change of each state costs a direction of derivatives.
_ANCHORS = 48, 128
_CHANGES_PER_STATE = 16, 24
_CANDIDATES_PER_ANCHOR = 8
_LEAST_CANDIDATES = 32  # from each experiment

_UNSEEN = 1e-7  # of the largest loading: a change that the prior keeps below this is left out
_OTHERS_DAMPED = 0.03  # relative to the curve, since a level of 1 moves an outlet far less than a whole loading does


class CurvePoints(NamedTuple):
    """Where curves are compared: each state's frame, its own concentrations, and its other inputs."""

    frame: Frame
    own: Float[Array, "states points"]
    others: Float[Array, "states others points"]


@compiled
def curves(
    coefficients: Float[Array | np.ndarray, " all"], points: CurvePoints
) -> tuple[Float[Array, "states points"], Float[Array, "states points coefficients"]]:
    """Each state's loadings over its frame's largest, and their derivatives by its own coefficients."""
    by_state = jnp.asarray(coefficients).reshape(len(points.own), -1)
    may_fall = jnp.zeros(())
    return jax.vmap(linearise, (0, 0, None, 0, 0))(by_state, points.frame, may_fall, points.own, points.others)[:2]


class CurveChanges(NamedTuple):
    """Changes of the curves, each of RMS size one at the anchors."""

    basis: Float[np.ndarray, "coefficients changes"]  # how each is made
    reading: Float[np.ndarray, "changes states points"]  # how much of each a difference of curves holds
    sizes: Float[np.ndarray, " changes"]  # how large the prior lets each be


class CurveObservations(NamedTuple):
    """Observations with noise of unit variance: the chromatograms' rows, and then those of the batch data.

    A chromatogram's row is modelled as `sum(on_curves * curves) + on_others @ other unknowns`. A batch row is modelled
    as `on_batch` times the curve at its own point; those points come last.
    """

    values: Float[Array, " all"]
    on_curves: Float[Array, "rows states points"]
    on_others: Float[Array, "rows others"]
    on_batch: Float[Array, "states batch"]


class Linearisation(NamedTuple):
    """The fit at some `levels`, with the derivatives of its model along the directions of a `Move`."""

    problem: IsothermProblem
    levels: Levels
    points: CurvePoints
    curves: Float[np.ndarray, "states points"]
    changes: CurveChanges
    jacobian: Slopes
    weights: PerValue
    residuals: PerValue
    batch_weights: Float[np.ndarray, "states batch"]

    @classmethod
    def of(cls, fit: FitState, problem: IsothermProblem) -> "Linearisation":
        """At the best values of a fit."""
        levels = fit.best.levels
        at = anchors(fit)
        inputs = split_inputs(np.vstack([at, problem.batch.rows.c]), problem.nbound)
        points = jax.device_put(CurvePoints(problem.frame, *inputs))
        values, slopes = jax.device_get(curves(levels[: problem.coefficients], points))

        count = _CHANGES_PER_STATE[len(problem.nbound) > 1]
        changes = _leading_changes(slopes, len(at), problem.spread, count)
        others = np.eye(len(levels) - problem.coefficients)
        jacobian = fit.jacobian(np.asarray(block_diag(changes.basis, others)))
        batch_weights = problem.batch_weights(values[:, len(at) :])
        return cls(
            problem, levels, points, values, changes, jacobian, fit.weights, fit.residuals(fit.best), batch_weights
        )

    @property
    def weighted(self) -> Slopes:
        return self.weights[:, None] * self.jacobian

    def misfit(self, residuals: PerValue) -> float:
        """Of the chromatograms under this linearisation's weights, in nats."""
        return float(np.sum((self.weights * residuals) ** 2) / 2)

    def move_to(self, levels: Levels) -> tuple[Move, Float[np.ndarray, "directions unknowns"]]:
        """The move that stands for other levels, and its derivatives by them."""
        size = self.problem.coefficients
        values, slopes = jax.device_get(curves(levels[:size], self.points))
        of_curves = np.einsum("dsp,sp->d", self.changes.reading, values - self.curves)
        by_coefficients = np.einsum("dsp,spc->dsc", self.changes.reading, slopes).reshape(len(of_curves), size)
        move = np.append(of_curves, (levels - self.levels)[size:])
        return move, np.asarray(block_diag(by_coefficients, np.eye(len(levels) - size)))

    def batch_slopes(self, levels: Levels) -> Float[np.ndarray, "batch unknowns"]:
        """The derivatives of the weighted batch rows by the unknowns, at other levels."""
        size = self.problem.coefficients
        slopes = np.asarray(curves(levels[:size], self.points)[1])
        first_batch_point = slopes.shape[1] - self.batch_weights.shape[1]
        by_coefficients = block_diag(*(self.batch_weights[..., None] * slopes[:, first_batch_point:]))
        return np.pad(np.asarray(by_coefficients), [(0, 0), (0, len(levels) - size)])

    def squared_length(self, move: Move) -> float:
        """A damping adds half of this, times itself, to the misfit."""
        return float(self._damped_shares() @ move**2)

    def observations(self, damping: float) -> CurveObservations:
        """The chromatograms reduced to one row per direction, and the batch rows.

        The damping joins them as observations that the move is zero, so a fit to these takes a damped step.
        """
        directions = self.jacobian.shape[1]
        slopes = np.vstack([self.weighted, np.diag(np.sqrt(damping * self._damped_shares()))])
        residuals = np.append(self.weights * self.residuals, np.zeros(directions))
        reduced = LinearFit(slopes, residuals, np.zeros(directions)).compressed()

        on_changes, on_others = np.hsplit(reduced.slopes, [len(self.changes.sizes)])
        on_curves = np.tensordot(on_changes, self.changes.reading, 1)
        other_levels = self.levels[self.problem.coefficients :]
        present = np.einsum("rsp,sp->r", on_curves, self.curves) + on_others @ other_levels
        of_batch = self.batch_weights * np.nan_to_num(self.problem.batch_loadings)
        values = np.append(present + reduced.residuals, of_batch)
        return CurveObservations(*jax.device_put((values, on_curves, on_others, self.batch_weights)))

    def _damped_shares(self) -> Move:
        of_curve = np.arange(self.jacobian.shape[1]) < len(self.changes.sizes)
        return np.where(of_curve, 1, _OTHERS_DAMPED)


def _leading_changes(
    slopes: Float[np.ndarray, "states points coefficients"],
    anchor_count: int,
    spread: Float[np.ndarray, "states coefficients"],
    count: int,
) -> CurveChanges:
    """The `count` changes of each state's curve that the prior lets be largest at the anchors, which come first.

    Where there are fewer, changes of zero fill the count, so that compiled code always meets the same shapes.
    """
    states, points, size = slopes.shape
    basis = np.zeros((states, size, states, count))
    reading = np.zeros((states, count, states, points))
    sizes = np.full((states, count), _UNSEEN)
    to_rms = anchor_count**-0.5
    for state in range(states):
        scaled = to_rms * slopes[state, :anchor_count] * spread[state]
        shapes, strengths, recipes = np.linalg.svd(scaled, full_matrices=False)
        seen = int(np.sum(strengths[:count] > _UNSEEN))
        basis[state, :, state, :seen] = spread[state][:, None] * recipes[:seen].T / strengths[:seen]
        reading[state, :seen, state, :anchor_count] = to_rms * shapes[:, :seen].T
        sizes[state, :seen] = strengths[:seen]
    return CurveChanges(basis.reshape(states * size, -1), reading.reshape(-1, states, points), sizes.ravel())


def anchors(fit: FitState) -> Concentrations:
    """Concentrations like those inside the columns at the best values, evenly spread."""
    feeds = [feed_points(each.process) for each in fit.experiments]
    highest = np.maximum(np.vstack(feeds).max(axis=0), np.finfo(float).tiny)
    count = _ANCHORS[len(highest) > 1]
    draws = max(_CANDIDATES_PER_ANCHOR * count // len(feeds), _LEAST_CANDIDATES)
    random = np.random.default_rng(0)
    runs = zip(fit.best.simulated.outlets, feeds, strict=True)
    candidates = np.vstack([_inside_column(outlet, feed, highest, draws, random) for outlet, feed in runs])
    return candidates[_farthest_first(candidates / highest, count)]


def _inside_column(
    outlet: Concentrations, feed: Concentrations, highest: np.ndarray, draws: int, random: np.random.Generator
) -> Concentrations:
    """The feeds, points evenly along the outlet's path through the concentrations, and mixtures of the two."""
    first_liquid = feed[-1]
    path = np.maximum(np.vstack([first_liquid, outlet]), 0)
    travelled = np.append(0, np.cumsum(np.linalg.norm(np.diff(path, axis=0) / highest, axis=1)))
    left = np.column_stack([np.interp(random.random(draws) * travelled[-1], travelled, own) for own in path.T])
    fed = feed[random.integers(len(feed), size=draws)]
    share_of_feed = random.random((draws, 1)) ** 2  # most of a column is more like its outlet
    return np.maximum(np.vstack([feed, left, left + share_of_feed * (fed - left)]), 0)


def _farthest_first(scaled: Concentrations, count: int) -> list[int]:
    """Rows that are each as far as can be from those before, from the highest on.

    Distances are between square roots, which stretch low concentrations, where isotherms bend.
    """
    stretched = np.sqrt(scaled)
    chosen = [int(np.argmax(scaled.sum(axis=1)))]
    distances = np.full(len(scaled), np.inf)
    while len(chosen) < count:
        distances = np.minimum(distances, np.sum((stretched - stretched[chosen[-1]]) ** 2, axis=1))
        chosen.append(int(np.argmax(distances)))
    return chosen
