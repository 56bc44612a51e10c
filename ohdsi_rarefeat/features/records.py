"""Cuts each member's history into consecutive records, and labels each by what followed it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ohdsi_rarefeat.cdm.database import layout
from ohdsi_rarefeat.cohorts.builder import Cohort
from ohdsi_rarefeat.cohorts.follow_up import requirements_of
from ohdsi_rarefeat.features.events import Events

_SPAN = 1 << 24  # more days than lie between any two dates, so that member * _SPAN + day sorts by both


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
    """The members' outcome days and observation periods, each as sorted `member * _SPAN + day`."""

    cohort: Cohort
    outcomes: np.ndarray
    period_starts: np.ndarray
    period_ends: np.ndarray
    database_end: int

    @classmethod
    def fetch(cls, cohort: Cohort) -> "FollowUp":
        cdm = cohort.rules.sources.cdm
        sql = cdm.catalog.sql("follow_up", rules=cohort.rules.sql())
        rows = cdm.frame(sql, layout(person_id=int, start=int, end=int))
        offset = pd.Index(cohort.members.person_id).get_indexer(rows.person_id.to_numpy(np.int64)) * _SPAN
        start = offset + rows.start.to_numpy(np.int64)
        end = offset + rows.end.to_numpy(np.int64, na_value=0)
        is_period = rows.end.notna().to_numpy()
        return cls(
            cohort,
            outcomes=np.sort(start[~is_period]),
            period_starts=np.sort(start[is_period]),
            period_ends=np.sort(end[is_period]),
            database_end=cdm.last_day() or 0,
        )

    def labels(self, member: np.ndarray, day: np.ndarray) -> pd.api.extensions.ExtensionArray:
        """1, 0 or missing for the records of these members that end on these days."""
        members = self.cohort.members
        outcome = self.cohort.rules.outcome
        now = member * _SPAN + day
        before = np.searchsorted(self.outcomes, now + outcome.risk_window_start)
        is_case = np.searchsorted(self.outcomes, now + outcome.risk_window_end, side="right") > before
        unknown = day < self._entry_day()[member]
        unknown |= members.index_day.to_numpy()[member] + day + outcome.risk_window_end > self.database_end
        days_until = {"death_day": members.death_day.to_numpy()[member] - day, "end_day": self._period_end(now) - now}
        for requirement in requirements_of(outcome):
            unknown |= requirement.failures(days_until[requirement.until], is_case)
        return pd.arrays.IntegerArray(is_case.astype(np.int8), unknown)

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
