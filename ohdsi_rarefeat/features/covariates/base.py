"""What a covariate is, and what it is computed from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ohdsi_rarefeat.cohorts.builder import Cohort
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.measured import Measured
from ohdsi_rarefeat.features.covariate_settings import Window
from ohdsi_rarefeat.features.covariates.history import History, Request, positions_in_window


@dataclass(frozen=True)
class Needs:
    """What a covariate asks of the database. The needs of a data set's covariates are met together."""

    conditions: tuple[str, ...] = ()
    """The conditions of scores.yaml whose first day the cohort's query must find."""
    events: tuple[Request, ...] = ()
    values: tuple[Request, ...] = ()


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of a data set, as parallel arrays, and their persons' history."""

    cohort: Cohort
    member: np.ndarray
    """A position in the cohort's members."""
    day: np.ndarray
    """The row's date, in days from the member's index date. It is 0 unless the row is a record."""
    age: np.ndarray
    """In years, on that date."""
    history: History

    def of_member(self, column: str) -> np.ndarray:
        """A column of the cohort's members, with a value for each row."""
        return self.cohort.members[column].to_numpy()[self.member]

    def in_window(self, moments: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the start and the stop of the slice of the history's `moments` that lies in its window."""
        return positions_in_window(moments, self._now, window)

    @cached_property
    def _now(self) -> np.ndarray:
        return self.history.moments(self.of_member("person_id"), self.of_member("index_day") + self.day)


@dataclass(frozen=True, eq=False)
class Values:
    """A covariate's part of a `Dataset`."""

    columns: dict[str, np.ndarray]
    """By name, each with a value for every row."""
    measured: dict[str, Measured] = field(default_factory=dict)
    """The columns that have a unit and may hold NaN."""


class Characteristic(NamedTuple):
    """A line of the table that describes the rows by outcome."""

    name: str
    values: np.ndarray
    """One for each row, in plain units, and NaN where there is none."""
    unit: str = ""
    """Empty for a 0/1 flag."""


class Covariate(ABC):
    """One entry of a data set's `covariates`: what it asks of the database, and its values."""

    name: str

    @property
    def needs(self) -> Needs:
        return Needs()

    @abstractmethod
    def values(self, rows: Rows) -> Values:
        """Its columns. Nothing in them may be learned from other rows."""

    @abstractmethod
    def definition(self) -> str:
        """What its values are, in words that follow "NAME =" in a report."""

    def characteristics(self, data: Dataset) -> Iterator[Characteristic]:
        """Its columns of a data set, as a reader would want them described."""
        yield Characteristic(self.name, data.covariates[self.name].to_numpy())


def in_words(window: Window) -> str:
    """The days of a window.

    >>> in_words((None, 0))
    'up to day 0'
    """
    first, last = window
    text = f"up to day {last:,}" if first is None else f"on days {first:,} to {last:,}"
    return text.replace("-", "\N{MINUS SIGN}")
