import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import gprjax
from gprjax.io.design.reader import read_design

EXAMPLE = Path(__file__).parents[3] / "examples" / "design"


@pytest.fixture
def edited(tmp_path):
    def edited(old, new):
        shutil.copy(EXAMPLE / "column.json", tmp_path)
        text = (EXAMPLE / "design.toml").read_text()
        assert old in text
        (tmp_path / "design.toml").write_text(text.replace(old, new, 1))
        return tmp_path / "design.toml"

    return edited


def test_formulas_set_the_feed_and_the_column(edited):
    asked = read_design(edited("[vary]", '[set]\nlength = "-(0.1 - injection) / 10"\nporosity = 0.5\n[vary]'))
    process = asked.build(injection=4.0, flow=6.0, strength=2.0)
    np.testing.assert_allclose(process.feed.durations, [40, 560])
    np.testing.assert_allclose(process.feed.concentrations, [[2, 2], [0, 0]])
    assert (process.feed.flow, process.column.length, process.column.porosity) == pytest.approx((1e-7, 0.39, 0.5))
    slope = jax.grad(lambda injection: asked.build(injection=injection, flow=6.0, strength=2.0).column.length)(4.0)
    assert slope == pytest.approx(0.1)
    assert asked.options == {"target": "A", "purity": 0.98, "recovery": 0.8, "vary": {"strength": "10%"}}


def test_steps_last_for_a_volume_or_a_load_as_in_a_study(edited):
    old = (EXAMPLE / "design.toml").read_text().partition("steps = ")[2].splitlines()[0]
    path = edited(old, '[["injection g/L", ["strength", 1]], ["(60 - injection) mL", 0], ["2CV", 0], ["1e1 min", 0]]')
    path.write_text(path.read_text().replace('["A", "B"]', '["A (g/L)", "B (g/L)"]') + "[set]\nlength = 0.2")
    build = read_design(path).build
    process = build(injection=4.0, flow=6.0, strength=3.0)
    bed = float(process.column.area) * 0.2
    np.testing.assert_allclose(process.feed.durations, [bed / 1e-7, 560, 2 * bed / 1e-7, 600])
    slopes = jax.jacfwd(lambda strength: build(injection=4.0, flow=6.0, strength=strength).feed.durations)(3.0)
    np.testing.assert_allclose(slopes, [-bed / 4e-7, 0, 0, 0])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("purity =", "purty =", 'unknown key "purty".*"purity"'),
        ('target = "A"', "", '"target" is missing'),
        ("[values]", "[values]\nprobability = 0.9", '"probability" is in no formula.*top of the file'),
        ("[0.5, 12]", "[12, 0.5]", "in that order"),
        ("[0.5, 12]", '"much"', "must be a number or a list"),
        ("flow * 1e-6", "flw * 1e-6", 'needs "flw".*"flow"'),
        ("flow * 1e-6", "abs(flow)", "Cannot work out"),
        ("flow * 1e-6", "flow ** 2", "Cannot work out"),
        ("flow * 1e-6", "flow / 0", "made no process"),
        ('"flow * 1e-6 / 60"', "true", "must be a number, or a formula"),
        ('"injection mL"', '"injection g/L"', "no time or volume"),
        ('"injection mL"', "[1, 2]", "no length of a step"),
        ("purity =", "mean_model = true\npurity =", '"vary" has no effect'),
        ("[vary]", '[design_space]\nx = "flow"\n[vary]', "needs two values"),
        ("[vary]", '[design_space]\nx = "flow"\ny = "load"\n[vary]', 'no value "load"'),
        ("[vary]", "[trade_off]\nrecoveries = [80]\n[vary]", "recoveries must be"),
        ("[vary]", "[free]\n[vary]", "keys of a study"),
    ],
)
def test_a_faulty_file_is_refused_with_its_name(edited, old, new, message):
    with pytest.raises(gprjax.InputError, match=rf"design\.toml.*{message}"):
        read_design(edited(old, new))
