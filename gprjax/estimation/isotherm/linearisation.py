"""The outlets as linear observations of the isotherm's curve.

An outlet depends on the isotherm only through its curve, and far more linearly than the curve does on its
coefficients. So the outlets are differentiated along the few changes of the curve that matter, once. Any other curve is
then described by how much of each change it holds, and its outlets follow without simulating.

Curves are compared at anchors, which are concentrations like those inside the columns. The changes are the leading
singular vectors of the curve's derivatives there, with each coefficient scaled by the width of its prior.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy.linalg import block_diag

from gprjax.estimation.fit_state import FitState
from gprjax.estimation.isotherm.form import ByBlock, Concentrations, CurvePoints, curves
from gprjax.estimation.isotherm.problem import IsothermProblem
from gprjax.estimation.observations import PerValue, Slopes
from gprjax.estimation.processes import feed_points
from gprjax.estimation.unknowns import Levels
from gprjax.inference.least_squares import LinearFit

Move = Float[np.ndarray, " directions"]  # along the changes of the curve, and then along the other unknowns

_UNSEEN = 1e-7  # of a curve, which is of order one: a change that the prior keeps below this is left out
_OTHERS_DAMPED = 0.03  # relative to the curve, since a level of 1 moves an outlet far less than a whole loading does


class CurveChanges(NamedTuple):
    """Changes of the curves, each of RMS size one at the anchors."""

    basis: Float[np.ndarray, "coefficients changes"]  # how each is made
    reading: Float[np.ndarray, "changes blocks points"]  # how much of each a difference of curves holds
    sizes: Float[np.ndarray, " changes"]  # how large the prior lets each be


class CurveObservations(NamedTuple):
    """Observations with noise of unit variance: the chromatograms' rows, and then those of the batch data.

    A chromatogram's row is modelled as `sum(on_curves * curves) + on_others @ other unknowns`. A batch row is modelled
    as `on_batch` times the curve at its own point; those points come last.
    """

    values: Float[Array, " all"]
    on_curves: Float[Array, "rows blocks points"]
    on_others: Float[Array, "rows others"]
    on_batch: Float[Array, "blocks batch"]


class Linearisation(NamedTuple):
    """The fit at some `levels`, with the derivatives of its model along the directions of a `Move`."""

    problem: IsothermProblem
    levels: Levels
    points: CurvePoints
    curves: Float[np.ndarray, "blocks points"]
    changes: CurveChanges
    jacobian: Slopes
    weights: PerValue
    residuals: PerValue
    batch_weights: Float[np.ndarray, "blocks batch"]
    differentiated: PerValue  # the model where the derivatives were taken

    @classmethod
    def of(cls, fit: FitState, problem: IsothermProblem, spread: Levels | None) -> "Linearisation":
        """At the best values of a fit. `spread` is the prior's, if the evidence has set its scales already."""
        levels = fit.best.levels
        form = problem.form
        points = jax.device_put(form.points(anchors(fit, problem)))
        values, slopes = jax.device_get(curves(levels[: problem.coefficients], points))

        at_anchors = values.shape[1] - form.batch_loadings.shape[1]
        widest = problem.spread
        if spread is not None:
            widest = np.maximum(widest, spread[: widest.size].reshape(widest.shape))
        changes = _leading_changes(slopes, at_anchors, widest, form.changes)
        others = np.eye(len(levels) - problem.coefficients)
        jacobian = fit.jacobian(np.asarray(block_diag(changes.basis, others)))
        present = _present(fit, problem, values)
        return cls(problem, points=points, changes=changes, jacobian=jacobian, differentiated=fit.best.model, **present)

    def moved_to(self, fit: FitState) -> "Linearisation":
        """At the best values of a fit, with the same derivatives. Those by the curve change slowly."""
        values = np.asarray(curves(fit.best.levels[: self.problem.coefficients], self.points)[0])
        return self._replace(**_present(fit, self.problem, values))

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
        of_batch = self.batch_weights * np.nan_to_num(self.problem.form.batch_loadings)
        values = np.append(present + reduced.residuals, of_batch)
        return CurveObservations(*jax.device_put((values, on_curves, on_others, self.batch_weights)))

    def _damped_shares(self) -> Move:
        of_curve = np.arange(self.jacobian.shape[1]) < len(self.changes.sizes)
        return np.where(of_curve, 1, _OTHERS_DAMPED)


def _present(fit: FitState, problem: IsothermProblem, values: ByBlock) -> dict[str, Any]:
    """The fields of a `Linearisation` that need no derivatives, from the `values` of the curves at the best levels."""
    at_anchors = values.shape[1] - problem.form.batch_loadings.shape[1]
    return {
        "levels": fit.best.levels,
        "curves": values,
        "weights": fit.weights,
        "residuals": fit.residuals(fit.best),
        "batch_weights": problem.form.batch_weights(values[:, at_anchors:]),
    }


def _leading_changes(
    slopes: Float[np.ndarray, "blocks points coefficients"],
    anchor_count: int,
    spread: Float[np.ndarray, "blocks coefficients"],
    count: int,
) -> CurveChanges:
    """The `count` changes of each block's curve that the prior lets be largest at the anchors, which come first.

    Where there are fewer, changes of zero fill the count, so that compiled code always meets the same shapes.
    """
    blocks, points, size = slopes.shape
    basis = np.zeros((blocks, size, blocks, count))
    reading = np.zeros((blocks, count, blocks, points))
    sizes = np.full((blocks, count), _UNSEEN)
    to_rms = anchor_count**-0.5
    for block in range(blocks):
        scaled = to_rms * slopes[block, :anchor_count] * spread[block]
        shapes, strengths, recipes = np.linalg.svd(scaled, full_matrices=False)
        seen = int(np.sum(strengths[:count] > _UNSEEN))
        basis[block, :, block, :seen] = spread[block][:, None] * recipes[:seen].T / strengths[:seen]
        reading[block, :seen, block, :anchor_count] = to_rms * shapes[:, :seen].T
        sizes[block, :seen] = strengths[:seen]
    return CurveChanges(basis.reshape(blocks * size, -1), reading.reshape(-1, blocks, points), sizes.ravel())


def anchors(fit: FitState, problem: IsothermProblem) -> Concentrations:
    """Concentrations like those inside the columns at the best values."""
    return problem.form.anchors(fit.best.simulated.outlets, [feed_points(each.process) for each in fit.experiments])
