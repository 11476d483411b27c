"""Independent answers for the column: closed-form moments, orders of convergence, and CADET's sensitivities."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import gprjax
from gprjax.column import (
    Column,
    Feed,
    FiniteVolumes,
    Galerkin,
    Grid,
    LinearBinding,
    Process,
    Radau,
    Shells,
    Solver,
)
from gprjax.column.evaluation import evaluate
from gprjax.column.space.mesh import mesh
from gprjax.column.space.schedule import Schedule
from gprjax.column.space.system import System
from gprjax.column.time import rosenbrock
from gprjax.io.cadet.writing.process import process_tree
from tests.support.cadet import error, run_tree


def moments(times, outlet):
    """The mean and the variance of each component's peak."""
    times, outlet = np.asarray(times)[:, None], np.asarray(outlet)
    density = outlet / np.trapezoid(outlet, times, axis=0)
    mean = np.trapezoid(times * density, times, axis=0)
    return mean, np.trapezoid((times - mean) ** 2 * density, times, axis=0)


def exact_moments(unit, flow):
    """What a unit with one linearly binding component adds to a peak's mean and variance.

    They are the first terms of the logarithm of its transfer function. A particle's capacity at frequency s is
    `capacity - lag s + ...`, and Danckwerts' boundaries give the factor in the Peclet number.
    """
    binding = getattr(unit, "binding", None)
    henry = float(binding.ka[0] / binding.kd[0]) if binding else 0.0
    desorption = 1 / float(binding.kd[0]) if binding and binding.kinetic[0] else 0.0
    capacity, lag = henry, henry * desorption
    if hasattr(unit, "volume"):
        residence, ratio, spread = unit.volume / flow, unit.solid_volume / unit.volume if binding else 0, 1
    else:
        porosity = getattr(unit, "porosity", 1.0)
        residence, ratio = porosity * unit.area * unit.length / flow, 1 / porosity - 1
        peclet = unit.length**2 / residence / unit.dispersion
        spread = 2 / peclet - 2 * (1 - np.exp(-peclet)) / peclet**2
    if getattr(unit, "film_diffusion", None) is not None:
        pores, radius = unit.particle_porosity, unit.particle_radius
        capacity = pores + (1 - pores) * henry
        lag = (1 - pores) * lag + capacity**2 * radius / (3 * unit.film_diffusion)
        if unit.pore_diffusion is not None:
            surface = 0 if unit.surface_diffusion is None else (1 - pores) * henry * unit.surface_diffusion
            assert not (surface and desorption), "the formula covers surface diffusion at equilibrium only"
            lag += capacity**2 * radius**2 / (15 * (pores * unit.pore_diffusion + surface))
    mean = residence * (1 + ratio * capacity)
    return np.array([mean, spread * mean**2 + 2 * residence * ratio * lag], float)


def smooth_process(dispersion, particles=False):
    """A linear column with a feed that has a continuous slope."""
    pores = {"particle_radius": 5e-5, "particle_porosity": 0.6, "film_diffusion": 2e-5, "pore_diffusion": 1e-10}
    bed = {"length": 0.05, "area": 1e-4, "porosity": 0.4, "dispersion": dispersion, **(pores if particles else {})}
    rise = np.array([0, 3 / 100**2, -2 / 100**3])[:, None]
    feed = Feed([100, 100, 600], [0, 1, 0], 2e-8, [rise, -rise, 0 * rise])
    return Process(Column(**bed, binding=LinearBinding(0.1, 0.2)), feed)


def outlets(process, grids):
    """Runs on grids of one kind, compiled once."""
    solvers = (Solver(grid, 1e-10, 100_000) for grid in grids)
    return [evaluate(process.replace(solver=solver), process.times, padded_to=grids[-1:]).outlet for solver in solvers]


def observed_order(results):
    """From three results, each at twice the resolution of the last."""
    return float(np.log2(error(results[0], results[1]) / error(results[1], results[2])))


# Each scheme's designed order at the outlet, its process, and its grids. Outflow is a point of superconvergence for
# Galerkin's method: the order there is 2 degree + 1. WENO's order is capped by its first-order outlet cell.
ORDERS = {
    "Galerkin, degree 1": (3, (0.0,), [Grid(Galerkin(n, 1)) for n in (16, 32, 64)]),
    "Galerkin, degree 2": (5, (0.0,), [Grid(Galerkin(n, 2)) for n in (8, 16, 32)]),
    "upwind cells": (1, (0.0,), [Grid(FiniteVolumes(n, 1)) for n in (128, 256, 512)]),
    "WENO cells with dispersion": (2, (2e-5,), [Grid(FiniteVolumes(n)) for n in (64, 128, 256)]),
    "shells": (2, (1e-6, True), [Grid(Galerkin(2), Shells(n)) for n in (8, 16, 32)]),
}


def spatial_order(name):
    _, arguments, grids = ORDERS[name]
    return observed_order(outlets(smooth_process(*arguments), grids))


def radau_errors():
    """The errors with 2, 4 and 6 radial nodes."""
    *results, reference = outlets(smooth_process(1e-6, True), [Grid(Galerkin(2), Radau(n)) for n in (2, 4, 6, 12)])
    return [error(result, reference) for result in results]


def temporal_order(process, steps=128):
    """From even steps through the first section of a process that has a solver, compared at eight times."""
    meshes = tuple(map(mesh, process.units, process.solver.grids))

    @eqx.filter_jit
    def final(process, count):
        system = System.of(process.units, len(process.upstream), meshes, Schedule.of(process.feed, process.times))

        def advance(n, y):
            step = rosenbrock.RodasStep(system, y, rosenbrock.Span(jnp.array(0), n / count, (n + 1) / count))
            return rosenbrock.advanced(y, step.changes())

        def eighth(y, i):
            y = jax.lax.fori_loop(i * count // 8, (i + 1) * count // 8, advance, y)
            return y, system.observe(y)

        return jax.lax.scan(eighth, system.initial, jnp.arange(8))[1]

    return observed_order([final(process, np.array(count)) for count in (steps, 2 * steps, 4 * steps)])


# CADET's name, component and section, and the same value in a process. PAR_RADIUS is left out: on shells, CADET's
# sensitivity to it disagrees with CADET's own finite differences.
SENSITIVITIES = (
    ("COL_POROSITY", -1, -1, "column.porosity"),
    ("PAR_POROSITY", -1, -1, "particle_porosity"),
    ("COL_DISPERSION", 0, -1, "dispersion[0]"),
    ("FILM_DIFFUSION", 1, -1, "film_diffusion[1]"),
    ("PORE_DIFFUSION", 0, -1, "pore_diffusion[0]"),
    ("MCL_KA", 0, -1, "ka[0]"),
    ("MCL_QMAX", 1, -1, "capacity[1]"),
    ("CONST_COEFF", 0, 0, "concentrations[0, 0]"),
)


def sensitivity_errors(process):
    """How far each derivative of the outlet is from CADET's, for a Langmuir general rate model on finite volumes."""
    from gprjax.inference.parameters import replace, select

    chosen = [select(process, path)[0] for *_, path in SENSITIVITIES]
    start = jnp.array([value.value for value in chosen])
    ours = jax.jit(jax.jacfwd(lambda x: gprjax.simulate(replace(process, chosen, list(x))).outlet))(start)
    errors = {}
    for i, (name, component, section, _) in enumerate(SENSITIVITIES):
        where = {"NAME": name, "UNIT": int(name != "CONST_COEFF"), "COMP": component, "SECTION": section}
        where |= {"PARTYPE": -1, "BOUNDPHASE": 0 if "MCL" in name else -1, "REACTION": -1}
        where |= {"ABSTOL": 1e-9 / float(start[i]), "FACTOR": 1.0}
        tree = process_tree(process)
        tree["sensitivity"] = {
            "NSENS": 1,
            "SENS_METHOD": "ad1",
            "param_000": {f"SENS_{k}": v for k, v in where.items()},
        }
        tree["return"]["unit_002"]["WRITE_SENS_OUTLET"] = 1
        theirs = run_tree(tree, group="sensitivity/param_000", key="SENS_OUTLET")[0]
        errors[name] = float(np.abs(ours[..., i] - theirs).max() / np.abs(theirs).max())
    return errors
