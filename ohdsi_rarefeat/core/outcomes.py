"""What happened to the rows of a data set, and how many persons stand behind any part of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ohdsi_rarefeat.core.errors import InputError

CENSORED = 0
OUTCOME = 1
COMPETING = 2


def smallest_cell(*cells: Any) -> Any:
    """The smallest of some counts, or arrays of counts, passing over zeros. 0 if all are 0.

    >>> int(smallest_cell(0, 7, 3))
    3
    """
    counts = np.array(np.broadcast_arrays(*cells), dtype=np.int64)
    return np.where(counts > 0, counts, counts.max(axis=0)).min(axis=0)


class TimeToEvent:
    """An outcome with follow-up, which any selector or model takes in place of `y`.

    A method then estimates the cumulative incidence: the risk of the outcome by the horizon, with competing events.

    Parameters
    ----------
    time : array-like of shape (n_rows,)
        When each row's follow-up ended, from 0.
    event : array-like of shape (n_rows,)
        Why it ended: 0 for censoring, 1 for the outcome, 2 for a competing event such as death.
    horizon : float
        In the unit of `time`. An event at the horizon itself counts.

    Attributes
    ----------
    y : ndarray of shape (n_rows,)
        1.0 for the outcome by the horizon, NaN for a row that was censored before it, and else 0.0.

    Examples
    --------
    >>> TimeToEvent([100, 200, 300, 2000], [1, 0, 2, 1], horizon=1095).y.tolist()
    [1.0, nan, 0.0, 0.0]
    """

    def __init__(self, time: ArrayLike, event: ArrayLike, horizon: float) -> None:
        try:
            self.time = np.asarray(time, dtype=np.float64)
            self.event = np.asarray(event, dtype=np.float64)
            self.horizon = float(horizon)
        except (TypeError, ValueError):
            raise InputError("time, event and horizon must be numbers. Give times as days, not dates.") from None
        if self.time.ndim != 1 or self.time.shape != self.event.shape:
            raise InputError("time and event must each have one value for each row.")
        if not (np.isfinite(self.time) & (self.time >= 0)).all():
            raise InputError("Some times are missing or negative. Drop those rows.")
        if not np.isin(self.event, (CENSORED, OUTCOME, COMPETING)).all():
            raise InputError("Code each event as 0 (censored), 1 (the outcome) or 2 (a competing event).")
        if not 0 < self.horizon < np.inf:
            raise InputError("The horizon must be above 0, in the unit of the times.")
        is_case = (self.event == OUTCOME) & (self.time <= self.horizon)
        self.y = np.where((self.event == CENSORED) & (self.time < self.horizon), np.nan, is_case)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: np.ndarray | slice) -> TimeToEvent:
        """The rows that a mask, a slice or a list of positions picks."""
        return TimeToEvent(self.time[rows], self.event[rows], self.horizon)

    def __repr__(self) -> str:
        return f"TimeToEvent({len(self):,} rows, horizon {self.horizon:g})"


@dataclass(frozen=True, eq=False)
class Outcome:
    """The outcome of some rows. A person may have several rows, and counts are always of persons.

    >>> outcome = Outcome(np.array([1, 1, 0, np.nan]), persons=np.array([0, 0, 1, 2]))
    >>> outcome.cells()
    (1, 1)
    """

    y: np.ndarray
    """1.0 for a case, 0.0 for a non-case, and NaN where it is unknown."""
    persons: np.ndarray
    """Each row's person, as a number."""
    weights: np.ndarray | None = None
    """Under censoring, how many rows each row stands for. Every measure must use them."""

    def __len__(self) -> int:
        return len(self.y)

    @property
    def is_known(self) -> np.ndarray:
        return ~np.isnan(self.y)

    @property
    def is_case(self) -> np.ndarray:
        return self.y == 1

    def take(self, rows: np.ndarray) -> Outcome:
        """The rows that a mask or a list of positions picks."""
        return Outcome(self.y[rows], self.persons[rows], None if self.weights is None else self.weights[rows])

    def n_persons(self, rows: np.ndarray | None = None) -> int:
        """The persons behind these rows, or behind all."""
        return len(pd.unique(self.persons if rows is None else self.persons[rows]))

    def cells(self, rows: np.ndarray | None = None) -> tuple[int, int]:
        """The persons with a case among these rows, and the persons with a non-case."""
        part = self if rows is None else self.take(rows)
        return part.n_persons(part.y == 1), part.n_persons(part.y == 0)

    def smallest_cell(self, *row_sets: np.ndarray) -> int:
        """The smallest cell, other than 0, in the table of these sets of rows by outcome. By default, of all rows."""
        counts = [n for rows in row_sets for n in self.cells(rows)] or self.cells()
        return int(smallest_cell(*counts))
