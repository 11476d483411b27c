"""One output's fit: finding the evidence's highest peak with few evaluations, and measuring how sharp it is.

The search descends once, from the best of a ladder of starts. It looks for another peak only where there is a reason
to expect one: few rows, several lengths, much taken for noise, or residuals that are not noise. Every step is a
generator of requests for descents, which `batches.run` answers.
"""

import copy
import logging
from collections.abc import Callable

import numpy as np
from jaxtyping import Array, Float, PyTree

from gprjax.core.compiled import compiled
from gprjax.core.errors import ConvergenceError
from gprjax.core.pointwise import compiled_query
from gprjax.core.unchecked import changed
from gprjax.inference.descent import Coordinates, Minimum, Scalar
from gprjax.inference.laplace import Gaussian
from gprjax.inference.starts import lowest
from gprjax.regression.fitting import guesses
from gprjax.regression.fitting.batches import Request, Requests
from gprjax.regression.fitting.candidates import Candidates, Levels
from gprjax.regression.fitting.objective import Hyperposterior
from gprjax.regression.fitting.posing import (
    FITTED_FIELDS,
    Entries,
    FitOptions,
    TrainingRows,
    on_devices,
    pose,
    with_rows,
)
from gprjax.regression.posterior import AbstractGP, widening_for

SCOUTED_ROWS = 20_000  # a sparse fit of more rows searches on this many, and then polishes on all

_EVALUATIONS = 10_000
_TOLERANCE = 1e-7  # nats
# The sparse bound creeps up for ever as the inducing points drift, by amounts that mean nothing beside so many rows.
_SPARSE_TOLERANCE = 5e-9  # nats per row and inducing point
_MARGIN = 0.01  # the share of the half-width between its bounds by which a start keeps inside them

_FURTHER_STARTS = 4
_CANDIDATES_PER_START = 4
_FEW_ROWS = 40  # up to here the evidence often has several peaks
_MUCH_NOISE = 0.3  # as a share of the targets' variance; it may be a signal that was missed
_NO_NOISE = 1e-4  # the same share, below which the data count as exact
_POLISH_GAIN = 2.0  # nats that a scout may yet gain when it is taken to convergence
_SPARSE_POLISH_GAIN = 0.1  # the same per row, where the inducing points have still to move
_CLEAR_GAIN = 1e-3  # nats by which another peak must be higher, so that rounding does not choose

_HESSIAN_STEP = 0.02  # in coordinates, for differences of gradients
_FLATTEST = 1 / 9  # curvature, so that no logarithm is doubted by more than 3


Finish = Callable[[AbstractGP], AbstractGP]


def find_peak(options: FitOptions, data: TrainingRows, finish: Finish) -> Requests[tuple[Minimum, AbstractGP]]:
    """The highest peak, and the GP there. `finish` takes that GP unsolved, and gives it back solved."""
    if options.inducing is None or np.sum(~np.isnan(data.y)) <= SCOUTED_ROWS:
        return (yield from PeakSearch.on(options, data).complete(options.uncertain, finish))

    # So many rows leave no doubt about the hyperparameters that would show in a band.
    some = some_rows(data, SCOUTED_ROWS)
    objective, entries = pose(options, some, data)
    found, _ = yield from PeakSearch(objective, entries, some, options).complete(False, lambda gp: gp.solved())
    logging.getLogger("gprjax").info("Searched on %s rows; now polishing on all", f"{SCOUTED_ROWS:,}")
    search = PeakSearch(objective, entries, data, options)
    found = yield from search.polish(found.point[None])
    return found, (yield from search.model_at(found, False, finish))


def some_rows(data: TrainingRows, most: int) -> TrainingRows:
    """The rows that were measured, or a random choice of so many of them."""
    rows = np.flatnonzero(~np.isnan(data.y))
    return data.take(rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False)))


class PeakSearch:
    """The steps of a search on one table. Points are coordinates of the objective's space."""

    def __init__(self, objective: Hyperposterior, entries: Entries, data: TrainingRows, options: FitOptions) -> None:
        self.entries, self.data, self.starts = entries, data, options.starts
        self.rows = int(np.sum(~np.isnan(data.y)))
        devices = options.devices or ()
        self.on_one_device = with_rows(objective, data, max(len(devices), 1))
        self.objective = on_devices(self.on_one_device, devices) if len(devices) > 1 else self.on_one_device
        self.candidates = Candidates(objective, entries, self.rows)
        self.sparse, self.inducing = objective.template.is_sparse, entries.under("inducing")
        self.for_scouts, self.tolerance = self.objective, _TOLERANCE
        if self.sparse:
            # Inducing points are many and slow, so they wait until the other values are near.
            self.for_scouts = changed(self.objective, free=objective.free & ~self.inducing)
            self.tolerance = _SPARSE_TOLERANCE * self.rows * len(objective.template.centres)

    @classmethod
    def on(cls, options: FitOptions, data: TrainingRows) -> "PeakSearch":
        """The search on all of these rows."""
        return cls(*pose(options, some_rows(data, len(data.y)), data), data, options)

    def with_lengths_alike(self) -> "PeakSearch":
        """A new search for the default exact model, under the prior that ties its lengths together."""
        rival, prior = copy.copy(self), self.objective.weak_prior
        tied = changed(self.objective, weak_prior=prior and prior.tied(self.entries.under("kernel", "lengthscale")))
        rival.objective, rival.for_scouts, rival.on_one_device = tied, tied, tied
        return rival

    def complete(self, uncertain: bool, finish: Finish) -> Requests[tuple[Minimum, AbstractGP]]:
        """The highest peak that is found, and the GP there."""
        found = yield from self.first_peak()
        thorough = self.starts is not None or self._may_be_fooled(found)
        if thorough:
            found = yield from self.look_again(found)
        model = yield from self.model_at(found, uncertain, finish)
        if not thorough and self._leaves_a_pattern(model):
            other = yield from self.look_again(found)
            if other is not found:
                return other, (yield from self.model_at(other, uncertain, finish))
        return found, model

    def first_peak(self) -> Requests[Minimum]:
        """Descend from the best of a ladder of lengths, and of the user's own values."""
        # Going on from where `rough_loss` ended would make the last digits depend on whether there were rivals.
        points = self._coordinates(self.candidates.ladder() + self.candidates.given())
        if self.sparse:
            points = (yield from self._scout(points, 30, tolerance=1e-3 * self.rows, only_best=True)).point[None]
        found = yield from self.polish(points)
        free = self.objective.free
        noiseless = not free[self.candidates.noise].any() or self._noise_share(found) < _NO_NOISE
        if noiseless and free[self.entries.under("kernel", "roughness")].any():
            # Without noise, a rough part with a huge variance is a peak of its own, often far below the smooth one.
            smooth = np.where(self.inducing, found.point, self._coordinates([self.candidates.smooth()]))
            found = _better(found, (yield from self.polish(smooth)))
        return found

    def rough_loss(self) -> Requests[float]:
        """The loss after a short descent, which is enough to compare two ways of posing a table, or infinity."""
        found = yield from self._scout(self._coordinates(self.candidates.ladder()), 60, tolerance=3e-2, only_best=True)
        return float(found.value) if np.isfinite(float(found.value)) else np.inf

    def look_again(self, found: Minimum) -> Requests[Minimum]:
        """`found`, or a higher peak from the best few of each family of further starts."""
        count = self.starts or _FURTHER_STARTS
        scattered = self.candidates.scattered(_CANDIDATES_PER_START * count)
        if not scattered:
            return found
        points = [(yield from self._screen(scattered + self.candidates.given(), keep=count))]
        points.append((yield from self._screen(self.candidates.short(), keep=2)))
        if one_short := self.candidates.one_short():
            points.append((yield from self._screen(one_short, keep=1)))
        scout = yield from self._scout(np.concatenate(points), evaluations=20, tolerance=1e-2)
        still_to_gain = _SPARSE_POLISH_GAIN * self.rows if self.sparse else _POLISH_GAIN
        if found.converged and scout.value > found.value + still_to_gain:
            return found
        return _better(found, (yield from self.polish(scout.point[None])))

    def polish(self, points: np.ndarray | Array) -> Requests[Minimum]:
        """A descent to convergence from the lowest of these points."""
        ends = yield Request(self.objective, np.asarray(points), _EVALUATIONS, self.tolerance, only_best=True)
        return lowest(ends)

    def model_at(self, found: Minimum, uncertain: bool, finish: Finish) -> Requests[AbstractGP]:
        """The solved GP at a peak. If `uncertain`, it carries the doubt about its hyperparameters."""
        _require_convergence(found)
        doubted = np.flatnonzero(self.objective.free & ~self.inducing)
        doubt = None
        if uncertain and len(doubted):
            directions = yield from self._laplace(found, doubted)
            doubt = directions, widening_for(len(doubted), self.rows)
        fields = _fitted_fields(self.on_one_device, found.point, doubt)
        return finish(self.on_one_device.template.altered(**fields))

    def _laplace(self, found: Minimum, doubted: np.ndarray) -> Requests[np.ndarray]:
        """The axes of Laplace's posterior over the `doubted` entries, as rows that are one standard deviation long."""
        point = np.asarray(found.point)
        axes = 1.0 * (doubted[:, None] == np.arange(len(point)))
        nearby = yield Request(self.objective, point + _HESSIAN_STEP * axes)
        hessian = np.asarray(nearby.gradient - found.gradient)[:, doubted] / _HESSIAN_STEP
        return Gaussian.from_curvature(point[doubted], hessian, _FLATTEST).root.T @ axes

    def _screen(self, candidates: list[Levels], keep: int) -> Requests[np.ndarray]:
        """The best few candidates, by one evaluation each."""
        ends = yield Request(self.for_scouts, self._coordinates(candidates))
        return np.asarray(ends.point)[np.argsort(ends.value, kind="stable")[:keep]]

    def _scout(
        self, points: np.ndarray, evaluations: int, tolerance: float, only_best: bool = False
    ) -> Requests[Minimum]:
        """The best of short descents from these points."""
        ends = yield Request(self.for_scouts, points, evaluations, max(tolerance, self.tolerance), only_best)
        return lowest(ends)

    def _coordinates(self, candidates: list[Levels]) -> np.ndarray:
        return self.objective.space.coordinates(np.array(candidates), _MARGIN)

    def _noise_share(self, found: Minimum) -> float:
        """The fitted noise, as a share of the targets' variance. Noise that is not fitted has its typical share."""
        fitted = self.entries.under("noise_variance") & self.objective.free
        excess = self.objective.space.levels_at(np.asarray(found.point)) - self.candidates.typical
        return guesses.NOISE_SHARE * (np.exp(excess[fitted]).sum() if fitted.any() else 1.0)

    def _may_be_fooled(self, found: Minimum) -> bool:
        """Whether another peak is likely: with few rows, several lengths or a period, or much taken for noise."""
        lengths = sum(path.endswith(("lengthscale", "period")) for path in self.entries.paths)
        return self.rows <= _FEW_ROWS or lengths > 1 or self._noise_share(found) > _MUCH_NOISE or not found.converged

    def _leaves_a_pattern(self, model: AbstractGP) -> bool:
        # In several inputs, inducing points always leave a pattern, which no other start would remove.
        if self.sparse and self.data.X.shape[1] > 1:
            return False
        measured = np.flatnonzero(~np.isnan(self.data.y))
        return guesses.has_pattern(self.data.X[measured], _misfit(model)[measured])


def _better(found: Minimum, other: Minimum) -> Minimum:
    if not found.converged:
        return other
    return other if other.converged and other.value < found.value - _CLEAR_GAIN else found


def _require_convergence(found: Minimum) -> None:
    if not np.isfinite(float(found.value)):
        raise ConvergenceError("The evidence is not finite at any start. Check the kernel, fixed values and priors.")
    if not found.converged:
        raise ConvergenceError(
            f"The search for hyperparameters did not converge in {_EVALUATIONS:,} steps. Fix or bound some of "
            "them, try a simpler kernel, or look for outliers."
        )


@compiled
def _fitted_fields(
    objective: Hyperposterior, point: Coordinates, doubt: tuple[Float[Array, "directions parameters"], Scalar] | None
) -> dict[str, PyTree]:
    model = objective.model_at(point)
    fields = {name: getattr(model, name) for name in FITTED_FIELDS if hasattr(model, name)}
    return fields | {"doubt": None if doubt is None else objective.doubt(point, *doubt)}


def _misfit(model: AbstractGP) -> np.ndarray:
    """The targets less the posterior mean. An exact GP's weights give that with no kernel to evaluate."""
    if model.is_sparse:
        return np.asarray(_sparse_misfit(model))
    return np.asarray(model.solution.weights)[: len(model.y)] * np.asarray(model.noise_variance)


@compiled_query
def _sparse_misfit(model: AbstractGP) -> Float[Array, " points"]:
    return model.y - model.mean_at(model.X)
