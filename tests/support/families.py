"""Synthetic isotherms of known form, noisy tables drawn from them, and the public measured isotherms."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

RELATIVE_NOISE, ABSOLUTE_NOISE = 0.02, 0.005


class Family(NamedTuple):
    formula: Callable  # (c (points, inputs), parameters) -> (points, states), with c up to 1
    typical: tuple
    components: int = 1
    salt: bool = False


def langmuir(c, p):
    capacity, affinity = np.split(p, 2)
    return capacity * affinity * c / (1 + c @ affinity)[:, None]


def steric_mass_action(c, p):
    capacity, affinity, charge = p
    pull = affinity * c[:, :1] * (c[:, 1:] / 0.2) ** -charge
    low, high = np.zeros_like(pull), np.ones_like(pull)
    for _ in range(50):
        middle = (low + high) / 2
        over = middle > pull * (1 - middle) ** charge
        low, high = np.where(over, low, middle), np.where(over, middle, high)
    return capacity * (low + high) / 2


FAMILIES = {
    "Langmuir, mild": Family(langmuir, (1, 2)),
    "Langmuir, steep": Family(langmuir, (1, 20)),
    "Langmuir, near-rectangular": Family(langmuir, (1, 300)),
    "bi-Langmuir": Family(lambda c, p: langmuir(c, p[:2]) + langmuir(c, p[2:]), (0.4, 60, 1, 1.5)),
    "Tóth": Family(lambda c, p: p[0] * p[1] * c / (1 + (p[1] * c) ** p[2]) ** (1 / p[2]), (1, 30, 0.5)),
    "Sips": Family(lambda c, p: p[0] / (1 + (p[1] * c) ** -p[2]), (1, 5, 1.7)),
    "Freundlich": Family(lambda c, p: p[0] * c ** p[1], (1, 0.45)),
    "BET": Family(lambda c, p: p[0] * p[1] * c / (1 - p[2] * c) / (1 - p[2] * c + p[1] * c), (1, 30, 0.6)),
    "S-shaped": Family(lambda c, p: p[0] * c * (p[1] + 2 * p[2] * c) / (1 + p[1] * c + p[2] * c**2), (1, 0.4, 12)),
    "competitive, two components": Family(langmuir, (1, 0.8, 4, 10), 2),
    "competitive, three components": Family(langmuir, (1, 0.8, 1.2, 2, 5, 9), 3),
    "steric mass action with salt": Family(steric_mass_action, (1, 20, 4), salt=True),
}


class Case(NamedTuple):
    c: np.ndarray
    q: np.ndarray
    nbound: list
    test_c: np.ndarray
    test_q: np.ndarray
    parameters: np.ndarray


def draw_case(family, seed, points=12):
    """A synthetic table: 12 `points` for one component, 35 for two (salt is one), 60 for three.

    Parameters vary by about 20%. The spacing of the points is in turn even, quadratic and geometric.
    """
    random = np.random.default_rng([seed, [each.typical for each in FAMILIES.values()].index(family.typical)])
    parameters = np.array(family.typical) * np.exp(random.uniform(-0.25, 0.25, len(family.typical)))
    power = 1 + seed % 3 / 2

    def spaced(count):
        even = np.linspace(0, 1, count + 1)[1:]
        return (even, even**2, np.geomspace(0.01, 1, count))[seed % 3]

    if family.salt:
        c = np.array([(c, salt) for salt in np.linspace(0.1, 0.4, 5) for c in spaced(7)])
        test_c = random.uniform([0, 0.1], [1, 0.4], (400, 2))
    elif family.components == 1:
        c, test_c = spaced(points)[:, None], np.linspace(0, 1, 201)[1:, None]
    else:
        axis = np.linspace(0, 1, 6) ** power
        c = np.array([(a, b) for a in axis for b in axis][1:])
        c = c if family.components == 2 else random.uniform(0, 1, (60, 3)) ** power
        test_c = random.uniform(0, 1, (400, family.components))
    truth = family.formula(c, parameters)
    noise = np.hypot(RELATIVE_NOISE * truth, ABSOLUTE_NOISE * truth.max(axis=0))
    nbound = [1] * family.components + [0] * family.salt
    q = truth + noise * random.normal(size=truth.shape)
    return Case(c, q, nbound, test_c, family.formula(test_c, parameters), parameters)


def fit_true_formula(family, case):
    """Predictions of a fit that knows the formula and the noise, and starts at the true parameters."""
    truth = family.formula(case.c, case.parameters)
    noise = np.hypot(RELATIVE_NOISE * truth, ABSOLUTE_NOISE * truth.max(axis=0))
    found = least_squares(
        lambda x: ((family.formula(case.c, np.exp(x)) - case.q) / noise).ravel(), np.log(case.parameters)
    )
    return family.formula(case.test_c, np.exp(found.x))


def error(predicted, truth):
    """Root-mean-square error as a percentage of each state's largest loading."""
    return 100 * np.sqrt(np.mean(((np.asarray(predicted) - truth) / np.abs(truth).max(axis=0)) ** 2))
