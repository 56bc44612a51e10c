"""Writes a cohort's rules as an ATLAS definition, and notes what is lost on the way."""

from collections.abc import Iterator
from datetime import date
from typing import Any

from ohdsi_rarefeat.cdm.tables import CONDITIONS, DRUGS, PROCEDURES
from ohdsi_rarefeat.cohorts.atlas.compiler import expression_of
from ohdsi_rarefeat.cohorts.atlas.concept_sets import Vocabulary
from ohdsi_rarefeat.cohorts.concept_sets import TABLES_OF_DOMAIN
from ohdsi_rarefeat.cohorts.follow_up import Requirement
from ohdsi_rarefeat.cohorts.rules import Rules
from ohdsi_rarefeat.cohorts.settings import DEATH, AtlasCohort, CohortTable

Json = dict[str, Any]
# By table, ATLAS's name for its records and for their source concept.
_KINDS = {
    CONDITIONS: ("ConditionOccurrence", "ConditionSourceConcept"),
    PROCEDURES: ("ProcedureOccurrence", "ProcedureSourceConcept"),
    DRUGS: ("DrugExposure", "DrugSourceConcept"),
    "observation": ("Observation", "ObservationSourceConcept"),
    "measurement": ("Measurement", "MeasurementSourceConcept"),
}
_OLDEST = 150


class DefinitionWriter:
    """Writes one definition. Afterwards, `limits` holds a sentence for each way in which it differs from the rules."""

    def __init__(self, rules: Rules, vocabulary: Vocabulary, *, codes_resolved: bool) -> None:
        self.rules = rules
        self.vocabulary = vocabulary
        self.codes_resolved = codes_resolved
        self.limits: list[str] = []
        self._concept_sets: list[Json] = []
        self._criteria: dict[str, list[Json]] = {DEATH: [{"Death": {}}]}

    def target(self) -> Json:
        cohort = self.rules.cohort
        if not isinstance(cohort.entry, str):
            rules = "; ".join(["Only a person's first start date", *(step.description for step in self.rules.steps)])
            self.limits.append(f"The study applies these rules on top of the definition, which lacks them: {rules}.")
            return self._as_given(cohort.entry)
        entry = self._records(cohort.entry)
        if cohort.first == "in_period" and cohort.index_start:
            since = {"OccurrenceStartDate": _dates(cohort.index_start, None)}
            entry = [{kind: filters | since for kind, filters in each.items()} for each in entry]
        inclusion = [*self._entry_rules(entry), *self._criterion_rules(), *self._follow_up_rules()]
        self.limits.append(
            "ATLAS takes observation periods and death rows as they are. The study merges periods that overlap or "
            "touch, and uses the earliest death."
        )
        definition = self._definition(entry, "First", prior_days=cohort.washout_period)
        return definition | {"InclusionRules": [{"name": name, "expression": group} for name, group in inclusion]}

    def outcome(self) -> Json:
        event = self.rules.outcome.event
        if not isinstance(event, str):
            return self._as_given(event)
        definition = self._definition(self._records(event), "All")
        what = "deaths" if event == DEATH else "records"
        self.limits.append(f"ATLAS leaves out {what} that lie outside every observation period. The study counts them.")
        return definition | {"EndStrategy": {"DateOffset": {"DateField": "StartDate", "Offset": 0}}}

    def _as_given(self, event: AtlasCohort | CohortTable) -> Json:
        if isinstance(event, AtlasCohort):
            return expression_of(event.atlas)
        self.limits.append(
            f"ATLAS cannot read cohort {event.id} of the table {event.table}, so this definition selects nobody. "
            "Each site must fill that table before it runs the study."
        )
        nothing = self._add_set(self.rules.sources.label(event), [])
        return self._definition([{"ConditionOccurrence": {"CodesetId": nothing}}], "First")

    def _definition(self, entry: list[Json], limit: str, prior_days: int = 0) -> Json:
        return {
            "cdmVersionRange": ">=5.0.0",
            "ConceptSets": self._concept_sets,
            "PrimaryCriteria": {
                "CriteriaList": entry,
                "ObservationWindow": {"PriorDays": prior_days, "PostDays": 0},
                "PrimaryCriteriaLimit": {"Type": limit},
            },
            "QualifiedLimit": {"Type": limit},
            "ExpressionLimit": {"Type": limit},
            "InclusionRules": [],
            "CensoringCriteria": [],
            "CollapseSettings": {"CollapseType": "ERA", "EraPad": 0},
            "CensorWindow": {},
        }

    def _entry_rules(self, entry: list[Json]) -> Iterator[tuple[str, Json]]:
        cohort = self.rules.cohort
        # ATLAS's "first" is the first with enough observation, which would let a later record take the index's place.
        yield "No earlier entry record, observed or not", _none(entry, None, -1)
        if cohort.index_start or cohort.index_end:
            period = {"OccurrenceStartDate": _dates(cohort.index_start, cohort.index_end)}
            yield "Index date in the study period", _group("ALL", demographics=[period])
        yield "Alive on the index date", _none(self._records(DEATH), None, -1)
        youngest = cohort.min_age or 0
        oldest = _OLDEST if cohort.max_age is None else cohort.max_age
        ages = {"Age": {"Op": "bt", "Value": youngest, "Extent": oldest}}
        yield f"Age from {youngest} to {oldest}", _group("ALL", demographics=[ages])

    def _criterion_rules(self) -> Iterator[tuple[str, Json]]:
        cohort = self.rules.cohort
        for opening, group, criteria in (("A", _some, cohort.require), ("No", _none, cohort.exclude)):
            for criterion in criteria:
                name = f"{opening} record of {self.rules.describe(criterion)}"
                if isinstance(criterion.event, str):
                    yield name, group(self._records(criterion.event), criterion.from_day, criterion.to_day)
                else:
                    self.limits.append(f'ATLAS cannot refer to another cohort, so the rule "{name}" is left out.')

    def _follow_up_rules(self) -> Iterator[tuple[str, Json]]:
        event = self.rules.outcome.event
        for requirement in self.rules.requirements:
            name = requirement.description
            if not requirement.spares_cases:
                yield name, self._meets(requirement)
            elif isinstance(event, str):
                case = self.rules.findings["outcome_day"]
                is_case = _some(self._records(event), case.from_day, case.to_day)
                yield name, _group("ANY", groups=[self._meets(requirement), is_case])
            else:
                self.limits.append(f'ATLAS cannot refer to another cohort, so the rule "{name}" is left out.')

    def _meets(self, requirement: Requirement) -> Json:
        if requirement.until == "death_day":
            return _none(self._records(DEATH), None, requirement.day - 1)
        period = _counted({"ObservationPeriod": {}}, None, 0, present=True)
        return _group("ALL", [period | {"EndWindow": _window(requirement.day, None) | {"UseEventEnd": True}}])

    def _records(self, event: str) -> list[Json]:
        """Criteria of which a record of the event meets at least one."""
        if event not in self._criteria:
            concept_set, label = self.rules.sources.sets[event], self.rules.sources.label(event)
            standard, source = self.vocabulary.standard_items(concept_set), self.vocabulary.source_items(concept_set)
            kinds = [_KINDS[table] for table in TABLES_OF_DOMAIN[concept_set.domain]]
            by_concept = self._add_set(label, standard)
            self._criteria[event] = [{kind: {"CodesetId": by_concept}} for kind, _ in kinds]
            if source:
                by_source = self._add_set(f"{label} (source codes)", source)
                self._criteria[event] += [{kind: {column: by_source}} for kind, column in kinds]
            self.limits += self._code_limits(event, is_empty=not (standard or source))
        return self._criteria[event]

    def _code_limits(self, event: str, *, is_empty: bool) -> Iterator[str]:
        concept_set, label = self.rules.sources.sets[event], self.rules.sources.label(event)
        if any(concept_set.codes.values()):
            if not self.codes_resolved:
                yield f"Only the standard concepts of {label} are included: no database resolved its codes (--cdm)."
            elif unknown := self.vocabulary.unknown_codes(concept_set):
                yield f"These codes of {label} are left out, since the vocabulary lacks them: {', '.join(unknown)}."
            yield f"ATLAS cannot read source values, so it misses records of {label} that have no concept."
        if excluded := ", ".join(map(str, self.vocabulary.excluded_codes(concept_set))):
            yield f"ATLAS keeps the records of {excluded} in {label} where their standard concept matches."
        if is_empty:
            yield f"No concept is left for {label}, so ATLAS finds no record of it."

    def _add_set(self, name: str, items: list[Json]) -> int:
        self._concept_sets.append({"id": len(self._concept_sets), "name": name[:255], "expression": {"items": items}})
        return len(self._concept_sets) - 1


def _dates(first: date | None, last: date | None) -> Json:
    if first and last:
        return {"Op": "bt", "Value": str(first), "Extent": str(last)}
    return {"Op": "gte" if first else "lte", "Value": str(first or last)}


def _window(first: int | None, last: int | None) -> Json:
    def bound(day: int | None, open_side: int) -> Json:
        return {"Coeff": open_side} if day is None else {"Days": abs(day), "Coeff": -1 if day < 0 else 1}

    return {"Start": bound(first, -1), "End": bound(last, 1), "UseIndexEnd": False, "UseEventEnd": False}


def _counted(criterion: Json, first: int | None, last: int, *, present: bool) -> Json:
    return {
        "Criteria": criterion,
        "StartWindow": _window(first, last),
        "IgnoreObservationPeriod": True,
        "Occurrence": {"Type": 2, "Count": 1} if present else {"Type": 0, "Count": 0},  # at least 1, or exactly 0
    }


def _some(criteria: list[Json], first: int | None, last: int) -> Json:
    return _group("ANY", [_counted(each, first, last, present=True) for each in criteria])


def _none(criteria: list[Json], first: int | None, last: int) -> Json:
    return _group("ALL", [_counted(each, first, last, present=False) for each in criteria])


def _group(
    kind: str,
    criteria: list[Json] | None = None,
    demographics: list[Json] | None = None,
    groups: list[Json] | None = None,
) -> Json:
    return {
        "Type": kind,
        "CriteriaList": criteria or [],
        "DemographicCriteriaList": demographics or [],
        "Groups": groups or [],
    }
