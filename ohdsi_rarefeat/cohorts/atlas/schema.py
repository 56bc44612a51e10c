"""What an ATLAS definition may hold.

Circe's own models pass over what they do not understand: a misspelt kind of record becomes "any condition", and a
filter that they lack is dropped. Either would select the wrong people without a word, so these models refuse it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, Self, cast

from circe.cohortdefinition import CohortExpressionQueryBuilder
from circe.cohortdefinition.criteria import NAMES_TO_CLASSES, DemographicCriteria
from pydantic import AfterValidator, ConfigDict, Field, model_validator

from ohdsi_rarefeat.cohorts.atlas.parts import Named, Number, Part, SetExpression
from ohdsi_rarefeat.core.errors import suggest

# No quote, backslash, comment mark or template mark, so the text stays text for every engine and for SqlRender.
_TEXT = re.compile(r"(?!.*--)[\w .,:/%+<>=()-]{0,255}")
_TEXT_TESTS = ("eq", "!eq", "startsWith", "endsWith", "contains", "!contains")
# In lower case, those of a range, a text filter, a concept set, a date adjustment and a period.
_TEST_KEYS = {
    *("op", "value", "extent", "text", "codesetid", "isexclusion"),
    *("startwith", "startoffset", "endwith", "endoffset", "startdate", "enddate"),
}
# Kinds of record, and filters, for which the pinned ohdsi-circepy writes SQL that no engine can run.
_MISCOMPILED = {
    *("Specimen", "VisitDetail", "PayerPlanPeriod", "LocationRegion"),
    *(
        "DrugExposure.DoseUnit",
        "DrugExposure.DoseUnitCS",
        "VisitOccurrence.PlaceOfServiceLocation",
        "Measurement.Abnormal",
    ),
}
_Days = Annotated[int, Field(ge=-1_000_000, le=1_000_000)]


class _ConceptSet(Named):
    id: Number = Field(alias="id")
    name: Any = Field(None, alias="name", exclude=True)
    expression: SetExpression = Field(alias="expression")


class _Filters(Part):
    """A kind of record's filters. Circe's models know them by name."""

    model_config = ConfigDict(extra="allow")

    correlated_criteria: _Group | None = None
    criteria_list: list[_Criterion] | None = None


def _checked_criterion(criterion: dict[str, _Filters]) -> dict[str, _Filters]:
    if len(criterion) != 1:
        raise ValueError("a criterion names exactly one kind of record, such as ConditionOccurrence")
    ((kind, filters),) = criterion.items()
    if kind not in NAMES_TO_CLASSES:
        raise ValueError(f"{kind!r} is no kind of record. {suggest(kind, NAMES_TO_CLASSES).rstrip('.')}")
    used = {kind, *(f"{kind}.{name}" for name, _ in _without_each(filters.model_extra or {}))}
    if broken := used & _MISCOMPILED:
        raise ValueError(f"ohdsi-circepy cannot compile {min(broken)}")
    nested = {"CriteriaList": filters.plain()["CriteriaList"]} if filters.criteria_list else {}
    if kind in ("VisitOccurrence", "DeviceExposure"):
        _require_end_dates(filters.model_extra or {})
    builder = CohortExpressionQueryBuilder()
    model = cast(Any, NAMES_TO_CLASSES[kind])
    _require_effect(filters.model_extra or {}, lambda own: builder.get_criteria_sql(model.model_validate(own | nested)))
    return criterion


def _require_end_dates(filters: dict[str, Any]) -> None:
    """The pinned ohdsi-circepy adjusts a visit's or a device's dates from its end, whichever date is named."""
    for name, value in filters.items():
        if name.lower() == "dateadjustment" and isinstance(value, dict):
            given = {str(key).lower(): str(part).lower() for key, part in value.items()}
            if (given.get("startwith"), given.get("endwith", "end_date")) != ("end_date", "end_date"):
                raise ValueError("ohdsi-circepy cannot compile this DateAdjustment from a start date")


def _checked_demographics(filters: dict[str, Any]) -> dict[str, Any]:
    sql_of = CohortExpressionQueryBuilder().get_demographic_criteria_query
    _require_effect(filters, lambda own: sql_of(DemographicCriteria.model_validate(own), "events"))
    return filters


_Criterion = Annotated[dict[str, _Filters], AfterValidator(_checked_criterion)]


def _require_effect(filters: dict[str, Any], sql_of: Callable[[dict[str, Any]], str]) -> None:
    """A filter that Circe applies changes the SQL when it is taken away."""
    for name, value in filters.items():
        if isinstance(value, dict):
            _require_sound_test(name, {str(key).lower(): part for key, part in value.items()})
    try:
        sql = sql_of(filters)
        ignored = next((name for name, rest in _without_each(filters) if sql_of(rest) == sql), None)
    except (RuntimeError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"a filter is incomplete or has an unknown operator ({error})") from None
    if ignored:
        raise ValueError(f"{ignored} is misspelt, incomplete, or a filter that ohdsi-circepy does not apply")


def _without_each(filters: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, value in filters.items():
        # ATLAS leaves a switch such as ConditionTypeExclude on after the list that it applied to is gone.
        if not (value is None or value is False or value in ([], {}) or name.endswith("TypeExclude")):
            yield name, {key: other for key, other in filters.items() if key != name}
        if isinstance(value, dict) and value.get("IsExclusion"):
            yield f"{name}.IsExclusion", filters | {name: value | {"IsExclusion": False}}
        if name.endswith("TypeExclude") and value and filters.get(name.removesuffix("Exclude")):
            yield name, filters | {name: False}


def _require_sound_test(name: str, test: dict[str, Any]) -> None:
    given = {key for key, part in test.items() if part is not None}
    if unknown := given - _TEST_KEYS:
        raise ValueError(f"{name} has the unknown key {min(unknown)!r}")
    if "text" not in given:
        needed = {"op", "value", "extent"} if str(test.get("op")).endswith("bt") else {"op", "value"}
        if given & needed and not needed <= given:
            raise ValueError(f"{name} lacks its {min(needed - given).title()}")
        return
    if "\N{REPLACEMENT CHARACTER}" in str(test["text"]):
        raise ValueError(f"the text of {name} has a character that could not be read. Save the file as UTF-8")
    if not _TEXT.fullmatch(str(test["text"])):
        raise ValueError(f"the text of {name} may hold up to 255 letters, digits, spaces and .,:/%+<>=()- but no --")
    if test.get("op") not in _TEXT_TESTS:
        raise ValueError(f"the operator of {name} must be one of {', '.join(_TEXT_TESTS)}")


class _Bound(Part):
    days: _Days | None = None
    coeff: Literal[-1, 1]


class _Window(Part):
    start: _Bound
    end: _Bound
    use_index_end: bool = False
    use_event_end: bool = False


class _EndWindow(_Window):
    use_event_end: bool = True  # ATLAS's default, which ohdsi-circepy turns to false


class _Occurrence(Part):
    type: Literal[0, 1, 2]
    count: Number
    is_distinct: bool = False
    count_column: str | None = None


class _Correlated(Part):
    criteria: _Criterion
    start_window: _Window
    end_window: _EndWindow | None = None
    occurrence: _Occurrence
    restrict_visit: bool = False
    ignore_observation_period: bool = False


class _Group(Part):
    type: Literal["ALL", "ANY", "AT_LEAST", "AT_MOST"]
    count: Number | None = None
    criteria_list: list[_Correlated] = Field(default_factory=list)
    demographic_criteria_list: list[Annotated[dict[str, Any], AfterValidator(_checked_demographics)]] = Field(
        default_factory=list
    )
    groups: list[_Group] = Field(default_factory=list)

    @model_validator(mode="after")
    def _counted(self) -> Self:
        if self.type.startswith("AT_") and self.count is None:
            raise ValueError(f"a group of type {self.type} needs a Count")
        if not self.type.startswith("AT_"):
            self.count = None  # a stale 0 would change the join
        return self


class _Rule(Named):
    expression: _Group = Field(alias="expression")


class _Limit(Part):
    type: Literal["First", "Last", "All"]


class _Observed(Part):
    prior_days: _Days
    post_days: _Days


class _Primary(Part):
    criteria_list: Annotated[list[_Criterion], Field(min_length=1)]
    observation_window: _Observed
    primary_criteria_limit: _Limit


class _Collapse(Part):
    collapse_type: Literal["ERA"] = "ERA"
    era_pad: _Days = 0


class _DateOffset(Part):
    date_field: Literal["StartDate", "EndDate"]
    offset: _Days


class _CustomEra(Part):
    drug_codeset_id: Number
    gap_days: _Days = 0
    offset: _Days = 0
    days_supply_override: _Days | None = None


class _EndStrategy(Part):
    date_offset: _DateOffset | None = None
    custom_era: _CustomEra | None = None


class _Dates(Part):
    start_date: str | None = None
    end_date: str | None = None


class Definition(Part):
    """The JSON that ATLAS shows on a cohort's Export tab."""

    primary_criteria: _Primary
    concept_sets: list[_ConceptSet] = Field(default_factory=list)
    additional_criteria: _Group | None = None
    qualified_limit: _Limit = _Limit.model_construct(type="First")
    expression_limit: _Limit = _Limit.model_construct(type="First")
    # Circe gives each rule a bit in a floating-point sum.
    inclusion_rules: Annotated[list[_Rule], Field(max_length=52)] = Field(default_factory=list)
    end_strategy: _EndStrategy | None = None
    censoring_criteria: list[_Criterion] = Field(default_factory=list)
    collapse_settings: _Collapse = _Collapse()
    censor_window: _Dates | None = None
    title: Any = Field(None, exclude=True)
    cdm_version_range: Any = Field(None, exclude=True)
