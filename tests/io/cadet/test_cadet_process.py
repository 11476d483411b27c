"""Synthetic processes of CADET-Process, run by its own simulator with CADET 5."""

import copy
import pickle

import numpy as np
import pytest
from CADETProcess import processModel as parts
from CADETProcess.simulator import Cadet

import gprjax
from gprjax.column import ConstantWaterActivity
from gprjax.core.errors import InputError
from tests.conftest import require_cadet
from tests.support.cadet import error, find_cadet

ISOTHERM = gprjax.Langmuir([8.0, 10.0], [0.2, 0.4])
FLOW = 2e-8


@pytest.fixture
def outlet_of(tmp_path, monkeypatch):
    require_cadet(5)
    monkeypatch.chdir(tmp_path)

    def run(process):
        simulator = Cadet(install_path=find_cadet(5), temp_dir=tmp_path)
        simulator.use_dll, simulator.timeout = False, 60
        return simulator.simulate(process).solution.outlet.inlet.solution

    return run


def pulse(load=(1.0, 1.0), buffer=(0.0, 0.0), eluent=(0.0, 0.0), recycle=0.0):
    """A load, and then a gradient from the buffer to the eluent. `recycle` is the share that returns to the column."""
    components = parts.ComponentSystem(["A", "B"])
    inlet, outlet = parts.Inlet(components, name="inlet"), parts.Outlet(components, name="outlet")
    inlet.flow_rate = FLOW
    column = parts.LumpedRateModelWithoutPores(components, name="column")
    column.length, column.diameter, column.total_porosity, column.axial_dispersion = 0.03, 0.01, 0.7, 3e-7
    column.c, column.discretization.ncol = list(buffer), 16
    sheet = parts.FlowSheet(components)
    for unit in (inlet, column, outlet):
        sheet.add_unit(unit)
    sheet.add_connection(inlet, column)
    sheet.add_connection(column, outlet)
    if recycle:
        pipe = parts.TubularReactor(components, name="pipe")
        pipe.length, pipe.diameter, pipe.axial_dispersion, pipe.discretization.ncol = 0.1, 1e-3, 1e-4, 5
        sheet.add_unit(pipe)
        sheet.add_connection(column, pipe)
        sheet.add_connection(pipe, column)
        sheet.set_output_state(column, [1 - recycle, recycle])
    process = parts.Process(sheet, "pulse")
    process.cycle_time = 1500
    process.add_event("load", "flow_sheet.inlet.c", [[each, 0] for each in load], 0)
    ramp = [[first, (last - first) / 1400] for first, last in zip(buffer, eluent, strict=True)]
    process.add_event("elute", "flow_sheet.inlet.c", ramp, 100)
    return process


def with_langmuir(process):
    """The same equilibrium as ISOTHERM, in CADET-Process's own terms."""
    law = parts.Langmuir(process.component_system)
    law.is_kinetic, law.adsorption_rate, law.desorption_rate, law.capacity = False, [0.2, 0.4], [1, 1], [8, 10]
    process.flow_sheet.column.binding_model = law
    return process


def test_a_process_is_read_and_gives_cadets_outlet(outlet_of):
    process = with_langmuir(pulse())
    ours = gprjax.cadet.from_cadet_process(process)
    assert ours.names == ("A", "B")
    assert error(gprjax.simulate(ours).outlet, outlet_of(process)) < 1e-4


def test_a_recycle_runs_with_the_gp_and_so_does_a_copy(outlet_of):
    process = pulse(recycle=0.3)
    model = gprjax.cadet.to_cadet_process(ISOTHERM, process, kinetic=False)
    assert model.report.law == "gp"
    assert "Wrote" not in model.report.summary()
    process.flow_sheet.column.binding_model = model
    copied = pickle.loads(pickle.dumps(copy.deepcopy(process)))
    assert error(outlet_of(copied), outlet_of(with_langmuir(pulse(recycle=0.3)))) < 1e-3
    with pytest.raises(InputError, match='The process "pulse"'):
        gprjax.cadet.from_cadet_process(process)


def test_a_steep_salt_gets_a_formula_that_gives_the_reported_outlet(outlet_of):
    def loading(c):
        affinity = 0.1 * (200 / (c[..., :1] + 1)) ** 5
        return 50 * affinity * c[..., 1:] / (1 + affinity * c[..., 1:])

    process = pulse([90, 0.5], [90, 0], [500, 0])
    model = gprjax.cadet.to_cadet_process(gprjax.FunctionIsotherm(loading, nbound=[0, 1]), process, kinetic=False)
    assert isinstance(model.report.binding, gprjax.MobilePhaseModulator | ConstantWaterActivity)
    process.flow_sheet.column.binding_model = model
    process.flow_sheet.column.q = model.empty_loadings
    assert error(outlet_of(process), model.report.solution.outlet) < 1e-3


def test_a_component_system_will_do_and_must_fit():
    model = gprjax.cadet.to_cadet_process(ISOTHERM, parts.ComponentSystem(2), kinetic=False, upper=2, law="langmuir")
    np.testing.assert_allclose(model.MCL_QMAX, [8, 10], rtol=1e-4)
    with pytest.raises(InputError, match="has 3 components, but the model has 2"):
        gprjax.cadet.to_cadet_process(ISOTHERM, parts.ComponentSystem(3), kinetic=False, upper=2, law="langmuir")
