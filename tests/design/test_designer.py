import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy.optimize import brentq

import gprjax
from gprjax.column import Feed


@pytest.fixture(scope="module")
def nominal(question):
    return gprjax.design(**question, probability=None)


def independent_pools(best, isotherm, build, strengths=None, **rule):
    """The design's pools on 300 draws of this test's own."""
    process = build(**best.values)
    draws = isotherm.draws(12345, 300)
    strengths = np.full(300, best.values["strength"]) if strengths is None else strengths

    def run(member):
        own = build(best.values["load"], member[1]).with_binding(gprjax.Binding(member[0], process.binding.kkin))
        return gprjax.pool(gprjax.simulate(own), "A", **rule)

    return jax.lax.map(run, (draws, strengths))


def test_without_uncertainty_the_load_is_the_largest_whose_best_pool_meets_the_limits(nominal, build):
    def spare_recovery(load):
        return float(gprjax.pool(gprjax.simulate(build(load)), "A", purity=0.95).recovery) - 0.7

    assert nominal.values == pytest.approx({"load": brentq(spare_recovery, 20, 400), "strength": 1}, rel=0.01)
    pool = gprjax.pool(gprjax.simulate(nominal.process), "A", cuts=nominal.cuts)
    assert 0.95 <= pool.purity < 0.951 and 0.7 <= pool.recovery < 0.705
    assert nominal.purity == pytest.approx((float(pool.purity),) * 3) and nominal.probability == 1
    assert gprjax.solver_error(nominal.process, 3e-3) <= 3e-3
    assert "(held)" in nominal.summary() and "No uncertainty" in nominal.summary()


def test_the_limits_hold_as_often_as_asked_and_the_mean_models_design_fails(best, nominal, isotherm, build):
    def share(design):
        pools = independent_pools(design, isotherm, build, cuts=design.cuts)
        return np.mean((pools.purity >= 0.95) & (pools.recovery >= 0.7))

    assert 0.87 <= share(best) <= 0.99 and best.probability >= 0.9
    assert share(nominal) < 0.6
    assert best.purity.lower < best.purity.value < best.purity.upper
    assert best.productivity.value < nominal.productivity.value


def test_a_design_over_draws_says_when_it_leaves_the_isotherms_data(best, question):
    strong = question | {"bounds": {"load": 50, "strength": 20}}
    assert best.extrapolated == ()
    assert gprjax.design(**strong, probability=0.9, draws=32, checks=128).extrapolated == ("A",)


def test_thresholds_hold_under_variations_in_operation(question, isotherm, build):
    options = {"collect": "thresholds", "detector": [2, 0.1], "vary": {"strength": "20%"}}
    best = gprjax.design(**question | options, probability=0.9, draws=32, checks=128)
    strengths = np.random.default_rng(0).uniform(0.8, 1.2, 300)
    pools = independent_pools(best, isotherm, build, strengths, thresholds=best.thresholds, detector=[2, 0.1])
    assert 0.87 <= np.mean((pools.purity >= 0.95) & (pools.recovery >= 0.7)) <= 0.995


def test_a_function_of_the_pool_is_maximised_whatever_its_unit(question, build):
    def worth(pool):
        return pool.amount * pool.recovery**3

    options = question | {"recovery": None, "probability": None}
    designs = [gprjax.design(**options, maximise=lambda pool, k=k: k * worth(pool)) for k in (1e-9, 1e9)]
    most = max(worth(gprjax.pool(gprjax.simulate(build(load)), "A", purity=0.95)) for load in range(100, 300, 10))
    assert designs[0].objective.value == pytest.approx(1e-9 * float(most), rel=0.01, abs=0)
    assert designs[1].values == pytest.approx(designs[0].values, rel=1e-3)


def test_limits_out_of_reach_say_how_near_the_search_came(question):
    with pytest.raises(gprjax.ConvergenceError, match=r"At the nearest, load = 20,.*purity of 9\d\.\d\d%") as caught:
        gprjax.design(**question | {"purity": 0.999, "recovery": 0.99}, probability=None)
    assert caught.value.nearest.probability == 0 and "at its lower bound" in caught.value.nearest.summary()


def test_other_data_and_another_build_compile_no_run_again(best, question, isotherm, build, compilations):
    other = gprjax.Isotherm(isotherm.kernels, isotherm.c, 1.02 * isotherm.q, 0.02)

    def rebuilt(load, strength):
        return build(load, strength).with_binding(gprjax.Binding(other, kkin=1.0))

    search = gprjax.design(**question | {"build": rebuilt}, probability=0.9, draws=32, checks=128).search
    compilations()
    search.runs(np.array([0.3]), 8)
    best.search.runs(np.array([0.3]), 8)
    assert not compilations()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bounds": {"load": (400, 20)}}, r'bounds on "load".*\(low, high\) in that order'),
        ({"bounds": {"lode": (20, 400)}}, "build cannot take the values lode"),
        ({"bounds": {"load": (2000, 4000)}}, "made no process within the bounds"),
        ({"target": "C"}, 'no component "C".*A, B'),
        ({"purity": 1.01}, "from 0 to 1"),
        ({"purity": 1}, "exactly 1"),
        ({"probability": 95}, "probability must be"),
        ({"maximise": "productivty"}, 'Did you mean "productivity"'),
        ({"vary": {"salt": 5}}, '"salt" varies, but is not among the values'),
        ({"vary": {"load": "ten"}}, "half-width"),
        ({"vary": {"load": 1}, "probability": None}, "no effect"),
        ({"detector": [1, 1]}, "no effect"),
        ({"draws": 10**9}, "draws must be"),
        ({"estimate": 3}, "estimate must come from"),
        ({"build": lambda load, strength: None}, "must return a Process"),
    ],
)
def test_bad_arguments_are_refused(question, changes, message):
    with pytest.raises(gprjax.InputError, match=message):
        gprjax.design(**question | changes)


def test_a_build_that_changes_the_structure_is_refused(question, build):
    def more_sections(load, strength):
        steps = [(load, [1, 1])] + [(500, [0, 0])] * (2 if load > 300 else 1)
        return build(load).replace(feed=Feed.steps(steps, 7e-8))

    with pytest.raises(gprjax.InputError, match="changes the structure of the process between"):
        gprjax.design(**question | {"build": more_sections})
    with pytest.raises(gprjax.InputError, match="must be a JAX function"):
        gprjax.design(**question | {"build": lambda load, strength: build(float(load))})


def test_the_function_is_not_hidden_by_its_package():
    program = "import gprjax.design.pooling, inspect; from gprjax import design; assert inspect.isfunction(design)"
    subprocess.run([sys.executable, "-c", program], check=True)
