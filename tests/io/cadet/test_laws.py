"""The rate laws with a salt, against the real CADET."""

import numpy as np
import pytest

import gprjax
from gprjax.column import (
    Column,
    ConstantWaterActivity,
    Feed,
    FiniteVolumes,
    GeneralisedIonExchange,
    Grid,
    MobilePhaseModulator,
    Process,
    Solver,
)
from gprjax.core.errors import InputError
from gprjax.io.cadet import read, write
from gprjax.io.cadet.tree import read_tree, write_tree
from gprjax.io.cadet.writing.process import process_tree
from tests.io.cadet.trees import assert_same, edited
from tests.support.cadet import error, run_tree

# Every coefficient is set, and large enough to show. The components are a salt, a pH and two proteins.
EXCHANGE = {
    "charge_linear": [-0.3, -0.2],
    "charge_quadratic": [0.02, -0.01],
    "ka_linear": [-0.3, 0.1],
    "ka_quadratic": [0.03, -0.02],
    "ka_salt": [0.2, -0.3],
    "ka_protein": [0.1, -0.2],
    "kd_linear": [0.1, -0.2],
    "kd_quadratic": [-0.01, 0.03],
    "kd_salt": [-0.1, 0.2],
    "kd_protein": [0.2, 0.1],
}
RATES, NBOUND = ([0.6, 0.9], [0.3, 0.2]), (0, 0, 1, 1)
LAWS = {
    "generalised ion exchange": lambda kinetic: GeneralisedIonExchange(
        *RATES, [4.0, 3.5], [5.0, 8.0], 600, 200, 500, kinetic=kinetic, **EXCHANGE
    ),
    "modulator": lambda kinetic: MobilePhaseModulator(
        RATES[0], [2e-4, 1e-3], [6, 9], [-4e-3, 1e-3], [1.6, 1.3], 0.0, NBOUND, kinetic
    ),
    "modulator with a threshold": lambda kinetic: MobilePhaseModulator(
        RATES[0], [2e-4, 1e-3], [6, 9], [-4e-3, 1e-3], [1.6, 1.3], 130.0, NBOUND, kinetic
    ),
    "water activity": lambda kinetic: ConstantWaterActivity(
        *RATES, [12, 20], [3.0, 2.2], 0.7, -8e-3, 0.2, NBOUND, kinetic
    ),
}


def gradient(law, **start):
    """A load, then a gradient of salt and pH, on finite volumes that are the same in CADET."""
    steps = [(100, [80, 4.5, 1.0, 0.6]), (800, [80, 4.5, 0, 0], [450, 6, 0, 0])]
    bed = {"length": 0.03, "diameter": 0.01, "porosity": 0.7, "dispersion": 2e-7}
    column = Column(**bed, binding=law, initial_c=[80, 4.5, 0, 0], **start)
    solver = Solver(Grid(FiniteVolumes(8)), 1e-7)
    return Process(column, Feed.steps(steps, flow=2e-8), np.linspace(0, 900, 200), solver=solver)


@pytest.mark.parametrize("kinetic", [True, False], ids=["kinetic", "equilibrium"])
@pytest.mark.parametrize("name", LAWS)
def test_cadet_gives_the_same_outlet_and_the_file_reads_back(cadet_version, tmp_path, name, kinetic):
    process = gradient(LAWS[name](kinetic))
    if (name, kinetic, cadet_version) == ("water activity", False, 6):
        with pytest.raises(InputError, match="cannot start"):
            write(tmp_path / "case.json", process, cadet_version)
        return
    write(tmp_path / "case.json", process, cadet_version)
    tree = read_tree(tmp_path / "case.json")
    if "threshold" in name:  # far below a threshold, CADET converges only with a Jacobian by differentiation
        tree = edited(tree, {"unit/discretization/USE_ANALYTIC_JACOBIAN": 0})
    assert error(gprjax.simulate(process).outlet, run_tree(tree, 20)[0]) < 1e-5
    assert_same(read(tmp_path / "case.json").binding, process.binding)
    gprjax.save(tmp_path / "law.gprjax", process.binding)
    assert_same(gprjax.load(tmp_path / "law.gprjax"), process.binding)


def test_a_loaded_exchanger_starts_neutral_at_its_ph(cadet_version):
    process = gradient(LAWS["generalised ion exchange"](True), initial_q=[0, 2.0, 3.0])
    tree = process_tree(process, cadet_version)
    assert error(gprjax.simulate(process).outlet, run_tree(tree, 20)[0]) < 1e-5


@pytest.mark.parametrize("kinetic", [True, False], ids=["kinetic", "equilibrium"])
def test_the_modulators_salt_may_have_an_idle_state(cadet_version, tmp_path, kinetic):
    process = gradient(LAWS["modulator"](kinetic))
    loadings = "particle/INIT_Q" if cadet_version == 5 else "particle/INIT_CS"
    tree = edited(process_tree(process, cadet_version), {"particle/NBOUND": [1, 0, 1, 1], loadings: [0.0, 0.0, 0.0]})
    write_tree(tmp_path / "case.json", tree)
    assert error(gprjax.simulate(read(tmp_path / "case.json")).outlet, run_tree(tree, 20)[0]) < 1e-5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"adsorption/GIEX_NU_LIN": [0.5, 0, 1, 1]}, "GIEX_NU_LIN gives the salt a charge"),
        ({"adsorption/GIEX_NU_BREAKS": [4, 7]}, "GIEX_NU_BREAKS is not a key"),
        ({"particle/NBOUND": [1, 1, 1, 1]}, "component 1 is the pH"),
    ],
)
def test_what_gprjax_lacks_of_the_exchange_is_refused(tmp_path, changes, message):
    write_tree(tmp_path / "case.json", edited(process_tree(gradient(LAWS["generalised ion exchange"](True))), changes))
    with pytest.raises(InputError, match=message):
        read(tmp_path / "case.json")
