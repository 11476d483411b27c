import numpy as np
import pytest

import gprjax


def test_a_plan_leaves_the_spread_of_purity_that_the_measurement_really_leaves(best, isotherm):
    candidates = np.array([[0.2, 0], [4, 0], [0, 4]])
    plan = gprjax.plan_batch(isotherm, 1, candidates=candidates, purity_of=best, noise=np.sqrt(0.02), draws=256)
    # Measuring a pure solute at 4 again raises the sum of squares behind its slopes from 17 to 33.
    variance_left = np.sum(1 - plan.alone[1:] ** 2)
    assert variance_left == pytest.approx(16 / 33, abs=0.07)
    assert plan.alone[0] > 0.99 and plan.order[0] in (1, 2)


def test_the_run_with_both_solutes_says_most_about_the_purity(best, isotherm, build):
    plan = gprjax.plan_runs(isotherm, [build(50, 0.0), build(50, 1.0)], purity_of=best, draws=256)
    assert plan.order[0] == 1
    with pytest.raises(gprjax.InputError, match="together with outlet_of"):
        gprjax.plan_batch(isotherm, purity_of=best, outlet_of=best.process)
