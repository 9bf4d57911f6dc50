"""The units of measure that answers are compared in, and how they convert."""

from decimal import Decimal
from typing import NamedTuple


class Unit(NamedTuple):
    """A value in this unit is `value * size + zero` in the first unit of its dimension."""

    dimension: str
    size: Decimal
    zero: Decimal = Decimal(0)


_SIZES = {
    "mass": {"gram": "1", "milligram": "0.001", "kilogram": "1e3", "tonne": "1e6"}
    | {"ounce": "28.349523125", "pound": "453.59237"},
    "length": {"meter": "1", "millimeter": "0.001", "centimeter": "0.01", "kilometer": "1e3"}
    | {"inch": "0.0254", "foot": "0.3048", "yard": "0.9144", "mile": "1609.344"},
    "area": {"square-meter": "1", "square-kilometer": "1e6", "hectare": "1e4"}
    | {"square-foot": "0.09290304", "acre": "4046.8564224", "square-mile": "2589988.110336"},
    "volume": {"liter": "1", "milliliter": "0.001", "centiliter": "0.01"}
    | {"fluid-ounce": "0.0295735295625", "gallon": "3.785411784"},
    "duration": {"second": "1", "millisecond": "0.001", "minute": "60", "hour": "3600", "day": "86400"}
    | {"week": "604800", "month": "2629746", "year": "31556952"},
    "digital": {"kilobyte": "1", "megabyte": "1e3", "gigabyte": "1e6", "terabyte": "1e9"},
    "speed": {"kilometer-per-hour": "1", "meter-per-second": "3.6", "mile-per-hour": "1.609344"},
    "power": {"watt": "1", "kilowatt": "1e3", "horsepower": "745.7"},
    "concentr": {"percent": "1"},
}
UNITS = {name: Unit(dimension, Decimal(size)) for dimension, sizes in _SIZES.items() for name, size in sizes.items()}
"""The units by their names in CLDR. Any other unit's name is taken for a currency's."""
UNITS["fahrenheit"] = Unit("temperature", Decimal(1))
UNITS["celsius"] = Unit("temperature", Decimal("1.8"), Decimal(32))


def dimensions(units: frozenset[str]) -> set[str]:
    return {UNITS[name].dimension if name in UNITS else "money" for name in units}


def converted(value: Decimal, source: frozenset[str], target: frozenset[str]) -> list[Decimal]:
    """The value in the target units: one result for each pair of units that measure the same dimension."""
    pairs = [(UNITS[one], UNITS[other]) for one in source & UNITS.keys() for other in target & UNITS.keys()]
    return [
        (value * one.size + one.zero - other.zero) / other.size
        for one, other in pairs
        if one.dimension == other.dimension
    ]
