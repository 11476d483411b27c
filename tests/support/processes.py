"""Synthetic processes: seeded random ones of every model and binding, and fixed runs with GP bindings."""

import itertools

import numpy as np

from gprjax.binding import Binding, Isotherm
from gprjax.column import Column, Feed, LangmuirBinding, LinearBinding, Process, StericMassAction, Tank, Tubing
from gprjax.kernels import MLP

MODELS = ("general rate", "surface diffusion", "with pores", "without pores", "tank")
BINDINGS = ("none", "linear", "Langmuir", "bi-Langmuir", "steric mass action", "GP")


def gp_binding(capacity, affinity, top, kkin, points, kinetic=True):
    """CADET's MLP kernel through competitive Langmuir loadings, on a grid up to `top` that is dense near zero."""
    capacity, affinity = np.atleast_1d(capacity), np.atleast_1d(affinity)
    axis = np.expm1(np.linspace(0, np.log1p(affinity.max() * top), points)) / affinity.max()
    c = np.array(list(itertools.product(axis, repeat=len(affinity))))
    q = capacity * affinity * c / (1 + c @ affinity)[:, None]
    kernel = MLP(variance=capacity.max() ** 2, weight_variance=affinity.max() ** 2, bias_variance=1.0)
    return Binding(Isotherm(kernel, c, q, (1e-3 * capacity.max()) ** 2), kkin, kinetic=kinetic)


def random_process(model, binding, kinetic, seed, extras=True):
    """Two components (after the salt, if any), a load and an elution with a ramp, and a change of flow."""
    rng = np.random.default_rng([seed, MODELS.index(model), BINDINGS.index(binding), kinetic])

    def between(low, high, size=None):
        return np.exp(rng.uniform(np.log(low), np.log(high), size))

    load, rate, start = between(0.3, 1.5, 2), between(0.1, 2, 2), {}
    steps = [(between(30, 150), load), (between(30, 100), load / 2, 0 * load), (900, 0 * load)]
    law = None
    if binding == "linear":
        law = LinearBinding(rate[0] * between(0.5, 4), rate[0], nbound=[0, 1], kinetic=kinetic)
    elif binding == "Langmuir":
        law = LangmuirBinding(rate * between(0.3, 1.5, 2), rate, between(2, 6, 2), kinetic=kinetic)
    elif binding == "bi-Langmuir":
        rates = between(0.1, 2, 4)
        law = LangmuirBinding(rates * between(0.2, 1.5, 4), rates, between(1, 3, 4), nbound=[2, 2], kinetic=kinetic)
    elif binding == "GP":
        law = gp_binding(between(3, 6) * np.ones(2), between(0.3, 1, 2), 3.0, rate, 5, kinetic)
    elif binding == "steric mass action":
        charge, shielding = between(2, 4, 2), between(2, 8, 2)
        law = StericMassAction(rate * between(0.5, 3, 2), rate, charge, shielding, 600, 200, 600, kinetic=kinetic)
        steps = [(between(30, 100), [80, *load]), (60, [80, 0, 0]), (900, [100, 0, 0], [between(400, 600), 0, 0])]
        start = {"initial_c": [80, 0, 0]}
    feed = Feed.steps(steps, flow=between(1.5e-8, 3e-8, 3))
    count = feed.components

    if model == "tank":
        start = start or {"initial_c": between(0.1, 1, 2)}
        unit = Tank(between(1e-6, 3e-6), solid_volume=between(2e-7, 1e-6), binding=law, **start)
    else:
        if model != "without pores":
            start |= {"particle_radius": between(2e-5, 5e-5), "particle_porosity": between(0.4, 0.8)}
            start |= {"film_diffusion": between(3e-6, 3e-5, count)}
        if model in ("general rate", "surface diffusion"):
            start |= {"pore_diffusion": between(3e-11, 3e-10, count)}
        if model == "surface diffusion" and law is not None:
            start |= {"surface_diffusion": between(1e-12, 2e-11, sum(law.nbound))}
        porosity = between(0.6, 0.8) if model == "without pores" else between(0.3, 0.45)
        bed = {"length": between(0.02, 0.05), "diameter": 0.01, "dispersion": between(1e-7, 4e-7, count)}
        unit = Column(porosity=porosity, binding=law, **bed, **start)
    if not extras:
        return Process(unit, feed)
    pipe = Tubing(length=between(0.2, 0.6), diameter=7.5e-4, dispersion=between(2e-4, 1e-3))
    return Process(unit, feed, upstream=[Tank(between(5e-8, 3e-7))], downstream=[pipe])


def speed_cases():
    """Runs with GP bindings of one to three components, from mild to steep."""
    bed = {"length": 0.1, "diameter": 0.011, "porosity": 0.37, "dispersion": 1e-7}
    pores = {**bed, "particle_radius": 4.5e-5, "particle_porosity": 0.7, "film_diffusion": 7e-6}
    lumped, flow = {**bed, "porosity": 0.75}, 4e-8
    yield (
        "general rate, 1 component, steep, breakthrough",
        Column(**pores, pore_diffusion=6e-12, binding=gp_binding(200, 3.0, 6.0, 1.0, 10)),
        Feed([5000], [5.0], flow),
    )
    yield (
        "general rate, 1 component, mild, equilibrium, pulse",
        Column(**pores, pore_diffusion=5e-11, binding=gp_binding(20, 0.3, 3.0, 1.0, 10, kinetic=False)),
        Feed.pulse(2.0, 150, 1500, flow),
    )
    yield (
        "with pores, 1 component, steep, load and wash",
        Column(**pores, binding=gp_binding(40, 3.0, 3.0, 0.1, 12)),
        Feed.pulse(2.0, 1500, 6000, flow),
    )
    yield (
        "without pores, 2 components, mild, pulse",
        Column(**lumped, binding=gp_binding([10, 10], [0.2, 0.4], 4.0, 1.0, 6)),
        Feed.pulse([2.0, 2.0], 60, 800, flow),
    )
    yield (
        "general rate, 2 components, steep, load and wash",
        Column(**pores, pore_diffusion=4e-11, binding=gp_binding([30, 30], [1.0, 2.5], 4.0, 0.5, 7)),
        Feed.pulse([1.5, 1.5], 900, 4000, flow),
    )
    yield (
        "with pores, 3 components, mild, pulse",
        Column(**pores, binding=gp_binding([15] * 3, [0.15, 0.3, 0.5], 3.0, 1.0, 4)),
        Feed.pulse([1.0] * 3, 100, 1500, flow),
    )


def capture_step(binding):
    """The column of docs/column.md, loaded with 2 g/L until it breaks through and then washed."""
    bed = {"length": 0.1, "diameter": 0.01, "porosity": 0.37, "dispersion": 1e-7}
    pores = {"particle_radius": 45e-6, "particle_porosity": 0.7, "film_diffusion": 7e-6, "pore_diffusion": 5e-11}
    return Process(Column(**bed, **pores, binding=binding), Feed.pulse(2.0, 2500, 5000, 4e-8))


def load_wash_elute(proteins=3, kinetic=False):
    """The salt gradient of CADET's createLWE, which has three proteins at rapid equilibrium. A fourth is made up."""
    ka, charge, shielding = np.array([[35.5, 4.7, 11.83], [1.59, 5.29, 10.6], [7.7, 3.7, 10], [15, 4.4, 11]])[
        :proteins
    ].T
    law = StericMassAction(ka, 1000, charge, shielding, 1200, kinetic=kinetic)
    bed = {"length": 0.014, "diameter": 0.02, "porosity": 0.37, "dispersion": 5.75e-8}
    pores = {"particle_radius": 4.5e-5, "particle_porosity": 0.75, "film_diffusion": 6.9e-6}
    salt, rest = np.eye(proteins + 1)[0], 1 - np.eye(proteins + 1)[0]
    column = Column(**bed, **pores, pore_diffusion=7e-10 * salt + 6.07e-11 * rest, binding=law, initial_c=50 * salt)
    feed = Feed.load_wash_elute((10, 50 * salt + rest), (80, 50 * salt), (1410, 100 * salt, 382 * salt), 6.68373837e-8)
    return Process(column, feed, np.arange(1501.0))
