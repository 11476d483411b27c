"""A synthetic salt gradient for the proteins of the synthetic plates, with mass action in it to begin with."""

import numpy as np

import gprjax
from gprjax.column import Column, Feed, Galerkin, Grid, Process, Solver, StericMassAction
from gprjax.core.labels import Label, Labels
from tests.support import proteins


def plate_model(law, seed=0):
    """The default isotherm of a noisy plate, in g/L. Its conditions are "salt" and "pH"."""
    plate = proteins.draw_plate(law, np.random.default_rng(seed), shares=(1.0,) if law.proteins == 1 else (0.1, 0.5))
    names = "AB"[: law.proteins]
    labels = Labels(
        (*(Label(f"c_{name}") for name in names), Label("salt"), Label("pH")),
        tuple(Label(f"q_{name}") for name in names),
    )
    return gprjax.fit_isotherm(
        plate.c, plate.q, conditions=plate.conditions, phase_ratio=proteins.PHASE_RATIO, labels=labels
    )


def salt_gradient(law, load, kinetic=False, elements=16):
    """`load` g per litre of bed, eluted over 20 column volumes from the plate's most binding salt onwards."""
    first, last = (law.salts[-1], 100) if law.salts[0] > 300 else (law.salts[0], 500)
    fed = np.array([2.0]) if law.proteins == 1 else np.array([1.7, 0.3])
    volume, none = 120.0, [0] * law.proteins  # s for a column volume
    steps = [(load / 2 * volume, [first, *fed]), (2 * volume, [first, *none])]
    steps += [(20 * volume, [first, *none], [last, *none]), (3 * volume, [last, *none])]
    exchange = StericMassAction([20.0] * law.proteins, 1.0, 6.0, 6.0, 3120, 200, 3120, kinetic=kinetic)
    beads = {"particle_radius": 3e-5, "particle_porosity": 0.6, "film_diffusion": 2e-6}
    column = Column(
        length=0.05, area=1e-4, porosity=0.4, dispersion=5e-7, **beads, binding=exchange, initial_c=[first, *none]
    )
    feed = Feed.steps(steps, flow=0.05 * 1e-4 / volume)
    return Process(
        column, feed, np.linspace(0, feed.switch_times[-1], 600), solver=Solver(Grid(Galerkin(elements, 3)), 1e-5)
    )
