"""Writes a cohort's rules as an ATLAS definition, and notes what is lost on the way."""

from collections.abc import Iterator

from ohdsi_rarefeat.cohorts.atlas.compiler import expression_of
from ohdsi_rarefeat.cohorts.atlas.concept_sets import Vocabulary
from ohdsi_rarefeat.cohorts.atlas.groups import Json, counted, dates, group, none, some, window
from ohdsi_rarefeat.cohorts.atlas.records import RecordWriter
from ohdsi_rarefeat.cohorts.follow_up import Requirement
from ohdsi_rarefeat.cohorts.rules import Rules
from ohdsi_rarefeat.cohorts.settings import DEATH, AtlasCohort, CohortTable

Rule = tuple[str, Json]
"""An inclusion rule's name and its group of criteria."""
_OLDEST = 150


class DefinitionWriter:
    """Writes one definition. Afterwards, `limits` holds a sentence for each way in which it differs from the rules."""

    def __init__(self, rules: Rules, vocabulary: Vocabulary) -> None:
        self.rules = rules
        self.limits: list[str] = []
        self.records = RecordWriter(rules.sources, vocabulary, self.limits)

    def target(self) -> Json:
        cohort = self.rules.cohort
        if not isinstance(cohort.entry, str):
            rules = "; ".join(["Only a person's first start date", *(step.description for step in self.rules.steps)])
            self.limits.append(f"The study applies these rules on top of the definition, which lacks them: {rules}.")
            return self._as_given(cohort.entry)
        entry = self.records.criteria(cohort.entry)
        if cohort.first == "in_period" and cohort.index_start:
            since = {"OccurrenceStartDate": dates(cohort.index_start, None)}
            entry = [{kind: filters | since for kind, filters in each.items()} for each in entry]
        inclusion = [*self._entry_rules(entry), *self._criterion_rules(), *self._follow_up_rules()]
        self.limits.append(
            "ATLAS takes observation periods and death rows as they are. The study merges periods that overlap or "
            "touch, and uses the earliest death."
        )
        definition = self._definition(entry, "First", prior_days=cohort.washout_period)
        return definition | {"InclusionRules": [{"name": name, "expression": rule} for name, rule in inclusion]}

    def outcome(self) -> Json:
        outcome = self.rules.outcome
        if outcome.censors:
            competing = ", ".join(map(self.rules.sources.label, outcome.competing_events)) or "none"
            self.limits.append(f"The definition holds neither the censoring nor the competing events ({competing}).")
        if not isinstance(outcome.event, str):
            return self._as_given(outcome.event)
        definition = self._definition(self.records.criteria(outcome.event), "All")
        if not outcome.censors:
            what = "deaths" if outcome.event == DEATH else "records"
            self.limits.append(
                f"ATLAS leaves out {what} that lie outside every observation period. The study counts them."
            )
        return definition | {"EndStrategy": {"DateOffset": {"DateField": "StartDate", "Offset": 0}}}

    def _as_given(self, event: AtlasCohort | CohortTable) -> Json:
        if isinstance(event, AtlasCohort):
            return expression_of(event.atlas)
        self.limits.append(
            f"ATLAS cannot read cohort {event.id} of the table {event.table}, so this definition selects nobody. "
            "Each site must fill that table before it runs the study."
        )
        nothing = self.records.add_set(self.rules.sources.label(event), [])
        return self._definition([{"ConditionOccurrence": {"CodesetId": nothing}}], "First")

    def _definition(self, entry: list[Json], limit: str, prior_days: int = 0) -> Json:
        return {
            "cdmVersionRange": ">=5.0.0",
            "ConceptSets": self.records.concept_sets,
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

    def _entry_rules(self, entry: list[Json]) -> Iterator[Rule]:
        cohort = self.rules.cohort
        # ATLAS's "first" is the first with enough observation, which would let a later record take the index's place.
        yield "No earlier entry record, observed or not", none(entry, None, -1)
        if cohort.index_start or cohort.index_end:
            period = {"OccurrenceStartDate": dates(cohort.index_start, cohort.index_end)}
            yield "Index date in the study period", group("ALL", demographics=[period])
        yield "Alive on the index date", none(self.records.criteria(DEATH), None, -1)
        youngest = cohort.min_age or 0
        oldest = _OLDEST if cohort.max_age is None else cohort.max_age
        ages = {"Age": {"Op": "bt", "Value": youngest, "Extent": oldest}}
        yield f"Age from {youngest} to {oldest}", group("ALL", demographics=[ages])

    def _criterion_rules(self) -> Iterator[Rule]:
        cohort = self.rules.cohort
        for opening, rule, criteria in (("A", some, cohort.require), ("No", none, cohort.exclude)):
            for criterion in criteria:
                name = f"{opening} record of {self.rules.describe(criterion)}"
                if isinstance(criterion.event, str):
                    yield name, rule(self.records.criteria(criterion.event), criterion.from_day, criterion.to_day)
                else:
                    self._leave_out(name)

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
            period = counted({"ObservationPeriod": {}}, None, 0, at_least=1)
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
