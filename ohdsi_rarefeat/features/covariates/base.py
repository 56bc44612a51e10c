"""What a covariate is, and what it is computed from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ohdsi_rarefeat.cohorts.builder import Cohort


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of a data set, as parallel arrays."""

    cohort: Cohort
    member: np.ndarray
    """A position in the cohort's members."""
    day: np.ndarray
    """The row's date, in days from the member's index date. It is 0 unless the row is a record."""
    age: np.ndarray
    """In years, on that date."""

    def of_member(self, column: str) -> np.ndarray:
        """A column of the cohort's members, with a value for each row."""
        return self.cohort.members[column].to_numpy()[self.member]


class Covariate(ABC):
    """One entry of a data set's `covariates`: what it asks of the database, and its values."""

    @property
    def conditions(self) -> tuple[str, ...]:
        """The conditions of scores.yaml whose first day the cohort's query must find."""
        return ()

    @abstractmethod
    def values(self, rows: Rows) -> dict[str, np.ndarray]:
        """Its columns by name, each with a value for every row."""
