"""What the numbers of a table say about its columns, whatever these are called.

Each function answers one question: whether a column only counts the rows, was computed from others, repeats another's
measurement, or closes a mass balance. All take arrays with NaN for gaps. Too few rows fit any relation by chance, so
the answer is then no.
"""

from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import permutations

import numpy as np

FEWEST_ROWS = 4
"""A relation has up to two free numbers, and needs as many rows again to be put to the test."""
_ROUNDING = 0.01
"""How far a computed value may be off, relatively, because the columns that it came from were rounded afterwards."""
_MOST_ROWS = 0.9
"""The share of rows in which a relation must hold. The rest may be blanks, or typed over by hand."""
_SAMPLE = 200
"""More rows than this add nothing to the certainty that a formula holds."""
_NEGLIGIBLE = 0.05
"""A relative difference that replicates made on different days may well show throughout."""
_MOST_SCATTER = 0.25
"""The typical relative difference above which two columns are not measurements of one thing."""
_ONE_SIDED = 2.0
"""Differences whose median is this many times their standard deviation are an offset."""
_SMOOTH = 4.0
"""Differences that are this many times their own roughness follow a trend."""


class Agreement(Enum):
    """How columns compare, row by row."""

    SCATTER = "they differ by scatter alone"
    OFFSET = "they differ systematically, but by little"
    DIFFERENT = "they hold different things"


def is_constant(values: np.ndarray) -> bool:
    """Whether all measured values are the same."""
    return len(np.unique(values[~np.isnan(values)])) <= 1


def counts_rows(values: np.ndarray) -> bool:
    """Whether the values are distinct whole numbers, as those that number rows or samples are."""
    measured = values[~np.isnan(values)]
    return len(np.unique(measured)) == len(measured) and not (measured % 1).any()


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Near 1 if one column rises with the other, and near -1 if it falls; 0 if there is too little to tell."""
    both = ~np.isnan(first + second)
    if both.sum() < FEWEST_ROWS or is_constant(first[both]) or is_constant(second[both]):
        return 0.0
    ranks = [np.unique(values[both], return_inverse=True)[1] for values in (first, second)]
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1])


def is_computed(values: np.ndarray, sources: Sequence[np.ndarray]) -> bool:
    """Whether `values` are a f + b, for one of the formulas f of one or two `sources` that spreadsheets often hold."""
    rows = slice(None, None, max(1, len(values) // _SAMPLE))
    formulas = _formulas([source[rows] for source in sources])
    with np.errstate(all="ignore"):
        return any(_fit(values[rows], [formula, np.ones_like(formula)]) is not None for formula in formulas)


def is_proportional(values: np.ndarray, source: np.ndarray) -> bool:
    """Whether `values` are `source` in another unit."""
    return _fit(values, [source]) is not None


def is_mean_of(values: np.ndarray, replicates: np.ndarray) -> bool:
    """Whether `values` are the means of the rows of `replicates` (rows, columns), to the digits that they show."""
    complete = ~np.isnan(values + replicates.sum(axis=1))
    misses = abs(values - replicates.mean(axis=1))[complete]
    return bool(complete.any() and np.all(misses <= 2 * _last_digit(values[complete])))


def balance_ratio(initial: np.ndarray, final: np.ndarray, taken_up: np.ndarray) -> float | None:
    """The one positive k with initial = final + k taken_up in every row, if there is one and both terms matter."""
    factors = _fit(initial, [taken_up], known=final)
    if factors is None or is_constant(final):
        return None
    smallest_term = min(np.nanmax(final), np.nanmax(factors[0] * taken_up))
    return float(factors[0]) if smallest_term > _NEGLIGIBLE * np.nanmax(initial) and factors[0] > 0 else None


def agreement(columns: np.ndarray) -> Agreement:
    """The worst agreement between the first of `columns` (rows, columns) and any other. Empty ones do not count."""
    filled = [column for column in columns.T if not np.isnan(column).all()]
    verdicts = {_agreement_of_two(filled[0], other) for other in filled[1:]} or {Agreement.DIFFERENT}
    return next(verdict for verdict in reversed(Agreement) if verdict in verdicts)


def _agreement_of_two(first: np.ndarray, second: np.ndarray) -> Agreement:
    both = ~np.isnan(first + second)
    level = (abs(first) + abs(second))[both] / 2
    if both.sum() < 2 or not level.any():
        return Agreement.DIFFERENT
    # Near zero, scatter is absolute.
    differences = ((first - second)[both] / (level + _ROUNDING * level.max()))[np.argsort(level)]
    typical = np.median(abs(differences))
    is_one_sided = abs(np.median(differences)) > _ONE_SIDED * np.std(differences)
    # The second differences of independent scatter are √6 times as large as the scatter.
    has_trend = len(level) > FEWEST_ROWS and typical > _SMOOTH * np.median(abs(np.diff(differences, 2))) / 6**0.5
    if is_one_sided or has_trend:
        return Agreement.OFFSET if typical <= _NEGLIGIBLE else Agreement.DIFFERENT
    return Agreement.SCATTER if typical <= _MOST_SCATTER else Agreement.DIFFERENT


def _formulas(sources: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Those of the linearised Langmuir, Freundlich, Temkin and Dubinin plots, of removal, and of partition."""
    for x in sources:
        yield from (x, 1 / x, np.log(x), np.sqrt(x), x**2, np.log1p(1 / x), np.log1p(1 / x) ** 2)
    for x, z in permutations(sources, 2):
        yield from (x / z, x * z, x - z, np.log(x / z))


def _fit(values: np.ndarray, terms: list[np.ndarray], known: np.ndarray | float = 0.0) -> np.ndarray | None:
    """The factors with which values = known + sum(factor * term) holds to within rounding, if there are any."""
    design, target = np.stack(terms, axis=1), values - known
    rows = np.isfinite(design).all(axis=1) & np.isfinite(target)
    if rows.sum() < max(FEWEST_ROWS, np.isfinite(values).sum() / 2) or is_constant(values[rows]):
        return None
    tolerance = _ROUNDING * abs(values[rows]) + _last_digit(values[rows]) / 2
    weighted = design[rows] / tolerance[:, None]
    factors = np.linalg.lstsq(weighted, target[rows] / tolerance)[0]
    holds = abs(design[rows] @ factors - target[rows]) <= tolerance
    return factors if holds.mean() >= _MOST_ROWS else None


def _last_digit(values: np.ndarray) -> float:
    """The place of the last digit that any value has, such as 0.01; at most a hundredth of the values' range."""
    largest = float(abs(values).max()) or 1.0
    places = 10.0 ** np.arange(np.floor(np.log10(largest)), np.log10(largest) - 9, -1)
    whole = (place for place in places if np.allclose(values / place, np.round(values / place), rtol=0, atol=1e-6))
    return min(float(next(whole, places[-1])), _ROUNDING * (float(np.ptp(values)) or largest))
