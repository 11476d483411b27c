"""Finding the gross errors in a batch table.

A flexible curve can bend to meet a blunder, and learned noise can grow to cover one, so the best fit's residuals do
not show them all. Instead, every variant nominates the loadings that it would most like to lose. The table is fitted
again without them, and they stay out only if the evidence, which pays for each as a blunder, then rises.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from gprjax.binding.measurements import owners
from gprjax.binding.physical.table import FitTable, FormFit
from gprjax.inference.outliers import expected_gain, log_blunder_density, surprises

Cells = Bool[np.ndarray, "rows states"]

_FEWEST_KEPT = 5  # rows of a state: with fewer, nothing tells a blunder from the curve
_MOST_SHARE = 0.2  # of a state's rows that may be left out
_ROUNDS = 6  # of leaving out more; the unmistakable ones go together, so many blunders need few rounds
_NEARLY = 4.0  # nats by which a step may fail to pay, and yet be followed by one more
_WORTH_A_FIT = -3.0  # nats of expected gain, which is only an estimate
_GROSS = 0.1  # of the loading, or of the concentration on a plate: a smaller error is misfit or noise
_SHORT = 30  # rows; on a longer curve, no one row can pull a variant far
_PLAINLY_MISSED = 0.06  # of the largest loading
_BENT_TO = 0.7  # a leverage: from here on, the curve at a row is mostly that row's own doing
_UNMISTAKABLE = 36.0  # a surprise; all such loadings are tried at once


class _Hypothesis(NamedTuple):
    """Some loadings are blunders. `score` is the log evidence for all the data, including them."""

    table: FitTable
    fits: list[FormFit]
    score: float

    @property
    def best(self) -> FormFit:
        return max(self.fits, key=lambda fit: (fit.converged, fit.log_evidence))


def without_blunders(table: FitTable, fit_forms: Callable[[FitTable], list[FormFit]]) -> tuple[FitTable, FormFit]:
    """The table with its gross errors left out, and the best fit to it."""
    best = current = _judge(table, fit_forms(table))
    for _ in range(_ROUNDS):
        suspects = [current.table.without(cells) for cells in _nominations(current)]
        if not suspects:
            break
        # One blunder can hide another, so the search may take one step that only nearly pays by itself.
        had_paid = current is best
        current = max((_judge(each, fit_forms(each)) for each in suspects), key=lambda tried: tried.score)
        if current.score > best.score:
            best = current
        elif not had_paid or current.score < best.score - _NEARLY:
            break
    return best.table, best.best


def _judge(table: FitTable, fits: list[FormFit]) -> _Hypothesis:
    """The fits with their score. It is minus infinity if they failed, or if a loading left out is not grossly off."""
    hypothesis = _Hypothesis(table, fits, -np.inf)
    cells, out = hypothesis.best.cells, table.left_out
    leader = np.argmax(cells.behind, axis=0, keepdims=True)
    residuals, variance = (np.take_along_axis(each, leader, axis=0)[0] for each in (cells.residuals, cells.variance))
    if not hypothesis.best.converged or np.any(_relative(table, residuals)[out] < _GROSS):
        return hypothesis
    price = log_blunder_density(residuals[out], variance[out], len(out)).sum()
    return hypothesis._replace(score=hypothesis.best.log_evidence + price)


def _relative(table: FitTable, residuals: np.ndarray) -> np.ndarray:
    """Each residual as a share of the smaller of its measured and its predicted loading, or concentration."""
    q = np.nan_to_num(table.data.q)
    size = np.minimum(np.abs(q), np.abs(q - residuals))
    on_plate = table.phase_ratio > 0
    free = np.asarray(table.data.c)[:, owners(table.nbound)] / np.where(on_plate, table.phase_ratio, 1)  # in q's unit
    size = np.where(on_plate, np.minimum(size, np.minimum(np.abs(free), np.abs(free + residuals))), size)
    return np.abs(residuals) / np.maximum(size, 1e-300)


def _nominations(hypothesis: _Hypothesis) -> list[Cells]:
    """The sets of loadings that are worth a fit without them."""
    table = hypothesis.table
    kept, out = table.used.sum(axis=0), table.left_out.sum(axis=0)
    room = np.minimum(kept - _FEWEST_KEPT, _MOST_SHARE * (kept + out) - out)
    with np.errstate(invalid="ignore", divide="ignore"):  # a variant that failed has no numbers
        nominated = [*_surprising(hypothesis), *_hidden(hypothesis)]
    above_zero = table.used & (np.asarray(table.data.c)[:, owners(table.nbound)] > 0)

    def leaves_enough(cells: Cells) -> bool:
        return bool(np.all(cells.sum(axis=0) <= np.maximum(room, 0)) and (above_zero & ~cells).any(axis=0).all())

    return list({cells.tobytes(): cells for cells in nominated if leaves_enough(cells)}.values())


def _surprising(hypothesis: _Hypothesis) -> Iterator[Cells]:
    """The loadings without which some variant expects to take the lead."""
    table, best, rows = hypothesis.table, hypothesis.best, len(hypothesis.table.used)
    promise = np.full(table.used.shape, -np.inf)
    for fit in hypothesis.fits:
        residuals, variance, leverage, behind = fit.cells
        surprise = np.nan_to_num(surprises(residuals, variance, leverage)) * table.used
        misfit = np.nansum(residuals**2 / variance * table.used, axis=1, keepdims=True) if table.std is None else None
        # Two blunders each look small beside the other, so the two most surprising are also judged as a pair.
        two_worst = np.sort(surprise, axis=1)[:, -2:]
        as_pair = expected_gain(two_worst.sum(axis=1, keepdims=True), misfit, 2, rows) - 1
        gain = np.maximum(
            expected_gain(surprise, misfit, 1, rows), np.where(surprise >= two_worst[:, :1], as_pair, -np.inf)
        )
        gross = table.used & (_relative(table, residuals / np.maximum(1 - leverage, 0.05)) > _GROSS)
        lead = np.nan_to_num(gain + behind + fit.log_evidence - best.log_evidence, nan=-np.inf)
        promise = np.maximum(promise, np.max(np.where(gross, lead, -np.inf), axis=0))
        if fit is best:
            unmistakable = np.any(gross & (behind == 0) & (surprise > _UNMISTAKABLE), axis=0)
            if unmistakable.sum() > 1:
                yield unmistakable
    for cell in np.argsort(-promise, axis=None)[:2].tolist():
        if promise.flat[cell] > _WORTH_A_FIT:
            yield _cells(table, [cell])


def _hidden(hypothesis: _Hypothesis) -> Iterator[Cells]:
    """On a short curve that the stiffest variant misses: its worst row, and one or two rows at each end.

    A flexible variant meets a blunder at an end with a step or a tail, and then shows no surprise at all.
    """
    table = hypothesis.table
    rows = np.flatnonzero(table.used)
    if table.data.inputs.shape[1] > 1 or table.used.shape[1] > 1 or len(rows) > _SHORT:
        return
    cells, largest = hypothesis.best.cells, table.states[0].largest_q
    missed = np.abs(cells.residuals[:, :, 0]) / largest
    if missed[0, rows].max() < _PLAINLY_MISSED:
        return
    leader = np.argmax(cells.behind[:, 0, 0])
    leader_misses = missed[leader, rows].max() > _PLAINLY_MISSED
    rising = rows[np.argsort(np.asarray(table.data.c)[rows, 0], kind="stable")]
    for suspects in (rows[[np.argmax(missed[0, rows])]], rising[:1], rising[-1:], rising[:2], rising[-2:]):
        # If the leader meets these rows without bending to them, the others have confirmed them already.
        if leader_misses or cells.leverage[leader, suspects, 0].min() > _BENT_TO / len(suspects):
            yield _cells(table, suspects)


def _cells(table: FitTable, positions: Iterable[int]) -> Cells:
    cells = np.zeros(table.used.shape, bool)
    cells.flat[list(positions)] = True
    return cells
