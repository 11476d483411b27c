"""Whether a column that takes no part in a fit divides the rows into different curves, as two resins would.

The column's values put the rows into groups. Two smooth models of the outputs are then compared by their evidence
(Rasmussen and Williams, Gaussian Processes for Machine Learning, section 5.4): one curve for all rows, and that curve
plus a departure for each group. Groups differ if the second is far more probable, and if the departures are large
where groups overlap. This is a check on input that must cost milliseconds, so it tries a few settings in NumPy and
compiles nothing.
"""

import re
from typing import NamedTuple

import numpy as np

from gprjax.io.tables import relations
from gprjax.io.tables.cells import as_text, is_gap
from gprjax.io.tables.table import Table, fold

_DECISIVE = 3.0
"""The logarithm of the ratio of evidences, about 20 to 1, above which groups are taken to differ."""
_LARGE = 0.06
"""The relative gap between groups above which pooling them would mislead. Repeats on other days stay below it."""
_FEWEST_ROWS = 3
"""The fewest rows that make a curve, or that show another curve beside it."""
_SHORTEST_CURVE = 0.2
"""The share of an input's range that a curve must span. Replicates of one point span less."""
_MOST_ROWS = 160
"""A random sample of this many rows stands for a longer table, since the cost grows with their cube."""
_GROSS = 2.5
_MOST_OUTLIERS = 2
"""Up to two residuals that are 2.5 times the upper quartile of all are taken for gross errors."""
_FOLLOWS = 0.95
"""The rank correlation at which a column merely follows an input or an output."""
_WIDE_GAP = 0.25
"""A gap of this share of a column's range separates two levels that were each measured with scatter."""

_LENGTHSCALES = (0.1, 0.3, 1.0, 3.0)
_DEPARTURES = (0.002, 0.03, 0.5)
_NOISES = np.geomspace(1e-6, 1, 13)
"""The settings that are tried: lengths as shares of an input's range, and variances as shares of the curve's."""

_WELL = re.compile(r"[a-p]\d\d?")


class _Explanation(NamedTuple):
    """The best of some settings: its log evidence, the covariance of a departure, and the weights of the rows."""

    evidence: float
    departure: np.ndarray
    weights: np.ndarray


def groups_of(table: Table, column: int, used: np.ndarray) -> np.ndarray | None:
    """The name of each row's group under a left-out column, or None if the column is known to have no effect.

    It has none if it is constant, numbers or names the rows, or follows the `used` columns (rows, columns).
    """
    values = table.numbers_or_none(column)
    # Replicates that were turned into rows repeat every other cell.
    originals = np.unique(table.rows, return_index=True)[1]
    texts = ["" if is_gap(text) else text for text in table.texts(column)]
    has_levels = len({texts[row] for row in originals}) <= len(originals) / 2
    if has_levels:
        spellings = {fold(text): text for text in texts}
        groups = np.array([spellings[fold(text)] for text in texts])
    elif values is None:
        # Names such as "CaptoQ-1" and "QFF-1" are grouped by what stands before their numbers.
        groups = np.array(["" if _WELL.fullmatch(fold(text)) else re.sub(r"[\W_]*\d+\w?$", "", text) for text in texts])
    elif relations.counts_rows(values[originals]) and np.ptp(values[~np.isnan(values)]) < 2 * len(originals):
        return None
    else:
        groups = _low_and_high(values, used)
    return groups if groups is not None and len(set(groups)) > 1 else None


def _low_and_high(values: np.ndarray, used: np.ndarray) -> np.ndarray | None:
    """Two groups for a column whose numbers do not repeat, divided at a wide gap or else at the median."""
    follows = any(abs(relations.rank_correlation(values, other)) > _FOLLOWS for other in used.T)
    if follows or relations.is_constant(values) or relations.is_computed(values, list(used.T)):
        return None
    ordered = np.sort(values[~np.isnan(values)])
    gaps = np.diff(ordered)
    position = int(gaps.argmax())
    if gaps[position] < _WIDE_GAP * gaps.sum() or not _FEWEST_ROWS <= position + 1 <= len(ordered) - _FEWEST_ROWS:
        position = len(gaps) // 2
    limit = as_text(ordered[position])
    return np.select([values <= ordered[position], values > ordered[position]], [f"up to {limit}", f"over {limit}"], "")


def are_different_curves(inputs: np.ndarray, output: np.ndarray, groups: np.ndarray, along: int) -> bool:
    """Whether the `groups` (rows,) of `output` (rows,) lie on different curves of `inputs` (rows, columns).

    A curve runs along one of the first `along` inputs. Differences of `output` must be relative ones, as those of a
    logarithm are.
    """
    rows = np.flatnonzero(~np.isnan(output + inputs.sum(axis=1)))
    if len(rows) > _MOST_ROWS:
        rows = np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False)
    suspects = _case_for_parting(inputs[rows], output[rows], groups[rows], along)
    if suspects is None:
        return False
    # A gross error would otherwise pass for a departure of its group.
    rows = np.delete(rows, suspects)
    return not len(suspects) or _case_for_parting(inputs[rows], output[rows], groups[rows], along) is not None


def _case_for_parting(inputs: np.ndarray, output: np.ndarray, groups: np.ndarray, along: int) -> np.ndarray | None:
    """None if the groups share a curve. Otherwise the indices of any outliers, which may be the sole cause."""
    beside = _rows_beside_curves(inputs, groups, along)
    if not beside or relations.is_constant(output):
        return None
    scaled = np.stack([_evenly_spread(values) for values in inputs.T], axis=1)
    distances = np.linalg.norm(scaled[:, None] - scaled[None], axis=2)
    same_group = groups[:, None] == groups[None]
    together = _best_explanation(distances, output, same_group, (0.0,))
    apart = _best_explanation(distances, output, same_group, _DEPARTURES)
    if apart.evidence - together.evidence < _DECISIVE:
        return None
    own_departures = (apart.departure * same_group) @ apart.weights
    for group, others in beside.items():
        departures = apart.departure @ (apart.weights * (groups == group))
        # Curves may part over only some of their range, but one outlier must not decide.
        if np.quantile(abs(departures - own_departures)[others], 0.75) > _LARGE:
            misses = abs(together.weights)  # proportional to the residuals
            worst = np.argsort(misses)[-_MOST_OUTLIERS:]
            return worst[misses[worst] > _GROSS * np.quantile(misses, 0.75)]
    return None


def _rows_beside_curves(inputs: np.ndarray, groups: np.ndarray, along: int) -> dict[str, np.ndarray]:
    """For each group that makes a curve, which rows of other groups lie within its range, if enough do."""
    beside = {}
    for group in set(groups):
        own = inputs[groups == group]
        is_long = np.any(np.ptp(own, axis=0)[:along] > _SHORTEST_CURVE * np.ptp(inputs, axis=0)[:along])
        others = (groups != group) & np.all((inputs >= own.min(axis=0)) & (inputs <= own.max(axis=0)), axis=1)
        if is_long and min(len(own), others.sum()) >= _FEWEST_ROWS:
            beside[group] = others
    return beside


def _evenly_spread(values: np.ndarray) -> np.ndarray:
    """An input on a scale from 0 to 1 that is logarithmic above its smallest values, as dilution series are."""
    if relations.is_constant(values):
        return np.zeros_like(values)
    spread = np.arcsinh(values / np.quantile(abs(values[values != 0]), 0.1))
    return (spread - spread.min()) / np.ptp(spread)


def _best_explanation(
    distances: np.ndarray, output: np.ndarray, same_group: np.ndarray, departures: tuple[float, ...]
) -> _Explanation:
    """The most probable of the settings, with a Matérn 5/2 covariance whose overall size is at its optimum."""
    centred, explanations = output - output.mean(), []
    for lengthscale in _LENGTHSCALES:
        r = 5**0.5 * distances / lengthscale
        shared = (1 + r + r**2 / 3) * np.exp(-r)
        departure = (shared + 1) / 2  # half of it is an offset, which a mere difference of capacity is
        for share in departures:
            # One eigendecomposition serves every level of noise.
            eigenvalues, vectors = np.linalg.eigh(shared + share * departure * same_group)
            variances, projected = eigenvalues + _NOISES[:, None], centred @ vectors
            size = np.mean(projected**2 / variances, axis=1)
            evidences = -(len(output) * np.log(size) + np.log(variances).sum(axis=1)) / 2
            best = evidences.argmax()
            explanations.append(
                _Explanation(evidences[best], share * departure, vectors @ (projected / variances[best]))
            )
    return max(explanations, key=lambda explanation: explanation.evidence)
