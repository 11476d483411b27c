"""Which binding CADET gets for an isotherm with a steep salt, and what CADET then does with it."""

import jax.numpy as jnp
import numpy as np
import pytest

import gprjax
from gprjax.binding import Binding, FunctionIsotherm, Langmuir
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.io.cadet import export, read, write
from gprjax.io.cadet.substitution.trial import OutletTrial, Verdict
from gprjax.io.cadet.tree import read_tree
from tests.support import proteins
from tests.support.cadet import error, run_tree
from tests.support.plates_in_gradients import plate_model, salt_gradient

LAW = proteins.activity(np.random.default_rng(0))
GRADIENT = salt_gradient(LAW, 15.0)
OPTIONS = {"at": {"pH": 5.0}, "follow": "salt"}


@pytest.fixture(scope="module")
def model():
    return plate_model(LAW)


@pytest.fixture(scope="module")
def with_model(model):
    return GRADIENT.with_binding(Binding(model.at({"pH": 5.0}).following("salt"), 1.0, kinetic=False))


@pytest.fixture
def template(tmp_path, request):
    version = request.getfixturevalue("cadet_version") if "cadet_version" in request.fixturenames else 6
    write(tmp_path / "template.json", GRADIENT, version)
    return tmp_path / "template.json"


def test_a_plates_model_gives_the_reported_outlet_in_cadet(model, with_model, template, cadet_version, monkeypatch):
    monkeypatch.setattr("gprjax.io.cadet.substitution.choice.distil", lambda *_, **__: pytest.fail("It has no hope."))
    report = export(model, ready := template.with_name("ready.json"), into=template, **OPTIONS)
    assert report.law != "gp" and "CADET gets its" in report.summary()
    outlet = run_tree(read_tree(ready), timeout=60)[0]
    assert error(outlet, report.solution.outlet) < 1e-3
    assert error(outlet, gprjax.simulate(with_model).outlet) == pytest.approx(report.outlet_error, abs=1e-3)
    assert report.outlet_error <= 0.01


def test_write_chooses_too_and_says_which(with_model, tmp_path, caplog):
    write(tmp_path / "case.json", with_model)
    assert "CADET gets its" in caplog.text
    assert error(gprjax.simulate(read(tmp_path / "case.json")).outlet, gprjax.simulate(with_model).outlet) <= 0.01


def test_a_formula_that_misses_is_refused(model, template):
    with pytest.raises(ConvergenceError, match=r"Langmuir law misses the outlet by .*Nothing was written.*--as"):
        export(model, template.with_name("ready.json"), into=template, law="langmuir", **OPTIONS)
    assert [path.name for path in template.parent.iterdir()] == ["template.json"]


def test_the_band_admits_what_lies_inside_it(with_model):
    trial = OutletTrial(with_model)
    outlet, missed = np.asarray(trial.reference.outlet), np.array([0, 0.02])
    assert trial.is_inside_band(Verdict(outlet, missed))
    assert not trial.is_inside_band(Verdict(np.roll(outlet, 30, axis=0), missed))


def test_mass_action_gives_the_salt_its_state(template, cadet_version):
    def loading(c):
        return 20 * (200 / jnp.maximum(c[..., :1], 1)) ** 5 * c[..., 1:]

    write(template, salt_gradient(LAW, 0.01).with_binding(None), cadet_version)
    dilute, options = FunctionIsotherm(loading, nbound=[0, 1]), {"law": "steric-mass-action", "kinetic": False}
    report = export(dilute, template, into=template, **options)
    assert report.binding.charge[0] == pytest.approx(5, rel=0.05)
    assert read(template).column.initial_q[0] == report.binding.capacity
    assert error(run_tree(read_tree(template), timeout=60)[0], report.solution.outlet) < 1e-3


def test_without_a_process_only_an_equilibrium_is_judged_by_its_curve(tmp_path):
    isotherm, options = Langmuir([8.0, 10.0], [0.2, 0.4]), {"law": "langmuir", "upper": 2}
    report = export(isotherm, tmp_path / "group.json", kinetic=False, **options)
    assert report.error < 1e-3 and report.solution is None
    np.testing.assert_allclose(read_tree(tmp_path / "group.json")["MCL_QMAX"], [8, 10], rtol=1e-4)
    with pytest.raises(ConvergenceError, match=r"--into.*kinetics of its own"):
        export(isotherm, tmp_path / "group.json", kkin=1, **options)


@pytest.mark.parametrize(("law", "message"), [("langmiur", "langmuir"), ("steric-mass-action", "needs a salt")])
def test_a_law_that_cannot_be_is_refused(tmp_path, law, message):
    with pytest.raises(InputError, match=message):
        export(Langmuir(8.0, 0.2), tmp_path / "group.json", kkin=1, upper=2, law=law)
