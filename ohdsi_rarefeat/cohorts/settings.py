"""The cohort half of a study file."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    SerializerFunctionWrapHandler,
    StringConstraints,
    Tag,
    WithJsonSchema,
    model_serializer,
    model_validator,
)

from ohdsi_rarefeat.cohorts.atlas.set_exports import with_export
from ohdsi_rarefeat.core.settings import Settings

ConceptId = Annotated[int, Field(gt=0, lt=2**63)]
Day = Annotated[int, Field(ge=-50_000, le=50_000)]
Code = Annotated[
    str,
    StringConstraints(strip_whitespace=True, pattern="^[A-Za-z0-9][A-Za-z0-9 ._/*%+!†\N{EN DASH}-]{0,49}$"),
    WithJsonSchema({"type": ["string", "number"]}),
]
Domain = Literal["diagnosis", "condition", "procedure", "drug", "observation", "measurement", "visit"]
DEATH = "death"
# Without this, pydantic collects an error for every item of a long, bad list.
_FAIL_FAST = Field(fail_fast=True)
ConceptIds = Annotated[tuple[ConceptId, ...], _FAIL_FAST]
Codes = Annotated[tuple[Code, ...], _FAIL_FAST]


def _no_number(value: object) -> object:
    if isinstance(value, int | float) or (isinstance(value, str) and value.isdecimal()):
        raise ValueError("write the date as YYYY-MM-DD")  # pydantic would read seconds since 1970
    return value


Date = Annotated[date, BeforeValidator(_no_number)]


class ConceptSet(Settings):
    """Standard concepts and source codes. A row matches by either."""

    label: str | None = None
    """What the report calls it."""
    domain: Domain = "diagnosis"
    """Where to look. `diagnosis` is the condition, observation, procedure and measurement tables."""
    concepts: ConceptIds = ()
    """Standard concepts, with their descendants."""
    exact_concepts: ConceptIds = ()
    """Standard concepts without their descendants."""
    excluded_concepts: ConceptIds = ()
    """Taken out of the concepts above, with their descendants. A source concept takes out the rows of its code."""
    excluded_exact_concepts: ConceptIds = ()
    """Taken out without their descendants."""
    codes: dict[str, Codes] = Field(default_factory=dict, fail_fast=True)
    """Codes by vocabulary, with their sub-codes. ICD and ATC codes may be ranges."""
    atlas: Annotated[None, WithJsonSchema({"type": ["string", "object"]})] = Field(default=None, exclude=True)
    """The path of a concept set's JSON from ATLAS, relative to the study file. Its items join the lists above."""

    @property
    def listed_concepts(self) -> tuple[int, ...]:
        """Every concept id that the set names, the excluded ones too."""
        return (*self.concepts, *self.exact_concepts, *self.excluded_concepts, *self.excluded_exact_concepts)

    @model_validator(mode="before")
    @classmethod
    def _with_atlas_items(cls, content: object) -> object:
        """Only the ids are kept, so the design does not depend on the export's names or their order."""
        if isinstance(content, dict) and content.get("atlas") is not None:
            return with_export(content | {"atlas": None}, content["atlas"])
        return content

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


def _kind_of_event(value: object) -> str:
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
    at_least: Annotated[int, Field(ge=1, le=10_000)] = 1
    """On how many different days the event must be recorded."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.from_day is not None and self.from_day > self.to_day:
            raise ValueError("from_day must not come after to_day")
        return self


class CohortSettings(Settings):
    """Who is studied. Each rule is a step of the attrition table."""

    entry: Event
    """The event that gives the index date."""
    index: Literal["start", "end"] = "start"
    """With `end`, an entry event is dated by its end, such as the discharge."""
    first: Literal["ever", "in_period", "every"] = "ever"
    """With `ever`, the first event is the entry, and one before `index_start` rules the person out. With `in_period` \
that one is passed over. With `every`, each day with the event is an entry."""
    index_start: Date | None = None
    """The earliest index date, as YYYY-MM-DD."""
    index_end: Date | None = None
    """The latest index date."""
    min_age: Annotated[int, Field(ge=0, le=150)] | None = None
    """Age is the index year less the year of birth."""
    max_age: Annotated[int, Field(ge=0, le=150)] | None = None
    """The oldest age that is kept."""
    sex: Literal["female", "male"] | None = None
    """Keep only this sex."""
    washout_period: Annotated[Day, Field(ge=0)] = 0
    """Days of observation needed before the index date."""
    require: Annotated[tuple[Criterion, ...], _FAIL_FAST] = ()
    """Events that a member must have."""
    exclude: Annotated[tuple[Criterion, ...], _FAIL_FAST] = ()
    """Events that a member must not have."""
    sample: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """Keep at most this many persons, drawn by the study's `seed` from those who meet every rule."""

    @property
    def repeats(self) -> bool:
        """Whether a person may enter several times."""
        return self.first == "every"

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.index_start and self.index_end and self.index_start > self.index_end:
            raise ValueError("index_start must not come after index_end")
        if self.max_age is not None and (self.min_age or 0) > self.max_age:
            raise ValueError("min_age must not exceed max_age")
        return self


_WITHOUT_CENSORING: dict[str, Any] = {"competing": [], "remove_prior_outcomes": False, "min_time_at_risk": 0}
"""The defaults of a study that sets `require_time_at_risk`, as every study of format 1 does."""


class OutcomeSettings(Settings):
    """What is predicted, in days after the index date or after each record."""

    event: Event
    """The name of a concept set, `death`, or a cohort."""
    risk_window_start: Annotated[Day, Field(ge=0)] = 1
    """The first day at risk. Every look-back window must end before it."""
    risk_window_end: Day
    """The last day at risk."""
    competing: Annotated[tuple[Event, ...], Field(max_length=20)] = (DEATH,)
    """Events after which the outcome can no longer happen. If `death` is not among them, it censors."""
    remove_prior_outcomes: bool = True
    """Leave out those who had the outcome before the risk window, unless the outcome is the entry event itself."""
    min_time_at_risk: Annotated[Day, Field(ge=0)] = 1
    """Leave out those who leave the database before they have been at risk for this many days."""
    require_time_at_risk: bool | None = None
    """`true` keeps only those observed to the end of the risk window, and `false` takes those who left for non-cases. \
Either turns off censoring and the defaults of the three settings above. In format 1 it is `true` by default."""
    include_all_outcomes: bool = False
    """Keep cases even if they were observed for less than is asked. If the outcome is death, they always stay."""

    @property
    def censors(self) -> bool:
        """Whether those who leave the database early stay in the study, with the time for which they were observed."""
        return self.require_time_at_risk is None

    @property
    def competing_events(self) -> tuple[Event, ...]:
        return tuple(event for event in self.competing if event != self.event)

    @property
    def keeps_every_case(self) -> bool:
        return self.include_all_outcomes or self.event == DEATH

    def departures(self) -> dict[str, Any]:
        """The settings that differ from the defaults of format 1. A design's hash is made of them."""
        defaults = _WITHOUT_CENSORING | {"require_time_at_risk": True}
        settings = self.model_dump(mode="json", exclude_defaults=True)
        settings |= self.model_dump(mode="json", include=set(defaults))
        return _without(settings, defaults)

    @model_validator(mode="before")
    @classmethod
    def _with_defaults_of_its_kind(cls, content: object) -> object:
        if isinstance(content, dict) and content.get("require_time_at_risk") is not None:
            return _WITHOUT_CENSORING | content
        return content

    @model_serializer(mode="wrap")
    def _without_unused_settings(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Otherwise a copy of the study in which censoring is turned on would not get the defaults that go with it."""
        return dump(self) if self.censors else _without(dump(self), _WITHOUT_CENSORING)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.risk_window_start > self.risk_window_end:
            raise ValueError("risk_window_start must not come after risk_window_end")
        if self.min_time_at_risk > self.risk_window_end - self.risk_window_start + 1:
            raise ValueError("min_time_at_risk must not exceed the number of days in the risk window")
        if self.competing and not self.censors:
            raise ValueError("competing events need censoring. Write format_version: 2 and remove require_time_at_risk")
        return self


def _without(settings: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in defaults or value != defaults[name]}
