"""Where the dates of an entry, a criterion or an outcome come from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ohdsi_rarefeat.cdm.database import Cdm
from ohdsi_rarefeat.cdm.dialect import ALWAYS, NEVER, any_of
from ohdsi_rarefeat.cdm.tables import COHORT_TABLE, CONDITIONS, END_DATES, TABLES, with_end
from ohdsi_rarefeat.cohorts.concept_sets import ResolvedSet
from ohdsi_rarefeat.cohorts.settings import DEATH, AtlasCohort, CohortTable, ConceptSet, Event


@dataclass(frozen=True)
class Ending:
    """An event that is dated by its end."""

    event: Event


@dataclass(frozen=True)
class EventSources:
    """Turns a study's events into SQL for one database."""

    cdm: Cdm
    sets: Mapping[str, ConceptSet]
    resolved: Mapping[str, ResolvedSet]
    _cohorts: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)
    """The cohorts' SQL, so that a study looks up a table or runs a definition only once."""
    _kept: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)
    """What `kept_matches` gave for each query, so that a temporary table is filled only once."""

    def label(self, event: Event) -> str:
        return label_of(event, self.sets)

    def tests(self, event: Event | Ending) -> dict[str, str]:
        """By subquery with person_id and event_date, the test for this event's rows."""
        at_end = isinstance(event, Ending)
        plain = event.event if isinstance(event, Ending) else event
        if isinstance(plain, CohortTable):
            return {self._cohort_table(plain.table, at_end): f"cohort_id = {plain.id}"}
        if isinstance(plain, AtlasCohort):
            return {self._atlas_cohort(plain, at_end): ALWAYS}
        if plain == DEATH:
            return {self.cdm.catalog.sql("first_death"): ALWAYS}
        return {self._table(table, at_end): test for table, test in self.resolved[plain].tests.items()}

    def _table(self, table: str, at_end: bool) -> str:
        catalog = self.cdm.catalog
        if not (at_end and table in END_DATES):
            return catalog.view(table)
        columns = with_end(TABLES[table], END_DATES[table])
        return catalog.sql("endings", events=catalog.including({table: columns}).view(table, columns))

    def _cohort_table(self, name: str, at_end: bool) -> str:
        catalog = self.cdm.catalog
        key = f"{'ends' if at_end else 'starts'} in {name}"
        if key not in self._cohorts:
            view = catalog.cohort_view(name, with_end(COHORT_TABLE, "cohort_end_date") if at_end else COHORT_TABLE)
            self._cohorts[key] = catalog.sql("endings", events=view) if at_end else view
        return self._cohorts[key]

    def _atlas_cohort(self, cohort: AtlasCohort, at_end: bool) -> str:
        from ohdsi_rarefeat.cohorts.atlas.runner import generate  # builds many models on import

        key = cohort.model_dump_json(include={"atlas"})
        if key not in self._cohorts:
            self._cohorts[key] = generate(cohort.atlas, self.cdm)
        return self.cdm.catalog.sql(
            "atlas_events", cohort=self._cohorts[key], day="end_date" if at_end else "start_date"
        )

    def matches(self, events: Sequence[Event | Ending]) -> str:
        """A query for the rows of all these events that reads each table once. `in_N` flags the Nth event's."""
        catalog = self.cdm.catalog
        tests = [self.tests(event) for event in events]
        views = list(dict.fromkeys(view for each in tests for view in each)) or [catalog.view(CONDITIONS)]
        parts = []
        for view in views:
            here = [each.get(view, NEVER) for each in tests]
            parts.append(catalog.sql("matches", flags=flags_sql(here), events=view, test=any_of(here)))
        return "\n  UNION ALL\n  ".join(parts)

    def kept_matches(self, events: Sequence[Event | Ending]) -> str:
        """The same, for queries that use these rows many times."""
        select = self.matches(events)
        if select not in self._kept:
            self._kept[select] = self.cdm.kept(select)
        return self._kept[select]


def label_of(event: Event, sets: Mapping[str, ConceptSet]) -> str:
    """What the results call an event."""
    if isinstance(event, str):
        return DEATH if event == DEATH else sets[event].label or event.replace("_", " ")
    return event.label or (f"cohort {event.id}" if isinstance(event, CohortTable) else "the ATLAS cohort")


def flags_sql(tests: Sequence[str]) -> str:
    """The columns in_0, in_1 and so on, each 1 for the rows that pass that test."""
    return ",\n    ".join(f"{_flag(test)} AS in_{number}" for number, test in enumerate(tests))


def _flag(test: str) -> str:
    return "0" if test == NEVER else f"CASE WHEN {test} THEN 1 ELSE 0 END"
