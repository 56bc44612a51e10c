"""Units of measurement, by their UCUM codes, and the conversions that hold whatever is measured.

A mass never becomes an amount of substance, and one ratio never another: mmol/mol is no multiple of %.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from ohdsi_rarefeat.cdm import vocabulary
from ohdsi_rarefeat.cdm.database import Cdm

NO_UNIT = "none"


class _Scale(NamedTuple):
    """A value in this unit is `value * factor + offset` in the base unit of its kind."""

    kind: str
    factor: float
    offset: float = 0.0


class Conversion(NamedTuple):
    """A value becomes `value * factor + shift`."""

    factor: float
    shift: float = 0.0


_PREFIXES = {"k": 1e3, "": 1.0, "d": 1e-1, "c": 1e-2, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}
_METRIC = {
    "g": "mass",
    "m": "length",
    "L": "volume",
    "l": "volume",
    "mol": "amount",
    "eq": "equivalents",
    "U": "enzyme units",
    "[iU]": "international units",
    "[IU]": "international units",
    "Pa": "pressure",
}
_POUND = 453.59237
_INCH = 0.0254
_US_INCH = 1 / 39.37
_SIMPLE = {
    **{prefix + atom: _Scale(kind, factor) for atom, kind in _METRIC.items() for prefix, factor in _PREFIXES.items()},
    **{f"10*{power}": _Scale("number", 10.0**power) for power in (3, 6, 9, 12)},
    "[lb_av]": _Scale("mass", _POUND),
    "[lb_us]": _Scale("mass", _POUND),
    "[oz_av]": _Scale("mass", _POUND / 16),
    "[in_i]": _Scale("length", _INCH),
    "[ft_i]": _Scale("length", 12 * _INCH),
    "[in_us]": _Scale("length", _US_INCH),
    "[ft_us]": _Scale("length", 12 * _US_INCH),
    "m2": _Scale("area", 1.0),
    "cm2": _Scale("area", 1e-4),
    "mm3": _Scale("volume", 1e-6),
    "mm[Hg]": _Scale("pressure", 133.322),
    "s": _Scale("time", 1.0),
    "min": _Scale("time", 60.0),
    "h": _Scale("time", 3600.0),
    "%": _Scale("percent", 1.0),
}
_TEMPERATURES = {"Cel": _Scale("temperature", 1.0), "[degF]": _Scale("temperature", 5 / 9, -160 / 9)}
# An extract's concept table often lacks the units, so the commonest are known by their ids.
COMMON_UNITS = {
    8541: "/min",
    8554: "%",
    8582: "cm",
    8636: "g/L",
    8713: "g/dL",
    8748: "ug/L",
    8753: "mmol/L",
    8840: "mg/dL",
    8848: "10*3/uL",
    8876: "mm[Hg]",
    9529: "kg",
    9531: "kg/m2",
    586323: "Cel",
}


@cache
def _scale_of(unit: str) -> _Scale | None:
    numerator, slash, denominator = unit.partition("/")
    if not slash:
        return _SIMPLE.get(unit) or _TEMPERATURES.get(unit)
    above = _SIMPLE.get(numerator) if numerator else _Scale("number", 1.0)
    below = _SIMPLE.get(denominator)
    if above is None or below is None:
        return None
    return _Scale(f"{above.kind} per {below.kind}", above.factor / below.factor)


def is_known(unit: str) -> bool:
    return _scale_of(unit) is not None


def converted(values: np.ndarray, unit: str, target: str) -> np.ndarray | None:
    """The values in the unit `target`, or None if that depends on what was measured.

    >>> converted(np.array([1.5]), "g/L", "mg/dL").tolist(), converted(np.array([1.5]), "mmol/L", "mg/dL")
    ([150.0], None)
    """
    if unit == target:
        return values
    ours = _scale_of(unit)
    theirs = _scale_of(target)
    if ours is None or theirs is None or ours.kind != theirs.kind:
        return None
    exact = (values * ours.factor + ours.offset - theirs.offset) / theirs.factor
    # Rounding to 12 digits undoes the error of the arithmetic, so that equal values in two units stay equal.
    scale = 10.0 ** (11 - np.floor(np.log10(np.abs(exact), out=np.zeros_like(exact), where=exact != 0)))
    return np.round(exact * scale) / scale


def conversions_to(target: str) -> dict[str, Conversion]:
    """Every unit that `converted` can turn into `target`, by its code.

    >>> conversions_to("kg")["g"]
    Conversion(factor=0.001, shift=0.0)
    """
    conversions = {}
    if theirs := _scale_of(target):
        ratios = (f"{above}/{below}" for above in ["", *_SIMPLE] for below in _SIMPLE if "/" in target)
        for unit in [*_SIMPLE, *_TEMPERATURES, *ratios]:
            ours = _scale_of(unit)
            if ours and ours.kind == theirs.kind:
                shift = (ours.offset - theirs.offset) / theirs.factor
                conversions[unit] = Conversion(ours.factor / theirs.factor, shift)
    return conversions | {target: Conversion(1.0)}


def unit_codes(cdm: Cdm, concept_ids: Iterable[int]) -> dict[int, str]:
    """The code of each unit concept. One that the vocabulary lacks goes by its id."""
    ids = set(concept_ids)
    found = vocabulary.concepts(cdm, ids - COMMON_UNITS.keys())
    codes = dict(zip(found.concept_id.tolist(), found.code.tolist(), strict=True)) | COMMON_UNITS
    return {each: codes.get(each, f"concept {each}") for each in ids}
