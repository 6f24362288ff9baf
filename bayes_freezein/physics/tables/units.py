"""Units as people write them, and their sizes in powers of GeV."""

import math
import re
from enum import Enum
from typing import NamedTuple


class Quantity(Enum):
    """What a column measures. The value is the unit of a column that states none."""

    ENERGY = "GeV"
    AREA = "GeV^-2"
    RATE = "GeV^4"
    NUMBER = "1"


class Unit(NamedTuple):
    """A unit's size in powers of GeV. Its `quantity` is None if no column can have it, as for cm^3/s."""

    quantity: Quantity | None
    size: float = 1.0


_PICOBARN = 2.568189e-9  # GeV^-2
_CENTIMETRE = math.sqrt(_PICOBARN * 1e36)  # GeV^-1
_SECOND = 2.99792458e10 * _CENTIMETRE

# For each dimension, the spellings of each symbol, and its size. Energies, lengths and times are kept apart
# because in natural units cm^3/s would pass for a cross section.
_SYMBOLS = {
    "energy": {
        "(?-i:meV)|milli-?electron[ -]?volts?": 1e-12,  # only this exact spelling: mev and MEV are MeV
        "eV|electron[ -]?volts?": 1e-9,
        "keV|kilo-?electron[ -]?volts?": 1e-6,
        "MeV|mega-?electron[ -]?volts?": 1e-3,
        "GeV|giga-?electron[ -]?volts?": 1.0,
        "TeV|tera-?electron[ -]?volts?": 1e3,
        "(?-i:PeV)": 1e6,
        "K(?!_)|kelvins?": 8.617333262e-14,
    },
    # Known only so that they are refused by name. Mb may be a megabarn, or mb with a capital.
    "other": {"(?-i:Mb|[mMG]K)|[npuµμ]eV|[yz]b|(?:yocto|zepto|kilo|mega)barns?|c|joules?|ergs?|celsius": math.nan},
    "area": {
        "ab|abarns?|atto[ -]?barns?": _PICOBARN * 1e-6,
        "fb|fbarns?|femto[ -]?barns?": _PICOBARN * 1e-3,
        "pb|pbarns?|pico[ -]?barns?": _PICOBARN,
        "nb|nbarns?|nano[ -]?barns?": _PICOBARN * 1e3,
        "(?:[uµμ]|mu|micro)[ -]?b(?:arns?)?": _PICOBARN * 1e6,
        "mb|mbarns?|milli[ -]?barns?": _PICOBARN * 1e9,
        "b|barns?": _PICOBARN * 1e12,
    },
    "length": {
        "fm": _CENTIMETRE * 1e-13,
        "cm|centimet(?:re|er)s?": _CENTIMETRE,
        "m|met(?:re|er)s?": _CENTIMETRE * 1e2,
    },
    "time": {"s|sec|seconds?": _SECOND},
}
_QUANTITIES = {
    (): Quantity.NUMBER,
    (("energy", 1),): Quantity.ENERGY,
    (("energy", -2),): Quantity.AREA,
    (("area", 1),): Quantity.AREA,
    (("length", 2),): Quantity.AREA,
    (("energy", 4),): Quantity.RATE,
    (("length", -3), ("time", -1)): Quantity.RATE,
}

_SYMBOL = "(?:" + "|".join(spelling for sizes in _SYMBOLS.values() for spelling in sizes) + ")(?![a-z])"
_TERM = rf"{_SYMBOL}(?:\^?[+-]?\d(?!\d))?"  # GeV, GeV^-2, cm2
_JOINT = r"\s*[/*]\s*| per |(?<=\d)[ ._]?"  # a space joins only after a power, so that "GeV pb" is two units
_NOT_FIRST = r"(?:[cf]?m|s|sec|seconds?|c|\w*met(?:re|er)s?)(?![a-z^\d]|-\d)"  # as in E_cm/GeV and sqrt_s/GeV
UNIT = rf"(?<![a-z])(?:1\s*/\s*)?(?!{_NOT_FIRST}){_TERM}(?:(?:{_JOINT}){_TERM})*"
"""A product of symbols and their powers. Like every pattern here, it ignores case and is for `plain` text."""
FACTOR = r"(?:\d+\.?\d*e[+-]?\d+|10\^[+-]?\d+|10*(?![\d.])|0\.0*1)"
"""A number that scales a unit: 1e-3, 10^-3, 1000 or 0.001."""

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_REWRITES = (
    (r"\s\s+", "  "),
    (r"\\(?:times|cdot)|[×·⋅]", "*"),
    (r"\\[,;! ]|(?<=\S)~(?=\S)", " "),  # LaTeX's spaces
    (r"\\(?:mathrm|textrm|text|rm|left|right) ?|[\\${}]", ""),
    (r"(?<=\w)\*\*(?=[\d(+-])", "^"),
    (r"\^\(([+-]?\d+)\)", r"^\1"),
    (r"/\s*\(([a-z]+\^?\d?)[ *]+([a-z]+\^?\d?)\)", r"/\1/\2"),  # 1/(cm^3 s)
    (r"(?i)\bsquare (\w+)|\b(\w+) squared\b", r"\1\2^2"),
    (r"\b([kMGT]e) V", r"\1V"),
    (r"(?i)\bcubic (\w+)", r"\1^3"),
    (r"(?i)\binverse |(?<=\[)/", "1/"),
    (r"(?<=[A-Za-z])(?=[kMGT]eV|[PF]b\b)|(?i:(?<=sigma)|(?<=xsec))(?=[fpn]b\b)", "_"),  # TempMeV, sigmapb
)


def plain(text: str) -> str:
    """The text with LaTeX, superscripts and other ways to write a power reduced to the form GeV^-2."""
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺]+", lambda power: "^" + power[0].translate(_SUPERSCRIPTS), text)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


def parse(text: str) -> Unit | None:
    """The unit that a `plain` text such as "10^-3 pb" spells, or None if it is anything else."""
    match = re.fullmatch(rf"(?:in )?(?:units of )?(?P<factor>{FACTOR})??[ *]*(?P<unit>{UNIT})?", text.strip(), re.I)
    if not match or not text.strip():
        return None
    size = float((match["factor"] or "1").replace("10^", "1e"))
    powers = []
    for divides, symbol, exponent in re.findall(rf"(/|per )?\s*({_SYMBOL})\^?([+-]?\d)?", match["unit"] or "", re.I):
        dimension, symbol_size = _look_up(symbol)
        power = int(exponent or 1) * (-1 if divides else 1)
        size *= symbol_size**power
        powers.append((dimension, power))
    return Unit(_QUANTITIES.get(tuple(sorted(powers))), size)


def _look_up(symbol: str) -> tuple[str, float]:
    """A symbol's dimension and size, from the first spelling that fits."""
    return next(
        (dimension, size)
        for dimension, sizes in _SYMBOLS.items()
        for spelling, size in sizes.items()
        if re.fullmatch(spelling, symbol, re.I)
    )
