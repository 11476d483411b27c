"""What derivatives cost, in forward runs. The reverse gradient is by every value of the process, the GP's included."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

import gprjax
from benchmarks.harness import SHARED, Row, best, once
from gprjax.column import Process
from gprjax.inference.parameters import values
from tests.support.processes import speed_cases


def gradient_time(process, memory):
    """Seconds for the first call and for later ones, and the number of parameters."""
    process = process.replace(solver=dataclasses.replace(process.solver, memory=memory))
    params, rebuild = gprjax.parameters(process, [value.path for value in values(process)])  # the data too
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
        (first, whole, count), (_, checkpointed, _) = (gradient_time(process, memory) for memory in (steps, 16))
        note = f"{checkpointed / forward:.1f} with checkpoints; first call {first:.1f} s"
        if process.feed.components == 1:
            seconds, targets = jacobian_time(process)
            note += f"; the Jacobian by {targets} targets takes {seconds / forward:.1f}"
        yield Row(f"{name}, {count} parameters", whole / forward, "finite differences", count + 1, "runs", note)
