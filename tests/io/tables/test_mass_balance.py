"""The initial concentrations that a batch keeps. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest

from gprjax.io.tables.batch import read_batch

C = np.array([-0.002, 0, 0.3, 0.6, 1, 2, 4])
Q = np.array([5, 12, 37.5, 54.5, 66.7, 80, 88.9])
DOSE = np.array([1, 1, 2, 2, 4, 4, 8]) / 100


@pytest.mark.parametrize(
    ("columns", "ratio"),
    [
        ({"c0 (mg/L)": 1000 * (C + Q / 20), "c (g/L)": C, "q": Q}, 0.05),
        ({"c0": C + DOSE * Q, "c": C, "q": Q}, DOSE),
        ({"Feed": C + Q / 20, "Supernatant": C, "Volume": 20, "Resin": 1}, 0.05),
        ({"c0": C + DOSE * Q, "c": C, "q": Q, "V": 10, "m": 10 * DOSE}, DOSE),
        ({"c0 (g/L)": C + DOSE * Q, "c (g/L)": C, "V (uL)": 200, "resin (uL)": 200 * DOSE}, DOSE),
        ({"c0 (mg/L)": C + DOSE * Q, "c (mg/L)": C, "V (L)": 0.05, "m (mg)": 50 * DOSE}, DOSE),
        ({"c0": C + Q / 20, "c_A": C, "q_A_1": Q / 4, "q_A_2": 3 * Q / 4}, 0.05),
    ],
)
def test_the_balance_holds_in_the_batchs_own_units(columns, ratio):
    batch = read_batch(pd.DataFrame(columns))
    assert batch.c[:, 0].tolist() == C.tolist()
    np.testing.assert_allclose(batch.q.sum(axis=1), Q)
    np.testing.assert_allclose(batch.phase_ratio[:, 0], ratio)
    np.testing.assert_allclose(batch.initial[:, 0], C + ratio * Q)


def test_a_component_that_does_not_bind_stays_as_it_began():
    batch = read_batch(pd.DataFrame({"c_salt": 50, "c0_A": C + Q / 20, "c_A": C, "V": 20, "resin": 1}))
    np.testing.assert_allclose(batch.initial, np.c_[np.full(7, 50), C + Q / 20])


def test_a_column_that_closes_no_balance_is_not_kept():
    for columns in ({}, {"c_feed": 0.5}, {"Stock concentration": 10}):
        batch = read_batch(pd.DataFrame({"c": C, "q": Q, **columns}))
        assert (batch.initial, batch.phase_ratio) == (None, None)


def test_rows_are_numbered_as_in_the_file(written):
    batch = read_batch(path := written("Plate 3\nc0,c,q\n1,0.1,9\n\n2,0.5,\n3,1,20\n"))
    assert (batch.rows.tolist(), batch.sources, batch.initial.tolist()) == ([3, 6], (str(path),) * 2, [[1], [3]])
