from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import exprel

import gprjax
from gprjax.estimation.isotherm.first_guess import concentration_range, mean_slopes
from gprjax.estimation.processes import bound_states, rates, with_isotherm

STUDY = Path(__file__).parents[3] / "examples" / "study" / "study.toml"
PROBED = np.linspace(0.02, 2, 40)[:, None]


def truth(c):
    return 20 * 0.4 * c / (1 + 0.4 * c) + 4 * 8 * c / (1 + 8 * c)


@pytest.fixture(scope="module")
def study():
    return gprjax.read_study(STUDY)


@pytest.fixture(scope="module")
def result(study):
    return study.run()


def test_the_isotherm_and_a_freed_value_are_recovered_within_their_error_bars(result):
    isotherm = result.isotherm
    error, std = np.abs(isotherm(PROBED) - truth(PROBED)), isotherm.std(PROBED)
    assert error.max() < 0.005 * truth(2.0)
    assert np.all(error < 4 * std)
    assert isotherm.std([8.0]) > 5 * std.max()
    assert abs(result["dispersion"].value - 4e-7) < 4 * result["dispersion"].std < 2e-7
    assert list(result.parameters) == ["column.dispersion"]
    assert "langmuir" not in isotherm.summary()


def test_the_result_is_an_ordinary_isotherm(result, tmp_path):
    gprjax.save(tmp_path / "model.gprjax", result.isotherm)
    loaded = gprjax.load(tmp_path / "model.gprjax")
    np.testing.assert_array_equal(loaded(PROBED), result.isotherm(PROBED))
    wide = np.asarray(loaded(np.linspace(0, 50, 40)[:, None]))[:, 0]
    assert wide[0] == 0
    assert np.all(np.diff(wide) > 0)


def test_batch_data_narrow_the_band_beyond_the_chromatograms(study, result):
    c = np.array([[4.0], [6.0], [8.0]])
    joint = study.run(batch=(c, truth(c), 0.02)).isotherm
    assert np.abs(joint(c) - truth(c)).max() < 0.06
    assert joint.std([8.0]) < min(0.03, result.isotherm.std([8.0])[0] / 3)


def test_an_interruption_in_either_stage_returns_an_isotherm(study):
    for stage in ("grid", "isotherm"):

        def interrupt(progress, stage=stage):
            if stage in progress.stage:
                raise KeyboardInterrupt

        stopped = study.run(callback=interrupt)
        assert not stopped.converged
        np.testing.assert_allclose(stopped.isotherm(PROBED)[-1], truth(2.0), rtol=0.3)


def test_the_first_guess_follows_from_the_mass_balance(study):
    limits = concentration_range(study.experiments)
    np.testing.assert_allclose(limits[:, 0], [0, 2], rtol=0.01)
    assert mean_slopes(study.experiments, limits[1])[0] == pytest.approx(truth(2.0) / 2, rel=0.5)


def test_a_mechanistic_law_gives_way_to_one_state_per_component(study):
    law = gprjax.LangmuirBinding(ka=[1, 3], kd=[2, 4], capacity=[5, 6], nbound=[2])
    process = study.experiments[0].process.with_column(binding=law, initial_q=[0.5, 0.25])
    assert bound_states([process], None) == (1,)
    assert rates(process, np.array([2.0])).guessed
    new = with_isotherm(process, gprjax.LinearIsotherm(1.0), np.array([2.0]))
    assert (new.column.initial_q, new.binding.kinetic) == (0.75, (True,))


def test_bad_arguments_are_refused_before_any_simulation(study):
    for options, message in (
        ({"kernel": "two site"}, 'Did you mean "two-site"'),
        ({"batch": (np.ones((3, 2)), np.ones((3, 2)))}, "one column for each"),
        ({"nbound": [0]}, "No component binds"),
    ):
        with pytest.raises(gprjax.InputError, match=message):
            study.run(**options)


def jovanovic(c):
    """Two components that compete for a surface which fills as 1 - exp(-x). No variant of the default has this form."""
    pressure = np.array([0.5, 1.2]) * c
    total = pressure.sum(axis=-1, keepdims=True)
    return np.array([6.0, 5.0]) * pressure * exprel(-total)


def competing_uptake(feed, random):
    """A tank that is loaded and washed, integrated by SciPy, with noise of 0.3% of each feed."""
    liquid, solid, flow, rate, loading, end = 1e-6, 5e-7, 2e-8, 0.2, 400, 900

    def balance(time, state):
        c, q = state[:2], state[2:]
        uptake = rate * (jovanovic(c) - q)
        return np.append((flow * (feed * (time < loading) - c) - solid * uptake) / liquid, uptake)

    times = np.linspace(0, end, 121)
    outlet = solve_ivp(balance, (0, end), np.zeros(4), "LSODA", times, rtol=1e-9, atol=1e-11).y[:2].T
    measured = outlet + 0.003 * np.where(feed > 0, feed, np.nan) * random.normal(size=outlet.shape)
    vessel = gprjax.Tank(liquid, solid_volume=solid, binding=gprjax.Binding(gprjax.LinearIsotherm([1.0, 1.0]), rate))
    return gprjax.Experiment(
        gprjax.Process(vessel, gprjax.Feed.pulse(feed, loading, end, flow)), times, measured
    ), outlet


def test_two_competing_components_of_a_foreign_form_are_recovered_and_predict_another_run():
    random = np.random.default_rng(0)
    runs = [competing_uptake(np.array(feed), random) for feed in ([2.0, 0], [0, 2.0], [1.5, 1.5])]
    result = gprjax.estimate_isotherm([experiment for experiment, _ in runs])
    probed = np.vstack([outlet[1:] for _, outlet in runs])
    true = jovanovic(probed)
    error, std = np.abs(result.isotherm(probed) - true), np.asarray(result.isotherm.std(probed))
    assert error.max() < 0.01 * true.max()
    assert np.mean((error < 1.96 * std)[true > 0]) > 0.8
    assert std.max() < 0.01 * true.max()
    assert max(fit.nrmse for fit in result.fits) < 0.004

    unseen, outlet = competing_uptake(np.array([1.5, 0.7]), random)
    predicted = result.predict(feed=unseen.process.feed, times=unseen.times)
    assert np.all(np.abs(predicted.outlet - outlet) < 0.01 * outlet.max(axis=0))
    assert np.all(np.abs(predicted.outlet - outlet) <= 4 * predicted.std + 1e-6)


def test_a_guessed_rate_is_estimated_even_if_only_another_is_freed():
    random = np.random.default_rng(0)
    law = gprjax.LangmuirBinding(ka=[0.02, 0.02], kd=[0.05, 0.05], capacity=[5, 5])
    runs = [competing_uptake(np.array(feed), random)[0] for feed in ([2.0, 0], [0, 2.0], [1.5, 1.5])]
    result = gprjax.estimate_isotherm([run.replace(process=run.process.with_binding(law)) for run in runs], "kkin[0]")
    assert list(result.parameters) == ["column.binding.kkin[0]", "column.binding.kkin[1]"]
    for rate in result.parameters.values():
        assert rate.lower < 0.2 < rate.upper
