"""Several files as one batch. All data are synthetic."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from gprjax.core.errors import InputError
from gprjax.io.tables.batch import read_batch

C = np.array([0.05, 0.1, 0.3, 0.6, 1, 2, 4])
Q = 200 * C / (1 + 2 * C)


def test_pure_and_mixture_files_make_one_batch_in_any_order(inputs):
    for paths in permutations((inputs / "tables").glob("mix_*.json")):
        batch = read_batch(*paths)
        assert [label.name for label in batch.labels.inputs + batch.labels.outputs] == ["c_A", "c_B", "q_A", "q_B"]
        loadings = dict(zip(map(tuple, batch.c.tolist()), batch.q.tolist(), strict=True))
        assert (len(loadings), loadings[1, 1], loadings[1, 0], loadings[0, 1]) == (15, [10, 30], [25, 0], [0, 37.5])


def test_tables_are_matched_by_their_components_names_and_converted():
    pure = pd.DataFrame({"c0_B (mg/L)": 1000 * (C + Q / 20), "c_B (mg/L)": 1000 * C, "q_B (ug/g)": 1000 * Q})
    mixture = pd.DataFrame({"c_A (g/L)": C, "c_B (g/L)": C, "q_A (mg/g)": Q / 3, "q_B (mg/g)": Q / 2})
    batch = read_batch(mixture, pure)
    np.testing.assert_allclose(np.c_[batch.c, batch.q][7:], np.c_[0 * C, C, 0 * Q, Q])
    np.testing.assert_allclose(batch.initial[7:], (batch.c + batch.phase_ratio * batch.q)[7:])
    assert np.isnan(batch.initial[:7]).all()


def test_files_on_different_curves_need_a_reason():
    tables = [pd.DataFrame({"pressure": C, "loading": share * Q}) for share in (1, 0.5)]
    with pytest.raises(InputError, match=r"different curves.*--condition.*--component.*--ignore file"):
        read_batch(*tables)
    assert read_batch(*tables, ignore="file").c.shape == (14, 1)
    batch = read_batch(*tables, components=["methane", "ethane"])
    assert [label.name for label in batch.labels.inputs] == ["p_methane", "p_ethane"]
    assert batch.q[[0, 7]].tolist() == [[Q[0], 0], [0, Q[0] / 2]]
    with pytest.raises(InputError, match="does not say which component"):
        read_batch(tables[0], pd.DataFrame({"p_A": C, "p_B": C, "q_A": Q, "q_B": Q / 2}))


def test_a_condition_that_differs_between_files_is_not_pooled():
    tables = [pd.DataFrame({"c": C, "q": Q, "pH": level}) for level in (5, 7)]
    with pytest.raises(InputError, match='"pH" runs from 5 to 7'):
        read_batch(*tables)
    assert read_batch(*tables, conditions="pH").conditions[[0, 7], 0].tolist() == [5, 7]
