"""Whether rows are one isotherm. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest

from gprjax.core.errors import InputError
from gprjax.io.tables.batch import read_batch

C = np.array([0.05, 0.1, 0.3, 0.6, 1, 2, 4])
UP, DOWN = [0.1, 0.2, 0.4, 0.6, 0.8, 0.9], [0.7, 0.5, 0.3]


def langmuir(c, capacity=100.0, affinity=2.0):
    return capacity * affinity * c / (1 + affinity * c)


def two_series(random, capacity, noise=0.02):
    c = np.tile(C, 2) * random.normal(1, 0.1, 14)
    return pd.DataFrame({"c": c, "q": langmuir(c, np.repeat([100, capacity], 7)) * random.normal(1, noise, 14)})


def test_two_resins_are_refused_until_one_is_chosen(inputs):
    with pytest.raises(InputError, match=r'"resin" divides.*--where "resin=Capto Q".*--ignore "resin"'):
        read_batch(path := inputs / "tables/two_resins.csv")
    batch = read_batch(path, where={"resin": "q ff"})
    assert (batch.q[4].tolist(), batch.rows.tolist()) == ([26.67], list(range(9, 16)))
    assert len(read_batch(path, ignore="resin").c) == 14
    with pytest.raises(InputError, match=r'no row with "Capto S".*"Capto Q", "Q FF"'):
        read_batch(path, where={"resin": "Capto S"})


@pytest.mark.parametrize(
    "column",
    [
        ["north"] * 7 + ["south"] * 7,
        [1] * 7 + [2] * 7,
        ["first", *[""] * 6, "second", *[""] * 6],
        [*[""] * 7, *["urea added"] * 7],
        [f"{resin}-{number}" for resin in ("CaptoQ", "QFF") for number in range(7)],
        np.repeat([5.0, 15.0], 7) + np.random.default_rng(0).normal(0, 0.1, 14),
    ],
)
def test_any_column_that_divides_the_rows_stops_the_fit(column):
    random = np.random.default_rng(1)
    with pytest.raises(InputError, match='"xyz" divides the rows'):
        read_batch(two_series(random, 75).assign(xyz=column))
    assert len(read_batch(two_series(random, 100).assign(xyz=column)).c) == 14


def test_well_names_and_row_numbers_divide_nothing():
    wells = [f"{row}{column}" for row in "AB" for column in range(1, 8)]
    assert len(read_batch(two_series(np.random.default_rng(0), 50).assign(place=wells, n=range(14))).c) == 14


def test_scatter_rarely_passes_for_a_difference_or_hides_one():
    def is_refused(seed, capacity, noise):
        try:
            read_batch(two_series(np.random.default_rng(seed), capacity, noise).assign(day=np.repeat([1, 2], 7)))
        except InputError:
            return True
        return False

    assert sum(is_refused(seed, 100, noise) for seed in range(25) for noise in (0.01, 0.1)) == 0
    assert sum(is_refused(seed, 80, 0.03) for seed in range(25)) == 25


def test_a_plate_over_a_condition():
    random = np.random.default_rng(0)
    c, salt, resin = (axis.ravel() for axis in np.meshgrid(C, [50, 100, 200, 400], [100, 70]))
    q = langmuir(c, resin, (200 / salt) ** 3) * random.normal(1, 0.03, len(c))
    plate = pd.DataFrame({"c": c, "q": q, "salt": salt, "buffer": salt // 50, "log salt": np.log(salt), "lot": resin})
    assert len(read_batch(plate, conditions="salt", where={"lot": 70}).c) == 28
    with pytest.raises(InputError, match='"lot" divides'):
        read_batch(plate, conditions="salt")


def test_a_continuous_column_that_matters_stops_the_fit():
    random = np.random.default_rng(0)
    c, urea = random.uniform(0.1, 4, 40), random.uniform(0, 2, 40)
    with pytest.raises(InputError, match='"urea" divides'):
        read_batch(pd.DataFrame({"c": c, "urea": urea, "q": langmuir(c) / (1 + urea)}))


def loop(name, higher=1.3, **more):
    c = np.array(UP + DOWN)
    return pd.DataFrame({name: c, "q": langmuir(c) * np.repeat([1, higher], [6, 3]), **more})


@pytest.mark.parametrize(
    "table",
    [
        loop("pressure"),
        loop("pressure", higher=1),
        loop("c"),
        loop("c", higher=1, step=["Adsorption"] * 6 + ["Desorption"] * 3),
        loop("c", higher=1, step=["Ads", "ads 1"] * 3 + ["des", "Des.", "des 1"]),
        loop("c", branch=[0] * 6 + [1] * 3),
        loop("p", way=["up"] * 6 + ["down"] * 3),
    ],
)
def test_desorption_is_left_out_marked_or_not(table):
    batch = read_batch(table)
    assert batch.c[:, 0].tolist() == UP
    assert "desorption" in batch.summary() and "rows 7, 8, 9" in batch.summary()


def test_desorption_at_each_temperature():
    loops = pd.concat([loop("p", temperature=kelvins) for kelvins in (280, 300)])
    assert read_batch(loops, conditions="temperature").c[:, 0].tolist() == UP * 2


def test_rows_in_another_order_are_no_desorption():
    assert len(read_batch(loop("c", higher=1)).c) == 9
    for c in (UP[::-1], UP + UP, [0.4, 0.1, 0.9, 0.2, 0.8, 0.6]):
        assert len(read_batch(pd.DataFrame({"p": c, "q": langmuir(np.array(c))})).c) == len(c)
    with pytest.raises(InputError, match='"carbon" divides'):
        read_batch(loop("p", higher=2, carbon=["coal"] * 6 + ["wood"] * 3))


def test_a_marked_branch_can_be_chosen_or_kept(inputs):
    path = inputs / "tables/desorption_branch.csv"
    assert (len(read_batch(path, where={"branch": "des"}).c), len(read_batch(path, ignore="branch").c)) == (6, 15)
