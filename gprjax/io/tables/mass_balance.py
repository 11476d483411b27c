"""The mass balance of a batch experiment: initial = c + phase_ratio * q.

The phase ratio is the amount of resin per volume of liquid, in whatever units make that equation hold. Raw data give
the loading from it. A table that has loadings as well as initial concentrations gives the phase ratio.
"""

import re
from typing import NamedTuple

import numpy as np

from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.tables import relations, units
from gprjax.io.tables.batch_columns import BatchColumns
from gprjax.io.tables.roles import role_of
from gprjax.io.tables.table import Table

_WELL_LOADED = 0.1
"""Above this share of the largest loading, the liquid must have lost some of its component."""
_MOST_ROWS = 0.9
"""The share of those rows in which it must, for a column to be the initial concentration and not some other one."""


class Loadings(NamedTuple):
    """Loadings `q` (rows, states) with their labels, and the mass balance (rows, components) if the table has one."""

    q: np.ndarray
    labels: list[Label]
    initial: np.ndarray | None
    phase_ratio: np.ndarray | None


def loadings_of(table: Table, columns: BatchColumns) -> Loadings:
    """The loadings of a table, as it states them or from its mass balance."""
    finals = [column for column, count in zip(columns.c, columns.nbound, strict=True) if count]
    if not columns.q:
        return _for_all_components(table, columns, _from_balance(table, columns, finals))
    q = table.matrix(columns.q, missing=True)
    stated = Loadings(q, [table.labels[column] for column in columns.q], None, None)
    if not columns.initial:
        return stated
    ends = np.cumsum([count for count in columns.nbound if count])
    totals = [states.sum(axis=1) for states in np.split(q, ends[:-1], axis=1)]
    initials, ratios = [], []
    for initial, final, total in zip(columns.initial, finals, totals, strict=True):
        try:
            before = table.numbers(initial, missing=True, unit=table.labels[final].unit)
        except InputError:  # the fit does not need the column, which is then reported as not used
            return stated
        ratio = _phase_ratio(before, table.numbers(final, missing=True), total, _dose(table, columns))
        if ratio is None:
            return stated
        initials.append(before)
        ratios.append(ratio)
    balanced = stated._replace(initial=np.stack(initials, axis=1), phase_ratio=np.stack(ratios, axis=1))
    return _for_all_components(table, columns, balanced)


def _for_all_components(table: Table, columns: BatchColumns, binding: Loadings) -> Loadings:
    """Add the components that do not bind to the mass balance. Their concentrations stay as they began."""
    assert binding.initial is not None and binding.phase_ratio is not None
    binds = np.array(columns.nbound) > 0
    initial = table.matrix(columns.c, missing=True)
    phase_ratio = np.repeat(binding.phase_ratio[:, :1], len(binds), axis=1)
    initial[:, binds], phase_ratio[:, binds] = binding.initial, binding.phase_ratio
    return binding._replace(initial=initial, phase_ratio=phase_ratio)


def _dose(table: Table, columns: BatchColumns) -> np.ndarray:
    """Each row's resin per liquid, in any unit; ones if the table does not say."""
    amounts = [table.numbers_or_none(column) for column in columns.amounts]
    volume, resin = amounts or (None, None)
    if volume is None or resin is None or not np.all((volume > 0) & (resin > 0)):
        return np.ones(len(table))
    return resin / volume


def _phase_ratio(initial: np.ndarray, final: np.ndarray, q: np.ndarray, dose: np.ndarray) -> np.ndarray | None:
    """Each row's phase ratio, or None if the three columns cannot be one mass balance."""
    if factor := relations.balance_ratio(initial, final, q * dose):
        return factor * dose
    lost = initial - final
    loaded = (q > _WELL_LOADED * np.nanmax(q, initial=0.0)) & ~np.isnan(lost)
    if not loaded.any() or np.mean(lost[loaded] > 0) < _MOST_ROWS:
        return None
    # A blank, with nothing lost and nothing bound, says nothing about its resin.
    telling = (lost > 0) & (q > 0)
    ratio = np.divide(lost, q, out=np.zeros_like(q), where=telling)
    return np.where(telling, ratio, np.median((ratio / dose)[telling]) * dose)


def _from_balance(table: Table, columns: BatchColumns, finals: list[int]) -> Loadings:
    """q = (initial - final) volume / resin for each component that binds."""
    if max(columns.nbound) > 1:
        raise InputError(f"{table.source}: each initial concentration needs its own final one. Give --initial and --c.")
    volume, resin = (table.labels[column] for column in columns.amounts)
    if bool(volume.unit) != bool(resin.unit):
        raise InputError(f'{table.source}: give units for both "{volume}" and "{resin}", as in "volume (mL)".')
    resin_unit = units.parse(resin.unit)
    is_weighed = resin_unit is not None and resin_unit.above == {"mass": 1}
    liquid = table.numbers(columns.amounts[0], missing=True, unit="mL")
    solid = table.numbers(columns.amounts[1], missing=True, unit="g" if is_weighed else "mL")
    loadings, labels, initials, ratios = [], [], [], []
    for initial, final in zip(columns.initial, finals, strict=True):
        unit = table.labels[final].unit or table.labels[initial].unit
        before = table.numbers(initial, missing=True, unit=unit)
        lost = before - table.numbers(final, missing=True)
        for column, amount in zip(columns.amounts, (liquid, solid), strict=True):
            problem = "must be above zero for a mass balance. Correct it, or remove the row."
            table.refuse(column, ~(amount > 0) & ~np.isnan(lost), problem)
        factor, loading_unit = _loading_unit(unit if resin.unit else "", is_weighed)
        with np.errstate(divide="ignore", invalid="ignore"):  # in rows without a measurement
            loadings.append(factor * lost * liquid / solid)
            ratios.append(solid / liquid / factor)
        labels.append(Label(_loading_name(table.labels[final].name, len(finals)), loading_unit))
        initials.append(before)
    return Loadings(np.stack(loadings, axis=1), labels, np.stack(initials, axis=1), np.stack(ratios, axis=1))


def _loading_unit(unit: str, is_weighed: bool) -> tuple[float, str]:
    """The factor and the unit of a loading, for a concentration in `unit` times mL of liquid per g or mL of resin."""
    meaning = units.parse(unit)
    if is_weighed and meaning:
        amount = "mg" if "mass" in meaning.above else "mmol"
        return units.factor(unit, f"{amount}/mL"), f"{amount}/g"
    if not unit:
        return 1.0, ""
    return 1.0, f"{unit} mL/g" if is_weighed else f"{unit} resin"


def _loading_name(concentration: str, components: int) -> str:
    """q_A for c_A, and q for a lone c or Cf."""
    tag = set(role_of(concentration).tag) - {"f"}
    parts = [word for word in re.findall(r"[^\W_]+", concentration) if word.casefold() in tag]
    if not parts and components > 1:
        parts = [concentration]
    return "_".join(["q", *parts])
