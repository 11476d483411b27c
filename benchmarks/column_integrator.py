"""The column's own stepping loop against diffrax, on the same equations and grid, at the same error in time.

diffrax has no mass matrix, so the bindings here are kinetic and the equations are solved for dy/dt. Its implicit
solvers factorise the dense Jacobian, as they do by default. Each solver runs at the loosest tolerance that meets the
error. Times are CPU seconds, and a first call's excess over a later one counts as compiling.
"""

import functools
import os
import time

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

import gprjax
from benchmarks.harness import Row
from gprjax.column import Galerkin, Grid, Process, Radau, Solver
from gprjax.column.space.bed import Bed, BedJacobian, Slopes
from gprjax.column.space.initial import initial_values
from gprjax.column.space.mesh import mesh
from gprjax.column.space.small_matrices import apply
from tests.support.cadet import error
from tests.support.processes import speed_cases

TARGET = 1e-4
TOLERANCES = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6)
GRIDS = {0: Grid(Galerkin(3), Radau(8)), 3: Grid(Galerkin(8))}  # by the number of the case
SOLVERS = (diffrax.Kvaerno5, diffrax.Tsit5)


def with_diffrax(process, grid, solver):
    """A compiled function from a tolerance to the outlet, for one column at a constant flow."""
    column, feed = process.column, process.feed
    bed = Bed.of(column, mesh(column, grid), feed.components)
    start, unflatten = ravel_pytree(initial_values(column, bed, None).on(bed))
    states = sum(column.binding.nbound)
    # With y as its own point, `Bed.rates` is f(y), and the slopes multiply zero.
    no_slopes = Slopes(None, jnp.zeros((1, states, feed.components, 1)), jnp.zeros((1, states, states, 1)))
    jacobian = BedJacobian(feed.flow / bed.volume, None, no_slopes)

    def rates(t, flat, _):
        y = unflatten(flat)
        f = bed.with_inflow(bed.rates(jacobian, y, y), jacobian, feed(t))
        binding = apply(bed.owners, f.q)
        if bed.particle is None:
            return ravel_pytree(f._replace(c=f.c - bed.ratio * binding[0]))[0]
        return ravel_pytree(f._replace(cp=(f.cp - bed.particle.solid * binding) / bed.particle.pores[:, None]))[0]

    switches, level = feed.switch_times, float(np.max(feed.concentrations))
    save = diffrax.SaveAt(ts=process.times, fn=lambda t, flat, _: bed.outlet(unflatten(flat)))

    @jax.jit
    def outlet(tolerance):
        jumps = switches[1:-1] if len(switches) > 2 else None
        controller = diffrax.PIDController(tolerance, tolerance * level, pcoeff=0.3, icoeff=0.4, jump_ts=jumps)
        return diffrax.diffeqsolve(
            diffrax.ODETerm(rates),
            solver(),
            switches[0],
            switches[-1],
            None,
            start,
            saveat=save,
            stepsize_controller=controller,
            adjoint=diffrax.ForwardMode(),
            max_steps=500_000,
            throw=False,
        ).ys

    return outlet


def with_gprjax(process, grid):
    return lambda tolerance: gprjax.simulate(process.replace(solver=Solver(grid, tolerance)), process.times).outlet


def cpu_seconds(function, *arguments):
    start = time.process_time()
    result = jax.block_until_ready(function(*arguments))
    return time.process_time() - start, result


def measure(outlet, reference):
    """Seconds to compile, seconds to run, and the error, at the loosest tolerance that meets the target."""
    first, _ = cpu_seconds(outlet, TOLERANCES[0])
    compiling = None
    for tolerance in TOLERANCES:
        seconds, result = cpu_seconds(outlet, tolerance)
        compiling = first - seconds if compiling is None else compiling
        if error(result, reference()) <= TARGET:
            return compiling, min(seconds, cpu_seconds(outlet, tolerance)[0]), error(result, reference())
    return compiling, np.inf, np.inf


def rows():
    os.environ["GPRJAX_NO_CACHE"] = "1"  # compiling is measured too
    cases = list(speed_cases())
    for number, grid in GRIDS.items():
        name, column, feed = cases[number]
        process = Process(column, feed)
        ours = with_gprjax(process, grid)
        reference = functools.cache(functools.partial(ours, 1e-9))  # not run until gprjax's first call has been timed
        our_compiling, our_seconds, our_error = measure(ours, reference)
        for solver in SOLVERS:
            compiling, seconds, their_error = measure(with_diffrax(process, grid, solver), reference)
            note = f"errors {our_error:.0e} and {their_error:.0e}; compiling {our_compiling:.1f} and {compiling:.1f} s"
            yield Row(f"{name}, on {grid}", our_seconds, f"diffrax {solver.__name__}", seconds, note=note)
