import numpy as np
import pytest
from numpy.testing import assert_allclose

import gprjax
from gprjax import InputError, Label, Labels, fit_isotherm
from tests.support.families import FAMILIES, draw_case
from tests.support.proteins import LAWS, PHASE_RATIO, draw_plate, mass_action_values

C = np.geomspace(0.02, 5, 12)
SCATTER = 1 + 0.002 * np.random.default_rng(0).normal(size=12)


def holds(interval, truth):
    return interval.lower <= truth <= interval.upper


@pytest.mark.parametrize(
    ("name", "q", "parameters"),
    [
        ("linear", 3 * C, [3]),
        ("Langmuir", 200 * C / (1 + 2 * C), [100, 2]),
        ("Freundlich", 7 * C**0.4, [7, 0.4]),
        ("Sips", 50 * (2 * C) ** 1.6 / (1 + (2 * C) ** 1.6), [50, 2, 1.6]),
        ("Tóth", 80 * 9 * C / (1 + (9 * C) ** 0.5) ** 2, [80, 9, 0.5]),
        ("Langmuir plus linear", 200 * C / (1 + 8 * C) + 4 * C, [25, 8, 4]),
        ("BET", 20 * 6 * C / (1 - 0.13 * C) / (1 + 5.87 * C), [20, 6, 0.13]),
        ("bi-Langmuir", 900 * C / (1 + 30 * C) + 35 * C / (1 + 0.5 * C), [30, 30, 70, 0.5]),
    ],
)
def test_a_precise_table_gives_back_its_formula(name, q, parameters):
    constants = fit_isotherm(C, q * SCATTER).constants()
    assert constants.formula == name and constants.charge is None
    assert_allclose([interval.value for interval in constants.parameters.values()], parameters, rtol=0.06)


def test_intervals_hold_the_truth():
    # Each family's initial slope and capacity, and the name of its formula.
    truths = {
        "Langmuir, mild": lambda p: (p[0] * p[1], p[0], "Langmuir"),
        "Langmuir, steep": lambda p: (p[0] * p[1], p[0], "Langmuir"),
        "Langmuir, near-rectangular": lambda p: (p[0] * p[1], p[0], "Langmuir"),
        "Tóth": lambda p: (p[0] * p[1], p[0], "Tóth"),
        "Sips": lambda p: (0, p[0], "Sips"),
        "Freundlich": lambda p: (np.inf, np.inf, "Freundlich"),
        "BET": lambda p: (p[0] * p[1], np.inf, "BET"),
    }
    slopes, capacities, named, parameters = [], [], [], []
    for name, truth in truths.items():
        for case in (draw_case(FAMILIES[name], seed) for seed in range(300, 309)):
            constants, (slope, capacity, formula) = fit_isotherm(case.c, case.q).constants(), truth(case.parameters)
            slopes.append(holds(constants.initial_slope, slope))
            capacities.append(holds(constants.capacity, capacity))
            named.append(constants.formula == formula)
            if named[-1]:
                parameters += map(holds, constants.parameters.values(), case.parameters)
    assert min(map(np.mean, (slopes, capacities, parameters))) >= 0.87
    assert np.mean(named) >= 0.8


def test_the_numbers_are_in_the_users_units_and_in_the_summary():
    labels = Labels((Label("c", "M"),), (Label("q", "mol/kg"),))
    isotherm = fit_isotherm(1e-6 * C, 0.2 * C / (1 + 2 * C) * SCATTER, labels=labels)
    constants = isotherm.constants()
    assert holds(constants.initial_slope, 2e5) and constants.initial_slope.unit == "mol/kg per M"
    assert holds(constants.capacity, 0.1) and constants.capacity.unit == "mol/kg"
    assert holds(constants.parameters["affinity"], 2e6) and constants.parameters["affinity"].unit == "per M"
    assert f"capacity {constants.capacity}" in isotherm.summary() and "best formula: Langmuir" in isotherm.summary()


def test_what_the_data_do_not_reach_is_only_bounded():
    q = 7 * C**0.4 * SCATTER
    constants = fit_isotherm(C, q).constants()
    assert np.isnan(constants.capacity.value) and constants.capacity.lower == pytest.approx(q[-1], rel=0.01)
    assert np.isnan(constants.initial_slope.value)
    assert 0.9 < constants.initial_slope.lower / (q[0] / C[0]) < 1 and constants.initial_slope.upper == np.inf
    assert "capacity not reached by the data: at least 13.2" in constants.summary()


def test_competitive_langmuir_is_recognised():
    case = draw_case(FAMILIES["competitive, two components"], 0)
    isotherm = fit_isotherm(case.c, case.q)
    for state, truth in enumerate(case.parameters.reshape(2, 2).T):
        constants = isotherm.constants(state)
        assert constants.formula == "competitive Langmuir"
        assert all(map(holds, constants.parameters.values(), truth))


def fitted_plate(law, seed):
    random = np.random.default_rng(seed)
    plate = draw_plate(LAWS[law](random), random)
    labels = Labels((Label("c"), Label("NaCl", "mM"), Label("pH")), (Label("q"),))
    return fit_isotherm(plate.c, plate.q, conditions=plate.conditions, phase_ratio=PHASE_RATIO, labels=labels)


def test_a_plate_gives_the_constants_of_mass_action_at_any_levels():
    found = []
    for seed in range(300, 308):
        log_k, by_ph, charge, charge_by_ph, capacity = mass_action_values(np.random.default_rng(seed))[:, 0]
        isotherm = fitted_plate("mass action", seed)
        for salt, ph, levels in [(175, 5.0, None), (120, 5.3, {"nacl": 120, "pH": 5.3})]:
            constants, there = isotherm.constants(levels=levels), charge + charge_by_ph * (ph - 5)
            slope = np.exp(log_k + by_ph * (ph - 5)) * (200 / salt) ** there
            assert constants.formula == "steric mass action" and list(constants.levels.values()) == [salt, ph]
            intervals = constants.initial_slope, constants.capacity, constants.charge, *constants.parameters.values()
            found += map(holds, intervals, [slope, capacity, there, capacity, slope, there])
            assert constants.charge.upper < 1.15 * constants.charge.lower
    assert np.mean(found) >= 0.87
    assert "constants at NaCl = 175 mM, pH = 5," in isotherm.summary()
    with pytest.raises(InputError, match='no condition "slat"'):
        isotherm.constants(levels={"slat": 100})
    with pytest.raises(InputError, match="state must be"):
        isotherm.constants(1)


def test_a_salt_that_drives_the_binding_gives_no_charge():
    assert fitted_plate("hydrophobic", 0).constants().charge is None


def test_an_outlier_among_several_files_is_named_with_its_file(tmp_path):
    q = 200 * C / (1 + 2 * C) * SCATTER * np.where(np.arange(12) == 7, 2, 1)
    paths = [tmp_path / "monday.csv", tmp_path / "tuesday.csv"]
    for start, path in enumerate(paths):
        np.savetxt(path, np.column_stack([C, q])[start::2], delimiter=",", header="c,q", comments="")
    gprjax.save(tmp_path / "both.gprjax", gprjax.read_batch(*paths, ignore="file").fit())
    isotherm = gprjax.load(tmp_path / "both.gprjax")
    (name,) = isotherm.outlier_names
    assert name.startswith("row 5 of ") and name.endswith("tuesday.csv") and name in isotherm.summary()
