"""Reading dates and times from text, in the forms that leave no doubt about the day."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

DayOrder = Literal["day first", "month first"]
"""How a column writes dates such as 01/02/2024."""

_TO_ISO = [
    (r"^(\d{4})[/.]?(\d\d)[/.]?(\d\d)(\b|T)", r"\1-\2-\3\4"),
    (r"(:\d\d(\.\d+)?) ?(Z|UTC|[+-]\d\d(:?\d\d)?)$", r"\1"),  # the calendar day counts as it is written
    (r"(\.\d{6})\d+", r"\1"),
]
_ISO = r"^\d{4}-\d\d-\d\d([ T]\d\d(:\d\d(:\d\d(\.\d+)?)?)?)?$"
_DAY_AND_TIME = r"(?s)^(?P<day>.*?)(?:(?:,? +|[T:])(?P<time>\d\d?:\d\d.*))?$"
_YEAR_LAST = r"^\s*(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/]\d{4}\b"

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {form: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for form in (name, name[:3])}
_YEAR = r"(?P<year>\d{4})"
_MONTH = r"(?P<month>\d\d?)"
_MONTH_NAME = f"(?P<month>{'|'.join(_MONTHS)})"
_DAY = r"(?P<day>\d\d?)"
_CLEAR_FORMS = (
    rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
    rf"{_DAY}\. ?{_MONTH}\. ?{_YEAR}",  # with dots, the day always comes first
    rf"{_DAY}[-/ ]?{_MONTH_NAME}[-/ ]?{_YEAR}",
    rf"{_MONTH_NAME} +{_DAY},? +{_YEAR}",
    rf"{_YEAR}[-/ ]{_MONTH_NAME}[-/ ]{_DAY}",
)
_DAY_FORMS: dict[DayOrder | None, Sequence[str]] = {
    "day first": (rf"{_DAY}[-/]{_MONTH}[-/]{_YEAR}", *_CLEAR_FORMS),
    "month first": (rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}", *_CLEAR_FORMS),
    None: (*_CLEAR_FORMS, rf"{_DAY}[-/](?P<month>(?P=day))[-/]{_YEAR}"),  # 01/01/2024 is one day in either order
}
_MINUTES = r":(?P<minute>[0-5]\d)(:(?P<second>[0-5]\d(\.\d+)?))?"
_TIME_FORMS = (rf"(?P<hour>[01]?\d|2[0-3]){_MINUTES}", rf"(?P<hour>0?[1-9]|1[0-2]){_MINUTES} ?(?P<half>[ap]m)")
_REMEMBERED = 100_000  # more than the days of a century, or the seconds of a day


def day_order(text: pa.Array) -> DayOrder | None:
    """The order that a column's first telling date shows: one with a number over 12, which can be no month.

    >>> day_order(pa.array(["01/02/2024", "01/31/2024"])), day_order(pa.array(["01/02/2024"]))
    ('month first', None)
    """
    numbers = pc.extract_regex(text, _YEAR_LAST).drop_null()
    first = numbers.field("first").cast(pa.int8())
    second = numbers.field("second").cast(pa.int8())
    telling = first.filter(pc.xor(pc.greater(first, 12), pc.greater(second, 12)))
    if not len(telling):
        return None
    return "day first" if telling[0].as_py() > 12 else "month first"


def timestamps(text: pa.Array, order: DayOrder | None) -> pa.Array:
    """Trimmed text as timestamps. Raises `ValueError` if a value cannot be read.

    >>> timestamps(pa.array(["3NOV1941:9:05 PM"]), None).to_pylist()
    [datetime.datetime(1941, 11, 3, 21, 5)]
    """
    for pattern, replacement in _TO_ISO:
        text = pc.replace_substring_regex(text, pattern, replacement)
    is_other = pc.invert(pc.match_substring_regex(text, _ISO)).fill_null(False)
    iso = pc.if_else(is_other, None, text).cast(pa.timestamp("us"))
    return pc.replace_with_mask(iso, is_other, _other_forms(text.filter(is_other), order))


def _other_forms(text: pa.Array, order: DayOrder | None) -> pa.Array:
    """Days and times are read apart, because each repeats far more often than the two together."""
    parts = pc.extract_regex(text, _DAY_AND_TIME)
    days = parts.field("day").dictionary_encode()
    times = parts.field("time").dictionary_encode()
    midnights = pa.array([_midnight(day, order) for day in days.dictionary.to_pylist()], pa.timestamp("us"))
    elapsed = pa.array([_since_midnight(time) for time in times.dictionary.to_pylist()], pa.duration("us"))
    return pc.add(midnights.take(days.indices), elapsed.take(times.indices))


@lru_cache(_REMEMBERED)
def _midnight(day: str, order: DayOrder | None) -> datetime:
    found = _first_match(day, _DAY_FORMS[order])
    month = found["month"].lower()
    return datetime(int(found["year"]), _MONTHS.get(month) or int(month), int(found["day"]))


@lru_cache(_REMEMBERED)
def _since_midnight(text: str) -> timedelta:
    if not text:
        return timedelta()
    found = _first_match(text, _TIME_FORMS)
    hours = int(found["hour"])
    if half := found.groupdict().get("half"):
        hours = hours % 12 + (12 if half.lower() == "pm" else 0)
    return timedelta(hours=hours, minutes=int(found["minute"]), seconds=float(found["second"] or 0))


def _first_match(text: str, forms: Sequence[str]) -> re.Match[str]:
    for form in forms:
        if found := re.fullmatch(form, text, re.IGNORECASE | re.ASCII):
            return found
    raise ValueError
