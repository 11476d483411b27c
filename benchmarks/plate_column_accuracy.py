"""Synthetic plates through a column: how often the 95% interval of the elution salt, or pH, holds the true law's.

A dilute pulse is eluted by a linear gradient that ends beyond the plate. The true law runs through the same column on
the same grid. The salt and the pH are both components, so that every gradient of one protein shares a compiled program.
"""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy.stats import t

import gprjax
from benchmarks.harness import Row
from gprjax.column import Column, Feed, Galerkin, Grid, Process, Solver
from gprjax.core.compiled import compiled
from tests.support.proteins import LAWS, PHASE_RATIO, draw_plate, with_aggregate

PLATES = 8  # of each case
DRAWS = 16
SHARES = (0.05, 0.2, 0.5)  # of aggregate, in the wells
DILUTE = 1e-4  # g/L in the feed
DEGREE = 14  # of the polynomial that holds the true log(q / c) along a gradient, to better than 1e-5

RISING_SALT, FALLING_SALT, RISING_PH = ([90, 5.0], [500, 5.0]), ([1300, 5.0], [100, 5.0]), ([170, 4.5], [170, 6.5])
ION_EXCHANGE = [make for name, make in LAWS.items() if name != "hydrophobic"]
CASES = {
    **{name: ([make], FALLING_SALT if name == "hydrophobic" else RISING_SALT) for name, make in LAWS.items()},
    "monomer and aggregate": ([with_aggregate], RISING_SALT),
    "pH gradient": (ION_EXCHANGE, RISING_PH),
}


def process(isotherm, gradient):
    """A column whose liquid is replaced in 100 s, with a gradient of 40 times that."""
    fed = np.full(sum(isotherm.nbound), DILUTE)
    first, last = (np.append(end, 0 * fed) for end in gradient)
    feed = Feed.steps([(50, np.append(gradient[0], fed)), (4000, first, last), (500, last)], flow=7.5e-8)
    binding = gprjax.Binding(isotherm, 1.0, kinetic=False)
    column = Column(length=0.1, area=1e-4, porosity=0.75, dispersion=1e-6, binding=binding, initial_c=first)
    return Process(column, feed, np.linspace(0, 4550, 456), solver=Solver(Grid(Galerkin(6, 3)), 1e-4))


def along_a_gradient(x, law):
    progress = (x[:2] - law["middle"]) @ law["direction"]
    return x[2:] * jnp.exp(jnp.polyval(law["polynomial"], progress))


def true_isotherm(law, protein, gradient):
    """One protein's dilute limit, in which proteins do not compete."""
    middle, half = np.mean(gradient, axis=0), np.diff(gradient, axis=0)[0] / 2
    progress = np.cos(np.linspace(0, np.pi, 64))
    salt, ph = np.hsplit(middle + progress[:, None] * half, 2)
    empty = np.zeros((len(progress), law.proteins))
    polynomial = np.polyfit(progress, law.log_partition(empty, salt, ph, empty)[:, protein], DEGREE)
    values = {"middle": middle, "direction": half / (half @ half), "polynomial": polynomial}
    return gprjax.FunctionIsotherm(along_a_gradient, values, nbound=[0, 0, 1])


@compiled
def outlets(draws, process):
    """One run for each draw in turn. A run that fails is NaN, and so counts as a miss."""

    def outlet(draw):
        return gprjax.simulate(eqx.tree_at(lambda each: each.column.binding.isotherm, process, draw)).outlet

    return jax.lax.map(outlet, draws)


def elution(outlet, gradient):
    """The level of the gradient at each protein's centre of mass, (..., proteins)."""
    level, proteins = outlet[..., np.flatnonzero(np.subtract(*gradient))], outlet[..., 2:]
    return np.sum(level * proteins, axis=-2) / np.sum(proteins, axis=-2)


def through_a_column(laws, gradient, seed):
    """Each protein's error of the elution level, and the half width of its interval."""
    random = np.random.default_rng(seed)
    law = laws[seed % len(laws)](random)
    plate = draw_plate(law, random, SHARES if law.proteins > 1 else (1.0,))
    isotherm = gprjax.fit_isotherm(plate.c, plate.q, conditions=plate.conditions, phase_ratio=PHASE_RATIO)
    isotherm = isotherm.following(1).following(0)
    found = elution(np.asarray(outlets(isotherm.draws(seed, DRAWS), process(isotherm, gradient))), gradient)
    runs = [gprjax.simulate(process(true_isotherm(law, i, gradient), gradient)) for i in range(law.proteins)]
    truth = np.concatenate([elution(np.asarray(run.outlet), gradient) for run in runs])
    # So few draws have no tails to read, so this is the interval within which one more draw would fall.
    half_width = t.ppf(0.975, DRAWS - 1) * np.sqrt(1 + 1 / DRAWS) * found.std(axis=0, ddof=1)
    return found.mean(axis=0) - truth, half_width


def rows():
    held = []
    for number, (name, case) in enumerate(CASES.items()):
        seeds = 1000 * (number + 1) + np.arange(PLATES)
        errors, half_widths = np.hstack(list(map(partial(through_a_column, *case), seeds.tolist())))
        held += list(np.abs(errors) <= half_widths)
        count, unit = np.sum(np.abs(errors) <= half_widths), "pH" if "pH" in name else "mM"
        note = f"interval +-{np.median(half_widths):.2g} holds the truth for {count} of {len(errors)} peaks"
        yield Row(f"{name}: error of the elution", float(np.sqrt(np.mean(errors**2))), unit=unit, note=note)
    yield Row("all peaks outside their interval", 100 * (1 - np.mean(held)), unit="%", note=f"of {len(held)}")
