"""Which column is what, from names and numbers together. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest

from gprjax.core.errors import InputError
from gprjax.io.tables.batch import read_batch

C = np.array([0.05, 0.1, 0.3, 0.6, 1, 2, 4])
Q = 200 * C / (1 + 2 * C)
OTHER = 80 * 0.5 * C / (1 + 0.5 * C)
NOISY = (Q * np.random.default_rng(0).normal(1, 0.03, (3, 7))).round(2)


def frame(header, *columns):
    return pd.DataFrame(np.stack([np.broadcast_to(column, 7) for column in columns], axis=1), columns=header.split(","))


def text(header, *columns):
    return (
        frame(",".join(map(str, range(len(columns)))), *columns)
        .to_csv(header=False, index=False)
        .join([header + "\n", ""])
    )


def test_triplicates_are_rows_of_one_state(inputs):
    batch = read_batch(path := inputs / "tables/triplicates.csv")
    values = np.loadtxt(path, delimiter=",", skiprows=1)
    assert (batch.nbound, str(batch.labels.outputs[0])) == ((1,), "q (g/L solid)")
    np.testing.assert_array_equal(np.c_[batch.c, batch.q], np.c_[np.tile(values[:, 0], 3), values[:, 1:].T.ravel()])
    assert batch.rows.tolist() == list(range(2, 14)) * 3


@pytest.mark.parametrize(
    ("name", "at", "loading", "rows"),
    [
        ("merged_header.csv", 1, 66.7, 7),
        ("initial_and_supernatant.csv", 1, 66.67, 7),
        ("linearised_column.csv", 20, 26.667, 7),
        ("desorption_branch.csv", 0.6, 2.6, 9),
        ("small.aif", 20, 2.667, 7),
        ("p0_taken_as_initial.dat", 20, 26.67, 7),
    ],
)
def test_lab_files_give_one_isotherm(inputs, name, at, loading, rows):
    batch = read_batch(inputs / "tables" / name)
    assert (batch.c.shape, batch.q[batch.c == at].tolist()) == ((rows, 1), [loading])


def test_a_merged_header_gives_the_standard_deviation(inputs):
    batch = read_batch(inputs / "tables/merged_header.csv")
    assert (batch.std[4].tolist(), batch.labels.outputs[0].unit) == ([1.83], "g/L solid")


def test_salt_concentration_is_no_component(inputs):
    with pytest.raises(InputError, match='--condition "Salt concentration"'):
        read_batch(path := inputs / "tables/salt_concentration.csv")
    batch = read_batch(path, conditions="Salt concentration")
    assert np.c_[batch.c, batch.conditions, batch.q][4].tolist() == [1, 10, 66.67]
    assert read_batch(path, where={"Salt concentration": 150}).q[4].tolist() == [26.67]


def test_a_mass_is_no_loading(inputs):
    with pytest.raises(InputError, match=r"no loading.*initial concentration, volume and resin.*--q"):
        read_batch(inputs / "tables/mass_taken_as_loading.csv")


@pytest.mark.parametrize(
    "header",
    [
        "c,q1,q2,q3",
        "c,q,q,q",
        "c,q,q.1,q.2",
        "Ce,qe1,qe2,qe3",
        "c,q_a,q_b,q_c",
        "c,Rep 1,Rep 2,Rep 3",
        "c_A,q_A_rep1,q_A_rep2,q_A_rep3",
        "Conc,Loading run 1,Loading run 2,Loading run 3",
        "c,q (mg/g),,\n,1,2,3",
        "c,Loading,,\n,rep1,rep2,rep3",
        ",q,,\nc,rep 1,rep 2,rep 3",
        "c,q,,\ng/L,A,B,C",
    ],
)
def test_replicates_under_any_names(written, header):
    batch = read_batch(written(text(header, C, *NOISY)))
    assert (batch.c[:, 0].tolist(), batch.q[:, 0].tolist(), batch.nbound) == ([*C] * 3, NOISY.ravel().tolist(), (1,))


@pytest.mark.parametrize("header", ["c,q1,q2,q3,q_mean,q_sd", "c,q1,q2,q3,q,SD", "c,q1,q2,q3,Average,Std. Dev."])
def test_summaries_of_replicates_are_not_counted_again(header):
    batch = read_batch(frame(header, C, *NOISY, NOISY.mean(axis=0).round(2), NOISY.std(axis=0, ddof=1).round(2)))
    assert (batch.q[:, 0].tolist(), batch.std) == (NOISY.ravel().tolist(), None)


def test_replicates_with_their_own_concentrations():
    c = (C * np.random.default_rng(1).normal(1, 0.02, (2, 7))).round(4)
    batch = read_batch(frame("c1,q1,c2,q2", c[0], NOISY[0], c[1], NOISY[1]))
    assert np.c_[batch.c, batch.q].tolist() == np.c_[c.ravel(), NOISY[:2].ravel()].tolist()
    assert read_batch(frame("c1,q1,c2,q2", C, Q, C, OTHER)).nbound == (1, 1)
    raw = read_batch(frame("c0,c1,c2,V,m", C + Q / 10, *c, 10, 1))
    np.testing.assert_allclose(raw.q[:, 0], 10 * (C + Q / 10 - c).ravel())


def test_a_replicate_that_was_not_measured():
    assert read_batch(frame("c,q1,q2,q3", C, *NOISY[:2], np.nan)).q[:, 0].tolist() == NOISY[:2].ravel().tolist()


def test_a_loading_without_replicates_counts_once():
    batch = read_batch(frame("c_A,c_B,q_A_rep1,q_A_rep2,q_B", C, C[::-1], *NOISY[:2], OTHER))
    assert (~np.isnan(batch.q)).sum(axis=0).tolist() == [14, 7]


def test_where_names_and_numbers_disagree_the_user_decides():
    for table in (
        frame("c,q1,q2", C, Q, OTHER),
        frame("c_A,q_A_1,q_A_2", C, *NOISY[:2]),
        frame("c,q1,q2", C, Q, 0.9 * Q),
    ):
        with pytest.raises(InputError, match="--nbound"):
            read_batch(table)
        assert read_batch(table, nbound=[2]).q.shape == (7, 2)
        assert read_batch(table, nbound=[1]).q.shape == (14, 1)
    assert read_batch(frame("c_A,q_A_1,q_A_2", C, Q, OTHER)).nbound == (2,)
    assert read_batch(frame("x,Monday,Friday", C, *NOISY[:2]), q=["Monday", "Friday"]).q.shape == (14, 1)


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("1/Ce,Ce,qe,1/qe", (1 / C, C, Q, 1 / Q)),
        ("ln(Ce),ln(qe),Ce,qe", (np.log(C), np.log(Q), C, Q)),
        ("log Ce,Ce,log qe,qe", (np.log10(C), C, np.log10(Q), Q)),
        ("lnCe,Ce,qe", (np.log(C), C, Q)),
        ("Ce,qe,Ce_over_qe,Kd", (C, Q, C / Q, Q / C)),
        ("c_A,q_A,c_ratio", (C, Q, (C / Q).round(4))),
        ("c,q,q_reciprocal,q_squared", (C, Q, 1 / Q, Q**2)),
        ("c (g/L),c (mM),q (mg/g),q (mmol/g)", (C, C / 66, Q, Q / 66_000)),
        ("Absolute Pressure (kPa),Relative Pressure,Quantity Adsorbed (cm³/g STP)", (C, C / 101, Q)),
        ("P/P0,Uptake,Saturation pressure", (C, Q, 101.3)),
        ("Capacity (mg/g),Unbound protein (g/L)", (Q, C)),
        ("Solid (mg/g),Liquid (g/L),Mass (g)", (Q, C, 0.1)),
        ("No.,Protein,q", (np.arange(1, 8), C, Q)),
        ("Buffer concentration,Protein,q", (20, C, Q)),
        ("Applied,Left over,q", (C + Q / 20, C, Q)),
        ("Concentration,Supernatant,q", (C + Q / 20, C, Q)),
        ("Ci,Cf,qe,Removal (%)", (C + Q / 20, C, Q, 100 * Q / (20 * C + Q))),
        ("p_ads,q_ads,p_des,q_des", (C, Q, C, 1.2 * Q)),
        ("c,q,,\n,mean,SD,n", (C, Q, 0.5, 3)),
        ("Concentration,,Loading\nInitial,Final,mg/g", (C + Q / 20, C, Q)),
        ("c,,q,\nmean,SD,mean,SD", (C, 0.01, Q, 0.5)),
    ],
)
def test_other_columns_do_not_displace_c_and_q(written, header, columns):
    batch = read_batch(written(text(header, *columns)))
    assert np.c_[batch.c, batch.q].tolist() == np.c_[C, Q].tolist()
    assert batch.std is None or set(batch.std.ravel()) == {0.5}


@pytest.mark.parametrize(
    ("header", "columns", "option"),
    [
        ("1/Ce,1/qe", (1 / C, 1 / Q), "--q"),
        ("Ce,Ce/qe", (C, C / Q), "--q"),
        ("log Ce,log qe", (np.log(C), np.log(Q)), "--q"),
        ("c_298K,q_298K,c_308K,q_308K", (C, Q, C, OTHER), "--c and --q"),
        ("c pH5,q pH5,c pH7,q pH7", (C, Q, C, OTHER), "--c and --q"),
        ("Initial (g/L),q", (C + Q / 20, Q), "--c"),
        ("Applied,Unbound,Volume,Resin", (C + Q / 20, C, 20, 1), "--initial"),
        ("Salt concentration,Protein concentration,q", (np.arange(7) % 2, C, Q), "--condition"),
        ("C0,qe", (C + Q / 20, Q), "--c"),
        ("time (min),q", (C, Q), "--c"),
        ("Dose,Ce", (1 / C, C), "--q"),
        ("Ce,Bound (%)", (C, 100 * Q / (20 * C + Q)), "--q"),
        ("c,q_25,q_40", (C, Q, 0.97 * Q), "--q"),
        ("c,q,q_model", (C, NOISY[0], Q), "--q"),
        ("c,q,q_sd,q_sem", (C, Q, 1, 0.5), "--std"),
        ("Resin A,,Resin B,\nc,q,c,q", (C, Q, C, OTHER), "--nbound"),
    ],
)
def test_doubt_stops_the_fit_and_names_the_option(written, header, columns, option):
    with pytest.raises(InputError, match=option):
        read_batch(written(text(header, *columns)))


def test_a_header_of_two_rows_names_components(written):
    batch = read_batch(written(text("c (mM),,q (mM),\nB,A,B,A", C, 2 * C, Q, OTHER)))
    assert np.c_[batch.c, batch.q].tolist() == np.c_[2 * C, C, OTHER, Q].tolist()
    blocks = written(text("Lysozyme,,BSA,\nc,q,c,q", C, Q, 2 * C, OTHER))
    assert read_batch(blocks, nbound=[1, 1]).q.tolist() == np.c_[Q, OTHER].tolist()
    assert read_batch(blocks, c="c BSA", q="q BSA").q[:, 0].tolist() == OTHER.tolist()


def test_a_row_of_group_names_changes_nothing(written):
    assert set(read_batch(written(text("Details,Values,\nc,q,SD", C, Q, 0.5))).std.ravel()) == {0.5}


def test_a_standard_deviation_in_percent_is_relative():
    np.testing.assert_allclose(read_batch(frame("c,q,q_std (%)", C, Q, 2)).std[:, 0], 0.02 * Q)
