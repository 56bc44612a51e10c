"""The cohort half of a study file."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, StringConstraints, Tag, WithJsonSchema, model_validator

from ohdsi_rarefeat.core.settings import Settings

ConceptId = Annotated[int, Field(gt=0, lt=2**63)]
Day = Annotated[int, Field(ge=-50_000, le=50_000)]
Code = Annotated[
    str,
    StringConstraints(strip_whitespace=True, pattern="^[A-Za-z0-9][A-Za-z0-9 ._/*%+!†\N{EN DASH}-]{0,49}$"),
    WithJsonSchema({"type": ["string", "number"]}),
]
DEATH = "death"


def _no_number(value: Any) -> Any:
    if isinstance(value, int | float) or (isinstance(value, str) and value.isdecimal()):
        raise ValueError("write the date as YYYY-MM-DD")  # pydantic would read seconds since 1970
    return value


Date = Annotated[date, BeforeValidator(_no_number)]


class ConceptSet(Settings):
    """Standard concepts and source codes. A row matches by either."""

    label: str | None = None
    """What the report calls it."""
    domain: Literal["diagnosis", "condition", "procedure", "drug", "observation", "measurement"] = "diagnosis"
    """Where to look. `diagnosis` is the condition, observation, procedure and measurement tables."""
    concepts: tuple[ConceptId, ...] = ()
    """Standard concepts, with their descendants."""
    exact_concepts: tuple[ConceptId, ...] = ()
    """Standard concepts without their descendants."""
    excluded_concepts: tuple[ConceptId, ...] = ()
    """Taken out of the concepts above, with their descendants. A source concept takes out the rows of its code."""
    codes: dict[str, tuple[Code, ...]] = Field(default_factory=dict)
    """Codes by vocabulary, with their sub-codes. ICD and ATC codes may be ranges."""

    @property
    def listed_concepts(self) -> tuple[int, ...]:
        """Every concept id that the set names, the excluded ones too."""
        return (*self.concepts, *self.exact_concepts, *self.excluded_concepts)

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.concepts or self.exact_concepts or any(self.codes.values())):
            raise ValueError("a concept set needs concepts or codes")
        return self


class CohortTable(Settings):
    """The start dates of one cohort in an existing OHDSI cohort table."""

    table: Annotated[str, StringConstraints(min_length=1, max_length=400)]
    """As `schema.table`."""
    id: Annotated[int, Field(ge=-(2**63), lt=2**63)]
    """The cohort_definition_id."""
    label: str | None = None
    """What the report calls it."""


class AtlasCohort(Settings):
    """The start dates of a cohort defined in ATLAS."""

    atlas: Annotated[dict[str, Any], WithJsonSchema({"type": ["string", "object"]})]
    """The definition's JSON. A study file gives the path of the JSON file, relative to itself."""
    label: str | None = None
    """What the report calls it."""


def _kind_of_event(value: Any) -> str:
    if isinstance(value, AtlasCohort) or (isinstance(value, dict) and "atlas" in value):
        return "(atlas)"
    return "(table)" if isinstance(value, CohortTable | dict) else "(name)"


Event = Annotated[
    Annotated[str, Tag("(name)")] | Annotated[CohortTable, Tag("(table)")] | Annotated[AtlasCohort, Tag("(atlas)")],
    Discriminator(_kind_of_event),
]
"""The name of a concept set, `death`, or a cohort."""


class Criterion(Settings):
    """An event within some days of the index date."""

    event: Event
    """The name of a concept set, `death`, or a cohort."""
    from_day: Day | None = None
    """The first day that counts. By default, any time before."""
    to_day: Day = 0
    """The last day that counts."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.from_day is not None and self.from_day > self.to_day:
            raise ValueError("from_day must not come after to_day")
        return self


class CohortSettings(Settings):
    """Who is studied. Each rule is a step of the attrition table."""

    entry: Event
    """The index date is a person's first such event."""
    first: Literal["ever", "in_period"] = "ever"
    """With `ever`, an event before `index_start` rules the person out. With `in_period` it is passed over."""
    index_start: Date | None = None
    """The earliest index date, as YYYY-MM-DD."""
    index_end: Date | None = None
    """The latest index date."""
    min_age: Annotated[int, Field(ge=0, le=150)] | None = None
    """Age is the index year less the year of birth."""
    max_age: Annotated[int, Field(ge=0, le=150)] | None = None
    """The oldest age that is kept."""
    washout_period: Annotated[Day, Field(ge=0)] = 0
    """Days of observation needed before the index date."""
    require: tuple[Criterion, ...] = ()
    """Events that a member must have."""
    exclude: tuple[Criterion, ...] = ()
    """Events that a member must not have."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.index_start and self.index_end and self.index_start > self.index_end:
            raise ValueError("index_start must not come after index_end")
        if self.max_age is not None and (self.min_age or 0) > self.max_age:
            raise ValueError("min_age must not exceed max_age")
        return self


class OutcomeSettings(Settings):
    """What is predicted, in days after the index date or after each record."""

    event: Event
    """The name of a concept set, `death`, or a cohort."""
    risk_window_start: Annotated[Day, Field(ge=0)] = 1
    """The first day at risk. Every look-back window must end before it."""
    risk_window_end: Day
    """The last day at risk."""
    require_time_at_risk: bool = True
    """Keep only those observed to the end of the risk window. If the outcome is death, its cases always stay."""
    include_all_outcomes: bool = False
    """Keep cases even if they were observed for less."""

    @property
    def keeps_every_case(self) -> bool:
        return self.include_all_outcomes or self.event == DEATH

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.risk_window_start > self.risk_window_end:
            raise ValueError("risk_window_start must not come after risk_window_end")
        return self
