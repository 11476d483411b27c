"""Units as labs write them, and conversion between them. A unit that is not understood is never guessed.

A unit is a product of known symbols, each with a size in SI units and powers of a few dimensions. What stands above
and below the fraction bar is kept apart, so that mg/g stays a loading and does not cancel to a number.
"""

import math
import re
import unicodedata
from collections import Counter
from typing import NamedTuple, TypeVar

import numpy as np

from gprjax.core.errors import InputError

_Values = TypeVar("_Values", float, np.ndarray)

_LONGEST = 100
"""Longer text is no unit, and is not worth parsing."""
_MOLAR_VOLUME = 22_413.97
"""The millilitres that a mole of ideal gas fills at 0 °C and 1 atm (STP), in which gas loadings are often given."""
_PREFIXES = {"k": 1e3, "": 1.0, "d": 1e-1, "c": 1e-2, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}


def _family(symbol: str, size: float, prefixes: str, **powers: int) -> dict[str, tuple[float, dict[str, int]]]:
    """A symbol alone and under each of some prefixes."""
    return {prefix + symbol: (size * _PREFIXES[prefix], powers) for prefix in ("", *prefixes)}


# Each symbol's size in SI units. Molar comes after metre, so that "MM" in a header in capitals means mM.
_SYMBOLS = {
    **_family("m", 1.0, "dcmu", length=1),
    **_family("g", 1e-3, "kmunp", mass=1),
    **_family("mol", 1.0, "kmunp", amount=1),
    **_family("L", 1e-3, "dmun", length=3),
    **_family("M", 1e3, "munp", amount=1, length=-3),
    **_family("Pa", 1.0, "k", pressure=1),
    **_family("bar", 1e5, "m", pressure=1),
    **_family("S", 1.0, "mu", conductance=1),
    **_family("AU", 1.0, "m", absorbance=1),
    **_family("Da", 1e-3, "k", mass=1, amount=-1),
    "cc": (1e-6, {"length": 3}),
    "mLSTP": (1 / _MOLAR_VOLUME, {"amount": 1}),
    **{
        symbol: (size, {"pressure": 1})
        for symbol, size in {"MPa": 1e6, "hPa": 100, "atm": 101325, "psi": 6894.757293, "Torr": 101325 / 760}.items()
    },
    "mmHg": (133.322387415, {"pressure": 1}),
    **{symbol: (size, {"time": 1}) for symbol, size in {"s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600}.items()},
    "msec": (1e-3, {"time": 1}),
    "days": (86_400, {"time": 1}),
}
_ANY_CASE = {symbol.lower(): meaning for symbol, meaning in _SYMBOLS.items()}
_TEMPERATURES = {"k": (1.0, 0.0), "c": (1.0, 273.15), "f": (5 / 9, 459.67 * 5 / 9)}
_BASIS = re.compile(
    r"[\s_(-]*(?:of\s+)?(?P<word>wet|dry|settled|packed|resin|bed|column|cv|gel|slurry|adsorbent|sorbent|media?|medium"
    r"|particles?|beads?|solid|stationary|volume|phase|liquid)\b\)?",
    re.IGNORECASE,
)

_GAS_VOLUME = re.compile(r"(?:cm\^?3|cc|ml)(?P<per>/k?g)?[ ,]*\(?STP\)?", re.IGNORECASE)
_AXIS_SPELLINGS = {
    "msec": r"ms|msecs?|milliseconds?",
    "s": r"s|secs?|se[ck]onds?|sekunden",
    "min": r"mins?|minutes?|minuten",
    "h": r"h|hrs?|hours?",
    "days": r"d|days?",
    "uL": r"ul|microlit(er|re)s?",
    "mL": r"mls?|millilit(er|re)s?|cc|cm\^?3",
    "L": r"l|lit(er|re)s?",
    "m3": r"m\^?3",
    "CV": r"cvs?|bvs?|(column|bed) ?volumes?",
}


class Unit(NamedTuple):
    """A size in SI units, and the powers of what is above and below the fraction bar: mg/g is mass over mass."""

    size: float
    above: Counter[str]
    below: Counter[str]


def _plain(unit: str) -> str:
    return unicodedata.normalize("NFKC", unit).replace("μ", "u").replace("Μ", "u").replace("−", "-").strip()


def basis_words(unit: str) -> list[str]:
    """The words in a unit that say what it is per, such as "bed" in "mg/mL bed"."""
    return [match["word"].lower() for match in _BASIS.finditer(unit[:_LONGEST])]


def parse(unit: str) -> Unit | None:
    """The meaning of "mg/mL", "mol m^-3" or "mM", or None if it is not understood."""
    if len(unit) > _LONGEST:
        return None
    size, sides = 1.0, (Counter(), Counter())
    symbols = _BASIS.sub("", _GAS_VOLUME.sub(r"mLSTP\g<per>", _plain(unit)))
    for position, part in enumerate(re.split(r"/|\sper\s", symbols)):
        for word in re.split(r"[\s·*.]+", part.strip(" ()")):
            match = re.fullmatch(r"([A-Za-z]+)\^?(-?[1-3])?", word)
            meaning = match and (_SYMBOLS.get(match[1]) or _ANY_CASE.get(match[1].lower()))
            if match is None or not meaning:
                return None
            power = int(match[2] or 1) * (-1 if position else 1)
            size *= meaning[0] ** power
            for dimension, own in meaning[1].items():
                sides[own * power < 0][dimension] += abs(own * power)
    return Unit(size, *sides)


def axis_unit(text: str) -> str | None:
    """The symbol for any usual spelling of a time or a volume, such as "min" for "Minutes"; otherwise None.

    On an axis, "S" and "ms" are times, although elsewhere they may be conductances.
    """
    plain = _plain(text).lower().rstrip(".")
    return next((symbol for symbol, spellings in _AXIS_SPELLINGS.items() if re.fullmatch(spellings, plain)), None)


def is_per_adsorbent(unit: str) -> bool:
    """Whether a unit is a quantity per amount of adsorbent, such as mg/g or g/L resin, and so that of a loading."""
    meaning = parse(unit)
    if meaning is None or not meaning.above:
        return False
    return meaning.below == {"mass": 1} or bool(set(basis_words(unit)) - {"liquid", "phase", "volume"})


def rules_out_concentration(unit: str) -> bool:
    """Whether a unit, such as g, mL, min, mS/cm or °C, is known to be that of neither a concentration nor a loading."""
    meaning = parse(unit)
    if meaning is None:
        return _temperature(unit) is not None
    dimensions = {*meaning.above, *meaning.below}
    return bool(dimensions & {"time", "conductance", "absorbance"}) or not (meaning.below or "pressure" in dimensions)


def _temperature(unit: str) -> tuple[float, float] | None:
    """The slope and offset that turn a temperature in `unit` into kelvins."""
    return _TEMPERATURES.get(re.sub(r"^(°|o|deg\.?)\s*", "", _plain(unit).lower()))


def is_unit(text: str) -> bool:
    """Whether `text` is a unit that gprjax understands."""
    return text.strip() == "%" or bool(_temperature(text) or parse(text))


def same_unit(first: str, second: str) -> bool:
    """Whether two units are spelled alike, apart from case and spaces."""
    return "".join(_plain(first).lower().split()) == "".join(_plain(second).lower().split())


def factor(source: str, target: str, *, molar_mass: float | None = None, density: float | None = None) -> float:
    """What a value in `source` is multiplied by to be in `target`.

    `molar_mass` (g/mol) turns mass into moles above the bar. `density` (g/mL) turns mass into volume below it.
    """
    if same_unit(source, target):
        return 1.0
    refusal = f'Cannot convert "{source}" to "{target}"'
    old, new = parse(source), parse(target)
    if old is None or new is None:
        unknown = source if old is None else target
        raise InputError(f'{refusal}: "{unknown}" is not a unit that gprjax knows. Write it like mg/mL, mM or mol/m3.')
    result = old.size / new.size
    # Each side of the bar may trade a mass for one other dimension, at a given number of kilograms per SI unit of it.
    trades = (
        (old.above, new.above, {"amount": 1}, molar_mass, 1e-3, "the molar mass in g/mol (--molar-mass)", 1),
        (old.below, new.below, {"length": 3}, density, 1e3, "the adsorbent's density in g/mL (--density)", -1),
    )
    for before, after, other, value, to_si, name, side in trades:
        if before == after:
            continue
        if [before, after] not in ([{"mass": 1}, other], [other, {"mass": 1}]):
            raise InputError(f"{refusal}: they measure different things. Check the units.")
        if value is None or not 0 < value < math.inf:
            raise InputError(f"{refusal} without {name}. Give it as a positive number.")
        result *= (value * to_si) ** (side if "mass" in after else -side)
    return float(f"{result:.15g}")  # mg/mL to g/L is 1, not 1 + 2e-16


def comparable(first: str, second: str) -> bool:
    """Whether one unit converts to the other, at least given a molar mass and a density."""
    try:
        return bool(factor(first, second, molar_mass=1.0, density=1.0))
    except InputError:
        return False


def convert(values: _Values, source: str, target: str, **needs: float | None) -> _Values:
    """`values` from one unit to another, temperatures included. `needs` are those of `factor`."""
    old, new = _temperature(source), _temperature(target)
    if old and new and old != new:
        return (values * old[0] + old[1] - new[1]) / new[0]
    return values if old and new else values * factor(source, target, **needs)
