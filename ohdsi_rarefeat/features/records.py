"""Cuts each member's history into consecutive records, and labels each by what followed it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ohdsi_rarefeat.cdm.database import layout
from ohdsi_rarefeat.cohorts.builder import Cohort
from ohdsi_rarefeat.cohorts.follow_up import COMPETING, OUTCOME, Days, days_until_death, labels
from ohdsi_rarefeat.features.events import Events

_SPAN = 1 << 24  # over twice the days between any two dates, so that member * _SPAN + day sorts by both
_PERIOD = 0  # the kind of row in sql/follow_up.sql that is no event


def cut_records(events: Events, n_members: int, record_days: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each event's record; and each record's member and last day. Records are in order of member and time."""
    day, end_day = events.place
    first_day = np.full(n_members, _SPAN, dtype=np.int32)
    np.minimum.at(first_day, events.member, day)
    window = (day - first_day[events.member]) // record_days
    record, keys = pd.factorize(events.member.astype(np.int64) * _SPAN + window, sort=True)
    last_day = np.full(len(keys), -_SPAN, dtype=np.int32)
    np.maximum.at(last_day, record, end_day)
    # A long stay can end after the next record does.
    member = keys // _SPAN
    order = np.argsort(member * _SPAN + last_day, kind="stable")
    return np.argsort(order, kind="stable").astype(np.int32)[record], member, last_day[order].astype(np.int64)


@dataclass(frozen=True, eq=False)
class FollowUp:
    """The members' outcomes, competing events and observation periods, each as sorted `member * _SPAN + day`."""

    cohort: Cohort
    outcomes: np.ndarray
    competing: np.ndarray
    period_starts: np.ndarray
    period_ends: np.ndarray
    database_end: int

    @classmethod
    def fetch(cls, cohort: Cohort) -> "FollowUp":
        rules = cohort.rules
        cdm = rules.sources.cdm
        sql = cdm.catalog.sql("follow_up", rules=rules.sql(), is_competing=rules.competing_test())
        rows = cdm.frame(sql, layout(person_id=int, kind=int, start=int, end=int)).astype("int64")
        offset = pd.Index(cohort.members.person_id).get_indexer(rows.person_id) * _SPAN
        start = offset + rows.start.to_numpy()
        end = offset + rows.end.to_numpy()
        return cls(
            cohort,
            outcomes=np.sort(start[rows.kind == OUTCOME]),
            competing=np.sort(start[rows.kind == COMPETING]),
            period_starts=np.sort(start[rows.kind == _PERIOD]),
            period_ends=np.sort(end[rows.kind == _PERIOD]),
            database_end=cdm.last_day() or 0,
        )

    def labels(self, member: np.ndarray, day: np.ndarray) -> pd.DataFrame:
        """The outcome columns of these members' records that end on these days. They are missing if not at risk."""
        rules = self.cohort.rules
        days = self._days(member, day)
        is_left_out = day < self._entry_day()[member]
        if rules.outcome.censors:
            is_left_out |= (days.end_day < 0) | (days.death_day < 0)
        else:
            window_end = self.cohort.members.index_day.to_numpy()[member] + day + rules.outcome.risk_window_end
            is_left_out |= window_end > self.database_end
        for requirement in rules.at_risk:
            is_left_out |= requirement.failures(days)
        return labels(rules.outcome, days).mask(pd.Series(is_left_out), axis=0)

    def _days(self, member: np.ndarray, day: np.ndarray) -> Days:
        start = self.cohort.rules.outcome.risk_window_start
        end = self.cohort.rules.outcome.risk_window_end
        now = member * _SPAN + day
        death_day = self.cohort.members.death_day.to_numpy()[member] - day
        end_day = np.maximum(self._period_end(now) - now, -1)
        gap = death_day - end_day
        dies_soon_after = (end_day >= 0) & (gap > 0) & (gap <= days_until_death(self.cohort.rules.outcome))
        return Days(
            prior_day=_first_between(self.outcomes, now, -_SPAN // 2, start - 1),
            outcome_day=_first_between(self.outcomes, now, start, end),
            competing_day=_first_between(self.competing, now, start, end),
            death_day=death_day,
            end_day=np.where(dies_soon_after, death_day, end_day),
        )

    def _period_end(self, now: np.ndarray) -> np.ndarray:
        """The end of the last period to start by then. It lies before `now` for a record outside observation."""
        latest = np.searchsorted(self.period_starts, now, side="right") - 1
        return np.append(self.period_ends, -_SPAN)[latest]

    def _entry_day(self) -> np.ndarray:
        """The day on which each member had met every rule. Before it, nobody in the cohort could have died."""
        rules = self.cohort.rules.cohort
        members = self.cohort.members
        earliest = max([0, *(criterion.to_day for criterion in rules.exclude)])
        found = (members[f"required_{n}"].to_numpy() for n in range(len(rules.require)))
        return np.max([np.full(len(members), earliest), *found], axis=0)


def _first_between(events: np.ndarray, now: np.ndarray, first: int, last: int) -> np.ndarray:
    """The days from each `now` to the first event on its days `first` to `last`, or NaN."""
    following = np.append(events, np.inf)[np.searchsorted(events, now + first)] - now
    return np.where(following <= last, following, np.nan)
