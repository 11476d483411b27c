"""Reading the constants off an isotherm's posterior.

The initial slope, the capacity and the charge belong to the curve itself, whatever formula it resembles. A formula's
parameters are those that bring it closest to the curve, measured in the curve's own band. Their doubt is the curve's
doubt, carried through that fit. So nothing is fitted to the table again, and its noise and outliers are allowed for.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

import numpy as np

from gprjax.binding.measurements import owners
from gprjax.binding.physical.constants.classical import (
    FORMULAS,
    LANGMUIR,
    Formula,
    FormulaFit,
    fit_formula,
    steric_mass_action,
)
from gprjax.binding.physical.constants.curves import MemberCurves
from gprjax.binding.physical.constants.probes import SALT_STEP, Probes, StateProbes
from gprjax.binding.physical.constants.report import Constants, Interval
from gprjax.core.labels import Labels

_REACH = 3.0  # the data reach a slope or a capacity if they come within this factor of it
_TIGHTEST = 10.0  # times the initial slope; at a low salt, q / c grows beyond what any measurement could show
_LEAST_BAND = 2e-3  # of the loading: a formula that comes this close is good, however exact the data are
# The site form is rounded towards the origin, where a power law has no finite slope. That moves its lowest point by up
# to this share, and higher ones by less.
_ROUNDED = 0.05
_FAINTEST = 1e-4  # of the largest loading: smaller ones are held to no tighter a band than this one
_INSIDE = 1.0  # the distance, in the band's standard deviations, within which a formula follows the curve
_MOST_MISS = 0.05  # of the largest loading: a formula outside the band that misses by more is not reported

_COMPETITIVE = {
    "formula": "competitive Langmuir",
    "equation": "q = capacity * affinity * c / (1 + the sum of affinity * c over all components)",
}


def read_constants(
    curves: MemberCurves, probes: Probes, nbound: tuple[int, ...], names: Labels, salt: int | None
) -> list[Constants]:
    """Each state's constants, from the isotherm's `curves` at the probes."""
    states = [MemberCurves(*parts) for parts in zip(*curves, strict=True)]
    states = [state.only(state.weights > 0) for state in states]
    with np.errstate(all="ignore"):  # a formula may overflow on its way, and a capacity may be infinite
        found = [
            _state_constants(states[state], probes, state, own, names, salt) for state, own in enumerate(owners(nbound))
        ]
    if len(probes.mixtures) and max(nbound) == 1 and _langmuirs_compete(found, states, probes, owners(nbound)):
        return [replace(each, **_COMPETITIVE) for each in found]
    return found


def _state_constants(
    curves: MemberCurves, probes: Probes, state: int, own: int, names: Labels, salt: int | None
) -> Constants:
    points, c = probes.states[state], probes.x[:, own]
    if not (np.all(curves.values[:, points.curve].max(axis=1) > 0) and np.isfinite(curves.std[points.curve]).all()):
        return Constants(probes.levels)

    def unit(pattern: str) -> str:
        units = {"q": names.outputs[state].unit, "c": names.inputs[own].unit}
        return pattern.format(**units) if all(text for key, text in units.items() if f"{{{key}}}" in pattern) else ""

    charge, fit, rows = _charge(curves, points), None, points.curves_by_salt
    if charge is not None and salt is not None:
        level, slope = probes.x[points.dilute, salt], curves.mean[points.dilute] / c[points.dilute]
        rows = rows[curves.mean[rows] < _TIGHTEST * slope * c[rows]]
        reference = f"{level:.4g} / {names.inputs[salt].name}"
        law = steric_mass_action(probes.x[rows, salt] / level, reference, slope, charge.value)
        fit = _simplest([law], curves.at(rows), c[rows])
    # Under mass action all salts share one capacity, so the fullest curve of any salt shows how near the data come.
    near_capacity = rows if fit is not None and fit.distance < _INSIDE else points.curve
    if fit is None:
        rows = points.curve
        fit = _simplest(FORMULAS, curves.at(rows), c[rows])

    slope = _initial_slope(curves, points, c)._replace(unit=unit("{q} per {c}"))
    capacity = _capacity(curves, points.full, near_capacity)._replace(unit=unit("{q}"))
    if fit is None:
        return Constants(probes.levels, slope, capacity, charge)
    curve, parameters = curves.at(rows), {}
    for (name, pattern), logarithm, response in zip(
        fit.formula.units.items(), fit.logarithms, fit.response, strict=True
    ):
        value, lower, upper = np.exp(curve.quantiles(response, logarithm - response @ curve.mean)).tolist()
        parameters[name] = Interval(value, lower, upper, unit(pattern))
    return Constants(
        probes.levels, slope, capacity, charge, fit.formula.name, fit.formula.equation, parameters, fit.miss
    )


def _simplest(formulas: Sequence[Formula], curve: MemberCurves, c: np.ndarray) -> FormulaFit | None:
    """The formula with the fewest parameters that stays in the curve's band; or else the closest, if it is close."""
    fits, leeway = [], np.hypot(_leeway(curve), _ROUNDED * curve.mean * c.min() / c)
    for _, same_size in groupby(formulas, lambda formula: len(formula.units)):
        for formula in same_size:
            with suppress(np.linalg.LinAlgError):  # a formula far from the curve may have no step to take
                fits.append(fit_formula(formula, c, curve.mean, leeway))
        if any(fit.distance < _INSIDE for fit in fits):
            break
    close = [fit for fit in fits if fit.distance < _INSIDE or fit.miss < _MOST_MISS]
    return min(close, key=lambda fit: fit.distance, default=None)


def _leeway(curves: MemberCurves) -> np.ndarray:
    """The standard deviations in which a formula's distance from the curve is measured. None is zero."""
    size = np.abs(curves.mean)
    return np.hypot(curves.std, _LEAST_BAND * np.maximum(size, _FAINTEST * size.max()))


def _loading(curves: MemberCurves, point: int, divisor: float = 1.0) -> Interval:
    """The loading at one point, which is normal in its logarithm, over `divisor`."""
    one = curves.at([point])
    is_positive = np.all(one.values > 0)  # as all but a falling curve are
    quantiles = np.exp(one.logarithms().quantiles(np.ones(1))) if is_positive else one.quantiles(np.ones(1))
    value, lower, upper = (quantiles / divisor).tolist()
    return Interval(value, lower, upper)


def _initial_slope(curves: MemberCurves, points: StateProbes, c: np.ndarray) -> Interval:
    """If the curve bends much below the first measurement, that measurement's chord only bounds the slope."""
    slope = _loading(curves, points.dilute, float(c[points.dilute]))
    chord = _loading(curves, points.curve[0], float(c[points.curve[0]]))
    if slope.value > _REACH * chord.value:
        return Interval(np.nan, chord.lower, np.inf)
    if slope.value < chord.value / _REACH:
        return Interval(np.nan, 0.0, chord.upper)
    return slope


def _capacity(curves: MemberCurves, full: int, measured: np.ndarray) -> Interval:
    """That of the variants which level off near the `measured` points, if they are more likely than not."""
    highest = measured[np.argmax(curves.mean[measured])]
    height = curves.values[:, full] / curves.values[:, highest]
    levels_off = (height < _REACH) & (height > 0.9)  # a falling curve ends below its peak, and has no capacity
    if curves.weights @ levels_off > 0.5:
        capacity = _loading(curves.only(levels_off), full)
        if capacity.upper < _REACH * capacity.lower:
            return capacity
    return Interval(np.nan, _loading(curves, highest).lower, np.inf)


def _charge(curves: MemberCurves, points: StateProbes) -> Interval | None:
    if not len(points.dilute_by_salt):
        return None
    log_loadings = curves.at(points.dilute_by_salt).logarithms()
    charge = Interval(*log_loadings.quantiles(np.array([0.5, -0.5]) / SALT_STEP).tolist())
    return charge if charge.value > 0 else None


def _langmuirs_compete(found: list[Constants], states: list[MemberCurves], probes: Probes, columns: np.ndarray) -> bool:
    """Whether each component alone follows Langmuir's formula, and their mixtures follow its competitive form."""
    if any(each.formula != LANGMUIR.name for each in found):
        return False
    sites = [[interval.value for interval in (each.parameters or {}).values()] for each in found]
    capacity, affinity = np.transpose(sites)
    pull = affinity * probes.x[probes.mixtures][:, columns]
    loadings = capacity * pull / (1 + pull.sum(axis=1, keepdims=True))
    mixtures = [state.at(probes.mixtures) for state in states]
    misses = [(q - curves.mean) / _leeway(curves) for q, curves in zip(loadings.T, mixtures, strict=True)]
    return bool(np.sqrt(np.mean(np.square(misses))) < _INSIDE)
