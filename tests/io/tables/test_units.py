import pytest

from gprjax.core.errors import InputError
from gprjax.io.tables.units import convert


@pytest.mark.parametrize(
    ("source", "target", "needs", "value"),
    [
        ("mg/mL", "g/L", {}, 1),
        ("µg ml-1", "kg/m³", {}, 1e-3),
        ("MG/ML", "g L⁻¹", {}, 1),
        ("mM", "mol/m^3", {}, 1),
        ("M", "mmol/L (wet volume)", {}, 1000),
        ("mL/min", "m3/s", {}, 1e-6 / 60),
        ("kPa", "bar", {}, 0.01),
        ("°C", "K", {}, 274.15),
        ("g/L", "mM", {"molar_mass": 50_000}, 0.02),
        ("mM", "g/L", {"molar_mass": 50_000}, 50),
        ("mg/g", "g/L", {"density": 1.2}, 1.2),
        ("mmol/L resin", "mmol/g", {"density": 2}, 5e-4),
        ("mg/g", "mol/m3", {"density": 1.2, "molar_mass": 60_000}, 0.02),
    ],
)
def test_conversion(source, target, needs, value):
    assert convert(1.0, source, target, **needs) == pytest.approx(value, rel=1e-14)


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [("g/L", "mM", "molar mass"), ("mg/g", "g/L", "density"), ("bar", "mM", "different things"), ("ppm", "mM", "ppm")],
)
def test_nothing_is_guessed(source, target, message):
    with pytest.raises(InputError, match=message):
        convert(1.0, source, target)
