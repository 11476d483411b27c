import copy
import json

import numpy as np
import pytest

import gprjax
from gprjax.binding import Langmuir
from gprjax.column import (
    FiniteVolumes,
    Grid,
    LinearBinding,
    Shells,
)
from gprjax.core.errors import InputError
from gprjax.io.cadet import read
from gprjax.io.cadet.tree import write_tree
from gprjax.io.cadet.writing.process import process_tree
from tests.io.cadet.trees import assert_same, edit
from tests.support.cadet import error, on_grid, run_tree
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
    assert_same(load(tree), expected.replace(cadet_version=5))


def test_mixed_inlets_and_cycling_switches_as_in_cadet(load, cadet_version):
    tree = process_tree(on_grid(random_process("tank", "none", True, seed=0, extras=False), None, 1e-8))
    model = tree["model"]
    model["NUNITS"], model["unit_003"] = 4, copy.deepcopy(model["unit_000"])
    model["unit_003"]["sec_000"]["CONST_COEFF"] = [0.5, 2.0]
    del model["unit_003"]["sec_002"], model["connections"]["switch_002"]
    model["connections"]["NSWITCHES"] = 2
    model["connections"]["switch_000"]["CONNECTIONS"] = [0, 1, -1, -1, 1e-8, 3, 1, -1, -1, 3e-8, 1, 2, -1, -1, 4e-8]
    assert error(gprjax.simulate(load(tree)).outlet, run_tree(tree, version=cadet_version)[0]) < 1e-4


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
    with pytest.raises(InputError, match=r"RECONSTRUCTION.*--own-grid"):
        load(tree, own_grid=True)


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
