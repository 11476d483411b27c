import numpy as np
import pytest

import gprjax
from gprjax import Experiment, Free, InputError
from gprjax.estimation.unknowns import Unknowns


def binary(measured=None, film=(1e-5, 0.0), **options):
    column = gprjax.Column(
        length=0.1,
        area=1e-4,
        porosity=0.4,
        dispersion=1e-7,
        particle_radius=1e-5,
        particle_porosity=0.5,
        film_diffusion=film,
    )
    process = gprjax.Process(column, gprjax.Feed.pulse([1, 2], 5, 10, 1e-8), components=["A", "B (g/L)"])
    return Experiment(process, [1, 2, 3], np.ones((3, 2)) if measured is None else measured, **options)


def test_a_detector_sees_a_component_or_a_weighted_sum():
    outlet = np.array([[2.0, 5.0]])
    assert binary(np.ones(3), detector="B").detect(outlet) == 5
    assert binary(np.ones(3), detector=0, gain=3).detect(outlet) == 6
    assert binary(np.ones(3), detector=[1, 0.5], gain=2, baseline=-1).detect(outlet) == 8


def test_a_frame_is_matched_to_the_components_by_name():
    frame = pytest.importorskip("pandas").DataFrame({"B": [1.0, 2, 3], "A": [4.0, 5, 6]})
    np.testing.assert_array_equal(binary(frame).detector, [[0, 1], [1, 0]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measured": np.ones(3)}, "Say what each column sees"),
        ({"measured": np.ones((4, 2))}, "4 rows for 3 times"),
        ({"measured": np.full((3, 2), np.nan)}, "no number at all"),
        ({"measured": np.ones(3), "detector": "C"}, 'no component "C"'),
        ({"std": [1, 0]}, "std must be positive"),
    ],
)
def test_a_bad_experiment_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        binary(**options)


def test_values_are_shared_or_belong_to_one_experiment_and_zero_rates_stay():
    experiments = [binary(name="x"), binary(name="y")]
    unknowns = Unknowns.of(
        experiments, ["film_diffusion", Free("gain[1]", per_experiment=True), Free("porosity", experiments="y")]
    )
    assert unknowns.names == ["column.film_diffusion[0]", "gain[1] (x)", "gain[1] (y)", "column.porosity (y)"]
    x, y = unknowns.rebuild(experiments, unknowns.space.levels(np.array([3e-5, 2, 7, 0.25])))
    np.testing.assert_allclose([x.process.column.film_diffusion, y.process.column.film_diffusion], [[3e-5, 0]] * 2)
    np.testing.assert_allclose([x.gain, y.gain], [[1, 2], [1, 7]])
    np.testing.assert_allclose([x.process.column.porosity, y.process.column.porosity], [0.4, 0.25])


@pytest.mark.parametrize(
    ("free", "message"),
    [
        (["porosty"], 'Did you mean "porosity"'),
        ([], "names 0 values"),
        (["film_diffusion[1]"], "edge of its range"),
        (["porosity", "column.porosity"], "named twice"),
        ([Free("porosity", lower=0.5, upper=0.4)], "leave no room"),
        ([Free("porosity", start=1.5)], "outside its bounds"),
        ([Free("porosity", prior=(0.4, 0))], "positive width"),
        ([Free("porosity", experiments=["z"])], 'no experiment "z"'),
        ({"porosity": {"lowr": 0.1}}, 'Did you mean "lower"'),
    ],
)
def test_bad_free_values_are_refused(free, message):
    with pytest.raises(InputError, match=message):
        Unknowns.of([binary()], free)
