import numpy as np
import pytest

import gprjax
from gprjax.binding import Binding, Isotherm, Langmuir
from gprjax.binding.distillation.search import DistillationError
from gprjax.core.errors import ConvergenceError, InputError
from gprjax.core.labels import Label, Labels
from gprjax.io.cadet.exporting.export import export
from gprjax.io.cadet.tree import read_tree, write_tree
from gprjax.kernels import MLP, RBF, Linear
from tests.io.cadet.saturation import held, in_layout, saturating
from tests.io.cadet.trees import edited, sample
from tests.support.cadet import error, run_cadet, run_tree

FORMS = {
    "rbf": lambda s: RBF(30 * s, 1.7 * s),
    "linear": lambda s: Linear(3 * s),
    "mlp": lambda s: MLP(40 * s, 0.8 * s, 0.3),
    "rbf+linear": lambda s: RBF(9 * s, 1.3 * s) + Linear(2 * s),
    "mlp+linear": lambda s: Linear(0.5 * s) + MLP(20 * s, 0.6, 0.2 * s),
}
FEED = np.array([1.3, 0.7])


def table(n):
    c = np.vstack([np.zeros(n), np.random.default_rng(n).uniform(0, 3, (11, n))])
    return c, 10 * c / (1 + c.sum(axis=1, keepdims=True))


def plain(n=1, form="mlp", units=("", "")):
    labels = Labels(
        *(tuple(Label(f"{x}_{name}", unit) for name in "AB"[:n]) for x, unit in zip("cq", units, strict=True))
    )
    return Isotherm([FORMS[form](1 + i / 2) for i in range(n)], *table(n), 0.01, labels=labels)


@pytest.fixture
def put(tmp_path, request):
    """Export into a saturating column, in the layout of the test's `cadet_version`. Gives the report and the path."""
    version = request.getfixturevalue("cadet_version") if "cadet_version" in request.fixturenames else 6

    def run(model, feed=FEED[:1], tree=None, suffix=".json", **options):
        write_tree(source := tmp_path / f"column{suffix}", in_layout(tree or saturating(feed), version))
        options = {"kkin": 1.0} | options
        return export(model, out := tmp_path / f"out{suffix}", into=source, **options), out

    return run


def particle(tree):
    return tree["model"]["unit_001"].get("particle_type_000", tree["model"]["unit_001"])


@pytest.mark.parametrize("n", [1, 2])
@pytest.mark.parametrize("form", FORMS)
def test_cadet_holds_the_predicted_loading(cadet_cli, cadet_version, put, form, n):
    isotherm = plain(n, form)
    for suffix in (".json", ".h5"):
        report, out = put(isotherm, FEED[:n], suffix=suffix)
        assert report.exact
        assert f"CADET {cadet_version}." in report.notes[-1]
        np.testing.assert_allclose(held(cadet_cli, out), isotherm(FEED[:n]), rtol=1e-6)


def test_gaps_noise_by_row_mixed_sums_and_another_order_stay_exact(cadet_cli, cadet_version, put):
    c, q = table(2)
    q[3, 0] = np.nan
    isotherm = Isotherm([Linear(3), MLP(40, 0.8, 0.3)], c, q, np.linspace(0.01, 0.1, 24).reshape(12, 2))
    report, out = put(isotherm, FEED[::-1], components=["c_2", "c_1"])
    assert report.exact
    assert not gprjax.cadet.load_binding(out).isotherm.std(FEED).any()  # its targets are no longer the measured ones
    np.testing.assert_allclose(held(cadet_cli, out)[::-1], isotherm(FEED), rtol=1e-6)


def test_a_salt_gets_an_empty_state_and_two_sites_become_one(cadet_cli, cadet_version, put):
    c, q = table(2)
    isotherm, tree = Isotherm(MLP(40, 0.8, 0.3), c, q[:, 1], 0.01, [0, 1]), saturating(FEED)
    particle(tree).update(NBOUND=[1, 2], INIT_CS=[1200.0, 0.25, 0.5], SURFACE_DIFFUSION=[0, 1e-12, 2e-12])
    _, out = put(isotherm, tree=tree)
    written = particle(read_tree(out))
    keys = ("INIT_Q", "PAR_SURFDIFFUSION") if cadet_version == 5 else ("INIT_CS", "SURFACE_DIFFUSION")
    assert [written[key] for key in ("NBOUND", *keys)] == [[1, 1], [0, 0.75], [0, 1e-12]]
    np.testing.assert_allclose(held(cadet_cli, out), [0, isotherm(FEED)[0]], rtol=1e-6, atol=1e-9)


def test_particles_that_did_not_bind_before(cadet_cli, cadet_version, put):
    tree = saturating(FEED)
    for key in ("adsorption", "NBOUND", "INIT_CS"):
        del particle(tree)[key]
    particle(tree)["ADSORPTION_MODEL"] = "NONE"
    np.testing.assert_allclose(held(cadet_cli, put(plain(2), tree=tree)[1]), plain(2)(FEED), rtol=1e-6)


def test_a_loading_per_bed_in_a_column_without_pores(put):
    tree = saturating(FEED[:1])
    particle(tree)["HAS_FILM_DIFFUSION"], tree["model"]["unit_001"]["TOTAL_POROSITY"] = 0, 0.8
    np.testing.assert_allclose(put(plain(), tree=tree, loading_basis="bed")[0].binding.isotherm(1.0), 5 * plain()(1.0))


def test_the_rest_of_the_file_stays(put):
    _, out = put(plain())
    before, after = saturating(FEED[:1]), read_tree(out)
    for tree in (before, after):
        del particle(tree)["adsorption"], particle(tree)["ADSORPTION_MODEL"]
    assert after == before


@pytest.mark.parametrize(
    ("units", "options", "c_factor", "q_factor"),
    [
        (("g/L", "g/L"), {"loading_basis": "bed"}, 1, 1 / (0.63 * 0.3)),
        (("g/L", "g/L"), {"loading_basis": "particle"}, 1, 1 / 0.3),
        (("g/L", "mg/mL bed"), {}, 1, 1 / (0.63 * 0.3)),
        (("g/L", "mg/L"), {}, 1, 1e-3),
        (("g/L", "mg/g"), {"units": "mol/m3", "molar_mass": 500, "density": 1.5}, 2, 3),
        (("", ""), {"units": "mM", "model_units": ("M", "M")}, 1000, 1000),
    ],
)
@pytest.mark.parametrize("form", ["rbf+linear", "mlp"])
def test_basis_and_units(put, form, units, options, c_factor, q_factor):
    isotherm = plain(1, form, units)
    report, out = put(isotherm, **options)
    written = gprjax.cadet.load_binding(out).isotherm
    np.testing.assert_allclose(written(c_factor * FEED[:1]), q_factor * isotherm(FEED[:1]), rtol=1e-9)
    assert "Basis: " in report.summary()
    assert "Units:" in report.summary()


def test_rates_come_from_the_argument_the_model_or_the_file(put):
    tree = saturating(FEED)
    particle(tree)["adsorption"] = {"GPR_KKIN": [7, 8], "IS_KINETIC": 0, "MLP_VARIANCE": 3}
    for model, kkin, rates, modes in [
        (plain(2), None, [7, 8], 0),
        (Binding(plain(2), [2, 3]), None, [2, 3], 1),
        (Binding(plain(2), [2, 3]), 5, [5, 5], 1),
    ]:
        group = particle(read_tree(put(model, tree=tree, kkin=kkin)[1]))["adsorption"]
        assert (group["GPR_KKIN"], group["IS_KINETIC"], "MLP_VARIANCE" in group) == (rates, modes, False)


@pytest.mark.parametrize("suffix", [".json", ".h5"])
def test_the_group_alone(tmp_path, suffix):
    export(plain(), out := tmp_path / f"group{suffix}", kkin=2)
    assert read_tree(out)["KERNEL"] == "MLP"
    np.testing.assert_array_equal(gprjax.cadet.load_binding(out).isotherm(1.0), plain()(1.0))


def test_an_older_file_runs_once_upgraded(cadet_cli, put):
    tree = saturating(FEED[:1])
    bed = tree["model"]["unit_001"]
    bed["COL_LENGTH"] = bed.pop("BED_LENGTH")
    del bed["GEOMETRY"], bed["FORWARD_FLOW"]
    assert "CADET 6.0.0a4 runs this file. For 6.0.0a5, add --upgrade" in put(plain(), tree=tree)[0].summary()
    np.testing.assert_allclose(held(cadet_cli, put(plain(), tree=tree, upgrade=True)[1]), plain()(FEED[:1]), rtol=1e-6)


def test_several_columns(put):
    tree = saturating(FEED[:1])
    tree["model"]["unit_003"] = saturating(FEED[:1])["model"]["unit_001"] | {"COL_POROSITY": 0.685}
    with pytest.raises(InputError, match=r"unit_001/particle_type_000, unit_003.*--unit"):
        put(plain(), tree=tree)
    _, out = put(plain(), tree=tree, unit=[1, 3], loading_basis="bed")
    first, second = (gprjax.cadet.load_binding(out, unit=unit).isotherm(1.0) for unit in (1, 3))
    np.testing.assert_allclose(second, 2 * first, rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (plain, {"kkin": -1}, "kkin must be zero or positive"),
        (plain, {"kkin": None}, "--kkin"),
        (plain, {"units": "mM"}, "--model-units"),
        (lambda: plain(units=("g/L", "g/L")), {"units": "mM"}, "--molar-mass"),
        (lambda: plain(units=("g/L", "g/L resin")), {}, "--loading-basis"),
        (lambda: plain(2), {}, "file has 1 components, but the model has 2"),
        (lambda: Langmuir([1, 2], [3, 4], nbound=[2]), {}, "one bound state per component"),
        (lambda: gprjax.GP(RBF(), [0.0], [0.0], 1.0), {}, "Only an isotherm"),
    ],
)
def test_refusals_name_the_remedy(put, tmp_path, model, options, message):
    with pytest.raises(InputError, match=message):
        put(model(), **options)
    assert [path.name for path in tmp_path.iterdir()] == ["column.json"]


IMPURE = Langmuir([30.0, 0.25], [1.0, 200.0]), FEED * [1, 0.01]


def test_an_impuritys_unit_is_changed_throughout_and_cadet_holds_the_reported_error(cadet_cli, cadet_version, put):
    isotherm, feed = IMPURE
    report, out = put(isotherm, tree=saturating(feed, initial=feed / 2), rescale=True)
    assert (report.exact, report.error <= 1e-3) == (False, True)
    written, factors = read_tree(out), FEED / feed
    np.testing.assert_allclose(written["model"]["unit_000"]["sec_001"]["CONST_COEFF"], FEED)
    np.testing.assert_allclose([written["model"]["unit_001"]["INIT_C"], particle(written)["INIT_CP"]], [FEED / 2] * 2)
    largest = np.diag(isotherm(np.diag(report.upper / factors)))
    assert np.all(np.abs(held(cadet_cli, out) / factors - isotherm(feed)) <= report.error * largest)
    # A second export finds the file's units changed, and keeps to them.
    again = export(isotherm, out, into=out)
    np.testing.assert_allclose(again.binding.isotherm(FEED), report.binding.isotherm(FEED), rtol=1e-3)
    assert read_tree(out)["model"]["unit_000"] == written["model"]["unit_000"]
    # So does a model that takes the binding's place, and the binding can be had in the original units.
    replaced = gprjax.cadet.read(out, isotherm)
    np.testing.assert_allclose(replaced.binding.isotherm(FEED), factors * isotherm(feed), rtol=1e-9)
    assert replaced.names == ("c_1", "c_2 (0.01)")
    original = gprjax.cadet.load_binding(out, rescaled=False).isotherm
    assert np.all(np.abs(original(feed) - isotherm(feed)) <= again.error * largest)
    # The factors outlive a trip through a process and its model file.
    gprjax.save(saved := out.with_suffix(".gprjax"), gprjax.cadet.read(out))
    gprjax.cadet.write(copy := out.with_name("copy.json"), gprjax.load(saved))
    np.testing.assert_allclose(gprjax.cadet.load_binding(copy, rescaled=False).isotherm(feed), original(feed))


def test_a_failed_approximation_names_the_option_to_rescale(put, monkeypatch):
    def fail(*args, **options):
        raise DistillationError("It came no closer than 0.2.")

    monkeypatch.setattr("gprjax.io.cadet.substitution.choice.distil", fail)
    with pytest.raises(ConvergenceError, match=r"no closer than 0\.2\..* Nothing was written.*--rescale"):
        put(*IMPURE, law="gp")


def test_reactions_prevent_rescaling(put):
    tree = saturating(IMPURE[1])
    tree["model"]["unit_001"]["NREAC_LIQUID"] = 1
    with pytest.raises(InputError, match="NREAC_LIQUID depends on the units"):
        put(IMPURE[0], tree=tree, rescale=True)


def test_states_of_both_kinds_are_written_only_where_cadet_reads_them_rightly(cadet_version, put):
    binding = Binding(plain(2), [0.01, 0.02], kinetic=[False, True])
    tree = sample("extra_coeff")
    if cadet_version == 6:
        with pytest.raises(InputError, match="opposite ways"):
            put(binding, tree=tree, kkin=None)
    else:
        out = put(binding, tree=tree, kkin=None)[1]
        assert error(gprjax.simulate(gprjax.cadet.read(out)).outlet, run_tree(read_tree(out))[0]) < 1e-4


POROSITY = {"SENS_NAME": ["COL_POROSITY"], "SENS_COMP": [-1], "SENS_BOUNDPHASE": [-1]}
LEFTOVERS = {
    "a numbered group": ("export_numbered_group", {}),
    "surface diffusion": ("export_surface_diffusion", {}),
    "surface diffusion by section": ("export_surface_diffusion", {"unit/PAR_SURFDIFFUSION": [1e-11] * 4}),
    "no binding": (
        "export_surface_diffusion",
        {"unit/ADSORPTION_MODEL": "NONE", "unit/NBOUND": [0, 0], "unit/INIT_Q": None, "unit/PAR_SURFDIFFUSION": [0.0]},
    ),
    "states with the grid": ("export_surface_diffusion", {"unit/NBOUND": None, "unit/discretization/NBOUND": [0, 1]}),
    "sensitivities": ("export_sensitivities", {}),
    "a tank": ("cstr_liquid_porosity", {"unit/NBOUND": [0, 1], "unit/adsorption_000": {"IS_KINETIC": 1}}),
    "from CADET-Process": ("two_pump_gradient", {}),
}


@pytest.mark.parametrize("case", LEFTOVERS)
def test_whatever_the_old_binding_left_behind_cadet_runs_the_export(cadet_version, tmp_path, case):
    tree = edited(sample(LEFTOVERS[case][0]), LEFTOVERS[case][1])
    write_tree(tmp_path / "old.json", tree)
    report = export(plain(2), tmp_path / "new.json", into=tmp_path / "old.json", kkin=0.5)
    if f"CADET {cadet_version}." not in report.notes[-1]:
        with pytest.raises(RuntimeError, match="CADET failed"):
            run_tree(read_tree(tmp_path / "new.json"), version=cadet_version)
        return
    outlet = run_tree(read_tree(tmp_path / "new.json"), version=cadet_version)[0]
    replaced = gprjax.cadet.read(tmp_path / "old.json", plain(2), kkin=0.5)
    assert error(run_cadet(replaced, cadet_version), outlet) < 1e-4


def test_only_the_old_bindings_sensitivities_are_removed(cadet_cli, cadet_version, put):
    tree = sample("export_sensitivities")
    tree["sensitivity"] |= {"NSENS": 2, "param_001": tree["sensitivity"]["param_000"] | POROSITY}
    report, out = put(plain(2), tree=tree, suffix=".h5")
    assert "Removed the sensitivities by MCL_KA" in report.summary()
    written = read_tree(out)["sensitivity"]
    assert (written["NSENS"], written["param_000"]["SENS_NAME"], "param_001" in written) == (1, ["COL_POROSITY"], False)
    cadet_cli(out)


@pytest.mark.parametrize("key", ["unit/INIT_STATE", "model/INIT_STATE_Y", "particle/NREAC_SOLID"])
def test_what_cannot_follow_new_bound_states_is_refused(put, key):
    with pytest.raises(InputError, match=f"{key.partition('/')[2]} .* old bound states"):
        put(plain(2), tree=edited(saturating(FEED), {"particle/NBOUND": [0, 1], key: 1}))
