import copy
import json

import jax
import numpy as np
import pytest

import gprjax
from gprjax.binding import Binding, Langmuir, LinearIsotherm
from gprjax.column import (
    Feed,
    FiniteVolumes,
    Galerkin,
    Grid,
    LinearBinding,
    Process,
    Radau,
    Shells,
    Solver,
    Tank,
    Tubing,
)
from gprjax.core.errors import InputError
from gprjax.io.cadet import read, write
from gprjax.io.cadet.tree import write_tree
from gprjax.io.cadet.writing.process import process_tree
from tests.support.cadet import error, on_grid, run_cadet, run_tree
from tests.support.processes import gp_binding, random_process

CELLS = Grid(FiniteVolumes(8), Shells(3))


@pytest.fixture(scope="module")
def original():
    process = random_process("surface diffusion", "Langmuir", True, seed=0, extras=False)
    return process_tree(on_grid(process.with_column(initial_c=0.1, initial_q=[0.2, 0.3]), CELLS))


@pytest.fixture
def tree(original):
    return copy.deepcopy(original)


@pytest.fixture
def load(tmp_path):
    def through_a_file(tree, *arguments, **options):
        write_tree(tmp_path / "case.json", tree)
        return read(tmp_path / "case.json", *arguments, **options)

    return through_a_file


def assert_same(one, other):
    assert jax.tree.structure(one) == jax.tree.structure(other)
    for a, b in zip(jax.tree.leaves(one), jax.tree.leaves(other), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-13)


def edit(tree, path, value):
    *groups, key = path.split("/")
    for group in groups:
        tree = tree.setdefault(group, {})
    tree[key] = value


@pytest.mark.parametrize("suffix", [".json", ".h5"])
def test_a_written_file_reads_back_and_runs_in_cadet(tmp_path, cadet_cli, suffix):
    process = on_grid(random_process("general rate", "steric mass action", True, seed=0), Grid(Galerkin(3), Radau(4)))
    write(tmp_path / f"case{suffix}", process)
    again = read(tmp_path / f"case{suffix}")
    assert [type(unit) for unit in again.units] == [Tank, type(process.column), Tubing]
    assert_same((again.feed, again.binding, again.times), (process.feed, process.binding, process.times))
    assert again.solver.grids[1] == process.solver.grids[1]
    np.testing.assert_allclose(again.upstream[0].initial_c, [80, 0, 0])
    np.testing.assert_allclose(again.column.initial_q, [600, 0, 0])
    cadet_cli(tmp_path / f"case{suffix}", tmp_path / "out.h5")


@pytest.mark.usefixtures("cadet_cli")
@pytest.mark.parametrize(
    "binding",
    [
        lambda: Binding(Langmuir([3.0, 2.0], [0.5, 1.0]), 1.0, kinetic=False),
        lambda: Binding(LinearIsotherm([2.0], nbound=[0, 1]), 0.05),
    ],
)
def test_formula_isotherms_are_written_exactly(binding):
    process = on_grid(random_process("tank", "none", True, seed=0, extras=False), None, 1e-8).with_binding(binding())
    assert error(gprjax.simulate(process).outlet, run_cadet(process)) < 1e-5


def test_an_isotherm_that_cadet_lacks_is_distilled(tmp_path, caplog):
    isotherm = Langmuir(3.0, 0.5)
    tank = Tank(1e-6, solid_volume=1e-6, binding=Binding(isotherm, 0.1), initial_c=2.0)
    write(tmp_path / "case.json", Process(tank, Feed.closed(50), solver=Solver(None)))
    c = np.linspace(0, 2, 50)
    np.testing.assert_allclose(read(tmp_path / "case.json").binding.isotherm(c), isotherm(c), atol=2e-3)
    assert "approximation" in caplog.text


def test_the_three_dialects_agree(tree, load):
    expected, unit = load(tree), tree["model"]["unit_001"]
    unit["COL_LENGTH"] = 99.0
    assert_same(load(tree), expected)

    unit["COL_LENGTH"] = unit.pop("BED_LENGTH")
    del unit["GEOMETRY"], unit["FORWARD_FLOW"]
    assert_same(load(tree), expected)

    particle = unit.pop("particle_type_000")
    unit["discretization"] |= {"NPAR": particle.pop("discretization")["NCELLS"], "PAR_DISC_TYPE": "EQUIDISTANT_PAR"}
    old = {"PORE_DIFFUSION": "PAR_DIFFUSION", "SURFACE_DIFFUSION": "PAR_SURFDIFFUSION", "INIT_CS": "INIT_Q"}
    unit |= {old.get(key, key): value for key, value in particle.items() if not key.startswith("HAS_")}
    unit |= {"UNIT_TYPE": "GENERAL_RATE_MODEL", "REACTION_MODEL": "NONE"}
    del unit["NPARTYPE"], unit["discretization"]["SPATIAL_METHOD"]
    assert_same(load(tree), expected)


@pytest.mark.usefixtures("cadet_cli")
def test_mixed_inlets_and_cycling_switches_as_in_cadet(load):
    tree = process_tree(on_grid(random_process("tank", "none", True, seed=0, extras=False), None, 1e-8))
    model = tree["model"]
    model["NUNITS"], model["unit_003"] = 4, copy.deepcopy(model["unit_000"])
    model["unit_003"]["sec_000"]["CONST_COEFF"] = [0.5, 2.0]
    del model["unit_003"]["sec_002"], model["connections"]["switch_002"]
    model["connections"]["NSWITCHES"] = 2
    model["connections"]["switch_000"]["CONNECTIONS"] = [0, 1, -1, -1, 1e-8, 3, 1, -1, -1, 3e-8, 1, 2, -1, -1, 4e-8]
    assert error(gprjax.simulate(load(tree)).outlet, run_tree(tree)[0]) < 1e-4


def test_a_velocity_stands_in_for_the_area(tree, load):
    unit = tree["model"]["unit_001"]
    del unit["CROSS_SECTION_AREA"]
    unit["VELOCITY"] = [1e-3, 2e-3, 5e-4]
    process = load(tree)
    np.testing.assert_allclose(process.feed.flow / (process.column.area * process.column.porosity), unit["VELOCITY"])


UNIT, PARTICLE, SWITCH = "model/unit_001", "model/unit_001/particle_type_000", "model/connections/switch_001"


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        (f"{UNIT}/NREAC_LIQUID", 1, "reactions"),
        (f"{UNIT}/REACTION_MODEL", "MASS_ACTION_LAW", "reactions"),
        (f"{PARTICLE}/NREAC_CROSS_PHASE", 2, "reactions"),
        (f"{UNIT}/NPARTYPE", 2, "several particle types"),
        (f"{UNIT}/UNIT_TYPE", "COLUMN_MODEL_2D", "COLUMN_MODEL_2D"),
        (f"{UNIT}/GEOMETRY", "AXIAL_FLOW_FRUSTUM", "AXIAL_FLOW_FRUSTUM"),
        (f"{UNIT}/FORWARD_FLOW", [1, 0, 1], "reversed"),
        (f"{UNIT}/VELOCITY", -1.0, "reversed"),
        (f"{UNIT}/COL_DISPERSION_DEP", "POWER_LAW", "dependencies"),
        (f"{UNIT}/COL_DISPERSION", [1e-7] * 4 + [2e-7] * 2, "changes between sections"),
        (f"{UNIT}/COL_POROSITY", [0.3, 0.4], "COL_POROSITY"),
        (f"{UNIT}/COL_POROSITY", 37, "unit_001.*fraction"),
        (f"{UNIT}/INIT_STATE", [0.0] * 9, "saved state"),
        (f"{UNIT}/discretization/NCOL", 10**6, "20,000"),
        ("model/INIT_STATE_Y", [0.0], "saved state"),
        (f"{PARTICLE}/PAR_GEOM", "SLAB", "spheres"),
        (f"{PARTICLE}/PAR_CORERADIUS", 1e-5, "core"),
        (f"{PARTICLE}/ADSORPTION_MODEL", "FREUNDLICH_LDF", "FREUNDLICH_LDF"),
        (f"{PARTICLE}/adsorption/MCL_KA", [1, 2, 3], "MCL_KA"),
        (f"{SWITCH}/CONNECTIONS", [0, 1, -1, -1, 1e-8, 1, 1, -1, -1, 1e-8], "recycle"),
        (f"{SWITCH}/CONNECTIONS", [0, 1, 0, 1, 1e-8, 1, 2, -1, -1, 1e-8], "single components"),
        (f"{SWITCH}/CONNECTIONS", [0, 7, -1, -1, 1e-8], "joins units"),
        ("solver/sections/SECTION_TIMES", [0, 5, 5, 9], "SECTION_TIMES"),
        ("solver/USER_SOLUTION_TIMES", [0, 1e6], "USER_SOLUTION_TIMES"),
    ],
)
def test_what_would_change_the_result_is_refused_by_name(tree, load, path, value, words):
    edit(tree, path, value)
    with pytest.raises(InputError, match=f"case.json.*{words}"):
        load(tree)


def test_another_scheme_drops_the_grid_and_says_so(tree, load, caplog):
    edit(tree, f"{UNIT}/discretization/RECONSTRUCTION", "KOREN")
    assert load(tree).solver is None and "KOREN" in caplog.text


def test_the_users_binding_replaces_an_unsupported_one(tree, load):
    edit(tree, f"{PARTICLE}/ADSORPTION_MODEL", "FREUNDLICH_LDF")
    law, isotherm = LinearBinding([1.0, 2.0], 1.0), Langmuir([1.0, 1.0], [1.0, 2.0])
    assert_same(load(tree, law).binding, law)
    with pytest.raises(InputError, match="kkin"):
        load(tree, isotherm)
    np.testing.assert_allclose(load(tree, isotherm, kkin=3.0).binding.kkin, 3.0)
    edit(tree, f"{PARTICLE}/adsorption/IS_KINETIC", 0)
    assert load(tree, isotherm).binding.kinetic == (False, False)


def test_an_exported_file_opens(tree, tmp_path):
    binding = gp_binding([3.0, 3.0], [0.5, 1.0], 2.0, 0.5, 3)
    write_tree(tmp_path / "case.json", tree)
    gprjax.cadet.export(binding, tmp_path / "out.json", into=tmp_path / "case.json")
    assert json.loads((tmp_path / "out.json").read_text())
    np.testing.assert_allclose(read(tmp_path / "out.json").binding.isotherm.q, binding.isotherm.q)
