import numpy as np
import pytest

import gprjax
from gprjax.binding import Langmuir
from gprjax.column import (
    Column,
    Feed,
    FiniteVolumes,
    Galerkin,
    Grid,
    LangmuirBinding,
    LinearBinding,
    Process,
    Shells,
    Solver,
    StericMassAction,
    Tank,
)
from gprjax.core.errors import InputError

BED = {"length": 0.1, "diameter": 0.01, "porosity": 0.4, "dispersion": 1e-7}
PORES = {**BED, "particle_radius": 4e-5, "particle_porosity": 0.6, "film_diffusion": 1e-5}
FEED = Feed.pulse([1.0, 2.0], 10, 100, 1e-8)


def test_a_salt_gradient():
    feed = Feed.load_wash_elute((10, [50, 1]), (80, [50, 0]), (100, [100, 0], [300, 0]), flow=[1e-8, 2e-8, 1e-8])
    np.testing.assert_allclose(feed.switch_times, [0, 10, 90, 190])
    np.testing.assert_allclose(feed([0, 10, 90, 140, 190]), [[50, 1], [50, 0], [100, 0], [200, 0], [300, 0]])


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Column(**BED | {"porosity": 40}), "fraction"),
        (lambda: Column(**BED | {"length": -1}), "length must be positive"),
        (lambda: Column(**BED | {"dispersion": np.nan}), "dispersion"),
        (lambda: Column(**BED, area=1e-4), "either diameter"),
        (lambda: Column(**BED, pore_diffusion=1e-10), "no effect without film_diffusion"),
        (lambda: Column(**PORES, surface_diffusion=1e-12), "without pore_diffusion"),
        (lambda: Feed([10, 0], [1, 0], 1e-8), "durations"),
        (lambda: Feed([10, 10], [[1, 0]], 1e-8), "one row per section"),
        (lambda: Feed([10, 10], [1, 0], [1e-8] * 3), "one per section"),
        (lambda: Feed.pulse(1.0, 100, 50, 1e-8), "end - duration"),
        (lambda: Process(Column(**BED), FEED, [0, 200]), "Lengthen the feed"),
        (lambda: Process(Column(**BED), FEED, [5, 3]), "Sort"),
        (lambda: Process(Column(**BED | {"dispersion": [1e-7] * 3}), FEED), "one per component"),
        (lambda: Process(Column(**BED, binding=LinearBinding(1, 1)), FEED), "1 component"),
        (lambda: Process(Column(**BED, binding=Langmuir([1, 1], [1, 1])), FEED), r"Binding\(isotherm, kkin\)"),
        (lambda: Process(Tank(1e-6, binding=LinearBinding([1, 1], 1)), FEED), "solid_volume"),
        (lambda: Process(Column(**PORES, pore_diffusion=1e-10), FEED, solver=Solver(Grid(Galerkin(4)))), "radial grid"),
        (lambda: Process(Column(**BED), FEED).with_column(porousity=0.3), "porosity"),
        (lambda: FiniteVolumes(10**6), "20,000"),
        (lambda: Shells(2, (0, 0.7, 0.5)), "edges"),
        (lambda: LangmuirBinding(1, 1, 1, nbound=[1, 2]), "nbound"),
        (lambda: gprjax.simulate("column.json"), "cadet.read"),
    ],
)
def test_mistakes_are_named(build, words):
    with pytest.raises(InputError, match=words):
        build()


def test_swapping_the_binding_drops_loadings_that_no_longer_apply():
    exchange = StericMassAction(1.0, 1.0, 4.0, 5.0, 1200.0)
    process = Process(Column(**BED, binding=exchange, initial_c=[50, 0], initial_q=[1200, 0]), FEED)
    assert process.with_binding(exchange).column.initial_q is not None
    assert process.with_binding(LinearBinding([1, 1], 1)).column.initial_q is None
    assert "without pores" in process.summary()


def test_values_have_paths():
    process = Process(Column(**PORES, binding=LinearBinding([1, 2], 1)), FEED, upstream=Tank(1e-7))
    params, rebuild = gprjax.parameters(process, ["column.porosity", "ka[1]", "upstream.0.volume", "durations"])
    assert len(params) == 4
    assert rebuild({**params, "column.porosity": 0.0}).column.porosity == 0.5


def test_the_share_of_solid():
    assert Column(**BED).solid_share == pytest.approx(0.6)
    assert Column(**PORES).solid_share == pytest.approx(0.6 * 0.4)
