import numpy as np
import pytest

import gprjax
from gprjax.binding import Binding, Langmuir, LinearIsotherm
from gprjax.column import Feed, FiniteVolumes, Galerkin, Grid, Process, Radau, Shells, Solver, Tank, Tubing
from gprjax.core.errors import InputError
from gprjax.io.cadet import read, write
from gprjax.io.cadet.tree import read_tree
from gprjax.io.cadet.writing.grids import on_cadets_schemes
from tests.io.cadet.trees import assert_same
from tests.support.cadet import error, on_grid, run_cadet, run_tree
from tests.support.processes import random_process


@pytest.mark.parametrize("suffix", [".json", ".h5"])
def test_a_written_file_reads_back_and_runs_in_cadet(tmp_path, cadet_cli, cadet_version, suffix):
    process = on_grid(
        random_process("general rate", "steric mass action", True, seed=0), Grid(Galerkin(2, 2), Radau(2))
    )
    write(tmp_path / f"case{suffix}", process, cadet_version)
    again = read(tmp_path / f"case{suffix}")
    assert [type(unit) for unit in again.units] == [Tank, type(process.column), Tubing]
    assert_same((again.feed, again.binding, again.times), (process.feed, process.binding, process.times))
    assert again.solver.grids[1] == process.solver.grids[1]
    np.testing.assert_allclose(again.upstream[0].initial_c, [80, 0, 0])
    np.testing.assert_allclose(again.column.initial_q, [600, 0, 0])
    cadet_cli(tmp_path / f"case{suffix}", tmp_path / "out.h5")


def test_the_default_version_is_that_of_the_processs_file(tmp_path):
    process = on_grid(random_process("with pores", "linear", True, seed=0, extras=False), Grid(Galerkin(2)))
    write(tmp_path / "six.json", process)
    write(tmp_path / "five.json", process, version=5)
    for name, version in (("five", 5), ("six", 6)):
        gprjax.save(tmp_path / "p.gprjax", read(tmp_path / f"{name}.json").with_column(porosity=0.5))
        write(tmp_path / "again.json", gprjax.load(tmp_path / "p.gprjax"))
        assert read(tmp_path / "again.json").cadet_version == version
    with pytest.raises(InputError, match="version must be 5"):
        write(tmp_path / "seven.json", process, version=7)


@pytest.mark.parametrize(
    "case",
    [
        ("surface diffusion", "Langmuir", False),
        ("with pores", "GP", True),
        ("without pores", "bi-Langmuir", True),
        ("tank", "steric mass action", True),
    ],
    ids=lambda case: " ".join(case[:2]),
)
def test_finite_volumes_give_the_same_outlet_in_cadet(cadet_version, case):
    process = on_grid(random_process(*case, seed=0, extras=False), Grid(FiniteVolumes(8), Shells(3)), 1e-7)
    assert error(gprjax.simulate(process).outlet, run_cadet(process, cadet_version)) < 1e-5


@pytest.fixture(
    scope="module",
    params=[
        ("general rate", "Langmuir", True),
        ("surface diffusion", "steric mass action", True),
        ("with pores", "bi-Langmuir", False),
    ],
    ids=lambda case: " ".join(case[:2]),
)
def refined(request):
    """A process refined to 1e-3, and its outlet on a grid that is ten times as accurate.

    The search for finite volumes, where `write` needs one, is done here once for both versions.
    """
    process = random_process(*request.param, seed=0, extras=False)
    return on_cadets_schemes(gprjax.refine(process, 1e-3)), gprjax.simulate(gprjax.refine(process, 1e-4)).outlet


def test_cadet_meets_the_accuracy_of_the_process(refined, cadet_version, tmp_path):
    process, reference = refined
    write(tmp_path / "case.json", process, cadet_version)
    assert error(run_tree(read_tree(tmp_path / "case.json"))[0], reference) < 1e-3


@pytest.mark.parametrize(
    "grid",
    [Grid(Galerkin(3), Shells(20, tuple(np.linspace(0, 1, 21).tolist()))), Grid(FiniteVolumes(30), Radau(3))],
    ids=str,
)
def test_a_mixed_grid_is_written_with_one_method(cadet_version, tmp_path, grid):
    process = on_grid(random_process("general rate", "none", True, seed=0, extras=False), grid)
    write(tmp_path / "case.json", process, cadet_version)
    reference = run_cadet(on_grid(process, Grid(Galerkin(12), Radau(10))), cadet_version)
    written = run_tree(read_tree(tmp_path / "case.json"))[0]
    assert error(written, reference) < error(gprjax.simulate(process).outlet, reference)


@pytest.mark.parametrize(
    "binding",
    [
        lambda: Binding(Langmuir([3.0, 2.0], [0.5, 1.0]), 1.0, kinetic=False),
        lambda: Binding(LinearIsotherm([2.0], nbound=[0, 1]), 0.05),
        lambda: Binding(LinearIsotherm([2.0, 3.0]), 0.05, kinetic=[True, False]),
    ],
)
def test_formula_isotherms_are_written_exactly(binding, cadet_version):
    process = on_grid(random_process("tank", "none", True, seed=0, extras=False), None, 1e-8).with_binding(binding())
    assert error(gprjax.simulate(process).outlet, run_cadet(process, cadet_version)) < 1e-5


@pytest.mark.parametrize("version", [5, 6])
def test_flags_that_versions_of_cadet_read_differently_are_not_written(tmp_path, version):
    law = gprjax.LangmuirBinding([1.0, 2.0], 1.0, 3.0, kinetic=[True, False])
    with pytest.raises(InputError, match="opposite ways"):
        write(tmp_path / "case.json", random_process("tank", "none", True, seed=0).with_binding(law), version)


def test_an_isotherm_that_cadet_lacks_is_distilled(tmp_path, caplog):
    isotherm = Langmuir(3.0, 0.5)
    tank = Tank(1e-6, solid_volume=1e-6, binding=Binding(isotherm, 0.1), initial_c=2.0)
    write(tmp_path / "case.json", Process(tank, Feed.closed(50), solver=Solver(None)))
    c, approximation = np.linspace(0, 2, 50), read(tmp_path / "case.json").binding.isotherm
    np.testing.assert_allclose(approximation(c), isotherm(c), atol=2e-3)
    assert not approximation.std(c).any()
    assert "approximation" in caplog.text


def test_default_times_show_a_narrow_peak_also_with_a_solver(tmp_path, cadet_version):
    feed = Feed.steps([(1002, 0), (1, 1), (9000, 0)], flow=1e-6)
    process = Process(Tank(1e-6), feed, solver=Solver(None))
    write(tmp_path / "case.json", process, cadet_version)
    assert run_tree(read_tree(tmp_path / "case.json"))[0].max() == pytest.approx(1 - np.exp(-1), rel=0.02)
    write(tmp_path / "given.json", process.replace(times=process.times))
    np.testing.assert_array_equal(read(tmp_path / "given.json").times, process.times)


def test_cadet_runs_when_an_output_time_is_a_rounding_error_after_a_switch(cadet_cli):
    column = gprjax.Column(length=0.1, diameter=0.01, porosity=0.6, dispersion=1e-6)
    times = [np.nextafter(100.0, 200), 150, 200]
    process = on_grid(Process(column, Feed.pulse(1.0, 100, 200, 5e-8), times), Grid(Galerkin(4)))
    assert run_cadet(process).shape == (3, 1)
