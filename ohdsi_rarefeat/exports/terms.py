"""A model's covariates, as the facts from which `values.sql.jinja` writes a query for each.

The queries give whole numbers where they can, since some databases round others. The R script then applies `divisor`.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from ohdsi_rarefeat.cohorts.settings import AtlasCohort, CohortTable
from ohdsi_rarefeat.core.errors import InputError
from ohdsi_rarefeat.core.measured import MISSING_SUFFIX
from ohdsi_rarefeat.exports.code_rules import CodeRules
from ohdsi_rarefeat.exports.groups import ALL_TIME, Days
from ohdsi_rarefeat.features.covariate_settings import EventCovariate, MeasurementCovariate
from ohdsi_rarefeat.features.covariates import Covariate, demographics, units
from ohdsi_rarefeat.features.covariates.counted import PAST_YEAR, EventInWindow, VisitCount
from ohdsi_rarefeat.features.covariates.measurements import LastValue
from ohdsi_rarefeat.features.covariates.scores import Score, condition_sets
from ohdsi_rarefeat.fitting.model_files import SavedMeasurement

OWN_COHORTS = "#rf_cohorts"
_NO_AGE_LIMIT = 999


@dataclass(frozen=True)
class Term:
    """One column of covariates."""

    kind: ClassVar[str]
    name: str
    label: str
    is_binary: bool = field(default=True, kw_only=True)
    divisor: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class AgeTerm(Term):
    kind = "age_power"
    power: int


@dataclass(frozen=True)
class BandTerm(Term):
    kind = "age_band"
    youngest: int
    oldest: int


@dataclass(frozen=True)
class PersonTerm(Term):
    kind = "person"
    column: str
    concept: int
    with_descendants: bool


@dataclass(frozen=True)
class ScoreTerm(Term):
    kind = "score"
    points_by_set: Mapping[int, int]
    point_from_ages: tuple[int, ...]
    female_points: int


@dataclass(frozen=True)
class EventTerm(Term):
    kind = "event"
    set_id: int
    counts_days: bool


@dataclass(frozen=True)
class CohortTerm(Term):
    kind = "cohort"
    table: str
    cohort_id: int
    days: Days
    counts_days: bool


@dataclass(frozen=True)
class VisitTerm(Term):
    kind = "visit_count"
    days: Days


@dataclass(frozen=True)
class ValueTerm(Term):
    kind = "last_value"
    set_id: int
    stand_in: float
    plausible: tuple[float, float] | None
    conversions: Mapping[str, units.Conversion]
    """By the code of the unit that is converted."""


@dataclass(frozen=True)
class NoValueTerm(Term):
    kind = "no_value"
    set_id: int


@dataclass
class TermWriter:
    """Turns covariates into terms. It adds their concept sets to `rules`, and lists their `atlas_cohorts`."""

    rules: CodeRules
    measured: Mapping[str, SavedMeasurement]
    atlas_cohorts: list[AtlasCohort] = field(default_factory=list)

    def terms(self, covariate: Covariate) -> list[Term]:
        name = covariate.name
        match covariate:
            case demographics.AgePower():
                return [_age(name)]
            case demographics.AgeBand():
                return list(_bands(covariate))
            case demographics.PersonConcept():
                return [PersonTerm(name, name, covariate.column, covariate.concept, covariate.with_descendants)]
            case Score():
                return [self._score(covariate)]
            case EventInWindow():
                return [self._event(covariate.settings, f"{name}: {covariate.definition()}")]
            case VisitCount():
                return [VisitTerm(name, f"{name}: {covariate.definition()}", Days.of(PAST_YEAR), is_binary=False)]
            case LastValue() if name in self.measured:
                return self._last_value(covariate.settings)
        return []

    def _score(self, score: Score) -> Term:
        points = {
            self.rules.add_concept_set(condition_sets()[name], Days(ALL_TIME, -1), codes_are_fallback=True): points
            for name, points in score.condition_points.items()
        }
        label = f"{score.name}: {score.definition()}"
        ages = score.point_from_ages
        return ScoreTerm(score.name, label, points, ages, score.female_points, is_binary=False, divisor=score.divisor)

    def _event(self, settings: EventCovariate, label: str) -> Term:
        days = Days.of(settings.window)
        if isinstance(settings.event, str):
            set_id = self.rules.add_concept_set(self.rules.columns.study.concept_sets[settings.event], days)
            return EventTerm(settings.name, label, set_id, settings.count, is_binary=not settings.count)
        table, cohort_id = self._place_of(settings.event)
        return CohortTerm(settings.name, label, table, cohort_id, days, settings.count, is_binary=not settings.count)

    def _place_of(self, cohort: AtlasCohort | CohortTable) -> tuple[str, int]:
        """The table and the id under which the exported SQL finds a cohort."""
        if isinstance(cohort, AtlasCohort):
            self.atlas_cohorts.append(cohort)
            return OWN_COHORTS, len(self.atlas_cohorts)
        if not re.fullmatch(r"\w+(\.\w+){0,2}", cohort.table):
            raise InputError(
                f"OHDSI-SQL cannot name the cohort table {cohort.table!r}. "
                "Fit the model with a table whose name has only letters, digits and underscores."
            )
        return cohort.table, cohort.id

    def _last_value(self, settings: MeasurementCovariate) -> list[Term]:
        name = settings.name
        saved = self.measured[name]
        concept_set = self.rules.columns.study.concept_sets[settings.measurement]
        set_id = self.rules.add_concept_set(concept_set, Days.of(settings.window))
        conversions = units.conversions_to(saved.unit or units.NO_UNIT)
        conversions |= {unit: units.Conversion(factor) for unit, factor in settings.unit_factors.items()}
        label = f"{name}: the last value, in the unit {saved.unit or units.NO_UNIT}, or else {saved.stand_in:g}"
        return [
            ValueTerm(name, label, set_id, saved.stand_in, settings.plausible, conversions, is_binary=False),
            NoValueTerm(name + MISSING_SUFFIX, name + MISSING_SUFFIX, set_id),
        ]


def _age(name: str) -> Term:
    power = demographics.AGE_POWERS[name]
    scaled = f"(years - {demographics.CENTRAL_AGE}) / {demographics.YEARS_PER_UNIT}"
    label = f"{name}: {scaled}" if power == 1 else f"{name}: ({scaled})^{power}"
    return AgeTerm(name, label, power, is_binary=False, divisor=demographics.YEARS_PER_UNIT**power)


def _bands(bands: demographics.AgeBand) -> Iterator[Term]:
    starts = [-_NO_AGE_LIMIT, *bands.cuts]
    following = [*bands.cuts, _NO_AGE_LIMIT]
    for name, youngest, next_start in zip(bands.band_names, starts, following, strict=True):
        yield BandTerm(name, name, youngest, next_start - 1)
