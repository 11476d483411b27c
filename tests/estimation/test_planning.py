import numpy as np
import pytest

import gprjax
from gprjax.kernels import RBF

C = np.array([[0.0], [0.1], [0.2], [0.4]])


@pytest.fixture(scope="module")
def isotherm():
    return gprjax.Isotherm([RBF(variance=4.0, lengthscale=1.0)], C, 3 * C / (1 + C), 1e-4)


def test_batch_choices_remove_the_variance_that_the_closed_form_says(isotherm):
    candidates, region = np.array([[0.1], [0.8], [1.7]]), 2 * np.linspace(0, 1, 65)[1:] ** 2

    def variance(extra):
        x, at = np.append(C, extra), np.append(0, region)

        def k(a, b):
            return 4 * np.exp(-((a[:, None] - b) ** 2) / 2)

        posterior = k(at, at) - k(at, x) @ np.linalg.solve(k(x, x) + 1e-4 * np.eye(len(x)), k(x, at))
        return np.sum(np.diagonal(posterior) - 2 * posterior[0] + posterior[0, 0])

    plan = gprjax.plan_batch(isotherm, 2, candidates=candidates, upper=2, noise=0.01, draws=1024)
    expected = np.sqrt([variance(c) / variance([]) for c in candidates])
    np.testing.assert_allclose(plan.alone, expected, atol=0.05)
    assert plan.order == [2, 1]
    assert plan.remaining[1] == pytest.approx(np.sqrt(variance([0.8, 1.7]) / variance([])), rel=0.2)
    assert "c = 1.7" in plan.summary()


def test_the_run_and_the_batch_that_reach_the_targets_concentrations_are_preferred(isotherm):
    def uptake(feed):
        vessel = gprjax.Tank(1e-6, solid_volume=1e-7, binding=gprjax.Binding(isotherm, 1.0))
        return gprjax.Process(vessel, gprjax.Feed.pulse(feed, 600, 900, 1e-8), np.linspace(0, 900, 50))

    plan = gprjax.plan_runs(isotherm, [uptake(0.2), uptake(1.0), uptake(0.4)], outlet_of=uptake(1.0), noise=1e-3)
    assert plan.order[0] == 1
    assert plan.alone[1] < plan.alone[2] < plan.alone[0] < 1
    assert 0.6 < gprjax.plan_batch(isotherm, 1, outlet_of=uptake(1.0), draws=128).chosen[0, 0] <= 1


def test_an_isotherm_without_error_bars_is_refused():
    with pytest.raises(gprjax.InputError, match="error bars"):
        gprjax.plan_batch(gprjax.Langmuir(1.0, 1.0))
