"""Who is at risk, for how long, and how their follow-up ends.

The rules are stated here once. The cohort's SQL, the labels of records and the export to ATLAS all read them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from ohdsi_rarefeat.cohorts.settings import DEATH, OutcomeSettings
from ohdsi_rarefeat.core.outcomes import CENSORED, COMPETING, OUTCOME

DayName = Literal["prior_day", "outcome_day", "death_day", "end_day"]


@dataclass(frozen=True, eq=False)
class Days:
    """For each row, the days from its date to what happened. NaN means that it did not happen."""

    prior_day: np.ndarray
    """The first outcome before the risk window."""
    outcome_day: np.ndarray
    """The first outcome in the risk window."""
    competing_day: np.ndarray
    """The first competing event in the risk window."""
    death_day: np.ndarray
    end_day: np.ndarray
    """The last day of the observation period."""


@dataclass(frozen=True)
class Requirement:
    """A person must be free of the outcome, alive or observed until some day after the index date or the record."""

    description: str
    until: DayName
    """The day that must not come too soon."""
    day: int
    spares_cases: bool = False
    """Whether an outcome in the risk window makes up for it, even one after the end of observation."""
    excused_by: tuple[DayName, ...] = ()
    """What makes up for it by happening while the person is observed."""

    @property
    def needs_outcome(self) -> bool:
        return self.until == "prior_day" or self.spares_cases or "outcome_day" in self.excused_by

    def failure_sql(self) -> str:
        """A test over the cohort query's `facts`, true for those who fail."""
        tests = [f"{self.until} < {self.day}"]
        if self.spares_cases:
            tests.append("outcome_day IS NULL")
        tests += [f"({name} IS NULL OR {name} > end_day)" for name in self.excused_by]
        return " AND ".join(tests)

    def failures(self, days: Days) -> np.ndarray:
        """Which rows fail."""
        fails = getattr(days, self.until) < self.day
        if self.spares_cases:
            fails &= np.isnan(days.outcome_day)
        for name in self.excused_by:
            fails &= ~(getattr(days, name) <= days.end_day)
        return fails


def days_until_death(outcome: OutcomeSettings) -> int:
    """A death this soon after the end of an observation period extends the period to that day.

    Many databases end a period at the last visit. Censoring there would lose the very persons who were dying.
    """
    return 60 if outcome.censors else 0


def requirements_of(outcome: OutcomeSettings, label: str, *, is_entry: bool) -> Iterator[Requirement]:
    """The requirements, in the order of the attrition table.

    `label` names the outcome. `is_entry` says that it is the entry event too, as a readmission is.

    >>> for each in requirements_of(OutcomeSettings(event="stroke", risk_window_end=90), "stroke", is_entry=False):
    ...     print(each.description)
    No record of stroke before the risk window
    Alive at the start of the risk window
    Observed at the start of the risk window
    """
    start = outcome.risk_window_start
    if outcome.remove_prior_outcomes and outcome.event != DEATH and not is_entry:
        yield Requirement(f"No record of {label} before the risk window", "prior_day", start)
    if outcome.require_time_at_risk:
        yield from _whole_window(outcome)
        return
    # Otherwise those who died before the window would count as non-cases, even of death.
    yield Requirement("Alive at the start of the risk window", "death_day", start)
    if outcome.min_time_at_risk:
        yield _time_at_risk(outcome)


def _whole_window(outcome: OutcomeSettings) -> Iterator[Requirement]:
    day = outcome.risk_window_end
    spares_cases = outcome.keeps_every_case
    when = f"{day:,} days after the index date" + (", or a case" if spares_cases else "")
    yield Requirement(f"Alive {when}", "death_day", day, spares_cases)
    yield Requirement(f"Observed for {when}", "end_day", day, spares_cases)


def _time_at_risk(outcome: OutcomeSettings) -> Requirement:
    """Those who die under observation have not left. Leaving them out would drop the cases of a fatal outcome."""
    day = outcome.risk_window_start + outcome.min_time_at_risk - 1
    if outcome.min_time_at_risk == 1:  # nothing can happen sooner
        return Requirement("Observed at the start of the risk window", "end_day", day)
    description = f"Observed for {outcome.min_time_at_risk:,} days of the risk window"
    if outcome.include_all_outcomes:
        description += ", or until death or the outcome"
        return Requirement(description, "end_day", day, excused_by=("death_day", "outcome_day"))
    return Requirement(f"{description}, or until death", "end_day", day, excused_by=("death_day",))


def labels(outcome: OutcomeSettings, days: Days) -> pd.DataFrame:
    """The column `outcome` for rows that meet the requirements, and with censoring `time` and `event` too."""
    if not outcome.censors:
        return pd.DataFrame({"outcome": ~np.isnan(days.outcome_day)}).astype("Int8")
    time = np.fmin.reduce([days.outcome_day, days.competing_day, days.death_day, days.end_day])
    time = np.fmin(time, outcome.risk_window_end)
    event = np.select([days.outcome_day == time, days.competing_day == time], [OUTCOME, COMPETING], CENSORED)
    is_unknown = (event == CENSORED) & (time < outcome.risk_window_end)
    return pd.DataFrame(
        {
            "outcome": pd.arrays.IntegerArray((event == OUTCOME).astype(np.int8), is_unknown),
            "time": pd.array(time.astype(np.int32), dtype="Int32"),
            "event": pd.array(event, dtype="Int8"),
        }
    )
