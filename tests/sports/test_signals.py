import numpy as np
import pytest

from sports import InputError
from sports.signals import compatible, convert


@pytest.mark.parametrize(
    ("unit", "to", "value"),
    [
        ("KM/H", "m/s", 1 / 3.6),
        ("G", "m/s²", 9.80665),
        ("g", "kg", 0.001),
        ("°", "rad", np.pi / 180),
        ("psi", "kPa", 6.894757),
        ("spm", "Hz", 1 / 60),
        ("mmol/L", "mmol/l", 1),
    ],
)
def test_units_convert_within_their_quantity(unit, to, value):
    assert convert(np.ones(1), unit, to) == pytest.approx([value])


@pytest.mark.parametrize(("unit", "to"), [("bar", "%"), ("furlongs", "m"), ("mmol/L", "mg/dL")])
def test_units_of_different_or_unknown_quantities_do_not(unit, to):
    assert not compatible(unit, to)
    with pytest.raises(InputError, match=unit):
        convert(np.ones(1), unit, to)


def test_temperatures_convert_about_their_own_zeros():
    assert convert(np.array([32.0, 212.0]), "°F", "degC") == pytest.approx([0, 100])
    assert convert(np.array([20.0]), "C", "K") == pytest.approx([293.15])
