"""What derivatives cost, in forward runs. The reverse gradient is by every value of the process, the GP's included."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

import gprjax
from benchmarks.column_cases import speed_cases
from benchmarks.harness import SHARED, Row, best, once
from gprjax.column import Process


def gradient_time(process, memory):
    """Seconds for the first call and for later ones, and the number of parameters."""
    process = process.replace(solver=dataclasses.replace(process.solver, memory=memory))
    params, rebuild = gprjax.parameters(process)
    gradient = jax.jit(jax.grad(lambda params: jnp.mean(gprjax.simulate(rebuild(params)).outlet ** 2)))
    return once(lambda: gradient(params))[0], best(lambda: gradient(params)), sum(map(np.size, params.values()))


def jacobian_time(process):
    """For the outlet by the GP's targets, and their number."""
    params, rebuild = gprjax.parameters(process, "isotherm.q")
    start, unravel = ravel_pytree(params)
    jacobian = jax.jit(jax.jacfwd(lambda x: gprjax.simulate(rebuild(unravel(x))).outlet))
    return best(lambda: jacobian(start)), len(start)


def processes():
    for name, column, feed in speed_cases():
        yield name, gprjax.refine(Process(column, feed), 1e-4)
    if (path := SHARED / "cadet" / "config_COL1D_GRM_GPR_Shallow_MLP_7.json").exists():
        yield "CADET's MLP_7 on its own grid", gprjax.cadet.read(path)


def rows():
    for name, process in processes():
        steps = int(gprjax.simulate(process).steps)
        forward = best(lambda process=process: gprjax.simulate(process))
        for kind, memory in (("reverse", steps), ("reverse with checkpoints", 16)):
            first, seconds, count = gradient_time(process, memory)
            note = f"{count} parameters, {steps} steps; first call {first:.1f} s"
            yield Row(f"{name}: {kind}", seconds / forward, unit="forward runs", note=note)
        if process.feed.components == 1:
            seconds, count = jacobian_time(process)
            yield Row(f"{name}: Jacobian by {count} targets", seconds / forward, unit="forward runs")
