"""The steps of the attrition table: what each is called, and whom it removes."""

from collections.abc import Callable, Iterator
from datetime import date
from typing import NamedTuple

from ohdsi_rarefeat.cdm.dialect import between
from ohdsi_rarefeat.cohorts.settings import CohortSettings, Criterion

GENDER_CONCEPTS = {"female": 8532, "male": 8507}
OLDEST = 150


class Step(NamedTuple):
    description: str
    fails: str
    """A SQL test over `facts`, true for those whom the step removes. It may assume the earlier steps."""


def describe_entry(cohort: CohortSettings, label: str) -> str:
    """The first step, which is to have an entry event."""
    record = f"{'' if cohort.repeats else 'first '}record of {label}"
    return f"The end of a {record}" if cohort.index == "end" else f"A {record}"


def describe_criterion(criterion: Criterion, label: str, *, is_required: bool) -> str:
    """A step of `require` or of `exclude`.

    >>> describe_criterion(Criterion(event="gout", from_day=-365, at_least=2), "gout", is_required=False)
    'Fewer than 2 days with a record of gout on days -365 to 0'
    """
    if criterion.at_least == 1:
        amount = "A" if is_required else "No"
    else:
        amount = f"{'At least' if is_required else 'Fewer than'} {criterion.at_least:,} days with a"
    if criterion.from_day is not None:
        when = f"on days {criterion.from_day:,} to {criterion.to_day:,}"
    else:
        when = f"on or before {f'day {criterion.to_day:,}' if criterion.to_day else 'the index date'}"
    return f"{amount} record of {label} {when}"


def entry_steps(cohort: CohortSettings, date_sql: Callable[[date], str]) -> Iterator[Step]:
    """The steps about the index date and the person."""
    start = cohort.index_start
    end = cohort.index_end
    if start or end:
        outside = [f"index_date {sign} {date_sql(day)}" for sign, day in (("<", start), (">", end)) if day]
        yield Step(f"Index date {_span(start, end, 'on or after', 'on or before')}", " OR ".join(outside))
    yield Step("Index date inside an observation period", "start_day IS NULL OR death_day < 0")
    yield Step("Year of birth recorded", f"age IS NULL OR age < 0 OR age > {OLDEST}")
    if cohort.min_age is not None or cohort.max_age is not None:
        ages = _span(cohort.min_age, cohort.max_age, "at least", "at most")
        yield Step(f"Age {ages}", f"NOT ({between('age', cohort.min_age, cohort.max_age)})")
    if cohort.sex:
        yield Step(cohort.sex.capitalize(), f"COALESCE(gender_concept_id, 0) <> {GENDER_CONCEPTS[cohort.sex]}")
    if days := cohort.washout_period:
        yield Step(f"Observed for {days:,} days before the index date", f"start_day > {-days}")


def _span(first: object, last: object, only_first: str, only_last: str) -> str:
    if first is None or last is None:
        return f"{only_last} {last}" if first is None else f"{only_first} {first}"
    return f"from {first} to {last}"
