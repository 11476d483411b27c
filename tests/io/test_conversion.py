import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gprjax
from gprjax import Column, Feed, InputError, Label, Labels, Process
from gprjax.column import Galerkin, Grid, LinearBinding, Solver
from gprjax.io.conversion import Conversion

C = np.array([0.1, 0.3, 0.6, 1, 2, 4])
Q = 10 * C / (1 + C)


def model(c_unit, q_unit):
    labels = Labels((Label("c", c_unit),), (Label("q", q_unit),))
    return gprjax.Isotherm(gprjax.kernels.MLP(50.0), C, Q, 1e-3, labels=labels)


@pytest.fixture
def file(tmp_path):
    particles = {"particle_radius": 5e-5, "particle_porosity": 0.75, "film_diffusion": 1e-5}
    column = Column(length=0.05, area=1e-4, porosity=0.4, dispersion=2e-6, binding=LinearBinding(1, 1), **particles)
    process = Process(column, Feed.pulse(1.0, 30, 900, 5e-8), solver=Solver(Grid(Galerkin(4)), 1e-5))
    gprjax.cadet.write(tmp_path / "column.json", process)
    return tmp_path / "column.json"


@pytest.mark.parametrize(
    ("units", "options", "on_c", "on_q"),
    [
        (("g/L", "mg/L"), {}, 1, 1e-3),
        (("g/L", "mg/mL bed"), {}, 1, 1 / (0.6 * 0.25)),
        (("g/L", "g/L resin"), {"loading_basis": "particle"}, 1, 4),
        (("g/L", "mg/g"), {"density": 1.3}, 1, 1.3),
        (("g/L", "g/L"), {"units": "mM", "molar_mass": 500}, 2, 2),
        (("bar", "mmol/g"), {"as_is": True}, 1, 1),
    ],
)
def test_reading_and_exporting_convert_alike(file, tmp_path, units, options, on_c, on_q):
    isotherm = model(*units)
    read = gprjax.cadet.read(file, isotherm, kkin=1, **options).binding.isotherm
    written = gprjax.cadet.export(isotherm, tmp_path / "out.json", into=file, kkin=1, **options).binding.isotherm
    for converted in (read, written):
        assert_allclose(converted(on_c * C), on_q * isotherm(C), rtol=1e-8)
        assert_allclose(converted.std(on_c * C), on_q * isotherm.std(C), rtol=1e-5)


@pytest.mark.parametrize(
    ("units", "remedy"),
    [
        (("bar", "mmol/g"), "--as-is"),
        (("g/L", "mg/g"), "--density"),
        (("mM", "mg/mL"), "--molar-mass"),
        (("g/L", "g/L resin"), "--loading-basis"),
    ],
)
def test_a_missing_fact_is_never_guessed(file, tmp_path, units, remedy):
    with pytest.raises(InputError, match=remedy):
        gprjax.cadet.read(file, model(*units), kkin=1)
    with pytest.raises(InputError, match=remedy):
        gprjax.cadet.export(model(*units), tmp_path / "out.json", into=file, kkin=1)
    assert not (tmp_path / "out.json").exists()


def test_a_converted_model_has_error_bars_and_can_be_saved(file, tmp_path):
    isotherm = model("g/L", "mg/mL bed")
    process = gprjax.cadet.read(file, isotherm, kkin=1)
    gprjax.save(tmp_path / "p.gprjax", process)
    converted = gprjax.load(tmp_path / "p.gprjax").binding.isotherm
    drawn = [jax.vmap(lambda draw: draw(C))(each.draws(0, 3)) for each in (converted, isotherm)]
    assert_allclose(0.15 * drawn[0], drawn[1], rtol=1e-7)
    assert gprjax.band(process, 8).std.max() > 0


def test_a_study_converts_its_model_to_its_components_units(file, tmp_path):
    gprjax.save(tmp_path / "m.gprjax", isotherm := model("g/L", "mg/g"))
    (tmp_path / "run.csv").write_text("time (s),A (mg/L)\n0,0\n100,1\n200,0\n")
    text = 'process = "column.json"\nmodel = "m.gprjax"\nkkin = 1\ncomponents = "A (mg/L)"\nfree = ["porosity"]\n'
    (study := tmp_path / "s.toml").write_text(text + '[[experiment]]\ndata = "run.csv"')
    with pytest.raises(InputError, match=r"--density.*written as a key"):
        gprjax.read_study(study)
    study.write_text("density = 2\n" + study.read_text())
    assert_allclose(gprjax.read_study(study).experiments[0].process.binding.isotherm(1000 * C), 2000 * isotherm(C))


def fed(file, *concentration):
    process = gprjax.cadet.read(file).replace(feed=Feed.pulse(concentration, 30, 900, 5e-8))
    gprjax.cadet.write(file, process)


@pytest.mark.parametrize(("feed", "unit", "factor"), [(2e-3, "kg/L", 1e-3), (2e3, "mg/L", 1e3)])
def test_feeds_in_another_unit_stop_until_it_is_stated(file, tmp_path, feed, unit, factor):
    fed(file, feed)
    isotherm = model("g/L", "g/L")
    for convert in (
        lambda **options: gprjax.cadet.read(file, isotherm, kkin=1, **options),
        lambda **options: gprjax.cadet.export(isotherm, tmp_path / "out.json", into=file, kkin=1, **options),
    ):
        with pytest.raises(InputError, match=r"measured from 0\.1 to 4 g/L, so their units must differ.*--as-is"):
            convert()
        assert not (tmp_path / "out.json").exists()
        assert_allclose(convert(as_is=True).binding.isotherm(C), isotherm(C), rtol=1e-8)
        assert_allclose(convert(units=unit).binding.isotherm(factor * C), factor * isotherm(C), rtol=1e-6)


def test_a_dilute_pulse_and_a_trace_impurity_are_no_mistake():
    labels = Labels((Label("A", "g/L"), Label("B", "g/L")), (Label("q_A"), Label("q_B")))
    measured, check = np.stack([C, C], axis=1), Conversion().check_feeds
    for feed in ([0.05, 0.05], [2, 1e-4], [2, 0], [40, 40]):
        check(measured, np.array(feed), labels, (1, 1))
    with pytest.raises(InputError, match="has A up to"):
        check(measured, np.array([2e-3, 1e-4]), labels, (1, 1))
    with pytest.raises(InputError, match="has B up to"):  # a salt, in M where it was measured in mM
        check(measured, np.array([2, 3e-3]), labels, (1, 0))
