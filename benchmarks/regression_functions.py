"""Standard test functions for emulation and optimisation, on their usual ranges, and synthetic tables from them.

Each function takes one array for each input.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import cos, exp, log, pi, sin, sqrt
from scipy.stats import qmc

NOISE = 0.1  # standard deviation, as a share of the function's own
HELD_OUT = 256


class Function(NamedTuple):
    formula: Callable
    bounds: list

    def __call__(self, X):
        return self.formula(*np.atleast_2d(X).T)

    def design(self, rows, random):
        """A Latin hypercube."""
        return qmc.scale(qmc.LatinHypercube(len(self.bounds), seed=random).random(rows), *np.transpose(self.bounds))


def forrester(x):
    return (6 * x - 2) ** 2 * sin(12 * x - 4)


def branin(a, b):
    return (b - 5.1 * a**2 / (4 * pi**2) + 5 * a / pi - 6) ** 2 + 10 * (1 - 1 / (8 * pi)) * cos(a) + 10


def currin(a, b):
    ratio = (2300 * a**3 + 1900 * a**2 + 2092 * a + 60) / (100 * a**3 + 500 * a**2 + 4 * a + 20)
    return (1 - exp(-1 / (2 * b))) * ratio


def franke(a, b):
    a, b = 9 * a, 9 * b
    hills = 0.75 * exp(-((a - 2) ** 2 + (b - 2) ** 2) / 4) + 0.75 * exp(-((a + 1) ** 2) / 49 - (b + 1) / 10)
    return hills + 0.5 * exp(-((a - 7) ** 2 + (b - 3) ** 2) / 4) - 0.2 * exp(-((a - 4) ** 2) - (b - 7) ** 2)


def ishigami(a, b, c):
    return sin(a) + 7 * sin(b) ** 2 + 0.1 * c**4 * sin(a)


def dette_pepelyshev(a, b, c):
    return 4 * (a - 2 + 8 * b - 8 * b**2) ** 2 + (3 - 4 * b) ** 2 + 16 * sqrt(c + 1) * (2 * c - 1) ** 2


def park(a, b, c, d):
    return a / 2 * (sqrt(1 + (b + c**2) * d / a**2) - 1) + (a + 3 * d) * exp(1 + sin(c))


def friedman(a, b, c, d, e):
    return 10 * sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def hartmann6(*x):
    widths = np.array(
        [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
    )
    centres = 1e-4 * np.array(
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ]
    )
    offsets = np.column_stack(x)[:, None] - centres
    return -exp(-np.sum(widths * offsets**2, axis=2)) @ [1, 1.2, 3, 3.2]


def otl_circuit(rb1, rb2, rf, rc1, rc2, gain):
    base, load = 12 * rb2 / (rb1 + rb2), gain * (rc2 + 9)
    return ((base + 0.74) * load + 11.35 * rf + 0.74 * rf * load / rc1) / (load + rf)


def piston(mass, area, volume, spring, pressure, ambient, filling):
    force, gas = pressure * area + 19.62 * mass - spring * volume / area, pressure * volume * ambient / filling
    swept = area / (2 * spring) * (sqrt(force**2 + 4 * spring * gas) - force)
    return 2 * pi * sqrt(mass / (spring + area**2 * gas / swept**2))


def borehole(radius, reach, upper_flow, upper_head, lower_flow, lower_head, length, conductivity):
    spread = log(reach / radius)
    resistance = 1 + 2 * length * upper_flow / (spread * radius**2 * conductivity) + upper_flow / lower_flow
    return 2 * pi * upper_flow * (upper_head - lower_head) / (spread * resistance)


def robot_arm(*x):
    angles, lengths = np.cumsum(x[:4], axis=0), np.array(x[4:])
    return np.abs(np.sum(lengths * exp(1j * angles), axis=0))


def wing_weight(area, fuel, aspect, sweep, pressure, taper, thickness, load, weight, paint):
    slant = cos(np.radians(sweep))
    shape = (aspect / slant**2) ** 0.6 * taper**0.04 * (100 * thickness / slant) ** -0.3
    return 0.036 * area**0.758 * fuel**0.0035 * pressure**0.006 * shape * (load * weight) ** 0.49 + area * paint


def _between(lows, highs):
    return list(zip(lows, highs, strict=True))


FUNCTIONS = {
    "Forrester": Function(forrester, [(0, 1)]),
    "Branin": Function(branin, [(-5, 10), (0, 15)]),
    "Currin": Function(currin, [(0, 1)] * 2),
    "Franke": Function(franke, [(0, 1)] * 2),
    "Ishigami": Function(ishigami, [(-pi, pi)] * 3),
    "Dette-Pepelyshev": Function(dette_pepelyshev, [(0, 1)] * 3),
    "Park": Function(park, [(0, 1)] * 4),
    "Friedman": Function(friedman, [(0, 1)] * 5),
    "Hartmann 6": Function(hartmann6, [(0, 1)] * 6),
    "OTL circuit": Function(otl_circuit, _between([50, 25, 0.5, 1.2, 0.25, 50], [150, 70, 3, 2.5, 1.2, 300])),
    "piston": Function(
        piston, _between([30, 0.005, 0.002, 1000, 9e4, 290, 340], [60, 0.02, 0.01, 5000, 11e4, 296, 360])
    ),
    "borehole": Function(
        borehole,
        _between([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855], [0.15, 5e4, 115600, 1110, 116, 820, 1680, 12045]),
    ),
    "robot arm": Function(robot_arm, [(0, 2 * pi)] * 4 + [(0, 1)] * 4),
    "wing weight": Function(
        wing_weight,
        _between([150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025], [200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08]),
    ),
}


class Case(NamedTuple):
    """Rows to fit, and others to predict. `f` is the function without noise, and NaN where that is not known."""

    X: np.ndarray
    y: np.ndarray
    f: np.ndarray
    new_X: np.ndarray
    new_y: np.ndarray
    new_f: np.ndarray


def synthetic(name, rows_per_input, noisy, seed):
    function = FUNCTIONS[name]
    random = np.random.default_rng([seed, rows_per_input, *name.encode()])
    X, new_X = function.design(rows_per_input * len(function.bounds), random), function.design(HELD_OUT, random)
    f, new_f = function(X), function(new_X)
    noise = noisy * NOISE * new_f.std()
    return Case(X, random.normal(f, noise), f, new_X, random.normal(new_f, noise), new_f)


def measured(table, rows, seed):
    """So many rows of a real table, whose last column is the target, and others to predict."""
    table = np.random.default_rng(seed).permutation(table)
    seen, new = table[:rows], table[rows : rows + HELD_OUT]
    return Case(seen[:, :-1], seen[:, -1], np.nan * seen[:, -1], new[:, :-1], new[:, -1], np.nan * new[:, -1])
