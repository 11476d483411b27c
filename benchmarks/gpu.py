"""On a GPU: batches of loadings, of columns and of their gradients."""

import jax
import jax.numpy as jnp
import numpy as np

import gprjax
from benchmarks.harness import SHARED, Row, best, once
from benchmarks.isotherm_evaluation import example, plain_loadings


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


def rows():
    if jax.default_backend() == "cpu":
        yield Row("batches on a GPU", np.nan, note="JAX sees no GPU")
        return
    yield from loadings()
    if SHARED.is_dir():
        process = gprjax.cadet.read(SHARED / "cadet" / "config_COL1D_GRM_GPR_Shallow_MLP_7.json")
        process = process.replace(times=np.linspace(0, 5000, 501))
        yield columns("columns, MLP_7 on its own 32 x 8 grid", outlet, process, 16384)
        refined = gprjax.refine(process, 1e-3)
        yield columns("columns, MLP_7 at an error of 1e-3", outlet, refined, 32768)
        yield columns("column gradients, MLP_7 at an error of 1e-3", gradient, refined, 1024)
