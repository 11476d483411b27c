"""The classical adsorption formulas, and the least-squares fit of one to a curve. Everything here is NumPy.

All parameters are positive, and are fitted through their logarithms. A formula's function takes them one by one, each
with any leading axes, so that one call gives all the finite differences.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from gprjax.inference.least_squares import LinearFit, next_damping

Points = Float[np.ndarray, " points"]

_STEPS = 60
_TOLERANCE = 1e-4  # nats
_DIFFERENCE = 1e-6
_PRECISION = 1e-4  # of a prior on each logarithm, which only keeps the steps defined
_NEWTON_STEPS = 16


class Landmarks(NamedTuple):
    """Rough features of a curve, from which fits start."""

    top: float  # the largest loading
    half: float  # the concentration at half of that
    edge: float  # the largest concentration
    power: float  # the slope of log q against log c

    @classmethod
    def of(cls, c: Points, q: Points) -> "Landmarks":
        half = np.interp(q.max() / 2, np.maximum.accumulate(np.append(0, q)), np.append(0, c))
        power = np.log(q[-1] / q[0]) / np.log(c[-1] / c[0]) if c[-1] > c[0] else 1.0
        return cls(q.max(), float(half), c[-1], max(power, 0.01))


class Formula(NamedTuple):
    """`units` has each parameter's name, and its unit in terms of those of "{q}" and "{c}"."""

    name: str
    equation: str
    units: dict[str, str]
    loading: Callable[..., np.ndarray]  # (c, *parameters)
    start: Callable[[Landmarks], tuple[float, ...]]


def _langmuir(c: Points, capacity: np.ndarray, affinity: np.ndarray) -> np.ndarray:
    return capacity * affinity * c / (1 + affinity * c)


def _bet(c: Points, monolayer: np.ndarray, affinity: np.ndarray, layering: np.ndarray) -> np.ndarray:
    unsaturated = np.where(layering * c < 1, 1 - layering * c, np.nan)
    return monolayer * affinity * c / (unsaturated * (unsaturated + affinity * c))


def _quadratic(c: Points, sites: np.ndarray, affinity: np.ndarray, pairing: np.ndarray) -> np.ndarray:
    """Only where it is S-shaped. With less pairing it mimics two classes of sites, which has a formula of its own."""
    pairing = np.where(2 * pairing > affinity**2, pairing, np.nan)
    return sites * c * (affinity + 2 * pairing * c) / (1 + affinity * c + pairing * c**2)


_SITE = {"capacity": "{q}", "affinity": "per {c}"}

LANGMUIR = Formula(
    "Langmuir",
    "q = capacity * affinity * c / (1 + affinity * c)",
    _SITE,
    _langmuir,
    lambda curve: (1.2 * curve.top, 1 / curve.half),
)

FORMULAS = (
    Formula("linear", "q = slope * c", {"slope": "{q} per {c}"}, np.multiply, lambda curve: (curve.top / curve.edge,)),
    LANGMUIR,
    Formula(
        "Freundlich",
        "q = coefficient * c^exponent",
        {"coefficient": "{q} at 1 {c}", "exponent": ""},
        lambda c, coefficient, exponent: coefficient * c**exponent,
        lambda curve: (curve.top / curve.edge**curve.power, curve.power),
    ),
    Formula(
        "Sips",
        "q = capacity / (1 + (affinity * c)^-exponent)",
        _SITE | {"exponent": ""},
        lambda c, capacity, affinity, exponent: capacity / (1 + (affinity * c) ** -exponent),
        lambda curve: (1.2 * curve.top, 1 / curve.half, 1.0),
    ),
    Formula(
        "Tóth",
        "q = capacity * affinity * c / (1 + (affinity * c)^exponent)^(1 / exponent)",
        _SITE | {"exponent": ""},
        lambda c, capacity, affinity, exponent: capacity * (1 + (affinity * c) ** -exponent) ** (-1 / exponent),
        lambda curve: (1.2 * curve.top, 1 / curve.half, 1.0),
    ),
    Formula(
        "Langmuir plus linear",
        "q = capacity * affinity * c / (1 + affinity * c) + slope * c",
        _SITE | {"slope": "{q} per {c}"},
        lambda c, capacity, affinity, slope: _langmuir(c, capacity, affinity) + slope * c,
        lambda curve: (0.6 * curve.top, 3 / curve.half, 0.4 * curve.top / curve.edge),
    ),
    Formula(
        "BET",
        "q = monolayer * affinity * c / ((1 - layering * c) * (1 - layering * c + affinity * c))",
        {"monolayer": "{q}", "affinity": "per {c}", "layering": "per {c}"},
        _bet,
        lambda curve: (0.5 * curve.top, 5 / curve.half, 0.5 / curve.edge),
    ),
    Formula(
        "quadratic",
        "q = sites * c * (affinity + 2 * pairing * c) / (1 + affinity * c + pairing * c^2)",
        {"sites": "{q}", "affinity": "per {c}", "pairing": "per ({c})^2"},
        _quadratic,
        lambda curve: (0.6 * curve.top, 0.5 / curve.half, 1 / curve.half**2),
    ),
    Formula(
        "bi-Langmuir",
        "q = the sum of capacity_k * affinity_k * c / (1 + affinity_k * c) over k = 1 and 2",
        {f"{name}_{site}": unit for site in (1, 2) for name, unit in _SITE.items()},
        lambda c, *sites: _langmuir(c, *sites[:2]) + _langmuir(c, *sites[2:]),
        lambda curve: (0.4 * curve.top, 6 / curve.half, 0.9 * curve.top, 0.4 / curve.half),
    ),
)
"""The formulas for one curve, from the fewest parameters to the most."""


def steric_mass_action(salt: Points, reference: str, slope: float, charge: float) -> Formula:
    """Brooks and Cramer's law for points whose salt is `salt` times a `reference`, from a guess of two parameters."""

    def loading(c: Points, capacity: np.ndarray, partition: np.ndarray, charge: np.ndarray) -> np.ndarray:
        pull = np.log(partition * c / capacity) - charge * np.log(salt)
        # In the logit of q / capacity the equation bends one way only, so Newton's steps converge from anywhere.
        logit = np.zeros_like(pull)
        for _ in range(_NEWTON_STEPS):
            fullness = np.logaddexp(0, logit)
            logit -= (logit + (charge - 1) * fullness - pull) / (1 - (charge - 1) * np.expm1(-fullness))
        return capacity / (1 + np.exp(-logit))

    return Formula(
        "steric mass action",
        f"q / c = partition * ((1 - q / capacity) * {reference})^charge",
        {"capacity": "{q}", "partition": "{q} per {c}", "charge": ""},
        loading,
        lambda curve: (2 * curve.top, slope, charge),
    )


class FormulaFit(NamedTuple):
    """A formula at the parameters that bring it closest to a curve."""

    formula: Formula
    logarithms: Float[np.ndarray, " parameters"]
    response: Float[np.ndarray, "parameters points"]  # how those logarithms follow a small change of the curve
    distance: float  # the root mean square of the residuals, in the curve's standard deviations
    miss: float  # the same, over the curve's largest loading


def fit_formula(formula: Formula, c: Points, q: Points, std: Points) -> FormulaFit:
    """Damped least squares on the loadings `q`, which are known to within `std`."""
    start = np.log(formula.start(Landmarks.of(c, np.abs(q))))
    nudges = _DIFFERENCE * np.vstack([np.zeros(len(start)), np.eye(len(start))])

    def linearised(point: np.ndarray) -> LinearFit:
        loadings = formula.loading(c, *np.exp(point + nudges).T[..., None])
        slopes = (loadings[1:] - loadings[0]).T / _DIFFERENCE
        return LinearFit(slopes / std[:, None], (q - loadings[0]) / std, point - start, _PRECISION)

    point, fit, damping = start, linearised(start), 1.0
    for _ in range(_STEPS):
        move = np.asarray(fit.step(damping))
        move = move / max(1.0, np.abs(move).max())  # no parameter changes by more than a factor of e
        promised = fit.gain(move)
        if not promised > _TOLERANCE:
            break
        tried = linearised(point + move)
        gained = fit.misfit - tried.misfit if np.isfinite(tried.slopes).all() else -np.inf
        damping = next_damping(damping, gained, promised)
        if gained > 0:
            point, fit = point + move, tried
    curvature = fit.slopes.T @ fit.slopes + _PRECISION * np.eye(len(start))
    response = np.linalg.solve(curvature, fit.slopes.T) / std
    distance = float(np.sqrt(np.mean(fit.residuals**2)))
    miss = float(np.sqrt(np.mean((fit.residuals * std) ** 2)) / q.max())
    return FormulaFit(formula, point, response, distance if distance >= 0 else np.inf, miss)
