"""Numbers and counts as the reports print them. A missing value is `None` or NaN, and prints as nothing."""

import math
from collections.abc import Sequence

from ohdsi_rarefeat.core.numbers import MINUS as MINUS
from ohdsi_rarefeat.core.numbers import Number as Number
from ohdsi_rarefeat.core.numbers import interval as interval
from ohdsi_rarefeat.core.numbers import is_missing as is_missing
from ohdsi_rarefeat.core.numbers import number as number
from ohdsi_rarefeat.core.wording import first_few

DASH = "\N{EN DASH}"
WITHHELD = "withheld"


def whole(value: float | None) -> Number:
    return number(value, ",.0f")


def p_value(p: float | None) -> Number:
    """Two decimals, or three near 0.05 and below it.

    >>> p_value(0.256), p_value(0.0496), p_value(1e-9)
    ('0.26', '0.049', '<0.001')
    """
    if p is None or math.isnan(p):
        return Number("", None)
    if p < 0.001:
        return Number("<0.001", p)
    shown = min(p, 0.049) if p < 0.05 else p  # a significant value must not be rounded up to 0.050
    return Number(f"{shown:.3f}" if p < 0.1 else f"{shown:.2f}", p)


def bounds(n: int) -> tuple[int, int]:
    """The least and the most that an exact count, perhaps masked, can be.

    >>> bounds(-5), bounds(7)
    ((1, 4), (7, 7))
    """
    return (1, -n - 1) if n < 0 else (n, n)


def span(least: int, most: int) -> Number:
    return Number(f"{least:,}" if least == most else f"{least:,}{DASH}{most:,}", least)


def exact_count(n: int | None) -> Number:
    """A count that the gate masks but does not round.

    >>> exact_count(-5), exact_count(1234), exact_count(None)
    ('<5', '1,234', 'withheld')
    """
    if n is None:
        return Number(WITHHELD, None)
    return Number(f"<{-n:,}", 0.5) if n < 0 else Number(f"{n:,}", n)


def rounded_count(n: int | None, min_cell_count: int) -> Number:
    """A count that the gate rounded down to a multiple of the threshold.

    >>> rounded_count(10, 5) == f"10{DASH}14", rounded_count(309_235, 5), rounded_count(0, 5)
    (True, 'about 309,000', '0')
    """
    if n is None or n <= 0 or min_cell_count == 1:
        return exact_count(n)
    if n >= 2000 * min_cell_count:
        return Number(f"about {round(n, 3 - len(str(n))):,}", n)
    return span(n, n + min_cell_count - 1)


def plural(n: int, noun: str, nouns: str = "") -> str:
    """A number of things.

    >>> plural(1, "code"), plural(2000, "analysis", "analyses")
    ('1 code', '2,000 analyses')
    """
    return f"{n:,} {noun if n == 1 else nouns or noun + 's'}"


def listed(items: Sequence[str], most: int = 6) -> str:
    """A list within a sentence.

    >>> listed(["a", "b", "c"]), listed(["a", "b", "c"], most=1)
    ('a, b and c', 'a and 2 more')
    """
    if len(items) > most:
        return first_few(items, most, ", ")
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def quoted(name: str) -> str:
    return f"\N{LEFT DOUBLE QUOTATION MARK}{name}\N{RIGHT DOUBLE QUOTATION MARK}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
