import io

import numpy as np
import pandas as pd
import pytest

from gprjax.core.errors import InputError
from gprjax.core.labels import Label
from gprjax.io.tables.batch import read_batch
from gprjax.io.tables.points import model_inputs
from gprjax.io.tables.reader import read_table


def frame(header, *rows):
    """Column k holds k + 1, k + 11 and k + 21, unless rows are given."""
    rows = rows or [",".join(str(k + 1 + 10 * i) for k in range(header.count(",") + 1)) for i in range(3)]
    return pd.read_csv(io.StringIO("\n".join([header, *rows])))


@pytest.mark.parametrize(
    ("header", "c", "q", "nbound"),
    [
        ("c,q", [1], [2], (1,)),
        ("Q (mg/g),C (g/L)", [2], [1], (1,)),
        ("free,held", [1], [2], (1,)),
        ("qe,Ce", [2], [1], (1,)),
        ("q*,c_eq,sample", [2], [1], (1,)),
        ("Uptake,Equilibrium concentration (mM)", [2], [1], (1,)),
        ("q,x", [2], [1], (1,)),
        ("c0,c,q,cycle", [2], [3], (1,)),
        ("q_B,c_B,Q_a,C_A", [4, 2], [3, 1], (1, 1)),
        ("cA,cB,qB,qA", [1, 2], [4, 3], (1, 1)),
        ("c(A),c(B),q(A),q(B)", [1, 2], [3, 4], (1, 1)),
        ("c_1,c_2,q_2,q_1_2,q_1_1", [1, 2], [5, 4, 3], (2, 1)),
        ("c_salt,c_mAb,c_HCP,q_HCP,q_mAb", [1, 2, 3], [5, 4], (0, 1, 1)),
        ("c_salt,c_protein,q_protein", [1, 2], [3], (0, 1)),
        ("c_A,c_B,q_A_1,q_A_2,q_B", [1, 2], [3, 4, 5], (2, 1)),
        ("c,q,Stock concentration", [1], [2], (1,)),
        ("c,q_A_2,q_A_1", [1], [3, 2], (2,)),
    ],
)
def test_columns_are_found_by_name(header, c, q, nbound):
    batch = read_batch(frame(header))
    assert (batch.c[0].tolist(), batch.q[0].tolist(), batch.nbound) == (c, q, nbound)


def test_options_name_columns():
    batch = read_batch(frame("a,b,d,e,s,u,pH"), c=["b", "1"], q=["e", "d"], std=["u", "s"], conditions="ph")
    assert np.hstack([batch.c, batch.q, batch.std, batch.conditions])[0].tolist() == [2, 1, 4, 3, 6, 5, 7]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("a,b,d", "cannot tell which columns.*--c and --q"),
        ("c,C,q", "name the same thing"),
        ("c_A,c_B,q", 'which concentration "q" belongs to'),
        ("c_A,q_A,q_B", 'which concentration "q_B" belongs to'),
        ("c,q,q_fit", 'which concentration "q_fit" belongs to'),
        ("c,q,NaCl (mM)", '--condition "NaCl"'),
        ("c0,c", "For a mass balance"),
        ("c0,c,volume", "--resin"),
        ("c_A,c_B,q_A,q_B,q_A_std", "no column of standard deviations"),
    ],
)
def test_unclear_columns_are_refused(header, message):
    with pytest.raises(InputError, match=message):
        read_batch(frame(header))


def test_a_missing_loading_is_skipped_for_its_state_alone():
    batch = read_batch(frame("c_A,c_B,q_A,q_B", "1,2,,4", "5,6,7,8", "9,9,,"))
    np.testing.assert_array_equal(batch.q, [[np.nan, 4], [7, 8]])
    assert "no value of q_A: rows 1, 3" in batch.summary()
    with pytest.raises(InputError, match='row 2: column "c" has no value'):
        read_batch(frame("c,q", "1,2", ",4"))


def test_standard_deviations_are_in_the_loadings_unit():
    assert read_batch(frame("c,q (mg/g),SD (ug/g)")).std[0] == pytest.approx([0.003])


@pytest.mark.parametrize(
    ("header", "loading", "unit"),
    [
        ("c0 (g/L),c (g/L),V (mL),m (mg)", 3 * 2 / 0.05, "mg/g"),
        (
            "Initial concentration (mM),Final concentration (mM),Liquid volume (mL),Resin mass (g)",
            3e-3 * 2 / 50,
            "mmol/g",
        ),
        ("c_initial (g/L),c_final (g/L),volume (mL),resin volume (uL)", 3 * 2 / 0.05, "g/L resin"),
        ("Ci,Cf,volume,resin", 3 * 2 / 50, ""),
    ],
)
def test_mass_balance(header, loading, unit):
    batch = read_batch(frame(header, "4,1,2,50", "8,5,2,50"))
    assert batch.c.tolist() == [[1], [5]]
    assert batch.q[:, 0] == pytest.approx([loading, loading])
    assert batch.labels.outputs == (("q", unit),)


def test_mass_balance_of_two_components():
    batch = read_batch(frame("c0_B,c0_A,c_A,c_B,V,resin", "7,4,1,2,2,0.5", "7,4,1,2,2,1"))
    assert batch.q.tolist() == [[12, 20], [6, 10]]
    assert [label.name for label in batch.labels.outputs] == ["q_A", "q_B"]


def test_several_tables_join_in_the_first_ones_units():
    batch = read_batch(frame("c (g/L),q"), frame("q,C (mg/L)"), levels={"salt (mM)": [50, 100]})
    assert batch.c[[0, 3], 0] == pytest.approx([1, 0.002])
    assert batch.conditions[:, 0].tolist() == [50] * 3 + [100] * 3
    assert batch.labels.inputs[1] == ("salt", "mM")


def test_a_models_inputs_are_matched_by_name():
    labels = [Label("c_A", "g/L"), Label("salt", "mM")]
    assert model_inputs(read_table(frame("SALT (M),other,C_a")), labels, 2)[0].tolist() == [3, 1000]
    assert model_inputs(read_table(frame("q,c")), [Label("Pressure", "bar")], 1)[0].tolist() == [2]
    with pytest.raises(InputError, match='no column "salt'):
        model_inputs(read_table(frame("c_A,c_B")), labels, 2)
    with pytest.raises(InputError, match=r'is in "mM".*"g/L"'):
        model_inputs(read_table(frame("c_A (mM),salt")), labels, 2)


def test_a_condition_written_as_text_is_not_pooled_unseen(tmp_path):
    (path := tmp_path / "b.csv").write_text("salt,c,q\n50 mM,1,2\n50 mM,2,3\n150 mM,1,1\n")
    with pytest.raises(InputError, match='both "50 mM" and "150 mM"'):
        read_batch(path)
    with pytest.raises(InputError, match=r"row 2.*unit in the header"):
        read_batch(path, conditions="salt")
    assert len(read_batch(path, ignore="salt").c) == 3
