"""The JSON for ATLAS's windows, counted criteria and groups of criteria."""

from collections.abc import Sequence
from datetime import date
from typing import Any

Json = dict[str, Any]
_EXACTLY = 0
_AT_MOST = 1
_AT_LEAST = 2
ONCE = {"Type": _AT_LEAST, "Count": 1}


def dates(first: date | None, last: date | None) -> Json:
    if first and last:
        return {"Op": "bt", "Value": str(first), "Extent": str(last)}
    return {"Op": "gte" if first else "lte", "Value": str(first or last)}


def window(first: int | None, last: int | None) -> Json:
    """Days from the start of the index event. None leaves that side open."""

    def bound(day: int | None, open_side: int) -> Json:
        return {"Coeff": open_side} if day is None else {"Days": abs(day), "Coeff": -1 if day < 0 else 1}

    return {"Start": bound(first, -1), "End": bound(last, 1), "UseIndexEnd": False, "UseEventEnd": False}


def counted(criterion: Json, first: int | None, last: int, occurrence: Json = ONCE) -> Json:
    """A criterion with a window, and how often it must be met there."""
    return {
        "Criteria": criterion,
        "StartWindow": window(first, last),
        "IgnoreObservationPeriod": True,
        "Occurrence": occurrence,
    }


def some(
    criteria: Sequence[Json], first: int | None, last: int, *, at_least: int = 1, while_observed: bool = False
) -> Json:
    """A group that is met if any of the criteria has a record on `at_least` days."""
    found = (counted(each, first, last, _occurrence(_AT_LEAST, at_least)) for each in criteria)
    return group("ANY", [each | {"IgnoreObservationPeriod": not while_observed} for each in found])


def none(criteria: Sequence[Json], first: int | None, last: int, *, tolerated: int = 0) -> Json:
    """A group that is met if no criterion has a record on more than `tolerated` days."""
    return group("ALL", [counted(each, first, last, _occurrence(_AT_MOST, tolerated)) for each in criteria])


def group(
    kind: str, criteria: Sequence[Json] = (), *, demographics: Sequence[Json] = (), groups: Sequence[Json] = ()
) -> Json:
    """`kind` is ALL or ANY."""
    return {
        "Type": kind,
        "CriteriaList": list(criteria),
        "DemographicCriteriaList": list(demographics),
        "Groups": list(groups),
    }


def _occurrence(kind: int, count: int) -> Json:
    if count == 0:
        return {"Type": _EXACTLY, "Count": 0}
    if (kind, count) == (_AT_LEAST, 1):
        return ONCE
    return {"Type": kind, "Count": count, "IsDistinct": True, "CountColumn": "START_DATE"}
