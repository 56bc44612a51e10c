"""What must be true of a person's follow-up for their outcome to be known.

The rules are stated here once. The cohort's SQL, the labels of records and the export to ATLAS all read them.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ohdsi_rarefeat.cohorts.settings import OutcomeSettings


@dataclass(frozen=True)
class Requirement:
    """A person must be alive, or observed, until some day after the index date or the record."""

    description: str
    until: Literal["death_day", "end_day"]
    """The day that must not come too soon: that of death, or the last of the observation period."""
    day: int
    spares_cases: bool = False

    def failure_sql(self) -> str:
        """A test over the cohort query's `facts`, true for those who fail."""
        too_soon = f"{self.until} < {self.day}"
        return f"{too_soon} AND outcome_day IS NULL" if self.spares_cases else too_soon

    def failures(self, days: np.ndarray, is_case: np.ndarray) -> np.ndarray:
        """Which rows fail, given each one's day of the kind `until`. NaN means that the day never came."""
        too_soon = days < self.day
        return too_soon & ~is_case if self.spares_cases else too_soon


def requirements_of(outcome: OutcomeSettings) -> list[Requirement]:
    """The requirements, in the order of the attrition table.

    >>> [each.description for each in requirements_of(OutcomeSettings(event="death", risk_window_end=90))]
    ['Alive 90 days after the index date, or a case', 'Observed for 90 days after the index date, or a case']
    """
    if not outcome.require_time_at_risk:
        # Otherwise those who died before the window would count as non-cases, even of death.
        return [Requirement("Alive at the start of the risk window", "death_day", outcome.risk_window_start)]
    day = outcome.risk_window_end
    spares_cases = outcome.keeps_every_case
    when = f"{day:,} days after the index date" + (", or a case" if spares_cases else "")
    return [
        Requirement(f"Alive {when}", "death_day", day, spares_cases),
        Requirement(f"Observed for {when}", "end_day", day, spares_cases),
    ]
