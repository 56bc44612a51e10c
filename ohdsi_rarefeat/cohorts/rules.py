"""A cohort's rules as ordered steps, and the SQL that applies them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

from ohdsi_rarefeat.cdm.dialect import ALWAYS, any_of, between
from ohdsi_rarefeat.cohorts.events import EventSources
from ohdsi_rarefeat.cohorts.follow_up import Requirement, requirements_of
from ohdsi_rarefeat.cohorts.settings import CohortSettings, Criterion, Event, OutcomeSettings

OUTCOME_DAY = "outcome_day"
PRIOR_DAY = "prior_day"


class Step(NamedTuple):
    description: str
    fails: str
    """A SQL test over `facts`, true for those whom the step removes. It may assume the earlier steps."""


@dataclass(frozen=True)
class Rules:
    """One study's cohort on one database."""

    cohort: CohortSettings
    outcome: OutcomeSettings
    sources: EventSources
    outcome_follows_index: bool
    """False where the outcome follows each record, and follow-up is no condition of membership."""

    @cached_property
    def findings(self) -> dict[str, Criterion]:
        """What the rules look for, by the column that holds the first day on which it was found."""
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
    def steps(self) -> list[Step]:
        """Every step after the first, which is to have an entry event."""
        follow_up = (Step(each.description, each.failure_sql()) for each in self.requirements)
        return [*self._entry_steps(), *self._criterion_steps(), *follow_up]

    def sql(self, also_find: Mapping[str, Criterion] | None = None) -> str:
        """The WITH clause that defines `judged` and `members`."""
        findings = {**self.findings, **(also_find or {})}
        events = self._events(findings)
        flags = {column: f"in_{events.index(criterion.event)}" for column, criterion in findings.items()}
        first_days = (
            _first_day(column, "is_outcome" if column in (OUTCOME_DAY, PRIOR_DAY) else flags[column], criterion)
            for column, criterion in findings.items()
        )
        start = self.cohort.index_start if self.cohort.first == "in_period" else None
        return self.sources.cdm.catalog.sql(
            "cohort_rules",
            matches=self.sources.matches(events),
            periods=self._periods,
            outcome_flag=flags[OUTCOME_DAY],
            may_be_index=f"event_date >= {self._date(start)}" if start else ALWAYS,
            findings=",\n    ".join(first_days),
            failures="\n    ".join(f"WHEN {step.fails} THEN {n}" for n, step in enumerate(self.steps, 1)),
        )

    def competing_test(self) -> str:
        """A test for the competing events among the rows of `dated`."""
        events = self._events(self.findings)
        return any_of(f"in_{events.index(event)} = 1" for event in self.outcome.competing_events)

    def _in_risk_window(self, event: Event) -> Criterion:
        return Criterion(event=event, from_day=self.outcome.risk_window_start, to_day=self.outcome.risk_window_end)

    @cached_property
    def _periods(self) -> str:
        return self.sources.cdm.periods()

    def _events(self, findings: Mapping[str, Criterion]) -> list[Event]:
        events = [self.cohort.entry, *(criterion.event for criterion in findings.values())]
        return [event for n, event in enumerate(events) if event not in events[:n]]

    def _entry_steps(self) -> Iterator[Step]:
        cohort = self.cohort
        start = cohort.index_start
        end = cohort.index_end
        if start or end:
            outside = [f"index_date {sign} {self._date(day)}" for sign, day in (("<", start), (">", end)) if day]
            yield Step(f"Index date {_span(start, end, 'on or after', 'on or before')}", " OR ".join(outside))
        yield Step("Index date inside an observation period", "start_day IS NULL OR death_day < 0")
        yield Step("Year of birth recorded", "age IS NULL OR age < 0 OR age > 150")
        if cohort.min_age is not None or cohort.max_age is not None:
            ages = _span(cohort.min_age, cohort.max_age, "at least", "at most")
            yield Step(f"Age {ages}", f"NOT ({between('age', cohort.min_age, cohort.max_age)})")
        if days := cohort.washout_period:
            yield Step(f"Observed for {days:,} days before the index date", f"start_day > {-days}")

    def _criterion_steps(self) -> Iterator[Step]:
        for n, criterion in enumerate(self.cohort.require):
            yield Step(f"A record of {self.describe(criterion)}", f"required_{n} IS NULL")
        for n, criterion in enumerate(self.cohort.exclude):
            yield Step(f"No record of {self.describe(criterion)}", f"excluded_{n} IS NOT NULL")

    def describe(self, criterion: Criterion) -> str:
        if criterion.from_day is not None:
            when = f"on days {criterion.from_day:,} to {criterion.to_day:,}"
        else:
            when = f"on or before {f'day {criterion.to_day:,}' if criterion.to_day else 'the index date'}"
        return f"{self.sources.label(criterion.event)} {when}"

    def _date(self, day: date) -> str:
        dialect = self.sources.cdm.catalog.dialect
        return dialect.fill("DATEFROMPARTS(@year, @month, @day)", year=day.year, month=day.month, day=day.day)


def _first_day(column: str, flag: str, criterion: Criterion) -> str:
    in_window = between("event_day", criterion.from_day, criterion.to_day)
    return f"MIN(CASE WHEN {flag} = 1 AND {in_window} THEN event_day END) AS {column}"


def _span(first: object, last: object, only_first: str, only_last: str) -> str:
    if first is None or last is None:
        return f"{only_last} {last}" if first is None else f"{only_first} {first}"
    return f"from {first} to {last}"
