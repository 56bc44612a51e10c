"""The JSON for ATLAS's windows, counted criteria and groups of criteria."""

from collections.abc import Sequence
from datetime import date
from typing import Any

Json = dict[str, Any]
_EXACTLY = 0
_AT_LEAST = 2


def dates(first: date | None, last: date | None) -> Json:
    if first and last:
        return {"Op": "bt", "Value": str(first), "Extent": str(last)}
    return {"Op": "gte" if first else "lte", "Value": str(first or last)}


def window(first: int | None, last: int | None) -> Json:
    """Days from the start of the index event. None leaves that side open."""

    def bound(day: int | None, open_side: int) -> Json:
        return {"Coeff": open_side} if day is None else {"Days": abs(day), "Coeff": -1 if day < 0 else 1}

    return {"Start": bound(first, -1), "End": bound(last, 1), "UseIndexEnd": False, "UseEventEnd": False}


def counted(criterion: Json, first: int | None, last: int, *, at_least: int, while_observed: bool = False) -> Json:
    """A criterion that is met on so many days of a window. With `at_least` 0, it must not be met at all."""
    occurrence: Json = {"Type": _AT_LEAST if at_least else _EXACTLY, "Count": at_least}
    if at_least > 1:
        occurrence |= {"IsDistinct": True, "CountColumn": "START_DATE"}
    return {
        "Criteria": criterion,
        "StartWindow": window(first, last),
        "IgnoreObservationPeriod": not while_observed,
        "Occurrence": occurrence,
    }


def some(
    criteria: Sequence[Json], first: int | None, last: int, *, at_least: int = 1, while_observed: bool = False
) -> Json:
    """A group that is met by a record of any of the criteria."""
    return group(
        "ANY", [counted(each, first, last, at_least=at_least, while_observed=while_observed) for each in criteria]
    )


def none(criteria: Sequence[Json], first: int | None, last: int) -> Json:
    """A group that is met if there is no record of any of the criteria."""
    return group("ALL", [counted(each, first, last, at_least=0) for each in criteria])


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
