"""Numbers as the reports and the commands print them. A missing value is `None` or NaN, and prints as nothing."""

import math
from typing import Self

MINUS = "\N{MINUS SIGN}"


class Number(str):
    """Text that a table sets flush right and sorts by `value`."""

    value: float | None

    def __new__(cls, text: str, value: float | None) -> Self:
        made = super().__new__(cls, text)
        made.value = value if text else None
        return made


def is_missing(value: float | None) -> bool:
    return value is None or math.isnan(value)


def number(value: float | None, form: str = ".3f") -> Number:
    """A number in one of Python's formats, with a true minus sign and none before a zero.

    >>> number(-0.0001), number(1234, ","), number(0.5, ".0%"), number(None)
    ('0.000', '1,234', '50%', '')
    """
    if value is None or math.isnan(value):
        return Number("", None)
    text = format(value, form).replace("inf", "\N{INFINITY}")
    if not text.strip("+-0.%"):
        text = text.lstrip("+-")
    return Number(text.replace("-", MINUS), value)


def interval(value: float | None, lower: float | None, upper: float | None, form: str = ".3f") -> Number:
    """An estimate and its interval.

    >>> interval(0.8, 0.75, 0.85, ".2f")
    '0.80 (0.75 to 0.85)'
    """
    point = number(value, form)
    if not point or is_missing(lower) or is_missing(upper):
        return point
    return Number(f"{point} ({number(lower, form)} to {number(upper, form)})", value)
