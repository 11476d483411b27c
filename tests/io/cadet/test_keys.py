"""Every key is used as CADET uses it, has no effect in CADET either, or is refused by name."""

import pytest

import gprjax
from gprjax.core.errors import InputError
from gprjax.io.cadet.tree import write_tree
from tests.io.cadet.saturation import in_layout
from tests.io.cadet.trees import FILES, edited, sample
from tests.support.cadet import error, run_cadet, run_tree

FLOW, SWITCHES = 4e-8, "model/connections"
RAMPED = {f"{SWITCHES}/CONNECTIONS_INCLUDE_DYNAMIC_FLOW": 1}
SECOND_INLET = {
    "model/unit_003": {
        "UNIT_TYPE": "INLET",
        "INLET_TYPE": "PIECEWISE_CUBIC_POLY",
        "NCOMP": 2,
        "sec_000": {"CONST_COEFF": [0.0, 2.0], "LIN_COEFF": [1e-3, 0.0]},
    }
}
LANGMUIR = {"IS_KINETIC": 1, "MCL_KA": [3.0, 0.5], "MCL_KD": [1.0, 1.0], "MCL_QMAX": [3.0, 3.0]}
GP = {
    "KERNEL": "RBF",
    "IS_KINETIC": 1,
    "GPR_KKIN": [0.2, 0.3],
    "CP_NDIM": 2,
    "CS_NDIM": 2,
    "CP_VALS": [0.0, 0, 1, 0, 0, 1],
    "CS_VALS": [0.0, 0, 2, 0, 0, 3],
    **{f"RBF_{key}_BND_00{i}": 5.0 + i for key in ("VARIANCE", "LENGTHSCALE") for i in (0, 1)},
    **{f"GAUSSIAN_NOISE_VARIANCE_BND_00{i}": 0.1 for i in (0, 1)},
}
WITH_GP = {"particle/ADSORPTION_MODEL": "GAUSSIAN_PROCESS_REGRESSION", "particle/adsorption": GP}


def switch(section, *rows):
    return {"SECTION": section, "CONNECTIONS": [value for row in rows for value in row]}


def series(section, flow):
    return switch(section, [0, 1, -1, -1, flow], [1, 2, -1, -1, flow])


def switches(*each):
    return {f"{SWITCHES}/NSWITCHES": len(each)} | {f"{SWITCHES}/switch_{i:03d}": one for i, one in enumerate(each)}


def two_pumps(first, second):
    total = [a + b for a, b in zip(first, second, strict=True)]
    rows = [0, 1, -1, -1, *first], [3, 1, -1, -1, *second], [1, 2, -1, -1, *total]
    return RAMPED | SECOND_INLET | switches(switch(0, *rows))


@pytest.fixture
def load(tmp_path):
    def through_a_file(tree):
        write_tree(tmp_path / "case.json", tree)
        return gprjax.cadet.read(tmp_path / "case.json")

    return through_a_file


def assert_as_in_cadet(process, tree, version):
    assert error(gprjax.simulate(process).outlet, run_tree(tree, version=version)[0]) < 1e-4


@pytest.mark.parametrize("name", ["cstr_liquid_porosity", "init_eq_poreacc", "extra_coeff"])
def test_a_sample_runs_as_in_cadet(load, cadet_version, name):
    tree = in_layout(sample(name), cadet_version)
    assert_as_in_cadet(load(tree), tree, cadet_version)


def test_a_film_is_the_default(cadet_cli):
    assert_as_in_cadet(gprjax.cadet.read(FILES / "film_default.json"), sample("film_default"), 6)


@pytest.mark.parametrize("cadet_version", [5], indirect=True)
def test_a_gradient_of_two_pumps_from_cadet_process(cadet_version):
    assert_as_in_cadet(gprjax.cadet.read(FILES / "two_pump_gradient.json"), sample("two_pump_gradient"), 5)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("switch_0_2", "switch_001/SECTION"),
        ("grid_faces", "GRID_FACES"),
        ("surface_only", "HAS_SURFACE_DIFFUSION"),
        ("initq_in", "INIT_Q"),
        ("kinetic_ones", "IS_KINETIC"),
        ("bypass", "bypass in CONNECTIONS"),
    ],
)
def test_a_sample_is_refused_by_key(name, key):
    with pytest.raises(InputError, match=f"{name}.json.*{key}"):
        gprjax.cadet.read(FILES / f"{name}.json")


ACCEPTED = {
    "counts that CADET ignores": {"model/NUNITS": 2, "solver/sections/NSEC": 2},
    "switches that start over": switches(series(0, FLOW), series(1, FLOW / 2)),
    "a gap between equal switches": switches(series(0, FLOW), series(2, FLOW)),
    "sections that start over": {"inlet/sec_002": None, "inlet/sec_003": None},
    "ports": {f"{SWITCHES}/CONNECTIONS_INCLUDE_PORTS": 1}
    | switches(switch(0, [0, 1, 0, 0, -1, -1, FLOW], [1, 2, -1, -1, -1, -1, FLOW])),
    "a ramp over several sections": two_pumps([FLOW, -FLOW / 500, 0, 0], [0, FLOW / 500, 0, 0]),
    "a curved ramp": two_pumps([FLOW, 0, -FLOW / 500**2, 0], [0, 0, FLOW / 500**2, 0]),
    "a pump that runs to waste": SECOND_INLET
    | {"model/unit_004": {"UNIT_TYPE": "OUTLET", "NCOMP": 2}}
    | switches(switch(0, [0, 1, -1, -1, FLOW], [1, 2, -1, -1, FLOW], [3, 4, -1, -1, FLOW])),
    "values repeated by section": {
        "particle/FILM_DIFFUSION": [7e-6, 2e-6] * 4,
        "unit/COL_DISPERSION": [1e-7, 1e-6] * 4,
    },
    "pores that start full": {"particle/INIT_CP": [0.5, 1.0, 9.0]},
    "a speed beside the area": {"unit/VELOCITY": 1e-3},
    "keys of other models": {
        "unit/TOTAL_POROSITY": 0.5,
        "adsorption/LIN_KA": [1.0, 1.0],
        "unit/discretization/NELEM": 3,
    },
    "a second group": {"particle/adsorption_000": LANGMUIR},
    "a second group, chosen": {"particle/adsorption_000": LANGMUIR, "particle/ADSORPTION_MODEL_MULTIPLEX": 0},
    "a list of flags for the linear law": {
        "particle/ADSORPTION_MODEL": "LINEAR",
        "particle/adsorption": {"IS_KINETIC": [1, 0], "LIN_KA": [0.01, 0.02], "LIN_KD": [0.01, 0.01]},
    },
    "one hyperparameter without a suffix": WITH_GP | {"particle/adsorption": GP | {"RBF_LENGTHSCALE": 9.0}},
    "all hyperparameters twice": WITH_GP
    | {"particle/adsorption": GP | {"RBF_VARIANCE": 2.0, "RBF_LENGTHSCALE": 9.0, "GAUSSIAN_NOISE_VARIANCE": 0.3}},
}


@pytest.mark.parametrize("case", ACCEPTED)
def test_an_edit_acts_as_in_cadet(load, cadet_version, case):
    tree = edited(in_layout(sample("extra_coeff"), cadet_version), ACCEPTED[case])
    # CADET runs the process that was read, in the plain form that gprjax writes, which needs no compiling.
    assert error(run_cadet(load(tree), cadet_version), run_tree(tree)[0]) < 1e-4


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"particle/PORE_ACESSIBILITY": [0.5, 0.5]}, "PORE_ACESSIBILITY .* Did you mean PORE_ACCESSIBILITY"),
        ({"inlet/sec_001/lin_coeff": [1.0, 0.0]}, "lin_coeff .* Did you mean LIN_COEFF"),
        ({"unit/SOME_NEW_FEATURE": 1}, "SOME_NEW_FEATURE is not a key"),
        ({"unit/some_group/KEY": 1}, "some_group/KEY is not a key"),
        ({"adsorption/MCL_KAA": [1.0, 1.0]}, "MCL_KAA"),
        ({"adsorption/IS_KINETIC": [1, 0]}, "IS_KINETIC is a list"),
        ({"model/unit_007": {"UNIT_TYPE": "OUTLET", "NCOMP": 2}}, "unit_003 is missing"),
        ({f"{SWITCHES}/NSWITCHES": 2}, "NSWITCHES"),
        (
            switches(series(0, FLOW), series(1, FLOW / 2)) | {"solver/sections/SECTION_CONTINUITY": [1, 0, 0]},
            "CONTINUITY",
        ),
        (switches(switch(0, [0, 1, -1, -1, FLOW], [0, 1, -1, -1, FLOW], [1, 2, -1, -1, 2 * FLOW])), "twice"),
        (two_pumps([FLOW, 0, 0, 0], [0, FLOW / 500, 0, 0]), "changes within a section"),
        (two_pumps([FLOW, -FLOW / 100, 0, 0], [0, FLOW / 100, 0, 0]), "negative flow"),
        (two_pumps([FLOW, 0, 0, -FLOW / 500**3], [0, 0, 0, FLOW / 500**3]), "more than a cubic"),
        ({"unit/COL_DISPERSION": [1e-7, 1e-6] * 2, "unit/COL_DISPERSION_MULTIPLEX": 2}, "changes between sections"),
        ({"unit/PAR_TYPE_VOLFRAC": [0.5]}, "PAR_TYPE_VOLFRAC"),
        ({"unit/discretization/PAR_GEOM": "SLAB"}, "PAR_GEOM"),
    ],
)
@pytest.mark.parametrize("version", [5, 6])
def test_an_edit_is_refused_by_key(load, version, changes, words):
    with pytest.raises(InputError, match=f"case.json.*{words}"):
        load(edited(in_layout(sample("extra_coeff"), version), changes))


@pytest.mark.parametrize(
    ("version", "changes", "words"),
    [
        (6, {"unit/INIT_CS": [1.0, 1.0]}, "INIT_CS .* move it there"),
        (6, {"unit/PORE_ACCESSIBILITY": [0.5, 0.5]}, "PORE_ACCESSIBILITY .* move it there"),
        (6, {"particle/PAR_SURFDIFFUSION": [1e-11, 1e-11]}, "PAR_SURFDIFFUSION is CADET 5's name"),
        (6, {"particle/SURFACE_DIFFUSION": [1e-11, 1e-11]}, "but HAS_SURFACE_DIFFUSION is not"),
        (6, {"unit/UNIT_TYPE": "LUMPED_RATE_MODEL_WITH_PORES"}, "HAS_PORE_DIFFUSION contradicts"),
        (5, {"unit/INIT_CS": [1.0, 1.0]}, "INIT_CS is CADET 6's name"),
        (5, {"unit/BED_LENGTH": 0.2}, "BED_LENGTH is CADET 6's name"),
        (5, {"unit/HAS_FILM_DIFFUSION": 0}, "HAS_FILM_DIFFUSION contradicts"),
        (5, {"model/unit_003": sample("extra_coeff")["model"]["unit_001"]}, "neither runs the file"),
    ],
)
def test_a_key_of_the_other_version_is_refused(load, version, changes, words):
    with pytest.raises(InputError, match=words):
        load(edited(in_layout(sample("extra_coeff"), version), changes))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"unit/INIT_Q": [1.0, 1.0]}, "could be for either"),
        ({"unit/NBOUND": None, "unit/discretization/NBOUND": [1, 1]}, "CADET ignores the tank's binding"),
        ({"unit/particle_type_000/NBOUND": [1, 1]}, "is ignored in a tank"),
    ],
)
def test_what_a_tank_would_overlook_is_refused(load, changes, words):
    with pytest.raises(InputError, match=words):
        load(edited(sample("cstr_liquid_porosity"), changes))


def test_no_key_of_a_file_can_be_misspelt_unnoticed(load):
    def paths(tree, before=""):
        for key, value in tree.items():
            yield from paths(value, f"{before}{key}/") if isinstance(value, dict) else [(before + key, value)]

    tree = sample("init_eq_poreacc")
    only_for_cadet = ("return/", "model/solver/", "solver/time_integrator/", "model/unit_002/")
    for path, value in paths(tree):
        if not path.startswith(only_for_cadet):
            with pytest.raises(InputError):
                load(edited(tree, {path: None, f"{path}X": value}))
