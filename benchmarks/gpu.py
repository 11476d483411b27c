"""On a GPU: batches of loadings, of columns and of their gradients, a band, a design, and jobs too small for it.

Where the peer is the CPU, it is the same call on this machine under `jax.default_device`.
"""

import jax
import jax.numpy as jnp
import numpy as np

import gprjax
from benchmarks.design_cases import gradient as gradient_design
from benchmarks.harness import SHARED, Row, best, once
from benchmarks.isotherm_evaluation import example, plain_loadings
from benchmarks.isotherm_fit import table
from benchmarks.scaling import estimation
from tests.support.processes import capture_step


def loadings():
    isotherm, c = example("mlp", 121, 2), jax.random.uniform(jax.random.key(0), (2**23, 2))
    entries, plain = 242 * len(c), jax.jit(lambda *arrays: plain_loadings(jnp, "mlp", *arrays))
    theirs = best(lambda: plain(isotherm.c, isotherm.weights, isotherm.offset, c))
    for single in (False, True):
        ours = best(lambda single=single: isotherm(c, single_precision=single))
        note = f"{entries / ours / 1e9:.0f} billion kernel entries a second"
        note += f"; error {gprjax.single_precision_error(isotherm):.1e}" * single
        yield Row(
            f"loadings, mlp, 121 x 2 table, 8 million points{', single precision' * single}",
            ours,
            "jax.numpy",
            theirs,
            note=note,
        )


def outlet(porosity, process):
    solution = gprjax.simulate(process.with_column(porosity=porosity))
    return solution.outlet, solution.ok


def gradient(porosity, process):
    return jax.value_and_grad(lambda porosity: jnp.sum(outlet(porosity, process)[0] ** 2))(porosity)


def columns(case, function, process, count):
    porosities = jnp.asarray(np.random.default_rng(0).uniform(0.23, 0.27, count))
    first, result = once(lambda: gprjax.batch_map(function, porosities, process))
    assert all(np.all(np.isfinite(part)) for part in result)
    later = once(lambda: gprjax.batch_map(function, porosities, process))[0]
    return Row(f"{count:,} {case}", later, note=f"{count / later:,.0f} a second; first call {first:.0f} s")


def against_the_cpu(case, job):
    first, ours = once(job)[0], min(once(job)[0] for _ in range(2))
    with jax.default_device(jax.devices("cpu")[0]):
        theirs = min(once(job)[0] for _ in range(2))
    return Row(case, ours, "the CPU", theirs, note=f"first call {first:.1f} s")


def default_isotherm():
    """The first three jobs are small, and must be no slower than on the CPU."""
    c, q = table(12, 1)
    yield against_the_cpu("fit the default isotherm to 12 rows", lambda: gprjax.fit_isotherm(c, q))
    isotherm = gprjax.fit_isotherm(c, q)
    process = gprjax.refine(
        capture_step(gprjax.Binding(isotherm, 1.0)).replace(feed=gprjax.Feed.pulse(0.9, 300, 1500, 4e-8))
    )
    yield against_the_cpu("one column with it", lambda: gprjax.simulate(process).outlet)
    yield against_the_cpu("an estimation from four tracer pulses", estimation())

    points = jax.random.uniform(jax.random.key(0), (2**22, 1))
    yield against_the_cpu("its loadings at 4 million points", lambda: isotherm(points))
    yield against_the_cpu("its std at 4 million points", lambda: isotherm.std(points))
    for draws in (128, 4096):
        yield against_the_cpu(f"a band from {draws:,} draws", lambda draws=draws: gprjax.column.band(process, draws))

    case = gradient_design()
    build = case.builder(case.fitted(0))
    yield against_the_cpu("a design with 64 draws", lambda: gprjax.design(build, case.bounds, **case.limits).values)


def rows():
    if jax.default_backend() == "cpu":
        yield Row("batches on a GPU", np.nan, note="JAX sees no GPU")
        return
    yield from loadings()
    yield from default_isotherm()
    if SHARED.is_dir():
        process = gprjax.cadet.read(SHARED / "cadet" / "config_COL1D_GRM_GPR_Shallow_MLP_7.json")
        process = process.replace(times=np.linspace(0, 5000, 501))
        yield columns("columns, MLP_7 on its own 32 x 8 grid", outlet, process, 16384)
        refined = gprjax.refine(process, 1e-3)
        yield columns("columns, MLP_7 at an error of 1e-3", outlet, refined, 32768)
        yield columns("column gradients, MLP_7 at an error of 1e-3", gradient, refined, 1024)
