"""A program that compares spread batches with single-device ones: `-m tests.core.on_devices DEVICES [PORT PROCESS]`."""

import sys

import jax
import numpy as np
from numpy.testing import assert_allclose

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", int(sys.argv[1]))
if len(sys.argv) > 2:
    address = f"127.0.0.1:{sys.argv[2]}"
    jax.distributed.initialize(
        address, 2, int(sys.argv[3]), coordinator_bind_address=address, cluster_detection_method="deactivate"
    )

import gprjax  # noqa: E402
from tests.core.washout import washout_volume  # noqa: E402

c = np.linspace(0, 1, 8)
isotherm = gprjax.Isotherm(gprjax.kernels.MLP(1.0, 9.0, 0.1), c, 4 * c / (1 + 4 * c), 1e-4)
points = np.random.default_rng(0).uniform(0, 1, (1001, 1))
assert_allclose(gprjax.batch_map(isotherm, points), isotherm(points), atol=1e-12)
assert_allclose(
    gprjax.batch_map(lambda c, model: model.std(c), points[:2], isotherm, block=1), isotherm.std(points[:2]), atol=1e-10
)

# Empty arrays, in the batch, beside it and in the result.
joined, empty = gprjax.batch_map(
    lambda pair, none: (jax.numpy.hstack([*pair, none]), pair[1]), (points, points[:, :0]), np.zeros(0)
)
assert np.array_equal(joined, points) and empty.shape == (1001, 0)

column = gprjax.Column(length=0.1, diameter=0.01, porosity=0.4, dispersion=2e-6, binding=gprjax.Binding(isotherm, 1.0))
process = gprjax.Process(column, gprjax.Feed.pulse(0.5, 30.0, 600.0, 3e-8), times=np.linspace(0, 600, 31))
process = process.replace(solver=gprjax.column.Solver((gprjax.column.Grid(gprjax.column.Galerkin(4)),), 1e-4))


def run(rate, process):
    solution = gprjax.simulate(process.with_binding(gprjax.Binding(process.binding.isotherm, rate)))
    return solution.outlet, solution.ok


rates = np.array([0.5, np.nan, 1.0, 2.0, 4.0])
outlets, ok = map(np.asarray, gprjax.batch_map(run, rates, process))
alone = jax.jit(run)
assert ok.tolist() == [True, False, True, True, True] and np.all(np.isnan(outlets[1]))
assert_allclose(outlets[ok], [alone(rate, process)[0] for rate in rates[ok]], atol=1e-10)

x = np.linspace(0, 6, 101)
y = np.sin(x) + np.random.default_rng(1).normal(0, 0.1, 101)
one, spread = (gprjax.fit(x, y, "rbf", 5, devices=devices) for devices in (None, jax.devices()))
assert_allclose(spread.log_evidence(), one.log_evidence(), atol=1e-6)
assert_allclose(spread(x), one(x), atol=1e-4)  # both stop within the optimiser's tolerance

print("volume", *washout_volume(), "end")

if len(sys.argv) == 2:
    gradient = jax.jit(jax.grad(lambda points: gprjax.batch_map(isotherm, points).sum()))(points)
    assert_allclose(gradient, jax.jit(jax.grad(lambda points: isotherm(points).sum()))(points), atol=1e-10)
print("equal")
