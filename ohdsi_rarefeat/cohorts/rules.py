"""A cohort's rules as ordered steps, and the SQL that applies them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from ohdsi_rarefeat.cdm.catalog import Catalog
from ohdsi_rarefeat.cdm.dialect import ALWAYS, any_of, between
from ohdsi_rarefeat.cohorts.events import Ending, EventSources
from ohdsi_rarefeat.cohorts.follow_up import Requirement, days_until_death, requirements_of
from ohdsi_rarefeat.cohorts.settings import CohortSettings, Criterion, Event, OutcomeSettings
from ohdsi_rarefeat.cohorts.steps import Step, describe_criterion, describe_entry, entry_steps

OUTCOME_DAY = "outcome_day"
PRIOR_DAY = "prior_day"
_PRIME = 2_147_483_579
"""The product of two smaller numbers fits a BIGINT. It is 2 modulo 3, so no two of them have the same cube."""


@dataclass(frozen=True)
class Rules:
    """One study's cohort on one database."""

    cohort: CohortSettings
    outcome: OutcomeSettings
    sources: EventSources
    outcome_follows_index: bool
    """False where the outcome follows each record, and follow-up is no condition of membership."""
    seed: int = 0
    """Draws the cohort's sample."""

    @cached_property
    def findings(self) -> dict[str, Criterion]:
        """What the rules look for, by the column that holds the day on which it was met."""
        outcome = self.outcome
        return {
            OUTCOME_DAY: self._in_risk_window(outcome.event),
            PRIOR_DAY: Criterion(event=outcome.event, to_day=outcome.risk_window_start - 1),
            **{f"competing_{n}": self._in_risk_window(each) for n, each in enumerate(outcome.competing_events)},
            **{f"required_{n}": each for n, each in enumerate(self.cohort.require)},
            **{f"excluded_{n}": each for n, each in enumerate(self.cohort.exclude)},
        }

    @cached_property
    def at_risk(self) -> list[Requirement]:
        """What makes someone at risk after an index date or a record."""
        event = self.outcome.event
        return list(requirements_of(self.outcome, self.sources.label(event), is_entry=event == self.cohort.entry))

    @property
    def requirements(self) -> list[Requirement]:
        """What membership asks of a person's follow-up."""
        return self.at_risk if self.outcome_follows_index else []

    @cached_property
    def descriptions(self) -> list[str]:
        """Every step of the attrition table. The query's `failed_step` is a position in this list."""
        entry = describe_entry(self.cohort, self.sources.label(self.cohort.entry))
        sample = [f"In a random sample of at most {self.cohort.sample:,} persons"] if self.cohort.sample else []
        return [entry, *(step.description for step in self._steps), *sample]

    def describe(self, criterion: Criterion, *, is_required: bool) -> str:
        return describe_criterion(criterion, self.sources.label(criterion.event), is_required=is_required)

    def sql(self, also_find: Mapping[str, Criterion] | None = None) -> str:
        """The WITH clause that defines `judged` and `members`."""
        criteria = {**self.findings, **(also_find or {})}
        events = self._events(criteria)
        flags = {column: f"in_{events.index(each.event)}" for column, each in criteria.items()}
        outcome_flag = flags[OUTCOME_DAY]
        flags |= dict.fromkeys([OUTCOME_DAY, PRIOR_DAY], "is_outcome")
        findings = [_Finding(column, flags[column], each) for column, each in criteria.items()]
        return self._catalog.sql(
            "cohort_rules",
            matches=self.sources.kept_matches(events),
            entries=self._entries(),
            periods=self._periods,
            outcome_flag=outcome_flag,
            days_until_death=days_until_death(self.outcome),
            ranks="".join(each.rank() for each in findings),
            findings=",\n    ".join(each.day() for each in findings),
            failures="\n    ".join(f"WHEN {step.fails} THEN {n}" for n, step in enumerate(self._steps, 1)),
            failed_step=self._sampling(self.cohort.sample) if self.cohort.sample else "failed_rule",
        )

    def competing_test(self) -> str:
        """A test for the competing events among the rows of `dated`."""
        events = self._events(self.findings)
        return any_of(f"in_{events.index(event)} = 1" for event in self.outcome.competing_events)

    @property
    def _catalog(self) -> Catalog:
        return self.sources.cdm.catalog

    @cached_property
    def _periods(self) -> str:
        return self.sources.cdm.periods()

    @cached_property
    def _steps(self) -> list[Step]:
        steps = list(entry_steps(self.cohort, self._date))
        for n, criterion in enumerate(self.cohort.require):
            steps.append(Step(self.describe(criterion, is_required=True), f"required_{n} IS NULL"))
        for n, criterion in enumerate(self.cohort.exclude):
            steps.append(Step(self.describe(criterion, is_required=False), f"excluded_{n} IS NOT NULL"))
        return steps + [Step(each.description, each.failure_sql()) for each in self.requirements]

    def _in_risk_window(self, event: Event) -> Criterion:
        return Criterion(event=event, from_day=self.outcome.risk_window_start, to_day=self.outcome.risk_window_end)

    def _events(self, criteria: Mapping[str, Criterion]) -> list[Event | Ending]:
        """Each event once, with the entry first."""
        entry = Ending(self.cohort.entry) if self.cohort.index == "end" else self.cohort.entry
        events = [entry, *(criterion.event for criterion in criteria.values())]
        return [event for n, event in enumerate(events) if event not in events[:n]]

    def _entries(self) -> str:
        if self.cohort.repeats:
            return self._catalog.sql("every_entry")
        start = self.cohort.index_start if self.cohort.first == "in_period" else None
        return self._catalog.sql("first_entry", may_be_index=f"event_date >= {self._date(start)}" if start else ALWAYS)

    def _sampling(self, size: int) -> str:
        """The engines' own hash functions differ, so the draw is made by arithmetic that all of them share."""
        digest = hashlib.sha256(f"sample {self.seed}".encode()).digest()
        scale = 1 + int.from_bytes(digest[:16]) % (_PRIME - 1)
        shift = int.from_bytes(digest[16:]) % _PRIME
        mixed = self._catalog.sql("mixed_id", prime=_PRIME, scale=scale, shift=shift)
        return self._catalog.sql("sampling", mixed=mixed, prime=_PRIME, size=size, step=len(self._steps) + 1)

    def _date(self, day: date) -> str:
        return self._catalog.dialect.fill(f"DATEFROMPARTS({day.year}, {day.month}, {day.day})")


@dataclass(frozen=True)
class _Finding:
    """The SQL for the day on which a criterion was met, which is the Nth of its days with a record."""

    column: str
    flag: str
    criterion: Criterion

    @property
    def counts(self) -> str:
        """A test for the rows of `dated` that count towards the criterion."""
        return f"{self.flag} = 1 AND {between('event_day', self.criterion.from_day, self.criterion.to_day)}"

    def rank(self) -> str:
        """A further column that numbers those days, if more than one is needed."""
        if self.criterion.at_least == 1:
            return ""
        partition = f"person_id, index_date, CASE WHEN {self.counts} THEN 1 ELSE 0 END"
        return f",\n      DENSE_RANK() OVER (PARTITION BY {partition} ORDER BY event_day) AS {self.column}_rank"

    def day(self) -> str:
        is_nth = f" AND {self.column}_rank = {self.criterion.at_least}" if self.criterion.at_least > 1 else ""
        return f"MIN(CASE WHEN {self.counts}{is_nth} THEN event_day END) AS {self.column}"
