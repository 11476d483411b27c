"""Synthetic laws of protein binding over salt and pH, and noisy 96-well plates made from them.

Each law gives log(q / c) for the loadings q (..., proteins) in g/L of solid, at a salt in mM and a pH. Everything here
is NumPy, and shares nothing with the package.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

RELATIVE_NOISE, ABSOLUTE_NOISE = 0.02, 0.005  # of the supernatant; g/L
PHASE_RATIO = 0.02  # 4 microlitres of solid in 200 of liquid
PH_LEVELS = (4.5, 5.0, 5.5)
ELUTING = (3, 100)  # q / c


class Law(NamedTuple):
    log_partition: Callable  # (q, salt, pH, c, xp) -> log(q / c); it is NaN or -inf past the capacity
    salts: tuple
    capacity: float  # that no loading reaches
    proteins: int = 1


def _varied(random, *typical):
    return np.array(typical) * np.exp(random.uniform(-0.15, 0.15, len(typical)))


def mass_action_formula(q, salt, ph, p, xp=np):
    """Steric mass action, with a charge that is linear in pH. `p` has a column for each protein."""
    log_k, by_ph, charge, charge_by_ph, capacity = p
    charge = charge + charge_by_ph * (ph - 5)
    vacant = 1 - xp.sum(q / capacity, axis=-1, keepdims=True)
    return log_k + by_ph * (ph - 5) + charge * xp.log(xp.maximum(vacant, 1e-300) * 200 / salt)


def mass_action_values(random):
    return (_varied(random, 3.0, 2.2, 6.0, 1.6, 260) * [1, -1, 1, -1, 1])[:, None]


def mass_action(random):
    p = mass_action_values(random)
    return Law(lambda q, salt, ph, c, xp=np: mass_action_formula(q, salt, ph, p, xp), (90, 140, 210, 320), p[4, 0])


def with_aggregate(random):
    """A monomer, and an aggregate that has more charge and elutes later."""
    p = mass_action_values(random) * np.array([[1, 1.6], [1, 1.3], [1, 1.35], [1, 1.3], [1, 1.1]])
    salts = 100, 160, 240, 360
    return Law(lambda q, salt, ph, c, xp=np: mass_action_formula(q, salt, ph, p, xp), salts, p[4].max(), 2)


def activity(random):
    """Mass action with Mollerup's activity coefficient, which depends on the salt and on the protein in solution."""
    p, (by_salt, by_protein) = mass_action_values(random), _varied(random, 0.006, 0.08)

    def log_partition(q, salt, ph, c, xp=np):
        return mass_action_formula(q, salt, ph, p, xp) + by_salt * (salt - 200) + by_protein * c

    return Law(log_partition, (90, 140, 210, 320), p[4, 0])


def colloidal(random):
    """Spheres on a lattice, which repel each other by a screened potential (after Oberholzer and Lenhoff)."""
    log_k, by_ph, power, repulsion, capacity = _varied(random, 3.0, 2.0, 5.0, 9.0, 330)

    def log_partition(q, salt, ph, c, xp=np):
        spacing = xp.sqrt(capacity / xp.maximum(q, 1e-12))  # in diameters
        screening = 3.0 * xp.sqrt(salt / 200)
        energy = repulsion * xp.exp(0.3 * (5 - ph) - screening * (spacing - 1)) * (3 + screening * spacing) / spacing
        return log_k - by_ph * (ph - 5) - 0.4 * (ph - 5) ** 2 - power * xp.log(salt / 200) - energy / 2

    return Law(log_partition, (90, 140, 210, 320), capacity)


def hydrophobic(random):
    """Salt drives the binding, and each bound molecule frees water (after Wang, Hahn and Hubbuch)."""
    log_k, by_salt, by_ph, ligands, water, capacity = _varied(random, 3.2, 0.007, 0.7, 3.0, 0.08, 150)

    def log_partition(q, salt, ph, c, xp=np):
        freed = ligands * water * xp.exp(salt / 1500) * xp.log1p(xp.maximum(q, 0) / 5)
        affinity = log_k + by_salt * (salt - 800) + 2e-6 * (salt - 800) ** 2 - by_ph * (ph - 5)
        return affinity + ligands * xp.log(xp.maximum(1 - q / capacity, 1e-300)) - freed

    return Law(log_partition, (400, 700, 1000, 1300), capacity)


LAWS = {
    "mass action": mass_action,
    "activity coefficients": activity,
    "colloidal": colloidal,
    "hydrophobic": hydrophobic,
}


def equilibrium(law, total, salt, ph, ratio=0.0):
    """The loadings (rows, proteins) at which `c + ratio * q` is `total`, by bisection on each protein in turn."""
    salt, ph, q = np.reshape(salt, (-1, 1)), np.reshape(ph, (-1, 1)), np.zeros(np.shape(total))
    for _ in range(1 if law.proteins == 1 else 150):
        for protein in range(law.proteins):
            low, high = np.full(len(q), -40.0), np.full(len(q), np.log(law.capacity))
            for _ in range(45):
                middle = (low + high) / 2
                q[:, protein] = np.exp(middle)
                c = total - ratio * q
                with np.errstate(invalid="ignore", divide="ignore"):
                    wanted = (np.log(c) + law.log_partition(q, salt, ph, c))[:, protein]
                low, high = np.where(middle < wanted, middle, low), np.where(middle < wanted, high, middle)
    return q


class Plate(NamedTuple):
    c: np.ndarray  # as measured
    q: np.ndarray  # from the mass balance
    conditions: np.ndarray
    initial: np.ndarray


def draw_plate(law, random, shares=(1.0,)):
    """Four salts, three pH and eight loads. With two proteins, the wells take the aggregate's `shares` in turn."""
    loads = np.geomspace(0.15, 6, 8)
    load, salt, ph = (grid.ravel() for grid in np.meshgrid(loads, law.salts, PH_LEVELS))
    share = np.resize(shares, len(load))
    initial = load[:, None] * np.column_stack([1 - share, share])[:, -law.proteins :]
    c = initial - PHASE_RATIO * equilibrium(law, initial, salt, ph, PHASE_RATIO)
    c = c + np.hypot(RELATIVE_NOISE * c, ABSOLUTE_NOISE) * random.normal(size=c.shape)
    return Plate(c, (initial - c) / PHASE_RATIO, np.column_stack([salt, ph]), initial)


def eluting_points(law, random, count=1500, shares=(1.0,)):
    """Concentrations, conditions and true loadings within the plate's range, where q / c is in `ELUTING`."""
    share = random.uniform(min(shares), max(shares), count)
    c = 10 ** random.uniform(-2, 0.6, (count, 1)) * np.column_stack([1 - share, share])[:, -law.proteins :]
    conditions = random.uniform([law.salts[0], PH_LEVELS[0]], [law.salts[-1], PH_LEVELS[-1]], (count, 2))
    q = equilibrium(law, c, *conditions.T)
    return c, conditions, np.where((q > ELUTING[0] * c) & (q < ELUTING[1] * c), q, np.nan)
