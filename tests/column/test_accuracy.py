import h5py
import numpy as np
import pytest

import gprjax
from gprjax.column import (
    Column,
    Feed,
    FiniteVolumes,
    Galerkin,
    Grid,
    LangmuirBinding,
    LinearBinding,
    Process,
    Radau,
    Shells,
    Solver,
    Tank,
    Tubing,
)
from gprjax.column.evaluation import evaluate
from tests.support import column_checks as checks
from tests.support.cadet import converged_cadet, error, on_grid, run_cadet
from tests.support.processes import random_process

BED = {"length": 0.05, "diameter": 0.01, "porosity": 0.4, "dispersion": 3e-7}
PORES = {**BED, "particle_radius": 4e-5, "particle_porosity": 0.6, "film_diffusion": 1e-5}


@pytest.mark.parametrize(
    "name", ["COL1D_GRM_GPR_Shallow_MLP_7", "COL1D_GRM_GPR_Shallow_RBF_15", "Col1D_LRM_langmuirGPR_2comp_benchmark1"]
)
def test_cadets_own_cases_on_their_grids(shared, name):
    solution = gprjax.simulate(gprjax.cadet.read(shared / "cadet" / f"config_{name}.json"))
    with h5py.File(shared / "cadet" / f"ref_{name}.h5") as file:
        reference = file["output/solution/unit_001/SOLUTION_OUTLET"][()].reshape(solution.outlet.shape)
    assert np.abs(solution.outlet - reference).max() < 2e-4 * reference.max()
    assert np.abs(solution.balance.error).max() < 1e-10


def test_linear_units_in_series_add_their_exact_moments():
    kinetic, fast = LinearBinding(0.6, 0.3), LinearBinding(0.6, 0.3, kinetic=False)
    units = [
        Tank(3e-7, solid_volume=1e-7, binding=kinetic),
        Tubing(length=0.5, diameter=1e-3, dispersion=1e-3),
        Column(**BED, binding=kinetic),
        Column(**PORES, binding=fast),
        Column(**PORES, pore_diffusion=5e-11, binding=kinetic),
        Column(**PORES, pore_diffusion=2e-11, surface_diffusion=1e-11, binding=fast),
    ]
    flow, times = 4e-8, np.linspace(0, 1500, 6001)
    process = Process(units[-1], Feed.pulse(1.0, 20, 1500, flow), times, upstream=units[:-1])
    solution = gprjax.simulate(on_grid(process, Grid(Galerkin(8), Radau(4)), 1e-9))
    expected = np.array([20 / 2, 20**2 / 12]) + sum(checks.exact_moments(unit, flow) for unit in units)
    np.testing.assert_allclose(np.ravel(checks.moments(times, solution.outlet)), expected, rtol=1e-6)
    # The balance is kept by the method, so the outlet's own integral is the independent check.
    np.testing.assert_allclose(flow * np.trapezoid(solution.outlet[:, 0], times), flow * 20, rtol=1e-7)
    np.testing.assert_allclose(solution.balance.fed, flow * 20, rtol=1e-14)
    assert abs(solution.balance.error[0]) < 1e-11


@pytest.mark.parametrize("name", ["Galerkin, degree 2", "WENO cells with dispersion", "shells"])
def test_spatial_orders(name):
    assert checks.spatial_order(name) == pytest.approx(checks.ORDERS[name][0], abs=0.35)


@pytest.mark.parametrize("kinetic", [True, False])
def test_order_four_in_time(kinetic):
    tank = Tank(1e-6, solid_volume=1e-6, binding=LangmuirBinding(0.02, 0.02, 2.0, kinetic=kinetic))
    process = checks.smooth_process(0.0).replace(column=tank, solver=Solver(None))
    # At equilibrium the order comes down to four from above as the steps shrink.
    assert 3.7 < checks.temporal_order(process) < 4.5


def test_batch_uptake_meets_its_mass_balance():
    def final(affinity, kinetic):
        law = LangmuirBinding(affinity, 1.0, 100.0, kinetic=kinetic)
        tank = Tank(1e-5, solid_volume=1e-6, binding=law, initial_c=4.0)
        return gprjax.simulate(Process(tank, Feed.closed(100), [0, 100], solver=Solver(None, 1e-9))).outlet[:, 0]

    for affinity in (0.1, 1e4):
        c = np.roots([affinity, 1 + 10 * affinity - 4 * affinity, -4]).max()
        assert final(affinity, True).tolist() == pytest.approx([4, c], rel=1e-6)
        assert final(affinity, False).tolist() == pytest.approx([c, c], rel=1e-6)


def test_padding_changes_nothing_and_profiles_hold_the_mass():
    process = on_grid(checks.smooth_process(1e-6, True), Grid(Galerkin(2), Shells(8)), 1e-6)
    times = np.linspace(0, 200, 1001)
    solution = gprjax.simulate(process, times, profiles=True)
    padded = process.replace(solver=Solver(process.solver.grids, 1e-6, 100_000))
    np.testing.assert_allclose(
        evaluate(padded, times, padded_to=(Grid(Galerkin(2), Shells(32)),)).outlet, solution.outlet, atol=1e-12
    )
    inside = solution.profiles
    assert inside.cp.shape == inside.q.shape == (1001, 10, 8, 1)
    along, across = np.tile(np.polynomial.legendre.leggauss(5)[1], 2) / 4, np.diff(np.linspace(0, 1, 9) ** 3)
    particles = (0.6 * inside.cp + 0.4 * inside.q)[-1, ..., 0] @ across
    held = 0.05 * 1e-4 * along @ (0.4 * inside.c[-1, :, 0] + 0.6 * particles)
    assert held == pytest.approx(float(solution.balance.fed[0] - solution.balance.left[0]), rel=1e-9)


@pytest.mark.parametrize("case", [("with pores", "GP", True), ("tank", "bi-Langmuir", True)])
def test_refine_reaches_its_accuracy_against_cadet(case, cadet_version):
    process = random_process(*case, seed=0, extras=False)
    refined = gprjax.refine(process, 1e-3)
    assert error(gprjax.simulate(refined).outlet, converged_cadet(process, 1e-4, version=cadet_version)) < 1e-3


def test_finite_volumes_are_cadets_scheme(cadet_version):
    process = random_process("surface diffusion", "Langmuir", False, seed=1, extras=False)
    process = process.with_column(initial_c=[0.2, 0.1], pore_accessibility=0.8)
    process = on_grid(process, Grid(FiniteVolumes(10), Shells(4, (0, 0.5, 0.75, 0.9, 1))), 1e-8)
    assert error(gprjax.simulate(process).outlet, run_cadet(process, cadet_version)) < 2e-6
