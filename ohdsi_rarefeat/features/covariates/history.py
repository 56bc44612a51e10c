"""Fetches the members' events, visits and measured values for covariates, with one query for each of the three."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ohdsi_rarefeat.cdm.database import layout
from ohdsi_rarefeat.cdm.dialect import ALWAYS, NEVER, any_of, between
from ohdsi_rarefeat.cdm.tables import EVENT_TABLES, VISITS, CdmColumn
from ohdsi_rarefeat.cohorts.builder import Cohort
from ohdsi_rarefeat.cohorts.events import flags_sql
from ohdsi_rarefeat.cohorts.settings import Event
from ohdsi_rarefeat.core.errors import DatabaseError
from ohdsi_rarefeat.features.covariate_settings import Window

TABLES_WITH_NUMBERS = ("measurement", "observation")
_NUMBER_COLUMNS = {
    "value_as_number": CdmColumn("value_as_number", "number", required=False),
    "unit_concept_id": CdmColumn("unit_concept_id", "id", required=False),
    "unit_source_value": CdmColumn("unit_source_value", "text", required=False),
}
_SPAN = 1 << 24  # over twice the days from 1970 to any date, so that person * _SPAN + day sorts by both


@dataclass(frozen=True)
class Request:
    """Some rows that a covariate reads, and the days around a row's date on which it reads them."""

    event: Event
    window: Window


@dataclass(frozen=True, eq=False)
class History:
    """The members' rows that some covariates ask for. Nothing is fetched until it is used.

    Every frame has the column `moment`, and is sorted by it. That is one number for a person and a day.
    """

    cohort: Cohort
    event_requests: Sequence[Request]
    value_requests: Sequence[Request]
    has_records: bool
    """If so, a row can have any date, and no window narrows the queries."""

    def moments(self, person_ids: np.ndarray, days_since_1970: np.ndarray) -> np.ndarray:
        return self._persons.get_indexer(person_ids) * _SPAN + days_since_1970

    def events(self, request: Request) -> np.ndarray:
        """The distinct moments with this event."""
        return np.unique(_flagged(self._events, self.event_requests.index(request)).moment)

    def values(self, request: Request) -> pd.DataFrame:
        """moment, value, unit_concept_id and unit_source_value of the distinct rows that have a number."""
        rows = _flagged(self._values, self.value_requests.index(request))
        return rows[["moment", "value", "unit_concept_id", "unit_source_value"]].drop_duplicates()

    def visits(self, window: Window) -> np.ndarray:
        """The moment at which each visit starts."""
        catalog = self.cohort.rules.sources.cdm.catalog
        if not catalog.has(VISITS):
            raise DatabaseError(
                "The covariate visit_count needs the table visit_occurrence, which the CDM lacks. "
                "Load it, or leave that covariate out."
            )
        return self._fetch(catalog.view(VISITS), [window], visit_occurrence_id=int).moment.to_numpy()

    @cached_property
    def _persons(self) -> pd.Index:
        return pd.Index(self.cohort.members.person_id.unique())

    @cached_property
    def _events(self) -> pd.DataFrame:
        requests = self.event_requests
        matches = self.cohort.rules.sources.matches([each.event for each in requests])
        return self._fetch(f"({matches})", [each.window for each in requests], **_flag_columns(requests))

    @cached_property
    def _values(self) -> pd.DataFrame:
        requests = self.value_requests
        union = "\n  UNION ALL\n  ".join(map(self._numbers_in, TABLES_WITH_NUMBERS))
        columns = {"value_text": str, "unit_concept_id": int, "unit_source_value": str, **_flag_columns(requests)}
        rows = self._fetch(f"({union})", [each.window for each in requests], **columns)
        rows = rows.assign(
            value=rows.value_text.astype("float64"),
            unit_concept_id=rows.unit_concept_id.fillna(0).astype("int64"),
            unit_source_value=rows.unit_source_value.fillna("").str.strip(),
        )
        return rows[np.isfinite(rows.value)]

    def _numbers_in(self, table: str) -> str:
        """A query for one table's rows of the requested measurements."""
        sources = self.cohort.rules.sources
        catalog = sources.cdm.catalog
        columns = EVENT_TABLES[table] | _NUMBER_COLUMNS
        tests = [sources.resolved[str(each.event)].tests.get(table, NEVER) for each in self.value_requests]
        view = catalog.including({table: columns}).view(table, columns)
        digits = catalog.dialect.digits("value_as_number")
        return catalog.sql("measured_values", digits=digits, flags=flags_sql(tests), events=view, test=any_of(tests))

    def _fetch(self, subquery: str, windows: Sequence[Window], /, **columns: type) -> pd.DataFrame:
        """These columns of the members' distinct rows in a subquery that has person_id and event_date."""
        rules = self.cohort.rules
        cdm = rules.sources.cdm
        sql = cdm.catalog.sql(
            "covariate_rows",
            rules=rules.sql(),
            columns=", ".join(columns),
            own_columns=", ".join(f"u.{name}" for name in columns),
            rows=subquery,
            day_test=ALWAYS if self.has_records else _within_reach(windows),
        )
        rows = cdm.frame(sql, layout(person_id=int, day=int, **columns))
        rows = rows[rows.person_id.isin(self._persons)]
        moment = self.moments(rows.person_id.to_numpy(np.int64), rows.day.to_numpy(np.int64))
        return rows[list(columns)].assign(moment=moment).sort_values("moment", ignore_index=True)


def positions_in_window(moments: np.ndarray, now: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """For each of `now`, the start and the stop of the slice of sorted `moments` that lies in its window."""
    first, last = window
    start = np.searchsorted(moments, now + (-_SPAN // 2 if first is None else first))
    return start, np.searchsorted(moments, now + last, side="right")


def _flag_columns(requests: Sequence[Request]) -> dict[str, type]:
    return {f"in_{number}": int for number in range(len(requests))}


def _flagged(rows: pd.DataFrame, number: int) -> pd.DataFrame:
    return rows[rows[f"in_{number}"] == 1]


def _within_reach(windows: Sequence[Window]) -> str:
    """A SQL test for the days that some window around some entry of a person may hold."""
    first_days = [first for first, _ in windows if first is not None]
    earliest = min(first_days) if len(first_days) == len(windows) else None
    latest = max(last for _, last in windows)
    return f"{between('after_first_entry', earliest, None)} AND {between('after_last_entry', None, latest)}"
