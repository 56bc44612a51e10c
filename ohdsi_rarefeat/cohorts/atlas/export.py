"""Writes a cohort's rules as an ATLAS definition, and notes what is lost on the way."""

from collections.abc import Iterator

from ohdsi_rarefeat.cdm.tables import END_DATES
from ohdsi_rarefeat.cohorts.atlas.compiler import expression_of
from ohdsi_rarefeat.cohorts.atlas.concept_sets import Vocabulary
from ohdsi_rarefeat.cohorts.atlas.groups import Json, counted, dates, group, none, some, window
from ohdsi_rarefeat.cohorts.atlas.records import KINDS, RecordWriter
from ohdsi_rarefeat.cohorts.follow_up import Requirement
from ohdsi_rarefeat.cohorts.rules import Rules
from ohdsi_rarefeat.cohorts.settings import DEATH, AtlasCohort, CohortTable, Criterion
from ohdsi_rarefeat.cohorts.steps import GENDER_CONCEPTS, OLDEST

Rule = tuple[str, Json]
"""An inclusion rule's name and its group of criteria."""
_ONE_DAY = {"EndStrategy": {"DateOffset": {"DateField": "StartDate", "Offset": 0}}}
"""Without it a cohort lasts to the end of observation, and swallows the person's later entries."""
_AT_END = {"DateAdjustment": {"StartWith": "END_DATE", "StartOffset": 0, "EndWith": "END_DATE", "EndOffset": 0}}
_KINDS_WITH_ENDS = {KINDS[table][0] for table in END_DATES}


class DefinitionWriter:
    """Writes one definition. Afterwards, `limits` holds a sentence for each way in which it differs from the rules."""

    def __init__(self, rules: Rules, vocabulary: Vocabulary) -> None:
        self.rules = rules
        self.limits: list[str] = []
        self.records = RecordWriter(rules.sources, vocabulary, self.limits)

    def target(self) -> Json:
        cohort = self.rules.cohort
        if not isinstance(cohort.entry, str):
            rules = "; ".join(self.rules.descriptions)
            self.limits.append(f"The study applies these rules on top of the definition, which lacks them: {rules}.")
            return self._as_given(cohort.entry)
        entry = self._entry(cohort.entry)
        inclusion = [*self._entry_rules(entry), *self._criterion_rules(), *self._follow_up_rules()]
        self.limits.append(
            "ATLAS takes observation periods and death rows as they are. The study merges periods that overlap or "
            "touch, and uses the earliest death."
        )
        if cohort.sample:
            self.limits.append(f"ATLAS selects everyone. The study draws at most {cohort.sample:,} of those persons.")
        limit = "All" if cohort.repeats else "First"
        definition = _definition(entry, self.records.concept_sets, limit, prior_days=cohort.washout_period)
        definition["InclusionRules"] = [{"name": name, "expression": rule} for name, rule in inclusion]
        return definition | _ONE_DAY if cohort.repeats else definition

    def outcome(self) -> Json:
        outcome = self.rules.outcome
        if outcome.censors:
            competing = ", ".join(map(self.rules.sources.label, outcome.competing_events)) or "none"
            self.limits.append(f"The definition holds neither the censoring nor the competing events ({competing}).")
        if not isinstance(outcome.event, str):
            return self._as_given(outcome.event)
        definition = every_day_with(self.records.criteria(outcome.event), self.records.concept_sets)
        if not outcome.censors:
            what = "deaths" if outcome.event == DEATH else "records"
            self.limits.append(
                f"ATLAS leaves out {what} that lie outside every observation period. The study counts them."
            )
        return definition

    def _as_given(self, event: AtlasCohort | CohortTable) -> Json:
        if isinstance(event, AtlasCohort):
            return expression_of(event.atlas)
        self.limits.append(
            f"ATLAS cannot read cohort {event.id} of the table {event.table}, so this definition selects nobody. "
            "Each site must fill that table before it runs the study."
        )
        nothing = self.records.add_set(self.rules.sources.label(event), [])
        return _definition([{"ConditionOccurrence": {"CodesetId": nothing}}], self.records.concept_sets, "First")

    def _entry(self, event: str) -> list[Json]:
        cohort = self.rules.cohort
        entry = self.records.criteria(event)
        if cohort.index == "end":
            entry = [_with(each, _AT_END) if each.keys() & _KINDS_WITH_ENDS else each for each in entry]
            self.limits.append("ATLAS has its own rules for an entry record whose end is missing or before its start.")
        if cohort.first == "in_period" and cohort.index_start:
            entry = [_with(each, {"OccurrenceStartDate": dates(cohort.index_start, None)}) for each in entry]
        return entry

    def _entry_rules(self, entry: list[Json]) -> Iterator[Rule]:
        cohort = self.rules.cohort
        if not cohort.repeats:
            # ATLAS's "first" is the first with enough observation, so a later record could take the index's place.
            yield "No earlier entry record, observed or not", none(entry, None, -1)
        if cohort.index_start or cohort.index_end:
            period = {"OccurrenceStartDate": dates(cohort.index_start, cohort.index_end)}
            yield "Index date in the study period", group("ALL", demographics=[period])
        yield "Alive on the index date", none(self.records.criteria(DEATH), None, -1)
        youngest = cohort.min_age or 0
        oldest = OLDEST if cohort.max_age is None else cohort.max_age
        ages = {"Age": {"Op": "bt", "Value": youngest, "Extent": oldest}}
        yield f"Age from {youngest} to {oldest}", group("ALL", demographics=[ages])
        if cohort.sex:
            gender = self.records.vocabulary.concept(GENDER_CONCEPTS[cohort.sex])
            yield cohort.sex.capitalize(), group("ALL", demographics=[{"Gender": [gender]}])

    def _criterion_rules(self) -> Iterator[Rule]:
        for criterion in self.rules.cohort.require:
            yield from self._criterion_rule(criterion, is_required=True)
        for criterion in self.rules.cohort.exclude:
            yield from self._criterion_rule(criterion, is_required=False)

    def _criterion_rule(self, criterion: Criterion, *, is_required: bool) -> Iterator[Rule]:
        name = self.rules.describe(criterion, is_required=is_required)
        if not isinstance(criterion.event, str):
            self._leave_out(name)
            return
        records = self.records.criteria(criterion.event)
        if criterion.at_least > 1 and len(records) > 1:
            self.limits.append(
                f'For the rule "{name}", ATLAS counts the days in each table, and those found by source codes, apart. '
                "The study counts them together."
            )
        if is_required:
            yield name, some(records, criterion.from_day, criterion.to_day, at_least=criterion.at_least)
        else:
            yield name, none(records, criterion.from_day, criterion.to_day, tolerated=criterion.at_least - 1)

    def _follow_up_rules(self) -> Iterator[Rule]:
        for requirement in self.rules.requirements:
            if requirement.needs_outcome and not isinstance(self.rules.outcome.event, str):
                self._leave_out(requirement.description)
                continue
            rule = self._meets(requirement)
            excuses = list(self._excuses(requirement))
            yield requirement.description, group("ANY", groups=[rule, *excuses]) if excuses else rule

    def _meets(self, requirement: Requirement) -> Json:
        if requirement.until == "end_day":
            period = counted({"ObservationPeriod": {}}, None, 0)
            return group("ALL", [period | {"EndWindow": window(requirement.day, None) | {"UseEventEnd": True}}])
        return none(self._records_behind(requirement.until), None, requirement.day - 1)

    def _excuses(self, requirement: Requirement) -> Iterator[Json]:
        """The groups of which any one makes up for failing a requirement."""
        start = self.rules.outcome.risk_window_start
        end = self.rules.outcome.risk_window_end
        if requirement.spares_cases:
            yield some(self._records_behind("outcome_day"), start, end)
        for name in requirement.excused_by:
            yield some(self._records_behind(name), start, end, while_observed=True)

    def _records_behind(self, day_name: str) -> list[Json]:
        event = DEATH if day_name == "death_day" else self.rules.outcome.event
        assert isinstance(event, str)
        return self.records.criteria(event)

    def _leave_out(self, rule: str) -> None:
        self.limits.append(f'ATLAS cannot refer to another cohort, so the rule "{rule}" is left out.')


def every_day_with(criteria: list[Json], concept_sets: list[Json]) -> Json:
    """The definition of a cohort with an entry for each day on which a record meets any of the criteria."""
    return _definition(criteria, concept_sets, "All") | _ONE_DAY


def _definition(entry: list[Json], concept_sets: list[Json], limit: str, prior_days: int = 0) -> Json:
    return {
        "cdmVersionRange": ">=5.0.0",
        "ConceptSets": concept_sets,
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


def _with(criterion: Json, more: Json) -> Json:
    """The criterion with further filters."""
    return {kind: filters | more for kind, filters in criterion.items()}
