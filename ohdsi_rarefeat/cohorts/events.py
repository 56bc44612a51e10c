"""Where the dates of an entry, a criterion or an outcome come from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.dialect import ALWAYS, NEVER, any_of
from ohdsi_rarefeat.cdm.tables import CONDITIONS
from ohdsi_rarefeat.cohorts.concept_sets import ResolvedSet
from ohdsi_rarefeat.cohorts.settings import DEATH, AtlasCohort, CohortTable, ConceptSet, Event


@dataclass(frozen=True)
class EventSources:
    """Turns a study's events into SQL for one database."""

    cdm: Cdm
    sets: Mapping[str, ConceptSet]
    resolved: Mapping[str, ResolvedSet]
    _cohorts: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)
    """Each cohort's subquery, so that a study looks up a table or runs a definition only once."""

    def label(self, event: Event) -> str:
        return label_of(event, self.sets)

    def tests(self, event: Event) -> dict[str, str]:
        """By subquery with person_id and event_date, the test for this event's rows."""
        catalog = self.cdm.catalog
        if event == DEATH:
            return {catalog.sql("first_death"): ALWAYS}
        if isinstance(event, str):
            return {catalog.view(table): test for table, test in self.resolved[event].tests.items()}
        return {self._cohort(event): f"cohort_id = {event.id}" if isinstance(event, CohortTable) else ALWAYS}

    def _cohort(self, event: CohortTable | AtlasCohort) -> str:
        key = event.model_dump_json(include={"table", "atlas"})
        if key not in self._cohorts:
            if isinstance(event, CohortTable):
                self._cohorts[key] = self.cdm.catalog.cohort_view(event.table)
            else:
                from ohdsi_rarefeat.cohorts.atlas.runner import generate  # builds many models on import

                self._cohorts[key] = generate(event.atlas, self.cdm)
        return self._cohorts[key]

    def matches(self, events: Sequence[Event]) -> str:
        """A query for the rows of all these events that reads each table once. `in_N` flags the Nth event's."""
        catalog = self.cdm.catalog
        tests = [self.tests(event) for event in events]
        views = list(dict.fromkeys(view for each in tests for view in each)) or [catalog.view(CONDITIONS)]
        parts = []
        for view in views:
            here = [each.get(view, NEVER) for each in tests]
            flags = (f"{_flag(test)} AS in_{number}" for number, test in enumerate(here))
            parts.append(catalog.sql("matches", flags=",\n    ".join(flags), events=view, test=any_of(here)))
        return "\n  UNION ALL\n  ".join(parts)


def label_of(event: Event, sets: Mapping[str, ConceptSet]) -> str:
    """What the results call an event."""
    if isinstance(event, str):
        return DEATH if event == DEATH else sets[event].label or event.replace("_", " ")
    return event.label or (f"cohort {event.id}" if isinstance(event, CohortTable) else "the ATLAS cohort")


def _flag(test: str) -> str:
    return "0" if test == NEVER else f"CASE WHEN {test} THEN 1 ELSE 0 END"
