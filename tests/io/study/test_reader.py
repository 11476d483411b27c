import shutil
from pathlib import Path

import numpy as np
import pytest

import gprjax
from gprjax.io.cadet.tree import write_tree
from gprjax.io.study.results import stems
from tests.io.cadet.trees import edited, sample

EXAMPLE = Path(__file__).parents[3] / "examples" / "study"
HEAD = 'process = "column.json"\nfree = ["porosity"]\n'
RUN = '[[experiment]]\ndata = "run.csv"\n'


@pytest.fixture
def read(tmp_path):
    shutil.copy(EXAMPLE / "column.json", tmp_path)

    def study(text, table="time (min),c\n1,0.1\n2,0.2\n3,0.4\n", encoding="utf-8"):
        (tmp_path / "run.csv").write_text(table)
        (tmp_path / "study.toml").write_text(text, encoding=encoding)
        return gprjax.read_study(tmp_path / "study.toml")

    return study


def test_free_values_settings_and_feeds_are_read(read):
    text = """process = "column.json"
        set = { column.porosity = 0.45 }
        [free]
        column.dispersion = { lower = 1e-9, prior = [1e-7, 5e-8] }
        gain = { per_experiment = true }
        [[experiment]]
        data = "run.csv"
        feed = { steps = [[100, 1.5], [200, 1.5, 0]], flow = 2e-8 }
        set = { film_diffusion = 7e-6 }
        """
    study = read(text, encoding="utf-8-sig")
    assert study.free == [
        gprjax.Free("column.dispersion", lower=1e-9, prior=[1e-7, 5e-8]),
        gprjax.Free("gain", per_experiment=True),
    ]
    (experiment,) = study.experiments
    np.testing.assert_array_equal(experiment.times, [60, 120, 180])
    assert (experiment.process.column.porosity, experiment.process.column.film_diffusion) == (0.45, 7e-6)
    np.testing.assert_allclose(experiment.process.feed([50, 200])[:, 0], [1.5, 0.75])


def test_a_volume_axis_follows_a_changing_flow_from_the_injection(read):
    keys = "injection = 5\nfeed = { steps = [[100, 1], [400, 0]], flow = [2e-8, 1e-8] }"
    experiment = read(HEAD + RUN + keys, "volume (mL),c\n4,9\n6,1\n7,2\n9,3\n").experiments[0]
    np.testing.assert_allclose(experiment.times, [50, 100, 300])
    np.testing.assert_array_equal(experiment.measured[:, 0], [1, 2, 3])


def test_signals_and_batch_data_are_converted_to_the_components_unit(read, tmp_path):
    (tmp_path / "batch.csv").write_text("c (mg/L),q (mg/mL bed)\n100,1\n200,2\n400,3\n")
    study = read(HEAD + 'components = "P (g/L)"\n[isotherm]\nbatch = "batch.csv"\n' + RUN, "t,P (mg/L)\n1,100\n2,300\n")
    np.testing.assert_allclose(study.experiments[0].measured[:, 0], [0.1, 0.3])
    np.testing.assert_allclose(study.isotherm["batch"].c[:, 0], [0.1, 0.2, 0.4])
    np.testing.assert_allclose(study.isotherm["batch"].q[:, 0], np.array([1, 2, 3]) / (0.63 * 0.4))


def test_a_unicorn_export_is_named_directly(read, shared):
    export = shared / "chromatograms" / "Example_AKTA_Data.asc"
    rows = np.array([line.split("\t")[:2] for line in export.read_text("latin-1").splitlines()[2:]])
    minutes, signal = rows[np.char.strip(rows[:, 0]) != ""].astype(float).T
    text = f'{HEAD}[[experiment]]\ndata = "{export.as_posix()}"\ncurves = "UV"\ninjection = 10\nwindow = [10, 40]\n'
    experiment, kept = read(text + "gain = 900").experiments[0], (minutes >= 10) & (minutes <= 40)
    np.testing.assert_allclose(experiment.times, 60 * (minutes[kept] - 10))
    np.testing.assert_array_equal(experiment.measured[:, 0], signal[kept])
    with pytest.raises(gprjax.InputError, match='Give "gain"'):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('proces = "column.json"', 'Did you mean "process"'),
        (HEAD + RUN + "windw = [1, 2]", 'experiment 1 has an unknown key "windw". Did you mean "window"'),
        (HEAD + RUN + "accuracy = 1e-3", "Move it to the top"),
        (HEAD + '[isotherm]\nkernl = "toth"\n' + RUN, 'Did you mean "kernel"'),
        ('process = "column.json"\n[free]\nporosity = { uper = 1 }\n' + RUN, 'Did you mean "upper"'),
        ('process = "column.json"\n[free]\nporosity = 0.4\n' + RUN, "start = NUMBER"),
        (HEAD + RUN + 'gain = "3"', '"gain" must be a number'),
        (HEAD + RUN + "set = { porosity = 40 }", "porosity must be from 0 to 1"),
        (HEAD + RUN + 'axis_unit = "h"', "within the feed"),
        (HEAD + "[[experiment]]", '"data" is missing'),
        (HEAD + '[[experiment]]\ndata = "absent.csv"', "Cannot read"),
        ('process = "column.json"\n' + RUN, "nothing is to be estimated"),
        (HEAD, "needs from 1"),
        (HEAD + "version = 4\n" + RUN, "version must be 5"),
        (HEAD + "[isotherm]\ndensity = 1.2\n" + RUN, '"density" is for "batch"'),
        ("process = column.json", "not valid TOML"),
        pytest.param("a = " + "[" * 100_000, "nested too deeply|not valid TOML", id="nested"),
    ],
)
def test_a_mistake_is_named(read, text, message):
    with pytest.raises(gprjax.InputError, match=message):
        read(text)


def test_experiments_names_become_distinct_plain_file_names(read):
    study = read(HEAD + "".join(f'{RUN}name = "{name}"\n' for name in ("../a", "A", "=1+1")))
    assert stems(study.experiments) == ["1_a", "2_A", "3_1_1"]


def test_a_model_and_batch_data_take_the_order_of_the_components_names(read, tmp_path):
    write_tree(tmp_path / "column.json", sample("extra_coeff"))
    labels = gprjax.Labels(*(tuple(gprjax.Label(f"{x}_{name}") for name in "BA") for x in "cq"))
    gprjax.save(tmp_path / "m.gprjax", gprjax.Binding(gprjax.LinearIsotherm([2.0, 3.0], labels=labels), [0.2, 0.3]))
    (tmp_path / "batch.csv").write_text("c_B,c_A,q_B,q_A\n1,0.5,2,1.5\n2,0.1,4,0.3\n0.2,1,0.4,3\n")
    text = HEAD + 'components = ["A", "B"]\nmodel = "m.gprjax"\n[isotherm]\nbatch = "batch.csv"\n' + RUN
    study = read(text, "t,A,B\n1,0,0\n2,1,1\n")
    binding, batch = study.experiments[0].process.binding, study.isotherm["batch"]
    np.testing.assert_allclose([binding.isotherm([1, 1]), binding.kkin], [[3, 2], [0.3, 0.2]])
    np.testing.assert_allclose(batch.q, batch.c * [3, 2])


def test_a_rescaled_file_is_no_process_for_measurements(read, tmp_path):
    write_tree(tmp_path / "column.json", edited(sample("extra_coeff"), {"adsorption/GPRJAX_RESCALED": [1, 100]}))
    with pytest.raises(gprjax.InputError, match="no longer matches the measurements"):
        read(HEAD + RUN)
    gprjax.save(tmp_path / "saved.gprjax", gprjax.cadet.read(tmp_path / "column.json"))
    with pytest.raises(gprjax.InputError, match="no longer matches the measurements"):
        read(HEAD.replace("column.json", "saved.gprjax") + RUN)


def test_the_rows_and_columns_of_batch_data_can_be_chosen(read, tmp_path):
    (tmp_path / "batch.csv").write_text("kind,bound,free\n" + "".join(f"A,{2 * c},{c}\nB,{c},{c}\n" for c in (1, 2, 3)))
    table = '[isotherm]\nbatch = "batch.csv"\nc = "free"\nq = "bound"\nwhere = { kind = "A" }\n'
    batch = read(HEAD + table + RUN).isotherm["batch"]
    np.testing.assert_array_equal(np.c_[batch.c, batch.q], [[1, 2], [2, 4], [3, 6]])


IN_G_PER_L = HEAD + 'components = ["protein (g/L)"]\n' + RUN


def test_steps_are_measured_in_time_in_volume_and_by_their_load(read):
    steps = '[["30 g/L", 2], ["2 CV", 0], ["5 mL", 0], ["3 min", 0], [7, 0]]'
    study = read(IN_G_PER_L + f"feed = {{ steps = {steps}, flow = 2e-8 }}\nset = {{ length = 0.2 }}\n")
    process = study.experiments[0].process
    one_volume = float(process.column.area) * 0.2 / 2e-8
    np.testing.assert_allclose(process.feed.durations, [15 * one_volume, 2 * one_volume, 250, 180, 7])
    for step, message in (
        ('["long", 1]', "no length"),
        ('["30 g/L", 0]', "feeds a protein"),
        ('["3 kg", 1]', "no time"),
    ):
        with pytest.raises(gprjax.InputError, match=message):
            read(IN_G_PER_L + f"feed = {{ steps = [{step}] }}\n")


def test_fractions_are_read_on_the_clock_and_in_the_units_of_the_process(read, tmp_path):
    def fractions(table):
        (tmp_path / "fractions.csv").write_text(table)
        text = IN_G_PER_L + 'fractions = "fractions.csv"\nfeed = { steps = [[600, 1]], flow = 2e-8 }\n'
        return read(text).experiments[0].fractions

    found = fractions("well,start (mL),end (mL),protein (mg/L)\nA2,2,3,250\nA1,1,2,500\nA3,3,4,\n")
    np.testing.assert_allclose([found.starts, found.ends], [[50, 100, 150], [100, 150, 200]])
    np.testing.assert_allclose(found.concentrations[:, 0], [0.5, 0.25, np.nan])
    np.testing.assert_allclose(fractions("start,end,protein\n1,2,0.5\n2,3,0.1\n").ends, [120, 180])
    for table, message in (
        ("start,end,protein,dimer\n1,2,0.5,1\n2,3,0.1,1\n", '"dimer" names no component'),
        ("start,end,protein\n1,2,0.5\n2,30,0.1\n", "outside the feed"),
    ):
        with pytest.raises(gprjax.InputError, match=message):
            fractions(table)
