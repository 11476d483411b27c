"""One output's fit as a contest of explanations, which the evidence decides.

An explanation is a view of the table (`views.py`), a set of rows that are taken for gross errors, and the GP that is
fitted to the rest. The views are compared first, by short searches. The winner's residuals may then suggest gross
errors or noise that varies (`suspicions.py`). Each suggestion costs another fit, and is kept if it scores higher.

A kernel that the user names has no rivals, and a sparse model only gets the trend that may bend.
"""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from gprjax.core.blocks import pad_rows
from gprjax.core.errors import ConvergenceError
from gprjax.core.unchecked import built, changed
from gprjax.inference.outliers import log_blunder_density
from gprjax.kernels import Kernel
from gprjax.regression import queries
from gprjax.regression.fitting import suspicions, trend
from gprjax.regression.fitting.batches import Requests
from gprjax.regression.fitting.posing import FitOptions, TrainingRows
from gprjax.regression.fitting.search import SCOUTED_ROWS, PeakSearch, find_peak, some_rows
from gprjax.regression.fitting.spread import Spread
from gprjax.regression.fitting.views import View, possible_views
from gprjax.regression.noise import NoiseLaw
from gprjax.regression.posterior import AbstractGP

_FEWEST_FOR_LOGARITHMS = 4  # rows
_FEWEST_TO_SUSPECT = 10  # rows; fewer cannot tell a gross error from the function
_FEWEST_FOR_A_SHAPE = 20  # the same for a change of the noise
_LARGEST_LOG_RATIO = 30.0  # of a prediction to its target, which keeps a wild miss finite
_FEW_ROWS_PER_INPUT = 15  # with more, the lengths cannot be chosen to suit the noise
_PRICE_OF_A_LENGTH = 0.6  # nats
_WEIGHED_ROWS = 256  # views of a longer table are compared on this many of its rows

# A GP is surprised by a sharp feature too, which is no error. So a row must be this far from the others' prediction, in
# its standard deviations, and this many times as far as any row that stays.
_GROSS = 5.0
_APART = 2.5
_PEAKED = (1.0, 2.5)  # the skewness of the targets over which the allowance for a peak grows to its full size
_PEAK_ALLOWANCE = 4.0
# Short lengths can explain any one row of a small table at little cost in evidence, and spoil every prediction. So a
# row is favoured as an error if it is far off both in its prediction's deviations and in those of the other targets.
_GLARING_SURPRISE = (5.0, 8.0)
_GLARING_SIZE = (3.0, 4.5)
_FAVOUR_IF_GLARING = 7.0  # nats
_CLEAR_GAIN = 2.0  # nats that a suspicion must gain
_LEAST_NOISE = 1e-6  # as a share of the targets' variance; less is rounding, whose shape does not matter


class FittedOutput(NamedTuple):
    """A GP on the inputs as they were given, and whether the fit chose to give it the logarithm of the output."""

    gp: AbstractGP
    log_output: bool


class _Explanation(NamedTuple):
    data: TrainingRows  # with NaN for the gross errors
    view: View
    trust: float | None  # in a power law, as for `trend.bends`
    search: PeakSearch | None  # the one that found an exact GP
    gp: AbstractGP
    score: float  # the log posterior of the rows in `data`
    blunders: float = 0.0  # the same for the gross errors

    @property
    def total(self) -> float:
        return self.score + self.blunders


def fit_output(options: FitOptions, data: TrainingRows) -> Requests[FittedOutput]:
    """The fitted and solved GP of one output."""
    if options.kernel is not None:
        plain = View.plain(data.X.shape[1])
        _, gp = yield from find_peak(options, data, lambda gp: _with_noise_law(gp, data, plain).solved())
        return FittedOutput(_on_device(gp), False)
    best = yield from _best_view(options, data)
    tests, rows = [], np.sum(~np.isnan(data.y))
    if options.inducing is None and data.gradients is None and rows >= _FEWEST_TO_SUSPECT:
        is_exact = data.known_noise is not None and not data.known_noise.any()
        tests += [] if options.keep_outliers or is_exact else [_without_outliers]
        tests += (
            [_with_varying_noise]
            if data.known_noise is None and not options.has_values and rows >= _FEWEST_FOR_A_SHAPE
            else []
        )
    # A gross error looks like noise that varies, and the other way round, so both are tried on the same fit.
    while tests:
        rivals = {}
        for test in tests:
            try:
                rival = yield from test(options, best)
            except ConvergenceError:  # the explanation in hand is still sound
                continue
            if rival is not None and rival.total > best.total + _CLEAR_GAIN:
                rivals[test] = rival
        if not rivals:
            break
        passed, best = max(rivals.items(), key=lambda item: item[1].total)
        tests.remove(passed)
    gp = _on_device(best.gp)
    if len(errors := np.flatnonzero(np.isnan(best.data.y) & ~np.isnan(data.y))):
        gp = gp.with_gross_errors(np.column_stack([errors, data.y[errors]]))
    return FittedOutput(gp, best.view.log_output)


def _has_rivals(options: FitOptions, data: TrainingRows) -> bool:
    """Whether other views can be weighed. They are weighed on rows that have a target, which must be all that count."""
    has_lone_gradients = data.gradients is not None and not np.isnan(data.gradients[np.isnan(data.y)]).all()
    return options.inducing is None and not options.has_values and not has_lone_gradients


def _best_view(options: FitOptions, data: TrainingRows) -> Requests[_Explanation]:
    """The fit in the view that the evidence prefers, with lengths that are alike unless the rows show them to differ.

    At its peak, a fit with a length for each input always scores higher, if only by choosing those that suit the noise.
    So it must pay Occam's price for them.
    """
    usual = yield from _best_scales(options, data)
    rows, inputs = np.sum(~np.isnan(data.y)), data.X.shape[1]
    if usual.search is None or not _has_rivals(options, data) or inputs < 2 or rows > _FEW_ROWS_PER_INPUT * inputs:
        return usual
    saving = _PRICE_OF_A_LENGTH * (inputs - 1)
    view = usual.view._replace(lengths_alike=True, log_prior=usual.view.log_prior + saving)
    search = usual.search.with_lengths_alike()
    if view.score(data, (yield from search.rough_loss())) <= usual.score:
        return usual
    return (yield from _explain(options, data, view, usual.trust, search))


def _best_scales(options: FitOptions, data: TrainingRows) -> Requests[_Explanation]:
    """The fit with the logarithms that the evidence prefers."""
    views = [View.plain(data.X.shape[1])]
    if _has_rivals(options, data) and np.sum(~np.isnan(data.y)) >= _FEWEST_FOR_LOGARITHMS:
        noise_has_units = data.known_noise is not None and data.known_noise.any()
        views = list(possible_views(data, options.weigh_log_inputs, options.weigh_log_outputs and not noise_has_units))
    if len(views) == 1:
        return (yield from _explain(options, data, views[0], 1.0 if options.is_logarithmic(False, False) else None))
    some = data if np.sum(~np.isnan(data.y)) <= _WEIGHED_ROWS else some_rows(data, _WEIGHED_ROWS)
    searches, scores = [_search_in(view, options, some) for view in views], np.zeros(len(views))
    for index, view in enumerate(views):
        scores[index] = view.score(some, (yield from searches[index].rough_loss()))
    weights = np.exp(scores - scores.max()) if np.isfinite(scores.max()) else np.ones(len(views))
    is_power_law = [options.is_logarithmic(bool(view.knees.any()), view.log_output) for view in views]

    def explain(index: int, rows: TrainingRows) -> Requests[_Explanation]:
        trust = float(weights @ is_power_law / weights.sum()) if is_power_law[index] else None
        return _explain(options, rows, views[index], trust, searches[index] if rows is some else None)

    best = int(np.argmax(weights))
    if not views[best].log_output or views[best].is_law:
        return (yield from explain(best, data))
    # A logarithm can win the evidence by its precision at the smallest values, and yet predict the largest badly.
    other = int(np.argmax(np.where([view.log_output for view in views], -np.inf, scores)))
    logarithmic = yield from explain(best, some)
    plain = yield from explain(other, some)
    best, winner = (best, logarithmic) if _left_out_error(logarithmic) < _left_out_error(plain) else (other, plain)
    return winner if some is data else (yield from explain(best, data))


def _left_out(explanation: _Explanation) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The measured rows, and their residuals and variances when each is predicted from the others, as the GP sees y."""
    rows, solution = np.flatnonzero(~np.isnan(explanation.data.y)), explanation.gp.solution
    root = np.asarray(solution.root)
    variance = 1 / np.einsum("ij,ij->j", root, root)[rows]
    return rows, np.asarray(solution.weights)[rows] * variance, variance


def _left_out_error(explanation: _Explanation) -> float:
    """The mean square of the left-out residuals, in the units of y."""
    rows, residuals, _ = _left_out(explanation)
    if explanation.view.log_output:
        residuals = explanation.data.y[rows] * np.expm1(-np.maximum(residuals, -_LARGEST_LOG_RATIO))
    return float(np.mean(residuals**2))


def _search_in(view: View, options: FitOptions, data: TrainingRows) -> PeakSearch:
    search = PeakSearch.on(options._replace(is_law=view.is_law), view.of(data))
    return search.with_lengths_alike() if view.lengths_alike else search


def _explain(
    options: FitOptions, data: TrainingRows, view: View, trust: float | None, search: PeakSearch | None = None
) -> Requests[_Explanation]:
    """The fit in this view. A `search` that has been posed in it is used again."""
    seen = view.of(data)
    if search is None and options.inducing is None:
        search = _search_in(view, options, data)

    def finish(gp: AbstractGP) -> AbstractGP:
        return _on_given_inputs(_with_noise_law(_with_bends(gp, seen, trust), data, view), data, view).solved()

    found, gp = yield from search.complete(options.uncertain, finish) if search else find_peak(options, seen, finish)
    return _Explanation(data, view, trust, search, gp, view.score(data, float(found.value)))


def _without_outliers(options: FitOptions, usual: _Explanation) -> Requests[_Explanation | None]:
    """The best explanation with gross errors: the rows that surprise this GP, or one that it may have been bent to."""
    data, solution = usual.data, usual.gp.solution
    rows = suspicions.suspects(np.asarray(solution.root), np.asarray(solution.weights), np.asarray(usual.gp.mask) > 0)
    rivals = [(yield from _without_rows(options, usual, rows))]
    measured = np.flatnonzero(~np.isnan(data.y))
    hidden = suspicions.hidden_suspect(data.X[measured], data.y[measured])
    if hidden is not None and rows.tolist() != [measured[hidden]]:
        rivals.append((yield from _without_rows(options, usual, measured[[hidden]])))
    return max(filter(None, rivals), key=lambda rival: rival.total, default=None)


def _without_rows(options: FitOptions, usual: _Explanation, rows: np.ndarray) -> Requests[_Explanation | None]:
    """The explanation in which those of these rows are gross errors that lie far from a fit to the others."""
    data = usual.data
    while len(rows):
        others = data._replace(y=np.where(np.isin(np.arange(len(data.y)), rows), np.nan, data.y))
        if usual.view.noise_slopes.any() and not usual.view.log_output:
            rival = yield from _explain(options, others, usual.view, usual.trust)
        else:  # a gross error may have decided which logarithms were taken
            rival = yield from _best_view(options, others)
        mean, variance = (part[rows] for part in _at_rows(rival.gp, data))
        _, residuals, variances = _left_out(rival)
        y, limit = data.y[rows], max(_GROSS, _APART * np.sqrt(np.max(residuals**2 / variances)))
        if rival.view.log_output:  # a gross error may have no logarithm, so its size is taken in the units of y
            with np.errstate(invalid="ignore", divide="ignore"):
                is_gross = ~(np.abs(np.log(y) - mean) <= limit * np.sqrt(variance))
            mean, variance = np.exp(mean), np.exp(2 * mean) * variance
        else:
            is_gross = np.abs(y - mean) > limit * np.sqrt(variance) * _allowance_for_peaks(others.y, y - mean)
        if is_gross.all():
            densities = log_blunder_density(y - mean, variance, len(data.y))
            return rival._replace(blunders=float(densities.sum() + _favour(others.y, y - mean, variance).max()))
        rows = rows[is_gross]
    return None


def _allowance_for_peaks(kept: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """How many times further off each suspect must be, as it may be the top of a peak that the other rows hint at.

    A function with narrow peaks has skewed values. Its highest row then surprises a GP, and is the last to lose.
    """
    kept = kept[~np.isnan(kept)]
    standardised = (kept - kept.mean()) / (kept.std() or 1.0)
    return np.interp(np.mean(standardised**3) * np.sign(residuals), _PEAKED, (1, _PEAK_ALLOWANCE))


def _favour(kept: np.ndarray, residuals: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The nats that each suspect gains as a gross error for being glaring."""
    surprise = np.interp(np.abs(residuals) / np.sqrt(variances), _GLARING_SURPRISE, (0, 1))
    size = np.interp(np.abs(residuals) / Spread.of(kept[~np.isnan(kept)]).scale, _GLARING_SIZE, (0, 1))
    return _FAVOUR_IF_GLARING * surprise * size


def _at_rows(gp: AbstractGP, data: TrainingRows) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of a measurement at each of the GP's rows, with that row's own noise."""
    mean, variance = map(np.asarray, queries.at_own_rows(gp.in_standard_form()))
    return mean[: len(data.y)], variance[: len(data.y)]


def _with_varying_noise(options: FitOptions, usual: _Explanation) -> Requests[_Explanation | None]:
    """The explanation in which the noise varies as the left-out residuals do, if they do."""
    seen, noise = usual.view.of(usual.data), np.mean(np.asarray(usual.gp.noise_variance))
    measured, residuals, variances = _left_out(usual)
    squares = residuals**2 / variances
    if noise < _LEAST_NOISE * Spread.of(seen.y[measured]).scale ** 2 or not squares.any():
        return None
    found = suspicions.noise_slopes(seen.X[measured], squares)
    if found is None:
        return None
    view = usual.view.with_noise(usual.view.noise_slopes + found[0], seen.X, found[1])
    return (yield from _explain(options, usual.data, view, usual.trust))._replace(blunders=usual.blunders)


def _with_bends(gp: AbstractGP, seen: TrainingRows, trust: float | None) -> AbstractGP:
    """The default GP with a trend that may bend beyond the data. That changes nothing within them."""
    noise = np.broadcast_to(np.asarray(gp.noise_variance), gp.y.shape)[: len(seen.y)]
    X, y, noise, *_ = some_rows(seen._replace(known_noise=noise), SCOUTED_ROWS)
    lengths = np.asarray(gp.kernel.left.lengthscale)  # pyright: ignore[reportAttributeAccessIssue]
    box = trend.reach(X)
    if gp.is_sparse or seen.gradients is not None:  # a bend at any other point that the fit has used would spoil it
        corners = np.vstack([box, np.asarray(gp.centres), seen.X.min(axis=0), seen.X.max(axis=0)])
        box = np.stack([corners.min(axis=0), corners.max(axis=0)])
    values = box, trend.bends(X, y, np.asarray(noise), lengths, trust)

    def bent(kernel: Kernel, values: PyTree) -> Kernel:
        return changed(kernel, right=changed(kernel.right, box=values[0], bends=values[1]))  # pyright: ignore[reportAttributeAccessIssue]

    return gp.with_kernel(bent, values)


def _with_noise_law(gp: AbstractGP, data: TrainingRows, view: View) -> AbstractGP:
    """The GP with the law for the noise of a new row of average weight, or with one variance if all rows are alike."""
    if data.known_noise is not None or not gp.noise_variance.ndim:
        return gp
    noise = np.asarray(gp.noise_variance)
    if not np.ptp(noise):
        doubt = gp.doubt and changed(gp.doubt, noise=np.asarray(gp.doubt.noise)[:, 0])
        return gp.altered(noise_variance=noise[0, ...], doubt=doubt)
    if data.noise_shape is None and not view.noise_slopes.any():
        return gp
    X = view.of(data).X
    box = np.stack([X.min(axis=0), X.max(axis=0)])
    first = noise[0] if data.noise_shape is None else noise[0] / data.noise_shape[0]
    level = first * np.exp((box[0] - X[0]) @ view.noise_slopes)
    return gp.altered(
        noise_law=built(NoiseLaw, level=np.asarray(level), slopes=view.noise_slopes, box=box, knees=view.knees)
    )


def _on_given_inputs(gp: AbstractGP, data: TrainingRows, view: View) -> AbstractGP:
    """The same GP on the inputs as they were given. Its kernel then takes the logarithms."""
    if not view.knees.any():
        return gp
    gp = gp.on_logarithms(view.knees).altered(X=pad_rows(data.X, len(gp.X)))
    if (gradients := getattr(gp, "gradients", None)) is None:
        return gp
    return gp.altered(gradients=view._replace(knees=0 * view.knees).of(data).gradient_rows(gradients.noise))


def _on_device(gp: AbstractGP) -> AbstractGP:
    """The winner with all of its arrays on the device, where predictions need them. It keeps its solve."""
    leaves, structure = jax.tree.flatten(gp.altered())
    on_host = [index for index, leaf in enumerate(leaves) if isinstance(leaf, np.ndarray)]
    for index, leaf in zip(on_host, jax.device_put([np.array(leaves[index]) for index in on_host]), strict=True):
        leaves[index] = leaf
    return changed(structure.unflatten(leaves), kept=gp.kept)
